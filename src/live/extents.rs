//! Where a loaded file's functions start and end, from the index of its `.eh_frame`. No rule is read from the tables.
//!
//! In memory there are no symbols, and x86-64 code cannot be read backward to find a function's start.

use crate::{Function, Region, Target};

const PT_LOAD: u32 = 1;
const PT_GNU_EH_FRAME: u32 = 0x6474_e550;
/// Version 1, and the encodings that every linker writes: 32-bit numbers, with a table relative to the index.
const USUAL_INDEX: [u8; 4] = [1, 0x1b, 0x03, 0x3b];
const DW_CFA_UNDEFINED: u8 = 0x07;

/// The address of `.eh_frame_hdr` in the file whose ELF header starts `header`.
pub(super) fn index_address(target: Target, header: Region<'_>) -> Option<u64> {
    let (order, size) = (target.order(), target.word_size());
    let word = |offset: usize| target.read_word(header, header.address.checked_add(offset as u64)?);
    header.bytes.starts_with(b"\x7fELF").then_some(())?;
    let table = usize::try_from(word(24 + size)?).ok().filter(|&table| table < header.bytes.len())?;
    let [entry_size, count] = [30, 32].map(|offset| order.u16(header.bytes, offset + 3 * size).map_or(0, usize::from));
    let address_of = |kind| {
        let mut entries = (0..count).map(|index| table.saturating_add(index * entry_size));
        let entry = entries.find(|&entry| order.u32(header.bytes, entry) == Some(kind))?;
        Some((word(entry + size)?, word(entry + 2 * size)?))
    };
    let ((first_offset, first_address), (_, index)) = (address_of(PT_LOAD)?, address_of(PT_GNU_EH_FRAME)?);
    Some(header.address.wrapping_add(first_offset).wrapping_sub(first_address).wrapping_add(index))
}

/// The function at `address`, if the index at `index` in `tables` lists it.
pub(super) fn function(target: Target, tables: Region<'_>, index: u64, address: u64) -> Option<Function> {
    let number = |at: u64| target.order().u32(tables.from(at), 0);
    let relative = |base: u64, at: u64| Some(base.wrapping_add_signed(number(at)?.cast_signed().into()));
    // The index does not say which instruction set a function is in.
    (tables.from(index).starts_with(&USUAL_INDEX) && target.arch.mode_mask == 0).then_some(())?;

    let row = |row: u32| index + 12 + 8 * u64::from(row);
    let (mut low, mut high) = (0, number(index + 8)?);
    while high - low > 1 {
        let middle = low.midpoint(high);
        if relative(index, row(middle))? <= address { low = middle } else { high = middle }
    }
    let (start, entry) = (relative(index, row(low))?, relative(index, row(low) + 4)?);
    let bytes = tables.from(entry).get(..usize::try_from(number(entry)?).ok()?.checked_add(4)?)?;
    let size = u64::from(number(entry + 12)?);
    (relative(entry + 8, entry + 8)? == start && address.checked_sub(start)? < size).then_some(())?;

    let function = Function::new(start, size);
    let is_return_register = |dwarf: u8| (target.arch.from_dwarf)(dwarf.into()) == Some(target.arch.return_register());
    Some(match *bytes.get(17 + usize::from(*bytes.get(16)?)..)? {
        [DW_CFA_UNDEFINED, register, ..] if is_return_register(register) => function.root(),
        // Padding, or a step to a later address: at its start the function has no frame.
        [] | [0 | 2..=4 | 0x40..=0x7f, ..] => function,
        _ => Function { is_fragment: true, ..function },
    })
}
