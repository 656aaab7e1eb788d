//! One CPU's counters, and the two ring buffers that they write to.
//!
//! The records of tasks and mappings have a ring of their own. So a flood of samples can't push them out, and each of
//! them can wake the recorder while the process that it tells of is still there.

use std::collections::VecDeque;
use std::io;
use std::os::fd::AsFd;

use super::counter::{Counter, THIS_THREAD};
use super::ring::{Ring, page_size};
use crate::perf::Event;

/// The share of the samples' ring that wakes the recorder.
const WAKE_DIVISOR: usize = 4;
/// The tracking ring's size, as a share of the samples' ring.
const TRACKING_DIVISOR: usize = 8;
const MIN_TRACKING_BYTES: usize = 32 << 10;

pub(super) struct Buffer {
    pub(super) owner: Counter,
    pub(super) ring: Ring,
}

impl Buffer {
    /// `None` if the ring exceeds the limit on locked memory.
    fn open(owner: &Event, cpu: i32, bytes: usize, wakeup: usize) -> io::Result<Option<Self>> {
        let owner = Counter::open(owner, THIS_THREAD, cpu, wakeup as u32)?;
        match Ring::map(owner.as_fd(), bytes.div_ceil(page_size())) {
            Ok(ring) => Ok(Some(Self { owner, ring })),
            Err(error) if matches!(error.raw_os_error(), Some(libc::EPERM | libc::ENOMEM)) => Ok(None),
            Err(error) => Err(io::Error::other(format!("cannot map the kernel's ring buffer: {error}"))),
        }
    }
}

pub(super) struct Cpu {
    pub(super) number: i32,
    pub(super) tracking: Buffer,
    pub(super) samples: Buffer,
    /// One for each task. With `-a` there is one, or none while the CPU is offline.
    pub(super) trackers: Vec<Counter>,
    /// One for each task and event.
    pub(super) samplers: Vec<Counter>,
    /// The first tracker's when it was last read. It stands still once the CPU has been offline.
    pub(super) time_enabled: u64,
    /// Records that were moved out of the samples' ring to make room. They are older than those still in it.
    pub(super) backlog: VecDeque<Box<[u8]>>,
    /// So many of those were taken before the samples last became lean, or full.
    pub(super) of_earlier_layout: usize,
    /// The time of the oldest record, once it has been looked at.
    pub(super) front_time: Option<u64>,
}

impl Cpu {
    /// `bytes` is a power of two. `None` if the rings exceed the limit on locked memory.
    pub(super) fn open(owner: &Event, number: i32, bytes: usize) -> io::Result<Option<Self>> {
        let tracking = Buffer::open(owner, number, (bytes / TRACKING_DIVISOR).max(MIN_TRACKING_BYTES), 1)?;
        let samples = Buffer::open(owner, number, bytes, bytes / WAKE_DIVISOR)?;
        Ok(tracking.zip(samples).map(|(tracking, samples)| {
            let (trackers, samplers, time_enabled, backlog, of_earlier_layout, front_time) = Default::default();
            Self { number, tracking, samples, trackers, samplers, time_enabled, backlog, of_earlier_layout, front_time }
        }))
    }

    /// The oldest record that came through the samples' ring.
    pub(super) fn front<'a>(&'a self, spare: &'a mut Vec<u8>) -> Option<&'a [u8]> {
        self.backlog.front().map(|record| &record[..]).or_else(|| self.samples.ring.front(spare))
    }

    /// Gives the bytes that this frees in the backlog.
    pub(super) fn pop(&mut self) -> usize {
        self.front_time = None;
        self.of_earlier_layout = self.of_earlier_layout.saturating_sub(1);
        let freed = self.backlog.pop_front().map(|record| record.len());
        freed.unwrap_or_else(|| {
            self.samples.ring.pop();
            0
        })
    }
}

/// A copy of a sample without the unused part of its stack dump, which is often most of the record.
/// The dump is the last field: its size, its bytes from `dump_offset` on, and the number of those that are valid.
pub(super) fn without_padding(record: &[u8], dump_offset: usize, valid: usize) -> Box<[u8]> {
    const SIZE_IN_HEADER: usize = 6;
    let full = record.len() - dump_offset - size_of::<u64>();
    // One unused word stays, to show that the kernel ended the copy early.
    let kept = (valid + 1).next_multiple_of(8).min(full);
    let mut copy = record[..dump_offset + kept + size_of::<u64>()].to_vec();
    copy[dump_offset + kept..].copy_from_slice(&(valid as u64).to_ne_bytes());
    copy[dump_offset - size_of::<u64>()..dump_offset].copy_from_slice(&(kept as u64).to_ne_bytes());
    let size = copy.len() as u16;
    copy[SIZE_IN_HEADER..][..size_of::<u16>()].copy_from_slice(&size.to_ne_bytes());
    copy.into()
}
