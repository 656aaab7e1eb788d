//! The Firefox Profiler's processed format: one track for each thread and event.
//!
//! The format is tables stored by column, which refer to each other by row. The fxprof-processed-profile crate writes
//! it too, but as of 0.8 without source lines or inlined frames.

use std::hash::Hash;
use std::io::{self, Write};

use rustc_hash::FxHashMap;
use serde_json::{Value, json};

use crate::summary::tracks::{self, Track};
use crate::summary::{Event, File, FunctionId, Kind, Line, LocationIndex, Stack, Summary};

/// The viewer upgrades files of older versions as it loads them.
const PROCESSED_VERSION: u32 = 55;
const GECKO_VERSION: u32 = 24;
const CATEGORIES: [(&str, &str); 5] = [
    ("Other", "grey"),
    ("User", "yellow"),
    ("Kernel", "blue"),
    ("Callers unknown", "purple"),
    ("Waiting", "lightblue"),
];
const LIBRARY_RESOURCE: u32 = 1;

fn category(kind: Kind) -> usize {
    match kind {
        Kind::Group => 0,
        Kind::User => 1,
        Kind::Kernel => 2,
        Kind::Gap => 3,
        Kind::Wait => 4,
    }
}

fn milliseconds(nanoseconds: u64) -> f64 {
    nanoseconds as f64 / 1e6
}

pub(crate) fn write(summary: &Summary, out: &mut dyn Write) -> io::Result<()> {
    let tracks = tracks::tracks(summary);
    let busiest = tracks::busiest(&tracks);
    let interval = busiest.map_or(0, |index| interval(&tracks[index])).max(1);
    let meta = json!({
        "preprocessedProfileVersion": PROCESSED_VERSION,
        "version": GECKO_VERSION,
        "product": summary.name,
        "startTime": milliseconds(summary.date.unwrap_or(0)),
        "interval": milliseconds(interval),
        "categories": CATEGORIES.map(|(name, colour)| json!({ "name": name, "color": colour, "subcategories": ["Other"] })),
        "sampleUnits": { "eventDelay": "ms", "threadCPUDelta": "µs", "time": "ms" },
        "initialSelectedThreads": Vec::from_iter(busiest),
        // The names are inside, so the viewer must not ask a symbol server.
        "symbolicated": true,
        "processType": 0,
        "markerSchema": [],
        "usesOnlyOneStackType": true,
        "sourceCodeIsNotOnSearchfox": true,
    });
    let libraries: Value = summary.files.iter().map(library).collect();
    write!(out, r#"{{"meta":{meta},"libs":{libraries},"pages":[],"counters":[],"threads":["#)?;
    let mut process_names = FxHashMap::default();
    for (index, track) in tracks.iter().enumerate() {
        let process_name = *process_names.entry(track.thread.pid).or_insert(&track.thread.comm);
        write!(out, "{}{}", if index > 0 { "," } else { "" }, thread(summary, track, process_name, interval))?;
    }
    write!(out, "]}}")
}

fn library(file: &File) -> Value {
    // Breakpad reads the build id's first 16 bytes as a little-endian GUID, and appends an age of 0.
    const GUID_ORDER: [usize; 16] = [3, 2, 1, 0, 5, 4, 7, 6, 8, 9, 10, 11, 12, 13, 14, 15];
    let guid = GUID_ORDER.map(|byte| file.build_id.get(2 * byte..2 * byte + 2).unwrap_or("00")).concat();
    json!({
        "name": file.name(),
        "path": file.path,
        "debugName": file.name(),
        "debugPath": file.path,
        "breakpadId": guid.to_uppercase() + "0",
        "codeId": Some(&file.build_id).filter(|id| !id.is_empty()),
        "arch": null,
    })
}

/// The distinct rows of a table, in order of first use.
struct Table<Row> {
    rows: Vec<Row>,
    indexes: FxHashMap<Row, usize>,
}

impl<Row: Copy + Eq + Hash> Table<Row> {
    fn new() -> Self {
        Table { rows: Vec::new(), indexes: FxHashMap::default() }
    }

    fn index(&mut self, row: Row) -> usize {
        *self.indexes.entry(row).or_insert_with(|| {
            self.rows.push(row);
            self.rows.len() - 1
        })
    }

    fn column<Cell: Into<Value>>(&self, cell: impl FnMut(&Row) -> Cell) -> Value {
        self.rows.iter().map(cell).map(Into::into).collect::<Vec<Value>>().into()
    }

    fn column_of(&self, cell: impl Into<Value>) -> Value {
        vec![cell.into(); self.rows.len()].into()
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct FrameRow {
    line: Line,
    /// `None` for the frame that says what a thread waited in.
    location: Option<LocationIndex>,
    inline_depth: usize,
}

/// One thread's tables.
struct Tables<'a> {
    summary: &'a Summary,
    /// A stack is its caller's stack and a frame.
    stacks: Table<(Option<usize>, usize)>,
    frames: Table<FrameRow>,
}

impl Tables<'_> {
    fn add(&mut self, stack: &Stack) -> Option<usize> {
        let frames_at = |&location: &LocationIndex| {
            let lines = self.summary.location(location).lines.iter().enumerate();
            lines.map(move |(inline_depth, &line)| FrameRow { line, location: Some(location), inline_depth })
        };
        let wait = stack.wait().map(|function| FrameRow {
            line: Line { function, source: None },
            location: None,
            inline_depth: 0,
        });
        let frames = stack.locations().iter().flat_map(frames_at).chain(wait);
        frames.fold(None, |caller, frame| Some(self.stacks.index((caller, self.frames.index(frame)))))
    }

    /// From the start of the file in memory. The format has room for 32 bits, which leaves out the kernel.
    fn relative_address(&self, frame: &FrameRow) -> Option<u32> {
        let address = self.summary.location(frame.location?).address?;
        address.linked.map_or(address.offset_in_file, |linked| linked.wrapping_sub(address.base)).try_into().ok()
    }

    /// The function whose symbol covers a frame's address, and its relative address.
    fn native_symbol(&self, frame: &FrameRow) -> Option<(FunctionId, u32)> {
        let location = self.summary.location(frame.location?);
        let function = location.lines[0].function;
        let distance = location.address?.offset_in_file.checked_sub(self.summary.function(function).symbol.start?)?;
        Some((function, self.relative_address(frame)?.checked_sub(distance.try_into().ok()?)?))
    }

    fn into_json(self) -> Value {
        let Tables { summary, ref stacks, ref frames } = self;
        let (mut functions, mut symbols, mut files, mut strings) =
            (Table::new(), Table::new(), Table::new(), Table::new());
        // A function has one source file there, so lines of any other are left out.
        let mut source_files = FxHashMap::default();
        let mut line_number = |&FrameRow { line, .. }: &FrameRow| {
            let source = line.source?;
            (*source_files.entry(line.function).or_insert(source.file) == source.file).then_some(source.number)
        };
        let frame_table = json!({
            "length": frames.rows.len(),
            "func": frames.column(|frame| functions.index(frame.line.function)),
            "address": frames.column(|frame| self.relative_address(frame).map_or(-1, i64::from)),
            "nativeSymbol": frames.column(|frame| self.native_symbol(frame).map(|symbol| symbols.index(symbol))),
            "inlineDepth": frames.column(|frame| frame.inline_depth),
            "line": frames.column(&mut line_number),
            "column": frames.column_of(()),
            "category": frames.column(|frame| category(summary.function(frame.line.function).kind)),
            "subcategory": frames.column_of(0),
            "innerWindowID": frames.column_of(0),
        });
        let mut resource = |&id: &FunctionId| match summary.function(id) {
            function if function.kind.is_code() => files.index(function.file) as i64,
            _ => -1,
        };
        let function_table = json!({
            "length": functions.rows.len(),
            "name": functions.column(|&id| strings.index(summary.function(id).name.as_str())),
            "fileName": functions.column(|id| Some(strings.index(&summary.source_files[*source_files.get(id)?].path))),
            "resource": functions.column(&mut resource),
            "lineNumber": functions.column_of(()),
            "columnNumber": functions.column_of(()),
            "isJS": functions.column_of(false),
            "relevantForJS": functions.column_of(false),
        });
        json!({
            "stackTable": {
                "length": stacks.rows.len(),
                "prefix": stacks.column(|&(caller, _)| caller),
                "frame": stacks.column(|&(_, frame)| frame),
            },
            "frameTable": frame_table,
            "funcTable": function_table,
            "nativeSymbols": {
                "length": symbols.rows.len(),
                "name": symbols.column(|&(id, _)| strings.index(&summary.function(id).name)),
                "libIndex": symbols.column(|&(id, _)| summary.function(id).file),
                "address": symbols.column(|&(_, address)| address),
                "functionSize": symbols.column_of(()),
            },
            "resourceTable": {
                "length": files.rows.len(),
                "lib": files.column(|&file| file),
                "name": files.column(|&file| strings.index(summary.files[file].name())),
                "host": files.column_of(()),
                "type": files.column_of(LIBRARY_RESOURCE),
            },
            "stringArray": strings.rows,
        })
    }
}

fn thread(summary: &Summary, track: &Track, process_name: &str, interval: u64) -> Value {
    let mut tables = Tables { summary, stacks: Table::new(), frames: Table::new() };
    let (mut known_stacks, mut previous_time) = (FxHashMap::default(), summary.span.0);
    let (mut stacks, mut time_steps, mut weights, mut cpu_times) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    for sample in &track.samples {
        let stack = &summary.stacks[sample.stack];
        stacks.push(*known_stacks.entry(sample.stack).or_insert_with(|| tables.add(stack)));
        time_steps.push(milliseconds(sample.time.saturating_sub(previous_time)));
        previous_time = previous_time.max(sample.time);
        weights.push(weight(track.event, sample.period));
        // The viewer draws a thread's activity from its CPU time.
        let nanoseconds = if track.event.is_clock() { sample.period } else { interval };
        cpu_times.push(if stack.wait().is_some() { 0 } else { nanoseconds / 1000 });
    }
    let (pid, tid) = (track.thread.pid, track.thread.tid);
    let has_one_event = summary.sampled_events().count() == 1;
    let mut thread = json!({
        "name": track.name(summary),
        "pid": pid.to_string(),
        // Each track needs an id of its own.
        "tid": if has_one_event { tid.to_string() } else { format!("{tid}.{}", summary.stacks[track.samples[0].stack].event()) },
        // The viewer shows a main thread under its process's name, which would hide the event's.
        "isMainThread": pid == tid && has_one_event,
        "processName": process_name,
        "processType": "default",
        "processStartupTime": 0,
        "processShutdownTime": null,
        "registerTime": time_steps[0],
        "unregisterTime": null,
        "pausedRanges": [],
        "markers": { "length": 0, "category": [], "data": [], "name": [], "phase": [], "startTime": [], "endTime": [] },
        "samples": {
            "length": stacks.len(),
            "stack": stacks,
            "timeDeltas": time_steps,
            "weightType": "samples",
            "weight": weights,
            "threadCPUDelta": cpu_times,
        },
    });
    if let (Some(fields), Value::Object(tables)) = (thread.as_object_mut(), tables.into_json()) {
        fields.extend(tables);
    }
    thread
}

/// The usual time from one sample to the next, in nanoseconds.
fn interval(track: &Track) -> u64 {
    if track.event.is_clock() {
        return track.event.total.period / track.event.total.samples;
    }
    let mut gaps: Vec<u64> = track.samples.windows(2).map(|pair| pair[1].time.saturating_sub(pair[0].time)).collect();
    gaps.sort_unstable();
    gaps.get(gaps.len() / 2).copied().unwrap_or(1_000_000)
}

/// 1 where all periods are equal. Otherwise the period, scaled down if the event's longest needs more than 31 bits.
fn weight(event: &Event, period: u64) -> i32 {
    if !event.periods_vary() {
        return 1;
    }
    (period / (event.longest_period / i32::MAX as u64 + 1)) as i32
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::summary::Detail;
    use crate::summary::example::{Example, text};

    fn weights(periods: &[u64]) -> serde_json::Value {
        let mut example = Example::new(Detail { threads: true, timeline: true, locations: true, ..Detail::default() });
        for &period in periods {
            example.period(period).add("main", 1);
        }
        let profile: serde_json::Value = text(|out| write(&example.finish(), out)).parse().unwrap();
        profile["threads"][0]["samples"]["weight"].clone()
    }

    #[test]
    fn weights_follow_the_period() {
        assert_eq!(weights(&[500, 500]), serde_json::json!([1, 1]));
        assert_eq!(weights(&[1, 500]), serde_json::json!([1, 500]));
        assert_eq!(weights(&[3_000_000_000, 1_000_000_000]), serde_json::json!([1_500_000_000, 500_000_000]));
    }
}
