//! What a summary knows of one event.

use super::Weight;
use crate::perf;

#[derive(Clone)]
pub(crate) struct Event {
    pub(crate) name: String,
    pub(crate) total: Weight,
    /// The part of `total` in which threads waited.
    pub(crate) waiting: Weight,
    /// The part that the kernel's idle task had.
    pub(crate) idle: Weight,
    /// Samples whose stack reached its root, however much of it was kept.
    pub(crate) complete: u64,
    pub(super) recorded: perf::Event,
    pub(super) shortest_period: u64,
    pub(crate) longest_period: u64,
}

impl Default for Event {
    fn default() -> Self {
        let (name, total, waiting, idle, recorded) = Default::default();
        Event { name, total, waiting, idle, complete: 0, recorded, shortest_period: u64::MAX, longest_period: 0 }
    }
}

impl Event {
    /// Whether sample counts alone would give the wrong shares.
    pub(crate) fn periods_vary(&self) -> bool {
        self.shortest_period < self.longest_period
    }

    /// Whether two recordings' events count the same thing, as `cycles` and `cycles:pp` do.
    #[cfg(feature = "views")]
    pub(crate) fn is_like(&self, other: &Event) -> bool {
        // Only hardware and software events have the same numbers on every machine.
        let number = |event: &perf::Event| (event.kind <= 1).then_some((event.kind, event.config));
        self.name == other.name || number(&self.recorded).is_some_and(|own| Some(own) == number(&other.recorded))
    }

    /// Whether periods are nanoseconds.
    pub(crate) fn is_clock(&self) -> bool {
        self.recorded.is_clock()
    }

    /// A sum of periods, such as `41.2 ms` for a clock and `3.05 G` for cycles.
    pub(crate) fn amount(&self, period: f64) -> String {
        if self.is_clock() { duration(period) } else { scaled(period, ["", " k", " M", " G"]) }
    }
}

/// Such as `41.2 ms`.
pub(super) fn duration(nanoseconds: f64) -> String {
    scaled(nanoseconds, [" ns", " us", " ms", " s"])
}

/// Three significant digits. Each of the `units` is a thousand of the one before.
fn scaled(mut value: f64, units: [&str; 4]) -> String {
    if value == 0.0 {
        return "0".into();
    }
    let mut unit = 0;
    while value.abs() >= 999.5 && unit + 1 < units.len() {
        (value, unit) = (value / 1000.0, unit + 1);
    }
    let decimals = match value.abs() {
        _ if unit == 0 => 0,
        99.95.. => 0,
        9.995.. => 1,
        _ => 2,
    };
    format!("{value:.decimals$}{}", units[unit])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn amounts_have_three_digits() {
        let texts = [0.0, 12.0, 999_600.0, -41_234_000.0, 3e9, 7.2e12].map(duration);
        assert_eq!(texts, ["0", "12 ns", "1.00 ms", "-41.2 ms", "3.00 s", "7200 s"]);
    }
}
