//! The trampolines of the vDSO and of musl. Each ABI has its own system call number, and saves registers in 64-bit slots.

use super::encoding::half_at;
use crate::abi::ByteOrder;
use crate::descriptor::{Code, SignalFrame};

/// `li v0` without its number, and `syscall`.
const STANDARD: (u32, u32) = (0x2402_0000, 0x0000_000c);
const MICROMIPS: (u32, u32) = (0x3040_0000, 0x0000_8b7c);

/// $1 to $31 with their offsets.
const fn saved_from(zero: u16) -> [(u8, u16); 31] {
    let mut saved = [(0, 0); 31];
    let mut number = 1;
    while number <= saved.len() {
        saved[number - 1] = (number as u8, zero + 8 * number as u16);
        number += 1;
    }
    saved
}

/// The two forms of a frame: a pointer is at the start of its slot or, in 32-bit big-endian code, in the second half.
macro_rules! frames {
    (pc: $pc:literal, registers: $zero:literal) => {
        [
            SignalFrame { pc: $pc, registers: &saved_from($zero), mode: None },
            SignalFrame { pc: $pc + 4, registers: &saved_from($zero + 4), mode: None },
        ]
    };
}

static BY_SYSCALL: [(u32, [SignalFrame; 2]); 4] = [
    (4119, frames!(pc: 32, registers: 40)),   // o32 sigreturn
    (4193, frames!(pc: 184, registers: 192)), // o32 rt_sigreturn
    (6211, frames!(pc: 752, registers: 176)), // n32
    (5211, frames!(pc: 768, registers: 192)), // n64
];

pub fn frame(code: &Code<'_>, address: u64) -> Option<&'static SignalFrame> {
    let (li_v0, syscall) = if address & 1 == 0 { STANDARD } else { MICROMIPS };
    let instruction = |at: u64| match address & 1 {
        0 => code.u32(at),
        _ => Some(half_at(code, at)? << 16 | half_at(code, at.wrapping_add(2))?),
    };
    let load = instruction(address).filter(|_| instruction(address.wrapping_add(4)) == Some(syscall))?;
    let (_, [whole, second_half]) = BY_SYSCALL.iter().find(|(number, _)| load == li_v0 | number)?;
    Some(if code.target.order() == ByteOrder::Big && !code.is_64_bit() { second_half } else { whole })
}
