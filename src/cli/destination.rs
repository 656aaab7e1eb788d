//! The file that `-o` names, for the commands that write it whole or not at all.

use std::fs::File;
use std::io::{self, BufWriter, Seek, Write};
use std::path::Path;

use super::{Error, Result};
use crate::destination::{self, Content};

pub(super) struct Destination<'a> {
    pub(super) path: &'a Path,
    checked: destination::Destination,
}

impl<'a> Destination<'a> {
    /// For a view of a recording. `-` is standard output. Call this before reading, so that a slip costs no time.
    pub(super) fn new(path: &'a Path, inputs: &[impl AsRef<Path>]) -> Result<Self> {
        Self::with_content(path, Content::View, inputs)
    }

    pub(super) fn with_content(path: &'a Path, content: Content, inputs: &[impl AsRef<Path>]) -> Result<Self> {
        match destination::Destination::new(path, content, inputs) {
            Ok(checked) => Ok(Self { path, checked }),
            Err(error) if error.kind() == io::ErrorKind::InvalidInput => {
                Err(Error::usage(format_args!("-o {}: {error}", path.display())))
            }
            Err(error) => Err(Error::file(path, error)),
        }
    }

    pub(super) fn is_terminal(&self) -> bool {
        self.checked.is_terminal()
    }

    pub(super) fn error(&self, error: io::Error) -> Error {
        if error.kind() == io::ErrorKind::BrokenPipe { error.into() } else { Error::file(self.path, error) }
    }

    /// `write` gets the file, and whether it is a stream that can't seek.
    pub(super) fn write<T>(&self, write: impl FnOnce(&File, bool) -> Result<T>) -> Result<T> {
        let failed = |error| self.error(error);
        let Some(folder) = self.checked.folder() else {
            return write(&self.checked.create().map_err(failed)?.file, true);
        };
        // The long work goes to a file without a name, of which not even a signal leaves anything.
        let mut unnamed = tempfile::tempfile_in(folder).map_err(|error| failed(error.kind().into()))?;
        let result = write(&unnamed, false)?;
        let mut output = self.checked.create().map_err(failed)?;
        unnamed.rewind().and_then(|()| io::copy(&mut unnamed, &mut output.file)).map_err(failed)?;
        output.commit().map_err(failed)?;
        Ok(result)
    }

    /// Writes a view of a recording, and says where it went.
    pub(super) fn write_view(&self, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result {
        self.write(|file, _| {
            let mut out = BufWriter::with_capacity(1 << 16, file);
            write(&mut out).and_then(|()| out.flush()).map_err(|error| self.error(error))
        })?;
        if !self.checked.is_stdout() {
            super::remark(format_args!("wrote {}", self.path.display()));
        }
        Ok(())
    }
}
