//! `fpwalk info`

use std::io::Write;

use super::Result;
use super::input::InputArgs;
use crate::output::info::Info;

const EXAMPLES: &str = "\
Examples:
  fpwalk info perf.data --symfs rootfs/
  fpwalk info --json | jq -r '.files[] | select(.found == null) | .path'";

/// Describe a recording: its header, events and threads, and the files that it needs
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Args {
    /// Print it as JSON
    #[cfg(feature = "json")]
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    input: InputArgs,
}

pub(super) fn run(args: Args) -> Result {
    let info = Info::gather(args.input.open()?)?;
    let mut out = super::stdout();
    #[cfg(feature = "json")]
    if args.json {
        writeln!(out, "{:#}", info.json())?;
        return Ok(out.flush()?);
    }
    info.write(&mut out)?;
    Ok(out.flush()?)
}
