//! The one loop of every walk: find the row, report the frame, step.

use core::hint::cold_path;
use core::ops::ControlFlow;

use super::registers::UNKNOWN;
use super::{MAX_DEPTH, Next, Origin, Pc, Role, Row, Rows, Rule, Stack, Stop, UnwindState, likely};
use crate::descriptor::Arch;

/// How far a walk may go.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Limits {
    /// The most frames that are reported.
    pub max_depth: usize,
    /// Every mapping is known, as in a core file. A pc outside them all is then the target of a call through a wild
    /// pointer, and the walk goes on to the caller.
    pub mappings_are_complete: bool,
}

impl Limits {
    pub const USUAL: Self = Self { max_depth: MAX_DEPTH, mappings_are_complete: false };
}

/// Shows each frame to `consume_entry`, innermost first, and returns why the stack ends.
///
/// Every frame has passed the checks of the kernel's `walk_stackframe`: the words that led to it were aligned, inside
/// a known stack and above the frame before (see `Window`), its address is in executable code, and the depth is
/// bounded. A return address also follows a call instruction. The checks on code are made as a row is filled.
#[inline]
pub(crate) fn walk_stackframe<R: Rows, S: Stack>(
    state: &mut UnwindState<'_, S>,
    rows: &mut R,
    limits: Limits,
    mut consume_entry: impl FnMut(Pc, Origin, R::Key, &Row, &UnwindState<'_, S>) -> ControlFlow<()>,
) -> Stop {
    let arch = state.arch;
    if state.first_pc == UNKNOWN {
        return Stop::UnknownRegister;
    }
    let (mut pc, mut origin) = (Pc::interrupted(state.first_pc), Origin::Sampled);
    let signature_bits = arch.likely_signature_bits();
    let (mut is_complete, mut is_throwing) = (false, false);

    let mut depth = 0;
    let stop = loop {
        if depth == limits.max_depth {
            cold_path();
            break Stop::TooDeep;
        }
        let signed = pc;
        if !likely(pc.address & signature_bits == 0) && pc.after_call {
            pc.address = Arch::without_signature(pc.address, signature_bits);
        }
        let mut key = rows.find(pc);

        // One test serves for both.
        if rows.row(key).role as u8 | u8::from(is_throwing) != Role::Ordinary as u8 {
            cold_path();
            if rows.row(key).refusal() == Some(Stop::NotCode) && pc.after_call {
                (pc, key) = find_with_other_signature(arch, rows, signed);
            }
            let row = *rows.row(key);
            // A handler's address has taken the place of the return address, unless the call leads to the thrower.
            if is_throwing && pc.after_call && !rows.may_call_thrower(pc.address) {
                break Stop::Trampoline;
            }
            is_complete |= row.role == Role::StartRoutine;
            is_throwing = row.role == Role::Thrower;
            // A sampled pc is reported whatever it is.
            if let Some(stop) = row.refusal().filter(|_| depth > 0 && !is_wild_call(&row, pc, limits)) {
                break stop;
            }
        }

        let row = rows.row(key);
        if consume_entry(pc, origin, key, row, state).is_break() {
            return Stop::Cancelled;
        }
        let stepped = match &row.next {
            Next::Rule(rule, method) => match state.unwind_next(rule, rows.top(key, rule), pc, rows) {
                Ok(return_address) => Ok((Pc::returning_to(return_address), *method)),
                Err(stop) => after_failed_step(state, *rule, pc, stop, rows),
            },
            _ => leave_special_frame(state, *row, pc, limits, rows),
        };
        match stepped {
            Ok(caller) => (pc, origin) = caller,
            Err(stop) => break stop,
        }
        depth += 1;
    };
    if is_complete { Stop::Root } else { stop }
}

/// No recording says how many bits of an address a signature takes, so the first width that leaves code wins.
fn find_with_other_signature<R: Rows>(arch: &Arch, rows: &mut R, signed: Pc) -> (Pc, R::Key) {
    for pc in arch.unsigned(signed.address).map(Pc::returning_to) {
        let key = rows.find(pc);
        if rows.row(key).refusal() != Some(Stop::NotCode) {
            return (pc, key);
        }
    }
    (signed, rows.find(signed))
}

fn is_wild_call(row: &Row, pc: Pc, limits: Limits) -> bool {
    limits.mappings_are_complete && !pc.after_call && row.refusal() == Some(Stop::NotCode)
}

/// Tries again without the frame pointer if that was unknown, and tells a cycle from a mere descent.
#[cold]
#[inline(never)]
fn after_failed_step(
    state: &mut UnwindState<'_, impl Stack>,
    rule: Rule,
    pc: Pc,
    stop: Stop,
    rows: &mut impl Rows,
) -> Result<(Pc, Origin), Stop> {
    match stop {
        Stop::UnknownRegister if state.register(state.arch.sp).is_some() => {
            let (rule, method) = rows.rule_from_sp(pc).ok_or(stop)?;
            Ok((Pc::returning_to(state.unwind_next_out_of_line(&rule, pc, rows)?), method))
        }
        Stop::Descending if state.is_cycle(&rule) => Err(Stop::Cycle),
        _ => Err(stop),
    }
}

/// Leaves a frame whose row holds no rule.
#[cold]
#[inline(never)]
fn leave_special_frame(
    state: &mut UnwindState<'_, impl Stack>,
    row: Row,
    pc: Pc,
    limits: Limits,
    rows: &mut impl Rows,
) -> Result<(Pc, Origin), Stop> {
    let (rule, method) = match row.next {
        Next::Signal(frame) => {
            rows.pass_signal_frame();
            return Ok((Pc::interrupted(state.leave_handler(frame)?), Origin::Signal));
        }
        Next::Millicode(link) => {
            return Ok((Pc::returning_to(state.leave_helper(pc, link, rows)?), Origin::LinkRegister));
        }
        Next::Injected(rule) => {
            return Ok((Pc::interrupted(state.leave_injected_call(&rule, pc, rows)?), Origin::Signal));
        }
        Next::Rule(rule, method) => (rule, method),
        Next::Unchecked => (state.unchecked_rule(pc)?, Origin::UncheckedRecord),
        Next::Stop(_) if is_wild_call(&row, pc, limits) => {
            (Rule::at_entry(state.arch), if state.arch.link.is_some() { Origin::LinkRegister } else { Origin::Code })
        }
        Next::Stop(stop) => return Err(stop),
    };
    match state.unwind_next_out_of_line(&rule, pc, rows) {
        Ok(return_address) => Ok((Pc::returning_to(return_address), method)),
        Err(stop) => after_failed_step(state, rule, pc, stop, rows),
    }
}
