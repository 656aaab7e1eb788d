//! An architecture together with what a file or recording adds to it.

use core::fmt;

use super::{Arch, Code};
use crate::abi::{ByteOrder, Region};

/// The machine that a stack comes from: instruction set, ABI and byte order.
#[derive(Clone, Copy)]
pub struct Target {
    pub(crate) arch: &'static Arch,
    order: ByteOrder,
    pub(crate) variant: u8,
}

impl Target {
    /// The target whose files have these ELF flags.
    pub(crate) fn new(arch: &'static Arch, order: ByteOrder, elf_flags: u32) -> Self {
        Self { arch, order, variant: (arch.variant)(elf_flags, &[]) }
    }

    /// `riscv64`, `riscv32`, `arm64`, `mips-o32`, `mips-n32`, `mips-n64`, `arm`, `powerpc`, `x86_64` or `i386`.
    pub fn name(self) -> &'static str {
        self.arch.name
    }

    /// The byte order of data.
    #[inline]
    pub fn order(self) -> ByteOrder {
        self.order
    }

    /// The size of a pointer in bytes.
    pub fn word_size(self) -> usize {
        self.arch.word.into()
    }

    /// perf's names for the registers, in the order of their numbers.
    pub fn register_names(self) -> &'static [&'static str] {
        self.arch.register_names
    }

    /// The number of the program counter.
    pub fn pc_register(self) -> usize {
        self.arch.pc.into()
    }

    /// The number of the stack pointer.
    pub fn sp_register(self) -> usize {
        self.arch.sp.into()
    }

    /// Adds what a file's attributes section says about its encodings.
    ///
    /// Only riscv's Zcmp needs it. The `-march` string does as well as the bytes of `.riscv.attributes`.
    pub fn with_attributes(self, attributes: &[u8]) -> Self {
        Self { variant: self.variant | (self.arch.variant)(0, attributes), ..self }
    }

    /// Where the pointer is within the slot of a saved register.
    pub(crate) fn offset_in_slot(self) -> i32 {
        if self.arch.wide_saves && self.order.is_big() { 4 } else { 0 }
    }

    /// The pointer at `address`.
    #[inline]
    pub(crate) fn read_word(self, memory: Region<'_>, address: u64) -> Option<u64> {
        let bytes = memory.from(address);
        if self.arch.word == 8 { self.order.u64(bytes, 0) } else { self.order.u32(bytes, 0).map(u64::from) }
    }

    /// The GOT slot through which the PLT stub at `address` jumps.
    pub(crate) fn got_slot(self, code: Region<'_>, address: u64) -> Option<u64> {
        (self.arch.got_slot)(&Code { target: self, region: code }, address).map(|slot| slot & self.arch.word_mask())
    }
}

/// Targets are equal if their programs can share a process, whatever extensions they use.
impl PartialEq for Target {
    fn eq(&self, other: &Self) -> bool {
        core::ptr::eq(self.arch, other.arch) && self.order == other.order
    }
}

impl Eq for Target {}

impl fmt::Debug for Target {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} ({:?})", self.name(), self.order)
    }
}
