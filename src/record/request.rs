//! Turning the options into events that this kernel accepts.

use std::io;
use std::os::fd::AsFd;

use libc::{EACCES, EINVAL, ENODEV, ENOENT, ENXIO, EOPNOTSUPP, EPERM};

use super::counter::{Counter, THIS_THREAD};
use super::refusal::{paranoia, refusal};
use super::ring::Ring;
use super::{Options, Rate, Remark, Scope, clock, event, procfs};
use crate::Target;
use crate::perf::Event;
use crate::perf::consts::*;

// The one-bit fields of `perf_event_attr` that only a recorder cares about.
const ATTR_DISABLED: u64 = 1 << 0;
const ATTR_MMAP: u64 = 1 << 8;
const ATTR_COMM: u64 = 1 << 9;
pub(super) const ATTR_ENABLE_ON_EXEC: u64 = 1 << 12;
const ATTR_TASK: u64 = 1 << 13;
const ATTR_WATERMARK: u64 = 1 << 14;
const ATTR_EXCLUDE_CALLCHAIN_KERNEL: u64 = 1 << 21;
const ATTR_MMAP2: u64 = 1 << 23;
const ATTR_COMM_EXEC: u64 = 1 << 24;
const ATTR_USE_CLOCKID: u64 = 1 << 25;
const ATTR_BUILD_ID: u64 = 1 << 34;

/// Asks for the records of tasks and mappings.
pub(super) const TRACKING: u64 = ATTR_MMAP | ATTR_MMAP2 | ATTR_COMM | ATTR_COMM_EXEC | ATTR_TASK;

/// Just off 1000, so that samples don't march in step with timers.
const DEFAULT_FREQUENCY: u64 = 999;
/// The kernel starts no timer for a clock event that is shorter, in nanoseconds.
const SHORTEST_CLOCK_PERIOD: u64 = 10_000;
/// A PMU that gives no sample of this many cycles within this time has no interrupt.
const TRIAL_CYCLES: u64 = 100_000;
const TRIAL_TIME: u64 = 20 * clock::MILLISECOND;

/// The events to open for each task and CPU.
pub(super) struct Request {
    /// Counts nothing. It is opened on the recorder itself, to map a ring buffer that outlives the sampled tasks.
    pub(super) ring_owner: Event,
    /// Reports forks, execs and mappings.
    pub(super) tracker: Event,
    pub(super) samplers: Vec<Event>,
}

impl Request {
    pub(super) fn new(options: &Options, target: Option<Target>, remark: Remark) -> io::Result<Self> {
        let mut base = event::dummy();
        base.flags |= ATTR_DISABLED | ATTR_SAMPLE_ID_ALL | ATTR_USE_CLOCKID;
        base.read_format = PERF_FORMAT_TOTAL_TIME_ENABLED;
        Counter::probe(&base).map_err(|error| refusal(error, &base, &options.scope))?;
        let ring_owner = Event { flags: base.flags | ATTR_WATERMARK, ..base.clone() };
        let if_accepted = |wider: Event, plain: Event| if Counter::probe(&wider).is_ok() { wider } else { plain };
        base = if_accepted(Event { read_format: base.read_format | PERF_FORMAT_LOST, ..base.clone() }, base);
        base.sample_type = PERF_SAMPLE_TID | PERF_SAMPLE_TIME;
        match options.scope {
            Scope::Command => base.flags |= ATTR_INHERIT | ATTR_ENABLE_ON_EXEC,
            Scope::Processes(_) | Scope::Threads(_) => base.flags |= ATTR_INHERIT,
            Scope::System => {}
        }
        // Since Linux 5.12 the kernel reads a file's build id at the moment that it is mapped.
        let tracker = Event { flags: base.flags | TRACKING, ..base.clone() };
        let tracker = if_accepted(Event { flags: tracker.flags | ATTR_BUILD_ID, ..tracker.clone() }, tracker);

        let template = sampler_template(base, options, target, remark)?;
        let default = [event::cycles()];
        let wanted = if options.events.is_empty() { &default[..] } else { &options.events };
        let samplers = wanted.iter().map(|wanted| {
            let event = Event {
                name: wanted.name.clone(),
                kind: wanted.kind,
                config: wanted.config,
                attr: wanted.attr.clone(),
                flags: wanted.flags | template.flags,
                sample_type: wanted.sample_type | template.sample_type,
                ..template.clone()
            };
            accepted(event, options, remark)
        });
        Ok(Self { ring_owner, tracker, samplers: samplers.collect::<io::Result<_>>()? })
    }
}

/// What all samplers have in common: the kernel's chain and, where they can be had, the registers and the stack.
fn sampler_template(mut event: Event, options: &Options, target: Option<Target>, remark: Remark) -> io::Result<Event> {
    let optional = [
        (PERF_SAMPLE_IDENTIFIER, options.events.len() > 1),
        (PERF_SAMPLE_CPU, options.scope == Scope::System || options.events.iter().any(Event::is_tracepoint)),
        (PERF_SAMPLE_ADDR, options.data_addresses),
    ];
    event.sample_type |= PERF_SAMPLE_IP | PERF_SAMPLE_CALLCHAIN;
    event.sample_type |= optional.iter().map(|&(field, is_wanted)| if is_wanted { field } else { 0 }).sum::<u64>();
    event.sample_max_stack =
        procfs::sysctl("perf_event_max_stack").and_then(|depth| depth.try_into().ok()).unwrap_or(0);
    event.flags &= !ATTR_EXCLUDE_KERNEL;
    if matches!(options.scope, Scope::Threads(_)) {
        event.flags &= !ATTR_INHERIT;
    }
    let Some(target) = target else {
        return chains_alone(event, "this build of fpwalk does not know this machine's registers", options, remark);
    };
    let full = Event {
        sample_type: event.sample_type | PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER,
        sample_regs_user: target.arch.sample_mask,
        sample_stack_user: options.stack_bytes.unwrap_or(super::FIRST_STACK_BYTES),
        ..event.clone()
    };
    let user_part = Event { flags: full.flags | ATTR_EXCLUDE_KERNEL | ATTR_EXCLUDE_CALLCHAIN_KERNEL, ..full.clone() };
    match Counter::probe(&user_part) {
        Ok(()) => Ok(full),
        Err(error) if matches!(error.raw_os_error(), Some(EINVAL | libc::ENOSYS | EOPNOTSUPP)) => {
            let cause = "this kernel cannot sample user registers and stacks; use one whose configuration has \
                         CONFIG_HAVE_PERF_USER_STACK_DUMP (on mips, Linux 6.1 has it and 5.10 does not)";
            chains_alone(event, cause, options, remark)
        }
        Err(error) => Err(refusal(error, &user_part, &options.scope)),
    }
}

fn chains_alone(event: Event, cause: &str, options: &Options, remark: Remark) -> io::Result<Event> {
    if options.needs_stack_bytes {
        return Err(io::Error::other(format!("{cause}, or record the kernel's chains alone with --call-graph fp")));
    }
    remark(&format!("recording the kernel's chains alone, which may lack user frames: {cause}"));
    Ok(event)
}

/// Sets the rate that was asked for, or the nearest that the kernel really keeps. Times are worked out from it.
fn with_rate(mut event: Event, rate: Option<Rate>) -> (Event, Option<String>) {
    let shortest = if event::is_clock(&event) { clock::timer_resolution().max(SHORTEST_CLOCK_PERIOD) } else { 1 };
    let timer_limit = match shortest {
        SHORTEST_CLOCK_PERIOD => "the shortest period of the kernel's clock events",
        _ => "one tick, since the kernel has no high-resolution timers (CONFIG_HIGH_RES_TIMERS)",
    };
    let default = if event.is_tracepoint() { Rate::Period(1) } else { Rate::Frequency(DEFAULT_FREQUENCY) };
    let wanted = match rate.unwrap_or(default) {
        Rate::Period(period) => {
            event.period = period.max(shortest);
            return (event, (period < shortest).then(|| format!("sampling every {shortest} ns: {timer_limit}")));
        }
        Rate::Frequency(frequency) => Some(frequency),
        Rate::Highest => None,
    };
    let allowed = procfs::sysctl("perf_event_max_sample_rate").map_or(100_000, i64::unsigned_abs);
    let highest = allowed.min(clock::SECOND / shortest);
    event.period = wanted.unwrap_or(highest).min(highest);
    event.flags |= ATTR_FREQ;
    event.sample_type |= PERF_SAMPLE_PERIOD;
    let reason = if highest == allowed { "the limit that kernel.perf_event_max_sample_rate sets" } else { timer_limit };
    (event, (wanted > Some(highest)).then(|| format!("sampling at only {highest} Hz: {reason}")))
}

/// The event itself or, as in perf, its user part alone or its stand-in.
fn accepted(mut wanted: Event, options: &Options, remark: Remark) -> io::Result<Event> {
    if wanted.is(ATTR_EXCLUDE_KERNEL) {
        // Without this, current kernels take the chain for a way to see kernel addresses, and deny it to users.
        wanted.flags |= ATTR_EXCLUDE_CALLCHAIN_KERNEL;
    }
    let (event, note) = with_rate(wanted.clone(), options.rate);
    let stand_in = event::stand_in(&wanted);
    let error = match Counter::probe(&event) {
        Ok(()) if stand_in.is_some() && !can_interrupt(&event) => io::Error::from_raw_os_error(EOPNOTSUPP),
        Ok(()) => {
            note.as_deref().map(remark);
            return Ok(event);
        }
        Err(error) => error,
    };
    match (error.raw_os_error(), stand_in) {
        (Some(EACCES | EPERM), _) if !event.is(ATTR_EXCLUDE_KERNEL | ATTR_EXCLUDE_USER) && !event.is_tracepoint() => {
            wanted.flags |= ATTR_EXCLUDE_KERNEL;
            wanted.name += if wanted.name.ends_with('/') { "u" } else { ":u" };
            let event = accepted(wanted, options, remark)?;
            remark(&format!("sampling user code only: {}", paranoia(1)));
            Ok(event)
        }
        (Some(ENOENT | EOPNOTSUPP | ENODEV | ENXIO | EINVAL), Some(stand_in)) => {
            // Somebody who named no event and no period has nothing to learn from this.
            if !options.events.is_empty() || matches!(options.rate, Some(Rate::Period(_))) {
                remark("no PMU can sample cycles here; using cpu-clock, whose period is in nanoseconds");
            }
            accepted(stand_in, options, remark)
        }
        _ => Err(refusal(error, &event, &options.scope)),
    }
}

/// riscv's legacy PMU accepts `cycles` for sampling, and never interrupts. Only a trial shows that.
fn can_interrupt(cycles: &Event) -> bool {
    let flags = cycles.flags & ATTR_EXCLUDE_KERNEL;
    let trial = Event { period: TRIAL_CYCLES, sample_type: PERF_SAMPLE_IP, flags, ..event::cycles() };
    // SAFETY: it has no preconditions. The CPU picks the PMU where there are several kinds of core.
    let cpu = unsafe { libc::sched_getcpu() };
    let Ok(counter) = Counter::open(&trial, THIS_THREAD, cpu, 0) else { return true };
    let Ok(ring) = Ring::map(counter.as_fd(), 1) else { return true };
    let deadline = clock::thread_time() + TRIAL_TIME;
    while ring.unread_bytes() == 0 && clock::thread_time() < deadline {
        (0..TRIAL_CYCLES / 10).for_each(|step| _ = std::hint::black_box(step));
    }
    ring.unread_bytes() > 0
}
