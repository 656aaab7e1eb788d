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
        let offset = usize::try_from(address.wrapping_sub(self.address)).ok()?;
        self.bytes.get(offset..offset.wrapping_add(SIZE))?.try_into().ok()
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
    /// The bits that are clear in an aligned address.
    alignment_mask: u64,
    word_mask: u64,
    order: ByteOrder,
    kernel_start: u64,
}

impl<'a, S: Stack> Window<'a, S> {
    #[inline]
    pub fn new(target: Target, stack: S, stacks: Stacks<'a, S>, floor: u64) -> Self {
        let (word, order, kernel_start) = (u64::from(target.arch.word), target.order(), target.arch.kernel_start);
        let left = Default::default();
        Self {
            stack,
            floor,
            entered_at: floor,
            left,
            left_count: 0,
            stacks,
            word,
            alignment_mask: word - 1,
            word_mask: target.arch.word_mask(),
            order,
            kernel_start,
        }
    }

    #[inline(always)]
    pub fn floor(&self) -> u64 {
        self.floor
    }

    /// The size of a pointer.
    #[inline(always)]
    pub fn word(&self) -> u64 {
        self.word
    }

    #[inline(always)]
    pub fn is_aligned(&self, address: u64) -> bool {
        address & self.alignment_mask == 0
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

    /// The pointer at `address`, if that passes the checks and lies well inside the piece of memory at hand.
    #[inline(always)]
    pub fn read_in_piece(&self, address: u64) -> Option<u64> {
        // Eight bytes serve pointers of both sizes, with no branch on the size.
        let bytes = if self.is_valid(address) { self.stack.read(address)? } else { return None };
        Some(match self.order {
            ByteOrder::Little => u64::from_le_bytes(bytes) & self.word_mask,
            ByteOrder::Big => u64::from_be_bytes(bytes) >> self.word_mask.leading_zeros(),
        })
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
            if let Some(value) = self.word_in(&current, address) {
                return Ok(value);
            }
            piece = next_piece(&current);
        }
        Err(self.fault(address))
    }

    /// For telling one fault from another; never a source of frames.
    pub fn read_unchecked(&self, address: u64) -> Option<u64> {
        self.word_in(&self.stack, address)
    }

    fn word_in(&self, piece: &S, address: u64) -> Option<u64> {
        match self.word {
            8 => self.order.u64(&piece.read::<8>(address)?, 0),
            _ => self.order.u32(&piece.read::<4>(address)?, 0).map(u64::from),
        }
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
