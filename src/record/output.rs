//! Where a recording goes: a pipe, one file, or a series of files.

use std::collections::VecDeque;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{io, thread};

use super::{clock, helper};
use crate::destination::{self, Content, Destination};
use crate::perf::Header;
use crate::perf::stored::Extension;
use crate::perf::write::Writer;

/// A power cut loses no more than this much of a recording.
const SYNC_INTERVAL: Duration = Duration::from_secs(5);
/// If files are switched faster than they are synced, the older ones are left to the kernel's own write-back.
const MAX_UNSYNCED_FILES: usize = 4;

pub(super) type FileWriter = Writer<File>;

/// When to begin the next file. SIGUSR2 always does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Switch {
    Signal,
    Bytes(u64),
    Nanoseconds(u64),
}

#[derive(Clone)]
pub(crate) struct OutputOptions {
    /// `-` for the standard output.
    pub(crate) path: PathBuf,
    pub(crate) switch: Option<Switch>,
    /// How many finished files of a series are kept.
    pub(crate) max_files: Option<usize>,
    /// Recording stops when all files together have this many bytes.
    pub(crate) max_bytes: Option<u64>,
    /// In compact mode, the nanoseconds for which equal stacks are counted together.
    pub(crate) compact_interval: Option<u64>,
}

pub(super) struct Output {
    pub(super) writer: FileWriter,
    options: OutputOptions,
    header: Header,
    current: destination::Output,
    started: u64,
    /// The finished files of a series that still exist, the oldest first.
    finished: VecDeque<PathBuf>,
    finished_count: u64,
    finished_bytes: u64,
    unsynced: Arc<Mutex<Vec<File>>>,
}

/// What was written, all files together.
pub(crate) struct Written {
    pub(crate) bytes: u64,
    pub(crate) files: u64,
    /// The name of the last file of a series.
    pub(crate) last: Option<PathBuf>,
}

impl Output {
    /// Writes the header. A file gets its name, and displaces an earlier one, only by `commit`.
    pub(super) fn create(destination: &Destination, options: &OutputOptions, header: Header) -> io::Result<Self> {
        let (current, writer) = open(destination, &header)?;
        if current.is_stream && options.switch.is_some() {
            return Err(io::Error::new(io::ErrorKind::InvalidInput, "--switch-output needs a file, not a pipe"));
        }
        let (finished, finished_count, finished_bytes, unsynced) = Default::default();
        let (options, started) = (options.clone(), clock::now());
        Ok(Self { writer, options, header, current, started, finished, finished_count, finished_bytes, unsynced })
    }

    pub(super) fn is_stream(&self) -> bool {
        self.current.is_stream
    }

    pub(super) fn commit(&mut self) -> io::Result<()> {
        self.current.commit_keeping_old()?;
        if self.is_stream() {
            return Ok(());
        }
        if self.finished_count == 0 {
            // Flash can take seconds to sync, and the ring buffers can't wait that long.
            let unsynced = self.unsynced.clone();
            helper::spawn(move || sync_for_ever(&unsynced))?;
        }
        let file = self.current.file.try_clone()?;
        if let Ok(mut files) = self.unsynced.lock() {
            files.insert(0, file);
            files.truncate(MAX_UNSYNCED_FILES);
        }
        Ok(())
    }

    pub(super) fn is_at_limit(&self) -> bool {
        self.options.max_bytes.is_some_and(|limit| self.finished_bytes + self.writer.size() >= limit)
    }

    pub(super) fn is_file_full(&self) -> bool {
        matches!(self.options.switch, Some(Switch::Bytes(limit)) if self.writer.size() >= limit)
    }

    pub(super) fn is_file_old(&self, now: u64) -> bool {
        matches!(self.options.switch, Some(Switch::Nanoseconds(limit)) if now >= self.started.saturating_add(limit))
    }

    /// Finishes the file, and begins the next one under the same name.
    pub(super) fn switch(&mut self) -> io::Result<()> {
        self.finish_file(clock::now())?;
        let destination = Destination::new(&self.options.path, Content::Recording, &[] as &[&Path])?;
        (self.current, self.writer) = open(&destination, &self.header)?;
        self.started = clock::now();
        self.commit()
    }

    /// `end` is when sampling stopped.
    pub(super) fn finish(mut self, end: u64) -> io::Result<Written> {
        self.finish_file(end)?;
        if !self.is_stream() {
            self.current.file.sync_data()?;
        }
        Ok(Written { bytes: self.finished_bytes, files: self.finished_count, last: self.finished.pop_back() })
    }

    fn finish_file(&mut self, end: u64) -> io::Result<()> {
        self.writer.extension(Extension::Span { start: self.started, end })?;
        self.writer.complete()?;
        self.finished_count += 1;
        self.finished_bytes += self.writer.size();
        if self.options.switch.is_none() {
            return Ok(());
        }
        let path = fs::canonicalize(&self.options.path)?;
        let dated = unused_dated_name(&path, clock::since_1970());
        fs::rename(path, &dated)?;
        self.finished.push_back(dated);
        if self.finished.len() > self.options.max_files.unwrap_or(1)
            && let Some(oldest) = self.finished.pop_front()
            && self.options.max_files.is_some()
        {
            // Whoever collects the files may have taken it away already.
            let _ = fs::remove_file(oldest);
        }
        Ok(())
    }
}

fn open(destination: &Destination, header: &Header) -> io::Result<(destination::Output, FileWriter)> {
    let output = destination.create()?;
    let mut header = header.clone();
    header.pipe = output.is_stream;
    header.set_clock(libc::CLOCK_MONOTONIC as u32, clock::since_1970(), clock::now());
    let writer = Writer::new(output.file.try_clone()?, header)?;
    Ok((output, writer))
}

/// The first file is the current one. Each of the others is synced once more.
fn sync_for_ever(unsynced: &Mutex<Vec<File>>) {
    loop {
        thread::sleep(SYNC_INTERVAL);
        let Ok(mut files) = unsynced.lock() else { return };
        let copies: Vec<_> = files.iter().flat_map(File::try_clone).collect();
        files.truncate(1);
        drop(files);
        copies.iter().for_each(|file| _ = file.sync_data());
    }
}

/// `perf.data.2026122904355412`, as perf has it: the date and time, here in UTC, and hundredths of a second.
fn unused_dated_name(path: &Path, mut time: u64) -> PathBuf {
    const HUNDREDTH: u64 = clock::SECOND / 100;
    loop {
        let seconds = (time / clock::SECOND) as _;
        // SAFETY: zeros are a valid `tm`, and both pointers are to live values.
        let date = unsafe {
            let mut date: libc::tm = std::mem::zeroed();
            libc::gmtime_r(&raw const seconds, &raw mut date);
            date
        };
        let fields = [date.tm_mon + 1, date.tm_mday, date.tm_hour, date.tm_min, date.tm_sec];
        let digits = fields.iter().fold(date.tm_year as u64 + 1900, |digits, &field| digits * 100 + field as u64);
        let dated = path.with_added_extension((digits * 100 + time / HUNDREDTH % 100).to_string());
        if !dated.exists() {
            return dated;
        }
        time += HUNDREDTH;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_dated_name_never_takes_the_place_of_another_file() {
        let folder = tempfile::tempdir().unwrap();
        let (path, time) = (folder.path().join("perf.data"), 1_798_518_954_990_000_000);
        let first = unused_dated_name(&path, time);
        assert_eq!(first.file_name().unwrap(), "perf.data.2026122904355499");
        fs::write(first, "").unwrap();
        assert_eq!(unused_dated_name(&path, time).file_name().unwrap(), "perf.data.2026122904355500");
    }
}
