//! Total and self weights, by function or by any other of `report`'s sort keys.

use std::borrow::Cow;

use rustc_hash::FxHashMap;

use super::{Detail, FunctionId, Line, Stack, Summary, Weight};

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Key {
    #[value(alias = "command")]
    Comm,
    Pid,
    Tid,
    Cpu,
    /// Running, or what the thread waited in
    State,
    Dso,
    #[value(alias = "sym")]
    Symbol,
    /// The source file
    Srcfile,
    /// The source file and the line
    Srcline,
}

impl Key {
    pub(crate) fn heading(self) -> &'static str {
        match self {
            Key::Comm => "Command",
            Key::Pid => "Pid",
            Key::Tid => "Tid",
            Key::Cpu => "CPU",
            Key::State => "State",
            Key::Dso => "File",
            Key::Symbol => "Function",
            Key::Srcfile => "Source file",
            Key::Srcline => "Source line",
        }
    }

    pub(crate) fn detail(keys: &[Key]) -> Detail {
        let has = |key| keys.contains(&key);
        Detail {
            threads: has(Key::Pid) || has(Key::Tid),
            cpus: has(Key::Cpu),
            locations: has(Key::Srcfile) || has(Key::Srcline),
            ..Detail::default()
        }
    }
}

pub(crate) struct Row<'a> {
    /// Samples with this row anywhere in their stack, each counted once.
    pub(crate) total: Weight,
    /// Samples with this row innermost.
    pub(crate) own: Weight,
    /// One of the stacks, functions and source lines that the row stands for.
    stack: &'a Stack,
    pub(crate) function: FunctionId,
    source: Option<super::SourceLine>,
}

impl Row<'_> {
    pub(crate) fn cell<'a>(&self, summary: &'a Summary, key: Key) -> Cow<'a, str> {
        let thread = || summary.thread_of(self.stack);
        let name = |function| summary.function(function).short_name.as_str();
        let file = summary.file_of(self.function).name();
        let source = self.source.map(|line| (summary.source_files[line.file].short_name.as_str(), line.number));
        match (key, source) {
            (Key::Comm, _) => thread().comm.as_str().into(),
            (Key::Pid, _) => thread().pid.to_string().into(),
            (Key::Tid, _) => thread().tid.to_string().into(),
            (Key::Cpu, _) => self.stack.cpu().map_or("-".into(), |cpu| cpu.to_string().into()),
            (Key::State, _) => self.stack.wait().map_or("running", |wait| name(wait).trim_matches(['[', ']'])).into(),
            (Key::Dso, _) => file.into(),
            (Key::Symbol, _) => name(self.function).into(),
            (Key::Srcfile, Some((source_file, _))) => source_file.into(),
            (Key::Srcfile, None) => format!("?? ({file})").into(),
            (Key::Srcline, Some((source_file, number))) => format!("{source_file}:{number}").into(),
            (Key::Srcline, None) => format!("??:0 ({})", name(self.function)).into(),
        }
    }
}

/// One row for each combination of `keys` in an event's samples, in no particular order.
pub(crate) fn rows<'a>(summary: &'a Summary, event: usize, keys: &[Key]) -> Vec<Row<'a>> {
    let has = |key| keys.contains(&key);
    let mut groups: FxHashMap<_, Vec<&Stack>> = FxHashMap::default();
    for stack in summary.stacks_of(event) {
        let thread = || summary.thread_of(stack);
        let group = (
            has(Key::Comm).then(|| &thread().comm),
            has(Key::Pid).then(|| thread().pid),
            has(Key::Tid).then(|| thread().tid),
            stack.cpu().filter(|_| has(Key::Cpu)),
            stack.wait().filter(|_| has(Key::State)),
        );
        groups.entry(group).or_default().push(stack);
    }
    if Key::detail(keys).locations {
        return rows_by_source(summary, groups.into_values(), keys);
    }
    let classes: Vec<usize> = match (has(Key::Symbol), has(Key::Dso)) {
        (true, _) => (0..summary.functions.len()).collect(),
        (false, true) => summary.functions.iter().map(|function| function.file).collect(),
        (false, false) => vec![0; summary.functions.len()],
    };
    rows_by_class(groups.into_values(), &classes)
}

/// One row for each label of a function in an event's samples.
#[cfg(any(feature = "views", feature = "top"))]
pub(super) fn rows_by_label<'a>(summary: &'a Summary, event: usize, paths: &super::labels::Paths) -> Vec<Row<'a>> {
    let classes: Vec<_> = (0..summary.functions.len() as FunctionId).map(|id| paths.label(id) as usize).collect();
    rows_by_class([summary.stacks_of(event).collect()], &classes)
}

/// One row for each class of function in each group. `classes` is indexed by function and holds small numbers.
pub(super) fn rows_by_class<'a>(groups: impl IntoIterator<Item = Vec<&'a Stack>>, classes: &[usize]) -> Vec<Row<'a>> {
    let classify = |&function: &FunctionId| (classes[function as usize], Line { function, source: None });
    count(groups, classes.iter().max().map_or(0, |class| class + 1), |stack| stack.frames().iter().map(classify))
}

/// Code without source lines is split by function for `srcline` and by program for `srcfile`, so that it isn't one
/// row that says nothing.
fn rows_by_source<'a>(summary: &Summary, groups: impl Iterator<Item = Vec<&'a Stack>>, keys: &[Key]) -> Vec<Row<'a>> {
    let has = |key| keys.contains(&key);
    let mut classes = FxHashMap::default();
    let mut classify = |&line: &Line| {
        let is_unknown = line.source.is_none();
        let class = (
            line.source.map(|source| (source.file, has(Key::Srcline).then_some(source.number))),
            (has(Key::Symbol) || is_unknown && has(Key::Srcline)).then_some(line.function),
            (has(Key::Dso) || is_unknown).then(|| summary.function(line.function).file),
        );
        let next = classes.len();
        (*classes.entry(class).or_insert(next), line)
    };
    let by_location: Vec<Vec<_>> =
        summary.locations.iter().map(|location| location.lines.iter().map(&mut classify).collect()).collect();
    count(groups, classes.len(), |stack| {
        stack.locations().iter().flat_map(|&index| &by_location[index as usize]).copied()
    })
}

/// Makes the rows. `classify` gives the class and the line of each of a stack's frames, outermost first.
fn count<'a, Frames: Iterator<Item = (usize, Line)>>(
    groups: impl IntoIterator<Item = Vec<&'a Stack>>,
    class_count: usize,
    classify: impl Fn(&'a Stack) -> Frames,
) -> Vec<Row<'a>> {
    let mut rows: Vec<Row> = Vec::new();
    // For each class, its latest row and the number of the last stack that was counted there.
    let mut latest = vec![(0, 0); class_count];
    let mut stack_number = 0_usize;
    for group in groups {
        let before_group = stack_number;
        for stack in group {
            stack_number += 1;
            let mut innermost = 0;
            for (class, Line { function, source }) in classify(stack) {
                let (row, last_counted) = &mut latest[class];
                if *last_counted <= before_group {
                    *row = rows.len();
                    rows.push(Row { total: Weight::default(), own: Weight::default(), stack, function, source });
                }
                if *last_counted != stack_number {
                    *last_counted = stack_number;
                    rows[*row].total += stack.weight;
                }
                innermost = *row;
            }
            rows[innermost].own += stack.weight;
        }
    }
    rows
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::summary::example::{Example, summary};

    fn table(summary: &Summary, keys: &[Key]) -> Vec<String> {
        let line = |row: &Row| {
            let cells: Vec<_> = keys.iter().map(|&key| row.cell(summary, key)).collect();
            format!("{} {} {}", cells.join(" "), row.total.samples, row.own.samples)
        };
        let mut lines: Vec<_> = rows(summary, 0, keys).iter().map(line).collect();
        lines.sort();
        lines
    }

    #[test]
    fn recursion_counts_once() {
        let summary = summary(&[("main a b a", 3), ("main a a b", 2), ("... b", 1)]);
        assert_eq!(table(&summary, &[Key::Symbol]), ["[incomplete] 1 0", "a 5 3", "b 6 3", "main 5 0"]);
    }

    #[test]
    fn a_file_counts_once_however_many_of_its_functions_are_on_the_stack() {
        let summary = summary(&[("main a sys_read", 3), ("main a", 2)]);
        assert_eq!(table(&summary, &[Key::Dso]), ["[kernel.kallsyms] 3 3", "app 5 2"]);
    }

    #[test]
    fn waiting_counts_for_the_function_that_waited() {
        let summary = summary(&[("main a / futex", 3), ("main a", 2), ("main / read", 1)]);
        assert_eq!(table(&summary, &[Key::Symbol]), ["a 5 5", "main 6 1"]);
        assert_eq!(table(&summary, &[Key::State]), ["running 2 2", "waiting: futex 3 3", "waiting: read 1 1"]);
    }

    #[test]
    fn threads_and_cpus_split_rows() {
        let mut example = Example::new(Key::detail(&[Key::Tid, Key::Cpu]));
        example.add("main a", 1);
        (example.next.tid, example.next.cpu) = (8, Some(1));
        example.add("main a", 2).add("main", 4);
        let summary = example.finish();
        assert_eq!(table(&summary, &[Key::Tid, Key::Symbol]), ["7 a 1 1", "7 main 1 0", "8 a 2 2", "8 main 6 4"]);
        assert_eq!(table(&summary, &[Key::Cpu]), ["- 1 1", "1 6 6"]);
        assert_eq!(table(&summary, &[Key::Comm, Key::Pid]), ["app 7 7 7"]);
    }
}
