//! A core's bytes, from a file or from a pipe that can be read only once.

use std::io::{self, BufRead, BufReader, Read};

use crate::elf::Bytes;

/// What a pipe holds.
const BUFFER_BYTES: usize = 64 << 10;

pub(crate) enum Input<'a> {
    Mapped(Bytes),
    Stream { reader: BufReader<&'a mut dyn Read>, position: u64 },
}

impl<'a> Input<'a> {
    pub(crate) fn stream(reader: &'a mut dyn Read) -> Self {
        Self::Stream { reader: BufReader::with_capacity(BUFFER_BYTES, reader), position: 0 }
    }

    pub(super) fn is_stream(&self) -> bool {
        matches!(self, Self::Stream { .. })
    }

    /// Fewer bytes than `length` if the core ends first, and none if a stream has passed `offset` already.
    pub(super) fn read(&mut self, offset: u64, length: usize) -> io::Result<Vec<u8>> {
        match self {
            Self::Mapped(bytes) => Ok(part(bytes, offset, length as u64).to_vec()),
            Self::Stream { reader, position } => {
                let mut bytes = Vec::with_capacity(length);
                while *position < offset || *position - offset == bytes.len() as u64 && bytes.len() < length {
                    let waiting = match reader.fill_buf() {
                        Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                        Ok([]) => break,
                        waiting => waiting?,
                    };
                    let gap = offset.saturating_sub(*position);
                    let wanted = part(waiting, gap, (length - bytes.len()) as u64);
                    bytes.extend_from_slice(wanted);
                    let passed = gap.min(waiting.len() as u64) as usize + wanted.len();
                    reader.consume(passed);
                    *position += passed as u64;
                }
                Ok(bytes)
            }
        }
    }

    /// The offset from which on bytes can still be read.
    pub(super) fn first_readable(&self) -> u64 {
        match self {
            Self::Mapped(_) => 0,
            Self::Stream { position, .. } => *position,
        }
    }

    /// The size of the whole core. A stream is read to its end, so that its writer sees no error.
    pub(super) fn size(&mut self) -> io::Result<u64> {
        match self {
            Self::Mapped(bytes) => Ok(bytes.len() as u64),
            Self::Stream { .. } => self.read(u64::MAX, 0).map(|_| self.first_readable()),
        }
    }
}

/// As much of the `length` bytes at `offset` as there is.
pub(super) fn part(bytes: &[u8], offset: u64, length: u64) -> &[u8] {
    let rest = usize::try_from(offset).ok().and_then(|offset| bytes.get(offset..)).unwrap_or_default();
    &rest[..usize::try_from(length).map_or(rest.len(), |length| length.min(rest.len()))]
}
