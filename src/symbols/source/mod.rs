//! Inlined functions and source lines, from DWARF.

mod scope;
mod split;

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::sync::Arc;

use gimli::{EndianSlice, RunTimeEndian, SectionId};

use self::scope::Scopes;
use self::split::SplitFiles;
use super::SourceFrame;
use super::demangle::{readable, signature, text};
use crate::elf::Image;
use crate::store::Store;

/// Real code is inlined a few dozen levels deep at most.
const MAX_DEPTH: usize = 512;

type Reader<'a> = EndianSlice<'a, RunTimeEndian>;
type Context<'a> = addr2line::Context<Reader<'a>>;

/// The file with the DWARF, and the file into which `dwz` has moved what it shares with others.
type Files = (Arc<Image>, Option<Image>);

struct Parsed<'a> {
    context: Context<'a>,
    scopes: Scopes<'a>,
}

self_cell::self_cell! {
    struct Dwarf {
        owner: Files,
        #[not_covariant]
        dependent: Parsed,
    }
}

pub(super) struct DebugInfo {
    dwarf: Dwarf,
    /// The program's path on the board.
    path: Arc<[u8]>,
    split: SplitFiles,
    /// The files that the DWARF refers to and that were not found.
    missing: RefCell<BTreeSet<String>>,
}

/// `name` is that of the section in this kind of file. A missing section is empty.
fn section<'a>(image: &'a Image, id: SectionId, name: Option<&str>) -> gimli::Result<Reader<'a>> {
    // These are large, often compressed, and of no use here.
    let is_needed =
        !matches!(id, SectionId::DebugLoc | SectionId::DebugLocLists | SectionId::DebugMacro | SectionId::DebugTypes);
    let region = name.filter(|_| is_needed).and_then(|name| image.section(name));
    Ok(reader(image, region.unwrap_or_default().bytes))
}

fn reader<'a>(image: &Image, bytes: &'a [u8]) -> Reader<'a> {
    let endian = if image.file().order().is_big() { RunTimeEndian::Big } else { RunTimeEndian::Little };
    EndianSlice::new(bytes, endian)
}

impl DebugInfo {
    pub(super) fn load(path: Arc<[u8]>, program: &Arc<Image>, store: &Store) -> Option<Self> {
        // The addresses in a kernel module's DWARF are not relocated yet.
        if program.file().is_relocatable() {
            return None;
        }
        let own = program.section(".debug_info").map(|_| program.clone());
        let image = own.or_else(|| store.dwarf_file(&path, program).map(Arc::new))?;
        let shared = store.shared_debug_file(&path, &image);
        let missing = RefCell::new(shared.as_ref().err().cloned().into_iter().collect());
        let dwarf = Dwarf::try_new((image, shared.ok().flatten()), |(image, shared)| {
            let mut dwarf = gimli::Dwarf::load(|id| section(image, id, Some(id.name())))?;
            if let Some(shared) = shared {
                dwarf.load_sup(|id| section(shared, id, Some(id.name())))?;
            }
            Context::from_dwarf(dwarf).map(|context| Parsed { context, scopes: Scopes::default() })
        });
        Some(Self { dwarf: dwarf.ok()?, path, split: SplitFiles::default(), missing })
    }

    /// Innermost first. Empty if the address is not described.
    pub(super) fn at(&self, address: u64, store: &Store) -> Vec<SourceFrame> {
        let frames = self.dwarf.with_dependent(|(image, _), parsed| {
            let unit = split::finish(parsed.context.find_dwarf_and_unit(address), |wanted| {
                let found = self.split.find(wanted, &self.path, image, store);
                found.map_err(|name| self.missing.borrow_mut().insert(name)).ok()
            });
            parsed.frames(unit, address)
        });
        frames.unwrap_or_default()
    }

    pub(super) fn missing_files(&self) -> Vec<String> {
        self.missing.borrow().iter().cloned().collect()
    }
}

impl<'a> Parsed<'a> {
    fn frames(&self, unit: Option<gimli::UnitRef<'_, Reader<'a>>>, address: u64) -> Option<Vec<SourceFrame>> {
        let mut levels = self.context.find_frames(address).skip_all_loads().ok()?;
        let levels = Vec::from_iter(std::iter::from_fn(|| levels.next().ok()?).take(MAX_DEPTH + 1));
        let (outermost, inlined) = levels.split_last().filter(|_| levels.len() <= MAX_DEPTH)?;
        if unit.zip(outermost.dw_die_offset).and_then(|(unit, entry)| is_discarded(unit, entry)) == Some(true) {
            return None;
        }
        let line = |level: &addr2line::Frame<Reader>| {
            let at = level.location.as_ref()?;
            Some((text(at.file?.as_bytes()).into(), at.line.filter(|&line| line != 0)?))
        };
        let mut frames = Vec::new();
        // A level whose name is in a missing file is left out, and the next takes its line.
        let mut inner_line = None;
        for level in inlined {
            let line = inner_line.take().or_else(|| line(level));
            let Some(name) = level.function.as_ref().map(|function| function.name.slice()) else {
                inner_line = line;
                continue;
            };
            // Compilers give no linkage name to what is local to a file, so its scope is in the entries around it.
            let scoped = || self.scopes.names(unit?, level.dw_die_offset?);
            let scoped = if name.starts_with(b"_Z") || name.starts_with(b"_R") { None } else { scoped() };
            let (name, signature) = scoped.unwrap_or_else(|| (readable(name).into(), signature(name).map(Arc::from)));
            frames.push(SourceFrame { inlined: Some(name), signature, line });
        }
        frames.push(SourceFrame { inlined: None, signature: None, line: inner_line.or_else(|| line(outermost)) });
        Some(frames)
    }
}

/// A linker leaves the description of a function that it dropped at address 0, where it may overlap real code.
fn is_discarded(unit: gimli::UnitRef<Reader>, function: gimli::UnitOffset) -> Option<bool> {
    let start = unit.entry(function).ok()?.attr_value(gimli::DW_AT_low_pc).ok()??;
    Some(unit.attr_address(start).ok()?? == 0)
}
