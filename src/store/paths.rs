//! Where root file systems and build-id caches keep a file.

use std::path::{Path, PathBuf};

use super::tree::{Tree, path_of};
use super::{Origin, Recording, Role, SEARCHES, Source, Wanted};
use crate::elf::BuildId;

/// A tree may be a build-id cache, or hold one.
pub(super) const CACHE_ROOTS: [&str; 2] = ["", ".debug"];

pub(super) fn relative(path: &Path) -> &Path {
    path.strip_prefix("/").unwrap_or(path)
}

pub(super) fn by_build_id(root: &str, id: &str) -> PathBuf {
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

/// Where a root file system keeps the file.
pub(super) fn paths_in_root(wanted: &Wanted<'_>, tree: &Tree, recording: &Recording) -> Vec<PathBuf> {
    let release = recording.release.as_deref().unwrap_or_default();
    let is_verifiable = wanted.build_id.is_some() || wanted.fingerprint.is_some();
    let path = match (wanted.role, wanted.path) {
        (Role::Vdso { .. }, _) => return Vec::new(),
        (Role::Kernel | Role::Module, _) if recording.live || !SEARCHES => return Vec::new(),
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
