//! `fpwalk check`

use std::io::Write;
use std::path::PathBuf;

use clap::ValueEnum;

use super::{Error, Result, remark, view};
use crate::doctor::{Audit, Measure};
use crate::output::check::{self, percent, shown};
use crate::output::style::Style;
use crate::text::printable;

const EXAMPLES: &str = "\
Examples:
  fpwalk check rootfs/                               Every program and library of an image
  fpwalk check rootfs/ --fail-under 95               Fail if fpwalk can walk less of any file
  fpwalk check build/server --fail-under records=90  Fail if it has lost its frame pointers";

/// Audit programs for frame records, unwind tables and symbols, before anything is recorded
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Args {
    /// Root file systems, or ELF files
    #[arg(required = true, value_name = "DIR|ELF")]
    paths: Vec<PathBuf>,
    /// Exit 1 if any file has a smaller share of `walkable` (the default), `records` or `tables`; may be repeated
    #[arg(long, value_name = "[MEASURE=]PERCENT", value_parser = floor)]
    fail_under: Vec<(Measure, f64)>,
    /// Print it as JSON
    #[arg(long)]
    json: bool,
}

fn floor(text: &str) -> std::result::Result<(Measure, f64), &'static str> {
    let (measure, share) = text.split_once('=').unwrap_or((Measure::Walkable.name(), text));
    let measure = Measure::from_str(measure, true).map_err(|_| "the measures are walkable, records and tables")?;
    let share = share.trim_end_matches('%').parse().ok().filter(|share| (0.0..=100.0).contains(share));
    Ok((measure, share.ok_or("use a percentage from 0 to 100, as in 95 or records=90")?))
}

pub(super) fn run(args: Args) -> Result {
    let audit = Audit::of(&args.paths).map_err(|error| Error::failed(printable(error.to_string())))?;
    for (path, reason) in &audit.skipped {
        remark(format_args!("warning: {} was not checked: {reason}", shown(path)));
    }
    if audit.programs.is_empty() {
        return Err(Error::failed("no program or library was found; name an unpacked root file system, or ELF files"));
    }
    let mut out = super::stdout();
    let written = match args.json {
        true => writeln!(out, "{:#}", check::json(&audit)),
        false => check::write(&audit, Style::for_stdout(), &mut out),
    };
    view::ignore_closed_pipe(written.and_then(|()| out.flush()))?;
    let mut passes = true;
    for program in &audit.programs {
        for &(measure, floor) in &args.fail_under {
            let Some(share) = program.coverage.percent(measure).filter(|&share| share < floor) else { continue };
            let remedy = &program.target.arch.remedy;
            let flags = if measure == Measure::Records { remedy.frame_flags } else { remedy.table_flags };
            let (path, measure, share) = (shown(&program.path), measure.name(), percent(share));
            let advice = if program.is_go { String::new() } else { format!("; build it with {flags}") };
            remark(format_args!("{path}: {measure} {share}, under {floor}%{advice}"));
            passes = false;
        }
    }
    if passes { Ok(()) } else { Err(Error::Status(1)) }
}
