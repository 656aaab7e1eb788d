//! Finding the very file that a running process has mapped, and its build id.

use std::ffi::OsStr;
use std::fs::{self, Metadata};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustc_hash::FxHashMap;

use crate::elf::{BuildId, Image};
use crate::perf::Mmap;

/// A long recording of a build machine meets new files without end.
const REMEMBERED_FILES: usize = 4096;

/// Device, inode and time of the last change.
type Identity = (u64, u64, i64, i64);

fn identity(file: &Metadata) -> Identity {
    (file.dev(), file.ino(), file.ctime(), file.ctime_nsec())
}

/// Where the mapped file can be read.
pub(super) enum Place {
    /// At the path that the mapping names.
    AsNamed,
    /// The process has another root, as in a container, or the file has been replaced or deleted.
    Elsewhere(PathBuf),
    Nowhere,
}

#[derive(Default)]
pub(super) struct Files {
    build_ids: FxHashMap<Identity, Option<BuildId>>,
}

impl Files {
    pub(super) fn find(&mut self, mmap: &Mmap) -> (Place, Option<BuildId>) {
        let named = Path::new(OsStr::from_bytes(mmap.path));
        let Some((path, file)) = locate(mmap, named) else { return (Place::Nowhere, None) };
        if self.build_ids.len() >= REMEMBERED_FILES {
            self.build_ids.clear();
        }
        let build_id = *self.build_ids.entry(identity(&file)).or_insert_with(|| Image::open(&path).ok()?.build_id());
        let is_named = fs::metadata(named).is_ok_and(|named| identity(&named) == identity(&file));
        (if is_named { Place::AsNamed } else { Place::Elsewhere(path) }, build_id)
    }
}

fn locate(mmap: &Mmap, named: &Path) -> Option<(PathBuf, Metadata)> {
    let (.., inode) = mmap.inode?;
    let process = PathBuf::from(format!("/proc/{}", mmap.tid));
    let in_its_root = process.join("root").join(named.strip_prefix("/").ok()?);
    let mapped = process.join(format!("map_files/{:x}-{:x}", mmap.start, mmap.start.wrapping_add(mmap.length)));
    let open = |path: &Path| Some((path.to_path_buf(), fs::metadata(path).ok()?));
    // An overlay file system may put the layer's number into the upper bits.
    let by_inode =
        [&in_its_root, named, &mapped].into_iter().filter_map(open).find(|(_, it)| it.ino() as u32 == inode as u32);
    // Some show `stat` another inode altogether. Then the process must still have that path mapped there.
    by_inode.or_else(|| open(&in_its_root).filter(|_| fs::read_link(&mapped).is_ok_and(|path| path == named)))
}
