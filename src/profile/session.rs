//! One pass over a recording, or over several that are read as one.

use std::collections::VecDeque;
use std::path::Path;
use std::sync::Arc;

use super::filter::{FilterState, Filters};
use super::input::{self, Input};
use super::machine::{Machine, Method};
use super::pipeline::{self, BATCH_SIZE, SampleBatch, Sender};
use super::read_ahead::{Next, batches, is_worth_threads};
use super::replay::Replay;
use super::{Item, Sample, Totals};
use crate::perf::{self, Damage, Error, Header, Reader, Tally};
use crate::store::{self, Store};
use crate::text::{counted, printable};
use crate::unwind;

/// Where a session tells the user how it is going.
pub(crate) trait Progress {
    /// So many bytes have been read, of a total that a pipe doesn't know.
    fn advance(&mut self, bytes: u64, total: Option<u64>);
    /// All has been read. The warnings are safe to print.
    fn finish(&mut self, warnings: &[String]);
}

#[derive(Default)]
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

pub(crate) struct Session {
    /// The recording's path, or `PATH and 2 more files`. It is safe to print.
    pub(crate) name: String,
    /// That of the file being read. A pipe may add to it until all has been read. All files have the same events.
    pub(crate) header: Arc<Header>,
    pub(crate) machine: Machine,
    /// Complete once all has been read, as are the warnings.
    pub(crate) totals: Totals,
    pub(crate) warnings: Vec<String>,
    /// Whether the records of all files have the same fields and byte order, so that one file could hold them.
    pub(crate) has_one_layout: bool,
    unread: VecDeque<Input>,
    filters: FilterState,
    weighs_waits: bool,
    strict: bool,
    progress: Option<Box<dyn Progress>>,
}

impl Session {
    /// Opens a file, a `--threads` directory, or `-` for standard input.
    pub(crate) fn open(path: &Path, options: Options) -> Result<Self, Error> {
        Self::open_all(&[path], options)
    }

    /// Opens recordings of the same events, to be read one after another.
    pub(crate) fn open_all(paths: &[&Path], options: Options) -> Result<Self, Error> {
        let needs_end = options.filters.time.as_ref().is_some_and(|time| time.needs_end());
        let end = if needs_end { input::last_sample_time(paths)? } else { 0 };
        let (inputs, has_one_layout) = input::open_all(paths)?;
        let first = inputs.first().ok_or_else(|| Error("no recording was named".into()))?;
        let header = first.header().ok_or_else(|| first.error("it was closed too early"))?.clone();
        let name = match inputs.len() as u64 - 1 {
            0 => first.name.clone(),
            more => format!("{} and {}", first.name, counted(more, "more file")),
        };
        let mut machine = Machine::new(Store::open(&options.store, first.describe(&header))?, options.unwind);
        (machine.method, machine.inline, machine.source_lines) = (options.method, options.inline, options.source_lines);
        Ok(Self {
            name,
            header,
            machine,
            totals: Totals::default(),
            warnings: Vec::new(),
            has_one_layout,
            unread: inputs.into(),
            weighs_waits: options.filters.waiting.is_some(),
            filters: FilterState::new(options.filters, end),
            strict: options.strict,
            progress: options.progress,
        })
    }

    /// For those who add samples up. A sample at a context switch then stands for the wait that follows it, and
    /// running and waiting samples come as one event.
    pub(crate) fn weigh_waits(&mut self) {
        self.weighs_waits = true;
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
        self.replay_all(visit)?;
        Ok(self.finish()?)
    }

    /// Like `read`, in two stages: `pack` takes what it needs of a sample, and `unpack` may run on another thread.
    pub(crate) fn read_in_batches<B: SampleBatch, E: From<Error> + Send>(
        &mut self,
        mut pack: impl FnMut(&Sample, &mut Machine, &mut B),
        unpack: impl FnMut(&B) -> Result<(), E> + Send,
    ) -> Result<(), E> {
        let size = self.unread_size();
        let is_parallel = is_worth_threads(size, self.unread.iter().any(|input| input.is_compressed));
        let produce = |send: Sender<B, E>| {
            let mut batch = B::default();
            let outcome = self.replay_all(|item, machine| {
                let is_due = match item {
                    Item::Sample(sample) => {
                        pack(sample, machine, &mut batch);
                        batch.size() >= BATCH_SIZE
                    }
                    // A pipe may stay silent for long.
                    Item::Pause => size.is_none() && batch.size() > 0,
                    Item::Record(_) => false,
                };
                if is_due { send(&mut batch) } else { Ok(()) }
            });
            send(&mut batch).and(outcome)
        };
        pipeline::run(is_parallel, produce, unpack)?;
        Ok(self.finish()?)
    }

    /// A pipe has none.
    fn unread_size(&self) -> Option<u64> {
        self.unread.iter().map(|input| input.size).sum()
    }

    fn replay_all<E: From<Error>>(
        &mut self,
        mut visit: impl FnMut(Item, &mut Machine) -> Result<(), E>,
    ) -> Result<(), E> {
        let (total_size, mut bytes_before, mut is_first) = (self.unread_size(), 0, true);
        while let Some(mut input) = self.unread.pop_front() {
            let reader = input.take_reader()?;
            if !std::mem::take(&mut is_first) {
                self.machine.start_recording(input.describe(reader.header()));
            }
            self.replay(&input, reader, (bytes_before, total_size), &mut visit)?;
            bytes_before += input.size.unwrap_or(0);
        }
        Ok(())
    }

    fn replay<E: From<Error>>(
        &mut self,
        input: &Input,
        reader: Reader,
        (bytes_before, total_size): (u64, Option<u64>),
        visit: &mut impl FnMut(Item, &mut Machine) -> Result<(), E>,
    ) -> Result<(), E> {
        self.header = reader.header().clone();
        self.machine.read_build_ids(&self.header);
        self.machine.replaced = input.replaced_files(&self.header);
        let samples_before = self.totals.all;
        let mut replay = Replay::new(&mut self.machine, &mut self.filters, &mut self.totals, self.weighs_waits);
        let mut next_batch = batches(reader);
        let tally = loop {
            let batch = match next_batch().map_err(|error| input.error(error))? {
                Next::Batch(batch) => batch,
                Next::End(header, tally) => {
                    self.header = header;
                    break tally;
                }
            };
            if batch.header.build_ids.len() != self.header.build_ids.len() {
                replay.machine.read_build_ids(&batch.header);
            }
            self.header = batch.header.clone();
            replay.batch(&batch, visit)?;
            replay.machine.check_limits().map_err(|cause| input.error(cause))?;
            if let Some(progress) = &mut self.progress {
                progress.advance(bytes_before + batch.bytes_read, total_size);
            }
        };
        let skipped = replay.finish(&self.header, visit)?;
        Ok(self.finish_file(input, tally, skipped, self.totals.all - samples_before)?)
    }

    /// `skipped` tells of the records that made no sense.
    fn finish_file(&mut self, input: &Input, tally: Tally, skipped: Option<Damage>, samples: u64) -> Result<(), Error> {
        let faults: Vec<_> = skipped.iter().chain(&tally.damage).map(|damage| damage.text.as_str()).collect();
        if !faults.is_empty() {
            let (name, faults) = (&input.name, faults.join("; "));
            if self.strict {
                self.end_progress();
                return Err(input.error(format_args!("{faults}. Without --strict, the whole samples are used")));
            }
            self.warnings.push(format!("{name}: {faults}; {} could be read", counted(samples, "whole sample")));
        }
        self.totals.tally.add(Tally { damage: skipped.or(tally.damage), ..tally });
        Ok(())
    }

    fn finish(&mut self) -> Result<(), Error> {
        let Totals { all, kept, span, .. } = self.totals;
        let (lost, late) = (self.machine.lost(), self.totals.tally.late);
        let about_recording = [
            (all == 0 && self.totals.tally.damage.is_none()).then(|| {
                "it holds no samples; record for longer, or with a higher -F. If the program waits or hangs, use \
                 `fpwalk record --wall` or `fpwalk stack`"
                    .into()
            }),
            (lost > 0).then(|| {
                format!("the kernel lost {} while recording; use a larger -m or a lower -F", counted(lost, "record"))
            }),
            (late > 0).then(|| {
                let (late, window) = (counted(late, "record"), perf::WINDOW_BYTES >> 20);
                format!("{late} came over {window} MiB too late to be put in time order; record with a smaller -m")
            }),
        ];
        self.warnings.extend(about_recording.into_iter().flatten().map(|text| format!("{}: {text}", self.name)));
        if kept == 0 && all > 0 {
            self.end_progress();
            return Err(Error(format!("{}: {}", self.name, self.filters.complaint(all, span))));
        }
        self.warnings.extend(self.machine.objects.remarks().iter().map(printable));
        self.end_progress();
        Ok(())
    }

    fn end_progress(&mut self) {
        if let Some(mut progress) = self.progress.take() {
            progress.finish(&self.warnings);
        }
    }
}
