//! Inlined functions and source lines, from DWARF.

use std::sync::Arc;

use gimli::{EndianSlice, RunTimeEndian, SectionId};

use super::demangle::{readable, text};
use crate::ByteOrder;
use crate::elf::Image;

/// Real code is inlined a few dozen levels deep at most.
const MAX_DEPTH: usize = 512;

/// One level of the source at an address.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct SourceFrame {
    /// The function, if it was inlined. The last level is the one that the symbol names.
    pub(crate) inlined: Option<Arc<str>>,
    /// The file and line: of the instruction in the first level, and of the inlined call in the others.
    pub(crate) line: Option<(Arc<str>, u32)>,
}

type Reader<'a> = EndianSlice<'a, RunTimeEndian>;
type Context<'a> = addr2line::Context<Reader<'a>>;

/// An image, and the file into which `dwz` has moved what it shares with others.
type Files = (Arc<Image>, Option<Image>);

self_cell::self_cell! {
    pub(super) struct DebugInfo {
        owner: Files,
        #[not_covariant]
        dependent: Context,
    }
}

fn section(image: &Image, id: SectionId) -> gimli::Result<Reader<'_>> {
    let endian = if image.file().order() == ByteOrder::Big { RunTimeEndian::Big } else { RunTimeEndian::Little };
    // These are large, often compressed, and of no use here.
    let is_needed =
        !matches!(id, SectionId::DebugLoc | SectionId::DebugLocLists | SectionId::DebugMacro | SectionId::DebugTypes);
    let region = if is_needed { image.section(id.name()) } else { None };
    Ok(EndianSlice::new(region.unwrap_or_default().bytes, endian))
}

impl DebugInfo {
    pub(super) fn load(image: Arc<Image>, shared: Option<Image>) -> Option<Self> {
        // The addresses in a kernel module's DWARF are not relocated yet.
        if image.file().is_relocatable() || image.section(".debug_info").is_none() {
            return None;
        }
        let loaded = Self::try_new((image, shared), |(image, shared)| {
            let mut dwarf = gimli::Dwarf::load(|id| section(image, id))?;
            if let Some(shared) = shared {
                dwarf.load_sup(|id| section(shared, id))?;
            }
            Context::from_dwarf(dwarf)
        });
        loaded.ok()
    }

    /// Innermost first. Empty if the address is not described.
    pub(super) fn at(&self, offset: u64) -> Vec<SourceFrame> {
        self.with_dependent(|(image, _), context| frames(context, image.address_of_offset(offset)?)).unwrap_or_default()
    }
}

fn frames(context: &Context<'_>, address: u64) -> Option<Vec<SourceFrame>> {
    let mut levels = context.find_frames(address).skip_all_loads().ok()?;
    let (mut frames, mut outermost) = (Vec::new(), None);
    while let Some(level) = levels.next().ok()? {
        if frames.len() == MAX_DEPTH {
            return None;
        }
        let name = level.function.map_or("[unknown]".into(), |function| readable(function.name.slice()).into());
        let line =
            level.location.and_then(|at| Some((text(at.file?.as_bytes()).into(), at.line.filter(|&line| line != 0)?)));
        frames.push(SourceFrame { inlined: Some(name), line });
        outermost = level.dw_die_offset;
    }
    frames.last_mut()?.inlined = None;
    (!outermost.is_some_and(|entry| is_discarded(context, address, entry).unwrap_or(false))).then_some(frames)
}

/// A linker leaves the description of a function that it dropped at address 0, where it may overlap real code.
fn is_discarded(context: &Context<'_>, address: u64, function: gimli::UnitOffset) -> Option<bool> {
    let unit = context.find_dwarf_and_unit(address).skip_all_loads()?;
    let start = unit.entry(function).ok()?.attr_value(gimli::DW_AT_low_pc).ok()??;
    Some(unit.attr_address(start).ok()?? == 0)
}
