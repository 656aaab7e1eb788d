//! Events that measure one thing between them.

use rustc_hash::FxHashMap;

use super::consts::*;
use super::{Event, Header};

/// Splits `cpu_atom/cycles/P` into the PMU and `cycles:P`, if the PMU is that of one kind of core.
fn split_core_pmu(name: &str) -> Option<(&str, String)> {
    const CORE_PMUS: [&str; 6] = ["cpu_", "armv7_", "armv8_", "armv9_", "apple_", "arm_cortex"];
    let (pmu, rest) = name.split_once('/')?;
    let (event, modifiers) = rest.split_once('/')?;
    let separator = if modifiers.is_empty() || modifiers.starts_with(':') { "" } else { ":" };
    CORE_PMUS.iter().any(|prefix| pmu.starts_with(prefix)).then(|| (pmu, format!("{event}{separator}{modifiers}")))
}

impl Event {
    /// Its name without the kind of core, and something that tells its kind of core from the others.
    fn on_any_core(&self) -> Option<(String, String)> {
        let in_config = self.config >> PERF_PMU_TYPE_SHIFT;
        let is_generic = matches!(self.kind, PERF_TYPE_HARDWARE | PERF_TYPE_HW_CACHE);
        let in_name = split_core_pmu(&self.name).map(|(pmu, name)| (name, pmu.into()));
        in_name.or_else(|| (is_generic && in_config != 0).then(|| (self.name.clone(), in_config.to_string())))
    }

    fn is_context_switch(&self) -> bool {
        let is_every_switch = !self.is(ATTR_FREQ) && self.period <= 1;
        let is_counter = (self.kind, self.config) == (PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CONTEXT_SWITCHES);
        is_every_switch && (is_counter || self.is_tracepoint() && self.name.starts_with("sched:sched_switch"))
    }
}

impl Header {
    /// Sets `counted_as` and `starts_wait`. Call it once the events have their names.
    pub(super) fn relate_events(&mut self) {
        // On hybrid and big.LITTLE machines, perf opens an event once for each kind of core.
        let mut first_of_name = FxHashMap::default();
        for (index, event) in self.events.iter_mut().enumerate() {
            let Some((name, core)) = event.on_any_core() else { continue };
            let (first, first_core) = first_of_name.entry(name).or_insert((index, core.clone()));
            event.counted_as = (core != *first_core).then_some(*first);
        }
        let has_switch_records = self.events.iter().any(|event| event.is(ATTR_CONTEXT_SWITCH));
        let clock = self.events.iter().position(|event| event.is_clock() && !event.is_off_cpu());
        // A second measure of the same waits would count them twice.
        let measures_waits = |event: &&mut Event| event.is_off_cpu() || has_switch_records && event.is_context_switch();
        if let Some(event) = self.events.iter_mut().find(measures_waits) {
            (event.counted_as, event.starts_wait) = (clock, event.is_context_switch());
        }
    }

    /// What to call an event together with those that are counted as it: `cycles` for `cpu_atom/cycles/`.
    pub(crate) fn merged_name(&self, index: usize) -> String {
        let event = &self.events[index];
        let is_merged = || self.events.iter().any(|other| other.counted_as == Some(index));
        event.on_any_core().filter(|_| is_merged()).map_or_else(|| event.name.clone(), |(name, _)| name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ByteOrder;

    fn related(events: impl IntoIterator<Item = Event>) -> Header {
        let mut header = Header::new(ByteOrder::Little, false);
        events.into_iter().for_each(|event| header.add_event(event));
        header.relate_events();
        header
    }

    #[test]
    fn an_event_counts_once_for_all_kinds_of_core() {
        let names = [
            "armv8_cortex_a53/cycles/P",
            "armv8_cortex_a72/cycles/P",
            "cpu_atom/instructions/",
            "cpu_core/instructions/u",
            "cpu_core/instructions/",
            "uncore_imc_0/reads/",
            "uncore_imc_1/reads/",
        ];
        let header = related(names.map(|name| Event { name: name.into(), ..Event::default() }));
        let counted_as = Vec::from_iter(header.events.iter().map(|event| event.counted_as));
        assert_eq!(counted_as, [None, Some(0), None, None, Some(2), None, None]);
        assert_eq!([0, 2, 3].map(|index| header.merged_name(index)), ["cycles:P", "instructions", names[3]]);
    }

    #[test]
    fn the_kind_of_core_may_be_in_the_config_alone() {
        let cycles = |pmu: u64| Event { name: "cycles".into(), config: pmu << PERF_PMU_TYPE_SHIFT, ..Event::default() };
        let header = related([cycles(4), cycles(8), cycles(0)]);
        assert!(header.events.iter().map(|event| event.counted_as).eq([None, Some(0), None]));
    }
}
