//! `script`'s text with gaps for the times and the frames, which another thread may fill in.

use std::io::{self, Write};

use super::digits::decimal;
use super::frame_lines::{Columns, FrameLines};
use crate::profile::{Namer, NewLocations, SampleBatch, StackFrame};

/// What a pipe holds.
const BUFFER_SIZE: usize = 64 << 10;

#[derive(Default)]
pub(crate) struct ScriptBatch {
    pub(super) text: Vec<u8>,
    pub(super) new_locations: NewLocations,
    /// Each with its position in the text.
    gaps: Vec<(usize, Gap)>,
    frames: Vec<StackFrame>,
}

enum Gap {
    Time(u64),
    Period(u64),
    /// So many of the batch's frames, each on a line of its own.
    Stack(usize),
    /// The same on the sample's line.
    Frames(usize),
}

impl ScriptBatch {
    #[inline]
    pub(super) fn add_time_and_period(&mut self, time: Option<u64>, period: Option<u64>) {
        self.gaps.extend(time.map(|time| (self.text.len(), Gap::Time(time))));
        self.gaps.extend(period.map(|period| (self.text.len(), Gap::Period(period))));
    }

    #[inline]
    pub(super) fn add_frames(&mut self, frames: &[StackFrame], is_stack: bool) {
        self.frames.extend_from_slice(frames);
        self.gaps.push((self.text.len(), if is_stack { Gap::Stack(frames.len()) } else { Gap::Frames(frames.len()) }));
    }
}

impl SampleBatch for ScriptBatch {
    fn size(&self) -> usize {
        self.text.len() + self.new_locations.size() + size_of_val(&self.gaps[..]) + size_of_val(&self.frames[..])
    }

    fn clear(&mut self) {
        self.text.clear();
        self.new_locations.clear();
        self.gaps.clear();
        self.frames.clear();
    }
}

pub(crate) struct BatchWriter {
    namer: Namer,
    lines: FrameLines,
    explain: bool,
    nanoseconds: bool,
    buffer: Vec<u8>,
}

impl BatchWriter {
    pub(super) fn new(columns: Columns, explain: bool, nanoseconds: bool) -> Self {
        let (namer, lines) = (Namer::new(!columns.offset_in_file), FrameLines::new(columns));
        Self { namer, lines, explain, nanoseconds, buffer: Vec::with_capacity(2 * BUFFER_SIZE) }
    }

    /// Batches must come in the order in which they were made.
    pub(crate) fn write(&mut self, batch: &ScriptBatch, out: &mut dyn Write) -> io::Result<()> {
        let Self { namer, lines, explain, nanoseconds, buffer } = self;
        namer.name(&batch.new_locations, |location, naming| lines.learn(location.0, naming));
        buffer.clear();
        let (mut position, mut frames) = (0, batch.frames.iter());
        for &(next, ref gap) in &batch.gaps {
            buffer.extend_from_slice(&batch.text[position..next]);
            position = next;
            match *gap {
                Gap::Time(time) => print_time(time, *nanoseconds, buffer),
                Gap::Period(period) => {
                    decimal(buffer, period, 10, b' ');
                    buffer.push(b' ');
                }
                Gap::Stack(depth) => {
                    buffer.push(b'\n');
                    frames.by_ref().take(depth).for_each(|frame| lines.print_in_stack(frame, *explain, buffer));
                }
                Gap::Frames(count) => {
                    frames.by_ref().take(count).for_each(|frame| lines.print_alone(frame, *explain, buffer));
                }
            }
            if buffer.len() >= BUFFER_SIZE {
                out.write_all(buffer)?;
                buffer.clear();
            }
        }
        buffer.extend_from_slice(&batch.text[position..]);
        out.write_all(buffer)
    }
}

fn print_time(time: u64, in_nanoseconds: bool, out: &mut Vec<u8>) {
    let (seconds, nanoseconds) = (time / 1_000_000_000, time % 1_000_000_000);
    decimal(out, seconds, 5, b' ');
    out.push(b'.');
    if in_nanoseconds {
        decimal(out, nanoseconds, 9, b'0')
    } else {
        decimal(out, nanoseconds / 1000, 6, b'0')
    }
    out.extend(b": ");
}
