//! From a path to a header and the sources of its records.

use std::fs::{self, File};
use std::io::{self, IsTerminal, Read, Seek, SeekFrom, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use bytemuck::Zeroable;

use super::chunk::Input;
use super::consts::*;
use super::error::{Damage, Error, Result};
use super::event::{Event, SMALLEST_ATTR};
use super::header::{Header, MAX_EVENTS, MAX_FEATURE_BYTES, MAX_IDS};
use super::layout::{Fields, FileHeader, MAGIC, PIPE_HEADER_SIZE, Section};
use crate::abi::ByteOrder;

const MAX_ATTR_SIZE: u64 = 4096;
const MAX_STREAMS: usize = 1000;

/// A run of records.
pub(super) struct Source {
    pub(super) input: Input,
    /// The file offset of the first byte.
    pub(super) offset: u64,
    /// Where the header says that the records end.
    pub(super) end: Option<u64>,
    /// Empty, or ` of data.N` for the files of a directory.
    pub(super) label: String,
}

/// A recorder completes the header last.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum FileState {
    Finished,
    BeingWritten,
    Abandoned,
}

pub(super) struct Opened {
    pub(super) header: Header,
    pub(super) sources: Vec<Source>,
    /// The size of all sources, if it is known.
    pub(super) size: Option<u64>,
    pub(super) state: FileState,
    /// A fault in what follows the records.
    pub(super) damage: Option<Damage>,
}

/// Opens a file, a directory from `perf record --threads`, or `-`.
pub(super) fn path(path: &Path) -> Result<Opened> {
    if path == "-" {
        if io::stdin().is_terminal() {
            return Err(Error(
                "it is a terminal. Pipe a recording in: perf record -o - ... | fpwalk script -i -".into(),
            ));
        }
        return file(io::stdin().as_fd().try_clone_to_owned()?.into());
    }
    if path.is_dir() {
        return directory(path);
    }
    let opened = file(File::open(path).map_err(|error| match error.kind() {
        io::ErrorKind::NotFound => {
            Error("no such file. Name a recording with -i FILE, or make one with `fpwalk record`".into())
        }
        io::ErrorKind::PermissionDenied => {
            Error("permission denied. A recording is private to the user who made it: chown or chmod it".into())
        }
        _ => error.into(),
    })?)?;
    if opened.header.features.contains_key(&HEADER_DIR_FORMAT) {
        return Err(Error("this is only the header of a `perf record --threads` recording. Name its directory".into()));
    }
    Ok(opened)
}

fn directory(path: &Path) -> Result<Opened> {
    if !path.join("data").is_file() {
        return Err(Error("this directory is no recording: it has no file `data`. Name a perf.data file".into()));
    }
    let mut opened = file(File::open(path.join("data"))?)?;
    let mut numbered = Vec::new();
    for entry in fs::read_dir(path)? {
        let path = entry?.path();
        let number = path.file_name().and_then(|name| name.to_str()?.strip_prefix("data.")?.parse::<u32>().ok());
        numbered.extend(number.filter(|_| path.is_file()).map(|number| (number, path)));
    }
    if numbered.len() > MAX_STREAMS {
        return Err(Error(format!(
            "it has over {MAX_STREAMS} data files, the limit. Record with --threads=core or numa"
        )));
    }
    numbered.sort();
    for (number, path) in numbered {
        let file = File::open(&path).map_err(|error| Error(format!("data.{number}: {error}")))?;
        opened.size = opened.size.and_then(|size| size.checked_add(file.metadata().ok()?.len()));
        opened.sources.push(Source {
            input: Input::File(file, u64::MAX),
            offset: 0,
            end: None,
            label: format!(" of data.{number}"),
        });
    }
    Ok(opened)
}

fn file(mut file: File) -> Result<Opened> {
    let metadata = file.metadata()?;
    if !metadata.is_file() {
        return stream(Box::new(file));
    }
    match first_bytes(&mut file)? {
        (_, order, true) => Ok(pipe(Input::Stream(Box::new(file)), order, Some(metadata.len()))),
        (_, order, false) => Sections { file, length: metadata.len(), order }.read(),
    }
}

/// Opens what can't seek.
pub(super) fn stream(mut bytes: Box<dyn Read + Send>) -> Result<Opened> {
    let (first, order, is_pipe) = first_bytes(&mut bytes)?;
    if is_pipe {
        return Ok(pipe(Input::Stream(bytes), order, None));
    }
    // The build ids come last in file mode, and no name is safe without them.
    let mut spool = || {
        let mut copy = tempfile::tempfile()?;
        copy.write_all(&first)?;
        io::copy(&mut bytes, &mut copy)?;
        copy.rewind().map(|()| copy)
    };
    file(spool().map_err(|error| {
        Error(format!("can't copy it to a temporary file ({error}). Set TMPDIR, or name the file instead of piping it"))
    })?)
}

fn pipe(input: Input, order: ByteOrder, size: Option<u64>) -> Opened {
    let source = Source { input, offset: PIPE_HEADER_SIZE as u64, end: None, label: String::new() };
    Opened { header: Header::new(order, true), sources: vec![source], size, state: FileState::Finished, damage: None }
}

/// The bytes that both modes start with, their order, and whether they announce pipe mode.
fn first_bytes(source: &mut dyn Read) -> Result<(Vec<u8>, ByteOrder, bool)> {
    let mut first = Vec::new();
    source.take(PIPE_HEADER_SIZE as u64).read_to_end(&mut first)?;
    let mut orders = [ByteOrder::Little, ByteOrder::Big].into_iter();
    let order =
        orders.find(|order| order.u64(&first, 0) == Some(MAGIC)).ok_or_else(|| Error(what_else(&first).into()))?;
    let size = order.u64(&first, 8).ok_or_else(|| Error::header(first.len() as u64, "the file ends there"))?;
    Ok((first, order, size == PIPE_HEADER_SIZE as u64))
}

/// What a file that starts like this is, and what to do about it.
fn what_else(first: &[u8]) -> &'static str {
    let is_text = |byte: &u8| byte.is_ascii_graphic() || byte.is_ascii_whitespace();
    match first {
        [] => "it is empty. The recorder wrote nothing: record again and read its messages",
        [0x7f, b'E', b'L', b'F', ..] => "this is a program, not a recording. Record it first: fpwalk record -- PROGRAM",
        [b'B', b'Z', b'h', ..] => {
            "this is bzip2 data, not a recording. Unpack it, or give a `perf archive` bundle as --symfs"
        }
        [0x1f, 0x8b, ..] => "this is gzip data, not a recording. Unpack it first, or pipe it in through zcat",
        [0xfd, b'7', b'z', ..] => "this is xz data, not a recording. Unpack it first, or pipe it in through xzcat",
        [0x28, 0xb5, 0x2f, 0xfd, ..] => {
            "this is zstd data, not a recording. Unpack it first, or pipe it in through zstdcat"
        }
        [b'P', b'K', 3, 4, ..] => "this is a zip archive, not a recording. Unpack it first",
        [0xff, 0xfe, b'P', 0, ..] => "a shell turned this recording into UTF-16 text. Copy it again as a binary file",
        _ if first.starts_with(b"PERFFILE") => {
            "this is the format of perf before 3.2, which isn't read. Record with a newer perf"
        }
        _ if b"PERFILE2".starts_with(first) || b"2ELIFREP".starts_with(first) => {
            "it is cut off within its first bytes. Copy it again"
        }
        _ if first.iter().all(is_text) => "this is text, not a recording. Name the perf.data that the recorder wrote",
        _ => "this is not a perf.data file: it doesn't start with PERFILE2. Name the file that the recorder wrote",
    }
}

/// A recording in file mode.
struct Sections {
    file: File,
    length: u64,
    order: ByteOrder,
}

impl Sections {
    fn read(mut self) -> Result<Opened> {
        let order = self.order;
        let fixed = self.fixed_header()?;
        let mut header = Header::new(order, false);
        self.events(&fixed, &mut header)?;
        let (offset, size) = (fixed.data.offset.get(order), fixed.data.size.get(order));
        if offset < fixed.size.get(order) || offset > self.length {
            return Err(Error::header(
                40,
                format!("the records are said to start at {offset}, of {} bytes", self.length),
            ));
        }
        // fpwalk keeps the size up to date as it records, and sets the feature bits last.
        let has_features = fixed.features != [0; 32];
        let unfinished = size == 0 || (!has_features && fixed.attrs.offset.get(order) < offset);
        let end = (!unfinished).then(|| offset.saturating_add(size));
        let damage = end.and_then(|end| self.features(&fixed, end, &mut header).err()).map(|offset| Damage {
            offset,
            text: format!(
                "the description after the samples is cut off or damaged at byte {offset}, so build ids or event names may be missing"
            ),
        });
        let state = match unfinished {
            false => FileState::Finished,
            true if has_writer(&self.file) => FileState::BeingWritten,
            true => FileState::Abandoned,
        };
        let size = end.unwrap_or(u64::MAX).min(self.length) - offset;
        let source = Source { input: Input::File(self.file, offset + size), offset, end, label: String::new() };
        Ok(Opened { header, sources: vec![source], size: Some(size), state, damage })
    }

    /// `None` if the range isn't in the file or is longer than `limit`.
    fn bytes(&mut self, offset: u64, size: u64, limit: u64) -> Option<Vec<u8>> {
        if size > limit || offset.checked_add(size)? > self.length {
            return None;
        }
        let mut bytes = vec![0; size as usize];
        self.file.seek(SeekFrom::Start(offset)).and_then(|_| self.file.read_exact(&mut bytes)).ok()?;
        Some(bytes)
    }

    fn section(&mut self, section: &Section, limit: u64) -> Option<Vec<u8>> {
        self.bytes(section.offset.get(self.order), section.size.get(self.order), limit)
    }

    fn fixed_header(&mut self) -> Result<FileHeader> {
        const WITHOUT_FEATURES: u64 = 72;
        let size = self.bytes(8, 8, 8).and_then(|bytes| self.order.u64(&bytes, 0)).unwrap_or(0);
        if !(WITHOUT_FEATURES..=MAX_ATTR_SIZE).contains(&size) {
            return Err(Error::header(8, format!("its size is given as {size}")));
        }
        let size = size.min(size_of::<FileHeader>() as u64);
        let bytes = self.bytes(0, size, size).ok_or_else(|| Error::header(self.length, "the file ends there"))?;
        let mut fixed = FileHeader::zeroed();
        bytemuck::bytes_of_mut(&mut fixed)[..bytes.len()].copy_from_slice(&bytes);
        Ok(fixed)
    }

    fn events(&mut self, fixed: &FileHeader, header: &mut Header) -> Result<()> {
        let order = self.order;
        let entry_size = fixed.attr_size.get(order);
        if !((SMALLEST_ATTR + size_of::<Section>()) as u64..=MAX_ATTR_SIZE).contains(&entry_size) {
            return Err(Error::header(16, format!("the size of an event is given as {entry_size}")));
        }
        let fault = format!("the list of events lies outside the file, or has over {MAX_EVENTS} entries");
        let table =
            self.section(&fixed.attrs, entry_size * MAX_EVENTS as u64).ok_or_else(|| Error::header(24, fault))?;
        let mut ids_left = 8 * MAX_IDS as u64;
        for (index, entry) in table.chunks_exact(entry_size as usize).enumerate() {
            let (attr, ids) = entry.split_at(entry.len() - size_of::<Section>());
            let ids = self.section(bytemuck::from_bytes(ids), ids_left).ok_or_else(|| {
                let fault = format!("the ids of an event lie outside the file, or number over {MAX_IDS}");
                Error::header(fixed.attrs.offset.get(order) + index as u64 * entry_size, fault)
            })?;
            ids_left -= ids.len() as u64;
            let mut ids = Fields::new(&ids, order);
            header.add_event(Event { ids: std::iter::from_fn(|| ids.u64()).collect(), ..Event::parse(attr, order) });
        }
        Ok(())
    }

    /// Reads what it can. The error is the offset of the first part that is missing.
    fn features(&mut self, fixed: &FileHeader, table: u64, header: &mut Header) -> std::result::Result<(), u64> {
        let mut bytes_left = MAX_FEATURE_BYTES;
        let mut result = Ok(());
        header.long_size = long_size(&fixed.features, self.order);
        let numbers: Vec<_> =
            (0..256).filter(|&n| fixed.features[header.feature_byte(n)] >> (n % 8) & 1 != 0).collect();
        for (index, number) in numbers.into_iter().enumerate() {
            let position = table.saturating_add(16 * index as u64);
            let entry = self.bytes(position, 16, 16).ok_or(position.min(self.length))?;
            let section: &Section = bytemuck::from_bytes(&entry);
            let in_file = section.offset.get(self.order).saturating_add(section.size.get(self.order)) <= self.length;
            if in_file && number >= 64 && number != HEADER_SIMPLEPERF_META {
                continue;
            }
            match self.section(section, bytes_left) {
                Some(bytes) => {
                    bytes_left -= bytes.len() as u64;
                    header.add_feature(number, &bytes);
                }
                None => result = result.and(Err(section.offset.get(self.order).min(self.length))),
            }
        }
        result
    }
}

/// Whether a process that this user may look at has the file open for writing.
fn has_writer(file: &File) -> bool {
    const OWNER_WRITE: u32 = 0o200;
    // A file without a name is our own copy of a pipe.
    let Some(file) = file.metadata().ok().filter(|file| file.nlink() > 0) else { return false };
    let entries = |folder: &Path| fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    // The mode of a descriptor's link says how it was opened.
    let is_writable = |link: &PathBuf| link.symlink_metadata().is_ok_and(|link| link.mode() & OWNER_WRITE != 0);
    let mut descriptors =
        entries(Path::new("/proc")).flat_map(|process| entries(&process.join("fd"))).filter(is_writable);
    descriptors.any(|link| link.metadata().is_ok_and(|open| (open.dev(), open.ino()) == (file.dev(), file.ino())))
}

/// The bitmap is an array of the writer's `long`, whose size shows only when it is big-endian. The features below 32
/// are many and the ones above few, so the fuller half of the first eight bytes is the low one.
fn long_size(bitmap: &[u8; 32], order: ByteOrder) -> usize {
    let ones = |bytes: &[u8]| bytes.iter().map(|byte| byte.count_ones()).sum::<u32>();
    if order.is_big() && ones(&bitmap[..4]) > ones(&bitmap[4..8]) { 4 } else { 8 }
}
