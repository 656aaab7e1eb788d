//! 32-bit Arm: the ARM and Thumb-2 instruction sets. Bit 0 of a code address selects Thumb.

mod frame;
mod insn;
mod regs;
mod remedy;
mod signal;
mod thumb;
mod thumb_wide;
mod transfer;

use crate::descriptor::{Arch, InstructionSet, KernelChain, Linking, WithoutPc};
use crate::ByteOrder;

const EM_ARM: u16 = 40;

static ARM: Arch = Arch {
    name: "arm",
    is_uname: |machine| machine.starts_with("armv"),
    is_elf: |machine, _, _| machine == EM_ARM,
    variant: |_, _| 0,
    attributes_section: None,
    linking: Linking { machines: &[EM_ARM], table_segment: Some((".ARM.exidx", 0x7000_0001)), ..Linking::PLAIN },
    remedy: remedy::REMEDY,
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
    wide_saves: false,
    millicode_link: None,
    exact_tables: false,
    frame_pointers: &[regs::FP, regs::R7],
    callee_saved: regs::CALLEE_SAVED,
    records: &frame::RECORDS,
    unchecked_record: None,
    floating_pointer: Some(regs::R7),
    kernel_chain: KernelChain {
        record: Some(&frame::RECORDS[0]),
        starts_with_link: false,
        signal_records: 0,
        without_pc: WithoutPc::Skid,
    },
    instruction_sets: &[InstructionSet { decode: insn::decode, alignment: 4, literal_reach: 4100, call_lengths: &[4] }, InstructionSet { decode: insn::decode, alignment: 2, literal_reach: 4100, call_lengths: &[4, 2] }],
    guess_mode: insn::guess_mode,
    kernel_helpers: &[],
    got_slot: insn::got_slot,
    signal_frame: signal::frame,
};

pub(super) static ABIS: [&Arch; 1] = [&ARM];
