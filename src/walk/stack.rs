//! Stack memory, and the bounds check on every read of it.

use core::ops::Range;

use super::conventions::Conventions;
use super::likely;
use crate::abi::{Region, load_word};

/// One run of stack memory: saved bytes, or a stack of this very process.
pub(crate) trait Stack: Copy {
    /// Those of every such stack, if the build fixes them. The compiler then makes constants of them.
    const CONVENTIONS: Option<Conventions> = None;

    /// The words between two addresses. The default has none.
    type Frame: Default;

    /// A stack at `address` of which nothing can be read.
    fn empty(address: u64) -> Self;

    fn addresses(&self) -> Range<u64>;

    /// The frame at these addresses. `None` if they are in the wrong order, and perhaps if some are outside.
    fn frame(&self, addresses: Range<u64>) -> Option<Self::Frame>;

    /// The pointer at an aligned offset from a frame's top, if it is inside both the frame and the stack.
    fn word_of(frame: &Self::Frame, slot: i16, conventions: &Conventions) -> Option<u64>;

    /// The pointer at `address`, if all of it is inside.
    fn word_at(&self, address: u64, conventions: &Conventions) -> Option<u64>;
}

/// A frame may reach past the saved bytes.
#[derive(Default)]
pub(crate) struct SavedFrame<'a> {
    bytes: &'a [u8],
    /// An offset in `bytes`.
    top: u64,
    size: u64,
}

impl<'a> Stack for Region<'a> {
    type Frame = SavedFrame<'a>;

    fn empty(address: u64) -> Self {
        Self::new(address, &[])
    }

    fn addresses(&self) -> Range<u64> {
        self.address..self.end()
    }

    #[inline(always)]
    fn frame(&self, Range { start, end }: Range<u64>) -> Option<SavedFrame<'a>> {
        likely(start <= end).then(|| SavedFrame {
            bytes: self.bytes,
            top: end.wrapping_sub(self.address),
            size: end - start,
        })
    }

    /// Eight bytes serve pointers of both sizes, so a last pointer of 32 bits is left to `word_at`.
    #[inline(always)]
    fn word_of(frame: &SavedFrame<'a>, slot: i16, conventions: &Conventions) -> Option<u64> {
        let start = usize::try_from(frame.top.wrapping_add_signed(slot.into())).ok()?;
        let end = start.wrapping_add(size_of::<u64>());
        // The carry says that the slot is negative, and no lower than the frame's start.
        let (_, is_inside) = frame.size.overflowing_add(i64::from(slot).cast_unsigned());
        let is_readable = likely(is_inside) && likely(start <= end) && likely(end <= frame.bytes.len());
        let raw = load_word(is_readable.then(|| frame.bytes.get(start..end)?.as_array())??);
        Some(if likely(!conventions.order.is_big()) {
            u64::from_le_bytes(raw) & conventions.word_mask
        } else {
            u64::from_be_bytes(raw) >> conventions.word_mask.leading_zeros()
        })
    }

    fn word_at(&self, address: u64, conventions: &Conventions) -> Option<u64> {
        let (order, bytes) = (conventions.order, self.from(address));
        if conventions.word() == 8 { order.u64(bytes, 0) } else { order.u32(bytes, 0).map(u64::from) }
    }
}

/// Finds the stack memory that holds an address. After a stack overflow, that may be the memory just above it.
pub(crate) type Stacks<'a, S> = &'a dyn Fn(u64) -> Option<S>;
