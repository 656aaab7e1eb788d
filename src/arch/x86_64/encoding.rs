//! Splits an instruction into its parts, which is all it takes to know its length.

use crate::ByteOrder::Little;

const LONGEST: usize = 15;

/// The operand that a ModRM byte gives besides its register.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Operand {
    None,
    Register(u8),
    /// A base register and a displacement.
    Based(u8, i32),
    RipRelative(i32),
    OtherMemory,
}

/// Register numbers are the encoding's.
pub struct Parts {
    pub length: u8,
    /// 0 for one-byte opcodes; 1, 2 and 3 for those after 0f, 0f38 and 0f3a.
    pub map: u8,
    pub opcode: u8,
    pub has_rex: bool,
    pub wide: bool,
    /// An f3 prefix, or its place in a VEX prefix.
    pub repeat: bool,
    /// The ModRM register, or the one in the opcode's low bits.
    pub register: u8,
    pub operand: Operand,
    pub immediate: i32,
}

struct Bytes<'a> {
    bytes: &'a [u8],
    at: usize,
}

impl Bytes<'_> {
    fn next(&mut self) -> Option<u8> {
        self.at += 1;
        self.bytes.get(self.at - 1).copied()
    }

    /// Takes a number of `size` bytes; of a longer one than 4, the low bytes.
    fn number(&mut self, size: usize) -> Option<i32> {
        let bytes = self.bytes.get(self.at..self.at + size)?;
        self.at += size;
        Some(match *bytes {
            [byte] => (byte as i8).into(),
            _ => Little.u32(bytes, 0).unwrap_or(0) as i32,
        })
    }
}

pub fn split(bytes: &[u8]) -> Option<Parts> {
    let mut bytes = Bytes { bytes: bytes.get(..LONGEST).unwrap_or(bytes), at: 0 };
    let (mut rex, mut short_operand, mut repeat) = (0, false, false);
    let first = loop {
        match bytes.next()? {
            prefix @ 0x40..=0x4f => rex = prefix,
            0x66 => short_operand = true,
            0xf3 => repeat = true,
            0x26 | 0x2e | 0x36 | 0x3e | 0x64 | 0x65 | 0x67 | 0xf0 | 0xf2 => {}
            byte => break byte,
        }
    };
    let (map, opcode) = match first {
        0x0f => match bytes.next()? {
            0x38 => (2, bytes.next()?),
            0x3a => (3, bytes.next()?),
            opcode => (1, opcode),
        },
        0xc4 | 0xc5 | 0x62 => {
            let selects = bytes.next()?;
            let details = if first == 0xc5 { selects } else { bytes.next()? };
            if first == 0x62 {
                bytes.next()?;
            }
            repeat = details & 3 == 2;
            rex = 0x40 | !selects >> 5 & if first == 0xc5 { 4 } else { 7 };
            (if first == 0xc5 { 1 } else { (selects & 7).max(1) }, bytes.next()?)
        }
        opcode => (0, opcode),
    };
    let (register, operand) = match has_modrm(map, opcode)? {
        true => modrm(&mut bytes, rex)?,
        false => (opcode & 7 | (rex & 1) << 3, Operand::None),
    };
    let wide = rex & 8 != 0;
    let full = if short_operand && !wide { 2 } else { 4 };
    let immediate = bytes.number(match (map, opcode) {
        (0, 0x00..=0x3f) => [0, 0, 0, 0, 1, full, 0, 0][usize::from(opcode & 7)],
        (0, 0x6a | 0x6b | 0x70..=0x80 | 0x83 | 0xa8 | 0xb0..=0xb7 | 0xc0 | 0xc1 | 0xc6 | 0xcd | 0xe0..=0xe7 | 0xeb) => {
            1
        }
        (0, 0xa0..=0xa3) => 8,
        (0, 0xb8..=0xbf) if wide => 8,
        (0, 0x68 | 0x69 | 0x81 | 0xa9 | 0xb8..=0xbf | 0xc7) => full,
        (0, 0xe8 | 0xe9) | (1, 0x80..=0x8f) => 4,
        (0, 0xc2 | 0xca) => 2,
        (0, 0xc8) => 3,
        (0, 0xf6) if register & 7 < 2 => 1,
        (0, 0xf7) if register & 7 < 2 => full,
        (1, 0x70..=0x73 | 0xa4 | 0xac | 0xba | 0xc2 | 0xc4..=0xc6) | (3, _) => 1,
        _ => 0,
    })?;
    Some(Parts { length: bytes.at as u8, map, opcode, has_rex: rex != 0, wide, repeat, register, operand, immediate })
}

/// `None` for an opcode that 64-bit mode does not have.
fn has_modrm(map: u8, opcode: u8) -> Option<bool> {
    Some(match (map, opcode) {
        (0, 0x00..=0x3f) if opcode & 7 >= 6 => return None,
        (0, 0x60 | 0x61 | 0x82 | 0x9a | 0xce | 0xd4..=0xd6 | 0xea) => return None,
        (0, 0x00..=0x3f) => opcode & 7 < 4,
        (0, 0x63 | 0x69 | 0x6b | 0x80..=0x8f | 0xc0 | 0xc1 | 0xc6 | 0xc7 | 0xd0..=0xd3 | 0xd8..=0xdf) => true,
        (0, _) => matches!(opcode, 0xf6 | 0xf7 | 0xfe | 0xff),
        (1, 0x05..=0x0b | 0x0e | 0x30..=0x37 | 0x77 | 0x80..=0x8f | 0xa0..=0xa2 | 0xa8..=0xaa | 0xc8..=0xcf) => false,
        _ => true,
    })
}

fn modrm(bytes: &mut Bytes<'_>, rex: u8) -> Option<(u8, Operand)> {
    let modrm = bytes.next()?;
    let (mode, register) = (modrm >> 6, modrm >> 3 & 7 | (rex & 4) << 1);
    let sib = if mode != 3 && modrm & 7 == 4 { Some(bytes.next()?) } else { None };
    let base = sib.unwrap_or(modrm) & 7 | (rex & 1) << 3;
    let no_base = mode == 0 && base & 7 == 5;
    let displacement = bytes.number(if no_base { 4 } else { [0, 1, 4, 0][usize::from(mode)] })?;
    let indexed = sib.is_some_and(|sib| sib >> 3 & 7 != 4 || rex & 2 != 0);
    let operand = match mode {
        3 => Operand::Register(base),
        _ if no_base && sib.is_none() => Operand::RipRelative(displacement),
        _ if no_base || indexed => Operand::OtherMemory,
        _ => Operand::Based(base, displacement),
    };
    Some((register, operand))
}
