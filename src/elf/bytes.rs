//! Shared, immutable contents of a file, and their decompression within limits.

use std::fs::{self, Metadata, OpenOptions};
use std::io::{self, Read};
use std::ops::{Deref, Range};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use memmap2::UncheckedAdvice;

use super::truncation::Guard;

pub(super) const WORTH_RELEASING: usize = 1 << 20;

/// Cheap to clone.
#[derive(Clone)]
pub(crate) struct Bytes(Arc<Backing>);

enum Backing {
    Mapped(Mapped),
    Owned(Vec<u8>),
}

struct Mapped {
    /// It comes before the mapping, to be dropped first.
    guard: Guard,
    memory: memmap2::Mmap,
    /// Where the file was opened, and its state then.
    opened: Option<(PathBuf, Metadata)>,
}

impl Bytes {
    /// Maps a regular file. Anything else is refused before it is opened: a FIFO would block, and a device may act.
    pub(crate) fn map(path: &Path) -> io::Result<Self> {
        if !fs::metadata(path)?.is_file() {
            return Err(io::Error::other("not a regular file"));
        }
        let file = OpenOptions::new().read(true).custom_flags(libc::O_NONBLOCK).open(path)?;
        Self::map_opened(&file, Some(path))
    }

    /// Maps a regular file that is open already.
    pub(crate) fn map_file(file: &fs::File) -> io::Result<Self> {
        Self::map_opened(file, None)
    }

    fn map_opened(file: &fs::File, path: Option<&Path>) -> io::Result<Self> {
        let metadata = file.metadata()?;
        if metadata.len() == 0 {
            return Ok(Vec::new().into());
        }
        // SAFETY: the mapping is read-only. Another process may still change the file, so every parser checks its
        // bounds at each access, and the guard stands in for pages that are cut off.
        let memory = unsafe { memmap2::Mmap::map(file)? };
        let opened = path.map(|path| (path.into(), metadata));
        Ok(Self(Arc::new(Backing::Mapped(Mapped { guard: Guard::new(&memory), memory, opened }))))
    }

    /// Maps `length` bytes of a regular file, from `offset` on.
    pub(crate) fn map_part(file: &fs::File, offset: u64, length: usize) -> io::Result<Self> {
        // SAFETY: as for a whole file. A private mapping also works on FUSE mounts that bypass the page cache.
        let memory = unsafe { memmap2::MmapOptions::new().offset(offset).len(length).map_copy_read_only(file)? };
        Ok(Self(Arc::new(Backing::Mapped(Mapped { guard: Guard::new(&memory), memory, opened: None }))))
    }

    /// Where the file was opened, if it is mapped.
    pub(super) fn path(&self) -> Option<&Path> {
        let Backing::Mapped(Mapped { opened: Some((path, _)), .. }) = &*self.0 else { return None };
        Some(path)
    }

    /// Whether both are mappings of one file, whatever paths led to it.
    pub(super) fn is_same_file(&self, other: &Self) -> bool {
        let identity = |bytes: &Self| match &*bytes.0 {
            Backing::Mapped(Mapped { opened: Some((_, file)), .. }) => Some((file.dev(), file.ino())),
            _ => None,
        };
        identity(self).is_some_and(|first| identity(other) == Some(first))
    }

    /// Whether a read has met the end of a file that has shrunk, and got zeros. It makes no system call.
    pub(crate) fn was_truncated(&self) -> bool {
        matches!(&*self.0, Backing::Mapped(mapped) if mapped.guard.is_truncated())
    }

    /// Whether the file was truncated or written since it was mapped. A new file under its name does no harm.
    pub(crate) fn has_changed(&self) -> bool {
        let Backing::Mapped(Mapped { opened: Some((path, then)), .. }) = &*self.0 else { return self.was_truncated() };
        let identity = |file: &Metadata| (file.dev(), file.ino());
        let state = |file: &Metadata| (file.len(), file.mtime(), file.mtime_nsec());
        self.was_truncated()
            || fs::metadata(path).is_ok_and(|now| identity(&now) == identity(then) && state(&now) != state(then))
    }

    /// Reads to the end, unless that takes more than `limit` bytes.
    pub(crate) fn read(source: impl Read, limit: u64) -> io::Result<Self> {
        let mut bytes = Vec::new();
        source.take(limit.saturating_add(1)).read_to_end(&mut bytes)?;
        if bytes.len() as u64 > limit {
            return Err(too_large(limit));
        }
        Ok(bytes.into())
    }

    /// Takes a part of a mapped file out of resident memory. What is read again comes back from the page cache.
    pub(super) fn release(&self, range: Range<usize>) {
        if let Backing::Mapped(Mapped { memory: mapped, .. }) = &*self.0
            && let Some(part) = mapped.get(range.clone()).filter(|part| part.len() >= WORTH_RELEASING)
        {
            // SAFETY: a shared, read-only mapping has the same contents afterwards.
            let _ = unsafe { mapped.unchecked_advise_range(UncheckedAdvice::DontNeed, range.start, part.len()) };
        }
    }

    /// Undoes the compression that the first bytes announce, if they announce one.
    pub(crate) fn decompressed(self) -> io::Result<Self> {
        match Compression::of(&self) {
            Some(compression) => compression.unpack(&self),
            None => Ok(self),
        }
    }
}

impl From<Vec<u8>> for Bytes {
    fn from(bytes: Vec<u8>) -> Self {
        Self(Arc::new(Backing::Owned(bytes)))
    }
}

impl Deref for Bytes {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match &*self.0 {
            Backing::Mapped(mapped) => &mapped.memory,
            Backing::Owned(bytes) => bytes,
        }
    }
}

fn too_large(limit: u64) -> io::Error {
    io::Error::other(format!("its contents exceed the limit of {} MiB", limit >> 20))
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Compression {
    Bzip2,
    Gzip,
    Xz,
    Zlib,
    Zstd,
}

impl Compression {
    pub(crate) fn of(bytes: &[u8]) -> Option<Self> {
        match bytes {
            [b'B', b'Z', b'h', ..] => Some(Self::Bzip2),
            [0x1f, 0x8b, ..] => Some(Self::Gzip),
            [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => Some(Self::Xz),
            [0x28, 0xb5, 0x2f, 0xfd, ..] => Some(Self::Zstd),
            _ => None,
        }
    }

    /// How many bytes `packed` may grow to. Code and symbols shrink 3 to 15 times; a bomb, thousands of times.
    pub(crate) fn limit(packed: &[u8]) -> u64 {
        (64 << 20) + 100 * packed.len() as u64
    }

    pub(crate) fn unpack(self, packed: &[u8]) -> io::Result<Bytes> {
        Bytes::read(self.reader(packed)?, Self::limit(packed))
    }

    #[cfg(feature = "bundles")]
    pub(crate) fn reader(self, packed: &[u8]) -> io::Result<Box<dyn Read + '_>> {
        /// Twice what `xz -9` needs.
        const XZ_MEMORY_KIB: u32 = 130 << 10;
        Ok(match self {
            Self::Bzip2 => Box::new(bzip2::bufread::MultiBzDecoder::new(packed)),
            Self::Gzip => Box::new(flate2::bufread::MultiGzDecoder::new(packed)),
            Self::Xz => Box::new(lzma_rust2::XzReader::new_mem_limit(packed, true, XZ_MEMORY_KIB)),
            Self::Zlib => Box::new(flate2::bufread::ZlibDecoder::new(packed)),
            Self::Zstd => Box::new(ruzstd::decoding::StreamingDecoder::new(packed).map_err(io::Error::other)?),
        })
    }

    #[cfg(not(feature = "bundles"))]
    fn reader(self, _: &[u8]) -> io::Result<io::Empty> {
        Err(io::Error::other("it is compressed, and this build of fpwalk lacks the feature `bundles`"))
    }
}
