//! `fpwalk record`: perf's flags, and what the user is told at the end.

use std::ffi::OsString;
use std::io::ErrorKind;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;

use super::{Error, Result, remark};
use crate::Stop;
use crate::perf::Event;
use crate::record::{self, Options, Rate, Scope, Summary, event, page_size};
use crate::text::{counted, printable};

/// Just off 1000, so that samples don't march in step with timers.
const DEFAULT_FREQUENCY: u64 = 999;
const DEFAULT_STACK_BYTES: u32 = 8192;
/// A record holds 64 KiB.
const MAX_STACK_BYTES: u32 = 65528;
const MAX_RING_BYTES: usize = 1 << 30;

const EXAMPLES: &str = "\
Examples:
  fpwalk record -- ./server --port 80         A command, with its threads and children
  fpwalk record -p 312 -- sleep 10            A running process, for ten seconds
  fpwalk record -a -F 99                      The whole system, until Ctrl-C
  ssh board fpwalk record -a -o - -- sleep 10 | fpwalk report -i - --symfs rootfs/";

/// Sample on this machine, and store each stack already walked
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
#[command(group(clap::ArgGroup::new("whom").required(true).multiple(true).args(["command", "pid", "tid", "all_cpus"])))]
pub(super) struct Args {
    /// Events to sample, such as cycles, cpu-clock or page-faults:u [default: cycles, or else cpu-clock]
    #[arg(short, long, value_delimiter = ',', value_parser = event::parse)]
    event: Vec<Event>,
    /// Samples a second, or `max` [default: 999]
    #[arg(short = 'F', long, value_name = "HZ", value_parser = frequency, conflicts_with = "count")]
    freq: Option<Rate>,
    /// Take a sample every N events; for the clocks, N nanoseconds
    #[arg(short, long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..1 << 63))]
    count: Option<u64>,
    /// Accepted for perf's sake: stacks are always recorded
    #[arg(short = 'g', overrides_with = "stacks")]
    stacks: bool,
    /// `fp` is the default. `dwarf[,BYTES]` sets how much of the stack is read [default: 8192]
    #[arg(long, value_name = "MODE", value_parser = call_graph)]
    call_graph: Option<CallGraph>,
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
    #[arg(short, long, value_name = "SIZE", value_parser = ring_bytes)]
    mmap_pages: Option<usize>,
    /// The file to write, or - for the standard output. An existing file is kept as FILE.old
    #[arg(short, long, value_name = "FILE", default_value = "perf.data")]
    output: PathBuf,
    /// Print nothing but errors and lost samples
    #[arg(short, long)]
    quiet: bool,
    /// The command to sample. With -p, -t or -a, the recording lasts as long as it does
    #[arg(trailing_var_arg = true)]
    command: Vec<OsString>,
}

#[derive(Clone, Copy)]
enum CallGraph {
    FramePointers,
    StackBytes(u32),
}

fn frequency(text: &str) -> std::result::Result<Rate, &'static str> {
    match text.parse() {
        Ok(frequency @ 1..) => Ok(Rate::Frequency(frequency)),
        _ if text == "max" => Ok(Rate::Highest),
        _ => Err("give a whole number above 0, or `max`"),
    }
}

fn call_graph(text: &str) -> std::result::Result<CallGraph, String> {
    match (text, text.strip_prefix("dwarf,").map(str::parse::<u32>)) {
        ("fp", _) => Ok(CallGraph::FramePointers),
        ("dwarf", _) => Ok(CallGraph::StackBytes(DEFAULT_STACK_BYTES)),
        (_, Some(Ok(bytes @ 1..=MAX_STACK_BYTES))) => Ok(CallGraph::StackBytes(bytes.next_multiple_of(8))),
        _ => Err(format!("give fp, dwarf, or dwarf,BYTES with 8 to {MAX_STACK_BYTES} bytes")),
    }
}

fn ring_bytes(text: &str) -> std::result::Result<usize, String> {
    let units = [("B", 1), ("K", 1 << 10), ("M", 1 << 20), ("G", 1 << 30), ("", page_size())];
    let bytes =
        units.iter().find_map(|(unit, size)| text.strip_suffix(unit)?.parse::<usize>().ok()?.checked_mul(*size));
    let bytes = bytes.filter(|bytes| (1..=MAX_RING_BYTES).contains(bytes));
    bytes.ok_or_else(|| format!("give a number of pages, or a size such as 512K, up to {}M", MAX_RING_BYTES >> 20))
}

pub(super) fn run(args: Args) -> Result {
    let stack_bytes = if let Some(CallGraph::StackBytes(bytes)) = args.call_graph { Some(bytes) } else { None };
    let to_stdout = args.output.as_os_str() == "-";
    let output =
        if to_stdout { "the standard output".into() } else { printable(args.output.as_os_str().as_encoded_bytes()) };
    let options = Options {
        events: args.event,
        rate: args.count.map(Rate::Period).or(args.freq).unwrap_or(Rate::Frequency(DEFAULT_FREQUENCY)),
        scope: match () {
            () if args.all_cpus => Scope::System,
            () if !args.pid.is_empty() => Scope::Processes(args.pid),
            () if !args.tid.is_empty() => Scope::Threads(args.tid),
            () => Scope::Command,
        },
        command: args.command,
        stack_bytes: stack_bytes.unwrap_or(DEFAULT_STACK_BYTES),
        needs_stack_bytes: stack_bytes.is_some(),
        ring_bytes: args.mmap_pages,
        output: (!to_stdout).then_some(args.output),
    };
    let note = |text: &str| {
        if !args.quiet {
            remark(text);
        }
    };
    match record::record(&options, &note, |summary| tell(&summary, &output, &options, &note)) {
        // As in a shell, a signal's number counts from 128.
        Ok(Some(status)) => Err(Error::Status(status.code().or(status.signal().map(|it| 128 + it)).unwrap_or(1) as u8)),
        Ok(None) => Ok(()),
        Err(record::Error::Refused(error)) => Err(Error::failed(error)),
        Err(record::Error::Command(error)) => {
            remark(format_args!("error: cannot run {}: {error}", printable(options.command[0].as_encoded_bytes())));
            Err(Error::Status(if error.kind() == ErrorKind::NotFound { 127 } else { 126 }))
        }
        Err(record::Error::Create(error) | record::Error::Write(error)) if error.kind() == ErrorKind::BrokenPipe => {
            Ok(())
        }
        Err(record::Error::Create(error)) => {
            Err(Error::failed(format_args!("cannot write {output}: {error}; name another place with -o")))
        }
        Err(record::Error::Write(error)) => Err(Error::failed(format_args!(
            "cannot write {output} any further: {error}; the samples up to there are readable. \
             Make room, lower -F, or send the recording elsewhere with -o -"
        ))),
    }
}

fn tell(summary: &Summary, output: &str, options: &Options, note: &dyn Fn(&str)) {
    let samples: u64 = summary.stops.values().sum();
    let percent = |stop| summary.stops.get(&stop).map_or(0, |count| count * 100 / samples);
    let written = format!("wrote {} to {output} ({} KiB)", counted(samples, "sample"), summary.bytes.div_ceil(1024));
    note(&match samples {
        0 => format!("{written}; the tasks hardly ran, so record for longer or raise -F"),
        _ => format!("{written}, {}% with a complete stack", percent(Stop::Root)),
    });
    if summary.lost > 0 {
        remark(format_args!("lost {}: they came too fast; lower -F, or raise -m", counted(summary.lost, "sample")));
    }
    if summary.throttles > 0 {
        note(&format!(
            "the kernel paused sampling {}, as it took too long; lower -F",
            counted(summary.throttles, "time")
        ));
    }
    // Stacks are stored finished, so only a new recording can mend these.
    if let share @ 1.. = percent(Stop::StackEnded) {
        let bytes = options.stack_bytes;
        note(&format!(
            "{share}% of the stacks go on past the {bytes} bytes read; raise that with --call-graph dwarf,BYTES"
        ));
    }
    if let share @ 1.. = percent(Stop::ChainLimit) {
        note(&format!(
            "{share}% of the stacks were cut at the kernel's depth limit; raise kernel.perf_event_max_stack"
        ));
    }
}
