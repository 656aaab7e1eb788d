//! The part of the stack that a walk may still read, and the checks on every read.

use core::ops::Range;

use super::Stop;
use crate::abi::{ByteOrder, Region};
use crate::descriptor::Target;

/// An address this far past the saved bytes is taken for a wild pointer, not for a deeper frame.
const LARGEST_FRAME: u64 = 1 << 20;
/// The most stacks that one walk leaves for another, as it does after a handler on a `sigaltstack`.
const MAX_STACKS_LEFT: usize = 4;

/// One run of stack memory: saved bytes, or a stack of this very process.
pub(crate) trait Stack: Copy {
    /// A stack at `address` of which nothing can be read.
    fn empty(address: u64) -> Self;

    fn addresses(&self) -> Range<u64>;

    /// The bytes at `address`, if all of them are inside.
    fn read<const SIZE: usize>(&self, address: u64) -> Option<[u8; SIZE]>;
}

impl Stack for Region<'_> {
    fn empty(address: u64) -> Self {
        Self::new(address, &[])
    }

    fn addresses(&self) -> Range<u64> {
        self.address..self.end()
    }

    #[inline(always)]
    fn read<const SIZE: usize>(&self, address: u64) -> Option<[u8; SIZE]> {
        self.from(address).first_chunk().copied()
    }
}

/// Finds the stack memory that holds an address. After a stack overflow, that may be the memory just above it.
pub(crate) type Stacks<'a, S> = &'a dyn Fn(u64) -> Option<S>;

/// A stack with a floor that only rises. That one invariant gives bounds, progress and termination, as it does in
/// arm64's `unwind_next`. A walk may change stacks a few times, and never goes back to one that it has left.
pub(super) struct Window<'a, S> {
    stack: S,
    floor: u64,
    /// The floor at which the walk came onto this stack.
    entered_at: u64,
    left: [Range<u64>; MAX_STACKS_LEFT],
    left_count: usize,
    stacks: Stacks<'a, S>,
    word: u64,
    order: ByteOrder,
    kernel_start: u64,
}

impl<'a, S: Stack> Window<'a, S> {
    #[inline]
    pub fn new(target: Target, stack: S, stacks: Stacks<'a, S>, floor: u64) -> Self {
        let (word, order, kernel_start) = (target.arch.word.into(), target.order(), target.arch.kernel_start);
        let left = Default::default();
        Self { stack, floor, entered_at: floor, left, left_count: 0, stacks, word, order, kernel_start }
    }

    #[inline(always)]
    pub fn floor(&self) -> u64 {
        self.floor
    }

    /// The kernel's `fp_is_valid`, less the upper bound, which a read checks.
    #[inline(always)]
    fn is_aligned_and_above_floor(&self, address: u64) -> bool {
        address >= self.floor && address & (self.word - 1) == 0
    }

    /// Gives up everything below `address`.
    #[inline(always)]
    pub fn rise_to(&mut self, address: u64) -> Result<(), Stop> {
        if !self.is_aligned_and_above_floor(address) {
            return Err(self.fault(address));
        }
        self.floor = address;
        Ok(())
    }

    /// The pointer at `address`, if that passes the checks.
    #[inline(always)]
    pub fn read(&self, address: u64) -> Result<u64, Stop> {
        match self.word_in(&self.stack, address) {
            Some(value) if self.is_aligned_and_above_floor(address) => Ok(value),
            _ => self.read_beyond(address),
        }
    }

    /// For telling one fault from another; never a source of frames.
    pub fn read_unchecked(&self, address: u64) -> Option<u64> {
        self.word_in(&self.stack, address)
    }

    #[inline(always)]
    fn word_in(&self, stack: &S, address: u64) -> Option<u64> {
        match (self.word, self.order) {
            (8, ByteOrder::Little) => stack.read(address).map(u64::from_le_bytes),
            (8, ByteOrder::Big) => stack.read(address).map(u64::from_be_bytes),
            (_, ByteOrder::Little) => stack.read(address).map(u32::from_le_bytes).map(u64::from),
            (_, ByteOrder::Big) => stack.read(address).map(u32::from_be_bytes).map(u64::from),
        }
    }

    /// One stack may come in several pieces, each starting where the last one ends, as in a core file.
    #[cold]
    fn read_beyond(&self, address: u64) -> Result<u64, Stop> {
        let next_piece = |piece: &S| {
            let end = piece.addresses().end;
            let is_adjacent = |next: &S| next.addresses().start <= end && end < next.addresses().end;
            (end <= address && !self.was_left(address)).then(|| (self.stacks)(end))?.filter(is_adjacent)
        };
        let mut pieces = core::iter::successors(Some(self.stack), next_piece);
        let value = self.is_aligned_and_above_floor(address).then(|| pieces.find_map(|it| self.word_in(&it, address)));
        value.flatten().ok_or_else(|| self.fault(address))
    }

    fn was_left(&self, address: u64) -> bool {
        self.left.iter().any(|walked| walked.contains(&address))
    }

    /// Goes on at the sp that a signal interrupted, which may be on another stack.
    pub fn switch_to(&mut self, sp: u64) -> Result<(), Stop> {
        if sp > self.floor && self.stack.addresses().contains(&sp) {
            return self.rise_to(sp);
        }
        let walked = self.entered_at..self.floor.saturating_add(1);
        if walked.contains(&sp) || self.was_left(sp) {
            return Err(Stop::Descending);
        }
        *self.left.get_mut(self.left_count).ok_or(Stop::OutsideStack)? = walked;
        self.left_count += 1;
        self.stack = (self.stacks)(sp).unwrap_or(S::empty(sp));
        (self.floor, self.entered_at) = (sp, sp);
        Ok(())
    }

    /// Names the check that an address fails.
    #[cold]
    fn fault(&self, address: u64) -> Stop {
        let stack = self.stack.addresses();
        if (address >= self.kernel_start) != (self.floor >= self.kernel_start) {
            Stop::CrossesKernel
        } else if address & (self.word - 1) != 0 {
            Stop::Misaligned
        } else if address < stack.start || address > stack.end.max(self.floor).saturating_add(LARGEST_FRAME) {
            Stop::OutsideStack
        } else if address < self.floor {
            Stop::Descending
        } else {
            Stop::StackEnded
        }
    }
}
