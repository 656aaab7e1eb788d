//! What the caller of a walk tells it about the running program.

use crate::{Function, Region, ReturnAddress};

/// The code that a thread runs, at its run-time addresses.
pub trait Program {
    /// The executable segment that holds `address`, or `None` if the address is not executable.
    ///
    /// An empty region says that the address is executable but its bytes are not at hand. The walker then follows
    /// frame records on the bounds checks alone.
    fn code(&self, address: u64) -> Option<Region<'_>>;

    /// The function that holds `address`, if a symbol says. Without one the walker finds its way from the code.
    fn function(&self, address: u64) -> Option<Function> {
        let _ = address;
        None
    }

    /// The hook for tracers that replace return addresses with the address of a trampoline.
    ///
    /// It sees every return address that is read, with the address of the stack slot that held it, if one did.
    fn return_address(&self, address: u64, slot: Option<u64>) -> ReturnAddress {
        let _ = (address, slot);
        ReturnAddress::Genuine
    }
}

/// A program that is one segment of code, such as firmware.
impl Program for Region<'_> {
    fn code(&self, address: u64) -> Option<Region<'_>> {
        self.contains(address).then_some(*self)
    }
}
