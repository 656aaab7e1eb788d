//! How calls reach functions in other files.

use super::encoding::{Word, half_at, word_at};
use super::insn::PC_AHEAD;
use super::mode::BX_PC;
use crate::descriptor::Code;

// Instructions without their 12-bit immediates.
const ADD_IP_PC: u32 = 0xe28fc;
const ADD_IP_IP: u32 = 0xe28cc;
const LDR_PC_IP_WRITING_BACK: u32 = 0xe5bcf;

/// lld's stub for a distant GOT: `ldr ip, [pc, #4]; add ip, ip, pc; ldr pc, [ip]; .word offset`.
const LONG_FORM: (Word, Word) = (Word(0xe59f_c004), Word(0xe08c_c00f));
const LONGEST_STUB: u64 = 4;

/// `add ip, pc, #a; add ip, ip, #b; ldr pc, [ip, #c]!`. For Thumb callers, `bx pc` and a filler may come first.
pub fn got_slot(code: &Code<'_>, address: u64) -> Option<u64> {
    let start = (address & !1).wrapping_add(if half_at(code, address)? == BX_PC { 4 } else { 0 });
    let word = |index: u64| word_at(code, start.wrapping_add(4 * index));
    if (word(0)?, word(1)?) == LONG_FORM {
        return Some(start.wrapping_add(4 + PC_AHEAD).wrapping_add(code.u32(start.wrapping_add(12))?.into()));
    }
    let mut slot = start.wrapping_add(PC_AHEAD);
    for index in 0..LONGEST_STUB {
        let word = word(index)?;
        match (index, word.0 >> 12) {
            (0, ADD_IP_PC) | (1.., ADD_IP_IP) => slot = slot.wrapping_add(word.rotated_immediate().into()),
            (1.., LDR_PC_IP_WRITING_BACK) => return Some(slot.wrapping_add(word.bits(0, 12).into())),
            _ => return None,
        }
    }
    None
}
