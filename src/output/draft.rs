//! `script`'s text with gaps for the frames, which another thread may fill in.

use std::io::{self, Write};

use super::frame_lines::{Columns, FrameLines};
use crate::profile::{FrameNames, Introductions, Parcel, StackFrame};

/// What a pipe holds.
const BUFFER_SIZE: usize = 64 << 10;

#[derive(Default)]
pub(crate) struct Draft {
    pub(super) text: Vec<u8>,
    pub(super) introductions: Introductions<FrameNames>,
    gaps: Vec<Gap>,
    frames: Vec<StackFrame>,
}

/// Where a sample's frames go in the text, and where they end in the list.
struct Gap {
    position: usize,
    frames_end: usize,
    is_stack: bool,
}

impl Draft {
    /// The frames of a stack get a line each. Otherwise they go on the sample's line.
    #[inline]
    pub(super) fn add_frames(&mut self, frames: &[StackFrame], is_stack: bool) {
        self.frames.extend_from_slice(frames);
        self.gaps.push(Gap { position: self.text.len(), frames_end: self.frames.len(), is_stack });
    }
}

impl Parcel for Draft {
    fn size(&self) -> usize {
        self.text.len() + self.introductions.size() + size_of_val(&self.gaps[..]) + size_of_val(&self.frames[..])
    }

    fn clear(&mut self) {
        self.text.clear();
        self.introductions.clear();
        self.gaps.clear();
        self.frames.clear();
    }
}

pub(crate) struct Finisher {
    lines: FrameLines,
    explain: bool,
    buffer: Vec<u8>,
}

impl Finisher {
    pub(super) fn new(columns: Columns, explain: bool) -> Self {
        Self { lines: FrameLines::new(columns), explain, buffer: Vec::with_capacity(2 * BUFFER_SIZE) }
    }

    /// Drafts must come in the order in which they were made.
    pub(crate) fn write(&mut self, draft: &Draft, out: &mut dyn Write) -> io::Result<()> {
        let Self { lines, explain, buffer } = self;
        lines.learn(&draft.introductions);
        buffer.clear();
        let (mut position, mut first) = (0, 0);
        for gap in &draft.gaps {
            buffer.extend_from_slice(&draft.text[position..gap.position]);
            let frames = draft.frames[first..gap.frames_end].iter();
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
        buffer.extend_from_slice(&draft.text[position..]);
        out.write_all(buffer)
    }
}
