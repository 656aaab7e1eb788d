//! What kind of place an address is, before its frame is read.

use super::{Code, Flow, Function, layout, millicode};
use crate::Stop;
use crate::descriptor::SignalFrame;
use crate::walk::{Next, Pc};

/// No signal trampoline is longer.
const TRAMPOLINE_LENGTH: u64 = 9;

/// A place that is a frame.
pub(crate) enum Standing {
    /// How to go on is plain without reading the function.
    Settled(Next),
    /// An ordinary place in a function. The address has its mode bit.
    InFunction(Pc),
}

/// Checks that `pc` can be a frame at all, and recognises the frames that have no layout to read.
pub(crate) fn standing(code: &Code<'_>, pc: Pc, function: Option<Function>) -> Result<Standing, Stop> {
    let arch = code.target.arch;
    let is_root = function.is_some_and(|function| function.is_root);
    if code.region.bytes.is_empty() {
        return Ok(Standing::Settled(if is_root { Next::Stop(Stop::Root) } else { Next::Unchecked }));
    }
    let mode =
        || function.map_or_else(|| (arch.guess_mode)(code, pc.address), |function| function.start) & arch.mode_mask;
    let pc = if pc.after_call { pc } else { Pc::interrupted(pc.address | mode()) };
    if let Some(frame) = signal_frame(code, pc, function) {
        return Ok(Standing::Settled(Next::Signal(frame)));
    }
    if let Some(next) = millicode::next(code, pc) {
        return Ok(Standing::Settled(next));
    }
    if !pc.after_call && (code.instruction_set(pc.address).depends_on_flags)(code, pc.address) {
        return Ok(Standing::Settled(Next::Stop(Stop::UnknownRegister)));
    }
    if pc.after_call && code.call_before(pc.address).is_none() {
        let unread_mode = pc.address & arch.mode_mask != 0 && code.decode(pc.address).is_none();
        return match function {
            Some(function) if unread_mode && function.start & arch.mode_mask != 0 => {
                Ok(Standing::Settled(Next::Stop(Stop::UnknownEncoding)))
            }
            _ => Err(if unread_mode { Stop::UnknownEncoding } else { Stop::NotAfterCall }),
        };
    }
    Ok(if is_root { Standing::Settled(Next::Stop(Stop::Root)) } else { Standing::InFunction(pc) })
}

/// A handler returns to a trampoline's first byte, and a sample may be anywhere up to the end of its system call.
fn signal_frame(code: &Code<'_>, pc: Pc, function: Option<Function>) -> Option<&'static SignalFrame> {
    let arch = code.target.arch;
    let at_start = pc.after_call || function.is_some_and(|function| function.start == pc.address);
    (0..=if at_start { 0 } else { TRAMPOLINE_LENGTH })
        .step_by(code.instruction_set(pc.address).alignment.into())
        .find_map(|distance| {
            let start = pc.address.checked_sub(distance)?;
            let frame = (arch.signal_frame)(code, start)?;
            let first = code.decode(start).map_or(0, |insn| insn.span());
            let call = code.decode(start.wrapping_add(first)).filter(|insn| insn.flow == Flow::Syscall);
            (distance <= first + call.map_or(0, |insn| insn.span())).then_some(frame)
        })
}

/// How to leave the frame at `pc`, by frame records and code alone.
pub(crate) fn first_pass(code: &Code<'_>, pc: Pc, function: Option<Function>) -> Result<Next, Stop> {
    Ok(match standing(code, pc, function)? {
        Standing::Settled(next) => next,
        Standing::InFunction(pc) => {
            layout::read(code, pc, function).map_or_else(Next::Stop, |layout| Next::Rule(layout.rule, layout.origin))
        }
    })
}
