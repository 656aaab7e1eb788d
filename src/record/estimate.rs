//! How long it would take to walk the samples that wait.
//!
//! A walk through code that has been read is quick, and one that must read its code takes many times as long. So a
//! sample weighs more if none before it was near its pc. The time for a unit of weight is measured as walks are done.

use super::clock::MILLISECOND;
use crate::abi::Pc;

/// What a sample adds to its weight of 1 if it is the first in a block of so many bytes. The pcs in a small block mostly
/// share one reading. A new page means new functions, whose symbols, tables and code must be paged in. A new MiB is
/// mostly a new file, whose symbols must be sorted.
const WEIGHTS_OF_NEW_BLOCKS: [(u64, u8); 3] = [(32, 5), (4 << 10, 24), (1 << 20, 150)];
/// Distant blocks may share a bit. If all are set, the estimate is only the mean time of a walk.
const BLOCKS: usize = 1 << 15;
/// Until so many units have been timed, they are taken to cost as much as on a slow board. For new code that is the
/// cost of stripped code, whose functions must be searched for.
const UNITS_TO_KNOW: u64 = 1536;
const FIRST_COST_OF_WALK: u64 = MILLISECOND / 16;
const FIRST_COST_OF_NEW_CODE: u64 = MILLISECOND / 5;
/// From then on it costs the mean of about so many of the latest. Walks get quicker as they go on.
const UNITS_IN_MEAN: u64 = 1024;

pub(super) struct Estimate {
    seen: Box<[u8]>,
    /// The weight of the samples that wait, and of those that were walked since `start_timing`.
    waiting: u64,
    walked: u64,
    waiting_samples: u64,
    /// The weight of all walks that have been timed.
    timed: u64,
    unit_cost: u64,
}

impl Estimate {
    pub(super) fn new() -> Self {
        Self { seen: vec![0; BLOCKS / 8].into(), waiting: 0, walked: 0, waiting_samples: 0, timed: 0, unit_cost: 0 }
    }

    /// Takes in a sample that begins to wait, and gives its weight.
    pub(super) fn add(&mut self, pc: u64) -> u8 {
        let mut weight = 1;
        for (block_bytes, more) in WEIGHTS_OF_NEW_BLOCKS {
            let block = Pc::interrupted(pc / block_bytes).hash_below(BLOCKS);
            let (byte, bit) = (&mut self.seen[block / 8], 1 << (block % 8));
            if *byte & bit != 0 {
                break;
            }
            (*byte, weight) = (*byte | bit, weight + more);
        }
        self.waiting += u64::from(weight);
        self.waiting_samples += 1;
        weight
    }

    pub(super) fn remove(&mut self, weight: u8) {
        self.waiting -= u64::from(weight);
        self.waiting_samples -= 1;
        self.walked += u64::from(weight);
    }

    pub(super) fn start_timing(&mut self) {
        self.walked = 0;
    }

    /// Says how long the walks since `start_timing` took.
    pub(super) fn note_time(&mut self, nanoseconds: u64) {
        let earlier = self.timed.min(UNITS_IN_MEAN);
        self.unit_cost = (self.unit_cost * earlier + nanoseconds) / (earlier + self.walked).max(1);
        self.timed += self.walked;
    }

    pub(super) fn nanoseconds(&self) -> u64 {
        if self.timed >= UNITS_TO_KNOW {
            return self.waiting * self.unit_cost;
        }
        self.waiting_samples * FIRST_COST_OF_WALK + (self.waiting - self.waiting_samples) * FIRST_COST_OF_NEW_CODE
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn new_code_weighs_more_and_the_estimate_follows_the_measured_time() {
        let mut estimate = Estimate::new();
        assert_eq!([0x80_0000, 0x80_001c, 0x80_0020, 0x80_1000].map(|pc| estimate.add(pc)), [180, 1, 6, 30]);
        assert_eq!(estimate.nanoseconds(), 4 * FIRST_COST_OF_WALK + 213 * FIRST_COST_OF_NEW_CODE);
        for _ in 0..2 {
            estimate.start_timing();
            for _ in 0..1000 {
                let weight = estimate.add(0x80_0000);
                estimate.remove(weight);
            }
            estimate.note_time(1000 * 7000);
        }
        assert_eq!(estimate.nanoseconds(), 217 * 7000);
    }
}
