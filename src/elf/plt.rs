//! Names for PLT stubs. Linkers differ in stub size and order, so each stub is asked which GOT slot it jumps through.

use std::ops::Range;

use object::elf;

use super::dynamic::{Binding, Dynamic, Import, implicit_got};
use super::file::File;
use crate::abi::Region;
use crate::descriptor::Code;

/// No linker's stub is longer, and no PLT header is longer than two of these.
const MAX_STUB_SIZE: u64 = 32;
/// How far back stubs are read: an address's own, the one before it, and one that may be seen only in part.
const STUBS_BEFORE: u64 = 3;

pub(super) struct Stub {
    pub(super) addresses: Range<u64>,
    pub(super) binding: Binding,
}

/// Addresses that hold stubs.
pub(super) struct Plt {
    pub(super) addresses: Range<u64>,
    /// No section header says where it ends, so other code may follow its stubs.
    pub(super) is_guessed: bool,
}

/// `imports` is asked only if the file has no section headers.
pub(super) fn locate<'a>(file: &File, imports: impl FnOnce() -> &'a [Import]) -> Vec<Plt> {
    if file.sections.is_empty() {
        return Vec::from_iter(locate_lazy_plt(file, imports()).map(|addresses| Plt { addresses, is_guessed: true }));
    }
    let sections = [".plt", ".plt.sec", ".plt.got", ".iplt"].into_iter().filter_map(|name| file.section(name));
    sections.map(|section| Plt { addresses: section.addresses(), is_guessed: false }).collect()
}

/// With an implicit GOT, the value of an undefined function is the stub that binds it.
pub(super) fn listed_stubs(file: &File, dynamic: &Dynamic) -> Vec<(Range<u64>, u32)> {
    let mut stubs = Vec::new();
    if let Some(got) = implicit_got(file) {
        let is_lazy = |kind, section, other| kind == elf::STT_FUNC && section == elf::SHN_UNDEF && other == 0;
        dynamic.each_symbol(file, &mut |symbol| {
            if symbol.value != 0 && is_lazy(symbol.kind, symbol.section, symbol.other) {
                stubs.push((symbol.value..symbol.value.saturating_add(got.stub_size), symbol.name));
            }
        });
    }
    stubs
}

/// The GOT slot through which the stub at `address` jumps.
pub(super) fn got_slot(code: &Code<'_>, dynamic: &Dynamic, address: u64) -> Option<u64> {
    code.target.got_slot(code.region, address).or_else(|| {
        let offset = (code.target.arch.linking.offset_in_got)(code, address)?;
        dynamic.value(elf::DT_PLTGOT)?.checked_add_signed(offset.into())
    })
}

/// Until it is bound, a jump slot points at the PLT's header, or into its own stub.
fn locate_lazy_plt(file: &File, imports: &[Import]) -> Option<Range<u64>> {
    let jump_slots = || imports.iter().filter(|import| import.is_jump_slot);
    let named = jump_slots().filter(|import| matches!(import.binding, Binding::Name(_)));
    let lowest = named.filter_map(|import| file.word(file.bytes_from(import.slot)?, 0)).filter(|&at| at != 0).min()?;
    let start = (lowest & !15).max(file.load_at(lowest).filter(|segment| segment.executable)?.address);
    Some(start..start.checked_add((jump_slots().count() as u64 + 2) * MAX_STUB_SIZE)?)
}

impl Plt {
    /// The stub around `address`, which lies in this PLT. A library has thousands, so only its neighbours are read.
    pub(super) fn stub_at(&self, file: &File, dynamic: &Dynamic, imports: &[Import], address: u64) -> Option<Stub> {
        let (target, Range { start: first, end }) = (file.target()?, self.addresses.clone());
        let bytes = file.bytes_from(first)?;
        let size = (end - first).min(bytes.len() as u64);
        let code = Code { target, region: Region::new(first, &bytes[..size as usize]) };
        let alignment = target.arch.linking.stub_alignment;
        let from = (address - first).saturating_sub(STUBS_BEFORE * MAX_STUB_SIZE).next_multiple_of(alignment as u64);
        let to = size.min((address - first).saturating_add(MAX_STUB_SIZE + 1));

        let candidates = (from..to).step_by(alignment).map(|offset| first + offset);
        let mut starts = Vec::from_iter(candidates.filter_map(|at| Some((at, got_slot(&code, dynamic, at)?))));
        // A stub that opens with a landing pad is recognised both there and after it.
        starts.dedup_by_key(|&mut (_, slot)| slot);
        let import = |slot| imports.binary_search_by_key(&slot, |import| import.slot).ok().map(|index| imports[index]);
        if self.is_guessed {
            starts.retain(|&(_, slot)| import(slot).is_some_and(|import| import.is_jump_slot));
        }
        let index = starts.partition_point(|&(start, _)| start <= address).checked_sub(1)?;
        let size_of = |index: usize| {
            let next = starts.get(index + 1).map(|&(next, _)| next).or((!self.is_guessed).then_some(first + size))?;
            Some(next - starts[index].0).filter(|&gap| gap <= MAX_STUB_SIZE)
        };
        // Nothing shows where the last stub of a row ends, so it counts as no longer than any before it.
        let size = size_of(index).or_else(|| (0..index).filter_map(size_of).min());
        let ((start, slot), size) = (starts[index], size.unwrap_or(alignment as u64));
        let stub = Stub { addresses: start..start.saturating_add(size), binding: import(slot)?.binding };
        stub.addresses.contains(&address).then_some(stub)
    }
}
