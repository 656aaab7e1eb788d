//! Threads and processes, followed through fork, exec, exit and the reuse of their numbers.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;

use super::{AddressSpace, Mapping};
use crate::symbols::ObjectId;

/// Samples still arrive while a thread tears itself down, so it is forgotten only this many exits later.
const EXITS_REMEMBERED: usize = 1024;
const HUGE_PAGE_SIZE: u64 = 2 << 20;

/// A thread name. Dense, and equal for equal names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct CommId(pub(crate) u32);

#[derive(Debug)]
struct Thread {
    pid: u32,
    comm: Option<CommId>,
    /// The number of the exit that ended it.
    exit: Option<u64>,
}

#[derive(Debug, Default)]
struct Process {
    space: AddressSpace,
    /// How many mappings it got from its parent.
    inherited: usize,
    /// The first file whose code it mapped. Unlike a library, that is never unmapped.
    program: Option<ObjectId>,
    threads: usize,
}

impl Process {
    fn own_mappings(&self) -> usize {
        self.space.mappings().len().saturating_sub(self.inherited)
    }

    /// Whether the anonymous memory `new` holds a copy of the code that was mapped there. That is how a program moves
    /// its text to huge pages. A library may have been unloaded instead, so there the pages must be huge ones.
    fn is_moved_text(&self, new: &Mapping) -> bool {
        let is_huge = new.start.is_multiple_of(HUGE_PAGE_SIZE) && new.end.is_multiple_of(HUGE_PAGE_SIZE);
        let middle = new.start.midpoint(new.end);
        let Some(text) = self.space.find_file(middle) else { return false };
        let is_program = self.program == Some(text.object);
        // libhugetlbfs rounds a program's whole segment out to huge pages.
        let slack = if is_huge && is_program { HUGE_PAGE_SIZE - 1 } else { 0 };
        (is_program || is_huge)
            && new.start >= text.start.saturating_sub(slack)
            && new.end <= text.end.saturating_add(slack)
    }
}

/// The state of the recorded system at one moment. Feed it events in time order.
#[derive(Debug, Default)]
pub(crate) struct Tasks {
    threads: FxHashMap<u32, Thread>,
    processes: FxHashMap<u32, Process>,
    kernel: AddressSpace,
    empty: AddressSpace,
    comms: Vec<Box<[u8]>>,
    comm_ids: FxHashMap<Box<[u8]>, CommId>,
    exited: VecDeque<(u32, u64)>,
    exits: u64,
    /// Mappings of all processes together, without those that they inherited.
    mappings: usize,
}

impl Tasks {
    pub(crate) fn kernel(&self) -> &AddressSpace {
        &self.kernel
    }

    /// A space with nothing in it.
    pub(crate) fn nowhere(&self) -> &AddressSpace {
        &self.empty
    }

    /// Empty if the process is unknown.
    pub(crate) fn space(&self, pid: u32) -> &AddressSpace {
        self.processes.get(&pid).map_or(&self.empty, |process| &process.space)
    }

    pub(crate) fn mapping_count(&self) -> usize {
        self.mappings + self.kernel.mappings().len()
    }

    pub(crate) fn comm_name(&self, id: CommId) -> &[u8] {
        &self.comms[id.0 as usize]
    }

    /// The thread's name, or `:TID` as perf has it if none was recorded.
    pub(crate) fn comm(&mut self, pid: u32, tid: u32) -> CommId {
        if let Some(comm) = self.threads.get(&tid).filter(|thread| thread.pid == pid).and_then(|thread| thread.comm) {
            return comm;
        }
        let name = if tid == 0 { "swapper".to_owned() } else { format!(":{}", tid.cast_signed()) };
        let comm = self.intern(name.as_bytes());
        self.thread(pid, tid).comm = Some(comm);
        comm
    }

    pub(crate) fn has_exited(&self, tid: u32) -> bool {
        self.threads.get(&tid).is_some_and(|thread| thread.exit.is_some())
    }

    pub(crate) fn rename(&mut self, pid: u32, tid: u32, name: &[u8]) {
        self.thread(pid, tid).comm = Some(self.intern(name));
    }

    /// The process starts again with nothing mapped.
    pub(crate) fn exec(&mut self, pid: u32, tid: u32, name: &[u8]) {
        self.rename(pid, tid, name);
        // A thread that calls exec takes over the number of its leader, which has just exited.
        self.thread(pid, tid).exit = None;
        self.replace_space(pid, AddressSpace::default(), None);
    }

    /// A new thread, or a new process. `existed` is for a task that a recorder found already running: its
    /// mappings are listed separately and are no copy of its parent's.
    pub(crate) fn fork(&mut self, (pid, tid): (u32, u32), (parent_pid, parent_tid): (u32, u32), existed: bool) {
        let parent = self.threads.get(&parent_tid).filter(|parent| parent.pid == parent_pid);
        // A made-up `:TID` is the parent's alone.
        let comm = parent.and_then(|parent| parent.comm).filter(|&comm| !self.comm_name(comm).starts_with(b":"));
        let thread = self.thread(pid, tid);
        thread.exit = None;
        if !existed || thread.comm.is_none() {
            thread.comm = comm;
        }
        if pid != parent_pid && pid == tid && !existed {
            let program = self.processes.get(&parent_pid).and_then(|parent| parent.program);
            self.replace_space(pid, self.space(parent_pid).clone(), program);
        }
    }

    pub(crate) fn exit(&mut self, tid: u32) {
        let Some(thread) = self.threads.get_mut(&tid) else { return };
        self.exits += 1;
        thread.exit = Some(self.exits);
        self.exited.push_back((tid, self.exits));
        if self.exited.len() > EXITS_REMEMBERED
            && let Some((tid, exit)) = self.exited.pop_front()
            && self.threads.get(&tid).is_some_and(|thread| thread.exit == Some(exit))
        {
            self.forget(tid);
        }
    }

    /// Maps a file or the vDSO.
    pub(crate) fn map(&mut self, pid: u32, mapping: Mapping) {
        self.change(pid, |process| {
            process.program = process.program.or(mapping.executable.then_some(mapping.object));
            process.space.insert(mapping);
        });
    }

    pub(crate) fn map_anonymous(&mut self, pid: u32, mapping: Mapping) {
        self.change(pid, |process| {
            if !process.is_moved_text(&mapping) {
                process.space.insert_anonymous(mapping);
            }
        });
    }

    pub(crate) fn map_kernel(&mut self, mapping: Mapping) {
        self.kernel.insert(mapping);
    }

    /// Forgets all tasks and mappings, for the next recording. Thread names keep their ids.
    pub(crate) fn restart(&mut self) {
        let Self { comms, comm_ids, .. } = std::mem::take(self);
        *self = Self { comms, comm_ids, ..Self::default() };
    }

    fn replace_space(&mut self, pid: u32, space: AddressSpace, program: Option<ObjectId>) {
        let inherited = space.mappings().len();
        self.change(pid, |process| {
            *process = Process { inherited, space, program, threads: process.threads };
        });
    }

    fn change(&mut self, pid: u32, change: impl FnOnce(&mut Process)) {
        let process = self.processes.entry(pid).or_default();
        self.mappings -= process.own_mappings();
        change(process);
        self.mappings += process.own_mappings();
    }

    fn thread(&mut self, pid: u32, tid: u32) -> &mut Thread {
        if self.threads.get(&tid).is_some_and(|thread| thread.pid != pid) {
            self.forget(tid);
        }
        self.threads.entry(tid).or_insert_with(|| {
            self.processes.entry(pid).or_default().threads += 1;
            Thread { pid, comm: None, exit: None }
        })
    }

    fn forget(&mut self, tid: u32) {
        let Some(thread) = self.threads.remove(&tid) else { return };
        let Some(process) = self.processes.get_mut(&thread.pid) else { return };
        process.threads -= 1;
        if process.threads == 0 && thread.exit.is_some() {
            self.mappings -= process.own_mappings();
            self.processes.remove(&thread.pid);
        }
    }

    fn intern(&mut self, name: &[u8]) -> CommId {
        if let Some(&id) = self.comm_ids.get(name) {
            return id;
        }
        let id = CommId(self.comms.len() as u32);
        self.comms.push(name.into());
        self.comm_ids.insert(name.into(), id);
        id
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shell() -> Tasks {
        let mut tasks = Tasks::default();
        tasks.exec(1, 1, b"sh");
        tasks.map(1, Mapping { start: 100, end: 200, offset: 0, object: ObjectId(0), executable: true });
        tasks
    }

    fn name(tasks: &mut Tasks, pid: u32, tid: u32) -> String {
        let comm = tasks.comm(pid, tid);
        String::from_utf8_lossy(tasks.comm_name(comm)).into()
    }

    #[test]
    fn fork_copies_and_exec_clears() {
        let mut tasks = shell();
        tasks.fork((2, 2), (1, 1), false);
        assert_eq!(name(&mut tasks, 2, 2), "sh");
        assert!(tasks.space(2).find(100).is_some());
        tasks.exec(2, 2, b"ls");
        assert!(tasks.space(2).find(100).is_none());
        assert!(tasks.space(1).find(100).is_some());
        assert_eq!(name(&mut tasks, 9, 9), ":9");
    }

    #[test]
    fn exited_tasks_are_forgotten_but_not_the_heirs_to_their_numbers() {
        let mut tasks = shell();
        tasks.fork((2, 2), (1, 1), false);
        tasks.exec(2, 2, b"old");
        tasks.exit(2);
        assert_eq!(name(&mut tasks, 2, 2), "old");
        tasks.fork((2, 2), (1, 1), false);
        for pid in 10..10_000 {
            tasks.fork((pid, pid), (1, 1), false);
            tasks.exit(pid);
        }
        assert_eq!(name(&mut tasks, 2, 2), "sh");
        assert_eq!((tasks.processes.len(), tasks.mapping_count()), (EXITS_REMEMBERED + 2, 1));
    }

    #[test]
    fn text_that_moves_to_anonymous_memory_keeps_its_file() {
        const HUGE: u64 = HUGE_PAGE_SIZE;
        let (program, library, anonymous) = (ObjectId(0), ObjectId(1), ObjectId(2));
        let mapping = |start, end, object| Mapping { start, end, offset: 0, object, executable: true };
        for (start, end, due) in [
            (HUGE + 8192, HUGE + 12288, program),
            (HUGE, 4 * HUGE, program),
            // A packed program unpacks over itself and beyond.
            (HUGE + 4096, 5 * HUGE + 4096, anonymous),
            (11 * HUGE, 12 * HUGE, library),
            (11 * HUGE, 11 * HUGE + 4096, anonymous),
        ] {
            let mut tasks = Tasks::default();
            tasks.map(1, mapping(HUGE + 4096, 3 * HUGE + 4096, program));
            tasks.map(1, mapping(10 * HUGE + 4096, 13 * HUGE, library));
            tasks.map_anonymous(1, mapping(start, end, anonymous));
            assert_eq!(tasks.space(1).find(start.midpoint(end)).unwrap().object, due, "{start:#x}..{end:#x}");
        }
    }
}
