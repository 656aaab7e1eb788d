//! `fpwalk flame`

use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};

use super::Result;
use super::destination::Destination;
use super::input::InputArgs;
use super::view::{self, StackArgs};
use crate::output::flame::{self, Options};
use crate::summary::compare::Profile;
use crate::summary::labels::Root;
use crate::text::printable;

const EXAMPLES: &str = "\
Examples:
  fpwalk flame perf.data --symfs rootfs/ -o flame.svg
  fpwalk flame --reverse --comms server -o hot-leaves.svg";

/// Draw a flame graph, as one SVG file with zoom and search
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Args {
    /// The file to write [default: flame.svg, or standard output if that is redirected]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// What each stack stands on
    #[arg(long, value_enum, default_value_t)]
    root: Root,
    #[command(flatten)]
    graph: GraphArgs,
    #[command(flatten)]
    stacks: StackArgs,
    #[command(flatten)]
    input: InputArgs,
}

#[derive(clap::Args)]
pub(super) struct GraphArgs {
    /// Start the graph from the sampled functions, and branch into their callers
    #[arg(long)]
    reverse: bool,
    /// The graph's title [default: the recording's name]
    #[arg(long, value_name = "TEXT")]
    title: Option<String>,
    /// Leave frames out of the graph that are narrower than this percentage
    #[arg(long, value_name = "PERCENT", default_value_t = flame::MIN_WIDTH, value_parser = view::percent)]
    min_width: f64,
}

impl GraphArgs {
    pub(super) fn options(&self, root: Root) -> Options {
        Options { title: self.title.as_ref().map(printable), root, reverse: self.reverse, min_width: self.min_width }
    }
}

pub(super) fn run(args: Args) -> Result {
    let usual = Path::new(if io::stdout().is_terminal() { "flame.svg" } else { "-" });
    let destination = Destination::new(args.output.as_deref().unwrap_or(usual), &args.input.files())?;
    let summary = args.stacks.summarize(&mut args.input.open()?, args.root.detail())?;
    let profile = Profile { summary: &summary, event: view::one_event(&summary)? };
    destination.write_view(|out| flame::write(profile, &args.graph.options(args.root), out))
}
