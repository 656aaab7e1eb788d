//! Sampling through perf_event_open: the CPUs' records merged into one stream in time order.

use std::{fs, io};

use super::attach::{Counters, distinct, set_enabled};
use super::clock::{self, Every, MILLISECOND};
use super::counter::{self, EVERY_TASK};
use super::cpu::{Cpu, without_padding};
use super::recorder::{Layout, MAX_DEFERRED_BYTES, ROUND, Recorder, Taken, parse_sample};
use super::request::{Request, TRACKING};
use super::tracking::Tracking;
use super::{MAX_STACK_BYTES, ORDER, Options, Progress, Remark, Sampler, Scope, demand, procfs, tracepoint};
use crate::perf::consts::*;
use crate::perf::{Event, Header, Raw, Record, Sample};

/// The kernel writes it when it slows down an event that takes too much of its time.
const PERF_RECORD_THROTTLE: u32 = 5;
/// The inode of the first pid namespace, in which every task has a number.
const INITIAL_PID_NAMESPACE: &str = "pid:[4026531836]";

/// Records between two looks at the signals and the clock.
const BATCH: usize = 256;
/// While a process's deferred samples are walked, its files are checked after this many.
const WALKS_PER_CHECK: usize = 128;
/// While the walker is busy, samples are moved out of their rings, until they and the deferred ones take this much.
const MAX_BACKLOG_BYTES: usize = MAX_DEFERRED_BYTES + (128 << 10);
/// A ring is filling up when this share of it is unread.
const FILLING_DIVISOR: usize = 3;
/// After records that were not urgent, more of their kind don't wake the recorder for this long.
const TRACKING_PAUSE: u64 = 10 * MILLISECOND;
/// The stack size grows only as far as a ring still holds this many samples.
const MIN_SAMPLES_IN_RING: usize = 15;
/// Lean samples are looked at this often, so that few go by before it is seen that they won't do.
const LEAN_ROUND: u64 = 100 * MILLISECOND;
/// With more counters than this, to open them anew would cost more than lean samples save.
const MAX_LEAN_COUNTERS: usize = 256;

pub(super) struct PerfEvents {
    counters: Counters,
    tracking: Tracking,
    /// The entries for `poll`: each CPU's ring of samples, and then each one's tracking ring.
    wakers: Vec<libc::pollfd>,
    is_tracking_paused: bool,
    is_behind: bool,
    backlog_bytes: usize,
    spare: Vec<u8>,
    /// The samplers in their two layouts. `counters` has those that are open.
    full: Vec<Event>,
    lean: Vec<Event>,
    is_lean: bool,
    may_be_lean: bool,
    may_grow_stack: bool,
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
        let full = counters.request.samplers.clone();
        Ok(Self {
            lean: full.iter().map(|event| demand::lean(event, header.target())).collect(),
            full,
            is_lean: false,
            may_be_lean: !options.needs_stack_bytes,
            counters,
            tracking: Tracking::default(),
            wakers: Vec::new(),
            is_tracking_paused: false,
            is_behind: false,
            backlog_bytes: 0,
            spare: Vec::new(),
            may_grow_stack: options.stack_bytes.is_none(),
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
        let timeout = if self.is_lean { timeout.min(LEAN_ROUND) } else { timeout };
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
            if self.counters.cpus.iter().any(|cpu| cpu.tracking.ring.unread_bytes() > 0) {
                self.receive_tracking(recorder);
            }
            for cpu in self.counters.cpus.iter_mut().filter(|cpu| cpu.front_time.is_none()) {
                let event = &self.counters.request.samplers[0];
                cpu.front_time = cpu.front(&mut self.spare).map(|record| time_of(record, event));
                found_more |= cpu.front_time.is_some();
            }
        }
        let fronts = self.counters.cpus.iter().enumerate().filter_map(|(index, cpu)| Some((cpu.front_time?, index)));
        let oldest = fronts.min();
        if !self.tracking.is_empty()
            && let Some(pid) = self.tracking.apply_until(oldest.map_or(u64::MAX, |(time, _)| time), recorder)?
        {
            recorder.processes.check_files(pid);
            for _ in 0..WALKS_PER_CHECK {
                if !recorder.walk_deferred_of(pid)? {
                    break;
                }
                self.make_room(recorder);
            }
            return Ok(true);
        }
        let Some((_, index)) = oldest else { return Ok(false) };
        let mut spare = std::mem::take(&mut self.spare);
        let cpu = &self.counters.cpus[index];
        if let Some(raw) = cpu.front(&mut spare).and_then(|bytes| Raw::parse(bytes, ORDER)) {
            self.take(raw, self.is_lean != (cpu.of_earlier_layout > 0), recorder)?;
        }
        self.spare = spare;
        self.backlog_bytes -= self.counters.cpus[index].pop();
        // While samples are put off, to take the next one is quicker than to move it.
        if recorder.deferred_bytes() == 0 {
            self.make_room(recorder);
        }
        let is_filling = |cpu: &Cpu| cpu.samples.ring.unread_bytes() > self.counters.ring_bytes / FILLING_DIVISOR;
        recorder.set_pressed(self.backlog_bytes > 0 || self.counters.cpus.iter().any(is_filling));
        Ok(true)
    }

    #[inline(always)]
    fn parse<'a>(&self, raw: Raw<'a>, is_lean: bool) -> Option<Taken<'a>> {
        let events = if is_lean { &self.lean } else { &self.full };
        let index = if events.len() == 1 { 0 } else { *self.counters.events_by_id.get(&ORDER.u64(raw.body, 0)?)? };
        let layout = Layout { event: index as u16, is_lean };
        Some(Taken { layout, raw, sample: parse_sample(raw.body, &events[index])? })
    }

    fn take(&self, raw: Raw, is_lean: bool, recorder: &mut Recorder) -> io::Result<()> {
        if raw.kind != PERF_RECORD_SAMPLE {
            recorder.statistics.throttles += u64::from(raw.kind == PERF_RECORD_THROTTLE);
            if let Some(Record::Lost(count) | Record::LostSamples(count)) = Record::parse(raw, ORDER) {
                recorder.add_lost(count)?;
            }
            return Ok(());
        }
        let Some(taken) = &mut self.parse(raw, is_lean) else {
            return Err(io::Error::other("the kernel wrote a sample that does not fit its event"));
        };
        if taken.sample.pid == 0 && self.is_in_pid_namespace {
            recorder.statistics.outside_namespace += 1;
            return Ok(());
        }
        recorder.add_kernel_sample(taken)
    }

    /// Moves samples out of each ring that is filling up. Without their padding, many times as many fit.
    fn make_room(&mut self, recorder: &Recorder) {
        for index in 0..self.counters.cpus.len() {
            while self.counters.cpus[index].samples.ring.unread_bytes() > self.counters.ring_bytes / FILLING_DIVISOR
                && self.backlog_bytes + recorder.deferred_bytes() < MAX_BACKLOG_BYTES
                && self.move_to_backlog(index)
            {}
        }
    }

    /// Moves the oldest record out of a CPU's ring. False if there is none.
    #[inline(never)]
    fn move_to_backlog(&mut self, index: usize) -> bool {
        let mut spare = Vec::new();
        let Some(bytes) = self.counters.cpus[index].samples.ring.front(&mut spare) else { return false };
        let sample = Raw::parse(bytes, ORDER).filter(|raw| raw.kind == PERF_RECORD_SAMPLE);
        let trimmed = sample.and_then(|raw| {
            let sample = self.parse(raw, self.is_lean)?.sample;
            Some(without_padding(bytes, dump_offset(raw, &sample)?, sample.stack.len()))
        });
        let record = trimmed.unwrap_or_else(|| bytes.into());
        self.backlog_bytes += record.len();
        let cpu = &mut self.counters.cpus[index];
        cpu.backlog.push_back(record);
        cpu.samples.ring.pop();
        true
    }

    /// The size of the stack's copy in a full sample.
    fn stack_bytes(&self) -> u32 {
        self.full[0].sample_stack_user
    }

    /// Whether a stack has gone on past a full copy, and a larger one can be had.
    fn should_grow(&self, recorder: &Recorder) -> bool {
        self.may_grow_stack && recorder.demand.outgrown_bytes >= self.stack_bytes().max(1)
    }

    /// Makes the samples lean or full, and their copy of the stack as large, as the latest ones have shown the need.
    fn follow_demand(&mut self, recorder: &mut Recorder) -> io::Result<()> {
        if std::mem::take(&mut self.tracking.has_forked) || self.tracking.is_urgent {
            recorder.demand.note_doubt(false);
        }
        if self.counters.cpus.iter().any(|cpu| cpu.of_earlier_layout > 0) {
            return Ok(());
        }
        let mut full_bytes = self.stack_bytes();
        if self.should_grow(recorder) {
            let doubled = (2 * full_bytes).min(MAX_STACK_BYTES);
            self.may_grow_stack =
                doubled > full_bytes && doubled as usize * MIN_SAMPLES_IN_RING <= self.counters.ring_bytes;
            full_bytes = if self.may_grow_stack { doubled } else { full_bytes };
            // If the change can't be made now, the next deep stack tries again.
            recorder.demand.outgrown_bytes = 0;
        }
        let lean_bytes = recorder.demand.lean_bytes(self.is_lean, full_bytes);
        let lean_bytes =
            lean_bytes.filter(|_| self.may_be_lean && self.counters.samplers().nth(MAX_LEAN_COUNTERS).is_none());
        let bytes = lean_bytes.unwrap_or(full_bytes);
        if (lean_bytes.is_some(), bytes) == (self.is_lean, self.counters.request.samplers[0].sample_stack_user)
            || self.reopen(lean_bytes.is_some(), bytes, recorder)?
        {
            self.full.iter_mut().for_each(|event| event.sample_stack_user = full_bytes);
        }
        Ok(())
    }

    /// What a counter samples is fixed, so new counters take over from the old ones. False if they could not.
    fn reopen(&mut self, is_lean: bool, stack_bytes: u32, recorder: &mut Recorder) -> io::Result<bool> {
        self.receive_tracking(recorder);
        self.tracking.has_forked = false;
        let tasks = match &self.counters.scope {
            Scope::System => vec![EVERY_TASK],
            Scope::Threads(ids) => distinct(ids.iter().copied()),
            Scope::Command | Scope::Processes(_) => {
                distinct(recorder.processes.live_threads().chain(self.tracking.new_tasks()))
            }
        };
        let mut events = if is_lean { &self.lean } else { &self.full }.clone();
        events.iter_mut().for_each(|event| event.sample_stack_user = stack_bytes);
        let old_events = std::mem::replace(&mut self.counters.request.samplers, events);
        let opened = (0..self.counters.cpus.len()).map(|index| self.counters.open_samplers(index, &tasks));
        let opened: io::Result<Vec<_>> = opened.collect();
        self.may_grow_stack &= opened.is_ok();
        self.may_be_lean &= opened.is_ok();
        self.receive_tracking(recorder);
        // A task that was made meanwhile may or may not have inherited the new counters.
        let is_sure = !self.tracking.has_forked || matches!(self.counters.scope, Scope::System | Scope::Threads(_));
        let Some(opened) = opened.ok().filter(|_| is_sure) else {
            self.counters.request.samplers = old_events;
            return Ok(false);
        };
        for (index, samplers) in opened.into_iter().enumerate() {
            set_enabled(&self.counters.cpus[index].samplers, false)?;
            // A sample doesn't say which registers it has, so one ring must not hold both layouts.
            if is_lean != self.is_lean {
                while self.move_to_backlog(index) {}
                self.counters.cpus[index].of_earlier_layout = self.counters.cpus[index].backlog.len();
            }
            set_enabled(&samplers, true)?;
            self.counters.replace_samplers(index, samplers);
        }
        self.is_lean = is_lean;
        Ok(true)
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
        while taken < BATCH && self.take_oldest(recorder)? {
            taken += 1;
            if self.should_grow(recorder) {
                self.follow_demand(recorder)?;
            }
        }
        self.is_behind = taken == BATCH;
        self.is_tracking_paused &= !self.tracking.is_urgent;
        self.follow_demand(recorder)?;

        let now = clock::now();
        if !self.round.is_due(now) {
            return Ok(Progress::Sampling);
        }
        let has_new_cpu =
            self.counters.scope == Scope::System && self.hotplug_check.is_due(now) && self.counters.follow_hotplug();
        if has_new_cpu | std::mem::take(&mut self.tracking.has_lost) {
            while recorder.walk_oldest()? {}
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
