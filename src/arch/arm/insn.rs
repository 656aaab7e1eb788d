//! The ARM instruction set.

use super::encoding::{Word, condition, word_at};
use super::regs::{IP, LR, PC, SP};
use super::switch;
use super::transfer::{Block, Indexing, coprocessor, jump_by_register, vector_load_or_store, wide_literal, write};
use crate::descriptor::{Code, Effect, Flow, Insn, Sieve, displaced, signed};

#[inline(always)]
fn plain() -> Insn {
    Insn::new(4)
}
/// An instruction reads the pc as its own address plus this.
pub const PC_AHEAD: u64 = 8;
/// The instructions that take a frame down under one condition are no more than this.
const LONGEST_RUN: u8 = 8;

// The classes of instructions, in bits 25 to 27.
const DATA_REGISTER: u32 = 0;
const DATA_IMMEDIATE: u32 = 1;
const LOAD_STORE_IMMEDIATE: u32 = 2;
const LOAD_STORE_REGISTER: u32 = 3;
const BLOCK: u32 = 4;
const BRANCH: u32 = 5;
const SUPERVISOR: u32 = 7;

// The data-processing opcodes, in bits 21 to 24.
const SUB: u32 = 0x2;
const ADD: u32 = 0x4;
const TST: u32 = 0x8;
const CMN: u32 = 0xb;
const MOV: u32 = 0xd;
const MVN: u32 = 0xf;
// These two take the numbers of comparisons that set no flags.
const MOVW: u32 = 0x8;
const MOVT: u32 = 0xa;

// Whole instructions, without their conditions and operands.
const MOV_LR_PC: u32 = 0x01a0_e00f;
const BX: u32 = 0x012f_ff10;
const BLX: u32 = 0x012f_ff30;
const NOP: u32 = 0x0320_f000;
const BKPT: u32 = 0x0120_0070;
const UDF: u32 = 0x07f0_00f0;
/// What is left of `bkpt` and `udf` without their 16-bit code.
const TRAP_MASK: u32 = 0x0ff0_00f0;

pub const SIEVE: Sieve = Sieve {
    may_open_frame: |code, address| word_at(code, address).is_some_and(|word| word.rn() == SP),
    may_load_literal: |code, address| word_at(code, address).is_some_and(|word| word.rn() == PC),
    next_far_jump: None,
};

pub fn decode(code: &Code<'_>, address: u64) -> Option<Insn> {
    let word = word_at(code, address).filter(|_| address & 3 == 0)?;
    if word.condition() == condition::NONE {
        return Some(unconditional(word, address));
    }
    let mut insn = operation(code, word, address);
    // Before `blx`, an indirect call was `mov lr, pc` and a jump. clang still calls so what does not return.
    let links = || word_at(code, address.wrapping_sub(4)) == Some(Word(word.condition() << 28 | MOV_LR_PC));
    match insn.flow {
        Flow::Indirect | Flow::TailCall | Flow::Return(_) if links() => insn = plain().flow(Flow::Call(None)),
        Flow::Jump(target) if links() => insn = plain().flow(Flow::Call(Some(target))),
        _ => {}
    }
    Some(if word.condition() == condition::ALWAYS { insn } else { conditional(code, word, address, insn) })
}

fn moves_sp(insn: &Insn) -> bool {
    insn.written() >> SP & 1 == 1
}

/// Compilers take a frame down under a condition, but never build one so.
pub fn may_raise_sp(insn: &Insn) -> bool {
    moves_sp(insn) && !insn.effects().iter().any(|effect| matches!(effect, Effect::Add { to: SP, amount: ..0, .. }))
}

/// The instructions directly before `address` that run under a condition, nearest first, as if it held.
fn conditional_before(code: &Code<'_>, address: u64) -> impl Iterator<Item = (u32, Insn)> {
    (1..u64::from(LONGEST_RUN)).map_while(move |back| {
        let at = address.checked_sub(4 * back)?;
        let word = word_at(code, at).filter(|word| word.condition() < condition::ALWAYS)?;
        Some((word.condition(), operation(code, word, at)))
    })
}

/// Instructions that change a frame come in runs under one condition, such as `popeq {r4, lr}; beq tail`.
/// One path takes the whole run, and the other skips it.
fn conditional(code: &Code<'_>, word: Word, address: u64, mut insn: Insn) -> Insn {
    if matches!(insn.flow, Flow::Next | Flow::Literal(_)) && !moves_sp(&insn) {
        return plain().clobber_all(insn.written() as u32).flow(insn.flow);
    }
    let mut run = conditional_before(code, address)
        .take_while(|(condition, earlier)| *condition == word.condition() && earlier.flow == Flow::Next);
    if run.any(|(_, earlier)| moves_sp(&earlier)) {
        return insn;
    }
    let is_in_run = |index: u8| {
        word_at(code, address.wrapping_add(4 * u64::from(index))).is_some_and(|it| it.condition() == word.condition())
    };
    insn.skip = match insn.flow {
        Flow::Jump(target) => return plain().flow(Flow::Branch(target)),
        Flow::Next => 4 * (1..LONGEST_RUN).find(|&index| !is_in_run(index)).unwrap_or(LONGEST_RUN),
        _ => 4,
    };
    insn
}

/// Whether a conditional instruction just before `address` may or may not have moved sp. No sample holds the flags.
pub fn depends_on_flags(code: &Code<'_>, address: u64) -> bool {
    // A literal before a function looks like a conditional instruction too.
    let is_conditional = word_at(code, address).is_some_and(|word| word.condition() < condition::ALWAYS);
    let mut run = conditional_before(code, address).take_while(|(_, insn)| insn.flow == Flow::Next);
    is_conditional && run.any(|(_, insn)| may_raise_sp(&insn))
}

fn branch_target(word: Word, address: u64) -> u64 {
    displaced(address.wrapping_add(PC_AHEAD), signed(word.0, 24) * 4)
}

fn unconditional(word: Word, address: u64) -> Insn {
    match word.bits(25, 3) {
        // `blx`, which can reach any halfword of Thumb code.
        BRANCH => plain().flow(Flow::Call(Some(branch_target(word, address) | u64::from(word.bits(24, 1) << 1 | 1)))),
        // The others of this class are preloads and barriers.
        LOAD_STORE_IMMEDIATE if !word.flag(24) && !word.flag(20) => vector_load_or_store(word),
        _ => plain(),
    }
}

/// What the instruction does if its condition holds.
fn operation(code: &Code<'_>, word: Word, address: u64) -> Insn {
    let (rn, rt) = (word.rn(), word.rt());
    let (is_byte, is_media) = (word.flag(22), word.flag(4));
    match word.bits(25, 3) {
        DATA_REGISTER if word.bits(4, 4) == 0b1001 => multiply_or_exclusive(word),
        DATA_REGISTER if word.flag(7) && word.flag(4) => halfword_or_pair(word),
        DATA_REGISTER | DATA_IMMEDIATE => data_processing(code, word, address),

        LOAD_STORE_IMMEDIATE if is_byte => {
            indexing(word, word.bits(0, 12)).write_back(if word.loads() { write(plain(), rt) } else { plain() })
        }
        LOAD_STORE_IMMEDIATE if word.loads() && rn == PC && rt != PC => {
            wide_literal(code, word, address.wrapping_add(PC_AHEAD))
        }
        LOAD_STORE_IMMEDIATE => indexing(word, word.bits(0, 12)).word(plain(), rt, word.loads()),

        LOAD_STORE_REGISTER if word.0 & TRAP_MASK == UDF => plain().flow(Flow::Trap),
        LOAD_STORE_REGISTER if is_media => media(word),
        LOAD_STORE_REGISTER if word.loads() && rt == PC => plain().flow(switch::in_arm(code, word, address)),
        LOAD_STORE_REGISTER => indexed_by_register(word, if word.loads() { plain().clobber(rt) } else { plain() }),

        BLOCK => Block::of(word).effects(plain()),
        BRANCH if word.flag(24) => plain().flow(Flow::Call(Some(branch_target(word, address)))),
        BRANCH => plain().flow(Flow::Jump(branch_target(word, address))),
        SUPERVISOR if word.flag(24) => plain().clobber(0).flow(Flow::Syscall),
        _ => coprocessor(word),
    }
}

/// A post-indexed access always writes its base back.
fn indexing(word: Word, offset: u32) -> Indexing {
    Indexing { writes_back: word.writes_back() || !word.is_pre_indexed(), ..Indexing::of(word, offset) }
}

fn indexed_by_register(word: Word, insn: Insn) -> Insn {
    if indexing(word, 0).writes_back { insn.clobber(word.rn()) } else { insn }
}

/// A multiplication has its destination where others have rn.
fn multiply_or_exclusive(word: Word) -> Insn {
    const UMAAL: u32 = 0b0010;
    const LDREXD: u32 = 0b1101;
    match word.bits(21, 4) {
        LDREXD if word.loads() => write(write(plain(), word.rt()), word.rt() | 1),
        // `swp`, `ldrex` and `strex`.
        0b1000.. => write(plain(), word.rt()),
        // The products of 64 bits.
        UMAAL | 0b0100.. => plain().clobber(word.rt()).clobber(word.rn()),
        _ => plain().clobber(word.rn()),
    }
}

fn media(word: Word) -> Insn {
    const SIGNED_MULTIPLY_OR_DIVIDE: u32 = 0b10;
    write(plain(), if word.bits(23, 2) == SIGNED_MULTIPLY_OR_DIVIDE { word.rn() } else { word.rt() })
}

/// `ldrh`, `strh`, `ldrsb` and `ldrsh`; and `ldrd` and `strd`, which are encoded as signed stores.
fn halfword_or_pair(word: Word) -> Insn {
    let (rt, has_immediate) = (word.rt(), word.flag(22));
    let (is_pair, loads_pair) = (!word.loads() && word.flag(6), !word.flag(5));
    let indexing = indexing(word, word.bits(8, 4) << 4 | word.bits(0, 4));
    let loaded = match is_pair {
        true if has_immediate => return indexing.pair(plain(), rt, rt | 1, loads_pair),
        true if loads_pair => write(write(plain(), rt), rt | 1),
        false if word.loads() => write(plain(), rt),
        _ => plain(),
    };
    if has_immediate { indexing.write_back(loaded) } else { indexed_by_register(word, loaded) }
}

fn data_processing(code: &Code<'_>, word: Word, address: u64) -> Insn {
    let (opcode, rd, rn, rm) = (word.bits(21, 4), word.rt(), word.rn(), word.rm());
    let (has_immediate, sets_flags) = (word.flag(25), word.flag(20));
    let is_unshifted = !has_immediate && word.bits(4, 8) == 0;
    let value = word.rotated_immediate() as i32;
    let halfword = u32::from(rn) << 12 | word.bits(0, 12);
    match opcode {
        TST..=CMN if sets_flags => plain(),
        MOVW if has_immediate => plain().constant(rd, halfword as i32),
        MOVT if has_immediate => plain().insert_half(rd, halfword, 16),
        TST..=CMN => miscellaneous(code, word, address),

        MOV if rd == PC && is_unshifted => jump_by_register(plain(), rm),
        // A jump to one of the kernel's helpers: `mvn r0, #0xf000; sub pc, r0, #31`.
        ADD | SUB if rd == PC && has_immediate && rn != PC && rn != LR => plain().flow(Flow::TailCall),
        ADD if rd == PC && (rn == IP || rm == IP) && ends_veneer(code, address) => plain().flow(Flow::TailCall),
        _ if rd == PC => plain().flow(switch::in_arm(code, word, address)),

        ADD if has_immediate && rn != PC => plain().add(rd, rn, value),
        SUB if has_immediate && rn != PC => plain().add(rd, rn, value.wrapping_neg()),
        ADD | SUB if is_unshifted && rn != PC && rm != PC => plain().combine(rd, rn, rm, opcode == SUB),
        MOV if has_immediate => plain().constant(rd, value),
        MVN if has_immediate => plain().constant(rd, !value),
        MOV if is_unshifted && rm == rd && !sets_flags => plain().padding(),
        MOV if is_unshifted && rm != PC => plain().add(rd, rm, 0),
        _ => plain().clobber(rd),
    }
}

/// The instructions that are encoded as comparisons which set no flags.
fn miscellaneous(code: &Code<'_>, word: Word, address: u64) -> Insn {
    let multiplies_halfwords = !word.flag(25) && word.flag(7);
    match word.without_condition() & !0xf {
        BX if word.rm() == IP && ends_veneer(code, address) => plain().flow(Flow::TailCall),
        BX => jump_by_register(plain(), word.rm()),
        BLX => plain().flow(Flow::Call(None)),
        _ if word.0 & TRAP_MASK == BKPT => plain().flow(Flow::Trap),
        NOP => plain().padding(),
        _ if multiplies_halfwords => write(plain(), word.rn()),
        _ => write(plain(), word.rt()),
    }
}

/// Whether the jump at `address` goes where a linker's veneer has pointed ip. Other jumps by ip may be a switch's.
fn ends_veneer(code: &Code<'_>, address: u64) -> bool {
    const LDR_IP_NEXT_WORD: u32 = 0xe59f_c000;
    const ADD_IP_PC_IP: u32 = 0xe08f_c00c;
    const ADD_IP_IP_PC: u32 = 0xe08c_c00f;
    matches!(word_at(code, address.wrapping_sub(4)), Some(Word(LDR_IP_NEXT_WORD | ADD_IP_PC_IP | ADD_IP_IP_PC)))
}
