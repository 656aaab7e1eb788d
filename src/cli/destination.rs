//! The file that `-o` names. It is never the input, and never left half written.

use std::fs::{self, File, Metadata, Permissions};
use std::io::{self, BufWriter, IsTerminal, Seek, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;

use super::{Error, Result};

pub(super) struct Destination<'a> {
    pub(super) path: &'a Path,
    stdout: Option<File>,
    existing: Option<Metadata>,
}

impl<'a> Destination<'a> {
    /// `-` is standard output. Call this before reading, so that a slip costs no time.
    pub(super) fn new(path: &'a Path, recordings: &[&Path]) -> Result<Self> {
        let stdout = (path == "-").then(|| io::stdout().as_fd().try_clone_to_owned().map(File::from)).transpose()?;
        let existing = stdout.as_ref().map_or_else(|| fs::metadata(path), File::metadata).ok();
        if existing.as_ref().is_some_and(|output| recordings.iter().any(|input| is_part_of(output, input))) {
            return Err(Error::usage(format_args!("-o {} is the recording itself. Name another file", path.display())));
        }
        if existing.as_ref().is_some_and(Metadata::is_dir) {
            return Err(Error::file(path, "it is a directory. Give -o the name of a file"));
        }
        if let Some(folder) = path.parent().filter(|folder| *folder != "" && !folder.is_dir()) {
            return Err(Error::file(path, format_args!("there is no directory {}", folder.display())));
        }
        Ok(Self { path, stdout, existing })
    }

    pub(super) fn is_terminal(&self) -> bool {
        self.stdout.as_ref().is_some_and(File::is_terminal)
    }

    pub(super) fn error(&self, error: io::Error) -> Error {
        if error.kind() == io::ErrorKind::BrokenPipe { error.into() } else { Error::file(self.path, error) }
    }

    /// `write` gets the file, and whether it is a stream that can't seek. A new file gets `mode`, less the umask.
    pub(super) fn write<T>(&self, mode: u32, write: impl FnOnce(&File, bool) -> Result<T>) -> Result<T> {
        let failed = |error| self.error(error);
        if let Some(stdout) = &self.stdout {
            return write(stdout, true);
        }
        // Renaming would replace a FIFO or a device.
        if self.existing.as_ref().is_some_and(|output| !output.is_file()) {
            return write(&File::create(self.path).map_err(failed)?, true);
        }
        let path = fs::canonicalize(self.path).or_else(|_| std::path::absolute(self.path)).map_err(failed)?;
        let folder = path.parent().unwrap_or(&path);
        // The long work goes to a file without a name, of which not even a signal leaves anything.
        let mut unnamed = tempfile::tempfile_in(folder).map_err(|error| failed(error.kind().into()))?;
        let result = write(&unnamed, false)?;
        let mut draft = tempfile::Builder::new()
            .prefix(".fpwalk-")
            .permissions(Permissions::from_mode(mode))
            .tempfile_in(folder)
            .map_err(|error| failed(error.kind().into()))?;
        unnamed.rewind().and_then(|()| io::copy(&mut unnamed, draft.as_file_mut())).map_err(failed)?;
        draft.persist(&path).map_err(|error| failed(error.error))?;
        Ok(result)
    }

    /// Writes a view of a recording, and says where it went.
    pub(super) fn write_view(&self, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result {
        self.write(0o666, |file, _| {
            let mut out = BufWriter::with_capacity(1 << 16, file);
            write(&mut out).and_then(|()| out.flush()).map_err(|error| self.error(error))
        })?;
        if self.stdout.is_none() {
            super::remark(format_args!("wrote {}", self.path.display()));
        }
        Ok(())
    }
}

/// Whether `output` is the recording at `input` or one of its files, under any name.
fn is_part_of(output: &Metadata, input: &Path) -> bool {
    let input = if input == "-" { Path::new("/dev/stdin") } else { input };
    let inside = fs::read_dir(input).into_iter().flatten().flatten().map(|entry| entry.path());
    let mut files = inside.chain([input.into()]).filter_map(|path| fs::metadata(path).ok());
    output.is_file() && files.any(|file| (file.dev(), file.ino()) == (output.dev(), output.ino()))
}
