//! Time that threads spend off the CPU.
//!
//! A sample at a context switch has the stack on which its thread waits. How long it waits is known only from the
//! record that switches it in again, so the sample is held back until then.

use rustc_hash::FxHashMap;

use super::{Sample, StackFrame};
use crate::Stop;
use crate::task::CommId;

/// What a thread waits in, such as `futex`. Dense, and equal for equal reasons.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct WaitId(pub(crate) u32);

#[derive(Default)]
pub(super) struct WaitReasons {
    texts: Vec<Box<[u8]>>,
    ids: FxHashMap<Box<[u8]>, WaitId>,
}

impl WaitReasons {
    pub(super) fn intern(&mut self, reason: &[u8]) -> WaitId {
        self.ids.get(reason).copied().unwrap_or_else(|| {
            let id = WaitId(self.texts.len() as u32);
            self.texts.push(reason.into());
            self.ids.insert(reason.into(), id);
            id
        })
    }

    pub(super) fn text(&self, id: WaitId) -> &[u8] {
        &self.texts[id.0 as usize]
    }
}

/// The sample of a thread that has left the CPU.
pub(super) struct SwitchedOut {
    pub(super) time: u64,
    pub(super) was_preempted: bool,
    /// The index of the event whose layout `body` has.
    pub(super) event: usize,
    pub(super) misc: u16,
    pub(super) body: Vec<u8>,
    pub(super) comm: CommId,
    pub(super) frames: Vec<StackFrame>,
    pub(super) stop: Stop,
}

impl SwitchedOut {
    pub(super) fn new(sample: &Sample, time: u64) -> Self {
        let &Sample { event, comm, stop, raw, frames, .. } = sample;
        let (misc, body, frames) = (raw.misc, raw.body.into(), frames.into());
        Self { time, was_preempted: false, event, misc, body, comm, frames, stop }
    }
}
