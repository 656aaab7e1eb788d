//! The one description of a frame that every method yields.

use core::num::NonZeroU8;

use crate::abi::Registers;
use crate::descriptor::{Arch, MAX_FRAME_POINTERS, Record};

/// Where a value of the caller's is, in terms of this frame's registers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Source {
    Unknown,
    /// A register plus an offset.
    Register(u8, i32),
    /// The stack word at a register plus an offset.
    Memory(u8, i32),
    /// The sp that a function stored before it realigned its stack, plus `addend`. It is the stack word at
    /// `base + offset`, plus as many words as the register `index` holds.
    StoredSp {
        base: u8,
        index: Option<NonZeroU8>,
        offset: i32,
        addend: u8,
    },
}

/// How to get from a frame to its caller's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Rule {
    /// The canonical frame address: the caller's sp.
    pub cfa: Source,
    pub return_address: Source,
    /// The caller's values of [`Arch::frame_pointers`].
    pub frame_pointers: [Source; MAX_FRAME_POINTERS],
}

impl Rule {
    /// The register number by which the other sources may refer to the CFA.
    pub const CFA: u8 = Registers::COUNT as u8 - 1;

    /// `source_of` gives the source of each of the architecture's frame pointers, by its register number.
    pub fn new(arch: &Arch, cfa: Source, return_address: Source, mut source_of: impl FnMut(u8) -> Source) -> Self {
        let frame_pointers =
            core::array::from_fn(|index| arch.frame_pointers.get(index).map_or(Source::Unknown, |&it| source_of(it)));
        Self { cfa, return_address, frame_pointers }
    }

    /// The rule at a function's first instruction, and throughout a leaf that builds no frame.
    pub fn at_entry(arch: &Arch) -> Self {
        let return_address = arch.link.map_or(Source::Memory(arch.sp, 0), |link| Source::Register(link, 0));
        Self::new(arch, Source::Register(arch.sp, arch.entry_frame()), return_address, |it| Source::Register(it, 0))
    }
}

impl Record {
    pub fn rule(&self, arch: &Arch) -> Rule {
        let in_link = Source::Register(arch.return_register(), 0);
        if arch.saves_link_in_caller {
            let return_address = self.return_address.map_or(in_link, |offset| Source::Memory(Rule::CFA, offset));
            return Rule::new(arch, Source::Memory(self.pointer, self.saved_pointer), return_address, |_| {
                Source::Unknown
            });
        }
        Rule {
            cfa: self.cfa.map_or(Source::Unknown, |offset| Source::Register(self.pointer, offset)),
            return_address: self.return_address.map_or(in_link, |offset| Source::Memory(self.pointer, offset)),
            frame_pointers: [Source::Memory(self.pointer, self.saved_pointer), Source::Unknown, Source::Unknown],
        }
    }
}
