//! Finds the code that has the same layout as a pc, so that one reading fills the rows of most of a function.
//!
//! That is all the code to which paths lead from the pc before an instruction touches the frame. Finding it takes only
//! decoding, and no state.

use core::ops::Range;

use super::needs::Needs;
use super::{Function, Layout};
use crate::abi::Pc;
use crate::descriptor::{Code, Effect, Flow, Insn};
use crate::walk::Next;

/// How far to look for other addresses with the same row. It grows as a function is seen to be hot.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Effort {
    Near,
    Further,
    Whole,
}

impl Effort {
    /// For a function in which so many rows have been filled before.
    pub fn after(fills: u8) -> Self {
        match fills {
            0 => Self::Near,
            1..3 => Self::Further,
            _ => Self::Whole,
        }
    }

    /// The most straight runs of instructions, and the most instructions, that are read for one pc.
    fn limits(self) -> (usize, usize) {
        match self {
            Self::Near => (1, 16),
            Self::Further => (8, 128),
            Self::Whole => (192, 8192),
        }
    }
}

/// The addresses that have one layout, with their mode bit.
#[derive(Default, Debug, PartialEq)]
pub(crate) struct Coverage {
    pub interrupted: Vec<Range<u64>>,
    /// Only the addresses in these that follow a call count.
    pub return_addresses: Vec<Range<u64>>,
}

/// What the row of an interrupted pc says, if it is filled.
type FilledRules<'a> = &'a dyn Fn(u64) -> Option<Next>;

/// Why a straight run of instructions ends.
enum End {
    /// It goes on elsewhere, or comes to an epilogue.
    InFrame,
    /// It does what a function with this frame would not: it opens a frame, or leaves without closing one.
    Foreign,
}

struct Search<'a> {
    code: &'a Code<'a>,
    needs: Needs,
    extent: Range<u64>,
    filled: FilledRules<'a>,
    /// Each ends after its last instruction or, if that touches the frame, just after that instruction's start.
    runs: Vec<Range<u64>>,
    most_runs: usize,
    branch_targets: Vec<u64>,
    return_addresses: Vec<u64>,
    instructions_left: usize,
}

impl Layout {
    /// The addresses that have this layout, which was read for `pc`. Paths end where a row is filled already.
    pub fn coverage(
        &self,
        code: &Code<'_>,
        pc: Pc,
        function: Option<Function>,
        effort: Effort,
        filled: FilledRules<'_>,
    ) -> Coverage {
        let arch = code.target.arch;
        if pc.after_call {
            let calls = self.calls.map(|(start, end)| start.saturating_add(1)..end.saturating_add(1));
            return Coverage { return_addresses: calls.into_iter().collect(), ..Coverage::default() };
        }
        let needs = Needs::of(arch, self.rule, self.pointer_intact);
        let holds_at_calls = self.saves_return_address() && needs.outlive_call();
        // gcc puts the cold parts of x86 functions below all the code, one straight after the other's last call.
        let lowest = if arch.link.is_some() { 0 } else { self.prologue.unwrap_or(pc.address) };
        let (most_runs, instructions_left) = effort.limits();
        let mut search = Search {
            code,
            needs,
            extent: function.map_or(lowest..u64::MAX, |function| function.start..function.end),
            filled,
            runs: Vec::new(),
            most_runs,
            branch_targets: Vec::new(),
            return_addresses: Vec::new(),
            instructions_left,
        };
        search.follow_branches(pc.address);
        let may_be_cold = arch.link.is_none() && function.is_none() && self.prologue.is_none();
        if holds_at_calls && !may_be_cold {
            search.follow_calls();
        }
        let interrupted = joined(search.runs);
        // A return address belongs to the run that has its call.
        let return_addresses = interrupted.iter().filter(|_| holds_at_calls && !search.return_addresses.is_empty());
        let return_addresses = return_addresses.map(|run| run.start + 1..run.end.saturating_add(1)).collect();
        Coverage { interrupted, return_addresses }
    }
}

/// The same addresses in as few ranges as can be.
fn joined(mut runs: Vec<Range<u64>>) -> Vec<Range<u64>> {
    runs.sort_unstable_by_key(|run| run.start);
    runs.dedup_by(|next, kept| {
        let touches = next.start <= kept.end;
        kept.end = if touches { kept.end.max(next.end) } else { kept.end };
        touches
    });
    runs
}

impl Search<'_> {
    /// Goes on after each call. If it never returns, the code there is another function's or has no frame, and some
    /// path from there shows that before the next call. All that those paths have found is then dropped.
    fn follow_calls(&mut self) {
        let mut index = 0;
        while let Some(&address) = self.return_addresses.get(index) {
            index += 1;
            let before = (self.runs.len(), self.return_addresses.len());
            if !self.follow_branches(address) {
                self.runs.truncate(before.0);
                self.return_addresses.truncate(before.1);
            }
        }
    }

    /// Follows the paths from `start` as far as their calls, and returns whether all of them stay in the frame.
    fn follow_branches(&mut self, start: u64) -> bool {
        let mut stays_in_frame = true;
        self.branch_targets.push(start);
        while let Some(address) = self.branch_targets.pop() {
            if self.runs.iter().any(|run| run.contains(&address)) {
                continue;
            }
            stays_in_frame &= self.extent.contains(&address)
                && match (self.filled)(address) {
                    Some(next) => matches!(next, Next::Rule(rule, _) if rule.cfa() == self.needs.rule.cfa()),
                    None => self.runs.len() < self.most_runs && matches!(self.run(address), End::InFrame),
                };
        }
        stays_in_frame
    }

    fn run(&mut self, start: u64) -> End {
        let next_run = self.runs.iter().map(|run| run.start).filter(|&other| other > start).min();
        let (limit, mut address) = (next_run.unwrap_or(u64::MAX).min(self.extent.end), start);
        let (reason, end) = loop {
            let (decoded, after_start) = (self.code.decode(address), address.saturating_add(1));
            let Some(insn) = decoded.as_ref().filter(|_| self.instructions_left > 0) else {
                break (End::Foreign, after_start);
            };
            self.instructions_left -= 1;
            if self.touches_frame(address, insn) {
                break (if self.closes_frame(address, insn) { End::InFrame } else { End::Foreign }, after_start);
            }
            let next = address.saturating_add(insn.span());
            match self.step(address, insn) {
                Some(End::Foreign) => break (End::Foreign, after_start),
                None if next < limit => address = next,
                _ => break (End::InFrame, next),
            }
        };
        self.runs.push(start..end);
        reason
    }

    /// Notes where an instruction leads that leaves the frame alone. `None` if that is the next one.
    #[inline]
    fn step(&mut self, address: u64, insn: &Insn) -> Option<End> {
        if insn.skip != 0 {
            self.branch_targets.push(address.wrapping_add(insn.skip.into()));
        }
        match insn.flow {
            Flow::Next | Flow::Syscall | Flow::Literal(_) => return None,
            Flow::Branch(target) => {
                self.branch_targets.push(target);
                return None;
            }
            Flow::Jump(target) => self.branch_targets.push(target),
            Flow::Call(_) => self.return_addresses.push(address.wrapping_add(insn.span())),
            _ => return Some(End::Foreign),
        }
        Some(End::InFrame)
    }

    fn delay_slot(&self, address: u64, insn: &Insn) -> Option<Insn> {
        let length = insn.length.into();
        (insn.span() != length).then(|| self.code.decode(address.wrapping_add(length)))?
    }

    /// Whether the layout may be another after an instruction and its delay slot.
    #[inline]
    fn touches_frame(&self, address: u64, insn: &Insn) -> bool {
        let touches = |insn: &Insn| insn.effects().iter().any(|effect| self.needs.may_end_at(effect));
        touches(insn) || self.delay_slot(address, insn).as_ref().is_some_and(touches)
    }

    /// Whether an instruction that touches the frame begins an epilogue. One that returns without moving sp further
    /// than a frameless function does is none.
    fn closes_frame(&self, address: u64, insn: &Insn) -> bool {
        let (arch, slot) = (self.code.target.arch, self.delay_slot(address, insn));
        let mut effects = insn.effects().iter().chain(slot.iter().flat_map(|slot| slot.effects()));
        let is_bare_return = arch.link.is_none() && matches!(insn.flow, Flow::Return(_));
        !is_bare_return
            && effects.any(|effect| match *effect {
                Effect::Add { to, from, amount } => to == arch.sp && (from != arch.sp || amount > 0),
                Effect::Load { to, base, .. } => {
                    to != arch.sp
                        && (base == arch.sp || self.needs.used >> base & 1 == 1)
                        && insn.written() >> arch.sp & 1 == 0
                }
                _ => false,
            })
    }
}
