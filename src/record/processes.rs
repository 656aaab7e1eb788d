//! The running processes: their threads' names and their code.
//!
//! Following a process costs little. Its files are read, and the walker learns of it, only when it is first sampled.
//! The walker's state can be thrown away at any time and built again from here, which keeps the memory flat.

use std::collections::VecDeque;
use std::io;
use std::rc::Rc;

use super::clock::{self, Every};
use super::files::{Files, Sighting};
use super::memory::Memory;
use super::process::{Mapping, Process};
use super::procfs;
use crate::maps::Vma;
use crate::ordered_map::SortedMap;
use crate::perf::{Mmap, Record, Task};
use crate::profile::Machine;
use crate::store::{self, Recording, Store};
use crate::symbols::Kind;
use crate::unwind;

/// Samples still arrive while a thread tears itself down, so it is forgotten only this many exits later.
const EXITS_REMEMBERED: usize = 256;
/// Files that no process maps any more are closed when there are this many, or after this long.
const MAX_UNUSED_FILES: usize = 128;
const UNUSED_FILE_LIFE: u64 = 600 * clock::SECOND;

/// A thread's name, filled up with NULs.
pub(super) type Comm = [u8; 16];

pub(super) fn comm_of(name: &[u8]) -> Comm {
    std::array::from_fn(|index| name.get(index).copied().unwrap_or(0))
}

struct Thread {
    pid: u32,
    name: Option<Comm>,
    has_exited: bool,
}

pub(crate) struct Processes {
    processes: SortedMap<u32, Process>,
    threads: SortedMap<u32, Thread>,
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
    let options = unwind::Options { keeps_unnamed_code: true, reuses_walks: true, ..unwind::Options::default() };
    Ok(Machine::new(Store::open(&store::Options::default(), recording.clone())?, options))
}

impl Processes {
    /// `recording` describes this machine.
    pub(crate) fn new(recording: Recording) -> io::Result<Self> {
        let recording = Recording { live: true, ..recording };
        Ok(Self {
            processes: SortedMap::default(),
            threads: SortedMap::default(),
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
        self.processes.entry(pid).or_default().confirm(current, &mut self.last_serial);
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
            self.files.open(&mapping.file, mapping.seen_in(tid));
            mapping.file.identity();
        }
    }

    /// The walker, with all that it needs for a sample of this thread. Frames from earlier calls are no longer valid.
    pub(crate) fn machine_for(&mut self, pid: u32, tid: u32) -> &mut Machine {
        if self.memory.check_if_due(self.machine.unwinder.location_count()) || self.needs_reset {
            self.reset_walker();
        }
        if let Some(process) = self.processes.get_mut(&pid).filter(|it| it.known_to_walker != it.latest) {
            let known = std::mem::replace(&mut process.known_to_walker, process.latest);
            if known == 0 {
                self.machine.apply(Record::Comm { pid, tid: pid, name: b"", exec: true });
            }
            for mapping in process.mappings.iter().filter(|mapping| mapping.serial > known) {
                self.files.open(&mapping.file, mapping.seen_in(tid));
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
