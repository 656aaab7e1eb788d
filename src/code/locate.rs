//! Turns a state into a rule: where the caller's sp, return address and frame pointers are now.

use super::state::State;
use super::value::Value;
use crate::descriptor::Record;
use crate::walk::{Rule, Source};

/// The register from which a rule counts, where it can.
#[derive(Clone, Copy)]
pub(super) enum Anchor {
    Record(&'static Record),
    Pointer(u8),
    Sp,
}

/// `Value::Initial(base, offset)` as an offset from what `register` holds now.
fn relative_to(state: &State, register: u8, base: u8, offset: i32) -> Option<(u8, i32)> {
    Some((register, offset.checked_sub(state.get(register).offset_from(base)?)?))
}

/// The rule in a state of a pass from the function's entry.
pub(super) fn rule(state: &State, anchor: Anchor) -> Option<Rule> {
    let (arch, entry_frame) = (state.arch, state.arch.entry_frame());
    let pointer = match anchor {
        Anchor::Record(record) => record.pointer,
        Anchor::Pointer(pointer) => pointer,
        Anchor::Sp => arch.sp,
    };
    let anchors = [pointer, arch.sp];
    let cfa_from = |register| relative_to(state, register, arch.sp, entry_frame);
    let as_register = |(register, offset)| Source::Register(register, offset);
    // After a realignment only a stored sp, or a copy in a register, leads back to the caller.
    let copy_of_sp = || cfa_from(state.holder_of(|value| value.offset_from(arch.sp).is_some())?);
    let cfa = (anchors.into_iter().find_map(cfa_from).map(as_register))
        .or_else(|| anchors.into_iter().find_map(|anchor| stored_sp(state, anchor)))
        .or_else(|| copy_of_sp().map(as_register))
        .or(matches!(anchor, Anchor::Record(_)).then_some(Source::Unknown))?;

    let slot_of = |register: u8| {
        let from = |anchor| state.saves_of(register).find_map(|it| relative_to(state, anchor, it.base, it.offset));
        let from_cfa = || {
            let offset = state.saves_of(register).find(|it| it.base == arch.sp)?.offset.checked_sub(entry_frame)?;
            (cfa != Source::Unknown).then_some((Rule::CFA, offset))
        };
        anchors.into_iter().find_map(from).or_else(from_cfa).map(|(base, offset)| Source::Memory(base, offset))
    };
    let register_with = |register: u8| match state.is_intact(register) {
        true => Some(register),
        false => state.holder_of(|value| value == Value::Initial(register, 0)),
    };
    // The slot comes first, since another path may have changed the register after it was saved.
    let source_of = |register| slot_of(register).or_else(|| Some(Source::Register(register_with(register)?, 0)));
    let return_address = source_of(arch.return_register())?;
    Some(Rule::new(arch, cfa, return_address, |pointer| source_of(pointer).unwrap_or(Source::Unknown)))
}

/// The CFA, from a slot that holds an sp from before the stack was realigned.
fn stored_sp(state: &State, anchor: u8) -> Option<Source> {
    state.slots().find_map(|slot| {
        let addend = state.arch.entry_frame().checked_sub(slot.value.offset_from(state.arch.sp)?)?;
        let (base, offset) = relative_to(state, anchor, slot.base, slot.offset)?;
        loaded_plus(base, offset, addend)
    })
}

/// The stack word at `base + offset`, plus `addend`.
pub(super) fn loaded_plus(base: u8, offset: i32, addend: i32) -> Option<Source> {
    Some(match addend {
        0 => Source::Memory(base, offset),
        _ => Source::StoredSp { base, index: None, offset, addend: addend.try_into().ok()? },
    })
}

/// Whether a rule that was found another way leads to the same caller's frame as a state of a pass from the entry.
pub(super) fn confirms(state: &State, rule: &Rule) -> bool {
    let arch = state.arch;
    let cfa = Value::Initial(arch.sp, arch.entry_frame());
    let register = |number| if number == Rule::CFA { cfa } else { state.get(number) };
    let value = |source| match source {
        Source::Unknown => Value::Unknown,
        Source::Register(base, offset) => register(base).plus(offset),
        Source::Memory(base, offset) => state.load(register(base).plus(offset)),
        Source::StoredSp { base, offset, addend, .. } => state.load(register(base).plus(offset)).plus(addend.into()),
    };
    // APCS takes the sp that it saves before the instruction that opens the frame, where the pass may have begun.
    let is_apcs = matches!((rule.cfa(), rule.return_address()), (Source::Memory(a, _), Source::Memory(b, _)) if a == b);
    (is_apcs || value(rule.cfa()) == cfa) && value(rule.return_address()) == Value::Initial(arch.return_register(), 0)
}
