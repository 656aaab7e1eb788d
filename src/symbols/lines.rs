//! The lines and fields of symbol lists, however their lines end.

use std::ops::Range;

/// Each line that is not blank, trimmed, with its offset in `text`.
pub(super) fn lines(text: &[u8]) -> impl Iterator<Item = (usize, &[u8])> {
    let mut start = 0;
    memchr::memchr2_iter(b'\n', b'\r', text).chain([text.len()]).filter_map(move |end| {
        let line = text[std::mem::replace(&mut start, end + 1)..end].trim_ascii_start();
        (!line.is_empty()).then(|| (end - line.len(), line.trim_ascii_end()))
    })
}

/// The first field, and what follows the blanks after it.
pub(super) fn split_field(line: &[u8]) -> (&[u8], &[u8]) {
    let (field, rest) = line.split_at(memchr::memchr2(b' ', b'\t', line).unwrap_or(line.len()));
    (field, rest.trim_ascii_start())
}

/// Where `tail`, which ends `line`, lies in the text.
pub(super) fn range_of_tail((offset, line): (usize, &[u8]), tail: &[u8]) -> Range<u32> {
    (offset + line.len() - tail.len()) as u32..(offset + line.len()) as u32
}

pub(super) fn hex(field: &[u8]) -> Option<u64> {
    let digits = field.strip_prefix(b"0x").or(field.strip_prefix(b"0X")).unwrap_or(field);
    u64::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()
}
