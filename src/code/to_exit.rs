//! What a function will do to its frame between a pc and its return. This needs no function start.

use core::ops::{ControlFlow, Range};

use super::explore::{Event, Limits, MOST_INSTRUCTIONS, explore};
use super::locate::loaded_plus;
use super::pushed::is_aligned_for_call;
use super::returns::Callees;
use super::state::{Slot, State};
use super::value::{FIRST_UNKNOWN_SP, Value};
use crate::abi::Pc;
use crate::descriptor::{Arch, Code};
use crate::walk::{Rule, Source};

/// How far the path to a return can be trusted.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Trust {
    /// It crosses no call that might not return, or it returns through a register that no call fills.
    Certain,
    /// It crosses calls, of which one might not return.
    Likely,
    /// It returns with the sp that it had at a call. So does a path that has run on into the next function, but gcc
    /// also calls local functions without a frame if they need no aligned stack.
    IfCallsReturn,
    /// It goes on after an indirect jump, or past a store that may have saved the return address.
    Guessed,
}

impl Trust {
    /// Whether the path needs no second opinion. With a link register, a path that runs on after a call that never
    /// returns gives itself away: it saves that register or returns through it. But constants among the instructions
    /// may read like an epilogue.
    pub fn is_enough(self, code: &Code<'_>, pc: Pc) -> bool {
        let has_literals = code.instruction_set(pc.address).literal_reach != 0;
        self == Self::Certain || (self == Self::Likely && code.target.arch.link.is_some() && !has_literals)
    }
}

/// How far ahead a pass looks.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Horizon {
    /// Across no call, and for at most so many instructions.
    BeforeCalls(u32),
    /// Until a return, or a call that shows the pc to be in the function's body.
    FirstCall,
    Return,
}

/// What a pass from the pc saw.
#[derive(Default)]
pub(super) struct ToExit {
    pub found: Option<(Rule, Trust)>,
    /// A call comes with no prologue before it, so the function has a frame at the pc.
    pub in_body: bool,
    /// That call has the first frame pointer as it is at the pc.
    pub keeps_pointer: bool,
    /// A frame pointer is saved on the way to that call, so the prologue may not be over.
    pub saves_pointer: bool,
    /// A prologue comes before any call, so the function may have no frame yet.
    pub before_prologue: bool,
    /// The mask of the frame pointers that the function uses as ordinary registers.
    pub overwritten_pointers: u64,
    /// Some path makes a call or moves sp.
    pub calls_or_moves_sp: bool,
    /// The pc is in a loop that lowers sp, so sp is at no fixed distance from the CFA.
    pub in_probe_loop: bool,
    pub undecodable: bool,
    /// The path to the return goes on after a call that looks as if it never returned.
    pub doubts_call: bool,
    callees: Callees,
}

impl ToExit {
    pub fn find(code: &Code<'_>, pc: Pc, function: Range<u64>, horizon: Horizon) -> Self {
        let arch = code.target.arch;
        let (mut state, mut exit) = (State::anywhere(arch), Self::default());
        if pc.after_call {
            (exit.in_body, exit.keeps_pointer, exit.calls_or_moves_sp) = (true, true, true);
            exit.callees.add(code.call_before(pc.address).and_then(|(_, target)| target));
            state.return_from_call();
            if !function.contains(&arch.code_address(pc.address)) {
                return exit;
            }
        }
        let limits = Limits {
            instructions: if let Horizon::BeforeCalls(limit) = horizon { limit } else { MOST_INSTRUCTIONS },
            into_tail_calls: true,
            past_calls: horizon == Horizon::Return,
            past_indirect_jumps: horizon == Horizon::Return,
            ..Limits::within(function.clone())
        };
        explore(code, pc.address, &mut state, limits, &mut |event, state| {
            exit.note(event, state, pc, &function);
            let has_rule = exit.found.is_some_and(|(_, trust)| trust != Trust::IfCallsReturn);
            let is_done = has_rule || (horizon == Horizon::FirstCall && exit.in_body);
            if is_done { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        });
        exit
    }

    fn note(&mut self, event: Event, state: &State, pc: Pc, function: &Range<u64>) {
        let (arch, history) = (state.arch, &state.history);
        let found = match event {
            // `pop {r4, lr}; bx r3` is a tail call, though `pop {r3}; bx r3` is a return.
            Event::Return(value) if !matches!(value, Value::Loaded(..)) && has_released_frame(state, false) => {
                rule_at_tail_call(state)
            }
            Event::Return(value) => rule_at_exit(state, value, 0),
            Event::TailCall(_) => rule_at_tail_call(state),
            Event::Indirect { follows_sp_move } if has_released_frame(state, follows_sp_move) => {
                rule_at_tail_call(state)
            }
            Event::Call { target, return_address } => {
                if self.found.is_none() {
                    self.callees.add(target);
                }
                self.calls_or_moves_sp |= !history.guessed;
                let is_own = function.contains(&arch.lookup_address(Pc::returning_to(return_address)));
                if is_own && !history.guessed && !history.called {
                    self.note_first_call(state);
                }
                None
            }
            Event::FrameChanged => {
                for &pointer in arch.frame_pointers {
                    let is_scratch = matches!(state.get(pointer), Value::Unknown | Value::Constant(_));
                    self.overwritten_pointers |=
                        u64::from(is_scratch && !history.guessed && !state.is_saved(pointer)) << pointer;
                }
                self.calls_or_moves_sp |= !history.guessed && state.sp_offset() != Some(0);
                None
            }
            Event::ProbeLoop { first, last } => {
                self.in_probe_loop |= (first..=last).contains(&pc.address);
                None
            }
            Event::Undecodable => {
                self.undecodable = true;
                None
            }
            Event::Goal | Event::Branch | Event::Indirect { .. } | Event::Incomplete => None,
        };
        // A guess is worth less than a path that only needs its calls to return.
        if found.is_some_and(|(_, trust)| self.found.is_none() || matches!(trust, Trust::Certain | Trust::Likely)) {
            (self.found, self.doubts_call) = (found, history.doubts_call);
        }
    }

    /// Judges from the first call on a path whether the function has a frame at the pc.
    fn note_first_call(&mut self, state: &State) {
        let arch = state.arch;
        let keeps_pointer = arch.frame_pointers.first().is_some_and(|&pointer| state.is_intact(pointer));
        // powerpc's may have left the link register before the pc.
        let is_return_address = |slot: &Slot| matches!(slot.value, Value::Initial(it, 0) if it != arch.sp && !arch.frame_pointers.contains(&it));
        let (in_body, before_prologue) = match (arch.link, state.sp_offset()) {
            (Some(_), Some(0)) => (!state.slots().any(is_return_address), false),
            (Some(link), _) => (false, state.saves_of(link).any(|slot| slot.offset < 0 || arch.saves_link_in_caller)),
            (None, Some(offset)) => {
                (!is_aligned_for_call(arch, offset), offset < 0 && is_aligned_for_call(arch, offset))
            }
            (None, None) => (false, false),
        };
        self.keeps_pointer |= in_body && keeps_pointer;
        self.saves_pointer |=
            in_body && arch.link.is_some() && arch.frame_pointers.iter().any(|&it| state.is_saved(it));
        self.in_body |= in_body;
        self.before_prologue |= before_prologue;
    }

    /// Raises the trust in the path to a return, if the code of every callee on the way is seen to return.
    pub fn prove_calls(&mut self, code: &Code<'_>) {
        if let Some((_, trust @ (Trust::Likely | Trust::IfCallsReturn))) = &mut self.found
            && self.callees.all_return(code)
        {
            *trust = Trust::Certain;
        }
    }
}

/// Whether the path has run an epilogue, after which an indirect jump can only be a tail call. Hand-written code may
/// also reload the link register as a scratch value, but then sp stays.
fn has_released_frame(state: &State, follows_sp_move: bool) -> bool {
    let has_risen = state.sp_offset().is_none_or(|offset| offset > 0);
    has_risen && state.arch.link.map_or(follows_sp_move, |link| matches!(state.get(link), Value::Loaded(..)))
}

fn rule_at_tail_call(state: &State) -> Option<(Rule, Trust)> {
    match state.arch.link {
        Some(link) => rule_at_exit(state, state.get(link), 0),
        None => rule_at_exit(state, state.load(state.get(state.arch.sp)), state.arch.word.into()),
    }
}

/// The rule of a path that leaves for `return_address` and then pops `popped` more bytes, if that makes a sane frame.
fn rule_at_exit(state: &State, return_address: Value, popped: i32) -> Option<(Rule, Trust)> {
    let (arch, history) = (state.arch, &state.history);
    let caller_sp = state.get(arch.sp).plus(popped);
    let source = |value| source_of(value, caller_sp).unwrap_or(Source::Unknown);
    let pointer = |pointer| match source(state.get(pointer)) {
        source @ (Source::Register(_, 0) | Source::Memory(..)) => source,
        _ => Source::Unknown,
    };
    let rule = Rule::new(arch, source(caller_sp), source(return_address), pointer);
    let trust = match rule.return_address() {
        // That register was pushed as an argument, and the path has run on into the next function.
        Source::Register(..) if arch.link.is_none() && history.called => return None,
        _ if history.guessed => Trust::Guessed,
        Source::Memory(..) if !history.called => Trust::Certain,
        Source::Memory(base, slot) if arch.link.is_none() && base == arch.sp && history.sp_at_call >= Some(slot) => {
            (history.sp_at_call == Some(slot)).then_some(Trust::IfCallsReturn)?
        }
        Source::Memory(..) => Trust::Likely,
        _ => Trust::Certain,
    };
    is_sane(arch, &rule).then_some((rule, trust))
}

/// Where a value of a path that ends with `caller_sp` is at the pc.
fn source_of(value: Value, caller_sp: Value) -> Option<Source> {
    match value {
        Value::Initial(register, offset) if register < FIRST_UNKNOWN_SP => Some(Source::Register(register, offset)),
        Value::Loaded(base, offset) => Some(Source::Memory(base, offset)),
        Value::Pointer { base, slot, offset } => loaded_plus(base, slot.into(), offset),
        // It was read through the stored sp, so it lies at a known distance from the CFA.
        Value::Pointee { base, slot, offset } => {
            let cfa_offset = match caller_sp {
                Value::Pointer { base: sp_base, slot: sp_slot, offset } if (sp_base, sp_slot) == (base, slot) => offset,
                _ => (caller_sp == Value::Loaded(base, slot.into())).then_some(0)?,
            };
            Some(Source::Memory(Rule::CFA, offset.checked_sub(cfa_offset)?))
        }
        _ => None,
    }
}

/// Whether a rule describes a frame, and not a jump to another stack as `longjmp` makes.
fn is_sane(arch: &Arch, rule: &Rule) -> bool {
    match (rule.cfa(), rule.return_address()) {
        (Source::Register(base, ..0), _) if base == arch.sp => false,
        (Source::Register(base, _), _) if base != arch.sp && !arch.frame_pointers.contains(&base) => false,
        (Source::Register(base, top), Source::Memory(slot_base, slot)) => {
            base != slot_base || slot < top || arch.saves_link_in_caller
        }
        (Source::Unknown, _) => false,
        (_, Source::Memory(Rule::CFA, slot)) => slot < 0 || arch.saves_link_in_caller,
        // A jump buffer that a frame pointer's register happens to point at holds both words too, but APCS alone
        // keeps them side by side.
        (Source::Memory(base, top), Source::Memory(slot_base, slot)) => {
            base != slot_base || top < 0 || base == arch.sp && slot > top
        }
        (_, Source::Memory(..) | Source::Register(_, 0)) => true,
        _ => false,
    }
}
