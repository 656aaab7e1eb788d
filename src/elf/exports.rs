//! The functions of a dynamic symbol table, by name.

use std::hash::BuildHasher;

use object::elf;
use rustc_hash::FxBuildHasher;

use super::dynamic::Dynamic;
use super::file::{File, RawSymbol};

/// Names can share their bytes, so a small file could list a great many long ones.
const MAX_NAME_BYTES: usize = 256 << 20;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Export {
    hash: u64,
    name: u32,
    /// `None` for an ifunc.
    start: Option<u64>,
}

/// Sorted by hash. The names stay in the file.
#[derive(Default)]
pub(super) struct Exports(Vec<Export>);

impl Exports {
    pub(super) fn new(file: &File, dynamic: &Dynamic) -> Self {
        let mode_bit = file.target().map_or(0, |target| target.arch.mode_mask);
        let is_function = |symbol: &RawSymbol| matches!(symbol.kind, elf::STT_FUNC | elf::STT_GNU_IFUNC);
        let (mut exports, mut name_bytes) = (Vec::new(), 0);
        for symbol in dynamic.symbols(file).filter(|it| it.section != elf::SHN_UNDEF && is_function(it)) {
            let name = dynamic.string(file, symbol.name);
            name_bytes += name.len();
            if name_bytes > MAX_NAME_BYTES {
                return Self::default();
            }
            let start = (symbol.kind == elf::STT_FUNC).then_some(symbol.value & !mode_bit);
            exports.push(Export { hash: FxBuildHasher.hash_one(name), name: symbol.name, start });
        }
        exports.sort_unstable();
        exports.dedup();
        Self(exports)
    }

    /// The start of each version of `name`.
    pub(super) fn starts(&self, file: &File, dynamic: &Dynamic, name: &[u8]) -> impl Iterator<Item = Option<u64>> {
        let hash = FxBuildHasher.hash_one(name);
        let from_hash = self.0[self.0.partition_point(|export| export.hash < hash)..].iter();
        let alike = from_hash.take_while(move |export| export.hash == hash);
        alike.filter(move |export| dynamic.string(file, export.name) == name).map(|export| export.start)
    }
}
