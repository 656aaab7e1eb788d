//! What an architecture tells the rest of fpwalk, in the manner of a kernel ops table.

use crate::code::{Code, Insn};
use crate::walk::{Pc, Rule, Source};
use crate::{ByteOrder, Stop};

/// One instruction set and ABI. Register numbers are perf's.
pub(crate) struct Arch {
    pub name: &'static str,
    /// Whether a `uname -m` string stands for this ABI.
    pub is_uname: fn(&str) -> bool,
    /// Whether an ELF file with this machine, class (true for 64 bits) and flags uses this ABI.
    pub is_elf: fn(u16, bool, u32) -> bool,
    /// Tells apart encodings that conflict, from ELF flags and the bytes of `attributes_section`.
    pub variant: fn(u32, &[u8]) -> u8,
    pub attributes_section: Option<&'static str>,
    pub linking: super::Linking,
    pub remedy: super::Remedy,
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
    /// Where a lazy-binding stub keeps the return address while it calls the resolver.
    pub resolver_link: Option<u8>,
    /// Pointers of 32 bits are saved as registers of 64.
    pub wide_saves: bool,
    /// Where a call of a helper that builds its caller's frame leaves the return address.
    pub millicode_link: Option<u8>,
    /// The ABI wants unwind tables to be right at every instruction, and compilers comply.
    pub exact_tables: bool,
    /// The one or two registers that compilers use as frame pointers. The kernel's walker follows the first.
    pub frame_pointers: &'static [u8],
    pub callee_saved: u32,

    /// The fixed frame record layouts.
    pub records: &'static [Record],
    /// The layout to assume when the code is not at hand.
    pub unchecked_record: Option<&'static Record>,
    /// A frame pointer that lies at no fixed distance from the saved registers.
    pub floating_pointer: Option<u8>,
    pub kernel_chain: KernelChain,

    /// Decodes the instruction at an address, which carries the mode bit.
    pub decode: fn(&Code<'_>, u64) -> Option<Insn>,
    /// Instructions start at multiples of this.
    pub alignment: u8,
    /// How far after its load a constant may lie among the instructions; 0 if compilers put none there.
    pub literal_reach: u16,
    /// The distances from a call to its return address.
    pub call_lengths: &'static [u8],
    /// The mode bit of an interrupted pc, judged from the code around it.
    pub guess_mode: fn(&Code<'_>, u64) -> u64,
    /// The GOT slot through which the PLT stub at an address jumps.
    pub got_slot: fn(&Code<'_>, u64) -> Option<u64>,
    /// The signal frame at sp, if the address is the start of a signal trampoline.
    pub signal_frame: fn(&Code<'_>, u64) -> Option<&'static SignalFrame>,
}

impl Arch {
    #[inline]
    pub fn word_mask(&self) -> u64 {
        u64::MAX >> (64 - 8 * u32::from(self.word))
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

    /// Tries a return address without its signature. No recording says how many bits that takes, so the widest
    /// address that is code wins. Bit 55 selects the user or the kernel half.
    #[inline(always)]
    pub fn try_unsigned<T>(&self, address: u64, mut attempt: impl FnMut(u64) -> Result<T, Stop>) -> Result<T, Stop> {
        let unsigned =
            |bits: &u8| if address >> 55 & 1 == 0 { address & !(u64::MAX << bits) } else { address | u64::MAX << bits };
        let mut widths = self.address_bits.iter();
        let mut candidate = widths.next().map_or(address, unsigned);
        loop {
            match (attempt(candidate), widths.next()) {
                (Err(Stop::NotCode), Some(bits)) => candidate = unsigned(bits),
                (result, _) => return result,
            }
        }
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

/// A frame record: the saved frame pointer and return address, at fixed offsets from the frame pointer.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct Record {
    pub pointer: u8,
    pub saved_pointer: i32,
    /// `None` for the short record of a leaf, which keeps its return address in the link register.
    pub return_address: Option<i32>,
    /// The offset of the CFA, where the ABI fixes it.
    pub cfa: Option<i32>,
    /// Whether the kernel's walker for user stacks reads this layout.
    pub kernel_follows: bool,
}

impl Record {
    pub fn rule(&self, arch: &Arch) -> Rule {
        let in_link = Source::Register(arch.return_register(), 0);
        Rule {
            cfa: self.cfa.map_or(Source::Unknown, |offset| Source::Register(self.pointer, offset)),
            return_address: self.return_address.map_or(in_link, |offset| Source::Memory(self.pointer, offset)),
            frame_pointers: [Source::Memory(self.pointer, self.saved_pointer), Source::Unknown],
        }
    }
}

/// How the kernel's walker builds a user chain.
#[derive(Debug)]
pub(crate) struct KernelChain {
    /// The record that it follows; `None` if it has no walker.
    pub record: Option<&'static Record>,
    /// It puts the link register in place of the first record's return address.
    pub starts_with_link: bool,
    /// The records that the kernel itself pushes for a signal handler.
    pub signal_records: usize,
    pub without_pc: WithoutPc,
}

/// What it means when the kernel part of a chain does not start with the sampled pc.
#[derive(Clone, Copy, Debug)]
pub(crate) enum WithoutPc {
    /// The hardware gave a more precise pc than that of the registers from which the chain starts.
    Skid,
    /// The walker left the pc out.
    FirstFrameLost,
    /// The walker listed every word on the stack that points into the kernel's code, stale ones too.
    StackScan,
}

/// Where the kernel saves the interrupted registers, as offsets from sp at the trampoline.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct SignalFrame {
    pub pc: u16,
    /// Register numbers with their offsets.
    pub registers: &'static [(u8, u16)],
    /// The status register's offset, and its bit that gives the pc's mode.
    pub mode: Option<(u16, u8)>,
}
