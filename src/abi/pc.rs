//! A program counter, and whether it is a return address.

/// A code address, and how control left it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Pc {
    /// With the instruction set's mode bit, where there is one.
    pub address: u64,
    /// True for a return address. False for an instruction that was about to run, where every register is live.
    pub after_call: bool,
}

impl Pc {
    pub fn interrupted(address: u64) -> Self {
        Self { address, after_call: false }
    }

    /// Spreads addresses evenly over the slots of a cache, whose count is a power of two.
    #[inline(always)]
    pub fn hash_below(self, slots: usize) -> usize {
        /// 2^64 divided by the golden ratio.
        const FIBONACCI_MULTIPLIER: u64 = 0x9e37_79b9_7f4a_7c15;
        (self.address.wrapping_mul(FIBONACCI_MULTIPLIER) >> (u64::BITS - slots.ilog2())) as usize
    }

    pub fn returning_to(address: u64) -> Self {
        Self { address, after_call: true }
    }
}
