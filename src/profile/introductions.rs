//! Tells a thread that has no machine what each location is, once, before the first stack that holds it.

use rustc_hash::FxHashMap;

use super::names::FunctionKey;
use super::{Machine, StackFrame};
use crate::unwind::LocationId;

/// What a parcel says of the locations that it is the first to hold. `P` describes a place.
pub(crate) struct Introductions<P> {
    pub(crate) places: Vec<(LocationId, P)>,
    pub(crate) siblings: Vec<Sibling>,
}

/// A location whose place is that of an earlier one in the same function, but for the offsets.
pub(crate) struct Sibling {
    pub(crate) location: LocationId,
    pub(crate) earlier: LocationId,
    pub(crate) offset_in_symbol: u64,
}

impl<P> Default for Introductions<P> {
    fn default() -> Self {
        Self { places: Vec::new(), siblings: Vec::new() }
    }
}

impl<P> Introductions<P> {
    pub(crate) fn size(&self) -> usize {
        size_of_val(&self.places[..]) + size_of_val(&self.siblings[..])
    }

    pub(crate) fn clear(&mut self) {
        self.places.clear();
        self.siblings.clear();
    }
}

pub(crate) struct Introducer<P> {
    describe: fn(&mut Machine, &StackFrame) -> P,
    finds_siblings: bool,
    /// A bit for each location.
    introduced: Vec<u64>,
    first_locations: FxHashMap<FunctionKey, LocationId>,
}

impl<P> Introducer<P> {
    pub(crate) fn new(describe: fn(&mut Machine, &StackFrame) -> P, finds_siblings: bool) -> Self {
        Self { describe, finds_siblings, introduced: Vec::new(), first_locations: FxHashMap::default() }
    }

    #[inline(always)]
    pub(crate) fn introduce(&mut self, frame: &StackFrame, machine: &mut Machine, out: &mut Introductions<P>) {
        let location = frame.location.0;
        if self.introduced.get(location as usize / 64).is_none_or(|bits| bits >> (location % 64) & 1 == 0) {
            self.add(frame, machine, out);
        }
    }

    #[inline(never)]
    fn add(&mut self, frame: &StackFrame, machine: &mut Machine, out: &mut Introductions<P>) {
        let (location, word) = (frame.location, frame.location.0 as usize / 64);
        self.introduced.resize(self.introduced.len().max(word + 1), 0);
        self.introduced[word] |= 1 << (location.0 % 64);
        let function = machine.function_key(frame).filter(|_| self.finds_siblings);
        match function.map(|(key, offset)| (*self.first_locations.entry(key).or_insert(location), offset)) {
            Some((earlier, offset_in_symbol)) if earlier != location => {
                out.siblings.push(Sibling { location, earlier, offset_in_symbol })
            }
            _ => out.places.push((location, (self.describe)(machine, frame))),
        }
    }
}
