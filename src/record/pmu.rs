//! Events that a PMU describes in sysfs: `armv8_pmuv3/br_mis_pred/`, `cpu/event=0x3c,umask=1/`, or `br_mis_pred` alone.

use std::fs;

use bytemuck::Zeroable;

use super::{ORDER, procfs};
use crate::perf::Event;
use crate::perf::layout::{AttrBody, U64};

const DEVICES: &str = "/sys/bus/event_source/devices";
/// The words of an attr that terms can set.
const CONFIGS: [&str; 3] = ["config", "config1", "config2"];

/// `None` if `name` has no slashes and no PMU lists it.
pub(super) fn event(name: &str) -> Result<Option<Event>, String> {
    in_devices(DEVICES, name)
}

fn in_devices(devices: &str, name: &str) -> Result<Option<Event>, String> {
    let Some((pmu, terms)) = name.split_once('/') else {
        let pmus = fs::read_dir(devices).into_iter().flatten().flatten();
        let owner = pmus.map(|pmu| pmu.path()).filter(|pmu| pmu.join("events").join(name).is_file()).min();
        return owner.map(|owner| of_pmu(&owner.to_string_lossy(), name)).transpose();
    };
    let terms = terms.strip_suffix('/').ok_or("end the terms with a slash, as in cpu/event=0x3c/")?;
    of_pmu(&format!("{devices}/{pmu}"), terms).map(Some)
}

fn of_pmu(folder: &str, terms: &str) -> Result<Event, String> {
    let kind = procfs::text(&format!("{folder}/type")).and_then(|text| text.parse().ok());
    let kind = kind.ok_or_else(|| format!("there is no such PMU; {DEVICES} lists this machine's"))?;
    let mut configs = [0; CONFIGS.len()];
    for term in terms.split(',') {
        // A named event stands for terms of its own.
        let expansion = procfs::text(&format!("{folder}/events/{term}"));
        for term in expansion.as_deref().unwrap_or(term).split(',') {
            set_term(folder, term, &mut configs)?;
        }
    }
    let [config, config1, config2] = configs;
    let attr = AttrBody { config1: U64::new(config1, ORDER), config2: U64::new(config2, ORDER), ..AttrBody::zeroed() };
    Ok(Event { kind, config, attr: bytemuck::bytes_of(&attr).into(), ..Event::default() })
}

/// The PMU's `format/NAME` says which bits a term's value goes into, as in `config:0-7,32-35`.
fn set_term(folder: &str, term: &str, configs: &mut [u64; CONFIGS.len()]) -> Result<(), String> {
    let (name, value) = term.split_once('=').unwrap_or((term, "1"));
    let format = procfs::text(&format!("{folder}/format/{name}")).unwrap_or_else(|| format!("{name}:0-63"));
    let (word, ranges) = format.split_once(':').unwrap_or_default();
    let unknown = || format!("the PMU has no event or term {name}; see {folder}/events and {folder}/format");
    let config = &mut configs[CONFIGS.iter().position(|it| *it == word).ok_or_else(unknown)?];
    let number = value.strip_prefix("0x").map_or_else(|| value.parse(), |digits| u64::from_str_radix(digits, 16));
    let mut value = number.map_err(|_| format!("give {name} a number"))?;
    for range in ranges.split(',') {
        let (low, high) = range.split_once('-').unwrap_or((range, range));
        let bit = |digits: &str| digits.parse::<u32>().ok().filter(|&bit| bit < u64::BITS).ok_or_else(unknown);
        for bit in bit(low)?..=bit(high)? {
            *config = *config & !(1 << bit) | (value & 1) << bit;
            value >>= 1;
        }
    }
    if value == 0 { Ok(()) } else { Err(format!("the value of {name} does not fit into {format}")) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn terms_and_named_events_go_into_the_bits_that_the_pmu_names() {
        let devices = tempfile::tempdir().unwrap();
        let files = [
            ("type", "8\n"),
            ("format/event", "config:0-7,32-35\n"),
            ("format/long", "config1:0\n"),
            ("events/br_mis_pred", "event=0x110\n"),
        ];
        for (name, text) in files {
            let path = devices.path().join("core").join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        let numbers = |name| {
            let event = in_devices(devices.path().to_str().unwrap(), name)?.ok_or("unknown")?;
            Ok::<_, String>((event.kind, event.config, event.encode(ORDER).config1.get(ORDER)))
        };
        assert_eq!(numbers("br_mis_pred"), Ok((8, 0x1_0000_0010, 0)));
        assert_eq!(numbers("core/br_mis_pred,long/"), Ok((8, 0x1_0000_0010, 1)));
        assert_eq!(numbers("core/config=77/"), Ok((8, 77, 0)));
        assert!(
            ["absent", "other/event=1/", "core/event=0x1000/", "core/umask=1/"]
                .iter()
                .all(|name| numbers(name).is_err())
        );
    }
}
