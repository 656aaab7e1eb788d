//! What every step needs to know of the target, worked out once for a walk.

use crate::abi::ByteOrder;
use crate::descriptor::{Arch, MAX_FRAME_POINTERS};

/// Fills up [`Conventions::frame_pointers`].
pub(super) const NO_REGISTER: u8 = u8::MAX;

/// The numbers of the registers that lead from frame to frame, and the form of a pointer.
#[derive(Clone, Copy)]
pub(crate) struct Conventions {
    pub(super) sp: u8,
    pub(super) frame_pointers: [u8; MAX_FRAME_POINTERS],
    /// The bits that are clear in an aligned address.
    pub(super) alignment_mask: u64,
    pub(super) word_mask: u64,
    pub(super) order: ByteOrder,
}

impl Conventions {
    #[inline]
    pub const fn new(arch: &Arch, order: ByteOrder) -> Self {
        let (word_mask, arch) = (arch.word_mask(), arch.ops());
        let (mut frame_pointers, mut index) = ([NO_REGISTER; MAX_FRAME_POINTERS], 0);
        while index < MAX_FRAME_POINTERS && index < arch.frame_pointers.len() {
            frame_pointers[index] = arch.frame_pointers[index];
            index += 1;
        }
        Self { sp: arch.sp, frame_pointers, alignment_mask: arch.word as u64 - 1, word_mask, order }
    }

    /// The size of a pointer.
    #[inline(always)]
    pub(super) fn word(&self) -> u64 {
        self.alignment_mask + 1
    }
}
