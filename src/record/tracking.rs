//! The kernel's records of tasks and mappings, from their arrival until their turn among the samples.

use std::collections::VecDeque;
use std::io;

use super::ORDER;
use super::process::Mapping;
use super::processes::{Comm, Processes, comm_of};
use super::recorder::Recorder;
use super::ring::Ring;
use crate::perf::layout::until_nul;
use crate::perf::{NO_TASK, Raw, Record, Task};

/// Past this many waiting changes, records stay in their ring.
const MAX_WAITING: usize = 1 << 13;

enum Change {
    Mapping {
        tid: u32,
        mapping: Mapping,
    },
    Name {
        pid: u32,
        tid: u32,
        name: Comm,
        exec: bool,
    },
    Fork(Task),
    Exit {
        pid: u32,
        tid: u32,
    },
    /// Some of these records found no room.
    Lost,
}

impl Change {
    /// The process whose deferred samples must be walked first, if there is one.
    fn waits_for(&self, recorder: &Recorder) -> Option<u32> {
        let (pid, tid) = match *self {
            Self::Mapping { ref mapping, .. } => {
                recorder.processes.get(mapping.maker).filter(|process| process.is_disturbed_by(mapping))?;
                (mapping.maker, None)
            }
            Self::Name { pid, tid, exec, .. } => (pid, Some(tid).filter(|_| !exec)),
            Self::Fork(task) => (task.pid, Some(task.tid).filter(|&tid| tid != task.pid)),
            // From now on its program can be overwritten.
            Self::Exit { pid, tid } => (pid, Some(tid).filter(|&tid| tid != pid)),
            Self::Lost => return None,
        };
        recorder.has_deferred(pid, tid).then_some(pid)
    }
}

#[derive(Default)]
pub(super) struct Tracking {
    /// In time order.
    waiting: VecDeque<(u64, Change)>,
    spare: Vec<u8>,
    /// A program is starting, so more files will be mapped in a moment. The caller resets it.
    pub(super) is_urgent: bool,
    /// A task has been made. The caller resets it.
    pub(super) has_forked: bool,
    /// /proc must make up for lost records. The caller resets it.
    pub(super) has_lost: bool,
}

/// The kernel gives no number to a task outside the recorder's pid namespace, or to one that has been reaped.
fn is_known(pid: u32) -> bool {
    pid != 0 && pid != NO_TASK
}

impl Tracking {
    /// Empties a ring, and does at once what can't wait: it opens the files that were mapped.
    pub(super) fn receive(&mut self, ring: &mut Ring, processes: &mut Processes) {
        let mut spare = std::mem::take(&mut self.spare);
        while self.waiting.len() < MAX_WAITING
            && let Some(bytes) = ring.front(&mut spare)
        {
            // Each record ends with its time.
            let time = ORDER.u64(bytes, bytes.len() - size_of::<u64>()).unwrap_or(0);
            let record = Raw::parse(bytes, ORDER).and_then(|raw| Record::parse(raw, ORDER));
            if let Some(change) = record.and_then(|record| self.change_of(record, time, processes)) {
                let position = self.waiting.partition_point(|&(earlier, _)| earlier <= time);
                self.waiting.insert(position, (time, change));
            }
            ring.pop();
        }
        self.spare = spare;
    }

    fn change_of(&mut self, record: Record, time: u64, processes: &mut Processes) -> Option<Change> {
        Some(match record {
            Record::Mmap(mmap) if is_known(mmap.pid) => {
                let mapping = processes.prepare(&mmap, time);
                self.is_urgent |= !mapping.file.is_anonymous();
                Change::Mapping { tid: mmap.tid, mapping }
            }
            Record::Comm { pid, tid, name, exec } if is_known(pid) => {
                if exec {
                    self.is_urgent = true;
                    processes.check_files(pid);
                }
                Change::Name { pid, tid, name: comm_of(name), exec }
            }
            Record::Fork { task, .. } if is_known(task.pid) => {
                self.is_urgent |= task.pid == task.tid;
                self.has_forked = true;
                Change::Fork(task)
            }
            Record::Exit(task) if is_known(task.pid) => {
                if task.pid == task.tid {
                    self.is_urgent = true;
                    processes.check_files(task.pid);
                }
                Change::Exit { pid: task.pid, tid: task.tid }
            }
            Record::Lost(_) => Change::Lost,
            _ => return None,
        })
    }

    pub(super) fn is_empty(&self) -> bool {
        self.waiting.is_empty()
    }

    /// The tasks that have been made, and that `Processes` does not know yet.
    pub(super) fn new_tasks(&self) -> impl Iterator<Item = u32> {
        self.waiting
            .iter()
            .filter_map(|(_, change)| if let Change::Fork(task) = change { Some(task.tid) } else { None })
    }

    /// Applies the changes up to and including `time`. If one has to wait for a process's samples, gives that process.
    pub(super) fn apply_until(&mut self, time: u64, recorder: &mut Recorder) -> io::Result<Option<u32>> {
        while let Some((_, change)) = self.waiting.front().filter(|(next, _)| *next <= time) {
            if let Some(pid) = change.waits_for(recorder) {
                return Ok(Some(pid));
            }
            let Some((_, change)) = self.waiting.pop_front() else { break };
            let processes = &mut recorder.processes;
            match change {
                Change::Mapping { tid, mapping } => processes.map(tid, mapping),
                Change::Name { pid, tid, name, exec } => {
                    processes.name_thread(pid, tid, until_nul(&name));
                    if exec {
                        processes.exec(pid);
                    }
                }
                Change::Fork(task) => processes.fork(task),
                Change::Exit { tid, .. } => recorder.thread_exited(tid)?,
                Change::Lost => self.has_lost = true,
            }
        }
        Ok(None)
    }
}
