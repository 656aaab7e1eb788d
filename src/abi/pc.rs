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

    pub fn returning_to(address: u64) -> Self {
        Self { address, after_call: true }
    }
}
