//! Why a recording can't be read, or not all of it.

use std::{fmt, io};

/// The message leaves out the file's name, which the caller puts in front.
#[derive(Debug)]
pub(crate) struct Error(pub(crate) String);

pub(crate) type Result<T> = std::result::Result<T, Error>;

impl Error {
    pub(super) fn header(offset: u64, fault: impl fmt::Display) -> Self {
        Self(format!("the header is damaged at byte {offset}: {fault}. Copy the file again, or record again"))
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        Self(error.to_string())
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Error {}

/// A fault that costs only part of a recording.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Damage {
    pub(crate) offset: u64,
    /// A sentence that says where it is and what it costs.
    pub(crate) text: String,
}
