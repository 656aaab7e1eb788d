//! The encodings that release 6 changed: mostly compact branches, which have no delay slot.

use super::insn::{PLAIN, branch_target, jump_by_register};
use crate::code::{Flow, Insn, bits, signed};

/// `None` if the word means what it did before.
pub fn decode(word: u32, address: u64) -> Option<Insn> {
    let (rs, rt) = (bits(word, 21, 5) as u8, bits(word, 16, 5) as u8);
    let target = |count| branch_target(word, address, count);
    Some(PLAIN.flow(match word >> 26 {
        6 | 7 if rt == 0 => return None,
        6 | 7 if rs == 0 || rs == rt => Flow::Call(Some(target(16))),
        8 | 24 if rs == 0 && rt != 0 => Flow::Call(Some(target(16))),
        6 | 7 | 8 | 22 | 23 | 24 => Flow::Branch(target(16)),
        50 => Flow::Jump(target(26)),
        58 => Flow::Call(Some(target(26))),
        54 if rs == 0 => jump_by_register(rt),
        62 if rs == 0 => Flow::Call(None),
        54 | 62 => Flow::Branch(target(21)),
        15 if rs != 0 => return Some(PLAIN.add(rt, rs, signed(word, 16) << 16)),
        29 => return Some(PLAIN.clobber(rt)),
        59 => return Some(PLAIN.clobber(rs)),
        _ => return None,
    }))
}
