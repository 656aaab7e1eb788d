//! Finds the functions whose doing a change is.
//!
//! Each stack's change goes to the sampled function unless the profiles show that a caller is behind it. Going up the
//! stack, each call is put to two tests. If the function that is blamed so far got slower only below this call, the
//! caller calls more. If all parts of the caller got slower alike, it does all of its work more often.

use rustc_hash::FxHashMap;

use super::Weight;
use super::compare::{Change, Profile};
use super::labels::{LabelId, Labels, Paths};

/// Two changes are alike if the logarithm of one's ratio is at least this part of the other's.
const ALIKE: f64 = 0.6;
/// They differ if it is at most this part, and the difference is `STANDARD_ERRORS` large.
const DIFFERENT: f64 = 0.4;
const STANDARD_ERRORS: f64 = 2.0;
const LEAST_SAMPLES: u64 = 3;

/// What it is about a function that changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) enum Reason {
    OwnCode,
    /// It is in only one of the profiles.
    NewOrGone {
        caller: Option<LabelId>,
    },
    /// Its calls of a function changed, and those from other functions did not.
    Calls {
        callee: LabelId,
    },
    /// It calls a function in only one of the profiles.
    NewOrGoneCall {
        callee: LabelId,
    },
    /// Its parts changed alike.
    AllOfIt,
}

pub(super) struct Cause {
    pub(super) function: LabelId,
    pub(super) change: Change,
    /// That of the largest part of the change.
    pub(super) reason: Reason,
}

/// How something else changed, measured against a call that changed beyond noise.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Likeness {
    Alike,
    Different,
    /// There are too few samples to tell.
    Unknown,
}

fn likeness(call: Change, rest: Change) -> Likeness {
    if call.is_noise() {
        return Likeness::Unknown;
    }
    let ((of_call, call_variance), (of_rest, rest_variance)) = (call.log_ratio(), rest.log_ratio());
    let is_distinct = (of_call - of_rest).abs() > STANDARD_ERRORS * (call_variance + rest_variance).sqrt();
    // What had no samples before the call grew can't show that it stayed as it was.
    let is_witness = rest.parts[usize::from(of_call < 0.0)].samples >= LEAST_SAMPLES;
    match of_rest / of_call {
        part if part >= ALIKE && !rest.is_noise() => Likeness::Alike,
        part if part <= DIFFERENT && is_distinct && is_witness => Likeness::Different,
        _ => Likeness::Unknown,
    }
}

fn is_one_sided(change: Change) -> bool {
    change.parts.iter().any(|part| part.samples == 0) && !change.is_noise()
}

type Weights = [Weight; 2];

/// A caller and a callee.
type Call = (LabelId, LabelId);

/// The stacks that a function answers for.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Work {
    /// Those that end in it.
    Own(LabelId),
    /// Those that hold it.
    Total(LabelId),
}

/// Both profiles' weights by function and by call. Recursion counts once.
struct CallGraph<'a> {
    overall: Change,
    paths: &'a FxHashMap<Vec<LabelId>, Weights>,
    work: FxHashMap<Work, Weights>,
    calls: FxHashMap<Call, Weights>,
    /// The part of some work that lies below each call. It is filled on demand, for the few that changed.
    work_by_call: FxHashMap<Work, FxHashMap<Call, Weights>>,
}

fn add_both(sum: &mut Weights, weights: Weights) {
    sum[0] += weights[0];
    sum[1] += weights[1];
}

fn distinct<T: Ord>(items: impl Iterator<Item = T>) -> Vec<T> {
    let mut items: Vec<_> = items.collect();
    items.sort_unstable();
    items.dedup();
    items
}

fn calls_in(path: &[LabelId]) -> Vec<Call> {
    distinct(path.windows(2).map(|pair| (pair[0], pair[1])))
}

impl<'a> CallGraph<'a> {
    fn new(paths: &'a FxHashMap<Vec<LabelId>, Weights>, overall: Change) -> Self {
        let (work, calls, work_by_call) = Default::default();
        let mut graph = CallGraph { overall, paths, work, calls, work_by_call };
        for (path, &weights) in paths {
            let totals = distinct(path.iter().copied()).into_iter().map(Work::Total);
            for work in totals.chain([Work::Own(path[path.len() - 1])]) {
                add_both(graph.work.entry(work).or_default(), weights);
            }
            for call in calls_in(path) {
                add_both(graph.calls.entry(call).or_default(), weights);
            }
        }
        graph
    }

    /// How the rest of some work changed, measured against a `part` of it.
    fn likeness_of_rest(&self, work: Work, part: Weights) -> Likeness {
        let whole = self.work[&work];
        likeness(self.overall.of(part), self.overall.of([0, 1].map(|side| whole[side].less(part[side]))))
    }

    /// Whether some work changed below `call`, and not elsewhere.
    fn changed_only_below(&mut self, work: Work, call: Call) -> bool {
        if self.overall.of(self.work[&work]).is_noise() {
            return false;
        }
        let by_call = self.work_by_call.entry(work).or_insert_with(|| {
            let mut by_call: FxHashMap<Call, Weights> = FxHashMap::default();
            for (path, &weights) in self.paths {
                let end = match work {
                    Work::Own(function) => Some(path.len() - 1).filter(|&leaf| path[leaf] == function),
                    Work::Total(function) => path.iter().rposition(|&other| other == function),
                };
                for call in end.map(|end| calls_in(&path[..=end])).unwrap_or_default() {
                    add_both(by_call.entry(call).or_default(), weights);
                }
            }
            by_call
        });
        let below = by_call[&call];
        self.likeness_of_rest(work, below) == Likeness::Different
    }

    fn is_new_or_gone(&self, function: LabelId) -> bool {
        is_one_sided(self.overall.of(self.work[&Work::Total(function)]))
    }

    /// The function that the change of a path goes to.
    fn blame(&mut self, path: &[LabelId]) -> (LabelId, Reason) {
        let new_or_gone = |index: usize| (path[index], Reason::NewOrGone { caller: path[..index].last().copied() });
        let leaf = path[path.len() - 1];
        let rest_of_leaf = self.likeness_of_rest(Work::Total(leaf), self.work[&Work::Own(leaf)]);
        let mut blamed = match rest_of_leaf {
            _ if self.is_new_or_gone(leaf) => new_or_gone(path.len() - 1),
            Likeness::Alike => (leaf, Reason::AllOfIt),
            _ => (leaf, Reason::OwnCode),
        };
        // Nothing seen so far speaks against the change coming from further up.
        let mut may_be_passed_on = rest_of_leaf != Likeness::Different;
        for index in (0..path.len() - 1).rev() {
            let (caller, callee) = (path[index], path[index + 1]);
            let call = self.calls[&(caller, callee)];
            let other_callers = self.likeness_of_rest(Work::Total(callee), call);
            let rest_of_caller = self.likeness_of_rest(Work::Total(caller), call);
            let work = if blamed.1 == Reason::OwnCode { Work::Own(leaf) } else { Work::Total(blamed.0) };
            let calls_more = may_be_passed_on && other_callers == Likeness::Different
                || self.changed_only_below(work, (caller, callee));
            may_be_passed_on |= calls_more;
            if may_be_passed_on && self.is_new_or_gone(caller) {
                blamed = new_or_gone(index);
            } else if may_be_passed_on && rest_of_caller == Likeness::Alike {
                blamed = (caller, Reason::AllOfIt);
            } else {
                if calls_more && !self.is_new_or_gone(callee) {
                    let is_new = is_one_sided(self.overall.of(call));
                    blamed = (caller, if is_new { Reason::NewOrGoneCall { callee } } else { Reason::Calls { callee } });
                }
                may_be_passed_on &= rest_of_caller != Likeness::Different && other_callers != Likeness::Alike;
            }
        }
        blamed
    }
}

/// One entry for each function that any stack's change goes to.
pub(super) fn find(profiles: [Profile; 2], paths: &[Paths; 2], labels: &Labels, overall: Change) -> Vec<Cause> {
    let mut weights_by_path: FxHashMap<Vec<LabelId>, Weights> = FxHashMap::default();
    for (side, Profile { summary, event }) in profiles.into_iter().enumerate() {
        for stack in summary.stacks_of(event) {
            let mut path: Vec<_> = paths[side].of(stack).filter(|&label| labels.get(label).kind.is_code()).collect();
            path.dedup();
            if !path.is_empty() {
                weights_by_path.entry(path).or_default()[side] += stack.weight;
            }
        }
    }
    let mut graph = CallGraph::new(&weights_by_path, overall);
    let mut blamed: FxHashMap<(LabelId, Reason), Weights> = FxHashMap::default();
    for (path, &weights) in &weights_by_path {
        add_both(blamed.entry(graph.blame(path)).or_default(), weights);
    }

    let mut blamed: Vec<_> = blamed.into_iter().collect();
    blamed.sort_unstable();
    let cause = |reasons: &[((LabelId, Reason), Weights)]| {
        let mut sum = Weights::default();
        reasons.iter().for_each(|&(_, weights)| add_both(&mut sum, weights));
        let change = overall.of(sum);
        let size = |weights: Weights| overall.of(weights).growth() * change.growth().signum();
        let &((function, reason), _) = reasons.iter().max_by(|a, b| size(a.1).total_cmp(&size(b.1)))?;
        Some(Cause { function, change, reason })
    };
    blamed.chunk_by(|a, b| a.0.0 == b.0.0).filter_map(cause).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::summary::compare::{Basis, Comparison};
    use crate::summary::example::summary;

    const BASELINE: [(&str, u64); 7] = [
        ("main handle", 40),
        ("main handle parse", 60),
        ("main handle parse copy", 80),
        ("main handle store", 50),
        ("main handle store hash", 70),
        ("main handle send copy", 90),
        ("main poll", 400),
    ];

    /// The main cause, when the baseline's stacks are multiplied by `factor` and `added` are added.
    fn cause(factor: impl Fn(&str) -> f64, added: &[(&str, u64)]) -> String {
        let scaled = BASELINE.map(|(path, count)| (path, (count as f64 * factor(path)) as u64));
        let sides = [summary(&BASELINE), summary(&[&scaled, added].concat())];
        let comparison = Comparison::of(sides.each_ref().map(|summary| Profile { summary, event: 0 }), Basis::Amounts);
        let Some(first) = comparison.causes().next() else { return "none".into() };
        let name = |label| comparison.labels.get(label).text.as_str();
        match first.reason.unwrap() {
            Reason::OwnCode => format!("{} itself", name(first.label)),
            Reason::NewOrGone { caller } => format!("{} under {}", name(first.label), name(caller.unwrap())),
            Reason::Calls { callee } => format!("{} calls {} more", name(first.label), name(callee)),
            Reason::NewOrGoneCall { callee } => format!("{} now calls {}", name(first.label), name(callee)),
            Reason::AllOfIt => format!("all of {}", name(first.label)),
        }
    }

    fn times(factor: f64, ending: &'static str) -> impl Fn(&str) -> f64 {
        move |path| if path.ends_with(ending) { factor } else { 1.0 }
    }

    #[test]
    fn a_slower_leaf() {
        assert_eq!(cause(times(10.0, "hash"), &[]), "hash itself");
        assert_eq!(cause(times(200.0, "hash"), &[]), "hash itself");
        assert_eq!(cause(times(3.0, "copy"), &[]), "copy itself");
        assert_eq!(cause(times(0.1, "poll"), &[]), "poll itself");
    }

    #[test]
    fn interrupts_are_no_part_of_a_leaf() {
        let sides = [1, 10]
            .map(|factor| summary(&[("main hot", 500 * factor), ("main hot sys_timer", 10 * factor), ("main", 50)]));
        let comparison = Comparison::of(sides.each_ref().map(|summary| Profile { summary, event: 0 }), Basis::Amounts);
        assert_eq!(comparison.differences[0].reason, Some(Reason::OwnCode));
    }

    #[test]
    fn a_slower_caller() {
        assert_eq!(cause(times(10.0, "parse"), &[]), "parse itself");
        assert_eq!(cause(times(10.0, "send copy"), &[]), "send calls copy more");
        assert_eq!(cause(|path| if path.contains("store") { 5.0 } else { 1.0 }, &[]), "all of store");
    }

    #[test]
    fn a_new_call() {
        assert_eq!(cause(|_| 1.0, &[("main handle check", 5), ("main handle check copy", 300)]), "check under handle");
        assert_eq!(cause(|_| 1.0, &[("main handle send hash", 300)]), "send now calls hash");
    }

    #[test]
    fn a_new_call_of_a_function_whose_parts_did_not_all_grow() {
        assert_eq!(cause(|_| 1.0, &[("main poll store hash", 400)]), "poll now calls store");
    }

    #[test]
    fn a_slower_leaf_on_a_slower_machine() {
        assert_eq!(cause(|path| if path.ends_with("hash") { 4.0 } else { 1.5 }, &[]), "hash itself");
    }

    #[test]
    fn a_slower_leaf_in_a_recording_of_the_same_length() {
        assert_eq!(cause(|path| if path.ends_with("hash") { 5.6 } else { 0.56 }, &[]), "hash itself");
    }

    #[test]
    fn a_longer_run_and_an_equal_one() {
        assert_eq!(cause(|_| 3.0, &[]), "all of main");
        assert_eq!(cause(|_| 1.03, &[]), "none");
    }
}
