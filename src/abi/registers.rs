//! A register set in which any register may be unknown.

/// A thread's general registers, numbered as perf numbers them.
///
/// [`Target::register_names`](crate::Target::register_names) lists the numbering.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Registers {
    values: [u64; Self::COUNT],
    known: u64,
}

impl Registers {
    /// arm64's 33 registers, and one that the walker uses for the CFA.
    const COUNT: usize = 34;

    /// A set with no register known.
    pub const fn new() -> Self {
        Self { values: [0; Self::COUNT], known: 0 }
    }

    /// Sets a register. Numbers beyond the general registers, such as arm64's VG, are ignored.
    #[inline]
    pub fn set(&mut self, number: usize, value: u64) {
        if let Some(slot) = self.values.get_mut(number) {
            *slot = value;
            self.known |= 1 << number;
        }
    }

    /// A register's value, if it is known.
    #[inline]
    pub fn get(&self, number: usize) -> Option<u64> {
        self.values.get(number).copied().filter(|_| self.known >> number & 1 != 0)
    }

    /// Makes the registers in a bit mask unknown.
    #[inline]
    pub(crate) fn forget(&mut self, mask: u64) {
        self.known &= !mask;
    }
}

impl Default for Registers {
    fn default() -> Self {
        Self::new()
    }
}
