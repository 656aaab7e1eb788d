//! The fields and opcodes of MIPS32 and MIPS64 instructions, as the architecture manual names them.

use crate::descriptor::{Code, bits, displaced, signed};

/// A 32-bit instruction.
#[derive(Clone, Copy, PartialEq)]
pub struct Word(pub u32);

impl Word {
    pub fn opcode(self) -> u32 {
        self.0 >> 26
    }

    pub fn rs(self) -> u8 {
        bits(self.0, 21, 5) as u8
    }

    pub fn rt(self) -> u8 {
        bits(self.0, 16, 5) as u8
    }

    pub fn rd(self) -> u8 {
        bits(self.0, 11, 5) as u8
    }

    pub fn shift_amount(self) -> u8 {
        bits(self.0, 6, 5) as u8
    }

    pub fn function(self) -> u32 {
        bits(self.0, 0, 6)
    }

    pub fn immediate(self) -> i32 {
        signed(self.0, 16)
    }

    pub fn unsigned_immediate(self) -> i32 {
        bits(self.0, 0, 16) as i32
    }

    /// The target of a branch at `address` whose offset has `width` bits.
    pub fn branch_target(self, address: u64, width: u32) -> u64 {
        displaced(address.wrapping_add(4), signed(self.0, width) * 4)
    }

    /// The target of a `j`, `jal` or `jalx` at `address`.
    pub fn jump_target(self, address: u64) -> u64 {
        in_region(address.wrapping_add(4), bits(self.0, 0, 26), 2)
    }

    /// The destination and source of a `move`, which assemblers write as an addition or `or` of $0.
    pub fn as_move(self) -> Option<(u8, u8)> {
        let copies = self.opcode() == opcode::SPECIAL
            && matches!(self.function(), special::ADDU | special::DADDU | special::OR)
            && (self.rs() == 0 || self.rt() == 0);
        copies.then(|| (self.rd(), self.rs() | self.rt()))
    }
}

/// A halfword of MIPS16 or microMIPS code. A long instruction has its high half first, in either byte order.
pub fn half_at(code: &Code<'_>, address: u64) -> Option<u32> {
    code.target.order().u16(code.region.from(address & !1), 0).map(u32::from)
}

/// The target of a jump, whose 26-bit `index`, shifted left, replaces the low bits of its delay slot's address.
pub fn in_region(delay_slot: u64, index: u32, shift: u32) -> u64 {
    delay_slot & u64::MAX << (26 + shift) | u64::from(index << shift)
}

pub mod opcode {
    pub const SPECIAL: u32 = 0x00;
    pub const REGIMM: u32 = 0x01;
    pub const J: u32 = 0x02;
    pub const JAL: u32 = 0x03;
    pub const BEQ: u32 = 0x04;
    pub const BNE: u32 = 0x05;
    pub const BLEZ: u32 = 0x06;
    pub const BGTZ: u32 = 0x07;
    pub const ADDI: u32 = 0x08;
    pub const ADDIU: u32 = 0x09;
    pub const SLTI: u32 = 0x0a;
    pub const SLTIU: u32 = 0x0b;
    pub const ANDI: u32 = 0x0c;
    pub const ORI: u32 = 0x0d;
    pub const XORI: u32 = 0x0e;
    pub const LUI: u32 = 0x0f;
    pub const COP0: u32 = 0x10;
    pub const COP1: u32 = 0x11;
    pub const COP2: u32 = 0x12;
    pub const BEQL: u32 = 0x14;
    pub const BNEL: u32 = 0x15;
    pub const BLEZL: u32 = 0x16;
    pub const BGTZL: u32 = 0x17;
    pub const DADDI: u32 = 0x18;
    pub const DADDIU: u32 = 0x19;
    pub const LDL: u32 = 0x1a;
    pub const LDR: u32 = 0x1b;
    pub const SPECIAL2: u32 = 0x1c;
    pub const JALX: u32 = 0x1d;
    pub const SPECIAL3: u32 = 0x1f;
    pub const LB: u32 = 0x20;
    pub const LH: u32 = 0x21;
    pub const LWL: u32 = 0x22;
    pub const LW: u32 = 0x23;
    pub const LBU: u32 = 0x24;
    pub const LHU: u32 = 0x25;
    pub const LWR: u32 = 0x26;
    pub const LWU: u32 = 0x27;
    pub const SW: u32 = 0x2b;
    pub const LL: u32 = 0x30;
    pub const LWC2: u32 = 0x32;
    pub const LLD: u32 = 0x34;
    pub const LDC2: u32 = 0x36;
    pub const LD: u32 = 0x37;
    pub const SC: u32 = 0x38;
    pub const SWC2: u32 = 0x3a;
    /// Reserved before release 6.
    pub const PCREL: u32 = 0x3b;
    pub const SCD: u32 = 0x3c;
    pub const SDC2: u32 = 0x3e;
    pub const SD: u32 = 0x3f;
}

/// The function field of `SPECIAL`.
pub mod special {
    pub const SLL: u32 = 0x00;
    pub const JR: u32 = 0x08;
    pub const JALR: u32 = 0x09;
    pub const SYSCALL: u32 = 0x0c;
    pub const BREAK: u32 = 0x0d;
    pub const ADD: u32 = 0x20;
    pub const ADDU: u32 = 0x21;
    pub const SUB: u32 = 0x22;
    pub const SUBU: u32 = 0x23;
    pub const OR: u32 = 0x25;
    pub const DADD: u32 = 0x2c;
    pub const DADDU: u32 = 0x2d;
    pub const DSUB: u32 = 0x2e;
    pub const DSUBU: u32 = 0x2f;
    pub const TGE: u32 = 0x30;
    pub const TGEU: u32 = 0x31;
    pub const TLT: u32 = 0x32;
    pub const TLTU: u32 = 0x33;
    pub const TEQ: u32 = 0x34;
    pub const TNE: u32 = 0x36;
    pub const DSLL: u32 = 0x38;
}

/// The function field of `SPECIAL3`.
pub mod special3 {
    pub const BSHFL: u32 = 0x20;
    pub const DBSHFL: u32 = 0x24;
}

/// The rt field of `REGIMM`.
pub mod regimm {
    pub const BLTZ: u8 = 0x00;
    pub const BGEZ: u8 = 0x01;
    pub const BLTZL: u8 = 0x02;
    pub const BGEZL: u8 = 0x03;
    pub const BLTZAL: u8 = 0x10;
    pub const BGEZAL: u8 = 0x11;
    pub const BLTZALL: u8 = 0x12;
    pub const BGEZALL: u8 = 0x13;
}

/// The rs field of `COP0`, `COP1` and `COP2`.
pub mod coprocessor {
    pub const MF: u8 = 0x00;
    pub const DMF: u8 = 0x01;
    pub const CF: u8 = 0x02;
    pub const MFH: u8 = 0x03;
    pub const BC: u8 = 0x08;
    pub const BC1EQZ: u8 = 0x09;
    pub const BZ_V: u8 = 0x0b;
    pub const BC1NEZ: u8 = 0x0d;
    pub const BNZ_V: u8 = 0x0f;
    pub const BZ_B: u8 = 0x18;
    pub const BNZ_D: u8 = 0x1f;
    /// The bit of `BC`'s rt field that makes it a branch-likely.
    pub const LIKELY: u8 = 2;
}
