//! Choosing samples, and saying what there was to choose from when nothing matches.

use std::hash::Hash;
use std::ops::RangeInclusive;

use rustc_hash::FxHashMap;

use super::Sample;
use super::machine::Machine;
use super::time::TimeRanges;
use crate::symbols::ObjectId;
use crate::task::CommId;
use crate::text::{counted, printable, seconds};

/// A sample must pass every filter that is set. An empty list passes all.
#[derive(Clone, Debug, Default)]
pub(crate) struct Filters {
    pub(crate) pids: Vec<u32>,
    pub(crate) tids: Vec<u32>,
    pub(crate) cpus: Vec<RangeInclusive<u32>>,
    pub(crate) comms: Vec<String>,
    /// Paths or file names, matched against the file of the sampled pc.
    pub(crate) dsos: Vec<String>,
    pub(crate) events: Vec<String>,
    pub(crate) time: Option<TimeRanges>,
    /// Only the samples of threads that waited, or only those of threads that ran.
    pub(crate) waiting: Option<bool>,
}

/// One filter's verdict on each value that it has met.
struct Verdicts<K>(FxHashMap<K, Verdict>);

struct Verdict {
    passes: bool,
    samples: u64,
    /// As the user would type it.
    text: String,
}

impl<K: Hash + Eq> Verdicts<K> {
    fn passes(&mut self, key: K, judge: impl FnOnce() -> (bool, String)) -> bool {
        let verdict = self.0.entry(key).or_insert_with(|| {
            let (passes, text) = judge();
            Verdict { passes, samples: 0, text }
        });
        verdict.samples += 1;
        verdict.passes
    }

    /// Why the filter passed nothing, with the commonest values.
    fn complaint(&self, flag: &str) -> Option<String> {
        const LISTED: usize = 20;
        if self.0.is_empty() || self.0.values().any(|verdict| verdict.passes) {
            return None;
        }
        let mut values: Vec<_> = self.0.values().filter(|verdict| !verdict.text.is_empty()).collect();
        values.sort_unstable_by_key(|verdict| (std::cmp::Reverse(verdict.samples), &verdict.text));
        let entry = |verdict: &&Verdict| format!("{} ({})", verdict.text, verdict.samples);
        let mut list: Vec<_> = values.iter().take(LISTED).map(entry).collect();
        list.extend((values.len() > LISTED).then(|| format!("and {} more", values.len() - LISTED)));
        Some(if list.is_empty() {
            format!(
                "no sample matches {flag}: the samples don't hold that. For the CPU, record with -a or --sample-cpu"
            )
        } else {
            format!("no sample matches {flag}. These have samples: {}", list.join(", "))
        })
    }
}

impl<K> Default for Verdicts<K> {
    fn default() -> Self {
        Self(FxHashMap::default())
    }
}

/// `Filters` at work on one recording.
#[derive(Default)]
pub(super) struct FilterState {
    filters: Filters,
    is_set: bool,
    pids: Verdicts<u32>,
    tids: Verdicts<u32>,
    cpus: Verdicts<Option<u32>>,
    comms: Verdicts<CommId>,
    dsos: Verdicts<Option<ObjectId>>,
    events: Verdicts<usize>,
    /// The time of the last sample, where percentages need it.
    end: u64,
    ranges: Option<Vec<RangeInclusive<u64>>>,
    any_in_time: bool,
    any_in_state: bool,
}

impl FilterState {
    pub(super) fn new(filters: Filters, end: u64) -> Self {
        let Filters { pids, tids, cpus, comms, dsos, events, time, waiting } = &filters;
        let is_set = pids.len() + tids.len() + cpus.len() + comms.len() + dsos.len() + events.len() > 0
            || time.is_some()
            || waiting.is_some();
        Self { filters, is_set, end, ..Self::default() }
    }

    #[inline]
    pub(super) fn passes(&mut self, sample: &Sample, machine: &Machine) -> bool {
        !self.is_set || self.judge(sample, machine)
    }

    /// Every filter sees every sample, so that each can list what there was.
    fn judge(&mut self, sample: &Sample, machine: &Machine) -> bool {
        let Filters { pids, tids, cpus, comms, dsos, events, time, waiting } = &self.filters;
        let number = |wanted: &[u32], id: u32| (wanted.contains(&id), id.cast_signed().to_string());
        let mut passes = pids.is_empty() || self.pids.passes(sample.pid, || number(pids, sample.pid));
        passes &= tids.is_empty() || self.tids.passes(sample.tid, || number(tids, sample.tid));
        passes &= cpus.is_empty()
            || self.cpus.passes(sample.cpu, || match sample.cpu {
                Some(cpu) => (cpus.iter().any(|range| range.contains(&cpu)), cpu.to_string()),
                None => (false, String::new()),
            });
        passes &= comms.is_empty()
            || self.comms.passes(sample.comm, || {
                let name = machine.comm(sample.comm);
                (comms.iter().any(|wanted| is_comm(wanted, &name)), name)
            });
        passes &= events.is_empty()
            || self.events.passes(sample.event, || {
                let name = printable(&sample.header.events[sample.event].name);
                (events.iter().any(|wanted| is_event(wanted, &name)), name)
            });
        if !dsos.is_empty() {
            let object = sample.frames.first().and_then(|frame| machine.object_of(frame));
            passes &= self.dsos.passes(object, || {
                let path = machine.file(object);
                let name = path.rsplit('/').next().unwrap_or_default().to_owned();
                (dsos.contains(&path) || dsos.contains(&name), name)
            });
        }
        let is_in_state = waiting.is_none_or(|waiting| waiting == sample.wait.is_some());
        self.any_in_state |= is_in_state;
        passes &= is_in_state;
        if let Some(wanted) = time {
            let in_time = sample.time.is_some_and(|time| {
                let ranges = self.ranges.get_or_insert_with(|| wanted.resolve(time, self.end));
                ranges.iter().any(|range| range.contains(&time))
            });
            self.any_in_time |= in_time;
            passes &= in_time;
        }
        passes
    }

    /// Why none of `samples` samples, taken within `span`, passed.
    pub(super) fn complaint(&self, samples: u64, span: Option<(u64, u64)>) -> String {
        let time = || {
            self.filters.time.as_ref().filter(|_| !self.any_in_time)?;
            Some(span.map_or("no sample matches --time: the samples have no times".into(), |(first, last)| {
                let (length, first, last) = (seconds(last - first), seconds(first), seconds(last));
                format!("no sample matches --time. The samples run from {first} to {last}, which is +0,+{length}")
            }))
        };
        let state = || {
            Some(match self.filters.waiting.filter(|_| !self.any_in_state)? {
                true => "no sample matches --waiting. To sample threads that wait, use `fpwalk record --wall`".into(),
                false => "no sample matches --running: all are of threads that waited".into(),
            })
        };
        let complaint = self.pids.complaint("--pid").or_else(|| self.tids.complaint("--tid"));
        let complaint = complaint.or_else(|| self.cpus.complaint("--cpu")).or_else(|| self.comms.complaint("--comms"));
        let complaint =
            complaint.or_else(|| self.dsos.complaint("--dsos")).or_else(|| self.events.complaint("--event"));
        complaint.or_else(time).or_else(state).unwrap_or_else(|| {
            format!("each filter matches some of the {}, but no sample matches them all", counted(samples, "sample"))
        })
    }
}

/// The kernel keeps the first 15 bytes of a name, and users type all of it.
fn is_comm(wanted: &str, name: &str) -> bool {
    wanted == name || (name.len() == 15 && wanted.starts_with(name))
}

/// `cycles` also stands for `cycles:u`, `cycles/period=1/` and `cpu_core/cycles/P`.
fn is_event(wanted: &str, name: &str) -> bool {
    let is_modifiers = |rest: &str| {
        rest.strip_prefix(':').is_some_and(|rest| rest.chars().all(|letter| "ukhIGHpPSDWe".contains(letter)))
    };
    let is_named = |name: &str| name.strip_prefix(wanted).is_some_and(|rest| rest.is_empty() || is_modifiers(rest));
    // Reports call `cpu_atom/cycles/P` and `cpu_core/cycles/P` together `cycles:P`.
    let is_merged = name.split_once('/').is_some_and(|(_, rest)| rest.replacen('/', ":", 1) == wanted);
    is_named(name) || is_merged || name.split('/').take(2).any(is_named)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn events_match_without_their_modifiers() {
        for name in ["cycles", "cycles:ppp", "cycles/period=1/", "cpu_core/cycles/P", "cpu_atom/cycles:u/"] {
            assert!(is_event("cycles", name), "{name}");
        }
        assert!(!is_event("cycles", "bus-cycles") && !is_event("sched", "sched:sched_switch"));
    }
}
