//! How much the kernel should put into each sample.
//!
//! A full sample has all registers, the user's frame-pointer chain and 8 KiB of stack, and takes a slow kernel three
//! times as long as a bare one. A lean sample has only what the walker is known to need. They are asked for while every
//! sample shows a trunk, which proves that the rest would go unused.

use super::clock::MILLISECOND;
use crate::Target;
use crate::perf::Event;
use crate::perf::consts::{ATTR_EXCLUDE_KERNEL, PERF_SAMPLE_CALLCHAIN};

const ATTR_EXCLUDE_CALLCHAIN_USER: u64 = 1 << 22;

/// The mask of the ordinary registers that frames are commonly built with. In Thumb code, on powerpc and on x86, that is
/// any register. MIPS16 code moves sp and the return address through $2 to $7.
const FRAME_HELPERS: Option<u64> = cfg_select! {
    any(target_arch = "riscv64", target_arch = "aarch64") => Some(0),
    any(target_arch = "mips", target_arch = "mips64") => Some(0b1111_1100),
    _ => None,
};

/// Samples that are further apart than this cost too little to be worth making lean.
pub(super) const RAPID: u64 = 4 * MILLISECOND;
/// So many samples in a row must show a trunk.
const FIRST_PATIENCE: u64 = 100;
/// Each lean sample that may have lacked something adds this many, which keeps such samples rarer than one in as many.
const PENALTY: u64 = 400;
/// A stack's depth is remembered for at least this many samples, and for longer after each that lacked bytes.
const FIRST_MEMORY: u64 = 1000;
const MEMORY_PER_CUT: u64 = 8 * PENALTY;
/// A lean copy has a sixteenth more than the deepest stack needed, and at least this much, in steps of this much.
const MARGIN_BYTES: u32 = 256;

#[derive(Default)]
pub(super) struct Demand {
    /// The longest copy that a stack has gone on past.
    pub(super) outgrown_bytes: u32,
    /// The recorder has needed more than its share of a busy CPU.
    pub(super) is_costly: bool,
    /// The samples in a row that have shown a trunk, and the times of the first and the last.
    streak: u64,
    streak_times: (u64, u64),
    penalty: u64,
    /// The lean samples whose copy was too short, and how many more samples get a full copy for that.
    cuts: u64,
    full_copies: u64,
    /// The most bytes from sp to a trunk, among the latest samples and among as many before those.
    deepest: [u32; 2],
    latest_samples: u64,
}

impl Demand {
    /// For the bytes from a sample's sp to where its thread's trunk should be.
    pub(super) fn note_depth(&mut self, bytes: u32) {
        self.latest_samples += 1;
        self.full_copies = self.full_copies.saturating_sub(1);
        if self.latest_samples > FIRST_MEMORY + MEMORY_PER_CUT * self.cuts {
            (self.deepest, self.latest_samples) = ([0, self.deepest[0]], 0);
        }
        self.deepest[0] = self.deepest[0].max(bytes);
    }

    pub(super) fn note_trunk(&mut self, time: u64) {
        self.streak_times = (if self.streak == 0 { time } else { self.streak_times.0 }, time);
        self.streak += 1;
    }

    /// For a lean sample whose copy ends before its trunk's place. That says nothing against the rest of its layout.
    pub(super) fn note_cut(&mut self) {
        (self.cuts, self.full_copies) = (self.cuts + 1, self.full_copies + PENALTY);
    }

    /// For any other sample without a trunk, or anything else that makes the next ones uncertain.
    pub(super) fn note_doubt(&mut self, was_lean: bool) {
        (self.streak, self.penalty) = (0, self.penalty + if was_lean { PENALTY } else { 0 });
    }

    /// The size of the stack's copy in lean samples, if they will do. A full one has `full_bytes`.
    pub(super) fn lean_bytes(&self, is_lean: bool, full_bytes: u32) -> Option<u32> {
        let is_rapid = self.streak_times.1.saturating_sub(self.streak_times.0) <= self.streak.saturating_mul(RAPID);
        let will_do = self.is_costly && self.streak >= FIRST_PATIENCE + self.penalty && (is_lean || is_rapid);
        let deepest = self.deepest[0].max(self.deepest[1]);
        let enough = (deepest + MARGIN_BYTES.max(deepest / 16)).next_multiple_of(MARGIN_BYTES);
        (will_do && deepest <= full_bytes)
            .then(|| if self.full_copies > 0 { full_bytes } else { enough.min(full_bytes) })
    }
}

/// The event without the user's chain, and without the registers that hardly any row refers to.
pub(super) fn lean(event: &Event, target: Option<Target>) -> Event {
    let needed = target.zip(FRAME_HELPERS).map_or(u64::MAX, |(Target { arch, .. }, helpers)| {
        let special = [Some(arch.pc), Some(arch.sp), arch.link, arch.resolver_link, arch.millicode_link];
        special.iter().flatten().chain(arch.frame_pointers).fold(helpers, |mask, number| mask | 1 << number)
    });
    let (flags, sample_regs_user) = (event.flags | ATTR_EXCLUDE_CALLCHAIN_USER, event.sample_regs_user & needed);
    // Even an empty chain costs the kernel a buffer.
    let sample_type = event.sample_type & !if event.is(ATTR_EXCLUDE_KERNEL) { PERF_SAMPLE_CALLCHAIN } else { 0 };
    Event { flags, sample_type, sample_regs_user, ..event.clone() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn samples_become_lean_after_a_rapid_streak_and_each_doubtful_one_makes_that_longer() {
        let mut demand = Demand { is_costly: true, ..Demand::default() };
        let until_lean = |demand: &mut Demand, period: u64| {
            (1..2000).find_map(|count| {
                demand.note_depth(1100);
                demand.note_trunk(count * period);
                Some((count, demand.lean_bytes(false, 8192)?))
            })
        };
        assert_eq!(until_lean(&mut demand, 10 * MILLISECOND), None);
        demand.note_doubt(false);
        assert_eq!(until_lean(&mut demand, MILLISECOND), Some((100, 1536)));
        demand.note_doubt(true);
        assert_eq!(demand.lean_bytes(true, 8192), None);
        assert_eq!(until_lean(&mut demand, MILLISECOND), Some((500, 1536)));
    }

    #[test]
    fn a_cut_stack_brings_full_copies_for_a_while_and_one_that_no_copy_holds_brings_full_samples() {
        let mut demand = Demand { is_costly: true, streak: FIRST_PATIENCE, ..Demand::default() };
        demand.note_depth(4000);
        demand.note_cut();
        let sizes = (0..9000).map(|_| {
            demand.note_depth(1100);
            demand.lean_bytes(true, 8192)
        });
        let sizes: Vec<_> = sizes.flatten().collect();
        assert_eq!([0, 398, 399, 4000, 8999].map(|index| sizes[index]), [8192, 8192, 4352, 4352, 1536]);
        demand.note_depth(8200);
        assert_eq!(demand.lean_bytes(true, 8192), None);
    }
}
