//! Samples in, a perf.data with finished chains out. It doesn't matter here who takes the samples.

mod deferred;
mod trunks;
mod upkeep;

use std::io;

use super::clock::{self, Every, MILLISECOND};
use super::demand::{self, Demand};
use super::described::{Described, Sink};
use super::kernel::Kernel;
use super::kernel_names::KernelNames;
use super::output::{Output, OutputOptions};
use super::processes::Processes;
use super::{ORDER, Remark};
use crate::destination::Destination;
use crate::perf::consts::*;
use crate::perf::counts::{self, Counter};
use crate::perf::stored::{StoredFrame, ThreadSample};
use crate::perf::{Event, Header, Raw, Record, Sample};
use crate::profile::machine::describe;
use crate::unwind::StackFrame;
use crate::{Origin, Stop, Target};
use deferred::Deferred;
pub(super) use deferred::MAX_DEFERRED_BYTES;
use trunks::{Trunk, Trunks};

/// How long a sample may wait in its ring buffer, and then in the writer's.
pub(crate) const ROUND: u64 = 250 * MILLISECOND;
/// Samples wait for kernel names up to this many bytes. From a quarter of it on, the names are read with haste.
const MAX_HELD_BYTES: usize = 512 << 10;

#[derive(Default)]
pub(crate) struct Statistics {
    /// The number of samples for each reason.
    pub(crate) stops: Vec<(Stop, u64)>,
    /// The samples of the recorder itself.
    pub(crate) own: u64,
    /// How much of each stack was copied in the end.
    pub(crate) stack_bytes: u32,
    pub(crate) lost: u64,
    pub(crate) throttles: u64,
    /// Samples that were left out, because their tasks have no pid in the recorder's namespace.
    pub(crate) outside_namespace: u64,
}

/// What a sample holds.
#[derive(Clone, Copy)]
pub(super) struct Layout {
    pub(super) event: u16,
    pub(super) is_lean: bool,
}

/// One of the kernel's samples.
#[derive(Clone, Copy)]
pub(super) struct Taken<'a> {
    pub(super) layout: Layout,
    pub(super) raw: Raw<'a>,
    pub(super) sample: Sample<'a>,
}

/// The parser is large, and the micro build has room for only one copy of it.
#[cfg_attr(feature = "cli", inline(always))]
#[cfg_attr(not(feature = "cli"), inline(never))]
pub(super) fn parse_sample<'a>(body: &'a [u8], event: &Event) -> Option<Sample<'a>> {
    Sample::parse(body, event, ORDER)
}

/// A sample of a kernel thread. Only the names of its functions tell whether its stack is complete.
struct HeldSample {
    layout: Layout,
    misc: u16,
    body: Box<[u8]>,
    stored_tid: u32,
}

pub(crate) struct Recorder {
    pub(crate) processes: Processes,
    pub(crate) statistics: Statistics,
    /// Describes the samples as they are taken.
    source: Header,
    lean_events: Vec<Event>,
    target: Option<Target>,
    pub(super) demand: Demand,
    trunks: Trunks,
    deferred: Deferred,
    own_pid: u32,
    output: Output,
    described: Described,
    kernel_names: KernelNames,
    /// The value of `Processes::resets` for which the walker has been told of the kernel.
    walker_with_kernel: Option<u64>,
    counter: Option<(Counter, Every)>,
    held: Vec<HeldSample>,
    held_bytes: usize,
    /// The time of the sample that was stored last, the latest of any, and that as it was at the last FINISHED_ROUND.
    time: u64,
    latest_time: u64,
    round_time: u64,
    round: Every,
    /// The size of the file at its last flush, and at its last FINISHED_ROUND.
    flushed_size: u64,
    round_size: u64,
    wants_switch: bool,
    /// An interval of compact mode is over.
    wants_counts: bool,
    frames: Vec<StackFrame>,
    stored: Vec<StoredFrame>,
}

impl Recorder {
    /// Writes the header. With several events, each must have one id, which is its index plus 1.
    pub(super) fn new(
        source: Header,
        destination: &Destination,
        options: &OutputOptions,
        remark: Remark,
    ) -> io::Result<Self> {
        let header =
            if options.compact_interval.is_some() { source.for_counts() } else { source.for_finished_chains() };
        let mut output = Output::create(destination, options, header)?;
        let samples_kernel = source.events.iter().any(|event| !event.is(ATTR_EXCLUDE_KERNEL));
        let kernel = if samples_kernel { Kernel::running(remark) } else { Kernel::default() };
        let now = clock::now();
        let (cpus, target) = (source.cpus().unwrap_or(1) as usize, source.target());
        let mut kernel_names = KernelNames::new(kernel, cpus);
        kernel_names.start_file(&mut output.writer)?;
        Ok(Self {
            processes: Processes::new(describe(&source))?,
            statistics: Statistics::default(),
            lean_events: source.events.iter().map(|event| demand::lean(event, target)).collect(),
            source,
            target,
            demand: Demand::default(),
            trunks: Trunks::default(),
            deferred: Deferred::new(cpus, output.is_stream(), samples_kernel),
            own_pid: std::process::id(),
            output,
            described: Described::default(),
            kernel_names,
            walker_with_kernel: None,
            counter: options.compact_interval.map(|interval| (Counter::default(), Every::new(interval))),
            held: Vec::new(),
            held_bytes: 0,
            time: now,
            latest_time: now,
            round_time: 0,
            round: Every::new(ROUND),
            flushed_size: 0,
            round_size: 0,
            wants_switch: false,
            wants_counts: false,
            frames: Vec::new(),
            stored: Vec::new(),
        })
    }

    /// Gives the file its name.
    pub(super) fn commit(&mut self) -> io::Result<()> {
        self.output.commit()
    }

    /// Whether `--max-size` has been reached. Samples from then on are dropped.
    pub(super) fn is_full(&self) -> bool {
        self.output.is_at_limit()
    }

    pub(super) fn event(&self, layout: Layout) -> &Event {
        &(if layout.is_lean { &self.lean_events } else { &self.source.events })[usize::from(layout.event)]
    }

    /// Walks and stores one of the kernel's samples, now or later. They must come in time order.
    pub(super) fn add_kernel_sample(&mut self, taken: &mut Taken) -> io::Result<()> {
        if taken.sample.pid == self.own_pid {
            return self.add_own_sample(taken);
        }
        let Some(sp) = self.stack_pointer(taken) else {
            return self.walk_and_store(taken, None);
        };
        let trunk = self.trim(taken, sp)?;
        if self.defer(taken, sp, &trunk)? { Ok(()) } else { self.walk_and_store(taken, trunk.as_deref()) }
    }

    fn walk_and_store(&mut self, taken: &Taken, trunk: Option<&Trunk>) -> io::Result<()> {
        let Taken { layout, raw, ref sample } = *taken;
        self.begin_sample(sample.time.unwrap_or(self.time))?;
        let has_names = self.want_kernel_names(raw, sample)?;
        if !has_names && !self.has_user_part(taken) && self.held_bytes < MAX_HELD_BYTES {
            self.stored.clear();
            let stored_tid = self.describe(sample.pid, sample.tid)?;
            self.held_bytes += raw.size() + size_of::<HeldSample>();
            self.held.push(HeldSample { layout, misc: raw.misc, body: raw.body.into(), stored_tid });
            return Ok(());
        }
        let mut stop = self.walk(taken);
        if trunk.is_some_and(|trunk| trunk.attach(&mut self.stored)) {
            stop = Stop::Root;
        } else if trunk.is_some() && matches!(stop, Stop::StackEnded | Stop::UnknownRegister) {
            // The slot held a stale word, or a lean sample lacked a register.
            self.trunks.forget(sample.tid);
            self.demand.note_doubt(layout.is_lean);
        }
        let stored_tid = self.describe(sample.pid, sample.tid)?;
        self.store(taken, stored_tid, stop)
    }

    /// Keeps only the sampled pc. To walk our own stacks would cause more of them, and on a slow board without end.
    fn add_own_sample(&mut self, taken: &mut Taken) -> io::Result<()> {
        let Taken { raw, sample, .. } = taken;
        self.begin_sample(sample.time.unwrap_or(self.time))?;
        let frame = StoredFrame { address: sample.ip.unwrap_or(0), origin: Origin::Sampled, kernel: raw.in_kernel() };
        sample.chain = None;
        self.want_kernel_names(*raw, sample)?;
        self.stored.clear();
        self.stored.push(frame);
        let stored_tid = self.describe(sample.pid, sample.tid)?;
        self.statistics.own += 1;
        self.store(taken, stored_tid, Stop::Cancelled)
    }

    fn has_user_part(&self, Taken { layout, sample, .. }: &Taken) -> bool {
        match self.event(*layout).has(PERF_SAMPLE_REGS_USER) {
            true => !sample.registers.is_empty(),
            false => sample.chain.unwrap_or_default().iter().any(|entry| entry.get(ORDER) == PERF_CONTEXT_USER),
        }
    }

    /// Stores a sample of `Event::wall_clock`. `processes` must know its thread. They must come in time order.
    pub(crate) fn add_thread_sample(
        &mut self,
        sample: &ThreadSample,
        frames: &[StoredFrame],
        stop: Stop,
    ) -> io::Result<()> {
        self.begin_sample(sample.time)?;
        frames.clone_into(&mut self.stored);
        let tid = self.describe(sample.pid, sample.tid)?;
        if !self.count(stop) {
            return Ok(());
        }
        let Some((counter, _)) = &mut self.counter else {
            return self.output.writer.thread_sample(sample, frames.iter().copied(), stop);
        };
        let thread = counts::Thread { pid: sample.pid, tid, event: 0, state: Some(sample.state) };
        counter.add(thread, self.time, sample.period, frames, stop);
        Ok(())
    }

    pub(crate) fn thread_exited(&mut self, tid: u32) -> io::Result<()> {
        self.trunks.forget(tid);
        let Some((pid, tid)) = self.processes.exit(tid) else { return Ok(()) };
        let counter = self.counter.as_mut().map(|(counter, _)| counter);
        let mut sink = Sink { writer: &mut self.output.writer, counter, time: self.latest_time };
        self.described.exit((pid, tid), self.processes.get(pid).is_some(), &mut sink)
    }

    pub(crate) fn add_lost(&mut self, count: u64) -> io::Result<()> {
        self.statistics.lost += count;
        self.output.writer.record(Record::Lost(count), self.latest_time)
    }

    fn begin_sample(&mut self, time: u64) -> io::Result<()> {
        if self.counter.as_ref().is_some_and(|(counter, _)| counter.is_full()) {
            self.write_counts()?;
        }
        self.wants_switch |= self.output.is_file_full();
        self.switch_if_wanted()?;
        // Counts must be read in the order in which they were written, and two CPUs' samples can cross.
        self.latest_time = self.latest_time.max(time);
        self.time = if self.counter.is_some() { self.latest_time } else { time };
        Ok(())
    }

    /// False if some names come later.
    fn want_kernel_names(&mut self, raw: Raw, sample: &Sample) -> io::Result<bool> {
        self.processes.machine_for(sample.pid, sample.tid);
        if !raw.in_kernel() {
            return Ok(true);
        }
        let is_new_walker = self.walker_with_kernel.replace(self.processes.resets) != Some(self.processes.resets);
        let machine = self.processes.machine();
        if is_new_walker {
            self.kernel_names.start_walker(machine);
        }
        let chain = sample.chain.unwrap_or_default().iter().map(|entry| entry.get(ORDER));
        let entries = sample.ip.into_iter().chain(chain).take_while(|&entry| entry != PERF_CONTEXT_USER);
        let mut has_names = true;
        for entry in entries.filter(|&entry| entry < PERF_CONTEXT_MAX) {
            has_names &= self.kernel_names.want(entry, machine, &mut self.output.writer)?;
        }
        Ok(has_names)
    }

    /// Leaves the frames in `stored`.
    fn walk(&mut self, &Taken { layout, raw, ref sample }: &Taken) -> Stop {
        let machine = self.processes.machine();
        let events = if layout.is_lean { &self.lean_events } else { &self.source.events };
        let event = &events[usize::from(layout.event)];
        let stop = machine.unwind((&self.source, event), (raw, sample), None, &mut self.frames);
        self.stored.clear();
        // To ask whether a frame is the kernel's takes as long as to copy it.
        let has_kernel_part = raw.in_kernel();
        self.stored.extend(self.frames.iter().map(|frame| match has_kernel_part {
            true => machine.to_stored(frame),
            false => StoredFrame { address: frame.address, origin: frame.origin, kernel: false },
        }));
        if stop == Stop::StackEnded {
            self.demand.outgrown_bytes = self.demand.outgrown_bytes.max(sample.stack.len() as u32);
        }
        // The stack bytes are not stored, so this is the last chance to tell why they ran out.
        if stop == Stop::StackEnded && sample.stack_ends_early { Stop::StackUnreadable } else { stop }
    }

    fn describe(&mut self, pid: u32, tid: u32) -> io::Result<u32> {
        let counter = self.counter.as_mut().map(|(counter, _)| counter);
        // A counted sample takes the latest time, however long it has waited.
        let [time, name_time] =
            if counter.is_some() { [self.time; 2] } else { self.deferred.times_to_describe((pid, tid), self.time) };
        let mut sink = Sink { writer: &mut self.output.writer, counter, time };
        self.described.sample((pid, tid), name_time, &self.stored, &self.processes, &mut sink)
    }

    /// False if there is no room for the sample.
    fn count(&mut self, stop: Stop) -> bool {
        let has_room = !self.is_full();
        match self.statistics.stops.iter_mut().find(|(known, _)| *known == stop) {
            Some((_, count)) => *count += u64::from(has_room),
            None => self.statistics.stops.push((stop, has_room.into())),
        }
        has_room
    }

    fn store(&mut self, Taken { layout, raw, sample }: &Taken, tid: u32, stop: Stop) -> io::Result<()> {
        if !self.count(stop) {
            return Ok(());
        }
        let Some((counter, _)) = &mut self.counter else {
            let id = self.source.events[usize::from(layout.event)].ids.first().copied();
            return self.output.writer.relabelled_sample(id, raw.misc, sample, &self.stored, stop);
        };
        let thread = counts::Thread { pid: sample.pid, tid, event: layout.event, state: None };
        counter.add(thread, self.time, sample.period, &self.stored, stop);
        Ok(())
    }
}
