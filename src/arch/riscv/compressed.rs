//! The 16-bit instructions: the C extension, Zcb, Zcmp and Zcmt.

use super::ZCMP;
use super::insn::jump_by_register;
use super::regs::{RA, S0, SP};
use crate::code::{Code, Effect, Flow, Insn, bits, displaced, signed};

/// Gathers an immediate whose bits are scattered. `places` gives the place of each bit from bit 12 downward.
fn gather(half: u32, places: &[i8]) -> u32 {
    let placed = places.iter().zip((0..=12).rev()).filter(|(place, _)| **place >= 0);
    placed.fold(0, |value, (place, bit)| value | bits(half, bit, 1) << place)
}

pub fn decode(code: &Code<'_>, address: u64, half: u32) -> Option<Insn> {
    let (rd, rs2) = (bits(half, 7, 5) as u8, bits(half, 2, 5) as u8);
    let (short_rd, short_rs1) = (8 + (rs2 & 7), 8 + (rd & 7));
    let small = signed(bits(half, 12, 1) << 5 | u32::from(rs2), 6);
    let far = || displaced(address, signed(gather(half, &[11, 4, 9, 8, 10, 6, 7, 3, 2, 1, 5]), 12));
    let (wide, insn) = (code.is_64_bit(), Insn::new(2));
    Some(match (half & 3, half >> 13) {
        (0, 0) if half == 0 => insn.flow(Flow::Trap),
        (0, 0) => insn.add(short_rd, SP, gather(half, &[5, 4, 9, 8, 7, 6, 2, 3]) as i32),
        (0, 2) => insn.clobber(short_rd),
        (0, 3) if wide => insn.clobber(short_rd),
        (0, 4) if bits(half, 11, 2) == 0 => insn.clobber(short_rd),

        (1, 0) => insn.add(rd, rd, small),
        (1, 1) if wide => insn.add(rd, rd, small),
        (1, 1) => insn.flow(Flow::Call(Some(far()))),
        (1, 2) => insn.constant(rd, small),
        (1, 3) if rd == SP => insn.add(SP, SP, signed(gather(half, &[9, -1, -1, -1, -1, -1, 4, 6, 8, 7, 5]), 10)),
        // The may-be-operations, which the shadow stack uses, write nothing.
        (1, 3) if small == 0 => insn,
        (1, 3) => insn.constant(rd, small << 12),
        (1, 4) => insn.clobber(short_rs1),
        (1, 5) => insn.flow(Flow::Jump(far())),
        (1, _) => {
            let offset = gather(half, &[8, 4, 3, -1, -1, -1, 7, 6, 2, 1, 5]);
            insn.flow(Flow::Branch(displaced(address, signed(offset, 9))))
        }

        (2, 0) => insn.shift(rd, rd, small as u8 & 63),
        (2, 2) if wide => insn.clobber(rd),
        (2, 2) => insn.load(rd, SP, gather(half, &[5, -1, -1, -1, -1, -1, 4, 3, 2, 7, 6]) as i32),
        (2, 3) if wide => insn.load(rd, SP, gather(half, &[5, -1, -1, -1, -1, -1, 4, 3, 8, 7, 6]) as i32),
        (2, 4) => match (bits(half, 12, 1), rd, rs2) {
            (_, 0, 0) => insn.flow(Flow::Trap),
            (link, _, 0) => jump_by_register(insn, link as u8, rd),
            (0, _, _) => insn.add(rd, rs2, 0),
            _ => insn.combine(rd, rd, rs2, false),
        },
        (2, 5) if code.target.variant & ZCMP != 0 => return push_or_pop(half, code.target.arch.word.into()),
        (2, 6) if !wide => insn.store(rs2, SP, gather(half, &[5, 4, 3, 2, 7, 6]) as i32),
        (2, 7) if wide => insn.store(rs2, SP, gather(half, &[5, 4, 3, 8, 7, 6]) as i32),
        _ => insn,
    })
}

/// Zcmp saves ra lowest and the s registers above it, against the top of the frame.
fn push_or_pop(half: u32, word: i32) -> Option<Insn> {
    let insn = Insn::new(2);
    let count = match bits(half, 4, 4) as i32 {
        15 => 13,
        list => list - 3,
    };
    let saved = count * word;
    let frame = ((saved + 15) & !15) + 16 * bits(half, 2, 2) as i32;
    let pop = || {
        let popped = if count > 1 { insn.load(S0, SP, frame - saved + word) } else { insn };
        popped.load(RA, SP, frame - saved).add(SP, SP, frame)
    };
    let s_register = |number: u32| if number < 2 { 0x100 << number } else { 0x1_0000 << number };
    Some(match bits(half, 8, 5) {
        0..=3 if bits(half, 2, 8) < 32 => insn.flow(Flow::Indirect),
        0..=3 => insn.flow(Flow::Call(None)),
        12..=15 if bits(half, 5, 2) == 1 => {
            insn.with(Effect::Clobber(s_register(bits(half, 7, 3)) | s_register(bits(half, 2, 3))))
        }
        12..=15 => insn.with(Effect::Clobber(0xc00)),
        _ if count < 1 => return None,
        0x18 => {
            let pushed = if count > 1 { insn.store(S0, SP, word - saved) } else { insn };
            pushed.store(RA, SP, -saved).add(SP, SP, -frame)
        }
        0x1a => pop(),
        0x1c | 0x1e => pop().flow(Flow::Return(RA)),
        _ => return None,
    })
}
