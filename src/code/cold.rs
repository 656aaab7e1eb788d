//! The layout in a function's cold part that never returns, such as one that ends in `abort`. It has no prologue, so
//! only the jump that leads to it can tell.

use super::from_entry::run_to;
use super::layout::Layout;
use super::state::State;
use super::{Function, backward, stripped};
use crate::abi::Pc;
use crate::descriptor::{Code, Flow};
use crate::walk::{Rule, Source};

/// Cold parts lie below all other code. The jump is sought in so many bytes above.
const REACH: usize = 2 << 20;
/// A jump that leads to the pc comes to no more than so many bytes before it.
const LONGEST_COLD_PART: u64 = 512;

pub(super) fn read(code: &Code<'_>, pc: Pc, part: Option<Function>) -> Option<Layout> {
    let arch = code.target.arch;
    let lowest = part.map_or(pc.address.saturating_sub(LONGEST_COLD_PART), |part| part.start);
    let (jump, target) = nearest_jump_into(code, lowest, arch.lookup_address(pc))?;
    let state = run_to(code, target, State::anywhere(arch), pc).filter(|state| !state.history.doubts_call)?;
    let at_jump = stripped::read(code, Pc::interrupted(jump), stripped::Wanted::Layout).ok();
    let at_jump = at_jump.filter(|layout| !layout.is_unconfirmed)?;
    // With no frame it is a tail call, to a function that could not be read.
    let has_frame = at_jump.rule.cfa() != Rule::at_entry(arch).cfa();
    let moved = |source| match source {
        Source::Register(base, offset) => Some(Source::Register(base, offset.checked_sub(change(&state, base)?)?)),
        Source::Memory(base, offset) => Some(Source::Memory(base, offset.checked_sub(change(&state, base)?)?)),
        _ => None,
    };
    let frame_pointers = at_jump.rule.frame_pointers().map(|source| moved(source).unwrap_or(Source::Unknown));
    let (cfa, return_address) = (moved(at_jump.rule.cfa())?, moved(at_jump.rule.return_address())?);
    let rule = Rule::from_sources(arch, cfa, return_address, frame_pointers);
    has_frame.then(|| Layout { origin: at_jump.origin, ..Layout::new(arch, rule) })
}

/// How much has been added to a register, if it has only been added to.
fn change(state: &State, register: u8) -> Option<i32> {
    state.get(register).offset_from(register)
}

/// Of the jumps from further up to the addresses from `lowest` to `highest`, one with the highest target, and that.
fn nearest_jump_into(code: &Code<'_>, lowest: u64, highest: u64) -> Option<(u64, u64)> {
    let next_far_jump = code.instruction_set(highest).sieve.next_far_jump?;
    let bytes = code.region.from(highest);
    let (bytes, mut offset) = (bytes.get(..REACH).unwrap_or(bytes), 0);
    let jumps = core::iter::from_fn(|| {
        offset += next_far_jump(bytes.get(offset + 1..)?)? + 1;
        Some(highest.wrapping_add(offset as u64))
    });
    let leading_there = jumps.filter_map(|jump| match code.decode(jump)?.flow {
        Flow::Jump(target) | Flow::Branch(target) if (lowest..=highest).contains(&target) => Some((jump, target)),
        _ => None,
    });
    leading_there.filter(|&(jump, _)| backward::starts_instruction(code, jump)).max_by_key(|&(_, target)| target)
}
