//! pprof's `profile.proto`. Several recordings merge into one profile.

mod messages;

use std::io::{self, Write};

use prost::Message;
use rustc_hash::FxHashMap;

use crate::summary::{self, Address, Event, File, Summary};
use messages::{Function, Label, Line, Location, Mapping, Profile, Sample, ValueType};

const PAGE: u64 = 4096;

#[derive(Default)]
struct Writer<'a> {
    profile: Profile,
    strings: FxHashMap<String, i64>,
    /// By path and build id.
    mappings: FxHashMap<(&'a str, &'a str), u64>,
    /// By mapping, name and source file.
    functions: FxHashMap<(u64, &'a str, &'a str), u64>,
    /// By mapping, address and lines.
    locations: FxHashMap<(u64, u64, Vec<Line>), u64>,
}

pub(crate) fn write(summaries: &[Summary], out: &mut dyn Write) -> io::Result<()> {
    out.write_all(&merge(summaries).encode_to_vec())
}

fn merge(summaries: &[Summary]) -> Profile {
    let mut events = Vec::new();
    let columns: Vec<_> = summaries.iter().map(|summary| columns(summary, &mut events)).collect();
    let mut writer = Writer::default();
    writer.string("");
    writer.declare(&events);
    writer.profile.time_nanos = summaries.iter().filter_map(|summary| summary.date).min().map_or(0, signed);
    // pprof takes the first mapping for the program.
    for summary in summaries {
        if let Some(program) = summary.main_program() {
            writer.mapping(&summary.files[program]);
        }
    }
    for (summary, columns) in summaries.iter().zip(&columns) {
        writer.add(summary, columns, summaries.len() > 1);
    }
    writer.profile
}

/// For each of a summary's events, its index in `events`, to which the new ones are added.
fn columns<'a>(summary: &'a Summary, events: &mut Vec<&'a Event>) -> FxHashMap<usize, usize> {
    // Two boards' `cycles` and `cycles:pp` are one event, but not one recording's `cycles:u` and `cycles:k`.
    let alone = summary.sampled_events().count() == 1;
    let column_of = |index: usize| {
        let event = &summary.events[index];
        let known = events.iter().position(|known| known.name == event.name || alone && known.is_like(event));
        let column = known.unwrap_or(events.len());
        events.extend(known.is_none().then_some(event));
        (index, column)
    };
    summary.sampled_events().map(column_of).collect()
}

fn signed(value: u64) -> i64 {
    value.try_into().unwrap_or(i64::MAX)
}

impl<'a> Writer<'a> {
    fn string(&mut self, text: &str) -> i64 {
        let strings = &mut self.profile.strings;
        *self.strings.entry(text.into()).or_insert_with(|| {
            strings.push(text.into());
            strings.len() as i64 - 1
        })
    }

    /// Two values for each event: its samples and its period. A lone clock gets the names of Go's CPU profiles,
    /// by which Pyroscope and Parca know one.
    fn declare(&mut self, events: &[&Event]) {
        for event in events {
            let alone = events.len() == 1;
            let count = if alone { "samples".into() } else { format!("{}_samples", event.name) };
            let period = if alone && event.is_clock() { "cpu" } else { &event.name };
            for (name, unit) in [(&*count, "count"), (period, if event.is_clock() { "nanoseconds" } else { "count" })] {
                let value_type = ValueType { name: self.string(name), unit: self.string(unit) };
                self.profile.sample_types.push(value_type);
            }
        }
        if let (Some(event), Some(&period_type)) = (events.first(), self.profile.sample_types.get(1)) {
            self.profile.period_type = Some(period_type);
            self.profile.period = signed(event.total.period / event.total.samples);
            self.profile.default_sample_type = period_type.name;
        }
    }

    fn add(&mut self, summary: &'a Summary, columns: &FxHashMap<usize, usize>, label_recording: bool) {
        let duration = signed(summary.span.1 - summary.span.0);
        self.profile.duration_nanos = self.profile.duration_nanos.saturating_add(duration);
        let mut locations = vec![None; summary.locations.len()];
        for stack in &summary.stacks {
            let (mut values, first) = (vec![0; self.profile.sample_types.len()], 2 * columns[&stack.event()]);
            [values[first], values[first + 1]] = [stack.weight.samples, stack.weight.period].map(signed);

            let mut path: Vec<u64> = Vec::with_capacity(stack.locations().len());
            for &index in stack.locations().iter().rev() {
                let location = summary.location(index);
                path.push(*locations[index as usize].get_or_insert_with(|| self.location(summary, location)));
            }

            let mut labels = vec![("comm", summary.thread_of(stack).comm.as_str())];
            if summary.events[stack.event()].waiting.samples > 0 {
                labels.push(("state", if stack.wait().is_some() { "waiting" } else { "running" }));
                labels.extend(stack.wait().and_then(|wait| Some(("wait", summary.function(wait).wait_reason()?))));
            }
            labels.extend(label_recording.then_some(("recording", summary.name.as_str())));
            let labels = labels.iter().map(|(key, text)| Label { key: self.string(key), text: self.string(text) });
            let sample = Sample { locations: path, values, labels: labels.collect() };
            self.profile.samples.push(sample);
        }
    }

    fn location(&mut self, summary: &'a Summary, location: &summary::Location) -> u64 {
        let outermost = location.lines[0].function;
        let is_code = summary.function(outermost).kind.is_code();
        let mapping = if is_code { self.mapping(summary.file_of(outermost)) } else { 0 };
        let lines: Vec<_> = location.lines.iter().rev().map(|line| self.line(summary, mapping, line)).collect();
        let address = location.address.filter(|_| is_code).map_or(0, |address| self.cover(mapping, address));
        if location.lines.iter().any(|line| line.source.is_some()) {
            let mapping = &mut self.profile.mappings[mapping as usize - 1];
            (mapping.has_file_names, mapping.has_line_numbers, mapping.has_inline_frames) = (true, true, true);
        }
        let locations = &mut self.profile.locations;
        *self.locations.entry((mapping, address, lines)).or_insert_with_key(|(_, _, lines)| {
            let id = locations.len() as u64 + 1;
            locations.push(Location { id, mapping, address, lines: lines.clone() });
            id
        })
    }

    /// Widens a mapping to hold `address`, and returns that as a number. Every file stands at its linked addresses, so
    /// that the processes of a recording, and those of several, agree.
    fn cover(&mut self, mapping: u64, Address { offset_in_file, linked, .. }: Address) -> u64 {
        let (mapping, address) = (&mut self.profile.mappings[mapping as usize - 1], linked.unwrap_or(offset_in_file));
        if mapping.limit == 0 || address < mapping.start {
            (mapping.start, mapping.file_offset) = (address / PAGE * PAGE, offset_in_file / PAGE * PAGE);
        }
        mapping.limit = mapping.limit.max((address / PAGE * PAGE).saturating_add(PAGE));
        address
    }

    fn line(&mut self, summary: &'a Summary, mapping: u64, line: &summary::Line) -> Line {
        let name = &summary.function(line.function).name;
        let path = line.source.map_or("", |source| &summary.source_files[source.file].path);
        let next = self.functions.len() as u64 + 1;
        let function = *self.functions.entry((mapping, name, path)).or_insert(next);
        if function == next {
            let (name, source_file) = (self.string(name), self.string(path));
            self.profile.functions.push(Function { id: function, name, source_file });
        }
        Line { function, number: line.source.map_or(0, |source| source.number.into()) }
    }

    fn mapping(&mut self, file: &'a File) -> u64 {
        let next = self.mappings.len() as u64 + 1;
        let id = *self.mappings.entry((&file.path, &file.build_id)).or_insert(next);
        if id == next {
            let (path, build_id) = (self.string(&file.path), self.string(&file.build_id));
            self.profile.mappings.push(Mapping { id, path, build_id, has_functions: true, ..Mapping::default() });
        }
        id
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::summary::Detail;
    use crate::summary::example::{Example, summary};

    fn sample_types(profile: &Profile) -> Vec<String> {
        let text = |index: i64| &profile.strings[index as usize];
        profile.sample_types.iter().map(|value| format!("{}/{}", text(value.name), text(value.unit))).collect()
    }

    #[test]
    fn recordings_share_functions() {
        let mut other = summary(&[("b", 1), ("main a", 3)]);
        other.events[0].name = "cpu-clock:ppp".into();
        let profile = merge(&[summary(&[("main a", 2)]), other]);
        assert_eq!(sample_types(&profile), ["samples/count", "cpu/nanoseconds"]);
        let samples: Vec<_> = profile.samples.iter().map(|sample| (&sample.locations[..], sample.values[1])).collect();
        assert_eq!(samples, [(&[1, 2][..], 2000), (&[3], 1000), (&[1, 2], 3000)]);
    }

    #[test]
    fn different_events_get_different_values() {
        let mut faults = Example::new(Detail { locations: true, ..Detail::default() });
        faults.event(1).add("main", 3);
        let profile = merge(&[summary(&[("main", 2)]), faults.finish()]);
        let expected =
            ["cpu-clock_samples/count", "cpu-clock/nanoseconds", "page-faults_samples/count", "page-faults/count"];
        assert_eq!(sample_types(&profile), expected);
        assert!(profile.samples.iter().map(|sample| &sample.values).eq(&[[2, 2000, 0, 0], [0, 0, 3, 3000]]));
    }
}
