//! Where a loaded file's functions start and end, from the index of its `.eh_frame`. No rule is read from the tables.
//!
//! In memory there are no symbols, and x86-64 code cannot be read backward to find a function's start.

use crate::eh_frame_hdr::FrameIndex;
use crate::{Function, Region, Target};

const PT_LOAD: u32 = 1;
pub(super) const PT_DYNAMIC: u32 = 2;
pub(super) const PT_GNU_EH_FRAME: u32 = 0x6474_e550;

/// The address of the segment of some kind in the file whose ELF header starts `header`.
pub(super) fn segment_address(target: Target, header: Region<'_>, kind: u32) -> Option<u64> {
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
    let ((first_offset, first_address), (_, segment)) = (address_of(PT_LOAD)?, address_of(kind)?);
    Some(header.address.wrapping_add(first_offset).wrapping_sub(first_address).wrapping_add(segment))
}

/// The function at `address`, if the index at `index` in `tables` lists it.
pub(super) fn function(target: Target, tables: Region<'_>, index: u64, address: u64) -> Option<Function> {
    let index = FrameIndex::parse(target.order(), Region::new(index, tables.from(index)))?;
    index.function(target, address, |at| Some(tables.from(at)))
}
