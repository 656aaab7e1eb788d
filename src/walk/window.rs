//! The part of the stack that a walk may still read, and the checks on every read.

use core::ops::Range;

use super::conventions::Conventions;
use super::{Stack, Stacks, Stop, likely};

/// An address this far past the saved bytes is taken for a wild pointer, not for a deeper frame.
const LARGEST_FRAME: u64 = 1 << 20;
/// The most stacks that one walk leaves for another, as it does after a handler on a `sigaltstack`.
const MAX_STACKS_LEFT: usize = 4;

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
    conventions: Conventions,
    kernel_start: u64,
}

impl<'a, S: Stack> Window<'a, S> {
    #[inline(always)]
    pub fn new(conventions: Conventions, kernel_start: u64, stack: S, stacks: Stacks<'a, S>, floor: u64) -> Self {
        let left = Default::default();
        Self { stack, floor, entered_at: floor, left, left_count: 0, stacks, conventions, kernel_start }
    }

    #[inline(always)]
    pub fn floor(&self) -> u64 {
        self.floor
    }

    #[inline(always)]
    pub fn conventions(&self) -> &Conventions {
        const { &S::CONVENTIONS }.as_ref().unwrap_or(&self.conventions)
    }

    #[inline(always)]
    fn is_aligned(&self, address: u64) -> bool {
        address & self.conventions().alignment_mask == 0
    }

    /// The kernel's `fp_is_valid`, less the upper bound, which a read checks.
    #[inline(always)]
    fn is_valid(&self, address: u64) -> bool {
        address >= self.floor && self.is_aligned(address)
    }

    /// Names the check that `address` fails as a new floor, if any.
    pub fn check(&self, address: u64) -> Result<(), Stop> {
        if self.is_valid(address) { Ok(()) } else { Err(self.fault(address)) }
    }

    /// Gives up everything below `address`, which has passed the checks.
    #[inline(always)]
    pub fn set_floor(&mut self, address: u64) {
        debug_assert!(self.is_valid(address));
        self.floor = address;
    }

    pub fn rise_to(&mut self, address: u64) -> Result<(), Stop> {
        self.check(address).map(|()| self.set_floor(address))
    }

    /// The memory from the floor up to `top`, if that passes the checks.
    #[inline(always)]
    pub fn frame_below(&self, top: u64) -> Option<S::Frame> {
        if likely(self.is_aligned(top)) { self.stack.frame(self.floor..top) } else { None }
    }

    /// The pointer at `address`, or the check that it fails. One stack may come in several pieces, each starting where
    /// the last one ends, as in a core file.
    pub fn read(&self, address: u64) -> Result<u64, Stop> {
        self.check(address)?;
        let next_piece = |piece: &S| {
            let end = piece.addresses().end;
            let is_adjacent = |next: &S| next.addresses().start <= end && end < next.addresses().end;
            (end <= address && !self.was_left(address)).then(|| (self.stacks)(end))?.filter(is_adjacent)
        };
        let mut piece = Some(self.stack);
        while let Some(current) = piece {
            if let Some(value) = current.word_at(address, self.conventions()) {
                return Ok(value);
            }
            piece = next_piece(&current);
        }
        Err(self.fault(address))
    }

    /// For telling one fault from another; never a source of frames.
    pub fn read_unchecked(&self, address: u64) -> Option<u64> {
        self.stack.word_at(address, self.conventions())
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
        } else if !self.is_aligned(address) {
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
