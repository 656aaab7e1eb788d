//! Judges inferred frames, which have a function's start for an address, by what ran when.

use std::collections::{HashMap, HashSet};

/// An unnamed function that was never stepped is taken to start at most this far before its call.
const UNSEEN_REACH: u64 = 256;
/// The address of `[missing]`, which may stand for no frame at all.
const MISSING: u64 = 0;

pub struct History {
    /// The number of the sample of each stack.
    order: HashMap<Vec<u64>, usize>,
    /// The callers under which anything was stepped.
    stepped: HashSet<Vec<u64>>,
    /// For each named address, where its function starts.
    starts: HashMap<u64, u64>,
}

pub fn leading_address(text: &str) -> Option<u64> {
    u64::from_str_radix(text.split_whitespace().next()?, 16).ok()
}

impl History {
    pub fn new(truths: &str, names: &str) -> History {
        let stack = |line: &str| line.split(' ').skip(1).filter_map(leading_address).collect::<Vec<_>>();
        let start = |line: &str| {
            let (address, (_, offset)) = (leading_address(line)?, line.split_once("+0x")?);
            (!line.contains(", the end of ")).then_some((address, address - leading_address(offset)?))
        };
        let order: HashMap<_, _> = truths.lines().map(stack).zip(0..).collect();
        let stepped = order.keys().map(|stack| stack[1..].to_vec()).collect();
        History { order, stepped, starts: names.lines().filter_map(start).collect() }
    }

    /// Whether the function at `start` is that of `truth[depth]`, or handed its place on to it by tail calls.
    fn stands_for(&self, start: u64, truth: &[u64], depth: usize) -> bool {
        let (address, callers) = (truth[depth], &truth[depth + 1..]);
        let first_run = |pc: u64| self.order.get(&[&[pc], callers].concat());
        match self.starts.get(&address) {
            Some(&own) if own == start => true,
            Some(&own) => first_run(start).zip(first_run(own)).is_some_and(|(other, own)| other < own),
            None if !self.stepped.contains(callers) => address.wrapping_sub(start) < UNSEEN_REACH,
            None => first_run(start).zip(self.order.get(truth)).is_some_and(|(other, now)| other < now),
        }
    }

    /// Gives each inferred frame in `found` the address of the true frame that it stands for, if there is one.
    pub fn settle(&self, found: &mut [u64], is_inferred: &[bool], truth: &[u64]) {
        for index in (0..found.len()).rev().filter(|&index| is_inferred[index]) {
            // In a recursion the next caller alone fits at several depths, so all up to the next gap must.
            let callers = found[index + 1..].split(|&address| address == MISSING).next().unwrap_or_default();
            let fits = |&depth: &usize| {
                truth.get(depth + 1) == found.get(index + 1)
                    && truth[depth + 1..].starts_with(callers)
                    && self.stands_for(found[index], truth, depth)
            };
            // If several still fit, the one at the frame's own depth comes first.
            let own_depth = found[..index].iter().filter(|&&address| address != MISSING).count();
            if let Some(depth) = (own_depth..truth.len()).chain(1..own_depth.min(truth.len())).find(fits) {
                found[index] = truth[depth];
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::History;

    #[test]
    fn a_start_stands_for_its_function_and_for_those_it_hands_on_to() {
        // Under 0x904, `first` jumps to `second`, which calls `leaf` and then jumps to `third`.
        let truths = "2 100 904\n2 200 904\n3 500 208 904\n2 300 904\n";
        let history = History::new(truths, "208 second+0x8 (/program@0x208)\n");
        for (start, settled) in [(0x200, 0x208), (0x100, 0x208), (0x300, 0x300), (0x400, 0x400)] {
            let mut found = [0x500, start, 0x904];
            history.settle(&mut found, &[false, true, false], &[0x500, 0x208, 0x904]);
            assert_eq!(found, [0x500, settled, 0x904]);
        }
    }

    #[test]
    fn after_a_gap_in_a_recursion_the_callers_tell_the_depth() {
        let history = History::new("", "204 work+0x4 (/program@0x204)\n234 work+0x34 (/program@0x234)\n");
        let mut found = [0x500, 0, 0x200, 0x234, 0x904];
        history.settle(&mut found, &[false, false, true, false, false], &[0x500, 0x204, 0x234, 0x234, 0x904]);
        assert_eq!(found, [0x500, 0, 0x234, 0x234, 0x904]);
    }
}
