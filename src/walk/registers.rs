//! The registers of the frame that a walk has reached.

use super::conventions::{Conventions, NO_REGISTER};
use super::{Rule, likely};
use crate::abi::Registers;
use crate::descriptor::MAX_FRAME_POINTERS;

/// Stands for the value of an unknown register. It is misaligned and far from any stack, so an address that is
/// computed from it fails the walker's checks, and a step need not ask first whether a register is known.
pub(super) const UNKNOWN: u64 = 0x8bad_8bad_8bad_8bad;

/// The registers from which a walk starts.
pub(crate) trait Start {
    /// The pc, sp or a frame pointer.
    fn value(&self, number: u8) -> Option<u64>;

    /// All of them. A function that has just made a call needs no others.
    fn all(&self) -> Option<&Registers>;
}

impl Start for Registers {
    #[inline(always)]
    fn value(&self, number: u8) -> Option<u64> {
        self.get(number.into())
    }

    #[inline(always)]
    fn all(&self) -> Option<&Registers> {
        Some(self)
    }
}

/// A caller has only sp and the frame pointers, so a step writes nothing else. An interrupted frame may have any
/// register, and those are not copied. No value has the sign extension that mips gives its 32-bit registers.
pub(super) struct FrameRegisters<'a> {
    pub sp: u64,
    /// In the order of `Arch::frame_pointers`.
    pub frame_pointers: [u64; MAX_FRAME_POINTERS],
    /// That of the step which is under way, or has failed.
    pub cfa: u64,
    /// A bit for each of the interrupted registers that this frame still has.
    others: u64,
    sampled: Option<&'a Registers>,
    /// They take the place of the sampled ones, once the walk has passed a signal frame.
    restored: Option<Registers>,
}

impl<'a> FrameRegisters<'a> {
    #[inline(always)]
    pub fn new(conventions: &Conventions, start: &'a impl Start) -> Self {
        let (sp, frame_pointers) = carried(conventions, start);
        Self { sp, frame_pointers, cfa: UNKNOWN, others: u64::MAX, sampled: start.all(), restored: None }
    }

    /// Goes on with a caller's registers.
    #[inline(always)]
    pub fn leave_frame(&mut self, sp: u64, frame_pointers: [u64; MAX_FRAME_POINTERS]) {
        (self.sp, self.frame_pointers, self.others) = (sp, frame_pointers, 0);
    }

    /// Goes on with the registers that a signal interrupted.
    pub fn restore(&mut self, conventions: &Conventions, registers: Registers) {
        (self.sp, self.frame_pointers) = carried(conventions, &registers);
        (self.others, self.restored) = (u64::MAX, Some(registers));
    }

    /// Gives a caller's frame one more register.
    pub fn restore_one(&mut self, number: u8, value: u64) {
        self.restored.get_or_insert_default().set(number.into(), value);
        self.others = 1 << number;
    }

    /// Makes the registers in a bit mask unknown.
    pub fn forget(&mut self, conventions: &Conventions, mask: u64) {
        let numbers = core::iter::once(conventions.sp).chain(conventions.frame_pointers);
        for (number, value) in numbers.zip(core::iter::once(&mut self.sp).chain(&mut self.frame_pointers)) {
            if has_bit(mask, number) {
                *value = UNKNOWN;
            }
        }
        self.others &= !mask;
    }

    /// A register by perf's number, or [`Rule::CFA`]. Nearly every rule counts from one of the first two.
    #[inline(always)]
    pub fn get(&self, conventions: &Conventions, number: u8) -> u64 {
        if number == conventions.sp {
            self.sp
        } else if likely(number == conventions.frame_pointers[0]) {
            self.frame_pointers[0]
        } else {
            self.get_other(conventions, number)
        }
    }

    #[cold]
    #[inline(never)]
    fn get_other(&self, conventions: &Conventions, number: u8) -> u64 {
        match conventions.frame_pointers.iter().position(|&pointer| pointer == number) {
            Some(index) => self.frame_pointers[index],
            None if number == Rule::CFA => self.cfa,
            None if has_bit(self.others, number) => {
                self.restored.as_ref().or(self.sampled).map_or(UNKNOWN, |all| value_in(conventions, all, number))
            }
            None => UNKNOWN,
        }
    }
}

fn has_bit(mask: u64, number: u8) -> bool {
    mask.checked_shr(number.into()).is_some_and(|bits| bits & 1 == 1)
}

#[inline(always)]
pub(super) fn value_in(conventions: &Conventions, registers: &impl Start, number: u8) -> u64 {
    let value = if number == NO_REGISTER { None } else { registers.value(number) };
    value.map_or(UNKNOWN, |value| value & conventions.word_mask)
}

#[inline(always)]
fn carried(conventions: &Conventions, registers: &impl Start) -> (u64, [u64; MAX_FRAME_POINTERS]) {
    let [first, second, third] = conventions.frame_pointers;
    let value = |number| value_in(conventions, registers, number);
    (value(conventions.sp), [value(first), value(second), value(third)])
}
