//! The kernel's functions in little memory. A distribution's kernel has some 100,000, and few are ever looked up.

use std::ops::Range;

const FUNCTIONS_PER_RUN: u32 = 64;

/// Functions that follow each other without a gap.
struct Run {
    start: u64,
    /// Where its first entry is in `FunctionTable::entries`.
    position: u32,
    count: u32,
}

#[derive(Default)]
pub(super) struct FunctionTable {
    /// Sorted by address.
    runs: Vec<Run>,
    /// For each function: its size in three bytes, how many bytes of its name are those of the name before it, how
    /// many others follow, and those.
    entries: Vec<u8>,
    /// The run that was added to last, where it ends, and its last name.
    last_run: usize,
    last_end: u64,
    last_name: Vec<u8>,
}

impl FunctionTable {
    /// Functions must not overlap. Names are cut at 255 bytes, and one function can't be longer than 16 MiB.
    pub(super) fn add(&mut self, addresses: Range<u64>, name: &[u8]) {
        let [size @ .., 0] =
            u32::try_from(addresses.end.wrapping_sub(addresses.start)).unwrap_or(u32::MAX).to_le_bytes()
        else {
            return;
        };
        let has_room = self.runs.get(self.last_run).is_some_and(|run| run.count < FUNCTIONS_PER_RUN);
        if !has_room || addresses.start != self.last_end {
            self.last_run = self.runs.partition_point(|run| run.start < addresses.start);
            let run = Run { start: addresses.start, position: self.entries.len() as u32, count: 0 };
            self.runs.insert(self.last_run, run);
            self.last_name.clear();
        }
        self.runs[self.last_run].count += 1;
        self.last_end = addresses.end;
        let name = &name[..name.len().min(u8::MAX.into())];
        let shared = name.iter().zip(&self.last_name).take_while(|(new, old)| new == old).count();
        self.entries.extend_from_slice(&size);
        self.entries.extend_from_slice(&[shared as u8, (name.len() - shared) as u8]);
        self.entries.extend_from_slice(&name[shared..]);
        name.clone_into(&mut self.last_name);
    }

    /// The start, size and name of the function at `address`.
    pub(super) fn at(&self, address: u64) -> Option<(u64, u64, Vec<u8>)> {
        let run = self.runs[..self.runs.partition_point(|run| run.start <= address)].last()?;
        let (mut start, mut entries, mut name) = (run.start, &self.entries[run.position as usize..], Vec::new());
        for _ in 0..run.count {
            let (&[low, middle, high, shared, more], rest) = entries.split_first_chunk()?;
            let size = u64::from(u32::from_le_bytes([low, middle, high, 0]));
            name.truncate(shared.into());
            name.extend_from_slice(&rest[..more.into()]);
            if address - start < size {
                return Some((start, size, name));
            }
            (start, entries) = (start + size, &rest[more.into()..]);
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_function_is_found_and_gaps_stay_empty() {
        let mut table = FunctionTable::default();
        // Two stretches of code, the higher one first.
        let starts = || (0..200).map(|index| 0x9000 + 16 * index).chain((0..200).map(|index| 0x1000 + 16 * index));
        starts().for_each(|start| table.add(start..start + 16, format!("tcp_{start}").as_bytes()));
        for start in starts() {
            assert_eq!(table.at(start + 15), Some((start, 16, format!("tcp_{start}").into())));
        }
        assert_eq!([0xfff, 0x1c80, 0x9c80].map(|address| table.at(address)), [None, None, None]);
    }
}
