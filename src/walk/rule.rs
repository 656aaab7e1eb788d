//! The one description of a frame that every method yields.

use core::num::NonZeroU8;

use super::slots::{Place, Top};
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
    top: Top,
    cfa: Source,
    return_address: Source,
    pub(super) frame_pointers: [Place; MAX_FRAME_POINTERS],
}

impl Rule {
    /// The register number by which the other sources may refer to the CFA.
    pub const CFA: u8 = Registers::COUNT as u8 - 1;

    /// `source_of` gives the source of each of the architecture's frame pointers, by its register number.
    #[inline]
    pub fn new(arch: &Arch, cfa: Source, return_address: Source, mut source_of: impl FnMut(u8) -> Source) -> Self {
        let frame_pointers =
            core::array::from_fn(|index| arch.frame_pointers.get(index).map_or(Source::Unknown, |&it| source_of(it)));
        Self::from_sources(arch, cfa, return_address, frame_pointers)
    }

    /// The same, with the frame pointers in the order of [`Arch::frame_pointers`].
    #[inline]
    pub fn from_sources(
        arch: &Arch,
        cfa: Source,
        return_address: Source,
        frame_pointers: [Source; MAX_FRAME_POINTERS],
    ) -> Self {
        let top = Top::new(arch, cfa, return_address);
        let place =
            |index: usize| Place::new(arch, top, arch.frame_pointers.get(index).copied(), frame_pointers[index]);
        Self { top, cfa, return_address, frame_pointers: core::array::from_fn(place) }
    }

    #[inline(always)]
    pub fn top(&self) -> Top {
        self.top
    }

    /// The canonical frame address: the caller's sp.
    pub fn cfa(&self) -> Source {
        self.cfa
    }

    pub fn return_address(&self) -> Source {
        self.return_address
    }

    /// The caller's values of [`Arch::frame_pointers`].
    pub fn frame_pointers(&self) -> [Source; MAX_FRAME_POINTERS] {
        self.frame_pointers.map(Place::source)
    }

    #[inline]
    pub fn first_frame_pointer(&self) -> Source {
        self.frame_pointers[0].source()
    }

    /// The rule at a function's first instruction, and throughout a leaf that builds no frame.
    #[inline]
    pub fn at_entry(arch: &Arch) -> Self {
        let return_address = arch.link.map_or(Source::Memory(arch.sp, 0), |link| Source::Register(link, 0));
        Self::new(arch, Source::Register(arch.sp, arch.entry_frame()), return_address, |it| Source::Register(it, 0))
    }
}

impl Record {
    #[inline]
    pub fn rule(&self, arch: &Arch) -> Rule {
        let in_link = Source::Register(arch.return_register(), 0);
        if arch.saves_link_in_caller {
            let return_address = self.return_address.map_or(in_link, |offset| Source::Memory(Rule::CFA, offset));
            return Rule::new(arch, Source::Memory(self.pointer, self.saved_pointer), return_address, |_| {
                Source::Unknown
            });
        }
        Rule::from_sources(
            arch,
            self.cfa.map_or(Source::Unknown, |offset| Source::Register(self.pointer, offset)),
            self.return_address.map_or(in_link, |offset| Source::Memory(self.pointer, offset)),
            [Source::Memory(self.pointer, self.saved_pointer), Source::Unknown, Source::Unknown],
        )
    }
}
