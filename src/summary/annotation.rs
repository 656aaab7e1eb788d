//! One function's samples by source line and by instruction.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::{FunctionId, Line, Summary, Weight};

/// The weight of a function, or of a part of it.
#[derive(Clone, Copy, Default)]
pub(crate) struct Cost {
    /// Of the samples taken there, or in code that was inlined there.
    pub(crate) own: Weight,
    /// With those taken in the functions that it calls.
    pub(crate) total: Weight,
    /// The last stack that was counted in `total`. Recursion meets a part twice.
    last_counted: Option<usize>,
}

impl Cost {
    fn count(&mut self, stack: usize, weight: Weight, is_innermost: bool) {
        if self.last_counted.replace(stack) != Some(stack) {
            self.total += weight;
        }
        if is_innermost {
            self.own += weight;
        }
    }

    pub(crate) fn add(&mut self, other: Cost) {
        self.own += other.own;
        self.total += other.total;
    }
}

/// A source line, with the lines of the functions that were inlined there.
pub(crate) struct LineCost {
    pub(crate) line: Line,
    pub(crate) cost: Cost,
    pub(crate) inlined: Vec<LineCost>,
}

/// The function's code under one symbol: its own, or that of a function into which it was inlined.
pub(crate) struct Instance {
    pub(crate) symbol: FunctionId,
    pub(crate) cost: Cost,
    /// By offset in the file. A call is counted at its last byte.
    pub(crate) offsets: BTreeMap<u64, Cost>,
}

pub(crate) struct Annotation {
    pub(crate) function: FunctionId,
    pub(crate) cost: Cost,
    /// In the order of the source. Code without a line comes first.
    pub(crate) lines: Vec<LineCost>,
    /// The heaviest first.
    pub(crate) instances: Vec<Instance>,
}

impl Annotation {
    /// The summary needs its locations.
    pub(crate) fn of(summary: &Summary, event: usize, function: FunctionId) -> Self {
        let (mut cost, mut lines, mut instances) = (Cost::default(), Vec::new(), BTreeMap::new());
        for (index, stack) in summary.stacks_of(event).enumerate() {
            for (depth, &location) in stack.locations().iter().rev().enumerate() {
                let location = summary.location(location);
                let Some(level) = location.lines.iter().position(|line| line.function == function) else { continue };
                let count = |cost: &mut Cost| cost.count(index, stack.weight, depth == 0);
                count(&mut cost);
                let mut siblings = &mut lines;
                for &line in &location.lines[level..] {
                    let entry = entry_for(siblings, line);
                    count(&mut entry.cost);
                    siblings = &mut entry.inlined;
                }
                let symbol = location.lines[0].function;
                let new = || Instance { symbol, cost: Cost::default(), offsets: BTreeMap::new() };
                let instance = instances.entry(symbol).or_insert_with(new);
                count(&mut instance.cost);
                if let Some(address) = location.address {
                    count(instance.offsets.entry(address.offset_in_file).or_default());
                }
            }
        }
        let mut instances: Vec<_> = instances.into_values().collect();
        instances.sort_by_key(|instance| Reverse(instance.cost.total));
        Annotation { function, cost, lines, instances }
    }
}

/// Keeps `lines` sorted.
fn entry_for(lines: &mut Vec<LineCost>, line: Line) -> &mut LineCost {
    let key = |line: Line| (line.function, line.source);
    let index = lines.binary_search_by_key(&key(line), |entry| key(entry.line)).unwrap_or_else(|index| {
        lines.insert(index, LineCost { line, cost: Cost::default(), inlined: Vec::new() });
        index
    });
    &mut lines[index]
}

/// The functions in an event's samples, inlined ones too, with the heaviest first.
pub(crate) fn heaviest_first(summary: &Summary, event: usize) -> Vec<FunctionId> {
    let mut costs = vec![Cost::default(); summary.functions.len()];
    for (index, stack) in summary.stacks_of(event).enumerate() {
        for line in stack.locations().iter().flat_map(|&location| &summary.location(location).lines) {
            costs[line.function as usize].count(index, stack.weight, false);
        }
    }
    let is_sampled = |&id: &FunctionId| costs[id as usize].total.samples > 0 && summary.function(id).kind.is_code();
    let mut functions: Vec<_> = (0..costs.len() as FunctionId).filter(is_sampled).collect();
    functions.sort_by_key(|&id| Reverse(costs[id as usize].total));
    functions
}
