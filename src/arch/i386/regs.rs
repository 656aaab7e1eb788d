//! perf gives these registers the numbers that they have on x86-64. DWARF numbers them as the encoding does.

pub use crate::arch::x86_64::regs::{AX, BP, BX, CX, DI, DX, IP, SI, SP, from_encoding};

pub const CALLEE_SAVED: u32 = 1 << BX | 1 << SI | 1 << DI | 1 << BP | 1 << SP;
/// A 64-bit kernel refuses ds, es, fs and gs.
pub const SAMPLE_MASK: u64 = 0x0fff;

pub const NAMES: [&str; 16] =
    ["AX", "BX", "CX", "DX", "SI", "DI", "BP", "SP", "IP", "FLAGS", "CS", "SS", "DS", "ES", "FS", "GS"];

pub fn from_dwarf(number: u16) -> Option<u8> {
    [AX, CX, DX, BX, SP, BP, SI, DI, IP].get(usize::from(number)).copied()
}
