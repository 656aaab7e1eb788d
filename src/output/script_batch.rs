//! `script`'s text with gaps for the frames, which another thread may fill in.

use std::io::{self, Write};

use super::frame_lines::{Columns, FrameLines};
use crate::profile::{FrameNames, NewLocations, SampleBatch, StackFrame};

/// What a pipe holds.
const BUFFER_SIZE: usize = 64 << 10;

#[derive(Default)]
pub(crate) struct ScriptBatch {
    pub(super) text: Vec<u8>,
    pub(super) new_locations: NewLocations<FrameNames>,
    gaps: Vec<Gap>,
    frames: Vec<StackFrame>,
}

/// Where a sample's frames go in the text, and where they end in the list.
struct Gap {
    position: usize,
    frames_end: usize,
    is_stack: bool,
}

impl ScriptBatch {
    /// The frames of a stack get a line each. Otherwise they go on the sample's line.
    #[inline]
    pub(super) fn add_frames(&mut self, frames: &[StackFrame], is_stack: bool) {
        self.frames.extend_from_slice(frames);
        self.gaps.push(Gap { position: self.text.len(), frames_end: self.frames.len(), is_stack });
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
    lines: FrameLines,
    explain: bool,
    buffer: Vec<u8>,
}

impl BatchWriter {
    pub(super) fn new(columns: Columns, explain: bool) -> Self {
        Self { lines: FrameLines::new(columns), explain, buffer: Vec::with_capacity(2 * BUFFER_SIZE) }
    }

    /// Batches must come in the order in which they were made.
    pub(crate) fn write(&mut self, batch: &ScriptBatch, out: &mut dyn Write) -> io::Result<()> {
        let Self { lines, explain, buffer } = self;
        lines.learn(&batch.new_locations);
        buffer.clear();
        let (mut position, mut first) = (0, 0);
        for gap in &batch.gaps {
            buffer.extend_from_slice(&batch.text[position..gap.position]);
            let frames = batch.frames[first..gap.frames_end].iter();
            if gap.is_stack {
                buffer.push(b'\n');
                frames.for_each(|frame| lines.print_in_stack(frame, *explain, buffer));
            } else {
                frames.for_each(|frame| lines.print_alone(frame, *explain, buffer));
            }
            (position, first) = (gap.position, gap.frames_end);
            if buffer.len() >= BUFFER_SIZE {
                out.write_all(buffer)?;
                buffer.clear();
            }
        }
        buffer.extend_from_slice(&batch.text[position..]);
        out.write_all(buffer)
    }
}
