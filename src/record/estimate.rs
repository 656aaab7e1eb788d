//! How long it would take to walk the samples that wait.
//!
//! A walk through code that has been read is quick, and one that must read its code takes many times as long. So a
//! sample weighs more if none before it was near its pc. The time for a unit of weight is measured as walks are done.

use super::clock::MILLISECOND;
use crate::abi::Pc;

/// Sampled pcs in one block of so many bytes mostly share a reading.
const BLOCK_BYTES: u64 = 32;
/// Distant blocks may share a bit. If all are set, the estimate is only the mean time of a walk.
const BLOCKS: usize = 1 << 15;
const WEIGHT_OF_NEW_CODE: u8 = 10;
/// A unit is taken to cost this much at first, and then the mean of about so many of the latest.
const FIRST_UNIT_COST: u64 = MILLISECOND / 20;
const UNITS_IN_MEAN: u64 = 1024;

pub(super) struct Estimate {
    seen: Box<[u8]>,
    /// The weight of the samples that wait, and of those that were walked since `start_timing`.
    waiting: u64,
    walked: u64,
    unit_cost: u64,
}

impl Estimate {
    pub(super) fn new() -> Self {
        Self { seen: vec![0; BLOCKS / 8].into(), waiting: 0, walked: 0, unit_cost: FIRST_UNIT_COST }
    }

    /// Takes in a sample that begins to wait, and gives its weight.
    pub(super) fn add(&mut self, pc: u64) -> u8 {
        let block = Pc::interrupted(pc / BLOCK_BYTES).hash_below(BLOCKS);
        let (byte, bit) = (&mut self.seen[block / 8], 1 << (block % 8));
        let weight = if *byte & bit == 0 { WEIGHT_OF_NEW_CODE } else { 1 };
        *byte |= bit;
        self.waiting += u64::from(weight);
        weight
    }

    pub(super) fn remove(&mut self, weight: u8) {
        self.waiting -= u64::from(weight);
        self.walked += u64::from(weight);
    }

    pub(super) fn start_timing(&mut self) {
        self.walked = 0;
    }

    /// Says how long the walks since `start_timing` took.
    pub(super) fn note_time(&mut self, nanoseconds: u64) {
        self.unit_cost = (self.unit_cost * UNITS_IN_MEAN + nanoseconds) / (UNITS_IN_MEAN + self.walked);
    }

    pub(super) fn nanoseconds(&self) -> u64 {
        self.waiting * self.unit_cost
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn new_code_weighs_more_and_the_estimate_follows_the_measured_time() {
        let mut estimate = Estimate::new();
        assert_eq!([0x1000, 0x101c, 0x1020, 0x1000].map(|pc| estimate.add(pc)), [10, 1, 10, 1]);
        assert_eq!(estimate.nanoseconds(), 22 * FIRST_UNIT_COST);
        for _ in 0..100 {
            estimate.start_timing();
            for _ in 0..1000 {
                let weight = estimate.add(0x1000);
                estimate.remove(weight);
            }
            estimate.note_time(1000 * 7000);
        }
        assert_eq!(estimate.nanoseconds(), 22 * 7000);
    }
}
