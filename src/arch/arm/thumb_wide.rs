//! The 32-bit Thumb instructions: `bl` and `blx`, and all that Thumb-2 added.

use super::encoding::Word;
use super::regs::PC;
use super::switch;
use super::thumb::PC_AHEAD;
use super::transfer::{Block, Indexing, coprocessor, vector_load_or_store, wide_literal, with_sign, write};
use crate::descriptor::{Code, Flow, Insn, displaced, signed};

#[inline(always)]
fn plain() -> Insn {
    Insn::new(4)
}

// The classes of instructions, in bits 25 to 28.
const BLOCK_PAIR_OR_EXCLUSIVE: u32 = 0b0100;
const DATA_SHIFTED_REGISTER: u32 = 0b0101;
const COPROCESSOR_LOAD_STORE: u32 = 0b0110;
const COPROCESSOR_OR_VECTOR: u32 = 0b0111;
const FIRST_IMMEDIATE_OR_BRANCH: u32 = 0b1000;
const LAST_IMMEDIATE_OR_BRANCH: u32 = 0b1011;
const LOAD_STORE_SINGLE: u32 = 0b1100;
const DATA_REGISTER_OR_MULTIPLY: u32 = 0b1101;

// The data-processing opcodes, in bits 21 to 24. With 15 for rn, `ORR` is `mov` and `ORN` is `mvn`.
const ORR: u32 = 0x2;
const ORN: u32 = 0x3;
const ADD: u32 = 0x8;
const SUB: u32 = 0xd;

// The opcodes with a plain immediate, in bits 20 to 24.
const ADDW: u32 = 0x00;
const MOVW: u32 = 0x04;
const SUBW: u32 = 0x0a;
const MOVT: u32 = 0x0c;

pub fn decode(code: &Code<'_>, word: Word, address: u64) -> Insn {
    match word.bits(25, 4) {
        BLOCK_PAIR_OR_EXCLUSIVE if word.flag(22) => pair_or_exclusive(code, word, address),
        BLOCK_PAIR_OR_EXCLUSIVE => Block::of(word).effects(plain()),
        DATA_SHIFTED_REGISTER => with_shifted_register(word),
        COPROCESSOR_OR_VECTOR if word.flag(24) => plain(),
        COPROCESSOR_LOAD_STORE | COPROCESSOR_OR_VECTOR => coprocessor(word),
        FIRST_IMMEDIATE_OR_BRANCH..=LAST_IMMEDIATE_OR_BRANCH if word.flag(15) => control(code, word, address),
        FIRST_IMMEDIATE_OR_BRANCH..=LAST_IMMEDIATE_OR_BRANCH => with_immediate(word),
        LOAD_STORE_SINGLE => single(code, word, address),
        // The products of 64 bits, and divisions.
        DATA_REGISTER_OR_MULTIPLY if word.flag(24) && word.flag(23) => write(write(plain(), word.thumb_rd()), word.rt()),
        DATA_REGISTER_OR_MULTIPLY => write(plain(), word.thumb_rd()),
        _ => plain(),
    }
}

fn pair_or_exclusive(code: &Code<'_>, word: Word, address: u64) -> Insn {
    const TABLE_BRANCH: u32 = 0xe8d0_f000;
    const TABLE_BRANCH_MASK: u32 = 0xfff0_ffe0;
    let (rt, rt2) = (word.rt(), word.thumb_rd());
    if word.is_pre_indexed() || word.writes_back() {
        Indexing::of(word, 4 * word.bits(0, 8)).pair(plain(), rt, rt2, word.loads())
    } else if word.0 & TABLE_BRANCH_MASK == TABLE_BRANCH {
        plain().flow(switch::table_branch(code, word, address).unwrap_or(Flow::Indirect))
    } else if word.loads() {
        write(write(plain(), rt), rt2)
    } else {
        // The status of `strex` goes where rt2 would be, and that of its other sizes where rm would be.
        write(plain(), if word.flag(23) { word.rm() } else { rt2 })
    }
}

fn with_shifted_register(word: Word) -> Insn {
    const SHIFT_FIELDS: u32 = 0x70f0;
    let (opcode, rd, rn, rm) = (word.bits(21, 4), word.thumb_rd(), word.rn(), word.rm());
    match opcode {
        _ if word.0 & SHIFT_FIELDS != 0 || rd == PC => write(plain(), rd),
        ORR if rn == PC => plain().add(rd, rm, 0),
        ADD | SUB => plain().combine(rd, rn, rm, opcode == SUB),
        _ => plain().clobber(rd),
    }
}

fn with_immediate(word: Word) -> Insn {
    let (rd, rn) = (word.thumb_rd(), word.rn());
    let field = word.bits(26, 1) << 11 | word.bits(12, 3) << 8 | word.bits(0, 8);
    let (is_comparison, is_plain) = (rd == PC, word.flag(25));
    if is_comparison {
        return plain();
    }
    if is_plain {
        let halfword = u32::from(rn) << 12 | field;
        return match word.bits(20, 5) {
            ADDW if rn != PC => plain().add(rd, rn, field as i32),
            SUBW if rn != PC => plain().add(rd, rn, -(field as i32)),
            MOVW => plain().constant(rd, halfword as i32),
            MOVT => plain().insert_half(rd, halfword, 16),
            _ => plain().clobber(rd),
        };
    }
    let value = expand_immediate(field) as i32;
    match word.bits(21, 4) {
        ADD => plain().add(rd, rn, value),
        SUB => plain().add(rd, rn, value.wrapping_neg()),
        ORR if rn == PC => plain().constant(rd, value),
        ORN if rn == PC => plain().constant(rd, !value),
        _ => plain().clobber(rd),
    }
}

/// The manual's `ThumbExpandImm`: a byte that is repeated or rotated.
fn expand_immediate(field: u32) -> u32 {
    let byte = field & 0xff;
    match field >> 8 {
        0 => byte,
        1 => byte * 0x0001_0001,
        2 => byte * 0x0100_0100,
        3 => byte * 0x0101_0101,
        _ => (0x80 | byte).rotate_right(field >> 7),
    }
}

/// Branches, and the system instructions that are encoded as conditional branches without a condition.
fn control(code: &Code<'_>, word: Word, address: u64) -> Insn {
    // In bits 20 to 26.
    const MRS: u32 = 0x3e;
    const UDF: u32 = 0x7f;
    let (sign, j1, j2, low) = (word.bits(26, 1), word.bits(13, 1), word.bits(11, 1), word.bits(0, 11) << 1);
    let near = signed(sign << 20 | j2 << 19 | j1 << 18 | word.bits(16, 6) << 12 | low, 21);
    let far = signed(sign << 24 | (1 ^ j1 ^ sign) << 23 | (1 ^ j2 ^ sign) << 22 | word.bits(16, 10) << 12 | low, 25);
    let pc = address.wrapping_add(PC_AHEAD);
    let (links, has_condition) = (word.flag(14), word.bits(23, 3) != 0b111);
    match (links, word.flag(12)) {
        (true, true) => {
            let target = displaced(pc, far);
            switch::by_helper(code, target, address).unwrap_or(plain().flow(Flow::Call(Some(target))))
        }
        // `blx` calls ARM code.
        (true, false) => plain().flow(Flow::Call(Some(displaced(pc & !3, far)))),
        (false, true) => plain().flow(Flow::Jump(displaced(pc, far))),
        (false, false) if has_condition => plain().flow(Flow::Branch(displaced(pc, near))),
        (false, false) => match word.bits(20, 7) {
            MRS => write(plain(), word.thumb_rd()),
            UDF => plain().flow(Flow::Trap),
            _ => plain(),
        },
    }
}

/// A load or store of one byte, halfword or word.
fn single(code: &Code<'_>, word: Word, address: u64) -> Insn {
    const WORD_SIZE: u32 = 2;
    let (rn, rt, loads) = (word.rn(), word.rt(), word.loads());
    let (is_signed, is_word) = (word.flag(24), word.bits(21, 2) == WORD_SIZE);
    if is_signed && !loads {
        return vector_load_or_store(word);
    }
    let partial = if loads { write(plain(), rt) } else { plain() };
    let indexing = match rn {
        PC if is_word && loads && rt != PC => return wide_literal(code, word, address.wrapping_add(PC_AHEAD) & !3),
        PC => Indexing::offset(PC, 0),
        _ if word.flag(23) => Indexing::offset(rn, word.bits(0, 12)),
        // With an 8-bit offset, the P, U and W bits are in the second halfword.
        _ if word.flag(11) => {
            let offset = with_sign(word.bits(0, 8), word.flag(9));
            Indexing { base: rn, offset, is_pre_indexed: word.flag(10), writes_back: word.flag(8) }
        }
        _ if is_word && loads && rt == PC => {
            return plain().flow(switch::by_address_in_thumb(code, word, address).unwrap_or(Flow::Indirect));
        }
        _ => return partial,
    };
    if is_word { indexing.word(plain(), rt, loads) } else { indexing.write_back(partial) }
}
