//! `fpwalk folded`

use std::path::PathBuf;

use super::Result;
use super::destination::Destination;
use super::input::InputArgs;
use super::view::{self, StackArgs};
use crate::output::folded::{self, Unit};
use crate::summary::Detail;
use crate::summary::labels::Root;

const EXAMPLES: &str = "\
Examples:
  fpwalk folded perf.data --symfs rootfs/ > stacks.folded
  fpwalk folded --comms server --root tid --weight period | flamegraph.pl > server.svg";

/// Print each distinct stack on one line, as flame graph tools read them
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Args {
    /// The file to write
    #[arg(short, long, value_name = "FILE", default_value = "-")]
    output: PathBuf,
    /// What each line starts with
    #[arg(long, value_enum, default_value_t)]
    root: Root,
    /// What each line ends with [default: samples if all have the same period, else period]
    #[arg(long, value_enum)]
    weight: Option<Unit>,
    #[command(flatten)]
    stacks: StackArgs,
    #[command(flatten)]
    input: InputArgs,
}

pub(super) fn run(args: Args) -> Result {
    let destination = Destination::new(&args.output, &args.input.files())?;
    let mut session = args.input.open()?;
    let summary = args.stacks.summarize(&mut session, Detail { full_names: true, ..args.root.detail() })?;
    if summary.samples() == 0 {
        return destination.write_view(|_| Ok(()));
    }
    let event = view::one_event(&summary)?;
    let unit = args.weight.unwrap_or(Unit::suiting(&summary.events[event]));
    destination.write_view(|out| folded::write(&summary, event, args.root, unit, out))?;
    super::leave_to_exit((session, summary));
    Ok(())
}
