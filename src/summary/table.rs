//! Total and self weights, by function or by any other of `report`'s sort keys.

use std::borrow::Cow;

use rustc_hash::FxHashMap;

use super::{Detail, FunctionId, Stack, Summary, Weight};

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Key {
    #[value(alias = "command")]
    Comm,
    Pid,
    Tid,
    Cpu,
    Dso,
    #[value(alias = "sym")]
    Symbol,
}

impl Key {
    pub(crate) fn heading(self) -> &'static str {
        match self {
            Key::Comm => "Command",
            Key::Pid => "Pid",
            Key::Tid => "Tid",
            Key::Cpu => "CPU",
            Key::Dso => "File",
            Key::Symbol => "Function",
        }
    }

    pub(crate) fn detail(keys: &[Key]) -> Detail {
        let threads = keys.contains(&Key::Pid) || keys.contains(&Key::Tid);
        Detail { threads, cpus: keys.contains(&Key::Cpu), ..Detail::default() }
    }
}

pub(crate) struct Row<'a> {
    /// Samples with this row anywhere in their stack, each counted once.
    pub(crate) total: Weight,
    /// Samples with this row innermost.
    pub(crate) own: Weight,
    /// One of the stacks and functions that the row stands for.
    stack: &'a Stack,
    pub(crate) function: FunctionId,
}

impl Row<'_> {
    pub(crate) fn cell<'a>(&self, summary: &'a Summary, key: Key) -> Cow<'a, str> {
        let thread = summary.thread_of(self.stack);
        match key {
            Key::Comm => thread.comm.as_str().into(),
            Key::Pid => thread.pid.to_string().into(),
            Key::Tid => thread.tid.to_string().into(),
            Key::Cpu => self.stack.cpu().map_or("-".into(), |cpu| cpu.to_string().into()),
            Key::Dso => summary.file_of(self.function).name().into(),
            Key::Symbol => summary.function(self.function).name.as_str().into(),
        }
    }
}

/// One row for each combination of `keys` in an event's samples, in no particular order.
pub(crate) fn rows<'a>(summary: &'a Summary, event: usize, keys: &[Key]) -> Vec<Row<'a>> {
    let has = |key| keys.contains(&key);
    let mut groups: FxHashMap<_, Vec<&Stack>> = FxHashMap::default();
    for stack in summary.stacks_of(event) {
        let thread = summary.thread_of(stack);
        let group = (
            has(Key::Comm).then_some(&thread.comm),
            has(Key::Pid).then_some(thread.pid),
            has(Key::Tid).then_some(thread.tid),
            stack.cpu().filter(|_| has(Key::Cpu)),
        );
        groups.entry(group).or_default().push(stack);
    }
    let classes: Vec<usize> = match (has(Key::Symbol), has(Key::Dso)) {
        (true, _) => (0..summary.functions.len()).collect(),
        (false, true) => summary.functions.iter().map(|function| function.file).collect(),
        (false, false) => vec![0; summary.functions.len()],
    };
    rows_by_class(groups.into_values(), &classes)
}

/// One row for each label of a function in an event's samples.
#[cfg(feature = "views")]
pub(super) fn rows_by_label<'a>(summary: &'a Summary, event: usize, paths: &super::labels::Paths) -> Vec<Row<'a>> {
    let classes: Vec<_> = (0..summary.functions.len() as FunctionId).map(|id| paths.label(id) as usize).collect();
    rows_by_class([summary.stacks_of(event).collect()], &classes)
}

/// One row for each class of function in each group. `classes` is indexed by function and holds small numbers.
pub(super) fn rows_by_class<'a>(groups: impl IntoIterator<Item = Vec<&'a Stack>>, classes: &[usize]) -> Vec<Row<'a>> {
    let mut rows: Vec<Row> = Vec::new();
    // For each class, its latest row and the number of the last stack that was counted there.
    let mut latest = vec![(0, 0); classes.iter().max().map_or(0, |class| class + 1)];
    let mut number = 0_usize;
    for group in groups {
        let before_group = number;
        for stack in group {
            number += 1;
            let mut innermost = 0;
            for &function in stack.frames() {
                let (row, counted) = &mut latest[classes[function as usize]];
                if *counted <= before_group {
                    *row = rows.len();
                    rows.push(Row { total: Weight::default(), own: Weight::default(), stack, function });
                }
                if *counted != number {
                    *counted = number;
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
