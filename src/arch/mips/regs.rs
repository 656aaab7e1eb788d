//! perf numbers $1 to $31 as the hardware does, and gives the pc the number of $0.

pub const PC: u8 = 0;
/// $0 as an operand, which always reads as zero.
pub const ZERO: u8 = 0;
pub const V0: u8 = 2;
pub const A3: u8 = 7;
pub const T7: u8 = 15;
pub const S0: u8 = 16;
/// The frame pointer of MIPS16 code.
pub const S1: u8 = 17;
/// The stubs through which MIPS16 code calls floating-point functions keep their return address here.
pub const S2: u8 = 18;
/// MIPS16 comparisons leave their result here.
pub const T8: u8 = 24;
/// Position-independent code calls through this register.
pub const T9: u8 = 25;
pub const GP: u8 = 28;
pub const SP: u8 = 29;
pub const S8: u8 = 30;
pub const RA: u8 = 31;

/// The register that a three-bit field names in MIPS16 and microMIPS.
pub fn from_three_bits(field: u32) -> u8 {
    [S0, S1, 2, 3, 4, 5, 6, 7][field as usize & 7]
}

/// $16 to $23, $29 and $30.
pub const CALLEE_SAVED: u32 = 0x60ff_0000;
/// The kernel warns when it is asked for $26 or $27.
pub const SAMPLE_MASK: u64 = 0xf3ff_ffff;
/// The kernel's system call entry does not save $16 to $23 or $30.
pub const STALE_IN_SYSCALL: u64 = 0x40ff_0000;

pub const NAMES: [&str; 32] = [
    "PC", "$1", "$2", "$3", "$4", "$5", "$6", "$7", "$8", "$9", "$10", "$11", "$12", "$13", "$14", "$15", "$16", "$17",
    "$18", "$19", "$20", "$21", "$22", "$23", "$24", "$25", "$26", "$27", "$28", "$29", "$30", "$31",
];

/// DWARF numbers $0 to $31 as 0 to 31, hi as 64 and lo as 65. perf samples neither $0 nor hi and lo.
pub fn from_dwarf(number: u16) -> Option<u8> {
    (1..32).contains(&number).then_some(number as u8)
}
