//! The loads, stores and jumps that ARM and Thumb code share.

use super::regs::{FP, IP, LR, PC, R7, SP};
use crate::code::{Effect, Flow, Insn, bits, displaced};

/// How an instruction forms its address from a base register and a constant.
#[derive(Clone, Copy)]
pub struct Indexing {
    pub base: u8,
    pub offset: i32,
    /// The offset applies before the access.
    pub before: bool,
    pub write_back: bool,
}

impl Indexing {
    pub fn offset(base: u8, offset: u32) -> Self {
        Self { base, offset: offset as i32, before: true, write_back: false }
    }

    pub fn new(base: u8, offset: u32, before: bool, up: bool, write_back: bool) -> Self {
        Self { base, offset: if up { offset as i32 } else { -(offset as i32) }, before, write_back }
    }

    pub fn finish(self, insn: Insn) -> Insn {
        if self.write_back { insn.add(self.base, self.base, self.offset) } else { insn }
    }

    /// Transfers whole registers to or from consecutive words.
    pub fn words(self, insn: Insn, registers: &[u8], loads: bool) -> Insn {
        let offsets = (if self.before { self.offset } else { 0 }..).step_by(4);
        let insn = registers.iter().zip(offsets).fold(insn, |insn, (&register, offset)| match loads {
            true => insn.load(register, self.base, offset),
            false => insn.store(register, self.base, offset),
        });
        self.finish(if loads && registers == [PC] { loaded_pc(insn, self.base) } else { insn })
    }
}

fn loaded_pc(insn: Insn, base: u8) -> Insn {
    insn.flow(match base {
        SP | FP => Flow::Return(PC),
        IP => Flow::TailCall,
        _ => Flow::Indirect,
    })
}

pub fn jump_by_register(insn: Insn, register: u8) -> Insn {
    insn.flow(if register == LR { Flow::Return(LR) } else { Flow::Indirect })
}

/// A write whose value we do not follow. Most encodings put 15 where they write no register.
pub fn write(insn: Insn, register: u8) -> Insn {
    if register == PC { insn } else { insn.clobber(register) }
}

/// `ldr` from the pc and an offset, as both instruction sets lay it out in 32 bits.
pub fn literal(insn: Insn, word: u32, pc: u64) -> Insn {
    let offset = Indexing::new(PC, word & 0xfff, true, bits(word, 23, 1) == 1, false).offset;
    insn.clobber(bits(word, 12, 4) as u8).flow(Flow::Literal(displaced(pc, offset)))
}

/// `ldm` and `stm`, `push` and `pop`. The lowest register goes to the lowest address.
pub fn block(insn: Insn, base: u8, list: u32, loads: bool, mode: Indexing) -> Insn {
    let size = 4 * list.count_ones() as i32;
    let (lowest, moved) = match (mode.offset >= 0, mode.before) {
        (true, before) => (4 * i32::from(before), size),
        (false, before) => (4 * i32::from(!before) - size, -size),
    };
    // Only these can hold part of a frame. The base goes last, since loading it moves the others' slots.
    let followed = [R7, FP, if loads { SP } else { IP }, LR, PC];
    let listed = followed.iter().filter(|&&register| list >> register & 1 == 1 && (loads || register != PC));
    let mut insn =
        listed.clone().filter(|&&r| r != base).chain(listed.filter(|&&r| r == base)).fold(insn, |insn, &r| {
            let offset = lowest + 4 * (list & ((1 << r) - 1)).count_ones() as i32;
            if loads { insn.load(r, base, offset) } else { insn.store(r, base, offset) }
        });
    if loads {
        insn = insn.with(Effect::Clobber(followed.iter().fold(list, |rest, register| rest & !(1 << register))));
    }
    if mode.write_back && !(loads && list >> base & 1 == 1) {
        insn = insn.add(base, base, moved);
    }
    if loads && list >> PC & 1 == 1 { loaded_pc(insn, base) } else { insn }
}

/// Block transfers as both instruction sets lay them out in 32 bits.
pub fn wide_block(insn: Insn, word: u32) -> Insn {
    let (base, flag) = (bits(word, 16, 4) as u8, |bit| bits(word, bit, 1) == 1);
    block(insn, base, word & 0xffff, flag(20), Indexing::new(base, 1, flag(24), flag(23), flag(21)))
}

/// Floating-point and other coprocessor instructions, of which `vpush` and `vpop` move sp.
pub fn coprocessor(insn: Insn, word: u32) -> Insn {
    let (rn, rt, flag) = (bits(word, 16, 4) as u8, bits(word, 12, 4) as u8, |bit| bits(word, bit, 1) == 1);
    match bits(word, 21, 5) {
        0b00010 if flag(20) => write(write(insn, rt), rn),
        0..=0b01111 => Indexing::new(rn, 4 * bits(word, 0, 8), true, flag(23), flag(21)).finish(insn),
        _ if flag(4) && flag(20) => write(insn, rt),
        _ => insn,
    }
}
