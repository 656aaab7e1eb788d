//! Whether the code at a sampled pc is ARM or Thumb. The status register says so, but no sample holds it.
//!
//! Each word around the pc is evidence for one or the other. The instruction set changes only between functions, so
//! evidence from beyond a possible end of a function counts for little.

use super::encoding::{Word, condition, half_at, word_at};
use super::thumb::{starts_instruction, top};
use crate::descriptor::Code;

/// The Thumb instruction that switches to ARM code at the next word.
pub const BX_PC: u32 = 0x4778;

/// In words, on each side of the pc.
const REACH: u64 = 8;
/// The most that all the evidence from beyond an instruction can weigh, if a function can't end there.
const LIMIT_IN_FUNCTION: i32 = 30;
/// The same where a function may end. It also holds for all words before the pc, which may be a literal pool.
const LIMIT_AT_END: i32 = 8;

/// By the top byte of a word: log2 of how much more often ARM code has it than Thumb code, cut off at 7.
/// It was counted in Debian 12's glibc for armhf, and in Lua with musl built as ARMv5 and as Thumb-1.
#[rustfmt::skip]
const EVIDENCE_FOR_ARM: [i8; 256] = [
    -5,  0, -1, -2, -5,  1, -7, -4, -2, -7,  3, -7, -7, -6, -7, -7, // 00
    -2,  2,  1,  3,  0,  5, -4, -3, -2, -7,  3, -7, -7, -7, -7, -7, // 10
    -2, -4, -5, -4, -2, -3, -7, -7, -6, -7, -1, -7, -7, -7, -7, -7, // 20
    -6, -2, -4, -3, -6, -3, -7, -7, -4, -7,  0, -7, -7, -6, -6, -7, // 30
    -7, -4, -6, -7, -7, -7, -7, -7, -5, -7, -5, -7, -7, -7, -6, -7, // 40
    -7, -3, -4, -6, -6, -6, -5, -4, -7, -6, -2, -7, -7, -5, -3, -7, // 50
    -7, -7, -7, -7, -7, -7, -7, -7, -7, -7, -7, -7, -7, -7, -7, -7, // 60
    -7, -7, -7, -7, -5, -5, -5, -5, -7, -7, -7, -7, -6, -4, -5, -7, // 70
    -6, -4, -2, -1, -7, -2, -7, -7, -2, -6,  2, -7, -4,  0, -2, -7, // 80
    -3, -2, -3, -3, -4, -2, -7, -4, -5, -7, -1, -7, -7, -7, -7, -7, // 90
    -4,  3,  2,  3, -3,  4, -1, -1, -2, -7,  1, -7, -7, -7, -7, -7, // a0
    -6, -3, -1,  0, -5, -4, -2,  2, -5, -7,  2, -7, -6, -7, -6, -7, // b0
    -3,  1,  3,  3, -4,  3, -2, -3,  2, -2,  4, -6, -4, -5, -4, -5, // c0
    -7, -6, -1, -1, -7, -3, -5,  0, -5, -7,  1, -7, -7, -7, -2, -6, // d0
     4,  7,  7,  7,  2,  7, -6, -1,  1,  1,  4,  3, -1, -1, -7,  4, // e0
    -7, -7, -7, -7, -5, -3, -7, -7, -7, -7, -7, -7, -7, -7, -7, -7, // f0
];

/// Positive for ARM, negative for Thumb.
fn evidence(word: Word) -> i32 {
    const PRELOAD: i32 = 4;
    const CONDITIONAL_COPY: i32 = 2;
    const NEAR_BRANCH: i32 = 3;
    /// Thumb-2's arithmetic with a shifted register starts like an ARM branch that goes megabytes away.
    const FAR_BRANCH: i32 = -1;
    match word {
        _ if is_small_number(word) => 0,
        _ if is_preload(word) => PRELOAD,
        _ if is_floating_point_or_vector(word) => 0,
        _ if is_conditional_copy(word) => CONDITIONAL_COPY,
        _ if is_near_branch(word) => NEAR_BRANCH,
        _ if is_branch(word) && word.condition() == condition::ALWAYS => FAR_BRANCH,
        _ => EVIDENCE_FOR_ARM[word.bits(24, 8) as usize].into(),
    }
}

/// Most literals are sizes or offsets.
fn is_small_number(word: Word) -> bool {
    matches!(word.bits(20, 12), 0 | 0xfff)
}

/// The moves and byte transfers under rare conditions with which hand-written copies end.
fn is_conditional_copy(word: Word) -> bool {
    // Each is a mask and what it leaves.
    const MOV: (u32, u32) = (0x0fef_0010, 0x01a0_0000);
    const BYTE_THEN_STEP: (u32, u32) = (0x0fe0_0fff, 0x04c0_0001);
    const BYTE: (u32, u32) = (0x0fe0_0fff, 0x05c0_0000);
    word.condition() < condition::ALWAYS && [MOV, BYTE_THEN_STEP, BYTE].iter().any(|&(mask, value)| word.0 & mask == value)
}

fn is_preload(word: Word) -> bool {
    word.0 & 0xff70_f000 == 0xf550_f000
}

/// A run of these looks much the same in both instruction sets, but for where its instructions start.
fn is_floating_point_or_vector(word: Word) -> bool {
    matches!((word.bits(24, 8), word.bits(9, 3)), (0xec..=0xee, 0b101) | (0xf2..=0xf4, _))
}

fn is_branch(word: Word) -> bool {
    word.bits(25, 3) == 0b101 && word.condition() != condition::NONE
}

fn is_near_branch(word: Word) -> bool {
    is_branch(word) && matches!(word.bits(16, 8), 0 | 0xff)
}

/// A call may never return.
fn may_end_arm_function(word: Word) -> bool {
    // Each is a mask and what it leaves.
    const B_OR_BL: (u32, u32) = (0xfe00_0000, 0xea00_0000);
    const BX: (u32, u32) = (0xffff_fff0, 0xe12f_ff10);
    const LDM_PC: (u32, u32) = (0xfe10_8000, 0xe810_8000);
    const WRITE_PC: (u32, u32) = (0xf800_f000, 0xe000_f000);
    let is = |(mask, value): (u32, u32)| word.0 & mask == value;
    is(B_OR_BL) && is_near_branch(word) || is(BX) || is(LDM_PC) || is(WRITE_PC) || is_small_number(word)
}

fn may_end_thumb_function(word: Word) -> bool {
    const B: u32 = 0b11100;
    const BX: u32 = 0x4700 >> 7;
    const POP_WIDE: u32 = 0xe8bd;
    const NOP: u32 = 0xbf00;
    const MOV_R8_R8: u32 = 0x46c0;
    const B_WIDE: (u32, u32) = (0xd000_f800, 0x9000_f000);
    let ends = |half: u32| {
        half >> 8 == top::POP_PC || half >> 7 == BX || half >> 11 == B || matches!(half, POP_WIDE | NOP | MOV_R8_R8)
    };
    ends(word.bits(0, 16)) || ends(word.bits(16, 16)) || word.0 & B_WIDE.0 == B_WIDE.1 || is_small_number(word)
}

/// How much the code after a word can speak against its being ARM, and against its being Thumb.
fn limits_after(word: Word) -> (i32, i32) {
    let limit = |may_end| if may_end { LIMIT_AT_END } else { LIMIT_IN_FUNCTION };
    (limit(may_end_arm_function(word)), limit(may_end_thumb_function(word)))
}

/// The mode bit of the instruction at `address`.
pub fn guess(code: &Code<'_>, address: u64) -> u64 {
    // Only Thumb instructions start in the middle of a word, and a veneer has too few to judge by.
    if address & 2 != 0 || half_at(code, address) == Some(BX_PC) {
        return 1;
    }
    let address = address & !3;
    if half_at(code, address.wrapping_sub(4)) == Some(BX_PC) {
        return 0;
    }
    let word = |at: u64| word_at(code, at).unwrap_or(Word(0));
    let before = (1..=REACH).rev().map(|back| word(address.wrapping_sub(4 * back))).fold(0, |sum, word| {
        let (arm, thumb) = limits_after(word);
        (sum + evidence(word)).clamp(-thumb, arm)
    });
    let from_pc = (0..=REACH).rev().map(|ahead| word(address.wrapping_add(4 * ahead))).fold(0, |sum: i32, word| {
        let (arm, thumb) = limits_after(word);
        sum.clamp(-arm, thumb) + evidence(word)
    });
    let splits_thumb = !starts_instruction(code, address) && !is_small_number(word(address.wrapping_sub(4)));
    let before = if splits_thumb { LIMIT_AT_END } else { before.clamp(-LIMIT_AT_END, LIMIT_AT_END) };
    u64::from(before + from_pc <= 0)
}
