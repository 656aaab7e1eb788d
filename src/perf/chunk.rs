//! Cutting a stream of bytes into chunks of whole records.

use std::fs::File;
use std::io::{self, Read};
use std::ops::Deref;

use super::consts::*;
use super::layout::{Fields, RecordHeader};
use super::record::Raw;
use crate::abi::ByteOrder;
use crate::elf::Bytes;

/// Several times the largest record, and small enough to stay in a processor's cache.
pub(super) const CHUNK_SIZE: usize = 256 << 10;
const MAX_TRACING_DATA: u64 = 64 << 20;

/// A file is mapped in steps of this size, that of a huge page. Each step reaches as far as its last record can.
const MAPPING_STEP: u64 = 2 << 20;
const LARGEST_RECORD: u64 = 1 << 16;

/// Where a stream of records comes from.
pub(super) enum Input {
    Stream(Box<dyn Read + Send>),
    /// A regular file, and the offset at which its records end. It is mapped, so the stack bytes that no walk needs
    /// are never touched.
    File(File, u64),
}

pub(super) enum Buffer {
    Read(Vec<u8>),
    Mapped(Bytes),
}

impl Default for Buffer {
    fn default() -> Self {
        Self::Read(Vec::new())
    }
}

impl Deref for Buffer {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        match self {
            Self::Read(bytes) => bytes,
            Self::Mapped(bytes) => bytes,
        }
    }
}

/// Bytes that records are borrowed from.
pub(super) struct Chunk {
    pub(super) bytes: Buffer,
    /// The file offset of the first byte. For compressed records, roughly that of the record that holds them.
    pub(super) offset: u64,
}

pub(super) enum Scanned<'a> {
    /// A record, and its position in the chunk.
    Record(Raw<'a>, u32),
    TracingData(Vec<u8>),
    NeedsMore,
    /// No record starts like this, so nothing after it can be found.
    Garbage,
}

/// The chunk of one stream that is being filled.
#[derive(Default)]
pub(super) struct Framer {
    bytes: Buffer,
    filled: usize,
    scanned: usize,
    /// The stream offset of `bytes[0]`.
    offset: u64,
    /// The rest of a payload that follows its record.
    to_skip: u64,
    /// The formats of tracepoints, which are such a payload in pipe mode.
    tracing_data: Option<Vec<u8>>,
}

impl Framer {
    pub(super) fn new(offset: u64) -> Self {
        Self { offset, ..Self::default() }
    }

    /// The stream offset of the next record.
    pub(super) fn position(&self) -> u64 {
        self.offset + self.scanned as u64
    }

    /// The stream offset of the first byte not yet read.
    pub(super) fn end(&self) -> u64 {
        self.offset + self.filled as u64
    }

    pub(super) fn is_full(&self) -> bool {
        self.filled == CHUNK_SIZE || matches!(self.bytes, Buffer::Mapped(_))
    }

    pub(super) fn is_inside_record(&self) -> bool {
        self.scanned < self.filled || self.to_skip > 0
    }

    /// Takes in more bytes. Gives false at the end of the input.
    pub(super) fn fill(&mut self, input: &mut Input) -> io::Result<bool> {
        match input {
            Input::Stream(source) => self.read(source),
            Input::File(file, end) => self.map(file, *end),
        }
    }

    /// Reads once, into a chunk that isn't full.
    pub(super) fn read(&mut self, source: &mut dyn Read) -> io::Result<bool> {
        let Buffer::Read(bytes) = &mut self.bytes else { return Ok(false) };
        bytes.resize(CHUNK_SIZE, 0);
        loop {
            match source.read(&mut bytes[self.filled..]) {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                result => return result.inspect(|count| self.filled += count).map(|count| count > 0),
            }
        }
    }

    /// Maps the step of the file in which the next record starts.
    fn map(&mut self, file: &File, end: u64) -> io::Result<bool> {
        // The file may have been cut meanwhile.
        let (position, end) = (self.position(), end.min(file.metadata()?.len()));
        if end <= self.end() {
            return Ok(false);
        }
        let offset = position / MAPPING_STEP * MAPPING_STEP;
        let length = (end - offset).min(MAPPING_STEP + LARGEST_RECORD) as usize;
        self.bytes = Buffer::Mapped(Bytes::map_part(file, offset, length)?);
        (self.offset, self.filled, self.scanned) = (offset, length, (position - offset) as usize);
        Ok(true)
    }

    #[inline]
    pub(super) fn next(&mut self, order: ByteOrder) -> Scanned<'_> {
        if self.to_skip > 0 {
            let skipped = self.to_skip.min((self.filled - self.scanned) as u64);
            if let Some(kept) = &mut self.tracing_data {
                kept.extend_from_slice(&self.bytes[self.scanned..][..skipped as usize]);
            }
            self.scanned += skipped as usize;
            self.to_skip -= skipped;
            if let Some(kept) = self.tracing_data.take_if(|_| self.to_skip == 0) {
                return Scanned::TracingData(kept);
            }
        }
        let rest = &self.bytes[self.scanned..self.filled];
        let Some(header) = Fields::new(rest, order).take::<RecordHeader>() else { return Scanned::NeedsMore };
        // simpleperf numbers its own records from 32768. Nobody goes beyond 16 bits.
        if !(1..=0xffff).contains(&header.kind.get(order))
            || usize::from(header.size.get(order)) < size_of::<RecordHeader>()
        {
            return Scanned::Garbage;
        }
        let Some(record) = Raw::parse(rest, order) else { return Scanned::NeedsMore };
        let position = self.scanned as u32;
        self.scanned += record.size();
        match record.kind {
            PERF_RECORD_HEADER_TRACING_DATA => {
                let size = order.u32(record.body, 0).unwrap_or(0) as usize;
                // perf puts the formats after the record, and old versions of simpleperf inside it.
                if let Some(inside) = record.body.get(size_of::<u32>()..).and_then(|rest| rest.get(..size))
                    && record.body.len() > size_of::<u64>()
                {
                    return Scanned::TracingData(inside.to_vec());
                }
                self.to_skip = size as u64;
                self.tracing_data = (1..=MAX_TRACING_DATA).contains(&self.to_skip).then(Vec::new);
            }
            PERF_RECORD_AUXTRACE => self.to_skip = order.u64(record.body, 0).unwrap_or(0),
            _ => {}
        }
        Scanned::Record(record, position)
    }

    /// Gives up the scanned records. If they were read, it goes on in a `fresh` buffer of `CHUNK_SIZE` bytes.
    pub(super) fn seal(&mut self, fresh: impl FnOnce() -> Vec<u8>) -> Chunk {
        if let Buffer::Mapped(bytes) = &self.bytes {
            return Chunk { bytes: Buffer::Mapped(bytes.clone()), offset: self.offset };
        }
        let (mut fresh, unscanned) = (fresh(), &self.bytes[self.scanned..self.filled]);
        fresh[..unscanned.len()].copy_from_slice(unscanned);
        let chunk = Chunk { bytes: std::mem::replace(&mut self.bytes, Buffer::Read(fresh)), offset: self.offset };
        (self.offset, self.filled, self.scanned) = (self.position(), self.filled - self.scanned, 0);
        chunk
    }
}
