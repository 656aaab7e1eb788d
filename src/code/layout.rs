//! Weighs what the code before and after a pc says about its frame.

use super::from_entry::{self, Entered, confirms};
use super::machine::Machine;
use super::prologue::{self, LONGEST_FUNCTION};
use super::to_exit::{self, Exits, Trust};
use super::{Code, Function};
use crate::descriptor::{Arch, Record};
use crate::walk::{Pc, Rule, Source};
use crate::{Origin, Stop};

/// In stripped code, this many prologues are tried before giving up.
const PROLOGUES: usize = 6;

/// A function's frame at one instruction.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Layout {
    pub rule: Rule,
    /// The origin of the frame that the rule finds.
    pub origin: Origin,
    /// The fixed record that is in place.
    pub record: Option<&'static Record>,
    /// The frame pointer that the kernel follows still has the caller's value.
    pub pointer_intact: bool,
}

impl Layout {
    pub fn new(arch: &'static Arch, rule: Rule) -> Self {
        let origin =
            if matches!(rule.return_address, Source::Register(..)) { Origin::LinkRegister } else { Origin::Code };
        let pointer_intact =
            arch.frame_pointers.first().is_some_and(|&fp| rule.frame_pointers[0] == Source::Register(fp, 0));
        let record = arch.records.iter().find(|record| {
            let fixed = record.rule(arch);
            fixed.return_address == rule.return_address && rule.frame_pointers.contains(&fixed.frame_pointers[0])
        });
        Self { rule, origin, record, pointer_intact }
    }

    /// A register that the way out does not reload is right on every path here, though its slot may not be.
    fn restored_as_in(mut self, arch: &'static Arch, exit: &Rule) -> Self {
        if self.record.is_some() {
            return self;
        }
        let (ours, theirs) = (self.rule.frame_pointers.iter_mut(), exit.frame_pointers.iter());
        for (source, exit) in ours.chain([&mut self.rule.return_address]).zip(theirs.chain([&exit.return_address])) {
            if matches!(exit, Source::Register(..)) {
                *source = *exit;
            }
        }
        let plain = Self::new(arch, self.rule);
        let origin = if self.saves_return_address() { self.origin } else { plain.origin };
        Self { origin, pointer_intact: self.pointer_intact || plain.pointer_intact, ..self }
    }

    fn keeps_record_until(&self, arch: &Arch, exit: &Rule) -> bool {
        let mut restored = arch.frame_pointers.iter().zip(exit.frame_pointers);
        self.record.is_some_and(|record| {
            restored.any(|(&pointer, source)| pointer == record.pointer && matches!(source, Source::Memory(..)))
        })
    }

    fn saves_return_address(&self) -> bool {
        matches!(self.rule.return_address, Source::Memory(..))
    }
}

/// The layout at `pc`, whose address has its mode bit.
pub(crate) fn read(code: &Code<'_>, pc: Pc, function: Option<Function>) -> Result<Layout, Stop> {
    match function {
        Some(function) => in_known_function(code, pc, function),
        None => in_stripped_code(code, pc).map(|(layout, _)| layout),
    }
}

fn failure(entered: &Entered, exits: &Exits) -> Stop {
    if exits.undecodable || (entered.undecodable && entered.at_pc.is_none()) {
        Stop::UnknownEncoding
    } else {
        Stop::UnknownLayout
    }
}

fn in_known_function(code: &Code<'_>, pc: Pc, function: Function) -> Result<Layout, Stop> {
    let arch = code.target.arch;
    let extent = arch.code_address(function.start)..arch.code_address(function.end);
    let entered = match function.is_fragment {
        true => Entered::default(),
        false => from_entry::enter(code, function.start, extent.clone(), pc),
    };
    let reached = entered.at_pc.as_ref().and_then(|machine| Some((machine, entered.layout(machine)?)));
    if let Some((_, layout)) = reached.filter(|_| pc.after_call) {
        return Ok(layout);
    }
    // Hand-written code can break the rules of entry, so the instructions ahead have the last word.
    let past_calls = reached.is_none_or(|(_, layout)| arch.resolver_link.is_some() && !layout.saves_return_address());
    let exits = to_exit::find(code, pc, extent, past_calls);
    if entered.has_left_its_frame(matches!(exits.found, Some((_, Trust::Certain)))) {
        return Err(Stop::UnknownRegister);
    }
    match (reached, exits.found) {
        (Some((machine, layout)), Some((rule, _))) if confirms(machine, &rule) => {
            Ok(layout.restored_as_in(arch, &rule))
        }
        (Some(_), Some((rule, Trust::Certain | Trust::Likely))) => Ok(Layout::new(arch, rule)),
        (Some((_, layout)), _) => Ok(layout),
        (None, _) => {
            let body = entered.at_jump_table.as_ref().or(entered.at_call.as_ref());
            // From here the code only leads to further indirect jumps, as an interpreter's does.
            let between_jumps = || {
                let jump = entered.at_jump_table.as_ref().or(entered.at_frameless_jump.as_ref());
                entered.layout(jump.filter(|_| !exits.is_eventful && !exits.undecodable)?)
            };
            unreached(code, &entered, body, &exits).or_else(between_jumps).ok_or_else(|| failure(&entered, &exits))
        }
    }
}

/// The layout at a pc to which only a jump table or an exception leads. `body` is the state after the prologue.
fn unreached(code: &Code<'_>, entered: &Entered, body: Option<&Machine>, exits: &Exits) -> Option<Layout> {
    let arch = code.target.arch;
    // Where arguments are pushed, sp differs from place to place in a body.
    let body = body.and_then(|machine| Some((machine, entered.layout(machine)?)));
    let steady = body.map(|(_, layout)| layout).filter(|layout| arch.link.is_some() || layout.record.is_some());
    match (exits.found, body) {
        // The record stays in place until the epilogue restores the frame pointer.
        (Some((rule, Trust::Certain)), Some((_, layout)))
            if entered.at_jump_table.is_some() && layout.keeps_record_until(arch, &rule) =>
        {
            Some(layout)
        }
        (Some((rule, Trust::Certain)), _) => Some(Layout::new(arch, rule)),
        (Some((rule, _)), Some((machine, layout))) if confirms(machine, &rule) => Some(layout),
        _ if exits.in_body && steady.is_some_and(|layout| layout.saves_return_address()) => steady,
        (Some((rule, Trust::Likely)), _) => Some(Layout::new(arch, rule)),
        // A frameless switch and a tail call come to the same.
        (Some((rule, Trust::Guessed)), None) => {
            Some(Layout::new(arch, rule)).filter(|layout| !layout.saves_return_address())
        }
        _ => None,
    }
}

/// The layout, and the prologue that it was read from.
pub(super) fn in_stripped_code(code: &Code<'_>, pc: Pc) -> Result<(Layout, Option<u64>), Stop> {
    let arch = code.target.arch;
    let exits = to_exit::find(code, pc, 0..u64::MAX, true);
    let forward = exits.found.map(|(rule, trust)| (Layout::new(arch, rule), trust));
    match forward {
        // With neither a start nor a link register to check a path against, only frame-pointer frames are read.
        _ if arch.link.is_none() && exits.opens_bare_frame => return Err(Stop::UnknownLayout),
        Some((layout, Trust::Certain)) if layout.rule.cfa == Source::Register(arch.sp, 0) => return Ok((layout, None)),
        _ => {}
    }
    for (rank, start) in prologue::before(code, pc.address).take(PROLOGUES).enumerate() {
        let begin = arch.code_address(start);
        let entered = from_entry::enter(code, start, begin..begin.saturating_add(LONGEST_FUNCTION), pc);
        let reached = entered.at_pc.as_ref().filter(|machine| !machine.history.reopened);
        let state = reached.or(entered.at_jump_table.as_ref());
        let Some((machine, layout)) = state.and_then(|machine| Some((machine, entered.layout(machine)?))) else {
            continue;
        };
        let is_surely_prologue = reached.is_some() && !exits.in_body && code.runs_to(start, pc.address, 0);
        match forward {
            // Behind a jump table, the pc may be in the middle of an epilogue.
            Some((ahead, Trust::Certain)) if reached.is_none() => {
                let is_body = confirms(machine, &ahead.rule) && layout.keeps_record_until(arch, &ahead.rule);
                return Ok(if is_body { (layout, Some(start)) } else { (ahead, None) });
            }
            Some((ahead, _)) if confirms(machine, &ahead.rule) => {
                return Ok((layout.restored_as_in(arch, &ahead.rule), Some(start)));
            }
            Some((ahead, Trust::Certain)) => return Ok((ahead, None)),
            // The instruction may be a second step, or an alloca, of a prologue further back.
            _ if !layout.saves_return_address() && (forward.is_some() || !is_surely_prologue) => {}
            // One of the two is wrong, and nothing says which.
            Some((_, Trust::Likely)) if rank == 0 && reached.is_some() => return Err(Stop::UnknownLayout),
            Some((_, Trust::Likely)) => break,
            _ if exits.in_body || (reached.is_some() && !machine.history.called) => return Ok((layout, Some(start))),
            // The pc is in this function, or in a frameless one after it.
            _ => return Err(Stop::UnknownLayout),
        }
    }
    let nothing = Entered::default();
    unreached(code, &nothing, None, &exits).map(|layout| (layout, None)).ok_or_else(|| failure(&nothing, &exits))
}
