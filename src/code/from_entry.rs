//! The layout at a pc, from what the function has done since its entry.

use core::ops::{ControlFlow, Range};

use super::Code;
use super::explore::{Event, Reach, explore};
use super::layout::Layout;
use super::machine::{Machine, Value};
use crate::Origin;
use crate::descriptor::Record;
use crate::walk::{Pc, Rule, Source};

/// What a pass from a function's entry saw.
#[derive(Default)]
pub(super) struct Entered {
    /// The state at the pc, if a path leads there.
    pub at_pc: Option<Machine>,
    /// The state at an indirect jump that cannot be a tail call, because the frame is still there.
    pub at_jump_table: Option<Machine>,
    /// The state at any other indirect jump.
    pub at_frameless_jump: Option<Machine>,
    pub at_call: Option<Machine>,
    pub undecodable: bool,
    dynamic: bool,
    builds_record: bool,
}

pub(super) fn enter(code: &Code<'_>, start: u64, function: Range<u64>, pc: Pc) -> Entered {
    let arch = code.target.arch;
    let mut seen = Entered::default();
    let reach = Reach { function, into_tail_calls: false, past_calls: true, guess: false };
    explore(code, start, Machine::at_entry(arch), reach, &mut |event| {
        let mut arrived = None;
        match event {
            Event::Before(address, machine) => {
                arrived = (address == pc.address && !pc.after_call).then_some(machine).copied();
                seen.dynamic |= machine.history.dynamic;
                if let Some(at_pc) = &seen.at_pc
                    && !at_pc.floats()
                    && record_of(machine).is_some()
                {
                    seen.builds_record = true;
                    return ControlFlow::Break(());
                }
            }
            // A call that never returns may be the last instruction, so its state is taken at the call.
            Event::Call(_, next, machine) if next == pc.address || seen.at_call.is_none() => {
                let mut returned = *machine;
                returned.return_from_call();
                seen.at_call.get_or_insert(returned);
                arrived = (next == pc.address && pc.after_call).then_some(returned);
            }
            Event::Indirect(machine) => {
                let is_frameless = machine.get(arch.sp) == Value::Start(arch.sp, 0);
                let kept = if is_frameless { &mut seen.at_frameless_jump } else { &mut seen.at_jump_table };
                kept.get_or_insert_with(|| {
                    let mut jumped = *machine;
                    jumped.resume(&machine.snapshot());
                    jumped
                });
            }
            Event::Undecodable => seen.undecodable = true,
            _ => {}
        }
        let Some(machine) = arrived else { return ControlFlow::Continue(()) };
        seen.at_pc = arrived;
        // The rest of the function says whether it uses alloca, or is about to finish its record.
        let undecided = record_of(&machine).is_none() && (machine.floats() || is_saved_but_intact(&machine));
        if undecided { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    });
    seen
}

fn is_saved_but_intact(machine: &Machine) -> bool {
    let Some(&pointer) = machine.arch.frame_pointers.first() else { return false };
    let intact = machine.get(pointer) == Value::Start(pointer, 0);
    intact && !machine.history.called && machine.saves_of(pointer).next().is_some()
}

/// The frame record that is in place.
pub(super) fn record_of(machine: &Machine) -> Option<&'static Record> {
    let link = machine.arch.return_register();
    machine.arch.records.iter().find(|record| {
        let holds = |offset, register| machine.load(machine.sum(record.pointer, offset)) == Value::Start(register, 0);
        machine.is_in_stack(machine.get(record.pointer))
            && holds(record.saved_pointer, record.pointer)
            && record
                .return_address
                .map_or_else(|| machine.saves_of(link).next().is_none(), |offset| holds(offset, link))
    })
}

/// Whether a rule that was found another way leads to the same caller's frame.
pub(super) fn confirms(machine: &Machine, rule: &Rule) -> bool {
    let value = |source| match source {
        Source::Unknown | Source::StoredSp { .. } => Value::Unknown,
        Source::Register(register, offset) => machine.sum(register, offset),
        Source::Memory(register, offset) => machine.load(machine.sum(register, offset)),
    };
    let arch = machine.arch;
    // APCS takes the sp that it saves before the instruction that opens the frame, where this pass may have begun.
    let is_saved_sp = matches!(rule.cfa, Source::Memory(..));
    (is_saved_sp || value(rule.cfa) == Value::Start(arch.sp, arch.entry_frame()))
        && value(rule.return_address) == Value::Start(arch.return_register(), 0)
}

impl Entered {
    /// Whether the function has given up its stack or its return address, as `longjmp` does.
    pub fn has_left_its_frame(&self, surely_returns: bool) -> bool {
        self.at_pc.as_ref().is_some_and(|machine| {
            let link = machine.arch.return_register();
            let is_kept = machine.saves_of(link).next().is_some()
                || machine.holder_of(|it| it == Value::Start(link, 0)).is_some();
            (machine.history.switched || !(is_kept || surely_returns))
                && !machine.history.called
                && self.layout(machine).is_none()
        })
    }

    /// The layout in one of the function's states.
    pub fn layout(&self, machine: &Machine) -> Option<Layout> {
        let arch = machine.arch;
        let record = record_of(machine);
        let floating = arch.floating_pointer.filter(|_| machine.floats() && (self.dynamic || machine.history.dynamic));
        let anchors = [record.map(|record| record.pointer).or(floating), Some(arch.sp)];
        let relative = |anchor: u8, base: u8, offset: i32| match machine.get(anchor) {
            Value::Start(anchor_base, at) if anchor_base == base => Some((anchor, offset.checked_sub(at)?)),
            _ => None,
        };
        let locate = |base, offset| anchors.iter().flatten().find_map(|&anchor| relative(anchor, base, offset));
        let slot_with = |value| {
            let slots = machine.slots().filter(|slot| slot.value == value);
            let mut placed = anchors.iter().flatten().flat_map(|&anchor| slots.clone().map(move |slot| (anchor, slot)));
            placed
                .find_map(|(anchor, slot)| relative(anchor, slot.base, slot.offset))
                .map(|(r, at)| Source::Memory(r, at))
        };
        let first_value_of = |register: u8| {
            let value = Value::Start(register, 0);
            let intact = machine.get(register) == value;
            // Another path may have changed the register since it was saved.
            let holder = || if intact { Some(register) } else { machine.holder_of(|held| held == value) };
            slot_with(value).or_else(|| Some(Source::Register(holder()?, 0)))
        };

        let cfa_by_register = || {
            let holder = machine.holder_of(|value| matches!(value, Value::Start(base, _) if base == arch.sp))?;
            relative(holder, arch.sp, arch.entry_frame())
        };
        let as_register = |(register, offset)| Source::Register(register, offset);
        let cfa = locate(arch.sp, arch.entry_frame())
            .map(as_register)
            .or_else(|| slot_with(Value::Start(arch.sp, arch.entry_frame())))
            .or_else(|| cfa_by_register().map(as_register))
            .or(record.map(|_| Source::Unknown))?;
        let return_address = first_value_of(arch.return_register())?;
        let rule = Rule::new(arch, cfa, return_address, |pointer| first_value_of(pointer).unwrap_or(Source::Unknown));

        let mut layout = Layout::new(arch, rule);
        layout.record = record;
        layout.pointer_intact |= self.builds_record && is_saved_but_intact(machine);
        if layout.origin == Origin::Code && (record.is_some() || machine.floats()) {
            layout.origin = Origin::FrameRecord;
        }
        Some(layout)
    }
}
