//! `fpwalk record`: takes samples, walks each stack as it comes, and stores the finished chains.
//!
//! A [`Sampler`] takes the samples and hands them to the [`Recorder`]. That follows the running processes
//! (`processes`, `files`), has the stacks walked, adds what a host needs to name them (`described`, `kernel_names`)
//! and writes the files (`output`). To spare a busy CPU, it puts walks off (`pace`, `backlog`, `estimate`) and asks the
//! kernel for no more than they need (`demand`).

mod attach;
mod backlog;
pub(crate) mod clock;
mod command;
mod counter;
mod cpu;
mod demand;
mod described;
mod estimate;
pub(crate) mod event;
mod files;
mod function_table;
mod helper;
mod kernel;
mod kernel_names;
mod memory;
mod options;
mod output;
mod pace;
mod perf_events;
mod pmu;
mod process;
pub(crate) mod processes;
pub(crate) mod procfs;
pub(crate) mod ptrace;
pub(crate) mod recorder;
mod refusal;
mod request;
mod ring;
mod sampler;
mod shadow;
pub(crate) mod signals;
mod tracepoint;
mod tracking;

use std::ffi::CStr;
use std::os::unix::ffi::OsStrExt;
use std::process::ExitStatus;
use std::{env, io, ptr};

use command::Command;
pub(crate) use options::{FIRST_STACK_BYTES, MAX_STACK_BYTES, Options, Rate, Remark, Scope};
pub(crate) use output::{OutputOptions, Switch, Written};
use perf_events::PerfEvents;
use ptrace::WallSampler;
use recorder::{Recorder, Statistics};
pub(crate) use ring::page_size;
pub(crate) use sampler::{Progress, Sampler};

use crate::ByteOrder;
use crate::destination::{Content, Destination};
use crate::perf::consts::*;
use crate::perf::{Event, Header};

const ORDER: ByteOrder = ByteOrder::NATIVE;

pub(crate) struct Summary {
    /// As they were opened.
    pub(crate) events: Vec<Event>,
    pub(crate) statistics: Statistics,
    pub(crate) written: Written,
    pub(crate) reached_max_size: bool,
    /// The nanoseconds that the command spent in user mode, if it has ended.
    pub(crate) command_user_time: u64,
}

pub(crate) enum Error {
    /// Nothing was recorded. The message has the cause and the remedy.
    Refused(io::Error),
    /// The command could not be started.
    Command(io::Error),
    /// The output could not be created.
    Create(io::Error),
    /// What was written before is readable.
    Write(io::Error),
}

/// Records until the command or the tasks end, or a signal comes. `done` gets the summary once the output is complete.
/// The result is the command's status, unless it was the recorder that ended it.
pub(crate) fn record(options: &Options, remark: Remark, done: &dyn Fn(Summary)) -> Result<Option<ExitStatus>, Error> {
    let program = options.command.first().filter(|program| program.as_bytes().contains(&b'/'));
    let destination =
        Destination::new(&options.output.path, Content::Recording, program.as_slice()).map_err(Error::Create)?;
    let mut header = describe_machine().map_err(Error::Refused)?;
    if options.scope != Scope::Command {
        raise_file_limit();
    }
    let mut sampler = open_sampler(options, &mut header, remark).map_err(Error::Refused)?;
    let events = header.events.clone();

    signals::catch(options.output.switch.is_some());
    let mut recorder = Recorder::new(header, &destination, &options.output, remark).map_err(Error::Create)?;
    sampler.start(&mut recorder).map_err(Error::Refused)?;
    let mut command = Command::spawn(&options.command, destination.is_stdout()).map_err(Error::Command)?;
    // Not earlier, since the command would inherit it.
    raise_file_limit();

    let sampled = recorder.commit().map_err(Error::Create).and_then(|()| {
        remark(&announcement(&events, command.is_some()));
        sample(&mut *sampler, &mut recorder, command.as_mut()).map_err(Error::Write)
    });
    drop(sampler);
    let was_interrupted = signals::stop_requested();
    let recorded = sampled.and_then(|()| {
        let has_command_ended = command.as_mut().is_some_and(Command::has_ended);
        let command_user_time = if has_command_ended { command::user_time() } else { 0 };
        let reached_max_size = recorder.is_full();
        let (statistics, written) = recorder.finish(remark).map_err(Error::Write)?;
        done(Summary { events, statistics, written, reached_max_size, command_user_time });
        Ok(())
    });
    let status = command.and_then(|command| command.end(was_interrupted));
    recorded.map(|()| status)
}

/// Adds the sampler's events to `header`.
fn open_sampler<'a>(
    options: &'a Options,
    header: &mut Header,
    remark: Remark<'a>,
) -> io::Result<Box<dyn Sampler + 'a>> {
    if !options.wall {
        match PerfEvents::open(options, header, remark) {
            Ok(sampler) => return Ok(Box::new(sampler)),
            Err(error) if error.kind() == io::ErrorKind::Unsupported && WallSampler::can_stand_in(options) => {
                remark(&format!("sampling running threads with ptrace, without kernel frames, since {error}"));
            }
            Err(error) => return Err(error),
        }
    }
    Ok(Box::new(WallSampler::open(options, header, remark)))
}

fn sample(sampler: &mut dyn Sampler, recorder: &mut Recorder, mut command: Option<&mut Command>) -> io::Result<()> {
    let is_adopted = command.as_ref().is_some_and(|command| sampler.adopt_command(command.pid()));
    let mut timeout = 0;
    while !signals::stop_requested() && !recorder.is_full() {
        if sampler.poll(recorder, timeout)? == Progress::TasksEnded
            || !is_adopted && command.as_mut().is_some_and(|command| command.has_ended())
        {
            break;
        }
        timeout = recorder.tend()?;
    }
    sampler.stop(recorder)
}

fn announcement(events: &[Event], has_command: bool) -> String {
    let describe = |event: &Event| match (event.is(ATTR_FREQ), event::is_clock(event), event.period) {
        (true, _, frequency) => format!("{} at {frequency} Hz", event.name),
        (false, true, period) => format!("{} every {period} ns", event.name),
        (false, false, 1) => format!("every {}", event.name),
        (false, false, period) => format!("one {} in {period}", event.name),
    };
    let events: Vec<_> = events.iter().map(describe).collect();
    format!("sampling {}{}", events.join(", "), if has_command { "" } else { "; Ctrl-C ends the recording" })
}

/// A header with no events yet.
pub(crate) fn describe_machine() -> io::Result<Header> {
    let no_proc = |error| io::Error::other(format!("/proc/stat: {error}; mount it with `mount -t proc proc /proc`"));
    let online = procfs::online_cpus().map_err(no_proc)?.len() as u32;
    // SAFETY: zeros are a valid utsname, and uname leaves a NUL in each field.
    let names = unsafe {
        let mut names: libc::utsname = std::mem::zeroed();
        libc::uname(&raw mut names);
        [names.nodename, names.release, names.machine].map(|name| CStr::from_ptr(name.as_ptr()).to_owned())
    };
    let mut header = Header::new(ORDER, false);
    header.long_size = size_of::<usize>();
    for (feature, name) in [HEADER_HOSTNAME, HEADER_OSRELEASE, HEADER_ARCH].into_iter().zip(names) {
        header.set_text(feature, name.as_bytes());
    }
    header.set_text(HEADER_VERSION, concat!("fpwalk ", env!("CARGO_PKG_VERSION")).as_bytes());
    header.set_cpus(procfs::cpus()?.last().map_or(online, |highest| highest + 1), online);
    let arguments: Vec<_> = env::args_os().collect();
    header.set_command_line(arguments.iter().map(|argument| argument.as_bytes()));
    Ok(header)
}

/// Each thread takes two descriptors for each CPU, and each mapped file one. If this fails, a refusal says so later.
fn raise_file_limit() {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: each pointer is valid or null. musl's setrlimit would add 2 KiB, for kernels before 2.6.36.
    unsafe {
        if libc::prlimit(0, libc::RLIMIT_NOFILE, ptr::null(), &raw mut limit) == 0 {
            limit.rlim_cur = limit.rlim_max;
            libc::prlimit(0, libc::RLIMIT_NOFILE, &raw const limit, ptr::null_mut());
        }
    }
}
