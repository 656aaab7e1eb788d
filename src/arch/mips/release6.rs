//! The encodings that release 6 changed: mostly compact branches, which have no delay slot.

use super::encoding::{Word, opcode};
use super::insn::{plain, jump_by_register};
use super::regs::ZERO;
use crate::descriptor::{Flow, Insn};

// Each `POP` holds several branches, which differ in how rs and rt compare.
const POP06: u32 = opcode::BLEZ;
const POP07: u32 = opcode::BGTZ;
const POP10: u32 = opcode::ADDI;
const AUI: u32 = opcode::LUI;
const POP26: u32 = opcode::BLEZL;
const POP27: u32 = opcode::BGTZL;
const POP30: u32 = opcode::DADDI;
const DAUI: u32 = opcode::JALX;
const BC: u32 = opcode::LWC2;
const POP66: u32 = opcode::LDC2;
const BALC: u32 = opcode::SWC2;
const POP76: u32 = opcode::SDC2;

/// `None` if the word means what it did before.
pub fn decode(word: Word, address: u64) -> Option<Insn> {
    let (rs, rt) = (word.rs(), word.rt());
    let target = |width| word.branch_target(address, width);
    Some(plain().flow(match word.opcode() {
        // `blez` and `bgtz`.
        POP06 | POP07 if rt == ZERO => return None,
        // `blezalc`, `bgezalc`, `bgtzalc` and `bltzalc`.
        POP06 | POP07 if rs == ZERO || rs == rt => Flow::Call(Some(target(16))),
        // `beqzalc` and `bnezalc`.
        POP10 | POP30 if rs == ZERO && rt != ZERO => Flow::Call(Some(target(16))),
        POP06 | POP07 | POP10 | POP26 | POP27 | POP30 => Flow::Branch(target(16)),
        BC => Flow::Jump(target(26)),
        BALC => Flow::Call(Some(target(26))),
        // `jic` and `jialc`.
        POP66 if rs == ZERO => jump_by_register(rt),
        POP76 if rs == ZERO => Flow::Call(None),
        // `beqzc` and `bnezc`.
        POP66 | POP76 => Flow::Branch(target(21)),
        AUI if rs != ZERO => return Some(plain().add(rt, rs, word.immediate() << 16)),
        DAUI => return Some(plain().clobber(rt)),
        opcode::PCREL => return Some(plain().clobber(rs)),
        _ => return None,
    }))
}
