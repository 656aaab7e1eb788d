//! Places in mapped objects, each studied once. They are keyed by file and offset, so they outlive ASLR and forks.

use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::binaries::Binaries;
use super::binary::{Binary, Study};
use super::studies::Studies;
use crate::symbols::{Kind, ObjectId, Objects};
use crate::task::AddressSpace;
use crate::walk::{Next, Pc, Stride};
use crate::{Origin, Stop};

/// The mappings of uprobes' return trampolines.
const TRAMPOLINE_MAPPINGS: [&[u8]; 2] = [b"[uprobes]", b"[uprobes-trampoline]"];
const RECENT_BITS: u32 = 14;

/// Dense, from 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct LocationId(pub(crate) u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct StackFrame {
    pub(crate) address: u64,
    pub(crate) location: LocationId,
    pub(crate) origin: Origin,
}

impl StackFrame {
    pub(crate) const MISSING: Self = Self { address: 0, location: LocationId(0), origin: Origin::Missing };
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Location {
    /// The offset at which to look up a name: inside the call, for a caller. `None` outside all mappings.
    pub(crate) lookup: Option<(ObjectId, u64)>,
    /// The offset of the frame's address itself.
    pub(crate) offset_in_object: u64,
    pub(crate) kernel: bool,
    /// With the offset for an address.
    pub(crate) pc: Pc,
    executable: bool,
}

/// A run-time address that was looked up lately.
#[derive(Clone, Copy)]
struct Recent {
    address: u64,
    /// The address space's version, and in the low bits the kind of lookup.
    tag: u64,
    location: LocationId,
}

impl Recent {
    /// A look-up's index and tag.
    #[inline(always)]
    fn slot(space: Space<'_>, pc: Pc) -> (usize, u64) {
        let tag = space.mappings.version() << 3
            | space.mode_mask << 2
            | u64::from(space.kernel) << 1
            | u64::from(pc.after_call);
        (((pc.address ^ tag << 20).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - RECENT_BITS)) as usize, tag)
    }
}

/// Where a run-time address is looked up.
#[derive(Clone, Copy)]
pub(crate) struct Space<'a> {
    pub mappings: &'a AddressSpace,
    pub kernel: bool,
    /// The bit of an address that selects an instruction set.
    pub mode_mask: u64,
}

/// What tells locations apart, in the fewest bytes: a large program has hundreds of thousands.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Key {
    offset: [u32; 2],
    /// The object's number from 1, and below it the kinds of the pc and of the mapping.
    object_and_kinds: u32,
}

pub(crate) struct Locations {
    locations: Vec<Location>,
    ids: FxHashMap<Key, LocationId>,
    studies: Studies,
    recent: Box<[Recent; 1 << RECENT_BITS]>,
    binaries: Binaries,
}

impl Locations {
    pub fn new(tables: bool) -> Self {
        let missing =
            Location { lookup: None, offset_in_object: 0, kernel: false, pc: Pc::interrupted(0), executable: false };
        let unused = vec![Recent { address: 0, tag: u64::MAX, location: LocationId(0) }; 1 << RECENT_BITS];
        let recent = unused.try_into().unwrap_or_else(|_| unreachable!("the lengths are equal"));
        let (ids, studies) = Default::default();
        Self { locations: vec![missing], ids, studies, recent, binaries: Binaries::new(tables) }
    }

    #[inline]
    pub fn get(&self, id: LocationId) -> &Location {
        &self.locations[id.0 as usize]
    }

    pub fn binary(&mut self, object: ObjectId, objects: &mut Objects) -> Option<Rc<Binary>> {
        self.binaries.get(object, objects)
    }

    /// A location's file, and its pc as an address in that file.
    pub fn in_binary(&mut self, id: LocationId, objects: &mut Objects) -> Option<(Rc<Binary>, Pc)> {
        let Location { lookup, pc, .. } = *self.get(id);
        let (object, inside) = lookup?;
        let binary = self.binary(object, objects)?;
        let address = binary.image.address_of_offset(inside)?.wrapping_add(pc.address.wrapping_sub(inside));
        Some((binary, Pc { address, ..pc }))
    }

    /// The location of an address, if it was looked up lately.
    #[inline(always)]
    pub fn recent(&self, space: Space<'_>, pc: Pc) -> Option<LocationId> {
        let (index, tag) = Recent::slot(space, pc);
        let recent = &self.recent[index];
        (recent.address == pc.address && recent.tag == tag).then_some(recent.location)
    }

    #[inline(always)]
    pub fn frame(&mut self, space: Space<'_>, pc: Pc, origin: Origin, objects: &mut Objects) -> StackFrame {
        let location = self.recent(space, pc).unwrap_or_else(|| self.look_up(space, pc, objects));
        StackFrame { address: pc.address & !space.mode_mask, location, origin }
    }

    #[inline(never)]
    fn look_up(&mut self, space: Space<'_>, pc: Pc, objects: &mut Objects) -> LocationId {
        let ((index, tag), location) = (Recent::slot(space, pc), self.intern(space, pc, objects));
        self.recent[index] = Recent { address: pc.address, tag, location };
        location
    }

    fn intern(&mut self, space: Space<'_>, pc: Pc, objects: &mut Objects) -> LocationId {
        let address = pc.address & !space.mode_mask;
        let inside = address.wrapping_sub(pc.after_call.into());
        // A trampoline may be the first thing in its mapping.
        let mapping =
            space.mappings.find(address).filter(|mapping| mapping.executable).or_else(|| space.mappings.find(inside));
        let executable = mapping.is_some_and(|mapping| mapping.executable);
        let pc = Pc { address: mapping.map_or(0, |mapping| mapping.offset_of(pc.address)), ..pc };
        let kinds = u32::from(pc.after_call) << 2 | u32::from(space.kernel) << 1 | u32::from(executable);
        let key = Key {
            offset: bytemuck::cast(pc.address),
            object_and_kinds: mapping.map_or(0, |mapping| mapping.object.0 + 1) << 3 | kinds,
        };
        if let Some(&id) = self.ids.get(&key) {
            return id;
        }
        let (id, offset_in_object) = (LocationId(self.locations.len() as u32), pc.address & !space.mode_mask);
        let lookup = mapping.map(|mapping| (mapping.object, mapping.offset_of(inside.max(mapping.start))));
        self.locations.push(Location { lookup, offset_in_object, kernel: space.kernel, pc, executable });
        self.ids.insert(key, id);
        if pc.after_call && !space.kernel && self.is_signal_trampoline(id, objects).is_some() {
            self.locations[id.0 as usize].lookup = lookup.map(|(object, _)| (object, offset_in_object));
        }
        id
    }

    /// No call precedes a signal trampoline, so it is named at its own address.
    fn is_signal_trampoline(&mut self, id: LocationId, objects: &mut Objects) -> Option<()> {
        let (binary, pc) = self.in_binary(id, objects)?;
        (binary.target.arch.signal_frame)(&binary.code(pc.address)?, pc.address).map(|_| ())
    }

    #[inline(always)]
    pub fn study(&mut self, id: LocationId, objects: &mut Objects) -> &Study {
        let index = self.studies.index_of(id).unwrap_or_else(|| self.add_study(id, objects));
        self.studies.get(index)
    }

    /// The short way out of a location that has been studied.
    #[inline(always)]
    pub fn stride(&self, id: LocationId) -> Option<&Stride> {
        self.studies.stride(id)
    }

    #[inline(never)]
    fn add_study(&mut self, id: LocationId, objects: &mut Objects) -> usize {
        let study = self.first_study(id, objects);
        let binary = self.get(id).lookup.and_then(|(object, _)| self.binaries.if_open(object));
        self.studies.insert(id, study, binary.map(|binary| binary.target.arch))
    }

    fn first_study(&mut self, id: LocationId, objects: &mut Objects) -> Study {
        let Location { lookup: Some((object, offset)), executable: true, .. } = *self.get(id) else {
            return Study::settled(Err(Stop::NotCode));
        };
        match self.in_binary(id, objects) {
            Some((binary, pc)) => binary.study(pc),
            None if self.binary(object, objects).is_some() => Study::settled(Err(Stop::NotCode)),
            None if TRAMPOLINE_MAPPINGS.contains(&objects.path(object)) => Study::settled(Err(Stop::Trampoline)),
            None => {
                let anonymous =
                    objects.kind(object) == Kind::Generated && objects.symbol_start(object, offset).is_none();
                Study { anonymous, ..Study::settled(Ok(Next::Unchecked)) }
            }
        }
    }
}
