//! What the current file has said about each process.
//!
//! A thread's name and a mapping are written just before the first sample that needs them. So every file of a series
//! stands alone, and what is never sampled takes no room.

use std::io;
use std::ops::Range;

use super::output::FileWriter;
use super::process::{Mapping, Process};
use super::processes::{Comm, Processes};
use crate::elf::BuildId;
use crate::ordered_map::SortedMap;
use crate::perf::counts::Counter;
use crate::perf::layout::until_nul;
use crate::perf::stored::StoredFrame;
use crate::perf::{Mmap, Record, Task};

/// Bounds the memory for a process that maps new code without end. To forget costs only a repeated record.
const MAX_MAPPINGS: usize = 1024;
const RECENT_MAPPINGS: usize = 6;

#[derive(Default)]
struct DescribedProcess {
    generation: u64,
    /// The start, the end and the serial number of each, sorted by address.
    mappings: Vec<(u64, u64, u64)>,
    threads: SortedMap<u32, Comm>,
    /// The addresses of a few of those mappings, which hold until the process has a later one than `as_of`.
    recent: [Range<u64>; RECENT_MAPPINGS],
    as_of: u64,
}

impl DescribedProcess {
    fn position_of(&self, mapping: &Mapping) -> usize {
        self.mappings.partition_point(|&(start, ..)| start < mapping.start)
    }

    fn has(&self, mapping: &Mapping) -> bool {
        self.mappings.get(self.position_of(mapping)).is_some_and(|&(.., serial)| serial == mapping.serial)
    }

    /// True if the mapping may take the place of others.
    fn add(&mut self, new: &Mapping) -> bool {
        let before = self.mappings.len();
        if before >= MAX_MAPPINGS {
            self.mappings.clear();
        }
        self.mappings.retain(|&(start, end, _)| end <= new.start || new.end <= start);
        self.mappings.insert(self.position_of(new), (new.start, new.end, new.serial));
        self.mappings.len() <= before
    }
}

#[derive(Default)]
pub(super) struct Described {
    processes: SortedMap<u32, DescribedProcess>,
    /// The numbers of the vDSOs that are embedded.
    vdsos: Vec<u64>,
}

/// Where records go, and when they take effect.
pub(super) struct Sink<'a> {
    pub(super) writer: &'a mut FileWriter,
    /// In compact mode, the samples that are counted and not yet written.
    pub(super) counter: Option<&'a mut Counter>,
    pub(super) time: u64,
}

impl Sink<'_> {
    /// For a record that changes what a process's earlier samples mean. Those must come before it.
    fn write_change(&mut self, pid: u32, record: Record) -> io::Result<()> {
        self.write_counts(pid)?;
        self.writer.record(record, self.time)
    }

    fn write_counts(&mut self, pid: u32) -> io::Result<()> {
        self.counter.as_mut().map_or(Ok(()), |counter| counter.write(Some(pid), self.time, self.writer))
    }
}

impl Described {
    /// Writes what is still missing for a sample. Gives the thread to store it under: in compact mode, the threads of
    /// a process that have the same name are counted as one.
    pub(super) fn sample(
        &mut self,
        (pid, tid): (u32, u32),
        name_time: u64,
        frames: &[StoredFrame],
        processes: &Processes,
        sink: &mut Sink,
    ) -> io::Result<u32> {
        let Some(process) = processes.get(pid) else { return Ok(tid) };
        if self.processes.get(&pid).is_none_or(|described| described.generation != process.generation) {
            self.begin(pid, process, processes.name_of(pid).or(processes.name_of(tid)), sink)?;
        }
        let described = self.processes.entry(pid).or_default();

        if std::mem::replace(&mut described.as_of, process.latest) != process.latest {
            described.recent = Default::default();
        }
        let (mut last, mut rest) = (0..0, frames.iter());
        while let Some(&StoredFrame { address, .. }) = rest.find(|it| !last.contains(&it.address) && !it.kernel) {
            if let Some(recent) = described.recent.iter().find(|recent| recent.contains(&address)) {
                last = recent.clone();
                continue;
            }
            // A call may be the last instruction of its mapping.
            let mapping = process.mapping_at(address).or_else(|| process.mapping_at(address.wrapping_sub(1)));
            let Some(mapping) = mapping else { continue };
            last = mapping.start..mapping.end;
            described.recent.rotate_right(1);
            described.recent[0] = last.clone();
            if !described.has(mapping) {
                if described.add(mapping) {
                    sink.write_counts(pid)?;
                }
                write_mapping(pid, mapping, &mut self.vdsos, sink)?;
            }
        }

        let name = processes.name_of(tid);
        let Some(name) = name.filter(|name| described.threads.get(&tid) != Some(name)) else { return Ok(tid) };
        if sink.counter.is_some()
            && let Some((&first, _)) = described.threads.iter().find(|(_, other)| **other == name)
        {
            return Ok(first);
        }
        let record = Record::Comm { pid, tid, name: until_nul(&name), exec: false };
        sink.time = name_time;
        match described.threads.insert(tid, name) {
            Some(_) => sink.write_change(pid, record)?,
            None => sink.writer.record(record, sink.time)?,
        }
        Ok(tid)
    }

    /// Makes a reader forget an earlier process or program with this pid.
    fn begin(&mut self, pid: u32, process: &Process, name: Option<Comm>, sink: &mut Sink) -> io::Result<()> {
        let mut described = DescribedProcess { generation: process.generation, ..DescribedProcess::default() };
        let name = name.unwrap_or_default();
        described.threads.insert(pid, name);
        // Generated code is named by the perf-PID.map of the process that made it, so a child must be seen to inherit it.
        let inherited = || process.mappings.iter().filter(|it| it.maker != pid && it.file.is_anonymous());
        let parent = inherited().next().map(|mapping| mapping.maker);
        if let Some(parent) = parent {
            for mapping in inherited().filter(|mapping| mapping.maker == parent) {
                sink.write_change(parent, Record::Mmap(mapping.to_record(parent)))?;
                described.add(mapping);
            }
            // The parent may have other code there by now.
            if let Some(parent) = self.processes.get_mut(&parent) {
                (parent.mappings, parent.recent) = Default::default();
            }
            let task = Task { pid, tid: pid, parent_pid: parent, parent_tid: parent };
            sink.write_change(pid, Record::Fork { task, existed: false })?;
        }
        self.processes.insert(pid, described);
        sink.write_change(pid, Record::Comm { pid, tid: pid, name: until_nul(&name), exec: parent.is_none() })
    }

    /// Lets a reader free a thread that has ended. `has_process` is false if it was the last of its process.
    pub(super) fn exit(&mut self, (pid, tid): (u32, u32), has_process: bool, sink: &mut Sink) -> io::Result<()> {
        let Some(described) = self.processes.get_mut(&pid) else { return Ok(()) };
        let mut write_exit =
            |tid| sink.write_change(pid, Record::Exit(Task { pid, tid, parent_pid: pid, parent_tid: pid }));
        if !has_process {
            described.threads.keys().copied().try_for_each(write_exit)?;
            self.processes.remove(&pid);
            return Ok(());
        }
        // The leader stands for the process, so it stays until the others have gone.
        if tid != pid && described.threads.remove(&tid).is_some() {
            write_exit(tid)?;
        }
        Ok(())
    }
}

fn write_mapping(pid: u32, mapping: &Mapping, vdsos: &mut Vec<u64>, sink: &mut Sink) -> io::Result<()> {
    if let Some(image) = mapping.file.vdso().filter(|_| !vdsos.contains(&mapping.file.number)) {
        vdsos.push(mapping.file.number);
        sink.writer.vdso(image)?;
    }
    let identity = mapping.file.identity();
    let record = Record::Mmap(Mmap {
        build_id: identity.build_id.as_ref().map(BuildId::bytes),
        fingerprint: identity.fingerprint,
        inode: identity.inode,
        ..mapping.to_record(pid)
    });
    sink.writer.record(record, sink.time)
}
