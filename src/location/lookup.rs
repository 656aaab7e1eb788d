//! From the run-time addresses of one address space to their locations and rows.

use std::sync::Arc;

use super::{LocationId, Locations, StackFrame};
use crate::Origin;
use crate::binary::Binary;
use crate::symbols::{ObjectId, Objects};
use crate::task::AddressSpace;
use crate::walk::{Pc, Role, Row, Rows, Rule};

/// Where a run-time address is looked up.
#[derive(Clone, Copy)]
pub(crate) struct Space<'a> {
    pub mappings: &'a AddressSpace,
    pub kernel: bool,
    /// The bit of an address that selects an instruction set.
    pub mode_mask: u64,
    pub unnamed_code: UnnamedCode<'a>,
}

impl<'a> Space<'a> {
    pub fn new(mappings: &'a AddressSpace, kernel: bool) -> Self {
        Self { mappings, kernel, mode_mask: 0, unnamed_code: UnnamedCode::Dropped }
    }
}

/// What becomes of a caller in anonymous executable memory that no perf map names.
#[derive(Clone, Copy)]
pub(crate) enum UnnamedCode<'a> {
    /// Nothing shows that it is code, so it is marked as missing.
    Dropped,
    /// A perf map may name it later, so it is kept, unless it points into the mapping that holds the thread's sp.
    KeptOutsideStack(&'a AddressSpace, Option<u64>),
}

/// Appends a user frame that has passed the checks.
#[cfg_attr(feature = "cli", inline(always))]
pub(crate) fn append_frame(frames: &mut Vec<StackFrame>, frame: StackFrame, row: &Row, unnamed_code: UnnamedCode<'_>) {
    let is_dropped = || match unnamed_code {
        UnnamedCode::Dropped => true,
        UnnamedCode::KeptOutsideStack(mappings, sp) => {
            sp.and_then(|sp| mappings.find(sp)).is_some_and(|stack| (stack.start..stack.end).contains(&frame.address))
        }
    };
    if row.role == Role::Anonymous && frame.origin != Origin::Sampled && is_dropped() {
        mark_missing(frames)
    } else {
        frames.push(frame)
    }
}

/// Marks lost callers, once.
pub(crate) fn mark_missing(frames: &mut Vec<StackFrame>) {
    if frames.last() != Some(&StackFrame::MISSING) {
        frames.push(StackFrame::MISSING);
    }
}

/// One address space, as the walker and the repair of chains both see it.
pub(crate) struct Lookup<'a> {
    pub locations: &'a mut Locations,
    pub objects: &'a mut Objects,
    pub space: Space<'a>,
}

impl Lookup<'_> {
    #[cfg_attr(feature = "cli", inline(always))]
    pub fn frame(&mut self, pc: Pc, origin: Origin) -> StackFrame {
        self.locations.frame(&self.space, pc, origin, self.objects)
    }

    #[cfg_attr(feature = "cli", inline(always))]
    pub fn row_of(&mut self, id: LocationId) -> &Row {
        self.locations.row(id, self.objects)
    }

    pub fn binary(&mut self, object: ObjectId) -> Option<Arc<Binary>> {
        self.locations.binary(object, self.objects).cloned()
    }

    /// A location's file, and its pc as an address in that file.
    pub fn in_binary(&mut self, id: LocationId) -> Option<(Arc<Binary>, Pc)> {
        self.locations.in_binary(id, self.objects).map(|(binary, pc)| (binary.clone(), pc))
    }

    /// Whether the call before a caller's location may lead to a function that overwrites its return address.
    pub fn may_call_thrower_at(&mut self, id: LocationId) -> bool {
        self.in_binary(id).is_none_or(|(binary, pc)| !pc.after_call || binary.calls_thrower(pc.address))
    }

    /// The file of a run-time address, and that address in it.
    pub fn binary_at(&mut self, pc: Pc) -> Option<(Arc<Binary>, Pc)> {
        let id = self.locations.id_of(&self.space, pc, self.objects);
        self.in_binary(id)
    }
}

impl Rows for Lookup<'_> {
    type Key = LocationId;

    #[cfg_attr(feature = "cli", inline(always))]
    fn find(&mut self, pc: Pc) -> LocationId {
        let id = self.locations.id_of(&self.space, pc, self.objects);
        self.row_of(id);
        id
    }

    #[inline(always)]
    fn row(&self, id: LocationId) -> &Row {
        self.locations.filled_row(id)
    }

    fn helper_depth(&mut self, pc: u64, return_address: u64) -> Option<u32> {
        let (binary, in_file) = self.binary_at(Pc::interrupted(pc))?;
        binary.helper_depth(in_file.address, return_address.wrapping_sub(pc))
    }

    fn may_call_thrower(&mut self, return_address: u64) -> bool {
        let id = self.locations.id_of(&self.space, Pc::returning_to(return_address), self.objects);
        self.may_call_thrower_at(id)
    }

    fn rule_from_sp(&mut self, pc: Pc) -> Option<(Rule, Origin)> {
        let (binary, pc) = self.binary_at(pc)?;
        binary.rule_from_sp(pc)
    }
}
