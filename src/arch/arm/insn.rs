//! The ARM instruction set, and the choice between it and Thumb.

use super::regs::{LR, PC, SP};
use super::thumb;
use super::transfer::{Indexing, coprocessor, jump_by_register, literal, wide_block, write};
use crate::ByteOrder::Little;
use crate::code::{Code, Effect, Flow, Insn, bits, displaced, signed};

const PLAIN: Insn = Insn::new(4);
const ALWAYS: u32 = 14;
const MOV_LR_PC: u32 = 0x01a0_e00f;
/// `bx pc` and a `nop` or, in newer linkers, a `b`, by which Thumb callers enter an ARM PLT stub.
const THUMB_PREFIXES: [u32; 2] = [0x46c0_4778, 0xe7fd_4778];

fn word_at(code: &Code<'_>, address: u64) -> Option<u32> {
    Little.u32(code.region.from(address), 0)
}

pub fn decode(code: &Code<'_>, address: u64) -> Option<Insn> {
    if address & 1 == 1 {
        return thumb::decode(code, address);
    }
    let word = word_at(code, address).filter(|_| address & 3 == 0)?;
    let condition = word >> 28;
    if condition == 15 {
        return Some(unconditional(word, address));
    }
    let mut insn = operation(word, address);
    // Before `blx`, an indirect call was `mov lr, pc` and a jump. clang still calls so what does not return.
    let links = || word_at(code, address.wrapping_sub(4)) == Some(condition << 28 | MOV_LR_PC);
    match insn.flow {
        Flow::Indirect | Flow::TailCall | Flow::Return(_) if links() => insn = PLAIN.flow(Flow::Call(None)),
        Flow::Jump(target) if links() => insn = PLAIN.flow(Flow::Call(Some(target))),
        _ => {}
    }
    Some(if condition == ALWAYS { insn } else { conditional(code, address, condition, insn) })
}

/// Instructions that change a frame come in runs under one condition, such as `popeq {r4, lr}; beq tail`.
fn conditional(code: &Code<'_>, address: u64, condition: u32, mut insn: Insn) -> Insn {
    let written = insn.written();
    let earlier =
        (1..4).map_while(|back| word_at(code, address.wrapping_sub(4 * back)).filter(|word| word >> 28 == condition));
    match insn.flow {
        // The path that skips the run has left at its start.
        _ if earlier
            .map(|word| operation(word, address))
            .any(|it| it.flow == Flow::Next && it.written() >> SP & 1 == 1) =>
        {
            insn
        }
        Flow::Jump(target) => PLAIN.flow(Flow::Branch(target)),
        flow @ (Flow::Next | Flow::Literal(_)) if written >> SP & 1 == 0 => {
            PLAIN.with(Effect::Clobber(written as u32)).flow(flow)
        }
        flow => {
            let shares = |index: &u8| {
                word_at(code, address.wrapping_add(4 * u64::from(*index))).is_some_and(|word| word >> 28 == condition)
            };
            insn.skip = 4 * if flow == Flow::Next { (1..8).find(|index| !shares(index)).unwrap_or(8) } else { 1 };
            insn
        }
    }
}

fn branch_target(word: u32, address: u64) -> u64 {
    displaced(address.wrapping_add(8), signed(word, 24) * 4)
}

fn unconditional(word: u32, address: u64) -> Insn {
    match bits(word, 24, 4) {
        10 | 11 => PLAIN.flow(Flow::Call(Some(branch_target(word, address) | u64::from(bits(word, 24, 1) << 1 | 1)))),
        4 if bits(word, 20, 1) == 0 && bits(word, 0, 4) != 15 => write(PLAIN, bits(word, 16, 4) as u8),
        _ => PLAIN,
    }
}

fn operation(word: u32, address: u64) -> Insn {
    let (rn, rd, flag) = (bits(word, 16, 4) as u8, bits(word, 12, 4) as u8, |bit| bits(word, bit, 1) == 1);
    let indexing = |offset| Indexing::new(rn, offset, flag(24), flag(23), flag(21) || !flag(24));
    let by_register = |insn: Insn| if indexing(0).write_back { insn.clobber(rn) } else { insn };
    match bits(word, 25, 3) {
        // Multiplications and exclusive accesses.
        0 if bits(word, 4, 4) == 9 && flag(24) => write(PLAIN, rd),
        0 if bits(word, 4, 4) == 9 => if flag(23) { PLAIN.clobber(rd) } else { PLAIN }.clobber(rn),
        // Halfwords and doublewords.
        0 if flag(7) && flag(4) => {
            let (double, indexing) = (!flag(20) && flag(6), indexing(bits(word, 8, 4) << 4 | word & 15));
            let loaded = match (flag(20), double && !flag(5)) {
                (true, _) => write(PLAIN, rd),
                (_, true) => write(write(PLAIN, rd), rd | 1),
                _ => PLAIN,
            };
            match (flag(22), double) {
                (true, true) => indexing.words(PLAIN, &[rd, rd | 1], !flag(5)),
                (true, false) => indexing.finish(loaded),
                (false, _) => by_register(loaded),
            }
        }
        0 | 1 => arithmetic(word),
        2 if flag(22) => indexing(word & 0xfff).finish(if flag(20) { write(PLAIN, rd) } else { PLAIN }),
        2 if rn == PC && rd != PC && flag(20) => literal(PLAIN, word, address.wrapping_add(8)),
        2 => indexing(word & 0xfff).words(PLAIN, &[rd], flag(20)),
        3 if word & 0x0ff0_00f0 == 0x07f0_00f0 => PLAIN.flow(Flow::Trap),
        3 if flag(4) => write(PLAIN, if bits(word, 23, 2) == 2 { rn } else { rd }),
        3 if flag(20) && rd == PC => PLAIN.flow(Flow::Indirect),
        3 => by_register(if flag(20) { PLAIN.clobber(rd) } else { PLAIN }),
        4 => wide_block(PLAIN, word),
        5 if flag(24) => PLAIN.flow(Flow::Call(Some(branch_target(word, address)))),
        5 => PLAIN.flow(Flow::Jump(branch_target(word, address))),
        7 if flag(24) => PLAIN.clobber(0).flow(Flow::Syscall),
        _ => coprocessor(PLAIN, word),
    }
}

fn rotated(word: u32) -> u32 {
    (word & 0xff).rotate_right(2 * bits(word, 8, 4))
}

fn arithmetic(word: u32) -> Insn {
    let (rn, rd, rm) = (bits(word, 16, 4) as u8, bits(word, 12, 4) as u8, bits(word, 0, 4) as u8);
    let (opcode, immediate, unshifted) = (bits(word, 21, 4), bits(word, 25, 1) == 1, word & 0x0200_0ff0 == 0);
    let (value, half) = (rotated(word) as i32, u32::from(rn) << 12 | word & 0xfff);
    match opcode {
        8..=11 if bits(word, 20, 1) == 1 => PLAIN,
        8 if immediate => PLAIN.constant(rd, half as i32),
        10 if immediate => PLAIN.insert_half(rd, half, 16),
        9 if word & 0x0fff_fff0 == 0x012f_ff10 => jump_by_register(PLAIN, rm),
        9 if word & 0x0fff_fff0 == 0x012f_ff30 => PLAIN.flow(Flow::Call(None)),
        9 if word & 0x0ff0_00f0 == 0x0120_0070 => PLAIN.flow(Flow::Trap),
        8..=11 if !immediate && bits(word, 7, 1) == 1 => write(PLAIN, rn),
        8..=11 => write(PLAIN, rd),
        13 if rd == PC && unshifted && rm == LR => jump_by_register(PLAIN, LR),
        _ if rd == PC => PLAIN.flow(Flow::Indirect),
        2 | 4 if immediate && rn != PC => PLAIN.add(rd, rn, if opcode == 4 { value } else { value.wrapping_neg() }),
        2 | 4 if unshifted && rn != PC && rm != PC => PLAIN.combine(rd, rn, rm, opcode == 2),
        13 | 15 if immediate => PLAIN.constant(rd, if opcode == 13 { value } else { !value }),
        13 if unshifted && rm != PC => PLAIN.add(rd, rm, 0),
        _ => PLAIN.clobber(rd),
    }
}

/// Samples lack the status register. Most ARM instructions have the condition "always"; few Thumb pairs look so.
/// The words nearest to the pc weigh most, since a neighbouring function may use the other set.
pub fn guess_mode(code: &Code<'_>, address: u64) -> u64 {
    const REACH: i32 = 12;
    let evidence_for_arm = |word: u32| match word >> 24 {
        _ if word == 0 => 0,
        0xe0..=0xef => 2,
        // Vector instructions, preloads and short conditional branches.
        0xf2..=0xf5 => 1,
        top if top & 15 == 10 && matches!(bits(word, 16, 8), 0 | 0xff) => 2,
        // The common conditions, and then those that ARM code seldom has.
        0x00..=0x3f | 0xa0..=0xaf | 0xc0..=0xcf => -1,
        _ => -3,
    };
    let votes = (-REACH..=REACH).filter_map(|index| {
        word_at(code, displaced(address, 4 * index)).map(|word| evidence_for_arm(word) * (REACH + 1 - index.abs()))
    });
    u64::from(address & 2 != 0 || votes.sum::<i32>() < 0)
}

/// `add ip, pc, #a; add ip, ip, #b; ldr pc, [ip, #c]!`, or lld's long form with the offset in a literal.
pub fn got_slot(code: &Code<'_>, address: u64) -> Option<u64> {
    let start = (address & !1).wrapping_add(if THUMB_PREFIXES.contains(&word_at(code, address & !1)?) { 4 } else { 0 });
    let word = |index: u64| word_at(code, start.wrapping_add(4 * index));
    if (word(0)?, word(1)?) == (0xe59f_c004, 0xe08c_c00f) {
        return Some(start.wrapping_add(12).wrapping_add(word(3)?.into()));
    }
    let mut slot = start.wrapping_add(8);
    for index in 0..4 {
        let word = word(index)?;
        match (index, word >> 12) {
            (0, 0xe28fc) | (1.., 0xe28cc) => slot = slot.wrapping_add(rotated(word).into()),
            (1.., 0xe5bcf) => return Some(slot.wrapping_add((word & 0xfff).into())),
            _ => return None,
        }
    }
    None
}
