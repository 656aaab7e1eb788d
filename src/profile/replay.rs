//! Plays one file's records into the machine, and hands out its samples.

use rustc_hash::FxHashMap;

use super::filter::FilterState;
use super::waits::{SwitchedOut, WaitId};
use super::{Item, Machine, Sample, StackFrame, Totals};
use crate::perf::consts::*;
use crate::perf::counts::Expander;
use crate::perf::stored::{self, Counts, Extension};
use crate::perf::{self, Batch, Damage, Event, Header, Raw, Record};
use crate::text::counted;

/// The thread that a CPU runs when it has nothing to do. Its waits are the times when the CPU is busy.
const IDLE_THREAD: u32 = 0;

/// Takes each item, with the machine as it is at that moment.
pub(super) trait Visit<E>: FnMut(Item, &mut Machine) -> Result<(), E> {}

impl<E, F: FnMut(Item, &mut Machine) -> Result<(), E>> Visit<E> for F {}

pub(super) struct Replay<'a> {
    pub(super) machine: &'a mut Machine,
    filters: &'a mut FilterState,
    totals: &'a mut Totals,
    weighs_waits: bool,
    frames: Vec<StackFrame>,
    expander: Expander,
    /// The last value of each counter that samples read, by id and thread.
    counters: FxHashMap<(u64, u32), u64>,
    /// By thread.
    switched_out: FxHashMap<u32, SwitchedOut>,
    /// The earliest and the latest time of anything in the file.
    span: Option<(u64, u64)>,
    /// The number of records that made no sense, and the offset of the first.
    malformed: Option<(u64, u64)>,
}

#[inline]
fn widen(span: &mut Option<(u64, u64)>, time: u64) {
    let (first, last) = span.unwrap_or((time, time));
    *span = Some((first.min(time), last.max(time)));
}

impl<'a> Replay<'a> {
    pub(super) fn new(
        machine: &'a mut Machine,
        filters: &'a mut FilterState,
        totals: &'a mut Totals,
        weighs_waits: bool,
    ) -> Self {
        let (frames, expander, counters, switched_out, span, malformed) = Default::default();
        Self { machine, filters, totals, weighs_waits, frames, expander, counters, switched_out, span, malformed }
    }

    pub(super) fn batch<E>(&mut self, batch: &Batch, visit: &mut impl Visit<E>) -> Result<(), E> {
        let mut frames = std::mem::take(&mut self.frames);
        for (raw, offset) in batch.records() {
            let is_whole = match raw.kind {
                PERF_RECORD_SAMPLE => self.sample(raw, batch, &mut frames, visit)?,
                _ => self.record(raw, batch, &mut frames, visit)?,
            };
            if !is_whole {
                self.malformed.get_or_insert((0, offset)).0 += 1;
            }
        }
        self.frames = frames;
        visit(Item::Pause, self.machine)
    }

    /// Ends the waits that outlast the recording. Gives an account of the records that made no sense.
    pub(super) fn finish<E>(mut self, header: &Header, visit: &mut impl Visit<E>) -> Result<Option<Damage>, E> {
        if let Some((start, end)) = self.span {
            self.totals.length = Some(self.totals.length.unwrap_or(0).saturating_add(end - start));
            let mut waiting = Vec::from_iter(self.switched_out.keys().copied());
            waiting.sort_unstable();
            waiting.into_iter().try_for_each(|tid| self.switch_in(tid, end, header, visit))?;
        }
        Ok(self.malformed.map(|(count, offset)| Damage {
            offset,
            text: format!("{} made no sense, the first at byte {offset}", counted(count, "record")),
        }))
    }

    /// Hands out each sample that a compact recording has counted. Gives false if the record is malformed.
    fn counts<E>(
        &mut self,
        counts: &Counts,
        batch: &Batch,
        frames: &mut Vec<StackFrame>,
        visit: &mut impl Visit<E>,
    ) -> Result<bool, E> {
        widen(&mut self.totals.span, counts.first_time);
        let mut expander = std::mem::take(&mut self.expander);
        let is_whole = expander.expand(counts, &batch.header, |sample| {
            let raw = Raw { kind: PERF_RECORD_SAMPLE, misc: sample.misc, body: &sample.body };
            (0..sample.count).try_for_each(|_| self.sample(raw, batch, frames, visit).map(drop))
        });
        self.expander = expander;
        is_whole
    }

    /// Gives false if the record is malformed.
    fn record<E>(
        &mut self,
        raw: Raw,
        batch: &Batch,
        frames: &mut Vec<StackFrame>,
        visit: &mut impl Visit<E>,
    ) -> Result<bool, E> {
        let header = &*batch.header;
        if raw.kind == PERF_RECORD_HEADER_EVENT_TYPE {
            let Some(extension) = Extension::parse(raw.body, header.order) else { return Ok(true) };
            if let Extension::Span { start, end } = extension {
                [start, end].into_iter().for_each(|time| widen(&mut self.span, time));
            }
            if let Extension::Counts(counts) = extension {
                return self.counts(&counts, batch, frames, visit);
            }
            self.machine.apply_extension(extension);
            return visit(Item::Record(raw), self.machine).map(|()| true);
        }
        let Some(record) = Record::parse(raw, header.order) else { return Ok(false) };
        let time = header.time_of(raw).filter(|time| (1..OFF_CPU_TIMESTAMP).contains(time));
        time.into_iter().for_each(|time| widen(&mut self.span, time));
        self.machine.apply_at(record, time.unwrap_or(0));
        if let (PERF_RECORD_SWITCH | PERF_RECORD_SWITCH_CPU_WIDE, Some(time)) = (raw.kind, time)
            && let Some(tid) = header.thread_of(raw)
        {
            if raw.misc & PERF_RECORD_MISC_SWITCH_OUT == 0 {
                self.switch_in(tid, time, header, visit)?;
            } else if let Some(wait) = self.switched_out.get_mut(&tid) {
                wait.was_preempted = raw.misc & PERF_RECORD_MISC_SWITCH_OUT_PREEMPT != 0;
            }
        }
        visit(Item::Record(raw), self.machine).map(|()| true)
    }

    /// Gives false if the record is malformed.
    #[inline]
    fn sample<E>(
        &mut self,
        raw: Raw,
        batch: &Batch,
        frames: &mut Vec<StackFrame>,
        visit: &mut impl Visit<E>,
    ) -> Result<bool, E> {
        let (header, order) = (&*batch.header, batch.header.order);
        let Some(index) = header.event_of(raw) else { return Ok(false) };
        let event = &header.events[index];
        let Some(record) = &perf::Sample::parse(raw.body, event, order) else { return Ok(false) };
        let &perf::Sample { pid, tid, cpu, mut time, period, .. } = record;
        if time >= Some(OFF_CPU_TIMESTAMP) && event.is_off_cpu() {
            time = self.span.map(|(_, end)| end);
        }
        time.into_iter().for_each(|time| widen(&mut self.span, time));
        let deferred = record.deferred_cookie(order).and_then(|cookie| batch.deferred_chain(tid, cookie));
        let stop = self.machine.unwind((header, event), (raw, record), deferred, frames);
        let mut sample = Sample {
            event: index,
            counted_as: index,
            pid,
            tid,
            comm: self.machine.tasks.comm(pid, tid),
            cpu,
            time,
            period,
            wait: if event.kind == PERF_TYPE_SOFTWARE { self.wait_of(record, event) } else { None },
            frames,
            stop,
            header,
            recorded_event: event,
            raw,
            record,
            repeats_record: false,
        };
        if let Some(time) = time.filter(|_| self.weighs_waits && event.starts_wait) {
            if tid != IDLE_THREAD && !self.machine.tasks.has_exited(tid) {
                self.switched_out.insert(tid, SwitchedOut::new(&sample, time));
            }
            return Ok(true);
        }
        let Some(counters) = record.counters(event, order) else {
            return self.deliver(&mut sample, visit).map(|()| true);
        };
        for (id, value) in counters {
            let Some(member) = header.event_of_id(id) else { return Ok(false) };
            // An inherited counter is read for each thread on its own.
            let last = self.counters.insert((id, if event.is(ATTR_INHERIT) { tid } else { 0 }), value).unwrap_or(0);
            (sample.event, sample.period) = (member, value.checked_sub(last).unwrap_or(value));
            if sample.period > 0 || member == index {
                self.deliver(&mut sample, visit)?;
            }
        }
        Ok(true)
    }

    /// What the thread waited in, for the events whose samples say that it waited.
    #[inline]
    fn wait_of(&mut self, record: &perf::Sample, event: &Event) -> Option<WaitId> {
        if event.is_off_cpu() {
            return Some(self.machine.intern_wait(""));
        }
        let state = stored::thread_state(record, event).filter(|state| !state.is_running())?;
        Some(self.machine.intern_wait(match (state.system_call, state.letter) {
            (_, b'T' | b't') => b"stopped",
            (system_call, _) => system_call,
        }))
    }

    /// Hands out the sample that a thread left the CPU with, for the time that it was away.
    fn switch_in<E>(&mut self, tid: u32, time: u64, header: &Header, visit: &mut impl Visit<E>) -> Result<(), E> {
        let Some(wait) = self.switched_out.remove(&tid) else { return Ok(()) };
        let event = &header.events[wait.event];
        let Some(record) = &perf::Sample::parse(&wait.body, event, header.order) else { return Ok(()) };
        let mut sample = Sample {
            event: wait.event,
            counted_as: wait.event,
            pid: record.pid,
            tid,
            comm: wait.comm,
            cpu: record.cpu,
            // A clock's sample, too, comes at the end of the time that it stands for.
            time: Some(time),
            period: time.saturating_sub(wait.time),
            wait: Some(self.machine.intern_wait(if wait.was_preempted { "preempted" } else { "" })),
            frames: &wait.frames,
            stop: wait.stop,
            header,
            recorded_event: event,
            raw: Raw { kind: PERF_RECORD_SAMPLE, misc: wait.misc, body: &wait.body },
            record,
            repeats_record: false,
        };
        self.deliver(&mut sample, visit)
    }

    #[inline]
    fn deliver<E>(&mut self, sample: &mut Sample, visit: &mut impl Visit<E>) -> Result<(), E> {
        self.totals.all += 1;
        sample.time.into_iter().for_each(|time| widen(&mut self.totals.span, time));
        if !self.filters.passes(sample, self.machine) {
            return Ok(());
        }
        self.totals.kept += 1;
        sample.counted_as = sample.header.events[sample.event].counted_as.unwrap_or(sample.event);
        if self.weighs_waits {
            sample.event = sample.counted_as;
        }
        visit(Item::Sample(sample), self.machine)?;
        sample.repeats_record = true;
        Ok(())
    }
}
