//! Sampling through perf_event_open: the CPUs' records merged into one stream in time order.

use std::{fs, io};

use super::attach::{Counters, distinct, set_enabled};
use super::clock::{self, Every, MILLISECOND};
use super::counter::{self, EVERY_TASK};
use super::cpu::without_padding;
use super::recorder::{ROUND, Recorder};
use super::request::{Request, TRACKING};
use super::tracking::Tracking;
use super::{MAX_STACK_BYTES, ORDER, Options, Progress, Remark, Sampler, Scope, procfs, tracepoint};
use crate::Stop;
use crate::perf::consts::*;
use crate::perf::{Event, Header, Raw, Record, Sample};

/// The kernel writes it when it slows down an event that takes too much of its time.
const PERF_RECORD_THROTTLE: u32 = 5;
/// The inode of the first pid namespace, in which every task has a number.
const INITIAL_PID_NAMESPACE: &str = "pid:[4026531836]";

/// Records between two looks at the signals and the clock.
const BATCH: usize = 256;
/// While the walker reads code for the first time, samples are moved out of their rings, up to this many bytes.
const MAX_BACKLOG_BYTES: usize = 2 << 20;
/// After records that were not urgent, more of their kind don't wake the recorder for this long.
const TRACKING_PAUSE: u64 = 10 * MILLISECOND;
/// The stack size grows only as far as a ring still holds this many samples.
const MIN_SAMPLES_IN_RING: usize = 15;

pub(super) struct PerfEvents {
    counters: Counters,
    tracking: Tracking,
    /// The entries for `poll`: each CPU's ring of samples, and then each one's tracking ring.
    wakers: Vec<libc::pollfd>,
    is_tracking_paused: bool,
    is_behind: bool,
    backlog_bytes: usize,
    spare: Vec<u8>,
    may_grow_stack: bool,
    /// A stack has gone on past a copy of the current size.
    needs_more_stack: bool,
    is_in_pid_namespace: bool,
    round: Every,
    hotplug_check: Every,
    /// How many of the first CPU's trackers are known to have ended.
    ended_trackers: usize,
}

impl PerfEvents {
    /// Opens the counters, stopped, and adds their events to `header`.
    pub(super) fn open(options: &Options, header: &mut Header, remark: Remark) -> io::Result<Self> {
        let counters = Counters::open(Request::new(options, header.target(), remark)?, options)?;
        for (index, event) in counters.request.samplers.iter().enumerate() {
            // As in perf's files, the first event stands for the records of tasks and mappings.
            let flags = event.flags | if index == 0 { TRACKING } else { 0 };
            let ids = if event.has(PERF_SAMPLE_IDENTIFIER) { vec![index as u64 + 1] } else { Vec::new() };
            let attr = bytemuck::bytes_of(&counter::attr_of(event)).into();
            header.add_event(Event { flags, ids, attr, ..event.clone() });
        }
        if let Some(data) = tracepoint::tracing_data(&header.events) {
            header.set_tracing_data(&data);
        }
        let namespace = fs::read_link("/proc/self/ns/pid");
        Ok(Self {
            counters,
            tracking: Tracking::default(),
            wakers: Vec::new(),
            is_tracking_paused: false,
            is_behind: false,
            backlog_bytes: 0,
            spare: Vec::new(),
            may_grow_stack: options.stack_bytes.is_none(),
            needs_more_stack: false,
            is_in_pid_namespace: namespace.is_ok_and(|name| name.as_os_str() != INITIAL_PID_NAMESPACE),
            round: Every::new(ROUND),
            hotplug_check: Every::new(clock::SECOND),
            ended_trackers: 0,
        })
    }

    fn read_processes(&self, recorder: &mut Recorder) {
        let pids = match &self.counters.scope {
            Scope::System => procfs::processes(),
            Scope::Command => recorder.processes.pids(),
            Scope::Processes(ids) | Scope::Threads(ids) => {
                ids.iter().filter_map(|&id| procfs::process_of(id)).chain(recorder.processes.pids()).collect()
            }
        };
        distinct(pids.into_iter()).into_iter().for_each(|pid| recorder.processes.read_process(pid.cast_unsigned()));
    }

    fn wait(&mut self, timeout: u64) {
        let cpus = &self.counters.cpus;
        self.wakers.clear();
        self.wakers.extend(cpus.iter().map(|cpu| cpu.samples.owner.to_poll()));
        if self.is_tracking_paused {
            counter::poll(&mut self.wakers, timeout.min(TRACKING_PAUSE));
        } else {
            self.wakers.extend(cpus.iter().map(|cpu| cpu.tracking.owner.to_poll()));
            counter::poll(&mut self.wakers, timeout);
        }
    }

    fn receive_tracking(&mut self, recorder: &mut Recorder) {
        for cpu in self.counters.cpus.iter_mut().filter(|cpu| cpu.tracking.ring.unread_bytes() > 0) {
            self.tracking.receive(&mut cpu.tracking.ring, &mut recorder.processes);
            self.is_tracking_paused = true;
        }
    }

    /// Hands on the oldest record of the samples' rings, after all changes that came before it. False if there is none.
    fn take_oldest(&mut self, recorder: &mut Recorder) -> io::Result<bool> {
        // A mapping is published before any sample in it, and a change may be applied only after all older samples.
        // So both kinds of ring are looked at in turn, until a look at the samples finds nothing new.
        let mut found_more = true;
        while std::mem::take(&mut found_more) {
            self.receive_tracking(recorder);
            for cpu in self.counters.cpus.iter_mut().filter(|cpu| cpu.front_time.is_none()) {
                let event = &self.counters.request.samplers[0];
                cpu.front_time = cpu.front(&mut self.spare).map(|record| time_of(record, event));
                found_more |= cpu.front_time.is_some();
            }
        }
        let fronts = self.counters.cpus.iter().enumerate().filter_map(|(index, cpu)| Some((cpu.front_time?, index)));
        let oldest = fronts.min();
        if !self.tracking.is_empty() {
            self.tracking.apply_until(oldest.map_or(u64::MAX, |(time, _)| time), recorder)?;
        }
        let Some((_, index)) = oldest else { return Ok(false) };
        let mut spare = std::mem::take(&mut self.spare);
        if let Some(raw) = self.counters.cpus[index].front(&mut spare).and_then(|bytes| Raw::parse(bytes, ORDER)) {
            self.needs_more_stack |= self.take(raw, recorder)?;
        }
        self.spare = spare;
        self.backlog_bytes -= self.counters.cpus[index].pop();
        self.make_room();
        Ok(true)
    }

    fn parse<'a>(counters: &Counters, raw: Raw<'a>) -> Option<(usize, Sample<'a>)> {
        let is_alone = counters.request.samplers.len() == 1;
        let index = if is_alone { 0 } else { *counters.events_by_id.get(&ORDER.u64(raw.body, 0)?)? };
        Some((index, Sample::parse(raw.body, &counters.request.samplers[index], ORDER)?))
    }

    /// True if the record is a sample that needed a larger copy of its stack than is being asked for.
    fn take(&self, raw: Raw, recorder: &mut Recorder) -> io::Result<bool> {
        if raw.kind != PERF_RECORD_SAMPLE {
            recorder.statistics.throttles += u64::from(raw.kind == PERF_RECORD_THROTTLE);
            if let Some(Record::Lost(count) | Record::LostSamples(count)) = Record::parse(raw, ORDER) {
                recorder.add_lost(count)?;
            }
            return Ok(false);
        }
        let malformed = || io::Error::other("the kernel wrote a sample that does not fit its event");
        let (event, sample) = Self::parse(&self.counters, raw).ok_or_else(malformed)?;
        if sample.pid == 0 && self.is_in_pid_namespace {
            recorder.statistics.outside_namespace += 1;
            return Ok(false);
        }
        let stop = recorder.add_kernel_sample(event, raw, &sample)?;
        Ok(self.may_grow_stack && stop == Some(Stop::StackEnded) && sample.stack.len() >= self.stack_bytes() as usize)
    }

    /// Moves samples out of each ring that is filling up. Without their padding, many times as many fit.
    fn make_room(&mut self) {
        for index in 0..self.counters.cpus.len() {
            while self.backlog_bytes < MAX_BACKLOG_BYTES
                && let ring = &self.counters.cpus[index].samples.ring
                && ring.unread_bytes() > self.counters.ring_bytes / 3
                && let Some(bytes) = ring.front(&mut self.spare)
            {
                let sample = Raw::parse(bytes, ORDER).filter(|raw| raw.kind == PERF_RECORD_SAMPLE);
                let trimmed = sample.and_then(|raw| {
                    let (_, sample) = Self::parse(&self.counters, raw)?;
                    Some(without_padding(bytes, dump_offset(raw, &sample)?, sample.stack.len()))
                });
                let record = trimmed.unwrap_or_else(|| bytes.into());
                self.backlog_bytes += record.len();
                let cpu = &mut self.counters.cpus[index];
                cpu.backlog.push_back(record);
                cpu.samples.ring.pop();
            }
        }
    }

    fn stack_bytes(&self) -> u32 {
        self.counters.request.samplers[0].sample_stack_user
    }

    fn set_stack_bytes(&mut self, bytes: u32) {
        self.counters.request.samplers.iter_mut().for_each(|event| event.sample_stack_user = bytes);
    }

    /// Doubles the size of the stack's copy. A counter's size is fixed, so new counters take over from the old ones.
    fn grow_stack(&mut self, recorder: &mut Recorder) -> io::Result<()> {
        let (old, new) = (self.stack_bytes(), (2 * self.stack_bytes()).min(MAX_STACK_BYTES));
        self.may_grow_stack &= new > old && new as usize * MIN_SAMPLES_IN_RING <= self.counters.ring_bytes;
        if !self.may_grow_stack {
            return Ok(());
        }
        self.receive_tracking(recorder);
        self.tracking.has_forked = false;
        let tasks = match &self.counters.scope {
            Scope::System => vec![EVERY_TASK],
            Scope::Threads(ids) => distinct(ids.iter().copied()),
            Scope::Command | Scope::Processes(_) => {
                distinct(recorder.processes.live_threads().chain(self.tracking.new_tasks()))
            }
        };
        self.set_stack_bytes(new);
        let opened = (0..self.counters.cpus.len()).map(|index| self.counters.open_samplers(index, &tasks));
        let opened: io::Result<Vec<_>> = opened.collect();
        self.may_grow_stack = opened.is_ok();
        self.receive_tracking(recorder);
        // A task that was made meanwhile may or may not have inherited the new counters. The next deep stack tries again.
        let is_sure = !self.tracking.has_forked || matches!(self.counters.scope, Scope::System | Scope::Threads(_));
        match opened.ok().filter(|_| is_sure) {
            Some(opened) => {
                for (index, samplers) in opened.into_iter().enumerate() {
                    set_enabled(&self.counters.cpus[index].samplers, false)?;
                    set_enabled(&samplers, true)?;
                    self.counters.replace_samplers(index, samplers);
                }
            }
            None => self.set_stack_bytes(old),
        }
        Ok(())
    }

    fn have_tasks_ended(&mut self) -> bool {
        let trackers = self.counters.cpus.first().map_or(&[][..], |cpu| &cpu.trackers);
        self.ended_trackers += trackers.iter().skip(self.ended_trackers).take_while(|it| it.has_ended()).count();
        match &self.counters.scope {
            Scope::Processes(_) => self.ended_trackers == trackers.len(),
            Scope::Threads(_) => self.counters.samplers().all(|sampler| sampler.has_ended()),
            Scope::Command | Scope::System => false,
        }
    }
}

impl Sampler for PerfEvents {
    fn start(&mut self, recorder: &mut Recorder) -> io::Result<()> {
        if self.counters.scope != Scope::Command {
            set_enabled(self.counters.trackers(), true)?;
            self.read_processes(recorder);
            set_enabled(self.counters.samplers(), true)?;
        }
        Ok(())
    }

    fn poll(&mut self, recorder: &mut Recorder, timeout: u64) -> io::Result<Progress> {
        if !self.is_behind {
            self.wait(timeout);
        }
        (self.is_tracking_paused, self.tracking.is_urgent) = (false, false);
        let mut taken = 0;
        while taken < BATCH && !self.needs_more_stack && self.take_oldest(recorder)? {
            taken += 1;
        }
        self.is_behind = taken == BATCH || self.needs_more_stack;
        self.is_tracking_paused &= !self.tracking.is_urgent;
        if std::mem::take(&mut self.needs_more_stack) {
            self.grow_stack(recorder)?;
        }

        let now = clock::now();
        if !self.round.is_due(now) {
            return Ok(Progress::Sampling);
        }
        let has_new_cpu =
            self.counters.scope == Scope::System && self.hotplug_check.is_due(now) && self.counters.follow_hotplug();
        if has_new_cpu | std::mem::take(&mut self.tracking.has_lost) {
            self.read_processes(recorder);
        }
        Ok(if self.have_tasks_ended() { Progress::TasksEnded } else { Progress::Sampling })
    }

    fn stop(&mut self, recorder: &mut Recorder) -> io::Result<()> {
        set_enabled(self.counters.samplers().chain(self.counters.trackers()), false)?;
        while self.take_oldest(recorder)? {}
        recorder.statistics.stack_bytes = self.stack_bytes();
        // The kernel writes a LOST record only when the next sample finds room.
        match self.counters.lost().saturating_sub(recorder.statistics.lost) {
            0 => Ok(()),
            unreported => recorder.add_lost(unreported),
        }
    }
}

/// Where a sample's stack dump starts in its record.
fn dump_offset(raw: Raw, sample: &Sample) -> Option<usize> {
    const RECORD_HEADER_BYTES: usize = 8;
    sample.stack.first()?;
    Some(sample.stack.as_ptr().addr() - raw.body.as_ptr().addr() + RECORD_HEADER_BYTES)
}

/// A sample's time. All events agree on the fields before it. Other records need none.
fn time_of(record: &[u8], event: &Event) -> u64 {
    let fields_before = event.sample_type & (PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_IP | PERF_SAMPLE_TID);
    let is_sample = ORDER.u32(record, 0) == Some(PERF_RECORD_SAMPLE);
    ORDER.u64(record, 8 + 8 * fields_before.count_ones() as usize).filter(|_| is_sample).unwrap_or(0)
}
