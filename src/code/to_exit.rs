//! The layout at a pc, from what the function will do before it returns. This needs no function start.

use core::ops::{ControlFlow, Range};

use super::Code;
use super::explore::{Event, Reach, explore};
use super::machine::{Machine, Value};
use crate::walk::{Pc, Rule, Source};

/// How far the path to a return can be trusted.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Trust {
    /// It crosses no call, or it returns through a link register that nothing else could have filled.
    Certain,
    /// It crosses calls, of which one might not return.
    Likely,
    /// It goes on after an indirect jump, or past a store that may have saved the return address.
    Guessed,
}

/// What a pass from the pc saw.
#[derive(Default)]
pub(super) struct Exits {
    pub found: Option<(Rule, Trust)>,
    /// A call comes with no prologue before it, so the pc is in the function's body.
    pub in_body: bool,
    /// Some path makes a call or moves sp.
    pub is_eventful: bool,
    /// A path opens a frame without saving the frame pointer first.
    pub opens_bare_frame: bool,
    pub undecodable: bool,
}

pub(super) fn find(code: &Code<'_>, pc: Pc, function: Range<u64>, past_calls: bool) -> Exits {
    let arch = code.target.arch;
    let (mut machine, mut exits) = (Machine::anywhere(arch), Exits::default());
    if pc.after_call {
        (exits.in_body, exits.is_eventful) = (true, true);
        machine.return_from_call();
        if !function.contains(&arch.code_address(pc.address)) {
            return exits;
        }
    }
    let reach = Reach { function, into_tail_calls: true, past_calls, guess: past_calls };
    let found = explore(code, pc.address, machine, reach, &mut |event| {
        let found = match event {
            Event::Return(value, machine) => rule(machine, value, 0),
            Event::TailCall(_, machine) => match arch.link {
                Some(link) => rule(machine, machine.get(link), 0),
                None => rule(machine, machine.load(machine.get(arch.sp)), arch.word.into()),
            },
            // After the return address is popped, an indirect jump can only be a tail call.
            Event::Indirect(machine) => match arch.link.map(|link| machine.get(link)) {
                Some(value @ Value::Loaded(..)) => rule(machine, value, 0),
                _ => None,
            },
            Event::Call(.., machine) => {
                exits.is_eventful |= !machine.history.guessed;
                let unmoved = machine.get(arch.sp) == Value::Start(arch.sp, 0) && !machine.history.guessed;
                exits.in_body |= unmoved && arch.link.is_some_and(|link| machine.saves_of(link).next().is_none());
                None
            }
            Event::Undecodable => {
                exits.undecodable = true;
                None
            }
            Event::Before(_, machine) => {
                exits.is_eventful |= !machine.history.guessed && machine.get(arch.sp) != Value::Start(arch.sp, 0);
                let is_lower = matches!(machine.get(arch.sp), Value::Start(base, ..0) if base == arch.sp);
                exits.opens_bare_frame |= is_lower && !machine.history.called && machine.slots().next().is_none();
                None
            }
        };
        found.map_or(ControlFlow::Continue(()), ControlFlow::Break)
    });
    Exits { found, ..exits }
}

/// The rule of a path that leaves for `return_address` and then pops `popped` more bytes, if that makes a sane frame.
fn rule(machine: &Machine, return_address: Value, popped: i32) -> Option<(Rule, Trust)> {
    let (arch, history) = (machine.arch, &machine.history);
    let source = |value| match value {
        Value::Start(register, offset) if register < Rule::CFA => Source::Register(register, offset),
        Value::Loaded(register, offset) => Source::Memory(register, offset),
        _ => Source::Unknown,
    };
    let cfa = source(machine.sum(arch.sp, popped));
    let is_sane = match (cfa, source(return_address)) {
        (Source::Register(base, top), _) if base == arch.sp && top < 0 => false,
        (Source::Register(base, _), _) if base != arch.sp && !arch.frame_pointers.contains(&base) => false,
        (Source::Register(..), Source::Register(_, offset)) => offset == 0,
        (Source::Register(base, top), Source::Memory(slot_base, slot)) => {
            // A path that ran on into the next function takes a word of this one's frame for its return address.
            let above_calls = arch.link.is_some() || slot_base != arch.sp || history.sp_at_call < Some(slot);
            above_calls && (base != slot_base || slot < top)
        }
        (Source::Memory(..), Source::Memory(..) | Source::Register(_, 0)) => true,
        _ => false,
    };
    let rule = Rule::new(arch, cfa, source(return_address), |pointer| match source(machine.get(pointer)) {
        source @ (Source::Register(_, 0) | Source::Memory(..)) => source,
        _ => Source::Unknown,
    });
    let trust = match (history.guessed, history.called, return_address) {
        (true, ..) => Trust::Guessed,
        (_, false, _) | (_, _, Value::Start(..)) => Trust::Certain,
        _ => Trust::Likely,
    };
    is_sane.then_some((rule, trust))
}
