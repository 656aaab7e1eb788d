//! One binary's table of rows.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, PoisonError, RwLock};

use rustc_hash::{FxHashMap, FxHashSet};

use crate::code::{Coverage, Function};
use crate::walk::{Pc, Row};

/// Rows for ranges of a file's addresses, filled on first use. A filled row never changes, so threads share the table.
#[derive(Default)]
pub(super) struct RowTable(RwLock<Filled>);

#[derive(Default)]
struct Filled {
    /// By the end of a range: its start and its row. The ranges of interrupted pcs come first, then those of return
    /// addresses, because one address can be both and have two rows.
    ranges: [BTreeMap<u64, (u64, Arc<Row>)>; 2],
    /// A program has few distinct rows. Kept once each, they stay in the processor's cache.
    distinct: FxHashSet<Arc<Row>>,
    /// By a function's start.
    functions: FxHashMap<u64, FunctionNotes>,
    /// By their ends, the functions that the tables have described. To parse a description takes far longer.
    #[cfg(feature = "dwarf")]
    described: BTreeMap<u64, Function>,
}

#[derive(Clone, Copy, Default)]
struct FunctionNotes {
    /// Whether its prologue builds a frame record, which decides the method for all its rows.
    keeps_record: Option<bool>,
    /// How often a row of it has been filled.
    fills: u8,
}

impl Filled {
    /// The start and the row of the range that holds `pc`, or else of the next one.
    fn first_to_end_after(&self, pc: Pc) -> Option<&(u64, Arc<Row>)> {
        Some(self.ranges[usize::from(pc.after_call)].range(pc.address.checked_add(1)?..).next()?.1)
    }

    fn get(&self, pc: Pc) -> Option<&Arc<Row>> {
        let (start, row) = self.first_to_end_after(pc)?;
        (*start <= pc.address).then_some(row)
    }

    fn share(&mut self, row: Row) -> Arc<Row> {
        self.distinct.get(&row).cloned().unwrap_or_else(|| {
            let row = Arc::new(row);
            self.distinct.insert(row.clone());
            row
        })
    }

    /// Adds the part of `range` around `pc` that has no row yet.
    fn insert(&mut self, pc: Pc, range: Range<u64>, row: &Arc<Row>) {
        let gap_end = self.first_to_end_after(pc).map_or(u64::MAX, |&(start, _)| start);
        let ranges = &mut self.ranges[usize::from(pc.after_call)];
        if pc.address < gap_end.min(range.end) {
            let gap_start = || ranges.range(..pc.address.saturating_add(1)).next_back().map_or(0, |(&end, _)| end);
            let start = if range.start < pc.address { range.start.max(gap_start()) } else { pc.address };
            ranges.insert(range.end.min(gap_end), (start, row.clone()));
        }
    }

    /// Gives `pc` a row, and with it the addresses of `coverage` that have none yet.
    fn insert_all(&mut self, pc: Pc, coverage: Coverage, row: Row) -> Arc<Row> {
        let row = self.share(row);
        for (after_call, ranges) in [(false, coverage.interrupted), (true, coverage.return_addresses)] {
            for range in ranges {
                let has_pc = after_call == pc.after_call && range.contains(&pc.address);
                self.insert(if has_pc { pc } else { Pc { address: range.start, after_call } }, range, &row);
            }
        }
        self.insert(pc, pc.address..pc.address.saturating_add(1), &row);
        row
    }
}

impl RowTable {
    /// The row of `pc`. If there is none yet, `fill` gives it, with the addresses for which it holds.
    pub fn get_or_fill(&self, pc: Pc, fill: impl FnOnce() -> (Coverage, Row)) -> Arc<Row> {
        if let Some(row) = self.get(pc) {
            return row;
        }
        // No lock is held while code is read, so another thread may be first. Its row stands.
        let (coverage, row) = fill();
        let mut filled = self.0.write().unwrap_or_else(PoisonError::into_inner);
        filled.get(pc).cloned().unwrap_or_else(|| filled.insert_all(pc, coverage, row))
    }

    /// The row of `pc`, if it is filled.
    pub fn get(&self, pc: Pc) -> Option<Arc<Row>> {
        self.0.read().unwrap_or_else(PoisonError::into_inner).get(pc).cloned()
    }

    /// The nearest interrupted pc, from `address` on, whose row is filled, and that row.
    pub fn next_filled(&self, address: u64) -> Option<(u64, Row)> {
        let filled = self.0.read().unwrap_or_else(PoisonError::into_inner);
        let (start, row) = filled.first_to_end_after(Pc::interrupted(address))?;
        Some((address.max(*start), **row))
    }

    /// Whether the function at `start` may keep a frame record. `read` is asked once.
    pub fn keeps_record(&self, start: u64, read: impl FnOnce() -> bool) -> bool {
        let notes = self.0.read().unwrap_or_else(PoisonError::into_inner).functions.get(&start).copied();
        notes.and_then(|notes| notes.keeps_record).unwrap_or_else(|| {
            let keeps_record = read();
            let mut filled = self.0.write().unwrap_or_else(PoisonError::into_inner);
            *filled.functions.entry(start).or_default().keeps_record.insert(keeps_record)
        })
    }

    /// The function that holds `address`, if `read` has given it before or gives it now.
    #[cfg(feature = "dwarf")]
    pub fn described(&self, address: u64, read: impl FnOnce() -> Option<Function>) -> Option<Function> {
        let filled = self.0.read().unwrap_or_else(PoisonError::into_inner);
        let next = filled.described.range(address.checked_add(1)?..).next().map(|(_, &function)| function);
        drop(filled);
        next.filter(|function| function.start <= address).or_else(|| {
            let function = read()?;
            self.0.write().unwrap_or_else(PoisonError::into_inner).described.insert(function.end, function);
            Some(function)
        })
    }

    /// Counts a fill in the function at `start`, and gives the number of earlier ones.
    pub fn count_fill(&self, start: u64) -> u8 {
        let mut filled = self.0.write().unwrap_or_else(PoisonError::into_inner);
        let fills = &mut filled.functions.entry(start).or_default().fills;
        std::mem::replace(fills, fills.saturating_add(1))
    }

    /// The shared copy of a row that belongs to no range.
    pub fn share(&self, row: Row) -> Arc<Row> {
        self.0.write().unwrap_or_else(PoisonError::into_inner).share(row)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::walk::Next;

    /// A row that is told from others by `number`.
    fn row(number: u8) -> Row {
        Row::new(Next::Millicode(number))
    }

    fn covering(pc: Pc, range: Range<u64>) -> Coverage {
        let ranges = vec![range];
        match pc.after_call {
            true => Coverage { return_addresses: ranges, ..Coverage::default() },
            false => Coverage { interrupted: ranges, ..Coverage::default() },
        }
    }

    #[test]
    fn a_filled_range_answers_for_its_own_kind_of_pc_and_never_changes() {
        let table = RowTable::default();
        let fill = |pc, range, number| *table.get_or_fill(pc, || (covering(pc, range), row(number)));
        assert_eq!(fill(Pc::returning_to(24), 20..30, 1), row(1));
        assert_eq!(fill(Pc::returning_to(29), 0..100, 2), row(1));
        assert_eq!(fill(Pc::interrupted(24), 24..25, 3), row(3));
        assert_eq!(fill(Pc::returning_to(30), 0..100, 4), row(4));
        let found = [19, 20, 99].map(|address| fill(Pc::returning_to(address), 0..100, 5));
        assert_eq!(found, [row(5), row(1), row(4)]);
    }

    #[test]
    fn threads_that_fill_one_range_at_once_get_the_same_row() {
        let table = RowTable::default();
        let rows: Vec<_> = std::thread::scope(|scope| {
            let table = &table;
            let fill = |number| {
                scope.spawn(move || table.get_or_fill(Pc::interrupted(8), || (Coverage::default(), row(number))))
            };
            let threads: Vec<_> = (0..4).map(fill).collect();
            threads.into_iter().map(|thread| thread.join().unwrap()).collect()
        });
        assert!(rows.iter().all(|row| Arc::ptr_eq(row, &rows[0])));
    }
}
