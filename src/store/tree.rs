//! A directory or an archive, seen as the root of a file system that no path or link can leave.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};
use std::sync::OnceLock;
use std::{fs, io};

use super::bundle::Bundle;
use crate::elf::Bytes;

/// The kernel's limits for one look-up.
const MAX_LINKS: usize = 40;
const MAX_PATH: usize = 4096;

pub(super) struct Tree {
    pub(super) location: PathBuf,
    /// For an archive: its members, read on first use.
    bundle: Option<OnceLock<io::Result<Bundle>>>,
}

/// A path as a recording or an ELF file spells it.
pub(super) fn path_of(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

impl Tree {
    pub(super) fn directory(location: PathBuf) -> Self {
        Self { location, bundle: None }
    }

    pub(super) fn archive(location: PathBuf) -> Self {
        Self { location, bundle: Some(OnceLock::new()) }
    }

    fn bundle(&self) -> Option<&io::Result<Bundle>> {
        Some(self.bundle.as_ref()?.get_or_init(|| Bundle::read(&Bytes::map(&self.location)?)))
    }

    /// What went wrong with the archive, if it has been read.
    pub(super) fn damage(&self) -> Option<&io::Error> {
        match self.bundle.as_ref()?.get()? {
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
        let path = path.strip_prefix("/").unwrap_or(path);
        match self.bundle {
            Some(_) => format!("{}:{}", self.location.display(), path.display()),
            None => self.location.join(path).display().to_string(),
        }
    }

    fn link(&self, path: &Path) -> Option<PathBuf> {
        match self.bundle() {
            Some(bundle) => bundle.as_ref().ok()?.link(path),
            None => fs::read_link(self.location.join(path)).ok(),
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
                        if let Some(target) = self.link(&resolved) {
                            resolved.pop();
                            break target.join(components.as_path());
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
        let path = self.resolve(path)?;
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
