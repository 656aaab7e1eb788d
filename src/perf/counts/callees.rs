//! How a frame's samples divide among its callees, told in few bits by how they have divided before.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use super::{END, Entry, KERNEL, entry, parts};
use crate::Origin;
use crate::perf::bits::{Chance, Coder, NumberChances};
use crate::perf::stored;

/// One caller's list keeps this many, the most frequent.
const MAX_LISTED: usize = 4096;
/// Enough for `MAX_SAMPLES`.
const COUNT_DIGITS: usize = 21;
/// An expected count is measured in parts of one sample, and classed by the half octave.
const PARTS: u64 = 256;
const CLASSES: usize = 57;

/// An entry and a number of samples.
pub(super) type Share = (Entry, u32);

/// The chances for the counts of one class.
#[derive(Clone)]
struct CountChances {
    is_none: Chance,
    is_all: Chance,
    error: NumberChances<COUNT_DIGITS>,
}

/// The chances for one kind of count, by class.
struct Counts(Vec<CountChances>);

impl Default for Counts {
    fn default() -> Self {
        let error = [[Chance::EVEN; 2]; COUNT_DIGITS];
        Self(vec![CountChances { is_none: Chance::EVEN, is_all: Chance::EVEN, error }; CLASSES])
    }
}

impl Counts {
    /// Codes `count`, which is up to `samples`, and is expected to be the same part of them as `weight` is of `total`.
    fn code(&mut self, coder: &mut dyn Coder, count: u32, samples: u32, (weight, total): (u64, u64)) -> Option<u32> {
        let class = |parts: u64| (parts * parts + 1).ilog2() as usize;
        let (all, count) = (u64::from(samples) * PARTS, u64::from(count));
        let expected = all * weight / total;
        if coder.bit(&mut self.0[class(expected)].is_none, count == 0)? {
            return Some(0);
        }
        if samples == 1 || coder.bit(&mut self.0[class(all - expected)].is_all, count == u64::from(samples))? {
            return Some(samples);
        }
        // Counts on either side of the guess take turns, until those below it have run out.
        let guess = (expected / PARTS).max(1);
        let error = if count < 2 * guess { zigzag(count.wrapping_sub(guess)) } else { count - 1 };
        let error = coder.number(&mut self.0[class(expected)].error, error)?;
        let count = if error < 2 * guess - 1 { guess.wrapping_add(unzigzag(error)) } else { error + 1 };
        (count < u64::from(samples)).then_some(count as u32)
    }
}

/// Turns the differences 0, -1, 1, -2 into 0, 1, 2, 3.
fn zigzag(difference: u64) -> u64 {
    difference << 1 ^ (difference.cast_signed() >> 63).cast_unsigned()
}

fn unzigzag(number: u64) -> u64 {
    number >> 1 ^ (number & 1).wrapping_neg()
}

/// The chances for entries that their caller's list lacks, by whether they are compared with a sibling or the caller.
struct NewEntries {
    has_same_tag: [Chance; 2],
    tag: NumberChances<8>,
    distance: [NumberChances<64>; 2],
    samples: NumberChances<COUNT_DIGITS>,
    takes_rest: [Chance; 2],
    /// The last new address in user code, and in the kernel.
    latest: [u64; 2],
}

impl Default for NewEntries {
    fn default() -> Self {
        const EVEN: [Chance; 2] = [Chance::EVEN; 2];
        let (tag, distance, samples) = ([EVEN; _], [[EVEN; _]; 2], [EVEN; _]);
        Self { has_same_tag: EVEN, tag, distance, samples, takes_rest: EVEN, latest: [0; 2] }
    }
}

impl NewEntries {
    /// Codes an entry and its count, which is up to `samples`.
    fn code(
        &mut self,
        coder: &mut dyn Coder,
        (new, count): Share,
        samples: u32,
        (caller, sibling): (Entry, Option<Entry>),
    ) -> Option<Share> {
        let kind = usize::from(sibling.is_some());
        let ((address, tag), (near, usual_tag)) = (parts(new), parts(sibling.unwrap_or(caller)));
        let tag = match coder.bit(&mut self.has_same_tag[kind], tag == usual_tag)? {
            true => usual_tag,
            false => coder.number(&mut self.tag, tag.into())? as u8,
        };
        let latest = &mut self.latest[usize::from(tag & KERNEL != 0)];
        let near = if (tag ^ usual_tag) & KERNEL == 0 { near } else { *latest };
        let distance = coder.number(&mut self.distance[kind], zigzag(address.wrapping_sub(near)))?;
        *latest = near.wrapping_add(unzigzag(distance));
        let count = match samples == 1 || coder.bit(&mut self.takes_rest[kind], count == samples)? {
            true => samples,
            false => coder.number(&mut self.samples, count.saturating_sub(1).into())? as u32 + 1,
        };
        (count <= samples).then_some((entry(*latest, tag), count))
    }
}

/// What the writer and the reader both remember of the earlier stacks.
#[derive(Default)]
pub(super) struct Callees {
    /// For each entry, those that have been seen directly below it, with their samples so far, the most first.
    of: FxHashMap<Entry, Vec<Share>>,
    /// How many entries have been added to the lists.
    pub(super) added: usize,
    known: Counts,
    unknown: Counts,
    new: NewEntries,
}

impl Callees {
    /// Codes how a caller's samples divide among its callees, and returns that. The writer passes it as `shares`.
    /// Both are sorted by entry.
    pub(super) fn code(
        &mut self,
        coder: &mut dyn Coder,
        (caller, samples): Share,
        shares: &[Share],
    ) -> Option<Vec<Share>> {
        let is_sampled = parts(caller).1 & !KERNEL == stored::origin_code(Origin::Sampled);
        let listed = self.of.entry(caller).or_insert_with(|| Vec::from_iter(is_sampled.then_some((END, 1))));
        let mut unlisted = shares.to_vec();
        let mut take = |callee| {
            let index = shares.binary_search_by_key(&callee, |&(entry, _)| entry);
            index.map_or(0, |index| std::mem::take(&mut unlisted[index].1))
        };
        let counts: Vec<_> = listed.iter().map(|&(callee, _)| take(callee)).collect();
        let mut total: u64 = listed.iter().map(|&(_, weight)| u64::from(weight)).sum();

        // New callees are about as likely as those that have been seen only once (Good and Turing).
        let rare = listed.iter().filter(|&&(_, weight)| weight == 1).count() as u64;
        let mut of_new = match total {
            0 => samples,
            _ => self.unknown.code(
                coder,
                samples - counts.iter().sum::<u32>(),
                samples,
                (2 * rare + 1, 2 * total + 2),
            )?,
        };
        let (mut found, mut left) = (Vec::new(), samples - of_new);
        for ((callee, weight), count) in listed.iter_mut().zip(counts) {
            let share = (u64::from(*weight), total);
            let count =
                if left == 0 || share.0 == total { left } else { self.known.code(coder, count, left, share)? };
            found.extend((count > 0).then_some((*callee, count)));
            (left, total, *weight) = (left - count, total - share.0, weight.saturating_add(count));
        }

        let mut unlisted = unlisted.into_iter().filter(|&(_, count)| count > 0);
        let mut sibling = listed.iter().map(|&(callee, _)| callee).find(|&callee| callee != END);
        while of_new > 0 {
            let share = self.new.code(coder, unlisted.next().unwrap_or_default(), of_new, (caller, sibling))?;
            listed.push(share);
            found.push(share);
            (sibling, of_new, self.added) = (Some(share.0), of_new - share.1, self.added + 1);
        }
        listed.sort_unstable_by_key(|&(callee, weight)| (Reverse(weight), callee));
        listed.truncate(MAX_LISTED);
        found.sort_unstable();
        Some(found)
    }
}
