//! The fields and opcodes of microMIPS32 instructions, as the architecture manual names them.

use super::regs::from_three_bits;
use crate::descriptor::{bits, displaced, signed};

/// Whether a halfword is the first half of a 32-bit instruction.
pub fn is_long(half: u32) -> bool {
    !matches!(bits(half, 10, 3), 1..=3)
}

/// A 16-bit instruction.
#[derive(Clone, Copy)]
pub struct Short(pub u32);

impl Short {
    pub fn opcode(self) -> u32 {
        self.0 >> 10
    }

    pub fn rd(self) -> u8 {
        from_three_bits(self.0 >> 7)
    }

    pub fn rs(self) -> u8 {
        from_three_bits(self.0 >> 4)
    }

    /// The first operand of the instructions that can name any register.
    pub fn any_rd(self) -> u8 {
        bits(self.0, 5, 5) as u8
    }

    pub fn any_rs(self) -> u8 {
        bits(self.0, 0, 5) as u8
    }
}

/// A 32-bit instruction. rt and rs lie the other way round than in MIPS32.
#[derive(Clone, Copy)]
pub struct Long(pub u32);

impl Long {
    pub fn opcode(self) -> u32 {
        self.0 >> 26
    }

    pub fn rt(self) -> u8 {
        bits(self.0, 21, 5) as u8
    }

    pub fn rs(self) -> u8 {
        bits(self.0, 16, 5) as u8
    }

    pub fn rd(self) -> u8 {
        bits(self.0, 11, 5) as u8
    }

    pub fn addiupc_register(self) -> u8 {
        from_three_bits(self.0 >> 23)
    }

    /// The function field of `POOL32B` and `POOL32C`.
    pub fn function(self) -> u32 {
        bits(self.0, 12, 4)
    }

    pub fn immediate(self) -> i32 {
        signed(self.0, 16)
    }

    pub fn branch_target(self, address: u64) -> u64 {
        displaced(address.wrapping_add(4), 2 * self.immediate())
    }
}

pub mod opcode {
    pub const POOL32A: u32 = 0x00;
    pub const POOL16A: u32 = 0x01;
    pub const LBU16: u32 = 0x02;
    pub const MOVE16: u32 = 0x03;
    pub const ADDI32: u32 = 0x04;
    pub const LBU32: u32 = 0x05;
    pub const SB32: u32 = 0x06;
    pub const LB32: u32 = 0x07;
    pub const POOL32B: u32 = 0x08;
    pub const POOL16B: u32 = 0x09;
    pub const LHU16: u32 = 0x0a;
    pub const ANDI16: u32 = 0x0b;
    pub const ADDIU32: u32 = 0x0c;
    pub const LHU32: u32 = 0x0d;
    pub const SH32: u32 = 0x0e;
    pub const LH32: u32 = 0x0f;
    pub const POOL32I: u32 = 0x10;
    pub const POOL16C: u32 = 0x11;
    pub const LWSP16: u32 = 0x12;
    pub const POOL16D: u32 = 0x13;
    pub const ORI32: u32 = 0x14;
    pub const POOL32F: u32 = 0x15;
    pub const POOL32C: u32 = 0x18;
    pub const LWGP16: u32 = 0x19;
    pub const LW16: u32 = 0x1a;
    pub const POOL16E: u32 = 0x1b;
    pub const XORI32: u32 = 0x1c;
    pub const JALS32: u32 = 0x1d;
    pub const ADDIUPC: u32 = 0x1e;
    pub const MOVEP: u32 = 0x21;
    pub const SB16: u32 = 0x22;
    pub const BEQZ16: u32 = 0x23;
    pub const SLTI32: u32 = 0x24;
    pub const BEQ32: u32 = 0x25;
    pub const SWC132: u32 = 0x26;
    pub const LWC132: u32 = 0x27;
    pub const SH16: u32 = 0x2a;
    pub const BNEZ16: u32 = 0x2b;
    pub const SLTIU32: u32 = 0x2c;
    pub const BNE32: u32 = 0x2d;
    pub const SDC132: u32 = 0x2e;
    pub const LDC132: u32 = 0x2f;
    pub const SWSP16: u32 = 0x32;
    pub const B16: u32 = 0x33;
    pub const ANDI32: u32 = 0x34;
    pub const J32: u32 = 0x35;
    pub const SW16: u32 = 0x3a;
    pub const LI16: u32 = 0x3b;
    pub const JALX32: u32 = 0x3c;
    pub const JAL32: u32 = 0x3d;
    pub const SW32: u32 = 0x3e;
    pub const LW32: u32 = 0x3f;
}

/// Bits 5 to 9 of `POOL16C`. `NOT16` is followed by `XOR16`, `AND16` and `OR16`; all up to `SWM16` take two values.
pub mod pool16c {
    pub const NOT16: u32 = 0x00;
    pub const LWM16: u32 = 0x08;
    pub const SWM16: u32 = 0x0a;
    pub const JR16: u32 = 0x0c;
    pub const JRC: u32 = 0x0d;
    pub const JALR16: u32 = 0x0e;
    pub const JALRS16: u32 = 0x0f;
    pub const MFHI16: u32 = 0x10;
    pub const MFLO16: u32 = 0x12;
    pub const BREAK16: u32 = 0x14;
    pub const SDBBP16: u32 = 0x16;
    pub const JRADDIUSP: u32 = 0x18;
}

/// The low six bits of `POOL32A`.
pub mod pool32a {
    pub const SHIFTS: u32 = 0x00;
    pub const BREAK32: u32 = 0x07;
    pub const INS: u32 = 0x0c;
    pub const ARITHMETIC: u32 = 0x10;
    pub const EXT: u32 = 0x2c;
    pub const POOL32AXF: u32 = 0x3c;

    // The next four bits, of `SHIFTS` and of `ARITHMETIC`.
    pub const SLL32: u32 = 0x0;
    pub const ADD: u32 = 0x4;
    pub const ADDU32: u32 = 0x5;
    pub const SUB: u32 = 0x6;
    pub const SUBU32: u32 = 0x7;
    pub const OR32: u32 = 0xa;
}

/// The second halfword of `POOL32AXF`.
pub mod pool32axf {
    pub const MFHI32: u32 = 0x0d7c;
    pub const JALR: u32 = 0x0f3c;
    pub const MFLO32: u32 = 0x1d7c;
    pub const JALR_HB: u32 = 0x1f3c;
    pub const SEB: u32 = 0x2b3c;
    pub const SEH: u32 = 0x3b3c;
    pub const CLO: u32 = 0x4b3c;
    pub const JALRS: u32 = 0x4f3c;
    pub const CLZ: u32 = 0x5b3c;
    pub const JALRS_HB: u32 = 0x5f3c;
    pub const RDHWR: u32 = 0x6b3c;
    pub const WSBH: u32 = 0x7b3c;
    pub const SYSCALL: u32 = 0x8b7c;
}

pub mod pool32b {
    pub const LWP: u32 = 0x1;
    pub const LWM32: u32 = 0x5;
    pub const SWP: u32 = 0x9;
    pub const SWM32: u32 = 0xd;
}

pub mod pool32c {
    pub const LWL: u32 = 0x0;
    pub const LWR: u32 = 0x1;
    pub const LL: u32 = 0x3;
    pub const SC: u32 = 0xb;
}

pub mod pool32f {
    const CFC1: u32 = 0x103b;
    const MFC1: u32 = 0x203b;
    const MFHC1: u32 = 0x303b;
    const MOVF: u32 = 0x017b;
    const MOVT: u32 = 0x097b;

    /// Whether a floating-point instruction writes a general register. `movf` and `movt` hold a condition code too.
    pub fn writes_rt(word: super::Long) -> bool {
        matches!(word.0 & 0xffff, CFC1 | MFC1 | MFHC1) || matches!(word.0 & 0x1fff, MOVF | MOVT)
    }
}

/// The rt field of `POOL32I`.
pub mod pool32i {
    pub const BLTZ: u8 = 0x00;
    pub const BLTZAL: u8 = 0x01;
    pub const BGEZ: u8 = 0x02;
    pub const BGEZAL: u8 = 0x03;
    pub const BLEZ: u8 = 0x04;
    pub const BNEZC: u8 = 0x05;
    pub const BGTZ: u8 = 0x06;
    pub const BEQZC: u8 = 0x07;
    pub const LUI: u8 = 0x0d;
    pub const BLTZALS: u8 = 0x11;
    pub const BGEZALS: u8 = 0x13;
    pub const BC2F: u8 = 0x14;
    pub const BC2T: u8 = 0x15;
    pub const BPOSGE32: u8 = 0x1b;
    pub const BC1F: u8 = 0x1c;
    pub const BC1T: u8 = 0x1d;
}
