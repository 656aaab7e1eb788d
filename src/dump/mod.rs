//! A thread dump: the stacks of whole processes at one moment, from ptrace, from a core or from a stored report.

mod crash;
mod json;
mod stack;
mod stored;
mod text;

use rustc_hash::FxHashMap;

pub(crate) use crash::Crash;
pub(crate) use stack::{MAX_GUARD_BYTES, Stack};

use crate::elf::{BuildId, Bytes};
use crate::perf::Mmap;
use crate::perf::stored::{StoredFrame, ThreadSample, ThreadState};
use crate::profile::{Machine, StackFrame};
use crate::store::Store;
use crate::{Target, unwind};

/// A machine that is told of every mapping of the dumped processes.
pub(crate) fn new_machine(store: Store) -> Machine {
    let options = unwind::Options { mappings_are_complete: true, keeps_unnamed_code: true, ..Default::default() };
    Machine::new(store, options)
}

#[derive(Clone, Debug)]
pub(crate) struct Thread {
    pub(crate) pid: u32,
    pub(crate) tid: u32,
    pub(crate) name: Vec<u8>,
    /// The letter that `ps` shows.
    pub(crate) state: u8,
    /// The one that it waits in. Empty if there is none, or it is not known.
    pub(crate) system_call: String,
    pub(crate) stack: Stack,
}

impl Thread {
    pub(crate) fn to_sample(&self, time: u64, period: u64) -> ThreadSample<'_> {
        let state = ThreadState { letter: self.state, system_call: self.system_call.as_bytes() };
        ThreadSample { pid: self.pid, tid: self.tid, time, period, state }
    }
}

/// An executable mapping, with what identifies its file.
#[derive(Clone, Default)]
pub(crate) struct CodeMapping {
    pub(crate) pid: u32,
    pub(crate) start: u64,
    pub(crate) end: u64,
    pub(crate) offset: u64,
    pub(crate) path: Vec<u8>,
    pub(crate) build_id: Option<BuildId>,
    pub(crate) fingerprint: Option<u64>,
    /// The image of the vDSO, which no file holds.
    pub(crate) vdso: Option<Bytes>,
}

impl CodeMapping {
    pub(crate) fn to_record(&self) -> Mmap<'_> {
        let &Self { pid, start, offset, fingerprint, .. } = self;
        let (length, path, build_id) = (self.end - start, &self.path[..], self.build_id.as_ref().map(BuildId::bytes));
        Mmap { pid, tid: pid, start, length, offset, path, build_id, fingerprint, executable: true, ..Mmap::default() }
    }

    /// Tells `machine` of the mapping, and gives the object that it has for it.
    pub(crate) fn apply(&self, machine: &mut Machine) -> Option<crate::symbols::ObjectId> {
        if let Some(image) = &self.vdso {
            machine.objects.store_mut().embed_vdso(image.to_vec());
        }
        machine.apply(crate::perf::Record::Mmap(self.to_record()));
        machine.tasks.space(self.pid).find(self.start).map(|mapping| mapping.object)
    }

    pub(crate) fn holds_frame_of(&self, threads: &[Thread]) -> bool {
        // A call may be the last instruction of its mapping.
        let holds = |frame: &StoredFrame| (self.start..=self.end).contains(&frame.address);
        threads.iter().any(|thread| thread.pid == self.pid && thread.stack.frames.iter().any(holds))
    }
}

pub(crate) struct Dump {
    pub(crate) target: Target,
    /// Nanoseconds since the boot; 0 for a core, which does not say.
    pub(crate) time: u64,
    /// A crashed thread comes first.
    pub(crate) threads: Vec<Thread>,
    pub(crate) crash: Option<Crash>,
}

/// Threads that do the same, and their frames. There is at least one.
struct Group<'a> {
    threads: Vec<&'a Thread>,
    state: &'static str,
    frames: Vec<StackFrame>,
}

impl Dump {
    fn state_name(&self, thread: &Thread) -> &'static str {
        match thread.state {
            _ if self.crash.as_ref().is_some_and(|crash| crash.tid == thread.tid) => "crashed",
            b'R' => "running",
            b'D' => "uninterruptible",
            b'T' | b't' => "stopped",
            _ => "sleeping",
        }
    }

    /// Each thread on its own or, with `fold`, together with those that do the same.
    fn groups(&self, fold: bool, machine: &mut Machine) -> Vec<Group<'_>> {
        let mut groups: Vec<Group> = Vec::new();
        let mut indexes = FxHashMap::default();
        for thread in &self.threads {
            let (space, state) = (machine.tasks.space(thread.pid), self.state_name(thread));
            let locate = |frame: &StoredFrame| {
                machine.unwinder.frame_at(frame.address, frame.origin, false, space, &mut machine.objects)
            };
            let frames: Vec<_> = thread.stack.frames.iter().map(locate).collect();
            // Locations are the same in all processes, whatever their addresses.
            let locations: Vec<_> = frames.iter().map(|frame| frame.location).collect();
            match *indexes.entry((state, &thread.system_call, locations, thread.stack.stop)).or_insert(groups.len()) {
                index if fold && index < groups.len() => groups[index].threads.push(thread),
                _ => groups.push(Group { threads: vec![thread], state, frames }),
            }
        }
        groups
    }
}
