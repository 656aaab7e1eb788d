//! Finding a program's debug info outside the program: in a debug file, in dwz's shared file, and in split DWARF.

use std::path::{Path, PathBuf};

use super::debuginfod::Artifact;
use super::index::Query;
use super::paths::{CACHE_ROOTS, by_build_id, relative};
use super::tree::path_of;
use super::{Origin, Store};
#[cfg(any(feature = "doctor", feature = "inline"))]
use crate::elf::Image;
use crate::elf::{BuildId, Bytes, File, Richness};

const DEBUG_ROOT: &str = "usr/lib/debug";

/// A file, with its path as messages show it.
pub(super) type Found = (String, File);

impl Store {
    /// Opens a file on its own, with the debug file that the store has for it. `path` is its path on the board.
    #[cfg(feature = "doctor")]
    pub(crate) fn with_debug_file(&self, file: File, path: &Path) -> Image {
        let debug = self.debug_file(path, &file, Vec::new(), false);
        Image::new(file, debug.map(|(_, file)| file))
    }

    /// The richest file that describes `program`, among `found` and those in the usual folders.
    pub(super) fn debug_file(
        &self,
        path: &Path,
        program: &File,
        mut found: Vec<Found>,
        skip_sidecar: bool,
    ) -> Option<Found> {
        if program.richness() == Richness::DebugInfo || self.recording.live {
            return None;
        }
        let link = program.debug_link();
        let mut paths = Vec::new();
        for id in program.build_id().iter().flat_map(BuildId::spellings) {
            paths.extend([DEBUG_ROOT, ""].map(|root| by_build_id(root, &id).with_added_extension("debug")));
            paths.extend(CACHE_ROOTS.map(|root| by_build_id(root, &id).join("debug")));
        }
        let (global, directory) = (Path::new(DEBUG_ROOT), relative(path.parent().unwrap_or(path)));
        paths.extend([global.join(relative(path)), global.join(relative(path)).with_added_extension("debug")]);
        if let Some(name) = link.and_then(|(name, _)| path_of(name).file_name()) {
            let directories = [directory.into(), directory.join(".debug"), global.join(directory), PathBuf::new()];
            paths.extend(directories.map(|directory| directory.join(name)));
        }
        found.extend(self.files_at(&paths, skip_sidecar));
        best_debug_file(program, found)
    }

    /// The last resort for a program without symbols: the whole of each `--symfs`, and then debuginfod.
    pub(super) fn distant_debug_file(&self, path: &Path, program: &File) -> Option<Found> {
        let name = program.debug_link().and_then(|(name, _)| path_of(name).file_name());
        best_debug_file(program, self.indexed(Query { build_id: program.build_id(), name, layout: None }))
            .or_else(|| best_debug_file(program, self.fetch(program.build_id()?, Artifact::DebugInfo, path)))
    }

    fn files_at<'a>(&'a self, paths: &'a [PathBuf], skip_sidecar: bool) -> impl Iterator<Item = Found> + 'a {
        let sources = self.sources.iter().filter(move |source| source.origin != Origin::Sidecar || !skip_sidecar);
        sources.flat_map(move |source| paths.iter().filter_map(|path| source.tree.open_elf(path)))
    }

    /// The files under `--symfs` that may fit, wherever they lie. The first call lists the trees.
    pub(super) fn indexed<'a>(&'a self, query: Query<'a>) -> impl Iterator<Item = Found> + 'a {
        let named = self.sources.iter().filter(|source| source.origin == Origin::Named);
        named.flat_map(move |source| source.tree.find(query))
    }

    pub(super) fn fetch(&self, id: BuildId, artifact: Artifact, about: &Path) -> Option<Found> {
        let path = self.debuginfod.as_ref()?.fetch(id, artifact, about)?;
        let file = File::parse(Bytes::map(&path).ok()?).ok().filter(|file| file.build_id() == Some(id))?;
        Some((path.display().to_string(), file))
    }

    /// A source file of the build `id`, from debuginfod.
    pub(crate) fn fetch_source(&self, id: BuildId, path: &str) -> Option<PathBuf> {
        let debuginfod = self.debuginfod.as_ref().filter(|_| path.starts_with('/'))?;
        debuginfod.fetch(id, Artifact::Source(path), Path::new(path))
    }
}

fn best_debug_file(program: &File, found: impl IntoIterator<Item = Found>) -> Option<Found> {
    let describes = |debug: &File| match program.build_id() {
        Some(id) => debug.build_id() == Some(id),
        None => program.debug_link().is_some_and(|(_, crc)| crc == debug.crc()),
    };
    let useful = found.into_iter().filter(|(_, debug)| debug.richness() > program.richness() && describes(debug));
    useful.min_by_key(|(_, debug)| std::cmp::Reverse(debug.richness()))
}

/// In each of these, `path` is the program's path on the board.
#[cfg(feature = "inline")]
impl Store {
    /// For a program that has symbols, so that no wider search was made, and whose DWARF is now needed.
    pub(crate) fn dwarf_file(&self, path: &[u8], program: &Image) -> Option<Image> {
        let (_, file) = self.distant_debug_file(path_of(path), program.file())?;
        (file.richness() == Richness::DebugInfo).then(|| Image::new(file, None))
    }

    /// The file into which `dwz` has moved the debug info that `image` shares with others. The error is its name.
    pub(crate) fn shared_debug_file(&self, path: &[u8], image: &Image) -> Result<Option<Image>, String> {
        let Some((name, id)) = image.shared_debug_link() else { return Ok(None) };
        let (path, name) = (path_of(path), path_of(name));
        let shared_folder = Path::new(DEBUG_ROOT).join(".dwz");
        let paths = [
            // An absolute name stays as it is.
            path.with_file_name("").join(name),
            shared_folder.join(PathBuf::from_iter(name.iter().skip_while(|&part| part != ".dwz").skip(1))),
            shared_folder.join(name.file_name().unwrap_or_default()),
            by_build_id(DEBUG_ROOT, &id.to_string()).with_added_extension("debug"),
        ];
        let elsewhere =
            self.files_at(&paths, true).chain(self.indexed(Query { build_id: Some(id), ..Query::default() }));
        let mut files = beside(image, name).chain(elsewhere.map(|(_, file)| file));
        let file = files.find(|file| file.build_id() == Some(id));
        let file = file.or_else(|| Some(self.fetch(id, Artifact::DebugInfo, name)?.1));
        file.map(|file| Some(Image::new(file, None))).ok_or_else(|| name.display().to_string())
    }

    /// The files that may be the `.dwp` or `.dwo` file `name`. Its path is that of the build, or relative to the program.
    pub(crate) fn split_dwarf_files<'a>(
        &'a self,
        path: &[u8],
        image: &'a Image,
        name: &'a Path,
    ) -> impl Iterator<Item = Image> + 'a {
        let (path, file_name) = (path_of(path), name.file_name().unwrap_or_default());
        let paths = [path.with_file_name("").join(name), path.with_file_name(file_name)];
        let in_trees = Vec::from_iter(self.files_at(&paths, true)).into_iter();
        let elsewhere = in_trees.chain(self.indexed(Query { name: Some(file_name), ..Query::default() }));
        let near = beside(image, name).chain(beside(image, Path::new(file_name)));
        near.chain(elsewhere.map(|(_, file)| file)).map(|file| Image::new(file, None))
    }
}

/// What a relative `name` leads to from the folders in which the files of `image` really lie.
#[cfg(feature = "inline")]
fn beside<'a>(image: &'a Image, name: &'a Path) -> impl Iterator<Item = File> + 'a {
    let paths = image.paths().filter(|_| name.is_relative()).map(move |path| path.with_file_name("").join(name));
    paths.filter_map(|path| File::parse(Bytes::map(&path).ok()?).ok())
}
