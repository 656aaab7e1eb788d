//! perf and DWARF both number x0 to x30, then sp.

pub const X0: u8 = 0;
/// The two registers that PLT stubs and veneers may use.
pub const IP0: u8 = 16;
pub const IP1: u8 = 17;
pub const FP: u8 = 29;
pub const LR: u8 = 30;
pub const SP: u8 = 31;
/// In most fields of an instruction, 31 is the zero register.
pub const ZR: u8 = 31;
pub const PC: u8 = 32;

/// x19 to x29, and sp.
pub const CALLEE_SAVED: u32 = 0xbff8_0000;

pub const NAMES: [&str; 33] = [
    "x0", "x1", "x2", "x3", "x4", "x5", "x6", "x7", "x8", "x9", "x10", "x11", "x12", "x13", "x14", "x15", "x16", "x17",
    "x18", "x19", "x20", "x21", "x22", "x23", "x24", "x25", "x26", "x27", "x28", "x29", "lr", "sp", "pc",
];

pub fn from_dwarf(number: u16) -> Option<u8> {
    (number <= 32).then_some(number as u8)
}
