//! RISC-V: RV64GC and RV32, with Zcmp and the save/restore millicode.

mod compressed;
mod frame;
mod insn;
mod native;
mod ptrace;
mod regs;
mod remedy;
mod signal;

use crate::descriptor::{Arch, InstructionSet, KernelChain, LinkInChain, Linking, Ops, WithoutPc};
use crate::ByteOrder;

const EM_RISCV: u16 = 243;
/// Zcmp takes over the encodings of `c.fsdsp`.
const ZCMP: u8 = 1;

const COMMON: Ops = Ops {
    name: "riscv64",
    is_uname: |machine| machine == "riscv",
    is_elf: |machine, is_64_bit, _| machine == EM_RISCV && is_64_bit,
    variant: |_, attributes| if attributes.windows(5).any(|name| name == b"_zcmp") { ZCMP } else { 0 },
    attributes_section: Some(".riscv.attributes"),
    linking: Linking { machines: &[EM_RISCV], ..Linking::PLAIN },
    remedy: remedy::REMEDY,
    ptrace: ptrace::RV64,
    orders: &[ByteOrder::Little],
    word: 8,
    kernel_start: 1 << 63,
    address_bits: &[],
    mode_mask: 0,
    register_names: &regs::NAMES,
    sample_mask: 0xffff_ffff,
    stale_in_syscall: 0,
    from_dwarf: regs::from_dwarf,
    pc: regs::PC,
    sp: regs::SP,
    link: Some(regs::RA),
    resolver_link: None,
    saves_link_in_caller: false,
    wide_saves: false,
    millicode_link: Some(regs::T0),
    exact_tables: false,
    frame_pointers: &[regs::S0],
    callee_saved: regs::CALLEE_SAVED,
    records: &frame::RECORDS_64,
    unchecked_record: Some(&frame::RECORDS_64[0]),
    floating_pointers: &[],
    kernel_chain: KernelChain {
        record: Some(&frame::RECORDS_64[0]),
        link: LinkInChain::ReplacesFirst,
        signal_records: 0,
        without_pc: WithoutPc::FirstFrameLost,
    },
    instruction_sets: &[InstructionSet { decode: insn::decode, sieve: insn::SIEVE, alignment: 2, literal_reach: 0, call_lengths: &[4, 2], depends_on_flags: |_, _| false }],
    guess_mode: |_, _| 0,
    kernel_helpers: &[],
    native: native::NATIVE,
    got_slot: insn::got_slot,
    signal_frame: signal::frame,
};

static RISCV64: Arch = Arch(COMMON);

static RISCV32: Arch = Arch(Ops {
    name: "riscv32",
    ptrace: ptrace::RV32,
    is_uname: |_| false,
    is_elf: |machine, is_64_bit, _| machine == EM_RISCV && !is_64_bit,
    word: 4,
    kernel_start: 0xc000_0000,
    records: &frame::RECORDS_32,
    unchecked_record: Some(&frame::RECORDS_32[0]),
    kernel_chain: KernelChain { record: Some(&frame::RECORDS_32[0]), ..COMMON.kernel_chain },
    ..COMMON
});

pub(super) static ABIS: [&Arch; 2] = [&RISCV64, &RISCV32];
