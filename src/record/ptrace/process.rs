//! A process whose threads are looked at, and the walk of what was copied from them.

use std::io;
use std::sync::Arc;

use super::memory::{Memory, Snapshot};
use super::refusal;
use super::status::Status;
use crate::dump::Stack;
use crate::record::processes::Processes;
use crate::record::{clock, procfs};
use crate::{Stop, Target};

/// A library can be swapped for one of the same size, which only the mappings show. So they are read again whenever
/// that keeps the time spent on reading them below one part in this many.
const REREADING_RATIO: u64 = 500;
const LONGEST_REREADING_INTERVAL: u64 = clock::SECOND;

pub(super) struct Process {
    pub(super) pid: u32,
    pub(super) memory: Arc<Memory>,
    code_size: u64,
    next_reading: u64,
}

/// When to read the mappings again, after a reading that has just ended.
fn next_reading(began: u64) -> u64 {
    began + ((clock::now() - began) * REREADING_RATIO).min(LONGEST_REREADING_INTERVAL)
}

impl Process {
    /// The process that a thread belongs to. An error names the cause and the remedy.
    pub(super) fn open(tid: u32, processes: &mut Processes) -> io::Result<Self> {
        let status = Status::of(tid).ok_or_else(|| refusal::missing(tid))?;
        let pid = status.pid;
        // A leader that has ended before its threads is a zombie, and shows no memory.
        let living = |tid| Some((tid, Status::of(tid).filter(|status| !status.has_ended())?));
        let (tid, status) =
            procfs::threads(pid).into_iter().find_map(living).ok_or_else(|| refusal::zombie(&status))?;
        if !status.has_memory {
            return Err(refusal::kernel_thread(pid));
        }
        refusal::check_for_tracer(tid)?;
        let began = clock::now();
        let memory = Memory::open(tid, None).map_err(|error| refusal::explain(pid, &error))?;
        let next_reading = next_reading(began);
        processes.read_process(pid);
        Ok(Self { pid, memory: Arc::new(memory), code_size: status.code_size, next_reading })
    }

    pub(super) fn target(&self) -> Target {
        self.memory.target
    }

    /// Reads the mappings again if they may have changed. `status` is that of `tid`, which has run.
    pub(super) fn keep_up(&mut self, tid: u32, status: &Status, now: u64, processes: &mut Processes) {
        let has_new_size = std::mem::replace(&mut self.code_size, status.code_size) != status.code_size;
        if has_new_size || now >= self.next_reading {
            self.read_mappings(tid, processes);
        }
    }

    /// Says whether the code has changed. A process that has just ended keeps its last mappings.
    pub(super) fn read_mappings(&mut self, tid: u32, processes: &mut Processes) -> bool {
        let began = clock::now();
        let Ok(memory) = Memory::open(tid, Some(&self.memory)) else { return false };
        self.next_reading = next_reading(began);
        let has_changed = memory.code_hash != self.memory.code_hash;
        if self.memory.is_stale() {
            processes.exec(self.pid);
        }
        if has_changed || self.memory.is_stale() {
            processes.read_process(self.pid);
        }
        self.memory = Arc::new(memory);
        has_changed
    }

    /// Gives the stack and, if the walk has led to a stack that was not copied, the address there.
    pub(super) fn walk(&mut self, tid: u32, snapshot: &Snapshot, processes: &mut Processes) -> (Stack, Option<u64>) {
        let (pid, target, regions) = (self.pid, self.target(), snapshot.regions());
        let walk = |processes: &mut Processes| {
            Stack::walk(processes.machine_for(pid, tid), (pid, target), &snapshot.registers, &regions)
        };
        let walked = walk(processes);
        let has_new_code = walked.0.stop == Stop::NotCode && self.read_mappings(tid, processes);
        if has_new_code { walk(processes) } else { walked }
    }
}
