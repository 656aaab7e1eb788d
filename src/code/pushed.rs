//! Heuristics for x86, where callers push their arguments. So sp moves all through a function, and the pushes before a
//! call look much like a prologue.

use core::ops::ControlFlow;

use super::backward::{self, LONGEST_FUNCTION};
use super::explore::{Event, Limits, explore};
use super::locate::{self, Anchor};
use super::state::State;
use crate::descriptor::{Arch, Code, Effect, Flow};

/// The ABI has sp a multiple of this at each call.
const CALL_ALIGNMENT: i32 = 16;
/// A caller takes its pushed arguments off the stack within this many instructions.
const INSTRUCTIONS_TO_CLEAN_UP: usize = 16;
/// gcc calls some local functions without that alignment, so one call proves nothing.
const CALLS_TO_JUDGE: u32 = 6;
const INSTRUCTIONS_TO_JUDGE: u32 = 1024;

/// Whether a call at `offset` from the sp at a function's entry has the alignment that the ABI asks for.
pub(super) fn is_aligned_for_call(arch: &Arch, offset: i32) -> bool {
    offset.wrapping_sub(arch.entry_frame()) % CALL_ALIGNMENT == 0
}

/// Whether the code after a call looks as if the call never returned: it is padding, it starts like a function, or it
/// leaves the arguments on the stack. Then it belongs to another path, on which sp may be elsewhere.
pub(super) fn may_never_return(code: &Code<'_>, return_address: u64, has_pushed: bool) -> bool {
    let (arch, mut address) = (code.target.arch, return_address);
    let lowers =
        |effect: &Effect| matches!(*effect, Effect::Add { to, from, amount: ..0 } if to == arch.sp && from == to);
    let saves = |effect: &Effect| matches!(*effect, Effect::Store { from, .. } if arch.callee_saved >> from & 1 == 1);
    let verdict = (0..INSTRUCTIONS_TO_CLEAN_UP).find_map(|index| {
        let Some(insn) = code.decode(address) else { return Some(true) };
        address = address.wrapping_add(insn.span());
        match insn.flow {
            _ if index == 0 && insn.is_padding => Some(true),
            _ if insn.effects().iter().any(lowers) => {
                Some(has_pushed || index == 0 && insn.effects().iter().any(saves))
            }
            _ if insn.written() >> arch.sp & 1 == 1 => Some(false),
            Flow::Next => None,
            Flow::Call(_) => Some(false),
            _ => Some(has_pushed),
        }
    });
    verdict.unwrap_or(has_pushed)
}

/// Whether a function may start at `start`. A block in the middle of one gives itself away: it pops what it never
/// pushed, or it leaves the stack misaligned for its calls.
pub(super) fn may_be_entry(code: &Code<'_>, start: u64) -> bool {
    let arch = code.target.arch;
    let extent = start..start.saturating_add(LONGEST_FUNCTION);
    let limits = Limits { instructions: INSTRUCTIONS_TO_JUDGE, ..Limits::within(extent) };
    // After a call that gcc has not aligned, the next can look right from here. Only the way out is proof then.
    let follows_call = code.call_before(start).is_some();
    let (mut misaligned_calls, mut has_aligned_call, mut verdict) = (0, false, None);
    explore(code, start, &mut State::at_entry(arch), limits, &mut |event, state| {
        // What follows may be the next function.
        if state.history.doubts_call {
            return ControlFlow::Break(());
        }
        verdict = match (event, state.sp_offset()) {
            (_, Some(offset)) if offset > arch.entry_frame() => Some(false),
            (Event::Return(_), offset) if state.history.called => Some(offset == Some(arch.entry_frame())),
            (Event::Call { .. }, Some(offset)) if !is_aligned_for_call(arch, offset) && state.record().is_none() => {
                misaligned_calls += 1;
                (misaligned_calls == CALLS_TO_JUDGE && !has_aligned_call).then_some(false)
            }
            // An `alloca` or a realignment needs a copy of the old sp, in a register that the function may use.
            (Event::Call { .. }, None) => {
                let is_kept = |&pointer: &u8| state.is_intact(pointer) || state.is_saved(pointer);
                let leads_back = locate::rule(state, Anchor::Sp).is_some() || state.has_pointer_into_stack();
                Some(leads_back && arch.frame_pointers.iter().all(is_kept))
            }
            (Event::Call { .. }, Some(_)) => {
                has_aligned_call = true;
                (!follows_call || state.record().is_some()).then_some(true)
            }
            _ => None,
        };
        if verdict.is_some() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    });
    verdict.unwrap_or(has_aligned_call || misaligned_calls == 0)
}

/// Whether a function may start with the block that holds `address`.
pub(super) fn may_be_in_first_block(code: &Code<'_>, address: u64) -> bool {
    backward::first_of_long_block(code, address).is_none_or(|start| may_be_entry(code, start))
}
