//! perf, DWARF and the instruction encoding each number the first eight registers differently.

pub const AX: u8 = 0;
pub const BX: u8 = 1;
pub const CX: u8 = 2;
pub const DX: u8 = 3;
pub const SI: u8 = 4;
pub const DI: u8 = 5;
pub const BP: u8 = 6;
pub const SP: u8 = 7;
pub const IP: u8 = 8;
/// The flags never matter to a walk, so their number serves the decoder as a temporary.
pub const SCRATCH: u8 = 9;
pub const R10: u8 = 18;
pub const R11: u8 = 19;

/// bx, bp, sp and r12 to r15.
pub const CALLEE_SAVED: u32 = 0x00f0_00c2;
/// The kernel refuses ds, es, fs and gs.
pub const SAMPLE_MASK: u64 = 0x00ff_0fff;

pub const NAMES: [&str; 24] = [
    "AX", "BX", "CX", "DX", "SI", "DI", "BP", "SP", "IP", "FLAGS", "CS", "SS", "DS", "ES", "FS", "GS", "R8", "R9",
    "R10", "R11", "R12", "R13", "R14", "R15",
];

pub fn from_dwarf(number: u16) -> Option<u8> {
    static NUMBERS: [u8; 17] = [AX, DX, CX, BX, SI, DI, BP, SP, 16, 17, 18, 19, 20, 21, 22, 23, IP];
    NUMBERS.get(usize::from(number)).copied()
}

#[inline]
pub fn from_encoding(number: u8) -> u8 {
    static NUMBERS: [u8; 16] = [AX, CX, DX, BX, SP, BP, SI, DI, 16, 17, 18, 19, 20, 21, 22, 23];
    NUMBERS[usize::from(number & 15)]
}
