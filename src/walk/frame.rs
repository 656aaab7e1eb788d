//! What a walk reports for each frame.

use super::{Next, Pc, Row};

/// One frame of a call stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Frame {
    /// The pc of an interrupted frame, or else a return address. Signature and Thumb bits are removed.
    pub address: u64,
    /// An address inside the frame's current instruction, at which to look up its name or source line.
    pub lookup_address: u64,
    /// How the frame was found.
    pub origin: Origin,
}

impl Frame {
    /// The frame at `pc`. No call precedes a signal trampoline, so it is named at its own address.
    #[inline(always)]
    pub(crate) fn at(address_mask: u64, pc: Pc, origin: Origin, row: &Row) -> Self {
        let address = pc.address & address_mask;
        let follows_call = pc.after_call && !matches!(row.next, Next::Signal(_));
        Self { address, lookup_address: address.wrapping_sub(follows_call.into()), origin }
    }
}

/// How a frame was found.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Origin {
    /// The pc of the sample or of the registers given.
    Sampled,
    /// A frame record, which the function's code shows to be in place.
    FrameRecord,
    /// A frame record that passed the bounds checks, of a function whose code was not at hand.
    UncheckedRecord,
    /// The link register of a function that had not saved it.
    LinkRegister,
    /// The frame layout read from the function's machine code.
    Code,
    /// DWARF call frame information.
    Dwarf,
    /// An ARM EHABI table.
    Ehabi,
    /// The registers that the kernel saved for a signal handler.
    Signal,
    /// An entry of the kernel's chain.
    Chain,
    /// A caller that the kernel's chain lost, named from the direct call to it. The address is its start.
    Inferred,
    /// A point at which the kernel's chain lost one or more callers that cannot be named.
    Missing,
    /// Go's own table of frame sizes.
    Pclntab,
}

impl Origin {
    /// A short, stable name, such as `frame-record`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Sampled => "sampled",
            Self::FrameRecord => "frame-record",
            Self::UncheckedRecord => "unchecked-record",
            Self::LinkRegister => "link-register",
            Self::Code => "code",
            Self::Dwarf => "dwarf",
            Self::Ehabi => "ehabi",
            Self::Signal => "signal",
            Self::Chain => "chain",
            Self::Inferred => "inferred",
            Self::Missing => "missing",
            Self::Pclntab => "pclntab",
        }
    }
}

/// What [`Program::return_address`](crate::Program::return_address) knows of a return address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ReturnAddress {
    /// It is what the call left.
    Genuine,
    /// It is a trampoline that stands in for this address.
    Replaces(u64),
    /// It is a trampoline, and what it replaced is not known. The walk stops.
    Hidden,
}
