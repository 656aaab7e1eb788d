//! The methods that fill a row, in their order: the frame record, then the tables, then the code alone.

use std::ops::Range;

use super::Binary;
use crate::code::{self, Coverage, Layout};
use crate::descriptor::{Arch, Code};
use crate::walk::{Next, Pc, RecordState, Row, Source};
use crate::{Function, Origin, Stop};

/// The addresses that a row holds for besides the pc that it was asked for, and the row.
type Filling = (Coverage, Row);

fn for_one_pc(row: Row) -> Filling {
    (Coverage::default(), row)
}

pub(super) fn row_of(layout: &Layout, origin: Origin) -> Row {
    Row { record: RecordState::new(layout.record, layout.pointer_intact), ..Row::new(Next::Rule(layout.rule, origin)) }
}

impl Binary {
    /// A frame record needs no second opinion. At a call the tables are exact, since exceptions rely on them, so the
    /// code of a function without a record is not read beyond its prologue. Elsewhere most compilers leave the tables
    /// out of date, and then they serve only if the code gives no answer.
    pub(super) fn fill(&self, code: &Code<'_>, pc: Pc, function: Option<Function>) -> Filling {
        if let Some(row) = self.row_in_go(code, pc, function) {
            return for_one_pc(row);
        }
        let tables_are_exact = pc.after_call || self.target.arch.exact_tables;
        let keeps_no_record = || {
            function.is_some_and(|function| {
                !self.rows.keeps_record(function.start, || code::may_keep_record(code, function))
            })
        };
        if tables_are_exact
            && self.reads_tables()
            && keeps_no_record()
            && let Some(from_tables) = self.fill_from_tables(pc)
        {
            return from_tables;
        }
        match code::read(code, pc, function) {
            Ok(layout) => {
                let is_vouched = layout.origin == Origin::FrameRecord || !tables_are_exact;
                let from_tables = if is_vouched { None } else { self.fill_from_tables(pc) };
                // Other addresses of the tables' range may have a frame record, which comes first.
                from_tables.map_or_else(|| self.fill_from_code(code, pc, function, &layout), |(_, row)| for_one_pc(row))
            }
            // The function has given up its frame, as `longjmp` does, which its tables don't say.
            Err(Stop::UnknownRegister) => for_one_pc(Row::new(Next::Stop(Stop::UnknownRegister))),
            Err(stop) => for_one_pc(self.fill_from_tables(pc).map_or(Row::new(Next::Stop(stop)), |(_, row)| row)),
        }
    }

    fn fill_from_code(&self, code: &Code<'_>, pc: Pc, function: Option<Function>, layout: &Layout) -> Filling {
        let mut coverage =
            layout.coverage(code, pc, function, &|address| self.rows.get(Pc::interrupted(address)).map(|row| row.next));
        // Without a frame record, the tables come first at a call. A function of unknown extent has no tables.
        if layout.origin != Origin::FrameRecord && self.reads_tables() && function.is_some() && !pc.after_call {
            coverage.return_addresses.clear();
        }
        (coverage, row_of(layout, layout.origin))
    }

    fn reads_tables(&self) -> bool {
        cfg_select! {
            feature = "dwarf" => self.tables.is_some(),
            _ => false,
        }
    }

    fn fill_from_tables(&self, pc: Pc) -> Option<Filling> {
        let (next, range) = self.second_pass_with_range(pc)?;
        let Next::Rule(rule, origin) = next else { return Some(for_one_pc(Row::new(next))) };
        let layout = Layout::new(self.target.arch, rule);
        // Tables speak for other addresses only where the first pass would not: they are exact, and show no record.
        let is_shared = (pc.after_call || self.target.arch.exact_tables) && layout.record.is_none();
        let mut coverage = Coverage::default();
        let ranges = if pc.after_call { &mut coverage.return_addresses } else { &mut coverage.interrupted };
        ranges.extend(is_shared.then_some(range));
        Some((coverage, row_of(&layout, origin)))
    }

    /// What the tables alone say about `pc`.
    pub fn second_pass(&self, pc: Pc) -> Option<Next> {
        self.second_pass_with_range(pc).map(|(next, _)| next)
    }

    fn second_pass_with_range(&self, pc: Pc) -> Option<(Next, Range<u64>)> {
        cfg_select! {
            feature = "dwarf" => self.tables.as_ref()?.next(&self.image, pc).filter(|(next, _)| is_possible(self.target.arch, next, pc)),
            _ => { _ = pc; None }
        }
    }
}

/// Tables that were written by hand can put the return address where it cannot be.
fn is_possible(arch: &Arch, next: &Next, pc: Pc) -> bool {
    let Next::Rule(rule, _) = next else { return true };
    match (rule.cfa, rule.return_address) {
        (Source::Register(base, top), Source::Memory(slot_base, slot)) => {
            base != slot_base || slot < top || arch.saves_link_in_caller
        }
        (_, Source::Memory(..)) => true,
        _ => !pc.after_call,
    }
}
