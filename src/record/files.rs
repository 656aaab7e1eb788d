//! The files that running processes have mapped.
//!
//! A sample is walked some time after it was taken. By then its program may have been deleted or overwritten, and the
//! process that could lead us into its container may be gone. So each file is opened as soon as its mapping is known,
//! and is used only while it provably holds the bytes that were mapped.

use std::cell::{Cell, OnceCell};
use std::ffi::OsStr;
use std::fs::{self, File, Metadata};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::clock;
use crate::elf::{BuildId, Bytes, Image};
use crate::perf::Mmap;
use crate::store::host;

pub(super) const VDSO: &[u8] = b"[vdso]";
const MAX_VDSO_BYTES: u64 = 1 << 20;
const MAX_FOREIGN_ROOTS: usize = 16;

/// What the kernel says about the file of a mapping.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Key {
    path: Box<[u8]>,
    build_id: Option<BuildId>,
    inode: Option<(u32, u32, u64)>,
    /// A kernel has one vDSO for each word size.
    is_64_bit_vdso: bool,
}

/// The size and the time of the last write. Unlike ctime, these stay the same when a file is renamed or deleted.
type Version = (u64, i64, i64);

fn version(file: &Metadata) -> Version {
    (file.len(), file.mtime(), file.mtime_nsec())
}

enum Contents {
    File(File, Version),
    Vdso(Bytes),
}

/// What a host needs to tell that it has the right file.
#[derive(Clone, Copy, Default)]
pub(super) struct Identity {
    pub(super) build_id: Option<BuildId>,
    pub(super) fingerprint: Option<u64>,
    pub(super) inode: Option<(u32, u32, u64)>,
}

pub(super) struct MappedFile {
    key: Key,
    /// No other `MappedFile` has it, even one with the same path and inode.
    pub(super) number: u64,
    /// Empty until the file has been looked for.
    contents: OnceCell<Option<Contents>>,
    identity: OnceCell<Identity>,
    was_overwritten: Cell<bool>,
}

impl MappedFile {
    pub(super) fn path(&self) -> &[u8] {
        &self.key.path
    }

    /// Whether this stands for memory that belongs to no file, such as a JIT's code.
    pub(super) fn is_anonymous(&self) -> bool {
        self.path().starts_with(b"//anon") || self.path().starts_with(b"[anon")
    }

    fn contents(&self) -> Option<&Contents> {
        self.contents.get()?.as_ref()
    }

    pub(super) fn vdso(&self) -> Option<&Bytes> {
        if let Contents::Vdso(bytes) = self.contents()? { Some(bytes) } else { None }
    }

    /// Looks whether the file has been written to since it was opened. True only the first time that it has.
    pub(super) fn notice_overwrite(&self) -> bool {
        let Some(Contents::File(file, opened)) = self.contents() else { return false };
        file.metadata().is_ok_and(|now| version(&now) != *opened) && !self.was_overwritten.replace(true)
    }

    /// `None` if the file was not found, or no longer holds what was mapped.
    pub(super) fn image(&self) -> Option<Image> {
        self.notice_overwrite();
        match self.contents().filter(|_| !self.was_overwritten.get())? {
            Contents::File(file, _) => Image::open(&path_of(file)).ok(),
            Contents::Vdso(bytes) => Image::parse(bytes.clone()).ok(),
        }
    }

    pub(super) fn identity(&self) -> Identity {
        *self.identity.get_or_init(|| {
            let image = if self.key.build_id.is_none() { self.image() } else { None };
            // Without the file, its inode is withheld too: a reader would take what has that inode now for the file.
            let Some(image) = image else { return Identity { build_id: self.key.build_id, ..Identity::default() } };
            let build_id = image.build_id();
            let fingerprint = if build_id.is_none() { image.file().fingerprint() } else { None };
            Identity { build_id, fingerprint: fingerprint.map(|it| it.to_bits()), inode: self.key.inode }
        })
    }
}

/// A path that leads to an open file, wherever that has been moved.
fn path_of(file: &File) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_raw_fd()).into()
}

/// Where and when a file was mapped.
#[derive(Clone, Copy)]
pub(super) struct Sighting {
    pub(super) tid: u32,
    pub(super) start: u64,
    pub(super) end: u64,
    /// On the samples' clock. `None` for a mapping that was read from /proc.
    pub(super) time: Option<u64>,
}

#[derive(Default)]
pub(super) struct Files {
    known: FxHashMap<Key, Rc<MappedFile>>,
    count: u64,
    /// The root directories of containers and chroots that were seen lately, with their device and inode.
    foreign_roots: Vec<((u64, u64), File)>,
}

impl Files {
    /// The file of a mapping. One that is new has not been looked for yet.
    pub(super) fn of(&mut self, mmap: &Mmap) -> Rc<MappedFile> {
        let key = Key {
            path: mmap.path.into(),
            build_id: mmap.build_id.and_then(BuildId::new),
            inode: mmap.inode.filter(|&(.., number)| number != 0),
            is_64_bit_vdso: mmap.path == VDSO && mmap.start >> u32::BITS != 0,
        };
        let is_usable = |file: &&Rc<MappedFile>| {
            let is_missing = file.contents.get().is_some_and(Option::is_none) && has_contents(&key);
            !is_missing && !file.was_overwritten.get()
        };
        if let Some(file) = self.known.get(&key).filter(is_usable) {
            return file.clone();
        }
        self.count += 1;
        let (contents, identity, was_overwritten) = Default::default();
        let file = Rc::new(MappedFile { key: key.clone(), number: self.count, contents, identity, was_overwritten });
        self.known.insert(key, file.clone());
        file
    }

    /// Looks for the file, unless that has been done.
    pub(super) fn open(&mut self, file: &MappedFile, seen: Sighting) {
        file.contents.get_or_init(|| match &file.key {
            key if &*key.path == VDSO => read_vdso(key, seen).map(Contents::Vdso),
            key if has_contents(key) => self.find(key, seen),
            _ => None,
        });
    }

    fn find(&mut self, key: &Key, seen: Sighting) -> Option<Contents> {
        let named = Path::new(OsStr::from_bytes(&key.path));
        let relative = named.strip_prefix("/").ok()?;
        let process = PathBuf::from(format!("/proc/{}", seen.tid));
        let link = process.join(format!("map_files/{:x}-{:x}", seen.start, seen.end));
        self.remember_root(&process.join("root"));
        let still_maps_it = || fs::read_link(&link).is_ok_and(|path| path.ends_with(relative));

        let own = [link.clone(), process.join("root").join(relative), named.into()];
        let foreign = self.foreign_roots.iter().map(|(_, root)| path_of(root).join(relative));
        own.into_iter().chain(foreign).enumerate().find_map(|(rank, path)| {
            // Opening a FIFO would block, and opening a device may act on it.
            fs::metadata(&path).ok().filter(Metadata::is_file)?;
            let file = File::open(&path).ok()?;
            let status = file.metadata().ok()?;
            let is_right = match (key.build_id, key.inode) {
                (Some(id), _) => Image::open(&path_of(&file)).ok()?.build_id() == Some(id),
                // An overlay file system puts the layer's number into the upper bits, or shows `stat` another inode.
                (None, Some((.., inode))) if status.ino() as u32 == inode as u32 => {
                    !has_changed_since(&status, seen.time) || still_maps_it()
                }
                (None, _) => rank < 2 && still_maps_it(),
            };
            is_right.then(|| Contents::File(file, version(&status)))
        })
    }

    /// Keeps the way into a container open, for those of its processes that end before we hear of them.
    fn remember_root(&mut self, root: &Path) -> Option<()> {
        let id_of = |path: &Path| fs::metadata(path).ok().map(|status| (status.dev(), status.ino()));
        let id = id_of(root).filter(|&id| Some(id) != id_of(Path::new("/")))?;
        if self.foreign_roots.len() < MAX_FOREIGN_ROOTS && self.foreign_roots.iter().all(|(known, _)| *known != id) {
            self.foreign_roots.push((id, File::open(root).ok()?));
        }
        Some(())
    }

    /// How many files no process maps any more.
    pub(super) fn unused(&self) -> usize {
        self.known.values().filter(|file| Rc::strong_count(file) == 1).count()
    }

    /// Closes those, and the roots, so that their space can be freed and their file systems unmounted.
    pub(super) fn close_unused(&mut self) {
        self.known.retain(|_, file| Rc::strong_count(file) > 1);
        self.foreign_roots.clear();
    }
}

fn has_contents(key: &Key) -> bool {
    key.build_id.is_some() || key.inode.is_some() || &*key.path == VDSO
}

/// A board without a real-time clock has files from its future, so only a change between `time` and now counts.
fn has_changed_since(file: &Metadata, time: Option<u64>) -> bool {
    let changed = file.ctime().saturating_mul(clock::SECOND as i64).saturating_add(file.ctime_nsec());
    let age = u64::try_from(clock::since_1970().cast_signed().saturating_sub(changed));
    time.is_some_and(|time| age.is_ok_and(|age| age < clock::now().saturating_sub(time)))
}

/// A process of our own word size has our vDSO. Any other must still be there to be read.
fn read_vdso(key: &Key, seen: Sighting) -> Option<Bytes> {
    if key.is_64_bit_vdso == cfg!(target_pointer_width = "64") {
        return host::vdso();
    }
    let mut image = vec![0; seen.end.checked_sub(seen.start)?.min(MAX_VDSO_BYTES) as usize];
    File::open(format!("/proc/{}/mem", seen.tid)).ok()?.read_exact_at(&mut image, seen.start).ok()?;
    image.starts_with(b"\x7fELF").then(|| image.into())
}
