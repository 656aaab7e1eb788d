//! The A64 instructions. Register 31 is sp in some fields and zero in others.

use super::regs::{IP0, IP1, LR, SP, X0, ZR};
use super::word::{Class, Word};
use crate::descriptor::{Code, Flow, Insn, Sieve, displaced};

#[inline(always)]
fn plain() -> Insn {
    Insn::new(4)
}

const UDF: Class = Class::new("0 .. 0000");
const SME: Class = Class::new("1 .. 0000");
/// `addvl` and `addpl`.
const ADD_VECTOR_LENGTH: Class = Class::new("00000100 0.1 ..... 0101");
const SVE: Class = Class::new("... 0010");

const ADRP: Class = Class::new("1 .. 10000");
const ADD_SUB_IMMEDIATE: Class = Class::new(". . . 100010");
const ADD_SUB_TAG: Class = Class::new(". . . 100011");
const LOGICAL_IMMEDIATE: Class = Class::new(". .. 100100");
const ANDS_IMMEDIATE: Class = Class::new(". 11 100100");
const MOVN: Class = Class::new(". 00 100101");
const MOVZ: Class = Class::new(". 10 100101");
const MOVK: Class = Class::new(". 11 100101");

const ADD_SUB_EXTENDED: Class = Class::new(". . 0 01011 00 1");
/// With two x registers and no shift, as compilers take a large frame from sp.
const ADD_SUB_UXTX: Class = Class::new("1 . 0 01011 00 1 ..... .11 000");
const ADD_SUB_UNSHIFTED: Class = Class::new("1 . 0 01011 00 0 ..... 000000");
const ADD_X_REGISTERS: Class = Class::new("1 0 0 01011");
/// `orr xd, xzr, xm`
const MOV_REGISTER: Class = Class::new("1 01 01010 00 0 ..... 000000 11111");
const CONDITIONAL_COMPARE: Class = Class::new(". . . 11010010");
/// `pacia`, `autia`, `xpaci` and their kin.
const POINTER_AUTHENTICATION: Class = Class::new("1 1 0 11010110 00001");

const B: Class = Class::new("0 00101");
const BL: Class = Class::new("1 00101");
const B_COND: Class = Class::new("0101010 0");
const CBZ_CBNZ: Class = Class::new(". 011010");
const TBZ_TBNZ: Class = Class::new(". 011011");
const SVC: Class = Class::new("11010100 000");
const NOP: Class = Class::new("11010101 00000011 00100000 00011111");
const BTI_C: Class = Class::new("11010101 00000011 00100100 01011111");
/// `mrs` and `sysl`.
const SYSTEM_READ: Class = Class::new("11010101 .. 1");
const SYSTEM: Class = Class::new("11010101");
// These three include the forms that authenticate their target.
const BR: Class = Class::new("1101011 . 000");
const BLR: Class = Class::new("1101011 . 001");
const RET: Class = Class::new("1101011 . 010");

const PAIR: Class = Class::new(".. 101 . 0");
const UNSIGNED_OFFSET: Class = Class::new(".. 111 . 01");
/// Unscaled, pre-indexed and post-indexed.
const SIGNED_OFFSET: Class = Class::new(".. 111 . 00 .. 0");
const REGISTER_OFFSET: Class = Class::new(".. 111 . 00 .. 1 ..... ... . 10");
const PRFM: Class = Class::new("11 111 0 0. 10");
const LDR_X_UNSIGNED_OFFSET: Class = Class::new("11 111 0 01 01");
const STRUCTURE_POST_INDEX: Class = Class::new("0 . 00110 . 1");
const EXCLUSIVE: Class = Class::new(".. 001000 . . 0");

const FLOAT_INTEGER_CONVERSION: Class = Class::new(". 0 . 11110 .. 1 ..... 000000");
/// `smov` and `umov`.
const MOVE_FROM_ELEMENT: Class = Class::new("0 . 0 01110000 ..... 0 01.1 1");
// The conversions that read a general register.
const SCVTF: u32 = 2;
const UCVTF: u32 = 3;
const FMOV_FROM_GENERAL: u32 = 7;

// Pairs and single registers use the same numbers for these.
const POST_INDEX: u32 = 1;
const PRE_INDEX: u32 = 3;
/// The opc of a single register's store.
const STORE: u32 = 0;
/// The sizes that stand for x registers, and for `stgp`.
const SINGLE_X: u32 = 3;
const PAIR_X: u32 = 2;
const PAIR_WITH_TAG: u32 = 1;

/// A write to a field in which 31 is the zero register.
fn write(register: u8) -> Insn {
    if register == ZR { plain() } else { plain().clobber(register) }
}

pub const SIEVE: Sieve = Sieve {
    may_open_frame: |code, address| Word::at(code, address).is_some_and(|word| word.rn() == SP),
    ..Sieve::LETS_ALL_THROUGH
};

pub fn decode(code: &Code<'_>, address: u64) -> Option<Insn> {
    let word = Word::at(code, address).filter(|_| address & 3 == 0)?;
    Some(match word.op0() {
        0b1000 | 0b1001 => data_processing_immediate(word),
        0b1010 | 0b1011 => branch_or_system(code, word, address),
        0b0101 | 0b1101 => data_processing_register(word),
        0b0100 | 0b0110 | 0b1100 | 0b1110 => load_or_store(word),
        0b0111 | 0b1111 => floating_point_or_simd(word),
        // They move sp by an amount that only the hardware knows.
        _ if word.is(ADD_VECTOR_LENGTH) => plain().clobber(word.rd()),
        _ if word.is(UDF) => plain().flow(Flow::Trap),
        _ if word.is(SVE) || word.is(SME) => plain(),
        _ => return None,
    })
}

/// Only conversions and moves write a general register.
fn floating_point_or_simd(word: Word) -> Insn {
    let converts = word.is(FLOAT_INTEGER_CONVERSION) && !matches!(word.conversion(), SCVTF | UCVTF | FMOV_FROM_GENERAL);
    if converts || word.is(MOVE_FROM_ELEMENT) { write(word.rd()) } else { plain() }
}

fn data_processing_immediate(word: Word) -> Insn {
    let (rd, position) = (word.rd(), word.imm16_position());
    if word.is(ADD_SUB_IMMEDIATE) {
        let amount = if word.subtracts() { -word.shifted_imm12() } else { word.shifted_imm12() };
        match word.is_64_bit() {
            _ if word.sets_flags() && rd == ZR => plain(),
            true => plain().add(rd, word.rn(), amount),
            false => plain().clobber(rd),
        }
    } else if word.is(ADD_SUB_TAG) || (word.is(LOGICAL_IMMEDIATE) && !word.is(ANDS_IMMEDIATE)) {
        // Here 31 is sp.
        plain().clobber(rd)
    } else if rd == ZR || position >= 32 {
        write(rd)
    } else if word.is(MOVN) {
        plain().constant(rd, !(word.imm16() << position) as i32)
    } else if word.is(MOVZ) {
        plain().constant(rd, (word.imm16() << position) as i32)
    } else if word.is(MOVK) {
        plain().insert_half(rd, word.imm16(), position)
    } else {
        plain().clobber(rd)
    }
}

fn data_processing_register(word: Word) -> Insn {
    let (rd, rn, rm) = (word.rd(), word.rn(), word.rm());
    if word.is(ADD_SUB_UXTX) && rm != ZR {
        plain().combine(rd, rn, rm, word.subtracts())
    } else if word.is(ADD_SUB_EXTENDED) {
        // Here 31 is sp.
        plain().clobber(rd)
    } else if rd == ZR || word.is(CONDITIONAL_COMPARE) || word.is(POINTER_AUTHENTICATION) {
        // Comparisons write nothing, and signing leaves an address what it was.
        plain()
    } else if word.is(MOV_REGISTER) && rm != ZR {
        plain().add(rd, rm, 0)
    } else if word.is(ADD_SUB_UNSHIFTED) && rn != ZR && rm != ZR {
        plain().combine(rd, rn, rm, word.subtracts())
    } else {
        plain().clobber(rd)
    }
}

/// Whether `target` was last set by adding two registers, as for a jump table. Stubs and tail calls load theirs.
fn is_table_jump(code: &Code<'_>, address: u64, target: u8) -> bool {
    /// The scheduler may put other work between the addition and the jump.
    const REACH: u64 = 32;
    let mut earlier = (1..=REACH).map_while(|back| Word::at(code, address.checked_sub(4 * back)?));
    earlier.find(|word| word.rd() == target).is_some_and(|word| word.is(ADD_X_REGISTERS))
}

fn branch_or_system(code: &Code<'_>, word: Word, address: u64) -> Insn {
    let target = |low, count| displaced(address, word.branch_offset(low, count));
    plain().flow(match word.rn() {
        _ if word.is(B) => Flow::Jump(target(0, 26)),
        _ if word.is(BL) => Flow::Call(Some(target(0, 26))),
        _ if word.is(B_COND) || word.is(CBZ_CBNZ) => Flow::Branch(target(5, 19)),
        _ if word.is(TBZ_TBNZ) => Flow::Branch(target(5, 14)),
        _ if word.is(SVC) => return plain().clobber(X0).flow(Flow::Syscall),
        _ if word.is(NOP) => return plain().padding(),
        _ if word.is(SYSTEM_READ) => return write(word.rd()),
        _ if word.is(SYSTEM) => Flow::Next,
        register @ (IP0 | IP1) if word.is(BR) && !is_table_jump(code, address, register) => Flow::TailCall,
        register if word.is(BR) => return plain().jumps_through(register),
        _ if word.is(BLR) => Flow::Call(None),
        // `retaa` and `retab` name no register.
        ZR if word.is(RET) => Flow::Return(LR),
        register if word.is(RET) => Flow::Return(register),
        _ => Flow::Trap,
    })
}

fn load_or_store(word: Word) -> Insn {
    let single = |offset| match word.is(PRFM) {
        true => plain(),
        false => transfer(plain(), word, word.rd(), offset, word.opc() != STORE, word.size() == SINGLE_X),
    };
    if word.is(PAIR) {
        pair(word)
    } else if word.is(UNSIGNED_OFFSET) {
        single((word.imm12() << word.size()) as i32)
    } else if word.is(SIGNED_OFFSET) {
        indexed(word.rn(), word.single_indexing(), word.imm9(), single)
    } else if word.is(STRUCTURE_POST_INDEX) {
        plain().clobber(word.rn())
    } else if word.is_vector() || (word.is(REGISTER_OFFSET) && (word.opc() == STORE || word.is(PRFM))) {
        plain()
    } else if word.is(EXCLUSIVE) && !word.loads() {
        // Exclusive stores write a status. Plain release stores have 31 there.
        write(word.rm())
    } else {
        write(word.rd())
    }
}

/// `ldp` and `stp`.
fn pair(word: Word) -> Insn {
    let (loads, size) = (word.loads(), word.size());
    let scale = match size {
        _ if word.is_vector() => 4 << size,
        PAIR_WITH_TAG if !loads => 16,
        PAIR_X => 8,
        _ => 4,
    };
    indexed(word.rn(), word.pair_indexing(), word.imm7() * scale, |offset| {
        let (mut first, mut second) = ((word.rd(), offset), (word.rt2(), offset + 8));
        // A load into the base must come last.
        if first.0 == word.rn() {
            (first, second) = (second, first);
        }
        let insn = transfer(plain(), word, first.0, first.1, loads, size == PAIR_X);
        transfer(insn, word, second.0, second.1, loads, size == PAIR_X)
    })
}

/// An access at the offset that the indexing gives, and the update of its base.
#[inline(always)]
fn indexed(base: u8, indexing: u32, offset: i32, access: impl Fn(i32) -> Insn) -> Insn {
    let insn = access(if indexing == POST_INDEX { 0 } else { offset });
    if matches!(indexing, POST_INDEX | PRE_INDEX) { insn.add(base, base, offset) } else { insn }
}

/// Loads or stores one register at `offset` from the base, if it is a whole general register.
#[inline(always)]
fn transfer(insn: Insn, word: Word, register: u8, offset: i32, loads: bool, is_whole: bool) -> Insn {
    match (loads, is_whole) {
        _ if register == ZR || word.is_vector() => insn,
        (true, true) => insn.load(register, word.rn(), offset),
        (true, false) => insn.clobber(register),
        (false, true) => insn.store(register, word.rn(), offset),
        (false, false) => insn,
    }
}

/// `adrp x16, page; ldr x17, [x16, offset]`, after a landing pad if there is one.
pub fn got_slot(code: &Code<'_>, address: u64) -> Option<u64> {
    const PAGE: u64 = 4096;
    let address = if Word::at(code, address)?.is(BTI_C) { address.wrapping_add(4) } else { address };
    let adrp = Word::at(code, address).filter(|word| word.is(ADRP) && word.rd() == IP0)?;
    let is_load = |word: &Word| word.is(LDR_X_UNSIGNED_OFFSET) && (word.rd(), word.rn()) == (IP1, IP0);
    let load = Word::at(code, address.wrapping_add(4)).filter(is_load)?;
    let page = (address / PAGE).wrapping_add_signed(adrp.pages().into()).wrapping_mul(PAGE);
    Some(page | u64::from(8 * load.imm12()))
}
