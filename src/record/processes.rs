//! The running processes: their threads' names and their code.
//!
//! Following a process costs little. Its files are read, and the walker learns of it, only when it is first sampled.
//! The walker's state can be thrown away at any time and built again from here, which keeps the memory flat.

use std::collections::VecDeque;
use std::io;
use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::clock::{self, Every};
use super::files::{Files, MappedFile, Sighting};
use super::memory::Memory;
use super::procfs;
use crate::maps::Vma;
use crate::perf::{Mmap, Record, Task};
use crate::profile::Machine;
use crate::store::{self, Recording, Store};
use crate::symbols::Kind;
use crate::unwind;

/// Samples still arrive while a thread tears itself down, so it is forgotten only this many exits later.
const EXITS_REMEMBERED: usize = 256;
/// The kernel reports no `munmap`. From this many mappings on, /proc is asked which of them are left.
const MANY_MAPPINGS: usize = 512;
/// Files that no process maps any more are closed when there are this many, or after this long.
const MAX_UNUSED_FILES: usize = 128;
const UNUSED_FILE_LIFE: u64 = 600 * clock::SECOND;

/// A thread's name, filled up with NULs.
pub(super) type Comm = [u8; 16];

pub(super) fn comm_of(name: &[u8]) -> Comm {
    std::array::from_fn(|index| name.get(index).copied().unwrap_or(0))
}

#[derive(Clone)]
pub(super) struct Mapping {
    pub(super) start: u64,
    pub(super) end: u64,
    pub(super) offset: u64,
    pub(super) file: Rc<MappedFile>,
    /// The process that made it. A child inherits its parent's mappings.
    pub(super) maker: u32,
    /// Later mappings have higher numbers.
    pub(super) serial: u64,
}

impl Mapping {
    pub(super) fn to_record(&self, pid: u32) -> Mmap<'_> {
        let (start, length, offset, path) = (self.start, self.end - self.start, self.offset, self.file.path());
        Mmap { pid, tid: pid, start, length, offset, path, executable: true, ..Mmap::default() }
    }
}

#[derive(Default)]
pub(super) struct Process {
    /// Sorted by address. They don't overlap.
    pub(super) mappings: Rc<Vec<Mapping>>,
    /// Changes when the process starts afresh, as by an exec, and is never the same for two processes.
    pub(super) generation: u64,
    threads: usize,
    /// The serial number of the last mapping, and of the last that the walker knows. That is 0 if it knows none.
    pub(super) latest: u64,
    known_to_walker: u64,
    /// The value of `latest` when its files were last opened.
    opened: u64,
    /// The number of mappings when /proc was last asked.
    confirmed: usize,
}

impl Process {
    pub(super) fn mapping_at(&self, address: u64) -> Option<&Mapping> {
        self.mappings.get(self.mappings.partition_point(|it| it.end <= address)).filter(|it| it.start <= address)
    }

    fn is_changed_by(&self, new: &Mapping) -> bool {
        // A JIT makes the same memory executable over and over.
        let same_bytes = |old: &Mapping| old.offset.wrapping_sub(old.start) == new.offset.wrapping_sub(new.start);
        let repeats = |old: &Mapping| {
            Rc::ptr_eq(&old.file, &new.file) && new.end <= old.end && (new.file.is_anonymous() || same_bytes(old))
        };
        new.start < new.end && !self.mapping_at(new.start).is_some_and(repeats)
    }

    /// Whether it is time to ask /proc which mappings are left, if there are so many.
    fn is_too_many(&self, mappings: usize) -> bool {
        mappings > MANY_MAPPINGS.max(2 * self.confirmed)
    }

    /// Whether earlier samples could lose a mapping by this one.
    pub(super) fn is_disturbed_by(&self, new: &Mapping) -> bool {
        let next = self.mappings.get(self.mappings.partition_point(|old| old.end <= new.start));
        self.is_changed_by(new)
            && (next.is_some_and(|old| old.start < new.end) || self.is_too_many(self.mappings.len() + 1))
    }

    /// Adds a mapping in place of the parts of others that it overlaps.
    fn insert(&mut self, new: Mapping, last_serial: &mut u64) {
        if !self.is_changed_by(&new) {
            return;
        }
        let mappings = Rc::make_mut(&mut self.mappings);
        let first = mappings.partition_point(|old| old.end <= new.start);
        let overlapped = first..mappings.partition_point(|old| old.start < new.end);
        let below = mappings[overlapped.clone()].first().map(|old| Mapping { end: new.start, ..old.clone() });
        let above = mappings[overlapped.clone()].last().map(|old| Mapping {
            start: new.end,
            offset: old.offset.wrapping_add(new.end - old.start),
            ..old.clone()
        });
        mappings.drain(overlapped);
        for piece in [above, Some(new), below].into_iter().flatten().filter(|piece| piece.start < piece.end) {
            *last_serial += 1;
            mappings.insert(first, Mapping { serial: *last_serial, ..piece });
        }
        self.latest = *last_serial;
    }
}

struct Thread {
    pid: u32,
    name: Option<Comm>,
    has_exited: bool,
}

pub(crate) struct Processes {
    processes: FxHashMap<u32, Process>,
    threads: FxHashMap<u32, Thread>,
    exited: VecDeque<u32>,
    last_serial: u64,
    files: Files,
    recording: Recording,
    machine: Machine,
    /// How many times the walker has started afresh.
    pub(super) resets: u64,
    needs_reset: bool,
    pub(super) memory: Memory,
    file_check: Every,
    file_expiry: Every,
}

fn new_machine(recording: &Recording) -> io::Result<Machine> {
    let options = unwind::Options { keeps_unnamed_code: true, ..unwind::Options::default() };
    Ok(Machine::new(Store::open(&store::Options::default(), recording.clone())?, options))
}

impl Processes {
    /// `recording` describes this machine.
    pub(crate) fn new(recording: Recording) -> io::Result<Self> {
        let recording = Recording { live: true, ..recording };
        Ok(Self {
            processes: FxHashMap::default(),
            threads: FxHashMap::default(),
            exited: VecDeque::new(),
            last_serial: 0,
            files: Files::default(),
            machine: new_machine(&recording)?,
            recording,
            resets: 0,
            needs_reset: false,
            memory: Memory::new(),
            file_check: Every::new(clock::SECOND),
            file_expiry: Every::new(UNUSED_FILE_LIFE),
        })
    }

    pub(super) fn get(&self, pid: u32) -> Option<&Process> {
        self.processes.get(&pid)
    }

    pub(super) fn name_of(&self, tid: u32) -> Option<Comm> {
        self.threads.get(&tid)?.name
    }

    pub(super) fn has_exited(&self, tid: u32) -> bool {
        self.threads.get(&tid).is_some_and(|thread| thread.has_exited)
    }

    pub(super) fn live_threads(&self) -> impl Iterator<Item = u32> {
        self.threads.iter().filter(|(_, thread)| !thread.has_exited).map(|(&tid, _)| tid)
    }

    pub(super) fn pids(&self) -> Vec<u32> {
        self.processes.keys().copied().collect()
    }

    /// Takes a process's threads and mappings from /proc. What was known of its mappings stays if it has ended.
    pub(crate) fn read_process(&mut self, pid: u32) {
        let threads = procfs::threads(pid);
        for &tid in &threads {
            if let Some(name) = procfs::comm(pid, tid) {
                self.name_thread(pid, tid, &name);
            }
        }
        self.read_mappings(pid, &threads);
    }

    fn read_mappings(&mut self, pid: u32, threads: &[u32]) -> Option<()> {
        // A leader that has ended before its threads shows no mappings.
        let maps = threads.iter().map(|&tid| procfs::maps(tid)).find(|maps| !maps.is_empty())?;
        let mut current = Vec::new();
        for area in Vma::all_in(&maps).filter(Vma::is_executable) {
            let (start, end, offset) = (area.start, area.end, area.offset);
            let (path, inode) =
                (if area.path.is_empty() { b"//anon" } else { area.path }, (area.device.0, area.device.1, area.inode));
            let file = self.files.of(&Mmap { start, path, inode: Some(inode), ..Mmap::default() });
            current.push(Mapping { start, end, offset, file, maker: pid, serial: 0 });
        }
        let process = self.processes.entry(pid).or_default();
        // Samples that still wait may lie in a mapping that was made and removed a moment ago.
        let recent = self.last_serial.saturating_sub(MANY_MAPPINGS as u64 / 4);
        let is_kept = |old: &Mapping| {
            let next = current.partition_point(|it| it.end <= old.start);
            old.serial > recent || current.get(next).is_some_and(|it| it.start < old.end)
        };
        let before = process.mappings.len();
        Rc::make_mut(&mut process.mappings).retain(is_kept);
        if process.mappings.len() < before {
            process.known_to_walker = 0;
        }
        for mapping in current {
            process.insert(mapping, &mut self.last_serial);
        }
        process.confirmed = process.mappings.len();
        Some(())
    }

    fn thread(&mut self, pid: u32, tid: u32) -> &mut Thread {
        if self.threads.get(&tid).is_some_and(|thread| thread.pid != pid) {
            self.forget(tid);
        }
        if !self.processes.contains_key(&pid) {
            self.start_afresh(pid, Rc::default());
        }
        self.threads.entry(tid).or_insert_with(|| {
            self.processes.entry(pid).or_default().threads += 1;
            Thread { pid, name: None, has_exited: false }
        })
    }

    fn start_afresh(&mut self, pid: u32, mappings: Rc<Vec<Mapping>>) {
        self.last_serial += 1;
        let process = self.processes.entry(pid).or_default();
        let (serial, confirmed) = (self.last_serial, mappings.len());
        *process = Process { mappings, generation: serial, latest: serial, known_to_walker: 0, confirmed, ..*process };
    }

    pub(crate) fn name_thread(&mut self, pid: u32, tid: u32, name: &[u8]) {
        let thread = self.thread(pid, tid);
        (thread.name, thread.has_exited) = (Some(comm_of(name)), false);
    }

    /// The process starts again with nothing mapped.
    pub(crate) fn exec(&mut self, pid: u32) {
        self.start_afresh(pid, Rc::default());
    }

    pub(super) fn fork(&mut self, task: Task) {
        let name = self.name_of(task.parent_tid);
        let thread = self.thread(task.pid, task.tid);
        (thread.name, thread.has_exited) = (name, false);
        if task.pid != task.parent_pid {
            let inherited = self.get(task.parent_pid).map(|parent| parent.mappings.clone());
            self.start_afresh(task.pid, inherited.unwrap_or_default());
        }
    }

    /// Gives the process and thread id of a thread that ended a while ago and is now forgotten, if there is one.
    pub(super) fn exit(&mut self, tid: u32) -> Option<(u32, u32)> {
        self.threads.get_mut(&tid)?.has_exited = true;
        self.exited.push_back(tid);
        let oldest = if self.exited.len() > EXITS_REMEMBERED { self.exited.pop_front()? } else { return None };
        let pid = self.threads.get(&oldest).filter(|thread| thread.has_exited)?.pid;
        self.forget(oldest);
        Some((pid, oldest))
    }

    fn forget(&mut self, tid: u32) -> Option<()> {
        let pid = self.threads.remove(&tid)?.pid;
        let process = self.processes.get_mut(&pid)?;
        process.threads -= 1;
        if process.threads == 0 && self.processes.remove(&pid)?.known_to_walker != 0 {
            self.machine.apply(Record::Comm { pid, tid: pid, name: b"", exec: true });
            self.machine.apply(Record::Exit(Task { pid, tid: pid, ..Task::default() }));
        }
        Some(())
    }

    /// Opens the file of a mapping that was just made. Call it without delay, and `map` when the record's turn comes.
    pub(super) fn prepare(&mut self, mmap: &Mmap, time: u64) -> Mapping {
        let mut file = self.files.of(mmap);
        if file.notice_overwrite() {
            file = self.files.of(mmap);
        }
        let (start, end) = (mmap.start, mmap.start.saturating_add(mmap.length));
        self.files.open(&file, Sighting { tid: mmap.tid, start, end, time: Some(time) });
        Mapping { start, end, offset: mmap.offset, file, maker: mmap.pid, serial: 0 }
    }

    pub(super) fn map(&mut self, tid: u32, mapping: Mapping) {
        let pid = mapping.maker;
        self.thread(pid, tid);
        let process = self.processes.entry(pid).or_default();
        process.insert(mapping, &mut self.last_serial);
        if process.is_too_many(process.mappings.len()) {
            process.confirmed = process.mappings.len();
            self.read_mappings(pid, &[tid]);
        }
    }

    /// A program's file can't be written while it runs. Call this when it has ended and its samples may still wait.
    pub(super) fn check_files(&mut self, pid: u32) {
        let is_sampled = |process: &&Process| process.known_to_walker != 0 || process.opened != 0;
        let Some(process) = self.processes.get(&pid).filter(is_sampled) else { return };
        for mapping in process.mappings.iter() {
            self.needs_reset |= mapping.file.notice_overwrite();
        }
    }

    /// Opens and identifies a process's files, while it is there to lead to them and to keep them from being written.
    pub(super) fn open_files(&mut self, pid: u32, tid: u32) {
        let Some(process) = self.processes.get_mut(&pid).filter(|it| it.opened != it.latest) else { return };
        process.opened = process.latest;
        for mapping in process.mappings.iter() {
            self.files.open(&mapping.file, Sighting { tid, start: mapping.start, end: mapping.end, time: None });
            mapping.file.identity();
        }
    }

    /// The walker, with all that it needs for a sample of this thread. Frames from earlier calls are no longer valid.
    pub(crate) fn machine_for(&mut self, pid: u32, tid: u32) -> &mut Machine {
        if self.memory.check_if_due() || self.needs_reset {
            self.reset_walker();
        }
        if let Some(process) = self.processes.get_mut(&pid).filter(|it| it.known_to_walker != it.latest) {
            let known = std::mem::replace(&mut process.known_to_walker, process.latest);
            if known == 0 {
                self.machine.apply(Record::Comm { pid, tid: pid, name: b"", exec: true });
            }
            for mapping in process.mappings.iter().filter(|mapping| mapping.serial > known) {
                self.files.open(&mapping.file, Sighting { tid, start: mapping.start, end: mapping.end, time: None });
                // The walker tells files apart by their inode, and one inode may have held several programs.
                let inode = Some((0, 0, mapping.file.number));
                self.machine.apply(Record::Mmap(Mmap { inode, ..mapping.to_record(pid) }));
                let objects = &mut self.machine.objects;
                let object = self.machine.tasks.space(pid).find(mapping.start).map(|mapping| mapping.object);
                let is_new =
                    |&object: &_| matches!(objects.kind(object), Kind::File | Kind::Vdso) && !objects.is_needed(object);
                if let Some(object) = object.filter(is_new) {
                    objects.provide(object, mapping.file.image());
                    self.memory.check();
                }
            }
        }
        &mut self.machine
    }

    /// The walker as the last call of `machine_for` left it.
    pub(super) fn machine(&mut self) -> &mut Machine {
        &mut self.machine
    }

    /// Forgets all rows, and closes the files that are no longer needed.
    pub(super) fn reset_walker(&mut self) {
        let Ok(machine) = new_machine(&self.recording) else { return };
        (self.machine, self.needs_reset) = (machine, false);
        self.resets += 1;
        self.processes.values_mut().for_each(|process| process.known_to_walker = 0);
        self.files.close_unused();
        self.memory.note_reset();
    }

    /// Call it now and then.
    pub(super) fn tidy(&mut self, now: u64) {
        if self.file_check.is_due(now) {
            let limit = if self.file_expiry.is_due(now) { 0 } else { MAX_UNUSED_FILES };
            if self.files.unused() > limit {
                self.reset_walker();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_new_mapping_splits_trims_and_removes_older_ones() {
        let (mut files, mut process, mut serial) = (Files::default(), Process::default(), 0);
        let mut map = |path: &[u8], start, end| {
            let file = files.of(&Mmap { path, ..Mmap::default() });
            process.insert(Mapping { start, end, offset: 1000, file, maker: 1, serial: 0 }, &mut serial);
            process.mappings.iter().map(|it| (it.start, it.end, it.offset)).collect::<Vec<_>>()
        };
        map(b"/a", 100, 200);
        assert_eq!(map(b"/b", 120, 140), [(100, 120, 1000), (120, 140, 1000), (140, 200, 1040)]);
        let trimmed = [(100, 110, 1000), (110, 150, 1000), (150, 200, 1050)];
        assert_eq!(map(b"//anon", 110, 150), trimmed);
        assert_eq!(map(b"//anon", 120, 130), trimmed);
    }
}
