//! AArch64, with signed return addresses.

mod frame;
mod insn;
mod native;
mod ptrace;
mod regs;
mod remedy;
mod signal;
mod word;

use crate::descriptor::{Arch, InstructionSet, KernelChain, LinkInChain, Linking, Ops, WithoutPc};
use crate::ByteOrder;

const EM_ARM: u16 = 40;
const EM_AARCH64: u16 = 183;

static ARM64: Arch = Arch(Ops {
    name: "arm64",
    is_uname: |machine| machine.starts_with("aarch64"),
    is_elf: |machine, is_64_bit, _| machine == EM_AARCH64 && is_64_bit,
    variant: |_, _| 0,
    attributes_section: None,
    linking: Linking { machines: &[EM_AARCH64, EM_ARM], go_stack_alignment: Some(16), ..Linking::PLAIN },
    remedy: remedy::REMEDY,
    ptrace: ptrace::PTRACE,
    orders: &[ByteOrder::Little, ByteOrder::Big],
    word: 8,
    kernel_start: 1 << 63,
    address_bits: &[48, 47, 42, 39, 36, 52],
    mode_mask: 0,
    register_names: &regs::NAMES,
    sample_mask: 0x1_ffff_ffff,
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
    frame_pointers: &[regs::FP],
    callee_saved: regs::CALLEE_SAVED,
    records: &[frame::RECORD],
    unchecked_record: Some(&frame::RECORD),
    floating_pointers: &[],
    kernel_chain: KernelChain {
        record: Some(&frame::RECORD),
        link: LinkInChain::Absent,
        signal_records: 1,
        without_pc: WithoutPc::Skid,
    },
    instruction_sets: &[InstructionSet { decode: insn::decode, sieve: insn::SIEVE, alignment: 4, literal_reach: 0, call_lengths: &[4], depends_on_flags: |_, _| false }],
    guess_mode: |_, _| 0,
    kernel_helpers: &[],
    native: native::NATIVE,
    got_slot: insn::got_slot,
    signal_frame: signal::frame,
});

pub(super) static ABIS: [&Arch; 1] = [&ARM64];
