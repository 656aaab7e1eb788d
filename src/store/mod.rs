//! The only module that looks for files: root file systems, build-id caches, bundles and the host.

mod bundle;
mod debug;
mod debuginfod;
pub(crate) mod host;
mod index;
mod inventory;
mod paths;
mod programs;
mod search;
mod texts;
mod tree;

use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, io};

use debuginfod::Debuginfod;
#[cfg(feature = "doctor")]
pub(crate) use inventory::elf_files_in;
pub(crate) use programs::{Role, Wanted};
pub(crate) use search::{Fault, Rejection, Search, Trust};
pub(crate) use texts::Text;
use tree::Tree;

use crate::abi::ByteOrder;
use crate::descriptor::Target;
use crate::elf::{Bytes, File};

/// The micro build runs on the device, so it takes each file from its own path and leaves all searching to the host.
pub(crate) const SEARCHES: bool = !crate::config::IS_MICRO;

/// Where the user says that files are.
#[derive(Clone, Debug, Default)]
pub(crate) struct Options {
    /// Root file systems, build trees, single programs, build-id caches and bundles.
    pub(crate) symfs: Vec<PathBuf>,
    /// The build-id cache to use in place of `~/.debug`.
    pub(crate) buildid_dir: Option<PathBuf>,
    pub(crate) kallsyms: Option<PathBuf>,
    pub(crate) vmlinux: Option<PathBuf>,
}

/// What a recording says of the machine that it was made on. A killed recorder says next to nothing.
#[derive(Clone, Debug, Default)]
pub(crate) struct Recording {
    /// `None` for a pipe.
    pub(crate) path: Option<PathBuf>,
    pub(crate) order: Option<ByteOrder>,
    pub(crate) target: Option<Target>,
    /// The uname machine, also if fpwalk does not know it.
    pub(crate) machine: Option<String>,
    pub(crate) hostname: Option<String>,
    pub(crate) release: Option<String>,
    /// The samples are being taken on this machine now, so its files are the mapped ones. To keep the recorder small,
    /// no others are read: neither caches, nor debug files, nor the kernel's.
    pub(crate) live: bool,
}

/// The identity of a mapped file in an MMAP2 record that carries no build id.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Inode {
    pub(crate) major: u32,
    pub(crate) minor: u32,
    pub(crate) number: u64,
}

/// How a tree came to be searched, which decides what may be taken from it without proof.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Origin {
    Named,
    /// `FILE.tar.bz2` beside the recording.
    Sidecar,
    /// `~/.debug`, which collects the files of every machine and day.
    HomeCache,
    Host,
}

struct Source {
    tree: Tree,
    origin: Origin,
}

pub(crate) struct Store {
    sources: Vec<Source>,
    /// Where the bundles beside recordings go among the sources: after those that the user named.
    sidecar_index: usize,
    pub(crate) recording: Recording,
    kallsyms: Option<(PathBuf, Bytes)>,
    vmlinux: Option<(PathBuf, Bytes)>,
    embedded_vdsos: Vec<Bytes>,
    debuginfod: Option<Debuginfod>,
}

/// The bundle that `perf archive` writes beside a recording.
pub(crate) fn sidecar_of(recording: &Path) -> PathBuf {
    recording.with_added_extension("tar.bz2")
}

fn refusal(flag: &str, path: &Path, error: &io::Error, remedy: &str) -> io::Error {
    io::Error::new(error.kind(), format!("{flag} {}: {error}; {remedy}", path.display()))
}

impl Store {
    /// Checks that everything in `options` exists. No other file is touched until it is needed.
    pub(crate) fn open(options: &Options, recording: Recording) -> io::Result<Self> {
        let mut sources = Vec::new();
        let named = options.symfs.iter().map(|path| ("--symfs", path));
        let named = named.chain(options.buildid_dir.iter().map(|path| ("--buildid-dir", path)));
        for (flag, path) in named.filter(|_| SEARCHES) {
            let remedy = "name the board's root file system, a build tree, an unstripped program or a bundle from `perf archive`";
            let tree = Tree::named(path.clone()).map_err(|error| refusal(flag, path, &error, remedy))?;
            if let Some(error) = tree.unusable() {
                return Err(refusal(flag, path, error, remedy));
            }
            sources.push(Source { tree, origin: Origin::Named });
        }
        let sidecar_index = sources.len();
        let cache = SEARCHES
            .then(env::home_dir)
            .flatten()
            .map(|home| home.join(".debug"))
            .filter(|_| options.buildid_dir.is_none() && !recording.live);
        sources.extend(cache.map(|path| Source { tree: Tree::directory(path), origin: Origin::HomeCache }));
        sources.push(Source { tree: Tree::directory("/".into()), origin: Origin::Host });

        let load = |flag, path: &Option<PathBuf>, read: fn(&Path) -> io::Result<Bytes>, remedy| {
            let load = |path: &PathBuf| read(path).map_err(|error| refusal(flag, path, &error, remedy));
            path.as_ref().filter(|_| SEARCHES).map(|path| load(path).map(|bytes| (path.clone(), bytes))).transpose()
        };
        let read_elf =
            |path: &Path| Bytes::map(path)?.decompressed().and_then(|it| File::parse(it.clone()).map(|_| it));
        let mut store = Self {
            sources,
            sidecar_index,
            recording: Recording::default(),
            kallsyms: load("--kallsyms", &options.kallsyms, texts::read, "name a copy of the board's /proc/kallsyms")?,
            vmlinux: load("--vmlinux", &options.vmlinux, read_elf, "name the vmlinux file of the kernel's build tree")?,
            embedded_vdsos: Vec::new(),
            debuginfod: SEARCHES.then(Debuginfod::from_environment).flatten().filter(|_| !recording.live),
        };
        store.start_recording(recording);
        Ok(store)
    }

    /// Looks for the files of this recording from now on.
    pub(crate) fn start_recording(&mut self, recording: Recording) {
        let is_new = |path: &PathBuf| path.is_file() && self.sources.iter().all(|source| source.tree.location != *path);
        if let Some(path) = recording.path.as_deref().filter(|_| SEARCHES).map(sidecar_of).filter(is_new) {
            self.sources.insert(self.sidecar_index, Source { tree: Tree::archive(path), origin: Origin::Sidecar });
        }
        self.embedded_vdsos.clear();
        self.recording = recording;
    }

    /// Whether this machine's file at `path` was changed during the recording, after it was mapped. The mapping was
    /// made `age` nanoseconds before the last sample.
    pub(crate) fn was_replaced_on_host(&self, path: &[u8], inode: Inode, age: u64) -> bool {
        host::was_replaced(tree::path_of(path), inode, Duration::from_nanos(age), &self.recording).unwrap_or(false)
    }

    pub(crate) fn embed_vdso(&mut self, image: Vec<u8>) {
        /// One for each ABI of the machine.
        const MAX_VDSOS: usize = 8;
        if self.embedded_vdsos.len() < MAX_VDSOS {
            self.embedded_vdsos.push(image.into());
        }
    }

    /// The root, cache or bundle that holds a file that was found at `shown_path`; the file itself if it was named alone.
    pub(crate) fn source_of(&self, shown_path: &str) -> String {
        let is_named = [&self.kallsyms, &self.vmlinux].into_iter().flatten().any(|(path, _)| path == shown_path);
        let holds = |source: &&Source| !is_named && shown_path.starts_with(&source.tree.describe(Path::new("")));
        match self.sources.iter().find(holds) {
            Some(source) if source.origin == Origin::Host => "this machine".into(),
            Some(source) => source.tree.location.display().to_string(),
            None => shown_path.into(),
        }
    }

    /// What is wrong with the trees that were searched, as opposed to single files.
    pub(crate) fn remarks<'a>(&self, searches: impl Iterator<Item = &'a Search> + Clone) -> Vec<String> {
        if !SEARCHES {
            return Vec::new();
        }
        let damaged = self.sources.iter().filter_map(|source| {
            let (path, error) = (source.tree.location.display(), source.tree.damage()?);
            Some(format!("{path} could not be read to its end: {error}; copy it again, or run `perf archive` again"))
        });
        let foreign = self.sources.iter().filter(|source| source.origin == Origin::Named).filter_map(|source| {
            let programs = ["bin/sh", "bin/busybox", "sbin/init"].into_iter().map(Path::new);
            let file = programs.filter_map(|path| File::parse(source.tree.open(path)?.ok()?).ok()).next()?;
            let Fault::Machine { found, recorded } = self.check_machine(&file).err()? else { return None };
            let path = source.tree.location.display();
            Some(format!("--symfs {path} is for {found}, but the recording is from {recorded}; name that board's root"))
        });
        let programs = self.sources.iter().filter(|source| source.tree.is_program());
        let unused = programs.map(|source| source.tree.describe(Path::new(""))).filter_map(|path| {
            let is_used = searches.clone().any(|search| search.mentions(&path));
            (!is_used).then(|| {
                format!("--symfs {path} was not used: no file with samples in it has its build id or its code")
            })
        });
        damaged.chain(foreign).chain(unused).chain(self.debuginfod.iter().flat_map(Debuginfod::remarks)).collect()
    }

    /// Whether the recorded machine could have run `file`.
    fn check_machine(&self, file: &File) -> Result<(), Fault> {
        let recording = &self.recording;
        let runs = match (recording.target, file.target()) {
            (Some(kernel), _) => kernel.arch.linking.machines.contains(&file.machine()),
            (None, program) => recording.machine.is_none() || program.is_none(),
        };
        let order = recording.order.or(recording.target.map(|target| target.order()));
        if runs && order.is_none_or(|order| order == file.order()) {
            return Ok(());
        }
        let recorded = recording.target.map(|target| target.name().to_string()).or(recording.machine.clone());
        let recorded = recorded.unwrap_or_else(|| "a machine of the other byte order".into());
        Err(Fault::Machine { found: file.machine_name(), recorded })
    }
}
