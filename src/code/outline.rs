//! Facts about a function as a whole.

use core::ops::ControlFlow;

use super::explore::{Event, Reach, explore};
use super::from_entry::record_of;
use super::machine::{Machine, Value};
use super::prologue::{self, LONGEST_FUNCTION};
use super::{Code, Flow, Function, layout};
use crate::descriptor::Record;
use crate::walk::Pc;

/// How a function passes control to another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Transfer {
    Call(u64),
    /// The return address of a call, direct or not.
    ReturnsTo(u64),
    TailCall(u64),
    /// An indirect call, or a jump table behind which there may be any call.
    UnknownCall,
    UnknownTailCall,
}

/// What a function does with its frame.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Outline {
    /// The fixed record that it builds.
    pub record: Option<&'static Record>,
    /// It sets a frame pointer that lies at no fixed distance from the saved registers.
    pub floats: bool,
    pub returns: bool,
    /// It can leave without having made a call.
    pub returns_first: bool,
}

/// Follows a function from its entry, and shows `transfer` each call and tail call.
pub(crate) fn outline(code: &Code<'_>, function: Function, mut transfer: impl FnMut(Transfer)) -> Outline {
    let (arch, mut outline) = (code.target.arch, Outline::default());
    let extent = arch.code_address(function.start)..arch.code_address(function.end);
    let reach = Reach { function: extent, into_tail_calls: false, past_calls: true, guess: false };
    let is_frameless = |machine: &Machine| machine.get(arch.sp) == Value::Start(arch.sp, 0);
    explore::<()>(code, function.start, Machine::at_entry(arch), reach, &mut |event| {
        match event {
            Event::Before(_, machine) => {
                if outline.record.is_none_or(|record| record.return_address.is_none()) {
                    outline.record = record_of(machine).or(outline.record);
                }
                outline.floats |= machine.floats();
            }
            Event::Return(.., machine) => {
                outline.returns = true;
                outline.returns_first |= !machine.history.called;
            }
            Event::Call(target, next, _) => {
                transfer(Transfer::ReturnsTo(next));
                transfer(target.map_or(Transfer::UnknownCall, Transfer::Call));
            }
            Event::TailCall(Some(target), machine) if is_frameless(machine) => transfer(Transfer::TailCall(target)),
            Event::TailCall(_, machine) | Event::Indirect(machine) if is_frameless(machine) => {
                transfer(Transfer::UnknownTailCall);
            }
            // With the frame in place, the jump stays in the function or goes to its cold part.
            Event::TailCall(..) | Event::Indirect(_) => transfer(Transfer::UnknownCall),
            _ => {}
        }
        ControlFlow::Continue(())
    });
    outline
}

impl Function {
    /// A function of which only the entry is known.
    pub(crate) fn entered_at(start: u64) -> Self {
        Self::new(start, LONGEST_FUNCTION)
    }
}

/// Where the stripped function around `pc` starts: at its prologue or, if it has none, after the return before it.
pub(crate) fn likely_start(code: &Code<'_>, pc: Pc) -> Option<u64> {
    let after_return = || {
        prologue::backward(code, pc.address, LONGEST_FUNCTION).find_map(|at| {
            let insn = code.decode(at).filter(|insn| matches!(insn.flow, Flow::Return(_) | Flow::TailCall))?;
            Some(at.wrapping_add(insn.span())).filter(|&next| next <= pc.address && prologue::is_aligned(code, at))
        })
    };
    let (_, prologue) =
        layout::in_stripped_code(code, pc).ok().filter(|_| code.instruction_set(pc.address).alignment > 1)?;
    prologue.or_else(after_return).map(|start| code.target.arch.code_address(start))
}
