//! The walk itself: a small state, one step, a short loop.

use core::ops::ControlFlow;

use super::stride::{self, Run, Stride};
use super::window::Window;
use super::{MAX_DEPTH, Origin, Pc, ReturnAddress, Rule, Source, Stop};
use crate::descriptor::{Arch, SignalFrame};
use crate::{Region, Registers, Target};

/// How to leave a frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Next {
    Rule(Rule, Origin),
    /// The code is not at hand: follow the architecture's frame record on the checks alone.
    Unchecked,
    /// The frame is a signal trampoline.
    Signal(&'static SignalFrame),
    /// The frame is a helper that is building its caller's frame, and returns through this register.
    Millicode(u8),
    Stop(Stop),
}

/// What a walk asks about the code, and where its frames go.
pub(crate) trait Guide {
    /// Reports the frame at `pc` and says how to leave it, or refuses `pc` as no frame at all.
    /// A sampled pc is reported even if it is refused. `next` is written in place: each copy of it stalls the walk.
    fn enter(&mut self, pc: Pc, origin: Origin, next: &mut Next) -> Result<ControlFlow<()>, Stop>;

    /// How far the millicode helper at `pc`, called from before `return_address`, has lowered sp.
    fn helper_depth(&mut self, pc: u64, return_address: u64) -> Option<u32>;

    /// The short way out of the frame at a return address, if the guide remembers one. This reports nothing.
    #[inline]
    fn stride(&self, _address: u64) -> Option<&Stride> {
        None
    }

    /// Reports the frame at a return address that `stride` has answered for, in place of `enter`.
    fn pass(&mut self, _address: u64, _origin: Origin) -> ControlFlow<()> {
        ControlFlow::Continue(())
    }

    fn return_address(&self, _address: u64, _slot: Option<u64>) -> ReturnAddress {
        ReturnAddress::Genuine
    }
}

/// One frame's registers, and the stack above it.
pub(crate) struct Walk<'a> {
    arch: &'static Arch,
    registers: Registers,
    window: Window<'a>,
    word_mask: u64,
    /// Why the frame pointer is unknown, should a later step need it.
    lost_frame_pointer: Stop,
}

/// The return address that `found` stands for.
#[inline(always)]
pub(super) fn genuine(found: u64, slot: Option<u64>, guide: &impl Guide) -> Result<u64, Stop> {
    match guide.return_address(found, slot) {
        ReturnAddress::Genuine if found == 0 => Err(Stop::NullFrame),
        ReturnAddress::Genuine => Ok(found),
        ReturnAddress::Replaces(address) => Ok(address),
        ReturnAddress::Hidden => Err(Stop::Trampoline),
    }
}

impl<'a> Walk<'a> {
    pub fn new(target: Target, registers: &Registers, stack: Region<'a>) -> Self {
        let (arch, word_mask) = (target.arch, target.arch.word_mask());
        // mips sign-extends its 32-bit registers.
        let stack = Region::new(stack.address & word_mask, stack.bytes);
        let floor = registers.get(arch.sp.into()).map_or(stack.address, |sp| sp & word_mask);
        let window = Window::new(target, stack, floor);
        Self { arch, registers: *registers, window, word_mask, lost_frame_pointer: Stop::UnknownRegister }
    }

    /// A register of the frame that the walk has reached.
    #[inline]
    pub fn register(&self, number: u8) -> Option<u64> {
        self.registers.get(number.into()).map(|value| value & self.word_mask)
    }

    #[inline]
    pub fn run(&mut self, max_depth: usize, guide: &mut impl Guide) -> Stop {
        let Some(address) = self.register(self.arch.pc) else { return Stop::UnknownRegister };
        let (mut pc, mut origin) = (Pc::interrupted(address), Origin::Sampled);
        let mut room = max_depth;
        while room > 0 {
            if pc.after_call && guide.stride(pc.address).is_some() {
                match self.run_strides(&mut pc.address, &mut origin, &mut room, guide) {
                    Ok(()) if room == 0 => break,
                    Ok(()) => {}
                    Err(stop) => return stop,
                }
            }
            room -= 1;
            let mut next = Next::Unchecked;
            let entered = match pc.after_call {
                true => self.arch.try_unsigned(pc.address, |it| guide.enter(Pc::returning_to(it), origin, &mut next)),
                false => guide.enter(pc, origin, &mut next),
            };
            let stepped = match (entered, &next) {
                (Ok(ControlFlow::Break(())), _) => Err(Stop::Cancelled),
                (Err(stop), _) | (_, &Next::Stop(stop)) => Err(stop),
                (_, Next::Rule(rule, origin)) => self.step(rule, pc, guide).map(|pc| (pc, *origin)),
                (_, Next::Unchecked) => {
                    let rule = self.unchecked_rule(pc);
                    rule.and_then(|rule| self.step(&rule, pc, guide)).map(|pc| (pc, Origin::UncheckedRecord))
                }
                (_, &Next::Millicode(link)) => self.leave_helper(pc, link, guide).map(|pc| (pc, Origin::LinkRegister)),
                (_, Next::Signal(frame)) => self.leave_handler(frame).map(|pc| (pc, Origin::Signal)),
            };
            match stepped {
                Ok(caller) => (pc, origin) = caller,
                Err(stop) => return stop,
            }
        }
        Stop::TooDeep
    }

    /// Passes the frames that have strides, and keeps what `step` would have kept.
    #[inline]
    fn run_strides(
        &mut self,
        pc: &mut u64,
        origin: &mut Origin,
        room: &mut usize,
        guide: &mut impl Guide,
    ) -> Result<(), Stop> {
        let anchors = stride::anchors(self.arch);
        let values = anchors.map(|number| number.and_then(|number| self.register(number)).unwrap_or(Run::UNKNOWN));
        let start = Run { address: *pc, origin: *origin, room: *room, floor: self.window.floor(), values };
        let end = start.through(self.window.target(), self.window.stack(), guide)?;
        if end.room < start.room {
            self.window.rise_to(end.floor)?;
            self.registers.forget(!0);
            for (number, value) in anchors.into_iter().flatten().zip(end.values).filter(|it| it.1 != Run::UNKNOWN) {
                self.registers.set(number.into(), value);
            }
            (*pc, *origin, *room) = (end.address, end.origin, end.room);
        }
        Ok(())
    }

    /// Moves to the caller's frame. Nothing changes if a check fails.
    #[inline]
    fn step(&mut self, rule: &Rule, pc: Pc, guide: &impl Guide) -> Result<Pc, Stop> {
        let cfa = match rule.cfa {
            Source::Unknown => None,
            source => Some(self.value(source).map_err(|stop| self.refine(stop, rule))?),
        };
        if let Some(cfa) = cfa {
            self.registers.set(Rule::CFA.into(), cfa);
        }
        let slot = match rule.return_address {
            Source::Memory(base, offset) => Some(self.offset_from(base, offset)?),
            _ => None,
        };
        let found = match slot {
            Some(slot) => self.window.read(slot).map_err(|stop| self.refine(stop, rule))?,
            // The link register serves once, so every further step moves up.
            None if pc.after_call && rule.return_address != Source::Register(self.arch.return_register(), 0) => {
                return Err(Stop::UnknownRegister);
            }
            None => self.value(rule.return_address)?,
        };
        let frame_pointers = [self.saved(rule, 0), self.saved(rule, 1), self.saved(rule, 2)];
        let address = genuine(found, slot, guide)?;
        let above_slot = slot.map_or(self.window.floor(), |slot| slot.saturating_add(self.arch.word.into()));
        if cfa.is_some_and(|cfa| cfa < above_slot) {
            return Err(Stop::Descending);
        }
        self.window.rise_to(cfa.unwrap_or(above_slot))?;

        self.registers.forget(!0);
        if let Some(cfa) = cfa {
            self.registers.set(self.arch.sp.into(), cfa);
        }
        for (&number, value) in self.arch.frame_pointers.iter().zip(frame_pointers) {
            match value {
                Ok(value) => self.registers.set(number.into(), value),
                Err(stop) => self.lost_frame_pointer = stop,
            }
        }
        Ok(Pc::returning_to(address))
    }

    /// The caller's value of a frame pointer.
    #[inline]
    fn saved(&self, rule: &Rule, index: usize) -> Result<u64, Stop> {
        let (Some(&number), Some(&source)) = (self.arch.frame_pointers.get(index), rule.frame_pointers.get(index))
        else {
            return Err(Stop::UnknownRegister);
        };
        match source {
            // x86 tables go on naming a slot after it is popped.
            Source::Memory(base, offset) if self.offset_from(base, offset)? < self.window.floor() && base != number => {
                self.value(Source::Register(number, 0))
            }
            // After a realigned frame's `leave` they name one by the restored register, above the frame.
            Source::Memory(base, 0) if base == number && self.is_above_frame(rule, number) => {
                self.value(Source::Register(number, 0))
            }
            _ => self.value(source),
        }
    }

    fn is_above_frame(&self, rule: &Rule, pointer: u8) -> bool {
        let is_apart = matches!(rule.cfa, Source::Register(base, _) if base != pointer);
        is_apart && self.register(pointer).zip(self.register(Rule::CFA)).is_some_and(|(value, cfa)| value >= cfa)
    }

    #[inline]
    fn value(&self, source: Source) -> Result<u64, Stop> {
        match source {
            Source::Unknown => Err(Stop::UnknownRegister),
            Source::StoredSp { base, index, offset, addend } => {
                let words = index.map_or(Some(0), |index| self.register(index.get())).ok_or(Stop::UnknownRegister)?;
                let slot = self.offset_from(base, offset)?.wrapping_add(words.wrapping_mul(self.arch.word.into()));
                Ok(self.window.read(slot)?.wrapping_add(addend.into()))
            }
            Source::Register(base, offset) => self.offset_from(base, offset),
            Source::Memory(base, offset) => self.window.read(self.offset_from(base, offset)?),
        }
    }

    #[inline]
    fn offset_from(&self, base: u8, offset: i32) -> Result<u64, Stop> {
        match self.registers.get(base.into()) {
            Some(0) if offset != 0 => Err(Stop::NullFrame),
            Some(value) => Ok(value.wrapping_add_signed(offset.into()) & self.word_mask),
            None if self.arch.frame_pointers.contains(&base) => Err(self.lost_frame_pointer),
            None => Err(Stop::UnknownRegister),
        }
    }

    /// Tells a cycle from a frame pointer that merely descends, by following the records until they come round.
    #[cold]
    fn refine(&self, stop: Stop, rule: &Rule) -> Stop {
        let (Stop::Descending, [Source::Memory(base, offset), ..]) = (stop, rule.frame_pointers) else { return stop };
        let start = self.register(base);
        let saved = |&pointer: &u64| self.window.read_below_floor(pointer.wrapping_add_signed(offset.into()));
        let mut pointers = core::iter::successors(start, saved).skip(1).take(MAX_DEPTH);
        if pointers.any(|pointer| Some(pointer) == start) { Stop::Cycle } else { stop }
    }

    /// The usual record, or the short one of a leaf if the return address's slot holds a frame pointer instead.
    fn unchecked_rule(&self, pc: Pc) -> Result<Rule, Stop> {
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

    /// Undoes the helper's work so far, which leaves its caller as it was at its entry.
    #[cold]
    fn leave_helper(&mut self, pc: Pc, link: u8, guide: &mut impl Guide) -> Result<Pc, Stop> {
        let (sp, address) = self.register(self.arch.sp).zip(self.register(link)).ok_or(Stop::UnknownRegister)?;
        let sp = sp.wrapping_add(guide.helper_depth(pc.address, address).ok_or(Stop::UnknownLayout)?.into());
        self.window.rise_to(sp)?;
        self.registers.set(self.arch.sp.into(), sp);
        Ok(Pc::returning_to(address))
    }

    /// Takes the interrupted thread's registers from the kernel's signal frame.
    fn leave_handler(&mut self, frame: &SignalFrame) -> Result<Pc, Stop> {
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
        // After `sigaltstack` the interrupted stack is elsewhere, and the window closes.
        let interrupted = restored.get(self.arch.sp.into()).filter(|&interrupted| interrupted > sp);
        self.window.rise_to(interrupted.unwrap_or(self.word_mask & !7))?;
        self.registers = restored;
        Ok(Pc::interrupted(pc))
    }
}

impl Arch {
    /// Tries a return address without its signature.
    #[inline(always)]
    pub fn try_unsigned<T>(&self, address: u64, mut attempt: impl FnMut(u64) -> Result<T, Stop>) -> Result<T, Stop> {
        let mut results = self.unsigned(address).map(&mut attempt);
        results.find(|result| !matches!(result, Err(Stop::NotCode))).unwrap_or(Err(Stop::NotCode))
    }
}
