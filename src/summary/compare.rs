//! Two profiles side by side, with functions matched by name.

use super::cause::{self, Reason};
use super::labels::{LabelId, Labels, Paths, Root};
use super::naming::{Matching, name_all};
use super::table::rows_by_label;
use super::{File, Function, Summary, Symbol, Weight};

/// A change smaller than this many standard errors is noise. Two would flag one unchanged function in twenty.
const STANDARD_ERRORS: f64 = 3.0;

/// The part of a change that makes the rest not worth a mention.
const MOSTLY: f64 = 0.8;

/// One event of one recording.
#[derive(Clone, Copy)]
pub(crate) struct Profile<'a> {
    pub(crate) summary: &'a Summary,
    pub(crate) event: usize,
}

impl Profile<'_> {
    pub(crate) fn total(&self) -> Weight {
        self.summary.events[self.event].total
    }
}

/// What is compared.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Basis {
    /// Time, or whatever else the event counts.
    Amounts,
    /// The second profile is scaled to the size of the first.
    Shares,
}

/// Something's weight before and after.
#[derive(Clone, Copy)]
pub(crate) struct Change {
    pub(crate) parts: [Weight; 2],
    /// The weights of the two whole profiles.
    wholes: [Weight; 2],
    basis: Basis,
}

impl Change {
    /// The change from one whole profile to the other.
    pub(crate) fn overall(profiles: [Profile; 2], basis: Basis) -> Self {
        let wholes = profiles.map(|profile| profile.total());
        Change { parts: wholes, wholes, basis }
    }

    /// The change of other parts of the same profiles.
    pub(crate) fn of(self, parts: [Weight; 2]) -> Self {
        Change { parts, ..self }
    }

    /// Before and after, as sums of periods.
    pub(crate) fn amounts(&self) -> [f64; 2] {
        [0, 1].map(|side| {
            let size = self.wholes[if self.basis == Basis::Shares { 0 } else { side }];
            // An event without periods is weighed by its samples.
            self.parts[side].share_of(self.wholes[side]) * size.period.max(size.samples) as f64
        })
    }

    pub(crate) fn growth(&self) -> f64 {
        let [before, after] = self.amounts();
        after - before
    }

    /// The growth in percent of the whole first profile.
    pub(crate) fn percent_of_baseline(&self) -> f64 {
        100.0 * self.growth() / self.of(self.wholes).amounts()[0]
    }

    /// Whether sampling alone could explain the change. A count of n samples has a standard error of the root of n.
    pub(crate) fn is_noise(&self) -> bool {
        let variance = |side: usize| self.amounts()[side].powi(2) / self.parts[side].samples.max(1) as f64;
        self.growth().abs() <= STANDARD_ERRORS * (variance(0) + variance(1)).sqrt()
    }

    /// The logarithm of after over before, and its variance. One more sample on each side keeps both finite.
    pub(super) fn log_ratio(&self) -> (f64, f64) {
        let whole = self.of(self.wholes).amounts();
        let one_sample = (0..2).map(|side| whole[side] / self.wholes[side].samples.max(1) as f64).fold(0.0, f64::max);
        let [before, after] = self.amounts().map(|amount| amount + one_sample);
        ((after / before).ln(), self.parts.iter().map(|part| 1.0 / (part.samples + 1) as f64).sum())
    }
}

/// What changed about one function.
pub(crate) struct Difference {
    pub(crate) label: LabelId,
    pub(crate) own: Change,
    pub(crate) total: Change,
    /// The stacks whose change is this function's doing. Each stack is counted for one function.
    pub(crate) explained: Change,
    pub(crate) reason: Option<Reason>,
}

impl Difference {
    /// Whether most of the profile changed alike, as it does on a machine that was slower, or in a longer run.
    pub(crate) fn is_general(&self) -> bool {
        self.reason == Some(Reason::AllOfIt) && self.total.parts[0].share_of(self.total.wholes[0]) > 0.5
    }

    /// A general change says little about the code, so it must be several times larger to come before another.
    fn conviction(&self) -> f64 {
        const OF_GENERAL_CHANGE: f64 = 0.15;
        if self.is_general() { OF_GENERAL_CHANGE } else { 1.0 }
    }
}

pub(crate) struct Comparison {
    pub(crate) overall: Change,
    pub(crate) labels: Labels,
    /// Every function of either profile. Those that explain the overall change come first, and noise last.
    pub(crate) differences: Vec<Difference>,
}

impl Comparison {
    pub(crate) fn of(profiles: [Profile; 2], basis: Basis) -> Self {
        let (overall, mut labels) = (Change::overall(profiles, basis), Labels::default());
        let paths = profiles
            .map(|Profile { summary, .. }| Paths::by_name(summary, Root::None, &mut labels).starting_at_main(summary));
        let nothing = overall.of(Default::default());
        let unchanged = |label| Difference { label, own: nothing, total: nothing, explained: nothing, reason: None };
        let mut differences: Vec<_> = (0..labels.all().len() as LabelId).map(unchanged).collect();
        for (side, Profile { summary, event }) in profiles.into_iter().enumerate() {
            for row in rows_by_label(summary, event, &paths[side]) {
                let difference = &mut differences[paths[side].label(row.function) as usize];
                difference.own.parts[side] = row.own;
                difference.total.parts[side] = row.total;
            }
        }
        for cause in cause::find(profiles, &paths, &labels, overall) {
            let difference = &mut differences[cause.function as usize];
            // Interrupts look like callees, and grow with the code that they interrupt.
            let is_own = cause.reason == Reason::AllOfIt && difference.own.growth() / cause.change.growth() >= MOSTLY;
            (difference.explained, difference.reason) =
                (cause.change, Some(if is_own { Reason::OwnCode } else { cause.reason }));
        }
        differences.retain(|difference| difference.total.parts != nothing.parts);

        // A service that was recorded twice for ten seconds has no overall change. What grew matters there too.
        let got_faster = overall.growth() < 0.0 && !overall.is_noise();
        let rank = |row: &Difference| match () {
            () if !row.explained.is_noise() => {
                (u8::from((row.explained.growth() < 0.0) != got_faster), row.explained.growth() * row.conviction())
            }
            () if !row.own.is_noise() => (2, row.own.growth()),
            () if !row.total.is_noise() => (3, row.total.growth()),
            () => (4, row.own.growth()),
        };
        differences.sort_by(|a, b| {
            let ((rank_of_a, size_of_a), (rank_of_b, size_of_b)) = (rank(a), rank(b));
            let by_size = size_of_b.abs().total_cmp(&size_of_a.abs());
            rank_of_a.cmp(&rank_of_b).then(by_size).then_with(|| labels.get(a.label).cmp(labels.get(b.label)))
        });
        Comparison { overall, labels, differences }
    }

    /// The functions that explain a change beyond noise, the main one first.
    pub(crate) fn causes(&self) -> impl Iterator<Item = &Difference> {
        self.differences.iter().take_while(|difference| !difference.explained.is_noise())
    }
}

/// Renames the functions of two builds so that the same function has the same name in both.
pub(crate) fn name_alike(first: &mut Summary, second: &mut Summary, shorten: bool) {
    let rebuilt = [rebuilt_files(first, second), rebuilt_files(second, first)];
    let mut functions = Vec::new();
    for (summary, rebuilt) in [first, second].into_iter().zip(rebuilt) {
        for Function { symbol, file, .. } in &mut summary.functions {
            if symbol.is_made_up && rebuilt[*file] {
                *symbol = Symbol::made_up(&summary.files[*file].path, None);
            } else {
                remove_clone_suffix(&mut symbol.name);
                symbol.signature.iter_mut().for_each(remove_clone_suffix);
            }
        }
        functions.extend(&mut summary.functions);
    }
    name_all(&mut functions, Matching::BySignature, shorten);
}

/// For each of a summary's files, whether the other summary has a different build of it. Offsets such as that of
/// `libc.so.6+0x1a40` don't match then.
fn rebuilt_files(summary: &Summary, other: &Summary) -> Vec<bool> {
    let unnamed_in = |summary: &Summary, name: &str| -> Vec<u64> {
        let is_there = |function: &&Function| function.symbol.is_made_up && summary.files[function.file].name() == name;
        summary.functions.iter().filter(is_there).filter_map(|function| function.symbol.start).collect()
    };
    let is_rebuilt = |file: &File| {
        let Some(counterpart) = other.files.iter().find(|other| other.name() == file.name()) else { return false };
        if !file.build_id.is_empty() && !counterpart.build_id.is_empty() {
            return file.build_id != counterpart.build_id;
        }
        // Without build ids, one build shows in that most of the functions start at the same offsets.
        let (own, others) = (unnamed_in(summary, file.name()), unnamed_in(other, file.name()));
        let shared = own.iter().filter(|start| others.contains(start)).count();
        4 * shared < 3 * own.len().min(others.len()).max(1)
    };
    summary.files.iter().map(is_rebuilt).collect()
}

/// Compilers number the copies of a function that they have specialised, and the numbers change with every build.
fn remove_clone_suffix(name: &mut String) {
    const SUFFIXES: [&str; 5] = [".isra.", ".constprop.", ".part.", ".lto_priv.", ".llvm."];
    if let Some(start) = SUFFIXES.iter().filter_map(|suffix| name.find(suffix)).min() {
        name.truncate(name[..start].trim_end_matches(" [clone ").len());
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::summary::example::summary;

    fn is_noise(before: (u64, u64), after: (u64, u64), basis: Basis) -> bool {
        let weight = |samples| Weight { period: samples * 1000, samples };
        Change { parts: [before.0, after.0].map(weight), wholes: [before.1, after.1].map(weight), basis }.is_noise()
    }

    #[test]
    fn the_same_ratio_is_noise_in_few_samples_and_a_change_in_many() {
        assert!(is_noise((10, 100), (15, 100), Basis::Amounts));
        assert!(!is_noise((1000, 10_000), (1500, 10_000), Basis::Amounts));
    }

    #[test]
    fn a_share_that_shrinks_because_others_grow_is_no_change_of_time() {
        assert!(is_noise((500, 1000), (500, 5000), Basis::Amounts));
        assert!(!is_noise((500, 1000), (500, 5000), Basis::Shares));
        assert!(is_noise((100, 100), (5000, 5000), Basis::Shares));
    }

    #[test]
    fn names_that_change_with_the_build_are_matched() {
        let mut sides = [summary(&[("run.isra.0 app+0x10", 1)]), summary(&[("run.constprop.2 app+0x48", 1)])];
        let [first, second] = &mut sides;
        name_alike(first, second, true);
        for side in &sides {
            assert!(side.stacks[0].frames().iter().map(|&id| &side.function(id).name).eq(["run", "[app]"]));
        }
    }
}
