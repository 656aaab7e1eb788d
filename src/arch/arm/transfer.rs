//! The loads, stores and jumps that ARM and Thumb code share.

use super::encoding::Word;
use super::regs::{FP, IP, LR, PC, SP};
use crate::descriptor::{Code, Flow, Insn, displaced};

/// How an instruction forms its address from a base register and a constant.
#[derive(Clone, Copy)]
pub struct Indexing {
    pub base: u8,
    pub offset: i32,
    /// The offset applies before the access.
    pub is_pre_indexed: bool,
    pub writes_back: bool,
}

pub fn with_sign(magnitude: u32, is_positive: bool) -> i32 {
    if is_positive { magnitude as i32 } else { -(magnitude as i32) }
}

impl Indexing {
    /// `[base, #offset]`
    pub fn offset(base: u8, offset: u32) -> Self {
        Self { base, offset: offset as i32, is_pre_indexed: true, writes_back: false }
    }

    /// By the word's P, U and W bits.
    pub fn of(word: Word, offset: u32) -> Self {
        let offset = with_sign(offset, word.adds_offset());
        Self { base: word.rn(), offset, is_pre_indexed: word.is_pre_indexed(), writes_back: word.writes_back() }
    }

    /// Adds the change of the base register.
    pub fn write_back(self, insn: Insn) -> Insn {
        if self.writes_back { insn.add(self.base, self.base, self.offset) } else { insn }
    }

    fn first_word(self) -> i32 {
        if self.is_pre_indexed { self.offset } else { 0 }
    }

    /// `ldr` and `str`.
    pub fn word(self, insn: Insn, register: u8, loads: bool) -> Insn {
        self.write_back(match (loads, register) {
            (true, PC) => insn.load(PC, self.base, self.first_word()).flow(jump_by_load(self.base)),
            (true, _) => insn.load(register, self.base, self.first_word()),
            (false, _) => insn.store(register, self.base, self.first_word()),
        })
    }

    /// `ldrd` and `strd`.
    pub fn pair(self, insn: Insn, first: u8, second: u8, loads: bool) -> Insn {
        let (base, low, high) = (self.base, self.first_word(), self.first_word() + 4);
        self.write_back(match loads {
            // Loading the base moves the other word, so that goes first.
            true if first == base => insn.load(second, base, high).load(first, base, low),
            true => insn.load(first, base, low).load(second, base, high),
            false => insn.store(first, base, low).store(second, base, high),
        })
    }
}

/// What a load of the pc means, by the register that its address comes from.
fn jump_by_load(base: u8) -> Flow {
    match base {
        SP | FP => Flow::Return(PC),
        // A PLT stub, or a veneer with its target in the next word.
        IP | PC => Flow::TailCall,
        _ => Flow::Indirect,
    }
}

pub fn jump_by_register(insn: Insn, register: u8) -> Insn {
    if register == LR { insn.flow(Flow::Return(LR)) } else { insn.jumps_through(register) }
}

/// A write whose value is not followed. Most encodings put 15 where they write no register.
pub fn write(insn: Insn, register: u8) -> Insn {
    if register == PC { insn } else { insn.clobber(register) }
}

/// A load of the constant at `address` among the code. The size of a large frame may be one.
pub fn literal(code: &Code<'_>, insn: Insn, register: u8, address: u64) -> Insn {
    let loaded = match code.u32(address) {
        Some(value) => insn.constant(register, value as i32),
        None => insn.clobber(register),
    };
    loaded.flow(Flow::Literal(address))
}

/// `ldr` from the pc and an offset, as both instruction sets lay it out in 32 bits.
pub fn wide_literal(code: &Code<'_>, word: Word, pc: u64) -> Insn {
    literal(code, Insn::new(4), word.rt(), displaced(pc, with_sign(word.bits(0, 12), word.adds_offset())))
}

/// Where `ldm` and `stm` find their words, seen from the base register.
#[derive(Clone, Copy)]
pub enum BlockMode {
    IncrementAfter,
    IncrementBefore,
    DecrementAfter,
    DecrementBefore,
}

/// `ldm` and `stm`, `push` and `pop`. The lowest register goes to the lowest address.
pub struct Block {
    pub base: u8,
    pub registers: u32,
    pub mode: BlockMode,
    pub loads: bool,
    pub writes_back: bool,
}

impl Block {
    /// As both instruction sets lay it out in 32 bits.
    pub fn of(word: Word) -> Self {
        let mode = match (word.adds_offset(), word.is_pre_indexed()) {
            (true, false) => BlockMode::IncrementAfter,
            (true, true) => BlockMode::IncrementBefore,
            (false, false) => BlockMode::DecrementAfter,
            (false, true) => BlockMode::DecrementBefore,
        };
        Self { base: word.rn(), registers: word.bits(0, 16), mode, loads: word.loads(), writes_back: word.writes_back() }
    }

    pub fn effects(self, insn: Insn) -> Insn {
        let Self { base, registers, mode, loads, writes_back } = self;
        let size = 4 * registers.count_ones() as i16;
        let (lowest, moved) = match mode {
            BlockMode::IncrementAfter => (0, size),
            BlockMode::IncrementBefore => (4, size),
            BlockMode::DecrementAfter => (4 - size, -size),
            BlockMode::DecrementBefore => (-size, -size),
        };
        let is_loaded = |register: u8| loads && registers >> register & 1 == 1;
        let mut insn =
            if loads { insn.load_multiple(registers, base, lowest) } else { insn.store_multiple(registers, base, lowest) };
        if writes_back && !is_loaded(base) {
            insn = insn.add(base, base, moved.into());
        }
        if is_loaded(PC) { insn.flow(jump_by_load(base)) } else { insn }
    }
}

/// Floating-point and other coprocessor instructions, of which `vpush` and `vpop` move sp.
pub fn coprocessor(word: Word) -> Insn {
    /// `mcrr` and `mrrc`, in bits 21 to 25.
    const TWO_REGISTERS: u32 = 0b00010;
    let (insn, is_load_or_store) = (Insn::new(4), !word.flag(25));
    if word.bits(21, 5) == TWO_REGISTERS {
        if word.loads() { write(write(insn, word.rt()), word.rn()) } else { insn }
    } else if is_load_or_store {
        Indexing::of(word, 4 * word.bits(0, 8)).write_back(insn)
    } else if word.flag(4) && word.loads() {
        // `mrc`, and `vmov` to a general register.
        write(insn, word.rt())
    } else {
        insn
    }
}

/// `vld1` to `vst4`, which write their base back unless rm is 15.
pub fn vector_load_or_store(word: Word) -> Insn {
    if word.rm() == PC { Insn::new(4) } else { write(Insn::new(4), word.rn()) }
}
