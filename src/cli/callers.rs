//! `fpwalk callers`

use std::io::Write;

use super::Result;
use super::input::InputArgs;
use super::view::{self, StackArgs};
use crate::output::style::Style;
use crate::output::{callers, report};
use crate::summary::Detail;
use crate::summary::labels::{Labels, Paths, Root};
use crate::summary::neighbours::{self, Neighbours};

/// A short name such as `new` can stand for hundreds of functions.
const MOST_FUNCTIONS: usize = 10;

const EXAMPLES: &str = "\
Examples:
  fpwalk callers memcpy perf.data --symfs rootfs/
  fpwalk callers Parser::next --depth 4 --percent-limit 5";

/// Show who calls a function, and what it calls
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Args {
    /// The function's name. Its scope, its parameters and a suffix such as .isra.0 may be left out
    function: String,
    /// How many calls to follow each way
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u8).range(1..))]
    depth: u8,
    /// Leave out callers and callees below this percentage of the function's total
    #[arg(long, value_name = "PERCENT", default_value_t = 0.0, value_parser = view::percent)]
    percent_limit: f64,
    #[command(flatten)]
    stacks: StackArgs,
    #[command(flatten)]
    input: InputArgs,
}

pub(super) fn run(args: Args) -> Result {
    let mut session = args.input.open()?;
    let summary = args.stacks.summarize(&mut session, Detail::default())?;
    let event = view::one_event(&summary)?;
    let mut labels = Labels::default();
    let paths = Paths::by_function(&summary, Root::None, &mut labels);

    let candidates = neighbours::heaviest_first(&summary, event, &paths);
    let matches = view::find_function(&summary, &labels, &candidates, &args.function, MOST_FUNCTIONS)?;

    let (mut out, style) = (super::stdout(), Style::for_stdout());
    report::write_header(&view::facts(&mut session, &summary, &[event]), style, &mut out)?;
    let view =
        callers::View { labels: &labels, whole: summary.events[event].total, percent_limit: args.percent_limit, style };
    for function in matches {
        view.write(&Neighbours::of(&summary, event, &paths, function, args.depth.into()), &mut out)?;
    }
    Ok(out.flush()?)
}
