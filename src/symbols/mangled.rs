//! Names that are still to be read and demangled. Both are slow, so they are left to the thread that shows the name.

use std::sync::Arc;

use super::demangle::readable;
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

    /// Demangled, and safe to print.
    pub(crate) fn readable(&self) -> String {
        let name = match &self.spelling {
            Spelling::Copied(name) => name,
            Spelling::InImage(image, address) => image.name_at(*address).unwrap_or_default(),
        };
        printable(&*readable(name)) + if self.is_plt { "@plt" } else { "" }
    }
}
