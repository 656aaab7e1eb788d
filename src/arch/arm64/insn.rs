//! The A64 instructions. Register 31 is sp in some fields and zero in others.

use super::regs::{LR, SP};
use crate::ByteOrder::Little;
use crate::code::{Code, Flow, Insn, bits, displaced, signed};

const PLAIN: Insn = Insn::new(4);
const BTI_C: u32 = 0xd503_245f;

fn word_at(code: &Code<'_>, address: u64) -> Option<u32> {
    Little.u32(code.region.from(address), 0)
}

/// The register field that starts at a bit.
fn register(word: u32, low: u32) -> u8 {
    bits(word, low, 5) as u8
}

/// A write to a field in which 31 is the zero register.
fn write(insn: Insn, register: u8) -> Insn {
    if register == SP { insn } else { insn.clobber(register) }
}

pub fn decode(code: &Code<'_>, address: u64) -> Option<Insn> {
    let word = word_at(code, address).filter(|_| address & 3 == 0)?;
    let rd = register(word, 0);
    Some(match bits(word, 25, 4) {
        0b1000 | 0b1001 => with_immediate(word),
        0b1010 | 0b1011 => control(code, word, address),
        0b0101 | 0b1101 => with_registers(word),
        0b0100 | 0b0110 | 0b1100 | 0b1110 => memory(word),
        // Of the vector instructions, only conversions and moves write a general register.
        0b0111 | 0b1111 if word & 0x5f20_fc00 == 0x1e20_0000 && !matches!(bits(word, 16, 3), 2 | 3 | 7) => {
            write(PLAIN, rd)
        }
        0b0111 if word & 0xbfe0_ec00 == 0x0e00_2c00 => write(PLAIN, rd),
        // `addvl` and `addpl` move sp by an amount that only the hardware knows.
        0b0010 if word & 0xffa0_f000 == 0x0420_5000 => PLAIN.clobber(rd),
        0b0000 if word >> 31 == 0 => PLAIN.flow(Flow::Trap),
        0b0111 | 0b1111 | 0b0010 | 0b0000 => PLAIN,
        _ => return None,
    })
}

fn with_immediate(word: u32) -> Insn {
    let (rd, rn, wide) = (register(word, 0), register(word, 5), word >> 31 == 1);
    let (operation, half, position) = (bits(word, 29, 2), bits(word, 5, 16), 16 * bits(word, 21, 2));
    match bits(word, 23, 3) {
        2 if rd == SP && operation & 1 == 1 => PLAIN,
        2 if wide => {
            let amount = (bits(word, 10, 12) << (12 * bits(word, 22, 1))) as i32;
            PLAIN.add(rd, rn, if operation & 2 == 0 { amount } else { -amount })
        }
        2 | 3 => PLAIN.clobber(rd),
        4 if operation != 3 => PLAIN.clobber(rd),
        5 if rd != SP && position < 32 => match operation {
            0 => PLAIN.constant(rd, !(half << position) as i32),
            2 => PLAIN.constant(rd, (half << position) as i32),
            _ => PLAIN.insert_half(rd, half, position),
        },
        _ => write(PLAIN, rd),
    }
}

fn with_registers(word: u32) -> Insn {
    let (rd, rn, rm, subtract) = (register(word, 0), register(word, 5), register(word, 16), bits(word, 30, 1) == 1);
    if word & 0xbfe0_7c00 == 0x8b20_6000 && rm != SP {
        PLAIN.combine(rd, rn, rm, subtract)
    } else if word & 0x3fe0_0000 == 0x0b20_0000 {
        PLAIN.clobber(rd)
    } else if rd == SP || word & 0x1fe0_0000 == 0x1a40_0000 || word >> 16 == 0xdac1 {
        // Comparisons write nothing, and signing leaves an address what it was.
        PLAIN
    } else if word & 0xffe0_ffe0 == 0xaa00_03e0 && rm != SP {
        PLAIN.add(rd, rm, 0)
    } else if word & 0xbfe0_fc00 == 0x8b00_0000 && rn != SP && rm != SP {
        PLAIN.combine(rd, rn, rm, subtract)
    } else {
        PLAIN.clobber(rd)
    }
}

/// Whether `target` was last set by adding two registers, as for a jump table. Stubs and tail calls load theirs.
fn is_table_jump(code: &Code<'_>, address: u64, target: u8) -> bool {
    /// The scheduler may put other work between the addition and the jump.
    const REACH: u64 = 32;
    let mut earlier = (1..=REACH).map_while(|back| word_at(code, address.checked_sub(4 * back)?));
    earlier.find(|&word| register(word, 0) == target).is_some_and(|word| word >> 24 == 0x8b)
}

fn control(code: &Code<'_>, word: u32, address: u64) -> Insn {
    let target = |low, count| displaced(address, signed(bits(word, low, count), count) * 4);
    PLAIN.flow(match word >> 24 {
        0x14..=0x17 => Flow::Jump(target(0, 26)),
        0x94..=0x97 => Flow::Call(Some(target(0, 26))),
        0x54 | 0x34 | 0x35 | 0xb4 | 0xb5 => Flow::Branch(target(5, 19)),
        0x36 | 0x37 | 0xb6 | 0xb7 => Flow::Branch(target(5, 14)),
        0xd4 if bits(word, 21, 3) == 0 => return PLAIN.clobber(0).flow(Flow::Syscall),
        0xd5 if bits(word, 21, 1) == 1 => return write(PLAIN, register(word, 0)),
        0xd5 => Flow::Next,
        0xd6 | 0xd7 => match (bits(word, 21, 3), register(word, 5)) {
            (0, target @ (16 | 17)) if !is_table_jump(code, address, target) => Flow::TailCall,
            (0, _) => Flow::Indirect,
            (1, _) => Flow::Call(None),
            (2, SP) => Flow::Return(LR),
            (2, register) => Flow::Return(register),
            _ => Flow::Trap,
        },
        _ => Flow::Trap,
    })
}

/// Loads or stores one register at `base + offset`, if it is a whole general register.
fn transfer(insn: Insn, word: u32, register: u8, offset: i32, loads: bool, whole: bool) -> Insn {
    let base = self::register(word, 5);
    match (loads, whole) {
        _ if register == SP || bits(word, 26, 1) == 1 => insn,
        (true, true) => insn.load(register, base, offset),
        (true, false) => insn.clobber(register),
        (false, true) => insn.store(register, base, offset),
        (false, false) => insn,
    }
}

fn memory(word: u32) -> Insn {
    let (rt, base, size, vector) = (register(word, 0), register(word, 5), word >> 30, bits(word, 26, 1) == 1);
    // Both pairs and single registers say 1 for post-index and 3 for pre-index.
    let indexed = |mode: u32, offset: i32, access: &dyn Fn(i32) -> Insn| match mode {
        1 => access(0).add(base, base, offset),
        3 => access(offset).add(base, base, offset),
        _ => access(offset),
    };
    let operation = bits(word, 22, 2);
    let single = |offset| match (size, operation) {
        (3, 2) => PLAIN,
        _ => transfer(PLAIN, word, rt, offset, operation != 0, size == 3),
    };
    match word & 0x3b20_0000 {
        _ if word & 0x3a00_0000 == 0x2800_0000 => {
            let (loads, rt2) = (operation & 1 == 1, register(word, 10));
            let tags = !vector && size == 1 && !loads;
            let scale = if tags { 4 } else { 2 + (size >> u32::from(!vector)) };
            indexed(bits(word, 23, 2), signed(bits(word, 15, 7), 7) << scale, &|offset| {
                let (first, second) = ((rt, offset), (rt2, offset + 8));
                let order = if rt == base { [second, first] } else { [first, second] };
                order.iter().fold(PLAIN, |insn, &(rt, offset)| transfer(insn, word, rt, offset, loads, size == 2))
            })
        }
        0x3900_0000 | 0x3920_0000 => single((bits(word, 10, 12) << size) as i32),
        0x3800_0000 => indexed(bits(word, 10, 2), signed(bits(word, 12, 9), 9), &single),
        0x3820_0000 if bits(word, 10, 2) == 2 && (operation == 0 || (size, operation) == (3, 2)) => PLAIN,
        // Vector structures, with post-index.
        _ if word & 0xbe80_0000 == 0x0c80_0000 => PLAIN.clobber(base),
        _ if vector => PLAIN,
        // Exclusive stores write a status; plain release stores have 31 there.
        0x0800_0000 if operation & 1 == 0 => write(PLAIN, register(word, 16)),
        _ => write(PLAIN, rt),
    }
}

/// `adrp x16, page; ldr x17, [x16, offset]`, after a landing pad if there is one.
pub fn got_slot(code: &Code<'_>, address: u64) -> Option<u64> {
    let address = if word_at(code, address)? == BTI_C { address.wrapping_add(4) } else { address };
    let page = word_at(code, address).filter(|word| word & 0x9f00_001f == 0x9000_0010)?;
    let load = word_at(code, address.wrapping_add(4)).filter(|word| word & 0xffc0_03ff == 0xf940_0211)?;
    let pages = i64::from(signed(bits(page, 5, 19) << 2 | bits(page, 29, 2), 21));
    Some((address & !0xfff).wrapping_add_signed(pages << 12) | u64::from(bits(load, 10, 12) * 8))
}
