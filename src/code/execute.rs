//! Runs the effects of instructions on a state.

use super::state::{Slot, State, numbers_in};
use super::value::{FIRST_UNKNOWN_SP, Value};
use crate::descriptor::{Effect, Insn};

/// The path has saved what a call left in the link register. Only a prologue saves that register, so the call never
/// returns, and the path has run on into the next function.
pub(super) struct RanIntoNextFunction;

type Outcome = Result<(), RanIntoNextFunction>;

// The pass runs these two for every instruction. The micro build has no room to inline them.
impl State {
    #[cfg_attr(feature = "cli", inline(always))]
    pub fn execute(&mut self, insn: &Insn) -> Outcome {
        for effect in insn.effects() {
            self.apply(effect)?;
        }
        Ok(())
    }

    #[cfg_attr(feature = "cli", inline(always))]
    fn apply(&mut self, effect: &Effect) -> Outcome {
        let (to, value) = match *effect {
            Effect::Add { to, from, amount } => (to, self.get(from).plus(amount)),
            Effect::Constant { to, value } => (to, Value::Constant(value)),
            Effect::Combine { to, left, right, subtract } => (to, combine(self.get(left), self.get(right), subtract)),
            Effect::Shift { to, from, by } => (to, self.get(from).map_constant(|value| shift(value, by))),
            Effect::Or { to, from, bits } => (to, self.get(from).map_constant(|value| Some(value | bits))),
            Effect::InsertHalf { to, position, half } => {
                let insert = |value: i32| Some(value & !(0xffff << position) | i32::from(half) << position);
                (to, self.get(to).map_constant(insert))
            }
            Effect::ClobberOne(to) => (to, Value::Unknown),
            Effect::Load { to, base, offset } => {
                self.load_register(to, self.get(base).plus(offset));
                return Ok(());
            }
            Effect::Store { from, base, offset } => return self.store(from, self.get(base).plus(offset)),
            Effect::LoadMultiple { registers, base, offset } => {
                self.words(registers, base, offset).for_each(|(to, address)| self.load_register(to, address));
                return Ok(());
            }
            Effect::StoreMultiple { registers, base, offset } => {
                return self.words(registers, base, offset).try_for_each(|(from, address)| self.store(from, address));
            }
            Effect::Clobber(registers) => {
                self.clobber(registers.into());
                return Ok(());
            }
        };
        if to == self.arch.sp && matches!(effect, Effect::Add { .. }) {
            self.note_stack_switch(value);
        }
        self.set(to, value);
        Ok(())
    }

    /// The registers of a block transfer, each with its address. sp comes last, since a rise of sp drops slots.
    fn words(&self, registers: u32, base: u8, offset: i16) -> impl Iterator<Item = (u8, Value)> + use<> {
        let (lowest, word, sp) = (self.get(base).plus(offset.into()), i32::from(self.arch.word), 1 << self.arch.sp);
        let (registers, below) = (u64::from(registers), |register: u8| (1u64 << register) - 1);
        let in_order = numbers_in(registers & !sp).chain(numbers_in(registers & sp));
        in_order.map(move |it| (it, lowest.plus(word * (registers & below(it)).count_ones() as i32)))
    }

    #[inline]
    pub fn set(&mut self, register: u8, value: Value) {
        if register == self.arch.sp { self.move_sp(value) } else { self.put(register, value) }
    }

    fn clobber(&mut self, registers: u64) {
        let sp = 1 << self.arch.sp;
        self.forget(registers & !sp);
        if registers & sp != 0 {
            self.move_sp(Value::Unknown);
        }
    }

    fn note_stack_switch(&mut self, new_sp: Value) {
        // A shared epilogue is handed the caller's sp in a frame pointer.
        let is_handed = matches!(new_sp, Value::Initial(register, 0) if self.arch.frame_pointers.contains(&register));
        self.history.switched_stack |= !self.is_in_stack(new_sp) && !is_handed;
    }

    fn move_sp(&mut self, value: Value) {
        let value = match value {
            Value::Initial(..) | Value::Loaded(..) | Value::Pointer { .. } => value,
            _ => {
                self.history.unknown_sps = (self.history.unknown_sps + 1) % FIRST_UNKNOWN_SP;
                Value::Initial(FIRST_UNKNOWN_SP + self.history.unknown_sps, 0)
            }
        };
        match (self.get(self.arch.sp), value) {
            (Value::Initial(old_base, old), Value::Initial(base, top)) if old_base == base && top >= old => {}
            _ => {
                let is_unexplained = self.from_entry && self.history.called && !self.has_pointer_into_stack();
                // Where calls push their return address, callers push arguments too.
                self.history.opened_second_frame |= is_unexplained && self.arch.link.is_some();
                self.history.has_alloca |= self.floating_pointer().is_some();
            }
        }
        if let Value::Initial(base, top) = value {
            for slot in &mut self.history.slots {
                slot.take_if(|slot| slot.base == base && slot.offset < top);
            }
        }
        self.put(self.arch.sp, value);
    }

    /// The word at an address. Only the stack is followed.
    #[inline]
    pub fn load(&self, address: Value) -> Value {
        match address {
            Value::Initial(base, offset) => self.load_from(base, offset),
            Value::Pointer { base, slot, offset } => Value::Pointee { base, slot, offset },
            Value::Loaded(base, slot) => {
                slot.try_into().map_or(Value::Unknown, |slot| Value::Pointee { base, slot, offset: 0 })
            }
            _ => Value::Unknown,
        }
    }

    fn load_from(&self, base: u8, offset: i32) -> Value {
        match self.slots().find(|slot| slot.offset == offset && slot.base == base) {
            Some(slot) => slot.value,
            None if self.from_entry => Value::Unknown,
            None if base == self.arch.sp && offset >= 0 => Value::Loaded(base, offset),
            None if self.arch.frame_pointers.contains(&base) => Value::Loaded(base, offset),
            None => Value::Unknown,
        }
    }

    #[inline]
    fn load_register(&mut self, to: u8, address: Value) {
        let value = match self.load(address) {
            // A prologue may save through sp what the epilogue restores through the frame pointer.
            Value::Loaded(base, _)
                if base != self.arch.sp && self.saves_of(to).any(|slot| slot.base == self.arch.sp) =>
            {
                Value::Unknown
            }
            value => value,
        };
        if to == self.arch.sp {
            self.note_stack_switch(value);
        }
        self.set(to, value);
    }

    #[inline]
    fn store(&mut self, from: u8, address: Value) -> Outcome {
        let value = self.get(from);
        match value {
            Value::SpentLink if self.is_in_stack(address) => return Err(RanIntoNextFunction),
            Value::Initial(..) | Value::Loaded(..) if self.is_part_of_frame(from, value) => self.save(value, address),
            // Compilers overwrite no saved register, but may reuse the slot of a pointer to the caller's frame.
            _ if self.history.unknown_sps != 0 => self.drop_stored_sp(address),
            _ => {}
        }
        Ok(())
    }

    /// Whether storing `value` from the register `from` saves something that the caller needs back.
    fn is_part_of_frame(&self, from: u8, value: Value) -> bool {
        match value {
            Value::Initial(register, 0) if self.is_preserved(register) => true,
            // powerpc's return address passes through that register, whichever one held it at the start.
            Value::Initial(register, 0) if [register, from].map(Some).contains(&self.arch.resolver_link) => {
                !self.from_entry && !self.history.called
            }
            // APCS prologues store the caller's sp, and those that realign the stack store the sp from before.
            Value::Initial(register, offset) if register == self.arch.sp => match self.sp_offset() {
                Some(_) => offset >= 0 && !self.history.called,
                None => !self.has_pointer_into_stack() || offset >= 0 && !self.history.called,
            },
            Value::Loaded(..) => self.is_preserved(from),
            _ => false,
        }
    }

    fn save(&mut self, value: Value, address: Value) {
        let is_in_stack = self.is_in_stack(address);
        // This may be the prologue's save, through an address that was formed before the start.
        let may_be_link =
            |register| register == self.arch.return_register() || Some(register) == self.arch.resolver_link;
        if matches!(value, Value::Initial(register, 0) if may_be_link(register)) && !self.from_entry && !is_in_stack {
            (self.history.guessed, self.has_changed) = (true, true);
        }
        let Value::Initial(base, offset) = address else { return };
        let is_in_frame = is_in_stack || (!self.from_entry && self.arch.frame_pointers.first() == Some(&base));
        let is_second_copy = self.from_entry && self.slots().any(|slot| (slot.base, slot.value) == (base, value));
        if !is_in_frame || is_second_copy {
            return;
        }
        let slots = &mut self.history.slots;
        let same = slots.iter().position(|slot| slot.is_some_and(|slot| (slot.base, slot.offset) == (base, offset)));
        if let Some(slot) = same.or_else(|| slots.iter().position(Option::is_none)).and_then(|at| slots.get_mut(at)) {
            *slot = Some(Slot { base, offset, value });
            self.has_changed = true;
        }
    }

    fn drop_stored_sp(&mut self, address: Value) {
        let sp = self.arch.sp;
        let is_hit =
            |it: &mut Slot| Value::Initial(it.base, it.offset) == address && it.value.offset_from(sp).is_some();
        for slot in &mut self.history.slots {
            self.has_changed |= slot.take_if(is_hit).is_some();
        }
    }

    /// What a call has done by the time it returns.
    pub fn return_from_call(&mut self) {
        let link = self.arch.link.map_or(0, |link| 1 << link);
        self.clobber(!(u64::from(self.arch.callee_saved) | link));
        if let Some(link) = self.arch.link {
            self.put(link, Value::SpentLink);
        }
        let sp_at_call = if self.from_entry { None } else { self.history.sp_at_call.max(self.sp_offset()) };
        self.has_changed |= !self.history.called || sp_at_call != self.history.sp_at_call;
        (self.history.called, self.history.sp_at_call) = (true, sp_at_call);
    }

    /// `-fstack-clash-protection` lowers sp in a loop, until it meets a limit that another register holds.
    pub fn leave_probe_loop(&mut self) {
        let Value::Initial(base, top) = self.get(self.arch.sp) else { return };
        let limit = self.holder_of(|value| value.offset_from(base).is_some_and(|offset| offset < top));
        self.move_sp(limit.map_or(Value::Unknown, |register| self.get(register)));
    }
}

#[inline]
fn combine(left: Value, right: Value, subtract: bool) -> Value {
    match (left, right, subtract) {
        (_, Value::Constant(amount), true) => left.plus(amount.wrapping_neg()),
        (_, Value::Constant(amount), false) => left.plus(amount),
        (Value::Constant(amount), _, false) => right.plus(amount),
        _ => Value::Unknown,
    }
}

fn shift(value: i32, by: u8) -> Option<i32> {
    (by < 32).then(|| i32::try_from(i64::from(value) << by).ok())?
}
