//! MIPS: o32, n32 and n64, in both byte orders, up to release 6.

mod frame;
mod insn;
mod regs;
mod release6;
mod remedy;
mod signal;

use crate::descriptor::{Arch, ImplicitGot, InstructionSet, KernelChain, Linking, WithoutPc};
use crate::ByteOrder;

const EM_MIPS: u16 = 8;
const EF_MIPS_ABI2: u32 = 0x20;
/// Release 6 gives new meanings to the encodings that it removed.
const RELEASE_6: u8 = 1;
/// Cavium's cores branch on a bit with the encodings of coprocessor 2.
const OCTEON: u8 = 2;

fn variant(flags: u32, _attributes: &[u8]) -> u8 {
    match (flags >> 28, flags >> 16 & 0xff) {
        (9 | 10, _) => RELEASE_6,
        (_, 0x8b | 0x8d | 0x8e) => OCTEON,
        _ => 0,
    }
}

const LINKING: Linking = Linking {
    machines: &[EM_MIPS],
    // STO_MICROMIPS, which is also set in STO_MIPS16.
    mode_in_other: 0x80,
    split_info: true,
    // DT_MIPS_LOCAL_GOTNO, DT_MIPS_GOTSYM and DT_MIPS_SYMTABNO.
    implicit_got: Some(ImplicitGot {
        local_count_tag: 0x7000_000a,
        first_symbol_tag: 0x7000_0013,
        symbol_count_tag: 0x7000_0011,
        stub_size: 16,
        offset_of_callee: insn::offset_of_callee,
    }),
    ..Linking::PLAIN
};

const COMMON: Arch = Arch {
    name: "mips-o32",
    is_uname: |machine| matches!(machine, "mips" | "mipsel"),
    is_elf: |machine, is_64_bit, flags| machine == EM_MIPS && !is_64_bit && flags & EF_MIPS_ABI2 == 0,
    variant,
    attributes_section: None,
    linking: LINKING,
    remedy: remedy::REMEDY,
    orders: &[ByteOrder::Little, ByteOrder::Big],
    word: 4,
    kernel_start: 0x8000_0000,
    address_bits: &[],
    mode_mask: 1,
    register_names: &regs::NAMES,
    sample_mask: regs::SAMPLE_MASK,
    stale_in_syscall: regs::STALE_IN_SYSCALL,
    from_dwarf: regs::from_dwarf,
    pc: regs::PC,
    sp: regs::SP,
    link: Some(regs::RA),
    resolver_link: Some(regs::T7),
    wide_saves: false,
    millicode_link: None,
    exact_tables: false,
    frame_pointers: &[frame::POINTER],
    callee_saved: regs::CALLEE_SAVED,
    records: &[],
    unchecked_record: None,
    floating_pointer: Some(frame::POINTER),
    kernel_chain: KernelChain {
        record: None,
        starts_with_link: false,
        signal_records: 0,
        without_pc: WithoutPc::StackScan,
    },
    instruction_sets: &[InstructionSet { decode: insn::decode, alignment: 4, literal_reach: 0, call_lengths: &[8, 4] }, InstructionSet { decode: insn::decode, alignment: 4, literal_reach: 0, call_lengths: &[8, 4] }],
    guess_mode: |_, _| 0,
    kernel_helpers: &[],
    got_slot: insn::got_slot,
    signal_frame: signal::frame,
};

static O32: Arch = COMMON;

static N32: Arch = Arch {
    name: "mips-n32",
    wide_saves: true,
    is_uname: |_| false,
    is_elf: |machine, is_64_bit, flags| machine == EM_MIPS && !is_64_bit && flags & EF_MIPS_ABI2 != 0,
    ..COMMON
};

static N64: Arch = Arch {
    name: "mips-n64",
    is_uname: |machine| machine.starts_with("mips64"),
    is_elf: |machine, is_64_bit, _| machine == EM_MIPS && is_64_bit,
    word: 8,
    kernel_start: 1 << 63,
    ..COMMON
};

pub(super) static ABIS: [&Arch; 3] = [&O32, &N64, &N32];
