//! Where the recording goes: a file that replaces the last one only once recording has begun, or a pipe.

use std::fs::{self, File, OpenOptions};
use std::io::{self, IsTerminal};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::thread;
use std::time::Duration;

use tempfile::{NamedTempFile, TempPath};

/// A power cut loses no more than this much of a recording.
const SYNC_INTERVAL: Duration = Duration::from_secs(5);

pub(super) struct Output {
    pub(super) file: File,
    /// Whether it is a regular file, which can be rewound to complete its header.
    pub(super) is_file: bool,
    /// The file's name for now, and the one that it is to have.
    pending: Option<(TempPath, PathBuf)>,
}

impl Output {
    /// `None` stands for the standard output.
    pub(super) fn create(path: Option<&Path>) -> io::Result<Self> {
        let stream = |file| Self { file, is_file: false, pending: None };
        let Some(path) = path else {
            if io::stdout().is_terminal() {
                return Err(io::Error::other("it is a terminal; pipe it into `fpwalk report -i -`, or name a file"));
            }
            return Ok(stream(io::stdout().as_fd().try_clone_to_owned()?.into()));
        };
        if fs::metadata(path).is_ok_and(|existing| !existing.is_file()) {
            return OpenOptions::new().write(true).open(path).map(stream);
        }
        // A link, /dev/stdout among them, stays; the file behind it is replaced.
        let path = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
        // Only its owner may read it: it shows where the kernel and other users' programs lie in memory.
        let (file, temporary) = NamedTempFile::new_in(path.parent().unwrap_or(&path))?.into_parts();
        Ok(Self { file, is_file: true, pending: Some((temporary, path)) })
    }

    /// Gives the file its name, and keeps an earlier one as `NAME.old`.
    pub(super) fn commit(&mut self) -> io::Result<()> {
        let Some((temporary, path)) = self.pending.take() else { return Ok(()) };
        if fs::metadata(&path).is_ok_and(|earlier| earlier.len() > 0) {
            fs::rename(&path, path.with_added_extension("old"))?;
        }
        temporary.persist(path)?;
        // Flash can take seconds to sync, and the ring buffers can't wait that long.
        let file = self.file.try_clone()?;
        thread::Builder::new().stack_size(64 << 10).spawn(move || {
            thread::sleep(SYNC_INTERVAL);
            while file.sync_data().is_ok() {
                thread::sleep(SYNC_INTERVAL);
            }
        })?;
        Ok(())
    }
}
