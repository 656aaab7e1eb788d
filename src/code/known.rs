//! The layout at a pc whose function is known from a symbol or a table.
//!
//! The prologue usually proves it. Otherwise the way from the entry to the pc and the way from the pc to a return are
//! weighed against each other.

use core::ops::{ControlFlow, Range};

use super::Function;
use super::explore::{Event, Limits, explore};
use super::from_entry::{Depth, FromEntry, keeps_return_address};
use super::layout::Layout;
use super::locate::{self, Anchor, confirms};
use super::state::State;
use super::to_exit::{Horizon, ToExit, Trust};
use crate::Stop;
use crate::abi::Pc;
use crate::descriptor::{Arch, Code};
use crate::walk::{Rule, Source};

/// A function that builds a frame record has done so within this many instructions.
const INSTRUCTIONS_TO_RECORD: u32 = 256;
/// Code that breaks the rules of entry, as hand-written helpers do, returns within this many instructions.
const INSTRUCTIONS_TO_CHECK: u32 = 128;

fn extent_of(arch: &Arch, function: Function) -> Range<u64> {
    arch.code_address(function.start)..arch.code_address(function.end)
}

/// Whether the function may have a frame record anywhere. This reads only its prologue.
pub(crate) fn may_keep_record(code: &Code<'_>, function: Function) -> bool {
    if function.is_fragment {
        return true;
    }
    let (arch, mut sets_pointer, mut probes_stack) = (code.target.arch, false, false);
    let limits =
        Limits { instructions: INSTRUCTIONS_TO_RECORD, past_calls: false, ..Limits::within(extent_of(arch, function)) };
    explore(code, function.start, &mut State::at_entry(arch), limits, &mut |event, state| {
        let is_done = match event {
            Event::FrameChanged => {
                sets_pointer = state.record().is_some() || state.has_usual_floating_pointer();
                sets_pointer || has_passed_record(state)
            }
            Event::ProbeLoop { .. } => {
                probes_stack = true;
                false
            }
            // The block that saves the return address builds the record too.
            Event::Branch => state.sp_offset() != Some(0) && state.is_saved(arch.return_register()) && !probes_stack,
            event => matches!(event, Event::Call { .. }),
        };
        if is_done { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    });
    sets_pointer
}

/// Where a call pushes the return address, the next push saves the frame pointer, and that is set before sp moves on.
fn has_passed_record(state: &State) -> bool {
    state.arch.link.is_none() && state.sp_offset().is_some_and(|offset| offset < -i32::from(state.arch.word))
}

pub(super) fn read(code: &Code<'_>, pc: Pc, function: Function) -> Result<Layout, Stop> {
    let (extent, mut entry) = (extent_of(code.target.arch, function), FromEntry::default());
    if !function.is_fragment {
        entry.read(code, function.start, extent.clone(), pc, Depth::FirstCall);
        if let Some(layout) = proven_by_prologue(code, &entry, pc, function) {
            return Ok(layout);
        }
        // The pc may be on another path that crosses no call, and has a prologue of its own or none.
        if !pc.after_call && entry.at_pc.is_none() && entry.after_call.is_some() {
            entry.read(code, function.start, extent.clone(), pc, Depth::Prologue);
        }
        let proven = in_handler(code, &entry, pc, extent.clone());
        if let Some(layout) = proven.or_else(|| proven_by_return(code, &entry, pc, extent.clone())) {
            return Ok(layout);
        }
        if entry.at_pc.is_none() || entry.needs_rest_of_function() {
            entry.read(code, function.start, extent.clone(), pc, Depth::ToPc);
        }
    }
    match &entry.at_pc {
        Some(state) => at_reached_pc(code, &entry, state, pc, extent),
        None => at_unreached_pc(code, &entry, pc, ToExit::find(code, pc, extent, Horizon::Return)),
    }
}

/// The layout of the function's body, if the pc is in the body: at a call, before one, or before the epilogue.
fn proven_by_prologue(code: &Code<'_>, entry: &FromEntry, pc: Pc, function: Function) -> Option<Layout> {
    if entry.at_pc.is_some() && !pc.after_call {
        return None;
    }
    let (arch, (state, body)) = (code.target.arch, entry.body(code)?);
    if pc.after_call {
        return Some(Layout { calls: Some((function.start, function.end)), ..body });
    }
    let exit = ToExit::find(code, pc, extent_of(arch, function), Horizon::FirstCall);
    match exit.found {
        Some((rule, Trust::Certain)) if body.record.is_none() => Some(Layout::new(arch, rule)),
        // x86 has few registers, so hand-written code borrows the frame pointer until it pops it.
        Some((rule, Trust::Certain)) if arch.link.is_none() && rule.return_address() != body.rule.return_address() => {
            None
        }
        Some((rule, Trust::Certain)) => {
            (confirms(&state, &rule) && body.keeps_record_until(arch, &rule)).then_some(body)
        }
        _ if exit.saves_pointer => None,
        _ if exit.keeps_pointer || (exit.in_body && body.record.is_none()) => Some(body),
        _ => None,
    }
}

/// The layout in an interpreter's handler, to which only a jump table leads and which only leads to the next.
fn in_handler(code: &Code<'_>, entry: &FromEntry, pc: Pc, extent: Range<u64>) -> Option<Layout> {
    let at_jump = entry.at_jump_table.as_ref().filter(|_| !pc.after_call && entry.at_pc.is_none())?;
    entry.body(code)?;
    let exit = ToExit::find(code, pc, extent, Horizon::FirstCall);
    let only_jumps = exit.found.is_none() && !exit.calls_or_moves_sp && !exit.undecodable;
    // Its block may have begun with an epilogue.
    entry.layout(&only_jumps.then(|| FromEntry::enter_block(code, at_jump, pc))??)
}

/// The layout that the way to a return gives, if the prologue sets no frame pointer. That way is usually much shorter
/// than the one from the entry.
fn proven_by_return(code: &Code<'_>, entry: &FromEntry, pc: Pc, extent: Range<u64>) -> Option<Layout> {
    let arch = code.target.arch;
    let body = State::of_snapshot(arch, entry.after_call.as_ref().filter(|_| entry.at_pc.is_none())?);
    if body.record().is_some() || body.has_usual_floating_pointer() || arch.link.is_none() {
        return None;
    }
    let (rule, trust) = ToExit::find(code, pc, extent, Horizon::Return).found?;
    (trust.is_enough(code, pc) || (trust == Trust::Likely && confirms(&body, &rule))).then(|| Layout::new(arch, rule))
}

/// The layout at a pc to which a path leads from the entry, with `state`.
fn at_reached_pc(
    code: &Code<'_>,
    entry: &FromEntry,
    state: &State,
    pc: Pc,
    extent: Range<u64>,
) -> Result<Layout, Stop> {
    let arch = code.target.arch;
    let layout = entry.layout(state);
    let horizon = match layout {
        Some(layout) if pc.after_call && !may_be_lazy_binding(state, &layout) => return Ok(layout),
        Some(layout) if !may_be_lazy_binding(state, &layout) => Horizon::BeforeCalls(INSTRUCTIONS_TO_CHECK),
        _ => Horizon::Return,
    };
    let exit = ToExit::find(code, pc, extent, horizon);
    match (layout, exit.found) {
        (None, _) if has_left_its_frame(state, &exit) => Err(Stop::UnknownRegister),
        (None, _) => at_unreached_pc(code, entry, pc, exit),
        (Some(layout), _) if moves_with_probe_loop(arch, &layout, &exit) => Err(Stop::UnknownLayout),
        (Some(layout), Some((rule, _))) if confirms(state, &rule) => Ok(layout.with_registers_of(arch, &rule)),
        // Hand-written code can break the rules of entry, so the instructions ahead have the last word.
        (_, Some((rule, Trust::Certain | Trust::Likely))) => Ok(Layout::new(arch, rule)),
        (Some(layout), _) => Ok(layout),
    }
}

/// A resolver is entered with the return address in another register, or under words that the PLT has pushed. Only
/// the way out, beyond its call, shows that. x86's stand out by realigning the stack without a frame record.
fn may_be_lazy_binding(state: &State, layout: &Layout) -> bool {
    match state.arch.link {
        Some(_) => state.arch.resolver_link.is_some() && !layout.saves_return_address(),
        None => state.sp_offset().is_none() && layout.record.is_none(),
    }
}

/// The layout at a return address, if the function keeps its own in its frame and not where the back chain has it. glibc's
/// lazy binding does so on powerpc.
pub(super) fn in_own_frame(code: &Code<'_>, pc: Pc) -> Option<Layout> {
    let (rule, _) = ToExit::find(code, pc, 0..u64::MAX, Horizon::BeforeCalls(INSTRUCTIONS_TO_CHECK)).found?;
    Some(Layout { record: None, ..Layout::new(code.target.arch, rule) }).filter(Layout::saves_in_own_frame)
}

/// Whether the function has given up its stack or its return address, as `longjmp` does.
fn has_left_its_frame(state: &State, exit: &ToExit) -> bool {
    let surely_returns = matches!(exit.found, Some((_, Trust::Certain)));
    !state.history.called && (state.history.switched_stack || !(keeps_return_address(state) || surely_returns))
}

/// Whether a layout counts from sp in a loop that probes the stack, where it holds only in the first round.
pub(super) fn moves_with_probe_loop(arch: &Arch, layout: &Layout, exit: &ToExit) -> bool {
    exit.in_probe_loop && matches!(layout.rule.cfa(), Source::Register(base, _) if base == arch.sp)
}

/// The layout at a pc to which only a jump table or an exception leads.
pub(super) fn at_unreached_pc(code: &Code<'_>, entry: &FromEntry, pc: Pc, mut exit: ToExit) -> Result<Layout, Stop> {
    let arch = code.target.arch;
    let body = entry.at_jump_table.as_ref().or(entry.after_call.as_ref());
    let state = body.or(entry.at_frameless_jump.as_ref()).and_then(|body| FromEntry::enter_block(code, body, pc));
    let layout = state.as_ref().and_then(|state| entry.layout(state));
    if let (Some(state), Some(layout), Some((rule, _))) = (&state, layout, exit.found)
        && confirms(state, &rule)
    {
        return Ok(layout.with_registers_of(arch, &rule));
    }
    if matches!(exit.found, Some((_, Trust::IfCallsReturn))) {
        exit.prove_calls(code);
    }
    match (exit.found, layout) {
        (Some((rule, Trust::Certain)), _) => Ok(Layout::new(arch, rule)),
        (_, Some(layout)) if has_frame_of_body(arch, entry, &layout, &exit) => Ok(layout),
        (Some((rule, Trust::Likely)), _) => Ok(Layout { is_unconfirmed: true, ..Layout::new(arch, rule) }),
        (Some((rule, Trust::Guessed)), _) if body.is_none() && is_frameless(arch, &rule) => Ok(Layout::new(arch, rule)),
        (_, Some(layout)) if is_between_indirect_jumps(entry, &exit) => Ok(layout),
        _ if exit.undecodable || (entry.undecodable && entry.at_pc.is_none()) => Err(Stop::UnknownEncoding),
        _ => Err(Stop::UnknownLayout),
    }
}

/// Whether the pc comes before a call, and the function has one frame at all its calls.
fn has_frame_of_body(arch: &Arch, entry: &FromEntry, layout: &Layout, exit: &ToExit) -> bool {
    let is_steady = entry.has_steady_sp(arch) || layout.record.is_some() || entry.at_jump_table.is_some();
    exit.in_body && is_steady && layout.saves_return_address()
}

/// Whether the code only leads from one indirect jump to the next, as an interpreter's does.
fn is_between_indirect_jumps(entry: &FromEntry, exit: &ToExit) -> bool {
    let has_one_kind =
        entry.at_jump_table.is_some() || (entry.at_frameless_jump.is_some() && entry.after_call.is_none());
    has_one_kind && !exit.calls_or_moves_sp && !exit.undecodable
}

/// In a function without a frame, an indirect jump has the same rule whether it is a `switch` or a tail call.
pub(super) fn is_frameless(arch: &Arch, rule: &Rule) -> bool {
    let has_slot = arch.link.is_some() && matches!(rule.return_address(), Source::Memory(..));
    rule.cfa() == Source::Register(arch.sp, arch.entry_frame()) && !has_slot
}

/// The rule at `pc` in terms of sp alone, if the function's frame has a fixed size.
pub(super) fn rule_from_sp(code: &Code<'_>, pc: Pc, function: Function) -> Option<Rule> {
    let mut entry = FromEntry::default();
    entry.read(code, function.start, extent_of(code.target.arch, function), pc, Depth::Whole);
    let body = entry.at_jump_table.as_ref().or(entry.after_call.as_ref());
    let state = entry.at_pc.or_else(|| FromEntry::enter_block(code, body?, pc))?;
    locate::rule(&state, Anchor::Sp).filter(|_| !entry.has_variable_sp && state.sp_offset().is_some())
}
