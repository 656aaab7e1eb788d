//! Telling that two files hold the same code, where no build id says so.
//!
//! `strip` and `sstrip` change the ELF header, and build systems rewrite the library search path among the dynamic
//! strings. Linkers put both before the code, so only what follows them in the executable segments counts.

#[cfg(feature = "cli")]
use crc32fast::Hasher;

use super::bytes::WORTH_RELEASING;
use super::dynamic::Dynamic;
use super::file::{File, Segment};
#[cfg(not(feature = "cli"))]
use super::small_crc::Hasher;

pub(crate) fn crc32(bytes: &[u8]) -> u32 {
    let mut crc = Hasher::new();
    crc.update(bytes);
    crc.finalize()
}

/// Of a larger segment, only this many blocks are read, evenly spread. A function that moves changes calls throughout
/// the segment, so they notice it. Recordings hold fingerprints: neither number can ever change.
const BLOCKS: usize = 256;
const BLOCK_SIZE: usize = 4096;
const RESIDENT_BLOCKS: usize = 32;

/// A CRC-32 of the machine and of where the code lies. It needs only a file's headers, and tells most files apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct CodeLayout(u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Fingerprint {
    pub(crate) layout: CodeLayout,
    /// A CRC-32 of the code and of its offsets in the file.
    code: u32,
}

impl Fingerprint {
    pub(crate) fn to_bits(self) -> u64 {
        u64::from(self.layout.0) << u32::BITS | u64::from(self.code)
    }

    pub(crate) fn from_bits(bits: u64) -> Self {
        Self { layout: CodeLayout((bits >> u32::BITS) as u32), code: bits as u32 }
    }
}

impl File {
    fn code_segments(&self) -> impl Iterator<Item = &Segment> {
        self.loads().filter(|segment| segment.executable && segment.size != 0)
    }

    /// `None` if the file loads no code.
    pub(crate) fn code_layout(&self) -> Option<CodeLayout> {
        self.code_segments().next()?;
        let mut crc = Hasher::new();
        crc.update(&self.machine().to_le_bytes());
        for segment in self.code_segments() {
            crc.update(&segment.address.to_le_bytes());
            crc.update(&segment.size.to_le_bytes());
        }
        Some(CodeLayout(crc.finalize()))
    }

    /// Each executable segment, from the end of the headers and of the dynamic strings if it holds them.
    fn comparable_code(&self) -> Option<Vec<&[u8]>> {
        let strings_end = Dynamic::parse(self).map_or(0, |dynamic| dynamic.strings().end as u64);
        let code = self.code_segments().map(|segment| {
            let end = segment.offset.checked_add(segment.size)?;
            let skipped = [self.headers_end, strings_end].into_iter().filter(|&offset| offset < end);
            let start = skipped.fold(segment.offset, u64::max);
            self.slice(start, end - start)
        });
        code.collect()
    }

    /// The same for a program and for its stripped copy. It reads at most 1 MiB of each executable segment.
    pub(crate) fn fingerprint(&self) -> Option<Fingerprint> {
        let mut crc = Hasher::new();
        for (segment, code) in self.code_segments().zip(self.comparable_code()?) {
            crc.update(&segment.offset.to_le_bytes());
            let stride = code.len().div_ceil(BLOCKS).max(BLOCK_SIZE);
            for (index, part) in code.chunks(stride).enumerate() {
                crc.update(&part[..part.len().min(BLOCK_SIZE)]);
                // Reading a block maps its neighbours too, which in a large program adds up to 16 MiB a segment.
                if (index + 1) % RESIDENT_BLOCKS == 0 && stride * RESIDENT_BLOCKS >= WORTH_RELEASING {
                    self.bytes.release(0..self.bytes.len());
                }
            }
        }
        Some(Fingerprint { layout: self.code_layout()?, code: crc.finalize() })
    }

    /// Whether a mapping of one file could be taken for one of the other.
    pub(crate) fn has_same_offsets(&self, other: &Self) -> bool {
        self.code_segments().map(|segment| segment.offset).eq(other.code_segments().map(|segment| segment.offset))
    }

    /// Compares every byte of the code, unless both are one file.
    pub(crate) fn has_same_code(&self, other: &Self) -> bool {
        let has_same_bytes = || self.comparable_code().is_some_and(|code| other.comparable_code() == Some(code));
        self.code_layout().is_some_and(|layout| other.code_layout() == Some(layout))
            && (self.bytes.is_same_file(&other.bytes) || has_same_bytes())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::elf::Image;

    /// Recordings hold fingerprints, so the value for a given file can never change.
    #[test]
    fn the_fingerprint_of_a_program_stays_what_it_is() {
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/record/mips/sysroot/usr/bare/stacks");
        let image = Image::open(path.as_ref()).unwrap();
        assert_eq!(image.file().fingerprint(), Some(Fingerprint::from_bits(0xae064059_9f53592d)));
    }
}
