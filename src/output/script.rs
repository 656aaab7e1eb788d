//! The text of `perf script`, as perf 6.12 lays it out.

use std::io::Write;
use std::str::FromStr;

use rustc_hash::FxHashMap;

use super::digits::{decimal, hexadecimal};
use super::frame_lines::Columns;
use super::script_batch::{BatchWriter, ScriptBatch};
use crate::Target;
use crate::perf::consts::*;
use crate::perf::{Event, Header};
use crate::profile::{Machine, Sample, SeenLocations};
use crate::task::CommId;
use crate::text::printable;

/// Past this many threads, their columns are formatted afresh.
const REMEMBERED_THREADS: usize = 1024;

/// A set of the columns that `-F` names.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Fields(u16);

impl Fields {
    const NAMES: [&str; 16] = [
        "comm", "pid", "tid", "cpu", "time", "period", "event", "addr", "ip", "sym", "symoff", "dso", "dsoff",
        "srcline", "uregs", "trace",
    ];
    const COMM: u16 = 1 << 0;
    const PID: u16 = 1 << 1;
    const TID: u16 = 1 << 2;
    const CPU: u16 = 1 << 3;
    const TIME: u16 = 1 << 4;
    const PERIOD: u16 = 1 << 5;
    const EVENT: u16 = 1 << 6;
    const ADDR: u16 = 1 << 7;
    const IP: u16 = 1 << 8;
    const SYM: u16 = 1 << 9;
    const SYMOFF: u16 = 1 << 10;
    const DSO: u16 = 1 << 11;
    const DSOFF: u16 = 1 << 12;
    const SRCLINE: u16 = 1 << 13;
    const UREGS: u16 = 1 << 14;
    /// A tracepoint's fields, or whether a thread ran or waited.
    const TRACE: u16 = 1 << 15;
    /// What can be printed of a frame, besides its address.
    const NAMES_OF_FRAME: u16 = Self::SYM | Self::DSO | Self::DSOFF | Self::SRCLINE;

    /// Fields that need something in the samples, and the option of `perf record` that puts it there.
    const RECORDED: [(u16, u64, &str); 4] = [
        (Self::CPU, PERF_SAMPLE_CPU, "--sample-cpu"),
        (Self::TIME, PERF_SAMPLE_TIME, "-T"),
        (Self::ADDR, PERF_SAMPLE_ADDR, "-d"),
        (Self::UREGS, PERF_SAMPLE_REGS_USER, "--call-graph dwarf or --user-regs"),
    ];

    fn has(self, fields: u16) -> bool {
        self.0 & fields != 0
    }
}

/// The value of `-F`: a list of fields, or changes to the default such as `+pid,-period`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Selection {
    replaces: bool,
    added: Fields,
    removed: Fields,
}

impl FromStr for Selection {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut selection = Self::default();
        for word in text.split(',').map(str::trim) {
            let name = word.strip_prefix(['+', '-']).unwrap_or(word);
            let Some(index) = Fields::NAMES.iter().position(|known| *known == name) else {
                return Err(format!("the field `{name}` isn't supported. These are: {}", Fields::NAMES.join(",")));
            };
            let set = if word.starts_with('-') { &mut selection.removed } else { &mut selection.added };
            set.0 |= 1 << index;
            selection.replaces |= name == word;
        }
        Ok(selection)
    }
}

impl Selection {
    /// The effect of giving both, one after the other.
    pub(crate) fn then(self, next: Self) -> Self {
        let (added, removed) = (self.added.0 | next.added.0, self.removed.0 & !next.added.0 | next.removed.0);
        if next.replaces {
            next
        } else {
            Self { replaces: self.replaces, added: Fields(added), removed: Fields(removed) }
        }
    }

    pub(crate) fn wants_source_lines(self) -> bool {
        Fields(self.added.0 & !self.removed.0).has(Fields::SRCLINE)
    }

    /// Names a field that was asked for and that no event recorded.
    pub(crate) fn check(self, events: &[Event]) -> Result<(), String> {
        for (column, recorded, option) in Fields::RECORDED {
            if self.added.has(column) && !events.iter().any(|event| event.has(recorded)) {
                let name = Fields::NAMES[column.trailing_zeros() as usize];
                return Err(format!("the samples don't hold the field `{name}`. Record with {option}"));
            }
        }
        Ok(())
    }

    /// `-F -ip` hides the frames, as in perf. A list that names `sym` or `srcline` shows them without their addresses.
    fn shows_frames(self, fields: Fields) -> bool {
        fields.has(Fields::IP) || Fields(self.added.0 & fields.0).has(Fields::NAMES_OF_FRAME)
    }

    fn for_event(self, event: &Event) -> Fields {
        let frame = Fields::IP | Fields::SYM | Fields::SYMOFF | Fields::DSO;
        let header = Fields::COMM | Fields::TID | Fields::CPU | Fields::TIME | Fields::EVENT | Fields::TRACE;
        let default = match (self.replaces, event.is_tracepoint()) {
            (true, _) => 0,
            (false, true) => header | if event.has_stacks() { frame } else { 0 },
            (false, false) => header | Fields::PERIOD | frame,
        };
        let absent = Fields::RECORDED.iter().filter(|&&(_, recorded, _)| !event.has(recorded));
        Fields(absent.fold((default | self.added.0) & !self.removed.0, |fields, (column, ..)| fields & !column))
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Layout {
    pub(crate) fields: Selection,
    pub(crate) nanoseconds: bool,
    pub(crate) explain: bool,
    pub(crate) hide_stacks: bool,
    pub(crate) max_stack: Option<usize>,
}

/// What all samples of one event share.
struct EventText {
    fields: Fields,
    shows_frames: bool,
    has_stacks: bool,
    name: Vec<u8>,
}

/// The event, the process, the thread and its name.
type ThreadKey = (usize, u32, u32, CommId);

/// Turns samples into batches of their text.
pub(crate) struct Printer {
    layout: Layout,
    target: Option<Target>,
    events: Vec<EventText>,
    /// The columns up to the thread's number.
    threads: FxHashMap<ThreadKey, Vec<u8>>,
    seen: SeenLocations,
}

impl Printer {
    /// It comes with what makes text of its batches.
    pub(crate) fn new(layout: Layout, header: &Header) -> (Self, BatchWriter) {
        // A frame's fields are the same for all events that print one.
        let fields = layout.fields.for_event(&Event::default());
        let columns = Columns {
            address: fields.has(Fields::IP),
            symbol: fields.has(Fields::SYM),
            offset_in_symbol: fields.has(Fields::SYMOFF),
            file: fields.has(Fields::DSO),
            offset_in_file: fields.has(Fields::DSOFF),
            source: fields.has(Fields::SRCLINE),
        };
        let seen = SeenLocations::new(false);
        let (target, (events, threads)) = (header.target(), Default::default());
        (Self { layout, target, events, threads, seen }, BatchWriter::new(columns, layout.explain, layout.nanoseconds))
    }

    pub(crate) fn print(&mut self, sample: &Sample, machine: &mut Machine, batch: &mut ScriptBatch) {
        if sample.event >= self.events.len() {
            self.describe_events(sample.header);
        }
        self.print_columns(sample, machine, batch);
        let EventText { fields, shows_frames, has_stacks, .. } = self.events[sample.event];
        let most = if has_stacks { self.layout.max_stack.unwrap_or(usize::MAX) } else { shows_frames.into() };
        let shown = &sample.frames[..sample.frames.len().min(most)];
        shown.iter().for_each(|frame| self.seen.note(frame, machine, &mut batch.new_locations));
        batch.add_frames(shown, has_stacks);
        let out = &mut batch.text;
        if has_stacks && self.layout.explain {
            let _ = writeln!(out, "\tstop: {} ({})", sample.stop.name(), sample.stop.describe());
        }
        if fields.has(Fields::UREGS) {
            self.print_registers(sample, out);
        }
        out.push(b'\n');
    }

    fn describe_events(&mut self, header: &Header) {
        let names = header.events.iter().map(|event| printable(&event.name));
        let width = names.clone().map(|name| name.chars().count()).max().unwrap_or(0);
        let describe = |(event, name)| {
            let fields = self.layout.fields.for_event(event);
            let shows_frames = self.layout.fields.shows_frames(fields);
            let has_stacks = event.has_stacks() && shows_frames && !self.layout.hide_stacks;
            EventText { fields, shows_frames, has_stacks, name: format!("{name:>width$}: ").into_bytes() }
        };
        self.events = header.events.iter().zip(names).map(describe).collect();
    }

    fn print_columns(&mut self, sample: &Sample, machine: &mut Machine, batch: &mut ScriptBatch) {
        let EventText { fields, has_stacks, ref name, .. } = self.events[sample.event];
        let out = &mut batch.text;
        if self.threads.len() > REMEMBERED_THREADS {
            self.threads.clear();
        }
        let text = self.threads.entry((sample.event, sample.pid, sample.tid, sample.comm)).or_insert_with(|| {
            let mut text = Vec::new();
            if fields.has(Fields::COMM) {
                let _ = write!(text, "{:>1$} ", line_start(machine.comm(sample.comm)), if has_stacks { 0 } else { 16 });
            }
            let (pid, tid) = (sample.pid.cast_signed(), sample.tid.cast_signed());
            let _ = match (fields.has(Fields::PID), fields.has(Fields::TID)) {
                (true, true) => write!(text, "{pid:7}/{tid:<7} "),
                (true, false) => write!(text, "{pid:7} "),
                (false, true) => write!(text, "{tid:7} "),
                (false, false) => Ok(()),
            };
            text
        });
        out.extend_from_slice(text);
        if let Some(cpu) = sample.cpu.filter(|_| fields.has(Fields::CPU)) {
            out.push(b'[');
            if cpu == u32::MAX {
                out.extend(b"-01")
            } else {
                decimal(out, cpu.into(), 3, b'0')
            }
            out.extend(b"] ");
        }
        let time = sample.time.filter(|_| fields.has(Fields::TIME));
        batch.add_time_and_period(time, fields.has(Fields::PERIOD).then_some(sample.period));
        let out = &mut batch.text;
        if fields.has(Fields::EVENT) {
            out.extend_from_slice(name);
        }
        if fields.has(Fields::TRACE) {
            print_trace(sample, machine, out);
        }
        if let Some(address) = sample.record.address.filter(|_| fields.has(Fields::ADDR)) {
            out.extend(hexadecimal(address));
        }
    }

    fn print_registers(&self, sample: &Sample, out: &mut Vec<u8>) {
        if sample.record.abi == 0 {
            return;
        }
        let _ = write!(out, " ABI:{} ", sample.record.abi);
        let names = self.target.map_or(&[][..], Target::register_names);
        for (index, value) in sample.record.register_values(sample.recorded_event, sample.header.order) {
            let _ = match names.get(index as usize) {
                Some(name) => write!(out, "{name:>5}:{value:#x} "),
                None => write!(out, "{:>5}:{value:#x} ", format!("r{index}")),
            };
        }
    }
}

#[inline]
fn print_trace(sample: &Sample, machine: &mut Machine, out: &mut Vec<u8>) {
    match sample.wait.map(|wait| machine.wait_reason(wait)) {
        Some(reason) if reason.is_empty() => out.extend(b"waiting"),
        Some(reason) => _ = write!(out, "waiting: {reason}"),
        None if sample.recorded_event.is_wall_clock() => out.extend(b"running"),
        None if sample.recorded_event.is_tracepoint() => {
            out.extend(machine.tracepoint_text(sample).unwrap_or_default().bytes())
        }
        None => {}
    }
}

/// Parsers take a line that starts with a blank for a frame, and one that starts with `#` for a comment.
fn line_start(comm: String) -> String {
    match comm.as_bytes().first() {
        None => "[unnamed]".into(),
        Some(first @ (b' ' | b'#')) => format!("\\x{first:02x}{}", &comm[1..]),
        Some(_) => comm,
    }
}
