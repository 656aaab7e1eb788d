//! A program as it is mapped: its file, its separate debug file, and indexes that are built on first use.

use std::io;
use std::path::Path;
use std::sync::OnceLock;

use object::elf;

use super::dynamic::{Binding, Dynamic, Import};
use super::file::{RawSymbol, Segment};
use super::go::{GoFunction, Pclntab};
use super::plt::{Plt, Stub};
use super::symbols::Table;
use super::{BuildId, Bytes, File, Richness, Symbol, exports, plt};
use crate::abi::Region;
use crate::descriptor::{Code, Target};
use crate::eh_frame_hdr::FrameIndex;

pub(crate) struct Image {
    file: File,
    debug: Option<File>,
    /// For kernel code, whose offsets are run-time addresses: how far it was moved from its ELF addresses.
    slide: Option<u64>,
    dynamic: OnceLock<Option<Dynamic>>,
    imports: OnceLock<Vec<Import>>,
    plts: OnceLock<Vec<Plt>>,
    pclntab: OnceLock<Option<Pclntab>>,
    symbols: OnceLock<Table>,
    /// By [`Unwind`]. Every new row asks for these, so they are searched for once.
    unwind_sections: [OnceLock<Option<Position>>; 4],
}

/// The sections that hold unwind tables.
#[derive(Clone, Copy)]
pub(crate) enum Unwind {
    EhFrameHdr,
    EhFrame,
    DebugFrame,
    /// Such as `.ARM.exidx`.
    OfArchitecture,
}

/// Where a section's bytes are.
#[derive(Clone, Copy)]
enum Position {
    /// The indexes of a file in [`Image::files`], and of a section in that.
    Section(usize, usize),
    /// The file has no such section header, but a program header for the same bytes.
    Segment(Segment),
}

impl Image {
    pub(crate) fn new(file: File, debug: Option<File>) -> Self {
        let (dynamic, imports, plts, pclntab, symbols, unwind_sections) = Default::default();
        Self { file, debug, slide: None, dynamic, imports, plts, pclntab, symbols, unwind_sections }
    }

    pub(crate) fn parse(bytes: impl Into<Bytes>) -> io::Result<Self> {
        Ok(Self::new(File::parse(bytes.into())?, None))
    }

    pub(crate) fn open(path: &Path) -> io::Result<Self> {
        Self::parse(Bytes::map(path)?)
    }

    /// Makes offsets mean run-time addresses, `slide` above the ELF addresses.
    pub(crate) fn slid_by(self, slide: u64) -> Self {
        Self { slide: Some(slide), ..self }
    }

    pub(crate) fn file(&self) -> &File {
        &self.file
    }

    pub(crate) fn target(&self) -> Option<Target> {
        self.file.target()
    }

    /// The entry point, with its Thumb or microMIPS bit.
    pub(crate) fn entry(&self) -> u64 {
        self.file.entry
    }

    pub(crate) fn build_id(&self) -> Option<BuildId> {
        self.file.build_id()
    }

    pub(crate) fn richness(&self) -> Richness {
        self.files().map(File::richness).fold(Richness::Bare, Richness::max)
    }

    fn files(&self) -> impl Iterator<Item = &File> {
        [&self.file].into_iter().chain(&self.debug)
    }

    /// Where its files lie on this machine. A member of an archive has no path.
    pub(crate) fn paths(&self) -> impl Iterator<Item = &Path> {
        self.files().filter_map(|file| file.bytes.path())
    }

    /// The name and id of the file that holds the debug info that `dwz` has taken out.
    pub(crate) fn shared_debug_link(&self) -> Option<(&[u8], BuildId)> {
        self.files().find_map(File::shared_debug_link)
    }

    pub(crate) fn address_of_offset(&self, offset: u64) -> Option<u64> {
        if let Some(slide) = self.slide {
            return Some(offset.wrapping_sub(slide));
        }
        let holds = |segment: &&Segment| offset.checked_sub(segment.offset).is_some_and(|skip| skip < segment.size);
        let segment = self.file.loads().filter(holds).max_by_key(|segment| segment.executable)?;
        segment.address.checked_add(offset - segment.offset)
    }

    pub(crate) fn offset_of_address(&self, address: u64) -> Option<u64> {
        if let Some(slide) = self.slide {
            return Some(address.wrapping_add(slide));
        }
        let segment = self.file.load_at(address)?;
        segment.offset.checked_add(address - segment.address)
    }

    fn region(&self, segment: &Segment) -> Option<Region<'_>> {
        Some(Region::new(segment.address, self.file.slice(segment.offset, segment.size)?))
    }

    /// The whole executable segment that holds `address`.
    pub(crate) fn code_at(&self, address: u64) -> Option<Region<'_>> {
        self.region(self.file.load_at(address).filter(|segment| segment.executable)?)
    }

    /// The whole loaded segment that holds `address`.
    pub(crate) fn data_at(&self, address: u64) -> Option<Region<'_>> {
        self.region(self.file.load_at(address)?)
    }

    /// The address ranges that hold instructions: the code sections or, without any, the executable segments.
    pub(crate) fn code_ranges(&self) -> Vec<std::ops::Range<u64>> {
        if self.file.sections.is_empty() {
            let code = self.file.loads().filter(|segment| segment.executable);
            return code.map(|segment| segment.address..segment.address.saturating_add(segment.size)).collect();
        }
        self.file.sections.iter().filter(|section| section.is_code()).map(|section| section.addresses()).collect()
    }

    /// A section of the file or else of its debug file, decompressed.
    pub(crate) fn section(&self, name: &str) -> Option<Region<'_>> {
        self.contents(self.find_section(name)?)
    }

    pub(crate) fn unwind_section(&self, which: Unwind) -> Option<Region<'_>> {
        let find = || {
            let (name, segment) = match which {
                Unwind::EhFrameHdr => (".eh_frame_hdr", elf::PT_GNU_EH_FRAME),
                Unwind::EhFrame => return self.find_section(".eh_frame"),
                Unwind::DebugFrame => return self.find_section(".debug_frame"),
                Unwind::OfArchitecture => self.target()?.arch.linking.table_segment?,
            };
            self.find_section(name).or_else(|| self.file.segment(segment).copied().map(Position::Segment))
        };
        self.contents((*self.unwind_sections[which as usize].get_or_init(find))?)
    }

    pub(crate) fn frame_index(&self) -> Option<FrameIndex<'_>> {
        FrameIndex::parse(self.file.order, self.unwind_section(Unwind::EhFrameHdr)?)
    }

    fn find_section(&self, name: &str) -> Option<Position> {
        let compressed_name = name.strip_prefix(".debug_").map(|rest| format!(".zdebug_{rest}"));
        self.files().enumerate().find_map(|(number, file)| {
            let index = file.section_index(name).or_else(|| file.section_index(compressed_name.as_ref()?))?;
            file.contents(&file.sections[index]).map(|_| Position::Section(number, index))
        })
    }

    fn contents(&self, position: Position) -> Option<Region<'_>> {
        match position {
            Position::Section(file, index) => {
                let file = self.files().nth(file)?;
                Some(Region::new(file.sections[index].address, file.contents(&file.sections[index])?))
            }
            Position::Segment(segment) => self.region(&segment),
        }
    }

    /// A section that was needed and could not be decompressed.
    pub(crate) fn refused_section(&self) -> Option<String> {
        self.files().flat_map(File::refused_sections).next().map(|name| name.escape_ascii().to_string())
    }

    fn dynamic(&self) -> Option<&Dynamic> {
        self.dynamic.get_or_init(|| Dynamic::parse(&self.file)).as_ref()
    }

    fn imports(&self) -> &[Import] {
        self.imports.get_or_init(|| self.dynamic().map(|dynamic| dynamic.imports(&self.file)).unwrap_or_default())
    }

    fn pclntab(&self) -> Option<&Pclntab> {
        self.pclntab.get_or_init(|| Pclntab::find(&self.file, self.dynamic())).as_ref()
    }

    /// The Go function that covers `address`, from the table that even a stripped Go program has.
    pub(crate) fn go_function(&self, address: u64) -> Option<GoFunction<'_>> {
        self.pclntab()?.function_at(&self.file, address)
    }

    /// Whether a file was cut short after it was opened, so that some of it has read as zeros.
    pub(crate) fn was_truncated(&self) -> bool {
        self.files().any(|file| file.bytes.was_truncated())
    }

    /// Whether a file was truncated or written after it was opened.
    pub(crate) fn has_changed(&self) -> bool {
        self.files().any(|file| file.bytes.has_changed())
    }

    fn table(&self) -> &Table {
        self.symbols.get_or_init(|| {
            let needs_mini = self.richness() < Richness::Symbols;
            let mini = needs_mini.then(|| self.file.mini_debug_info()).flatten();
            let sources: Vec<_> = self.files().chain(&mini).collect();
            let pclntab = self.pclntab().filter(|_| sources.iter().all(|file| file.symbol_section().is_none()));
            let table = Table::new(&self.file, &sources, self.dynamic(), pclntab);
            // The symbols were read from end to end, and won't be again.
            self.release();
            table
        })
    }

    /// Takes the files out of resident memory, until they are read again.
    pub(crate) fn release(&self) {
        self.files().for_each(|file| file.bytes.release(0..file.bytes.len()));
    }

    /// The function or PLT stub that covers `address`.
    pub(crate) fn symbol_at(&self, address: u64) -> Option<Symbol<'_>> {
        let plts = self.plts.get_or_init(|| plt::locate(&self.file, || self.imports()));
        let listed = self.table().at(address);
        let plt = plts.iter().find(|plt| plt.addresses.contains(&address) && !(plt.is_guessed && listed.is_some()));
        plt.and_then(|plt| self.stub_in(plt, address)).or(listed)
    }

    fn stub_in(&self, plt: &Plt, address: u64) -> Option<Symbol<'_>> {
        let dynamic = self.dynamic()?;
        let Stub { addresses, binding } = plt.stub_at(&self.file, dynamic, self.imports(), address)?;
        let name = match binding {
            Binding::Name(name) => dynamic.string(&self.file, name),
            Binding::Resolver(resolver) => self.table().ifunc_name(resolver)?,
        };
        let (start, size) = (addresses.start, addresses.end - addresses.start);
        Some(Symbol { start, size, name, mode: 0, is_plt: true, is_label: false, is_cold_part: false })
    }

    /// The name of that function, for those who read a great many.
    pub(crate) fn name_at(&self, address: u64) -> Option<&[u8]> {
        self.table().limit_resident_names();
        self.symbol_at(address).map(|symbol| symbol.name).filter(|name| name.first().is_some_and(|&byte| byte != 0))
    }

    /// The last function that starts at or before `address`, whether or not it reaches that far.
    pub(crate) fn symbol_before(&self, address: u64) -> Option<Symbol<'_>> {
        self.table().before(address)
    }

    /// Sorted by address, one name for each. Stubs that no symbol table lists are left out.
    pub(crate) fn symbols(&self) -> impl ExactSizeIterator<Item = Symbol<'_>> {
        self.table().iter()
    }

    /// The value of any entry of `.symtab`, function or not.
    pub(crate) fn symbol_value(&self, name: &[u8]) -> Option<u64> {
        self.files().find_map(|file| {
            let strings = file.bytes.get(file.symbol_strings()?)?;
            let mut value = None;
            file.each_symbol(&mut |symbol: RawSymbol| {
                let rest = strings.get(symbol.name as usize..).and_then(|text| text.strip_prefix(name));
                if rest.is_some_and(|rest| rest.first() == Some(&0)) && symbol.section != elf::SHN_UNDEF {
                    value = Some(symbol.value);
                }
            });
            value
        })
    }

    /// Whether the dynamic symbol table defines a function or ifunc of this name.
    pub(crate) fn defines(&self, name: &[u8]) -> bool {
        self.exported(name).next().is_some()
    }

    /// The start of an exported function. An ifunc has none, nor has a name whose versions differ in their code.
    pub(crate) fn export(&self, name: &[u8]) -> Option<u64> {
        self.exported(name).reduce(|first, other| first.filter(|_| first == other))?
    }

    /// The start of each version of a name.
    fn exported(&self, name: &[u8]) -> impl Iterator<Item = Option<u64>> {
        let mode_bit = self.target().map_or(0, |target| target.arch.mode_mask);
        let versions = self.dynamic().into_iter().flat_map(|dynamic| exports::definitions(&self.file, dynamic, name));
        versions.map(move |symbol| (symbol.kind == elf::STT_FUNC).then_some(symbol.value & !mode_bit))
    }

    /// The function in the slot at `offset` in the first GOT, whether the loader or the linker put it there.
    pub(crate) fn name_in_got(&self, offset: i32) -> Option<&[u8]> {
        let declared = self.dynamic().and_then(|dynamic| dynamic.value(elf::DT_PLTGOT));
        let start = declared.or_else(|| Some(self.file.section(".got")?.addresses().start))?;
        let slot = start.checked_add_signed(offset.into())?;
        self.import_at(slot).or_else(|| Some(self.symbol_at(self.file.word(self.file.bytes_from(slot)?, 0)?)?.name))
    }

    /// The GOT slot through which the PLT stub at `address` jumps.
    pub(crate) fn got_slot(&self, code: &Code<'_>, address: u64) -> Option<u64> {
        match self.dynamic() {
            Some(dynamic) => plt::got_slot(code, dynamic, address),
            None => code.target.got_slot(code.region, address),
        }
    }

    /// The name that a GOT slot is bound to.
    pub(crate) fn import_at(&self, got_slot: u64) -> Option<&[u8]> {
        let imports = self.imports();
        match imports[imports.binary_search_by_key(&got_slot, |import| import.slot).ok()?].binding {
            Binding::Name(name) => Some(self.dynamic()?.string(&self.file, name)),
            Binding::Resolver(_) => None,
        }
    }
}
