//! One ELF file's headers, in a form that is the same for both classes and byte orders.

use std::io;
use std::ops::Range;
use std::sync::OnceLock;

use object::read::elf::{CompressionHeader, FileHeader, ProgramHeader, SectionHeader, Sym};
use object::{Endian, elf};

use super::bytes::Compression;
use super::{BuildId, Bytes};
use crate::abi::ByteOrder;
use crate::config::IS_MICRO;
use crate::descriptor::Target;

/// A file of another byte order is refused as its header is parsed.
#[cfg(all(feature = "recorder", not(feature = "cli")))]
pub(crate) type Endianness = object::NativeEndian;
#[cfg(not(all(feature = "recorder", not(feature = "cli"))))]
pub(crate) type Endianness = object::Endianness;

pub(super) type Header32 = elf::FileHeader32<Endianness>;
type Header64 = elf::FileHeader64<Endianness>;

/// A linked file has a few dozen sections and a dozen segments; look-ups go through them one by one.
pub(super) const MAX_SEGMENTS: usize = 1024;
const MAX_SECTIONS: usize = 1 << 17;

pub(crate) struct File {
    pub(super) bytes: Bytes,
    pub(super) is_64: bool,
    pub(super) order: ByteOrder,
    pub(super) entry: u64,
    /// The offset at which the program headers end.
    pub(super) headers_end: u64,
    pub(super) segments: Vec<Segment>,
    pub(super) sections: Vec<Section>,
    machine: u16,
    target: Option<Target>,
    kind: u16,
    section_names: Range<u64>,
    build_id: Option<BuildId>,
}

#[derive(Clone, Copy)]
pub(super) struct Segment {
    pub(super) kind: u32,
    pub(super) executable: bool,
    pub(super) writable: bool,
    pub(super) address: u64,
    pub(super) offset: u64,
    /// The bytes that the file holds.
    pub(super) size: u64,
}

pub(super) struct Section {
    name: u32,
    pub(super) kind: u32,
    flags: u64,
    pub(super) address: u64,
    pub(super) offset: u64,
    pub(super) size: u64,
    link: u32,
    alignment: u64,
    unpacked: OnceLock<Option<Bytes>>,
}

impl Section {
    pub(super) fn is_code(&self) -> bool {
        self.flags & u64::from(elf::SHF_EXECINSTR) != 0
    }

    pub(super) fn addresses(&self) -> Range<u64> {
        self.address..self.address.saturating_add(self.size)
    }
}

/// An entry of a symbol table, with its name as an offset into the table's strings.
#[derive(Clone, Copy)]
pub(super) struct RawSymbol {
    pub(super) name: u32,
    pub(super) value: u64,
    pub(super) size: u64,
    pub(super) kind: u8,
    pub(super) binding: u8,
    pub(super) other: u8,
    pub(super) section: u16,
}

/// How much a file can say about its code, least first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Richness {
    /// No section headers: only what the dynamic linker needs.
    Bare,
    Stripped,
    MiniDebugInfo,
    Symbols,
    DebugInfo,
}

impl Richness {
    pub(crate) fn describe(self) -> &'static str {
        match self {
            Self::Bare => "no section headers",
            Self::Stripped => "stripped",
            Self::MiniDebugInfo => "MiniDebugInfo",
            Self::Symbols => "symbol table",
            Self::DebugInfo => "debug info",
        }
    }
}

impl File {
    pub(crate) fn parse(bytes: Bytes) -> io::Result<Self> {
        let parsed = match bytes.strip_prefix(&elf::ELFMAG).and_then(<[u8]>::first) {
            Some(&elf::ELFCLASS32) => Self::parse_class::<Header32>(&bytes),
            Some(&elf::ELFCLASS64) => Self::parse_class::<Header64>(&bytes),
            _ => return Err(io::Error::other("not an ELF file")),
        };
        let mut file = parsed.map_err(|error| io::Error::other(format!("a broken ELF file ({error})")))?;
        if file.segments.len() > MAX_SEGMENTS || file.sections.len() > MAX_SECTIONS {
            return Err(io::Error::other(format!("more than {MAX_SEGMENTS} segments or {MAX_SECTIONS} sections")));
        }
        if !IS_MICRO && file.is_relocatable() {
            file.lay_out_module();
        } else if file.segments.is_empty() {
            file.load_code_sections();
        }
        let attributes = |target: Target| file.contents(file.section(target.arch.attributes_section?)?);
        file.target = file.target.map(|target| target.with_attributes(attributes(target).unwrap_or_default()));
        // The checksum of a DWARF 5 supplementary file does a build id's job.
        let checksum = || file.debug_sup().filter(|(name, _)| name.is_empty()).map(|(_, id)| id);
        file.build_id = file.find_build_id().or_else(|| (!IS_MICRO).then(checksum)?);
        Ok(file)
    }

    fn parse_class<H: FileHeader<Endian = Endianness>>(bytes: &Bytes) -> object::Result<Self> {
        let data = &**bytes;
        let header = H::parse(data)?;
        let endian = header.endian()?;
        let segments = header.program_headers(endian, data)?.iter().take(MAX_SEGMENTS + 1).map(|segment| Segment {
            kind: segment.p_type(endian),
            executable: segment.p_flags(endian) & elf::PF_X != 0,
            writable: segment.p_flags(endian) & elf::PF_W != 0,
            address: segment.p_vaddr(endian).into(),
            offset: segment.p_offset(endian).into(),
            size: segment.p_filesz(endian).into(),
        });
        // A program runs without its section headers, so damage to them is no reason to give up on it.
        let headers = header.section_headers(endian, data).unwrap_or_default();
        let sections = headers.iter().take(MAX_SECTIONS + 1).map(|section| Section {
            name: section.sh_name(endian),
            kind: section.sh_type(endian),
            flags: section.sh_flags(endian).into(),
            address: section.sh_addr(endian).into(),
            offset: section.sh_offset(endian).into(),
            size: section.sh_size(endian).into(),
            link: section.sh_link(endian),
            alignment: section.sh_addralign(endian).into(),
            unpacked: OnceLock::new(),
        });
        let names = header.shstrndx(endian, data).ok().and_then(|index| headers.get(index as usize));
        let (offset, size) = names.and_then(|names| names.file_range(endian)).unwrap_or_default();
        let headers_size = u64::from(header.e_phnum(endian)) * u64::from(header.e_phentsize(endian));
        let order = if endian.is_big_endian() { ByteOrder::Big } else { ByteOrder::Little };
        Ok(Self {
            bytes: bytes.clone(),
            is_64: header.is_class_64(),
            order,
            entry: header.e_entry(endian).into(),
            headers_end: header.e_phoff(endian).into().saturating_add(headers_size),
            segments: segments.collect(),
            sections: sections.collect(),
            machine: header.e_machine(endian),
            target: Target::from_elf(header.e_machine(endian), header.is_class_64(), order, header.e_flags(endian)),
            kind: header.e_type(endian),
            section_names: offset..offset.saturating_add(size),
            build_id: None,
        })
    }

    /// Gives a kernel module's code the offsets at which the kernel loads it: section after section, without the
    /// init code. The layout ends where it becomes uncertain, at a section whose size or presence the kernel decides.
    fn lay_out_module(&mut self) {
        let mut next = Some(0_u64);
        for index in 0..self.sections.len() {
            let name = self.section_name(&self.sections[index]);
            let (is_init, is_exit) = (name.starts_with(b".init"), name.starts_with(b".exit"));
            let is_resized = name == b".plt" || name == b".text.ftrace_trampoline";
            let section = &mut self.sections[index];
            if !section.is_code() {
                continue;
            }
            next = next.filter(|_| !is_resized);
            let Some(address) =
                next.and_then(|next| next.checked_next_multiple_of(section.alignment.max(1))).filter(|_| !is_init)
            else {
                section.flags = 0;
                continue;
            };
            section.address = address;
            next = address.checked_add(section.size).filter(|_| !is_exit);
        }
    }

    /// Older versions of `perf inject --jit` write files without program headers, and map their code sections.
    fn load_code_sections(&mut self) {
        let code = self.sections.iter().filter(|section| section.is_code() && section.kind != elf::SHT_NOBITS);
        self.segments.extend(code.take(MAX_SEGMENTS).map(|&Section { address, offset, size, .. }| Segment {
            kind: elf::PT_LOAD,
            executable: true,
            writable: false,
            address,
            offset,
            size,
        }));
    }

    pub(crate) fn build_id(&self) -> Option<BuildId> {
        self.build_id
    }

    pub(crate) fn target(&self) -> Option<Target> {
        self.target
    }

    pub(crate) fn machine(&self) -> u16 {
        self.machine
    }

    pub(crate) fn is_64(&self) -> bool {
        self.is_64
    }

    pub(crate) fn order(&self) -> ByteOrder {
        self.order
    }

    /// The architecture, for messages.
    pub(crate) fn machine_name(&self) -> String {
        self.target().map_or_else(|| format!("ELF machine {}", self.machine), |target| target.name().to_string())
    }

    pub(crate) fn is_relocatable(&self) -> bool {
        self.kind == elf::ET_REL
    }

    /// False for a separate debug file, whose code sections are empty shells.
    pub(crate) fn has_code(&self) -> bool {
        let mut code = self.sections.iter().filter(|section| section.is_code()).peekable();
        match code.peek() {
            Some(_) => code.any(|section| section.kind != elf::SHT_NOBITS),
            None => self.loads().any(|segment| segment.executable && segment.size != 0),
        }
    }

    /// Whether the file ends before its code does.
    pub(crate) fn is_cut_off(&self) -> bool {
        self.loads().any(|segment| segment.executable && self.slice(segment.offset, segment.size).is_none())
    }

    pub(crate) fn richness(&self) -> Richness {
        let has = |name| self.section(name).is_some();
        match self.symbol_section() {
            Some(_) if has(".debug_info") || has(".zdebug_info") => Richness::DebugInfo,
            Some(_) => Richness::Symbols,
            None if has(".gnu_debugdata") => Richness::MiniDebugInfo,
            None if self.sections.is_empty() => Richness::Bare,
            None => Richness::Stripped,
        }
    }

    pub(crate) fn slice(&self, offset: u64, size: u64) -> Option<&[u8]> {
        self.bytes.get(usize::try_from(offset).ok()?..)?.get(..usize::try_from(size).ok()?)
    }

    pub(super) fn word_size(&self) -> usize {
        if self.is_64 { 8 } else { 4 }
    }

    pub(super) fn word(&self, bytes: &[u8], offset: usize) -> Option<u64> {
        if self.is_64 { self.order.u64(bytes, offset) } else { self.order.u32(bytes, offset).map(u64::from) }
    }

    pub(super) fn loads(&self) -> impl Iterator<Item = &Segment> {
        self.segments.iter().filter(|segment| segment.kind == elf::PT_LOAD)
    }

    pub(super) fn segment(&self, kind: u32) -> Option<&Segment> {
        self.segments.iter().find(|segment| segment.kind == kind && segment.size != 0)
    }

    pub(super) fn load_at(&self, address: u64) -> Option<&Segment> {
        self.loads().find(|segment| address.checked_sub(segment.address).is_some_and(|skip| skip < segment.size))
    }

    /// The bytes from `address` to the end of its segment.
    pub(super) fn bytes_from(&self, address: u64) -> Option<&[u8]> {
        let segment = self.load_at(address)?;
        self.slice(segment.offset, segment.size)?.get(usize::try_from(address - segment.address).ok()?..)
    }

    fn section_names(&self) -> &[u8] {
        let Range { start, end } = self.section_names;
        self.slice(start, end - start).unwrap_or_default()
    }

    pub(super) fn section_name(&self, section: &Section) -> &[u8] {
        let names = self.section_names().get(section.name as usize..).unwrap_or_default();
        string_at(&names[..names.len().min(256)], 0)
    }

    /// The section of this name, if the file holds its bytes.
    pub(super) fn section(&self, name: &str) -> Option<&Section> {
        self.sections.get(self.section_index(name)?)
    }

    pub(super) fn section_index(&self, name: &str) -> Option<usize> {
        self.sections.iter().position(|section| {
            section.kind != elf::SHT_NOBITS && section.size != 0 && self.name_starts_with(section, name, Some(0))
        })
    }

    /// Whether a section's name starts with `text`, followed by `end` if that is given. This measures no name.
    fn name_starts_with(&self, section: &Section, text: &str, end: Option<u8>) -> bool {
        let rest =
            self.section_names().get(section.name as usize..).and_then(|name| name.strip_prefix(text.as_bytes()));
        rest.is_some_and(|rest| end.is_none_or(|end| rest.first().is_none_or(|&next| next == end)))
    }

    /// A section's bytes, decompressed.
    pub(super) fn contents<'a>(&'a self, section: &'a Section) -> Option<&'a [u8]> {
        let stored = self.slice(section.offset, section.size)?;
        if section.flags & u64::from(elf::SHF_COMPRESSED) != 0 {
            let unpack = || if self.is_64 { self.unpack::<Header64>(stored) } else { self.unpack::<Header32>(stored) };
            section.unpacked.get_or_init(unpack).as_deref()
        } else if self.name_starts_with(section, ".zdebug_", None) {
            // The older GNU form: "ZLIB" and the size come first.
            section.unpacked.get_or_init(|| Compression::Zlib.unpack(stored.get(12..)?).ok()).as_deref()
        } else {
            Some(stored)
        }
    }

    fn unpack<H: FileHeader<Endian = Endianness>>(&self, stored: &[u8]) -> Option<Bytes> {
        let (header, packed) = object::from_bytes::<H::CompressionHeader>(stored).ok()?;
        let compression = match header.ch_type(endianness(self.order)) {
            elf::ELFCOMPRESS_ZLIB => Compression::Zlib,
            elf::ELFCOMPRESS_ZSTD => Compression::Zstd,
            _ => return None,
        };
        compression.unpack(packed).ok()
    }

    /// The symbol file inside `.gnu_debugdata`.
    pub(super) fn mini_debug_info(&self) -> Option<Self> {
        let section = self.section(".gnu_debugdata")?;
        let unpack = || Compression::Xz.unpack(self.slice(section.offset, section.size)?).ok();
        Self::parse(section.unpacked.get_or_init(unpack).clone()?).ok()
    }

    /// The sections that were needed and could not be decompressed.
    pub(super) fn refused_sections(&self) -> impl Iterator<Item = &[u8]> {
        let refused = self.sections.iter().filter(|section| matches!(section.unpacked.get(), Some(None)));
        refused.map(|section| self.section_name(section))
    }

    pub(super) fn symbol_section(&self) -> Option<&Section> {
        self.sections.iter().find(|section| section.kind == elf::SHT_SYMTAB)
    }

    /// Where the strings of `.symtab` lie in the file.
    pub(super) fn symbol_strings(&self) -> Option<Range<usize>> {
        let strings = self.sections.get(self.symbol_section()?.link as usize)?;
        let start = usize::try_from(strings.offset).ok()?;
        Some(start..start + self.slice(strings.offset, strings.size)?.len())
    }

    fn symbol_bytes(&self) -> &[u8] {
        self.symbol_section().and_then(|table| self.slice(table.offset, table.size)).unwrap_or_default()
    }

    /// The number of entries in `.symtab`.
    pub(super) fn symbol_count(&self) -> usize {
        let entry_size =
            if self.is_64 { size_of::<elf::Sym64<Endianness>>() } else { size_of::<elf::Sym32<Endianness>>() };
        self.symbol_bytes().len() / entry_size
    }

    /// Visits the entries of `.symtab`.
    pub(super) fn each_symbol(&self, visit: &mut dyn FnMut(RawSymbol)) {
        self.each_symbol_in(self.symbol_bytes(), usize::MAX, visit);
    }

    /// Visits the symbols that `table` starts with, and at most `count`.
    pub(super) fn each_symbol_in(&self, table: &[u8], count: usize, visit: &mut dyn FnMut(RawSymbol)) {
        fn each<S: Sym<Endian = Endianness>>(
            table: &[u8],
            count: usize,
            endian: Endianness,
            visit: &mut dyn FnMut(RawSymbol),
        ) {
            let count = count.min(table.len() / size_of::<S>());
            let (symbols, _) = object::slice_from_bytes::<S>(table, count).unwrap_or_default();
            for symbol in symbols {
                visit(RawSymbol {
                    name: symbol.st_name(endian),
                    value: symbol.st_value(endian).into(),
                    size: symbol.st_size(endian).into(),
                    kind: symbol.st_type(),
                    binding: symbol.st_bind(),
                    other: symbol.st_other(),
                    section: symbol.st_shndx(endian),
                });
            }
        }
        if self.is_64 {
            each::<elf::Sym64<Endianness>>(table, count, endianness(self.order), visit);
        } else {
            each::<elf::Sym32<Endianness>>(table, count, endianness(self.order), visit);
        }
    }
}

pub(crate) fn endianness(order: ByteOrder) -> Endianness {
    Endianness::from_big_endian(order.is_big()).unwrap_or_default()
}

/// The string that starts at `offset`: empty if that is out of bounds, and cut at 64 KiB.
pub(super) fn string_at(strings: &[u8], offset: u32) -> &[u8] {
    let rest = strings.get(offset as usize..).unwrap_or_default();
    let rest = &rest[..rest.len().min(1 << 16)];
    &rest[..memchr::memchr(0, rest).unwrap_or(rest.len())]
}
