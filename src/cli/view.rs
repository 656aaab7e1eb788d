//! What the subcommands that aggregate stacks have in common.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;

use super::{Error, Result, remark};
use crate::output::report::Fact;
use crate::output::style::Tone;
use crate::perf::layout::feature;
use crate::profile::Session;
use crate::summary::quality::share;
use crate::summary::{Detail, Summary};
use crate::symbols::Status;
use crate::text::{counted, printable};

#[derive(clap::Args)]
pub(super) struct StackArgs {
    /// Keep only the innermost N frames; a stack that is cut goes under [incomplete]
    #[arg(long, value_name = "N")]
    max_stack: Option<NonZeroUsize>,
}

impl StackArgs {
    /// Reads the recording, and warns if many of its stacks are bad.
    pub(super) fn summarize(&self, session: &mut Session, detail: Detail) -> Result<Summary> {
        let summary = Summary::collect(session, Detail { max_stack: self.max_stack.map(usize::from), ..detail })?;
        if let Some(warning) = summary.warning() {
            remark(format_args!("warning: {}: {warning}; `fpwalk doctor` says why, and what to do", summary.name));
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

pub(super) fn nothing_to_show(summary: &Summary) -> Error {
    Error::failed(format_args!("{}: without samples there is nothing to show", summary.name))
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
    let all = summary.samples();
    if all == 0 {
        return facts;
    }
    let mut stacks = format!("{} complete", share(summary.complete_samples(), all));
    let gaps = summary.samples_with_gaps();
    stacks.extend((gaps > 0).then(|| format!(", {} with lost callers", share(gaps, all))));
    let tone = if summary.warning().is_some() { Tone::Bad } else { Tone::Good };
    facts.push(Fact { topic: "Stacks", text: stacks, tone });

    let files = session.machine.objects.needed();
    let missing: Vec<_> = files.iter().filter(|file| !file.is_found()).map(|file| printable(&file.path)).collect();
    facts.push(Fact { topic: "Symbols", text: symbols(session, &files), tone: Tone::Plain });
    facts.push(match summary.main_problem(&missing) {
        Some(problem) => {
            Fact { topic: "Problem", text: format!("{problem}; see `fpwalk doctor`"), tone: Tone::Warning }
        }
        None => Fact { topic: "Problem", text: "none".into(), tone: Tone::Plain },
    });
    facts
}

fn recording(session: &Session) -> String {
    let text = |feature| session.header.text(feature).map(printable);
    let length = session.totals.span.map(|(first, last)| format!("{:.3} s", (last - first) as f64 / 1e9));
    let about = [text(feature::ARCH), text(feature::OS_RELEASE).map(|release| format!("Linux {release}")), length];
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
    let store = session.machine.objects.store_mut();
    let mut sources: BTreeMap<String, u64> = BTreeMap::new();
    for (place, _) in files.iter().filter_map(|file| file.search.found.as_ref()) {
        *sources.entry(printable(store.source_of(place))).or_default() += 1;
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
