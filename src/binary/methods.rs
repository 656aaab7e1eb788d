//! The methods that fill a row, in their order: the frame record, then the tables, then the code alone.

use std::ops::Range;

use super::Binary;
use crate::code::{self, Coverage, Effort, Layout};
use crate::descriptor::{Arch, Code};
#[cfg(feature = "dwarf")]
use crate::tables::Extent;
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
        // Most functions are met once or twice. Stripped code costs more to read again than to cover at once.
        let effort = function.map_or(Effort::Whole, |function| Effort::after(self.rows.count_fill(function.start)));
        let tables_are_exact = pc.after_call || self.target.arch.exact_tables;
        let keeps_no_record = || {
            function.is_some_and(|function| {
                !self.rows.keeps_record(function.start, || code::may_keep_record(code, function))
            })
        };
        if tables_are_exact
            && self.reads_tables()
            && keeps_no_record()
            && let Some(from_tables) = self.fill_from_tables(pc, effort)
        {
            return from_tables;
        }
        if effort != Effort::Near
            && let Some(from_ahead) = self.fill_from_ahead(code, pc)
        {
            return from_ahead;
        }
        let layout = code::read(code, pc, function);
        let asks_tables = match &layout {
            Ok(layout) => layout.origin != Origin::FrameRecord && tables_are_exact,
            // The function has given up its frame, as `longjmp` does, which its tables don't say.
            Err(stop) => *stop != Stop::UnknownRegister,
        };
        // Other addresses of the tables' range may have a frame record, which comes first.
        if asks_tables && let Some((_, row)) = self.fill_from_tables(pc, Effort::Near) {
            return for_one_pc(row);
        }
        let has_record = layout.is_ok_and(|layout| layout.origin == Origin::FrameRecord);
        match if has_record { layout } else { code::or_as_cold_part(layout, code, pc, function) } {
            Ok(layout) => self.fill_from_code(code, pc, function, &layout, effort),
            Err(stop) => for_one_pc(Row::new(Next::Stop(stop))),
        }
    }

    /// Takes a row only from a method that would come first at `pc` too.
    fn fill_from_ahead(&self, code: &Code<'_>, pc: Pc) -> Option<Filling> {
        if pc.after_call {
            return None;
        }
        let (interrupted, row) = code::row_ahead(code, pc.address, &|address| self.rows.next_filled(address))?;
        let comes_first = match row.next {
            Next::Rule(_, Origin::FrameRecord) => true,
            Next::Rule(_, Origin::Code | Origin::LinkRegister) => {
                !(self.target.arch.exact_tables && self.reads_tables())
            }
            _ => false,
        };
        comes_first.then(|| (Coverage { interrupted, ..Coverage::default() }, row))
    }

    fn fill_from_code(
        &self,
        code: &Code<'_>,
        pc: Pc,
        function: Option<Function>,
        layout: &Layout,
        effort: Effort,
    ) -> Filling {
        let filled = |address| self.rows.get(Pc::interrupted(address)).map(|row| row.next);
        let mut coverage = layout.coverage(code, pc, function, effort, &filled);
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

    fn fill_from_tables(&self, pc: Pc, effort: Effort) -> Option<Filling> {
        let (next, alike) = self.second_pass_with_ranges(pc, effort)?;
        let Next::Rule(rule, origin) = next else { return Some(for_one_pc(Row::new(next))) };
        let layout = Layout::new(self.target.arch, rule);
        // Tables speak for other addresses only where the first pass would not: they are exact, and show no record.
        let is_shared = (pc.after_call || self.target.arch.exact_tables) && layout.record.is_none();
        let mut coverage = Coverage::default();
        if is_shared {
            *(if pc.after_call { &mut coverage.return_addresses } else { &mut coverage.interrupted }) = alike;
        }
        Some((coverage, row_of(&layout, origin)))
    }

    /// What the tables alone say about `pc`.
    pub fn second_pass(&self, pc: Pc) -> Option<Next> {
        self.second_pass_with_ranges(pc, Effort::Near).map(|(next, _)| next)
    }

    #[cfg(feature = "dwarf")]
    fn second_pass_with_ranges(&self, pc: Pc, effort: Effort) -> Option<(Next, Vec<Range<u64>>)> {
        let extent = if effort == Effort::Near { Extent::Row } else { Extent::Function };
        let answer = self.tables.as_ref()?.next(&self.image, pc, extent);
        answer.filter(|(next, _)| is_possible(self.target.arch, next, pc))
    }

    #[cfg(not(feature = "dwarf"))]
    fn second_pass_with_ranges(&self, _: Pc, _: Effort) -> Option<(Next, Vec<Range<u64>>)> {
        None
    }
}

/// Tables that were written by hand can put the return address where it cannot be.
#[cfg(feature = "dwarf")]
fn is_possible(arch: &Arch, next: &Next, pc: Pc) -> bool {
    let Next::Rule(rule, _) = next else { return true };
    match (rule.cfa(), rule.return_address()) {
        (Source::Register(base, top), Source::Memory(slot_base, slot)) => {
            base != slot_base || slot < top || arch.saves_link_in_caller
        }
        (_, Source::Memory(..)) => true,
        // glibc's `longjmp` describes the frame that it jumps to, by way of the jump buffer.
        (Source::Register(base, _), _) if arch.link.is_none() && base != arch.sp => false,
        _ => !pc.after_call,
    }
}
