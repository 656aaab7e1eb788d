//! Finds the code that has the same layout as a pc, so that one reading fills the rows of most of a function.
//!
//! That is all the code to which paths lead from the pc before an instruction touches the frame. Finding it takes only
//! decoding, and no state.

use core::ops::Range;

use super::{Function, Layout};
use crate::abi::Pc;
use crate::descriptor::{Arch, Code, Effect, Flow, Insn};
use crate::walk::{Next, Rule, Source};

/// The most straight runs of instructions, and the most instructions, that are read for one pc.
const MOST_RUNS: usize = 192;
const MOST_INSTRUCTIONS: usize = 8192;

/// The addresses that have one layout, with their mode bit. The ranges may overlap.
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
    rule: Rule,
    /// The mask of the registers that the rule depends on.
    used: u64,
    extent: Range<u64>,
    filled: FilledRules<'a>,
    /// From the first instruction of each run to its last.
    runs: Vec<Range<u64>>,
    branch_targets: Vec<u64>,
    return_addresses: Vec<u64>,
    instructions_left: usize,
}

impl Layout {
    /// The addresses that have this layout, which was read for `pc`. Paths end where a row is filled already.
    pub fn coverage(&self, code: &Code<'_>, pc: Pc, function: Option<Function>, filled: FilledRules<'_>) -> Coverage {
        let arch = code.target.arch;
        if pc.after_call {
            let calls = self.calls.map(|(start, end)| start.saturating_add(1)..end.saturating_add(1));
            return Coverage { return_addresses: calls.into_iter().collect(), ..Coverage::default() };
        }
        // The row also says whether the kernel's frame pointer is still the caller's.
        let intact_pointer =
            arch.frame_pointers.first().filter(|_| self.pointer_intact).map_or(0, |pointer| 1 << pointer);
        let used = sources(&self.rule).fold(1 << arch.sp | intact_pointer, |mask, source| match source {
            Source::Register(base, _) | Source::Memory(base, _) | Source::StoredSp { base, .. } => mask | 1u64 << base,
            Source::Unknown => mask,
        });
        // gcc puts the cold parts of x86 functions below all the code, one straight after the other's last call.
        let lowest = if arch.link.is_some() { 0 } else { self.prologue.unwrap_or(pc.address) };
        let mut search = Search {
            code,
            rule: self.rule,
            used,
            extent: function.map_or(lowest..u64::MAX, |function| function.start..function.end),
            filled,
            runs: Vec::new(),
            branch_targets: Vec::new(),
            return_addresses: Vec::new(),
            instructions_left: MOST_INSTRUCTIONS,
        };
        search.follow_branches(pc.address);
        if !self.saves_return_address() || !outlives_call(arch, used) {
            return Coverage { interrupted: search.runs, ..Coverage::default() };
        }
        search.follow_calls();
        // A return address belongs to the run that has its call.
        let return_addresses = search.runs.iter().filter_map(|run| {
            let last = run.end - 1;
            let call = code
                .decode(last)
                .filter(|insn| matches!(insn.flow, Flow::Call(_)) && !search.touches_frame(last, insn))?;
            let address = last.checked_add(call.span())?;
            Some(address..address.checked_add(1)?)
        });
        Coverage { return_addresses: return_addresses.collect(), interrupted: search.runs }
    }
}

fn sources(rule: &Rule) -> impl Iterator<Item = Source> {
    [rule.cfa, rule.return_address].into_iter().chain(rule.frame_pointers)
}

/// Whether a walk still has the registers in a mask when it comes to a return address.
fn outlives_call(arch: &Arch, registers: u64) -> bool {
    let kept =
        arch.frame_pointers.iter().chain(&[arch.sp, Rule::CFA]).fold(0, |mask, register| mask | 1u64 << register);
    registers & !kept == 0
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
                    Some(next) => matches!(next, Next::Rule(rule, _) if rule.cfa == self.rule.cfa),
                    None => self.runs.len() < MOST_RUNS && matches!(self.run(address), End::InFrame),
                };
        }
        stays_in_frame
    }

    fn run(&mut self, start: u64) -> End {
        let next_run = self.runs.iter().map(|run| run.start).filter(|&other| other > start).min();
        let (limit, mut address) = (next_run.unwrap_or(u64::MAX).min(self.extent.end), start);
        let end = loop {
            let decoded = self.code.decode(address);
            let Some(insn) = decoded.as_ref().filter(|_| self.instructions_left > 0) else { break End::Foreign };
            self.instructions_left -= 1;
            let next = address.saturating_add(insn.span());
            match self.step(address, insn) {
                Some(end) => break end,
                None if next >= limit => break End::InFrame,
                None => address = next,
            }
        };
        self.runs.push(start..address.saturating_add(1));
        end
    }

    /// Notes where an instruction leads. `None` if the next one has the same layout.
    #[inline]
    fn step(&mut self, address: u64, insn: &Insn) -> Option<End> {
        if self.touches_frame(address, insn) {
            return Some(if self.closes_frame(address, insn) { End::InFrame } else { End::Foreign });
        }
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
        let touches = |insn: &Insn| insn.effects().iter().any(|effect| self.changes_layout(effect));
        touches(insn) || self.delay_slot(address, insn).as_ref().is_some_and(touches)
    }

    #[inline]
    fn changes_layout(&self, effect: &Effect) -> bool {
        let arch = self.code.target.arch;
        let is_preserved = |register| register == arch.return_register() || arch.frame_pointers.contains(&register);
        effect.written() & self.used != 0
            || match *effect {
                // It may finish a frame record.
                Effect::Add { to, from, .. } => {
                    (from == arch.sp || self.used >> from & 1 == 1) && arch.records.iter().any(|it| it.pointer == to)
                }
                Effect::Load { to, base, offset } => is_preserved(to) && self.is_slot(base, offset),
                Effect::Store { from, base, offset } => {
                    let is_saved_now = sources(&self.rule).any(|source| source == Source::Register(from, 0));
                    is_preserved(from) && (is_saved_now && base == arch.sp || self.is_slot(base, offset))
                }
                _ => false,
            }
    }

    /// Whether the rule reads the word at `base + offset`.
    fn is_slot(&self, base: u8, offset: i32) -> bool {
        sources(&self.rule).any(|source| source == Source::Memory(base, offset))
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
                        && (base == arch.sp || self.used >> base & 1 == 1)
                        && insn.written() >> arch.sp & 1 == 0
                }
                _ => false,
            })
    }
}
