//! The 16-bit Thumb instructions. With `bl` and `blx` they are all of Thumb-1. Addresses here have bit 0 set.

use super::encoding::{Word, half_at};
use super::insn::may_raise_sp;
use super::regs::{IP, LR, PC, SP};
use super::transfer::{Block, BlockMode, Indexing, jump_by_register, literal};
use super::{switch, thumb_wide};
use crate::descriptor::{Code, Flow, Insn, Sieve, bits, displaced, signed};

#[inline(always)]
fn plain() -> Insn {
    Insn::new(2)
}
/// An instruction reads the pc as its own address plus this.
pub const PC_AHEAD: u64 = 4;

/// The top five bits.
mod opcode {
    pub const LSL_IMMEDIATE: u32 = 0x00;
    pub const LSR_IMMEDIATE: u32 = 0x01;
    pub const ASR_IMMEDIATE: u32 = 0x02;
    pub const ADD_SUB: u32 = 0x03;
    pub const MOV_IMMEDIATE: u32 = 0x04;
    pub const ADD_IMMEDIATE: u32 = 0x06;
    pub const SUB_IMMEDIATE: u32 = 0x07;
    pub const DATA_PROCESSING: u32 = 0x08;
    pub const LDR_LITERAL: u32 = 0x09;
    /// `str`, `strh`, `strb` and `ldrsb`.
    pub const STORE_REGISTER: u32 = 0x0a;
    pub const LOAD_REGISTER: u32 = 0x0b;
    pub const STR: u32 = 0x0c;
    pub const LDR: u32 = 0x0d;
    pub const LDRB: u32 = 0x0f;
    pub const LDRH: u32 = 0x11;
    pub const STR_SP: u32 = 0x12;
    pub const LDR_SP: u32 = 0x13;
    pub const ADR: u32 = 0x14;
    pub const ADD_SP: u32 = 0x15;
    pub const MISCELLANEOUS: u32 = 0x16;
    pub const MORE_MISCELLANEOUS: u32 = 0x17;
    pub const STM: u32 = 0x18;
    pub const LDM: u32 = 0x19;
    pub const B_CONDITIONAL: u32 = 0x1a;
    pub const MORE_B_CONDITIONAL: u32 = 0x1b;
    pub const B: u32 = 0x1c;
    /// This and the two after it start a 32-bit instruction.
    pub const FIRST_WIDE: u32 = 0x1d;
}

/// The top byte, where the top five bits are not enough.
pub mod top {
    pub const TST_NEG_CMP_CMN: u32 = 0x42;
    pub const ADD_HIGH: u32 = 0x44;
    pub const CMP_HIGH: u32 = 0x45;
    pub const MOV_HIGH: u32 = 0x46;
    pub const BX_BLX: u32 = 0x47;
    pub const ADJUST_SP: u32 = 0xb0;
    pub const CBZ: u32 = 0xb1;
    pub const EXTEND: u32 = 0xb2;
    pub const CBZ_FAR: u32 = 0xb3;
    pub const PUSH: u32 = 0xb4;
    pub const PUSH_LR: u32 = 0xb5;
    pub const CBNZ: u32 = 0xb9;
    pub const REV: u32 = 0xba;
    pub const CBNZ_FAR: u32 = 0xbb;
    pub const POP: u32 = 0xbc;
    pub const POP_PC: u32 = 0xbd;
    pub const BKPT: u32 = 0xbe;
    pub const IT: u32 = 0xbf;
    pub const UDF: u32 = 0xde;
    pub const SVC: u32 = 0xdf;
}

/// A 16-bit instruction.
#[derive(Clone, Copy)]
struct Half(u32);

impl Half {
    fn opcode(self) -> u32 {
        self.0 >> 11
    }

    fn top(self) -> u32 {
        self.0 >> 8
    }

    fn byte(self) -> u32 {
        bits(self.0, 0, 8)
    }

    fn flag(self, bit: u32) -> bool {
        bits(self.0, bit, 1) == 1
    }

    fn rd(self) -> u8 {
        bits(self.0, 0, 3) as u8
    }

    fn rn(self) -> u8 {
        bits(self.0, 3, 3) as u8
    }

    fn rm(self) -> u8 {
        bits(self.0, 6, 3) as u8
    }

    /// The register of an instruction whose low byte is an immediate.
    fn rdn(self) -> u8 {
        bits(self.0, 8, 3) as u8
    }

    fn immediate5(self) -> u32 {
        bits(self.0, 6, 5)
    }

    /// Whether this is the first half of a 32-bit instruction with that first operand.
    fn is_wide_with_rn(self, register: u8) -> bool {
        is_wide(self.0) && Word(self.0 << 16).rn() == register
    }

    /// The number of instructions that an `it` makes conditional. With an empty mask it is a hint such as `nop`.
    fn if_then_length(self) -> Option<u32> {
        (self.top() == top::IT && bits(self.0, 0, 4) != 0).then(|| 4 - self.0.trailing_zeros())
    }
}

pub fn is_wide(half: u32) -> bool {
    Half(half).opcode() >= opcode::FIRST_WIDE
}

/// Whether Thumb code has an instruction at `address`, and not the second half of one. A halfword that is no first
/// half of a wide instruction ends an instruction, whatever it is. From there the wide ones pair up.
pub fn starts_instruction(code: &Code<'_>, address: u64) -> bool {
    const REACH: u64 = 32;
    let earlier = (1..=REACH).map_while(|back| half_at(code, address.checked_sub(2 * back)?));
    earlier.take_while(|&half| is_wide(half)).count() % 2 == 0
}

pub const SIEVE: Sieve = Sieve {
    may_open_frame: |code, address| {
        half_at(code, address).map(Half).is_some_and(|half| {
            matches!(half.top(), top::ADJUST_SP | top::PUSH | top::PUSH_LR) || half.is_wide_with_rn(SP)
        })
    },
    may_load_literal: |code, address| {
        half_at(code, address).map(Half).is_some_and(|half| half.opcode() == opcode::LDR_LITERAL || half.is_wide_with_rn(PC))
    },
    next_far_jump: None,
};

pub fn decode(code: &Code<'_>, address: u64) -> Option<Insn> {
    use opcode::*;
    let half = Half(half_at(code, address)?);
    let (rd, rn, rdn, byte) = (half.rd(), half.rn(), half.rdn(), half.byte());
    let pc = address.wrapping_add(PC_AHEAD);
    Some(match half.opcode() {
        FIRST_WIDE.. => thumb_wide::decode(code, Word(half.0 << 16 | half_at(code, address.wrapping_add(2))?), address),

        LSL_IMMEDIATE if half.immediate5() == 0 => plain().add(rd, rn, 0),
        LSL_IMMEDIATE => plain().shift(rd, rn, half.immediate5() as u8),
        LSR_IMMEDIATE | ASR_IMMEDIATE => plain().clobber(rd),
        ADD_SUB => match (half.flag(10), half.flag(9)) {
            (false, subtracts) => plain().combine(rd, rn, half.rm(), subtracts),
            (true, false) => plain().add(rd, rn, half.rm().into()),
            (true, true) => plain().add(rd, rn, -i32::from(half.rm())),
        },
        MOV_IMMEDIATE => plain().constant(rdn, byte as i32),
        ADD_IMMEDIATE => plain().add(rdn, rdn, byte as i32),
        SUB_IMMEDIATE => plain().add(rdn, rdn, -(byte as i32)),
        DATA_PROCESSING => data_processing(code, half, address),
        ADR => plain().clobber(rdn),
        ADD_SP => plain().add(rdn, SP, 4 * byte as i32),

        LDR_LITERAL => literal(code, plain(), rdn, (pc & !3).wrapping_add(4 * u64::from(byte))),
        STR | LDR => Indexing::offset(rn, 4 * half.immediate5()).word(plain(), rd, half.opcode() == LDR),
        STR_SP | LDR_SP => Indexing::offset(SP, 4 * byte).word(plain(), rdn, half.opcode() == LDR_SP),
        STORE_REGISTER if half.flag(10) && half.flag(9) => plain().clobber(rd),
        LOAD_REGISTER | LDRB | LDRH => plain().clobber(rd),
        STM | LDM => block(rdn, byte, BlockMode::IncrementAfter, half.opcode() == LDM),

        MISCELLANEOUS | MORE_MISCELLANEOUS => miscellaneous(code, half, address),
        B_CONDITIONAL | MORE_B_CONDITIONAL => match half.top() {
            top::UDF => plain().flow(Flow::Trap),
            top::SVC => plain().clobber(0).flow(Flow::Syscall),
            _ => plain().flow(Flow::Branch(displaced(pc, 2 * signed(half.0, 8)))),
        },
        B => plain().flow(Flow::Jump(displaced(pc, 2 * signed(half.0, 11)))),
        _ => plain(),
    })
}

fn block(base: u8, registers: u32, mode: BlockMode, loads: bool) -> Insn {
    Block { base, registers, mode, loads, writes_back: true }.effects(plain())
}

fn data_processing(code: &Code<'_>, half: Half, address: u64) -> Insn {
    const NEG: u32 = 1;
    // These fields can name the high registers too.
    let (rd, rm) = (u8::from(half.flag(7)) << 3 | half.rd(), bits(half.0, 3, 4) as u8);
    match half.top() {
        top::TST_NEG_CMP_CMN if bits(half.0, 6, 2) != NEG => plain(),
        top::CMP_HIGH => plain(),
        top::BX_BLX if half.flag(7) => plain().flow(Flow::Call(None)),
        top::BX_BLX => branch_and_exchange(code, rm, address),
        top::MOV_HIGH if rd == PC => jump_by_register(plain(), rm),
        top::ADD_HIGH if rd == PC => plain().flow(Flow::Indirect),
        top::MOV_HIGH | top::ADD_HIGH if rm == PC => plain().clobber(rd),
        top::MOV_HIGH if rd == rm => plain().padding(),
        top::MOV_HIGH => plain().add(rd, rm, 0),
        top::ADD_HIGH => plain().combine(rd, rd, rm, false),
        _ => plain().clobber(half.rd()),
    }
}

fn branch_and_exchange(code: &Code<'_>, register: u8, address: u64) -> Insn {
    const ADD_IP_PC: u32 = 0x44fc;
    let flow = match register {
        LR => Some(Flow::Return(LR)),
        // A veneer goes on in ARM code at the next word.
        PC => Some(Flow::Jump(address.wrapping_add(PC_AHEAD) & !3)),
        IP if half_at(code, address.wrapping_sub(2)) == Some(ADD_IP_PC) => Some(Flow::TailCall),
        _ if was_just_popped(code, register, address) => Some(Flow::Return(register)),
        _ => switch::by_offset_in_thumb(code, register, address),
    };
    flow.map_or_else(|| jump_by_register(plain(), register), |flow| plain().flow(flow))
}

/// Thumb-1 can't pop into lr. With arguments to drop, or on ARMv4T, it returns by `pop {r3}; add sp, #n; bx r3`.
fn was_just_popped(code: &Code<'_>, register: u8, address: u64) -> bool {
    let mut earlier = [2, 4].into_iter().map_while(|back| half_at(code, address.wrapping_sub(back)).map(Half));
    let last = earlier.find(|half| half.top() != top::ADJUST_SP || half.flag(7));
    last.is_some_and(|half| half.top() == top::POP && half.byte() == 1 << register)
}

fn miscellaneous(code: &Code<'_>, half: Half, address: u64) -> Insn {
    use top::*;
    let with = |register: u8| half.byte() | u32::from(half.flag(8)) << register;
    match half.top() {
        ADJUST_SP => plain().add(SP, SP, bits(half.0, 0, 7) as i32 * if half.flag(7) { -4 } else { 4 }),
        PUSH | PUSH_LR => block(SP, with(LR), BlockMode::DecrementBefore, false),
        POP | POP_PC => block(SP, with(PC), BlockMode::IncrementAfter, true),
        CBZ | CBZ_FAR | CBNZ | CBNZ_FAR => {
            let offset = bits(half.0, 9, 1) << 6 | bits(half.0, 3, 5) << 1;
            plain().flow(Flow::Branch(address.wrapping_add(PC_AHEAD + u64::from(offset))))
        }
        EXTEND | REV => plain().clobber(half.rd()),
        BKPT => plain().flow(Flow::Trap),
        IT if half.if_then_length().is_none() => plain().padding(),
        IT => if_then(code, half, address),
        _ => plain(),
    }
}

/// The addresses at which the instructions of an `it` block start, and then the block's end.
fn if_then_block(code: &Code<'_>, half: Half, address: u64) -> impl Iterator<Item = u64> {
    let after = |&at: &u64| Some(at.wrapping_add(if is_wide(half_at(code, at)?) { 4 } else { 2 }));
    let count = half.if_then_length().map_or(0, |length| length + 1);
    core::iter::successors(Some(address.wrapping_add(2)), after).take(count as usize)
}

/// As far as frames go, an `it` block runs or is skipped as a whole.
fn if_then(code: &Code<'_>, half: Half, address: u64) -> Insn {
    let mut insn = plain();
    insn.skip = if_then_block(code, half, address).last().map_or(0, |end| end.wrapping_sub(address) as u8);
    insn
}

/// Whether an `it` block just before `address` may or may not have moved sp. No sample holds the flags.
pub fn depends_on_flags(code: &Code<'_>, address: u64) -> bool {
    /// In halfwords: two blocks of four long instructions. The branch on the same condition may be in the second.
    const REACH: u64 = 18;
    (1..=REACH).map_while(|back| address.checked_sub(2 * back)).any(|start| {
        let Some(half) = half_at(code, start).map(Half) else { return false };
        let Some(length) = half.if_then_length().filter(|_| starts_instruction(code, start)) else { return false };
        let mut conditional = if_then_block(code, half, start).take(length as usize).take_while(|&at| at < address);
        conditional.any(|at| decode(code, at).is_some_and(|insn| may_raise_sp(&insn)) && is_unbranched(code, at, address))
    })
}

/// Whether execution goes from one address to the other without a branch, after which the flags would be known.
fn is_unbranched(code: &Code<'_>, mut from: u64, to: u64) -> bool {
    while from < to {
        let Some(insn) = decode(code, from).filter(|insn| insn.flow == Flow::Next) else { return false };
        from = from.saturating_add(insn.length.into());
    }
    from == to
}
