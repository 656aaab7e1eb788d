//! The arguments of every subcommand that reads a recording.

mod interrupt;

use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use super::progress::Reporter;
use super::{Error, Result};
use crate::profile::{Filters, Method, Options, Session, TimeRanges};
use crate::{destination, store, unwind};

/// A recording, and how to read it.
#[derive(clap::Args, Clone, Debug)]
pub(crate) struct InputArgs {
    /// The recording: a file, a directory from --threads, or - for a pipe. Several are read as one [default: perf.data]
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
    /// The same, as perf spells it
    #[arg(short, long, value_name = "FILE")]
    input: Vec<PathBuf>,
    #[command(flatten)]
    pub(crate) read: ReadArgs,
}

impl InputArgs {
    /// The recordings. There is at least one.
    pub(crate) fn paths(&self) -> Vec<&Path> {
        let named = self.input.iter().chain(&self.files).map(PathBuf::as_path);
        named.chain((!self.is_named()).then_some(Path::new("perf.data"))).collect()
    }

    /// Every file that the command line has fpwalk read, and that an output therefore must not be.
    pub(crate) fn files(&self) -> Vec<PathBuf> {
        self.read.files(&self.paths())
    }

    /// Whether the command line names a recording.
    pub(crate) fn is_named(&self) -> bool {
        !self.files.is_empty() || !self.input.is_empty()
    }

    pub(crate) fn open(&self) -> Result<Session> {
        self.open_with(self.read.options()?)
    }

    pub(crate) fn open_with(&self, options: Options) -> Result<Session> {
        self.read.open_all(&self.paths(), options)
    }
}

/// How to read, for a subcommand that names its recordings in its own way.
#[derive(clap::Args, Clone, Debug)]
pub(crate) struct ReadArgs {
    /// Fail on a damaged recording, instead of using its whole samples
    #[arg(long)]
    strict: bool,
    /// Don't use DWARF or EHABI tables to walk stacks
    #[arg(long)]
    no_dwarf: bool,
    /// Add frames for inlined functions, from debug information
    #[arg(long, overrides_with = "no_inline")]
    inline: bool,
    /// Leave them out, which is the default
    #[arg(long)]
    pub(crate) no_inline: bool,
    /// Accepted for perf's sake: no recording is refused for its owner
    #[arg(short, long, hide = true)]
    force: bool,

    /// The board's root file system, a build tree, an unstripped program or a `perf archive` bundle; may be repeated
    #[arg(long, visible_alias = "sysroot", value_name = "PATH", help_heading = "Symbols")]
    pub(crate) symfs: Vec<PathBuf>,
    /// The build-id cache [default: ~/.debug]
    #[arg(long, value_name = "DIR", help_heading = "Symbols")]
    buildid_dir: Option<PathBuf>,
    /// A copy of the board's /proc/kallsyms
    #[arg(long, value_name = "FILE", help_heading = "Symbols")]
    kallsyms: Option<PathBuf>,
    /// The board's kernel, as an ELF file
    #[arg(short = 'k', long, value_name = "FILE", help_heading = "Symbols")]
    vmlinux: Option<PathBuf>,

    /// Only these processes
    #[arg(long, value_delimiter = ',', value_name = "PID,...", help_heading = "Filters")]
    pid: Vec<u32>,
    /// Only these threads
    #[arg(long, value_delimiter = ',', value_name = "TID,...", help_heading = "Filters")]
    tid: Vec<u32>,
    /// Only threads with these names
    #[arg(short, long, alias = "comm", value_delimiter = ',', value_name = "NAME,...", help_heading = "Filters")]
    comms: Vec<String>,
    /// Only samples taken in these files, by name or path
    #[arg(short, long, alias = "dso", value_delimiter = ',', value_name = "FILE,...", help_heading = "Filters")]
    dsos: Vec<String>,
    /// Only these processors, as in 0,2-3
    #[arg(short = 'C', long, value_delimiter = ',', value_parser = cpu_range, value_name = "CPU,...", help_heading = "Filters")]
    cpu: Vec<RangeInclusive<u32>>,
    /// Only these events
    #[arg(short, long, value_name = "NAME,...", help_heading = "Filters")]
    event: Vec<String>,
    /// Only this time: 41.5,42 as `script` prints it, +1,+2 after the first sample, or 10%-30%
    #[arg(long, value_name = "RANGE", help_heading = "Filters")]
    time: Option<TimeRanges>,
    /// Only the time that threads ran, in a recording that also holds their waits
    #[arg(long, conflicts_with = "waiting", help_heading = "Filters")]
    running: bool,
    /// Only the time that threads waited
    #[arg(long, help_heading = "Filters")]
    waiting: bool,
}

impl ReadArgs {
    pub(crate) fn open(&self, path: &Path) -> Result<Session> {
        self.open_all(&[path], self.options()?)
    }

    pub(crate) fn open_all(&self, recordings: &[&Path], options: Options) -> Result<Session> {
        if let Some(input) = destination::input_on_stdout(&self.files(recordings)) {
            let input = input.display();
            return Err(Error::usage(format_args!(
                "the output goes to {input}, which this command reads. Redirect it elsewhere"
            )));
        }
        let is_pipe = |&path: &&Path| {
            let path = if path == "-" { Path::new("/dev/stdin") } else { path };
            path.exists() && !path.is_file() && !path.is_dir()
        };
        if recordings.iter().any(is_pipe) {
            interrupt::survive_once();
        }
        Ok(Session::open_all(recordings, options)?)
    }

    /// The recordings, their bundles, and the files that these arguments name.
    pub(crate) fn files(&self, recordings: &[&Path]) -> Vec<PathBuf> {
        let named = self.symfs.iter().chain(&self.buildid_dir).chain(&self.kallsyms).chain(&self.vmlinux).cloned();
        recordings.iter().flat_map(|&path| [path.into(), store::sidecar_of(path)]).chain(named).collect()
    }

    /// For a subcommand that changes some before it opens a session.
    pub(crate) fn options(&self) -> Result<Options> {
        if self.inline && !cfg!(feature = "inline") {
            return Err(Error::usage(
                "this build can't read debug information, which --inline needs. Use a full build",
            ));
        }
        let Self { symfs, buildid_dir, kallsyms, vmlinux, pid, tid, comms, dsos, cpu, event, time, .. } = self.clone();
        // An event's own name may hold commas.
        let events = event.iter().flat_map(|list| list.split(',').chain([&list[..]])).map(String::from).collect();
        let waiting = (self.running || self.waiting).then_some(self.waiting);
        Ok(Options {
            store: store::Options { symfs, buildid_dir, kallsyms, vmlinux },
            unwind: unwind::Options { tables: !self.no_dwarf, ..unwind::Options::default() },
            method: Method::Unwind,
            filters: Filters { pids: pid, tids: tid, cpus: cpu, comms, dsos, events, time, waiting },
            strict: self.strict,
            inline: self.inline,
            source_lines: false,
            progress: Some(Box::new(Reporter::with_bar())),
        })
    }
}

fn cpu_range(text: &str) -> std::result::Result<RangeInclusive<u32>, &'static str> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    let range = first.parse().and_then(|first| Ok(first..=last.parse()?));
    range.ok().filter(|range| !range.is_empty()).ok_or("use numbers and ranges, as in 0,2-3")
}
