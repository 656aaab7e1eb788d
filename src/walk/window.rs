//! The part of a stack that a walk may still read.

use super::Stop;
use crate::{Region, Target};

/// An address this far past the saved bytes is taken for a wild pointer, not for a deeper frame.
const LARGEST_FRAME: u64 = 1 << 20;

/// Stack bytes with a floor that only rises. That one invariant gives bounds, progress and termination.
pub(super) struct Window<'a> {
    stack: Region<'a>,
    floor: u64,
    word: u64,
    target: Target,
}

impl<'a> Window<'a> {
    pub fn new(target: Target, stack: Region<'a>, floor: u64) -> Self {
        Self { stack, floor, word: target.arch.word.into(), target }
    }

    #[inline]
    pub fn floor(&self) -> u64 {
        self.floor
    }

    pub fn stack(&self) -> Region<'a> {
        self.stack
    }

    pub fn target(&self) -> Target {
        self.target
    }

    /// Gives up everything below `address`.
    #[inline]
    pub fn rise_to(&mut self, address: u64) -> Result<(), Stop> {
        if address < self.floor || address & (self.word - 1) != 0 {
            return Err(self.fault(address));
        }
        self.floor = address;
        Ok(())
    }

    #[inline]
    pub fn read(&self, address: u64) -> Result<u64, Stop> {
        match self.read_below_floor(address) {
            Some(value) if address >= self.floor && address & (self.word - 1) == 0 => Ok(value),
            _ => Err(self.fault(address)),
        }
    }

    /// For telling one fault from another; never a source of frames.
    #[inline]
    pub fn read_below_floor(&self, address: u64) -> Option<u64> {
        self.target.read_word(self.stack, address)
    }

    #[cold]
    fn fault(&self, address: u64) -> Stop {
        let kernel_start = self.target.arch.kernel_start;
        if (address >= kernel_start) != (self.floor >= kernel_start) {
            Stop::CrossesKernel
        } else if address & (self.word - 1) != 0 {
            Stop::Misaligned
        } else if address < self.stack.address || address > self.stack.end().saturating_add(LARGEST_FRAME) {
            Stop::OutsideStack
        } else if address < self.floor {
            Stop::Descending
        } else {
            Stop::StackEnded
        }
    }
}
