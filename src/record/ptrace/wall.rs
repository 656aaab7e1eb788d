//! `fpwalk record --wall`: a look at each thread at every tick of a clock, whether it runs or waits.

use std::io;
use std::time::Duration;

use super::children::{self, Children};
use super::probe::{Change, Probe, Tools};
use super::process::Process;
use super::refusal;
use super::status::Status;
use super::tracer::{Answer, Tracer};
use crate::dump::Thread;
use crate::perf::consts::{ATTR_EXCLUDE_USER, ATTR_FREQ};
use crate::perf::{Event, Header};
use crate::record::recorder::Recorder;
use crate::record::{Options, Progress, Rate, Remark, Sampler, Scope, clock, event, procfs};

/// Just off 100, so that samples don't march in step with timers.
const DEFAULT_FREQUENCY: u64 = 99;
const SHORTEST_INTERVAL: u64 = clock::MILLISECOND;
const LONGEST_INTERVAL: u64 = 3600 * clock::SECOND;
/// At the end, the threads that were asked to stop get this long to do so.
const LAST_PATIENCE: u64 = 50 * clock::MILLISECOND;
/// A stopped thread's copy is walked at the next tick if that is this near, which saves waking up for it.
const LONGEST_WALK_DELAY: u64 = 20 * clock::MILLISECOND;

struct SampledThread {
    probe: Probe,
    /// What it was last seen doing. That stands for as long as it does not run.
    last: Option<Thread>,
    /// The nanoseconds that no sample stands for yet. They add up while the thread is slow to stop.
    unsampled: u64,
}

struct SampledProcess {
    process: Process,
    threads: Vec<SampledThread>,
    /// As /proc last gave it.
    thread_count: u32,
}

pub(in crate::record) struct WallSampler<'a> {
    scope: &'a Scope,
    interval: u64,
    /// False where this stands in for perf events, which sample only running threads.
    keeps_waiting: bool,
    remark: Remark<'a>,
    tracer: Tracer,
    processes: Vec<SampledProcess>,
    children: Children,
    command: Option<u32>,
    next_tick: u64,
    last_tick: u64,
    last_poll: u64,
    has_remarked: bool,
}

impl SampledThread {
    fn new(tid: u32) -> Self {
        Self { probe: Probe::new(tid), last: None, unsampled: 0 }
    }

    fn store(&mut self, time: u64, keeps_waiting: bool, recorder: &mut Recorder) -> io::Result<()> {
        let period = std::mem::take(&mut self.unsampled);
        let is_wanted = |thread: &&Thread| period > 0 && (keeps_waiting || thread.state == b'R');
        let Some(thread) = self.last.as_ref().filter(is_wanted) else { return Ok(()) };
        if !thread.name.is_empty() {
            recorder.processes.name_thread(thread.pid, thread.tid, &thread.name);
        }
        recorder.add_thread_sample(&thread.to_sample(time, period), &thread.stack.frames, thread.stack.stop)
    }
}

impl SampledProcess {
    fn add_new_threads(&mut self) {
        let mut known: Vec<_> = self.threads.iter().map(|thread| thread.probe.tid).collect();
        known.sort_unstable();
        let new = procfs::threads(self.process.pid).into_iter().filter(|tid| known.binary_search(tid).is_err());
        self.threads.extend(new.map(SampledThread::new));
    }
}

impl<'a> WallSampler<'a> {
    /// Whether this can do what was asked of perf events: to sample the time that some tasks run their own code.
    pub fn can_stand_in(options: &Options) -> bool {
        let is_user_time = |event: &Event| event::follows_cpu_time(event) && !event.is(ATTR_EXCLUDE_USER);
        options.scope != Scope::System && !options.data_addresses && options.events.iter().all(is_user_time)
    }

    /// Adds its event to `header`.
    pub fn open(options: &'a Options, header: &mut Header, remark: Remark<'a>) -> Self {
        let wanted = match options.rate {
            None => clock::SECOND / DEFAULT_FREQUENCY,
            Some(Rate::Frequency(frequency)) => clock::SECOND / frequency,
            Some(Rate::Period(nanoseconds)) => nanoseconds,
            Some(Rate::Highest) => SHORTEST_INTERVAL,
        };
        let interval = wanted.clamp(SHORTEST_INTERVAL, LONGEST_INTERVAL);
        let mut event = Event::wall_clock(interval);
        if !matches!(options.rate, Some(Rate::Period(_))) {
            (event.flags, event.period) = (event.flags | ATTR_FREQ, clock::SECOND / interval);
        }
        header.add_event(event);
        Self {
            scope: &options.scope,
            interval,
            keeps_waiting: options.wall,
            remark,
            tracer: Tracer::default(),
            processes: Vec::new(),
            children: Children::new(),
            command: None,
            next_tick: 0,
            last_tick: 0,
            last_poll: 0,
            has_remarked: false,
        }
    }

    fn follows_new_tasks(&self) -> bool {
        !matches!(self.scope, Scope::Threads(_))
    }

    fn index_of(&self, pid: u32) -> Option<usize> {
        self.processes.iter().position(|sampled| sampled.process.pid == pid)
    }

    fn add(&mut self, tid: u32, recorder: &mut Recorder) -> io::Result<()> {
        let process = Process::open(tid, &mut recorder.processes)?;
        let index = self.index_of(process.pid).unwrap_or_else(|| {
            self.processes.push(SampledProcess { process, threads: Vec::new(), thread_count: 0 });
            self.processes.len() - 1
        });
        if self.follows_new_tasks() {
            self.processes[index].add_new_threads();
        } else if self.processes[index].threads.iter().all(|thread| thread.probe.tid != tid) {
            self.processes[index].threads.push(SampledThread::new(tid));
        }
        Ok(())
    }

    /// The first refusal is told. A task that has just ended is no refusal.
    fn note_refusal(&mut self, tid: u32, explain: impl FnOnce() -> io::Error) {
        if !self.has_remarked && Status::of(tid).is_some_and(|status| status.has_memory && !status.has_ended()) {
            (self.remark)(&format!("samples are missing: {}", explain()));
            self.has_remarked = true;
        }
    }

    fn tick(&mut self, now: u64, recorder: &mut Recorder) -> io::Result<()> {
        let elapsed = now - std::mem::replace(&mut self.last_tick, now);
        let new_processes = self.follows_new_tasks().then(|| self.children.new_processes()).flatten();
        let has_new_tasks = new_processes.is_some();
        for (pid, parent) in new_processes.unwrap_or_default() {
            let is_command = Some(pid) == self.command && *self.scope == Scope::Command;
            if (is_command || self.index_of(parent).is_some())
                && let Err(refusal) = self.add(pid, recorder)
            {
                self.note_refusal(pid, || refusal);
            }
        }
        for index in 0..self.processes.len() {
            self.sample_process(index, elapsed, has_new_tasks, recorder)?;
        }
        self.processes.retain(|sampled| !sampled.threads.is_empty());
        Ok(())
    }

    fn sample_process(
        &mut self,
        index: usize,
        elapsed: u64,
        has_new_tasks: bool,
        recorder: &mut Recorder,
    ) -> io::Result<()> {
        let (follows_new_tasks, sampled) = (self.follows_new_tasks(), &mut self.processes[index]);
        let (mut next, mut may_have_new_threads) = (0, false);
        let mut may_look_for_threads = follows_new_tasks;
        while let Some(thread) = sampled.threads.get_mut(next) {
            thread.unsampled += elapsed;
            match (!thread.probe.is_stopping()).then(|| thread.probe.check(has_new_tasks)) {
                None => next += 1,
                Some(Change::Ended) => {
                    recorder.thread_exited(sampled.threads.remove(next).probe.tid)?;
                    may_have_new_threads = true;
                }
                Some(change) => {
                    if let Change::Ran(status) = change {
                        // Of a time without ticks, each half is likeliest to have been as at its nearer end.
                        let missed = elapsed.saturating_sub(self.interval);
                        if missed > self.interval && thread.last.is_some() {
                            let later = std::mem::replace(&mut thread.unsampled, missed / 2) - missed / 2;
                            thread.store(self.last_tick, self.keeps_waiting, recorder)?;
                            thread.unsampled = later;
                        }
                        may_have_new_threads |= status.threads != sampled.thread_count;
                        (sampled.thread_count, thread.last) = (status.threads, None);
                        if self.keeps_waiting || status.is_running() {
                            let (process, processes) = (&mut sampled.process, &mut recorder.processes);
                            process.keep_up(thread.probe.tid, &status, self.last_tick, processes);
                            let mut tools = Tools { process, tracer: &self.tracer, processes };
                            thread.last = thread.probe.look(status, &mut tools)?;
                        }
                    }
                    if !thread.probe.is_stopping() {
                        thread.store(self.last_tick, self.keeps_waiting, recorder)?;
                    }
                    next += 1;
                }
            }
            if next == sampled.threads.len() && may_have_new_threads && std::mem::take(&mut may_look_for_threads) {
                sampled.add_new_threads();
            }
        }
        Ok(())
    }

    /// Takes answers until no thread is stopping, or the deadline has come.
    fn await_answers(&mut self, deadline: u64, recorder: &mut Recorder) -> io::Result<()> {
        while self.processes.iter().flat_map(|sampled| &sampled.threads).any(|thread| thread.probe.is_stopping())
            && let Some(answer) = self.tracer.await_answer(Duration::from_nanos(deadline.saturating_sub(clock::now())))
        {
            self.take(answer, recorder)?;
        }
        Ok(())
    }

    fn take(&mut self, Answer { tid, snapshot }: Answer, recorder: &mut Recorder) -> io::Result<()> {
        let found = self.processes.iter_mut().find_map(|SampledProcess { process, threads, .. }| {
            Some((process, threads.iter_mut().find(|thread| thread.probe.tid == tid)?))
        });
        let Some((process, thread)) = found else { return Ok(()) };
        let mut tools = Tools { process, tracer: &self.tracer, processes: &mut recorder.processes };
        let (seen, refusal) = match snapshot {
            Ok(snapshot) => (thread.probe.take(snapshot, &mut tools)?, None),
            Err(error) => (thread.probe.give_up(&tools).filter(|seen| !seen.stack.frames.is_empty()), Some(error)),
        };
        thread.last = seen;
        if !thread.probe.is_stopping() {
            thread.store(self.last_tick, self.keeps_waiting, recorder)?;
        }
        if let Some(error) = refusal.filter(|error| error.kind() == io::ErrorKind::PermissionDenied) {
            self.note_refusal(tid, || refusal::explain(tid, &error));
        }
        Ok(())
    }
}

impl Sampler for WallSampler<'_> {
    fn start(&mut self, recorder: &mut Recorder) -> io::Result<()> {
        if let Scope::Processes(ids) | Scope::Threads(ids) = self.scope {
            ids.iter().try_for_each(|&id| self.add(id, recorder))?;
        }
        self.last_tick = clock::now();
        self.next_tick = self.last_tick + self.interval;
        Ok(())
    }

    fn adopt_command(&mut self, pid: u32) -> bool {
        self.command = Some(pid);
        true
    }

    fn poll(&mut self, recorder: &mut Recorder, timeout: u64) -> io::Result<Progress> {
        let deadline = self.next_tick.min(self.last_poll + timeout);
        if self.interval > LONGEST_WALK_DELAY {
            self.await_answers(deadline, recorder)?;
        }
        sleep_until(deadline);
        while let Some(answer) = self.tracer.answer() {
            self.take(answer, recorder)?;
        }
        let now = clock::now();
        self.last_poll = now;
        if now >= self.next_tick {
            self.tick(now, recorder)?;
            // Ticks that were missed are not made up for. The samples before and after stand for their time.
            self.next_tick = (self.next_tick + self.interval).max(now + self.interval / 2);
        }
        // A command that was sampled at this very tick is still there.
        let may_have_exited = |&pid: &u32| self.last_tick != now || self.index_of(pid).is_none();
        let has_ended = self.command.filter(may_have_exited).is_some_and(children::has_exited)
            || self.processes.is_empty() && *self.scope != Scope::Command;
        Ok(if has_ended { Progress::TasksEnded } else { Progress::Sampling })
    }

    fn stop(&mut self, recorder: &mut Recorder) -> io::Result<()> {
        self.await_answers(clock::now() + LAST_PATIENCE, recorder)?;
        for SampledProcess { process, threads, .. } in &mut self.processes {
            for thread in threads {
                let tools = Tools { process, tracer: &self.tracer, processes: &mut recorder.processes };
                thread.last = thread.probe.give_up(&tools).filter(|seen| !seen.stack.frames.is_empty());
                thread.store(self.last_tick, self.keeps_waiting, recorder)?;
            }
        }
        Ok(())
    }
}

/// A signal ends the sleep early. Unlike std's waits, this takes one system call where the clock has no vDSO.
fn sleep_until(time: u64) {
    // SAFETY: zeros are a valid timespec, and the call only reads it.
    unsafe {
        let mut end: libc::timespec = std::mem::zeroed();
        (end.tv_sec, end.tv_nsec) = ((time / clock::SECOND) as _, (time % clock::SECOND) as _);
        libc::clock_nanosleep(libc::CLOCK_MONOTONIC, libc::TIMER_ABSTIME, &raw const end, std::ptr::null_mut());
    }
}
