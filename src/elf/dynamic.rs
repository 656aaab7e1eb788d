//! What the dynamic linker sees through `PT_DYNAMIC`, which works without section headers too.

use std::ops::Range;

use goblin::container::{Container, Ctx, Endian};
use goblin::elf::dynamic::{DT_RELA, Dynamic as Entries};
use goblin::elf::{ProgramHeader, Reloc, RelocSection, Sym};
use object::elf;

use super::exports;
use super::file::{File, RawSymbol, string_at};
use crate::abi::ByteOrder;
use crate::descriptor::ImplicitGot;

pub(super) struct Dynamic {
    entries: Entries,
    context: Ctx,
    pub(super) symbol_count: usize,
}

/// A GOT slot, and what the dynamic linker fills it with.
#[derive(Clone, Copy)]
pub(super) struct Import {
    pub(super) slot: u64,
    pub(super) binding: Binding,
    /// Whether the slot belongs to the PLT.
    pub(super) is_jump_slot: bool,
}

#[derive(Clone, Copy)]
pub(super) enum Binding {
    /// The offset of a name among the dynamic strings.
    Name(u32),
    /// The address of an ifunc resolver in this file.
    Resolver(u64),
}

impl Dynamic {
    pub(super) fn parse(file: &File) -> Option<Self> {
        let container = if file.is_64 { Container::Big } else { Container::Little };
        let context = Ctx::new(container, if file.order.is_big() { Endian::Big } else { Endian::Little });
        let headers = file.segments.iter().map(|segment| ProgramHeader {
            p_type: segment.kind,
            p_offset: segment.offset,
            p_vaddr: segment.address,
            p_filesz: segment.size,
            p_memsz: segment.size,
            ..ProgramHeader::default()
        });
        let entries = Entries::parse(&file.bytes, &headers.collect::<Vec<_>>(), context).ok()??;
        let mut dynamic = Self { entries, context, symbol_count: 0 };
        let room = file.bytes.len().saturating_sub(dynamic.entries.info.symtab) / Sym::size(container);
        dynamic.symbol_count = usize::try_from(dynamic.count_symbols(file).unwrap_or(0)).map_or(0, |n| n.min(room));
        Some(dynamic)
    }

    /// The dynamic section gives no length for the symbol table, but a hash table implies one.
    fn count_symbols(&self, file: &File) -> Option<u64> {
        if let Some(section) = file.sections.iter().find(|section| section.kind == elf::SHT_DYNSYM) {
            return Some(section.size / Sym::size(self.context.container) as u64);
        }
        if let Some(count) = implicit_got(file).and_then(|got| self.value(got.symbol_count_tag)) {
            return Some(count);
        }
        let (sysv, gnu) = self.hash_tables();
        exports::count_symbols(file, sysv, gnu)
    }

    /// The file offsets of `DT_HASH` and `DT_GNU_HASH`.
    pub(super) fn hash_tables(&self) -> (Option<u64>, Option<u64>) {
        (self.entries.info.hash, self.entries.info.gnu_hash)
    }

    pub(super) fn value(&self, tag: u32) -> Option<u64> {
        self.entries.dyns.iter().find(|entry| entry.d_tag == u64::from(tag)).map(|entry| entry.d_val)
    }

    /// Where the dynamic strings lie in the file.
    pub(super) fn strings(&self) -> Range<usize> {
        self.entries.info.strtab..self.entries.info.strtab.saturating_add(self.entries.info.strsz)
    }

    pub(super) fn string<'a>(&self, file: &'a File, offset: u32) -> &'a [u8] {
        string_at(file.bytes.get(self.strings()).unwrap_or_default(), offset)
    }

    /// Whether the string at `offset` is `text`. No more of it is read than that takes.
    pub(super) fn is_string(&self, file: &File, offset: u32, text: &[u8]) -> bool {
        let rest = file.bytes.get(self.strings()).and_then(|strings| strings.get(offset as usize..));
        rest.and_then(|rest| rest.strip_prefix(text)).is_some_and(|rest| rest.first() == Some(&0))
    }

    /// The bytes from a symbol on. Imports may lie past what a GNU hash table implies, so the bound is the file's.
    fn symbols_from<'a>(&self, file: &'a File, index: usize) -> &'a [u8] {
        let offset = index.checked_mul(Sym::size(self.context.container));
        let offset = offset.and_then(|offset| offset.checked_add(self.entries.info.symtab));
        offset.and_then(|offset| file.bytes.get(offset..)).unwrap_or_default()
    }

    pub(super) fn symbol(&self, file: &File, index: usize) -> Option<RawSymbol> {
        let mut found = None;
        file.each_symbol_in(self.symbols_from(file, index), 1, &mut |symbol| found = Some(symbol));
        found
    }

    pub(super) fn each_symbol(&self, file: &File, visit: &mut dyn FnMut(RawSymbol)) {
        file.each_symbol_in(self.symbols_from(file, 0), self.symbol_count, visit);
    }

    /// Sorted by slot.
    pub(super) fn imports(&self, file: &File) -> Vec<Import> {
        let info = &self.entries.info;
        let mut imports = self.implicit_imports(file).unwrap_or_default();
        for relocation in self.relocations(file, info.jmprel, info.pltrelsz, info.pltrel == DT_RELA, 0) {
            let binding = self.named_binding(file, &relocation).or_else(|| {
                let in_place = || file.word(file.bytes_from(relocation.r_offset)?, 0);
                relocation.r_addend.map(i64::cast_unsigned).or_else(in_place).map(Binding::Resolver)
            });
            imports.extend(binding.map(|binding| Import { slot: relocation.r_offset, binding, is_jump_slot: true }));
        }
        // A relocated word outside the GOT is a variable, which the program may point elsewhere.
        let relro =
            file.segment(elf::PT_GNU_RELRO).map(|relro| relro.address..relro.address.saturating_add(relro.size));
        let got = file.section(".got").map(|got| got.addresses()).or(relro).unwrap_or(0..0);
        let others = self.relocations(file, info.rela, info.relasz, true, info.relacount);
        let others = others.chain(self.relocations(file, info.rel, info.relsz, false, info.relcount));
        imports.extend(others.filter(|relocation| got.contains(&relocation.r_offset)).filter_map(|relocation| {
            let binding = self.named_binding(file, &relocation).filter(|_| relocation.r_addend.unwrap_or(0) == 0)?;
            Some(Import { slot: relocation.r_offset, binding, is_jump_slot: false })
        }));
        imports.sort_by_key(|import| import.slot);
        imports.dedup_by_key(|import| import.slot);
        imports
    }

    /// The slots that the loader fills with an address in this file, each with that address.
    pub(super) fn relative_pointers<'a>(&self, file: &'a File) -> impl Iterator<Item = (u64, u64)> + 'a {
        let relocations = self.relocations(file, self.entries.info.rela, self.entries.info.relasz, true, 0);
        let relative = relocations.filter(|relocation| relocation.r_sym == 0);
        relative.filter_map(|relocation| Some((relocation.r_offset, relocation.r_addend?.cast_unsigned())))
    }

    fn relocations<'a>(
        &self,
        file: &'a File,
        offset: usize,
        size: usize,
        has_addends: bool,
        skip: usize,
    ) -> impl Iterator<Item = Reloc> + 'a {
        let table = RelocSection::parse(&file.bytes, offset, size, has_addends, self.context).unwrap_or_default();
        (skip..).map_while(move |index| table.get(index))
    }

    fn named_binding(&self, file: &File, relocation: &Reloc) -> Option<Binding> {
        let symbol_comes_first = file.is_64 && file.target().is_some_and(|target| target.arch.linking.split_info);
        let index = match file.order {
            ByteOrder::Little if symbol_comes_first => relocation.r_type as usize,
            _ => relocation.r_sym,
        };
        self.symbol(file, index)
            .filter(|symbol| index != 0 && symbol.name != 0)
            .map(|symbol| Binding::Name(symbol.name))
    }

    /// The GOT slots that mirror the end of the symbol table, with no relocation to say so.
    fn implicit_imports(&self, file: &File) -> Option<Vec<Import>> {
        let got = implicit_got(file)?;
        let word_size = if file.is_64 { 8 } else { 4 };
        let first_slot =
            self.value(elf::DT_PLTGOT)?.checked_add(self.value(got.local_count_tag)?.checked_mul(word_size)?)?;
        let first_symbol = usize::try_from(self.value(got.first_symbol_tag)?).ok()?;
        let imports = (first_symbol..self.symbol_count).zip(0_u64..).map_while(|(index, position)| {
            let binding = Binding::Name(self.symbol(file, index)?.name);
            Some(Import { slot: first_slot.checked_add(position * word_size)?, binding, is_jump_slot: false })
        });
        Some(imports.collect())
    }
}

pub(super) fn implicit_got(file: &File) -> Option<&'static ImplicitGot> {
    file.target()?.arch.linking.implicit_got.as_ref()
}
