//! The functions of one program, merged from all its symbol tables and sorted by address.

use std::cmp::{self, Reverse};
use std::ops::Range;
use std::sync::atomic::{AtomicU16, Ordering};

use object::elf;

use super::Bytes;
use super::dynamic::Dynamic;
use super::file::{File, RawSymbol, string_at};
use super::go::Pclntab;
use super::plt;
use crate::Region;
use crate::eh_frame_hdr::FrameIndex;
use crate::text;

/// A function's other entry points are symbols inside it. A look-up steps back over this many of them.
const MAX_NESTED: usize = 16;
/// The entries from one milestone to the next.
const STRETCH: usize = 16;
/// A name is seldom read twice, and reading it maps all its neighbours. They are let go after this many.
const RESIDENT_NAMES: u16 = 128;
/// Measuring reads the names in order, and lets them go after this many.
const MEASURED_AT_ONCE: usize = 16 << 10;
/// Names can share their bytes, so longer ones are measured only when they are looked up.
const MEASURED_BYTES: usize = 2048;
/// In a measure, above the length.
const COLD_PART: u16 = 1 << 15;
const COLD_SUFFIX: &[u8] = b".cold";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Symbol<'a> {
    pub(crate) start: u64,
    /// 0 if nothing says where the function ends.
    pub(crate) size: u64,
    /// Mangled, and without a version or `@plt`.
    pub(crate) name: &'a [u8],
    /// The Thumb or microMIPS bit, which is cleared from `start`.
    pub(crate) mode: u8,
    pub(crate) is_plt: bool,
    /// An untyped assembler label, which may mark the middle of a function.
    pub(crate) is_label: bool,
    /// The rarely run code that a compiler has moved out of a function.
    pub(crate) is_cold_part: bool,
}

/// Whether an assembler or linker made this name to mark an address: it is no function's.
pub(crate) fn is_marker(name: &[u8]) -> bool {
    matches!(name, [] | [b'$', ..] | [b'.', b'L', ..] | [b'L', b'0', 1, ..])
}

/// Linker scripts mark the edges of sections with such names.
fn is_boundary(name: &[u8]) -> bool {
    name.starts_with(b"__start_")
        || name.starts_with(b"__stop_")
        || text::is_among(name, &["_ftext", "_etext", "etext"])
}

fn leading_underscores(name: &[u8]) -> u8 {
    name.iter().take(u8::MAX.into()).take_while(|&&byte| byte == b'_').count() as u8
}

/// The name that `strings` start with.
fn unversioned(strings: &[u8]) -> &[u8] {
    let name = string_at(strings, 0);
    &name[..memchr::memchr(b'@', name).filter(|&at| at != 0).unwrap_or(name.len())]
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Kind {
    Label,
    Function,
    Ifunc,
    Plt,
}

#[derive(Clone, Copy)]
struct Entry {
    start: u64,
    size: u32,
    name: u32,
    /// The name's length and `COLD_PART`, or 0 if unknown. With it, a look-up reads no name.
    measure: u16,
    /// How many the name starts with, if it is measured.
    underscores: u8,
    /// Which of the string tables holds the name.
    strings: u8,
    mode: u8,
    kind: Kind,
    binding: u8,
    /// Whether its table lists static functions too, so that no unlisted function follows it.
    from_full_table: bool,
}

#[derive(Default)]
pub(super) struct Table {
    entries: Vec<Entry>,
    strings: Vec<(Bytes, Range<usize>)>,
    /// Some of the starts. They stay in the processor's cache, as a large program's entries don't.
    milestones: Vec<u64>,
    names_read: AtomicU16,
}

impl Table {
    /// `sources` are the files whose `.symtab` describes `file`.
    pub(super) fn new(file: &File, sources: &[&File], dynamic: Option<&Dynamic>, pclntab: Option<&Pclntab>) -> Self {
        let (mut table, mut has_all) = (Self::default(), false);
        for source in sources {
            let Some(strings) = source.symbol_strings() else { continue };
            table.strings.push((source.bytes.clone(), strings));
            let first = table.entries.len();
            table.entries.reserve_exact(source.symbol_count());
            source.each_symbol(&mut |symbol| table.add(file, source, symbol));
            let added = &mut table.entries[first..];
            let is_full = added.iter().any(|entry| entry.binding == elf::STB_LOCAL && entry.kind == Kind::Function);
            // MiniDebugInfo leaves out what the dynamic table has, so together they are full.
            added.iter_mut().for_each(|entry| entry.from_full_table = is_full);
            has_all |= is_full && std::ptr::eq(*source, file) && added.iter().any(|it| it.binding == elf::STB_GLOBAL);
        }
        if let Some(pclntab) = pclntab {
            table.add_go_functions(file, pclntab);
        }
        // They are still in the order of their names, which is the quickest to read them in.
        table.measure_names();
        if let Some(dynamic) = dynamic {
            table.strings.push((file.bytes.clone(), dynamic.strings()));
            // A table that lists static functions lists the exported ones too, unless it is MiniDebugInfo.
            if !has_all {
                table.entries.reserve_exact(dynamic.symbol_count);
                dynamic.each_symbol(file, &mut |symbol| table.add(file, file, symbol));
            }
            table.add_stubs(plt::listed_stubs(file, dynamic));
        }
        table.keep_best_aliases();
        table.close_open_ends(file);
        table.entries.shrink_to_fit();
        table.milestones = table.entries.iter().step_by(STRETCH).map(|entry| entry.start).collect();
        table
    }

    /// Adds a symbol whose name is in the last string table.
    fn add(&mut self, file: &File, source: &File, symbol: RawSymbol) {
        let kind = match symbol.kind {
            elf::STT_FUNC => Kind::Function,
            elf::STT_GNU_IFUNC => Kind::Ifunc,
            elf::STT_NOTYPE => Kind::Label,
            _ => return,
        };
        if symbol.section == elf::SHN_UNDEF || symbol.section >= elf::SHN_LORESERVE || symbol.name == 0 {
            return;
        }
        let section = source.sections.get(usize::from(symbol.section));
        let value = match section {
            Some(section) if !section.is_code() => return,
            Some(section) if source.is_relocatable() => section.address.wrapping_add(symbol.value),
            None if kind == Kind::Label => return,
            _ => symbol.value,
        };
        let arch = file.target().map(|target| target.arch);
        let mode_mask = arch.map_or(0, |arch| arch.mode_mask as u8);
        let is_marked = arch.is_some_and(|arch| symbol.other & arch.linking.mode_in_other != 0);
        let entry = Entry {
            start: value & !u64::from(mode_mask),
            size: u32::try_from(symbol.size).unwrap_or(0),
            name: symbol.name,
            measure: 0,
            underscores: 0,
            strings: (self.strings.len() - 1) as u8,
            mode: (value as u8 | u8::from(is_marked)) & mode_mask,
            kind,
            binding: symbol.binding,
            from_full_table: false,
        };
        // mold gives mapping symbols the type of a function.
        let may_be_marker = kind == Kind::Label || entry.size == 0;
        if may_be_marker {
            self.limit_resident_names();
        }
        if !may_be_marker || !(is_marker(self.name(&entry)) || is_boundary(self.name(&entry))) {
            self.entries.push(entry);
        }
    }

    fn add_go_functions(&mut self, file: &File, pclntab: &Pclntab) {
        let strings = self.strings.len() as u8;
        self.strings.push((file.bytes.clone(), pclntab.names..file.bytes.len()));
        self.entries.extend(pclntab.functions(file).map(|function| Entry {
            start: function.start,
            size: u32::try_from(function.end - function.start).unwrap_or(0),
            name: function.name_offset,
            measure: 0,
            underscores: 0,
            strings,
            mode: 0,
            kind: Kind::Function,
            binding: elf::STB_GLOBAL,
            from_full_table: false,
        }));
    }

    /// Their names are in the last string table.
    fn add_stubs(&mut self, stubs: Vec<(Range<u64>, u32)>) {
        let strings = (self.strings.len() - 1) as u8;
        self.entries.extend(stubs.into_iter().map(|(addresses, name)| Entry {
            start: addresses.start,
            size: (addresses.end - addresses.start) as u32,
            name,
            measure: 0,
            underscores: 0,
            strings,
            mode: 0,
            kind: Kind::Plt,
            binding: elf::STB_GLOBAL,
            from_full_table: false,
        }));
    }

    /// Among the names of one address: sized, typed, strong, global, few underscores, long. perf chooses likewise.
    /// The dynamic table repeats a great many of an earlier table's names, and loses without their being read.
    fn compare_merit(&self, first: &Entry, second: &Entry) -> cmp::Ordering {
        let standing = |entry: &Entry| {
            let strength = (entry.binding != elf::STB_WEAK, entry.binding == elf::STB_GLOBAL);
            (entry.size != 0, entry.kind, strength, Reverse(entry.strings))
        };
        let spelling = |entry: &Entry| {
            let name = self.name(entry);
            let underscores = if entry.measure == 0 { leading_underscores(name) } else { entry.underscores };
            (Reverse(underscores), name.len(), Reverse(entry.name))
        };
        standing(first).cmp(&standing(second)).then_with(|| spelling(first).cmp(&spelling(second)))
    }

    fn keep_best_aliases(&mut self) {
        let mut entries = std::mem::take(&mut self.entries);
        entries.sort_unstable_by_key(|entry| entry.start);
        entries.dedup_by(|next, kept| {
            if next.start != kept.start {
                return false;
            }
            let from_full_table = kept.from_full_table || next.from_full_table;
            if self.compare_merit(next, kept).is_gt() {
                *kept = *next;
            }
            kept.from_full_table = from_full_table;
            true
        });
        let mut covered_to = 0;
        entries.retain(|entry| {
            let is_inner_label = entry.size == 0 && entry.start < covered_to;
            covered_to = covered_to.max(entry.start.saturating_add(entry.size.into()));
            !is_inner_label
        });
        self.entries = entries;
    }

    /// Gives a size to the symbols that have none, as far as there is evidence that no other function lies there.
    fn close_open_ends(&mut self, file: &File) {
        let frames = file.segment(elf::PT_GNU_EH_FRAME).and_then(|segment| {
            FrameIndex::parse(file.order, Region::new(segment.address, file.slice(segment.offset, segment.size)?))
        });
        let mut sections: Vec<_> = file.sections.iter().filter(|section| section.is_code()).collect();
        sections.sort_unstable_by_key(|section| (section.address, section.size));
        for index in 0..self.entries.len() {
            let Entry { start, size: 0, from_full_table, .. } = self.entries[index] else { continue };
            let section = sections[..sections.partition_point(|section| section.address <= start)].last();
            let is_alone =
                section.is_some_and(|section| text::is_among(file.section_name(section), &[".init", ".fini"]));
            let section_end = section.map(|section| section.addresses().end).filter(|_| from_full_table || is_alone);
            let unlisted = frames.as_ref().and_then(|frames| frames.start_after(start)).unwrap_or(u64::MAX);
            let described = frames.and_then(|frames| frames.extent(start, |address| file.bytes_from(address)));
            let end = described.filter(|extent| extent.addresses.start == start).map(|extent| extent.addresses.end);
            let end = end.or(section_end.map(|end| end.min(unlisted))).unwrap_or(start);
            let end = self.entries.get(index + 1).map_or(end, |next| end.min(next.start));
            self.entries[index].size = u32::try_from(end.saturating_sub(start)).unwrap_or(0);
        }
    }

    /// The string table, from an entry's name on.
    fn strings_from(&self, entry: &Entry) -> &[u8] {
        let (bytes, range) = &self.strings[usize::from(entry.strings)];
        bytes.get(range.clone()).and_then(|strings| strings.get(entry.name as usize..)).unwrap_or_default()
    }

    fn name(&self, entry: &Entry) -> &[u8] {
        match entry.measure {
            0 => unversioned(self.strings_from(entry)),
            measure => &self.strings_from(entry)[..usize::from(measure & !COLD_PART)],
        }
    }

    fn measure_names(&mut self) {
        for index in 0..self.entries.len() {
            let entry @ Entry { measure: 0, .. } = &self.entries[index] else { continue };
            let strings = self.strings_from(entry);
            let strings = &strings[..strings.len().min(MEASURED_BYTES)];
            // Most names have neither a version nor a suffix, and are then read only once.
            let (stem, rest) = strings.split_at(memchr::memchr3(0, b'@', b'.', strings).unwrap_or(strings.len()));
            let name = if rest.first() == Some(&0) { stem } else { unversioned(strings) };
            if name.len() < MEASURED_BYTES {
                let suffixes = Some(&name[stem.len()..]).filter(|suffixes| suffixes.len() >= COLD_SUFFIX.len());
                let measure =
                    name.len() as u16 | suffixes.and_then(|it| text::find(it, COLD_SUFFIX)).map_or(0, |_| COLD_PART);
                self.entries[index] = Entry { measure, underscores: leading_underscores(name), ..*entry };
            }
            if index % MEASURED_AT_ONCE == MEASURED_AT_ONCE - 1 {
                self.release_names();
            }
        }
    }

    /// Call it for each name that is read.
    pub(super) fn limit_resident_names(&self) {
        if self.names_read.fetch_add(1, Ordering::Relaxed) % RESIDENT_NAMES == RESIDENT_NAMES - 1 {
            self.release_names();
        }
    }

    fn release_names(&self) {
        self.strings.iter().for_each(|(bytes, range)| bytes.release(range.clone()));
    }

    fn symbol(&self, index: usize) -> Symbol<'_> {
        let entry = &self.entries[index];
        let name = self.name(entry);
        let is_cold_part = match entry.measure {
            0 => text::find(name, COLD_SUFFIX).is_some(),
            measure => measure & COLD_PART != 0,
        };
        let (is_plt, is_label) = (entry.kind == Kind::Plt, entry.kind == Kind::Label);
        Symbol { start: entry.start, size: entry.size.into(), name, mode: entry.mode, is_plt, is_label, is_cold_part }
    }

    fn count_up_to(&self, address: u64) -> usize {
        let first = self.milestones.partition_point(|&start| start <= address).saturating_sub(1) * STRETCH;
        first + self.entries[first..].iter().take(STRETCH).filter(|entry| entry.start <= address).count()
    }

    pub(super) fn at(&self, address: u64) -> Option<Symbol<'_>> {
        let covers = |entry: &Entry| address - entry.start < u64::from(entry.size.max(1));
        let mut nearest = (0..self.count_up_to(address)).rev().take(MAX_NESTED);
        nearest.find(|&index| covers(&self.entries[index])).map(|index| self.symbol(index))
    }

    /// The name of the ifunc whose resolver is entered at `address`, which carries the mode bit.
    pub(super) fn ifunc_name(&self, address: u64) -> Option<&[u8]> {
        let entry = &self.entries[self.count_up_to(address).checked_sub(1)?];
        (entry.kind == Kind::Ifunc && entry.start | u64::from(entry.mode) == address).then(|| self.name(entry))
    }

    pub(super) fn before(&self, address: u64) -> Option<Symbol<'_>> {
        self.count_up_to(address).checked_sub(1).map(|index| self.symbol(index))
    }

    pub(super) fn iter(&self) -> impl ExactSizeIterator<Item = Symbol<'_>> {
        (0..self.entries.len()).map(|index| self.symbol(index))
    }
}
