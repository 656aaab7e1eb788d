//! Decodes 32-bit powerpc instructions into their effects on a frame.

use super::opcodes::*;
use super::regs::{CTR, LINK, R0, R11, SCRATCH};
use crate::descriptor::{Code, Flow, Insn, bits, displaced, signed};

const LENGTH: u8 = 4;
#[inline(always)]
fn plain() -> Insn {
    Insn::new(LENGTH)
}
/// The bits of BO that make a branch ignore both the condition and the count register.
const BO_ALWAYS: u32 = 0b10100;
/// The value of TO that makes a trap ignore its comparison.
const TO_ALWAYS: u8 = 31;

/// An instruction's fields, by the ISA's names.
#[derive(Clone, Copy)]
struct Word(u32);

impl Word {
    fn opcode(self) -> u32 {
        bits(self.0, 26, 6)
    }

    fn extended_opcode(self) -> u32 {
        bits(self.0, 1, 10)
    }

    /// The target of a load or of arithmetic. A store's or a logical operation's source, RS, lies there too.
    fn rt(self) -> u8 {
        bits(self.0, 21, 5) as u8
    }

    fn ra(self) -> u8 {
        bits(self.0, 16, 5) as u8
    }

    fn rb(self) -> u8 {
        bits(self.0, 11, 5) as u8
    }

    fn displacement(self) -> i32 {
        signed(self.0, 16)
    }

    fn unsigned_immediate(self) -> i32 {
        bits(self.0, 0, 16) as i32
    }

    /// Its two halves are swapped.
    fn spr(self) -> u32 {
        u32::from(self.rb()) << 5 | u32::from(self.ra())
    }

    fn is_unconditional(self) -> bool {
        u32::from(self.rt()) & BO_ALWAYS == BO_ALWAYS
    }

    /// LK: the branch leaves its return address in the link register.
    fn links(self) -> bool {
        bits(self.0, 0, 1) == 1
    }

    /// The target of a branch at `address`, whose displacement has `width` bits. AA makes it absolute.
    fn target(self, address: u64, width: u32) -> u64 {
        let base = if bits(self.0, 1, 1) == 1 { 0 } else { address };
        displaced(base, signed(self.0 & !0b11, width)) & u64::from(u32::MAX)
    }
}

pub fn decode(code: &Code<'_>, address: u64) -> Option<Insn> {
    let word = Word(code.u32(address).filter(|_| address.is_multiple_of(LENGTH.into()))?);
    let (rt, ra, displacement) = (word.rt(), word.ra(), word.displacement());
    let update = |insn: Insn| insn.add(ra, ra, displacement);
    Some(match word.opcode() {
        // As the base of an address or a sum, RA = 0 stands for the number 0.
        ADDI if ra == 0 => plain().constant(rt, displacement),
        ADDIS if ra == 0 => plain().constant(rt, displacement << 16),
        LWZ if ra == 0 => plain().clobber(rt),
        STW if ra == 0 => plain(),
        ADDI | ADDIC | ADDIC_RECORD => plain().add(rt, ra, displacement),
        ADDIS => plain().add(rt, ra, displacement << 16),
        ORI if word.unsigned_immediate() == 0 => plain().add(ra, rt, 0),
        ORI => plain().or(ra, rt, word.unsigned_immediate()),
        LWZ => plain().load(rt, ra, displacement),
        STW => plain().store(rt, ra, displacement),
        LWZU => update(plain().load(rt, ra, displacement)),
        STWU => update(plain().store(rt, ra, displacement)),
        LMW => plain().load_multiple(u32::MAX << rt, ra, displacement as i16),
        STMW => plain().store_multiple(u32::MAX << rt, ra, displacement as i16),
        MULLI | SUBFIC | LBZ | LHZ | LHA => plain().clobber(rt),
        LBZU | LHZU | LHAU => update(plain().clobber(rt)),
        STBU | STHU | LFSU | LFDU | STFSU | STFDU => update(plain()),
        RLWIMI | RLWINM | RLWNM | ORIS | XORI | XORIS | ANDI | ANDIS => plain().clobber(ra),
        CMPI | CMPLI | TWI | STB | STH | LFS | LFD | STFS | STFD => plain(),
        FLOAT_SINGLE | FLOAT_DOUBLE | VECTOR | VSX => plain(),
        SC => plain().clobber(R0).clobber(3).flow(Flow::Syscall),
        B => branch(word, address, word.target(address, 26)),
        BC => conditional_branch(word, address),
        XL_FORM if ends_stub(code, word, address) => plain().flow(Flow::TailCall),
        XL_FORM => branch_to_register(word),
        X_FORM => return on_registers(word),
        _ => return None,
    })
}

fn branch(word: Word, address: u64, target: u64) -> Insn {
    match word.links() {
        // Position-independent code reads the pc so.
        true if target == address.wrapping_add(LENGTH.into()) => plain().clobber(LINK),
        true => plain().flow(Flow::Call(Some(target))),
        false => plain().flow(Flow::Jump(target)),
    }
}

fn conditional_branch(word: Word, address: u64) -> Insn {
    let target = word.target(address, 16);
    match (word.is_unconditional(), word.links()) {
        // `bcl 20,31` reads the pc too, and may skip a constant. The processor knows that it is no call.
        (true, true) if target == address.wrapping_add(LENGTH.into()) => plain().clobber(LINK),
        (true, true) => plain().clobber(LINK).flow(Flow::Jump(target)),
        (true, false) => plain().flow(Flow::Jump(target)),
        (false, true) => conditional(plain().flow(Flow::Call(Some(target)))),
        (false, false) => plain().flow(Flow::Branch(target)),
    }
}

fn branch_to_register(word: Word) -> Insn {
    let insn = match (word.extended_opcode(), word.links()) {
        (BCLR | BCCTR, true) => plain().flow(Flow::Call(None)),
        (BCLR, false) => plain().flow(Flow::Return(LINK)),
        (BCCTR, false) => plain().jumps_through(CTR),
        _ => return plain(),
    };
    if word.is_unconditional() { insn } else { conditional(insn) }
}

/// `lwz r11, ...; mtctr r11; bctr`, with which every PLT stub ends. A `switch` adds its table's address in between.
fn ends_stub(code: &Code<'_>, jump: Word, address: u64) -> bool {
    let before = |count: u64| code.u32(address.wrapping_sub(count * u64::from(LENGTH))).map(Word);
    (jump.extended_opcode(), jump.links(), jump.is_unconditional()) == (BCCTR, false, true)
        && before(1).is_some_and(|it| (it.opcode(), it.extended_opcode(), it.rt()) == (X_FORM, MTSPR, R11))
        && before(2).is_some_and(|it| (it.opcode(), it.rt()) == (LWZ, R11))
}

fn conditional(mut insn: Insn) -> Insn {
    insn.skip = LENGTH;
    insn
}

fn on_registers(word: Word) -> Option<Insn> {
    let (rt, ra, rb, opcode) = (word.rt(), word.ra(), word.rb(), word.extended_opcode());
    let special = match word.spr() {
        SPR_LR => Some(LINK),
        SPR_CTR => Some(CTR),
        _ => None,
    };
    let is_in = |opcodes: &[u32]| opcodes.contains(&opcode);
    Some(match opcode {
        OR if rt == rb => plain().add(ra, rt, 0),
        OR => plain().clobber(ra),
        ADD => plain().combine(rt, ra, rb, false),
        SUBF => plain().combine(rt, rb, ra, true),
        // It opens a large frame or an `alloca`, and stores the back chain at the new sp.
        STWUX => plain().add(SCRATCH, rt, 0).combine(ra, ra, rb, false).store(SCRATCH, ra, 0).clobber(SCRATCH),
        MFSPR => special.map_or(plain().clobber(rt), |special| plain().add(rt, special, 0)),
        MTSPR => special.map_or(plain(), |special| plain().add(special, rt, 0)),
        TW if rt == TO_ALWAYS => plain().flow(Flow::Trap),
        TW => plain(),
        _ if bits(opcode, 0, 5) == ISEL || ARITHMETIC.contains(&bits(opcode, 0, 9)) || is_in(&LOADS_TO_RT) => plain().clobber(rt),
        _ if is_in(&LOADS_WITH_UPDATE) => plain().clobber(rt).clobber(ra),
        _ if is_in(&LOGICAL) || is_in(&OTHER_UPDATES) => plain().clobber(ra),
        _ if is_in(&COMPARISONS) || is_in(&STORES) || is_in(&CACHE_AND_ORDERING) || is_in(&OTHER_REGISTER_FILES) => plain(),
        _ => return None,
    })
}

/// The stub of a program at a fixed address: `lis r11, high; lwz r11, low(r11); mtctr r11; bctr`. A library's stubs
/// count from r30, whose value only the caller knows.
pub fn got_slot(code: &Code<'_>, address: u64) -> Option<u64> {
    let word = |index: u64| code.u32(address.wrapping_add(index * u64::from(LENGTH))).map(Word);
    let (high, low, to_counter, jump) = (word(0)?, word(1)?, word(2)?, word(3)?);
    let is_stub = (high.opcode(), high.ra()) == (ADDIS, 0)
        && (low.opcode(), low.ra()) == (LWZ, high.rt())
        && (to_counter.opcode(), to_counter.extended_opcode(), to_counter.rt()) == (X_FORM, MTSPR, low.rt())
        && (jump.opcode(), jump.extended_opcode()) == (XL_FORM, BCCTR);
    is_stub.then(|| displaced((high.unsigned_immediate() as u64) << 16, low.displacement()))
}
