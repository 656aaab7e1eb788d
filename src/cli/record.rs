//! `fpwalk record`: perf's flags, and what they ask of the recorder.

mod advice;
mod values;

use std::ffi::{CStr, OsString};
use std::io::ErrorKind;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::ExitStatus;

use values::CallGraph;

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

/// Sample on this machine, and store each stack already walked
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
#[command(group(clap::ArgGroup::new("whom").required(true).multiple(true).args(["command", "pid", "tid", "all_cpus"])))]
pub(super) struct Args {
    /// Events to sample, such as cpu-clock, page-faults:u or sched:sched_switch [default: cycles, or else cpu-clock]
    #[arg(short, long)]
    event: Vec<String>,
    /// Samples a second, or `max` [default: 999]
    #[arg(short = 'F', long, value_name = "HZ", value_parser = values::frequency, conflicts_with = "count")]
    freq: Option<Rate>,
    /// Take a sample every N events; for the clocks, N nanoseconds [default for tracepoints: 1]
    #[arg(short, long, value_name = "N", value_parser = values::positive)]
    count: Option<u64>,
    /// Sample threads by the clock, whether they run or wait, at 99 Hz. It needs no perf events
    #[arg(long, conflicts_with_all = ["event", "all_cpus", "data", "mmap_pages"])]
    wall: bool,
    /// Accepted for perf's sake: stacks are always recorded
    #[arg(short = 'g', overrides_with = "stacks")]
    stacks: bool,
    /// `fp` is the default. `dwarf,BYTES` fixes how much of the stack is read [default: 8192, and more if needed]
    #[arg(long, value_name = "MODE", value_parser = values::call_graph)]
    call_graph: Option<CallGraph>,
    /// Record the data address of each sample, such as that of a page fault
    #[arg(short, long, conflicts_with = "compact")]
    data: bool,
    /// Sample these running processes, and the threads and children that they start
    #[arg(short, long, value_delimiter = ',', conflicts_with_all = ["tid", "all_cpus"])]
    pid: Vec<u32>,
    /// Sample these running threads alone
    #[arg(short, long, value_delimiter = ',', conflicts_with = "all_cpus")]
    tid: Vec<u32>,
    /// Sample every task on every CPU
    #[arg(short, long)]
    all_cpus: bool,
    /// The size of each CPU's buffer: pages, or bytes with B, K or M
    #[arg(short, long, value_name = "SIZE", value_parser = values::ring_bytes)]
    mmap_pages: Option<u64>,
    /// The file to write, or - for the standard output. An existing file is kept as FILE.old
    #[arg(short, long, value_name = "FILE", default_value = "perf.data")]
    output: PathBuf,
    /// Begin a new file on SIGUSR2, and after a time (30s, 10m, 1h, 1d) or a size (500K, 2M)
    #[arg(long, value_name = "WHEN", value_parser = values::switch, num_args = 0..=1, require_equals = true)]
    #[arg(default_missing_value = "signal")]
    switch_output: Option<Switch>,
    /// Keep only the last N of those files
    #[arg(long, value_name = "N", value_parser = values::positive, requires = "switch_output")]
    switch_max_files: Option<u64>,
    /// Stop when this much has been written: bytes with B, K, M or G
    #[arg(long, value_name = "SIZE", value_parser = values::bytes)]
    max_size: Option<u64>,
    /// Store each distinct stack once per interval, with its count [default: 10m]
    #[arg(long, value_name = "TIME", value_parser = values::nanoseconds, num_args = 0..=1, require_equals = true)]
    #[arg(default_missing_value = "10m")]
    compact: Option<u64>,
    /// Print nothing but errors and lost samples
    #[arg(short, long)]
    quiet: bool,
    /// The command to sample. With -p, -t or -a, the recording lasts as long as it does
    #[arg(trailing_var_arg = true)]
    command: Vec<OsString>,
}

impl Args {
    fn into_options(self) -> Result<Options> {
        let mut events = Vec::new();
        for list in &self.event {
            events.extend(event::parse_list(list).map_err(|why| Error::usage(printable(format!("-e {list}: {why}"))))?);
        }
        if self.compact.is_some() && events.iter().any(Event::is_tracepoint) {
            return Err(Error::usage("--compact can't keep a tracepoint's fields; record tracepoints without it"));
        }
        Ok(Options {
            events,
            rate: self.count.map(Rate::Period).or(self.freq),
            scope: match () {
                () if self.all_cpus => Scope::System,
                () if !self.pid.is_empty() => Scope::Processes(self.pid),
                () if !self.tid.is_empty() => Scope::Threads(self.tid),
                () => Scope::Command,
            },
            wall: self.wall,
            command: self.command,
            stack_bytes: if let Some(CallGraph::Dwarf(bytes)) = self.call_graph { bytes } else { None },
            needs_stack_bytes: matches!(self.call_graph, Some(CallGraph::Dwarf(_))),
            data_addresses: self.data,
            ring_bytes: self.mmap_pages.map(|bytes| bytes as usize),
            output: OutputOptions {
                path: self.output,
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
    match record::record(&options, &note, |summary| advice::tell(&summary, &output, &options, &note)) {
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
