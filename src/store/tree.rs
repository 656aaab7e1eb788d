//! A directory, an archive or one program, seen as the root of a file system that no path or link can leave.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};
use std::sync::{Mutex, OnceLock, PoisonError};
use std::{fs, io};

use rustc_hash::FxHashMap;

use super::bundle::Bundle;
use super::index::{Entry, Query, may_be_program};
use super::{SEARCHES, inventory};
use crate::elf::{Bytes, File};

/// The kernel's limits for one look-up.
const MAX_LINKS: usize = 40;
const MAX_PATH: usize = 4096;
/// Past this many, folders are looked up afresh.
const REMEMBERED_FOLDERS: usize = 256;

/// Large folders that hold no programs.
const DATA_FOLDERS: [&str; 3] = [".git", "usr/include", "usr/share"];

pub(super) struct Tree {
    pub(super) location: PathBuf,
    form: Form,
    index: OnceLock<Vec<Entry>>,
    /// What [`Tree::link`] has said of folders. Each file is sought at dozens of paths, which share most of theirs.
    folders: Mutex<FxHashMap<PathBuf, Link>>,
}

/// Where a link leads. `NotFound` ends a look-up early, which most of them do.
type Link = Result<PathBuf, io::ErrorKind>;

enum Form {
    Directory,
    /// Its members are read on first use.
    Archive(OnceLock<io::Result<Bundle>>),
    /// One ELF file. It has no path inside the tree, so only `find` gives it.
    Program,
}

/// A path as a recording or an ELF file spells it.
pub(super) fn path_of(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

impl Tree {
    pub(super) fn directory(location: PathBuf) -> Self {
        Self { location, form: Form::Directory, index: OnceLock::new(), folders: Mutex::default() }
    }

    pub(super) fn archive(location: PathBuf) -> Self {
        Self { form: Form::Archive(OnceLock::new()), ..Self::directory(location) }
    }

    /// Whichever kind the user has named.
    pub(super) fn named(location: PathBuf) -> io::Result<Self> {
        if fs::metadata(&location)?.is_dir() {
            return Ok(Self::directory(location));
        }
        let bytes = Bytes::map(&location)?;
        if !bytes.starts_with(&object::elf::ELFMAG) {
            return Ok(Self::archive(location));
        }
        let index = vec![Entry::new(location.file_name().unwrap_or_default().into(), &File::parse(bytes)?)];
        Ok(Self { form: Form::Program, index: index.into(), ..Self::directory(location) })
    }

    pub(super) fn is_program(&self) -> bool {
        matches!(self.form, Form::Program)
    }

    fn bundle(&self) -> Option<&io::Result<Bundle>> {
        let Form::Archive(bundle) = &self.form else { return None };
        SEARCHES.then(|| bundle.get_or_init(|| Bundle::read(&Bytes::map(&self.location)?)))
    }

    /// What went wrong with the archive, if it has been read.
    pub(super) fn damage(&self) -> Option<&io::Error> {
        let Form::Archive(bundle) = &self.form else { return None };
        match bundle.get()? {
            Ok(bundle) => bundle.damage.as_ref(),
            Err(error) => Some(error),
        }
    }

    /// Reads an archive now, and says what is wrong if nothing in it can be used.
    pub(super) fn unusable(&self) -> Option<&io::Error> {
        self.bundle()?.as_ref().err()
    }

    /// How messages name a path of this tree.
    pub(super) fn describe(&self, path: &Path) -> String {
        if !SEARCHES {
            // No message of the micro build shows it.
            return String::new();
        }
        let path = path.strip_prefix("/").unwrap_or(path);
        match self.form {
            Form::Directory => self.location.join(path).display().to_string(),
            Form::Archive(_) => format!("{}:{}", self.location.display(), path.display()),
            Form::Program => self.location.display().to_string(),
        }
    }

    fn link_of_folder(&self, path: &Path) -> Link {
        let mut folders = self.folders.lock().unwrap_or_else(PoisonError::into_inner);
        if folders.len() == REMEMBERED_FOLDERS {
            folders.clear();
        }
        folders.get(path).cloned().unwrap_or_else(|| folders.entry(path.into()).or_insert(self.link(path)).clone())
    }

    fn link(&self, path: &Path) -> Link {
        match self.bundle() {
            // An archive need not list its directories.
            Some(bundle) => {
                bundle.as_ref().ok().and_then(|bundle| bundle.link(path)).ok_or(io::ErrorKind::InvalidInput)
            }
            None => fs::read_link(self.location.join(path)).map_err(|error| error.kind()),
        }
    }

    /// Follows links as `chroot` would: `..` stops at the root, and an absolute link starts from it.
    fn resolve(&self, path: &Path) -> Option<PathBuf> {
        let (mut resolved, mut rest) = (PathBuf::new(), path.to_path_buf());
        for _ in 0..=MAX_LINKS {
            if rest.as_os_str().len() > MAX_PATH {
                return None;
            }
            let mut components = rest.components();
            rest = loop {
                match components.next() {
                    None => return Some(resolved),
                    Some(Component::RootDir) => resolved.clear(),
                    Some(Component::ParentDir) => _ = resolved.pop(),
                    Some(Component::Normal(name)) => {
                        resolved.push(name);
                        let is_folder = !components.as_path().as_os_str().is_empty();
                        match if is_folder { self.link_of_folder(&resolved) } else { self.link(&resolved) } {
                            Ok(target) => {
                                resolved.pop();
                                break target.join(components.as_path());
                            }
                            Err(io::ErrorKind::NotFound) => return None,
                            Err(_) => {}
                        }
                    }
                    Some(_) => {}
                }
            };
        }
        None
    }

    /// The contents of a file; `None` if there is no such file, or if it is a directory.
    pub(super) fn open(&self, path: &Path) -> Option<io::Result<Bytes>> {
        // The micro build's only tree is the machine's own root, whose links the kernel can follow.
        let path = if SEARCHES { self.resolve(path) } else { fs::canonicalize(self.location.join(path)).ok() };
        let path = path.filter(|_| !self.is_program())?;
        if let Some(bundle) = self.bundle() {
            return bundle.as_ref().ok()?.file(&path).map(Ok);
        }
        let path = self.location.join(path);
        match fs::symlink_metadata(&path) {
            Ok(metadata) if !metadata.is_dir() => Some(Bytes::map(&path)),
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => Some(Err(error)),
            _ => None,
        }
    }

    /// The file with its path as messages show it.
    pub(super) fn open_elf(&self, path: &Path) -> Option<(String, File)> {
        let bytes = if self.is_program() { Bytes::map(&self.location) } else { self.open(path)? };
        Some((self.describe(path), File::parse(bytes.ok()?).ok()?))
    }

    /// The ELF files that may fit, wherever they lie.
    pub(super) fn find<'a>(&'a self, query: Query<'a>) -> impl Iterator<Item = (String, File)> + 'a {
        let entries = self.index.get_or_init(|| self.list_elf_files()).iter();
        entries.filter(move |entry| entry.fits(query)).filter_map(|entry| self.open_elf(&entry.path))
    }

    fn list_elf_files(&self) -> Vec<Entry> {
        if let Some(bundle) = self.bundle() {
            let files = bundle.iter().flat_map(Bundle::files);
            return files
                .filter_map(|(path, bytes)| Some(Entry::new(path.into(), &File::parse(bytes).ok()?)))
                .collect();
        }
        // `--symfs /` vouches for this machine's files. It is no request to search the whole disk.
        if fs::canonicalize(&self.location).is_ok_and(|path| path == Path::new("/")) {
            return Vec::new();
        }
        let mut entries = Vec::new();
        let enters = |folder: &Path| !DATA_FOLDERS.iter().any(|name| folder.ends_with(name));
        inventory::walk(&self.location, enters, |entry| {
            let path = entry.path();
            if may_be_program(&path)
                && let file = fs::File::open(&path)?
                && inventory::is_elf(&file)?
                && let Ok(in_tree) = path.strip_prefix(&self.location)
            {
                entries.push(Entry::new(in_tree.into(), &File::parse(Bytes::map_file(&file)?)?));
            }
            Ok(())
        });
        entries
    }

    /// The entries of a directory, sorted.
    pub(super) fn list(&self, directory: &Path) -> Vec<PathBuf> {
        let Some(resolved) = self.resolve(directory) else { return Vec::new() };
        let mut names: Vec<_> = match self.bundle() {
            Some(bundle) => bundle.iter().flat_map(|bundle| bundle.list(&resolved)).map(OsStr::to_owned).collect(),
            None => {
                let entries = fs::read_dir(self.location.join(resolved)).into_iter().flatten();
                entries.map_while(Result::ok).map(|entry| entry.file_name()).collect()
            }
        };
        names.sort();
        names.dedup();
        names.iter().map(|name| directory.join(name)).collect()
    }
}
