//! The one description of a frame that every method yields.

/// Where a value of the caller's is, in terms of this frame's registers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Source {
    Unknown,
    /// A register plus an offset.
    Register(u8, i32),
    /// The stack word at a register plus an offset.
    Memory(u8, i32),
}

/// How to get from a frame to its caller's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Rule {
    /// The canonical frame address: the caller's sp.
    pub cfa: Source,
    pub return_address: Source,
    /// The caller's values of [`Arch::frame_pointers`](crate::arch::Arch::frame_pointers).
    pub frame_pointers: [Source; 2],
}

impl Rule {
    /// The register number by which the other sources may refer to the CFA.
    pub const CFA: u8 = 33;
}
