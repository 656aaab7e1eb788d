//! The events that `-e` names.

use crate::perf::Event;
use crate::perf::event::{HARDWARE_EVENTS, SOFTWARE_EVENTS};
use crate::perf::layout::flag;

const HARDWARE: u32 = 0;
const SOFTWARE: u32 = 1;
const RAW: u32 = 4;
/// The first software event that yields no samples.
const DUMMY: usize = 9;

const ALIASES: [(&str, &str); 5] = [
    ("cpu-cycles", "cycles"),
    ("branch-instructions", "branches"),
    ("faults", "page-faults"),
    ("cs", "context-switches"),
    ("migrations", "cpu-migrations"),
];

/// Reads a name such as `cycles`, `page-faults:u` or `r1a8`.
pub(crate) fn parse(text: &str) -> Result<Event, String> {
    let (name, modifiers) = text.split_once(':').unwrap_or((text, ""));
    let name = ALIASES.iter().find(|(alias, _)| *alias == name).map_or(name, |(_, name)| name);
    let lists = [(HARDWARE, &HARDWARE_EVENTS[..]), (SOFTWARE, &SOFTWARE_EVENTS[..DUMMY])];
    let listed = lists.iter().find_map(|(kind, names)| Some((*kind, names.iter().position(|it| *it == name)? as u64)));
    let raw = || Some((RAW, u64::from_str_radix(name.strip_prefix('r')?, 16).ok()?));
    let Some((kind, config)) = listed.or_else(raw) else {
        let names = lists.map(|(_, names)| names.join(", ")).join(", ");
        return Err(format!("unknown event; choose {names}, or rHEX for a raw PMU event"));
    };
    let flags = match modifiers {
        "" | "uk" | "ku" => 0,
        "u" => flag::EXCLUDE_KERNEL,
        "k" => flag::EXCLUDE_USER,
        _ => return Err("unknown modifier; use :u for user code alone, or :k for the kernel alone".into()),
    };
    Ok(Event { kind, config, flags, ..Event::default() })
}

pub(super) fn cycles() -> Event {
    Event { kind: HARDWARE, config: 0, ..Event::default() }
}

/// Counts nothing, and needs no privilege.
pub(super) fn dummy() -> Event {
    Event { kind: SOFTWARE, config: DUMMY as u64, flags: flag::EXCLUDE_KERNEL, ..Event::default() }
}

/// The timer that stands in for `cycles` where there is no PMU.
pub(super) fn stand_in(event: &Event) -> Option<Event> {
    ((event.kind, event.config) == (HARDWARE, 0)).then(|| Event { kind: SOFTWARE, ..event.clone() })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_aliases_and_raw_codes_give_the_kernels_numbers() {
        for (text, numbers) in [("cycles", (0, 0, 0)), ("cs:k", (1, 3, 0x10)), ("r1a8:u", (4, 0x1a8, 0x20))] {
            let event = parse(text).unwrap();
            assert_eq!((event.kind, event.config, event.flags), numbers);
        }
        assert!(["dummy", "ready", "cycles:pp", ""].iter().all(|text| parse(text).is_err()));
    }

    #[test]
    fn only_cycles_has_a_stand_in_and_it_keeps_the_modifier() {
        assert_eq!(stand_in(&parse("cycles:u").unwrap()), parse("cpu-clock:u").ok());
        assert_eq!(stand_in(&parse("cache-misses").unwrap()), None);
    }
}
