//! Notices a CPU profile of a program that mostly waited. Its percentages are true, and say nothing of the slowness.

use std::fmt::{self, Display};

use super::Weight;
use super::event::duration;
use crate::perf::Event;
use crate::perf::consts::*;
use crate::profile::Session;

/// The upper half of a config may name a kind of core.
const PERF_COUNT_HW_CPU_CYCLES: u32 = 0;

/// Less than this share of one CPU is little.
const LITTLE: f64 = 0.2;
/// In a shorter recording, starting the program may take most of the time.
const SHORTEST_NANOSECONDS: u64 = 500_000_000;

/// Both in nanoseconds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct LittleCpuTime {
    cpu_time: f64,
    length: u64,
}

impl LittleCpuTime {
    /// `running` has the weight of each of the session's events, without the idle task's.
    pub(crate) fn of(session: &Session, running: impl Iterator<Item = Weight>) -> Option<Self> {
        // What was filtered out or lost is CPU time too.
        let is_whole = session.totals.kept == session.totals.all && session.machine.lost() == 0;
        Self::detect(session.header.events.iter().zip(running), session.totals.length.filter(|_| is_whole)?)
    }

    fn detect<'a>(running: impl Iterator<Item = (&'a Event, Weight)>, length: u64) -> Option<Self> {
        let cpu_time = running.filter_map(|(event, weight)| cpu_time(event, weight)).reduce(f64::max)?;
        (length >= SHORTEST_NANOSECONDS && cpu_time < LITTLE * length as f64).then_some(Self { cpu_time, length })
    }
}

/// `None` if the event doesn't tell the time.
fn cpu_time(event: &Event, weight: Weight) -> Option<f64> {
    let counts_cycles = event.kind == PERF_TYPE_HARDWARE && event.config as u32 == PERF_COUNT_HW_CPU_CYCLES;
    if event.is_clock() {
        Some(weight.period as f64)
    } else if counts_cycles && event.is(ATTR_FREQ) && event.period > 0 {
        Some(1e9 * weight.samples as f64 / event.period as f64)
    } else {
        None
    }
}

impl Display for LittleCpuTime {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let cpu_time = if self.cpu_time == 0.0 { "no".into() } else { format!("only {} of", duration(self.cpu_time)) };
        write!(out, "the recording holds {cpu_time} CPU time in {}", duration(self.length as f64))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn clocks_and_cycles_at_a_frequency_tell_the_time() {
        let detect = |event: &Event, period, length| {
            LittleCpuTime::detect([(event, Weight { period, samples: 100 })].into_iter(), length)
                .map(|it| it.to_string())
        };
        let clock = Event { kind: PERF_TYPE_SOFTWARE, ..Event::default() };
        let cycles = Event { flags: ATTR_FREQ, period: 1000, ..Event::default() };
        let little = "the recording holds only 100 ms of CPU time in 4.00 s";
        assert_eq!(detect(&clock, 100_000_000, 4_000_000_000).unwrap(), little);
        assert_eq!(detect(&cycles, 7, 4_000_000_000).unwrap(), little);
        assert_eq!(detect(&clock, 900_000_000, 4_000_000_000), None, "busy enough");
        assert_eq!(detect(&clock, 1, 100_000_000), None, "too short to tell");
        assert_eq!(detect(&Event { config: 2, ..clock }, 1, 4_000_000_000), None, "page faults");
    }
}
