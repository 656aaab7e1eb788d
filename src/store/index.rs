//! The ELF files of a tree by what they hold, for those that lie under any name anywhere in a build tree.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use crate::elf::{BuildId, CodeLayout, File};

/// Most of a build tree has these endings, and opening a file costs more than all else.
const OTHER_ENDINGS: [&str; 32] = [
    "S", "a", "am", "c", "cc", "cmake", "cmd", "cpp", "d", "dts", "dtsi", "go", "gz", "h", "hpp", "html", "in", "json",
    "lo", "m4", "md", "mo", "o", "patch", "png", "po", "py", "pyc", "rs", "rst", "txt", "yaml",
];

pub(super) fn may_be_program(path: &Path) -> bool {
    path.extension().and_then(OsStr::to_str).is_none_or(|ending| !OTHER_ENDINGS.contains(&ending))
}

/// What is looked for. A file needs to fit only one of these, and is checked afterwards.
#[derive(Clone, Copy, Default)]
pub(super) struct Query<'a> {
    pub(super) build_id: Option<BuildId>,
    pub(super) layout: Option<CodeLayout>,
    pub(super) name: Option<&'a OsStr>,
}

pub(super) struct Entry {
    /// From the root of the tree.
    pub(super) path: PathBuf,
    build_id: Option<BuildId>,
    layout: Option<CodeLayout>,
}

impl Entry {
    pub(super) fn new(path: PathBuf, file: &File) -> Self {
        Self { path, build_id: file.build_id(), layout: file.code_layout().filter(|_| file.has_code()) }
    }

    pub(super) fn fits(&self, query: Query) -> bool {
        query.build_id.is_some() && query.build_id == self.build_id
            || query.layout.is_some() && query.layout == self.layout
            || query.name.is_some() && query.name == self.path.file_name()
    }
}
