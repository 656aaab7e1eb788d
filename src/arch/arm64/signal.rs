//! The `rt_sigreturn` trampoline of the vDSO, or of a libc that brings its own.

use super::regs::{FP, LR, SP};
use crate::descriptor::{SignalFrame, Code};

/// `mov x8, #139; svc #0`
const TRAMPOLINE: [u8; 8] = [0x68, 0x11, 0x80, 0xd2, 0x01, 0, 0, 0xd4];

static FRAME: SignalFrame = SignalFrame { pc: 568, registers: &[(FP, 544), (LR, 552), (SP, 560)], mode: None };

pub fn frame(code: &Code<'_>, address: u64) -> Option<&'static SignalFrame> {
    code.region.from(address).starts_with(&TRAMPOLINE).then_some(&FRAME)
}
