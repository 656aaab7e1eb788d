//! 32-bit Arm from ARMv4T on: the ARM and Thumb instruction sets. Bit 0 of a code address selects Thumb.

mod encoding;
mod frame;
mod insn;
mod mode;
mod plt;
mod native;
mod ptrace;
mod regs;
mod remedy;
mod signal;
mod switch;
#[cfg(all(test, feature = "std"))]
mod tests;
mod thumb;
mod thumb_wide;
mod transfer;

use core::ops::Range;

use crate::descriptor::{Arch, InstructionSet, KernelChain, LinkInChain, Linking, Ops, WithoutPc};
use crate::ByteOrder;

const EM_ARM: u16 = 40;
const EF_ARM_BE8: u32 = 0x0080_0000;
/// Before ARMv6, a big-endian program had big-endian instructions too.
const BE32: u8 = 1;

/// Flags of 0 stand for a target that no file was seen for.
fn variant(flags: u32, _attributes: &[u8]) -> u8 {
    if flags != 0 && flags & EF_ARM_BE8 == 0 { BE32 } else { 0 }
}

/// `__kuser_memory_barrier`, `__kuser_cmpxchg` and `__kuser_get_tls` in the `[vectors]` page, which ARMv5 code calls for
/// atomics and thread-local storage. `__kuser_cmpxchg64` lies below them. It has a frame that depends on the kernel.
const FRAMELESS_HELPERS: Range<u64> = 0xffff_0fa0..0xffff_0ffc;

const ARM_CODE: InstructionSet = InstructionSet {
    decode: insn::decode,
    sieve: insn::SIEVE,
    alignment: 4,
    literal_reach: 4100,
    call_lengths: &[4],
    depends_on_flags: insn::depends_on_flags,
};

const THUMB_CODE: InstructionSet = InstructionSet {
    decode: thumb::decode,
    sieve: thumb::SIEVE,
    alignment: 2,
    literal_reach: 4100,
    call_lengths: &[4, 2],
    depends_on_flags: thumb::depends_on_flags,
};

static ARM: Arch = Arch(Ops {
    name: "arm",
    is_uname: |machine| machine.starts_with("armv"),
    is_elf: |machine, _, _| machine == EM_ARM,
    variant,
    attributes_section: None,
    linking: Linking { machines: &[EM_ARM], table_segment: Some((".ARM.exidx", 0x7000_0001)), ..Linking::PLAIN },
    remedy: remedy::REMEDY,
    ptrace: ptrace::PTRACE,
    orders: &[ByteOrder::Little, ByteOrder::Big],
    word: 4,
    // Under a 64-bit kernel a process has all four gigabytes.
    kernel_start: 1 << 32,
    address_bits: &[],
    mode_mask: 1,
    register_names: &regs::NAMES,
    sample_mask: 0xffff,
    stale_in_syscall: 0,
    from_dwarf: regs::from_dwarf,
    pc: regs::PC,
    sp: regs::SP,
    link: Some(regs::LR),
    resolver_link: None,
    saves_link_in_caller: false,
    wide_saves: false,
    millicode_link: None,
    exact_tables: false,
    frame_pointers: &[regs::FP, regs::R7],
    callee_saved: regs::CALLEE_SAVED,
    records: &frame::RECORDS,
    unchecked_record: None,
    floating_pointers: &[regs::R7],
    kernel_chain: KernelChain {
        record: Some(&frame::RECORDS[0]),
        link: LinkInChain::Absent,
        signal_records: 0,
        without_pc: WithoutPc::Skid,
    },
    instruction_sets: &[ARM_CODE, THUMB_CODE],
    guess_mode: mode::guess,
    kernel_helpers: &[FRAMELESS_HELPERS],
    native: native::NATIVE,
    got_slot: plt::got_slot,
    signal_frame: signal::frame,
});

pub(super) static ABIS: [&Arch; 1] = [&ARM];
