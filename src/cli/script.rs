//! `fpwalk script`

use std::fs::File;
use std::io;
use std::os::fd::AsFd;

use super::input::InputArgs;
use super::progress::Reporter;
use super::{Error, Result};
use crate::output::script::{Layout, Printer, Selection};
use crate::profile::{Method, Options};

const EXAMPLES: &str = "\
Examples:
  fpwalk script perf.data --symfs rootfs/ | inferno-collapse-perf
  fpwalk script --explain --comms server --time +1,+1.01
  fpwalk script -F tid,time,ip,sym,uregs";

/// Print every sample with its stack, as `perf script` does
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Args {
    /// The fields to print, or +FIELD and -FIELD to change the usual ones: comm, pid, tid, cpu, time, period, event,
    /// addr, ip, sym, symoff, dso, dsoff, srcline, uregs, trace
    #[arg(short = 'F', long, value_name = "FIELD,...", allow_hyphen_values = true)]
    fields: Vec<Selection>,
    /// Add how each frame was found, and why each stack ends
    #[arg(long)]
    explain: bool,
    /// Print the kernel's chain untouched
    #[arg(long, conflicts_with = "explain")]
    raw: bool,
    /// Print times to the nanosecond
    #[arg(long)]
    ns: bool,
    /// Print only the sampled frame
    #[arg(short = 'G', long)]
    hide_call_graph: bool,
    /// Print only the innermost N frames
    #[arg(long, value_name = "N")]
    max_stack: Option<usize>,
    #[command(flatten)]
    input: InputArgs,
}

pub(super) fn run(args: Args) -> Result {
    let fields = args.fields.iter().copied().fold(Selection::default(), Selection::then);
    if fields.wants_source_lines() && !cfg!(feature = "inline") {
        return Err(Error::usage(
            "this build can't read debug information, which srcline needs. Run `fpwalk script` on the host",
        ));
    }
    // Straight to the descriptor: `Stdout` would search every buffer for its last line.
    let mut stdout = File::from(io::stdout().as_fd().try_clone_to_owned()?);
    // A bar would get in the way of a terminal's or a pager's text.
    let reporter = if stdout.metadata()?.is_file() { Reporter::with_bar() } else { Reporter::default() };
    let options = Options {
        method: if args.raw { Method::Raw } else { Method::Unwind },
        source_lines: fields.wants_source_lines(),
        progress: Some(Box::new(reporter)),
        ..args.input.read.options()?
    };
    let mut session = args.input.open_with(options)?;
    fields.check(&session.header.events).map_err(|fault| Error::failed(format_args!("{}: {fault}", session.name)))?;
    let Args { ns: nanoseconds, explain, hide_call_graph: hide_stacks, max_stack, .. } = args;
    let layout = Layout { fields, nanoseconds, explain, hide_stacks, max_stack };
    let (mut printer, mut writer) = Printer::new(layout, &session.header);
    session.read_in_batches(
        |sample, machine, batch| printer.print(sample, machine, batch),
        |batch| Ok::<_, Error>(writer.write(batch, &mut stdout)?),
    )?;
    super::leave_to_exit((session, printer, writer));
    Ok(())
}
