//! Naming is left to the thread that prints or counts stacks, which has no access to the machine. So each object and each
//! location is passed to it once, in the first batch that needs it.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::names::ObjectNames;
use super::{FrameNames, Machine, StackFrame};
use crate::Origin;
use crate::symbols::{ObjectId, SourceFrame};
use crate::unwind::{Location, LocationId};

/// The locations that a batch is the first to hold.
#[derive(Default)]
pub(crate) struct NewLocations(Vec<NewLocation>);

struct NewLocation {
    id: LocationId,
    location: Location,
    origin: Origin,
    /// It comes with the first location in an object, and holds until another comes.
    object: Option<Arc<ObjectNames>>,
    source: Option<Box<Source>>,
}

/// What debug info says of a location.
struct Source {
    levels: Vec<SourceFrame>,
    /// Whether the frame's names take them in, and whether inlined functions are then frames of their own.
    is_shown: bool,
    shows_inlined: bool,
}

impl NewLocations {
    pub(crate) fn size(&self) -> usize {
        size_of_val(&self.0[..])
    }

    pub(crate) fn clear(&mut self) {
        self.0.clear();
    }
}

/// A set of dense numbers.
#[derive(Default)]
struct Bits(Vec<u64>);

impl Bits {
    #[inline(always)]
    fn contains(&self, number: u32) -> bool {
        self.0.get(number as usize / 64).is_some_and(|bits| bits >> (number % 64) & 1 == 1)
    }

    fn insert(&mut self, number: u32) {
        let word = number as usize / 64;
        self.0.resize(self.0.len().max(word + 1), 0);
        self.0[word] |= 1 << (number % 64);
    }
}

/// The walking thread's side: what it has passed on so far.
pub(crate) struct SeenLocations {
    /// Whether to pass on source lines even if the frames don't show them.
    needs_source: bool,
    locations: Bits,
    objects: Bits,
}

impl SeenLocations {
    pub(crate) fn new(needs_source: bool) -> Self {
        Self { needs_source, locations: Bits::default(), objects: Bits::default() }
    }

    #[inline(always)]
    pub(crate) fn note(&mut self, frame: &StackFrame, machine: &mut Machine, out: &mut NewLocations) {
        if !self.locations.contains(frame.location.0) {
            self.add(frame, machine, out);
        }
    }

    #[inline(never)]
    fn add(&mut self, frame: &StackFrame, machine: &mut Machine, out: &mut NewLocations) {
        self.locations.insert(frame.location.0);
        let location = *machine.unwinder.location(frame.location);
        let is_new =
            |&object: &ObjectId| !self.objects.contains(object.0) || machine.objects.has_embedded_names(object);
        let object = location.object.filter(is_new).and_then(|object| {
            self.objects.insert(object.0);
            machine.object_names(&location).map(Arc::new)
        });
        let is_shown = machine.shows_source(frame);
        let source = (is_shown || self.needs_source).then(|| {
            Box::new(Source { levels: machine.source_levels(&location), is_shown, shows_inlined: machine.inline })
        });
        out.0.push(NewLocation { id: frame.location, location, origin: frame.origin, object, source });
    }
}

/// What is known of a new location.
pub(crate) enum Naming<'a> {
    Own(Description<'a>),
    /// It lies in the same function as an earlier location, and has the same names but for the offsets.
    Shared {
        earlier: LocationId,
        offset_in_symbol: u64,
    },
}

pub(crate) struct Description<'a> {
    pub(crate) names: FrameNames,
    pub(crate) location: &'a Location,
    pub(crate) object: Option<&'a ObjectNames>,
    /// Innermost first.
    pub(crate) source: &'a [SourceFrame],
}

/// The other thread's side.
#[derive(Default)]
pub(crate) struct Namer {
    shares_names: bool,
    objects: FxHashMap<ObjectId, Arc<ObjectNames>>,
    /// By the object and the start of a function.
    first_locations: FxHashMap<(ObjectId, u64), LocationId>,
}

impl Namer {
    pub(crate) fn new(shares_names: bool) -> Self {
        Self { shares_names, objects: FxHashMap::default(), first_locations: FxHashMap::default() }
    }

    /// Batches must come in the order in which they were made.
    pub(crate) fn name(&mut self, new: &NewLocations, mut learn: impl FnMut(LocationId, Naming<'_>)) {
        for NewLocation { id, location, origin, object, source } in &new.0 {
            self.objects.extend(object.iter().map(|object| (object.id, object.clone())));
            let object = location.object.and_then(|object| self.objects.get(&object)).map(|object| &**object);
            // Two entries of a perf map may start at the same address.
            if let Some(object) = object.filter(|object| self.shares_names && source.is_none() && !object.is_generated)
                && let Some(named) = location.lookup().and_then(|(_, offset)| object.contents.symbol(offset))
                && let earlier = *self.first_locations.entry((object.id, named.start)).or_insert(*id)
                && earlier != *id
            {
                let offset_in_symbol = location.offset_in_object.wrapping_sub(named.start);
                learn(*id, Naming::Shared { earlier, offset_in_symbol });
                continue;
            }
            let mut names = FrameNames::new(location, *origin, object);
            if let Some(source) = source.as_ref().filter(|source| source.is_shown) {
                names.add_source(&source.levels, source.shows_inlined);
            }
            let source = source.as_ref().map_or(&[][..], |source| &source.levels);
            learn(*id, Naming::Own(Description { names, location, object, source }));
        }
    }
}
