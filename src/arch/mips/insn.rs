//! The 32-bit instructions of MIPS32 and MIPS64.

use super::encoding::{Word, coprocessor, opcode, regimm, special, special3};
use super::regs::{A3, GP, RA, SP, T9, V0, ZERO};
use super::{OCTEON, RELEASE_6, release6};
use crate::descriptor::{Code, Delay, Flow, Insn, Sieve};

#[inline(always)]
pub fn plain() -> Insn {
    Insn::new(4)
}
/// A stub moves its return address out of $31 at most this many instructions before it returns.
const LONGEST_STUB: u64 = 16;
/// A function makes gp within this many instructions of its entry.
const GP_SETUP_LENGTH: u64 = 8;

pub const SIEVE: Sieve = Sieve {
    may_open_frame: |code, address| {
        word_at(code, address).is_some_and(|word| word.rs() == SP && (word.rt() == SP || word.rd() == SP))
    },
    ..Sieve::LETS_ALL_THROUGH
};

pub fn word_at(code: &Code<'_>, address: u64) -> Option<Word> {
    code.u32(address).map(Word)
}

/// Up to `count` instructions before `address`, nearest first.
pub fn words_before(code: &Code<'_>, address: u64, count: u64) -> impl Iterator<Item = Word> {
    (1..=count).map_while(move |back| word_at(code, address.checked_sub(4 * back)?))
}

fn delayed(flow: Flow) -> Insn {
    plain().flow(flow).delayed(Delay::Always, 4)
}

/// A branch-likely, whose delay slot runs only if it is taken.
fn likely(target: u64) -> Insn {
    plain().flow(Flow::Branch(target)).delayed(Delay::IfTaken, 4)
}

/// `rd = rs + amount` in any of the instruction sets. $0 needs care, since its number is the pc's.
pub fn add_immediate(insn: Insn, rd: u8, rs: u8, amount: i32) -> Insn {
    if rs == ZERO { insn.constant(rd, amount) } else { insn.add(rd, rs, amount) }
}

/// The kernel returns a value in $2 and an error flag in $7.
pub fn syscall(insn: Insn) -> Insn {
    insn.clobber(V0).clobber(A3).flow(Flow::Syscall)
}

/// What a jump through a register means by the calling convention.
pub fn jump_by_register(register: u8) -> Flow {
    match register {
        RA => Flow::Return(RA),
        T9 => Flow::TailCall,
        _ => Flow::Indirect,
    }
}

pub fn decode(code: &Code<'_>, address: u64) -> Option<Insn> {
    use opcode::*;
    let word = word_at(code, address).filter(|_| address & 3 == 0)?;
    if code.target.variant & RELEASE_6 != 0
        && let Some(insn) = release6::decode(word, address)
    {
        return Some(insn);
    }
    let (rs, rt, immediate) = (word.rs(), word.rt(), word.immediate());
    let target = word.branch_target(address, 16);
    Some(match word.opcode() {
        SPECIAL => decode_special(code, word, address),
        REGIMM => decode_regimm(code, word, address),
        COP0 | COP1 | COP2 => decode_coprocessor(word, target),
        SPECIAL2 => plain().clobber(word.rd()),
        SPECIAL3 if matches!(word.function(), special3::BSHFL | special3::DBSHFL) => plain().clobber(word.rd()),
        SPECIAL3 => plain().clobber(rt),

        J => delayed(Flow::Jump(word.jump_target(address))),
        JAL => delayed(Flow::Call(Some(word.jump_target(address)))),
        JALX => delayed(Flow::Call(Some(word.jump_target(address) | 1))),
        BEQ if rs == rt => delayed(Flow::Jump(target)),
        BEQ | BNE | BLEZ | BGTZ => delayed(Flow::Branch(target)),
        BEQL | BNEL | BLEZL | BGTZL => likely(target),
        // Octeon's `bbit0` and `bbit1`.
        LWC2 | LDC2 | SWC2 | SDC2 if code.target.variant & OCTEON != 0 => delayed(Flow::Branch(target)),
        // These are branches on Octeon and in release 6. A file that has them and says neither can't be trusted.
        LWC2 | LDC2 | SWC2 | SDC2 | PCREL => return None,

        ADDI | ADDIU | DADDI | DADDIU => add_immediate(plain(), rt, rs, immediate),
        ORI if rs == ZERO => plain().constant(rt, word.unsigned_immediate()),
        ORI => plain().or(rt, rs, word.unsigned_immediate()),
        LUI => plain().constant(rt, immediate << 16),
        SLTI | SLTIU | ANDI | XORI => plain().clobber(rt),

        LW if !code.is_64_bit() => plain().load(rt, rs, immediate),
        SW if !code.is_64_bit() => plain().store(rt, rs, immediate),
        LD => plain().load(rt, rs, immediate + code.target.offset_in_slot()),
        SD => plain().store(rt, rs, immediate + code.target.offset_in_slot()),
        LB | LBU | LH | LHU | LW | LWU | LWL | LWR | LDL | LDR | LL | LLD | SC | SCD => plain().clobber(rt),
        _ => plain(),
    })
}

fn decode_special(code: &Code<'_>, word: Word, address: u64) -> Insn {
    use special::*;
    let (rs, rt, rd) = (word.rs(), word.rt(), word.rd());
    if let Some((to, from)) = word.as_move() {
        return add_immediate(plain(), to, from, 0);
    }
    match word.function() {
        // `nop`, `ssnop`, `ehb` and `pause`.
        SLL if rd == ZERO => plain().padding(),
        SLL | DSLL => plain().shift(rd, rt, word.shift_amount()),
        JALR if rd != ZERO => delayed(Flow::Call(None)),
        JR | JALR => delayed(jump_register(code, rs, address)),
        SYSCALL => syscall(plain()),
        BREAK => plain().flow(Flow::Trap),
        ADD | ADDU | DADD | DADDU => plain().combine(rd, rs, rt, false),
        SUB | SUBU | DSUB | DSUBU => plain().combine(rd, rs, rt, true),
        // The conditional traps keep a code where others name rd.
        TGE | TGEU | TLT | TLTU | TEQ | TNE => plain(),
        _ => plain().clobber(rd),
    }
}

/// `jr`. Two of its forms come from the stubs through which MIPS16 code passes floating-point values:
///
/// ```text
/// mtc1 a0,$f12        move s2,ra
/// jr   v0             jalr v0
/// move t9,v0          ...
///                     jr   s2
/// ```
fn jump_register(code: &Code<'_>, register: u8, address: u64) -> Flow {
    let flow = jump_by_register(register);
    if flow != Flow::Indirect {
        return flow;
    }
    if word_at(code, address.wrapping_add(4)).and_then(Word::as_move) == Some((T9, register)) {
        return Flow::TailCall;
    }
    let is_jr = |word: &Word| (word.opcode(), word.function()) == (opcode::SPECIAL, special::JR);
    let mut stub = words_before(code, address, LONGEST_STUB).take_while(|word| !is_jr(word));
    if stub.any(|word| word.as_move() == Some((register, RA))) { Flow::Return(register) } else { flow }
}

fn decode_regimm(code: &Code<'_>, word: Word, address: u64) -> Insn {
    use regimm::*;
    let target = word.branch_target(address, 16);
    match word.rt() {
        // Position-independent code learns its own address from `nal`, or from a call of the next instruction.
        BLTZAL if word.rs() == ZERO => plain().clobber(RA),
        BLTZAL | BGEZAL if target == address.wrapping_add(8) && !starts_function(code, target) => plain().clobber(RA),
        BLTZAL | BGEZAL | BLTZALL | BGEZALL => delayed(Flow::Call(Some(target))),
        BGEZ if word.rs() == ZERO => delayed(Flow::Jump(target)),
        BLTZ | BGEZ => delayed(Flow::Branch(target)),
        BLTZL | BGEZL => likely(target),
        _ => plain(),
    }
}

fn decode_coprocessor(word: Word, target: u64) -> Insn {
    use coprocessor::*;
    match word.rs() {
        MF | DMF | CF | MFH => plain().clobber(word.rt()),
        BC if word.rt() & LIKELY != 0 => likely(target),
        BC => delayed(Flow::Branch(target)),
        BC1EQZ | BC1NEZ | BZ_V | BNZ_V | BZ_B..=BNZ_D if word.opcode() == opcode::COP1 => delayed(Flow::Branch(target)),
        _ => plain(),
    }
}

/// Whether the code soon makes gp from $25, as a function does. A call that never returns may lead straight into one.
fn starts_function(code: &Code<'_>, address: u64) -> bool {
    let makes_gp = |word: Word| {
        word.opcode() == opcode::SPECIAL
            && matches!(word.function(), special::ADDU | special::DADDU)
            && (word.rd(), word.rs(), word.rt()) == (GP, GP, T9)
    };
    (0..GP_SETUP_LENGTH).filter_map(|index| word_at(code, address.wrapping_add(4 * index))).any(makes_gp)
}
