//! perf numbers x1 to x31 as the hardware does, and gives the pc the number of x0.

pub const PC: u8 = 0;
/// x0, which is always 0. What an instruction writes to it lands in the pc, which no rule reads.
pub const ZERO: u8 = 0;
pub const RA: u8 = 1;
pub const SP: u8 = 2;
/// The link register of millicode calls.
pub const T0: u8 = 5;
pub const T1: u8 = 6;
pub const S0: u8 = 8;
pub const S1: u8 = 9;
pub const A0: u8 = 10;
pub const A1: u8 = 11;
pub const S2: u8 = 18;
pub const T3: u8 = 28;

/// sp, gp, tp and s0 to s11.
pub const CALLEE_SAVED: u32 = 0x0ffc_031c;

pub const NAMES: [&str; 32] = [
    "pc", "ra", "sp", "gp", "tp", "t0", "t1", "t2", "s0", "s1", "a0", "a1", "a2", "a3", "a4", "a5", "a6", "a7", "s2",
    "s3", "s4", "s5", "s6", "s7", "s8", "s9", "s10", "s11", "t3", "t4", "t5", "t6",
];

/// DWARF's register 0 is the constant zero, which perf does not have.
pub fn from_dwarf(number: u16) -> Option<u8> {
    (1..32).contains(&number).then_some(number as u8)
}
