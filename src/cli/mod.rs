//! The command line: one file per subcommand, each with an `Args` and a `run`.

#[cfg(feature = "annotate")]
mod annotate;
#[cfg(feature = "views")]
mod callers;
#[cfg(feature = "doctor")]
mod check;
#[cfg(feature = "cli")]
mod destination;
#[cfg(feature = "views")]
mod diff;
#[cfg(feature = "doctor")]
mod doctor;
mod error;
#[cfg(feature = "export")]
mod export;
mod flags;
#[cfg(feature = "views")]
mod flame;
#[cfg(feature = "cli")]
mod folded;
#[cfg(feature = "cli")]
mod info;
#[cfg(feature = "cli")]
mod inject;
#[cfg(feature = "cli")]
mod input;
#[cfg(feature = "manuals")]
mod manuals;
#[cfg(any(not(feature = "cli"), all(test, feature = "recorder")))]
#[cfg_attr(test, allow(dead_code))]
mod micro;
#[cfg(feature = "cli")]
mod progress;
#[cfg(all(feature = "recorder", target_os = "linux"))]
mod record;
#[cfg(feature = "cli")]
mod report;
#[cfg(feature = "cli")]
mod script;
#[cfg(feature = "cli")]
mod selftest;
mod stack;
#[cfg(feature = "top")]
mod top;
mod unsupported;
mod version;
#[cfg(feature = "cli")]
mod view;

use std::io::{self, BufWriter, StdoutLock, Write};
use std::process::ExitCode;

#[cfg(feature = "cli")]
use clap::{Parser, Subcommand};

pub(crate) use error::{Error, Result};

#[cfg(all(feature = "cli", not(all(feature = "views", feature = "doctor"))))]
const EXAMPLES: &str = "\
Examples:
  fpwalk report perf.data                     Where the time went
  fpwalk script perf.data --explain           Every stack, and how each frame was found
  fpwalk info perf.data                       What was recorded, and which files are needed
On the host, with a full build:
  fpwalk flame perf.data -o flame.svg         A flame graph
  fpwalk doctor perf.data                     Why stacks are incomplete, and what to do";
#[cfg(all(feature = "views", feature = "doctor"))]
const EXAMPLES: &str = "\
Examples:
  fpwalk report perf.data --symfs rootfs/     Where the time went
  fpwalk flame perf.data -o flame.svg         The same as a flame graph
  fpwalk script perf.data --explain           Every stack, and how each frame was found
  fpwalk doctor perf.data                     Why stacks are incomplete, and what to do
  fpwalk info perf.data                       What was recorded, and which files are needed";

/// True call stacks from any board's perf.data, on any host
#[cfg(feature = "cli")]
#[derive(Parser)]
#[command(name = "fpwalk", version, after_help = EXAMPLES, arg_required_else_help = true)]
#[command(disable_version_flag = true, args_conflicts_with_subcommands = true)]
pub(crate) struct Cli {
    /// Print version
    #[arg(short = 'V', long)]
    version: bool,
    /// With --version, list the architectures, methods and features that are built in
    #[arg(short, long, requires = "version")]
    verbose: bool,
    #[command(subcommand)]
    command: Option<Command>,
}

#[cfg(feature = "cli")]
#[derive(Subcommand)]
enum Command {
    #[cfg(all(feature = "recorder", target_os = "linux"))]
    Record(flags::Table<record::Args>),
    Stack(flags::Table<stack::Args>),
    Report(report::Args),
    #[cfg(feature = "views")]
    Flame(flame::Args),
    #[cfg(feature = "views")]
    Callers(callers::Args),
    #[cfg(feature = "annotate")]
    Annotate(annotate::Args),
    #[cfg(feature = "top")]
    Top(top::Args),
    #[cfg(feature = "views")]
    Diff(diff::Args),
    Folded(folded::Args),
    #[cfg(feature = "export")]
    Export(export::Args),
    Script(script::Args),
    #[cfg(feature = "doctor")]
    Doctor(doctor::Args),
    #[cfg(feature = "doctor")]
    Check(check::Args),
    Info(info::Args),
    Inject(inject::Args),
    Selftest(flags::Table<selftest::Args>),
    #[cfg(feature = "manuals")]
    Completions(manuals::CompletionsArgs),
    #[cfg(feature = "manuals")]
    Man(manuals::ManArgs),
}

#[cfg(feature = "cli")]
impl Command {
    /// A subcommand with an exit status of its own returns `Error::Status`.
    fn run(self) -> Result {
        match self {
            #[cfg(all(feature = "recorder", target_os = "linux"))]
            Self::Record(args) => record::run(args.0),
            Self::Stack(args) => stack::run(args.0),
            Self::Report(args) => report::run(args),
            #[cfg(feature = "views")]
            Self::Flame(args) => flame::run(args),
            #[cfg(feature = "views")]
            Self::Callers(args) => callers::run(args),
            #[cfg(feature = "annotate")]
            Self::Annotate(args) => annotate::run(args),
            #[cfg(feature = "top")]
            Self::Top(args) => top::run(args),
            #[cfg(feature = "views")]
            Self::Diff(args) => diff::run(args),
            Self::Folded(args) => folded::run(args),
            #[cfg(feature = "export")]
            Self::Export(args) => export::run(args),
            Self::Script(args) => script::run(args),
            #[cfg(feature = "doctor")]
            Self::Doctor(args) => doctor::run(args),
            #[cfg(feature = "doctor")]
            Self::Check(args) => check::run(args),
            Self::Info(args) => info::run(args),
            Self::Inject(args) => inject::run(args),
            Self::Selftest(args) => selftest::run(args.0),
            #[cfg(feature = "manuals")]
            Self::Completions(args) => manuals::completions(args),
            #[cfg(feature = "manuals")]
            Self::Man(args) => manuals::man(args),
        }
    }
}

/// Runs the command line of this process. The status is 0 if the result is usable, 1 on failure, 2 for wrong usage.
pub fn main() -> ExitCode {
    crate::elf::survive_truncation();
    run().map_or_else(Error::report, |()| ExitCode::SUCCESS)
}

#[cfg(feature = "cli")]
fn run() -> Result {
    let cli =
        Cli::try_parse().map_err(|error| unsupported::refusal(&error).map_or_else(|| error.exit(), Error::Usage))?;
    cli.command.map_or_else(|| version::run(cli.verbose), Command::run)
}

#[cfg(not(feature = "cli"))]
use micro::run;

/// Buffered standard output, for results. Flush it before returning, so that a full disk is noticed.
pub(crate) fn stdout() -> BufWriter<StdoutLock<'static>> {
    BufWriter::with_capacity(1 << 16, io::stdout().lock())
}

/// Writes `fpwalk: TEXT` to standard error, where all remarks go.
pub(crate) fn remark(text: impl std::fmt::Display) {
    // Unlike `eprintln!`, this doesn't panic when nobody is listening.
    let _ = writeln!(io::stderr(), "fpwalk: {text}");
}

/// For values of many parts, when the process is about to end and so free them all at once.
fn leave_to_exit<T>(values: T) {
    std::mem::forget(values);
}
