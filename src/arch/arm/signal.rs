//! The trampolines of libc and of the kernel's signal page: a system call number into r7, then `svc`.

use super::encoding::{Word, half_at, word_at};
use super::thumb::top;
use crate::descriptor::{Code, SignalFrame};

const SIGRETURN: u32 = 119;
const RT_SIGRETURN: u32 = 173;
pub const CPSR_THUMB_BIT: u8 = 5;

// Instructions without their low byte. The 32-bit `mov.w` has two halves.
const ARM_MOV_R7: u32 = 0xe3a070;
const THUMB_MOVS_R7: u32 = 0x27;
const THUMB_MOV_WIDE: (u32, u32) = (0xf04f, 0x07);
/// The top byte. The old ABI has the call's number below it.
const ARM_SVC: u32 = 0xef;

/// r0 to lr with their offsets. They are followed by the pc and the status register.
const fn saved_from(r0: u16) -> [(u8, u16); 15] {
    let mut saved = [(0, 0); 15];
    let mut number = 0;
    while number < saved.len() {
        saved[number] = (number as u8, r0 + 4 * number as u16);
        number += 1;
    }
    saved
}

macro_rules! frame_with_r0_at {
    ($r0:literal) => {
        SignalFrame { pc: $r0 + 60, registers: &saved_from($r0), mode: Some(($r0 + 64, CPSR_THUMB_BIT)) }
    };
}

static PLAIN: SignalFrame = frame_with_r0_at!(32);
static REAL_TIME: SignalFrame = frame_with_r0_at!(160);

/// A trampoline is too short to judge its instruction set by, so both are tried.
pub fn frame(code: &Code<'_>, address: u64) -> Option<&'static SignalFrame> {
    match arm_syscall(code, address & !1).or_else(|| thumb_syscall(code, address))? {
        SIGRETURN => Some(&PLAIN),
        RT_SIGRETURN => Some(&REAL_TIME),
        _ => None,
    }
}

fn arm_syscall(code: &Code<'_>, address: u64) -> Option<u32> {
    let Word(load) = word_at(code, address).filter(|word| word.0 >> 8 == ARM_MOV_R7)?;
    (word_at(code, address.wrapping_add(4))?.0 >> 24 == ARM_SVC).then_some(load & 0xff)
}

fn thumb_syscall(code: &Code<'_>, address: u64) -> Option<u32> {
    let half = |index: u64| half_at(code, address.wrapping_add(2 * index));
    let (load, call) = match half(0)? {
        first if first >> 8 == THUMB_MOVS_R7 => (first, half(1)?),
        first if (first, half(1)? >> 8) == THUMB_MOV_WIDE => (half(1)?, half(2)?),
        _ => return None,
    };
    (call >> 8 == top::SVC).then_some(load & 0xff)
}
