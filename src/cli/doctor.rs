//! `fpwalk doctor`

use std::io::Write;

use super::Result;
use super::input::InputArgs;
use crate::doctor::Diagnosis;
use crate::output::doctor;
use crate::output::style::Style;

const SHOWN: usize = 8;

const EXAMPLES: &str = "\
Examples:
  fpwalk doctor perf.data --symfs rootfs/
  fpwalk doctor --json | jq -r '.findings[0].remedy'";

/// Say why stacks are incomplete or unnamed, and what to do about it
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Args {
    /// Show every cause, not just the first eight
    #[arg(long)]
    all: bool,
    /// Print every cause as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    input: InputArgs,
}

pub(super) fn run(args: Args) -> Result {
    let options = args.input.read.options()?;
    let uses_tables = options.unwind.tables;
    let diagnosis = Diagnosis::of(args.input.open_with(options)?, uses_tables)?;
    let mut out = super::stdout();
    if args.json {
        writeln!(out, "{:#}", doctor::json(&diagnosis))?;
    } else {
        doctor::write(&diagnosis, if args.all { usize::MAX } else { SHOWN }, Style::for_stdout(), &mut out)?;
    }
    Ok(out.flush()?)
}
