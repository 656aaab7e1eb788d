//! What an architecture tells the rest of fpwalk, in the manner of a kernel ops table.
//!
//! This module declares the table and the types that it speaks in. The folders of `arch` fill it in.

mod frame;
mod insn;
mod linking;
mod native;
mod ptrace;
mod remedy;
mod segment;
mod target;

pub(crate) use frame::{KernelChain, LinkInChain, Record, SignalFrame, WithoutPc};
pub(crate) use insn::{Delay, Effect, Flow, Insn, JumpTable, bits, displaced, signed};
pub(crate) use linking::{ImplicitGot, Linking};
#[allow(unused_imports)]
pub(crate) use native::{Native, assemble_regs_load};
pub(crate) use ptrace::{Ptrace, Table};
pub(crate) use remedy::Remedy;
pub(crate) use segment::{Code, InstructionSet, Sieve};
pub use target::Target;

use core::ops::Range;

use crate::abi::{ByteOrder, Pc};

/// The most registers that a walk carries from a frame to its caller, besides sp.
pub(crate) const MAX_FRAME_POINTERS: usize = 3;

/// One architecture and ABI. The registry makes it deref to its table.
pub(crate) struct Arch(pub Ops);

/// What a port fills in. Register numbers are perf's.
pub(crate) struct Ops {
    pub name: &'static str,
    /// Whether a `uname -m` string stands for this ABI.
    pub is_uname: fn(&str) -> bool,
    /// Whether an ELF file with this machine, class (true for 64 bits) and flags uses this ABI.
    pub is_elf: fn(u16, bool, u32) -> bool,
    /// Tells apart encodings that conflict, from ELF flags and the bytes of `attributes_section`.
    pub variant: fn(u32, &[u8]) -> u8,
    pub attributes_section: Option<&'static str>,
    pub linking: Linking,
    pub remedy: Remedy,
    /// Only for the architecture that this build runs on.
    pub native: Option<&'static Native>,
    pub ptrace: Ptrace,
    pub orders: &'static [ByteOrder],
    /// The size of a pointer.
    pub word: u8,
    /// The lowest address that is surely the kernel's.
    pub kernel_start: u64,
    /// The address widths in use, widest first, where the bits above them may hold a signature.
    pub address_bits: &'static [u8],
    /// The bit of a code address that selects a second instruction set, or 0.
    pub mode_mask: u64,

    pub register_names: &'static [&'static str],
    /// The registers to ask perf_event_open for.
    pub sample_mask: u64,
    /// The registers that hold stale values in a sample taken inside a system call.
    pub stale_in_syscall: u64,
    pub from_dwarf: fn(u16) -> Option<u8>,
    pub pc: u8,
    pub sp: u8,
    /// Where a call leaves the return address; `None` if it is pushed.
    pub link: Option<u8>,
    /// Where a lazy-binding stub, or a prologue that reads the pc, keeps the return address for a while.
    pub resolver_link: Option<u8>,
    /// The record is a back chain: every function that makes a call has one, and saves its return address in its
    /// caller's frame, above its own CFA.
    pub saves_link_in_caller: bool,
    /// Pointers of 32 bits are saved as registers of 64.
    pub wide_saves: bool,
    /// Where a call of a helper that builds its caller's frame leaves the return address.
    pub millicode_link: Option<u8>,
    /// The ABI wants unwind tables to be right at every instruction, and compilers comply.
    pub exact_tables: bool,
    /// The callee-saved registers that a caller's frame may depend on: frame pointers, and registers in which stubs
    /// keep a return address. The kernel's walker follows the first. There are at most [`MAX_FRAME_POINTERS`].
    pub frame_pointers: &'static [u8],
    pub callee_saved: u32,

    /// The fixed frame record layouts.
    pub records: &'static [Record],
    /// The layout to assume when the code is not at hand.
    pub unchecked_record: Option<&'static Record>,
    /// The frame pointers that lie at no fixed distance from the saved registers.
    pub floating_pointers: &'static [u8],
    pub kernel_chain: KernelChain,

    /// The usual instruction set and, where `mode_mask` is not 0, the one that the mode bit selects.
    pub instruction_sets: &'static [InstructionSet],
    /// The mode bit of an interrupted pc, judged from the code around it.
    pub guess_mode: fn(&Code<'_>, u64) -> u64,
    /// The fixed addresses at which the kernel provides frameless helpers, which no file holds.
    pub kernel_helpers: &'static [Range<u64>],
    /// The GOT slot through which the PLT stub at an address jumps.
    pub got_slot: fn(&Code<'_>, u64) -> Option<u64>,
    /// The signal frame at sp, if the address is the start of a signal trampoline.
    pub signal_frame: fn(&Code<'_>, u64) -> Option<&'static SignalFrame>,
}

impl Arch {
    #[inline]
    pub const fn word_mask(&self) -> u64 {
        u64::MAX >> (64 - 8 * self.ops().word as u32)
    }

    /// An address without its mode bit or sign extension.
    #[inline]
    pub fn code_address(&self, address: u64) -> u64 {
        address & self.word_mask() & !self.mode_mask
    }

    /// An address inside the current instruction. A call may be the last instruction of its function.
    #[inline]
    pub fn lookup_address(&self, pc: Pc) -> u64 {
        self.code_address(pc.address).wrapping_sub(pc.after_call.into())
    }

    /// The instruction set of a code address, which carries the mode bit.
    #[inline]
    pub fn instruction_set(&self, address: u64) -> &'static InstructionSet {
        &self.instruction_sets[usize::from(address & self.mode_mask != 0)]
    }

    /// The bits of a return address that are likeliest to be its signature; none where addresses are not signed.
    #[inline]
    pub fn likely_signature_bits(&self) -> u64 {
        self.address_bits.first().map_or(0, |&bits| u64::MAX << bits)
    }

    #[inline]
    pub fn without_signature(address: u64, signature_bits: u64) -> u64 {
        /// It says whether the address is in the user's or the kernel's half, and is never part of a signature.
        const HALF_BIT: u64 = 1 << 55;
        if address & HALF_BIT == 0 { address & !signature_bits } else { address | signature_bits }
    }

    /// What a return address may be without its signature, the likeliest first.
    #[inline]
    pub fn unsigned(&self, address: u64) -> impl Iterator<Item = u64> + use<> {
        let other_widths = self.address_bits.iter().skip(1).map(|&bits| u64::MAX << bits);
        core::iter::once(self.likely_signature_bits())
            .chain(other_widths)
            .map(move |bits| Self::without_signature(address, bits))
    }

    /// The register that holds the return address at entry; the pc stands in where it is pushed.
    pub fn return_register(&self) -> u8 {
        self.link.unwrap_or(self.pc)
    }

    /// The distance from sp at a function's entry to the CFA.
    pub fn entry_frame(&self) -> i32 {
        if self.link.is_some() { 0 } else { self.word.into() }
    }
}
