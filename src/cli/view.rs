//! What the subcommands that aggregate stacks have in common.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io;
use std::num::NonZeroUsize;

use super::{Error, Result, remark};
use crate::output::report::Fact;
use crate::output::style::Tone;
use crate::perf::consts::*;
use crate::profile::Session;
#[cfg(feature = "views")]
use crate::summary::labels::{LabelId, Labels};
#[cfg(feature = "views")]
use crate::summary::neighbours::{self, Found};
use crate::summary::quality::share;
use crate::summary::{Detail, Event, Summary, Weight};
use crate::symbols::Status;
use crate::text::{counted, printable};

/// A board's build lacks the command.
const DOCTOR: &str = if cfg!(feature = "doctor") { "`fpwalk doctor`" } else { "`fpwalk doctor` on the host" };

pub(super) const GET_DEBUG_INFO: &str = "build with -g, and pass --symfs with the unstripped file or its debug file";

#[derive(clap::Args)]
pub(super) struct StackArgs {
    /// Keep only the innermost N frames; a stack that is cut goes under [incomplete]
    #[arg(long, value_name = "N")]
    max_stack: Option<NonZeroUsize>,
    /// Show template arguments, and don't cut long names
    #[arg(long)]
    pub(super) full_names: bool,
}

impl StackArgs {
    /// Reads the recording, and warns if many of its stacks are bad.
    pub(super) fn summarize(&self, session: &mut Session, detail: Detail) -> Result<Summary> {
        let detail = Detail { max_stack: self.max_stack.map(usize::from), ..detail };
        let detail = Detail { full_names: detail.full_names || self.full_names, ..detail };
        let summary = Summary::collect(session, detail)?;
        if let Some(warning) = summary.warning() {
            remark(format_args!("warning: {}: {warning}; {DOCTOR} says why, and what to do", summary.name));
        }
        Ok(summary)
    }
}

/// The event for a view that can show only one: the first that has samples.
pub(super) fn one_event(summary: &Summary) -> Result<usize> {
    let mut events = summary.sampled_events();
    let first = events.next().ok_or_else(|| nothing_to_show(summary))?;
    let others: Vec<_> = events.map(|event| summary.events[event].name.as_str()).collect();
    if !others.is_empty() {
        let (name, others) = (&summary.events[first].name, others.join(", "));
        remark(format_args!("{}: showing {name} only; --event chooses another: {others}", summary.name));
    }
    Ok(first)
}

/// The first `limit` of the `candidates` that answer to a name from the command line.
#[cfg(feature = "views")]
pub(super) fn find_function(
    summary: &Summary,
    labels: &Labels,
    candidates: &[LabelId],
    name: &str,
    limit: usize,
) -> Result<Vec<LabelId>> {
    let wanted = printable(name);
    match neighbours::find(labels, candidates, &wanted) {
        Found::Functions(mut matches) => {
            if matches.len() > limit {
                let count = matches.len();
                remark(format_args!(
                    "showing the {limit} heaviest of {count} functions called {wanted}; give a fuller name"
                ));
            }
            matches.truncate(limit);
            Ok(matches)
        }
        Found::Nearest(names) => {
            let (recording, names) = (&summary.name, names.join("\n  "));
            Err(Error::failed(format_args!("{recording}: no stack holds {wanted}. The nearest names are:\n  {names}")))
        }
    }
}

pub(super) fn nothing_to_show(summary: &Summary) -> Error {
    Error::failed(format_args!("{}: without samples there is nothing to show", summary.name))
}

/// For commands whose exit status is a verdict, which they owe even if nobody reads their output.
pub(super) fn ignore_closed_pipe(written: io::Result<()>) -> io::Result<()> {
    written.or_else(|error| if error.kind() == io::ErrorKind::BrokenPipe { Ok(()) } else { Err(error) })
}

/// A percentage on the command line.
pub(super) fn percent(text: &str) -> std::result::Result<f64, &'static str> {
    let number = text.strip_suffix('%').unwrap_or(text).parse().ok();
    number.filter(|number| (0.0..=100.0).contains(number)).ok_or("give a percentage from 0 to 100, such as 0.5")
}

/// The header of a text report on `events`.
pub(super) fn facts(session: &mut Session, summary: &Summary, events: &[usize]) -> Vec<Fact> {
    let mut facts = vec![
        Fact { topic: "Recording", text: recording(session), tone: Tone::Plain },
        Fact { topic: "Samples", text: samples(session, summary, events), tone: Tone::Plain },
    ];
    facts.extend(events.iter().find_map(|&event| thread_time(summary, event)));
    let all = summary.samples();
    let mut missing = Vec::new();
    if all > 0 {
        let mut stacks = format!("{} complete", share(summary.complete_samples(), all));
        let gaps = summary.samples_with_gaps();
        stacks.extend((gaps > 0).then(|| format!(", {} with lost callers", share(gaps, all))));
        let tone = if summary.warning().is_some() { Tone::Bad } else { Tone::Good };
        facts.push(Fact { topic: "Stacks", text: stacks, tone });

        let files = session.machine.objects.needed();
        missing.extend(files.iter().filter(|file| !file.is_found()).map(|file| printable(&file.path)));
        facts.push(Fact { topic: "Symbols", text: symbols(session, &files), tone: Tone::Plain });
    }
    let problems = problems(summary, &missing);
    if problems.is_empty() && all > 0 {
        facts.push(Fact { topic: "Problem", text: "none".into(), tone: Tone::Plain });
    }
    facts.extend(problems.into_iter().map(|text| Fact { topic: "Problem", text, tone: Tone::Warning }));
    facts
}

/// What is wrong with the recording as a whole, with its stacks and with its names: a line for each at most.
fn problems(summary: &Summary, missing_files: &[String]) -> Vec<String> {
    let waiting =
        summary.little_cpu_time.map(|little| format!("{little}; `fpwalk record --wall` shows where threads wait"));
    let faults = [summary.loss(), summary.main_problem(missing_files), summary.missing_names(missing_files)];
    waiting.into_iter().chain(faults.into_iter().flatten().map(|fault| format!("{fault}; see {DOCTOR}"))).collect()
}

/// For a recording of waiting threads: `8.00 s in all threads: 2.1% running, 97.9% waiting (futex 50.2%, read 47.7%)`.
fn thread_time(summary: &Summary, event: usize) -> Option<Fact> {
    const MOST_WAITS: usize = 4;
    let Event { total, waiting, .. } = summary.events[event];
    if waiting.samples == 0 {
        return None;
    }
    let mut waits: BTreeMap<&str, Weight> = BTreeMap::new();
    for stack in summary.stacks_of(event) {
        if let Some(reason) = stack.wait().and_then(|wait| summary.function(wait).wait_reason()) {
            *waits.entry(reason).or_default() += stack.weight;
        }
    }
    let mut waits: Vec<_> = waits.into_iter().collect();
    waits.sort_by_key(|&(_, weight)| Reverse(weight));
    let waits: Vec<_> = waits
        .iter()
        .take(MOST_WAITS)
        .map(|(reason, weight)| format!("{reason} {:.1}%", weight.percent_of(total)))
        .collect();
    let mut text = format!(
        "{} in all threads: {:.1}% running, {:.1}% waiting",
        summary.events[event].amount(total.period as f64),
        total.less(waiting).percent_of(total),
        waiting.percent_of(total)
    );
    text.extend((!waits.is_empty()).then(|| format!(" ({})", waits.join(", "))));
    Some(Fact { topic: "Time", text, tone: Tone::Plain })
}

fn recording(session: &Session) -> String {
    let text = |feature| session.header.text(feature).map(printable);
    let length = session.totals.span.map(|(first, last)| format!("{:.3} s", (last - first) as f64 / 1e9));
    let about = [text(HEADER_ARCH), text(HEADER_OSRELEASE).map(|release| format!("Linux {release}")), length];
    let about: Vec<_> = about.into_iter().flatten().collect();
    if about.is_empty() { session.name.clone() } else { format!("{} ({})", session.name, about.join(", ")) }
}

/// Such as `199 of 1445 samples (cpu-clock)`.
pub(super) fn samples(session: &Session, summary: &Summary, events: &[usize]) -> String {
    let events = events.iter().map(|&event| &summary.events[event]);
    let kept = events.clone().map(|event| event.total.samples).sum();
    let count = crate::profile::Totals { kept, ..session.totals.clone() }.describe();
    let names: Vec<_> = events.map(|event| event.name.as_str()).collect();
    if names.is_empty() { count } else { format!("{count} ({})", names.join(", ")) }
}

/// Such as `3 files from rootfs/, 1 not found`.
fn symbols(session: &mut Session, files: &[Status]) -> String {
    let store = session.machine.objects.store();
    let mut sources: BTreeMap<String, u64> = BTreeMap::new();
    for (path, _) in files.iter().filter_map(|file| file.search.found.as_ref()) {
        *sources.entry(printable(store.source_of(path))).or_default() += 1;
    }
    let mut parts: Vec<_> =
        sources.iter().map(|(source, &count)| format!("{} from {source}", counted(count, "file"))).collect();
    let count = |test: fn(&Status) -> bool| files.iter().filter(|file| test(file)).count() as u64;
    for (count, state) in [(count(Status::is_unverified), "unverified"), (count(|file| !file.is_found()), "not found")]
    {
        parts.extend((count > 0).then(|| format!("{} {state}", counted(count, "file"))));
    }
    if parts.is_empty() { "none: no sample lies in a mapped file".into() } else { parts.join(", ") }
}
