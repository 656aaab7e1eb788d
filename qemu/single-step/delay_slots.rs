//! Which mips instructions have a delay slot. qemu may stop between the two, but no interrupt can.

use crate::machine::Machine;

/// The length of the instruction that starts with these four bytes, if it has a delay slot.
pub fn branch_length(machine: &Machine, bytes: &[u8], is_compressed: bool) -> Option<u64> {
    let (first, second) = (machine.decode(&bytes[..2]) as u32, machine.decode(&bytes[2..]) as u32);
    match is_compressed {
        false => in_mips32(machine.decode(bytes) as u32).then_some(4),
        true if machine.flags.contains("-mmicromips") => in_micromips(first, second),
        true => in_mips16(first),
    }
}

fn in_mips32(word: u32) -> bool {
    let (opcode, rs, rt, function) = (word >> 26, word >> 21 & 31, word >> 16 & 31, word & 63);
    match opcode {
        0 => matches!(function, 8 | 9),     // jr, jalr
        1 => matches!(rt, 0..=3 | 16..=19), // bltz, bgez and their linking forms
        2..=5 | 20 | 21 | 29 => true,       // j, jal, beq, bne, jalx
        6 | 7 | 22 | 23 => rt == 0,         // blez, bgtz; with another rt, release 6's compact branches
        17 => matches!(rs, 8 | 9 | 13),     // bc1
        _ => false,
    }
}

fn in_mips16(half: u32) -> Option<u64> {
    match half >> 11 {
        0x03 => Some(4),                     // jal, jalx
        0x1d if half & 0x9f == 0 => Some(2), // jr, jalr
        _ => None,
    }
}

fn in_micromips(first: u32, second: u32) -> Option<u64> {
    match (first >> 10, first >> 5 & 31) {
        (0x23 | 0x2b | 0x33, _) => Some(2),                       // beqz16, bnez16, b16
        (0x11, 0x0c | 0x0e | 0x0f) => Some(2),                    // jr16, jalr16, jalrs16
        (0x1d | 0x25 | 0x2d | 0x35 | 0x3c | 0x3d, _) => Some(4),  // jals, beq, bne, j, jalx, jal
        (0x10, 0..=4 | 6 | 0x11 | 0x13 | 0x1c | 0x1d) => Some(4), // comparisons with zero, bc1
        (0x00, _) if second & 0xafff == 0x0f3c => Some(4),        // jalr, jalrs
        _ => None,
    }
}
