//! What kind of frame an address stands for, before any layout is read.

use super::{Function, backward, millicode};
use crate::Stop;
use crate::abi::Pc;
use crate::descriptor::{Code, Flow};
use crate::walk::Next;

/// No signal trampoline is longer, up to the end of its system call.
const LONGEST_TRAMPOLINE: u64 = 12;
/// One symbol or table entry may cover the trampolines of several system calls, and their padding.
const LONGEST_TRAMPOLINE_FUNCTION: u64 = 64;
/// A trampoline may have a landing pad or a `pop`, before it loads the call's number and makes the call.
const TRAMPOLINE_INSTRUCTIONS: usize = 3;

pub(crate) enum PcKind {
    /// How to go on is plain without reading the function.
    Settled(Next),
    /// An ordinary pc in a function. The address has its mode bit.
    InFunction(Pc),
}

/// Checks that `pc` can be a frame at all, and recognises the frames that have no layout to read.
pub(crate) fn classify(code: &Code<'_>, pc: Pc, function: Option<Function>) -> Result<PcKind, Stop> {
    classify_in_mode(code, with_mode(code, pc, function), function)
}

/// A return address has its mode bit, but a sampled pc may lack it.
pub(super) fn with_mode(code: &Code<'_>, pc: Pc, function: Option<Function>) -> Pc {
    if pc.after_call { pc } else { Pc::interrupted(pc.address | mode(code, pc.address, function)) }
}

/// As [`classify`], for a pc whose mode bit is known to be right.
pub(super) fn classify_in_mode(code: &Code<'_>, pc: Pc, function: Option<Function>) -> Result<PcKind, Stop> {
    let arch = code.target.arch;
    let is_root = function.is_some_and(|function| function.is_root);
    if code.region.bytes.is_empty() {
        return Ok(PcKind::Settled(if is_root { Next::Stop(Stop::Root) } else { Next::Unchecked }));
    }
    if let Some(next) = in_signal_trampoline(code, pc, function) {
        return Ok(PcKind::Settled(next));
    }
    if !pc.after_call && (code.instruction_set(pc.address).depends_on_flags)(code, pc.address) {
        return Ok(PcKind::Settled(Next::Stop(Stop::UnknownRegister)));
    }
    if let Some(next) = millicode::next(code, pc) {
        return Ok(PcKind::Settled(next));
    }
    if pc.after_call && code.call_before(pc.address).is_none() {
        let is_unread_mode = pc.address & arch.mode_mask != 0 && code.decode(pc.address).is_none();
        return match function {
            Some(function) if is_unread_mode && function.start & arch.mode_mask != 0 => {
                Ok(PcKind::Settled(Next::Stop(Stop::UnknownEncoding)))
            }
            _ => Err(if is_unread_mode { Stop::UnknownEncoding } else { Stop::NotAfterCall }),
        };
    }
    Ok(if is_root { PcKind::Settled(Next::Stop(Stop::Root)) } else { PcKind::InFunction(pc) })
}

/// The mode bit of an interrupted pc. A symbol gives it, but a veneer changes it with its first instruction.
fn mode(code: &Code<'_>, pc: u64, function: Option<Function>) -> u64 {
    let arch = code.target.arch;
    let Some(Function { start, .. }) = function.filter(|_| arch.mode_mask != 0) else {
        return (arch.guess_mode)(code, pc) & arch.mode_mask;
    };
    match code.decode(start).map(|insn| insn.flow) {
        Some(Flow::Jump(next)) if (start..=pc).contains(&arch.code_address(next)) => next & arch.mode_mask,
        _ => start & arch.mode_mask,
    }
}

/// A handler returns to a trampoline's first byte, and a sample may be anywhere up to the end of its system call.
fn in_signal_trampoline(code: &Code<'_>, pc: Pc, function: Option<Function>) -> Option<Next> {
    // A trampoline is a function of its own, so the body of a longer one is spared the search.
    if !pc.after_call
        && function.is_some_and(|function| pc.address.saturating_sub(function.start) > LONGEST_TRAMPOLINE_FUNCTION)
    {
        return None;
    }
    let at_start = pc.after_call || function.is_some_and(|function| function.start == pc.address);
    let opens_frame = |at| code.decode(at).is_some_and(|insn| backward::opens_frame(code.target.arch.sp, &insn));
    let farthest = if at_start { 0 } else { LONGEST_TRAMPOLINE };
    (0..=farthest).step_by(code.instruction_set(pc.address).alignment.into()).find_map(|distance| {
        let start = pc.address.checked_sub(distance)?;
        let frame = (code.target.arch.signal_frame)(code, start)?;
        let end = if distance == 0 { u64::MAX } else { end_of_system_call(code, start)? };
        // In stripped code, the end of the system call can be the first instruction of the next function too.
        let is_ambiguous = pc.address == end && function.is_none() && opens_frame(end);
        (pc.address <= end).then_some(if is_ambiguous { Next::Stop(Stop::UnknownLayout) } else { Next::Signal(frame) })
    })
}

fn end_of_system_call(code: &Code<'_>, mut address: u64) -> Option<u64> {
    (0..TRAMPOLINE_INSTRUCTIONS).find_map(|_| {
        let insn = code.decode(address)?;
        address = address.wrapping_add(insn.span());
        (insn.flow == Flow::Syscall).then_some(address)
    })
}
