//! Runs instruction effects on values that are known only in terms of the registers at the start.

use super::Effect;
use crate::descriptor::Arch;

/// What a register or stack slot holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Value {
    Unknown,
    Constant(i32),
    /// What a register held at the start, plus an offset. From [`FIRST_FRESH`] up, a value that sp got on the way.
    Start(u8, i32),
    /// What the stack held at the start, at that address.
    Loaded(u8, i32),
    /// Where a millicode helper returns to, counted from the start.
    Resume(i32),
}

const REGISTERS: usize = 33;
const FIRST_FRESH: u8 = 64;

/// A stack word that was stored on the way.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Slot {
    pub base: u8,
    pub offset: i32,
    pub value: Value,
}

/// What a path has done so far, besides its registers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct History {
    slots: [Option<Slot>; 6],
    fresh: u8,
    /// The highest sp at a call. The frame must end above it.
    pub sp_at_call: Option<i32>,
    pub called: bool,
    /// The path rests on a guess, such as that an indirect jump leads to the next instruction.
    pub guessed: bool,
    /// sp went down after a floating frame pointer was set, so only that pointer locates the frame.
    pub dynamic: bool,
    /// sp was given a value from elsewhere, as by `longjmp`.
    pub switched: bool,
    /// sp went down after a call, with no frame pointer set: the path may have run on into the next function.
    pub reopened: bool,
}

/// The part of a machine that bears on the frame. A function has few distinct ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Snapshot {
    registers: [Option<(u8, Value)>; 5],
    history: History,
}

#[derive(Clone, Copy)]
pub(super) struct Machine {
    pub arch: &'static Arch,
    /// The path starts at a function's entry, so nothing of the frame is on the stack yet.
    from_entry: bool,
    registers: [Value; REGISTERS],
    pub history: History,
}

impl Machine {
    pub fn anywhere(arch: &'static Arch) -> Self {
        let history = History {
            slots: [None; 6],
            fresh: FIRST_FRESH,

            sp_at_call: None,
            called: false,
            guessed: false,
            dynamic: false,
            switched: false,
            reopened: false,
        };
        Self {
            arch,
            from_entry: false,
            registers: core::array::from_fn(|number| Value::Start(number as u8, 0)),
            history,
        }
    }

    pub fn at_entry(arch: &'static Arch) -> Self {
        let mut machine = Self { from_entry: true, ..Self::anywhere(arch) };
        if arch.link.is_none() {
            machine.history.slots[0] = Some(Slot { base: arch.sp, offset: 0, value: Value::Start(arch.pc, 0) });
            machine.set(arch.pc, Value::Unknown);
        }
        machine
    }

    pub fn get(&self, register: u8) -> Value {
        self.registers.get(usize::from(register)).copied().unwrap_or(Value::Unknown)
    }

    pub fn slots(&self) -> impl Iterator<Item = &Slot> + Clone {
        self.history.slots.iter().flatten()
    }

    /// The slots that hold what `register` held at the start.
    pub fn saves_of(&self, register: u8) -> impl Iterator<Item = &Slot> {
        self.slots().filter(move |slot| slot.value == Value::Start(register, 0))
    }

    pub fn holder_of(&self, wanted: impl Fn(Value) -> bool) -> Option<u8> {
        self.registers.iter().position(|&value| wanted(value)).map(|number| number as u8)
    }

    /// Whether a value was derived from sp.
    pub fn is_in_stack(&self, value: Value) -> bool {
        matches!(value, Value::Start(base, _) if base == self.arch.sp || base >= FIRST_FRESH)
    }

    /// Whether the floating frame pointer is saved and points into the frame.
    pub fn floats(&self) -> bool {
        let is_set = |pointer| self.is_in_stack(self.get(pointer)) && self.saves_of(pointer).next().is_some();
        self.arch.floating_pointer.is_some_and(is_set)
    }

    /// The registers whose first value the caller needs back.
    fn is_precious(&self, register: u8) -> bool {
        register == self.arch.return_register() || self.arch.frame_pointers.contains(&register)
    }

    pub fn set(&mut self, register: u8, value: Value) {
        let value = if register == self.arch.sp { self.move_sp(value) } else { value };
        if let Some(held) = self.registers.get_mut(usize::from(register)) {
            *held = value;
        }
    }

    fn move_sp(&mut self, value: Value) -> Value {
        let value = match value {
            Value::Start(..) | Value::Loaded(..) => value,
            _ => {
                self.history.fresh = self.history.fresh.checked_add(1).unwrap_or(FIRST_FRESH);
                Value::Start(self.history.fresh, 0)
            }
        };
        let rises = matches!((self.get(self.arch.sp), value), (Value::Start(a, old), Value::Start(b, new)) if a == b && new >= old);
        let is_anchored = || self.arch.frame_pointers.iter().any(|&pointer| self.is_in_stack(self.get(pointer)));
        self.history.reopened |= !rises && self.from_entry && self.history.called && !is_anchored();
        self.history.dynamic |= !rises && self.floats();
        if let Value::Start(base, top) = value {
            for slot in &mut self.history.slots {
                slot.take_if(|slot| slot.base == base && slot.offset < top);
            }
        }
        value
    }

    pub fn load(&self, address: Value) -> Value {
        let Value::Start(base, offset) = address else { return Value::Unknown };
        match self.slots().find(|slot| (slot.base, slot.offset) == (base, offset)) {
            Some(slot) => slot.value,
            None if self.from_entry => Value::Unknown,
            None if base == self.arch.sp && offset >= 0 => Value::Loaded(base, offset),
            None if self.arch.frame_pointers.contains(&base) => Value::Loaded(base, offset),
            None => Value::Unknown,
        }
    }

    /// Remembers a store if it saves part of the frame. Compilers do not overwrite such slots.
    fn store(&mut self, from: u8, address: Value) {
        let value = self.get(from);
        // This may be the prologue's save, through an address that was formed before the start.
        let is_link = value == Value::Start(self.arch.return_register(), 0);
        self.history.guessed |= is_link && !self.from_entry && !self.is_in_stack(address);
        let Value::Start(base, offset) = address else { return };
        let in_frame = self.is_in_stack(address) || (!self.from_entry && self.arch.frame_pointers.contains(&base));
        let matters = match value {
            Value::Start(register, 0) if self.is_precious(register) => true,
            Value::Start(register, 0) if Some(register) == self.arch.resolver_link => {
                !self.from_entry && !self.history.called
            }
            // APCS and realigning prologues save the caller's sp.
            Value::Start(register, offset) => register == self.arch.sp && offset >= 0 && !self.history.called,
            Value::Loaded(..) => self.is_precious(from),
            _ => false,
        };
        let is_copy = self.from_entry && self.slots().any(|slot| (slot.base, slot.value) == (base, value));
        if in_frame && matters && !is_copy {
            let slots = &mut self.history.slots;
            let same =
                slots.iter().position(|slot| slot.is_some_and(|slot| (slot.base, slot.offset) == (base, offset)));
            if let Some(slot) = same.or_else(|| slots.iter().position(Option::is_none)).and_then(|at| slots.get_mut(at))
            {
                *slot = Some(Slot { base, offset, value });
            }
        }
    }

    pub fn sum(&self, register: u8, amount: i32) -> Value {
        match self.get(register) {
            value if amount == 0 => Some(value),
            Value::Constant(value) => value.checked_add(amount).map(Value::Constant),
            Value::Start(base, offset) => offset.checked_add(amount).map(|offset| Value::Start(base, offset)),
            _ => None,
        }
        .unwrap_or(Value::Unknown)
    }

    pub fn apply(&mut self, effect: Effect) {
        match effect {
            Effect::Add { to, from, amount } => {
                let value = self.sum(from, amount);
                self.history.switched |= to == self.arch.sp && !self.is_in_stack(value);
                self.set(to, value);
            }
            Effect::Constant { to, value } => self.set(to, Value::Constant(value)),
            Effect::Combine { to, left, right, subtract } => {
                let value = match (self.get(left), self.get(right), subtract) {
                    (_, Value::Constant(amount), true) => self.sum(left, amount.wrapping_neg()),
                    (_, Value::Constant(amount), false) => self.sum(left, amount),
                    (Value::Constant(amount), _, false) => self.sum(right, amount),
                    _ => Value::Unknown,
                };
                self.set(to, value);
            }
            Effect::Bits { to, from, keep, shift, bits } => {
                let shifted = match self.get(from) {
                    Value::Constant(value) if shift < 32 => i32::try_from(i64::from(value & keep) << shift).ok(),
                    _ => None,
                };
                self.set(to, shifted.map_or(Value::Unknown, |value| Value::Constant(value | bits)));
            }
            Effect::Shift { to, from, by } => self.apply(Effect::Bits { to, from, keep: -1, shift: by, bits: 0 }),
            Effect::Or { to, from, bits } => self.apply(Effect::Bits { to, from, keep: -1, shift: 0, bits }),
            Effect::InsertHalf { to, position, half } => {
                let (keep, bits) = (!(0xffff << position), i32::from(half) << position);
                self.apply(Effect::Bits { to, from: to, keep, shift: 0, bits });
            }
            Effect::LoadMultiple { registers, base, offset } => {
                let listed = (0..32).filter(|number| registers >> number & 1 == 1);
                let slots = listed.zip((i32::from(offset)..).step_by(self.arch.word.into()));
                for (to, offset) in slots.clone().filter(|it| it.0 != base).chain(slots.filter(|it| it.0 == base)) {
                    self.apply(Effect::Load { to, base, offset });
                }
            }
            Effect::StoreMultiple { registers, base, offset } => {
                let listed = (0..32).filter(|number| registers >> number & 1 == 1);
                for (from, offset) in listed.zip((i32::from(offset)..).step_by(self.arch.word.into())) {
                    self.apply(Effect::Store { from, base, offset });
                }
            }
            Effect::ClobberOne(register) => self.set(register, Value::Unknown),
            Effect::Load { to, base, offset } => {
                let value = match self.load(self.sum(base, offset)) {
                    // A prologue may save through sp what the epilogue restores through the frame pointer.
                    Value::Loaded(base, _) if self.saves_of(to).any(|slot| slot.base != base) => Value::Unknown,
                    value => value,
                };
                self.history.switched |= to == self.arch.sp && !self.is_in_stack(value);
                self.set(to, value);
            }
            Effect::Store { from, base, offset } => self.store(from, self.sum(base, offset)),
            Effect::Clobber(mask) => self.clobber(mask),
        }
    }

    fn clobber(&mut self, mut mask: u32) {
        while mask != 0 {
            self.set(mask.trailing_zeros() as u8, Value::Unknown);
            mask &= mask - 1;
        }
    }

    /// What a call has done by the time it returns.
    pub fn return_from_call(&mut self) {
        self.clobber(!self.arch.callee_saved);
        self.history.called = true;
        if let (Value::Start(base, offset), false) = (self.get(self.arch.sp), self.from_entry)
            && base == self.arch.sp
        {
            self.history.sp_at_call = self.history.sp_at_call.max(Some(offset));
        }
    }

    /// Drops what may differ between the paths that meet at a branch's target.
    pub fn snapshot(&self) -> Snapshot {
        let matters = |register: u8, value: Value| match value {
            _ if register == self.arch.sp => true,
            Value::Start(first, 0) if self.is_precious(first) => true,
            Value::Start(first, _) if self.arch.frame_pointers.contains(&register) => {
                self.is_in_stack(value) || (first == register && !self.from_entry)
            }
            Value::Loaded(..) => self.is_precious(register),
            _ => false,
        };
        let own =
            [self.arch.sp, self.arch.return_register()].into_iter().chain(self.arch.frame_pointers.iter().copied());
        // A leaf may keep its return address or frame pointer in another register.
        let moved = own.clone().skip(1).filter(|&first| self.get(first) != Value::Start(first, 0));
        let copies = moved.filter(|&first| self.saves_of(first).next().is_none());
        let holders = copies.filter_map(|first| self.holder_of(|value| value == Value::Start(first, 0)));
        let mut kept = own
            .chain(holders)
            .map(|number| (number, self.get(number)))
            .filter(|&(number, value)| matters(number, value));
        Snapshot { registers: core::array::from_fn(|_| kept.next()), history: self.history }
    }

    pub fn resume(&mut self, snapshot: &Snapshot) {
        self.registers = [Value::Unknown; REGISTERS];
        for &(number, value) in snapshot.registers.iter().flatten() {
            if let Some(register) = self.registers.get_mut(usize::from(number)) {
                *register = value;
            }
        }
        self.history = snapshot.history;
    }
}
