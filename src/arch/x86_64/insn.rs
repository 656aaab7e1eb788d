//! What x86-64 instructions do to rsp, rbp and the flow of control.

use super::encoding::{Operand, Parts, split};
use super::regs::{AX, BP, IP, SCRATCH, SP, from_encoding};
use crate::code::{Code, Flow, Insn, displaced};

const ENDBR64: [u8; 4] = [0xf3, 0x0f, 0x1e, 0xfa];

fn push(insn: Insn, register: u8) -> Insn {
    insn.store(register, SP, -8).add(SP, SP, -8)
}

fn pop(insn: Insn, register: u8) -> Insn {
    insn.load(register, SP, 0).add(SP, SP, 8)
}

pub fn decode(code: &Code<'_>, address: u64) -> Option<Insn> {
    let parts = split(code.region.from(address))?;
    let (insn, register, extension) = (Insn::new(parts.length), from_encoding(parts.register), parts.register & 7);
    let target = displaced(address.wrapping_add(parts.length.into()), parts.immediate);
    Some(match (parts.map, parts.opcode, parts.operand) {
        (0, 0x50..=0x57, _) => push(insn, register),
        (0, 0x58..=0x5f, _) => pop(insn, register),
        (0, 0xff, Operand::Based(base, offset)) if extension == 6 => {
            push(insn.load(SCRATCH, from_encoding(base), offset), SCRATCH)
        }
        (0, 0xff, _) if extension == 6 => insn.add(SP, SP, -8),
        (0, 0x68 | 0x6a | 0x9c, _) => insn.add(SP, SP, -8),
        (0, 0x8f | 0x9d, _) => insn.add(SP, SP, 8),
        (0, 0xc9, _) => pop(insn.add(SP, BP, 0), BP),
        (0, 0xc8, _) => push(insn, BP).add(BP, SP, 0).clobber(SP),

        (0, 0xc3, _) => pop(insn, IP).flow(Flow::Return(IP)),
        (0, 0xe8, _) => insn.flow(Flow::Call(Some(target))),
        (0, 0xe9 | 0xeb, _) => insn.flow(Flow::Jump(target)),
        (0, 0x70..=0x7f | 0xe0..=0xe3, _) | (1, 0x80..=0x8f, _) => insn.flow(Flow::Branch(target)),
        (0, 0xff, _) if extension == 2 => insn.flow(Flow::Call(None)),
        (0, 0xff, Operand::RipRelative(_)) if extension == 4 => insn.flow(Flow::TailCall),
        (0, 0xff, _) if extension == 4 => insn.flow(Flow::Indirect),
        (0, 0xff, _) if extension > 2 => insn.flow(Flow::Trap),
        (0, 0xc2 | 0xca..=0xcc | 0xcf | 0xf4, _) | (1, 0x07 | 0x0b | 0xb9, _) => insn.flow(Flow::Trap),
        (1, 0x05, _) => insn.clobber(AX).flow(Flow::Syscall),
        _ => pointer_move(&parts, insn).unwrap_or_else(|| other_write(&parts, insn)),
    })
}

/// The moves and additions of whole registers.
fn pointer_move(parts: &Parts, insn: Insn) -> Option<Insn> {
    let (register, extension) = (from_encoding(parts.register), parts.register & 7);
    let (other, offset) = match parts.operand {
        _ if parts.map != 0 || !parts.wide => return None,
        Operand::Register(other) => (from_encoding(other), None),
        Operand::Based(base, offset) => (from_encoding(base), Some(offset)),
        _ => return None,
    };
    Some(match (parts.opcode, offset) {
        (0x89, None) => insn.add(other, register, 0),
        (0x8b, None) => insn.add(register, other, 0),
        (0x89, Some(offset)) => insn.store(register, other, offset),
        (0x8b, Some(offset)) => insn.load(register, other, offset),
        (0x8d, Some(offset)) => insn.add(register, other, offset),
        (0x81 | 0x83, None) if extension == 0 => insn.add(other, other, parts.immediate),
        (0x81 | 0x83, None) if extension == 5 => insn.add(other, other, parts.immediate.wrapping_neg()),
        _ => return None,
    })
}

/// Clobbers the general register that an instruction names as its destination.
fn other_write(parts: &Parts, insn: Insn) -> Insn {
    let (opcode, extension) = (parts.opcode, parts.register & 7);
    let (to_register, to_operand) = match (parts.map, opcode) {
        (0, 0x00..=0x37) => (opcode & 6 == 2, opcode & 6 == 0),
        (0, 0x63 | 0x69 | 0x6b | 0x8a | 0x8b | 0x8d | 0x91..=0x97 | 0xb0..=0xbf) => (true, false),
        (0, 0x80..=0x83) => (false, extension != 7),
        (0, 0x86 | 0x87) | (1, 0xc0 | 0xc1) => (true, true),
        (0, 0x88 | 0x89 | 0x8c | 0xc0 | 0xc1 | 0xc6 | 0xd0..=0xd3 | 0xfe | 0xff) => (false, true),
        (0, 0xc7) => (false, extension == 0),
        (0, 0xf6 | 0xf7) => (false, matches!(extension, 2 | 3)),
        (1, 0x2c | 0x2d | 0x40..=0x50 | 0xaf | 0xb6..=0xb8 | 0xbc..=0xbf | 0xc5 | 0xc8..=0xcf | 0xd7) => (true, false),
        (1, 0x90..=0x9f | 0xa4 | 0xa5 | 0xab..=0xad | 0xb0 | 0xb1 | 0xb3 | 0xbb) | (3, 0x14..=0x17) => (false, true),
        (1, 0xba) => (false, extension > 4),
        (1, 0x7e) => (false, !parts.repeat),
        (2, 0xf0..=0xf2 | 0xf5..=0xf7) | (3, 0xf0) => (true, false),
        _ => (false, false),
    };
    let writes_a_byte = match (parts.map, opcode) {
        (0, 0xb0..=0xbf) => opcode < 0xb8,
        (0, 0x8c | 0x91..=0x97) => false,
        (0, _) => opcode & 1 == 0,
        _ => matches!((parts.map, opcode), (1, 0x90..=0x9f | 0xb0 | 0xc0)),
    };
    // Without a REX prefix, byte registers 4 to 7 are ah to bh.
    let named = |number: u8| from_encoding(if writes_a_byte && !parts.has_rex { number & 3 } else { number });
    let insn = if to_register { insn.clobber(named(parts.register)) } else { insn };
    match parts.operand {
        Operand::Register(number) if to_operand => insn.clobber(named(number)),
        _ => insn,
    }
}

/// `jmp *slot(%rip)`, after a landing pad if there is one.
pub fn got_slot(code: &Code<'_>, address: u64) -> Option<u64> {
    let address = address.wrapping_add(if code.region.from(address).starts_with(&ENDBR64) { 4 } else { 0 });
    match split(code.region.from(address))? {
        Parts { map: 0, opcode: 0xff, register: 4, operand: Operand::RipRelative(offset), length, .. } => {
            Some(displaced(address.wrapping_add(length.into()), offset))
        }
        _ => None,
    }
}
