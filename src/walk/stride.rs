//! The short way through the usual frames: rules in plain numbers, and a loop that fits the processor's registers.
//!
//! It makes the same checks as the step function, and leaves a frame that fails one to it, to name the fault.

use super::engine::genuine;
use super::{Guide, Origin, Rule, Source, Stop};
use crate::descriptor::Arch;
use crate::{ByteOrder, Region, Target};

/// sp and the frame pointers: all that a walk knows at a return address.
pub(super) fn anchors(arch: &Arch) -> [Option<u8>; 3] {
    [Some(arch.sp), arch.frame_pointers.first().copied(), arch.frame_pointers.get(1).copied()]
}

/// A frame whose saved words lie together, at a fixed distance from one register.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Stride {
    /// The register, as an index into [`anchors`], and the offset from it of the lowest saved word.
    anchor: u8,
    lowest: i32,
    // The other offsets are from that word.
    return_address: u8,
    frame_pointers: [u8; 2],
    /// The first byte that the caller's frames may use, and whether that is the caller's sp.
    floor: u16,
    floor_is_sp: bool,
    origin: Origin,
}

/// In place of an offset: the register still has the caller's value.
const KEPT: u8 = u8::MAX;

impl Stride {
    pub fn of(arch: &Arch, rule: &Rule, origin: Origin) -> Option<Self> {
        let Source::Memory(base, return_address) = rule.return_address else { return None };
        if arch.frame_pointers.len() > 2 {
            return None;
        }
        let slot = |index: usize| match (arch.frame_pointers.get(index), rule.frame_pointers[index]) {
            (Some(_), Source::Memory(register, offset)) if register == base => Some(Some(offset)),
            (Some(&number), source) if source != Source::Register(number, 0) => None,
            _ => Some(None),
        };
        let slots = [slot(0)?, slot(1)?];
        let lowest = slots.into_iter().flatten().fold(return_address, i32::min);
        let above_slot = return_address.checked_add(arch.word.into())?;
        let floor = match rule.cfa {
            Source::Register(register, offset) if register == base && offset >= above_slot => offset,
            Source::Unknown => above_slot,
            _ => return None,
        };
        let distance = |offset: i32| offset.checked_sub(lowest).filter(|distance| distance % i32::from(arch.word) == 0);
        let small = |offset| u8::try_from(distance(offset)?).ok();
        Some(Self {
            anchor: anchors(arch).iter().position(|&anchor| anchor == Some(base))? as u8,
            lowest,
            return_address: small(return_address)?,
            frame_pointers: [slots[0].map_or(Some(KEPT), small)?, slots[1].map_or(Some(KEPT), small)?],
            floor: distance(floor)?.try_into().ok()?,
            floor_is_sp: rule.cfa != Source::Unknown,
            origin,
        })
    }
}

/// A walk that stands at a return address.
#[derive(Clone, Copy)]
pub(super) struct Run {
    pub address: u64,
    pub origin: Origin,
    /// How many more frames may be reported.
    pub room: usize,
    pub floor: u64,
    /// Of the [`anchors`].
    pub values: [u64; 3],
}

impl Run {
    /// The value of a register that is not known. It is misaligned, and far from any stack.
    pub const UNKNOWN: u64 = 0x8bad_8bad_8bad_8bad;

    /// Reports frames for as long as they have strides and pass the checks.
    #[inline]
    pub fn through(self, target: Target, stack: Region<'_>, guide: &mut impl Guide) -> Result<Self, Stop> {
        let arch = target.arch;
        // No address that the loop makes can wrap around.
        if stack.end() > arch.word_mask() - (1 << 16) {
            return Ok(self);
        }
        match (arch.word, target.order()) {
            (8, ByteOrder::Little) => self.with(stack, guide, u64::from_le_bytes),
            (8, ByteOrder::Big) => self.with(stack, guide, u64::from_be_bytes),
            (_, ByteOrder::Little) => self.with(stack, guide, |bytes| u32::from_le_bytes(bytes).into()),
            (_, ByteOrder::Big) => self.with(stack, guide, |bytes| u32::from_be_bytes(bytes).into()),
        }
    }

    #[inline(never)]
    fn with<const WORD: usize>(
        self,
        stack: Region<'_>,
        guide: &mut impl Guide,
        decode: impl Fn([u8; WORD]) -> u64,
    ) -> Result<Self, Stop> {
        let Self { mut address, mut origin, mut room, mut floor, values: [mut sp, mut first, mut second] } = self;
        while let Some(&stride) = guide.stride(address).filter(|_| room > 0) {
            let anchor = match stride.anchor {
                0 => sp,
                1 => first,
                _ => second,
            };
            let lowest = anchor.wrapping_add_signed(stride.lowest.into());
            if anchor == 0 || lowest < floor || lowest % WORD as u64 != 0 {
                break;
            }
            let saved = stack.from(lowest);
            let read = |offset: u8| Some(decode(*saved.get(offset.into()..)?.first_chunk()?));
            let restored = |offset, kept| if offset == KEPT { Some(kept) } else { read(offset) };
            let Some(found) = read(stride.return_address) else { break };
            let Some(next_first) = restored(stride.frame_pointers[0], first) else { break };
            let Some(next_second) = restored(stride.frame_pointers[1], second) else { break };

            if guide.pass(address, origin).is_break() {
                return Err(Stop::Cancelled);
            }
            address = genuine(found, Some(lowest + u64::from(stride.return_address)), guide)?;
            (origin, room, floor) = (stride.origin, room - 1, lowest + u64::from(stride.floor));
            (sp, first, second) = (if stride.floor_is_sp { floor } else { Self::UNKNOWN }, next_first, next_second);
        }
        Ok(Self { address, origin, room, floor, values: [sp, first, second] })
    }
}
