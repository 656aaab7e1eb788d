//! The fields of an A64 instruction, and the classes that the manual's encoding index sorts instructions into.

use crate::ByteOrder::Little;
use crate::descriptor::{Code, bits, signed};

/// The instructions whose bits under `mask` are `value`.
#[derive(Clone, Copy)]
pub struct Class {
    mask: u32,
    value: u32,
}

impl Class {
    /// From the bits as the manual draws them, bit 31 first. A dot is a bit that may be anything, and so are those
    /// after the last. Spaces only part the fields.
    pub const fn new(drawing: &str) -> Self {
        let (mut class, mut bit, mut rest) = (Self { mask: 0, value: 0 }, 1 << 31, drawing.as_bytes());
        while let [symbol, tail @ ..] = rest {
            if *symbol != b' ' {
                class.mask |= if *symbol == b'.' { 0 } else { bit };
                class.value |= if *symbol == b'1' { bit } else { 0 };
                bit >>= 1;
            }
            rest = tail;
        }
        class
    }
}

#[derive(Clone, Copy)]
pub struct Word(pub u32);

impl Word {
    /// Instructions are little-endian in either byte order.
    pub fn at(code: &Code<'_>, address: u64) -> Option<Self> {
        Little.u32(code.region.from(address), 0).map(Self)
    }

    #[inline(always)]
    pub fn is(self, class: Class) -> bool {
        self.0 & class.mask == class.value
    }

    pub fn bit(self, position: u32) -> bool {
        bits(self.0, position, 1) == 1
    }

    /// The field that selects the top-level group.
    pub fn op0(self) -> u32 {
        bits(self.0, 25, 4)
    }

    /// Rd, or Rt of a load or store.
    pub fn rd(self) -> u8 {
        bits(self.0, 0, 5) as u8
    }

    pub fn rn(self) -> u8 {
        bits(self.0, 5, 5) as u8
    }

    pub fn rt2(self) -> u8 {
        bits(self.0, 10, 5) as u8
    }

    /// Rm, or Rs of an exclusive store.
    pub fn rm(self) -> u8 {
        bits(self.0, 16, 5) as u8
    }

    /// sf: the operands are x registers, not w.
    pub fn is_64_bit(self) -> bool {
        self.bit(31)
    }

    pub fn subtracts(self) -> bool {
        self.bit(30)
    }

    pub fn sets_flags(self) -> bool {
        self.bit(29)
    }

    pub fn imm12(self) -> u32 {
        bits(self.0, 10, 12)
    }

    /// imm12, shifted as an addition or subtraction says.
    pub fn shifted_imm12(self) -> i32 {
        (self.imm12() << if self.bit(22) { 12 } else { 0 }) as i32
    }

    pub fn imm16(self) -> u32 {
        bits(self.0, 5, 16)
    }

    /// Where imm16 goes in the register.
    pub fn imm16_position(self) -> u32 {
        16 * bits(self.0, 21, 2)
    }

    pub fn imm9(self) -> i32 {
        signed(bits(self.0, 12, 9), 9)
    }

    pub fn imm7(self) -> i32 {
        signed(bits(self.0, 15, 7), 7)
    }

    /// The distance of a branch whose offset has `count` bits from bit `low` up.
    pub fn branch_offset(self, low: u32, count: u32) -> i32 {
        4 * signed(bits(self.0, low, count), count)
    }

    /// The distance in pages that an `adrp` adds.
    pub fn pages(self) -> i32 {
        signed(bits(self.0, 5, 19) << 2 | bits(self.0, 29, 2), 21)
    }

    /// The size field of a load or store, which a pair calls opc.
    pub fn size(self) -> u32 {
        bits(self.0, 30, 2)
    }

    /// V: a load or store is of vector registers.
    pub fn is_vector(self) -> bool {
        self.bit(26)
    }

    /// The opc field of a single register's load or store.
    pub fn opc(self) -> u32 {
        bits(self.0, 22, 2)
    }

    /// L: a pair or an exclusive access loads.
    pub fn loads(self) -> bool {
        self.bit(22)
    }

    pub fn pair_indexing(self) -> u32 {
        bits(self.0, 23, 2)
    }

    pub fn single_indexing(self) -> u32 {
        bits(self.0, 10, 2)
    }

    /// The opcode field of a conversion between a floating-point and a general register.
    pub fn conversion(self) -> u32 {
        bits(self.0, 16, 3)
    }
}
