//! `.eh_frame_hdr`: the sorted index of `.eh_frame`. It says where functions start and end, even in a stripped file.
//!
//! No rule is read here. Only the encodings that linkers write are known, and for any other there is no index.

use core::ops::Range;

use crate::abi::{ByteOrder, Region};
use crate::{Function, Target};

const VERSION: u8 = 1;
/// `DW_EH_PE_*`: a signed 4-byte distance from the field itself, an unsigned 4-byte number, and a signed 4-byte
/// distance from the start of the index.
const PCREL_SDATA4: u8 = 0x1b;
const UDATA4: u8 = 0x03;
const DATAREL_SDATA4: u8 = 0x3b;

/// Offsets in the index.
const EH_FRAME_PTR: usize = 4;
const FDE_COUNT: usize = 8;
const TABLE: usize = 12;
/// Offsets in a frame description entry (FDE) whose addresses are `PCREL_SDATA4`.
const PC_BEGIN: usize = 8;
const PC_RANGE: usize = 12;
const AUGMENTATION_LENGTH: usize = 16;

const DW_CFA_NOP: u8 = 0x00;
const DW_CFA_ADVANCE_LOC1: u8 = 0x02;
const DW_CFA_ADVANCE_LOC4: u8 = 0x04;
const DW_CFA_UNDEFINED: u8 = 0x07;
/// These carry the distance in their low six bits.
const DW_CFA_ADVANCE_LOC_FIRST: u8 = 0x40;
const DW_CFA_ADVANCE_LOC_LAST: u8 = 0x7f;

#[derive(Clone, Copy)]
pub(crate) struct FrameIndex<'a> {
    order: ByteOrder,
    address: u64,
    /// Where `.eh_frame` starts.
    pub eh_frame: u64,
    /// A function's start and its FDE's address, in order. A linker that can't read every FDE lists none.
    table: &'a [[u8; 8]],
}

/// What an FDE says about its code as a whole.
pub(crate) struct Extent {
    pub addresses: Range<u64>,
    pub opening: Opening,
}

/// The state in which an FDE's code starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Opening {
    /// With no frame: the start is a function's entry.
    Entry,
    /// With no value in this DWARF register. If that is the return address, a thread starts here.
    Undefined(u8),
    /// With a frame in place, as a function's cold part does.
    InFrame,
}

impl<'a> FrameIndex<'a> {
    /// `section` starts with the index, and may go on past its end.
    pub fn parse(order: ByteOrder, section: Region<'a>) -> Option<Self> {
        let Region { address, bytes } = section;
        let &[VERSION, PCREL_SDATA4, count_encoding, table_encoding] = bytes.first_chunk()? else { return None };
        let eh_frame = displaced(order, address.wrapping_add(EH_FRAME_PTR as u64), bytes, EH_FRAME_PTR)?;
        let table = match (count_encoding, table_encoding) {
            (UDATA4, DATAREL_SDATA4) => {
                bytes.get(TABLE..)?.as_chunks().0.get(..order.u32(bytes, FDE_COUNT)? as usize)?
            }
            _ => &[],
        };
        Some(Self { order, address, eh_frame, table })
    }

    pub fn has_table(&self) -> bool {
        !self.table.is_empty()
    }

    fn count_up_to(&self, address: u64) -> usize {
        self.table.partition_point(|entry| displaced(self.order, self.address, entry, 0) <= Some(address))
    }

    /// The start of the first function above `address`.
    pub fn start_after(&self, address: u64) -> Option<u64> {
        displaced(self.order, self.address, self.table.get(self.count_up_to(address))?, 0)
    }

    /// The start of the last function at or below `address`, and the address of its FDE.
    pub fn entry_for(&self, address: u64) -> Option<(u64, u64)> {
        let entry = self.table.get(self.count_up_to(address).checked_sub(1)?)?;
        displaced(self.order, self.address, entry, 0).zip(displaced(self.order, self.address, entry, 4))
    }

    /// The code around `address`, if an FDE covers it. `bytes_from` gives the file's bytes from an address on.
    pub fn extent<'b>(&self, address: u64, bytes_from: impl FnOnce(u64) -> Option<&'b [u8]>) -> Option<Extent> {
        let (start, fde_address) = self.entry_for(address)?;
        let bytes = bytes_from(fde_address)?;
        let fde = bytes.get(..(self.order.u32(bytes, 0)? as usize).checked_add(size_of::<u32>())?)?;
        // A match also proves that the FDE has the usual encoding.
        let pc_begin = displaced(self.order, fde_address.wrapping_add(PC_BEGIN as u64), fde, PC_BEGIN)?;
        // An FDE with 8-byte addresses, as on mips64, matches too, but then this is the start's upper half: 0 or -1.
        let length = u64::try_from(self.order.u32(fde, PC_RANGE)?.cast_signed()).ok()?;
        let addresses = start..start.checked_add(length)?;
        let instructions = fde.get(AUGMENTATION_LENGTH + 1 + usize::from(*fde.get(AUGMENTATION_LENGTH)?)..)?;
        let opening = match *instructions {
            [DW_CFA_UNDEFINED, register, ..] => Opening::Undefined(register),
            []
            | [DW_CFA_NOP | DW_CFA_ADVANCE_LOC1..=DW_CFA_ADVANCE_LOC4, ..]
            | [DW_CFA_ADVANCE_LOC_FIRST..=DW_CFA_ADVANCE_LOC_LAST, ..] => Opening::Entry,
            _ => Opening::InFrame,
        };
        (pc_begin == start && addresses.contains(&address)).then_some(Extent { addresses, opening })
    }

    /// The function around `address`, from the index alone. `bytes_from` is as for [`Self::extent`].
    pub fn function<'b>(
        &self,
        target: Target,
        address: u64,
        bytes_from: impl FnOnce(u64) -> Option<&'b [u8]>,
    ) -> Option<Function> {
        // The index does not say which instruction set a function is in.
        if target.arch.mode_mask != 0 {
            return None;
        }
        let extent = self.extent(address, bytes_from)?;
        let function = Function::new(extent.addresses.start, extent.addresses.end - extent.addresses.start);
        let is_return_register =
            |dwarf: u8| (target.arch.from_dwarf)(dwarf.into()) == Some(target.arch.return_register());
        Some(match extent.opening {
            Opening::Entry => function,
            Opening::Undefined(register) if is_return_register(register) => function.root(),
            _ => Function { is_fragment: true, ..function },
        })
    }
}

/// `base` plus the signed 4-byte distance at `offset`.
fn displaced(order: ByteOrder, base: u64, bytes: &[u8], offset: usize) -> Option<u64> {
    Some(base.wrapping_add_signed(order.u32(bytes, offset)?.cast_signed().into()))
}
