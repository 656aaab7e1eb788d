//! What `doctor` asks about the function that a location lies in.

use super::Unwinder;
use crate::Stop;
use crate::binary::FunctionFacts;
use crate::location::LocationId;
use crate::symbols::Objects;
use crate::walk::Next;

impl Unwinder {
    pub(crate) fn facts(&mut self, id: LocationId, objects: &mut Objects) -> Option<FunctionFacts> {
        let (binary, pc) = self.locations.in_binary(id, objects)?;
        binary.facts_at(pc)
    }

    /// Whether a location lies in `main` or in the routine that starts a thread.
    pub(crate) fn is_start_routine(&mut self, id: LocationId, objects: &mut Objects) -> bool {
        let row = self.locations.row(id, objects);
        row.completes || row.next == Next::Stop(Stop::Root)
    }
}
