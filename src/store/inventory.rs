//! Listing the files of a directory tree.

use std::fs::{self, DirEntry};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// Visits the regular files below `root`, in the folders that `enters` accepts. Symbolic links are not followed, and
/// other file systems, such as `/proc`, are not entered. Gives the paths that could not be read.
pub(super) fn walk(
    root: &Path,
    enters: impl Fn(&Path) -> bool,
    mut visit: impl FnMut(&DirEntry) -> io::Result<()>,
) -> Vec<(PathBuf, io::Error)> {
    let device = fs::metadata(root).map(|metadata| metadata.dev()).ok();
    let (mut pending, mut unreadable) = (vec![root.to_path_buf()], Vec::new());
    while let Some(directory) = pending.pop() {
        let mut entries: Vec<DirEntry> = match fs::read_dir(&directory).and_then(Iterator::collect) {
            Ok(entries) => entries,
            Err(error) => {
                unreadable.push((directory, error));
                continue;
            }
        };
        entries.sort_by_cached_key(DirEntry::file_name);
        for entry in entries {
            let visited = entry.file_type().and_then(|kind| {
                if kind.is_dir() && Some(entry.metadata()?.dev()) == device && enters(&entry.path()) {
                    pending.push(entry.path());
                }
                if kind.is_file() { visit(&entry) } else { Ok(()) }
            });
            unreadable.extend(visited.err().map(|error| (entry.path(), error)));
        }
    }
    unreadable
}

/// The ELF files of a root file system, each under the first of its hard links, without the copies in `.debug` folders.
#[cfg(feature = "doctor")]
pub(crate) fn elf_files_in(root: &Path, mut unreadable: impl FnMut(PathBuf, io::Error)) -> Vec<PathBuf> {
    let (mut seen, mut files) = (std::collections::HashSet::new(), Vec::new());
    let visit = |entry: &DirEntry| {
        let metadata = entry.metadata()?;
        if seen.insert((metadata.dev(), metadata.ino())) && is_elf(&fs::File::open(entry.path())?)? {
            files.push(entry.path());
        }
        Ok(())
    };
    walk(root, |folder| !folder.ends_with(".debug"), visit)
        .into_iter()
        .for_each(|(path, error)| unreadable(path, error));
    files
}

pub(super) fn is_elf(mut file: &fs::File) -> io::Result<bool> {
    let mut magic = [0; 4];
    Ok(io::Read::read(&mut file, &mut magic)? == magic.len() && magic == object::elf::ELFMAG)
}
