//! `perf-PID.map`, in which a JIT compiler names its code: lines of `START SIZE NAME`.

use std::ops::Range;

use super::lines::{hex, lines, range_of_tail, split_field};
use crate::elf::Bytes;

/// An address that lies within reach of more earlier entries than this stays unnamed.
const MAX_OVERLAPS: usize = 256;

struct Entry {
    addresses: Range<u64>,
    /// The highest end of this entry and all before it.
    reach: u64,
    name: Range<u32>,
}

pub(crate) struct PerfMap {
    text: Bytes,
    entries: Vec<Entry>,
}

impl PerfMap {
    pub(crate) fn parse(text: Bytes) -> Result<Self, &'static str> {
        let parse = |line: (usize, &[u8])| {
            let (start, rest) = split_field(line.1);
            let (size, name) = split_field(rest);
            let start = hex(start).filter(|_| !name.is_empty())?;
            Some(Entry { addresses: start..start.checked_add(hex(size)?)?, reach: 0, name: range_of_tail(line, name) })
        };
        let mut entries: Vec<_> = lines(&text).filter_map(parse).collect();
        entries.sort_by_key(|entry| entry.addresses.start);
        let mut reach = 0;
        for entry in &mut entries {
            reach = entry.addresses.end.max(reach);
            entry.reach = reach;
        }
        if entries.is_empty() {
            Err("it has no line of the form `START SIZE NAME`")
        } else {
            Ok(Self { text, entries })
        }
    }

    /// Whether any entry holds the address.
    pub(super) fn covers(&self, address: u64) -> bool {
        self.starting_up_to(address).last().is_some_and(|entry| entry.reach > address)
    }

    fn starting_up_to(&self, address: u64) -> &[Entry] {
        &self.entries[..self.entries.partition_point(|entry| entry.addresses.start <= address)]
    }

    /// The map has no times, so memory that was used for two functions gets the name of neither.
    pub(crate) fn at(&self, address: u64) -> Option<(u64, &[u8])> {
        let before = self.starting_up_to(address);
        let within_reach = &before[before.partition_point(|entry| entry.reach <= address)..];
        let covering = within_reach.iter().rev().filter(|entry| entry.addresses.contains(&address));
        let name = |entry: &Entry| &self.text[entry.name.start as usize..entry.name.end as usize];
        let mut named = covering.map(|entry| (entry.addresses.start, name(entry)));
        let last = (within_reach.len() <= MAX_OVERLAPS).then(|| named.next())??;
        named.all(|(_, name)| name == last.1).then_some(last)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_may_hold_blanks_and_reused_memory_has_none() {
        let text = "0x3000 0x10 new\r\n\r\n1000 20 void Main.run(int, long)\r\n2ff0 40 old\r\nnonsense\r\n1000 20 void Main.run(int, long)";
        let map = PerfMap::parse(text.as_bytes().to_vec().into()).unwrap();
        assert_eq!(map.at(0x101f), Some((0x1000, &b"void Main.run(int, long)"[..])));
        assert_eq!(map.at(0x1020), None);
        assert_eq!(map.at(0x3008), None);
        assert_eq!(map.at(0x3010), Some((0x2ff0, &b"old"[..])));
    }
}
