//! A register set in which any register may be unknown.

/// A thread's general registers, numbered as perf numbers them.
///
/// [`Target::register_names`](crate::Target::register_names) lists the numbering.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Registers {
    /// 0 for each register that is not in `known`.
    values: [u64; Self::COUNT],
    known: u64,
}

impl Registers {
    /// As many as perf's register mask has bits. No architecture uses the last, which the walker takes for the CFA.
    pub(crate) const COUNT: usize = 64;

    /// A set with no register known.
    pub const fn new() -> Self {
        Self { values: [0; Self::COUNT], known: 0 }
    }

    /// Sets a register. Numbers from 64 up are ignored.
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

    /// Call it before setting every register in `mask`. It clears the set only if another register would stay known.
    #[inline]
    pub(crate) fn clear_for(&mut self, mask: u64) {
        if self.known & !mask != 0 {
            *self = Self::new();
        }
    }

    /// The values, for a register loader to write. The first `count` count as known from now on.
    #[inline(always)]
    pub(crate) fn slots_to_fill(&mut self, count: usize) -> *mut u64 {
        self.known = (1 << count) - 1;
        self.values.as_mut_ptr()
    }
}

impl Default for Registers {
    fn default() -> Self {
        Self::new()
    }
}
