//! The 16-bit instructions: the C extension, Zcb, Zcmp and Zcmt.

use super::ZCMP;
use super::insn::jump_by_register;
use super::regs::{A0, A1, RA, S0, S1, S2, SP, ZERO};
use crate::descriptor::{Code, Flow, Insn, bits, displaced, signed};

/// An instruction's quadrant and funct3.
type Opcode = (u32, u32);

const C_ADDI4SPN: Opcode = (0, 0);
const C_LW: Opcode = (0, 2);
/// `c.flw` on RV32.
const C_LD: Opcode = (0, 3);
const ZCB_LOAD_OR_STORE: Opcode = (0, 4);
const C_ADDI: Opcode = (1, 0);
/// `c.addiw` on RV64.
const C_JAL: Opcode = (1, 1);
const C_LI: Opcode = (1, 2);
/// `c.addi16sp` if it writes sp.
const C_LUI: Opcode = (1, 3);
const C_ARITHMETIC: Opcode = (1, 4);
const C_J: Opcode = (1, 5);
const C_BEQZ: Opcode = (1, 6);
const C_BNEZ: Opcode = (1, 7);
const C_SLLI: Opcode = (2, 0);
const C_LWSP: Opcode = (2, 2);
/// `c.flwsp` on RV32.
const C_LDSP: Opcode = (2, 3);
/// `c.jr`, `c.mv`, `c.ebreak`, `c.jalr` and `c.add`.
const C_JUMP_OR_ADD: Opcode = (2, 4);
/// Zcmp and Zcmt take over its encodings.
const C_FSDSP: Opcode = (2, 5);
const C_SWSP: Opcode = (2, 6);
/// `c.fswsp` on RV32.
const C_SDSP: Opcode = (2, 7);

// Bits 8 to 12 of Zcmp's and Zcmt's instructions.
const CM_JT_FIRST: u32 = 0x00;
const CM_JT_LAST: u32 = 0x03;
const CM_MV_FIRST: u32 = 0x0c;
const CM_MV_LAST: u32 = 0x0f;
const CM_PUSH: u32 = 0x18;
const CM_POP: u32 = 0x1a;
const CM_POPRETZ: u32 = 0x1c;
const CM_POPRET: u32 = 0x1e;
/// Bits 5 and 6 of `cm.mvsa01`, which copies a0 and a1 to s registers. `cm.mva01s` copies back.
const CM_MVSA01: u32 = 1;
/// The entries of Zcmt's jump table from this one on are calls.
const FIRST_CM_JALT: u32 = 32;

const C_UNIMP: u32 = 0x0000;
const C_NOP: u32 = 0x0001;

#[inline(always)]
fn plain() -> Insn {
    Insn::new(2)
}

pub fn is_compressed(half: u16) -> bool {
    half & 3 != 3
}

pub fn may_be_zcmp(half: u16) -> bool {
    Half(half.into()).opcode() == C_FSDSP
}

#[derive(Clone, Copy)]
struct Half(u32);

impl Half {
    fn opcode(self) -> Opcode {
        (bits(self.0, 0, 2), bits(self.0, 13, 3))
    }

    fn bit_12(self) -> bool {
        bits(self.0, 12, 1) == 1
    }

    fn rd(self) -> u8 {
        bits(self.0, 7, 5) as u8
    }

    fn rs2(self) -> u8 {
        bits(self.0, 2, 5) as u8
    }

    /// rd', one of x8 to x15.
    fn short_rd(self) -> u8 {
        S0 + bits(self.0, 2, 3) as u8
    }

    /// rs1', one of x8 to x15.
    fn short_rs1(self) -> u8 {
        S0 + bits(self.0, 7, 3) as u8
    }

    /// Gathers an immediate whose bits are scattered. As in the manual's figures, `positions` says for each bit from
    /// bit 12 downward which bit of the immediate it is.
    #[inline(always)]
    fn gather<const COUNT: usize>(self, positions: [u32; COUNT]) -> u32 {
        let moved = |index: usize| bits(self.0, 12 - index as u32, 1).checked_shl(positions[index]).unwrap_or(0);
        (0..COUNT).fold(0, |value, index| value | moved(index))
    }

    fn immediate(self) -> i32 {
        signed(bits(self.0, 12, 1) << 5 | bits(self.0, 2, 5), 6)
    }

    fn addi4spn_immediate(self) -> i32 {
        self.gather([5, 4, 9, 8, 7, 6, 2, 3]) as i32
    }

    fn addi16sp_immediate(self) -> i32 {
        signed(self.gather([9, NONE, NONE, NONE, NONE, NONE, 4, 6, 8, 7, 5]), 10)
    }

    fn jump_offset(self) -> i32 {
        signed(self.gather([11, 4, 9, 8, 10, 6, 7, 3, 2, 1, 5]), 12)
    }

    fn branch_offset(self) -> i32 {
        signed(self.gather([8, 4, 3, NONE, NONE, NONE, 7, 6, 2, 1, 5]), 9)
    }

    fn lwsp_offset(self) -> i32 {
        self.gather([5, NONE, NONE, NONE, NONE, NONE, 4, 3, 2, 7, 6]) as i32
    }

    fn ldsp_offset(self) -> i32 {
        self.gather([5, NONE, NONE, NONE, NONE, NONE, 4, 3, 8, 7, 6]) as i32
    }

    fn swsp_offset(self) -> i32 {
        self.gather([5, 4, 3, 2, 7, 6]) as i32
    }

    fn sdsp_offset(self) -> i32 {
        self.gather([5, 4, 3, 8, 7, 6]) as i32
    }

    /// Zcb's loads have 0 here, and its stores 1.
    fn is_zcb_load(self) -> bool {
        bits(self.0, 11, 2) == 0
    }

    /// The registers that a Zcmp push or pop lists: ra, then s0 onward. s10 comes only with s11.
    fn register_list(self) -> Option<u32> {
        let count = match bits(self.0, 4, 4) {
            ..4 => return None,
            15 => 12,
            list => list - 4,
        };
        Some((0..count).fold(1 << RA, |list, number| list | 1 << s_register(number)))
    }

    /// What a Zcmp push allocates beyond the saved registers.
    fn extra_stack(self) -> i32 {
        16 * bits(self.0, 2, 2) as i32
    }
}

/// In place of a position: the bit is no part of the immediate.
const NONE: u32 = u32::MAX;

fn s_register(number: u32) -> u8 {
    match number {
        0 => S0,
        1 => S1,
        _ => S2 + (number - 2) as u8,
    }
}

pub fn decode(code: &Code<'_>, address: u64, half: u16) -> Option<Insn> {
    let (half, is_rv64) = (Half(half.into()), code.is_64_bit());
    let (rd, rs2) = (half.rd(), half.rs2());
    Some(match half.opcode() {
        C_ADDI4SPN if half.0 == C_UNIMP => plain().flow(Flow::Trap),
        C_ADDI4SPN => plain().add(half.short_rd(), SP, half.addi4spn_immediate()),
        C_LW => plain().clobber(half.short_rd()),
        C_LD if is_rv64 => plain().clobber(half.short_rd()),
        ZCB_LOAD_OR_STORE if half.is_zcb_load() => plain().clobber(half.short_rd()),

        C_ADDI if half.0 == C_NOP => plain().padding(),
        C_ADDI => plain().add(rd, rd, half.immediate()),
        C_JAL if is_rv64 => plain().add(rd, rd, half.immediate()),
        C_JAL => plain().flow(Flow::Call(Some(displaced(address, half.jump_offset())))),
        C_LI => plain().constant(rd, half.immediate()),
        C_LUI if rd == SP => plain().add(SP, SP, half.addi16sp_immediate()),
        // The may-be-operations, which the shadow stack uses, write nothing.
        C_LUI if half.immediate() == 0 => plain(),
        C_LUI => plain().constant(rd, half.immediate() << 12),
        C_ARITHMETIC => plain().clobber(half.short_rs1()),
        C_J => plain().flow(Flow::Jump(displaced(address, half.jump_offset()))),
        C_BEQZ | C_BNEZ => plain().flow(Flow::Branch(displaced(address, half.branch_offset()))),

        C_SLLI => plain().shift(rd, rd, half.immediate() as u8 % 64),
        C_LWSP if is_rv64 => plain().clobber(rd),
        C_LWSP => plain().load(rd, SP, half.lwsp_offset()),
        C_LDSP if is_rv64 => plain().load(rd, SP, half.ldsp_offset()),
        C_JUMP_OR_ADD => match (half.bit_12(), rd, rs2) {
            (_, ZERO, ZERO) => plain().flow(Flow::Trap),
            (links, _, ZERO) => jump_by_register(plain(), if links { RA } else { ZERO }, rd),
            (false, ..) => plain().add(rd, rs2, 0),
            (true, ..) => plain().combine(rd, rd, rs2, false),
        },
        C_FSDSP if code.target.variant & ZCMP != 0 => return zcmp(half, code.target.arch.word.into()),
        C_SWSP if !is_rv64 => plain().store(rs2, SP, half.swsp_offset()),
        C_SDSP if is_rv64 => plain().store(rs2, SP, half.sdsp_offset()),
        _ => plain(),
    })
}

fn zcmp(half: Half, word: i32) -> Option<Insn> {
    Some(match bits(half.0, 8, 5) {
        CM_JT_FIRST..=CM_JT_LAST if bits(half.0, 2, 8) < FIRST_CM_JALT => plain().flow(Flow::Indirect),
        CM_JT_FIRST..=CM_JT_LAST => plain().flow(Flow::Call(None)),
        CM_MV_FIRST..=CM_MV_LAST if bits(half.0, 5, 2) == CM_MVSA01 => {
            plain().clobber(s_register(bits(half.0, 7, 3))).clobber(s_register(bits(half.0, 2, 3)))
        }
        CM_MV_FIRST..=CM_MV_LAST => plain().clobber(A0).clobber(A1),
        operation => return push_or_pop(half, operation, word),
    })
}

/// Zcmp saves ra lowest and the s registers above it, against the top of the frame.
fn push_or_pop(half: Half, operation: u32, word: i32) -> Option<Insn> {
    const STACK_ALIGNMENT: u32 = 16;
    let list = half.register_list()?;
    let saved = list.count_ones() as i32 * word;
    let frame = (saved as u32).next_multiple_of(STACK_ALIGNMENT) as i32 + half.extra_stack();
    let pop = plain().load_multiple(list, SP, (frame - saved) as i16).add(SP, SP, frame);
    match operation {
        CM_PUSH => Some(plain().store_multiple(list, SP, -saved as i16).add(SP, SP, -frame)),
        CM_POP => Some(pop),
        CM_POPRETZ | CM_POPRET => Some(pop.flow(Flow::Return(RA))),
        _ => None,
    }
}
