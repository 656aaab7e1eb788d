//! The state of one chain's repair.

use super::infer::Findings;
use crate::location::{LocationId, Lookup, StackFrame, append_frame, mark_missing};
use crate::walk::{Pc, Role, Row};
use crate::{Origin, Stop};

pub(crate) struct Repair<'a> {
    pub lookup: Lookup<'a>,
    pub findings: &'a mut Findings,
    pub frames: &'a mut Vec<StackFrame>,
    /// A frame so far is `main` or a start routine.
    pub is_complete: bool,
    /// The last frame's return address may have been overwritten by an exception in flight.
    is_throwing: bool,
}

impl<'a> Repair<'a> {
    pub fn new(lookup: Lookup<'a>, findings: &'a mut Findings, frames: &'a mut Vec<StackFrame>) -> Self {
        Self { lookup, findings, frames, is_complete: false, is_throwing: false }
    }

    #[cfg_attr(feature = "cli", inline(always))]
    pub(super) fn frame(&mut self, pc: Pc, origin: Origin) -> StackFrame {
        self.lookup.frame(pc, origin)
    }

    #[cfg_attr(feature = "cli", inline(always))]
    pub(super) fn row(&mut self, frame: StackFrame) -> &Row {
        self.lookup.row_of(frame.location)
    }

    /// Appends a user frame, unless its row refuses it. A sampled pc is appended whatever it is.
    #[cfg_attr(feature = "cli", inline(always))]
    pub(super) fn report(&mut self, frame: StackFrame) -> Result<(), Stop> {
        let role = self.row(frame).role;
        if matches!(role, Role::Ordinary | Role::StartRoutine) && !self.is_throwing {
            self.is_complete |= role == Role::StartRoutine;
            self.frames.push(frame);
            return Ok(());
        }
        // Passed whole, the frame would have to be in memory on the path above too.
        self.report_with_care(frame.address, frame.location, frame.origin)
    }

    #[inline(never)]
    fn report_with_care(&mut self, address: u64, location: LocationId, origin: Origin) -> Result<(), Stop> {
        let frame = StackFrame { address, location, origin };
        if self.is_throwing && !self.lookup.may_call_thrower_at(frame.location) {
            return Err(Stop::Trampoline);
        }
        let unnamed_code = self.lookup.space.unnamed_code;
        let row = self.lookup.row_of(frame.location);
        if let Some(stop) = row.refusal().filter(|_| frame.origin != Origin::Sampled) {
            return Err(stop);
        }
        self.is_complete |= row.role == Role::StartRoutine;
        self.is_throwing = row.role == Role::Thrower;
        append_frame(self.frames, frame, row, unnamed_code);
        Ok(())
    }

    pub(super) fn mark_missing(&mut self) {
        mark_missing(self.frames);
    }
}
