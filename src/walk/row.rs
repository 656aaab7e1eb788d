//! Rows: plain data that says how to leave the frame at a pc, like the entries of the kernel's ORC table.

use super::{Origin, Pc, ReturnAddress, Rule, Stop, Top};
use crate::descriptor::{Record, SignalFrame};

/// How to get to the next frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Next {
    /// By a rule, with the method that found the rule.
    Rule(Rule, Origin),
    /// A signal handler has made it look as if the interrupted instruction had called this function, as Go does to
    /// preempt a goroutine. The rule leads to that instruction, whose link register has been pushed.
    Injected(Rule),
    /// The code is not at hand: follow the architecture's frame record on the checks alone.
    Unchecked,
    /// The frame is a signal trampoline.
    Signal(&'static SignalFrame),
    /// The frame is a helper that is building its caller's frame, and returns through this register.
    Millicode(u8),
    /// There is no next frame, or no way to find it.
    Stop(Stop),
}

/// What the frame pointer holds, which decides what the kernel's own walker makes of a frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum RecordState {
    /// It points at this function's record, in the layout that the kernel reads.
    Followed,
    /// It points at a leaf's short record, which has no return address.
    ShortLeaf,
    /// It points at a record in a layout that the kernel does not read.
    OtherLayout,
    /// It still has the caller's value, so the kernel skips the caller.
    Callers,
    /// It may hold anything.
    Unknown,
}

impl RecordState {
    pub fn new(record: Option<&Record>, pointer_intact: bool) -> Self {
        match record {
            Some(record) if record.kernel_follows => Self::Followed,
            _ if pointer_intact => Self::Callers,
            Some(record) if record.return_address.is_none() => Self::ShortLeaf,
            Some(_) => Self::OtherLayout,
            None => Self::Unknown,
        }
    }
}

/// What sets a frame apart from the usual ones, if anything.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Role {
    Ordinary = 0,
    /// The pc is no frame at all, for the reason in the row. A return address that leads here is not reported.
    Refused,
    /// The function is `main` or a start routine, so a stack that holds it is complete.
    StartRoutine,
    /// The function overwrites its own return address as it throws an exception.
    Thrower,
    /// The pc is in anonymous memory and has no name: generated code, or a stray pointer into an executable stack.
    Anonymous,
}

/// All that a walk, or the repair of a chain, needs to know about the code at a pc.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Row {
    pub next: Next,
    pub record: RecordState,
    pub role: Role,
}

impl Row {
    pub const fn new(next: Next) -> Self {
        Self { next, record: RecordState::Unknown, role: Role::Ordinary }
    }

    /// The row of an address that is no frame.
    pub const fn refused(reason: Stop) -> Self {
        Self { role: Role::Refused, ..Self::new(Next::Stop(reason)) }
    }

    /// The top of its rule. That of a row with no rule is never used.
    #[cfg(feature = "live")]
    pub fn top(&self) -> Top {
        if let Next::Rule(rule, _) = &self.next { rule.top() } else { Top(0) }
    }

    /// Why the pc is no frame, if it is none.
    #[inline]
    pub fn refusal(&self) -> Option<Stop> {
        match self.next {
            Next::Stop(reason) if self.role == Role::Refused => Some(reason),
            _ => None,
        }
    }
}

impl From<Result<Next, Stop>> for Row {
    fn from(found: Result<Next, Stop>) -> Self {
        found.map_or_else(Self::refused, Self::new)
    }
}

/// The rows of one address space. An implementation only looks them up: every decision is the walker's.
pub(crate) trait Rows {
    /// A handle on a row. The walker passes it on with the frame.
    type Key: Copy;

    /// Finds the row of a run-time address, and fills it on first use.
    fn find(&mut self, pc: Pc) -> Self::Key;

    /// The row of the key that `find` gave last.
    fn row(&self, key: Self::Key) -> &Row;

    /// The top of the rule in that row. A cache that keeps it beside the pc spares each step the wait for one load.
    #[inline(always)]
    fn top(&self, _key: Self::Key, rule: &Rule) -> Top {
        rule.top()
    }

    /// How far the millicode helper at `pc`, called from before `return_address`, has lowered sp.
    fn helper_depth(&mut self, pc: u64, return_address: u64) -> Option<u32>;

    /// Whether the call before this return address may lead to a function that overwrites its return address.
    fn may_call_thrower(&mut self, _return_address: u64) -> bool {
        true
    }

    /// A rule for `pc` that does without the frame pointer's value, which some sources of registers lack.
    fn rule_from_sp(&mut self, _pc: Pc) -> Option<(Rule, Origin)> {
        None
    }

    /// Says that the pcs from here on are those of the code that a signal interrupted.
    fn pass_signal_frame(&mut self) {}

    /// Undoes a tracer's work on the return address that was read from `slot`.
    #[inline(always)]
    fn return_address(&self, _address: u64, _slot: Option<u64>) -> ReturnAddress {
        ReturnAddress::Genuine
    }
}
