//! One screen of `top`: the functions, and below them the callers of the selected one.

use std::cmp::Reverse;

use super::report::{Branches, heaviest_first};
use crate::summary::labels::{Labels, Paths, Root};
use crate::summary::live::Snapshot;
use crate::summary::neighbours::Neighbours;
use crate::summary::quality::share;
use crate::summary::shorten::cut;
use crate::summary::table::{self, Key};
use crate::summary::tree::Line;
use crate::summary::{FunctionId, Weight};
use crate::text::counted;

const FILE_WIDTH: usize = 18;
/// The columns before a function's name: two percentages and its file.
const TABLE_MARGIN: usize = 8 + 8 + 2 + FILE_WIDTH + 2;
const CALLER_DEPTH: usize = 8;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Look {
    Plain,
    Heading,
    Selected,
}

pub(crate) type ScreenLine = (Look, String);

pub(crate) struct Row {
    pub(crate) function: FunctionId,
    own: Weight,
    total: Weight,
}

/// The functions of a snapshot, the heaviest first.
pub(crate) fn ranked(snapshot: &Snapshot, by_total: bool) -> Vec<Row> {
    let rows = table::rows(&snapshot.summary, snapshot.event, &[Key::Symbol]).into_iter();
    let mut rows: Vec<_> = rows.map(|row| Row { function: row.function, own: row.own, total: row.total }).collect();
    rows.sort_by_key(|row| (Reverse(if by_total { (row.total, row.own) } else { (row.own, row.total) }), row.function));
    rows
}

pub(crate) struct Screen<'a> {
    pub(crate) snapshot: &'a Snapshot,
    pub(crate) rows: &'a [Row],
    /// An index into `rows`.
    pub(crate) selected: usize,
    /// Such as `in the last 10 s`.
    pub(crate) period: &'a str,
    pub(crate) width: usize,
    pub(crate) height: usize,
}

impl Screen<'_> {
    /// At most `height` lines, of at most `width` characters.
    pub(crate) fn lines(&self) -> Vec<ScreenLine> {
        let mut lines = vec![(Look::Heading, self.title())];
        lines.extend(self.snapshot.status.warnings.first().map(|warning| (Look::Plain, format!("warning: {warning}"))));
        if let Some(selected) = self.rows.get(self.selected) {
            // Two headings and a blank line take room too.
            let room = self.height.saturating_sub(lines.len() + 3);
            let table_height = self.rows.len().min((room * 3).div_ceil(5)).max(1);
            self.table(table_height, &mut lines);
            lines.push((Look::Plain, String::new()));
            self.callers(selected.function, room.saturating_sub(table_height), &mut lines);
        }
        lines.truncate(self.height);
        lines.into_iter().map(|(look, text)| (look, text.chars().take(self.width).collect())).collect()
    }

    fn title(&self) -> String {
        let Snapshot { total, waiting, complete, status, .. } = self.snapshot;
        let Some((_, event)) = &status.event else {
            return "Waiting for samples. The kernel's names come first; -e cpu-clock:u needs none.".into();
        };
        let mut title = format!("{} ({event}) {}", counted(total.samples, "sample"), self.period);
        title.extend((total.samples > 0).then(|| format!(", {} complete", share(*complete, total.samples))));
        title.extend((waiting.samples > 0).then(|| format!(", {:.1}% waiting", waiting.percent_of(*total))));
        title.extend((status.lost > 0).then(|| format!(", {} lost so far", status.lost)));
        title
    }

    fn table(&self, height: usize, lines: &mut Vec<ScreenLine>) {
        let Snapshot { summary, total: whole, .. } = self.snapshot;
        lines.push((Look::Heading, format!("    Self   Total  {:FILE_WIDTH$}  Function", "File")));
        let first = self.selected / height * height;
        for (index, row) in self.rows.iter().enumerate().skip(first).take(height) {
            let [own, total] = [row.own, row.total].map(|weight| weight.percent_of(*whole));
            let name = cut(&summary.function(row.function).short_name, self.width.saturating_sub(TABLE_MARGIN));
            let file = cut(summary.file_of(row.function).name(), FILE_WIDTH);
            let look = if index == self.selected { Look::Selected } else { Look::Plain };
            lines.push((look, format!("{own:7.2}%{total:7.2}%  {file:FILE_WIDTH$}  {name}")));
        }
    }

    /// A tree of as many callers as fit in `height` lines. The lightest and the most distant are left out.
    fn callers(&self, function: FunctionId, height: usize, lines: &mut Vec<ScreenLine>) {
        let (summary, mut labels) = (&self.snapshot.summary, Labels::default());
        let paths = Paths::by_function(summary, Root::None, &mut labels);
        let found = Neighbours::of(summary, self.snapshot.event, &paths, paths.label(function), CALLER_DEPTH);
        let weights = &found.callers.weights;
        let mut tree = heaviest_first(&found.callers.tree, &labels, weights, |_| true);
        // Halving with each call lets a second caller come before the first one's distant callers.
        let importance = |line: &Line| weights[line.node].share_of(found.total()) / f64::from(1 << line.depth);
        let mut kept = tree.clone();
        kept.sort_by(|a, b| importance(b).total_cmp(&importance(a)));
        kept.truncate(height);
        tree.retain(|line| kept.iter().any(|other| other.node == line.node));

        let name = cut(&summary.function(function).short_name, self.width.saturating_sub("Callers of ".len()));
        lines.push((Look::Heading, format!("Callers of {name}")));
        let mut branches = Branches::default();
        for (index, line) in tree.iter().enumerate() {
            let has_sibling = tree[index + 1..]
                .iter()
                .take_while(|next| next.depth >= line.depth)
                .any(|next| next.depth == line.depth);
            let line = Line { last: !has_sibling, ..*line };
            let only_child = line.last && index > 0 && tree[index - 1].depth + 1 == line.depth;
            let start = format!(
                "{:7.2}%  {}",
                weights[line.node].percent_of(found.total()),
                branches.before(&line, only_child)
            );
            let name = cut(&labels.get(line.label).text, self.width.saturating_sub(start.len()));
            lines.push((Look::Plain, start + &name));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::summary::example::summary;
    use crate::summary::live::Status;

    fn screen(selected: usize, width: usize, height: usize) -> Vec<String> {
        let summary = summary(&[("main a hot", 6), ("main b hot", 2), ("main b", 2)]);
        let status = Status { event: Some((0, "cpu-clock".into())), ..Status::default() };
        let snapshot =
            Snapshot { total: summary.events[0].total, complete: 10, summary, status, ..Snapshot::default() };
        let rows = ranked(&snapshot, false);
        let screen = Screen { snapshot: &snapshot, rows: &rows, selected, period: "so far", width, height };
        screen.lines().into_iter().map(|(_, text)| text).collect()
    }

    #[test]
    fn the_functions_stand_above_the_callers_of_the_selected_one() {
        let expected = [
            "10 samples (cpu-clock) so far, 100.0% complete",
            "    Self   Total  File                Function",
            "  80.00%  80.00%  app                 hot",
            "  20.00%  40.00%  app                 b",
            "   0.00% 100.00%  app                 main",
            "   0.00%  60.00%  app                 a",
            "",
            "Callers of hot",
            "  75.00%  |- a",
            "  75.00%  |  main",
            "  25.00%  `- b",
        ];
        assert_eq!(screen(0, 80, 11), expected);
    }

    #[test]
    fn any_size_of_terminal_is_kept_to() {
        for (width, height) in [(0, 0), (1, 1), (20, 5), (40, 7)] {
            let lines = screen(3, width, height);
            assert!(lines.len() <= height && lines.iter().all(|line| line.len() <= width), "{lines:?}");
        }
    }
}
