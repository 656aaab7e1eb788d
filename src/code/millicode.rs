//! Helpers that save their caller's registers, such as riscv's `__riscv_save_2`. They have no frame of their own.

use core::ops::ControlFlow;

use super::explore::{Event, Reach, explore};
use super::machine::{Machine, Value};
use super::{Code, Flow};
use crate::Origin;
use crate::walk::{Next, Pc, Rule};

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
        helper_called_before(code, pc.address)?;
        return Some(Next::Rule(Rule::at_entry(arch), Origin::LinkRegister));
    }
    let mut address = pc.address;
    for _ in 0..LONGEST_HELPER {
        let insn = code.decode(address)?;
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
    let (arch, helper) = (code.target.arch, helper_called_before(code, return_address)?);
    let reach = Reach { function: 0..u64::MAX, into_tail_calls: true, past_calls: false, guess: false };
    let sp = explore(code, helper, Machine::at_entry(arch), reach, &mut |event| match event {
        Event::Before(address, machine) if address == pc => ControlFlow::Break(machine.get(arch.sp)),
        _ => ControlFlow::Continue(()),
    });
    match sp? {
        Value::Start(base, offset @ ..=0) if base == arch.sp => Some(offset.unsigned_abs()),
        _ => None,
    }
}
