//! MIPS16e. Addresses here have bit 0 set.
//!
//! Instructions have 16 bits, but for `jal`, `jalx` and those that an `EXTEND` prefix gives a longer immediate.
//! Only jumps have a delay slot, which holds a 16-bit instruction. Constants and jump tables lie among the code.

use super::encoding::{half_at, in_region};
use super::insn::add_immediate;
use super::regs::{self, A3, RA, S0, S2, S8, SP, T8, T9, ZERO};
use crate::descriptor::{Code, Delay, Flow, Insn, JumpTable, bits, displaced, signed};

const ADDIUSP: u32 = 0x00;
const ADDIUPC: u32 = 0x01;
const B: u32 = 0x02;
const JAL: u32 = 0x03;
const BEQZ: u32 = 0x04;
const BNEZ: u32 = 0x05;
const SHIFT: u32 = 0x06;
const RRI_A: u32 = 0x08;
const ADDIU8: u32 = 0x09;
const SLTI: u32 = 0x0a;
const SLTIU: u32 = 0x0b;
const I8: u32 = 0x0c;
const LI: u32 = 0x0d;
const CMPI: u32 = 0x0e;
const LB: u32 = 0x10;
const LH: u32 = 0x11;
const LWSP: u32 = 0x12;
const LW: u32 = 0x13;
const LBU: u32 = 0x14;
const LHU: u32 = 0x15;
const LWPC: u32 = 0x16;
const SB: u32 = 0x18;
const SH: u32 = 0x19;
const SWSP: u32 = 0x1a;
const SW: u32 = 0x1b;
const RRR: u32 = 0x1c;
const RR: u32 = 0x1d;
const EXTEND: u32 = 0x1e;

/// The function field of `I8`, which is where others have rx.
mod i8 {
    pub const BTEQZ: u32 = 0;
    pub const BTNEZ: u32 = 1;
    pub const SWRASP: u32 = 2;
    pub const ADJSP: u32 = 3;
    pub const SVRS: u32 = 4;
    pub const MOV32R: u32 = 5;
    pub const MOVR32: u32 = 7;
}

/// The function field of `RR`.
mod rr {
    pub const JALR: u32 = 0x00;
    pub const SDBBP: u32 = 0x01;
    pub const SLT: u32 = 0x02;
    pub const SLTU: u32 = 0x03;
    pub const SLLV: u32 = 0x04;
    pub const BREAK: u32 = 0x05;
    pub const SRLV: u32 = 0x06;
    pub const SRAV: u32 = 0x07;
    pub const CMP: u32 = 0x0a;
    pub const NEG: u32 = 0x0b;
    pub const AND: u32 = 0x0c;
    pub const OR: u32 = 0x0d;
    pub const XOR: u32 = 0x0e;
    pub const NOT: u32 = 0x0f;
    pub const MFHI: u32 = 0x10;
    pub const CNVT: u32 = 0x11;
    pub const MFLO: u32 = 0x12;
    pub const MULT: u32 = 0x18;
    pub const MULTU: u32 = 0x19;
    pub const DIV: u32 = 0x1a;
    pub const DIVU: u32 = 0x1b;
}

// The function fields of `SHIFT` and `RRR`.
const SLL: u32 = 0;
const ADDU: u32 = 1;
const SUBU: u32 = 3;

const SLOT_LENGTH: u8 = 2;
/// A switch's range check, and an epilogue's load of the return address, lie within this many halfwords of the jump.
const LOOK_BACK: u64 = 16;

/// A 16-bit instruction, and the 11 bits of its `EXTEND` prefix if it has one.
#[derive(Clone, Copy)]
struct Fields {
    half: u32,
    extension: Option<u32>,
}

impl Fields {
    fn at(code: &Code<'_>, address: u64) -> Option<Self> {
        let first = Self { half: half_at(code, address)?, extension: None };
        if first.opcode() != EXTEND {
            return Some(first);
        }
        Some(Self { half: half_at(code, address.wrapping_add(2))?, extension: Some(bits(first.half, 0, 11)) })
    }

    /// The instruction that ends at `end`, and its address. The second half of a long one can mislead this.
    fn before(code: &Code<'_>, end: u64) -> Option<(u64, Self)> {
        let long = Self::at(code, end.wrapping_sub(4)).filter(|fields| fields.extension.is_some());
        let fields = long.or_else(|| Some(Self { half: half_at(code, end.wrapping_sub(2))?, extension: None }))?;
        Some((end.wrapping_sub(fields.length().into()), fields))
    }

    fn length(self) -> u8 {
        if self.extension.is_some() { 4 } else { 2 }
    }

    fn opcode(self) -> u32 {
        self.half >> 11
    }

    fn rx(self) -> u8 {
        regs::from_three_bits(self.half >> 8)
    }

    fn ry(self) -> u8 {
        regs::from_three_bits(self.half >> 5)
    }

    fn rz(self) -> u8 {
        regs::from_three_bits(self.half >> 2)
    }

    fn flag(self, bit: u32) -> bool {
        bits(self.half, bit, 1) == 1
    }

    fn i8_function(self) -> Option<u32> {
        (self.opcode() == I8).then_some(bits(self.half, 8, 3))
    }

    /// The 16-bit immediate of an extended instruction, which is never scaled.
    fn extended(self) -> Option<i32> {
        let extension = self.extension?;
        Some(signed(bits(extension, 0, 5) << 11 | extension & 0x7e0 | bits(self.half, 0, 5), 16))
    }

    fn unsigned(self, width: u32, scale: i32) -> i32 {
        self.extended().unwrap_or(bits(self.half, 0, width) as i32 * scale)
    }

    fn signed(self, width: u32, scale: i32) -> i32 {
        self.extended().unwrap_or(signed(self.half, width) * scale)
    }

    /// MIPS16e2 adds instructions by setting bits that are zero in an extended instruction with an 8-bit immediate.
    fn is_mips16e2(self) -> bool {
        self.extension.is_some() && bits(self.half, 5, 3) != 0
    }

    /// The address that `lw rx,n(pc)` or `addiu rx,pc,n` forms.
    fn pc_relative(self, address: u64) -> u64 {
        displaced(address & !3, self.unsigned(8, 4))
    }

    /// The destination and source of a `move` into one of all 32 registers, whose number has its halves swapped.
    fn as_move_to_any(self) -> Option<(u8, u8)> {
        let to = bits(self.half, 3, 2) << 3 | bits(self.half, 5, 3);
        (self.i8_function() == Some(i8::MOV32R)).then(|| (to as u8, regs::from_three_bits(self.half)))
    }
}

pub fn may_open_frame(code: &Code<'_>, address: u64) -> bool {
    Fields::at(code, address).is_some_and(|fields| matches!(fields.i8_function(), Some(i8::ADJSP | i8::SVRS)))
}

pub fn may_load_literal(code: &Code<'_>, address: u64) -> bool {
    Fields::at(code, address).is_some_and(|fields| fields.opcode() == LWPC)
}

pub fn decode(code: &Code<'_>, address: u64) -> Option<Insn> {
    let fields = Fields::at(code, address)?;
    let (plain, rx, ry) = (Insn::new(fields.length()), fields.rx(), fields.ry());
    let target = |width| displaced(address.wrapping_add(fields.length().into()), 2 * fields.signed(width, 1));
    Some(match fields.opcode() {
        JAL | RR if fields.extension.is_some() => return None,
        ADDIUSP | LI | LWSP | SWSP if fields.is_mips16e2() => plain.clobber(rx),

        JAL => jump_and_link(fields, half_at(code, address.wrapping_add(2))?, address),
        B => plain.flow(Flow::Jump(target(11))),
        BEQZ | BNEZ => plain.flow(Flow::Branch(target(8))),
        I8 => match fields.i8_function()? {
            i8::BTEQZ | i8::BTNEZ => plain.flow(Flow::Branch(target(8))),
            i8::SWRASP => plain.store(RA, SP, fields.unsigned(8, 4)),
            i8::ADJSP => plain.add(SP, SP, fields.signed(8, 8)),
            i8::SVRS => save_or_restore(fields),
            i8::MOV32R => match fields.as_move_to_any()? {
                (ZERO, _) => plain.padding(),
                (to, from) => plain.add(to, from, 0),
            },
            i8::MOVR32 => add_immediate(plain, ry, bits(fields.half, 0, 5) as u8, 0),
            _ => return None,
        },
        RR => decode_rr(code, fields, address)?,

        ADDIUSP => plain.add(rx, SP, fields.unsigned(8, 4)),
        ADDIUPC => plain.clobber(rx),
        ADDIU8 => plain.add(rx, rx, fields.signed(8, 1)),
        RRI_A => {
            let long = |extension| signed(bits(extension, 0, 4) << 11 | extension & 0x7f0 | bits(fields.half, 0, 4), 15);
            plain.add(ry, rx, fields.extension.map_or(signed(fields.half, 4), long))
        }
        LI => plain.constant(rx, fields.unsigned(8, 1) & 0xffff),
        SLTI | SLTIU | CMPI => plain.clobber(T8),
        SHIFT => shift(fields),
        RRR if fields.extension.is_some() => plain,
        RRR => match bits(fields.half, 0, 2) {
            function @ (ADDU | SUBU) => plain.combine(fields.rz(), rx, ry, function == SUBU),
            _ => return None,
        },

        // The size of a very large frame is such a constant.
        LWPC => {
            let literal = fields.pc_relative(address);
            plain.constant(rx, code.u32(literal)? as i32).flow(Flow::Literal(literal))
        }
        LWSP => plain.load(rx, SP, fields.unsigned(8, 4)),
        SWSP => plain.store(rx, SP, fields.unsigned(8, 4)),
        LW => plain.load(ry, rx, fields.unsigned(5, 4)),
        SW => plain.store(ry, rx, fields.unsigned(5, 4)),
        LB | LBU | LH | LHU => plain.clobber(ry),
        SB | SH => plain,
        // What is left belongs to 64-bit processors.
        _ => return None,
    })
}

fn shift(fields: Fields) -> Insn {
    let plain = Insn::new(fields.length());
    let short_amount = bits(fields.half, 2, 3);
    let amount = match fields.extension {
        // MIPS16e2's `ext`, `ins`, `movn`, `movz` and `rdhwr`.
        Some(_) if short_amount != 0 => return plain.clobber(fields.rx()).clobber(fields.ry()),
        Some(extension) => bits(extension, 6, 5),
        None if short_amount == 0 => 8,
        None => short_amount,
    };
    match bits(fields.half, 0, 2) {
        SLL => plain.shift(fields.rx(), fields.ry(), amount as u8),
        _ => plain.clobber(fields.rx()),
    }
}

fn decode_rr(code: &Code<'_>, fields: Fields, address: u64) -> Option<Insn> {
    use rr::*;
    let plain = Insn::new(2);
    Some(match bits(fields.half, 0, 5) {
        JALR => jump_register(code, fields, address),
        SDBBP | BREAK => plain.flow(Flow::Trap),
        SLT | SLTU | CMP => plain.clobber(T8),
        SLLV | SRLV | SRAV => plain.clobber(fields.ry()),
        NEG | AND | OR | XOR | NOT | MFHI | MFLO | CNVT => plain.clobber(fields.rx()),
        MULT | MULTU | DIV | DIVU => plain,
        _ => return None,
    })
}

/// `jal`, and `jalx`, which calls MIPS32 code.
fn jump_and_link(first: Fields, second: u32, address: u64) -> Insn {
    let index = bits(first.half, 0, 5) << 21 | bits(first.half, 5, 5) << 16 | second;
    let changes_mode = first.flag(10);
    let target = in_region(address.wrapping_add(4), index, 2) | u64::from(!changes_mode);
    Insn::new(4).flow(Flow::Call(Some(target))).delayed(Delay::Always, SLOT_LENGTH)
}

/// `jr` and `jalr`, and their compact forms without a delay slot.
fn jump_register(code: &Code<'_>, fields: Fields, address: u64) -> Insn {
    let (is_compact, links, through_ra) = (fields.flag(7), fields.flag(6), fields.flag(5));
    let register = fields.rx();
    let slot = || Fields::at(code, address.wrapping_add(2)).filter(|_| !is_compact);
    let flow = if links {
        Flow::Call(None)
    } else if through_ra {
        Flow::Return(RA)
    } else if slot().and_then(Fields::as_move_to_any) == Some((T9, register)) {
        // A PLT stub.
        Flow::TailCall
    } else if let Some(table) = jump_table(code, address) {
        Flow::Table(table)
    } else if register == A3 && is_old_epilogue(code, address, slot()) {
        Flow::Return(A3)
    } else {
        Flow::Indirect
    };
    let insn = Insn::new(2).flow(flow);
    if is_compact { insn } else { insn.delayed(Delay::Always, SLOT_LENGTH) }
}

/// The instructions before `address`, nearest first, with their addresses.
fn earlier(code: &Code<'_>, address: u64) -> impl Iterator<Item = (u64, Fields)> {
    core::iter::successors(Fields::before(code, address), |&(at, _)| Fields::before(code, at))
        .take_while(move |&(at, _)| address.wrapping_sub(at) <= 2 * LOOK_BACK)
}

/// Without `restore` there is no load into $31, so gcc returns by `lw a3,n(sp); jr a3; addiu sp,n`.
fn is_old_epilogue(code: &Code<'_>, jump: u64, slot: Option<Fields>) -> bool {
    let raises_sp = |fields: Fields| fields.i8_function() == Some(i8::ADJSP) && fields.signed(8, 8) > 0;
    let before = || earlier(code, jump).map(|(_, fields)| fields);
    slot.into_iter().chain(before().take(1)).any(raises_sp)
        && before().any(|fields| (fields.opcode(), fields.rx()) == (LWSP, A3))
}

/// The table of a switch, whose entries count bytes from its start and so bring the mode bit.
/// Only the range check says where it ends.
///
/// ```text
/// sltiu v0,ENTRIES
/// bteqz default
/// sll   v1,v0,1
/// la    v0,table
/// addu  v1,v0,v1
/// lh    v1,0(v1)      or lw
/// addu  v0,v1
/// jrc   v0
/// ```
fn jump_table(code: &Code<'_>, jump: u64) -> Option<JumpTable> {
    let mut before = earlier(code, jump);
    let mut next_if = |wanted: &[u32]| before.next().filter(|(_, fields)| wanted.contains(&fields.opcode()));
    next_if(&[RRR])?;
    let (_, load) = next_if(&[LH, LW])?;
    next_if(&[RRR])?;
    let (la_address, la) = next_if(&[ADDIUPC])?;
    before.find(|(_, fields)| matches!(fields.i8_function(), Some(i8::BTEQZ | i8::BTNEZ)))?;
    let (_, check) = before.find(|(_, fields)| matches!(fields.opcode(), SLTI | SLTIU | CMPI | RR))?;
    let entries = u16::try_from(check.unsigned(8, 1)).ok().filter(|_| check.opcode() == SLTIU)?;
    let (base, entry_size) = (la.pc_relative(la_address), if load.opcode() == LH { 2 } else { 4 });
    Some(JumpTable { at: base & !1, base, entries, entry_size, signed: true, shift: 0 })
}

/// `save` and `restore` move sp, and transfer the registers at the top of the frame: $31 highest and $16 lowest.
fn save_or_restore(fields: Fields) -> Insn {
    const WITH_S8: u32 = 7;
    let extension = fields.extension.unwrap_or(0);
    let size = match bits(extension, 4, 4) << 4 | bits(fields.half, 0, 4) {
        0 if fields.extension.is_none() => 128,
        doublewords => 8 * doublewords as i16,
    };
    let from_s2 = match bits(extension, 8, 3) {
        WITH_S8 => 0x3f << S2 | 1 << S8,
        count => ((1 << count) - 1) << S2,
    };
    let bit = |position, register: u8| u32::from(fields.flag(position)) << register;
    let registers = bit(6, RA) | from_s2 | bit(4, regs::S1) | bit(5, S0);
    let (plain, lowest) = (Insn::new(fields.length()), -4 * registers.count_ones() as i16);
    if fields.flag(7) {
        plain.add(SP, SP, (-size).into()).store_multiple(registers, SP, size + lowest)
    } else {
        plain.load_multiple(registers, SP, size + lowest).add(SP, SP, size.into())
    }
}

/// The slot of a PLT stub: `lw v0,12(pc); lw v1,0(v0); move t8,v0; jr v1; move t9,v1; nop; .word slot`.
pub fn got_slot(code: &Code<'_>, address: u64) -> Option<u64> {
    let load = Fields::at(code, address).filter(|fields| fields.opcode() == LWPC)?;
    let jump = decode(code, address.wrapping_add(6) | 1)?;
    code.u32(load.pc_relative(address)).filter(|_| jump.flow == Flow::TailCall).map(u64::from)
}

/// The offset from gp's value at which the `lw` before a `jalr` found its target.
pub fn offset_of_callee(code: &Code<'_>, call: u64) -> Option<i32> {
    let register = Fields::at(code, call)?.rx();
    earlier(code, call).find(|(_, fields)| (fields.opcode(), fields.ry()) == (LW, register))?.1.extended()
}
