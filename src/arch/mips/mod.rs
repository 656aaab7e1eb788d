//! MIPS: o32, n32 and n64, in both byte orders, up to release 6. Bit 0 of a code address selects MIPS16 or microMIPS.

mod encoding;
mod frame;
mod insn;
mod micromips;
mod micromips_encoding;
mod mips16;
mod plt;
mod native;
mod ptrace;
mod regs;
mod release6;
mod remedy;
mod signal;
#[cfg(all(test, feature = "std"))]
mod tests;

use crate::descriptor::{Arch, Code, Insn, ImplicitGot, InstructionSet, KernelChain, LinkInChain, Linking, Ops, Sieve, WithoutPc};
use crate::ByteOrder;

const EM_MIPS: u16 = 8;
const EF_MIPS_ABI2: u32 = 0x20;
const EF_MIPS_ARCH_ASE_MICROMIPS: u32 = 0x0200_0000;
const EF_MIPS_ARCH: u32 = 0xf000_0000;
const EF_MIPS_ARCH_32R6: u32 = 0x9000_0000;
const EF_MIPS_ARCH_64R6: u32 = 0xa000_0000;
const EF_MIPS_MACH: u32 = 0x00ff_0000;
const EF_MIPS_MACH_OCTEON: u32 = 0x008b_0000;
const EF_MIPS_MACH_OCTEON2: u32 = 0x008d_0000;
const EF_MIPS_MACH_OCTEON3: u32 = 0x008e_0000;

/// Release 6 gives new meanings to the encodings that it removed.
const RELEASE_6: u8 = 1;
/// Cavium's cores branch on a bit with the encodings of coprocessor 2.
const OCTEON: u8 = 2;
/// Odd addresses are microMIPS, not MIPS16. No processor has both.
const MICROMIPS: u8 = 4;

fn variant(flags: u32, _attributes: &[u8]) -> u8 {
    let compressed = if flags & EF_MIPS_ARCH_ASE_MICROMIPS != 0 { MICROMIPS } else { 0 };
    match (flags & EF_MIPS_ARCH, flags & EF_MIPS_MACH) {
        (EF_MIPS_ARCH_32R6 | EF_MIPS_ARCH_64R6, _) => RELEASE_6,
        (_, EF_MIPS_MACH_OCTEON | EF_MIPS_MACH_OCTEON2 | EF_MIPS_MACH_OCTEON3) => OCTEON,
        _ => compressed,
    }
}

fn decode_compressed(code: &Code<'_>, address: u64) -> Option<Insn> {
    let is_o32 = !code.is_64_bit() && !code.target.arch.wide_saves;
    match code.target.variant {
        0 if is_o32 => mips16::decode(code, address),
        MICROMIPS if is_o32 => micromips::decode(code, address),
        // Neither their 64-bit forms nor microMIPS release 6 are read.
        _ => None,
    }
}

const STANDARD_CODE: InstructionSet = InstructionSet {
    decode: insn::decode,
    sieve: insn::SIEVE,
    alignment: 4,
    literal_reach: 0,
    call_lengths: &[8, 4],
    depends_on_flags: |_, _| false,
};

const COMPRESSED_CODE: InstructionSet = InstructionSet {
    decode: decode_compressed,
    sieve: Sieve {
        may_open_frame: |code, address| code.target.variant == MICROMIPS || mips16::may_open_frame(code, address),
        may_load_literal: |code, address| code.target.variant != MICROMIPS && mips16::may_load_literal(code, address),
        next_far_jump: None,
    },
    alignment: 2,
    // Only an extended `lw` reaches further, which it does in very long functions.
    literal_reach: 4096,
    call_lengths: &[4, 6, 2, 8],
    ..STANDARD_CODE
};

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
        offset_of_callee: plt::offset_of_callee,
    }),
    ..Linking::PLAIN
};

const COMMON: Ops = Ops {
    name: "mips-o32",
    is_uname: |machine| matches!(machine, "mips" | "mipsel"),
    is_elf: |machine, is_64_bit, flags| machine == EM_MIPS && !is_64_bit && flags & EF_MIPS_ABI2 == 0,
    variant,
    attributes_section: None,
    linking: LINKING,
    remedy: remedy::REMEDY,
    ptrace: ptrace::O32,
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
    saves_link_in_caller: false,
    wide_saves: false,
    millicode_link: None,
    exact_tables: false,
    frame_pointers: &frame::CARRIED,
    callee_saved: regs::CALLEE_SAVED,
    records: &[],
    unchecked_record: None,
    floating_pointers: &frame::POINTERS,
    kernel_chain: KernelChain {
        record: None,
        link: LinkInChain::Absent,
        signal_records: 0,
        without_pc: WithoutPc::StackScan,
    },
    instruction_sets: &[STANDARD_CODE, COMPRESSED_CODE],
    // The kernel leaves the mode bit in a sampled pc.
    guess_mode: |_, address| address & 1,
    kernel_helpers: &[],
    native: native::NATIVE,
    got_slot: plt::got_slot,
    signal_frame: signal::frame,
};

static O32: Arch = Arch(COMMON);

static N32: Arch = Arch(Ops {
    name: "mips-n32",
    ptrace: ptrace::N32,
    wide_saves: true,
    // Rust has no n32 target.
    native: None,
    is_uname: |_| false,
    is_elf: |machine, is_64_bit, flags| machine == EM_MIPS && !is_64_bit && flags & EF_MIPS_ABI2 != 0,
    ..COMMON
});

static N64: Arch = Arch(Ops {
    name: "mips-n64",
    ptrace: ptrace::N64,
    is_uname: |machine| machine.starts_with("mips64"),
    is_elf: |machine, is_64_bit, _| machine == EM_MIPS && is_64_bit,
    word: 8,
    kernel_start: 1 << 63,
    ..COMMON
});

pub(super) static ABIS: [&Arch; 3] = [&O32, &N64, &N32];
