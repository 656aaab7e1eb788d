//! The text report: a header, then for each event its functions, and its hottest paths or its call tree.

use std::cmp::Reverse;
use std::io::{self, Write};

use rustc_hash::FxHashMap;

use super::style::{Style, Tone};
use crate::summary::labels::{Label, Labels, Paths, Root};
use crate::summary::table::{self, Key, Row};
use crate::summary::tree::{Line, Tree};
use crate::summary::{FunctionId, Summary, Weight};

const OVERVIEW_ROWS: usize = 15;
const HOTTEST_PATHS: usize = 5;
/// A longer path shows its root and its innermost frames.
const PATH_FRAMES: usize = 16;
const LINE_WIDTH: usize = 100;
/// A longer cell pushes the rest of its line to the right, and doesn't widen the column.
const WIDEST_COLUMN: usize = 48;

#[derive(Default)]
pub(crate) struct Options {
    /// One full table, instead of the overview.
    pub(crate) table: Option<Table>,
    pub(crate) tree: Option<CallTree>,
    pub(crate) counts: bool,
    pub(crate) style: Style,
}

pub(crate) struct Table {
    pub(crate) keys: Vec<Key>,
    /// Show and rank by total weight, not by self weight alone.
    pub(crate) children: bool,
    pub(crate) percent_limit: f64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct CallTree {
    /// Start from the sampled functions and branch into their callers.
    pub(crate) from_leaves: bool,
    pub(crate) percent_limit: f64,
}

/// A line of the header.
pub(crate) struct Fact {
    pub(crate) topic: &'static str,
    pub(crate) text: String,
    pub(crate) tone: Tone,
}

pub(crate) fn write_header(facts: &[Fact], style: Style, out: &mut dyn Write) -> io::Result<()> {
    facts.iter().try_for_each(|Fact { topic, text, tone }| {
        writeln!(out, "{:10} {}", style.paint(Tone::Heading, topic), style.paint(*tone, text))
    })
}

pub(crate) fn write(summary: &Summary, options: &Options, out: &mut dyn Write) -> io::Result<()> {
    for event in summary.sampled_events() {
        let whole = summary.events[event].total;
        let mut section = Section { summary, event, whole, options, out };
        if summary.sampled_events().count() > 1 {
            section.heading(&format!("Event {}: {} samples", summary.events[event].name, whole.samples))?;
        }
        match &options.table {
            Some(table) => section.full_table(table)?,
            None => section.overview()?,
        }
        match options.tree {
            Some(tree) => section.call_tree(tree)?,
            None if options.table.is_none() => section.hottest_paths()?,
            None => {}
        }
    }
    Ok(())
}

/// One event's part of the report.
struct Section<'a> {
    summary: &'a Summary,
    event: usize,
    whole: Weight,
    options: &'a Options,
    out: &'a mut dyn Write,
}

impl Section<'_> {
    fn heading(&mut self, text: &str) -> io::Result<()> {
        writeln!(self.out, "\n{}", self.options.style.paint(Tone::Heading, text))
    }

    fn overview(&mut self) -> io::Result<()> {
        let keys = [Key::Dso, Key::Symbol];
        let rows = table::rows(self.summary, self.event, &keys);
        for (title, by_total) in [("Functions by total", true), ("Functions by self", false)] {
            let mut ranked: Vec<_> = rows.iter().filter(|row| by_total || row.own.samples > 0).collect();
            let count = ranked.len();
            self.rank(&mut ranked, &keys, by_total, OVERVIEW_ROWS);
            self.heading(title)?;
            self.table(&ranked, &keys, true)?;
            if count > ranked.len() {
                let flag = if by_total { "--children" } else { "--no-children" };
                let more = format!("  ... and {} more: {flag} lists all", count - ranked.len());
                writeln!(self.out, "{}", self.options.style.paint(Tone::Faint, more))?;
            }
        }
        Ok(())
    }

    fn full_table(&mut self, &Table { ref keys, children, percent_limit }: &Table) -> io::Result<()> {
        let rows = table::rows(self.summary, self.event, keys);
        let shown = |row: &&Row| {
            let weight = if children { row.total } else { row.own };
            weight.samples > 0 && weight.percent_of(self.whole) >= percent_limit
        };
        let mut ranked: Vec<_> = rows.iter().filter(shown).collect();
        self.rank(&mut ranked, keys, children, usize::MAX);
        writeln!(self.out)?;
        self.table(&ranked, keys, children)
    }

    /// Keeps the `count` heaviest rows, in order.
    fn rank(&self, rows: &mut Vec<&Row>, keys: &[Key], by_total: bool, count: usize) {
        let weights = |row: &Row| if by_total { (row.total, row.own) } else { (row.own, row.total) };
        let cells = |row: &Row| keys.iter().map(|&key| row.cell(self.summary, key)).collect::<Vec<_>>();
        keep_first(rows, count, |a, b| weights(b).cmp(&weights(a)).then_with(|| cells(a).cmp(&cells(b))));
    }

    fn table(&mut self, rows: &[&Row], keys: &[Key], with_total: bool) -> io::Result<()> {
        let (summary, style) = (self.summary, self.options.style);
        let width = |&key: &Key| {
            let cells = rows.iter().map(|row| row.cell(summary, key).chars().count());
            cells.filter(|&width| width <= WIDEST_COLUMN).fold(key.heading().len(), usize::max)
        };
        let mut widths: Vec<usize> = keys[..keys.len() - 1].iter().map(width).collect();
        widths.push(0);

        let mut headings = String::new();
        for heading in ["Total", "Self"].into_iter().skip(usize::from(!with_total)) {
            headings += &format!("{heading:>8}{}", if self.options.counts { "  Samples" } else { "" });
        }
        for (key, width) in keys.iter().zip(&widths) {
            headings += &format!("  {:width$}", key.heading());
        }
        writeln!(self.out, "{}", style.paint(Tone::Faint, headings))?;

        for row in rows {
            if with_total {
                self.weight(row.total)?;
            }
            self.weight(row.own)?;
            for (&key, width) in keys.iter().zip(&widths) {
                let is_code = matches!(key, Key::Dso | Key::Symbol);
                let tone = if is_code { Tone::of_code(summary.function(row.function).kind) } else { Tone::Plain };
                write!(self.out, "  {:width$}", style.paint(tone, row.cell(summary, key)))?;
            }
            writeln!(self.out)?;
        }
        Ok(())
    }

    fn weight(&mut self, weight: Weight) -> io::Result<()> {
        write!(self.out, "{}", self.options.style.percent(weight.percent_of(self.whole)))?;
        if self.options.counts { write!(self.out, " {:8}", weight.samples) } else { Ok(()) }
    }

    fn hottest_paths(&mut self) -> io::Result<()> {
        let (summary, style) = (self.summary, self.options.style);
        let mut merged: FxHashMap<&[FunctionId], Weight> = FxHashMap::default();
        for stack in summary.stacks_of(self.event) {
            *merged.entry(stack.frames_and_wait()).or_default() += stack.weight;
        }
        let mut paths: Vec<_> = merged.into_iter().map(|(frames, weight)| (Reverse(weight), frames)).collect();
        keep_first(&mut paths, HOTTEST_PATHS, Ord::cmp);

        self.heading("Hottest paths")?;
        let margin = if self.options.counts { 19 } else { 10 };
        for (Reverse(weight), frames) in paths {
            self.weight(weight)?;
            let mut column = margin;
            for (index, (text, tone)) in abridge(summary, frames).into_iter().enumerate() {
                if index == 0 {
                    write!(self.out, "  ")?;
                } else if column + text.len() + 3 > LINE_WIDTH {
                    write!(self.out, "\n{:margin$} {} ", "", style.paint(Tone::Faint, ">"))?;
                    column = margin;
                } else {
                    write!(self.out, " {} ", style.paint(Tone::Faint, ">"))?;
                }
                column += text.len() + 3;
                write!(self.out, "{}", style.paint(tone, text))?;
            }
            writeln!(self.out)?;
        }
        Ok(())
    }

    fn call_tree(&mut self, CallTree { from_leaves, percent_limit }: CallTree) -> io::Result<()> {
        let keys = self.options.table.as_ref().map_or(&[][..], |table| &table.keys);
        let roots = [(Key::Tid, Root::Tid), (Key::Pid, Root::Pid), (Key::Comm, Root::Comm)];
        let root = roots.iter().find(|(key, _)| keys.contains(key)).map_or(Root::None, |&(_, root)| root);
        let (mut labels, mut tree) = (Labels::default(), Tree::new());
        let paths = Paths::by_function(self.summary, root, &mut labels);
        let ends = tree.add(self.summary, self.event, &paths, from_leaves);
        let totals = tree.totals(&ends);

        let order = if from_leaves { "each function above its callers" } else { "each function above its callees" };
        self.heading(&format!("Call tree: {order}, down to {percent_limit}%"))?;
        let lines = heaviest_first(&tree, &labels, &totals, |weight| weight.percent_of(self.whole) >= percent_limit);
        let mut branches = Branches::default();
        for (index, line) in lines.iter().enumerate() {
            self.weight(totals[line.node])?;
            let only_child = line.last && index > 0 && lines[index - 1].depth + 1 == line.depth;
            let indent = self.options.style.paint(Tone::Faint, branches.before(line, only_child));
            let Label { text, kind, .. } = labels.get(line.label);
            writeln!(self.out, "  {indent}{}", self.options.style.paint(Tone::of_code(*kind), text))?;
        }
        Ok(())
    }
}

/// Sorts only as much as it takes to leave the first `count` items, in order.
fn keep_first<T>(items: &mut Vec<T>, count: usize, order: impl Fn(&T, &T) -> std::cmp::Ordering) {
    if items.len() > count {
        items.select_nth_unstable_by(count, &order);
        items.truncate(count);
    }
    items.sort_unstable_by(order);
}

/// A path with direct recursion written once, and its middle left out if it is still long.
fn abridge(summary: &Summary, frames: &[FunctionId]) -> Vec<(String, Tone)> {
    let runs: Vec<_> = frames.chunk_by(|a, b| a == b).collect();
    let step = |run: &&[FunctionId]| {
        let function = summary.function(run[0]);
        let name = &function.short_name;
        let text = if run.len() > 1 { format!("{name} (x{})", run.len()) } else { name.clone() };
        (text, Tone::of_code(function.kind))
    };
    if runs.len() <= PATH_FRAMES {
        return runs.iter().map(step).collect();
    }
    let (middle, inner) = runs[1..].split_at(runs.len() + 1 - PATH_FRAMES);
    let left_out = format!("({} frames)", middle.iter().map(|run| run.len()).sum::<usize>());
    [step(&runs[0]), (left_out, Tone::Faint)].into_iter().chain(inner.iter().map(step)).collect()
}

pub(super) fn heaviest_first(
    tree: &Tree,
    labels: &Labels,
    weights: &[Weight],
    keep: impl Fn(Weight) -> bool,
) -> Vec<Line> {
    let key = |node: usize| (Reverse(weights[node]), labels.get(tree.label(node)));
    tree.outline(|node| keep(weights[node]), |a, b| key(a).cmp(&key(b)))
}

/// The lines that join a tree's nodes. An only child stands right below its parent, so deep stacks stay narrow.
#[derive(Default)]
pub(super) struct Branches {
    /// For each ancestor, what it puts before its descendants.
    margins: Vec<&'static str>,
}

impl Branches {
    pub(super) fn before(&mut self, line: &Line, only_child: bool) -> String {
        let (branch, margin) = match line {
            _ if only_child => ("", ""),
            Line { last: true, .. } => ("`- ", "   "),
            Line { last: false, .. } => ("|- ", "|  "),
        };
        self.margins.truncate(line.depth);
        let text = self.margins.concat() + branch;
        self.margins.push(margin);
        text
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::summary::Detail;
    use crate::summary::example::{Example, summary, text};

    fn report(options: &Options) -> String {
        let summary = summary(&[("start main a a", 5), ("start main b sys_read", 3), ("... b", 2)]);
        text(|out| write(&summary, options, out))
    }

    fn by_self(percent_limit: f64) -> Option<Table> {
        Some(Table { keys: vec![Key::Symbol], children: false, percent_limit })
    }

    #[test]
    fn overview() {
        let expected = "
Functions by total
   Total    Self  File               Function
  80.00%   0.00%  app                main
  80.00%   0.00%  app                start
  50.00%  50.00%  app                a
  50.00%  20.00%  app                b
  30.00%  30.00%  [kernel.kallsyms]  sys_read
  20.00%   0.00%  [fpwalk]           [incomplete]

Functions by self
   Total    Self  File               Function
  50.00%  50.00%  app                a
  30.00%  30.00%  [kernel.kallsyms]  sys_read
  50.00%  20.00%  app                b

Hottest paths
  50.00%  start > main > a (x2)
  30.00%  start > main > b > sys_read
  20.00%  [incomplete] > b
";
        assert_eq!(report(&Options::default()), expected);
    }

    #[test]
    fn table_and_tree_stop_at_their_limits() {
        let tree = Some(CallTree { from_leaves: false, percent_limit: 20.0 });
        let expected = "
    Self  Samples  Function
  50.00%        5  a
  30.00%        3  sys_read

Call tree: each function above its callees, down to 20%
  80.00%        8  |- start
  80.00%        8  |  main
  50.00%        5  |  |- a
  50.00%        5  |  |  a
  30.00%        3  |  `- b
  30.00%        3  |     sys_read
  20.00%        2  `- [incomplete]
  20.00%        2     b
";
        assert_eq!(report(&Options { table: by_self(25.0), tree, counts: true, ..Options::default() }), expected);
    }

    #[test]
    fn shares_follow_the_period() {
        let mut example = Example::new(Detail::default());
        example.period(10).add("often", 10).period(900).add("long", 1);
        let options = Options { table: by_self(0.0), ..Options::default() };
        let report = text(|out| write(&example.finish(), &options, out));
        assert_eq!(report, "\n    Self  Function\n  90.00%  long\n  10.00%  often\n");
    }

    #[test]
    fn a_long_path_keeps_its_root_and_its_leaf() {
        let summary = summary(&[(&format!("main {}leaf", "a b ".repeat(20)), 1)]);
        let steps: Vec<_> = abridge(&summary, summary.stacks[0].frames()).into_iter().map(|step| step.0).collect();
        assert_eq!(steps.join(" "), format!("main (27 frames) b {}leaf", "a b ".repeat(6)));
    }
}
