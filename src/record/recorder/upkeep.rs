//! What is done between samples: late kernel names, the ends of rounds and intervals, the next file, and the end.

use std::io;

use super::{HeldSample, MAX_HELD_BYTES, ROUND, Recorder, Statistics, Taken, parse_sample};
use crate::perf::Raw;
use crate::perf::consts::PERF_RECORD_SAMPLE;
use crate::perf::counts::Counter;
use crate::record::kernel_names::Haste;
use crate::record::{Remark, Written, clock, signals};

/// A reader holds all records since the last round in memory, so it gets no more than about this much without one.
const MAX_ROUND_BYTES: u64 = 32 << 20;

impl Recorder {
    pub(super) fn write_counts(&mut self) -> io::Result<()> {
        let Some((counter, _)) = &mut self.counter else { return Ok(()) };
        counter.write(None, self.time, &mut self.output.writer)
    }

    /// Writes the kernel names that have been found, and the samples that waited for them.
    fn catch_up(&mut self) -> io::Result<()> {
        self.kernel_names.catch_up(self.processes.machine(), &mut self.output.writer)?;
        if !self.kernel_names.is_complete() {
            return Ok(());
        }
        self.held_bytes = 0;
        for HeldSample { layout, misc, body, stored_tid } in std::mem::take(&mut self.held) {
            let raw = Raw { kind: PERF_RECORD_SAMPLE, misc, body: &body };
            let Some(sample) = parse_sample(&body, self.event(layout)) else { continue };
            self.want_kernel_names(raw, &sample)?;
            let taken = Taken { layout, raw, sample };
            let stop = self.walk(&taken);
            self.store(&taken, stored_tid, stop)?;
        }
        Ok(())
    }

    pub(super) fn switch_if_wanted(&mut self) -> io::Result<()> {
        // Deferred samples belong to this file, as long as they fit.
        let has_all_samples = || self.deferred.is_empty() || self.output.is_file_full();
        if self.wants_switch && self.kernel_names.is_complete() && has_all_samples() && !self.is_full() {
            self.write_counts()?;
            self.output.switch()?;
            self.kernel_names.start_file(&mut self.output.writer)?;
            self.counter.iter_mut().for_each(|(counter, _)| *counter = Counter::default());
            (self.described, self.wants_switch, self.flushed_size, self.round_size) = Default::default();
        }
        Ok(())
    }

    /// Does what is due between samples. Gives the nanoseconds until it should be called again.
    pub(in crate::record) fn tend(&mut self) -> io::Result<u64> {
        let now = clock::now();
        self.wants_switch |= signals::take_switch_request() || self.output.is_file_old(now);
        let round_bytes = self.output.writer.size() - self.round_size;
        let haste = if self.wants_switch || self.held_bytes > MAX_HELD_BYTES / 4 || round_bytes > MAX_ROUND_BYTES {
            Haste::Much
        } else if self.output.is_stream() {
            Haste::Some
        } else {
            Haste::None
        };
        self.wants_counts |= self.counter.as_mut().is_some_and(|(_, interval)| interval.is_due(now));
        let can_walks_wait = self.tend_deferred(now, self.wants_switch || self.wants_counts)?;
        let mut pause = if can_walks_wait { ROUND } else { 0 };
        if !self.kernel_names.is_complete() {
            if can_walks_wait || !matches!(haste, Haste::None) {
                pause = pause.min(self.kernel_names.read_slice(haste));
            }
            self.catch_up()?;
        }
        if self.deferred.is_empty() && std::mem::take(&mut self.wants_counts) {
            self.write_counts()?;
        }
        self.switch_if_wanted()?;
        if self.round.is_due(now) {
            self.processes.tidy(now);
            self.flush()?;
        }
        Ok(pause)
    }

    /// A reader hands out no sample before the end of its round. So a round ends only when its kernel names are there,
    /// and no deferred sample is older than what the last round held.
    fn flush(&mut self) -> io::Result<()> {
        let writer = &mut self.output.writer;
        if writer.size() == self.flushed_size {
            return Ok(());
        }
        if self.kernel_names.is_complete() && self.deferred.oldest_time().is_none_or(|time| time >= self.round_time) {
            writer.end_round()?;
            (self.round_size, self.round_time) = (writer.size(), self.latest_time);
        } else {
            writer.flush()?;
        }
        self.flushed_size = writer.size();
        Ok(())
    }

    pub(in crate::record) fn finish(mut self, remark: Remark) -> io::Result<(Statistics, Written)> {
        let end = clock::now();
        while self.walk_oldest()? {}
        self.output.writer.flush()?;
        if !self.kernel_names.is_complete() {
            self.processes.reset_walker();
            let patience = end + clock::SECOND;
            if !self.kernel_names.read_what_is_needed(patience) {
                remark("sampling has ended; reading the kernel's names, which -e cpu-clock:u would not need");
                self.kernel_names.read_what_is_needed(u64::MAX);
            }
            self.catch_up()?;
        }
        self.write_counts()?;
        // The program is about to end, and to free every row would only keep the user waiting.
        std::mem::forget(self.processes);
        Ok((self.statistics, self.output.finish(end)?))
    }
}
