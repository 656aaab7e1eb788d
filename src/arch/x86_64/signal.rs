//! libc's `rt_sigreturn` trampoline.

use super::regs::{BP, BX, R10, SP};
use crate::descriptor::SignalFrame;
use crate::code::Code;

/// `mov $15, %rax; syscall`
const TRAMPOLINE: [u8; 9] = [0x48, 0xc7, 0xc0, 0x0f, 0, 0, 0, 0x0f, 0x05];

static FRAME: SignalFrame =
    SignalFrame { pc: 168, registers: &[(R10, 56), (BP, 120), (BX, 128), (SP, 160)], mode: None };

pub fn frame(code: &Code<'_>, address: u64) -> Option<&'static SignalFrame> {
    code.region.from(address).starts_with(&TRAMPOLINE).then_some(&FRAME)
}
