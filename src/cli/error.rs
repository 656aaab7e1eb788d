//! How a subcommand fails.

use std::fmt::Display;
use std::io;
use std::path::Path;
use std::process::ExitCode;

pub(crate) type Result<T = ()> = std::result::Result<T, Error>;

/// `?` turns any `std::error::Error` into this. Messages name the cause and the remedy.
#[derive(Debug)]
pub(crate) enum Error {
    /// Exit status 1.
    Failed(String),
    /// Exit status 2.
    Usage(String),
    /// Ends with this status and no further word.
    Status(u8),
}

impl Error {
    pub(crate) fn failed(message: impl Display) -> Self {
        Self::Failed(message.to_string())
    }

    pub(crate) fn usage(message: impl Display) -> Self {
        Self::Usage(message.to_string())
    }

    pub(crate) fn file(path: &Path, cause: impl Display) -> Self {
        Self::Failed(format!("{}: {cause}", path.display()))
    }

    pub(super) fn report(self) -> ExitCode {
        let (message, status) = match self {
            Self::Failed(message) => (message, 1),
            Self::Usage(message) => (message, 2),
            Self::Status(status) => return status.into(),
        };
        super::remark(format_args!("error: {message}"));
        status.into()
    }
}

impl<E: std::error::Error + 'static> From<E> for Error {
    fn from(error: E) -> Self {
        match (&error as &dyn std::error::Error).downcast_ref::<io::Error>() {
            // The reader of our output has seen enough.
            Some(error) if error.kind() == io::ErrorKind::BrokenPipe => Self::Status(0),
            _ => Self::failed(error),
        }
    }
}
