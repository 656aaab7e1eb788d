//! Turning the options into events that this kernel accepts, and its refusals into causes and remedies.

use std::io;

use libc::{EACCES, EBUSY, EINVAL, EMFILE, ENODEV, ENOENT, ENOSYS, ENXIO, EOPNOTSUPP, EPERM};

use super::counter::{Counter, READ_LOST};
use super::{Options, Rate, Remark, Scope, event, procfs};
use crate::Target;
use crate::perf::Event;
use crate::perf::layout::{field, flag};

// The flags that only a recorder cares about, numbered as in `flag`.
const DISABLED: u64 = 1 << 0;
const MMAP: u64 = 1 << 8;
const COMM: u64 = 1 << 9;
const ENABLE_ON_EXEC: u64 = 1 << 12;
const TASK: u64 = 1 << 13;
const WATERMARK: u64 = 1 << 14;
const MMAP2: u64 = 1 << 23;
const COMM_EXEC: u64 = 1 << 24;

/// Asks for the records of tasks and mappings.
pub(super) const TRACKING: u64 = MMAP | MMAP2 | COMM | COMM_EXEC | TASK;

/// The events to open for each task and CPU.
pub(super) struct Request {
    /// Reports forks, execs and mappings. It runs while /proc is read, before any sample is taken.
    pub(super) tracker: Event,
    pub(super) samplers: Vec<Event>,
}

impl Request {
    pub(super) fn new(options: &Options, target: Option<Target>, remark: Remark) -> io::Result<Self> {
        let mut base = event::dummy();
        base.flags |= DISABLED | flag::SAMPLE_ID_ALL;
        Counter::probe(&base).map_err(|error| refusal(error, &base, &options.scope))?;
        let with_lost = Event { read_format: READ_LOST, ..base.clone() };
        if Counter::probe(&with_lost).is_ok() {
            base = with_lost;
        }
        base.sample_type = field::TID | field::TIME;
        if options.events.len() > 1 {
            base.sample_type |= field::IDENTIFIER;
        }
        match options.scope {
            Scope::Command => base.flags |= flag::INHERIT | ENABLE_ON_EXEC,
            Scope::Processes(_) | Scope::Threads(_) => base.flags |= flag::INHERIT,
            Scope::System => base.sample_type |= field::CPU,
        }

        let mut template = with_stacks(with_rate(base.clone(), options.rate, remark), options, target, remark)?;
        template.flags &= !flag::EXCLUDE_KERNEL;
        if matches!(options.scope, Scope::Threads(_)) {
            template.flags &= !flag::INHERIT;
        }
        let default = [event::cycles()];
        let wanted = if options.events.is_empty() { &default[..] } else { &options.events };
        let samplers = wanted.iter().map(|&Event { kind, config, flags, .. }| {
            accepted(Event { kind, config, flags: flags | template.flags, ..template.clone() }, options, remark)
        });
        let samplers = samplers.collect::<io::Result<_>>()?;
        base.flags |= TRACKING | WATERMARK;
        Ok(Self { tracker: base, samplers })
    }
}

fn with_rate(mut event: Event, rate: Rate, remark: Remark) -> Event {
    event.sample_type |= field::IP;
    let limit = procfs::sysctl("perf_event_max_sample_rate").map_or(100_000, i64::unsigned_abs);
    event.period = match rate {
        Rate::Period(period) => return Event { period, ..event },
        Rate::Highest => limit,
        Rate::Frequency(frequency) if frequency > limit => {
            remark(&format!(
                "sampling at {limit} Hz, the kernel's limit; raise kernel.perf_event_max_sample_rate for more"
            ));
            limit
        }
        Rate::Frequency(frequency) => frequency,
    };
    event.flags |= flag::FREQUENCY;
    event.sample_type |= field::PERIOD;
    event
}

/// Asks for the kernel's chain and, where it can be had, for the registers and the top of the stack too.
fn with_stacks(mut event: Event, options: &Options, target: Option<Target>, remark: Remark) -> io::Result<Event> {
    event.sample_type |= field::CALLCHAIN;
    event.sample_max_stack =
        procfs::sysctl("perf_event_max_stack").and_then(|depth| depth.try_into().ok()).unwrap_or(0);
    let cause = match target {
        None => "fpwalk does not know this machine's registers",
        Some(target) => {
            let full = Event {
                sample_type: event.sample_type | field::REGS_USER | field::STACK_USER,
                sample_regs_user: target.arch.sample_mask,
                sample_stack_user: options.stack_bytes,
                ..event.clone()
            };
            if Counter::probe(&full).is_ok() {
                return Ok(full);
            }
            "this kernel cannot sample user registers and stacks; use one whose configuration has \
             CONFIG_HAVE_PERF_USER_STACK_DUMP (on mips, Linux 6.1 has it and 5.10 does not)"
        }
    };
    if options.needs_stack_bytes {
        return Err(io::Error::other(format!("{cause}, or record the kernel's chains alone with --call-graph fp")));
    }
    remark(&format!("recording the kernel's chains alone, which may lack user frames: {cause}"));
    Ok(event)
}

/// The event itself or, as in perf, its user part alone or its stand-in.
fn accepted(mut event: Event, options: &Options, remark: Remark) -> io::Result<Event> {
    event.name = event.generic_name();
    let Err(error) = Counter::probe(&event) else { return Ok(event) };
    match (error.raw_os_error(), event::stand_in(&event)) {
        (Some(EACCES | EPERM), _) if !event.is(flag::EXCLUDE_KERNEL | flag::EXCLUDE_USER) => {
            event.flags |= flag::EXCLUDE_KERNEL;
            let event = accepted(event, options, remark)?;
            remark(&format!("sampling user code only: {}", paranoia(1)));
            Ok(event)
        }
        (Some(ENOENT | EOPNOTSUPP | ENODEV | ENXIO | EINVAL), Some(stand_in)) => {
            // Somebody who named no event and no period has nothing to learn from this.
            if !options.events.is_empty() || matches!(options.rate, Rate::Period(_)) {
                remark("no PMU can sample cycles here; using cpu-clock, whose period is in nanoseconds");
            }
            accepted(stand_in, options, remark)
        }
        _ => Err(refusal(error, &event, &options.scope)),
    }
}

/// Why an operation that needs this level of `perf_event_paranoid` or lower was denied.
fn paranoia(needed: i64) -> String {
    match procfs::sysctl("perf_event_paranoid") {
        Some(level) if level > needed => format!(
            "kernel.perf_event_paranoid is {level}; run as root (in a container, with CAP_PERFMON), or \
             `sysctl kernel.perf_event_paranoid={needed}`"
        ),
        _ => "permission denied although kernel.perf_event_paranoid allows it; the task is another user's, or a \
              container or security policy forbids perf_event_open; run as root, with CAP_PERFMON"
            .into(),
    }
}

/// Explains why perf_event_open refused `event`.
pub(super) fn refusal(error: io::Error, event: &Event, scope: &Scope) -> io::Error {
    let name = event.generic_name();
    io::Error::other(match error.raw_os_error() {
        Some(ENOSYS) => "this kernel has no perf events (ENOSYS); build it with CONFIG_PERF_EVENTS=y".into(),
        Some(EACCES | EPERM) if *scope == Scope::System => format!("cannot sample every task: {}", paranoia(0)),
        Some(EACCES | EPERM) if !event.is(flag::EXCLUDE_KERNEL) => format!("cannot sample the kernel: {}", paranoia(1)),
        Some(EACCES | EPERM) => format!("cannot sample: {}", paranoia(2)),
        Some(EMFILE) => "too many open files: each thread takes two for each CPU; raise `ulimit -Hn`, or use -a".into(),
        Some(EBUSY) => format!("another program holds the PMU; end it, or use -e cpu-clock in place of {name}"),
        Some(ENOENT | EOPNOTSUPP | ENODEV | ENXIO) => {
            format!("this machine has no PMU that can sample {name}; use a software event such as -e cpu-clock")
        }
        _ => format!("perf_event_open refuses {name}: {error}; try -e cpu-clock, on Linux 4.1 or later"),
    })
}
