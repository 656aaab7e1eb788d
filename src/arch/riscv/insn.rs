//! The 32-bit instructions.

use super::compressed;
use super::regs::{A0, RA, SP, T0, T1, T3, ZERO};
use crate::ByteOrder::Little;
use crate::descriptor::{Code, Flow, Insn, Sieve, bits, displaced, signed};

// The major opcodes.
const LOAD: u32 = 0x03;
const LOAD_FP: u32 = 0x07;
const MISC_MEM: u32 = 0x0f;
const OP_IMM: u32 = 0x13;
const AUIPC: u32 = 0x17;
const OP_IMM_32: u32 = 0x1b;
const STORE: u32 = 0x23;
const STORE_FP: u32 = 0x27;
const AMO: u32 = 0x2f;
const OP: u32 = 0x33;
const LUI: u32 = 0x37;
const OP_32: u32 = 0x3b;
const MADD: u32 = 0x43;
const MSUB: u32 = 0x47;
const NMSUB: u32 = 0x4b;
const NMADD: u32 = 0x4f;
const OP_FP: u32 = 0x53;
const OP_V: u32 = 0x57;
const BRANCH: u32 = 0x63;
const JALR: u32 = 0x67;
const JAL: u32 = 0x6f;
const SYSTEM: u32 = 0x73;
const OP_VE: u32 = 0x77;

// Values of funct3.
const WORD: u32 = 2;
const DOUBLEWORD: u32 = 3;
const ADDI: u32 = 0;
const SLLI: u32 = 1;
const ADD_OR_SUB: u32 = 0;
const OPMVV: u32 = 2;
const VSETVL: u32 = 7;

// Values of funct7, and of its upper five and six bits.
const ADD: u32 = 0x00;
const SUB: u32 = 0x20;
const FCMP: u32 = 0x14;
const FCVT_TO_INTEGER: u32 = 0x18;
const FMV_X_OR_FCLASS: u32 = 0x1c;
const VWXUNARY0: u32 = 0x10;

// Whole instructions.
const NOP: u32 = 0x0000_0013;
const ECALL: u32 = 0x0000_0073;
const EBREAK: u32 = 0x0010_0073;
const UNIMP: u32 = 0xc000_1073;

#[inline(always)]
fn plain() -> Insn {
    Insn::new(4)
}

#[derive(Clone, Copy)]
pub struct Word(u32);

impl Word {
    pub fn at(code: &Code<'_>, address: u64) -> Option<Self> {
        Little.u32(code.region.from(address), 0).map(Self)
    }

    fn opcode(self) -> u32 {
        bits(self.0, 0, 7)
    }

    fn rd(self) -> u8 {
        bits(self.0, 7, 5) as u8
    }

    fn funct3(self) -> u32 {
        bits(self.0, 12, 3)
    }

    fn rs1(self) -> u8 {
        bits(self.0, 15, 5) as u8
    }

    fn rs2(self) -> u8 {
        bits(self.0, 20, 5) as u8
    }

    fn funct7(self) -> u32 {
        bits(self.0, 25, 7)
    }

    fn funct6(self) -> u32 {
        bits(self.0, 26, 6)
    }

    fn funct5(self) -> u32 {
        bits(self.0, 27, 5)
    }

    fn shift_amount(self) -> u8 {
        bits(self.0, 20, 6) as u8
    }

    fn i_immediate(self) -> i32 {
        signed(bits(self.0, 20, 12), 12)
    }

    fn s_immediate(self) -> i32 {
        signed(bits(self.0, 25, 7) << 5 | bits(self.0, 7, 5), 12)
    }

    fn b_immediate(self) -> i32 {
        let Self(word) = self;
        signed(bits(word, 31, 1) << 12 | bits(word, 7, 1) << 11 | bits(word, 25, 6) << 5 | bits(word, 8, 4) << 1, 13)
    }

    fn u_immediate(self) -> i32 {
        (bits(self.0, 12, 20) << 12) as i32
    }

    fn j_immediate(self) -> i32 {
        let Self(word) = self;
        signed(bits(word, 31, 1) << 20 | bits(word, 12, 8) << 12 | bits(word, 20, 1) << 11 | bits(word, 21, 10) << 1, 21)
    }

    /// Zicfilp's `lpad` is an `auipc` that writes nothing.
    pub fn is_landing_pad(self) -> bool {
        self.opcode() == AUIPC && self.rd() == ZERO
    }
}

pub const SIEVE: Sieve = Sieve { may_open_frame, ..Sieve::LETS_ALL_THROUGH };

/// Long and compressed instructions have rd in the same bits. Millicode links through t0.
fn may_open_frame(code: &Code<'_>, address: u64) -> bool {
    let half = Little.u16(code.region.from(address), 0);
    half.is_some_and(|half| matches!(Word(half.into()).rd(), SP | T0) || compressed::may_be_zcmp(half))
}

pub fn decode(code: &Code<'_>, address: u64) -> Option<Insn> {
    let half = Little.u16(code.region.from(address), 0).filter(|_| address & 1 == 0)?;
    if compressed::is_compressed(half) {
        return compressed::decode(code, address, half);
    }
    let word = Word::at(code, address)?;
    let (rd, rs1, rs2, funct3) = (word.rd(), word.rs1(), word.rs2(), word.funct3());
    let is_pointer = funct3 == if code.is_64_bit() { DOUBLEWORD } else { WORD };
    Some(match word.opcode() {
        LOAD if is_pointer => plain().load(rd, rs1, word.i_immediate()),
        STORE if is_pointer => plain().store(rs2, rs1, word.s_immediate()),
        OP_IMM if word.0 == NOP => plain().padding(),
        OP_IMM | OP_IMM_32 if funct3 == ADDI && rs1 == ZERO => plain().constant(rd, word.i_immediate()),
        OP_IMM | OP_IMM_32 if funct3 == ADDI => plain().add(rd, rs1, word.i_immediate()),
        OP_IMM if funct3 == SLLI && word.funct6() == 0 => plain().shift(rd, rs1, word.shift_amount()),
        OP if funct3 == ADD_OR_SUB => match word.funct7() {
            ADD if rs1 == ZERO => plain().add(rd, rs2, 0),
            operation @ (ADD | SUB) => plain().combine(rd, rs1, rs2, operation == SUB),
            _ => plain().clobber(rd),
        },
        LUI => plain().constant(rd, word.u_immediate()),
        BRANCH => plain().flow(Flow::Branch(displaced(address, word.b_immediate()))),
        JAL => jump(rd, displaced(address, word.j_immediate())),
        JALR => match upper_address(code, address.wrapping_sub(4), rs1) {
            Some(upper) => jump(rd, displaced(upper, word.i_immediate())),
            None => jump_by_register(plain(), rd, rs1),
        },
        SYSTEM if word.0 == ECALL => plain().clobber(A0).flow(Flow::Syscall),
        SYSTEM if matches!(word.0, EBREAK | UNIMP) => plain().flow(Flow::Trap),
        // Of the floating-point and vector instructions, only these write a general register.
        OP_FP if matches!(word.funct5(), FCMP | FCVT_TO_INTEGER | FMV_X_OR_FCLASS) => plain().clobber(rd),
        OP_V if funct3 == VSETVL || (funct3 == OPMVV && word.funct6() == VWXUNARY0) => plain().clobber(rd),
        LOAD_FP | MISC_MEM | STORE | STORE_FP | MADD | MSUB | NMSUB | NMADD | OP_FP | OP_V | OP_VE => plain(),
        LOAD | OP_IMM | AUIPC | OP_IMM_32 | AMO | OP | OP_32 | SYSTEM => plain().clobber(rd),
        _ => return None,
    })
}

/// What an `auipc` at `address` puts into `register`.
fn upper_address(code: &Code<'_>, address: u64, register: u8) -> Option<u64> {
    let word = Word::at(code, address).filter(|word| word.opcode() == AUIPC && word.rd() == register)?;
    Some(displaced(address, word.u_immediate()))
}

#[inline(always)]
fn jump(link: u8, target: u64) -> Insn {
    match link {
        RA => plain().flow(Flow::Call(Some(target))),
        T0 => plain().flow(Flow::Millicode { target, link }),
        _ => plain().clobber(link).flow(Flow::Jump(target)),
    }
}

#[inline(always)]
pub fn jump_by_register(insn: Insn, link: u8, target: u8) -> Insn {
    match (link, target) {
        (RA, _) => insn.flow(Flow::Call(None)),
        (ZERO, RA | T0) => insn.flow(Flow::Return(target)),
        // A PLT stub ends in `jalr t1, t3`.
        (T1, T3) => insn.flow(Flow::TailCall),
        // A TLS descriptor's resolver, which keeps every register but a0.
        (T0, _) => insn.clobber(T0).clobber(A0),
        _ => insn.clobber(link).jumps_through(target),
    }
}

/// `auipc t3, high; ld t3, low(t3)`, after a landing pad if there is one.
pub fn got_slot(code: &Code<'_>, address: u64) -> Option<u64> {
    let address = if Word::at(code, address)?.is_landing_pad() { address.wrapping_add(4) } else { address };
    let load = Word::at(code, address.wrapping_add(4)).filter(|it| (it.opcode(), it.rd(), it.rs1()) == (LOAD, T3, T3))?;
    Some(displaced(upper_address(code, address, T3)?, load.i_immediate()))
}
