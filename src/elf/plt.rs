//! Names for PLT stubs. Linkers differ in stub size and order, so each stub is asked which GOT slot it jumps through.

use std::ops::Range;

use object::elf;

use super::dynamic::{Binding, Dynamic, Import, implicit_got};
use super::file::File;
use crate::abi::Region;
use crate::descriptor::Code;

/// No linker's stub is longer, and no PLT header is longer than two of these.
const MAX_STUB_SIZE: u64 = 32;
/// Enough for a quarter of a million imports.
const MAX_PLT_SIZE: u64 = 4 << 20;

pub(super) struct Stub {
    pub(super) addresses: Range<u64>,
    pub(super) binding: Binding,
}

pub(super) fn stubs(file: &File, dynamic: &Dynamic, imports: &[Import]) -> Vec<Stub> {
    let mut stubs = Vec::new();
    if file.sections.is_empty() {
        if let Some(plt) = locate_lazy_plt(file, imports) {
            scan(file, dynamic, imports, plt, true, &mut stubs);
        }
    } else {
        for section in [".plt", ".plt.sec", ".plt.got", ".iplt"].into_iter().filter_map(|name| file.section(name)) {
            scan(file, dynamic, imports, section.addresses(), false, &mut stubs);
        }
    }
    // With an implicit GOT, the value of an undefined function is the stub that binds it.
    if let Some(got) = implicit_got(file) {
        let is_lazy = |kind, section, other| kind == elf::STT_FUNC && section == elf::SHN_UNDEF && other == 0;
        dynamic.each_symbol(file, &mut |symbol| {
            if symbol.value != 0 && is_lazy(symbol.kind, symbol.section, symbol.other) {
                let addresses = symbol.value..symbol.value.saturating_add(got.stub_size);
                stubs.push(Stub { addresses, binding: Binding::Name(symbol.name) });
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

/// If `is_guessed`, other code may follow the stubs within `plt`.
fn scan(file: &File, dynamic: &Dynamic, imports: &[Import], plt: Range<u64>, is_guessed: bool, stubs: &mut Vec<Stub>) {
    let Some((target, bytes)) = file.target().zip(file.bytes_from(plt.start)) else { return };
    let size = (plt.end - plt.start).min(bytes.len() as u64).min(MAX_PLT_SIZE);
    let code = Code { target, region: Region::new(plt.start, &bytes[..size as usize]) };
    let mut starts: Vec<(u64, u64)> = Vec::new();
    for address in (plt.start..plt.start + size).step_by(target.arch.linking.stub_alignment) {
        let Some(slot) = got_slot(&code, dynamic, address) else { continue };
        if starts.last().is_none_or(|&(_, last)| last != slot) {
            starts.push((address, slot));
        }
    }
    let import = |slot| imports.binary_search_by_key(&slot, |import| import.slot).ok().map(|index| imports[index]);
    if is_guessed {
        starts.retain(|&(_, slot)| import(slot).is_some_and(|import| import.is_jump_slot));
    }
    let mut last_size = target.arch.linking.stub_alignment as u64;
    for (index, &(start, slot)) in starts.iter().enumerate() {
        let next = starts.get(index + 1).map(|&(next, _)| next).or((!is_guessed).then_some(plt.start + size));
        last_size = next.map(|next| next - start).filter(|&gap| gap <= MAX_STUB_SIZE).unwrap_or(last_size);
        let addresses = start..start.saturating_add(last_size);
        stubs.extend(import(slot).map(|import| Stub { addresses, binding: import.binding }));
    }
}
