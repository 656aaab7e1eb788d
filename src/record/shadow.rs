//! A copy of some memory, and the changes that bring it up to date, in few bytes.
//!
//! A change is the number of words since the last one, and the XOR of the old and the new value. Most are short,
//! because a pointer is usually followed by one into the same region.
//!
//! | Form | First u32, from the lowest bit | Further u32s |
//! |---|---|---|
//! | short | 0, distance (7 bits), difference (24 bits) | |
//! | long | 1, 0, distance (14 bits), bits 32 to 47 | bits 0 to 31 |
//! | full | 1, 1, the same | bits 0 to 31, bits 48 to 63 |

use std::ops::Range;

pub(super) const WORD: usize = size_of::<usize>();
/// The most u32s that one word's change takes.
const LONGEST_CHANGE: usize = 1 + WORD / size_of::<u32>();
/// A shadow grows to take in words that lie up to this far from it. For others it starts afresh.
const NEAR: usize = (16 << 10) / WORD;

const IS_LONG: u32 = 1;
const IS_FULL: u32 = 2;
/// Where the distance and the difference start in the first u32.
const SHORT_DISTANCE: u32 = 1;
const SHORT_DIFFERENCE: u32 = 8;
const LONG_DISTANCE: u32 = 2;
const LONG_DIFFERENCE: u32 = 16;
/// The bits of a difference that the long form holds.
const LONG_BITS: u32 = u64::BITS - LONG_DIFFERENCE;

/// A run of words, and the index of the first in their address space.
#[derive(Clone, Copy)]
pub(super) struct Words<'a> {
    pub(super) start: usize,
    pub(super) words: &'a [usize],
}

/// What some memory held when it was last seen. The same calls keep the writer's and the reader's alike.
#[derive(Clone, Default)]
pub(super) struct Shadow {
    start: usize,
    pub(super) words: Vec<usize>,
}

impl Shadow {
    #[inline]
    fn window(&mut self, start: usize, length: usize) -> &mut [usize] {
        if start < self.start || start + length > self.start + self.words.len() {
            self.grow(start, length);
        }
        &mut self.words[start - self.start..][..length]
    }

    #[cold]
    fn grow(&mut self, start: usize, length: usize) {
        let old_end = self.start + self.words.len();
        let (low, high) = (start.min(self.start), old_end.max(start + length));
        let is_near = high - low <= length + NEAR;
        let (low, high) = if is_near { (low, high) } else { (start, start + length) };
        let mut words = vec![0; high - low];
        if is_near {
            words[self.start - low..old_end - low].copy_from_slice(&self.words);
        }
        *self = Self { start: low, words };
    }

    /// Takes in `new`, which has under 64 KiB, and writes what that changes. `room` must hold `most_room` for it.
    /// Gives how much of that is used.
    pub(super) fn encode(&mut self, new: Words, mut room: &mut [u32]) -> usize {
        let whole_room = room.len();
        let (old_runs, old_rest) = self.window(new.start, new.words.len()).as_chunks_mut();
        let (new_runs, new_rest) = new.words.as_chunks();
        // The distance from the last change to the run at hand. It is negative if that is in this run.
        let mut behind = 0u32;
        macro_rules! compare {
            ($old:expr, $new:expr, $index:expr) => {
                if $old != $new {
                    room =
                        append(room, behind.wrapping_add($index), (std::mem::replace(&mut $old, $new) ^ $new) as u64);
                    behind = u32::wrapping_neg($index);
                }
            };
        }
        // Most of a stack passes through nothing but this loop, and a compiler would not unroll it.
        macro_rules! compare_runs {
            ($($index:literal)*) => {
                const RUN: usize = [$($index),*].len();
                for (old, new) in std::iter::zip::<&mut [[_; RUN]], &[[_; RUN]]>(old_runs, new_runs) {
                    $(compare!(old[$index], new[$index], $index);)*
                    behind = behind.wrapping_add(RUN as u32);
                }
            };
        }
        compare_runs!(0 1 2 3 4 5 6 7);
        for ((old, &new), index) in old_rest.iter_mut().zip(new_rest).zip(0..) {
            compare!(*old, new, index);
        }
        whole_room - room.len()
    }

    /// Applies what `encode` gave for such a run of words. Gives their place in `self.words`.
    pub(super) fn decode(&mut self, start: usize, length: usize, changes: &[u32]) -> Range<usize> {
        let (window, mut changes, mut index) = (self.window(start, length), changes.iter().copied(), 0);
        while let Some(first) = changes.next() {
            let mut next = || u64::from(changes.next().unwrap_or(0));
            let (distance, difference) = if first & IS_LONG == 0 {
                (u32::from(first as u8) >> SHORT_DISTANCE, u64::from(first >> SHORT_DIFFERENCE))
            } else {
                let low = next() | u64::from(first >> LONG_DIFFERENCE) << u32::BITS;
                (
                    u32::from(first as u16) >> LONG_DISTANCE,
                    if first & IS_FULL == 0 { low } else { low | next() << LONG_BITS },
                )
            };
            index += distance as usize;
            window[index] ^= difference as usize;
        }
        start - self.start..start - self.start + length
    }
}

/// The u32s that the changes of so many words can take.
pub(super) fn most_room(words: usize) -> usize {
    LONGEST_CHANGE * words
}

/// Writes one change, and gives the rest of `room`.
#[cfg_attr(feature = "cli", inline)]
#[cfg_attr(not(feature = "cli"), inline(never))]
fn append(room: &mut [u32], distance: u32, difference: u64) -> &mut [u32] {
    let (low, high) = (difference as u32, (difference >> u32::BITS) as u32);
    if difference >> (u32::BITS - SHORT_DIFFERENCE) == 0 && distance >> (SHORT_DIFFERENCE - SHORT_DISTANCE) == 0 {
        return put(room, [low << SHORT_DIFFERENCE | distance << SHORT_DISTANCE]);
    }
    let first = high << LONG_DIFFERENCE | distance << LONG_DISTANCE | IS_LONG;
    match (difference >> LONG_BITS) as u32 {
        0 => put(room, [first, low]),
        top => put(room, [first | IS_FULL, low, top]),
    }
}

#[inline(always)]
fn put<const COUNT: usize>(room: &mut [u32], values: [u32; COUNT]) -> &mut [u32] {
    let (place, rest) = room.split_first_chunk_mut().expect("there is room for every change");
    *place = values;
    rest
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_bit_comes_back_at_every_kind_of_distance() {
        const MOST_WORDS: usize = u16::MAX as usize / WORD;
        let (mut writer, mut reader, mut words) = (Shadow::default(), Shadow::default(), vec![0; MOST_WORDS]);
        for bit in 0..usize::BITS {
            for index in [0, 7, 127, 128, MOST_WORDS - 1] {
                words[index] ^= 1 << bit;
                let mut changes = vec![0; most_room(MOST_WORDS)];
                let used = writer.encode(Words { start: 9, words: &words }, &mut changes);
                changes.truncate(used);
                assert_eq!(changes.len(), if bit >= 48 { 3 } else { 1 + usize::from(bit >= 24 || index >= 128) });
                let place = reader.decode(9, MOST_WORDS, &changes);
                assert!(reader.words[place] == words);
            }
        }
    }
}
