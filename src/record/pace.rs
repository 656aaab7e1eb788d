//! Working behind the workload: freely while a CPU is idle, and otherwise with a small share of one.
//!
//! A low scheduling priority would do the same for the whole recorder, which then could not empty its rings in time.

use std::fs::File;
use std::os::unix::fs::FileExt;

use super::clock::{self, MILLISECOND};
use super::procfs;

/// The longest that work which can wait is done at a stretch, while the ring buffers fill.
pub(super) const SLICE: u64 = 10 * MILLISECOND;
/// CPU time beyond the share is made up for by waiting, but only this much of it.
const MAX_DEBT: i64 = 200 * MILLISECOND as i64;
/// Once all CPUs have been seen to be busy, /proc is not asked again for this long.
const BUSY_TIME: u64 = 200 * MILLISECOND;

/// An account of CPU time.
pub(super) struct Pace {
    load: Option<File>,
    cpus: usize,
    credit: i64,
    /// When the account was last brought up to date.
    settled: u64,
    /// Until then, all CPUs are taken to be busy.
    busy_until: u64,
}

impl Pace {
    pub(super) fn new(cpus: usize) -> Self {
        Self { load: File::open("/proc/loadavg").ok(), cpus, credit: 0, settled: clock::now(), busy_until: 0 }
    }

    pub(super) fn spend(&mut self, nanoseconds: u64) {
        self.credit = self.credit.saturating_sub_unsigned(nanoseconds).max(-MAX_DEBT);
    }

    /// Whether there is time to work, given this share of a busy CPU.
    pub(super) fn allows(&mut self, per_mille: u64) -> bool {
        let now = clock::now();
        let earned = (now - std::mem::replace(&mut self.settled, now)) * per_mille / 1000;
        self.credit = self.credit.saturating_add_unsigned(earned).min(SLICE as i64);
        if self.credit > 0 || now >= self.busy_until && self.has_idle_cpu() {
            return true;
        }
        if now >= self.busy_until {
            self.busy_until = now + BUSY_TIME;
        }
        false
    }

    /// The nanoseconds until the share has paid for the work so far. With no share, until a CPU may be idle.
    pub(super) fn pause(&self, per_mille: u64) -> u64 {
        (self.credit.min(0).unsigned_abs() * 1000).checked_div(per_mille).unwrap_or(BUSY_TIME)
    }

    /// The fourth field of /proc/loadavg starts with the number of tasks that want a processor, we among them.
    fn has_idle_cpu(&self) -> bool {
        let mut text = [0; 64];
        let length = self.load.as_ref().and_then(|file| file.read_at(&mut text, 0).ok()).unwrap_or(0);
        let runnable = procfs::words(&text[..length]).nth(3).and_then(|field| field.split(|&byte| byte == b'/').next());
        runnable.and_then(|digits| procfs::number::<usize>(digits, 10)).is_some_and(|count| count <= self.cpus)
    }
}
