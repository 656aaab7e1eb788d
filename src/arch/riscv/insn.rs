//! The 32-bit instructions.

use super::compressed;
use super::regs::{A0, RA, T0, T1, T3};
use crate::ByteOrder::Little;
use crate::code::{Code, Flow, Insn, bits, displaced, signed};

const LOAD: u32 = 0x03;
const AUIPC: u32 = 0x17;
const ECALL: u32 = 0x0000_0073;
const EBREAK: u32 = 0x0010_0073;
const UNIMP: u32 = 0xc000_1073;

fn word_at(code: &Code<'_>, address: u64) -> Option<u32> {
    Little.u32(code.region.from(address), 0)
}

pub fn decode(code: &Code<'_>, address: u64) -> Option<Insn> {
    let half = Little.u16(code.region.from(address), 0).filter(|_| address & 1 == 0)?;
    if half & 3 != 3 {
        return compressed::decode(code, address, half.into());
    }
    let word = word_at(code, address)?;
    let (rd, rs1, rs2) = (bits(word, 7, 5) as u8, bits(word, 15, 5) as u8, bits(word, 20, 5) as u8);
    let (funct3, immediate) = (bits(word, 12, 3), signed(word >> 20, 12));
    let is_pointer = funct3 == if code.is_64_bit() { 3 } else { 2 };
    let insn = Insn::new(4);
    Some(match word & 0x7f {
        LOAD if is_pointer => insn.load(rd, rs1, immediate),
        0x23 if is_pointer => insn.store(rs2, rs1, signed(bits(word, 25, 7) << 5 | bits(word, 7, 5), 12)),
        0x13 | 0x1b if funct3 == 0 && rs1 == 0 => insn.constant(rd, immediate),
        0x13 | 0x1b if funct3 == 0 => insn.add(rd, rs1, immediate),
        0x13 if funct3 == 1 && word >> 26 == 0 => insn.shift(rd, rs1, bits(word, 20, 6) as u8),
        0x33 if funct3 == 0 && word >> 25 == 0 && rs1 == 0 => insn.add(rd, rs2, 0),
        0x33 if funct3 == 0 && word >> 25 & !0x20 == 0 => insn.combine(rd, rs1, rs2, word >> 30 == 1),
        0x37 => insn.constant(rd, (word & !0xfff) as i32),
        0x63 => {
            let offset = word >> 31 << 12 | bits(word, 7, 1) << 11 | bits(word, 25, 6) << 5 | bits(word, 8, 4) << 1;
            insn.flow(Flow::Branch(displaced(address, signed(offset, 13))))
        }
        0x6f => {
            let offset = word >> 31 << 20 | word & 0xff000 | bits(word, 20, 1) << 11 | bits(word, 21, 10) << 1;
            jump(insn, rd, displaced(address, signed(offset, 21)))
        }
        0x67 => match upper_address(code, address.wrapping_sub(4), rs1) {
            Some(upper) => jump(insn, rd, displaced(upper, immediate)),
            None => jump_by_register(insn, rd, rs1),
        },
        0x73 if word == ECALL => insn.clobber(A0).flow(Flow::Syscall),
        0x73 if matches!(word, EBREAK | UNIMP) => insn.flow(Flow::Trap),
        // Of the floating-point and vector instructions, only these write a general register.
        0x53 if matches!(word >> 27, 0x14 | 0x18 | 0x1c) => insn.clobber(rd),
        0x57 if funct3 == 7 || (funct3 == 2 && word >> 26 == 0x10) => insn.clobber(rd),
        0x07 | 0x0f | 0x23 | 0x27 | 0x43 | 0x47 | 0x4b | 0x4f | 0x53 | 0x57 | 0x77 => insn,
        LOAD | 0x13 | AUIPC | 0x1b | 0x2f | 0x33 | 0x3b | 0x73 => insn.clobber(rd),
        _ => return None,
    })
}

/// What an `auipc` at `address` puts into `register`.
fn upper_address(code: &Code<'_>, address: u64, register: u8) -> Option<u64> {
    let word = word_at(code, address).filter(|word| word & 0xfff == u32::from(register) << 7 | AUIPC)?;
    Some(displaced(address, (word & !0xfff) as i32))
}

fn jump(insn: Insn, link: u8, target: u64) -> Insn {
    match link {
        RA => insn.flow(Flow::Call(Some(target))),
        T0 => insn.flow(Flow::Millicode { target, link }),
        _ => insn.clobber(link).flow(Flow::Jump(target)),
    }
}

pub fn jump_by_register(insn: Insn, link: u8, target: u8) -> Insn {
    match (link, target) {
        (RA, _) => insn.flow(Flow::Call(None)),
        (0, RA | T0) => insn.flow(Flow::Return(target)),
        (T1, T3) => insn.flow(Flow::TailCall),
        // A TLS descriptor's resolver, which keeps every register but a0.
        (T0, _) => insn.clobber(T0).clobber(A0),
        _ => insn.clobber(link).flow(Flow::Indirect),
    }
}

/// `auipc t3, high; ld t3, low(t3)`
pub fn got_slot(code: &Code<'_>, address: u64) -> Option<u64> {
    let load = word_at(code, address.wrapping_add(4))?;
    let loads_t3 = load & 0x7f == LOAD && bits(load, 7, 5) == u32::from(T3) && bits(load, 15, 5) == u32::from(T3);
    upper_address(code, address, T3).filter(|_| loads_t3).map(|upper| displaced(upper, signed(load >> 20, 12)))
}
