//! The state of a walk, and its one step from a frame to the caller's.

use super::window::{Stack, Stacks, Window};
use super::{MAX_DEPTH, Pc, ReturnAddress, Rows, Rule, Source, Stop};
use crate::abi::Registers;
use crate::descriptor::{Arch, MAX_FRAME_POINTERS, SignalFrame, Target};

/// One frame's registers, and the stack above it. The innermost frame may have every register; a caller has only
/// sp and the frame pointers.
pub(crate) struct UnwindState<'a, S> {
    pub(super) arch: &'static Arch,
    registers: Registers,
    window: Window<'a, S>,
    word_mask: u64,
    /// Why a frame pointer is unknown, should a later step need it.
    lost_frame_pointer: Stop,
    /// The floor at which a caller was last left without rising.
    stalled_at: Option<u64>,
}

impl<'a, S: Stack> UnwindState<'a, S> {
    /// The walk starts on `stack`, and asks `stacks` for any other.
    #[inline]
    pub fn new(target: Target, registers: &Registers, stack: S, stacks: Stacks<'a, S>) -> Self {
        let (arch, word_mask) = (target.arch, target.arch.word_mask());
        let floor = registers.get(arch.sp.into()).map_or(stack.addresses().start, |sp| sp & word_mask);
        let window = Window::new(target, stack, stacks, floor);
        Self {
            arch,
            registers: *registers,
            window,
            word_mask,
            lost_frame_pointer: Stop::UnknownRegister,
            stalled_at: None,
        }
    }

    /// A register of the frame that the walk has reached. mips sign-extends its 32-bit registers, which this undoes.
    #[inline]
    pub fn register(&self, number: u8) -> Option<u64> {
        self.registers.get(number.into()).map(|value| value & self.word_mask)
    }

    /// Makes the registers in a bit mask unknown.
    pub fn forget_registers(&mut self, mask: u64) {
        self.registers.forget(mask);
    }

    /// Moves to the caller's frame by `rule`, and gives the return address. The frame stays if a check fails.
    #[inline(always)]
    pub(super) fn unwind_next(&mut self, rule: &Rule, pc: Pc, rows: &impl Rows) -> Result<u64, Stop> {
        let cfa = match rule.cfa {
            Source::Register(base, offset) => Some(self.offset_from(base, offset)?),
            Source::Unknown => None,
            source => Some(self.value(source)?),
        };
        if let Some(cfa) = cfa {
            self.registers.set(Rule::CFA.into(), cfa);
        }
        let (found, slot) = match rule.return_address {
            Source::Memory(base, offset) => {
                let slot = self.offset_from(base, offset)?;
                (self.window.read(slot)?, Some(slot))
            }
            source => (self.value(source)?, None),
        };
        let return_address = match rows.return_address(found, slot) {
            ReturnAddress::Genuine if found == 0 => return Err(Stop::NullFrame),
            ReturnAddress::Genuine => found,
            ReturnAddress::Replaces(address) => address,
            ReturnAddress::Hidden => return Err(Stop::Trampoline),
        };

        // The CFA is the caller's sp, where the rule knows it. Otherwise the caller's frame starts above the slot.
        let floor = self.window.floor();
        let above_slot = slot.map(|slot| slot.saturating_add(self.arch.word.into()));
        let new_floor = cfa.or(above_slot).unwrap_or(floor);
        if above_slot.is_none_or(|above_slot| new_floor < above_slot) {
            self.check_unusual_step(pc, new_floor, slot)?;
        }

        let (mut known, mut values) = (0, [0; MAX_FRAME_POINTERS]);
        for ((&number, &source), value) in self.arch.frame_pointers.iter().zip(&rule.frame_pointers).zip(&mut values) {
            match self.callers_value(number, source, rule, cfa.unwrap_or(u64::MAX)) {
                Ok(found) => (*value, known) = (found, known | 1 << number),
                Err(stop) => self.lost_frame_pointer = stop,
            }
        }
        self.window.rise_to(new_floor)?;
        for (&number, value) in self.arch.frame_pointers.iter().zip(values) {
            self.registers.set(number.into(), value);
        }
        self.registers.set(self.arch.sp.into(), new_floor);
        self.registers.keep_only(known | u64::from(cfa.is_some()) << self.arch.sp);
        Ok(return_address)
    }

    /// A return address inside the frame proves that the step goes up. This checks the other steps.
    fn check_unusual_step(&mut self, pc: Pc, new_floor: u64, slot: Option<u64>) -> Result<(), Stop> {
        if slot.is_some() && !self.arch.saves_link_in_caller {
            return Err(Stop::Descending);
        }
        // A stub may keep its return address in a register and have no frame. Two in a row could go on for ever.
        let stalls = pc.after_call && new_floor == self.window.floor();
        if stalls && (slot.is_some() || self.stalled_at.replace(new_floor) == Some(new_floor)) {
            return Err(Stop::Cycle);
        }
        Ok(())
    }

    /// The caller's value of the frame pointer `number`.
    #[inline(always)]
    fn callers_value(&self, number: u8, source: Source, rule: &Rule, cfa: u64) -> Result<u64, Stop> {
        match source {
            Source::Memory(base, offset) => {
                let slot = self.offset_from(base, offset)?;
                let is_in_frame = (self.window.floor()..cfa).contains(&slot);
                if !is_in_frame && self.is_restored_already(number, source, rule, slot) {
                    return self.offset_from(number, 0);
                }
                self.window.read(slot)
            }
            Source::Register(base, offset) => self.offset_from(base, offset),
            source => self.value(source),
        }
    }

    /// x86 tables go on naming a register's slot after it is popped, when the slot lies below sp. After the `leave`
    /// of a realigned frame they name it by the restored register itself, which points above the frame.
    #[cold]
    fn is_restored_already(&self, number: u8, source: Source, rule: &Rule, slot: u64) -> bool {
        if slot < self.window.floor() {
            !matches!(source, Source::Memory(base, _) if base == number)
        } else {
            source == Source::Memory(number, 0) && matches!(rule.cfa, Source::Register(base, _) if base != number)
        }
    }

    fn value(&self, source: Source) -> Result<u64, Stop> {
        match source {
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

    #[inline(always)]
    fn offset_from(&self, base: u8, offset: i32) -> Result<u64, Stop> {
        match self.registers.get(base.into()) {
            Some(0) if offset != 0 => Err(Stop::NullFrame),
            Some(value) => Ok(value.wrapping_add_signed(offset.into()) & self.word_mask),
            None => Err(self.why_unknown(base)),
        }
    }

    #[cold]
    fn why_unknown(&self, register: u8) -> Stop {
        if self.arch.frame_pointers.contains(&register) { self.lost_frame_pointer } else { Stop::UnknownRegister }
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
            let word = self.value(Source::Memory(short.pointer, short.saved_pointer))?;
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
        self.registers.set(self.arch.sp.into(), sp);
        Ok(address)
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
        (self.registers, self.lost_frame_pointer) = (restored, Stop::UnknownRegister);
        Ok(pc)
    }
}
