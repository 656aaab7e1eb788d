//! The kernel's records in, a perf.data with finished chains out.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;

use super::files::{Files, Place};
use super::kernel::{Kernel, Part};
use super::{ORDER, Remark, Summary, memory, procfs};
use crate::Stop;
use crate::elf::{BuildId, Image};
use crate::perf::layout::{flag, kind, marker};
use crate::perf::write::Writer;
use crate::perf::{Header, KERNEL_NAME, Mmap, NO_TASK, Raw, Record, Sample, Task};
use crate::profile::Machine;
use crate::profile::machine::describe;
use crate::store::{self, Recording, Store, host};
use crate::symbols::Kind;
use crate::unwind::{self, StackFrame, Unwinder};

/// The record that the kernel writes when it slows down an event that takes too much of its time.
const THROTTLE: u32 = 5;

/// Above this many resident bytes, mapped files give their pages back. The rest of 16 MiB is for the rings.
const RESIDENT_BUDGET: usize = 12 << 20;
/// When the heap has grown by this much, what was learnt about programs is forgotten.
const HEAP_GROWTH_BUDGET: usize = 4 << 20;

pub(super) struct Journal {
    /// Describes the records as the kernel writes them.
    source: Header,
    writer: Writer<File>,
    machine: Machine,
    kernel: Kernel,
    files: Files,
    vdso: Option<Image>,
    frames: Vec<StackFrame>,
    stops: BTreeMap<Stop, u64>,
    lost: u64,
    throttles: u64,
    last_time: u64,
    heap_limit: usize,
}

impl Journal {
    /// Writes the header, and what a host needs to name kernel and vDSO frames.
    pub(super) fn start(file: File, source: Header, remark: Remark) -> io::Result<Self> {
        let store = Store::open(&store::Options::default(), Recording { live: true, ..describe(&source) })?;
        let mut journal = Self {
            writer: Writer::new(file, source.for_finished_chains())?,
            source,
            machine: Machine::new(store, unwind::Options::default()),
            kernel: Kernel::default(),
            files: Files::default(),
            vdso: None,
            frames: Vec::new(),
            stops: BTreeMap::new(),
            lost: 0,
            throttles: 0,
            last_time: 0,
            heap_limit: 0,
        };
        if let Some(image) = host::vdso() {
            journal.writer.vdso(&image)?;
            journal.vdso = Image::parse(image).ok();
        }
        if journal.source.events.iter().any(|event| !event.is(flag::EXCLUDE_KERNEL)) {
            journal.add_kernel(Kernel::running(remark))?;
        }
        journal.heap_limit = memory::resident().map_or(0, |(_, heap)| heap) + HEAP_GROWTH_BUDGET;
        Ok(journal)
    }

    fn add_kernel(&mut self, kernel: Kernel) -> io::Result<()> {
        // perf's way to say that the addresses are hidden.
        let hidden =
            [Part { path: [KERNEL_NAME, b"_text"].concat(), start: 0, end: 0, build_id: host::kernel_build_id(ORDER) }];
        for part in if kernel.parts.is_empty() { &hidden[..] } else { &kernel.parts } {
            let mmap = Mmap {
                pid: NO_TASK,
                start: part.start,
                length: part.end - part.start,
                offset: if part.path.starts_with(KERNEL_NAME) { part.start } else { 0 },
                path: &part.path,
                build_id: part.build_id.as_ref().map(BuildId::bytes),
                executable: true,
                kernel: true,
                ..Mmap::default()
            };
            self.add(Record::Mmap(mmap), 0)?;
        }
        self.kernel = kernel;
        Ok(())
    }

    /// Describes a process that was running before the recording began.
    pub(super) fn add_running(&mut self, pid: u32) -> io::Result<()> {
        let threads = procfs::threads(pid);
        for &tid in &threads {
            let Some(name) = procfs::comm(pid, tid) else { continue };
            if tid != pid {
                let task = Task { pid, tid, parent_pid: pid, parent_tid: pid };
                self.add(Record::Fork { task, existed: true }, 0)?;
            }
            self.add(Record::Comm { pid, tid, name: &name, exec: false }, 0)?;
        }
        // A leader that has ended before its threads shows no mappings.
        let Some(&tid) = threads.iter().find(|&&tid| procfs::areas(tid).next().is_some()) else { return Ok(()) };
        for area in procfs::areas(tid).filter(|area| area.permissions.contains(&b'x')) {
            let (start, length, offset) = (area.start, area.end - area.start, area.offset);
            let (path, inode) = (&area.path[..], Some(area.inode));
            self.add_mapping(
                Mmap { pid, tid, start, length, offset, path, inode, executable: true, ..Mmap::default() },
                0,
            )?;
        }
        Ok(())
    }

    /// Takes one of the kernel's records. They must come in time order.
    pub(super) fn take(&mut self, raw: Raw, time: u64) -> io::Result<()> {
        self.last_time = self.last_time.max(time);
        if raw.kind == kind::SAMPLE {
            return self.add_sample(raw);
        }
        self.throttles += u64::from(raw.kind == THROTTLE);
        match Record::parse(raw, ORDER).ok_or_else(malformed)? {
            Record::Mmap(mmap) => self.add_mapping(mmap, time),
            record => self.add(record, time),
        }
    }

    fn add(&mut self, record: Record, time: u64) -> io::Result<()> {
        if let Record::Lost(count) | Record::LostSamples(count) = record {
            self.lost += count;
        }
        self.machine.apply(record);
        self.writer.record(record, time)
    }

    fn add_mapping(&mut self, mmap: Mmap, time: u64) -> io::Result<()> {
        let (place, build_id) = match &self.vdso {
            // A process of the other word size has another vDSO.
            Some(vdso) if mmap.path == b"[vdso]" && vdso.file().is_64() == (mmap.start >> 32 != 0) => {
                (Place::AsNamed, vdso.build_id())
            }
            _ => self.files.find(&mmap),
        };
        self.add(Record::Mmap(Mmap { build_id: build_id.as_ref().map(BuildId::bytes), ..mmap }), time)?;
        let objects = &mut self.machine.objects;
        let object = self.machine.tasks.space(mmap.pid).find(mmap.start).map(|mapping| mapping.object);
        match (object.filter(|&object| objects.kind(object) == Kind::File && !objects.is_needed(object)), place) {
            (Some(object), Place::Elsewhere(path)) => objects.provide(object, Image::open(&path).ok()),
            (Some(object), Place::Nowhere) if mmap.inode.is_some() => objects.provide(object, None),
            _ => {}
        }
        Ok(())
    }

    fn add_sample(&mut self, raw: Raw) -> io::Result<()> {
        let event = self.source.event_of(raw).and_then(|index| self.source.events.get(index)).ok_or_else(malformed)?;
        let sample = Sample::parse(raw.body, event, ORDER).ok_or_else(malformed)?;
        let chain = sample.chain.unwrap_or_default().iter().map(|entry| entry.get(ORDER));
        let in_kernel =
            sample.ip.into_iter().chain(chain).take_while(|&entry| raw.in_kernel() && entry != marker::USER);
        // A caller is named by the byte before its return address, and an interrupted function by its pc.
        for address in in_kernel.flat_map(|entry| [entry.wrapping_sub(1), entry]) {
            if let Some((start, size, name)) = self.kernel.new_function_at(address) {
                self.machine.objects.embed_kernel_symbol(start, size, name);
                self.writer.kernel_symbol(start, size, name)?;
            }
        }
        let stop = self.machine.unwind((&self.source, event), (raw, &sample), None, &mut self.frames);
        *self.stops.entry(stop).or_default() += 1;
        let frames = self.frames.iter().map(|frame| self.machine.to_stored(frame));
        self.writer.finished_sample(raw.misc, &sample, frames, stop)
    }

    /// Hands all that has been taken to the file system.
    pub(super) fn flush(&mut self) -> io::Result<()> {
        self.writer.end_round()
    }

    /// Gives memory back if there is too much of it. The chains come out the same.
    pub(super) fn tidy(&mut self) {
        let Some((resident, heap)) = memory::resident() else { return };
        if heap > self.heap_limit {
            self.machine.unwinder = Unwinder::new(unwind::Options::default());
            self.machine.objects.close_files();
            // The allocator reuses the space. One program too large for it must not be read over and over.
            self.heap_limit = heap + HEAP_GROWTH_BUDGET / 8;
        }
        if resident > RESIDENT_BUDGET {
            memory::release_file_pages();
        }
    }

    /// `lost` is the kernel's own count, which includes losses that no LOST record has reported yet.
    pub(super) fn finish(mut self, lost: u64) -> io::Result<Summary> {
        if let unreported @ 1.. = lost.saturating_sub(self.lost) {
            self.add(Record::Lost(unreported), self.last_time)?;
        }
        let bytes = self.writer.size();
        let file = self.writer.finish()?;
        let bytes = if self.source.pipe { bytes } else { file.sync_data().and(file.metadata())?.len() };
        Ok(Summary { stops: self.stops, lost: self.lost, throttles: self.throttles, bytes })
    }
}

fn malformed() -> io::Error {
    io::Error::other("the kernel wrote a record that does not fit its event")
}
