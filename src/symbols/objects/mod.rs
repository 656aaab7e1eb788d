//! Everything that a recording maps. Files are looked for when an address in them first needs a name or its code.

mod contents;
mod load;
mod statuses;

use std::collections::hash_map::Entry;
use std::path::PathBuf;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use self::contents::Found;
pub(crate) use self::contents::{Contents, Named};
use super::Kind;
use super::jit::PerfMaps;
use super::kernel::{Boot, ReferenceSymbol};
#[cfg(feature = "inline")]
use super::source::DebugInfo;
use crate::elf::{BuildId, Fingerprint, Image};
use crate::store::{Inode, Recording, SEARCHES, Search, Store};

const KERNEL: &[u8] = b"[kernel.kallsyms]";

/// Dense, from 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct ObjectId(pub(crate) u32);

/// The rest of an MMAP or MMAP2 record.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct MmapFields {
    pub(crate) pid: u32,
    pub(crate) start: u64,
    /// The record's `pgoff`.
    pub(crate) offset: u64,
    pub(crate) inode: Option<Inode>,
    pub(crate) fingerprint: Option<Fingerprint>,
    /// Whether another file had taken the path by the end of the recording.
    pub(crate) was_replaced: bool,
}

/// Mappings with equal keys hold the same code.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Key {
    kind: Kind,
    path: Arc<[u8]>,
    build_id: Option<BuildId>,
    inode: Option<Inode>,
    /// The address of kernel code, the process that generated code, or the word size of a vDSO's process.
    instance: u64,
    fingerprint: Option<Fingerprint>,
    was_replaced: bool,
    /// The index of the only recording in which the rest identifies it, or else 0.
    recording: usize,
}

impl Key {
    fn new(kind: Kind, path: &[u8], instance: u64, recording: usize) -> Self {
        let (build_id, inode, fingerprint, was_replaced) = Default::default();
        Self { kind, path: path.into(), build_id, inode, instance, fingerprint, was_replaced, recording }
    }

    /// Whether the build id that the recording lists for the path is this file's.
    fn trusts_table(&self) -> bool {
        self.fingerprint.is_none() && !self.was_replaced
    }
}

struct Object {
    key: Key,
    shown_path: Arc<[u8]>,
    loaded: Option<(Contents, Search)>,
    #[cfg(feature = "inline")]
    debug_info: std::cell::OnceCell<Option<DebugInfo>>,
}

pub(crate) struct Objects {
    store: Store,
    objects: Vec<Object>,
    ids: FxHashMap<Key, ObjectId>,
    /// One for each file that has been read. The last is being read now.
    recordings: Vec<Recorded>,
    perf_maps: PerfMaps,
}

/// What holds for one recording only.
#[derive(Default)]
struct Recorded {
    /// Its table of build ids. `None` for a path that it lists with different ids.
    build_ids: FxHashMap<Vec<u8>, Option<BuildId>>,
    boot: Boot,
}

impl Objects {
    pub(crate) fn new(store: Store) -> Self {
        let (objects, ids, perf_maps) = Default::default();
        Self { store, objects, ids, recordings: vec![Recorded::default()], perf_maps }
    }

    /// Goes on with another file. It shares the objects that have a build id or a fingerprint.
    pub(crate) fn start_recording(&mut self, recording: Recording) {
        self.recordings.push(Recorded::default());
        self.store.start_recording(recording);
    }

    fn current(&self) -> usize {
        self.recordings.len() - 1
    }

    fn current_mut(&mut self) -> &mut Recorded {
        let current = self.current();
        &mut self.recordings[current]
    }

    fn recorded(&self, id: ObjectId) -> &Recorded {
        &self.recordings[self.object(id).key.recording]
    }

    pub(crate) fn store(&self) -> &Store {
        &self.store
    }

    /// For what a stream reveals only after it was opened: the machine, or an embedded vDSO.
    pub(crate) fn store_mut(&mut self) -> &mut Store {
        &mut self.store
    }

    /// An entry of the recording's build-id table. It may come before or after the mappings, but before samples.
    pub(crate) fn add_build_id(&mut self, path: &[u8], build_id: &[u8], kernel: bool) {
        let Some(id) = BuildId::new(build_id) else { return };
        let path = if Kind::of(path, kernel) == Kind::Kernel { KERNEL } else { path };
        let known = self.current_mut().build_ids.entry(path.into()).or_insert(Some(id));
        *known = known.filter(|known| *known == id);
    }

    /// Notes a mapping. No file is touched.
    pub(crate) fn register(&mut self, path: &[u8], build_id: Option<&[u8]>, kernel: bool, at: MmapFields) -> ObjectId {
        let kind = Kind::of(path, kernel);
        let build_id = build_id.and_then(BuildId::new);
        let instance = match kind {
            Kind::Module => at.start,
            Kind::Generated => at.pid.into(),
            Kind::Vdso if at.start >> 32 == 0 => 4,
            Kind::Vdso => 8,
            _ => 0,
        };
        let current = self.current();
        let Recorded { build_ids, boot } = self.current_mut();
        if kind == Kind::Kernel && boot.reference.is_none() {
            let name = path.strip_prefix(KERNEL).filter(|name| !name.is_empty() && at.offset != 0);
            (boot.build_id, boot.reference) =
                (build_id, name.map(|name| ReferenceSymbol { name: name.into(), address: at.offset }));
        }
        let path = if kind == Kind::Kernel { KERNEL } else { path };
        let mut key = Key { build_id, ..Key::new(kind, path, instance, current) };
        if kind == Kind::File {
            key.inode = at.inode.filter(|inode| inode.number != 0);
            (key.fingerprint, key.was_replaced) = (at.fingerprint, at.was_replaced);
            key.build_id = build_id.or_else(|| build_ids.get(path).filter(|_| key.trusts_table()).copied()?);
            if key.build_id.is_some() || key.fingerprint.is_some() {
                key.recording = 0;
            }
        }
        self.intern(key)
    }

    /// Notes a KSYMBOL record: a BPF program or a trampoline, mapped on its own at `start`.
    pub(crate) fn register_kernel_symbol(&mut self, name: &[u8], start: u64) -> ObjectId {
        self.intern(Key::new(Kind::KernelSymbol, name, start, 0))
    }

    /// Notes from which process `pid` has inherited generated code.
    pub(crate) fn set_parent(&mut self, pid: u32, parent: Option<u32>) {
        match parent {
            _ if !SEARCHES => None,
            Some(parent) => self.perf_maps.parents.insert(pid, parent),
            None => self.perf_maps.parents.remove(&pid),
        };
    }

    pub(crate) fn has_perf_map(&mut self, pid: u32) -> bool {
        SEARCHES && self.perf_maps.own(pid, &self.store).0.is_some()
    }

    /// Notes a kernel or module function that the recording carries, before the first sample in it.
    /// A recording with such functions needs no kallsyms.
    pub(crate) fn embed_kernel_symbol(&mut self, address: u64, size: u64, name: &[u8]) {
        self.current_mut().boot.embedded.insert(address, (size, name.into()));
    }

    /// For the recorder, where a running process's file is not the one at its path. `None` if it can't be read.
    pub(crate) fn provide(&mut self, id: ObjectId, image: Option<Image>) {
        self.objects[id.0 as usize].loaded = Some((Contents::of_image(image), Search::default()));
    }

    /// Whether the recording carries names for the object. They come one by one, so its contents lack them.
    pub(crate) fn has_embedded_names(&self, id: ObjectId) -> bool {
        matches!(self.kind(id), Kind::Kernel | Kind::Module) && !self.recorded(id).boot.embedded.is_empty()
    }

    fn intern(&mut self, key: Key) -> ObjectId {
        match self.ids.entry(key) {
            Entry::Occupied(known) => *known.get(),
            Entry::Vacant(slot) => {
                let key = slot.key().clone();
                self.objects.push(Object {
                    shown_path: key.path.clone(),
                    key,
                    loaded: None,
                    #[cfg(feature = "inline")]
                    debug_info: Default::default(),
                });
                *slot.insert(ObjectId(self.objects.len() as u32 - 1))
            }
        }
    }

    fn object(&self, id: ObjectId) -> &Object {
        &self.objects[id.0 as usize]
    }

    pub(crate) fn ids(&self) -> impl ExactSizeIterator<Item = ObjectId> + use<> {
        (0..self.objects.len() as u32).map(ObjectId)
    }

    pub(crate) fn kind(&self, id: ObjectId) -> Kind {
        self.object(id).key.kind
    }

    /// What a mapping's `offset` must be for `address - start + offset` to be an offset into this object.
    pub(crate) fn mapping_offset(&self, id: ObjectId, at: MmapFields) -> u64 {
        match self.kind(id) {
            Kind::File => at.offset,
            // Old kernels put the vDSO's address there.
            Kind::Vdso => 0,
            _ => at.start,
        }
    }

    /// As perf shows it. Generated code takes the name of its map once `symbol` has found one.
    pub(crate) fn path(&self, id: ObjectId) -> &[u8] {
        &self.object(id).shown_path
    }

    /// The id that the recording gives for the object.
    pub(crate) fn build_id(&self, id: ObjectId) -> Option<BuildId> {
        let (key, table) = (&self.object(id).key, &self.recorded(id).build_ids);
        let compat_vdso = (key.kind == Kind::Vdso && key.instance == 4).then(|| table.get(&b"[vdso32]"[..]));
        let listed = || *compat_vdso.flatten().or_else(|| table.get(&*key.path)).filter(|_| key.trusts_table())?;
        key.build_id.or_else(listed)
    }

    /// The object's file, if one was found that may be trusted. For the kernel, that is vmlinux.
    pub(crate) fn image(&mut self, id: ObjectId) -> Option<Arc<Image>> {
        if matches!(self.kind(id), Kind::Generated | Kind::Special) {
            return None;
        }
        self.ensure_loaded(id);
        self.loaded_image(id).cloned()
    }

    fn loaded_image(&self, id: ObjectId) -> Option<&Arc<Image>> {
        self.object(id).loaded.as_ref()?.0.image()
    }

    fn embedded_at(&self, id: ObjectId, offset: u64) -> Option<(u64, &[u8])> {
        self.has_embedded_names(id).then(|| self.recorded(id).boot.embedded_at(offset))?
    }

    /// The function that covers `offset`.
    pub(crate) fn symbol(&mut self, id: ObjectId, offset: u64) -> Option<Named<'_>> {
        self.ensure_loaded(id);
        self.embedded_at(id, offset).map(Named::listed).or_else(|| self.object(id).loaded.as_ref()?.0.symbol(offset))
    }

    /// What names `offset`. It names all of the object, unless that has embedded names.
    pub(crate) fn contents_at(&mut self, id: ObjectId, offset: u64) -> Contents {
        self.ensure_loaded(id);
        match (self.embedded_at(id, offset), &self.object(id).loaded) {
            (Some((start, name)), _) => Contents(Found::Function(start, name.into())),
            (None, Some((contents, _))) => contents.clone(),
            (None, None) => Contents(Found::Nothing),
        }
    }

    pub(crate) fn symbol_start(&mut self, id: ObjectId, offset: u64) -> Option<u64> {
        self.symbol(id, offset).map(|named| named.start)
    }

    /// The inlined functions and source lines at `offset`, innermost first. Empty without debug info.
    #[cfg(feature = "inline")]
    pub(crate) fn source(&mut self, id: ObjectId, offset: u64) -> Vec<super::SourceFrame> {
        let Some(image) = self.image(id) else { return Vec::new() };
        let object = self.object(id);
        let info = object.debug_info.get_or_init(|| DebugInfo::load(object.key.path.clone(), &image, &self.store));
        let address = image.address_of_offset(offset).filter(|_| !image.was_truncated());
        info.as_ref().zip(address).map(|(info, address)| info.at(address, &self.store)).unwrap_or_default()
    }

    /// A copy of one of the object's source files, if a debuginfod server has it.
    pub(crate) fn fetch_source(&mut self, id: ObjectId, path: &str) -> Option<PathBuf> {
        let build_id = self.image(id)?.build_id()?;
        self.store.fetch_source(build_id, path)
    }
}
