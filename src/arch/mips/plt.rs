//! How calls reach functions in other files.

use super::encoding::{Word, opcode};
use super::insn::{word_at, words_before};
use super::regs::{T7, T9};
use super::{MICROMIPS, micromips, mips16};
use crate::descriptor::{Code, displaced};

/// gp points this far into the GOT.
const GP_IN_GOT: i32 = 0x7ff0;
/// A call's target is loaded at most this many instructions before it.
const LOAD_TO_CALL: u64 = 16;

fn loads_t9(word: &Word) -> bool {
    matches!(word.opcode(), opcode::LW | opcode::LD) && word.rt() == T9
}

pub fn got_slot(code: &Code<'_>, address: u64) -> Option<u64> {
    let compressed = if code.target.variant & MICROMIPS != 0 { micromips::got_slot } else { mips16::got_slot };
    standard_got_slot(code, address).or_else(|| compressed(code, address))
}

/// `lui t7,high; lw t9,low(t7)`
fn standard_got_slot(code: &Code<'_>, address: u64) -> Option<u64> {
    let high = word_at(code, address).filter(|word| (word.opcode(), word.rs(), word.rt()) == (opcode::LUI, 0, T7))?;
    let load = word_at(code, address.wrapping_add(4)).filter(|word| loads_t9(word) && word.rs() == T7)?;
    Some(displaced(displaced(0, high.immediate() << 16), load.immediate()))
}

/// `lw t9,offset(gp)`, or `ld`, shortly before a call. Compilers may keep gp's value in any register.
pub fn offset_of_callee(code: &Code<'_>, call: u64) -> Option<i32> {
    let offset = match call & 1 {
        0 => words_before(code, call, LOAD_TO_CALL).find(loads_t9)?.immediate(),
        _ if code.target.variant & MICROMIPS != 0 => micromips::offset_of_callee(code, call)?,
        _ => mips16::offset_of_callee(code, call)?,
    };
    Some(GP_IN_GOT + offset)
}
