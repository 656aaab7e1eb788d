//! Checks a guess at a function's frame by running on to a return, which must leave the stack as the caller had it.

use core::ops::ControlFlow;

use super::explore::{Event, Limits, explore};
use super::state::State;
use super::value::Value;
use crate::descriptor::Code;

/// A function that returns at all usually has a path that does so within this many instructions.
const INSTRUCTIONS_TO_RETURN: u32 = 4096;
/// The most callees that are read to prove that a path can be taken.
const CALLEES: usize = 8;

/// The targets of the calls that a pass has met.
#[derive(Default)]
pub(super) struct Callees {
    targets: [Option<u64>; CALLEES],
    /// There are others, or indirect calls.
    is_partial: bool,
}

impl Callees {
    pub fn add(&mut self, target: Option<u64>) {
        match self.targets.iter_mut().find(|known| known.is_none() || **known == target) {
            Some(entry) if target.is_some() => *entry = target,
            _ => self.is_partial = true,
        }
    }

    /// Whether the code of each is seen to return.
    pub fn all_return(&self, code: &Code<'_>) -> bool {
        let returns = |&entry: &u64| search(code, entry, State::at_entry(code.target.arch), true);
        !self.is_partial && self.targets.iter().flatten().all(returns)
    }
}

/// Whether a path from `start` returns as it should if the frame there is that of `state`.
pub(super) fn frame_leads_to_return(code: &Code<'_>, start: u64, state: &State) -> bool {
    search(code, start, *state, false)
}

/// After a jump or a call without a frame, the code that follows may be the next function, whose return fits too.
/// So those paths prove nothing, unless `is_entry` says that the start is surely a function's.
fn search(code: &Code<'_>, start: u64, mut state: State, is_entry: bool) -> bool {
    let arch = code.target.arch;
    let limits =
        Limits { instructions: INSTRUCTIONS_TO_RETURN, past_indirect_jumps: true, ..Limits::within(0..u64::MAX) };
    let (mut returns, mut doubts_guesses, mut doubts_calls) = (false, false, false);
    explore(code, start, &mut state, limits, &mut |event, state| {
        let is_frameless = state.sp_offset() == Some(0);
        match event {
            Event::Indirect { .. } => doubts_guesses |= is_frameless,
            Event::Call { .. } => doubts_calls |= is_frameless && !is_entry,
            Event::Return(address) => {
                let is_doubted = (doubts_guesses && state.history.guessed) || (doubts_calls && state.history.called);
                returns |= address == Value::Initial(arch.return_register(), 0)
                    && state.sp_offset() == Some(arch.entry_frame())
                    && !is_doubted;
            }
            _ => {}
        }
        if returns { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    });
    returns
}
