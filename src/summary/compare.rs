//! Two profiles side by side, with functions matched by name.

use super::labels::{LabelId, Labels, Paths};
use super::table::rows_by_label;
use super::{Summary, Weight};

/// A change smaller than this many standard errors is noise. Two would flag one unchanged function in twenty.
const STANDARD_ERRORS: f64 = 3.0;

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

/// Something's weight before and after, and the weight of each whole profile.
#[derive(Clone, Copy)]
pub(crate) struct Change {
    pub(crate) parts: [Weight; 2],
    pub(crate) wholes: [Weight; 2],
}

impl Change {
    pub(crate) fn percents(&self) -> [f64; 2] {
        [0, 1].map(|side| self.parts[side].percent_of(self.wholes[side]))
    }

    /// In percentage points.
    pub(crate) fn points(&self) -> f64 {
        let [before, after] = self.percents();
        after - before
    }

    /// Whether sampling alone could explain the change, by the test for two proportions.
    pub(crate) fn is_noise(&self) -> bool {
        let [before, after] = self.percents().map(|percent| percent / 100.0);
        let [first, second] = self.wholes.map(|whole| whole.samples.max(1) as f64);
        let pooled = (before * first + after * second) / (first + second);
        let variance = pooled * (1.0 - pooled) * (1.0 / first + 1.0 / second);
        (after - before).abs() <= STANDARD_ERRORS * variance.max(0.0).sqrt()
    }
}

pub(crate) struct Difference {
    pub(crate) label: LabelId,
    pub(crate) own: Change,
    pub(crate) total: Change,
}

/// Every function of either profile: changes of self weight beyond noise first, then of total weight, then the rest.
pub(crate) fn differences(profiles: [Profile; 2], paths: &[Paths; 2], labels: &Labels) -> Vec<Difference> {
    let nothing = Change { parts: [Weight::default(); 2], wholes: profiles.map(|profile| profile.total()) };
    let mut list: Vec<_> =
        (0..labels.all().len() as LabelId).map(|label| Difference { label, own: nothing, total: nothing }).collect();
    for (side, Profile { summary, event }) in profiles.into_iter().enumerate() {
        for row in rows_by_label(summary, event, &paths[side]) {
            let difference = &mut list[paths[side].label(row.function) as usize];
            difference.own.parts[side] = row.own;
            difference.total.parts[side] = row.total;
        }
    }
    list.retain(|difference| difference.total.parts != nothing.parts);
    list.sort_by(|a, b| {
        let noise = |row: &Difference| (row.own.is_noise(), row.own.is_noise() && row.total.is_noise());
        (noise(a).cmp(&noise(b)))
            .then(b.own.points().abs().total_cmp(&a.own.points().abs()))
            .then(b.total.points().abs().total_cmp(&a.total.points().abs()))
            .then_with(|| labels.get(a.label).cmp(labels.get(b.label)))
    });
    list
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_noise(before: (u64, u64), after: (u64, u64)) -> bool {
        let weight = |samples| Weight { period: samples * 1000, samples };
        Change { parts: [before.0, after.0].map(weight), wholes: [before.1, after.1].map(weight) }.is_noise()
    }

    #[test]
    fn the_same_shares_are_noise_in_few_samples_and_a_change_in_many() {
        assert!(is_noise((10, 100), (15, 100)));
        assert!(!is_noise((1000, 10_000), (1500, 10_000)));
    }

    #[test]
    fn equal_shares_are_never_a_change() {
        assert!(is_noise((100, 100), (5000, 5000)));
        assert!(is_noise((0, 100), (0, 5000)));
    }
}
