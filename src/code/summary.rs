//! Facts about a function as a whole.

use core::ops::ControlFlow;

use super::backward::{self, LONGEST_FUNCTION};
use super::explore::{Event, Limits, explore};
use super::state::State;
use super::{Function, stripped};
use crate::abi::Pc;
use crate::descriptor::{Code, Flow, Insn, Record};

/// How a function passes control to another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Transfer {
    Call(u64),
    /// The return address of a call, direct or not.
    ReturnsTo(u64),
    TailCall(u64),
    /// A jump out of the function with its frame in place, which leads to its cold part.
    ColdPart(u64),
    /// An indirect call, or a jump table behind which there may be any call.
    UnknownCall,
    UnknownTailCall,
}

/// What a function does with its frame.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct FunctionSummary {
    /// The fixed record that it builds.
    pub record: Option<&'static Record>,
    /// It sets a frame pointer that lies at no fixed distance from the saved registers.
    pub floats: bool,
    pub returns: bool,
    /// It can leave without having made a call.
    pub returns_first: bool,
}

/// Follows a function from its entry, and shows `transfer` each call and tail call.
pub(crate) fn summarize(code: &Code<'_>, function: Function, mut transfer: impl FnMut(Transfer)) -> FunctionSummary {
    let (arch, mut summary) = (code.target.arch, FunctionSummary::default());
    let limits = Limits::within(arch.code_address(function.start)..arch.code_address(function.end));
    explore(code, function.start, &mut State::at_entry(arch), limits, &mut |event, state| {
        let is_frameless = state.sp_offset() == Some(0);
        match event {
            Event::FrameChanged => {
                if summary.record.is_none_or(|record| record.return_address.is_none()) {
                    summary.record = state.record().or(summary.record);
                }
                summary.floats |= state.has_usual_floating_pointer();
            }
            Event::Return(_) => {
                summary.returns = true;
                summary.returns_first |= !state.history.called;
            }
            Event::Call { target, return_address } => {
                transfer(Transfer::ReturnsTo(return_address));
                transfer(target.map_or(Transfer::UnknownCall, Transfer::Call));
            }
            Event::TailCall(Some(target)) if is_frameless => transfer(Transfer::TailCall(target)),
            Event::TailCall(_) | Event::Indirect { .. } if is_frameless => transfer(Transfer::UnknownTailCall),
            Event::TailCall(Some(target)) => transfer(Transfer::ColdPart(target)),
            // With the frame in place, the jump stays in the function.
            Event::TailCall(_) | Event::Indirect { .. } => transfer(Transfer::UnknownCall),
            _ => {}
        }
        ControlFlow::Continue(())
    });
    summary
}

/// Where the stripped function around `pc` starts: at its prologue or, if it has none, after the return before it.
pub(crate) fn likely_start(code: &Code<'_>, pc: Pc) -> Option<u64> {
    let leaves = |insn: &Insn| matches!(insn.flow, Flow::Return(_) | Flow::TailCall);
    let after_return = || {
        let end = backward::after_nearest(code, pc.address, LONGEST_FUNCTION, leaves)?;
        Some(backward::skip_padding(code, end).min(pc.address))
    };
    let start = stripped::read(code, pc, stripped::Wanted::Prologue).ok()?.prologue.or_else(after_return)?;
    Some(code.target.arch.code_address(start))
}
