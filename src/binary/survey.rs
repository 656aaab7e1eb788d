//! What a file's functions offer to a walker, before anything is recorded.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::Binary;
use crate::Function;
use crate::code::{self, Transfer};
use crate::descriptor::Code;
use crate::elf::{Image, Richness};
use crate::walk::{Next, Pc};

#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub(crate) struct FunctionFacts {
    /// An ELF address.
    pub(crate) start: u64,
    /// It makes no call, so it needs no record.
    pub(crate) is_leaf: bool,
    /// It saves its return address and sets a frame pointer.
    pub(crate) keeps_record: bool,
    /// It is a leaf that saves only the frame pointer, which misleads the kernel's walker.
    pub(crate) short_leaf_record: bool,
    /// The kernel's walker can follow its record.
    pub(crate) kernel_follows: bool,
    pub(crate) has_tables: bool,
    /// There is a way to its caller from its entry and from each of its calls.
    pub(crate) walkable: bool,
}

/// The functions that symbols, tables, prologues and direct calls reveal, in address order. `None` for an unknown architecture.
pub(crate) fn survey(image: Arc<Image>) -> Option<Vec<FunctionFacts>> {
    let binary = Binary::new(image, true)?;
    let named = binary.image.symbols().filter(|symbol| !symbol.is_plt && !symbol.is_label);
    let mut pending: Vec<u64> = named.map(|symbol| symbol.start | u64::from(symbol.mode)).collect();
    #[cfg(feature = "dwarf")]
    pending.extend(binary.tables.iter().flat_map(|tables| tables.starts(&binary.image)));
    let (mut seen, mut facts) = (BTreeSet::new(), Vec::new());
    if binary.image.richness() < Richness::Symbols {
        // These come last, so that a symbol's mode bit wins over a guessed one.
        pending.splice(..0, probed_starts(&binary));
    }
    while let Some(entry) = pending.pop() {
        let start = binary.target.arch.code_address(entry);
        let Some(code) = binary.code(start).filter(|_| seen.insert(start)) else { continue };
        let function = binary.function(start).unwrap_or(Function::entered_at(entry));
        let is_stub = binary.image.got_slot(&code, entry).is_some();
        if !is_stub && !function.is_fragment && binary.target.arch.code_address(function.start) == start {
            facts.push(facts_of(&binary, &code, function, &mut pending));
        }
    }
    facts.sort_unstable_by_key(|facts| facts.start);
    Some(facts)
}

/// The starts of the functions around evenly spread addresses. In a stripped file, nothing else leads to a function that
/// is called through a pointer, and `main` is one.
fn probed_starts(binary: &Binary) -> Vec<u64> {
    const MOST_PROBES: u64 = 1024;
    const SMALLEST_STEP: u64 = 32;
    let (arch, ranges) = (binary.target.arch, binary.image.code_ranges());
    let size = ranges.iter().fold(0, |sum: u64, range| sum.saturating_add(range.end - range.start));
    let step = (size / MOST_PROBES).next_multiple_of(SMALLEST_STEP).max(SMALLEST_STEP);
    let probe = |address: u64| {
        let mode = (arch.guess_mode)(&binary.code(address)?, address) & arch.mode_mask;
        Some(binary.function_start(Pc::interrupted(address | mode))? | mode)
    };
    ranges
        .into_iter()
        .flat_map(|range| range.step_by(step.try_into().unwrap_or(usize::MAX)))
        .filter_map(probe)
        .collect()
}

impl Binary {
    /// The facts of the function that `pc` lies in.
    pub(crate) fn facts_at(&self, pc: Pc) -> Option<FunctionFacts> {
        let (arch, start) = (self.target.arch, self.function_start(pc)?);
        let code = self.code(start)?;
        let mode = if pc.after_call { pc.address } else { (arch.guess_mode)(&code, pc.address) } & arch.mode_mask;
        let function = self.function(start).unwrap_or(Function::entered_at(start | mode));
        (!function.is_fragment).then(|| facts_of(self, &code, function, &mut Vec::new()))
    }
}

/// Functions seldom change their frame between calls, so a few calls stand for all.
const CALLS_TRIED: usize = 4;

fn facts_of(binary: &Binary, code: &Code<'_>, function: Function, callees: &mut Vec<u64>) -> FunctionFacts {
    let mut pcs = vec![Pc::interrupted(function.start)];
    let summary = code::summarize(code, function, |transfer| match transfer {
        Transfer::Call(callee) => callees.push(callee),
        Transfer::ReturnsTo(address) if pcs.len() <= CALLS_TRIED => pcs.push(Pc::returning_to(address)),
        _ => {}
    });
    let has_way_out =
        |&pc: &Pc| matches!(binary.row(pc).next, Next::Rule(..) | Next::Signal(_) | Next::Stop(crate::Stop::Root));
    let start = binary.target.arch.code_address(function.start);
    #[cfg(feature = "dwarf")]
    let has_tables = binary.tables.as_ref().is_some_and(|tables| tables.covers(&binary.image, start));
    #[cfg(not(feature = "dwarf"))]
    let has_tables = false;
    let full_record = summary.record.filter(|record| record.return_address.is_some());
    FunctionFacts {
        start,
        is_leaf: pcs.len() == 1,
        keeps_record: full_record.is_some() || summary.floats,
        short_leaf_record: summary.record.is_some() && full_record.is_none(),
        kernel_follows: full_record.is_some_and(|record| record.kernel_follows),
        has_tables,
        // At an entry the link register is right in any encoding, which says nothing of the rest.
        walkable: code.decode(function.start).is_some() && pcs.iter().all(has_way_out),
    }
}
