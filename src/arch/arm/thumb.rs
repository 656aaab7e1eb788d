//! The 16-bit Thumb instructions. Addresses here have bit 0 set.

use super::regs::{LR, PC, SP};
use super::thumb_wide;
use super::transfer::{Indexing, block, jump_by_register};
use crate::ByteOrder::Little;
use crate::code::{Code, Flow, Insn, bits, displaced, signed};

const PLAIN: Insn = Insn::new(2);

pub fn half_at(code: &Code<'_>, address: u64) -> Option<u32> {
    Little.u16(code.region.from(address & !1), 0).map(u32::from)
}

fn is_wide(half: u32) -> bool {
    half >> 11 >= 0b11101
}

pub fn decode(code: &Code<'_>, address: u64) -> Option<Insn> {
    let half = half_at(code, address)?;
    if is_wide(half) {
        return Some(thumb_wide::decode(code, half << 16 | half_at(code, address.wrapping_add(2))?, address));
    }
    let (rd, rn, rm, high) = (half as u8 & 7, bits(half, 3, 3) as u8, bits(half, 6, 3) as u8, bits(half, 8, 3) as u8);
    let (byte, loads) = (half & 0xff, bits(half, 11, 1) == 1);
    let (ahead, aligned) = (address.wrapping_add(4), address.wrapping_add(4) & !3);
    Some(match half >> 8 {
        0x00..=0x07 if bits(half, 6, 5) == 0 => PLAIN.add(rd, rn, 0),
        0x00..=0x07 => PLAIN.shift(rd, rn, bits(half, 6, 5) as u8),
        0x18..=0x1b => PLAIN.combine(rd, rn, rm, bits(half, 9, 1) == 1),
        0x1c | 0x1d => PLAIN.add(rd, rn, rm.into()),
        0x1e | 0x1f => PLAIN.add(rd, rn, -i32::from(rm)),
        0x20..=0x27 => PLAIN.constant(high, byte as i32),
        0x30..=0x37 => PLAIN.add(high, high, byte as i32),
        0x38..=0x3f => PLAIN.add(high, high, -(byte as i32)),
        0x42 if bits(half, 6, 2) != 1 => PLAIN,
        0x44 | 0x46 | 0x47 => with_high_registers(half, aligned),
        // Old Thumb code takes the size of a large frame from a literal.
        0x48..=0x4f => {
            let literal = aligned.wrapping_add(4 * u64::from(byte));
            PLAIN.constant(high, code.u32(literal)? as i32).flow(Flow::Literal(literal))
        }
        0x60..=0x6f => Indexing::offset(rn, 4 * bits(half, 6, 5)).words(PLAIN, &[rd], loads),
        0x90..=0x9f => Indexing::offset(SP, 4 * byte).words(PLAIN, &[high], loads),
        0x08..=0x17 | 0x40..=0x43 | 0x56..=0x5f | 0x78..=0x7f | 0x88..=0x8f | 0xb2 | 0xba => PLAIN.clobber(rd),
        0xa0..=0xa7 => PLAIN.clobber(high),
        0xa8..=0xaf => PLAIN.add(high, SP, 4 * byte as i32),
        0xb0 => PLAIN.add(SP, SP, (byte & 0x7f) as i32 * if byte < 0x80 { 4 } else { -4 }),
        0xb1 | 0xb3 | 0xb9 | 0xbb => {
            PLAIN.flow(Flow::Branch(displaced(ahead, (bits(half, 9, 1) << 6 | bits(half, 3, 5) << 1) as i32)))
        }
        0xb4 | 0xb5 => block(PLAIN, SP, byte | bits(half, 8, 1) << LR, false, Indexing::new(SP, 1, true, false, true)),
        0xbc | 0xbd => block(PLAIN, SP, byte | bits(half, 8, 1) << PC, true, Indexing::new(SP, 1, false, true, true)),
        0xbe | 0xde => PLAIN.flow(Flow::Trap),
        0xbf if half & 15 != 0 => if_then(code, address, half)?,
        0xc0..=0xcf => block(PLAIN, high, byte, loads, Indexing::new(high, 1, false, true, true)),
        0xdf => PLAIN.clobber(0).flow(Flow::Syscall),
        0xd0..=0xdd => PLAIN.flow(Flow::Branch(displaced(ahead, 2 * signed(half, 8)))),
        0xe0..=0xe7 => PLAIN.flow(Flow::Jump(displaced(ahead, 2 * signed(half, 11)))),
        _ => PLAIN,
    })
}

fn with_high_registers(half: u32, aligned_pc: u64) -> Insn {
    let (rd, rm) = ((bits(half, 7, 1) << 3 | half & 7) as u8, bits(half, 3, 4) as u8);
    match half >> 8 {
        0x47 if rd >= 8 => PLAIN.flow(Flow::Call(None)),
        0x47 if rm == PC => PLAIN.flow(Flow::Jump(aligned_pc)),
        0x47 => jump_by_register(PLAIN, rm),
        0x46 if rd == PC => jump_by_register(PLAIN, rm),
        _ if rd == PC => PLAIN.flow(Flow::Indirect),
        _ if rm == PC => PLAIN.clobber(rd),
        0x46 => PLAIN.add(rd, rm, 0),
        _ => PLAIN.combine(rd, rd, rm, false),
    }
}

/// An `it` block either runs or is skipped, as far as frames go.
fn if_then(code: &Code<'_>, address: u64, half: u32) -> Option<Insn> {
    let mut insn = PLAIN;
    insn.skip = 2;
    for _ in half.trailing_zeros()..4 {
        insn.skip += if is_wide(half_at(code, address.wrapping_add(insn.skip.into()))?) { 4 } else { 2 };
    }
    Some(insn)
}
