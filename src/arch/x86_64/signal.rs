//! libc's `rt_sigreturn` trampoline. sp points at a `ucontext_t` there.

use super::regs::{AX, BP, BX, CX, DI, DX, R10, R11, SI, SP};
use crate::descriptor::{Code, SignalFrame};

const TRAMPOLINES: [&[u8]; 2] = [
    // mov $15, %rax; syscall
    &[0x48, 0xc7, 0xc0, 0x0f, 0, 0, 0, 0x0f, 0x05],
    // mov $15, %eax; syscall
    &[0xb8, 0x0f, 0, 0, 0, 0x0f, 0x05],
];

/// Code that realigns its stack may keep the old sp in any of these.
static FRAME: SignalFrame = SignalFrame {
    pc: 168,
    registers: &[(R10, 56), (R11, 64), (DI, 104), (SI, 112), (BP, 120), (BX, 128), (DX, 136), (AX, 144), (CX, 152), (SP, 160)],
    mode: None,
};

pub fn frame(code: &Code<'_>, address: u64) -> Option<&'static SignalFrame> {
    let bytes = code.region.from(address);
    TRAMPOLINES.iter().any(|trampoline| bytes.starts_with(trampoline)).then_some(&FRAME)
}
