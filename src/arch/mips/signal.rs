//! The vDSO's trampolines. Each ABI has its own system call number, and saves registers in 64-bit slots.

use super::regs::{RA, S8, SP};
use crate::ByteOrder;
use crate::descriptor::SignalFrame;
use crate::code::Code;

const SYSCALL: u32 = 0x0000_000c;
const LI_V0: u32 = 0x2402_0000;

/// A frame in both places where a slot's pointer may be: at its start, or in its second half.
macro_rules! frames {
    ($pc:literal, $sp:literal) => {
        [
            SignalFrame { pc: $pc, registers: &[(SP, $sp), (S8, $sp + 8), (RA, $sp + 16)], mode: None },
            SignalFrame { pc: $pc + 4, registers: &[(SP, $sp + 4), (S8, $sp + 12), (RA, $sp + 20)], mode: None },
        ]
    };
}

static BY_SYSCALL: [(u32, [SignalFrame; 2]); 4] = [
    (4119, frames!(32, 272)),  // o32 sigreturn
    (4193, frames!(184, 424)), // o32 rt_sigreturn
    (6211, frames!(752, 408)), // n32
    (5211, frames!(768, 424)), // n64
];

pub fn frame(code: &Code<'_>, address: u64) -> Option<&'static SignalFrame> {
    let load = code.u32(address).filter(|_| code.u32(address.wrapping_add(4)) == Some(SYSCALL))?;
    let (_, [whole, second_half]) = BY_SYSCALL.iter().find(|(number, _)| load == LI_V0 | number)?;
    Some(if code.target.order() == ByteOrder::Big && !code.is_64_bit() { second_half } else { whole })
}
