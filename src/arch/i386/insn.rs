//! What i386 code does otherwise than x86-64's: it has no addressing relative to the pc.

use super::regs::{BX, SP, from_encoding};
use crate::arch::x86_64::encoding::{Operand, split};
use crate::arch::x86_64::insn::{effects, jump_of_stub};
use crate::arch::x86_64::opcode::{CALL, GROUP_5, MOV_FROM_RM, RET, RET_IMM};
use crate::descriptor::{Code, Flow, Insn};

const ENDBR32: [u8; 4] = [0xf3, 0x0f, 0x1e, 0xfb];
/// The length of `jmp *offset(%ebx)` in a PLT stub, whose offset always has four bytes.
const PLT_JUMP_LENGTH: u8 = 6;
/// `mov 4(%esp), %eax; ret $12`. glibc's lazy binding ends so, after it has put the function's address on the stack.
const END_OF_RESOLVER: [u8; 7] = [0x8b, 0x44, 0x24, 0x04, 0xc2, 0x0c, 0x00];

pub fn decode(code: &Code<'_>, address: u64) -> Option<Insn> {
    let parts = split(code.region.from(address), false)?;
    let (insn, plain) = (effects(code, address, &parts), Insn::new(parts.length));
    Some(match (parts.opcode, insn.flow, parts.operand) {
        // Position-independent code calls the next instruction, or a thunk, to learn its own address.
        (CALL, ..) if parts.immediate == 0 => plain.add(SP, SP, -4),
        (CALL, Flow::Call(Some(target)), _) => match register_of_pc_thunk(code, target) {
            Some(register) => plain.clobber(register).linking(),
            None => insn,
        },
        (GROUP_5, Flow::Indirect, Operand::Based(base, _)) if from_encoding(base) == BX && parts.length == PLT_JUMP_LENGTH => {
            plain.flow(Flow::TailCall)
        }
        (RET_IMM, ..) if code.region.from(address.wrapping_sub(4)).starts_with(&END_OF_RESOLVER) => {
            plain.add(SP, SP, 4 + parts.immediate).flow(Flow::TailCall)
        }
        _ => insn,
    })
}

/// The register that the code at `address` sets, if it is `mov (%esp), %reg; ret`.
fn register_of_pc_thunk(code: &Code<'_>, address: u64) -> Option<u8> {
    let bytes = code.region.from(address);
    let load = split(bytes, false).filter(|parts| parts.opcode == MOV_FROM_RM)?;
    let loads_top = matches!(load.operand, Operand::Based(base, 0) if from_encoding(base) == SP);
    let returns = bytes.get(usize::from(load.length)).is_some_and(|&next| u16::from(next) == RET);
    (loads_top && returns).then(|| from_encoding(load.register))
}

/// `jmp *offset(%ebx)`, as in a position-independent stub.
pub fn offset_in_got(code: &Code<'_>, address: u64) -> Option<i32> {
    let (Operand::Based(base, offset), end) = jump_of_stub(code, address, ENDBR32)? else { return None };
    (from_encoding(base) == BX && end.wrapping_sub(address) >= PLT_JUMP_LENGTH.into()).then_some(offset)
}

/// `jmp *slot`
pub fn got_slot(code: &Code<'_>, address: u64) -> Option<u64> {
    let (Operand::Fixed(slot), _) = jump_of_stub(code, address, ENDBR32)? else { return None };
    Some(slot.cast_unsigned().into())
}
