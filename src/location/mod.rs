//! Locations: offsets in mapped objects, each with a number and a row. They outlive ASLR, forks and mmap events.

mod binaries;
mod lookup;

use std::sync::Arc;

use rustc_hash::FxHashMap;

pub(crate) use lookup::{Lookup, Space, UnnamedCode, append_frame, mark_missing};

use crate::binary::Binary;
use crate::symbols::{Kind, MmapFields, ObjectId, Objects};
use crate::task::Mapping;
use crate::walk::{Next, Pc, RecordState, Role, Row, Rule};
use crate::{Origin, Stop, Target};
use binaries::Binaries;

/// The mappings of uprobes' return trampolines.
const TRAMPOLINE_MAPPINGS: [&[u8]; 2] = [b"[uprobes]", b"[uprobes-trampoline]"];
/// What /proc/PID/maps calls the page of the kernel's helpers. No MMAP record announces it.
const HELPER_MAPPING: &[u8] = b"[vectors]";
const RECENT_SLOTS: usize = 1 << 13;
const RECENT_MAPPINGS: usize = 256;
const NEARBY_BITS: u32 = 20;

static NOT_CODE: Row = Row::refused(Stop::NotCode);

/// Dense, from 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct LocationId(pub(crate) u32);

/// One frame of a sample's finished stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct StackFrame {
    pub(crate) address: u64,
    pub(crate) location: LocationId,
    pub(crate) origin: Origin,
}

impl StackFrame {
    pub(crate) const MISSING: Self = Self { address: 0, location: LocationId(0), origin: Origin::Missing };
}

/// A large program has hundreds of thousands, so it is kept small.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Location {
    /// `None` outside all mappings.
    pub(crate) object: Option<ObjectId>,
    /// The offset of the frame's address itself.
    pub(crate) offset_in_object: u64,
    pub(crate) kernel: bool,
    executable: bool,
    after_call: bool,
    /// The bit that selects an instruction set.
    mode: u8,
    /// Whether it is named by the byte before it, which lies inside a caller's call.
    is_named_by_call: bool,
}

impl Location {
    /// Where to look up its name.
    pub fn lookup(&self) -> Option<(ObjectId, u64)> {
        Some((self.object?, self.offset_in_object.wrapping_sub(self.is_named_by_call.into())))
    }

    /// With the offset for an address.
    fn pc(&self) -> Pc {
        Pc { address: self.offset_in_object | u64::from(self.mode), after_call: self.after_call }
    }

    /// Its pc as an address in its object's file.
    fn pc_in(&self, binary: &Binary) -> Option<Pc> {
        let ((_, inside), pc) = (self.lookup()?, self.pc());
        Some(Pc {
            address: binary.image.address_of_offset(inside)?.wrapping_add(pc.address.wrapping_sub(inside)),
            ..pc
        })
    }

    /// The offset at which its function starts, by the code and the tables of its object's file.
    pub fn function_start_in(&self, binary: &Binary) -> Option<u64> {
        let mut pc = self.pc_in(binary)?;
        let code = binary.code(pc.address)?;
        // A stored chain has lost its mode bits.
        if pc.after_call && code.call_before(pc.address).is_none() {
            pc.address |= (binary.target.arch.guess_mode)(&code, pc.address);
        }
        binary.image.offset_of_address(binary.function_start(pc)?)
    }
}

/// A run-time address that was looked up lately. This spares most frames the search of their mappings.
#[derive(Clone, Copy)]
struct Recent {
    address: u64,
    /// The address space's version, and in the low bits the kind of lookup.
    tag: u64,
    location: LocationId,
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
    /// By location: its row in its binary's table, once a walk has needed it.
    rows: Vec<Option<Arc<Row>>>,
    ids: FxHashMap<Key, LocationId>,
    recent: Box<[Recent; RECENT_SLOTS]>,
    /// Mappings that were found lately, with the versions of their address spaces. Nearby addresses share a slot.
    recent_mappings: [Option<(u64, Mapping)>; RECENT_MAPPINGS],
    binaries: Binaries,
}

impl Locations {
    pub fn new(use_tables: bool) -> Self {
        let unused = vec![Recent { address: 0, tag: u64::MAX, location: LocationId(0) }; RECENT_SLOTS];
        let recent = unused.try_into().unwrap_or_else(|_| unreachable!("the lengths are equal"));
        let missing = Location::default();
        let (ids, binaries) = (FxHashMap::default(), Binaries::new(use_tables));
        Self { locations: vec![missing], rows: vec![None], ids, recent, recent_mappings: [None; _], binaries }
    }

    #[inline]
    pub fn get(&self, id: LocationId) -> &Location {
        &self.locations[id.0 as usize]
    }

    pub fn count(&self) -> usize {
        self.locations.len()
    }

    pub fn binary(&mut self, object: ObjectId, objects: &mut Objects) -> Option<&Arc<Binary>> {
        self.binaries.get(object, objects)
    }

    /// A location's file, and its pc as an address in that file.
    pub fn in_binary(&mut self, id: LocationId, objects: &mut Objects) -> Option<(&Arc<Binary>, Pc)> {
        let location = *self.get(id);
        let binary = self.binary(location.object?, objects)?;
        Some((binary, location.pc_in(binary)?))
    }

    #[cfg_attr(feature = "cli", inline(always))]
    pub fn frame(&mut self, space: &Space<'_>, pc: Pc, origin: Origin, objects: &mut Objects) -> StackFrame {
        StackFrame { address: pc.address & !space.mode_mask, location: self.id_of(space, pc, objects), origin }
    }

    #[cfg_attr(feature = "cli", inline(always))]
    fn id_of(&mut self, space: &Space<'_>, pc: Pc, objects: &mut Objects) -> LocationId {
        let kinds = space.mode_mask << 2 | u64::from(space.kernel) << 1 | u64::from(pc.after_call);
        let tag = space.mappings.version() << 3 | kinds;
        let slot = Pc { address: pc.address ^ tag << 20, ..pc }.hash_below(RECENT_SLOTS);
        let recent = &self.recent[slot];
        if recent.address == pc.address && recent.tag == tag {
            return recent.location;
        }
        let location = self.intern(space, pc, objects);
        self.recent[slot] = Recent { address: pc.address, tag, location };
        location
    }

    #[inline(never)]
    fn intern(&mut self, space: &Space<'_>, pc: Pc, objects: &mut Objects) -> LocationId {
        let address = pc.address & !space.mode_mask;
        let holds_pc = |&(version, mapping): &(u64, Mapping)| {
            version == space.mappings.version() && mapping.executable && (mapping.start..mapping.end).contains(&address)
        };
        let slot = Pc::interrupted(address >> NEARBY_BITS ^ space.mappings.version()).hash_below(RECENT_MAPPINGS);
        let recent = &mut self.recent_mappings[slot];
        let mapping = recent.filter(holds_pc).map(|(_, it)| it).or_else(|| mapping_of(space, pc, objects));
        *recent = mapping.map(|mapping| (space.mappings.version(), mapping));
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
        let location = Location {
            object: mapping.map(|mapping| mapping.object),
            offset_in_object: pc.address & !space.mode_mask,
            kernel: space.kernel,
            executable,
            after_call: pc.after_call,
            mode: (pc.address & space.mode_mask) as u8,
            is_named_by_call: pc.after_call && mapping.is_some_and(|mapping| address > mapping.start),
        };
        self.add(key, location, objects)
    }

    fn add(&mut self, key: Key, location: Location, objects: &mut Objects) -> LocationId {
        let id = LocationId(self.locations.len() as u32);
        self.locations.push(location);
        self.rows.push(None);
        self.ids.insert(key, id);
        // No call precedes a signal trampoline, so it is named at its own address.
        if location.after_call && !location.kernel && self.is_signal_trampoline(id, objects) {
            self.locations[id.0 as usize].is_named_by_call = false;
        }
        id
    }

    fn is_signal_trampoline(&mut self, id: LocationId, objects: &mut Objects) -> bool {
        self.in_binary(id, objects).is_some_and(|(binary, pc)| {
            binary.code(pc.address).and_then(|code| (binary.target.arch.signal_frame)(&code, pc.address)).is_some()
        })
    }

    #[cfg_attr(feature = "cli", inline(always))]
    pub fn row(&mut self, id: LocationId, objects: &mut Objects) -> &Row {
        if self.rows[id.0 as usize].is_none() {
            self.rows[id.0 as usize] = Some(self.find_row(id, objects));
        }
        self.filled_row(id)
    }

    #[inline(always)]
    fn filled_row(&self, id: LocationId) -> &Row {
        self.rows[id.0 as usize].as_deref().unwrap_or(&NOT_CODE)
    }

    #[inline(never)]
    fn find_row(&mut self, id: LocationId, objects: &mut Objects) -> Arc<Row> {
        let is_executable = self.get(id).executable;
        match self.in_binary(id, objects).filter(|_| is_executable) {
            Some((binary, pc)) => binary.row(pc),
            None => Arc::new(self.row_without_code(id, objects)),
        }
    }

    fn row_without_code(&mut self, id: LocationId, objects: &mut Objects) -> Row {
        let location = *self.get(id);
        let Some((object, offset)) = location.lookup().filter(|_| location.executable) else { return NOT_CODE };
        if self.binary(object, objects).is_some() {
            NOT_CODE
        } else if TRAMPOLINE_MAPPINGS.contains(&objects.path(object)) {
            Row::refused(Stop::Trampoline)
        } else if let Some(target) =
            owner_of_kernel_helper(location.pc()).filter(|_| objects.path(object) == HELPER_MAPPING)
        {
            let next = Next::Rule(Rule::at_entry(target.arch), Origin::LinkRegister);
            Row { record: RecordState::Callers, ..Row::new(next) }
        } else {
            let is_anonymous =
                objects.kind(object) == Kind::Generated && objects.symbol_start(object, offset).is_none();
            Row { role: if is_anonymous { Role::Anonymous } else { Role::Ordinary }, ..Row::new(Next::Unchecked) }
        }
    }
}

/// The mapping of the instruction at `pc`.
fn mapping_of(space: &Space<'_>, pc: Pc, objects: &mut Objects) -> Option<Mapping> {
    let address = pc.address & !space.mode_mask;
    // A trampoline may be the first thing in its mapping, and a call the last.
    let in_code = space.mappings.find(address).filter(|mapping| mapping.executable);
    let mapping = in_code.or_else(|| space.mappings.find(address.wrapping_sub(pc.after_call.into()))).copied();
    let is_unclaimed = !space.kernel && mapping.is_none_or(|mapping| objects.path(mapping.object) == HELPER_MAPPING);
    if is_unclaimed && owner_of_kernel_helper(pc).is_some() {
        let object = objects.register(HELPER_MAPPING, None, false, MmapFields::default());
        return Some(Mapping { start: address, end: address + 1, offset: address, object, executable: true });
    }
    mapping
}

/// The target whose kernel has a helper at `pc`. Helpers make no calls, so no return address leads into one.
fn owner_of_kernel_helper(pc: Pc) -> Option<Target> {
    let has_helper = |target: &Target| target.arch.kernel_helpers.iter().any(|helpers| helpers.contains(&pc.address));
    Target::all().find(has_helper).filter(|_| !pc.after_call)
}
