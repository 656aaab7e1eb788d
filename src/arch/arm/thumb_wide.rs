//! The 32-bit Thumb-2 instructions, with the first halfword in the high bits.

use super::regs::PC;
use super::thumb::half_at;
use super::transfer::{Indexing, coprocessor, literal, wide_block, write};
use crate::code::{Code, Flow, Insn, bits, displaced, signed};

const PLAIN: Insn = Insn::new(4);
const MOVE: u32 = 2;
const MOVE_NOT: u32 = 3;
const ADD: u32 = 8;
const SUBTRACT: u32 = 13;

pub fn decode(code: &Code<'_>, word: u32, address: u64) -> Insn {
    let (rn, rt, rd) = (bits(word, 16, 4) as u8, bits(word, 12, 4) as u8, bits(word, 8, 4) as u8);
    let (opcode, flag) = (bits(word, 21, 4), |bit| bits(word, bit, 1) == 1);
    match word >> 24 {
        0xe8 | 0xe9 if !flag(22) => wide_block(PLAIN, word),
        0xe8 | 0xe9 if flag(24) || flag(21) => {
            Indexing::new(rn, 4 * (word & 0xff), flag(24), flag(23), flag(21)).words(PLAIN, &[rt, rd], flag(20))
        }
        0xe8 if word & 0x00f0_ffe0 == 0x00d0_f000 => {
            let entries = table_length(code, address, word & 15).filter(|_| rn == PC);
            PLAIN.flow(
                entries
                    .map_or(Flow::Indirect, |entries| Flow::InlineTable { entry_size: 1 + u8::from(flag(4)), entries }),
            )
        }
        0xe8 if flag(20) => write(write(PLAIN, rt), rd),
        0xe8 => write(PLAIN, if flag(23) { word as u8 & 15 } else { rd }),
        0xea | 0xeb => match (opcode, word & 0x70f0 == 0 && rd != PC) {
            (MOVE, true) if rn == PC => PLAIN.add(rd, word as u8 & 15, 0),
            (ADD | SUBTRACT, true) => PLAIN.combine(rd, rn, word as u8 & 15, opcode == SUBTRACT),
            _ => write(PLAIN, rd),
        },
        0xec..=0xee => coprocessor(PLAIN, word),
        0xf0..=0xf7 if flag(15) => control(word, address),
        0xf0..=0xf7 => with_immediate(word),
        0xf9 if !flag(20) && word & 15 != 15 => write(PLAIN, rn),
        0xf9 if !flag(20) => PLAIN,
        0xf8 if word >> 16 & 0x7f == 0x5f && rt != PC => literal(PLAIN, word, address.wrapping_add(4) & !3),
        0xf8 | 0xf9 => single(word),
        0xfb if flag(23) => write(write(PLAIN, rd), rt),
        0xfa | 0xfb => write(PLAIN, rd),
        _ => PLAIN,
    }
}

/// Only the range check before a table branch says where its table ends: `cmp index, #last; bhi default`.
fn table_length(code: &Code<'_>, address: u64, index: u32) -> Option<u16> {
    let half = |back: u64| half_at(code, address.wrapping_sub(back));
    let branch = if half(2)? >> 8 == 0xd8 { 2 } else { half(4).filter(|half| half & 0xfbc0 == 0xf200).map(|_| 4)? };
    let comparison = half(branch + 2)?;
    let is_short = index < 8 && comparison >> 8 == 0x28 | index;
    let is_wide = comparison >> 8 == 0x0f && half(branch + 4)? == 0xf1b0 | index;
    (is_short || is_wide).then_some((comparison & 0xff) as u16 + 1)
}

fn with_immediate(word: u32) -> Insn {
    let (rn, rd) = (bits(word, 16, 4) as u8, bits(word, 8, 4) as u8);
    let field = bits(word, 26, 1) << 11 | bits(word, 12, 3) << 8 | word & 0xff;
    if rd == PC {
        return PLAIN;
    }
    if bits(word, 25, 1) == 1 {
        return match bits(word, 20, 5) {
            0x00 if rn != PC => PLAIN.add(rd, rn, field as i32),
            0x0a if rn != PC => PLAIN.add(rd, rn, -(field as i32)),
            0x04 => PLAIN.constant(rd, (u32::from(rn) << 12 | field) as i32),
            0x0c => PLAIN.insert_half(rd, u32::from(rn) << 12 | field, 16),
            _ => PLAIN.clobber(rd),
        };
    }
    let value = match field >> 8 {
        0 => field,
        1 => (field & 0xff) * 0x0001_0001,
        2 => (field & 0xff) * 0x0100_0100,
        3 => (field & 0xff) * 0x0101_0101,
        _ => (0x80 | field & 0x7f).rotate_right(field >> 7),
    } as i32;
    match bits(word, 21, 4) {
        ADD => PLAIN.add(rd, rn, value),
        SUBTRACT => PLAIN.add(rd, rn, value.wrapping_neg()),
        MOVE if rn == PC => PLAIN.constant(rd, value),
        MOVE_NOT if rn == PC => PLAIN.constant(rd, !value),
        _ => PLAIN.clobber(rd),
    }
}

fn control(word: u32, address: u64) -> Insn {
    let (sign, j1, j2, low) = (bits(word, 26, 1), bits(word, 13, 1), bits(word, 11, 1), bits(word, 0, 11) << 1);
    let near = sign << 20 | j2 << 19 | j1 << 18 | bits(word, 16, 6) << 12 | low;
    let far = sign << 24 | (1 ^ j1 ^ sign) << 23 | (1 ^ j2 ^ sign) << 22 | bits(word, 16, 10) << 12 | low;
    let (ahead, far) = (address.wrapping_add(4), signed(far, 25));
    PLAIN.flow(match word & 0x5000 {
        0 if word >> 20 == 0xf7f => Flow::Trap,
        0 if word >> 21 == 0xf3e >> 1 => return write(PLAIN, bits(word, 8, 4) as u8),
        0 if bits(word, 23, 3) == 7 => Flow::Next,
        0 => Flow::Branch(displaced(ahead, signed(near, 21))),
        0x1000 => Flow::Jump(displaced(ahead, far)),
        0x4000 => Flow::Call(Some(displaced(ahead & !3, far))),
        _ => Flow::Call(Some(displaced(ahead, far))),
    })
}

fn single(word: u32) -> Insn {
    let (rn, rt, flag) = (bits(word, 16, 4) as u8, bits(word, 12, 4) as u8, |bit| bits(word, bit, 1) == 1);
    let (loads, whole) = (flag(20), bits(word, 21, 2) == 2);
    let indexing = match (rn == PC, flag(23), flag(11)) {
        (false, true, _) => Some(Indexing::offset(rn, word & 0xfff)),
        (false, false, true) => Some(Indexing::new(rn, word & 0xff, flag(10), flag(9), flag(8))),
        _ => None,
    };
    let partial = if loads { write(PLAIN, rt) } else { PLAIN };
    match indexing {
        Some(indexing) if whole => indexing.words(PLAIN, &[rt], loads),
        Some(indexing) => indexing.finish(partial),
        None if loads && whole && rt == PC => PLAIN.flow(Flow::Indirect),
        None => partial,
    }
}
