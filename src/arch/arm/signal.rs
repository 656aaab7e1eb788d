//! The trampolines of libc and of the kernel's signal page: a system call number into r7, then `svc`.

use super::regs::{FP, IP, LR, R7, SP};
use crate::descriptor::SignalFrame;
use crate::code::Code;

const SIGRETURN: u8 = 119;
const RT_SIGRETURN: u8 = 173;
const CPSR_THUMB_BIT: u8 = 5;

macro_rules! frame_with_r0_at {
    ($r0:literal) => {
        SignalFrame {
            pc: $r0 + 60,
            registers: &[(R7, $r0 + 28), (FP, $r0 + 44), (IP, $r0 + 48), (SP, $r0 + 52), (LR, $r0 + 56)],
            mode: Some(($r0 + 64, CPSR_THUMB_BIT)),
        }
    };
}

static PLAIN: SignalFrame = frame_with_r0_at!(32);
static REAL_TIME: SignalFrame = frame_with_r0_at!(160);

pub fn frame(code: &Code<'_>, address: u64) -> Option<&'static SignalFrame> {
    match *code.region.from(address & !1) {
        [number, 0x70, 0xa0, 0xe3, _, 0, _, 0xef, ..]
        | [number, 0x27, _, 0xdf, ..]
        | [0x4f, 0xf0, number, 7, 0, 0xdf, ..] => match number {
            SIGRETURN => Some(&PLAIN),
            RT_SIGRETURN => Some(&REAL_TIME),
            _ => None,
        },
        _ => None,
    }
}
