//! The state of a walk, and its one step from a frame to the caller's.

use core::hint::{cold_path, select_unpredictable};

use super::conventions::{Conventions, NO_REGISTER};
use super::registers::{FrameRegisters, Start, UNKNOWN, value_in};
use super::window::Window;
use super::{MAX_DEPTH, Pc, ReturnAddress, Rows, Rule, Source, Stack, Stacks, Stop, Top};
use crate::abi::Registers;
use crate::descriptor::{Arch, MAX_FRAME_POINTERS, SignalFrame, Target};

/// The return address that `found` stands for.
#[inline(always)]
fn genuine(found: u64, slot: Option<u64>, rows: &impl Rows) -> Result<u64, Stop> {
    match rows.return_address(found, slot) {
        ReturnAddress::Genuine if found == 0 => {
            cold_path();
            Err(Stop::NullFrame)
        }
        ReturnAddress::Genuine => Ok(found),
        ReturnAddress::Replaces(address) => Ok(address),
        ReturnAddress::Hidden => Err(Stop::Trampoline),
    }
}

/// One frame's registers, and the stack above it.
pub(crate) struct UnwindState<'a, S> {
    pub(super) arch: &'static Arch,
    pub(super) first_pc: u64,
    registers: FrameRegisters<'a>,
    window: Window<'a, S>,
    /// Why a frame pointer is unknown, should a later step need it.
    lost_frame_pointer: Stop,
    /// The floor at which a caller was last left without rising.
    stalled_at: Option<u64>,
}

impl<'a, S: Stack> UnwindState<'a, S> {
    /// The walk starts on `stack`, and asks `stacks` for any other.
    #[inline(always)]
    pub fn new(target: Target, start: &'a impl Start, stack: S, stacks: Stacks<'a, S>) -> Self {
        let conventions = S::CONVENTIONS.unwrap_or_else(|| Conventions::new(target.arch, target.order()));
        let registers = FrameRegisters::new(&conventions, start);
        let floor = if registers.sp == UNKNOWN { stack.addresses().start } else { registers.sp };
        Self {
            arch: target.arch,
            first_pc: value_in(&conventions, start, target.arch.pc),
            registers,
            window: Window::new(conventions, target.arch.kernel_start, stack, stacks, floor),
            lost_frame_pointer: Stop::UnknownRegister,
            stalled_at: None,
        }
    }

    /// For the rare cases, which share one copy.
    #[inline(never)]
    fn get(&self, number: u8) -> u64 {
        self.registers.get(self.window.conventions(), number)
    }

    /// A register of the frame that the walk has reached.
    pub fn register(&self, number: u8) -> Option<u64> {
        Some(self.get(number)).filter(|&value| value != UNKNOWN)
    }

    /// Makes the registers in a bit mask unknown.
    pub fn forget_registers(&mut self, mask: u64) {
        self.registers.forget(self.window.conventions(), mask);
    }

    /// Moves to the caller's frame by `rule`, and gives the return address. The frame stays if a check fails.
    ///
    /// `rule_top` is `rule.top()`, which a cache may have at hand sooner.
    #[cfg_attr(not(all(feature = "recorder", not(feature = "cli"))), inline(always))]
    pub(super) fn unwind_next(&mut self, rule: &Rule, rule_top: Top, pc: Pc, rows: &impl Rows) -> Result<u64, Stop> {
        let conventions = self.window.conventions();
        let top = self.registers.get(conventions, rule_top.base()).wrapping_add_signed(rule_top.offset().into());
        // A return address inside the frame proves that the step goes up.
        let (return_address, cfa, new_floor, frame) = if let Some(frame) = self.window.frame_below(top)
            && let Some(found) = S::word_of(&frame, rule_top.return_slot(), conventions)
        {
            let slot = top.wrapping_add_signed(rule_top.return_slot().into());
            (genuine(found, Some(slot), rows)?, if rule_top.is_cfa() { top } else { UNKNOWN }, top, frame)
        } else {
            let (return_address, new_floor) = self.return_address_outside_frame(rule, pc, rows)?;
            (return_address, self.registers.cfa, new_floor, S::Frame::default())
        };

        // One frame pointer may lead to another's slot, so all are read before any is set.
        if let Some(first) = self.frame_pointer_in(&frame, rule, 0)
            && let Some(second) = self.frame_pointer_in(&frame, rule, 1)
            && let Some(third) = self.frame_pointer_in(&frame, rule, 2)
        {
            self.leave_frame(cfa, [first, second, third], new_floor);
        } else {
            self.leave_with_frame_pointers_outside(rule, cfa, new_floor);
        }
        Ok(return_address)
    }

    /// The same step for the rare frames, which share one copy of it.
    #[inline(never)]
    pub(super) fn unwind_next_out_of_line(&mut self, rule: &Rule, pc: Pc, rows: &impl Rows) -> Result<u64, Stop> {
        self.unwind_next(rule, rule.top(), pc, rows)
    }

    #[inline(always)]
    fn leave_frame(&mut self, cfa: u64, frame_pointers: [u64; MAX_FRAME_POINTERS], new_floor: u64) {
        self.registers.leave_frame(cfa, frame_pointers);
        self.window.set_floor(new_floor);
    }

    /// The caller's value of a frame pointer that is saved in the frame, left alone or lost.
    #[cfg_attr(not(all(feature = "recorder", not(feature = "cli"))), inline(always))]
    fn frame_pointer_in(&mut self, frame: &S::Frame, rule: &Rule, which: usize) -> Option<u64> {
        let (conventions, place) = (self.window.conventions(), &rule.frame_pointers[which]);
        if conventions.frame_pointers[which] == NO_REGISTER {
            return Some(UNKNOWN);
        }
        let Some(saved) = S::word_of(frame, place.slot, conventions) else {
            self.lost_frame_pointer = place.is_unknown().then_some(Stop::UnknownRegister)?;
            return Some(UNKNOWN);
        };
        Some(select_unpredictable(place.is_saved(), saved, self.registers.frame_pointers[which]))
    }

    /// A return address that is in a register, above the CFA or in a frame that fails a check, and the new floor.
    #[cold]
    #[inline(never)]
    fn return_address_outside_frame(&mut self, rule: &Rule, pc: Pc, rows: &impl Rows) -> Result<(u64, u64), Stop> {
        let cfa = match rule.cfa() {
            Source::Unknown => UNKNOWN,
            Source::Register(base, offset) => self.address(base, offset),
            stored => self.value(&stored)?,
        };
        self.registers.cfa = cfa;
        let source = rule.return_address();
        let slot = if let Source::Memory(base, offset) = source { Some(self.address(base, offset)) } else { None };
        let return_address = genuine(self.value(&source)?, slot, rows)?;
        // The CFA is the caller's sp, where the rule knows it. Otherwise the caller's frame starts above the slot.
        let new_floor = match (cfa, slot) {
            (UNKNOWN, Some(slot)) => slot.wrapping_add(self.window.conventions().word()),
            (UNKNOWN, None) => self.window.floor(),
            _ => cfa,
        };
        if let Source::Register(base, offset) = rule.cfa() {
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
        Ok((return_address, new_floor))
    }

    /// A frame pointer that can't be read matters only if a later step needs it.
    #[cold]
    #[inline(never)]
    fn leave_with_frame_pointers_outside(&mut self, rule: &Rule, cfa: u64, new_floor: u64) {
        self.registers.cfa = cfa;
        let mut values = [UNKNOWN; MAX_FRAME_POINTERS];
        for ((&number, place), value) in self.arch.frame_pointers.iter().zip(&rule.frame_pointers).zip(&mut values) {
            *value = match place.source() {
                Source::Register(base, offset) => self.address(base, offset),
                source if self.is_restored_already(number, &source, rule) => self.get(number),
                source => self.value(&source).unwrap_or_else(|stop| {
                    self.lost_frame_pointer = stop;
                    UNKNOWN
                }),
            };
        }
        self.leave_frame(cfa, values, new_floor);
    }

    /// x86 tables go on naming a register's slot after it is popped, when the slot lies below sp. After the `leave`
    /// of a realigned frame they name it by the restored register itself, which points above the frame.
    fn is_restored_already(&self, number: u8, source: &Source, rule: &Rule) -> bool {
        let Source::Memory(base, offset) = *source else { return false };
        let Ok(slot) = self.offset_from(base, offset) else { return false };
        let is_above_frame =
            matches!(rule.cfa(), Source::Register(cfa_base, _) if cfa_base != number) && slot >= self.registers.cfa;
        if base == number { offset == 0 && is_above_frame } else { slot < self.window.floor() }
    }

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
        let [Source::Memory(base, offset), ..] = rule.frame_pointers() else { return false };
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
        self.registers.sp = sp;
        Ok(address)
    }

    /// Goes back to the instruction at which a call was injected, and gives its address.
    pub(super) fn leave_injected_call(&mut self, rule: &Rule, pc: Pc, rows: &impl Rows) -> Result<u64, Stop> {
        let interrupted = self.unwind_next_out_of_line(rule, pc, rows)?;
        if let Some(link) = self.arch.link {
            let sp = self.offset_from(self.arch.sp, 0)?;
            let pushed = self.arch.linking.go_stack_alignment.unwrap_or(self.arch.word);
            let (saved_link, sp) = (self.window.read(sp)?, sp.wrapping_add(pushed.into()));
            self.window.rise_to(sp)?;
            self.registers.sp = sp;
            self.registers.restore_one(link, saved_link);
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
        self.registers.restore(self.window.conventions(), restored);
        self.lost_frame_pointer = Stop::UnknownRegister;
        Ok(pc)
    }
}
