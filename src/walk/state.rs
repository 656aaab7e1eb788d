//! The state of a walk, and its one step from a frame to the caller's.

use super::window::{Stack, Stacks, Window};
use super::{MAX_DEPTH, Pc, ReturnAddress, Rows, Rule, Source, Stop};
use crate::abi::Registers;
use crate::descriptor::{Arch, MAX_FRAME_POINTERS, SignalFrame, Target};

const UNKNOWN: u64 = Registers::UNKNOWN;
/// A step is done with the CFA by the time that it sets the frame pointers, so it may as well overwrite that.
const NO_REGISTER: u8 = Rule::CFA;

/// The return address that `found` stands for.
#[inline(always)]
fn genuine(found: u64, slot: Option<u64>, rows: &impl Rows) -> Result<u64, Stop> {
    match rows.return_address(found, slot) {
        ReturnAddress::Genuine if found == 0 => Err(Stop::NullFrame),
        ReturnAddress::Genuine => Ok(found),
        ReturnAddress::Replaces(address) => Ok(address),
        ReturnAddress::Hidden => Err(Stop::Trampoline),
    }
}

/// One frame's registers, and the stack above it.
pub(crate) struct UnwindState<'a, S> {
    pub(super) arch: &'static Arch,
    /// By perf's numbers, without the sign extension that mips gives its 32-bit registers.
    values: [u64; Registers::COUNT],
    /// The frame was interrupted, so any register may be known. A caller has only sp and the frame pointers.
    has_all_registers: bool,
    /// The architecture's, filled up with `NO_REGISTER`.
    frame_pointers: [u8; MAX_FRAME_POINTERS],
    sp: u8,
    window: Window<'a, S>,
    /// Why a frame pointer is unknown, should a later step need it.
    lost_frame_pointer: Stop,
    /// The floor at which a caller was last left without rising.
    stalled_at: Option<u64>,
}

impl<'a, S: Stack> UnwindState<'a, S> {
    /// The walk starts on `stack`, and asks `stacks` for any other.
    #[inline(always)]
    pub fn new(target: Target, registers: &Registers, stack: S, stacks: Stacks<'a, S>) -> Self {
        let (arch, word_mask) = (target.arch, target.arch.word_mask());
        let floor = registers.get(arch.sp.into()).map_or(stack.addresses().start, |sp| sp & word_mask);
        let mut values = registers.values();
        if word_mask != u64::MAX {
            values.iter_mut().filter(|value| **value != UNKNOWN).for_each(|value| *value &= word_mask);
        }
        Self {
            arch,
            values,
            has_all_registers: true,
            frame_pointers: core::array::from_fn(|index| {
                arch.frame_pointers.get(index).copied().unwrap_or(NO_REGISTER)
            }),
            sp: arch.sp,
            window: Window::new(target, stack, stacks, floor),
            lost_frame_pointer: Stop::UnknownRegister,
            stalled_at: None,
        }
    }

    #[inline(always)]
    fn get(&self, number: u8) -> u64 {
        self.values[usize::from(number) % Registers::COUNT]
    }

    #[inline(always)]
    fn set(&mut self, number: u8, value: u64) {
        self.values[usize::from(number) % Registers::COUNT] = value;
    }

    /// A register of the frame that the walk has reached.
    #[inline]
    pub fn register(&self, number: u8) -> Option<u64> {
        Some(self.get(number)).filter(|&value| value != UNKNOWN)
    }

    /// Makes the registers in a bit mask unknown.
    pub fn forget_registers(&mut self, mask: u64) {
        for (number, value) in self.values.iter_mut().enumerate() {
            *value = if mask >> number & 1 == 1 { UNKNOWN } else { *value };
        }
    }

    #[inline(never)]
    fn forget_all_registers(&mut self) {
        (self.values, self.has_all_registers) = ([UNKNOWN; Registers::COUNT], false);
    }

    /// Moves to the caller's frame by `rule`, and gives the return address. The frame stays if a check fails.
    #[inline(always)]
    pub(super) fn unwind_next(&mut self, rule: &Rule, pc: Pc, rows: &impl Rows) -> Result<u64, Stop> {
        let cfa = if let Source::Register(base, offset) = rule.cfa {
            self.address(base, offset)
        } else {
            self.other_cfa(rule)?
        };
        self.set(Rule::CFA, cfa);

        // The CFA is the caller's sp, where the rule knows it. Otherwise the caller's frame starts above the slot.
        let (return_address, new_floor) = if let Source::Memory(base, offset) = rule.return_address {
            let slot = self.address(base, offset);
            let found = match self.window.read_in_piece(slot) {
                Some(found) => found,
                None => self.value(&rule.return_address)?,
            };
            let return_address = genuine(found, Some(slot), rows)?;
            let new_floor = if cfa == UNKNOWN { slot.wrapping_add(self.window.word()) } else { cfa };
            if new_floor <= slot || !self.window.is_aligned(new_floor) {
                self.check_unusual_step(rule, pc, new_floor, Some(slot))?;
            }
            (return_address, new_floor)
        } else {
            let return_address = genuine(self.value(&rule.return_address)?, None, rows)?;
            let new_floor = if cfa == UNKNOWN { self.window.floor() } else { cfa };
            self.check_unusual_step(rule, pc, new_floor, None)?;
            (return_address, new_floor)
        };

        // One frame pointer may lead to another's slot, so all are read before any is set.
        let [first, second, third] = self.frame_pointers;
        let first_value = self.callers_frame_pointer(first, &rule.frame_pointers[0], rule, cfa);
        let second_value = self.callers_frame_pointer(second, &rule.frame_pointers[1], rule, cfa);
        let third_value = self.callers_frame_pointer(third, &rule.frame_pointers[2], rule, cfa);
        if self.has_all_registers {
            self.forget_all_registers();
        }
        self.set(first, first_value);
        self.set(second, second_value);
        self.set(third, third_value);
        self.set(self.sp, cfa);
        self.window.set_floor(new_floor);
        Ok(return_address)
    }

    #[inline(always)]
    fn other_cfa(&self, rule: &Rule) -> Result<u64, Stop> {
        if matches!(rule.cfa, Source::Unknown) { Ok(UNKNOWN) } else { self.value(&rule.cfa) }
    }

    /// A return address inside the frame proves that the step goes up. This checks the other steps.
    #[inline(never)]
    fn check_unusual_step(&mut self, rule: &Rule, pc: Pc, new_floor: u64, slot: Option<u64>) -> Result<(), Stop> {
        if let Source::Register(base, offset) = rule.cfa {
            self.offset_from(base, offset)?;
        }
        if slot.is_some_and(|slot| new_floor <= slot) && !self.arch.saves_link_in_caller {
            return Err(Stop::Descending);
        }
        self.window.check(new_floor)?;
        // A stub may keep its return address in a register and have no frame. Two in a row could go on for ever.
        let stalls = pc.after_call && new_floor == self.window.floor();
        if stalls && (slot.is_some() || self.stalled_at.replace(new_floor) == Some(new_floor)) {
            return Err(Stop::Cycle);
        }
        Ok(())
    }

    /// The caller's value of one of the frame pointers. It matters only if a later step needs it.
    #[inline(always)]
    fn callers_frame_pointer(&mut self, number: u8, source: &Source, rule: &Rule, cfa: u64) -> u64 {
        if number == NO_REGISTER {
            return UNKNOWN;
        }
        if let Source::Memory(base, offset) = *source {
            let slot = self.address(base, offset);
            if let Some(value) = self.window.read_in_piece(slot).filter(|_| slot < cfa) {
                return value;
            }
        } else if let Source::Register(base, offset) = *source {
            return self.address(base, offset);
        }
        self.unusual_frame_pointer(number, source, rule)
    }

    #[cold]
    #[inline(never)]
    fn unusual_frame_pointer(&mut self, number: u8, source: &Source, rule: &Rule) -> u64 {
        if self.is_restored_already(number, source, rule) {
            return self.get(number);
        }
        self.value(source).unwrap_or_else(|stop| {
            self.lost_frame_pointer = stop;
            UNKNOWN
        })
    }

    /// x86 tables go on naming a register's slot after it is popped, when the slot lies below sp. After the `leave`
    /// of a realigned frame they name it by the restored register itself, which points above the frame.
    fn is_restored_already(&self, number: u8, source: &Source, rule: &Rule) -> bool {
        let Source::Memory(base, offset) = *source else { return false };
        let Ok(slot) = self.offset_from(base, offset) else { return false };
        let is_above_frame =
            matches!(rule.cfa, Source::Register(cfa_base, _) if cfa_base != number) && slot >= self.get(Rule::CFA);
        if base == number { offset == 0 && is_above_frame } else { slot < self.window.floor() }
    }

    #[inline(never)]
    fn value(&self, source: &Source) -> Result<u64, Stop> {
        match *source {
            Source::Unknown => Err(Stop::UnknownRegister),
            Source::Register(base, offset) => self.offset_from(base, offset),
            Source::Memory(base, offset) => self.window.read(self.offset_from(base, offset)?),
            Source::StoredSp { base, index, offset, addend } => {
                let words = index.map_or(Some(0), |index| self.register(index.get())).ok_or(Stop::UnknownRegister)?;
                let slot = self.offset_from(base, offset)?.wrapping_add(words.wrapping_mul(self.arch.word.into()));
                Ok(self.window.read(slot)?.wrapping_add(addend.into()))
            }
        }
    }

    /// A register plus an offset. If the register is unknown, the result passes no check.
    #[inline(always)]
    fn address(&self, base: u8, offset: i32) -> u64 {
        self.get(base).wrapping_add_signed(offset.into())
    }

    /// The same, or the reason why there is no such address.
    fn offset_from(&self, base: u8, offset: i32) -> Result<u64, Stop> {
        match self.register(base) {
            Some(0) => Err(Stop::NullFrame),
            Some(_) => Ok(self.address(base, offset) & self.arch.word_mask()),
            None if self.arch.frame_pointers.contains(&base) => Err(self.lost_frame_pointer),
            None => Err(Stop::UnknownRegister),
        }
    }

    /// Whether a step by `rule` went down the stack because the frame records form a cycle.
    pub(super) fn is_cycle(&self, rule: &Rule) -> bool {
        let [Source::Memory(base, offset), ..] = rule.frame_pointers else { return false };
        let start = self.register(base);
        let saved = |&pointer: &u64| self.window.read_unchecked(pointer.wrapping_add_signed(offset.into()));
        core::iter::successors(start, saved).skip(1).take(MAX_DEPTH).any(|pointer| Some(pointer) == start)
    }

    /// The rule for code that is not at hand: the usual frame record, or a leaf's short one if the slot of the return
    /// address holds a frame pointer instead. riscv's `walk_stackframe` makes the same test.
    pub(super) fn unchecked_rule(&self, pc: Pc) -> Result<Rule, Stop> {
        let usual = self.arch.unchecked_record.ok_or(Stop::MissingCode)?;
        let short = self.arch.records.iter().find(|record| record.return_address.is_none());
        if let (Some(short), false) = (short, pc.after_call) {
            let word = self.value(&Source::Memory(short.pointer, short.saved_pointer))?;
            if matches!(self.window.read(word), Ok(_) | Err(Stop::StackEnded)) {
                return Ok(short.rule(self.arch));
            }
        }
        Ok(usual.rule(self.arch))
    }

    /// Undoes a millicode helper's work so far, which leaves its caller as it was at its entry.
    pub(super) fn leave_helper(&mut self, pc: Pc, link: u8, rows: &mut impl Rows) -> Result<u64, Stop> {
        let (sp, address) = self.register(self.arch.sp).zip(self.register(link)).ok_or(Stop::UnknownRegister)?;
        let sp = sp.wrapping_add(rows.helper_depth(pc.address, address).ok_or(Stop::UnknownLayout)?.into());
        self.window.rise_to(sp)?;
        self.set(self.sp, sp);
        Ok(address)
    }

    /// Goes back to the instruction at which a call was injected, and gives its address.
    pub(super) fn leave_injected_call(&mut self, rule: &Rule, pc: Pc, rows: &impl Rows) -> Result<u64, Stop> {
        let interrupted = self.unwind_next(rule, pc, rows)?;
        if let Some(link) = self.arch.link {
            let sp = self.offset_from(self.sp, 0)?;
            let pushed = self.arch.linking.go_stack_alignment.unwrap_or(self.arch.word);
            let (saved_link, sp) = (self.window.read(sp)?, sp.wrapping_add(pushed.into()));
            self.window.rise_to(sp)?;
            self.set(self.sp, sp);
            self.set(link, saved_link);
            self.has_all_registers = true;
        }
        Ok(interrupted)
    }

    /// Takes the interrupted thread's registers from the kernel's signal frame, and gives its pc.
    pub(super) fn leave_handler(&mut self, frame: &SignalFrame) -> Result<u64, Stop> {
        let sp = self.register(self.arch.sp).ok_or(Stop::UnknownRegister)?;
        let read = |offset: u16| self.window.read(sp.wrapping_add(offset.into()));
        let mut pc = read(frame.pc)?;
        if let Some((status, mode_bit)) = frame.mode {
            pc |= read(status)? >> mode_bit & 1;
        }
        let mut restored = Registers::new();
        for &(number, offset) in frame.registers {
            restored.set(number.into(), read(offset)?);
        }
        self.window.switch_to(restored.get(self.arch.sp.into()).ok_or(Stop::UnknownRegister)?)?;
        (self.values, self.has_all_registers, self.lost_frame_pointer) =
            (restored.values(), true, Stop::UnknownRegister);
        Ok(pc)
    }
}
