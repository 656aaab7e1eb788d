//! The jump tables that compilers put among the code. Only the range check before a jump says where its table ends.

use super::encoding::{Word, condition, half_at, word_at};
use super::regs::{LR, PC};
use super::{insn, thumb};
use crate::descriptor::{Code, Flow, Insn, JumpTable, bits};

/// In halfwords. The index may be copied, and the table's address formed, between the range check and the jump.
const CHECK_TO_JUMP: u64 = 6;

fn table(at: u64, base: u64, entries: u16, entry_size: u8) -> JumpTable {
    JumpTable { at, base, entries, entry_size, signed: false, shift: 0 }
}

/// Any other jump by arithmetic or an indexed load in ARM code. gcc's switches have the default case next:
///
/// ```text
/// cmp   r0, #LAST                     cmp   r0, #LAST
/// addls pc, pc, r0, lsl #2            ldrls pc, [pc, r0, lsl #2]
/// b     default                       b     default
/// b     case0                         .word case0
/// ```
pub fn in_arm(code: &Code<'_>, jump: Word, address: u64) -> Flow {
    const ADD_PC_PC_BYTES: u32 = 0x008f_f000;
    const ADD_PC_PC_INDEX: u32 = 0x008f_f100;
    const LDR_PC_PC_INDEX: u32 = 0x079f_f100;
    const CMP_IMMEDIATE: u32 = 0xe35;
    let check = word_at(code, address.wrapping_sub(4))
        .filter(|check| check.0 >> 20 == CMP_IMMEDIATE && check.rn() == jump.rm() && jump.condition() == condition::LS);
    let entries = check.and_then(|check| u16::try_from(check.rotated_immediate()).ok()?.checked_add(1));
    let first = address.wrapping_add(insn::PC_AHEAD);
    match (jump.without_condition() & !0xf, entries) {
        (ADD_PC_PC_INDEX, Some(entries)) => Flow::JumpArray { first, stride: 4, entries },
        (LDR_PC_PC_INDEX, Some(entries)) => Flow::Table(table(first, 0, entries, 4)),
        // Hand-written copies and divisions jump into an unrolled loop, whose first step leads through the others.
        (ADD_PC_PC_BYTES, _) => Flow::JumpArray { first, stride: 4, entries: 1 },
        (ADD_PC_PC_INDEX, _) if jump.condition() == condition::NE => Flow::JumpArray { first, stride: 4, entries: 1 },
        _ => Flow::Indirect,
    }
}

/// The number of cases that pass the Thumb range check shortly before `address`: `cmp r0, #LAST`, and then
/// `bhi default`, or `bls` over a longer jump.
fn entries_before(code: &Code<'_>, address: u64) -> Option<u16> {
    const B_CONDITIONAL: u32 = 0xd;
    const B_HI_WIDE: u32 = 0xf200;
    const CMP_IMMEDIATE: u32 = 0b00101;
    const CMP_IMMEDIATE_WIDE: u32 = 0xf1b;
    /// The second half of `cmp.w` with an immediate below 256.
    const SMALL_COMPARISON: u32 = 0x0f;
    let half = |back: u64| half_at(code, address.wrapping_sub(2 * back));
    let is_check = |half: u32| {
        half >> 12 == B_CONDITIONAL && matches!(bits(half, 8, 4), condition::HI | condition::LS)
            || half & 0xfbc0 == B_HI_WIDE
    };
    let branch = (1..=CHECK_TO_JUMP).find(|&back| half(back).is_some_and(is_check))?;
    let comparison = half(branch + 1)?;
    let is_wide = || comparison >> 8 == SMALL_COMPARISON && half(branch + 2).is_some_and(|it| it >> 4 == CMP_IMMEDIATE_WIDE);
    (comparison >> 11 == CMP_IMMEDIATE || is_wide()).then_some(bits(comparison, 0, 8) as u16 + 1)
}

/// `tbb` and `tbh`, whose entries count halfwords from the table's start.
pub fn table_branch(code: &Code<'_>, jump: Word, address: u64) -> Option<Flow> {
    let entries = entries_before(code, address).filter(|_| jump.rn() == PC)?;
    let (start, entry_size) = (address.wrapping_add(thumb::PC_AHEAD), if jump.flag(4) { 2 } else { 1 });
    Some(Flow::Table(JumpTable { shift: 1, ..table(start & !1, start, entries, entry_size) }))
}

/// The table that an `adr register, table`, ending at `end`, points to, and its number of entries.
fn addressed_table(code: &Code<'_>, register: u8, end: u64) -> Option<(u64, u16)> {
    const ADR: u32 = 0b10100;
    const ADR_WIDE: u32 = 0xf20f;
    let last = half_at(code, end.wrapping_sub(2))?;
    let (adr, offset) = if last >> 8 == u32::from(register) && half_at(code, end.wrapping_sub(4))? == ADR_WIDE {
        (end.wrapping_sub(4), bits(last, 0, 8))
    } else if last >> 11 == ADR && bits(last, 8, 3) == u32::from(register) {
        (end.wrapping_sub(2), 4 * bits(last, 0, 8))
    } else {
        return None;
    };
    Some(((adr.wrapping_add(thumb::PC_AHEAD) & !3).wrapping_add(offset.into()), entries_before(code, adr)?))
}

/// A switch with a case before it, which `tbb` can't reach: `adr r3, table; ldr pc, [r3, r0, lsl #2]`.
pub fn by_address_in_thumb(code: &Code<'_>, jump: Word, address: u64) -> Option<Flow> {
    let (at, entries) = addressed_table(code, jump.rn(), address)?;
    Some(Flow::Table(table(at, 0, entries, 4)))
}

/// The same in position-independent code: `adr r3, table; ldr r2, [r3, r0, lsl #2]; add r3, r2; bx r3`.
pub fn by_offset_in_thumb(code: &Code<'_>, register: u8, address: u64) -> Option<Flow> {
    const LDR_INDEXED: u32 = 0xf850;
    let (add, load) = (address.wrapping_sub(2), address.wrapping_sub(6));
    if half_at(code, add)? >> 8 != thumb::top::ADD_HIGH || half_at(code, load)? != LDR_INDEXED | u32::from(register) {
        return None;
    }
    let (at, entries) = addressed_table(code, register, load)?;
    Some(Flow::Table(JumpTable { signed: true, ..table(at, at, entries, 4) }))
}

/// Thumb-1 has no table branch. gcc calls one of libgcc's `__gnu_thumb1_case_*`, which finds the table at its
/// return address and returns to the case. The helpers have no names in a stripped file, so their code tells.
pub fn by_helper(code: &Code<'_>, helper: u64, call: u64) -> Option<Insn> {
    const MOV_R1_LR: u32 = 0x4671;
    // The load of the entry is the fifth or sixth instruction.
    const LDRSB_R1: u32 = 0x5609;
    const LDRB_R1: u32 = 0x5c09;
    const LDRSH_R1: u32 = 0x5e09;
    const LDRH_R1: u32 = 0x5a09;
    const LDR_R0: u32 = 0x5808;
    let half = |index: u64| half_at(code, helper.wrapping_add(2 * index));
    if half(1)? != MOV_R1_LR || half(0)? >> 8 != thumb::top::PUSH {
        return None;
    }
    let after_call = call.wrapping_add(4) & !1;
    let (at, entry_size, signed, shift) = (4..=6).find_map(|index| match half(index)? {
        LDRSB_R1 => Some((after_call, 1, true, 1)),
        LDRB_R1 => Some((after_call, 1, false, 1)),
        LDRSH_R1 => Some((after_call, 2, true, 1)),
        LDRH_R1 => Some((after_call, 2, false, 1)),
        LDR_R0 => Some((after_call.wrapping_add(2) & !3, 4, true, 0)),
        _ => None,
    })?;
    // Without a range check no case is known, but what follows the call is still no code.
    let entries = entries_before(code, call).unwrap_or(0);
    let table = JumpTable { at, base: at | 1, entries, entry_size, signed, shift };
    Some(Insn::new(4).clobber(LR).flow(Flow::Table(table)).linking())
}
