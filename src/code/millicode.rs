//! Helpers that save their caller's registers, such as riscv's `__riscv_save_2`. They have no frame of their own.

use core::ops::ControlFlow;

use super::explore::{Event, Limits, explore};
use super::state::State;
use crate::Origin;
use crate::abi::Pc;
use crate::descriptor::{Code, Flow};
use crate::walk::{Next, Rule};

/// No helper runs more instructions.
const LONGEST_HELPER: usize = 24;
const CALL_LENGTH: u64 = 4;

fn helper_called_before(code: &Code<'_>, address: u64) -> Option<u64> {
    let Flow::Millicode { target, .. } = code.decode(address.checked_sub(CALL_LENGTH)?)?.flow else { return None };
    Some(target)
}

/// How to leave a helper, or the caller that waits for one.
pub(super) fn next(code: &Code<'_>, pc: Pc) -> Option<Next> {
    let arch = code.target.arch;
    let link = arch.millicode_link?;
    if pc.after_call {
        // Leaving the helper has undone its work, so its caller is as it was at its entry.
        return helper_called_before(code, pc.address).map(|_| Next::Rule(Rule::at_entry(arch), Origin::LinkRegister));
    }
    let mut address = pc.address;
    for _ in 0..LONGEST_HELPER {
        let insn = code.decode(address).filter(|insn| insn.written() >> link & 1 == 0)?;
        address = match insn.flow {
            Flow::Next => address.wrapping_add(insn.span()),
            Flow::Jump(target) => target,
            flow => return (flow == Flow::Return(link)).then_some(Next::Millicode(link)),
        };
    }
    None
}

/// How far the helper at `pc` has lowered sp. Helpers share their ends, so it depends on which one was called.
pub(crate) fn helper_depth(code: &Code<'_>, pc: u64, return_address: u64) -> Option<u32> {
    let (helper, mut offset) = (helper_called_before(code, return_address)?, None);
    let limits = Limits { goal: Some(pc), past_calls: false, ..Limits::within(0..u64::MAX) };
    explore(code, helper, &mut State::at_entry(code.target.arch), limits, &mut |event, state| {
        let Event::Goal = event else { return ControlFlow::Continue(()) };
        offset = state.sp_offset();
        ControlFlow::Break(())
    });
    offset.filter(|&offset| offset <= 0).map(i32::unsigned_abs)
}
