//! The layout at a pc whose function is not known.
//!
//! The way from the pc to a return needs no start. The nearest prologue before the pc gives a second opinion, and the
//! only one where the function never returns.

use core::ops::ControlFlow;

use super::Function;
use super::backward::{self, LONGEST_FUNCTION};
use super::explore::{Event, Limits, explore};
use super::from_entry::{Depth, FromEntry};
use super::known::{at_unreached_pc, is_frameless, may_keep_record, moves_with_probe_loop};
use super::layout::Layout;
use super::locate::confirms;
use super::pushed;
use super::returns::frame_leads_to_return;
use super::state::State;
use super::to_exit::{Horizon, ToExit, Trust};
use crate::Stop;
use crate::abi::Pc;
use crate::descriptor::{Arch, Code, Effect, Flow};
use crate::walk::{Rule, Source};

/// This many prologues are followed to the pc before giving up.
const PROLOGUES: usize = 6;
/// This many instructions that lower sp are looked at, most of which push arguments on x86.
const FRAME_OPENINGS: usize = 512;

/// How far back a prologue is sought where the way to a return has already given a rule.
const REACH_OF_SECOND_OPINION: u64 = 4096;
/// `clone` has no more instructions before its call in the child, or after it.
const INSTRUCTIONS_OF_CLONE: usize = 6;
/// A landing pad only moves the exception to other registers before it jumps.
const INSTRUCTIONS_OF_LANDING_PAD: usize = 4;
/// The most instructions that are read of a block that ends in an indirect jump.
const LONGEST_HANDLER: usize = 64;

/// What one prologue says about the pc.
enum Verdict {
    Layout(Layout),
    /// It is a later step of a prologue further back, or the pc is not in its function.
    TryEarlier,
    /// The pc is beyond its function, or behind a jump table.
    Unrelated,
    /// It contradicts the way to a return. Only an earlier prologue that agrees with that way can settle it.
    Conflict,
    /// The pc is in its function, or in a frameless one after it.
    Ambiguous,
}

/// What a caller needs to know.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Wanted {
    Layout,
    /// The layout's prologue too, however far back it lies.
    Prologue,
}

pub(super) fn read(code: &Code<'_>, pc: Pc, wanted: Wanted) -> Result<Layout, Stop> {
    let arch = code.target.arch;
    let mut exit = ToExit::find(code, pc, 0..u64::MAX, Horizon::Return);
    if matches!(exit.found, Some((_, Trust::IfCallsReturn))) {
        exit.prove_calls(code);
    }
    let mut entry = FromEntry::default();
    match exit.found {
        Some((rule, trust)) if is_frameless(arch, &rule) && has_switched_stack(code, pc, trust) => {
            Err(Stop::UnknownRegister)
        }
        Some((rule, Trust::Certain)) if is_frameless(arch, &rule) || is_shared_epilogue(arch, &rule) => {
            Ok(Layout::new(arch, rule))
        }
        Some((rule, trust @ (Trust::Certain | Trust::Likely))) => match Layout::new(arch, rule) {
            _ if wanted == Wanted::Prologue => by_earlier_prologue(code, &mut entry, pc, exit, LONGEST_FUNCTION),
            layout if trust.is_enough(code, pc) && !layout.may_have_frame_pointer(arch, exit.overwritten_pointers) => {
                Ok(layout)
            }
            _ => by_earlier_prologue(code, &mut entry, pc, exit, REACH_OF_SECOND_OPINION),
        },
        _ if is_start_of_thread(code, pc) => Err(Stop::UnknownLayout),
        _ if is_before_prologue(code, pc, &exit) => Ok(Layout::new(arch, Rule::at_entry(arch))),
        _ => match in_first_block(code, &mut entry, pc) {
            Some(layout) if !moves_with_probe_loop(arch, &layout, &exit) => Ok(layout),
            _ => by_earlier_prologue(code, &mut entry, pc, exit, LONGEST_FUNCTION),
        },
    }
}

/// Whether a rule counts from a register that no prologue sets, as in powerpc's `_restgpr_30_x`. Functions with frames
/// of any size jump there, so none of them can confirm it.
fn is_shared_epilogue(arch: &Arch, rule: &Rule) -> bool {
    matches!(rule.cfa(), Source::Register(base, 0) if base != arch.sp && arch.callee_saved >> base & 1 == 0)
}

/// Whether the pc is in the last instructions of a `longjmp`. They look like a leaf's, but sp is already the target's.
/// An epilogue that takes sp from a scratch register differs in that it goes on to pop.
fn has_switched_stack(code: &Code<'_>, pc: Pc, trust: Trust) -> bool {
    let arch = code.target.arch;
    // Where `ret` pops the return address, `longjmp` ends in an indirect jump.
    let may_be_longjmp = !pc.after_call && (arch.link.is_some() || trust != Trust::Certain);
    let Some(switch) = may_be_longjmp.then(|| backward::stack_switch(code, pc.address)).flatten() else { return false };
    let extent = arch.code_address(switch)..arch.code_address(pc.address).saturating_add(1);
    let limits = Limits { goal: Some(pc.address), past_calls: false, ..Limits::within(extent) };
    let (mut new_sp, mut has_switched) = (None, false);
    explore(code, switch, &mut State::anywhere(arch), limits, &mut |event, state| {
        let sp = state.get(arch.sp);
        has_switched |= *new_sp.get_or_insert(sp) == sp && matches!(event, Event::Goal);
        ControlFlow::Continue(())
    });
    has_switched
}

/// The layout, if the function has no frame where the pc's block starts, and a path from there to a return proves it.
///
/// That covers a leaf up to its jump table, and the steps of a prologue that depend on earlier ones, as when one
/// instruction loads the frame's size and the next takes it from sp.
fn in_first_block(code: &Code<'_>, entry: &mut FromEntry, pc: Pc) -> Option<Layout> {
    let arch = code.target.arch;
    let start = backward::first_of_block(code, pc.address).filter(|_| !pc.after_call)?;
    let block = arch.code_address(start)..arch.code_address(pc.address).saturating_add(1);
    entry.read(code, start, block, pc, Depth::Prologue);
    let layout = entry.layout(entry.at_pc.as_ref()?)?;
    frame_leads_to_return(code, start, &State::at_entry(arch)).then_some(Layout { prologue: Some(start), ..layout })
}

/// Tries the prologues before the pc, nearest first. If none fits, the way to a return has to do.
fn by_earlier_prologue(
    code: &Code<'_>,
    entry: &mut FromEntry,
    pc: Pc,
    mut exit: ToExit,
    reach: u64,
) -> Result<Layout, Stop> {
    let (arch, mut tries, mut is_contradicted) = (code.target.arch, 1..PROLOGUES, false);
    for start in backward::prologues(code, pc.address, reach).take(FRAME_OPENINGS) {
        if let Some(layout) = without_frame_pointer(code, start, pc, &exit).filter(|_| reach == REACH_OF_SECOND_OPINION)
        {
            return Ok(layout);
        }
        let extent = arch.code_address(start)..arch.code_address(start).saturating_add(LONGEST_FUNCTION);
        if arch.link.is_none() && !pushed::may_be_entry(code, start) {
            continue;
        }
        entry.read(code, start, extent.clone(), pc, Depth::Prologue);
        let verdict = confirmed_body(code, entry, start, pc, &exit).map(Verdict::Layout).unwrap_or_else(|| {
            if entry.at_pc.is_none() || entry.needs_rest_of_function() {
                entry.read(code, start, extent, pc, Depth::ToPc);
            }
            weigh(code, entry, start, pc, &mut exit)
        });
        // Looking for the load of a literal takes long, so it is left until something depends on it.
        let is_agreed =
            matches!((&verdict, exit.found), (Verdict::Layout(it), Some((rule, _))) if it.rule.cfa() == rule.cfa());
        match verdict {
            Verdict::TryEarlier => {}
            _ if !is_agreed && backward::is_literal(code, start) => continue,
            Verdict::Layout(layout) if moves_with_probe_loop(arch, &layout, &exit) => return Err(Stop::UnknownLayout),
            Verdict::Layout(layout) => return Ok(Layout { prologue: Some(start), ..layout }),
            Verdict::Unrelated => break,
            Verdict::Ambiguous => return Err(Stop::UnknownLayout),
            Verdict::Conflict => is_contradicted = true,
        }
        if tries.next().is_none() {
            break;
        }
    }
    if is_contradicted {
        return Err(Stop::UnknownLayout);
    }
    *entry = FromEntry::default();
    at_unreached_pc(code, entry, pc, exit)
}

/// The layout from a trusted way to a return, if the prologue at `start` has nothing to add to it.
fn without_frame_pointer(code: &Code<'_>, start: u64, pc: Pc, exit: &ToExit) -> Option<Layout> {
    let arch = code.target.arch;
    let (rule, _) = exit.found.filter(|&(_, trust)| trust.is_enough(code, pc) && arch.link.is_some())?;
    let is_from_sp = matches!(rule.cfa(), Source::Register(base, _) if base == arch.sp);
    (is_from_sp && !may_keep_record(code, Function::entered_at(start))).then(|| Layout::new(arch, rule))
}

/// The first of `count` instructions from `address` on that does not fall through, and the address after it.
fn next_transfer(code: &Code<'_>, mut address: u64, count: usize) -> Option<(Flow, u64)> {
    (0..count).find_map(|_| {
        let insn = code.decode(address)?;
        address = address.wrapping_add(insn.span());
        (insn.flow != Flow::Next).then_some((insn.flow, address))
    })
}

/// Whether the pc is in the child's half of `clone`, which calls a function pointer and then ends the thread by a
/// system call. It runs on a new stack, so the prologue before it says nothing.
fn is_start_of_thread(code: &Code<'_>, pc: Pc) -> bool {
    let next_transfer = |code, address| next_transfer(code, address, INSTRUCTIONS_OF_CLONE);
    let return_address = match pc.after_call {
        true => matches!(code.call_before(pc.address), Some((_, None))).then_some(pc.address),
        false => next_transfer(code, pc.address).filter(|&(flow, _)| flow == Flow::Call(None)).map(|(_, next)| next),
    };
    return_address.and_then(|address| next_transfer(code, address)).is_some_and(|(flow, _)| flow == Flow::Syscall)
}

/// Whether the pc comes before the whole prologue of a function that may never return.
fn is_before_prologue(code: &Code<'_>, pc: Pc, exit: &ToExit) -> bool {
    exit.before_prologue
        && !exit.in_body
        && !backward::follows_frame_opening(code, pc.address)
        && (code.target.arch.link.is_some() || pushed::may_be_in_first_block(code, pc.address))
}

/// The layout after the prologue, if the pc is in a function's body and the way to a return finds the same frame.
fn confirmed_body(code: &Code<'_>, entry: &FromEntry, start: u64, pc: Pc, exit: &ToExit) -> Option<Layout> {
    let (rule, _) = exit.found.filter(|_| exit.in_body && (pc.after_call || entry.at_pc.is_none()))?;
    let state = State::of_snapshot(code.target.arch, entry.after_call.as_ref()?);
    let layout = entry.layout(&state).filter(|it| it.saves_return_address() && confirms(&state, &rule))?;
    match layout.record {
        Some(_) if pc.after_call => Some(Layout { calls: Some((start, pc.address)), ..layout }),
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
    let crosses_no_call = if pc.after_call { entry.returns_from_first_call } else { !state.history.called };
    let surely_leads_here =
        || arch.link.is_none() && !state.history.doubts_call && !pushed::may_be_in_first_block(code, pc.address);
    let is_in_prologue = !exit.in_body && code.runs_to(start, pc.address, 0);
    match exit.found {
        Some((rule, _)) if confirms(state, &rule) => Verdict::Layout(layout.with_registers_of(arch, &rule)),
        // The way out takes the stack for realigned already, and reads an sp that is not stored yet.
        Some(_) if crosses_no_call && state.sp_offset().is_none() && code.runs_to(start, pc.address, 0) => {
            Verdict::Layout(layout)
        }
        Some((_, Trust::Certain)) => Verdict::Unrelated,
        found if !layout.saves_return_address() && (found.is_some() || !is_in_prologue) => Verdict::TryEarlier,
        Some((_, Trust::Likely)) => {
            exit.prove_calls(code);
            match exit.found {
                Some((_, Trust::Certain)) => Verdict::Unrelated,
                _ if exit.doubts_call && !state.history.doubts_call => Verdict::Layout(layout),
                _ if exit.before_prologue && !crosses_no_call && !surely_leads_here() => Verdict::Unrelated,
                _ if crosses_no_call && arch.link.is_some() => Verdict::Layout(layout),
                _ if arch.link.is_none() && is_proven_path(code, entry, start) => Verdict::Layout(layout),
                _ if frame_leads_to_return(code, pc.address, state) => Verdict::Layout(layout),
                _ => Verdict::Conflict,
            }
        }
        _ if state.history.doubts_call && layout.record.is_none() => Verdict::Ambiguous,
        _ if exit.in_body || crosses_no_call || surely_leads_here() => Verdict::Layout(layout),
        // The pc is in an epilogue whose steps depend on earlier ones.
        _ if frame_leads_to_return(code, pc.address, state) => Verdict::Layout(layout),
        // Every way out lies behind a jump table.
        _ if uses_callee_saved_register(code, pc) => Verdict::Layout(layout),
        _ => Verdict::Ambiguous,
    }
}

/// Whether the function at `start` returns as it should, and so do the calls on its way to the pc.
fn is_proven_path(code: &Code<'_>, entry: &FromEntry, start: u64) -> bool {
    entry.callees.all_return(code) && frame_leads_to_return(code, start, &State::at_entry(code.target.arch))
}

/// No path leads from the prologue to the pc, but a jump table or an exception may.
fn weigh_unreached(code: &Code<'_>, entry: &FromEntry, pc: Pc, exit: &ToExit) -> Verdict {
    let arch = code.target.arch;
    let body = entry.at_jump_table.as_ref().or(entry.after_call.as_ref());
    let Some(state) = body.and_then(|body| FromEntry::enter_block(code, body, pc)) else { return Verdict::TryEarlier };
    let Some(layout) = entry.layout(&state) else { return Verdict::TryEarlier };
    match exit.found {
        Some((rule, _)) if confirms(&state, &rule) => Verdict::Layout(layout.with_registers_of(arch, &rule)),
        _ if is_landing_pad(code, entry, &layout, pc) => Verdict::Layout(layout),
        Some((_, Trust::Likely))
            if layout.saves_return_address() && frame_leads_to_return(code, pc.address, &state) =>
        {
            Verdict::Layout(layout)
        }
        Some((_, Trust::Certain | Trust::Likely)) => Verdict::Unrelated,
        _ if !layout.saves_return_address() => Verdict::TryEarlier,
        _ if exit.in_body && (entry.at_jump_table.is_some() || arch.link.is_some()) => Verdict::Layout(layout),
        _ if entry.at_jump_table.is_none() => Verdict::TryEarlier,
        _ if uses_callee_saved_register(code, pc) => Verdict::Layout(layout),
        _ => Verdict::Ambiguous,
    }
}

/// Whether the pc is in an x86 landing pad of the function before it. gcc puts those straight after the last `ret` or
/// `jmp`, and has them jump down to the function's cold part, which can't be a function's entry.
fn is_landing_pad(code: &Code<'_>, entry: &FromEntry, layout: &Layout, pc: Pc) -> bool {
    let arch = code.target.arch;
    let cold_part = || match next_transfer(code, pc.address, INSTRUCTIONS_OF_LANDING_PAD)? {
        (Flow::Jump(target), _) if target < pc.address => Some(target),
        _ => None,
    };
    arch.link.is_none()
        && (entry.has_steady_sp(arch) || layout.record.is_some())
        && cold_part().is_some_and(|target| !pushed::may_be_entry(code, target))
}

/// Whether the pc's block changes a callee-saved register or a stack slot on its way to an indirect jump, which a
/// function without a frame does not. That tells an interpreter's handler from a stub that follows the interpreter.
fn uses_callee_saved_register(code: &Code<'_>, pc: Pc) -> bool {
    let (arch, mut written, mut spills) = (code.target.arch, 0, false);
    let mut address = backward::first_of_block(code, pc.address).unwrap_or(pc.address);
    for _ in 0..LONGEST_HANDLER {
        let Some(insn) = code.decode(address) else { return false };
        written |= insn.written();
        spills |= insn.effects().iter().any(|effect| matches!(*effect, Effect::Store { base, .. } if base == arch.sp));
        match insn.flow {
            Flow::Next | Flow::Branch(_) | Flow::Literal(_) => address = address.wrapping_add(insn.span()),
            Flow::Jump(target) => address = target,
            Flow::Indirect => {
                return written >> arch.sp & 1 == 0 && (spills || written & u64::from(arch.callee_saved) != 0);
            }
            _ => return false,
        }
    }
    false
}
