//! Finding the ELF file behind a mapping.

use std::cmp::Reverse;
use std::io;
use std::path::Path;

use super::debug::Found;
use super::debuginfod::Artifact;
use super::index::Query;
use super::paths::{CACHE_ROOTS, by_build_id, paths_in_root};
use super::tree::path_of;
use super::{Fault, Inode, Origin, SEARCHES, Search, Source, Store, Trust, host};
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
            was_cached |= SEARCHES && files.try_cache(source);
        }
        if SEARCHES && files.mapped_file().is_none() {
            files.try_everywhere();
        }
        if !SEARCHES {
            let program = files.accepted.into_iter().find(|candidate| candidate.file.has_code())?;
            search.found = Some((program.shown_path, program.trust));
            return Some(Image::new(program.file, None));
        }
        let (mut program, others) = files.choose()?;
        let path = path_of(wanted.path);
        let mut debug = self.debug_file(path, &program.file, others, was_cached);
        let richness = debug.as_ref().map_or(&program.file, |(_, file)| file).richness();
        if richness < Richness::Symbols && !matches!(wanted.role, Role::Vdso { .. }) {
            let is_unidentified = wanted.build_id.is_none() && wanted.role == Role::Program;
            let unstripped = is_unidentified.then(|| self.unstripped_build(path, &program.file, search)).flatten();
            match unstripped.or_else(|| self.distant_debug_file(path, &program.file)) {
                // Its section headers serve the walk too.
                Some((shown_path, file))
                    if file.has_code() && file.has_same_offsets(&program.file) && !file.is_cut_off() =>
                {
                    (program, debug) = (Candidate { file, shown_path, ..program }, None);
                }
                found => debug = found.or(debug),
            }
        }
        search.found = Some((program.shown_path, program.trust));
        search.debug = debug.as_ref().map(|(shown_path, _)| shown_path.clone());
        Some(Image::new(program.file, debug.map(|(_, file)| file)))
    }

    /// A vmlinux from debuginfod. It is very large, so it is fetched only when nothing else names the kernel.
    pub(crate) fn fetch_kernel(&self, id: BuildId, search: &mut Search) -> Option<Image> {
        let (shown_path, file) = self.fetch(id, Artifact::DebugInfo, Path::new("the kernel"))?;
        search.found = Some((shown_path, Trust::BuildId));
        Some(Image::new(file, None))
    }

    /// The file under `--symfs` that has the code of `stripped` and more to say about it.
    fn unstripped_build(&self, path: &Path, stripped: &File, search: &mut Search) -> Option<Found> {
        let query = Query { layout: stripped.code_layout(), name: path.file_name(), build_id: None };
        let is_namesake = |shown_path: &str| Path::new(shown_path).file_name() == query.name;
        let richer = self.indexed(query).filter(|(_, file)| file.has_code() && file.richness() >= Richness::Symbols);
        let (same, others): (Vec<_>, Vec<_>) = richer.partition(|(_, file)| file.has_same_code(stripped));
        if same.is_empty() {
            let meant = others.into_iter().filter(|(shown_path, _)| is_namesake(shown_path));
            meant.for_each(|(shown_path, _)| search.reject(shown_path, Fault::OtherCode, true));
        }
        same.into_iter().min_by_key(|(shown_path, file)| (!is_namesake(shown_path), Reverse(file.richness())))
    }
}

impl Candidates<'_> {
    fn is_settled(&self) -> bool {
        let is_final = |it: &Candidate| it.trust == Trust::Embedded || it.file.richness() == Richness::DebugInfo;
        self.accepted.iter().any(|candidate| candidate.file.has_code() && is_final(candidate))
    }

    fn try_given_files(&mut self) {
        let store = self.store;
        match (self.wanted.role, &store.vmlinux) {
            (Role::Kernel, Some((path, bytes))) if SEARCHES => {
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
        if !matches!(source.origin, Origin::Named | Origin::Host) || source.tree.is_program() {
            return;
        }
        let paths = paths_in_root(wanted, &source.tree, recording);
        self.search.searched.extend(paths.first().filter(|_| SEARCHES).map(|path| source.tree.describe(path)));
        for path in paths {
            let Some(bytes) = source.tree.open(&path) else { continue };
            let is_unchanged = |inode| SEARCHES && host::still_has(path_of(wanted.path), inode, recording);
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

    /// Looks in the whole of each `--symfs`, and then asks debuginfod.
    fn try_everywhere(&mut self) {
        let (store, &Wanted { role, build_id, fingerprint, .. }) = (self.store, self.wanted);
        let path = path_of(self.wanted.path);
        let name = path.file_name().filter(|_| role == Role::Program);
        let query = Query { build_id, layout: fingerprint.map(|it| it.layout), name };
        let is_verifiable = build_id.is_some() || fingerprint.is_some();
        // With nothing to check a file against, only one that the user has named alone can be meant.
        let is_searched =
            |source: &&Source| source.origin == Origin::Named && (is_verifiable || source.tree.is_program());
        let mut found =
            Vec::from_iter(store.sources.iter().filter(is_searched).flat_map(|source| source.tree.find(query)));
        found.sort_by_key(|(shown_path, _)| Path::new(shown_path).file_name() != name);
        for (shown_path, file) in found {
            self.offer_file(shown_path, Ok(file), Some(Trust::Unverified), true);
        }
        if self.mapped_file().is_none()
            && role != Role::Kernel
            && let Some((shown_path, file)) = build_id.and_then(|id| store.fetch(id, Artifact::Executable, path))
        {
            self.offer_file(shown_path, Ok(file), None, true);
        }
    }

    /// The candidate that most surely is the file that was mapped. Where nothing proves any, a stripped file is what a
    /// board runs, and after that the tree named first decides.
    fn mapped_file(&self) -> Option<&Candidate> {
        let programs = self.accepted.iter().filter(|candidate| candidate.file.has_code());
        programs.min_by_key(|candidate| (Reverse(candidate.trust), candidate.file.richness() >= Richness::Symbols))
    }

    /// The richest copy of the mapped file, and the files that may be its debug file.
    fn choose(mut self) -> Option<(Candidate, Vec<Found>)> {
        let Some(mapped) = self.mapped_file() else {
            self.accepted.into_iter().for_each(|it| self.search.reject(it.shown_path, Fault::NoCode, true));
            return None;
        };
        let is_copy = |candidate: &Candidate| {
            let (file, id) = (&candidate.file, mapped.file.build_id());
            std::ptr::eq(candidate, mapped)
                || file.has_code() && id.is_some() && file.build_id() == id
                || file.has_code() && file.has_same_offsets(&mapped.file) && file.has_same_code(&mapped.file)
        };
        let (trust, are_copies) = (mapped.trust, Vec::from_iter(self.accepted.iter().map(is_copy)));
        let copies = (0..self.accepted.len()).filter(|&index| are_copies[index]);
        let best = copies.min_by_key(|&index| Reverse(self.accepted[index].file.richness()))?;
        let program = Candidate { trust, ..self.accepted.remove(best) };
        Some((program, self.accepted.into_iter().map(|it| (it.shown_path, it.file)).collect()))
    }

    /// `trust` is what its tree lends to a file that the recording doesn't vouch for.
    fn offer(&mut self, shown_path: String, bytes: io::Result<Bytes>, trust: Option<Trust>, was_offered: bool) {
        let bytes =
            if SEARCHES && self.wanted.role == Role::Module { bytes.and_then(Bytes::decompressed) } else { bytes };
        self.offer_file(shown_path, bytes.and_then(File::parse), trust, was_offered);
    }

    fn offer_file(&mut self, shown_path: String, file: io::Result<File>, trust: Option<Trust>, was_offered: bool) {
        let file = file.map_err(|error| Fault::Unusable(error.to_string()));
        match file.and_then(|file| Ok((self.check(&file, trust)?, file))) {
            Ok((trust, file)) => self.accepted.push(Candidate { file, shown_path, trust }),
            Err(fault) if SEARCHES => self.search.reject(shown_path, fault, was_offered),
            Err(_) => {}
        }
    }

    fn check(&self, file: &File, trust: Option<Trust>) -> Result<Trust, Fault> {
        if file.has_code() && file.is_cut_off() {
            return Err(Fault::Unusable("it is cut off before the end of its code".into()));
        }
        if matches!(self.wanted.role, Role::Vdso { is_64 } if is_64 != file.is_64()) {
            return Err(Fault::Unusable("it is the vDSO of processes with another word size".into()));
        }
        if self.wanted.build_id.is_some() && self.wanted.build_id == file.build_id() {
            return Ok(trust.map_or(Trust::BuildId, |trust| trust.max(Trust::BuildId)));
        }
        self.store.check_machine(file)?;
        match (self.wanted.build_id, self.wanted.fingerprint) {
            (Some(_), _) => Err(Fault::Rebuilt { found: file.build_id() }),
            (None, Some(_)) if !file.has_code() => Err(Fault::NoCode),
            (None, Some(due)) if file.fingerprint() == Some(due) => Ok(Trust::Fingerprint),
            (None, Some(_)) => Err(Fault::OtherCode),
            (None, None) => trust.ok_or(Fault::Unproven),
        }
    }
}
