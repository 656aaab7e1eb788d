//! Where a rule's values lie in its frame, worked out once as the rule is made.
//!
//! ```text
//!   top    +----------------+  the CFA: the caller's sp
//!          | return address |  slot -8
//!          | frame pointer  |  slot -16
//!          | ...            |
//!   floor  +----------------+  sp
//! ```
//!
//! As in ORC, a slot is an offset from the top. So a step adds to one register and checks one frame, and all its words
//! are then known to be aligned, and above the frame before.

use super::{Rule, Source};
use crate::descriptor::Arch;

/// For a value that is not in the frame. No frame has this slot, so a step need not ask first.
const NO_SLOT: i16 = 1;

/// Where a frame ends, and the slot of its return address: the part of a rule that the next step has to wait for.
///
/// It is one word, which a cache can hold. From the lowest bits on: the slot, the base register, [`Self::IS_CFA`], and
/// the offset from the register.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Top(pub u64);

impl Top {
    /// Without it the CFA is unknown, and the top is the end of the return address's slot.
    const IS_CFA: u64 = 1 << 24;
    const BASE_SHIFT: u32 = 16;
    const OFFSET_SHIFT: u32 = 32;

    #[inline]
    pub(super) fn new(arch: &Arch, cfa: Source, return_address: Source) -> Self {
        let word = i32::from(arch.word);
        let (base, offset, flag) = match (cfa, return_address) {
            (Source::Register(base, offset), _) => (base, offset, Self::IS_CFA),
            (Source::Unknown, Source::Memory(base, slot)) if slot <= i32::MAX - word => (base, slot + word, 0),
            // The CFA is stored or unknown, and nothing has a slot.
            _ => (Rule::CFA, 0, 0),
        };
        let offset = u64::from(offset.cast_unsigned());
        let top = Self(offset << Self::OFFSET_SHIFT | flag | u64::from(base) << Self::BASE_SHIFT);
        Self(top.0 | u64::from(top.slot_of(arch, return_address).cast_unsigned()))
    }

    #[inline(always)]
    pub(super) fn base(self) -> u8 {
        (self.0 >> Self::BASE_SHIFT) as u8
    }

    #[inline(always)]
    pub(super) fn offset(self) -> i32 {
        (self.0 >> Self::OFFSET_SHIFT) as i32
    }

    #[inline(always)]
    pub(super) fn is_cfa(self) -> bool {
        self.0 & Self::IS_CFA != 0
    }

    #[inline(always)]
    pub(super) fn return_slot(self) -> i16 {
        self.0 as i16
    }

    #[inline]
    fn slot_of(self, arch: &Arch, source: Source) -> i16 {
        let bytes = match source {
            Source::Memory(Rule::CFA, offset) => self.is_cfa().then_some(offset),
            Source::Memory(base, offset) if base == self.base() => offset.checked_sub(self.offset()),
            _ => None,
        };
        let slot = bytes.filter(|&bytes| bytes < 0 && bytes & (i32::from(arch.word) - 1) == 0);
        slot.and_then(|slot| slot.try_into().ok()).unwrap_or(NO_SLOT)
    }
}

/// The [`Source`] of a frame pointer, which is never a stored sp.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Place {
    kind: PlaceKind,
    base: u8,
    /// One that the function has left alone has the highest slot. A step reads that word anyway and then picks,
    /// since no processor can predict which functions save which registers.
    pub slot: i16,
    offset: i32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum PlaceKind {
    Unknown,
    Register,
    Memory,
}

impl Place {
    /// `number` is the frame pointer's own.
    #[inline]
    pub fn new(arch: &Arch, top: Top, number: Option<u8>, source: Source) -> Self {
        let (kind, base, offset) = match source {
            Source::Register(base, offset) => (PlaceKind::Register, base, offset),
            Source::Memory(base, offset) => (PlaceKind::Memory, base, offset),
            Source::Unknown | Source::StoredSp { .. } => (PlaceKind::Unknown, 0, 0),
        };
        let is_left_alone = number.is_some_and(|number| source == Source::Register(number, 0));
        let slot = if is_left_alone { -i16::from(arch.word) } else { top.slot_of(arch, source) };
        Self { kind, base, slot, offset }
    }

    #[inline(always)]
    pub fn is_saved(self) -> bool {
        self.kind == PlaceKind::Memory
    }

    #[inline(always)]
    pub fn is_unknown(self) -> bool {
        self.kind == PlaceKind::Unknown
    }

    pub fn source(self) -> Source {
        match self.kind {
            PlaceKind::Unknown => Source::Unknown,
            PlaceKind::Register => Source::Register(self.base, self.offset),
            PlaceKind::Memory => Source::Memory(self.base, self.offset),
        }
    }
}
