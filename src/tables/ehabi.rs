//! ARM's exception tables: `.ARM.exidx`, and the longer entries that it points to.

use crate::descriptor::{displaced, signed};
use crate::walk::{Rule, Source};
use crate::{Region, Target};

const ENTRY_SIZE: u64 = 8;
const CANNOT_UNWIND: u32 = 1;
const COMPACT: u32 = 1 << 31;

/// The rule for the body of the function at `address`. `data_at` finds the segment that holds an address.
pub(crate) fn rule<'a>(
    target: Target,
    index: Region<'_>,
    data_at: impl Fn(u64) -> Option<Region<'a>>,
    address: u64,
) -> Option<Rule> {
    let word = |region: Region<'_>, at: u64| target.order().u32(region.from(at), 0);
    let pointee = |at: u64| Some(displaced(at, signed(word(index, at)?, 31)) & target.arch.word_mask());
    let entry = |number: u64| index.address.wrapping_add(number * ENTRY_SIZE);
    let (mut low, mut high) = (0, index.bytes.len() as u64 / ENTRY_SIZE);
    while low < high {
        let middle = low.midpoint(high);
        if pointee(entry(middle))? & !1 <= address { low = middle + 1 } else { high = middle }
    }
    let at = entry(low.checked_sub(1)?).wrapping_add(4);
    let (region, mut at) = match word(index, at)? {
        CANNOT_UNWIND => return None,
        inline if inline & COMPACT != 0 => (index, at),
        _ => (data_at(pointee(at)?)?, pointee(at)?),
    };
    // The opcodes follow a count of further words, and lie in each word from its high byte down.
    let (header_bytes, more_words) = match word(region, at)?.to_be_bytes() {
        [0x80, ..] => (1, 0),
        [0x81 | 0x82, count, ..] => (2, count),
        [0x83..=0xff, ..] => return None,
        _ => {
            at = at.wrapping_add(4);
            (1, word(region, at)?.to_be_bytes()[0])
        }
    };
    let words: Option<Vec<_>> =
        (0..=u64::from(more_words)).map(|number| word(region, at.wrapping_add(4 * number))).collect();
    run(target, words?.into_iter().flat_map(u32::to_be_bytes).skip(header_bytes))
}

/// The virtual sp, and where each register was popped from.
struct VirtualRegisters {
    sp: Source,
    registers: [Source; 16],
}

impl VirtualRegisters {
    fn advance(&mut self, bytes: i32) -> Option<()> {
        let Source::Register(base, offset) = self.sp else { return None };
        self.sp = Source::Register(base, offset.checked_add(bytes)?);
        Some(())
    }

    fn pop(&mut self, mask: u16, sp: u8) -> Option<()> {
        for number in (0..16).filter(|number| mask >> number & 1 == 1) {
            self.registers[number] = super::expression::dereference(self.sp)?;
            self.advance(4)?;
        }
        if mask >> sp & 1 == 1 {
            self.sp = *self.registers.get(usize::from(sp))?;
        }
        Some(())
    }
}

fn run(target: Target, mut opcodes: impl Iterator<Item = u8>) -> Option<Rule> {
    let arch = target.arch;
    let mut frame = VirtualRegisters {
        sp: Source::Register(arch.sp, 0),
        registers: core::array::from_fn(|number| Source::Register(number as u8, 0)),
    };
    while let Some(opcode) = opcodes.next().filter(|&opcode| opcode != 0xb0) {
        let doubles = |count: u8| 8 * (i32::from(count & 15) + 1);
        match opcode {
            0x00..=0x3f => frame.advance(4 * i32::from(opcode) + 4),
            0x40..=0x7f => frame.advance(-4 * i32::from(opcode & 0x3f) - 4),
            0x80..=0x8f => frame
                .pop(Some(u16::from_be_bytes([opcode & 15, opcodes.next()?]) << 4).filter(|&mask| mask != 0)?, arch.sp),
            0x90..=0x9f => frame.registers.get(usize::from(opcode & 15)).map(|&source| frame.sp = source),
            0xa0..=0xaf => frame.pop(((2 << (opcode & 7)) - 1) << 4 | u16::from(opcode & 8) << 11, arch.sp),
            0xb1 => frame.pop((opcodes.next()? & 15).into(), arch.sp),
            0xb2 => frame.advance(unsigned_leb128(&mut opcodes)?.checked_mul(4)?.checked_add(0x204)?),
            0xb3 => frame.advance(doubles(opcodes.next()?) + 4),
            0xb8..=0xbf => frame.advance(doubles(opcode & 7) + 4),
            0xc0..=0xc5 | 0xd0..=0xd7 => frame.advance(doubles(opcode & 7)),
            0xc6 | 0xc8 | 0xc9 => frame.advance(doubles(opcodes.next()?)),
            0xc7 => frame.advance(4 * opcodes.next()?.count_ones() as i32),
            _ => None,
        }?;
    }
    let source = |number: u8| frame.registers.get(usize::from(number)).copied().unwrap_or(Source::Unknown);
    let popped = [arch.pc, arch.return_register()].map(source);
    let return_address = popped.into_iter().find(|source| matches!(source, Source::Memory(..)))?;
    Some(Rule::new(arch, frame.sp, return_address, source))
}

fn unsigned_leb128(bytes: &mut impl Iterator<Item = u8>) -> Option<i32> {
    let mut value = 0;
    for shift in (0..28).step_by(7) {
        let byte = bytes.next()?;
        value |= i32::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(value);
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ByteOrder;
    use crate::walk::Source::{Memory, Register};

    const INDEX: u64 = 0x2000;

    /// The rule at `address`, given an index of one function at 0x1000 and the words that follow the index.
    fn rule_at(address: u64, entry: u32, table: &[u32]) -> Option<Rule> {
        let words = [0x7fff_f000, entry].into_iter().chain(table.iter().copied());
        let bytes: Vec<_> = words.flat_map(u32::to_le_bytes).collect();
        let target = Target::from_uname("arm", ByteOrder::Little).unwrap();
        rule(target, Region::new(INDEX, &bytes[..8]), |_| Some(Region::new(INDEX, &bytes)), address)
    }

    #[test]
    fn an_inline_entry_adds_to_sp_and_pops() {
        // vsp += 8; pop {r4-r7, lr}
        let frame_pointers = [Register(11, 0), Memory(13, 20), Source::Unknown];
        let found = rule_at(0x1004, 0x8001_abb0, &[]).map(|it| (it.cfa(), it.return_address(), it.frame_pointers()));
        assert_eq!(found, Some((Register(13, 28), Memory(13, 24), frame_pointers)));
        assert_eq!(rule_at(0x0ffc, 0x8001_abb0, &[]), None);
    }

    #[test]
    fn long_and_personality_entries_go_on_in_further_words() {
        // vsp = r7; vpop {d8-d9}; pop {r7, lr}
        let expected = Some((Register(7, 24), Memory(7, 20)));
        let found = |table: &[u32]| rule_at(0x1000, 4, table).map(|rule| (rule.cfa(), rule.return_address()));
        assert_eq!(found(&[0x8101_97d1, 0x8408_b0b0]), expected);
        assert_eq!(found(&[0x100, 0x0197_d184, 0x08b0_b0b0]), expected);
        assert_eq!(found(&[0x8102_97d1, 0x8408_b0b0]), None);
    }

    #[test]
    fn entries_that_give_no_saved_return_address_give_no_rule() {
        for entry in [CANNOT_UNWIND, 0x80b0_b0b0, 0x8080_00b0, 0x80ff_a8b0] {
            assert_eq!(rule_at(0x1000, entry, &[]), None, "{entry:#x}");
        }
    }
}
