//! What `record` and `inject` add to an ordinary perf.data, in places that perf ignores. docs/stored-format.md is the
//! definition; no number here may ever change its meaning.

use super::layout::{Fields, U64, marker, short_name};
use super::sample::Sample;
use super::write::Body;
use crate::{ByteOrder, Origin, Stop};

pub(crate) const VERSION: u32 = 1;

/// Starts the body of each of our records. Their type is EVENT_TYPE, which perf has skipped since 3.12.
const TAG: &[u8; 6] = b"fpwalk";
/// perf 7 warns of an EVENT_TYPE record that is shorter than it used to be.
const SHORTEST_BODY: usize = 72;

/// An inferred frame is stored this far into its function, because other readers step back from a caller's address.
const INTO_FUNCTION: u64 = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Extension<'a> {
    Version(u32),
    /// An early copy of a feature, for a file that is never finished.
    Feature(u32, &'a [u8]),
    /// The next piece of a vDSO image of `size` bytes.
    Vdso {
        size: u32,
        piece: &'a [u8],
    },
    /// A function of the kernel or of a module, at its run-time address.
    KernelSymbol {
        address: u64,
        size: u64,
        name: &'a [u8],
    },
    /// An addition that this version can do without.
    Unknown,
}

impl<'a> Extension<'a> {
    /// `None` if the body of this EVENT_TYPE record isn't ours.
    pub(crate) fn parse(body: &'a [u8], order: ByteOrder) -> Option<Self> {
        let body = body.strip_prefix(TAG)?;
        let mut fields = Fields::new(body.get(2..)?, order);
        let sized = |fields: &mut Fields<'a>| fields.u32().and_then(|length| fields.bytes(length.into()));
        Some(match order.u16(body, 0)? {
            1 => Self::Version(fields.u32()?),
            2 => Self::Feature(fields.u32()?, sized(&mut fields)?),
            3 => Self::Vdso { size: fields.u32()?, piece: sized(&mut fields)? },
            4 => Self::KernelSymbol { address: fields.u64()?, size: fields.u64()?, name: short_name(fields.rest)? },
            _ => Self::Unknown,
        })
    }

    pub(super) fn encode(self, body: &mut Body) {
        let start = body.data.len();
        body.bytes(TAG);
        match self {
            Self::Version(version) => body.u16(1).u32(version),
            Self::Feature(number, bytes) => body.u16(2).u32(number).u32(bytes.len() as u32).bytes(bytes),
            Self::Vdso { size, piece } => body.u16(3).u32(size).u32(piece.len() as u32).bytes(piece),
            Self::KernelSymbol { address, size, name } => body.u16(4).u64(address).u64(size).name(name),
            Self::Unknown => body.u16(0),
        };
        body.data.resize(body.data.len().max(start + SHORTEST_BODY), 0);
    }
}

macro_rules! codes {
    ($type:ident, $encode:ident, $decode:ident, $unknown:ident: $($code:literal $variant:ident),*) => {
        fn $encode(value: $type) -> u8 {
            match value {
                $($type::$variant => $code,)*
            }
        }

        fn $decode(code: u8) -> $type {
            match code {
                $($code => $type::$variant,)*
                _ => $type::$unknown,
            }
        }
    };
}

codes! {
    Origin, origin_code, origin_of, Chain:
    1 Sampled, 2 FrameRecord, 3 UncheckedRecord, 4 LinkRegister, 5 Code, 6 Dwarf, 7 Ehabi, 8 Signal, 9 Chain,
    10 Inferred, 11 Missing
}

codes! {
    Stop, stop_code, stop_of, ChainEnded:
    1 Root, 2 NotRecorded, 3 UnknownArchitecture, 4 StackEnded, 5 OutsideStack, 6 Misaligned, 7 Descending, 8 Cycle,
    9 CrossesKernel, 10 NullFrame, 11 NotCode, 12 NotAfterCall, 13 Trampoline, 14 TooDeep, 15 MissingCode,
    16 UnknownEncoding, 17 UnknownLayout, 18 UnknownRegister, 19 NoFrameRecord, 20 ShortLeafRecord, 21 ChainEnded,
    22 ChainLimit, 23 Cancelled
}

/// One frame of a finished chain.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct StoredFrame {
    pub(crate) address: u64,
    pub(crate) origin: Origin,
    pub(crate) kernel: bool,
}

/// Turns frames into a chain's entries, and into the notes that end its sample: a byte for each entry, then the stop.
/// Frames beyond `room` entries are left out.
pub(super) fn encode_chain(
    frames: impl IntoIterator<Item = StoredFrame>,
    mut stop: Stop,
    room: usize,
    (entries, notes): (&mut Vec<u64>, &mut Vec<u8>),
) {
    entries.clear();
    notes.clear();
    let mut in_kernel = None;
    for frame in frames {
        if entries.len() + 2 > room {
            stop = Stop::TooDeep;
            break;
        }
        // A gap has no address of its own, and belongs to the part that it interrupts.
        let kernel = in_kernel.filter(|_| frame.origin == Origin::Missing).unwrap_or(frame.kernel);
        if in_kernel.replace(kernel) != Some(kernel) {
            entries.push(if kernel { marker::KERNEL } else { marker::USER });
            notes.push(0);
        }
        entries.push(frame.address.wrapping_add(if frame.origin == Origin::Inferred { INTO_FUNCTION } else { 0 }));
        notes.push(origin_code(frame.origin));
    }
    notes.push(stop_code(stop));
}

/// The frames of a sample in a stored recording, and its stop. `None` if the notes aren't there.
pub(crate) fn decode_chain<'a>(
    sample: &Sample<'a>,
    order: ByteOrder,
) -> Option<(impl Iterator<Item = StoredFrame> + use<'a>, Stop)> {
    let entries: &[U64] = sample.chain?;
    let tail = sample.parts[2];
    let notes = &tail[tail.len().checked_sub((entries.len() + 1).next_multiple_of(8))?..];
    let mut kernel = false;
    let frames = entries.iter().zip(notes).filter_map(move |(entry, &note)| {
        let (entry, origin) = (entry.get(order), origin_of(note));
        if note == 0 {
            kernel = entry == marker::KERNEL;
            return None;
        }
        let address = entry.wrapping_sub(if origin == Origin::Inferred { INTO_FUNCTION } else { 0 });
        Some(StoredFrame { address, origin, kernel })
    });
    Some((frames, stop_of(notes[entries.len()])))
}
