//! Folded stacks: `root;caller;leaf COUNT`, one line for each distinct stack, sorted.

use std::borrow::Cow;
use std::io::{self, Write};

use crate::summary::labels::{Labels, Paths, Root};
use crate::summary::{Event, Kind, Stack, Summary, Weight};

/// Text that is written in pieces of this size is not copied into the output's buffer again.
const PIECE_SIZE: usize = 64 << 10;

/// What the number at the end of a line counts.
#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Unit {
    /// The number of samples
    Samples,
    /// The sum of their periods
    Period,
}

impl Unit {
    /// Samples are easier to read, and give the same shares as long as all have one period.
    pub(crate) fn suiting(event: &Event) -> Self {
        if event.periods_vary() { Unit::Period } else { Unit::Samples }
    }
}

pub(crate) fn write(summary: &Summary, event: usize, root: Root, unit: Unit, out: &mut dyn Write) -> io::Result<()> {
    let mut labels = Labels::default();
    let paths = Paths::by_name(summary, root, &mut labels);
    let fields: Vec<_> = labels.all().iter().map(|label| field(&label.full_text, label.kind)).collect();

    // Stacks are sorted and merged by the alphabetical ranks of their fields, not by text.
    let mut order: Vec<_> = fields.iter().map(Cow::as_ref).zip(0..).collect();
    order.sort_unstable_by_key(|&(field, _)| field);
    let (mut sorted, mut ranks) = (Vec::new(), vec![0; fields.len()]);
    for equal in order.chunk_by(|a, b| a.0 == b.0) {
        equal.iter().for_each(|&(_, label)| ranks[label] = sorted.len() as u32);
        sorted.push(equal[0].0);
    }
    let mut all_ranks = Vec::with_capacity(summary.stacks_of(event).map(|stack| stack.frames().len() + 1).sum());
    let ranked = |stack: &Stack| {
        let start = all_ranks.len();
        all_ranks.extend(paths.of(stack).map(|label| ranks[label as usize]));
        (start..all_ranks.len(), stack.weight)
    };
    let lines: Vec<_> = summary.stacks_of(event).map(ranked).collect();
    let mut lines: Vec<_> = lines.into_iter().map(|(range, weight)| (&all_ranks[range], weight)).collect();
    lines.sort_unstable_by_key(|line| line.0);

    let mut text = Vec::new();
    for equal in lines.chunk_by(|a, b| a.0 == b.0) {
        let mut weight = Weight::default();
        equal.iter().for_each(|line| weight += line.1);
        for &rank in equal[0].0 {
            text.extend_from_slice(sorted[rank as usize].as_bytes());
            text.push(b';');
        }
        text.pop();
        writeln!(text, " {}", if unit == Unit::Samples { weight.samples } else { weight.period })?;
        if text.len() >= PIECE_SIZE {
            out.write_all(&text)?;
            text.clear();
        }
    }
    out.write_all(&text)
}

/// The format has no escapes. These substitutions are those of the usual collapsers, so that their lines match ours.
fn field(text: &str, kind: Kind) -> Cow<'_, str> {
    let text = if text.contains(';') { text.replace(';', ":").into() } else { Cow::from(text) };
    if kind == Kind::Group { text.replace(' ', "_").into() } else { text }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::summary::Detail;
    use crate::summary::example::{Example, summary, text};

    fn folded(summary: &Summary, root: Root) -> String {
        text(|out| write(summary, 0, root, Unit::suiting(&summary.events[0]), out))
    }

    #[test]
    fn incomplete_stacks_share_a_root() {
        let summary = summary(&[("main b", 2), ("... b", 1), ("main a", 3)]);
        assert_eq!(folded(&summary, Root::Comm), "[incomplete];app;b 1\napp;main;a 3\napp;main;b 2\n");
        assert_eq!(folded(&summary, Root::Tid), "[incomplete];app-7/7;b 1\napp-7/7;main;a 3\napp-7/7;main;b 2\n");
    }

    #[test]
    fn names_that_become_equal_share_a_line() {
        assert_eq!(folded(&summary(&[("a;b", 2), ("a:b", 1)]), Root::None), "a:b 3\n");
    }

    #[test]
    fn weights_follow_the_period() {
        let mut example = Example::new(Detail::default());
        example.period(10).add("a", 3).period(500).add("b", 1);
        assert_eq!(folded(&example.finish(), Root::None), "a 30\nb 500\n");
    }
}
