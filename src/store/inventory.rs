//! Listing the ELF files of a root file system.

use std::collections::HashSet;
use std::fs::{self, DirEntry, File};
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// Each file once, under the first of its hard links. Symbolic links are not followed, and other file systems, such
/// as `/proc`, are not entered, nor are the copies in a `.debug` folder listed.
pub(crate) fn elf_files_in(root: &Path, mut unreadable: impl FnMut(PathBuf, io::Error)) -> Vec<PathBuf> {
    let device = fs::metadata(root).map(|metadata| metadata.dev()).ok();
    let (mut pending, mut seen, mut files) = (vec![root.to_path_buf()], HashSet::new(), Vec::new());
    while let Some(directory) = pending.pop() {
        let mut entries: Vec<DirEntry> = match fs::read_dir(&directory).and_then(Iterator::collect) {
            Ok(entries) => entries,
            Err(error) => {
                unreadable(directory, error);
                continue;
            }
        };
        entries.sort_by_key(DirEntry::file_name);
        for entry in entries {
            let visited = entry.metadata().and_then(|metadata| {
                if metadata.is_dir() && Some(metadata.dev()) == device && entry.file_name() != ".debug" {
                    pending.push(entry.path());
                } else if metadata.is_file() && metadata.len() >= 4 && seen.insert((metadata.dev(), metadata.ino())) {
                    let mut magic = [0; 4];
                    File::open(entry.path())?.read_exact(&mut magic)?;
                    files.extend((magic == object::elf::ELFMAG).then(|| entry.path()));
                }
                Ok(())
            });
            visited.unwrap_or_else(|error| unreadable(entry.path(), error));
        }
    }
    files
}
