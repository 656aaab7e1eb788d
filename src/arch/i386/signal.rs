//! The `sigreturn` and `rt_sigreturn` trampolines of the vDSO, or of a libc that brings its own.

use super::regs::{AX, BP, BX, CX, DI, DX, SI, SP};
use crate::descriptor::{Code, SignalFrame};

/// `pop %eax`, which drops the signal's number.
const POP_NUMBER: &[u8] = &[0x58];
/// `mov $119, %eax; int $0x80`
const SIGRETURN: &[u8] = &[0xb8, 119, 0, 0, 0, 0xcd, 0x80];
/// `mov $173, %eax; int $0x80`
const RT_SIGRETURN: &[u8] = &[0xb8, 173, 0, 0, 0, 0xcd, 0x80];

/// A frame whose `struct sigcontext` lies at this offset from sp.
macro_rules! sigcontext_at {
    ($at:expr) => {
        SignalFrame {
            pc: $at + 56,
            registers: &[(DI, $at + 16), (SI, $at + 20), (BP, $at + 24), (SP, $at + 28), (BX, $at + 32), (DX, $at + 36), (CX, $at + 40), (AX, $at + 44)],
            mode: None,
        }
    };
}

static BEFORE_POP: SignalFrame = sigcontext_at!(4);
static AFTER_POP: SignalFrame = sigcontext_at!(0);
/// The handler's three arguments, a `siginfo_t`, and the first fields of a `ucontext_t` come first.
static RT_FRAME: SignalFrame = sigcontext_at!(12 + 128 + 20);

pub fn frame(code: &Code<'_>, address: u64) -> Option<&'static SignalFrame> {
    let bytes = code.region.from(address);
    match bytes.strip_prefix(POP_NUMBER) {
        Some(rest) => rest.starts_with(SIGRETURN).then_some(&BEFORE_POP),
        None if bytes.starts_with(SIGRETURN) => Some(&AFTER_POP),
        None => bytes.starts_with(RT_SIGRETURN).then_some(&RT_FRAME),
    }
}
