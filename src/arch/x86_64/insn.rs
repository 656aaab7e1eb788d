//! What x86 instructions do to the stack, the general registers and the flow of control. i386 shares this.

use super::encoding::{Operand, Parts, split};
use super::opcode::*;
use super::regs::{AX, BP, BX, CX, DI, DX, IP, R11, SCRATCH, SI, SP, from_encoding};
use crate::descriptor::{Code, Flow, Insn, displaced};

const ENDBR64: [u8; 4] = [0xf3, 0x0f, 0x1e, 0xfa];
/// The interrupt by which a 32-bit task enters Linux.
const LINUX_SYSTEM_CALL: u8 = 0x80;
/// What `pusha` and `popa` transfer.
const FIRST_EIGHT_REGISTERS: i32 = 8;

pub fn decode(code: &Code<'_>, address: u64) -> Option<Insn> {
    let parts = split(code.region.from(address), true);
    Some(effects(code, address, parts.as_ref()?))
}

#[inline(always)]
pub fn effects(code: &Code<'_>, address: u64, parts: &Parts) -> Insn {
    let (insn, register, word) = (Insn::new(parts.length), from_encoding(parts.register), code.target.arch.word.into());
    let target = displaced(address.wrapping_add(parts.length.into()), parts.immediate);
    match parts.opcode {
        FIRST_PUSH..=LAST_PUSH => push(insn, register, word),
        FIRST_POP..=LAST_POP => pop(insn, register, word),
        PUSH_IMM | PUSH_IMM8 | PUSHF | PUSH_ES | PUSH_CS | PUSH_SS | PUSH_DS | PUSH_FS | PUSH_GS => insn.add(SP, SP, -word),
        POP_RM | POPF | POP_ES | POP_SS | POP_DS | POP_FS | POP_GS => insn.add(SP, SP, word),
        PUSHA => insn.store(BX, SP, -4 * word).store(BP, SP, -6 * word).add(SP, SP, -FIRST_EIGHT_REGISTERS * word),
        POPA => {
            let others = insn.clobber_all(1 << AX | 1 << CX | 1 << DX | 1 << SI | 1 << DI);
            others.load(BP, SP, 2 * word).load(BX, SP, 4 * word).add(SP, SP, FIRST_EIGHT_REGISTERS * word)
        }
        LEAVE => pop(insn.add(SP, BP, 0), BP, word),
        ENTER => push(insn, BP, word).add(BP, SP, 0).clobber(SP),

        // The arguments that `ret $n` pops belong to the caller's frame.
        RET | RET_IMM => pop(insn, IP, word).flow(Flow::Return(IP)),
        CALL => insn.flow(Flow::Call(Some(target))),
        JMP | JMP_SHORT => insn.flow(Flow::Jump(target)),
        FIRST_JCC_SHORT..=LAST_JCC_SHORT | LOOPNE..=JCXZ | FIRST_JCC..=LAST_JCC => insn.flow(Flow::Branch(target)),
        GROUP_5 if parts.extension() > extension::DEC => indirect(insn, parts, word),
        RET_FAR_IMM | RET_FAR | INT3 | IRET | HLT | SYSRET | UD2 | UD1 => insn.flow(Flow::Trap),
        SYSCALL => insn.clobber_all(1 << AX | 1 << CX | 1 << R11).flow(Flow::Syscall),
        SYSENTER => insn.clobber(AX).flow(Flow::Syscall),
        INT if parts.immediate as u8 == LINUX_SYSTEM_CALL => insn.clobber(AX).flow(Flow::Syscall),
        NOP if parts.register == 0 => if parts.prefixes.has_rep { insn } else { insn.padding() },
        NOP_RM => insn.padding(),
        MOV_TO_RM | MOV_FROM_RM | LEA | GROUP_1 | GROUP_1_IMM8 if is_on_pointers(code, parts) => {
            pointer_move(insn, parts)
        }
        _ => insn.clobber_all(written(parts)),
    }
}

#[inline(always)]
fn push(insn: Insn, register: u8, word: i32) -> Insn {
    insn.store(register, SP, -word).add(SP, SP, -word)
}

#[inline(always)]
fn pop(insn: Insn, register: u8, word: i32) -> Insn {
    insn.load(register, SP, 0).add(SP, SP, word)
}

/// `call`, `jmp` and `push` of a ModRM operand.
#[inline(always)]
fn indirect(insn: Insn, parts: &Parts, word: i32) -> Insn {
    match (parts.extension(), parts.operand) {
        (extension::CALL, _) => insn.flow(Flow::Call(None)),
        (extension::JMP, Operand::Fixed(_)) => insn.flow(Flow::TailCall),
        (extension::JMP, Operand::Register(register)) => insn.jumps_through(from_encoding(register)),
        (extension::JMP, _) => insn.flow(Flow::Indirect),
        // A prologue that realigns the stack pushes a copy of its return address.
        (extension::PUSH, Operand::Based(base, offset)) => push(insn.load(SCRATCH, from_encoding(base), offset), SCRATCH, word),
        (extension::PUSH, _) => insn.add(SP, SP, -word),
        _ => insn.flow(Flow::Trap),
    }
}

fn is_on_pointers(code: &Code<'_>, parts: &Parts) -> bool {
    if code.is_64_bit() { parts.prefixes.has_64_bit_operand() } else { !parts.prefixes.has_short_operand }
}

/// The moves and additions of whole registers.
#[inline(always)]
fn pointer_move(insn: Insn, parts: &Parts) -> Insn {
    let register = from_encoding(parts.register);
    match (parts.opcode, parts.operand) {
        // i386 code is aligned with `lea 0(%esi), %esi`.
        (LEA, Operand::Based(base, 0)) if base == parts.register => insn.padding(),
        (LEA, Operand::Based(base, offset)) => insn.add(register, from_encoding(base), offset),
        (MOV_TO_RM, Operand::Register(to)) => insn.add(from_encoding(to), register, 0),
        (MOV_TO_RM, Operand::Based(base, offset)) => insn.store(register, from_encoding(base), offset),
        (MOV_FROM_RM, Operand::Register(from)) => insn.add(register, from_encoding(from), 0),
        (MOV_FROM_RM, Operand::Based(base, offset)) => insn.load(register, from_encoding(base), offset),
        (GROUP_1 | GROUP_1_IMM8, Operand::Register(to)) => match parts.extension() {
            extension::ADD => insn.add(from_encoding(to), from_encoding(to), parts.immediate),
            extension::SUB => insn.add(from_encoding(to), from_encoding(to), parts.immediate.wrapping_neg()),
            _ => insn.clobber_all(written(parts)),
        },
        _ => insn.clobber_all(written(parts)),
    }
}

/// The mask of the general registers that any other instruction writes.
#[inline]
fn written(parts: &Parts) -> u32 {
    let (opcode, extension) = (parts.opcode, parts.extension());
    let whole = |number: u8| 1 << from_encoding(number);
    // Without a REX prefix, byte registers 4 to 7 are ah to bh.
    let byte = |number: u8| whole(if parts.prefixes.has_rex() { number } else { number & 3 });
    let in_operand = if let Operand::Register(number) = parts.operand { Some(number) } else { None };
    let (register, register_8) = (|| whole(parts.register), || byte(parts.register));
    let (operand, operand_8) = (|| in_operand.map_or(0, whole), || in_operand.map_or(0, byte));
    let vex_register = || parts.prefixes.vex_register.map_or(0, whole);
    match opcode {
        FIRST_ALU..FIRST_CMP => match opcode & 7 {
            ALU_TO_RM_8 => operand_8(),
            ALU_TO_RM => operand(),
            ALU_FROM_RM_8 => register_8(),
            ALU_FROM_RM => register(),
            _ => 1 << AX,
        },
        GROUP_1_8 | GROUP_1 | GROUP_1_IMM8 if extension == extension::CMP => 0,
        GROUP_3_8 | GROUP_3 if extension < extension::NOT => 0,
        GROUP_3_8 | GROUP_3 if extension > extension::NEG => 1 << AX | 1 << DX,
        GROUP_8 if extension <= extension::BT => 0,
        MOV_IMM_TO_RM_8 | MOV_IMM_TO_RM if extension != extension::MOV => 1 << AX,
        MOVD_TO_RM if parts.prefixes.has_rep => 0,
        KMOV_TO_GENERAL if parts.prefixes.vex_register.is_some() => register(),
        // With a VEX prefix these work on mask registers.
        FIRST_CMOVCC..=LAST_CMOVCC | FIRST_SETCC..=LAST_SETCC if parts.prefixes.vex_register.is_some() => 0,

        MOV_FROM_RM_8 | FIRST_MOV_IMM_8..=LAST_MOV_IMM_8 => register_8(),
        FIRST_INC_DEC..=LAST_INC_DEC | MOVSXD | IMUL_IMM | IMUL_IMM8 | MOV_FROM_RM | LEA => register(),
        FIRST_MOV_IMM..=LAST_MOV_IMM | FIRST_CMOVCC..=LAST_CMOVCC | FIRST_BSWAP..=LAST_BSWAP => register(),
        IMUL | MOVZX_BYTE | MOVZX_WORD | MOVSX_BYTE | MOVSX_WORD | POPCNT | BSF | BSR => register(),
        CVTTSS2SI | CVTSS2SI | MOVMSKPS | PEXTRW | PMOVMSKB => register(),
        MOVBE_OR_CRC32_8 | MOVBE_OR_CRC32 | ANDN | BZHI_PEXT_PDEP | BEXTR_OR_SHIFTX | RORX => register(),
        MULX_ADCX_ADOX => register() | vex_register(),
        GROUP_17 => vex_register(),

        GROUP_1_8 | MOV_TO_RM_8 | MOV_IMM_TO_RM_8 | SHIFT_IMM_8 | SHIFT_ONCE_8 | SHIFT_CL_8 => operand_8(),
        GROUP_3_8 | INC_DEC_8 | FIRST_SETCC..=LAST_SETCC => operand_8(),
        GROUP_1 | GROUP_1_IMM8 | MOV_TO_RM | MOV_FROM_SEGMENT | MOV_IMM_TO_RM | GROUP_3 | GROUP_5 => operand(),
        SHIFT_IMM | SHIFT_ONCE | SHIFT_CL | SHLD_IMM | SHLD_CL | SHRD_IMM | SHRD_CL => operand(),
        BTS | BTR | BTC | GROUP_8 | GROUP_9 | MOVD_TO_RM | PEXTRB..=EXTRACTPS => operand(),

        XCHG_8 | XADD_8 => register_8() | operand_8(),
        XCHG | XADD => register() | operand(),
        NOP..=LAST_XCHG_AX => register() | 1 << AX,
        CMPXCHG_8 => operand_8() | 1 << AX,
        CMPXCHG => operand() | 1 << AX,
        CBW | FIRST_MOV_MOFFS..=LAST_MOV_MOFFS => 1 << AX,
        CWD => 1 << DX,
        MOVS_8..=CMPS => 1 << CX | 1 << SI | 1 << DI,
        STOS_8..=SCAS => 1 << AX | 1 << CX | 1 << SI | 1 << DI,
        RDTSC | GROUP_7 => 1 << AX | 1 << CX | 1 << DX,
        CPUID => 1 << AX | 1 << BX | 1 << CX | 1 << DX,
        _ => 0,
    }
}

/// The operand of the indirect `jmp` of the PLT stub at `address`, and the address after that jump. A landing pad may
/// come first, and in mold's stubs a `mov` of the stub's index.
pub fn jump_of_stub(code: &Code<'_>, mut address: u64, landing_pad: [u8; 4]) -> Option<(Operand, u64)> {
    let parts_at = |address| split(code.region.from(address), code.is_64_bit());
    if code.region.from(address).starts_with(&landing_pad) {
        address = address.wrapping_add(landing_pad.len() as u64);
    }
    let sets_index = |parts: &Parts| {
        matches!(parts.opcode, FIRST_MOV_IMM..=LAST_MOV_IMM)
            && from_encoding(parts.register) == if code.is_64_bit() { R11 } else { CX }
    };
    let mut parts = parts_at(address)?;
    if sets_index(&parts) {
        address = address.wrapping_add(parts.length.into());
        parts = parts_at(address)?;
    }
    let is_jump = parts.opcode == GROUP_5 && parts.extension() == extension::JMP;
    is_jump.then_some((parts.operand, address.wrapping_add(parts.length.into())))
}

/// `jmp *slot(%rip)`
pub fn got_slot(code: &Code<'_>, address: u64) -> Option<u64> {
    let (Operand::Fixed(offset), next) = jump_of_stub(code, address, ENDBR64)? else { return None };
    Some(displaced(next, offset))
}
