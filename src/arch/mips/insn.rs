//! The 32-bit instructions of MIPS32 and MIPS64. microMIPS and MIPS16 are not read.

use super::regs::{RA, T9};
use super::{OCTEON, RELEASE_6, release6};
use crate::code::{Code, Delay, Effect, Flow, Insn, bits, displaced, signed};

pub const PLAIN: Insn = Insn::new(4);

fn delayed(flow: Flow, likely: bool) -> Insn {
    let mut insn = PLAIN.flow(flow);
    insn.delay = if likely { Delay::IfTaken } else { Delay::Always };
    insn
}

/// The target of a branch whose offset has `count` bits.
pub fn branch_target(word: u32, address: u64, count: u32) -> u64 {
    displaced(address.wrapping_add(4), signed(word, count) * 4)
}

pub fn jump_by_register(register: u8) -> Flow {
    match register {
        RA => Flow::Return(RA),
        T9 => Flow::TailCall,
        _ => Flow::Indirect,
    }
}

pub fn decode(code: &Code<'_>, address: u64) -> Option<Insn> {
    let word = code.u32(address).filter(|_| address & 3 == 0)?;
    if code.target.variant & RELEASE_6 != 0
        && let Some(insn) = release6::decode(word, address)
    {
        return Some(insn);
    }
    let (opcode, rs, rt, rd) = (word >> 26, bits(word, 21, 5) as u8, bits(word, 16, 5) as u8, bits(word, 11, 5) as u8);
    let (immediate, near) = (signed(word, 16), branch_target(word, address, 16));
    let far = address.wrapping_add(4) & !0x0fff_ffff | u64::from(bits(word, 0, 26) << 2);
    let low_half = code.target.offset_in_slot();
    Some(match opcode {
        0 => special(word),
        1 => match rt {
            // Position-independent code links to the next instruction to learn its own address.
            16 | 17 if near == address.wrapping_add(8) && !starts_function(code, near) || (rt, rs) == (16, 0) => {
                PLAIN.clobber(RA)
            }
            16..=19 => delayed(Flow::Call(Some(near)), false),
            1 if rs == 0 => delayed(Flow::Jump(near), false),
            0..=3 => delayed(Flow::Branch(near), rt >= 2),
            _ => PLAIN,
        },
        2 => delayed(Flow::Jump(far), false),
        3 => delayed(Flow::Call(Some(far)), false),
        29 => delayed(Flow::Call(Some(far | 1)), false),
        4 if rs == rt => delayed(Flow::Jump(near), false),
        4..=7 | 20..=23 => delayed(Flow::Branch(near), opcode >= 20),
        8 | 9 | 24 | 25 if rs == 0 => PLAIN.constant(rt, immediate),
        8 | 9 | 24 | 25 => PLAIN.add(rt, rs, immediate),
        13 if rs == 0 => PLAIN.constant(rt, immediate & 0xffff),
        13 => PLAIN.with(Effect::Bits { to: rt, from: rs, keep: -1, shift: 0, bits: immediate & 0xffff }),
        15 => PLAIN.constant(rt, immediate << 16),
        16..=18 => match rs {
            0..=3 => PLAIN.clobber(rt),
            8 => delayed(Flow::Branch(near), rt & 2 != 0),
            9 | 11 | 13 | 15 | 24..=31 if opcode == 17 => delayed(Flow::Branch(near), false),
            _ => PLAIN,
        },
        28 => PLAIN.clobber(rd),
        31 if matches!(word & 63, 0x20 | 0x24) => PLAIN.clobber(rd),
        35 if !code.is_64_bit() => PLAIN.load(rt, rs, immediate),
        43 if !code.is_64_bit() => PLAIN.store(rt, rs, immediate),
        55 => PLAIN.load(rt, rs, immediate + low_half),
        63 => PLAIN.store(rt, rs, immediate + low_half),
        50 | 54 | 58 | 62 if code.target.variant & OCTEON != 0 => delayed(Flow::Branch(near), false),
        50 | 54 | 58 | 59 | 62 => return None,
        10..=12 | 14 | 26 | 27 | 31..=39 | 48 | 52 | 56 | 60 => PLAIN.clobber(rt),
        _ => PLAIN,
    })
}

fn special(word: u32) -> Insn {
    let (rs, rt, rd) = (bits(word, 21, 5) as u8, bits(word, 16, 5) as u8, bits(word, 11, 5) as u8);
    match word & 63 {
        0x00 | 0x38 => PLAIN.shift(rd, rt, bits(word, 6, 5) as u8),
        0x09 if rd != 0 => delayed(Flow::Call(None), false),
        0x08 | 0x09 => delayed(jump_by_register(rs), false),
        0x0c => PLAIN.clobber(2).clobber(7).flow(Flow::Syscall),
        0x0d => PLAIN.flow(Flow::Trap),
        0x21 | 0x25 | 0x2d if rs == 0 || rt == 0 => PLAIN.add(rd, rs | rt, 0),
        0x20..=0x23 | 0x2c..=0x2f => PLAIN.combine(rd, rs, rt, word & 2 != 0),
        // The conditional traps keep a code where others name rd.
        0x30..=0x34 | 0x36 => PLAIN,
        _ => PLAIN.clobber(rd),
    }
}

/// `lui $15, high; lw $25, low($15)`
pub fn got_slot(code: &Code<'_>, address: u64) -> Option<u64> {
    let high = code.u32(address).filter(|word| word >> 16 == 0x3c0f)?;
    let load = code.u32(address.wrapping_add(4)).filter(|word| matches!(word >> 16, 0x8df9 | 0xddf9))?;
    Some(displaced(displaced(0, (high << 16) as i32), signed(load, 16)))
}

/// `lw $25, offset($gp)`, or `ld`, shortly before a call. Compilers may keep gp's value in any register.
pub fn offset_of_callee(code: &Code<'_>, call: u64) -> Option<i32> {
    const GP_IN_GOT: i32 = 0x7ff0;
    let mut earlier = (1..=16).map_while(|index| code.u32(call.checked_sub(4 * index)?));
    let load = earlier.find(|&word| matches!(word >> 26, 0x23 | 0x37) && bits(word, 16, 5) == u32::from(T9))?;
    Some(GP_IN_GOT + signed(load, 16))
}

/// Whether the code soon makes gp from $25, as a function does. A call that never returns may lead straight into one.
fn starts_function(code: &Code<'_>, address: u64) -> bool {
    const ADDU_GP_T9: u32 = 0x0399_e021;
    const DADDU_GP_T9: u32 = 0x0399_e02d;
    (0..8).any(|index| matches!(code.u32(address.wrapping_add(4 * index)), Some(ADDU_GP_T9 | DADDU_GP_T9)))
}
