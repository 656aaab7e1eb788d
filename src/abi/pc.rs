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

    /// Where a cache puts a row whose own slot is taken. Reading a function costs as much as thousands of steps, so a few
    /// busy addresses must not push each other out.
    #[inline]
    pub fn spare_slots(self, slots: usize) -> [usize; 3] {
        let slot = self.hash_below(slots);
        [slot, slot ^ 1, slot ^ 2]
    }

    pub fn returning_to(address: u64) -> Self {
        Self { address, after_call: true }
    }
}
