//! A tar archive, such as `perf archive` writes, read into memory. Nothing of it ever reaches the file system.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::io;
use std::path::{Path, PathBuf};

use crate::elf::Bytes;

#[derive(Default)]
pub(super) struct Bundle {
    members: BTreeMap<PathBuf, Member>,
    /// Why the archive was not read to its end.
    pub(super) damage: Option<io::Error>,
}

enum Member {
    File(Bytes),
    Link(PathBuf),
}

impl Bundle {
    pub(super) fn link(&self, path: &Path) -> Option<PathBuf> {
        if let Member::Link(target) = self.members.get(path)? { Some(target.clone()) } else { None }
    }

    pub(super) fn file(&self, path: &Path) -> Option<Bytes> {
        if let Member::File(bytes) = self.members.get(path)? { Some(bytes.clone()) } else { None }
    }

    pub(super) fn files(&self) -> impl Iterator<Item = (&Path, Bytes)> {
        self.members.keys().filter_map(|path| Some((path.as_path(), self.file(path)?)))
    }

    /// The names in a directory, with repeats.
    pub(super) fn list<'a>(&'a self, directory: &'a Path) -> impl Iterator<Item = &'a OsStr> {
        let below =
            self.members.range(directory.to_path_buf()..).map_while(move |(path, _)| path.strip_prefix(directory).ok());
        below.filter_map(|rest| rest.iter().next())
    }

    #[cfg(not(feature = "bundles"))]
    pub(super) fn read(_: &[u8]) -> io::Result<Self> {
        Err(io::Error::other(
            "this build of fpwalk lacks the feature `bundles`; unpack the archive and name the folder",
        ))
    }
}

#[cfg(feature = "bundles")]
mod reading {
    use std::io::Read;
    use std::path::Component;

    use super::*;
    use crate::elf::Compression;

    const MAX_MEMBERS: usize = 1 << 20;
    /// `perf archive --all` puts the recording and this archive into another.
    const NESTED: &str = "perf.symbols.tar.bz2";

    impl Bundle {
        /// Damage costs only the members from there on.
        pub(in crate::store) fn read(packed: &[u8]) -> io::Result<Self> {
            let mut bundle = Self::default();
            let mut budget = Compression::limit(packed);
            let mut outcome = bundle.add(packed, &mut budget);
            if let Some(nested) = bundle.file(Path::new(NESTED)) {
                outcome = bundle.add(&nested, &mut budget).and(outcome);
            }
            match outcome {
                Err(error) if bundle.members.is_empty() => Err(error),
                _ => Ok(Self { damage: outcome.err(), ..bundle }),
            }
        }

        fn add(&mut self, packed: &[u8], budget: &mut u64) -> io::Result<()> {
            let stream = match Compression::of(packed) {
                Some(compression) => compression.reader(packed)?,
                None if packed.get(257..262) == Some(b"ustar") => Box::new(packed),
                None => return Err(io::Error::other("neither a directory, an ELF file nor a tar archive")),
            };
            let limit = *budget;
            let too_large = || {
                let limit = limit >> 20;
                io::Error::other(format!(
                    "it unpacks to more than its limit of {limit} MiB; unpack it and name the folder"
                ))
            };
            let mut archive = tar::Archive::new(stream.take(limit));
            let outcome = archive.entries()?.try_for_each(|entry| {
                let entry = entry?;
                if entry.raw_file_position().saturating_add(entry.size()) > limit {
                    return Err(too_large());
                }
                self.add_member(entry)
            });
            *budget = archive.into_inner().limit();
            if *budget == 0 { Err(too_large()) } else { outcome }
        }

        fn add_member(&mut self, mut entry: tar::Entry<'_, impl Read>) -> io::Result<()> {
            if self.members.len() == MAX_MEMBERS {
                return Err(io::Error::other(format!("it has more than {MAX_MEMBERS} members")));
            }
            let path = entry.path()?;
            if path.components().any(|component| component == Component::ParentDir) {
                return Ok(());
            }
            let path: PathBuf = path.components().filter(|part| matches!(part, Component::Normal(_))).collect();
            let member = match (entry.header().entry_type(), entry.link_name()?) {
                (tar::EntryType::Symlink, Some(target)) => Member::Link(target.into_owned()),
                (tar::EntryType::Link, Some(target)) => Member::Link(Path::new("/").join(target)),
                (tar::EntryType::Regular, _) => {
                    let mut bytes = Vec::new();
                    entry.by_ref().take(8).read_to_end(&mut bytes)?;
                    // The recording inside an `--all` archive can be huge, and holds no names.
                    if bytes == b"PERFILE2" || bytes == b"2ELIFREP" {
                        return Ok(());
                    }
                    if entry.read_to_end(&mut bytes).is_err() || bytes.len() as u64 != entry.size() {
                        return Err(io::Error::other(format!("it is damaged or cut off in {}", path.display())));
                    }
                    bytes.shrink_to_fit();
                    Member::File(bytes.into())
                }
                _ => return Ok(()),
            };
            self.members.insert(path, member);
            Ok(())
        }
    }
}
