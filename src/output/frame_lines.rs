//! The text of `script`'s frames. Each function's name and each file's are formatted once.

use std::io::Write;
use std::ops::Range;

use rustc_hash::FxHashMap;

use super::digits::hexadecimal;
use crate::profile::{FrameNames, Naming, StackFrame};

/// Which of a frame's columns are printed.
#[derive(Clone, Copy)]
pub(super) struct Columns {
    pub(super) address: bool,
    pub(super) symbol: bool,
    pub(super) offset_in_symbol: bool,
    pub(super) file: bool,
    pub(super) offset_in_file: bool,
    pub(super) source: bool,
}

/// What follows an address. The texts are indexes, and the offset stands between them.
#[derive(Clone, Copy)]
struct Line {
    name: u32,
    rest: u32,
    offset: u64,
}

impl Line {
    const NO_OFFSET: u64 = u64::MAX;
}

pub(super) struct FrameLines {
    columns: Columns,
    /// All texts, back to back, so that few pages hold them.
    text: Vec<u8>,
    texts: Vec<Range<usize>>,
    text_indexes: FxHashMap<String, u32>,
    /// By location.
    lines: Vec<Line>,
    /// By location, the functions that were inlined there.
    inlined: FxHashMap<u32, Box<[Line]>>,
}

impl FrameLines {
    pub(super) fn new(columns: Columns) -> Self {
        let (text, texts, text_indexes, lines, inlined) = Default::default();
        Self { columns, text, texts, text_indexes, lines, inlined }
    }

    /// A frame of a stack: a line for each inlined function, and then its own.
    #[inline(always)]
    pub(super) fn print_in_stack(&self, frame: &StackFrame, explain: bool, out: &mut Vec<u8>) {
        let own = self.lines[frame.location.0 as usize];
        let inlined = if self.inlined.is_empty() { None } else { self.inlined.get(&frame.location.0) };
        for &line in inlined.into_iter().flatten().chain([&own]) {
            out.push(b'\t');
            self.print(line, frame, explain, out);
            out.push(b'\n');
        }
    }

    /// The end of the line of a sample that is shown without its stack.
    pub(super) fn print_alone(&self, frame: &StackFrame, explain: bool, out: &mut Vec<u8>) {
        let line = self.lines[frame.location.0 as usize];
        out.push(b' ');
        self.print(line, frame, explain, out);
    }

    #[inline(always)]
    fn print(&self, line: Line, frame: &StackFrame, explain: bool, out: &mut Vec<u8>) {
        if self.columns.address {
            out.extend_from_slice(&hexadecimal(frame.address));
        }
        out.extend_from_slice(self.text(line.name));
        if line.offset != Line::NO_OFFSET {
            // A copy of fixed length is quicker, so the digits go to the left and what follows them is cut off.
            let blanks = (line.offset | 1).leading_zeros() / 4;
            out.extend_from_slice(b"+0x");
            out.extend_from_slice(&(u128::from_be_bytes(hexadecimal(line.offset)) << (8 * blanks)).to_be_bytes());
            out.truncate(out.len() - blanks as usize);
        }
        out.extend_from_slice(self.text(line.rest));
        if explain {
            let _ = write!(out, " <{}>", frame.origin.name());
        }
    }

    pub(super) fn learn(&mut self, location: u32, naming: Naming<'_>) {
        let line = match naming {
            Naming::Own(description) => self.describe(location, &description.names),
            Naming::Shared { earlier, offset_in_symbol } => {
                Line { offset: self.shown(Some(offset_in_symbol)), ..self.lines[earlier.0 as usize] }
            }
        };
        self.lines.resize(self.lines.len().max(location as usize + 1), line);
        self.lines[location as usize] = line;
    }

    fn shown(&self, offset: Option<u64>) -> u64 {
        offset.filter(|_| self.columns.symbol && self.columns.offset_in_symbol).unwrap_or(Line::NO_OFFSET)
    }

    fn describe(&mut self, location: u32, names: &FrameNames) -> Line {
        let columns = self.columns;
        let mut line = |name: Option<&str>, file: String, source: Option<&str>| {
            let name = if columns.symbol { format!(" {}", name.unwrap_or("[unknown]")) } else { String::new() };
            let has_source = columns.source && !names.is_missing;
            // As in perf, the source line is a line of its own below the address.
            let gap = if columns.address { "\n  " } else { " " };
            let rest = if has_source { format!("{file}{gap}{}", source.unwrap_or("??:0")) } else { file };
            Line { name: self.intern(name), rest: self.intern(rest), offset: self.shown(names.offset_in_symbol) }
        };
        let file = match columns {
            Columns { offset_in_file: true, .. } if names.object.is_some() => {
                format!(" ({}+{:#x})", names.file, names.offset_in_file)
            }
            Columns { file: false, offset_in_file: false, .. } => String::new(),
            _ => format!(" ({})", names.file),
        };
        let own = line(names.symbol.as_ref().map(|symbol| symbol.readable()).as_deref(), file, names.source.as_deref());
        if !names.inlined.is_empty() {
            let inlined =
                names.inlined.iter().map(|it| line(Some(&it.name), " (inlined)".into(), it.source.as_deref()));
            let inlined = inlined.collect();
            self.inlined.insert(location, inlined);
        }
        own
    }

    #[inline(always)]
    fn text(&self, index: u32) -> &[u8] {
        &self.text[self.texts[index as usize].clone()]
    }

    fn intern(&mut self, text: String) -> u32 {
        *self.text_indexes.entry(text).or_insert_with_key(|text| {
            self.texts.push(self.text.len()..self.text.len() + text.len());
            self.text.extend_from_slice(text.as_bytes());
            self.texts.len() as u32 - 1
        })
    }
}
