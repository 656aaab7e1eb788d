//! 32-bit powerpc, big-endian, with the System V ABI.

mod frame;
mod insn;
mod native;
mod opcodes;
mod ptrace;
mod regs;
mod remedy;
mod signal;

use crate::ByteOrder;
use crate::descriptor::{Arch, InstructionSet, KernelChain, LinkInChain, Linking, Ops, Sieve, WithoutPc};

const EM_PPC: u16 = 20;

static POWERPC: Arch = Arch(Ops {
    name: "powerpc",
    is_uname: |machine| machine == "ppc",
    is_elf: |machine, is_64_bit, _| machine == EM_PPC && !is_64_bit,
    variant: |_, _| 0,
    attributes_section: None,
    linking: Linking { machines: &[EM_PPC], ..Linking::PLAIN },
    ptrace: ptrace::PTRACE,
    remedy: remedy::REMEDY,
    native: native::NATIVE,
    orders: &[ByteOrder::Big],
    word: 4,
    // Under a 64-bit kernel a process has all four gigabytes.
    kernel_start: 1 << 32,
    address_bits: &[],
    mode_mask: 0,
    register_names: &regs::NAMES,
    sample_mask: regs::SAMPLE_MASK,
    stale_in_syscall: 0,
    from_dwarf: regs::from_dwarf,
    pc: regs::NIP,
    sp: regs::SP,
    link: Some(regs::LINK),
    resolver_link: Some(regs::R0),
    saves_link_in_caller: true,
    wide_saves: false,
    millicode_link: None,
    exact_tables: false,
    frame_pointers: &[regs::R31, regs::R11],
    callee_saved: regs::CALLEE_SAVED,
    records: &frame::RECORDS,
    unchecked_record: Some(&frame::RECORDS[0]),
    floating_pointers: &[regs::R31],
    kernel_chain: KernelChain {
        record: Some(&frame::RECORDS[0]),
        link: LinkInChain::Inserted,
        signal_records: 0,
        without_pc: WithoutPc::Skid,
    },
    instruction_sets: &[InstructionSet {
        decode: insn::decode,
        sieve: Sieve::LETS_ALL_THROUGH,
        alignment: 4,
        literal_reach: 0,
        call_lengths: &[4],
        depends_on_flags: |_, _| false,
    }],
    guess_mode: |_, _| 0,
    kernel_helpers: &[],
    got_slot: insn::got_slot,
    signal_frame: signal::frame,
});

pub(super) static ABIS: [&Arch; 1] = [&POWERPC];
