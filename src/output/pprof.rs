//! pprof's `profile.proto`. Several recordings merge into one profile.

use std::io::{self, Write};

use prost::Message;
use rustc_hash::FxHashMap;

use crate::summary::{Event, File, FunctionId, Kind, Summary};

// The messages, with the fields that we fill. Text is an index into `strings`, and ids start at 1.

#[derive(Message)]
struct Profile {
    #[prost(message, repeated, tag = 1)]
    sample_types: Vec<ValueType>,
    #[prost(message, repeated, tag = 2)]
    samples: Vec<Sample>,
    #[prost(message, repeated, tag = 3)]
    mappings: Vec<Mapping>,
    #[prost(message, repeated, tag = 4)]
    locations: Vec<Location>,
    #[prost(message, repeated, tag = 5)]
    functions: Vec<Function>,
    #[prost(string, repeated, tag = 6)]
    strings: Vec<String>,
    #[prost(int64, tag = 9)]
    time_nanos: i64,
    #[prost(int64, tag = 10)]
    duration_nanos: i64,
    #[prost(message, optional, tag = 11)]
    period_type: Option<ValueType>,
    #[prost(int64, tag = 12)]
    period: i64,
    #[prost(int64, tag = 14)]
    default_sample_type: i64,
}

#[derive(Clone, Copy, Message)]
struct ValueType {
    #[prost(int64, tag = 1)]
    name: i64,
    #[prost(int64, tag = 2)]
    unit: i64,
}

#[derive(Message)]
struct Sample {
    /// Innermost first.
    #[prost(uint64, repeated, tag = 1)]
    locations: Vec<u64>,
    #[prost(int64, repeated, tag = 2)]
    values: Vec<i64>,
    #[prost(message, repeated, tag = 3)]
    labels: Vec<Label>,
}

#[derive(Message)]
struct Label {
    #[prost(int64, tag = 1)]
    key: i64,
    #[prost(int64, tag = 2)]
    text: i64,
}

#[derive(Message)]
struct Mapping {
    #[prost(uint64, tag = 1)]
    id: u64,
    #[prost(int64, tag = 5)]
    path: i64,
    #[prost(int64, tag = 6)]
    build_id: i64,
    /// Tells consumers not to look for the binary.
    #[prost(bool, tag = 7)]
    has_functions: bool,
}

#[derive(Message)]
struct Location {
    #[prost(uint64, tag = 1)]
    id: u64,
    #[prost(uint64, tag = 2)]
    mapping: u64,
    #[prost(message, repeated, tag = 4)]
    lines: Vec<Line>,
}

#[derive(Message)]
struct Line {
    #[prost(uint64, tag = 1)]
    function: u64,
}

#[derive(Message)]
struct Function {
    #[prost(uint64, tag = 1)]
    id: u64,
    #[prost(int64, tag = 2)]
    name: i64,
}

#[derive(Default)]
struct Writer<'a> {
    profile: Profile,
    strings: FxHashMap<String, i64>,
    mappings: FxHashMap<(&'a str, &'a str), u64>,
    /// By mapping and name. A function has one location, with the same id.
    locations: FxHashMap<(u64, &'a str), u64>,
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
    for (summary, columns) in summaries.iter().zip(&columns) {
        writer.add(summary, columns, summaries.len() > 1);
    }
    writer.profile
}

/// For each of a summary's events, its place in `events`, to which the new ones are added.
fn columns<'a>(summary: &'a Summary, events: &mut Vec<&'a Event>) -> FxHashMap<usize, usize> {
    // Two boards' `cycles` and `cycles:pp` are one event, but not one recording's `cycles:u` and `cycles:k`.
    let alone = summary.sampled_events().count() == 1;
    let place = |index: usize| {
        let event = &summary.events[index];
        let known = events.iter().position(|known| known.name == event.name || alone && known.is_like(event));
        let column = known.unwrap_or(events.len());
        events.extend(known.is_none().then_some(event));
        (index, column)
    };
    summary.sampled_events().map(place).collect()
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
        let mut locations = vec![None; summary.functions.len()];
        for stack in &summary.stacks {
            let (mut values, first) = (vec![0; self.profile.sample_types.len()], 2 * columns[&stack.event()]);
            [values[first], values[first + 1]] = [stack.weight.samples, stack.weight.period].map(signed);

            // Outermost first, so that the first mapping, which pprof calls the main binary, is likely a program.
            let locate = |&id: &FunctionId| *locations[id as usize].get_or_insert_with(|| self.location(summary, id));
            let mut path: Vec<u64> = stack.frames().iter().map(locate).collect();
            path.reverse();

            let mut labels = vec![("comm", &summary.thread_of(stack).comm)];
            labels.extend(label_recording.then_some(("recording", &summary.name)));
            let labels = labels.iter().map(|(key, text)| Label { key: self.string(key), text: self.string(text) });
            let sample = Sample { locations: path, values, labels: labels.collect() };
            self.profile.samples.push(sample);
        }
    }

    fn location(&mut self, summary: &'a Summary, function: FunctionId) -> u64 {
        let is_code = summary.function(function).kind != Kind::Gap;
        let mapping = if is_code { self.mapping(summary.file_of(function)) } else { 0 };
        let name = &summary.function(function).name;
        let next = self.locations.len() as u64 + 1;
        let id = *self.locations.entry((mapping, name)).or_insert(next);
        if id == next {
            let name = self.string(name);
            self.profile.functions.push(Function { id, name });
            self.profile.locations.push(Location { id, mapping, lines: vec![Line { function: id }] });
        }
        id
    }

    fn mapping(&mut self, file: &'a File) -> u64 {
        let next = self.mappings.len() as u64 + 1;
        let id = *self.mappings.entry((&file.path, &file.build_id)).or_insert(next);
        if id == next {
            let (path, build_id) = (self.string(&file.path), self.string(&file.build_id));
            self.profile.mappings.push(Mapping { id, path, build_id, has_functions: true });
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
        assert_eq!(samples, [(&[2, 1][..], 2000), (&[3], 1000), (&[2, 1], 3000)]);
    }

    #[test]
    fn different_events_get_different_values() {
        let mut faults = Example::new(Detail::default());
        faults.event(1).add("main", 3);
        let profile = merge(&[summary(&[("main", 2)]), faults.finish()]);
        let expected =
            ["cpu-clock_samples/count", "cpu-clock/nanoseconds", "page-faults_samples/count", "page-faults/count"];
        assert_eq!(sample_types(&profile), expected);
        assert!(profile.samples.iter().map(|sample| &sample.values).eq(&[[2, 2000, 0, 0], [0, 0, 3, 3000]]));
    }
}
