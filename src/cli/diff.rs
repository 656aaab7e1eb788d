//! `fpwalk diff`

use std::io::Write;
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
use crate::summary::compare::Profile;
use crate::summary::labels::Root;
use crate::summary::quality::share;
use crate::summary::{Detail, Summary};

const EXAMPLES: &str = "\
Examples:
  fpwalk diff before.data after.data --symfs rootfs/
  fpwalk diff v1.data v2.data --symfs-a rootfs-v1/ --symfs-b rootfs-v2/ -o diff.svg";

/// Compare two recordings, function by function
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Args {
    /// The baseline
    #[arg(default_value = "perf.data.old")]
    a: PathBuf,
    /// The recording to compare with it
    #[arg(default_value = "perf.data")]
    b: PathBuf,
    /// Also draw a differential flame graph into this file; - draws it in place of the table
    #[arg(short, long, visible_alias = "flame", value_name = "FILE")]
    output: Option<PathBuf>,
    /// Leave functions out of the table whose total is below this percentage on both sides
    #[arg(long, value_name = "PERCENT", default_value_t = 0.5, value_parser = view::percent)]
    percent_limit: f64,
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
    let graph = args.output.as_deref().map(|path| Destination::new(path, &[&args.a, &args.b])).transpose()?;
    let open = |path: &Path, symfs: &[PathBuf]| {
        let mut read = args.read.clone();
        read.symfs.splice(..0, symfs.iter().cloned());
        read.open(path)
    };
    let mut sessions = [open(&args.a, &args.symfs_a)?, open(&args.b, &args.symfs_b)?];
    let a = args.stacks.summarize(&mut sessions[0], Detail::default())?;
    let b = args.stacks.summarize(&mut sessions[1], Detail::default())?;
    let profiles = common_event(&a, &b)?;

    if let Some(graph) = &graph {
        // The two programs need not have the same name.
        graph.write_view(|out| flame::write_difference(profiles, &args.graph.options(Root::None), out))?;
    }
    if graph.is_some_and(|graph| graph.path == "-") {
        return Ok(());
    }
    let (mut out, style) = (super::stdout(), Style::for_stdout());
    report::write_header(
        &[side("A", &sessions[0], profiles[0]), side("B", &sessions[1], profiles[1])],
        style,
        &mut out,
    )?;
    diff::write(profiles, args.percent_limit, style, &mut out)?;
    Ok(out.flush()?)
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
    let text = format!("{}: {}, {complete} complete", summary.name, view::samples(session, summary, &[event]));
    Fact { topic, text, tone: Tone::Plain }
}
