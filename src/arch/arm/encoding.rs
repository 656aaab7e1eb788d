//! Fetching instructions, and the fields that ARM and 32-bit Thumb instructions have in the same positions.

use super::BE32;
use crate::abi::ByteOrder;
use crate::descriptor::{Code, bits};

/// Condition codes.
pub mod condition {
    pub const NE: u32 = 0x1;
    /// Unsigned higher.
    pub const HI: u32 = 0x8;
    /// Unsigned lower or same.
    pub const LS: u32 = 0x9;
    pub const ALWAYS: u32 = 0xe;
    /// No condition: the field is part of the opcode.
    pub const NONE: u32 = 0xf;
}

/// Since ARMv6, instructions are little-endian whatever the order of data.
pub fn instruction_order(code: &Code<'_>) -> ByteOrder {
    if code.target.variant & BE32 != 0 { code.target.order() } else { ByteOrder::Little }
}

pub fn word_at(code: &Code<'_>, address: u64) -> Option<Word> {
    instruction_order(code).u32(code.region.from(address), 0).map(Word)
}

/// A halfword of Thumb code. The address may have its mode bit.
pub fn half_at(code: &Code<'_>, address: u64) -> Option<u32> {
    instruction_order(code).u16(code.region.from(address & !1), 0).map(u32::from)
}

/// An ARM instruction, or a 32-bit Thumb instruction with its first halfword in the high bits.
#[derive(Clone, Copy, PartialEq)]
pub struct Word(pub u32);

impl Word {
    pub fn bits(self, low: u32, count: u32) -> u32 {
        bits(self.0, low, count)
    }

    pub fn flag(self, bit: u32) -> bool {
        self.bits(bit, 1) == 1
    }

    /// Only ARM instructions have this field.
    pub fn condition(self) -> u32 {
        self.0 >> 28
    }

    pub fn without_condition(self) -> u32 {
        self.bits(0, 28)
    }

    /// The first operand, or the base of an address.
    pub fn rn(self) -> u8 {
        self.bits(16, 4) as u8
    }

    /// The register that is loaded or stored. ARM's arithmetic has its destination here too.
    pub fn rt(self) -> u8 {
        self.bits(12, 4) as u8
    }

    /// The destination of Thumb's arithmetic, or its second transferred register.
    pub fn thumb_rd(self) -> u8 {
        self.bits(8, 4) as u8
    }

    /// The second operand.
    pub fn rm(self) -> u8 {
        self.bits(0, 4) as u8
    }

    /// The L bit.
    pub fn loads(self) -> bool {
        self.flag(20)
    }

    /// The W bit.
    pub fn writes_back(self) -> bool {
        self.flag(21)
    }

    /// The U bit.
    pub fn adds_offset(self) -> bool {
        self.flag(23)
    }

    /// The P bit.
    pub fn is_pre_indexed(self) -> bool {
        self.flag(24)
    }

    /// The constant of ARM's arithmetic: a byte, rotated.
    pub fn rotated_immediate(self) -> u32 {
        self.bits(0, 8).rotate_right(2 * self.bits(8, 4))
    }
}
