//! Finding the ELF file behind a mapping, and its separate debug file.

use std::io;
use std::path::{Path, PathBuf};

use super::tree::{Tree, path_of};
use super::{Fault, Inode, Origin, Search, Source, Store, Trust, host};
use crate::elf::{BuildId, Bytes, File, Fingerprint, Image, Richness};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    Program,
    /// perf saves its own vDSO only, so a process of the other word size must not get it.
    Vdso {
        is_64: bool,
    },
    Kernel,
    Module,
}

pub(crate) struct Wanted<'a> {
    pub(crate) role: Role,
    /// As in the recording.
    pub(crate) path: &'a [u8],
    pub(crate) build_id: Option<BuildId>,
    pub(crate) inode: Option<Inode>,
    #[allow(dead_code)]
    pub(crate) fingerprint: Option<Fingerprint>,
}

struct Candidate {
    file: File,
    shown_path: String,
    trust: Trust,
}

/// The files that have passed the checks so far.
struct Candidates<'a> {
    store: &'a Store,
    wanted: &'a Wanted<'a>,
    search: &'a mut Search,
    accepted: Vec<Candidate>,
}

/// A tree may be a build-id cache, or hold one.
pub(super) const CACHE_ROOTS: [&str; 2] = ["", ".debug"];

fn relative(path: &Path) -> &Path {
    path.strip_prefix("/").unwrap_or(path)
}

fn by_build_id(root: &str, id: &str) -> PathBuf {
    Path::new(root).join(".build-id").join(&id[..2]).join(&id[2..])
}

impl Source {
    /// The cache directories that may hold the files of `path`. Without a build id, that is its only one, if any.
    pub(super) fn cache_entries(&self, path: &Path, build_id: Option<BuildId>) -> Vec<PathBuf> {
        let mut entries = Vec::new();
        for root in if self.origin == Origin::Host { [].as_slice() } else { &CACHE_ROOTS } {
            let by_path = Path::new(root).join(relative(path));
            match build_id {
                Some(id) => {
                    entries.extend(id.spellings().iter().flat_map(|id| [by_build_id(root, id), by_path.join(id)]))
                }
                None if self.origin == Origin::HomeCache => {}
                None => entries.extend(<[_; 1]>::try_from(self.tree.list(&by_path)).into_iter().flatten()),
            }
        }
        entries
    }
}

impl Store {
    /// The richest file that passes the checks.
    pub(crate) fn program(&self, wanted: &Wanted<'_>, search: &mut Search) -> Option<Image> {
        let mut files = Candidates { store: self, wanted, search, accepted: Vec::new() };
        files.try_given_files();
        let mut was_cached = false;
        for source in &self.sources {
            // A bundle takes long to unpack, and is only a copy of the board's cache.
            if files.is_settled() || source.origin == Origin::Sidecar && was_cached {
                continue;
            }
            files.try_root(source);
            was_cached |= files.try_cache(source);
        }
        let Candidates { accepted: mut candidates, search, .. } = files;
        let programs = candidates.iter().enumerate().rev().filter(|(_, candidate)| candidate.file.has_code());
        // Unverified files of different builds are not copies of each other: the tree named first decides.
        let first_id = programs.clone().next_back().map(|(_, first)| first.file.build_id());
        let copies = programs.filter(|(_, candidate)| Some(candidate.file.build_id()) == first_id);
        let best = copies.max_by_key(|(_, it)| it.file.build_id().map(|_| it.file.richness())).map(|(index, _)| index);
        let Some(program) = best.map(|index| candidates.swap_remove(index)) else {
            candidates.into_iter().for_each(|candidate| search.reject(candidate.shown_path, Fault::NoCode, true));
            return None;
        };
        let known = candidates.into_iter().map(|candidate| (candidate.shown_path, candidate.file));
        let debug = self.debug_file(path_of(wanted.path), &program.file, known.collect(), was_cached);
        search.found = Some((program.shown_path, program.trust));
        search.debug = debug.as_ref().map(|(shown_path, _)| shown_path.clone());
        Some(Image::new(program.file, debug.map(|(_, file)| file)))
    }

    /// Opens a file on its own, with the debug file that the store has for it. `path` is its path on the board.
    #[cfg(feature = "doctor")]
    pub(crate) fn with_debug_file(&self, file: File, path: &Path) -> Image {
        let debug = self.debug_file(path, &file, Vec::new(), false);
        Image::new(file, debug.map(|(_, file)| file))
    }

    /// The file into which `dwz` has moved the debug info that `image` shares with others.
    #[cfg(feature = "inline")]
    pub(crate) fn shared_debug_file(&self, image: &Image) -> Option<Image> {
        let link = image.section(".gnu_debugaltlink")?.bytes;
        let (name, id) = link.split_at(memchr::memchr(0, link)?);
        let (name, id) = (path_of(name), BuildId::new(&id[1..])?);
        let global = Path::new("usr/lib/debug");
        let by_id = by_build_id("usr/lib/debug", &id.to_string()).with_added_extension("debug");
        let paths = [name.into(), global.join(".dwz").join(name.file_name()?), by_id];
        let trees = self.sources.iter().filter(|source| source.origin != Origin::Sidecar).map(|source| &source.tree);
        let mut files = trees.flat_map(|tree| paths.iter().filter_map(|path| File::parse(tree.open(path)?.ok()?).ok()));
        files.find(|file| file.build_id() == Some(id)).map(|file| Image::new(file, None))
    }

    fn debug_file(
        &self,
        path: &Path,
        program: &File,
        mut found: Vec<(String, File)>,
        skip_sidecar: bool,
    ) -> Option<(String, File)> {
        if program.richness() == Richness::DebugInfo || self.recording.live {
            return None;
        }
        let link = program.debug_link();
        let mut paths = Vec::new();
        for id in program.build_id().iter().flat_map(BuildId::spellings) {
            paths.extend(["usr/lib/debug", ""].map(|root| by_build_id(root, &id).with_added_extension("debug")));
            paths.extend(CACHE_ROOTS.map(|root| by_build_id(root, &id).join("debug")));
        }
        let (global, directory) = (Path::new("usr/lib/debug"), relative(path.parent().unwrap_or(path)));
        paths.extend([global.join(relative(path)), global.join(relative(path)).with_added_extension("debug")]);
        if let Some(name) = link.and_then(|(name, _)| path_of(name).file_name()) {
            let directories = [directory.into(), directory.join(".debug"), global.join(directory), PathBuf::new()];
            paths.extend(directories.map(|directory| directory.join(name)));
        }
        for Source { tree, .. } in
            self.sources.iter().filter(|source| source.origin != Origin::Sidecar || !skip_sidecar)
        {
            let open = |path: &PathBuf| Some((tree.describe(path), File::parse(tree.open(path)?.ok()?).ok()?));
            found.extend(paths.iter().filter_map(open));
        }
        let describes = |debug: &File| match program.build_id() {
            Some(id) => debug.build_id() == Some(id),
            None => link.is_some_and(|(_, crc)| crc == debug.crc()),
        };
        let useful = found.into_iter().filter(|(_, debug)| debug.richness() > program.richness() && describes(debug));
        useful.rev().max_by_key(|(_, debug)| debug.richness())
    }

    /// Where a root file system keeps the file.
    fn paths_in_root(&self, wanted: &Wanted<'_>, tree: &Tree) -> Vec<PathBuf> {
        let release = self.recording.release.as_deref().unwrap_or_default();
        let is_verifiable = wanted.build_id.is_some();
        let path = match (wanted.role, wanted.path) {
            (Role::Vdso { .. }, _) => return Vec::new(),
            (Role::Kernel | Role::Module, _) if self.recording.live => return Vec::new(),
            (Role::Kernel, _) if !is_verifiable => return Vec::new(),
            (Role::Kernel, _) => {
                let (boot, modules) = (format!("boot/vmlinux-{release}"), format!("lib/modules/{release}"));
                let debug = [format!("usr/lib/debug/{boot}"), format!("usr/lib/debug/{modules}/vmlinux")];
                let plain = [boot, "boot/vmlinux".into(), "vmlinux".into(), format!("{modules}/build/vmlinux")];
                return plain.into_iter().chain(debug).map(PathBuf::from).collect();
            }
            (Role::Module, [b'[', name @ .., b']']) => match module_path(tree, release, name) {
                Some(path) => path,
                None => return Vec::new(),
            },
            (_, path) => {
                relative(path_of(path.strip_suffix(b" (deleted)").filter(|_| is_verifiable).unwrap_or(path))).into()
            }
        };
        let mut paths = vec![path.clone()];
        if is_verifiable {
            // A copy may have lost the links that merge /usr, or be a plain folder of programs.
            paths.push(path.strip_prefix("usr").map_or_else(|_| Path::new("usr").join(&path), Path::to_path_buf));
            paths.extend(path.file_name().map(PathBuf::from));
        }
        paths
    }
}

/// Looks a module up in `modules.dep`, where a `-` in the file's name stands for a `_` in the module's.
fn module_path(tree: &Tree, release: &str, name: &[u8]) -> Option<PathBuf> {
    ["lib/modules", "usr/lib/modules"].into_iter().find_map(|modules| {
        let directory = Path::new(modules).join(release);
        let index = tree.open(&directory.join("modules.dep"))?.ok()?;
        let files = index.split(|&byte| byte == b'\n').filter_map(|line| line.split(|&byte| byte == b':').next());
        let is_wanted = |file: &&Path| {
            let stem = file.file_prefix().unwrap_or_default().as_encoded_bytes();
            stem.iter().map(|&byte| if byte == b'-' { b'_' } else { byte }).eq(name.iter().copied())
        };
        files.map(path_of).find(is_wanted).map(|file| directory.join(file))
    })
}

impl Candidates<'_> {
    fn is_settled(&self) -> bool {
        let is_final = |it: &Candidate| it.trust == Trust::Embedded || it.file.richness() == Richness::DebugInfo;
        self.accepted.iter().any(|candidate| candidate.file.has_code() && is_final(candidate))
    }

    fn try_given_files(&mut self) {
        let store = self.store;
        match (self.wanted.role, &store.vmlinux) {
            (Role::Kernel, Some((path, bytes))) => {
                self.offer(path.display().to_string(), Ok(bytes.clone()), Some(Trust::Unverified), true);
            }
            (Role::Vdso { .. }, _) => {
                for bytes in &store.embedded_vdsos {
                    self.offer("the recording".into(), Ok(bytes.clone()), Some(Trust::Embedded), true);
                }
            }
            _ => {}
        }
    }

    fn try_root(&mut self, source: &Source) {
        let (store, wanted) = (self.store, self.wanted);
        let recording = &store.recording;
        if source.origin == Origin::Host && matches!(wanted.role, Role::Vdso { .. }) && self.accepted.is_empty() {
            let trust = host::made(recording).then_some(Trust::SameMachine);
            if let Some(image) = host::vdso() {
                self.offer("this machine's vDSO".into(), Ok(image), trust, false);
            }
        }
        if !matches!(source.origin, Origin::Named | Origin::Host) {
            return;
        }
        let paths = store.paths_in_root(wanted, &source.tree);
        self.search.searched.extend(paths.first().map(|path| source.tree.describe(path)));
        for path in paths {
            let Some(bytes) = source.tree.open(&path) else { continue };
            let is_unchanged = |inode| host::still_has(path_of(wanted.path), inode, recording);
            let trust = match source.origin {
                Origin::Named => Some(Trust::Unverified),
                _ => (recording.live || wanted.inode.is_some_and(is_unchanged)).then_some(Trust::SameMachine),
            };
            self.offer(source.tree.describe(&path), bytes, trust, source.origin == Origin::Named);
        }
    }

    /// Returns whether the cache has an entry.
    fn try_cache(&mut self, source: &Source) -> bool {
        let entries = source.cache_entries(path_of(self.wanted.path), self.wanted.build_id);
        let is_cache = |root: &&str| !source.tree.list(&Path::new(root).join(".build-id")).is_empty();
        if let Some(id) = self.wanted.build_id.filter(|_| !entries.is_empty()) {
            let root = CACHE_ROOTS.into_iter().find(is_cache).or((source.origin != Origin::Named).then_some(""));
            self.search.searched.extend(root.map(|root| source.tree.describe(&by_build_id(root, &id.to_string()))));
        }
        let mut has_entry = false;
        for entry in entries {
            has_entry |= !source.tree.list(&entry).is_empty();
            // In old caches the entry is the file itself, and for the kernel that is text.
            let itself = (self.wanted.role != Role::Kernel).then(|| entry.clone());
            for path in ["elf", "vdso", "debug"].map(|name| entry.join(name)).into_iter().chain(itself) {
                if let Some(bytes) = source.tree.open(&path) {
                    self.offer(source.tree.describe(&path), bytes, Some(Trust::Unverified), true);
                }
            }
        }
        has_entry
    }

    /// `trust` is what its tree lends to a file that no build id vouches for.
    fn offer(&mut self, shown_path: String, bytes: io::Result<Bytes>, trust: Option<Trust>, was_offered: bool) {
        match self.check(bytes, trust) {
            Ok((file, trust)) => self.accepted.push(Candidate { file, shown_path, trust }),
            Err(fault) => self.search.reject(shown_path, fault, was_offered),
        }
    }

    fn check(&self, bytes: io::Result<Bytes>, trust: Option<Trust>) -> Result<(File, Trust), Fault> {
        let bytes = if self.wanted.role == Role::Module { bytes.and_then(Bytes::decompressed) } else { bytes };
        let file = bytes.and_then(File::parse).map_err(|error| Fault::Unusable(error.to_string()))?;
        if file.has_code() && file.is_cut_off() {
            return Err(Fault::Unusable("it is cut off before the end of its code".into()));
        }
        if matches!(self.wanted.role, Role::Vdso { is_64 } if is_64 != file.is_64()) {
            return Err(Fault::Unusable("it is the vDSO of processes with another word size".into()));
        }
        if self.wanted.build_id.is_some() && self.wanted.build_id == file.build_id() {
            return Ok((file, trust.map_or(Trust::BuildId, |trust| trust.max(Trust::BuildId))));
        }
        self.store.check_machine(&file)?;
        match self.wanted.build_id {
            Some(_) => Err(Fault::Rebuilt { found: file.build_id() }),
            None => Ok((file, trust.ok_or(Fault::Unproven)?)),
        }
    }
}
