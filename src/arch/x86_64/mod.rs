//! x86-64.

pub(super) mod encoding;
mod frame;
pub(super) mod insn;
mod native;
pub(super) mod opcode;
mod ptrace;
pub(super) mod regs;
mod remedy;
mod signal;

use crate::descriptor::{Arch, InstructionSet, KernelChain, LinkInChain, Linking, Ops, WithoutPc};
use crate::ByteOrder;

const EM_386: u16 = 3;
const EM_X86_64: u16 = 62;

static X86_64: Arch = Arch(Ops {
    name: "x86_64",
    is_uname: |machine| machine == "amd64",
    is_elf: |machine, is_64_bit, _| machine == EM_X86_64 && is_64_bit,
    variant: |_, _| 0,
    attributes_section: None,
    linking: Linking { machines: &[EM_X86_64, EM_386], stub_alignment: 8, ..Linking::PLAIN },
    remedy: remedy::REMEDY,
    ptrace: ptrace::PTRACE,
    orders: &[ByteOrder::Little],
    word: 8,
    kernel_start: 1 << 63,
    address_bits: &[],
    mode_mask: 0,
    register_names: &regs::NAMES,
    sample_mask: regs::SAMPLE_MASK,
    stale_in_syscall: 0,
    from_dwarf: regs::from_dwarf,
    pc: regs::IP,
    sp: regs::SP,
    link: None,
    resolver_link: None,
    saves_link_in_caller: false,
    wide_saves: false,
    millicode_link: None,
    exact_tables: true,
    // glibc's lazy binding keeps its frame in rbx.
    frame_pointers: &[regs::BP, regs::BX],
    callee_saved: regs::CALLEE_SAVED,
    records: &[frame::RECORD],
    unchecked_record: Some(&frame::RECORD),
    floating_pointers: &[],
    kernel_chain: KernelChain {
        record: Some(&frame::RECORD),
        link: LinkInChain::Absent,
        signal_records: 0,
        without_pc: WithoutPc::Skid,
    },
    instruction_sets: &[InstructionSet { decode: insn::decode, sieve: encoding::SIEVE, alignment: 1, literal_reach: 0, call_lengths: &[5, 2, 3, 6, 4, 7, 8], depends_on_flags: |_, _| false }],
    guess_mode: |_, _| 0,
    kernel_helpers: &[],
    native: native::NATIVE,
    got_slot: insn::got_slot,
    signal_frame: signal::frame,
});

pub(super) static ABIS: [&Arch; 1] = [&X86_64];
