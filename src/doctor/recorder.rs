//! Which tool made a recording, so that a remedy speaks of that tool's flags.

use crate::perf::{Event, Header};

/// The most that fits into a record.
pub(super) const MAX_STACK_BYTES: u32 = 65528;

/// Each with the bytes of stack that it was told to copy, if that is known.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Recorder {
    Perf { stack_bytes: Option<u32> },
    Fpwalk { stack_bytes: Option<u32> },
}

impl Recorder {
    pub(super) fn of(header: &Header, event: &Event) -> Self {
        match header.stored {
            None => Recorder::Perf { stack_bytes: Some(event.sample_stack_user).filter(|&bytes| bytes > 0) },
            Some(_) => Self::of_stored(&header.command_line()),
        }
    }

    /// `inject` stores finished chains too, and keeps perf's command line.
    fn of_stored(command_line: &[String]) -> Self {
        let mut flags = command_line.iter().take_while(|word| *word != "--");
        let stack_bytes = flags.find_map(|word| word.split_once("dwarf,")?.1.parse().ok());
        let program = command_line.first().and_then(|path| path.rsplit('/').next());
        match program {
            Some(name) if !name.contains("perf") => Recorder::Fpwalk { stack_bytes },
            _ => Recorder::Perf { stack_bytes },
        }
    }

    pub(super) fn stack_bytes(self) -> Option<u32> {
        let (Recorder::Perf { stack_bytes } | Recorder::Fpwalk { stack_bytes }) = self;
        stack_bytes
    }

    /// The advice to copy more of each stack. `None` if the kernel can copy no more.
    pub(super) fn larger_copy(self) -> Option<String> {
        const GROWTH: u32 = 4;
        let larger =
            self.stack_bytes().map_or(MAX_STACK_BYTES, |bytes| bytes.saturating_mul(GROWTH).min(MAX_STACK_BYTES));
        (Some(larger) > self.stack_bytes()).then(|| format!("record again with `--call-graph dwarf,{larger}`"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_command_line_tells_the_recorder_and_its_size() {
        let of = |line: &str| Recorder::of_stored(&line.split(' ').map(String::from).collect::<Vec<_>>());
        assert_eq!(of("/tmp/perf/fpwalk record -- app dwarf,8"), Recorder::Fpwalk { stack_bytes: None });
        assert_eq!(of("/usr/bin/perf record --call-graph=dwarf,512 app"), Recorder::Perf { stack_bytes: Some(512) });
        assert_eq!(
            of("fpwalk record --call-graph dwarf,512").larger_copy().unwrap(),
            "record again with `--call-graph dwarf,2048`"
        );
        assert_eq!(of("fpwalk record --call-graph dwarf,65528").larger_copy(), None);
    }
}
