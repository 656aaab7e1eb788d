//! The registers and the saved stack words at one point of a path.

use super::value::{FIRST_UNKNOWN_SP, Value};
use crate::descriptor::{Arch, MAX_FRAME_POINTERS, Record};

/// No architecture gives a higher perf number to a register that code names. powerpc's link register is 36.
const REGISTERS: usize = 40;
/// The return address, the frame pointers, the caller's sp, and a second copy of one of them.
const SLOTS: usize = MAX_FRAME_POINTERS + 3;
/// sp, the link register, the frame pointers, and one that holds a copy of any of these.
const SNAPSHOT_REGISTERS: usize = MAX_FRAME_POINTERS + 3;

/// A stack word that was stored on the way. Its address is `Value::Initial(base, offset)`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Slot {
    pub base: u8,
    pub offset: i32,
    pub value: Value,
}

/// What a path has done so far, besides setting registers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct History {
    pub slots: [Option<Slot>; SLOTS],
    /// How often sp got a value that the pass could not work out.
    pub unknown_sps: u8,
    /// The highest sp at a call, from the sp at the start. The frame must end above it.
    pub sp_at_call: Option<i32>,
    pub called: bool,
    /// The path rests on a guess, such as that an indirect jump leads to the next instruction.
    pub guessed: bool,
    /// The path has gone on after a call that looks as if it never returned.
    pub doubts_call: bool,
    /// sp went down after a floating frame pointer was set, so only that pointer locates the frame.
    pub has_alloca: bool,
    /// sp was given a value from outside the stack, as by `longjmp`.
    pub switched_stack: bool,
    /// sp went down after a call, with no frame pointer set: the path may have run on into the next function.
    pub opened_second_frame: bool,
}

/// The part of a state that bears on the frame. A function has few distinct ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Snapshot {
    numbers: [u8; SNAPSHOT_REGISTERS],
    /// The unused ones are `Unknown`.
    values: [Value; SNAPSHOT_REGISTERS],
    history: History,
}

#[derive(Clone, Copy)]
pub(super) struct State {
    pub arch: &'static Arch,
    /// The path starts at a function's entry, so nothing of the frame is on the stack yet.
    pub from_entry: bool,
    registers: [Value; REGISTERS],
    /// The mask of the entries of `registers` that count. The other registers are unknown.
    known: u64,
    /// The mask of the registers whose first value the caller needs back: the link register and the frame pointers.
    preserved: u64,
    /// The mask of the registers that a snapshot may hold.
    watched: u64,
    /// A snapshot may differ from the last one. Most instructions leave this false, which is what makes a pass quick.
    pub has_changed: bool,
    pub history: History,
}

/// The numbers of the bits that are set, lowest first.
pub(super) fn numbers_in(mut mask: u64) -> impl Iterator<Item = u8> + Clone {
    core::iter::from_fn(move || {
        let number = (mask != 0).then(|| mask.trailing_zeros() as u8)?;
        mask &= mask - 1;
        Some(number)
    })
}

#[inline]
fn bit(register: u8) -> u64 {
    1 << (register % 64)
}

impl State {
    /// The state at any instruction, in terms of itself.
    pub fn anywhere(arch: &'static Arch) -> Self {
        let preserved = arch.frame_pointers.iter().fold(bit(arch.return_register()), |mask, &it| mask | bit(it));
        Self {
            arch,
            from_entry: false,
            registers: core::array::from_fn(|number| Value::Initial(number as u8, 0)),
            known: (1 << REGISTERS) - 1,
            preserved,
            watched: preserved | bit(arch.sp),
            has_changed: true,
            history: History::default(),
        }
    }

    pub fn at_entry(arch: &'static Arch) -> Self {
        let mut state = Self { from_entry: true, ..Self::anywhere(arch) };
        if arch.link.is_none() {
            state.history.slots[0] = Some(Slot { base: arch.sp, offset: 0, value: Value::Initial(arch.pc, 0) });
            state.forget(bit(arch.pc));
        }
        state
    }

    /// The state of a pass from an entry, as far as `snapshot` kept it.
    pub fn of_snapshot(arch: &'static Arch, snapshot: &Snapshot) -> Self {
        let mut state = Self::at_entry(arch);
        state.restore(snapshot);
        state
    }

    #[inline]
    pub fn get(&self, register: u8) -> Value {
        match self.registers.get(usize::from(register)) {
            Some(&value) if self.known & bit(register) != 0 => value,
            _ => Value::Unknown,
        }
    }

    /// Sets any register. [`State::set`] also follows what a change of sp means.
    #[inline]
    pub(super) fn put(&mut self, register: u8, value: Value) {
        if self.watched & bit(register) != 0 && self.get(register) != value {
            self.has_changed = true;
        }
        if let Some(held) = self.registers.get_mut(usize::from(register)) {
            *held = value;
            self.known =
                if matches!(value, Value::Unknown) { self.known & !bit(register) } else { self.known | bit(register) };
        }
    }

    /// Makes the registers of a mask unknown.
    #[inline]
    pub(super) fn forget(&mut self, mask: u64) {
        self.has_changed |= self.known & self.watched & mask != 0;
        self.known &= !mask;
    }

    #[inline]
    pub fn is_preserved(&self, register: u8) -> bool {
        register < FIRST_UNKNOWN_SP && self.preserved & bit(register) != 0
    }

    /// Whether a register holds what it held at the start.
    pub fn is_intact(&self, register: u8) -> bool {
        self.get(register) == Value::Initial(register, 0)
    }

    /// How far sp is from where it was at the start, if that is known.
    pub fn sp_offset(&self) -> Option<i32> {
        self.get(self.arch.sp).offset_from(self.arch.sp)
    }

    pub fn slots(&self) -> impl Iterator<Item = &Slot> + Clone {
        self.history.slots.iter().flatten()
    }

    /// The slots that hold what `register` held at the start.
    pub fn saves_of(&self, register: u8) -> impl Iterator<Item = &Slot> {
        self.slots().filter(move |slot| slot.value == Value::Initial(register, 0))
    }

    pub fn is_saved(&self, register: u8) -> bool {
        self.saves_of(register).next().is_some()
    }

    /// A register whose value is `wanted`. Frame pointers come first, since they alone outlive a step to the caller.
    pub fn holder_of(&self, wanted: impl Fn(Value) -> bool) -> Option<u8> {
        let mut known = numbers_in(self.known & self.preserved).chain(numbers_in(self.known & !self.preserved));
        known.find(|&register| wanted(self.get(register)))
    }

    /// Whether a value was derived from sp.
    #[inline]
    pub fn is_in_stack(&self, value: Value) -> bool {
        matches!(value, Value::Initial(base, _) if base == self.arch.sp || base >= FIRST_UNKNOWN_SP)
    }

    pub fn has_pointer_into_stack(&self) -> bool {
        self.arch.frame_pointers.iter().any(|&pointer| self.is_in_stack(self.get(pointer)))
    }

    /// The floating frame pointer that is saved and points into the frame.
    pub fn floating_pointer(&self) -> Option<u8> {
        let mut pointers = self.arch.floating_pointers.iter().copied();
        pointers.find(|&pointer| self.is_in_stack(self.get(pointer)) && self.is_saved(pointer))
    }

    /// Whether that is the first. Compilers often point the others at locals, so only `alloca` shows them to be frame
    /// pointers.
    pub fn has_usual_floating_pointer(&self) -> bool {
        self.floating_pointer().is_some_and(|pointer| self.arch.floating_pointers.first() == Some(&pointer))
    }

    /// The frame record that is in place.
    pub fn record(&self) -> Option<&'static Record> {
        let link = self.arch.return_register();
        self.arch.records.iter().find(|record| {
            let pointer = self.get(record.pointer);
            let holds = |offset, register| self.load(pointer.plus(offset)) == Value::Initial(register, 0);
            let holds_link = |offset| match self.arch.saves_link_in_caller {
                true => self.load(Value::Initial(self.arch.sp, offset)) == Value::Initial(link, 0),
                false => holds(offset, link),
            };
            self.is_in_stack(pointer)
                && holds(record.saved_pointer, record.pointer)
                && record.return_address.map_or_else(|| !self.is_saved(link), holds_link)
        })
    }

    /// Whether a register's value is the same on every path to an instruction, and tells something about the frame.
    fn bears_on_frame(&self, register: u8, value: Value) -> bool {
        match value {
            _ if register == self.arch.sp => true,
            Value::Initial(first, 0) if self.is_preserved(first) => true,
            Value::Initial(first, _) if self.arch.frame_pointers.contains(&register) => {
                self.is_in_stack(value) || (first == register && !self.from_entry)
            }
            Value::Loaded(..) | Value::Pointee { .. } | Value::SpentLink => true,
            _ => false,
        }
    }

    /// The registers that stand in for others: a leaf may keep its return address in any, and code that realigns its
    /// stack may keep the old sp in any.
    fn stand_ins(&self) -> u64 {
        let moved = numbers_in(self.preserved).filter(|&it| !self.is_intact(it) && !self.is_saved(it));
        let holders = moved.filter_map(|first| self.holder_of(|value| value == Value::Initial(first, 0)));
        let sp = self.arch.sp;
        let old_sp = match self.sp_offset() {
            _ if !self.from_entry => None,
            Some(0) => None,
            Some(_) => self.holder_of(|value| value == Value::Initial(sp, 0)),
            None => self.holder_of(|value| value.offset_from(sp).is_some()),
        };
        holders.chain(old_sp).fold(0, |mask, register| mask | bit(register))
    }

    /// Drops what may differ between the paths that meet at a branch's target.
    pub fn snapshot(&self) -> Snapshot {
        let own = self.preserved | bit(self.arch.sp);
        let telling = numbers_in(own & self.known).filter(|&it| self.bears_on_frame(it, self.get(it)));
        let mut snapshot = Snapshot { numbers: [0; _], values: [Value::Unknown; _], history: self.history };
        let entries = snapshot.numbers.iter_mut().zip(&mut snapshot.values);
        for ((number, value), register) in entries.zip(telling.chain(numbers_in(self.stand_ins() & !own))) {
            (*number, *value) = (register, self.get(register));
        }
        snapshot
    }

    /// From now on, [`State::has_changed`] says whether the state may differ from `snapshot`.
    pub fn watch(&mut self, snapshot: &Snapshot) {
        self.watched = snapshot.registers().fold(self.preserved | bit(self.arch.sp), |mask, (it, _)| mask | bit(it));
    }

    pub fn restore(&mut self, snapshot: &Snapshot) {
        self.known = 0;
        snapshot.registers().for_each(|(number, value)| self.put(number, value));
        self.history = snapshot.history;
        self.watch(snapshot);
        self.has_changed = false;
    }
}

impl Snapshot {
    fn registers(&self) -> impl Iterator<Item = (u8, Value)> {
        let entries = self.numbers.iter().copied().zip(self.values.iter().copied());
        entries.take_while(|(_, value)| !matches!(value, Value::Unknown))
    }
}
