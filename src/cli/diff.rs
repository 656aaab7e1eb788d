//! `fpwalk diff`

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use super::destination::Destination;
use super::flame::GraphArgs;
use super::input::ReadArgs;
use super::view::{self, StackArgs};
use super::{Error, Result};
use crate::output::report::{self, Fact};
use crate::output::style::{Style, Tone};
use crate::output::{diff, flame};
use crate::profile::Session;
use crate::summary::compare::{self, Basis, Comparison, Profile};
use crate::summary::labels::Root;
use crate::summary::quality::share;
use crate::summary::{Detail, Summary};

const EXAMPLES: &str = "\
Examples:
  fpwalk diff before.data after.data --symfs rootfs/
  fpwalk diff before.data after.data --fail-above 10     Exit 1 if it takes over 10% longer
  fpwalk diff v1.data v2.data --symfs-a rootfs-v1/ --symfs-b rootfs-v2/ -o diff.svg";

/// Compare two recordings, and name the function that explains the change
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Args {
    /// The baseline
    #[arg(default_value = "perf.data.old")]
    a: PathBuf,
    /// The recording to compare with it
    #[arg(default_value = "perf.data")]
    b: PathBuf,
    /// Also draw a differential flame graph into this file; - draws it instead of the table
    #[arg(short, long, visible_alias = "flame", value_name = "FILE")]
    output: Option<PathBuf>,
    /// Leave functions out of the table whose total is below this percentage on both sides
    #[arg(long, value_name = "PERCENT", default_value_t = 0.5, value_parser = view::percent)]
    percent_limit: f64,
    /// Scale B to the size of A, for runs that did different amounts of work
    #[arg(long)]
    shares: bool,
    /// Exit 1 if B takes more than this percentage longer than A, beyond sampling noise. With --shares, if one
    /// function's share grows by more points than this
    #[arg(long, value_name = "PERCENT", value_parser = growth)]
    fail_above: Option<f64>,
    #[command(flatten)]
    graph: GraphArgs,
    #[command(flatten)]
    stacks: StackArgs,
    /// As --symfs, for A alone; it is searched first
    #[arg(long, visible_alias = "sysroot-a", value_name = "PATH", help_heading = "Symbols")]
    symfs_a: Vec<PathBuf>,
    /// As --symfs, for B alone
    #[arg(long, visible_alias = "sysroot-b", value_name = "PATH", help_heading = "Symbols")]
    symfs_b: Vec<PathBuf>,
    #[command(flatten)]
    read: ReadArgs,
}

pub(super) fn run(args: Args) -> Result {
    if args.a == Path::new("-") && args.b == Path::new("-") {
        return Err(Error::usage("only one recording can come from standard input"));
    }
    let inputs = [args.read.files(&[&args.a, &args.b]), args.symfs_a.clone(), args.symfs_b.clone()].concat();
    let graph = args.output.as_deref().map(|path| Destination::new(path, &inputs)).transpose()?;
    let open = |path: &Path, symfs: &[PathBuf]| {
        let mut read = args.read.clone();
        read.symfs.splice(..0, symfs.iter().cloned());
        read.open(path)
    };
    let mut sessions = [open(&args.a, &args.symfs_a)?, open(&args.b, &args.symfs_b)?];
    let mut a = args.stacks.summarize(&mut sessions[0], Detail::default())?;
    let mut b = args.stacks.summarize(&mut sessions[1], Detail::default())?;
    compare::name_alike(&mut a, &mut b, !args.stacks.full_names);
    let profiles = common_event(&a, &b)?;
    let basis = if args.shares { Basis::Shares } else { Basis::Amounts };
    let comparison = Comparison::of(profiles, basis);

    if let Some(graph) = &graph {
        // The two programs need not have the same name.
        graph.write_view(|out| flame::write_difference(profiles, basis, &args.graph.options(Root::None), out))?;
    }
    if graph.is_none_or(|graph| graph.path != "-") {
        let table =
            diff::View { comparison: &comparison, event: &a.events[profiles[0].event], style: Style::for_stdout() };
        let mut facts = vec![side("A", &sessions[0], profiles[0]), side("B", &sessions[1], profiles[1])];
        facts.extend((basis == Basis::Amounts).then(|| table.overall()));
        facts.extend(table.causes());
        // A closed pipe must not turn a failed comparison into a pass.
        view::ignore_closed_pipe(print(&facts, &table, args.percent_limit))?;
    }
    args.fail_above.map_or(Ok(()), |limit| judge(&comparison, basis, limit))
}

fn print(facts: &[Fact], view: &diff::View, percent_limit: f64) -> io::Result<()> {
    let mut out = super::stdout();
    report::write_header(facts, view.style, &mut out)?;
    view.write_table(percent_limit, &mut out)?;
    out.flush()
}

/// Fails if the second recording is worse by more than `limit` percent.
fn judge(comparison: &Comparison, basis: Basis, limit: f64) -> Result {
    let cause = comparison.causes().find(|cause| cause.explained.growth() > 0.0);
    let (change, subject) = match (basis, cause) {
        (Basis::Amounts, _) => (comparison.overall, "B is larger than A"),
        (Basis::Shares, Some(cause)) => (cause.explained, "a share grew"),
        (Basis::Shares, None) => return Ok(()),
    };
    let percent = change.percent_of_baseline();
    if percent <= limit {
        return Ok(());
    }
    if change.is_noise() {
        super::remark(format_args!(
            "warning: {percent:+.1}% is over {limit}%, but within sampling noise; record for longer"
        ));
        return Ok(());
    }
    let cause = cause.map(|cause| format!("; the main cause is {}", comparison.labels.get(cause.label).text));
    Err(Error::failed(format_args!(
        "{subject} by {percent:.1}%, over the limit of {limit}%{}",
        cause.unwrap_or_default()
    )))
}

/// Unlike a share, a growth may pass 100%.
fn growth(text: &str) -> std::result::Result<f64, &'static str> {
    let number = text.strip_suffix('%').unwrap_or(text).parse().ok();
    number.filter(|number: &f64| number.is_finite() && *number >= 0.0).ok_or("give a percentage, such as 10")
}

/// The first event that both have: of the same name if possible, or else the same but for its modifiers.
fn common_event<'a>(a: &'a Summary, b: &'a Summary) -> Result<[Profile<'a>; 2]> {
    if let Some(empty) = [a, b].into_iter().find(|summary| summary.samples() == 0) {
        return Err(view::nothing_to_show(empty));
    }
    let pairs = a.sampled_events().flat_map(|first| b.sampled_events().map(move |second| (first, second)));
    let alike = pairs.filter(|&(first, second)| a.events[first].is_like(&b.events[second]));
    let names = |summary: &Summary| {
        summary.sampled_events().map(|event| summary.events[event].name.as_str()).collect::<Vec<_>>().join(", ")
    };
    let Some((first, second)) = alike.min_by_key(|&(first, second)| a.events[first].name != b.events[second].name)
    else {
        return Err(Error::failed(format_args!(
            "{} has {}, but {} has {}, and different events can't be compared. Record both with the same -e",
            a.name,
            names(a),
            b.name,
            names(b)
        )));
    };
    if a.sampled_events().count().min(b.sampled_events().count()) > 1 {
        super::remark(format_args!("comparing {} only; --event chooses among {}", a.events[first].name, names(a)));
    }
    Ok([Profile { summary: a, event: first }, Profile { summary: b, event: second }])
}

fn side(topic: &'static str, session: &Session, Profile { summary, event }: Profile) -> Fact {
    let complete = share(summary.events[event].complete, summary.events[event].total.samples);
    let mut text = format!("{}: {}, {complete} complete", summary.name, view::samples(session, summary, &[event]));
    text.extend(summary.loss().map(|loss| format!("; {loss}")));
    Fact { topic, text, tone: Tone::Plain }
}
