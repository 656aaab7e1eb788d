//! Finds where functions start in stripped code, by looking back for an instruction that opens a frame.

use super::{Code, Effect, Flow, Insn};

/// How far back a prologue is sought, and how far a function without a symbol may reach.
pub(super) const LONGEST_FUNCTION: u64 = 64 * 1024;
/// The steps of one prologue lie within this many bytes of each other.
const PROLOGUE_LENGTH: u64 = 96;

/// The first instructions of the prologues before `address`, nearest first.
pub(super) fn before(code: &Code<'_>, address: u64) -> impl Iterator<Item = u64> {
    // Code in which an instruction may start at any byte cannot be read backward.
    let reach = if code.instruction_set(address).alignment == 1 { 0 } else { LONGEST_FUNCTION };
    frame_openings(code, address, reach).map(|mut start| {
        while let Some(earlier) = frame_openings(code, start, PROLOGUE_LENGTH).find(|&at| code.runs_to(at, start, 0)) {
            start = earlier;
        }
        size_of_frame(code, start).unwrap_or(start)
    })
}

/// The first of the instructions that build the constant which the one at `opening` takes from sp.
fn size_of_frame(code: &Code<'_>, opening: u64) -> Option<u64> {
    let &[Effect::Combine { right, .. }] = code.decode(opening)?.effects() else { return None };
    let sets = |insn: Insn| matches!(*insn.effects(), [Effect::Constant { to, .. }] if to == right);
    backward(code, opening, PROLOGUE_LENGTH)
        .find(|&at| code.decode(at).is_some_and(sets) && code.runs_to(at, opening, 0))
}

/// The addresses below `address` at which an instruction may start, nearest first.
pub(super) fn backward(code: &Code<'_>, address: u64, reach: u64) -> impl Iterator<Item = u64> {
    let step = u64::from(code.instruction_set(address).alignment);
    let addresses = (1..=reach / step).map_while(move |count| address.checked_sub(count * step));
    addresses.take_while(|&at| code.region.contains(at))
}

fn frame_openings(code: &Code<'_>, address: u64, reach: u64) -> impl Iterator<Item = u64> {
    backward(code, address, reach)
        .filter(|&at| code.decode(at).is_some_and(|insn| opens_frame(code, &insn)) && is_aligned(code, at))
        .filter(|&at| !is_literal(code, at))
}

/// Whether an earlier instruction reads the word at `address` as a constant.
fn is_literal(code: &Code<'_>, address: u64) -> bool {
    let mut earlier = backward(code, address, code.instruction_set(address).literal_reach.into());
    earlier.any(|at| code.decode(at).is_some_and(|insn| insn.flow == Flow::Literal(address & !3)))
}

fn opens_frame(code: &Code<'_>, insn: &Insn) -> bool {
    let sp = code.target.arch.sp;
    matches!(insn.flow, Flow::Millicode { .. })
        || insn.effects().iter().any(|effect| match *effect {
            Effect::Add { to, from, amount } => to == sp && from == sp && amount < 0,
            Effect::Combine { to, left, subtract, .. } => to == sp && left == sp && subtract,
            _ => false,
        })
}

/// Whether `address` starts an instruction, where they have two lengths. A halfword that is no first half of a long
/// instruction ends one, whatever it is; from there the long ones pair up.
pub(super) fn is_aligned(code: &Code<'_>, address: u64) -> bool {
    let step = code.instruction_set(address).alignment;
    let is_long = |at: &u64| code.decode(*at).is_some_and(|insn| insn.length > step);
    backward(code, address, PROLOGUE_LENGTH).take_while(is_long).count() % 2 == 0
}
