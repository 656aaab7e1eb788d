//! The recordings of one session, and whether they can be read as one.

use std::fmt::Display;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustc_hash::FxHashSet;

use super::machine;
use super::replaced::ReplacedFiles;
use crate::perf::consts::*;
use crate::perf::{Error, Event, Header, Reader};
use crate::store::Recording;
use crate::text::printable;

pub(super) struct Input {
    /// Safe to print.
    pub(super) name: String,
    /// A pipe has none.
    pub(super) size: Option<u64>,
    pub(super) is_compressed: bool,
    path: PathBuf,
    /// Only the first file and pipes stay open until their turn: a week of rotated files would need too many buffers.
    reader: Option<Reader>,
}

fn name_of(path: &Path) -> String {
    if path == "-" { "standard input".into() } else { printable(path.as_os_str().as_encoded_bytes()) }
}

fn error_in(path: &Path, cause: impl Display) -> Error {
    Error(format!("{}: {cause}", name_of(path)))
}

fn can_be_read_twice(path: &Path) -> bool {
    path != "-" && (path.is_file() || path.is_dir())
}

fn open(path: &Path) -> Result<Reader, Error> {
    Reader::open(path).map_err(|error| error_in(path, error))
}

impl Input {
    pub(super) fn header(&self) -> Option<&Arc<Header>> {
        self.reader.as_ref().map(Reader::header)
    }

    pub(super) fn take_reader(&mut self) -> Result<Reader, Error> {
        self.reader.take().map_or_else(|| open(&self.path), Ok)
    }

    pub(super) fn describe(&self, header: &Header) -> Recording {
        Recording { path: (self.path != Path::new("-")).then(|| self.path.clone()), ..machine::describe(header) }
    }

    pub(super) fn replaced_files(&self, header: &Header) -> ReplacedFiles {
        ReplacedFiles::new(header, can_be_read_twice(&self.path).then_some(&self.path))
    }

    pub(super) fn error(&self, cause: impl Display) -> Error {
        error_in(&self.path, cause)
    }
}

/// Reads every header, so that a file that doesn't belong is refused before any output. Also gives whether the records
/// of all files have one layout.
pub(super) fn open_all(paths: &[&Path]) -> Result<(Vec<Input>, bool), Error> {
    let (mut inputs, mut files, mut has_one_layout) = (Vec::<Input>::new(), FxHashSet::default(), true);
    for &path in paths {
        let file = fs::metadata(path).ok().map(|file| (file.dev(), file.ino()));
        if (file.is_some() || path == "-") && !files.insert(file) {
            return Err(error_in(path, "it is named twice, and its samples would count twice. Name it once"));
        }
        let reader = open(path)?;
        if let Some((name, first)) = inputs.first().and_then(|first| Some((&first.name, first.header()?))) {
            check_alike(name, first, reader.header()).map_err(|cause| error_in(path, cause))?;
            has_one_layout &= have_one_layout(first, reader.header());
        }
        inputs.push(Input {
            name: name_of(path),
            size: reader.size(),
            is_compressed: reader.tally().compressed,
            path: path.into(),
            reader: (inputs.is_empty() || !can_be_read_twice(path)).then_some(reader),
        });
    }
    Ok((inputs, has_one_layout))
}

fn check_alike(first_name: &str, first: &Header, other: &Header) -> Result<(), String> {
    // A tracepoint's number changes from boot to boot.
    let is_same = |(a, b): (&Event, &Event)| match a.is_tracepoint() || a.is_wall_clock() || b.is_wall_clock() {
        true => a.name == b.name,
        false => (a.kind, a.config) == (b.kind, b.config),
    };
    if first.events.len() != other.events.len() || !first.events.iter().zip(&other.events).all(is_same) {
        let list = |header: &Header| Vec::from_iter(header.events.iter().map(|it| printable(&it.name))).join(", ");
        let (due, found) = (list(first), list(other));
        return Err(format!("it has {found}, but {first_name} has {due}. Only recordings of the same events add up"));
    }
    match (first.target(), other.target()) {
        (Some(due), Some(found)) if due != found => {
            let (due, found) = (due.name(), found.name());
            Err(format!("it is from {found}, but {first_name} is from {due}. Read each machine's files on their own"))
        }
        _ => Ok(()),
    }
}

fn have_one_layout(first: &Header, other: &Header) -> bool {
    let has_same_ids = |a: &Event, b: &Event| first.events.len() == 1 || a.ids == b.ids;
    let fields = |it: &Event| (it.sample_type, it.read_format, it.branch_sample_type, it.is(ATTR_SAMPLE_ID_ALL));
    (first.order, first.stored.is_some()) == (other.order, other.stored.is_some())
        && first.events.iter().zip(&other.events).all(|(a, b)| fields(a) == fields(b) && has_same_ids(a, b))
}

/// It takes a pass of its own over the files.
pub(super) fn last_sample_time(paths: &[&Path]) -> Result<u64, Error> {
    let mut last = 0;
    for &path in paths {
        if (path == "-" || path.exists()) && !can_be_read_twice(path) {
            return Err(error_in(path, "a pipe's length isn't known beforehand. Give --time in seconds, as in +1,+2"));
        }
        let mut reader = open(path)?;
        while let Some(batch) = reader.next_batch().map_err(|error| error_in(path, error))? {
            let samples = batch.records().filter(|(raw, _)| raw.kind == PERF_RECORD_SAMPLE);
            let times = samples.filter_map(|(raw, _)| batch.header.time_of(raw));
            last = times.filter(|&time| time < OFF_CPU_TIMESTAMP).fold(last, u64::max);
        }
    }
    Ok(last)
}
