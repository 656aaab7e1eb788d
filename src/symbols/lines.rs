//! The lines and fields of symbol lists, however their lines end.

use std::ops::Range;

/// The position of the first of two bytes, or the length of `text`. A kallsyms has over a million fields, which are so
/// short that comparing a word at a time beats a call of `memchr`.
#[inline(always)]
fn position_of_either(text: &[u8], wanted: [u8; 2]) -> usize {
    const ONES: u64 = u64::MAX / 0xff;
    // Its lowest set bit is the top bit of the first byte that is zero.
    let zero_bytes = |word: u64| word.wrapping_sub(ONES) & !word & ONES << 7;
    let (words, rest) = text.as_chunks();
    for (index, word) in words.iter().enumerate() {
        let [first, second] = wanted.map(|byte| zero_bytes(u64::from_le_bytes(*word) ^ (ONES * u64::from(byte))));
        if first | second != 0 {
            return index * word.len() + ((first | second).trailing_zeros() / u8::BITS) as usize;
        }
    }
    text.len() - rest.len() + rest.iter().take_while(|byte| !wanted.contains(byte)).count()
}

/// Each line that is not blank, trimmed, with its offset in `text`.
#[inline]
pub(super) fn lines(text: &[u8]) -> impl Iterator<Item = (usize, &[u8])> {
    let mut rest = text;
    std::iter::from_fn(move || {
        let from_line = Some(rest.trim_ascii_start()).filter(|rest| !rest.is_empty())?;
        let line;
        (line, rest) = from_line.split_at(position_of_either(from_line, [b'\n', b'\r']));
        Some((text.len() - from_line.len(), line.trim_ascii_end()))
    })
}

/// The first field, and what follows the blanks after it.
#[inline]
pub(super) fn split_field(line: &[u8]) -> (&[u8], &[u8]) {
    let (field, rest) = line.split_at(position_of_either(line, [b' ', b'\t']));
    (field, rest.trim_ascii_start())
}

/// Where `tail`, which ends `line`, lies in the text.
pub(super) fn range_of_tail((offset, line): (usize, &[u8]), tail: &[u8]) -> Range<u32> {
    (offset + line.len() - tail.len()) as u32..(offset + line.len()) as u32
}

const NO_DIGIT: u8 = u8::MAX;
static DIGIT_VALUES: [u8; 256] = {
    let (mut values, mut byte) = ([NO_DIGIT; _], 0);
    while byte < u8::MAX {
        if let Some(value) = (byte as char).to_digit(16) {
            values[byte as usize] = value as u8;
        }
        byte += 1;
    }
    values
};

pub(super) fn hex(field: &[u8]) -> Option<u64> {
    let digits = field.strip_prefix(b"0x").or(field.strip_prefix(b"0X")).unwrap_or(field);
    // A table and no early exit, since a branch on each digit of an address is mispredicted.
    let values = digits.iter().map(|&digit| DIGIT_VALUES[usize::from(digit)]);
    let (number, all) = values.fold((0, 0), |(number, all), value| (number << 4 | u64::from(value), all | value));
    ((1..=16).contains(&digits.len()) && all != NO_DIGIT).then_some(number)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_search_by_words_finds_what_one_by_bytes_does() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..10_000 {
            let text = Vec::from_iter(
                (0..random.usize(..40)).map(|_| [random.u8(..), b'!', b'a', b'\x08'][random.usize(..4)]),
            );
            let due = memchr::memchr2(b' ', b'\t', &text).unwrap_or(text.len());
            assert_eq!(position_of_either(&text, [b' ', b'\t']), due);
        }
    }
}
