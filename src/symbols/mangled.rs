//! Names that are still to be read and demangled. Both are slow, so they are left to the thread that shows the name.

use std::sync::Arc;

use super::demangle::{readable, signature};
use super::objects::Named;
use crate::elf::Image;
use crate::text::printable;

pub(crate) struct Mangled {
    spelling: Spelling,
    is_plt: bool,
}

enum Spelling {
    Copied(Box<[u8]>),
    InImage(Arc<Image>, u64),
}

impl Mangled {
    pub(crate) fn of(named: Named<'_>) -> Self {
        let in_image = named.source.map(|(image, address)| Spelling::InImage(image.clone(), address));
        Self { spelling: in_image.unwrap_or_else(|| Spelling::Copied(named.name.into())), is_plt: named.is_plt }
    }

    pub(crate) fn plain(name: &str) -> Self {
        Self { spelling: Spelling::Copied(name.as_bytes().into()), is_plt: false }
    }

    fn bytes(&self) -> Option<&[u8]> {
        match &self.spelling {
            Spelling::Copied(name) => Some(name),
            Spelling::InImage(image, address) => image.name_at(*address),
        }
    }

    fn finish(&self, name: &str) -> String {
        printable(name) + if self.is_plt { "@plt" } else { "" }
    }

    /// Demangled, and safe to print. The name is unknown only if its file has been truncated since.
    pub(crate) fn readable(&self) -> String {
        self.bytes().map_or_else(|| "[unknown]".into(), |name| self.finish(&readable(name)))
    }

    /// The same with the parameters, which tell overloads apart. Only C++ names have them.
    pub(crate) fn signature(&self) -> Option<String> {
        Some(self.finish(&signature(self.bytes()?)?))
    }
}
