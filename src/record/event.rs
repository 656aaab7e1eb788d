//! The events that `-e` names.

use super::{pmu, tracepoint};
use crate::perf::Event;
use crate::perf::consts::*;
use crate::perf::event::{HARDWARE_EVENTS, SOFTWARE_EVENTS};

const PERF_COUNT_HW_CPU_CYCLES: u64 = 0;
const PERF_COUNT_SW_CPU_MIGRATIONS: u64 = 4;
/// The first software event that yields no samples.
const PERF_COUNT_SW_DUMMY: usize = 9;
/// The lower of the two bits of `precise_ip`.
const ATTR_PRECISE_IP: u64 = 1 << 15;

const ALIASES: [(&str, &str); 5] = [
    ("cpu-cycles", "cycles"),
    ("branch-instructions", "branches"),
    ("faults", "page-faults"),
    ("cs", "context-switches"),
    ("migrations", "cpu-migrations"),
];

/// In the order of `perf_hw_cache_id`.
const CACHES: [&str; 7] = ["L1-dcache", "L1-icache", "LLC", "dTLB", "iTLB", "branch", "node"];
/// In the order of `perf_hw_cache_op_id`: the name of all accesses, and that of the misses.
const CACHE_OPERATIONS: [[&str; 2]; 3] =
    [["loads", "load-misses"], ["stores", "store-misses"], ["prefetches", "prefetch-misses"]];

/// Reads a list such as `cycles,sched:sched_switch,cpu/event=0x3c,umask=1/u`.
pub(crate) fn parse_list(text: &str) -> Result<Vec<Event>, String> {
    let mut is_in_terms = false;
    let ends_event = |character| {
        is_in_terms ^= character == '/';
        character == ',' && !is_in_terms
    };
    // A search from the front, since the closure keeps track of the slashes.
    let names: Vec<_> = text.split_terminator(ends_event).collect();
    if names.is_empty() { Err("name an event".into()) } else { names.into_iter().map(parse).collect() }
}

fn parse(text: &str) -> Result<Event, String> {
    if text.starts_with('{') {
        return Err("event groups are not supported; list the events without braces".into());
    }
    let (name, modifiers) = match (text.rsplit_once('/'), text.rsplit_once(':')) {
        (Some((name, modifiers)), _) => (&text[..=name.len()], modifiers),
        (None, Some((name, modifiers))) if generic(name).is_some() || is_modifiers(modifiers) => (name, modifiers),
        _ => (text, ""),
    };
    let mut event = match (generic(name), name.split_once(':')) {
        (Some(event), _) => event,
        (None, Some((system, point))) if !name.contains('/') => tracepoint::event(system, point)?,
        _ => pmu::event(name)?.ok_or_else(unknown)?,
    };
    if !is_modifiers(modifiers) {
        return Err("unknown modifier; use u for user code alone, k for the kernel alone, or p for a precise pc".into());
    }
    event.flags |= ATTR_PRECISE_IP * modifiers.matches('p').count() as u64;
    match (modifiers.contains('u'), modifiers.contains('k')) {
        (true, false) => event.flags |= ATTR_EXCLUDE_KERNEL,
        (false, true) => event.flags |= ATTR_EXCLUDE_USER,
        _ => {}
    }
    let is_listed = matches!(event.kind, PERF_TYPE_HARDWARE | PERF_TYPE_SOFTWARE) && generic(name).is_some();
    event.name = if is_listed { event.generic_name() } else { text.into() };
    Ok(event)
}

fn is_modifiers(text: &str) -> bool {
    text.chars().all(|letter| "ukp".contains(letter)) && text.matches('p').count() <= 3
}

fn unknown() -> String {
    let names = [&HARDWARE_EVENTS[..], &SOFTWARE_EVENTS[..PERF_COUNT_SW_DUMMY]].concat().join(", ");
    format!(
        "unknown event; choose {names}; a cache event such as L1-dcache-load-misses; a tracepoint such as \
         sched:sched_switch; PMU/NAME/ from /sys/bus/event_source/devices; or rHEX"
    )
}

/// An event that needs nothing looked up on this machine.
fn generic(name: &str) -> Option<Event> {
    let name = ALIASES.iter().find(|(alias, _)| *alias == name).map_or(name, |(_, name)| name);
    let listed = |kind, names: &[&str]| Some((kind, names.iter().position(|it| *it == name)? as u64));
    let (kind, config) = listed(PERF_TYPE_HARDWARE, &HARDWARE_EVENTS)
        .or_else(|| listed(PERF_TYPE_SOFTWARE, &SOFTWARE_EVENTS[..PERF_COUNT_SW_DUMMY]))
        .or_else(|| Some((PERF_TYPE_HW_CACHE, cache_config(name)?)))
        .or_else(|| Some((PERF_TYPE_RAW, u64::from_str_radix(name.strip_prefix('r')?, 16).ok()?)))?;
    Some(Event { name: name.into(), kind, config, ..Event::default() })
}

fn cache_config(name: &str) -> Option<u64> {
    let (cache, access) =
        (0..).zip(CACHES).find_map(|(id, cache)| Some((id, name.strip_prefix(cache)?.strip_prefix('-')?)))?;
    (0..).zip(CACHE_OPERATIONS).find_map(|(operation, names): (u64, _)| {
        let result = names.iter().position(|it| *it == access)? as u64;
        Some(cache | operation << 8 | result << 16)
    })
}

pub(super) fn cycles() -> Event {
    Event { name: "cycles".into(), kind: PERF_TYPE_HARDWARE, config: PERF_COUNT_HW_CPU_CYCLES, ..Event::default() }
}

/// Counts nothing, and needs no privilege.
pub(super) fn dummy() -> Event {
    let (name, config) = ("software events".into(), PERF_COUNT_SW_DUMMY as u64);
    Event { name, kind: PERF_TYPE_SOFTWARE, config, flags: ATTR_EXCLUDE_KERNEL, ..Event::default() }
}

fn is_cycles(event: &Event) -> bool {
    (event.kind, event.config) == (PERF_TYPE_HARDWARE, PERF_COUNT_HW_CPU_CYCLES)
}

pub(crate) fn is_clock(event: &Event) -> bool {
    event.kind == PERF_TYPE_SOFTWARE && matches!(event.config, PERF_COUNT_SW_CPU_CLOCK | PERF_COUNT_SW_TASK_CLOCK)
}

/// Whether any task that runs gives samples.
pub(crate) fn follows_cpu_time(event: &Event) -> bool {
    is_clock(event) || is_cycles(event)
}

/// Whether the event happens only in kernel mode, so that `:u` leaves nothing of it.
pub(crate) fn is_kernel_only(event: &Event) -> bool {
    let is_scheduling = matches!(event.config, PERF_COUNT_SW_CONTEXT_SWITCHES | PERF_COUNT_SW_CPU_MIGRATIONS);
    event.is_tracepoint() || event.kind == PERF_TYPE_SOFTWARE && is_scheduling
}

/// The timer that stands in for `cycles` where there is no PMU.
pub(super) fn stand_in(event: &Event) -> Option<Event> {
    let flags = event.flags & !(3 * ATTR_PRECISE_IP);
    let timer = Event { kind: PERF_TYPE_SOFTWARE, config: PERF_COUNT_SW_CPU_CLOCK, flags, ..event.clone() };
    is_cycles(event).then(|| Event { name: timer.generic_name(), ..timer })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_aliases_and_raw_codes_give_the_kernels_numbers() {
        let events = parse_list("cycles,cs:k,r1a8:u,LLC-store-misses,iTLB-loads:pp").unwrap();
        let numbers: Vec<_> = events.iter().map(|event| (event.kind, event.config, event.flags)).collect();
        assert_eq!(numbers, [(0, 0, 0), (1, 3, 0x10), (4, 0x1a8, 0x20), (3, 0x10102, 0), (3, 4, 0x10000)]);
        assert!(["dummy", "ready", "cycles:x", "{cycles,cs}", ""].iter().all(|text| parse_list(text).is_err()));
    }

    #[test]
    fn only_cycles_has_a_stand_in_and_it_keeps_the_modifier() {
        assert_eq!(stand_in(&parse("cycles:u").unwrap()), parse("cpu-clock:u").ok());
        assert_eq!(stand_in(&parse("cache-misses").unwrap()), None);
    }
}
