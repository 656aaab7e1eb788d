//! `fpwalk record`: samples through perf_event_open, walks each stack as it comes, and stores the finished chains.

mod counter;
pub(crate) mod event;
mod feed;
mod files;
mod journal;
mod kernel;
mod memory;
mod output;
mod procfs;
mod request;
mod ring;
mod signals;

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{CStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus};
use std::time::{Duration, Instant};
use std::{env, io};

use feed::Feed;
use journal::Journal;
use output::Output;
use request::Request;

use crate::perf::layout::feature;
use crate::perf::{Event, Header};
use crate::{ByteOrder, Stop};

const ORDER: ByteOrder = if cfg!(target_endian = "big") { ByteOrder::Big } else { ByteOrder::Little };

/// How long a sample may wait in its ring, and then in the writer's buffer.
const ROUND: Duration = Duration::from_millis(100);
/// Records between two looks at the signals and the memory in use.
const BATCH: usize = 128;

/// Takes a note for the user.
type Remark<'a> = &'a dyn Fn(&str);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Rate {
    Frequency(u64),
    /// The highest frequency that the kernel allows.
    Highest,
    Period(u64),
}

/// Whom to sample. Except with `Command`, a command only sets how long.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Scope {
    Command,
    Processes(Vec<u32>),
    Threads(Vec<u32>),
    System,
}

pub(crate) struct Options {
    /// From `event::parse`. None means `cycles`.
    pub(crate) events: Vec<Event>,
    pub(crate) rate: Rate,
    pub(crate) scope: Scope,
    pub(crate) command: Vec<OsString>,
    /// How much of the stack the kernel copies into each sample.
    pub(crate) stack_bytes: u32,
    /// Whether to refuse a kernel that can't do that.
    pub(crate) needs_stack_bytes: bool,
    pub(crate) ring_bytes: Option<usize>,
    /// `None` for the standard output.
    pub(crate) output: Option<PathBuf>,
}

pub(crate) struct Summary {
    /// The number of samples for each reason.
    pub(crate) stops: BTreeMap<Stop, u64>,
    pub(crate) lost: u64,
    pub(crate) throttles: u64,
    pub(crate) bytes: u64,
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

pub(crate) use ring::page_size;

/// Records until the command or the tasks end, or a signal comes. `done` gets the summary once the output is complete.
/// The result is the command's status, unless it was the recorder that ended it.
pub(crate) fn record(
    options: &Options,
    remark: Remark,
    done: impl FnOnce(Summary),
) -> Result<Option<ExitStatus>, Error> {
    let no_proc = |error| io::Error::other(format!("/proc/stat: {error}; mount it with `mount -t proc proc /proc`"));
    let cpus = procfs::cpus().map_err(no_proc).map_err(Error::Refused)?;
    let mut header = describe_machine(cpus.len() as u32);
    let mut request = Request::new(options, header.target(), remark).map_err(Error::Refused)?;
    let mut feed = Feed::open(&mut request, options, &cpus).map_err(Error::Refused)?;
    for mut event in request.samplers {
        // As in perf's files, the first event stands for the records of tasks and mappings.
        event.flags |= if header.events.is_empty() { request::TRACKING } else { 0 };
        header.add_event(event);
    }

    let mut output = Output::create(options.output.as_deref()).map_err(Error::Create)?;
    header.pipe = !output.is_file;
    signals::catch();
    let file = output.file.try_clone().map_err(Error::Create)?;
    let mut journal = Journal::start(file, header, remark).map_err(Error::Create)?;
    if options.scope != Scope::Command {
        feed.start_tracking().map_err(Error::Refused)?;
        running(&options.scope).into_iter().try_for_each(|pid| journal.add_running(pid)).map_err(Error::Create)?;
        feed.start_sampling().map_err(Error::Refused)?;
    }
    let mut child = spawn(options).map_err(Error::Command)?;

    let recorded = output.commit().map_err(Error::Create).and_then(|()| {
        pump(&mut feed, &mut journal, child.as_mut()).and_then(|()| journal.finish(feed.lost())).map_err(Error::Write)
    });
    drop(feed);
    let was_interrupted = signals::stop_requested();
    let recorded = recorded.map(done);
    let status = child.and_then(|child| end(child, was_interrupted));
    recorded.map(|()| status)
}

fn describe_machine(cpus: u32) -> Header {
    // SAFETY: zeros are a valid utsname, and uname leaves a NUL in each field.
    let names = unsafe {
        let mut names: libc::utsname = std::mem::zeroed();
        libc::uname(&raw mut names);
        [names.nodename, names.release, names.machine].map(|name| CStr::from_ptr(name.as_ptr()).to_owned())
    };
    let mut header = Header::new(ORDER, false);
    header.long_size = size_of::<usize>();
    for (feature, name) in [feature::HOSTNAME, feature::OS_RELEASE, feature::ARCH].into_iter().zip(names) {
        header.set_text(feature, name.as_bytes());
    }
    header.set_text(feature::VERSION, concat!("fpwalk ", env!("CARGO_PKG_VERSION")).as_bytes());
    header.set_cpus(cpus, cpus);
    let arguments: Vec<_> = env::args_os().collect();
    header.set_command_line(arguments.iter().map(|argument| argument.as_bytes()));
    header
}

fn running(scope: &Scope) -> BTreeSet<u32> {
    match scope {
        Scope::Command => BTreeSet::new(),
        Scope::Processes(ids) | Scope::Threads(ids) => ids.iter().filter_map(|&id| procfs::process_of(id)).collect(),
        Scope::System => procfs::processes().into_iter().collect(),
    }
}

fn spawn(options: &Options) -> io::Result<Option<Child>> {
    let [program, arguments @ ..] = &options.command[..] else { return Ok(None) };
    let mut command = Command::new(program);
    if options.output.is_none() {
        command.stdout(io::stderr());
    }
    command.args(arguments).spawn().map(Some)
}

/// Moves records from the rings to the output until there is a reason to stop, and then the rest of them.
fn pump(feed: &mut Feed, journal: &mut Journal, mut child: Option<&mut Child>) -> io::Result<()> {
    let (mut flushed, mut is_behind, mut is_dirty) = (Instant::now(), false, true);
    loop {
        let tasks_live = feed.wait(if is_behind { 0 } else { ROUND.as_millis() as i32 });
        let command_ended = child.as_mut().is_some_and(|child| !matches!(child.try_wait(), Ok(None)));
        if !tasks_live || command_ended || signals::stop_requested() {
            break;
        }
        let taken = take_batch(feed, journal)?;
        (is_behind, is_dirty) = (taken == BATCH, is_dirty || taken > 0);
        if is_dirty && flushed.elapsed() >= ROUND {
            journal.flush()?;
            (flushed, is_dirty) = (Instant::now(), false);
        }
    }
    feed.stop()?;
    while take_batch(feed, journal)? > 0 {}
    Ok(())
}

fn take_batch(feed: &mut Feed, journal: &mut Journal) -> io::Result<usize> {
    let mut taken = 0;
    while taken < BATCH && feed.next(|record, time| journal.take(record, time))? {
        taken += 1;
    }
    journal.tidy();
    Ok(taken)
}

/// Ends the command if it still runs. A death by that, or by the user's Ctrl-C, is no failure of its own.
fn end(mut child: Child, was_interrupted: bool) -> Option<ExitStatus> {
    signals::release();
    let ended = child.try_wait().ok()?;
    if ended.is_none() {
        // SAFETY: the child has not been waited for, so the number is still its own.
        unsafe { libc::kill(child.id().cast_signed(), libc::SIGTERM) };
    }
    child.wait().ok().filter(|status| status.code().is_some() || ended.is_some() && !was_interrupted)
}
