//! The thread that prints or counts stacks has no access to the machine. So each location is described to it once, in
//! the first batch that holds it.

use rustc_hash::FxHashMap;

use super::names::FunctionKey;
use super::{Machine, StackFrame};
use crate::unwind::LocationId;

/// What a batch says of the locations that it is the first to hold. `P` is a description.
pub(crate) struct NewLocations<P> {
    pub(crate) described: Vec<(LocationId, P)>,
    pub(crate) in_known_functions: Vec<InKnownFunction>,
}

/// A location in the same function as an earlier one, whose description it shares but for the offsets.
pub(crate) struct InKnownFunction {
    pub(crate) location: LocationId,
    pub(crate) earlier: LocationId,
    pub(crate) offset_in_symbol: u64,
}

impl<P> Default for NewLocations<P> {
    fn default() -> Self {
        Self { described: Vec::new(), in_known_functions: Vec::new() }
    }
}

impl<P> NewLocations<P> {
    pub(crate) fn size(&self) -> usize {
        size_of_val(&self.described[..]) + size_of_val(&self.in_known_functions[..])
    }

    pub(crate) fn clear(&mut self) {
        self.described.clear();
        self.in_known_functions.clear();
    }
}

pub(crate) struct SeenLocations<P> {
    describe: fn(&mut Machine, &StackFrame) -> P,
    shares_descriptions: bool,
    /// A bit for each location.
    seen: Vec<u64>,
    first_locations: FxHashMap<FunctionKey, LocationId>,
}

impl<P> SeenLocations<P> {
    pub(crate) fn new(describe: fn(&mut Machine, &StackFrame) -> P, shares_descriptions: bool) -> Self {
        Self { describe, shares_descriptions, seen: Vec::new(), first_locations: FxHashMap::default() }
    }

    #[inline(always)]
    pub(crate) fn note(&mut self, frame: &StackFrame, machine: &mut Machine, out: &mut NewLocations<P>) {
        let location = frame.location.0;
        if self.seen.get(location as usize / 64).is_none_or(|bits| bits >> (location % 64) & 1 == 0) {
            self.add(frame, machine, out);
        }
    }

    #[inline(never)]
    fn add(&mut self, frame: &StackFrame, machine: &mut Machine, out: &mut NewLocations<P>) {
        let (location, word) = (frame.location, frame.location.0 as usize / 64);
        self.seen.resize(self.seen.len().max(word + 1), 0);
        self.seen[word] |= 1 << (location.0 % 64);
        let function = machine.function_key(frame).filter(|_| self.shares_descriptions);
        match function.map(|(key, offset)| (*self.first_locations.entry(key).or_insert(location), offset)) {
            Some((earlier, offset_in_symbol)) if earlier != location => {
                out.in_known_functions.push(InKnownFunction { location, earlier, offset_in_symbol })
            }
            _ => out.described.push((location, (self.describe)(machine, frame))),
        }
    }
}
