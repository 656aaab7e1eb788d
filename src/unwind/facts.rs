//! What `doctor` asks about the function that a location lies in.

use super::Unwinder;
use crate::binary::FunctionFacts;
use crate::location::LocationId;
use crate::symbols::Objects;

impl Unwinder {
    pub(crate) fn facts(&mut self, id: LocationId, objects: &mut Objects) -> Option<FunctionFacts> {
        let (binary, pc) = self.locations.in_binary(id, objects)?;
        binary.facts_at(pc)
    }
}
