//! Splits an instruction into its parts, which is all it takes to know its length. i386 shares this.

use super::opcode::*;
use crate::ByteOrder::Little;
use crate::descriptor::Sieve;

const LONGEST_INSTRUCTION: usize = 15;

// The prefixes.
const ES: u8 = 0x26;
const CS: u8 = 0x2e;
const SS: u8 = 0x36;
const DS: u8 = 0x3e;
const FS: u8 = 0x64;
const GS: u8 = 0x65;
const OPERAND_SIZE: u8 = 0x66;
const ADDRESS_SIZE: u8 = 0x67;
const LOCK: u8 = 0xf0;
const REPNE: u8 = 0xf2;
const REP: u8 = 0xf3;
const FIRST_REX: u8 = 0x40;
const LAST_REX: u8 = 0x4f;
const VEX_3: u8 = 0xc4;
const VEX_2: u8 = 0xc5;
const EVEX: u8 = 0x62;
// The bytes that lead to the other maps.
const ESCAPE: u8 = 0x0f;
const ESCAPE_38: u8 = 0x38;
const ESCAPE_3A: u8 = 0x3a;

// The bits of a REX prefix: a 64-bit operand, and the fourth bit of the register, the index and the base.
const REX_W: u8 = 8;
const REX_R: u8 = 4;
const REX_X: u8 = 2;
const REX_B: u8 = 1;
/// What a VEX prefix has in its pp field in place of f3.
const VEX_REP: u8 = 2;

// Values of a ModRM byte's mod field.
const NO_DISPLACEMENT: u8 = 0;
const DISPLACEMENT_8: u8 = 1;
const DISPLACEMENT_32: u8 = 2;
const DIRECT: u8 = 3;
/// In the r/m field: a SIB byte follows. In that byte's index field: there is no index.
const SIB_OR_NO_INDEX: u8 = 4;
/// As a base without displacement: there is no base, and a displacement after all.
const NO_BASE: u8 = 5;

pub const SIEVE: Sieve = Sieve { next_far_jump: Some(next_far_jump), ..Sieve::LETS_ALL_THROUGH };

/// The jumps with a displacement of four bytes.
fn next_far_jump(bytes: &[u8]) -> Option<usize> {
    bytes.array_windows().position(|&[first, second]| {
        Opcode::from(first) == JMP || (first == ESCAPE && (FIRST_JCC..=LAST_JCC).contains(&in_map(1, second)))
    })
}

/// The operand that a ModRM byte gives besides its register.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Operand {
    None,
    Register(u8),
    /// A base register and a displacement.
    Based(u8, i32),
    /// A displacement alone: from the next instruction in 64-bit mode, and from 0 in 32-bit mode.
    Fixed(i32),
    /// With an index, or in another segment.
    OtherMemory,
}

/// Register numbers are the encoding's.
pub struct Parts {
    pub length: u8,
    pub opcode: Opcode,
    pub prefixes: Prefixes,
    /// The ModRM register, or the one in the opcode's low bits.
    pub register: u8,
    pub operand: Operand,
    pub immediate: i32,
}

impl Parts {
    /// Which instruction of a group this is.
    pub fn extension(&self) -> u8 {
        self.register & 7
    }
}

#[derive(Clone, Copy, Default)]
pub struct Prefixes {
    /// The REX prefix, or the same bits of a VEX prefix. 0 if there is neither.
    rex: u8,
    pub has_short_operand: bool,
    pub has_rep: bool,
    /// fs or gs, which select thread-local memory.
    has_segment: bool,
    /// The register that a VEX prefix names.
    pub vex_register: Option<u8>,
}

impl Prefixes {
    pub fn has_rex(self) -> bool {
        self.rex != 0
    }

    pub fn has_64_bit_operand(self) -> bool {
        self.rex & REX_W != 0
    }

    /// A register field of three bits, with the fourth from the prefix.
    fn extend(self, field: u8, rex_bit: u8) -> u8 {
        field & 7 | if self.rex & rex_bit != 0 { 8 } else { 0 }
    }
}

struct Reader<'a> {
    rest: &'a [u8],
    is_64_bit: bool,
    prefixes: Prefixes,
}

#[inline]
pub fn split(bytes: &[u8], is_64_bit: bool) -> Option<Parts> {
    let bytes = bytes.get(..LONGEST_INSTRUCTION).unwrap_or(bytes);
    let mut reader = Reader { rest: bytes, is_64_bit, prefixes: Prefixes::default() };
    let opcode = reader.opcode()?;
    let (register, operand) = match has_modrm(opcode, is_64_bit)? {
        true => reader.modrm()?,
        false => (reader.prefixes.extend(opcode as u8, REX_B), Operand::None),
    };
    let immediate = reader.number(reader.immediate_size(opcode, register & 7))?;
    let length = (bytes.len() - reader.rest.len()) as u8;
    Some(Parts { length, opcode, prefixes: reader.prefixes, register, operand, immediate })
}

/// `None` for an opcode that the mode lacks, or that no compiler emits.
#[inline]
fn has_modrm(opcode: Opcode, is_64_bit: bool) -> Option<bool> {
    Some(match opcode {
        FIRST_ALU..=LAST_ALU if opcode & 7 > ALU_AX_IMM && is_64_bit => return None,
        FIRST_ALU..=LAST_ALU => opcode & 7 <= ALU_FROM_RM,
        PUSHA | POPA if is_64_bit => return None,
        BOUND | GROUP_1_ALIAS | CALL_FAR | LES | LDS | INTO | AAM..=SALC | JMP_FAR => return None,
        MOVSXD | IMUL_IMM | IMUL_IMM8 | GROUP_1_8..=POP_RM | SHIFT_IMM_8 | SHIFT_IMM => true,
        MOV_IMM_TO_RM_8 | MOV_IMM_TO_RM | SHIFT_ONCE_8..=SHIFT_CL | FIRST_X87..=LAST_X87 => true,
        GROUP_3_8 | GROUP_3 | INC_DEC_8 | GROUP_5 => true,
        _ if opcode < GROUP_5 => false,
        SYSCALL..=UD2 | FEMMS | WRMSR..=GETSEC | EMMS | FIRST_JCC..=LAST_JCC => false,
        PUSH_FS..=CPUID | PUSH_GS..=RSM | FIRST_BSWAP..=LAST_BSWAP => false,
        _ => true,
    })
}

impl Reader<'_> {
    #[inline]
    fn byte(&mut self) -> Option<u8> {
        self.rest.split_off_first().copied()
    }

    /// Takes a signed number of `size` bytes. Of a longer one than 4, it gives the low bytes.
    #[inline]
    fn number(&mut self, size: usize) -> Option<i32> {
        Some(match *self.rest.split_off(..size)? {
            [] => 0,
            [byte] => (byte as i8).into(),
            [low, high] => i16::from_le_bytes([low, high]).into(),
            ref bytes => Little.u32(bytes, 0).unwrap_or(0) as i32,
        })
    }

    /// Takes the prefixes and the opcode.
    #[inline]
    fn opcode(&mut self) -> Option<Opcode> {
        loop {
            match self.byte()? {
                prefix @ FIRST_REX..=LAST_REX if self.is_64_bit => self.prefixes.rex = prefix,
                OPERAND_SIZE => self.prefixes.has_short_operand = true,
                REP => self.prefixes.has_rep = true,
                FS | GS => self.prefixes.has_segment = true,
                ES | CS | SS | DS | ADDRESS_SIZE | LOCK | REPNE => {}
                ESCAPE => {
                    return Some(match self.byte()? {
                        ESCAPE_38 => in_map(2, self.byte()?),
                        ESCAPE_3A => in_map(3, self.byte()?),
                        byte => in_map(1, byte),
                    });
                }
                // In 32-bit mode these are older instructions, unless those would have a register for an operand.
                prefix @ (VEX_2 | VEX_3 | EVEX) if self.is_64_bit || self.rest.first()? >> 6 == DIRECT => {
                    return self.after_vex(prefix);
                }
                byte => return Some(byte.into()),
            }
        }
    }

    /// Takes the rest of a VEX or EVEX prefix, and the opcode. The prefix stores its register bits inverted.
    fn after_vex(&mut self, prefix: u8) -> Option<Opcode> {
        let first = self.byte()?;
        let (map, rex_bits, last) = match prefix {
            VEX_2 => (1, !first >> 5 & REX_R, first),
            _ => ((first & 7).max(1), !first >> 5, self.byte()?),
        };
        if prefix == EVEX {
            self.byte()?;
        }
        self.prefixes.rex = FIRST_REX | if self.is_64_bit { rex_bits } else { 0 };
        self.prefixes.has_rep = last & 3 == VEX_REP;
        self.prefixes.vex_register = Some(!last >> 3 & if self.is_64_bit { 15 } else { 7 });
        Some(in_map(map, self.byte()?))
    }

    /// Takes a ModRM byte and what belongs to it, and gives its register and its other operand.
    #[inline]
    fn modrm(&mut self) -> Option<(u8, Operand)> {
        let (modrm, prefixes) = (self.byte()?, self.prefixes);
        let (mode, register) = (modrm >> 6, prefixes.extend(modrm >> 3, REX_R));
        if mode == DIRECT {
            return Some((register, Operand::Register(prefixes.extend(modrm, REX_B))));
        }
        let sib = if modrm & 7 == SIB_OR_NO_INDEX { Some(self.byte()?) } else { None };
        let base = prefixes.extend(sib.unwrap_or(modrm), REX_B);
        let has_base = mode != NO_DISPLACEMENT || base & 7 != NO_BASE;
        let has_index = sib.is_some_and(|sib| prefixes.extend(sib >> 3, REX_X) != SIB_OR_NO_INDEX);
        let displacement = self.number(match mode {
            DISPLACEMENT_8 => 1,
            _ if mode == DISPLACEMENT_32 || !has_base => 4,
            _ => 0,
        })?;
        let operand = match has_base {
            _ if has_index || prefixes.has_segment => Operand::OtherMemory,
            true => Operand::Based(base, displacement),
            false if sib.is_none() => Operand::Fixed(displacement),
            false => Operand::OtherMemory,
        };
        Some((register, operand))
    }

    #[inline]
    fn immediate_size(&self, opcode: Opcode, extension: u8) -> usize {
        let is_wide = self.prefixes.has_64_bit_operand();
        let full = if self.prefixes.has_short_operand && !is_wide { 2 } else { 4 };
        match opcode {
            FIRST_ALU..=LAST_ALU if opcode & 7 == ALU_AL_IMM => 1,
            FIRST_ALU..=LAST_ALU if opcode & 7 == ALU_AX_IMM => full,
            PUSH_IMM8 | IMUL_IMM8 | FIRST_JCC_SHORT..=LAST_JCC_SHORT | GROUP_1_8 | GROUP_1_IMM8 | TEST_AL_IMM => 1,
            FIRST_MOV_IMM_8..=LAST_MOV_IMM_8 | SHIFT_IMM_8 | SHIFT_IMM | MOV_IMM_TO_RM_8 => 1,
            INT | LOOPNE..=OUT_IMM | JMP_SHORT => 1,
            FIRST_MOV_MOFFS..=LAST_MOV_MOFFS if self.is_64_bit => 8,
            FIRST_MOV_IMM..=LAST_MOV_IMM if is_wide => 8,
            PUSH_IMM | IMUL_IMM | GROUP_1 | TEST_AX_IMM | FIRST_MOV_IMM..=LAST_MOV_IMM | MOV_IMM_TO_RM => full,
            FIRST_MOV_MOFFS..=LAST_MOV_MOFFS | CALL | JMP | FIRST_JCC..=LAST_JCC => 4,
            RET_IMM | RET_FAR_IMM => 2,
            ENTER => 3,
            GROUP_3_8 if extension < extension::NOT => 1,
            GROUP_3 if extension < extension::NOT => full,
            PSHUFD..=LAST_PSHIFT_IMM | SHLD_IMM | SHRD_IMM | GROUP_8 | CMPPS | PINSRW | PEXTRW | SHUFPS => 1,
            FIRST_OF_MAP_3..=LAST_OF_MAP_3 => 1,
            _ => 0,
        }
    }
}

fn in_map(map: u8, byte: u8) -> Opcode {
    Opcode::from_be_bytes([map, byte])
}
