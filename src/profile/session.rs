//! One pass over a recording.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::Sample;
use super::filter::{FilterState, Filters};
use super::machine::{self, Machine, Method};
use super::pipeline::{self, BATCH_SIZE, SampleBatch, Sender};
use super::read_ahead::{Next, batches, is_worth_threads};
use crate::perf::consts::*;
use crate::perf::stored::Extension;
use crate::perf::{self, Batch, Damage, Error, Header, Raw, Reader, Record, Tally};
use crate::store::{self, Recording, Store};
use crate::text::{counted, printable};
use crate::unwind::{self, StackFrame};

/// For all processes together, with a forked process's counted again.
const MAX_MAPPINGS: usize = 1 << 24;

/// Where a session tells the user how it is going.
pub(crate) trait Progress {
    /// So many bytes have been read, of a total that a pipe doesn't know.
    fn advance(&mut self, bytes: u64, total: Option<u64>);
    /// All has been read. The warnings are safe to print.
    fn finish(&mut self, warnings: &[String]);
}

pub(crate) struct Options {
    pub(crate) store: store::Options,
    pub(crate) unwind: unwind::Options,
    pub(crate) method: Method,
    pub(crate) filters: Filters,
    /// Fail on damage, where otherwise what is whole would be used.
    pub(crate) strict: bool,
    pub(crate) inline: bool,
    pub(crate) source_lines: bool,
    pub(crate) progress: Option<Box<dyn Progress>>,
}

/// What a recording holds, in time order.
#[derive(Clone, Copy)]
pub(crate) enum Item<'a> {
    /// One that passed the filters.
    Sample(&'a Sample<'a>),
    /// Any other of the kernel's records, or one of our extensions. It has been applied to the machine.
    Record(Raw<'a>),
    /// All that has arrived so far has been handed out.
    Pause,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Totals {
    /// Samples before and after the filters.
    pub(crate) all: u64,
    pub(crate) kept: u64,
    /// The times of the first and the last of all samples.
    pub(crate) span: Option<(u64, u64)>,
    pub(crate) tally: Tally,
}

impl Totals {
    /// `1445 samples`, or `199 of 1445 samples`.
    pub(crate) fn describe(&self) -> String {
        let all = counted(self.all, "sample");
        if self.kept == self.all { all } else { format!("{} of {all}", self.kept) }
    }
}

pub(crate) struct Session {
    /// The recording's path, safe to print.
    pub(crate) name: String,
    /// A pipe may add to it until all has been read.
    pub(crate) header: Arc<Header>,
    pub(crate) machine: Machine,
    /// Complete once all has been read, as are the warnings.
    pub(crate) totals: Totals,
    pub(crate) warnings: Vec<String>,
    reader: Option<Reader>,
    filters: FilterState,
    strict: bool,
    progress: Option<Box<dyn Progress>>,
    frames: Vec<StackFrame>,
    /// The last value of each counter that samples read, by id and thread.
    counters: FxHashMap<(u64, u32), u64>,
    /// The number of records that made no sense, and the offset of the first.
    malformed: Option<(u64, u64)>,
}

impl Session {
    /// Opens a file, a `--threads` directory, or `-` for standard input.
    pub(crate) fn open(path: &Path, options: Options) -> Result<Self, Error> {
        let is_stdin = path == "-";
        let name = if is_stdin { "standard input".into() } else { printable(path.as_os_str().as_encoded_bytes()) };
        let in_file = |error| Error(format!("{name}: {error}"));
        let mut end = 0;
        if options.filters.time.as_ref().is_some_and(|time| time.needs_end()) {
            if is_stdin || !(path.is_file() || path.is_dir()) {
                return Err(in_file(Error(
                    "a pipe's length isn't known beforehand. Give --time in seconds, as in +1,+2".into(),
                )));
            }
            end = Reader::open(path).and_then(last_sample_time).map_err(in_file)?;
        }
        let reader = Reader::open(path).map_err(in_file)?;
        let recording =
            Recording { path: (!is_stdin).then(|| PathBuf::from(path)), ..machine::describe(reader.header()) };
        let mut machine = Machine::new(Store::open(&options.store, recording)?, options.unwind);
        (machine.method, machine.inline, machine.source_lines) = (options.method, options.inline, options.source_lines);
        machine.read_build_ids(reader.header());
        Ok(Self {
            name,
            header: reader.header().clone(),
            machine,
            totals: Totals::default(),
            warnings: Vec::new(),
            reader: Some(reader),
            filters: FilterState::new(options.filters, end),
            strict: options.strict,
            progress: options.progress,
            frames: Vec::new(),
            counters: FxHashMap::default(),
            malformed: None,
        })
    }

    /// Hands out the samples that pass the filters, in time order, and then prints the warnings. It fails if
    /// filters leave no sample.
    pub(crate) fn read<E: From<Error>>(
        &mut self,
        mut visit: impl FnMut(&Sample, &mut Machine) -> Result<(), E>,
    ) -> Result<(), E> {
        self.read_items(|item, machine| if let Item::Sample(sample) = item { visit(sample, machine) } else { Ok(()) })
    }

    /// The same with the records between the samples.
    pub(crate) fn read_items<E: From<Error>>(
        &mut self,
        visit: impl FnMut(Item, &mut Machine) -> Result<(), E>,
    ) -> Result<(), E> {
        let Some(reader) = self.reader.take() else { return Ok(()) };
        let tally = self.replay(reader, visit)?;
        Ok(self.finish(tally)?)
    }

    /// Like `read`, in two stages: `pack` takes what it needs of a sample, and `unpack` may run on another thread.
    pub(crate) fn read_in_batches<P: SampleBatch, E: From<Error> + Send>(
        &mut self,
        mut pack: impl FnMut(&Sample, &mut Machine, &mut P),
        unpack: impl FnMut(&P) -> Result<(), E> + Send,
    ) -> Result<(), E> {
        let Some(reader) = self.reader.take() else { return Ok(()) };
        let (is_parallel, may_wait) = (is_worth_threads(&reader), reader.size().is_none());
        let produce = |send: Sender<P, E>| {
            let mut batch = P::default();
            let tally = self.replay(reader, |item, machine| {
                let is_due = match item {
                    Item::Sample(sample) => {
                        pack(sample, machine, &mut batch);
                        batch.size() >= BATCH_SIZE
                    }
                    Item::Pause => may_wait && batch.size() > 0,
                    Item::Record(_) => false,
                };
                if is_due { send(&mut batch) } else { Ok(()) }
            });
            send(&mut batch).and(tally)
        };
        let tally = pipeline::run(is_parallel, produce, unpack)?;
        Ok(self.finish(tally)?)
    }

    fn replay<E: From<Error>>(
        &mut self,
        reader: Reader,
        mut visit: impl FnMut(Item, &mut Machine) -> Result<(), E>,
    ) -> Result<Tally, E> {
        let size = reader.size();
        let mut batches = batches(reader);
        loop {
            let batch = match batches().map_err(|error| self.error(error))? {
                Next::Batch(batch) => batch,
                Next::End(header, tally) => {
                    self.header = header;
                    return Ok(tally);
                }
            };
            if batch.header.build_ids.len() != self.header.build_ids.len() {
                self.machine.read_build_ids(&batch.header);
            }
            self.header = batch.header.clone();
            for (raw, offset) in batch.records() {
                let is_whole = if raw.kind == PERF_RECORD_SAMPLE {
                    self.sample(raw, &batch, &mut visit)?
                } else {
                    self.record(raw, &mut visit)?
                };
                if !is_whole {
                    self.malformed.get_or_insert((0, offset)).0 += 1;
                }
            }
            visit(Item::Pause, &mut self.machine)?;
            if let Some(progress) = &mut self.progress {
                progress.advance(batch.bytes_read, size);
            }
        }
    }

    /// Gives false if the record is malformed.
    fn record<E: From<Error>>(
        &mut self,
        raw: Raw,
        visit: &mut impl FnMut(Item, &mut Machine) -> Result<(), E>,
    ) -> Result<bool, E> {
        if raw.kind == PERF_RECORD_HEADER_EVENT_TYPE {
            let Some(extension) = Extension::parse(raw.body, self.header.order) else { return Ok(true) };
            self.machine.apply_extension(extension);
        } else {
            let Some(record) = Record::parse(raw, self.header.order) else { return Ok(false) };
            self.machine.apply(record);
            if self.machine.tasks.mapping_count() > MAX_MAPPINGS {
                return Err(self
                    .error(format!(
                        "its processes have over {MAX_MAPPINGS} mappings at once, the limit. Record fewer, with -p"
                    ))
                    .into());
            }
        }
        visit(Item::Record(raw), &mut self.machine).map(|()| true)
    }

    #[inline]
    fn sample<E>(
        &mut self,
        raw: Raw,
        batch: &Batch,
        visit: &mut impl FnMut(Item, &mut Machine) -> Result<(), E>,
    ) -> Result<bool, E> {
        let (header, order) = (&*batch.header, batch.header.order);
        let Some(index) = header.event_of(raw) else { return Ok(false) };
        let event = &header.events[index];
        let Some(record) = &perf::Sample::parse(raw.body, event, order) else { return Ok(false) };
        let &perf::Sample { pid, tid, cpu, time, period, .. } = record;
        if let Some(time) = time {
            let (first, last) = self.totals.span.unwrap_or((time, time));
            self.totals.span = Some((first.min(time), last.max(time)));
        }
        let deferred = record.deferred_cookie(order).and_then(|cookie| batch.deferred_chain(tid, cookie));
        let stop = self.machine.unwind((header, event), (raw, record), deferred, &mut self.frames);
        let (comm, frames) = (self.machine.tasks.comm(pid, tid), &self.frames[..]);
        let mut sample = Sample {
            event: index,
            pid,
            tid,
            comm,
            cpu,
            time,
            period,
            frames,
            stop,
            header,
            recorded_event: event,
            raw,
            record,
            repeats_record: false,
        };
        let mut deliver = |event, period| {
            (sample.event, sample.period) = (event, period);
            self.totals.all += 1;
            if self.filters.passes(&sample, &self.machine) {
                self.totals.kept += 1;
                visit(Item::Sample(&sample), &mut self.machine)?;
                sample.repeats_record = true;
            }
            Ok(true)
        };
        let Some(counters) = record.counters(event, order) else { return deliver(index, period) };
        for (id, value) in counters {
            let Some(member) = header.event_of_id(id) else { return Ok(false) };
            // An inherited counter is read for each thread on its own.
            let last = self.counters.insert((id, if event.is(ATTR_INHERIT) { tid } else { 0 }), value).unwrap_or(0);
            let period = value.checked_sub(last).unwrap_or(value);
            if period > 0 || member == index {
                deliver(member, period)?;
            }
        }
        Ok(true)
    }

    fn finish(&mut self, tally: Tally) -> Result<(), Error> {
        let skipped = self.malformed.map(|(count, offset)| Damage {
            offset,
            text: format!("{} made no sense, the first at byte {offset}", counted(count, "record")),
        });
        let faults: Vec<_> = skipped.iter().chain(&tally.damage).map(|damage| damage.text.as_str()).collect();
        let fault = Some(faults.join("; ")).filter(|text| !text.is_empty());
        self.totals.tally = Tally { damage: skipped.or(tally.damage), ..tally };
        let Totals { all, kept, span, .. } = self.totals;
        let failure = match &fault {
            Some(fault) if self.strict => Some(format!("{fault}. Without --strict, the whole samples are used")),
            _ if kept == 0 && all > 0 => Some(self.filters.complaint(all, span)),
            _ => None,
        };
        let (lost, late) = (self.machine.lost(), self.totals.tally.late);
        let about_file = [
            fault.filter(|_| !self.strict).map(|fault| format!("{fault}; {} could be read", counted(all, "whole sample"))),
            (all == 0 && self.totals.tally.damage.is_none()).then(|| "it holds no samples; record for longer, or with a higher -F".into()),
            (lost > 0).then(|| format!("the kernel lost {} while recording; use a larger -m or a lower -F", counted(lost, "record"))),
            (late > 0).then(|| {
                let (late, window) = (counted(late, "record"), perf::WINDOW_BYTES >> 20);
                format!("{late} lay over {window} MiB from where their time puts them and were taken out of order; record with a smaller -m")
            }),
        ];
        self.warnings = about_file.into_iter().flatten().map(|text| format!("{}: {text}", self.name)).collect();
        if failure.is_none() {
            self.warnings.extend(self.machine.objects.remarks().iter().map(printable));
        }
        if let Some(mut progress) = self.progress.take() {
            progress.finish(&self.warnings);
        }
        failure.map_or(Ok(()), |failure| Err(self.error(failure)))
    }

    fn error(&self, cause: impl std::fmt::Display) -> Error {
        Error(format!("{}: {cause}", self.name))
    }
}

fn last_sample_time(mut reader: Reader) -> Result<u64, Error> {
    let mut last = 0;
    while let Some(batch) = reader.next_batch()? {
        let samples = batch.records().filter(|(raw, _)| raw.kind == PERF_RECORD_SAMPLE);
        last = samples.filter_map(|(raw, _)| batch.header.time_of(raw)).fold(last, u64::max);
    }
    Ok(last)
}
