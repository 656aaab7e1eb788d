//! `fpwalk report`

use std::io::Write;
use std::path::Path;

use super::input::InputArgs;
use super::view::{self, StackArgs};
use super::{Error, Result};
use crate::output::report::{self, CallTree, Options, Table};
use crate::output::style::Style;
use crate::summary::table::Key;

const TREE_PERCENT_LIMIT: f64 = 0.5;

const EXAMPLES: &str = "\
Examples:
  fpwalk report perf.data --symfs rootfs/     An overview
  fpwalk report --no-children -n              Every function by its own samples
  fpwalk report --sort comm,dso               Which program, in which library
  fpwalk report -s srcline --no-children      The hottest source lines
  fpwalk report -g callee --percent-limit 2   Hot functions, and who calls them";

/// Show where the time went: functions by total and self, and the hottest paths
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Args {
    /// Print one full table, with a row for each combination of these keys [default: dso,symbol]
    #[arg(short, long, value_enum, value_delimiter = ',', value_name = "KEY,...")]
    sort: Vec<Key>,
    /// Print one full table, ranked by total weight: a function's own and its callees'
    #[arg(long, overrides_with = "no_children")]
    children: bool,
    /// Print one full table, ranked by self weight
    #[arg(long)]
    no_children: bool,
    /// Print a call tree. ORDER is caller (from the roots) or callee (from the sampled functions), and LIMIT is the
    /// least percentage shown [default: caller,0.5]
    #[arg(short = 'g', long, value_name = "ORDER,LIMIT", num_args = 0..=1, default_missing_value = "")]
    call_graph: Option<String>,
    /// Add the number of samples to each percentage
    #[arg(short = 'n', long)]
    show_nr_samples: bool,
    /// Print one full table, down to this percentage; it also limits the call tree
    #[arg(long, value_name = "PERCENT", value_parser = view::percent)]
    percent_limit: Option<f64>,
    /// Accepted for perf's sake: a report is always plain text
    #[arg(long)]
    stdio: bool,
    /// Leave out the header
    #[arg(short, long)]
    quiet: bool,
    #[command(flatten)]
    stacks: StackArgs,
    #[command(flatten)]
    input: InputArgs,
}

pub(super) fn run(args: Args) -> Result {
    let usual =
        CallTree { from_leaves: args.no_children, percent_limit: args.percent_limit.unwrap_or(TREE_PERCENT_LIMIT) };
    let mut paths = args.input.paths();
    let tree = match args.call_graph.as_deref().map(|text| (call_tree(text, usual), text)) {
        None => None,
        Some((Ok(tree), _)) => tree,
        // In `report -g FILE`, the recording has been taken for the value of -g.
        Some((Err(_), text)) if text == "-" || Path::new(text).exists() => {
            paths.retain(|_| args.input.is_named());
            paths.insert(0, Path::new(text));
            Some(usual)
        }
        Some((Err(error), _)) => return Err(error),
    };
    let is_table = !args.sort.is_empty() || args.children || args.no_children || args.percent_limit.is_some();
    let keys = if args.sort.is_empty() { vec![Key::Dso, Key::Symbol] } else { args.sort };

    let detail = Key::detail(&keys);
    if detail.locations && !cfg!(feature = "inline") {
        return Err(Error::usage("this build can't read source lines. Run `fpwalk report` on the host for them"));
    }

    let mut session = args.input.read.open_all(&paths, args.input.read.options()?)?;
    let summary = args.stacks.summarize(&mut session, detail)?;
    if detail.locations && summary.source_files.is_empty() && summary.samples() > 0 {
        super::remark(format_args!("warning: no sampled code has source lines; {}", view::GET_DEBUG_INFO));
    }
    let table = Table { keys, children: !args.no_children, percent_limit: args.percent_limit.unwrap_or(0.0) };
    let options =
        Options { table: is_table.then_some(table), tree, counts: args.show_nr_samples, style: Style::for_stdout() };
    let mut out = super::stdout();
    if !args.quiet {
        let events: Vec<_> = summary.sampled_events().collect();
        report::write_header(&view::facts(&mut session, &summary, &events), options.style, &mut out)?;
    }
    report::write(&summary, &options, &mut out)?;
    super::leave_to_exit((session, summary));
    Ok(out.flush()?)
}

/// Reads the value of -g, which has the words of perf's that apply here.
fn call_tree(text: &str, mut tree: CallTree) -> Result<Option<CallTree>> {
    for word in text.split_terminator(',') {
        match word {
            "none" => return Ok(None),
            "caller" | "callee" => tree.from_leaves = word == "callee",
            "graph" | "function" | "percent" => {}
            "flat" | "fractal" | "folded" | "address" | "srcline" | "branch" | "period" | "count" => {
                return Err(Error::usage(format_args!(
                    "perf's -g {word} is not supported: -n adds counts to the tree, and `fpwalk folded` lists whole stacks"
                )));
            }
            _ => {
                tree.percent_limit = view::percent(word).map_err(|_| {
                    Error::usage(format_args!("-g {text}: no such file, and not caller, callee, none or a percentage"))
                })?;
            }
        }
    }
    Ok(Some(tree))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn perfs_call_graph_options() {
        let usual = CallTree { from_leaves: false, percent_limit: 0.5 };
        assert_eq!(call_tree("", usual).unwrap(), Some(usual));
        assert_eq!(
            call_tree("graph,2,callee", usual).unwrap(),
            Some(CallTree { from_leaves: true, percent_limit: 2.0 })
        );
        assert_eq!(call_tree("none", usual).unwrap(), None);
        assert!(["fractal", "101", "nan", "perf.data"].iter().all(|text| call_tree(text, usual).is_err()));
    }
}
