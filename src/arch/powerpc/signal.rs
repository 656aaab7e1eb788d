//! The vDSO's trampolines: a system call number into r0, then `sc`. The registers are saved in perf's order.

use super::regs::{CTR, LINK, NIP, R0, R11, R31, SP};
use crate::descriptor::{Code, SignalFrame};

const LI_R0: u32 = 0x3800_0000;
const SC: u32 = 0x4400_0002;
const SIGRETURN: u32 = 119;
const RT_SIGRETURN: u32 = 172;

/// `uc_mcontext` in a `ucontext_t`.
pub const MCONTEXT: u16 = 192;
/// The kernel leaves room for the handler's caller's frame below its own: `__SIGNAL_FRAMESIZE`.
const CALLER_FRAME: u16 = 64;
const SIGCONTEXT_SIZE: u16 = 32;
const RT_PADDING: u16 = 16;
const SIGINFO_SIZE: u16 = 128;

macro_rules! frame_with_r0_at {
    ($r0:expr) => {{
        const fn saved(register: u8) -> (u8, u16) {
            (register, $r0 + 4 * register as u16)
        }
        const REGISTERS: &[(u8, u16)] = &[saved(R0), saved(SP), saved(R11), saved(R31), saved(CTR), saved(LINK)];
        SignalFrame { pc: saved(NIP).1, registers: REGISTERS, mode: None }
    }};
}

static PLAIN: SignalFrame = frame_with_r0_at!(CALLER_FRAME + SIGCONTEXT_SIZE);
static REAL_TIME: SignalFrame = frame_with_r0_at!(CALLER_FRAME + RT_PADDING + SIGINFO_SIZE + MCONTEXT);

pub fn frame(code: &Code<'_>, address: u64) -> Option<&'static SignalFrame> {
    let load = code.u32(address).filter(|_| code.u32(address.wrapping_add(4)) == Some(SC))?;
    match load ^ LI_R0 {
        SIGRETURN => Some(&PLAIN),
        RT_SIGRETURN => Some(&REAL_TIME),
        _ => None,
    }
}
