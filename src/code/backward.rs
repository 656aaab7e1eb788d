//! Reads code backward, which takes care where instructions differ in length or constants lie among them.

use crate::abi::Pc;
use crate::descriptor::{Code, Effect, Flow, Insn, InstructionSet};

/// How far back a prologue is sought, and how far a function without a symbol may reach.
pub(super) const LONGEST_FUNCTION: u64 = 64 * 1024;
/// The steps of one prologue lie within this many bytes of each other. So do those of an epilogue.
const PROLOGUE_LENGTH: u64 = 96;
/// How far back the start of a block is sought.
const LONGEST_BLOCK: u64 = 1024;
/// Decoding that starts in the middle of an x86 instruction falls into step within this many bytes.
const LEAD_IN: u64 = 64;

/// The addresses below `address` at which an instruction may start, nearest first.
fn addresses_before(code: &Code<'_>, address: u64, reach: u64) -> impl Iterator<Item = u64> {
    let step = u64::from(code.instruction_set(address).alignment);
    let lowest = address.saturating_sub(reach).max(code.region.address);
    (1..).map_while(move |count| address.checked_sub(count * step).filter(|&at| at >= lowest))
}

/// The addresses of the instructions below `address` that are `wanted`, nearest first.
pub(super) fn find(
    code: &Code<'_>,
    address: u64,
    reach: u64,
    wanted: impl Fn(&Insn) -> bool,
) -> impl Iterator<Item = u64> {
    find_sifted(code, address, reach, |_, _| true, wanted)
}

/// The same, where only the instructions that pass `sieve` can be wanted.
fn find_sifted(
    code: &Code<'_>,
    address: u64,
    reach: u64,
    sieve: fn(&Code<'_>, u64) -> bool,
    wanted: impl Fn(&Insn) -> bool,
) -> impl Iterator<Item = u64> {
    addresses_before(code, address, reach).filter(move |&at| {
        sieve(code, at) && code.decode(at).as_ref().is_some_and(&wanted) && starts_instruction(code, at)
    })
}

/// Whether an instruction starts at `address`, and not just bytes that read like one.
pub(super) fn starts_instruction(code: &Code<'_>, address: u64) -> bool {
    let step = code.instruction_set(address).alignment;
    if step == 1 {
        let mut at = address.saturating_sub(LEAD_IN).max(code.region.address);
        while at < address {
            at += code.decode(at).map_or(1, |insn| insn.length.into());
        }
        return at == address;
    }
    // A halfword that is no first half of a long instruction ends one, whatever it is. From there the long ones pair up.
    let is_long = |at: &u64| code.decode(*at).is_some_and(|insn| insn.length > step);
    addresses_before(code, address, PROLOGUE_LENGTH).take_while(is_long).count() % 2 == 0
}

/// Whether the word at `address` is a constant. Constants may themselves read like loads, so a load of it is not
/// enough: it must also follow another constant, or the end of a block and perhaps a `nop`.
pub(super) fn is_literal(code: &Code<'_>, address: u64) -> bool {
    const WORD: u64 = 4;
    let word = address / WORD * WORD;
    let first_byte = word | address & code.target.arch.mode_mask;
    let is_loaded = |word: u64| {
        let &InstructionSet { literal_reach, sieve, .. } = code.instruction_set(address);
        let loads_it = |insn: &Insn| insn.flow == Flow::Literal(word);
        find_sifted(code, first_byte, literal_reach.into(), sieve.may_load_literal, loads_it).next().is_some()
    };
    let follows_block =
        || after_nearest(code, first_byte, 3 * WORD, ends_block).is_some_and(|end| first_byte - end < WORD);
    is_loaded(word) && (follows_block() || is_loaded(word.wrapping_sub(WORD)))
}

/// Whether the next instruction runs only if something jumps or returns to it.
fn ends_block(insn: &Insn) -> bool {
    !matches!(insn.flow, Flow::Next | Flow::Syscall | Flow::Literal(_) | Flow::Branch(_) | Flow::Millicode { .. })
}

/// The address after the nearest instruction before `address` that is `wanted`.
pub(super) fn after_nearest(code: &Code<'_>, address: u64, reach: u64, wanted: impl Fn(&Insn) -> bool) -> Option<u64> {
    let ends = find(code, address, reach, wanted).filter_map(|at| at.checked_add(code.decode(at)?.span()));
    ends.into_iter().find(|&end| end <= address)
}

/// An address from which the code runs straight to `pc`, and at which sp is that of the function's body.
pub(super) fn block_start(code: &Code<'_>, pc: Pc) -> Option<u64> {
    if code.target.arch.link.is_none() {
        // After a call its arguments may still be on the stack.
        return after_nearest(code, pc.address, LONGEST_BLOCK, |it| {
            ends_block(it) && !matches!(it.flow, Flow::Call(_))
        });
    }
    // Only an epilogue can have moved sp.
    let far_enough = || find(code, pc.address.checked_sub(PROLOGUE_LENGTH)?, PROLOGUE_LENGTH, |_| true).next();
    after_nearest(code, pc.address, PROLOGUE_LENGTH, ends_block).or_else(far_enough)
}

pub(super) fn opens_frame(sp: u8, insn: &Insn) -> bool {
    matches!(insn.flow, Flow::Millicode { .. })
        || insn.effects().iter().any(|effect| match *effect {
            Effect::Add { to, from, amount } => to == sp && from == sp && amount < 0,
            Effect::Combine { to, left, subtract, .. } => to == sp && left == sp && subtract,
            _ => false,
        })
}

/// The instructions before `address` that lower sp, nearest first.
fn frame_openings(code: &Code<'_>, address: u64, reach: u64) -> impl Iterator<Item = u64> {
    let (sp, sieve) = (code.target.arch.sp, code.instruction_set(address).sieve.may_open_frame);
    find_sifted(code, address, reach, sieve, move |insn| opens_frame(sp, insn))
}

/// Where the prologues before `address` start, nearest first. Some are only an `alloca`, a pushed argument or a
/// literal.
pub(super) fn prologues(code: &Code<'_>, address: u64, reach: u64) -> impl Iterator<Item = u64> {
    let (lowest, mut below) = (address.saturating_sub(reach), address);
    core::iter::from_fn(move || {
        let opening = frame_openings(code, below, below.checked_sub(lowest)?).next()?;
        below = prologue_start(code, opening);
        Some(below)
    })
}

/// Whether the code has just lowered sp, and runs straight from there to `address`.
pub(super) fn follows_frame_opening(code: &Code<'_>, address: u64) -> bool {
    frame_openings(code, address, PROLOGUE_LENGTH).any(|at| code.runs_to(at, address, 0) && !is_literal(code, at))
}

/// The first instruction of the block that holds `address`, after any padding.
pub(super) fn first_of_block(code: &Code<'_>, address: u64) -> Option<u64> {
    after_nearest(code, address, PROLOGUE_LENGTH, ends_block).map(|at| skip_padding(code, at).min(address))
}

/// The same with a longer reach, for x86.
pub(super) fn first_of_long_block(code: &Code<'_>, address: u64) -> Option<u64> {
    let end = after_nearest(code, address, LONGEST_BLOCK, ends_block);
    let start_of_code = Some(code.region.address).filter(|start| address.wrapping_sub(*start) < LONGEST_BLOCK);
    end.or(start_of_code).map(|at| skip_padding(code, at).min(address))
}

/// The nearest instruction shortly before `address` that gives sp a value from memory, or from a register that is no
/// frame pointer.
pub(super) fn stack_switch(code: &Code<'_>, address: u64) -> Option<u64> {
    let arch = code.target.arch;
    let is_foreign = |register: u8| register != arch.sp && !arch.frame_pointers.contains(&register);
    let switches = |effect: &Effect| match *effect {
        Effect::Add { to, from: source, .. } | Effect::Load { to, base: source, .. } => {
            to == arch.sp && is_foreign(source)
        }
        Effect::LoadMultiple { registers, base, .. } => registers >> arch.sp & 1 == 1 && is_foreign(base),
        _ => false,
    };
    find(code, address, PROLOGUE_LENGTH, |insn| insn.effects().iter().any(switches)).next()
}

/// The first instruction of the prologue that has a step at `opening`.
fn prologue_start(code: &Code<'_>, opening: u64) -> u64 {
    // From the start of its block, a push of an argument shows as one by the sp that it leaves.
    if code.target.arch.link.is_none() {
        return first_of_long_block(code, opening).unwrap_or(opening);
    }
    let mut start = opening;
    let is_step = |at, next| code.runs_to(at, next, 0) && !is_literal(code, at);
    while let Some(earlier) = frame_openings(code, start, PROLOGUE_LENGTH).find(|&at| is_step(at, start)) {
        start = earlier;
    }
    start_of_frame_size(code, start).unwrap_or(start)
}

/// The first of the instructions that build the constant which the one at `opening` takes from sp.
fn start_of_frame_size(code: &Code<'_>, opening: u64) -> Option<u64> {
    let &[Effect::Combine { right, .. }] = code.decode(opening)?.effects() else { return None };
    let sets_size = |insn: &Insn| matches!(*insn.effects(), [Effect::Constant { to, .. }] if to == right);
    find(code, opening, PROLOGUE_LENGTH, sets_size).find(|&at| code.runs_to(at, opening, 0))
}

/// The first instruction from `address` on that does not merely align the code.
pub(super) fn skip_padding(code: &Code<'_>, address: u64) -> u64 {
    let next = |&at: &u64| at.checked_add(code.decode(at).filter(|insn| insn.is_padding)?.span());
    core::iter::successors(Some(address), next).take(PROLOGUE_LENGTH as usize).last().unwrap_or(address)
}
