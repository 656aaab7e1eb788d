//! microMIPS32, before release 6. Addresses here have bit 0 set.
//!
//! The opcode says whether an instruction has 16 or 32 bits. A branch's delay slot may hold either, but a call fixes
//! the length of its slot, and with it the return address.

use super::encoding::{half_at, in_region};
use super::insn::{add_immediate, jump_by_register, syscall};
use super::micromips_encoding::{Long, Short, is_long, opcode, pool16c, pool32a, pool32axf, pool32b, pool32c};
use super::micromips_encoding::{pool32f, pool32i};
use super::regs::{self, RA, S0, S8, SP, T9, V0, ZERO};
use crate::descriptor::{Code, Delay, Flow, Insn, bits, displaced, signed};

#[inline(always)]
fn short() -> Insn {
    Insn::new(2)
}

#[inline(always)]
fn long() -> Insn {
    Insn::new(4)
}

fn long_at(code: &Code<'_>, address: u64) -> Option<Long> {
    Some(Long(half_at(code, address)? << 16 | half_at(code, address.wrapping_add(2))?))
}

pub fn decode(code: &Code<'_>, address: u64) -> Option<Insn> {
    let half = half_at(code, address)?;
    if is_long(half) {
        decode_long(code, long_at(code, address)?, address)
    } else {
        decode_short(code, Short(half), address)
    }
}

/// A branch or jump at `address`, with the instruction after it as its delay slot.
fn delayed(code: &Code<'_>, insn: Insn, flow: Flow, address: u64) -> Option<Insn> {
    let slot = half_at(code, address.wrapping_add(insn.length.into()))?;
    Some(insn.flow(flow).delayed(Delay::Always, if is_long(slot) { 4 } else { 2 }))
}

fn call(insn: Insn, target: Option<u64>, slot_length: u8) -> Insn {
    insn.flow(Flow::Call(target)).delayed(Delay::Always, slot_length)
}

fn decode_short(code: &Code<'_>, half: Short, address: u64) -> Option<Insn> {
    use opcode::*;
    let (rd, rs, is_second_form) = (half.rd(), half.rs(), half.0 & 1 == 1);
    let target = |width| displaced(address.wrapping_add(2), 2 * signed(half.0, width));
    Some(match half.opcode() {
        B16 => delayed(code, short(), Flow::Jump(target(10)), address)?,
        BEQZ16 | BNEZ16 => delayed(code, short(), Flow::Branch(target(7)), address)?,
        POOL16C => decode_pool16c(code, half, address)?,

        MOVE16 if half.any_rd() == ZERO => short().padding(),
        MOVE16 => add_immediate(short(), half.any_rd(), half.any_rs(), 0),
        LI16 => short().constant(rd, if bits(half.0, 0, 7) == 0x7f { -1 } else { bits(half.0, 0, 7) as i32 }),
        // `addu` and `subu`.
        POOL16A => short().combine(rd, regs::from_three_bits(half.0 >> 1), rs, is_second_form),
        // `srl` and `sll`, where 0 stands for 8.
        POOL16B if is_second_form => short().clobber(rd),
        POOL16B => short().shift(rd, rs, [8, 1, 2, 3, 4, 5, 6, 7][bits(half.0, 1, 3) as usize]),
        // `addiusp` and `addius5`.
        POOL16D if is_second_form => short().add(SP, SP, 4 * addiusp_words(half)),
        POOL16D => add_immediate(short(), half.any_rd(), half.any_rd(), signed(half.0 >> 1, 4)),
        // `addiur1sp` and `addiur2`.
        POOL16E if is_second_form => short().add(rd, SP, 4 * bits(half.0, 1, 6) as i32),
        POOL16E => short().add(rd, rs, [1, 4, 8, 12, 16, 20, 24, -1][bits(half.0, 1, 3) as usize]),
        MOVEP => {
            const PAIRS: [(u8, u8); 8] = [(5, 6), (5, 7), (6, 7), (4, 21), (4, 22), (4, 5), (4, 6), (4, 7)];
            let (first, second) = PAIRS[bits(half.0, 7, 3) as usize];
            short().clobber(first).clobber(second)
        }

        LWSP16 => short().load(half.any_rd(), SP, 4 * bits(half.0, 0, 5) as i32),
        SWSP16 => short().store(half.any_rd(), SP, 4 * bits(half.0, 0, 5) as i32),
        LW16 => short().load(rd, rs, 4 * bits(half.0, 0, 4) as i32),
        // Stores name $0 where other instructions name $16.
        SW16 => short().store(if rd == S0 { ZERO } else { rd }, rs, 4 * bits(half.0, 0, 4) as i32),
        ANDI16 | LBU16 | LHU16 | LWGP16 => short().clobber(rd),
        SB16 | SH16 => short(),
        _ => return None,
    })
}

/// `addiusp` gives the codes of -2 to 1, which no frame needs, to the four sizes beyond its range.
fn addiusp_words(half: Short) -> i32 {
    match signed(half.0 >> 1, 9) {
        words @ (0 | 1) => words + 256,
        words @ (-2 | -1) => words - 256,
        words => words,
    }
}

fn decode_pool16c(code: &Code<'_>, half: Short, address: u64) -> Option<Insn> {
    use pool16c::*;
    let register = half.any_rs();
    let listed = saved_registers(bits(half.0, 4, 2) + 1, true);
    let offset = 4 * bits(half.0, 0, 4) as i16;
    Some(match bits(half.0, 5, 5) {
        NOT16..LWM16 => short().clobber(regs::from_three_bits(half.0 >> 3)),
        LWM16..SWM16 => short().load_multiple(listed, SP, offset),
        SWM16..JR16 => short().store_multiple(listed, SP, offset),
        JR16 => delayed(code, short(), jump_by_register(register), address)?,
        JRC => short().flow(jump_by_register(register)),
        JALR16 => call(short(), None, 4),
        JALRS16 => call(short(), None, 2),
        MFHI16 | MFLO16 => short().clobber(register),
        BREAK16 | SDBBP16 => short().flow(Flow::Trap),
        JRADDIUSP => short().add(SP, SP, 4 * bits(half.0, 0, 5) as i32).flow(Flow::Return(RA)),
        _ => return None,
    })
}

/// The registers of `lwm` and `swm`: the first `count` of $16 to $23 and $30, and perhaps $31.
fn saved_registers(count: u32, with_ra: bool) -> u32 {
    ((1 << count.min(8)) - 1) << S0 | u32::from(count > 8) << S8 | u32::from(with_ra) << RA
}

fn decode_long(code: &Code<'_>, word: Long, address: u64) -> Option<Insn> {
    use opcode::*;
    let (rt, rs, immediate) = (word.rt(), word.rs(), word.immediate());
    let far = |shift| in_region(address.wrapping_add(4), bits(word.0, 0, 26), shift);
    Some(match word.opcode() {
        POOL32A => decode_pool32a(code, word, address)?,
        POOL32B => decode_pool32b(word),
        POOL32C => match word.function() {
            pool32c::LWL | pool32c::LWR | pool32c::LL | pool32c::SC => long().clobber(rt),
            _ => long(),
        },
        POOL32F if pool32f::writes_rt(word) => long().clobber(rt),
        POOL32I => decode_pool32i(code, word, address)?,

        J32 => delayed(code, long(), Flow::Jump(far(1) | 1), address)?,
        JAL32 => call(long(), Some(far(1) | 1), 4),
        JALS32 => call(long(), Some(far(1) | 1), 2),
        JALX32 => call(long(), Some(far(2)), 4),
        BEQ32 if rs == rt => delayed(code, long(), Flow::Jump(word.branch_target(address)), address)?,
        BEQ32 | BNE32 => delayed(code, long(), Flow::Branch(word.branch_target(address)), address)?,

        ADDI32 | ADDIU32 => add_immediate(long(), rt, rs, immediate),
        ORI32 if rs == ZERO => long().constant(rt, immediate & 0xffff),
        ORI32 => long().or(rt, rs, immediate & 0xffff),
        ADDIUPC => long().clobber(word.addiupc_register()),
        SLTI32 | SLTIU32 | ANDI32 | XORI32 | LB32 | LBU32 | LH32 | LHU32 => long().clobber(rt),
        LW32 => long().load(rt, rs, immediate),
        SW32 => long().store(rt, rs, immediate),
        POOL32F | SB32 | SH32 | LWC132 | SWC132 | LDC132 | SDC132 => long(),
        _ => return None,
    })
}

fn decode_pool32a(code: &Code<'_>, word: Long, address: u64) -> Option<Insn> {
    use pool32a::*;
    let (rt, rs, rd) = (word.rt(), word.rs(), word.rd());
    Some(match (bits(word.0, 0, 6), bits(word.0, 6, 4)) {
        // `nop`, `ssnop`, `ehb` and `pause`.
        (SHIFTS, SLL32) if rt == ZERO => long().padding(),
        (ARITHMETIC, ADDU32 | OR32) if rs == ZERO || rt == ZERO => add_immediate(long(), rd, rs | rt, 0),
        (BREAK32, _) => long().flow(Flow::Trap),
        (POOL32AXF, _) => decode_pool32axf(code, word, address)?,
        // A halfword of padding before a function.
        _ if (rt, rs) == (ZERO, ZERO) => return None,
        (SHIFTS, SLL32) => long().shift(rt, rs, rd),
        (SHIFTS | INS | EXT, _) => long().clobber(rt),
        (ARITHMETIC, ADD | ADDU32) => long().combine(rd, rs, rt, false),
        (ARITHMETIC, SUB | SUBU32) => long().combine(rd, rs, rt, true),
        _ => long().clobber(rd),
    })
}

fn decode_pool32axf(code: &Code<'_>, word: Long, address: u64) -> Option<Insn> {
    use pool32axf::*;
    Some(match bits(word.0, 0, 16) {
        JALR | JALR_HB if word.rt() == ZERO => delayed(code, long(), jump_by_register(word.rs()), address)?,
        JALR | JALR_HB => call(long(), None, 4),
        JALRS | JALRS_HB => call(long(), None, 2),
        SYSCALL => syscall(long()),
        MFHI32 | MFLO32 => long().clobber(word.rs()),
        SEB | SEH | CLO | CLZ | RDHWR | WSBH => long().clobber(word.rt()),
        _ => long(),
    })
}

fn decode_pool32b(word: Long) -> Insn {
    use pool32b::*;
    let (first, base, offset) = (word.rt(), word.rs(), signed(word.0, 12) as i16);
    let listed = saved_registers(u32::from(first) & 15, first & 16 != 0);
    match word.function() {
        LWP => long().load_multiple(3 << first, base, offset),
        SWP => long().store_multiple(3 << first, base, offset),
        LWM32 => long().load_multiple(listed, base, offset),
        SWM32 => long().store_multiple(listed, base, offset),
        _ => long(),
    }
}

fn decode_pool32i(code: &Code<'_>, word: Long, address: u64) -> Option<Insn> {
    use pool32i::*;
    let (rs, target) = (word.rs(), word.branch_target(address));
    Some(match word.rt() {
        LUI => long().constant(rs, word.immediate() << 16),
        BEQZC if rs == ZERO => long().flow(Flow::Jump(target)),
        BEQZC | BNEZC => long().flow(Flow::Branch(target)),
        BGEZ if rs == ZERO => delayed(code, long(), Flow::Jump(target), address)?,
        BLTZ | BGEZ | BLEZ | BGTZ | BC1F | BC1T | BC2F | BC2T | BPOSGE32 => {
            delayed(code, long(), Flow::Branch(target), address)?
        }
        // Position-independent code learns its own address from a call that is never taken, or of the next instruction.
        BLTZAL | BLTZALS if rs == ZERO => long().clobber(RA),
        BGEZAL if target == address.wrapping_add(8) => long().clobber(RA),
        BLTZAL | BGEZAL => call(long(), Some(target), 4),
        BLTZALS | BGEZALS => call(long(), Some(target), 2),
        _ => long(),
    })
}

/// The slot of a PLT stub: `addiupc v0,slot; lw t9,0(v0); jr t9; move t8,v0`.
pub fn got_slot(code: &Code<'_>, address: u64) -> Option<u64> {
    let (form, load) = (long_at(code, address)?, long_at(code, address.wrapping_add(4))?);
    let is_stub = (form.opcode(), form.addiupc_register()) == (opcode::ADDIUPC, V0)
        && (load.opcode(), load.rt(), load.rs()) == (opcode::LW32, T9, V0);
    is_stub.then(|| displaced(address & !3, 4 * signed(form.0, 23)))
}

/// The offset from gp's value at which the `lw t9` before a `jalr` found its target.
pub fn offset_of_callee(code: &Code<'_>, call: u64) -> Option<i32> {
    const HALFWORDS_TO_CALL: u64 = 24;
    let mut earlier = (2..=HALFWORDS_TO_CALL).map_while(|back| long_at(code, call.checked_sub(2 * back)?));
    earlier.find(|word| (word.opcode(), word.rt()) == (opcode::LW32, T9)).map(Long::immediate)
}
