//! The vDSO's `rt_sigreturn` trampoline. The saved registers lie in perf's order.

use super::insn::Word;
use super::regs::{RA, S0, SP, T0};
use crate::descriptor::{SignalFrame, Code};

/// `li a7, 139; ecall`
const TRAMPOLINE: [u8; 8] = [0x93, 0x08, 0xb0, 0x08, 0x73, 0, 0, 0];

static FRAME_64: SignalFrame =
    SignalFrame { pc: 304, registers: &[(RA, 312), (SP, 320), (T0, 344), (S0, 368)], mode: None };
static FRAME_32: SignalFrame =
    SignalFrame { pc: 288, registers: &[(RA, 292), (SP, 296), (T0, 308), (S0, 320)], mode: None };

pub fn frame(code: &Code<'_>, address: u64) -> Option<&'static SignalFrame> {
    // Kernels that know Zicfilp start the trampoline with a landing pad.
    let address = if Word::at(code, address)?.is_landing_pad() { address.wrapping_add(4) } else { address };
    code.region.from(address).starts_with(&TRAMPOLINE).then_some(if code.is_64_bit() { &FRAME_64 } else { &FRAME_32 })
}
