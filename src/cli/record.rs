//! `fpwalk record`: perf's flags, and what they ask of the recorder.

mod advice;
mod values;

use std::ffi::{CStr, OsString};
use std::io::ErrorKind;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::ExitStatus;

use values::CallGraph;

use super::flags::{self, Arguments, Flag, Takes};
use super::{Error, Result, remark};
use crate::perf::Event;
use crate::record::{self, Options, OutputOptions, Rate, Scope, Switch, event};
use crate::text::printable;

const EXAMPLES: &str = "\
Examples:
  fpwalk record -- ./server --port 80         A command, with its threads and children
  fpwalk record -p 312 -- sleep 10            A running process, for ten seconds
  fpwalk record -a -F 99                      The whole system, until Ctrl-C
  fpwalk record -a -F 19 --compact --switch-output=1d --switch-max-files 7
                                              Always on, keeping a week
On the host:
  ssh board fpwalk record -a -o - -- sleep 10 | fpwalk report -i - --symfs rootfs/";

#[derive(Default)]
#[cfg_attr(test, derive(Debug, PartialEq))]
pub(super) struct Args {
    events: Vec<OsString>,
    frequency: Option<Rate>,
    count: Option<u64>,
    call_graph: Option<CallGraph>,
    data: bool,
    wall: bool,
    pids: Vec<u32>,
    tids: Vec<u32>,
    all_cpus: bool,
    ring_bytes: Option<u64>,
    output: Option<PathBuf>,
    switch_output: Option<Switch>,
    switch_max_files: Option<u64>,
    max_size: Option<u64>,
    compact: Option<u64>,
    quiet: bool,
    command: Vec<OsString>,
}

impl Arguments for Args {
    const ABOUT: &str = "Sample on this machine, and store each stack already walked";
    const EXAMPLES: &str = EXAMPLES;
    const FLAGS: &[Flag<Self>] = &[
        Flag {
            names: "-e --event",
            takes: Takes::Value("EVENT"),
            help: "Events to sample, such as cpu-clock, page-faults:u or sched:sched_switch [default: cycles, or cpu-clock]",
            set: |args, value| flags::append(&mut args.events, value),
        },
        Flag {
            names: "-F --freq",
            takes: Takes::Value("HZ"),
            help: "Samples a second, or `max` [default: 999]",
            set: |args, value| flags::parsed(&mut args.frequency, value, values::frequency),
        },
        Flag {
            names: "-c --count",
            takes: Takes::Value("N"),
            help: "Take a sample every N events; for the clocks, N nanoseconds [default for tracepoints: 1]",
            set: |args, value| flags::parsed(&mut args.count, value, values::positive),
        },
        Flag {
            names: "-g",
            takes: Takes::Nothing,
            help: "Accepted for perf's sake: stacks are always recorded",
            set: |_, _| Ok(()),
        },
        Flag {
            names: "--call-graph",
            takes: Takes::Value("MODE"),
            help: "`fp`, `dwarf`, or `dwarf,BYTES` to fix how much of the stack is read [default: 8192, more if needed]",
            set: |args, value| flags::parsed(&mut args.call_graph, value, values::call_graph),
        },
        Flag {
            names: "-d --data",
            takes: Takes::Nothing,
            help: "Record the data address of each sample, such as that of a page fault",
            set: |args, _| flags::on(&mut args.data),
        },
        Flag {
            names: "--wall",
            takes: Takes::Nothing,
            help: "Sample threads by the clock, whether they run or wait, at 99 Hz. It needs no perf events",
            set: |args, _| flags::on(&mut args.wall),
        },
        Flag {
            names: "-p --pid",
            takes: Takes::Value("PID"),
            help: "Sample these running processes, and the threads and children that they start",
            set: |args, value| flags::task_ids(&mut args.pids, value),
        },
        Flag {
            names: "-t --tid",
            takes: Takes::Value("TID"),
            help: "Sample these running threads alone",
            set: |args, value| flags::task_ids(&mut args.tids, value),
        },
        Flag {
            names: "-a --all-cpus",
            takes: Takes::Nothing,
            help: "Sample every task on every CPU",
            set: |args, _| flags::on(&mut args.all_cpus),
        },
        Flag {
            names: "-m --mmap-pages",
            takes: Takes::Value("SIZE"),
            help: "The size of each CPU's buffer: pages, or bytes with B, K or M",
            set: |args, value| flags::parsed(&mut args.ring_bytes, value, values::ring_bytes),
        },
        Flag {
            names: "-o --output",
            takes: Takes::Value("FILE"),
            help: "The file to write, or - for the standard output. An existing file is kept as FILE.old [default: perf.data]",
            set: |args, value| flags::path(&mut args.output, value),
        },
        Flag {
            names: "--switch-output",
            takes: Takes::Optional("WHEN", "signal"),
            help: "Begin a new file on SIGUSR2, and after a time (30s, 10m, 1h, 1d) or a size (500K, 2M)",
            set: |args, value| flags::parsed(&mut args.switch_output, value, values::switch),
        },
        Flag {
            names: "--switch-max-files",
            takes: Takes::Value("N"),
            help: "Keep only the last N of those files",
            set: |args, value| flags::parsed(&mut args.switch_max_files, value, values::positive),
        },
        Flag {
            names: "--max-size",
            takes: Takes::Value("SIZE"),
            help: "Stop when this much has been written: bytes with B, K, M or G",
            set: |args, value| flags::parsed(&mut args.max_size, value, values::bytes),
        },
        Flag {
            names: "--compact",
            takes: Takes::Optional("TIME", "10m"),
            help: "Store each distinct stack once per interval, with its count [default: 10m]",
            set: |args, value| flags::parsed(&mut args.compact, value, values::nanoseconds),
        },
        Flag {
            names: "-q --quiet",
            takes: Takes::Nothing,
            help: "Print nothing but errors and lost samples",
            set: |args, _| flags::on(&mut args.quiet),
        },
        Flag {
            names: "COMMAND",
            takes: Takes::Command("COMMAND"),
            help: "The command to sample. With -p, -t or -a, the recording lasts as long as it does",
            set: |args, value| flags::append(&mut args.command, value),
        },
    ];
}

impl Args {
    fn check(&self) -> Result {
        let whom = [("--pid", !self.pids.is_empty()), ("--tid", !self.tids.is_empty()), ("--all-cpus", self.all_cpus)];
        if self.command.is_empty() && whom.iter().all(|(_, is_given)| !is_given) {
            return Err(Error::usage("say whom to sample: a command after --, or -p, -t or -a"));
        }
        flags::at_most_one(&whom)?;
        flags::at_most_one(&[("--freq", self.frequency.is_some()), ("--count", self.count.is_some())])?;
        flags::at_most_one(&[("--compact", self.compact.is_some()), ("--data", self.data)])?;
        let of_perf_events = [
            ("--event", !self.events.is_empty()),
            ("--all-cpus", self.all_cpus),
            ("--data", self.data),
            ("--mmap-pages", self.ring_bytes.is_some()),
        ];
        of_perf_events.into_iter().try_for_each(|flag| flags::at_most_one(&[("--wall", self.wall), flag]))?;
        if self.switch_max_files.is_some() && self.switch_output.is_none() {
            return Err(Error::usage("--switch-max-files needs --switch-output"));
        }
        Ok(())
    }

    fn into_options(self) -> Result<Options> {
        self.check()?;
        let mut events = Vec::new();
        for list in self.events.iter().map(|list| list.to_string_lossy()) {
            events
                .extend(event::parse_list(&list).map_err(|why| Error::usage(printable(format!("-e {list}: {why}"))))?);
        }
        if self.compact.is_some() && events.iter().any(Event::is_tracepoint) {
            return Err(Error::usage("--compact can't keep a tracepoint's fields; record tracepoints without it"));
        }
        Ok(Options {
            events,
            rate: self.count.map(Rate::Period).or(self.frequency),
            scope: match () {
                () if self.all_cpus => Scope::System,
                () if !self.pids.is_empty() => Scope::Processes(self.pids),
                () if !self.tids.is_empty() => Scope::Threads(self.tids),
                () => Scope::Command,
            },
            wall: self.wall,
            command: self.command,
            stack_bytes: if let Some(CallGraph::Dwarf(bytes)) = self.call_graph { bytes } else { None },
            needs_stack_bytes: matches!(self.call_graph, Some(CallGraph::Dwarf(_))),
            data_addresses: self.data,
            ring_bytes: self.ring_bytes.map(|bytes| bytes as usize),
            output: OutputOptions {
                path: self.output.unwrap_or("perf.data".into()),
                switch: self.switch_output,
                max_files: self.switch_max_files.map(|count| count.try_into().unwrap_or(usize::MAX)),
                max_bytes: self.max_size,
                compact_interval: self.compact,
            },
        })
    }
}

pub(super) fn run(args: Args) -> Result {
    let is_quiet = args.quiet;
    let options = args.into_options()?;
    let path = options.output.path.as_os_str();
    let output = if path == "-" { "the standard output".into() } else { printable(path.as_encoded_bytes()) };
    let program = || printable(options.command[0].as_encoded_bytes());
    let note = |text: &str| {
        if !is_quiet {
            remark(text);
        }
    };
    match record::record(&options, &note, &|summary| advice::tell(&summary, &output, &options, &note)) {
        Ok(Some(status)) => Err(Error::Status(pass_on(status, &program()))),
        Ok(None) => Ok(()),
        Err(record::Error::Refused(error)) => Err(Error::failed(error)),
        Err(record::Error::Command(error)) => {
            remark(format_args!("error: cannot run {}: {error}", program()));
            Err(Error::Status(if error.kind() == ErrorKind::NotFound { 127 } else { 126 }))
        }
        Err(record::Error::Create(error) | record::Error::Write(error)) if error.kind() == ErrorKind::BrokenPipe => {
            Ok(())
        }
        Err(record::Error::Create(error)) if error.kind() == ErrorKind::InvalidInput => {
            Err(Error::failed(format_args!("cannot write {output}: {error}")))
        }
        Err(record::Error::Create(error)) => {
            Err(Error::failed(format_args!("cannot write {output}: {error}; name another file with -o")))
        }
        Err(record::Error::Write(error)) => Err(Error::failed(format_args!(
            "cannot write {output} any further: {error}; the samples up to there are readable. \
             Make room, use --compact, or send the recording elsewhere with -o -"
        ))),
    }
}

/// Our own exit status for the command's. As in a shell, a signal's number counts from 128.
fn pass_on(status: ExitStatus, program: &str) -> u8 {
    use libc::{SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGKILL, SIGPIPE, SIGSEGV, SIGSYS, SIGTERM, SIGTRAP};
    const CRASHES: [(i32, &str); 7] = [
        (SIGSEGV, "SIGSEGV"),
        (SIGABRT, "SIGABRT"),
        (SIGBUS, "SIGBUS"),
        (SIGILL, "SIGILL"),
        (SIGFPE, "SIGFPE"),
        (SIGTRAP, "SIGTRAP"),
        (SIGSYS, "SIGSYS"),
    ];
    const OTHERS: [(i32, &str); 3] = [(SIGKILL, "SIGKILL"), (SIGTERM, "SIGTERM"), (SIGPIPE, "SIGPIPE")];
    let Some(signal) = status.signal() else { return status.code().unwrap_or(1) as u8 };
    let known = CRASHES.iter().chain(&OTHERS).find(|(number, _)| *number == signal);
    let name = known.map_or_else(|| format!("signal {signal}"), |(_, name)| (*name).into());
    // SAFETY: strsignal gives a string for any number, and no other thread calls it.
    let meaning = printable(unsafe { CStr::from_ptr(libc::strsignal(signal)) }.to_bytes());
    let hint = match (CRASHES.iter().any(|(number, _)| *number == signal), status.core_dumped()) {
        (false, _) => "",
        (true, true) => "; `fpwalk stack --core FILE` shows where, from its core file",
        (true, false) => {
            "; with `ulimit -c unlimited` it leaves a core file, and `fpwalk stack --core FILE` shows where"
        }
    };
    remark(format_args!("{program} was killed by {name} ({meaning}){hint}"));
    (128 + signal) as u8
}
