//! The account of one search: what was taken, why it is believed, and what was passed over.

use std::fmt;

use crate::elf::BuildId;

/// Why a file is taken for the recorded one, weakest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Trust {
    /// It is where the user said, and the recording has nothing to check it against.
    Unverified,
    /// It is on the machine that made the recording, and is unchanged since.
    SameMachine,
    /// Its code has the fingerprint that the recording gives.
    Fingerprint,
    BuildId,
    /// It came inside the recording.
    Embedded,
}

impl Trust {
    pub(crate) fn describe(self) -> &'static str {
        match self {
            Self::Unverified => "unverified",
            Self::SameMachine => "same machine",
            Self::Fingerprint => "code matches",
            Self::BuildId => "build id matches",
            Self::Embedded => "in the recording",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Fault {
    /// Another build than the recorded one.
    Rebuilt {
        found: Option<BuildId>,
    },
    /// Another build, as its code shows.
    OtherCode,
    Machine {
        found: String,
        recorded: String,
    },
    /// The host's file, with nothing to prove that it is the recorded one.
    Unproven,
    /// A separate debug file, without the program that it describes.
    NoCode,
    /// Another file took its path while it was recorded, and the recording describes only that one.
    Replaced,
    Unusable(String),
}

impl fmt::Display for Fault {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Rebuilt { found: Some(found) } => write!(out, "it is another build (build id {found})"),
            Self::Rebuilt { found: None } => write!(out, "it is another build (no build id)"),
            Self::OtherCode => write!(out, "it is another build (its code differs)"),
            Self::Machine { found, recorded } => write!(out, "it is for {found}, but the recording is from {recorded}"),
            Self::Unproven => write!(out, "nothing proves that this machine's file is the recorded one"),
            Self::NoCode => write!(out, "it is a debug file, which serves only together with its program"),
            Self::Replaced => write!(out, "it took the place of the mapped file during the recording"),
            Self::Unusable(reason) => out.write_str(reason),
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Rejection {
    pub(crate) path: String,
    pub(crate) fault: Fault,
    /// False for the host's own files, which are expected to differ from a board's.
    pub(crate) was_offered: bool,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Search {
    /// The file in use.
    pub(crate) found: Option<(String, Trust)>,
    /// The separate debug file in use.
    pub(crate) debug: Option<String>,
    /// The files that its DWARF refers to and that were not found: `.dwo` files, and that of `dwz`.
    pub(crate) missing_debug_files: Vec<String>,
    pub(crate) rejected: Vec<Rejection>,
    /// The main path tried in each root, cache or bundle.
    pub(crate) searched: Vec<String>,
}

impl Search {
    /// Whether the file is in use, or the user will be told why not.
    pub(super) fn mentions(&self, path: &str) -> bool {
        let used = self.found.iter().map(|(path, _)| path).chain(&self.debug);
        used.chain(self.rejected.iter().map(|rejection| &rejection.path)).any(|known| known == path)
    }

    pub(crate) fn reject(&mut self, path: String, fault: Fault, was_offered: bool) {
        // One file often has several paths, through `/lib` and `/usr/lib` or through both indexes of a cache.
        if !self.rejected.iter().any(|known| known.fault == fault && known.was_offered == was_offered) {
            self.rejected.push(Rejection { path, fault, was_offered });
        }
    }
}
