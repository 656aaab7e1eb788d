//! The layout at a pc whose function is not known.
//!
//! The way from the pc to a return needs no start. The nearest prologue before the pc gives a second opinion, and the
//! only one where the function never returns.

use super::backward::{self, LONGEST_FUNCTION};
use super::explore::MOST_INSTRUCTIONS;
use super::from_entry::{Depth, FromEntry};
use super::known::{at_unreached_pc, is_frameless, moves_with_probe_loop};
use super::layout::{Extent, Layout};
use super::locate::confirms;
use super::state::State;
use super::to_exit::{Horizon, ToExit, Trust, is_aligned_for_call};
use crate::Stop;
use crate::abi::Pc;
use crate::descriptor::Code;
use crate::walk::Rule;

/// This many prologues are followed to the pc before giving up.
const PROLOGUES: usize = 6;
/// This many instructions that lower sp are looked at, most of which push arguments on x86.
const FRAME_OPENINGS: usize = 512;

/// What one prologue says about the pc.
enum Verdict {
    Layout(Layout),
    /// It is a later step of a prologue further back, or the pc is not in its function.
    TryEarlier,
    /// The pc is beyond its function, or behind a jump table.
    Unrelated,
    /// It contradicts the way to a return, and nothing says which is wrong.
    Conflict,
}

pub(super) fn read(code: &Code<'_>, pc: Pc) -> Result<Layout, Stop> {
    let arch = code.target.arch;
    let mut exit = ToExit::find(code, pc, 0..u64::MAX, Horizon::Return);
    if matches!(exit.found, Some((_, Trust::IfCallsReturn))) {
        exit.prove_calls(code);
    }
    match exit.found {
        Some((rule, Trust::Certain)) if is_frameless(arch, &rule) => return Ok(Layout::new(arch, rule)),
        None | Some((_, Trust::Guessed | Trust::IfCallsReturn)) if is_before_prologue(code, pc, &exit) => {
            return Ok(Layout::new(arch, Rule::at_entry(arch)));
        }
        _ => {}
    }
    let (mut entry, mut tries) = (FromEntry::default(), 0..PROLOGUES);
    for start in backward::prologues(code, pc.address).take(FRAME_OPENINGS) {
        let extent = arch.code_address(start)..arch.code_address(start).saturating_add(LONGEST_FUNCTION);
        entry.read(code, start, extent.clone(), pc, Depth::Prologue(MOST_INSTRUCTIONS));
        if !may_be_entry(code, &entry) {
            continue;
        }
        let verdict = confirmed_body(code, &entry, start, pc, &exit).map(Verdict::Layout).unwrap_or_else(|| {
            if entry.at_pc.is_none() || entry.needs_rest_of_function() {
                entry.read(code, start, extent, pc, Depth::ToPc);
            }
            weigh(code, &entry, start, pc, &mut exit)
        });
        match verdict {
            Verdict::Layout(layout) if moves_with_probe_loop(arch, &layout, &exit) => return Err(Stop::UnknownLayout),
            Verdict::Layout(layout) => return Ok(Layout { prologue: Some(start), ..layout }),
            Verdict::TryEarlier if tries.next().is_some() => {}
            Verdict::TryEarlier | Verdict::Unrelated => break,
            Verdict::Conflict => return Err(Stop::UnknownLayout),
        }
    }
    entry = FromEntry::default();
    at_unreached_pc(code, &entry, pc, exit)
}

/// Whether the pc comes before the whole prologue of a function that may never return.
fn is_before_prologue(code: &Code<'_>, pc: Pc, exit: &ToExit) -> bool {
    exit.before_prologue && !exit.in_body && !backward::follows_frame_opening(code, pc.address)
}

/// Whether a pass may have started at a function's entry. Where arguments are pushed, a start in the middle of a
/// function gives itself away: it pops what it never pushed, or leaves the stack misaligned for its call.
fn may_be_entry(code: &Code<'_>, entry: &FromEntry) -> bool {
    let arch = code.target.arch;
    let is_fit_for_calls = |snapshot| {
        let state = State::of_snapshot(arch, snapshot);
        state.sp_offset().is_none_or(|offset| is_aligned_for_call(arch, offset)) || state.record().is_some()
    };
    arch.link.is_some() || (!entry.pops_too_much && entry.after_call.as_ref().is_none_or(is_fit_for_calls))
}

/// The layout after the prologue, if the pc is in a function's body and the way to a return finds the same frame.
fn confirmed_body(code: &Code<'_>, entry: &FromEntry, start: u64, pc: Pc, exit: &ToExit) -> Option<Layout> {
    let (rule, _) = exit.found.filter(|_| exit.in_body && (pc.after_call || entry.at_pc.is_none()))?;
    let state = State::of_snapshot(code.target.arch, entry.after_call.as_ref()?);
    let layout = entry.layout(&state).filter(|it| it.saves_return_address() && confirms(&state, &rule))?;
    match layout.record {
        Some(_) if pc.after_call => Some(Layout { extent: Extent::Calls { start, end: pc.address }, ..layout }),
        Some(_) => exit.keeps_pointer.then_some(layout),
        // Whether the frame is fixed depends on the rest of the function.
        None if state.floating_pointer().is_some() => None,
        // The way out also knows of registers that were saved after the first call.
        None => Some(Layout::new(code.target.arch, rule)),
    }
}

fn weigh(code: &Code<'_>, entry: &FromEntry, start: u64, pc: Pc, exit: &mut ToExit) -> Verdict {
    match entry.at_pc.as_ref().filter(|state| !state.history.opened_second_frame) {
        Some(state) => weigh_reached(code, entry, state, start, pc, exit),
        None => weigh_unreached(code, entry, pc, exit),
    }
}

/// A path leads from the prologue to the pc. It may have run on after a call that never returns.
fn weigh_reached(code: &Code<'_>, entry: &FromEntry, state: &State, start: u64, pc: Pc, exit: &mut ToExit) -> Verdict {
    let arch = code.target.arch;
    let Some(layout) = entry.layout(state) else { return Verdict::TryEarlier };
    let layout = Layout { extent: entry.straight_from.map_or(Extent::Pc, Extent::StraightFrom), ..layout };
    let crosses_no_call = if pc.after_call { entry.returns_from_first_call } else { !state.history.called };
    let is_in_prologue = !exit.in_body && code.runs_to(start, pc.address, 0);
    match exit.found {
        Some((rule, _)) if confirms(state, &rule) => Verdict::Layout(layout.with_registers_of(arch, &rule)),
        Some((_, Trust::Certain)) => Verdict::Unrelated,
        found if !layout.saves_return_address() && (found.is_some() || !is_in_prologue) => Verdict::TryEarlier,
        Some((_, Trust::Likely)) => {
            exit.prove_calls(code);
            match exit.found {
                Some((_, Trust::Certain)) => Verdict::Unrelated,
                _ if exit.before_prologue && !crosses_no_call => Verdict::Unrelated,
                _ if crosses_no_call && arch.link.is_some() => Verdict::Layout(layout),
                _ => Verdict::Conflict,
            }
        }
        _ if exit.in_body || crosses_no_call => Verdict::Layout(layout),
        // The pc is in this function, or in a frameless one after it.
        _ => Verdict::Conflict,
    }
}

/// No path leads from the prologue to the pc, but a jump table or an exception may.
fn weigh_unreached(code: &Code<'_>, entry: &FromEntry, pc: Pc, exit: &ToExit) -> Verdict {
    let arch = code.target.arch;
    let body = entry.at_jump_table.as_ref().or(entry.after_call.as_ref());
    let Some(state) = body.and_then(|body| FromEntry::enter_block(code, body, pc)) else { return Verdict::TryEarlier };
    let Some(layout) = entry.layout(&state) else { return Verdict::TryEarlier };
    match exit.found {
        Some((rule, _)) if confirms(&state, &rule) => Verdict::Layout(layout.with_registers_of(arch, &rule)),
        Some((_, Trust::Certain | Trust::Likely)) => Verdict::Unrelated,
        _ if !layout.saves_return_address() => Verdict::TryEarlier,
        _ if exit.in_body && (entry.at_jump_table.is_some() || arch.link.is_some()) => Verdict::Layout(layout),
        _ if entry.at_jump_table.is_some() => Verdict::Conflict,
        _ => Verdict::TryEarlier,
    }
}
