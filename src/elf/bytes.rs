//! Shared, immutable contents of a file, and their decompression within limits.

use std::fs::{self, OpenOptions};
use std::io::{self, Read};
use std::ops::{Deref, Range};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::sync::Arc;

use memmap2::UncheckedAdvice;

const WORTH_RELEASING: usize = 1 << 20;

/// Cheap to clone.
#[derive(Clone)]
pub(crate) struct Bytes(Arc<Backing>);

enum Backing {
    Mapped(memmap2::Mmap),
    Owned(Vec<u8>),
}

impl Bytes {
    /// Maps a regular file. Anything else is refused before it is opened: a FIFO would block, and a device may act.
    pub(crate) fn map(path: &Path) -> io::Result<Self> {
        if !fs::metadata(path)?.is_file() {
            return Err(io::Error::other("not a regular file"));
        }
        let file = OpenOptions::new().read(true).custom_flags(libc::O_NONBLOCK).open(path)?;
        if file.metadata()?.len() == 0 {
            return Ok(Vec::new().into());
        }
        // SAFETY: the mapping is read-only, and every parser checks its bounds at each access.
        let mapped = unsafe { memmap2::Mmap::map(&file)? };
        Ok(Self(Arc::new(Backing::Mapped(mapped))))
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
        if let Backing::Mapped(mapped) = &*self.0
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
            Backing::Mapped(mapped) => mapped,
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
