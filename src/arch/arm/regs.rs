//! perf and DWARF both number r0 to r15 as the hardware does.

/// Thumb's frame pointer.
pub const R7: u8 = 7;
/// ARM's frame pointer.
pub const FP: u8 = 11;
pub const IP: u8 = 12;
pub const SP: u8 = 13;
pub const LR: u8 = 14;
pub const PC: u8 = 15;

/// r4 to r11, and sp.
pub const CALLEE_SAVED: u32 = 0x2ff0;

pub const NAMES: [&str; 16] =
    ["r0", "r1", "r2", "r3", "r4", "r5", "r6", "r7", "r8", "r9", "r10", "fp", "ip", "sp", "lr", "pc"];

pub fn from_dwarf(number: u16) -> Option<u8> {
    (number < 16).then_some(number as u8)
}
