//! i386, which also runs under an x86-64 kernel. It shares most of its decoder with x86-64.

mod frame;
mod insn;
mod native;
mod ptrace;
mod regs;
mod remedy;
mod signal;

use crate::ByteOrder;
use crate::descriptor::{Arch, InstructionSet, KernelChain, LinkInChain, Linking, Ops, WithoutPc};

const EM_386: u16 = 3;

static I386: Arch = Arch(Ops {
    name: "i386",
    is_uname: |machine| matches!(machine, "i486" | "i586" | "i686"),
    is_elf: |machine, is_64_bit, _| machine == EM_386 && !is_64_bit,
    variant: |_, _| 0,
    attributes_section: None,
    linking: Linking { machines: &[EM_386], stub_alignment: 8, offset_in_got: insn::offset_in_got, ..Linking::PLAIN },
    ptrace: ptrace::PTRACE,
    remedy: remedy::REMEDY,
    orders: &[ByteOrder::Little],
    word: 4,
    // Under a 64-bit kernel a process has all four gigabytes.
    kernel_start: 1 << 32,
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
    // glibc's lazy binding keeps its frame in ebx.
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
    instruction_sets: &[InstructionSet {
        decode: insn::decode,
        sieve: super::x86_64::encoding::SIEVE,
        alignment: 1,
        literal_reach: 0,
        call_lengths: &[5, 2, 3, 6, 4, 7],
        depends_on_flags: |_, _| false,
    }],
    guess_mode: |_, _| 0,
    kernel_helpers: &[],
    native: native::NATIVE,
    got_slot: insn::got_slot,
    signal_frame: signal::frame,
});

pub(super) static ABIS: [&Arch; 1] = [&I386];
