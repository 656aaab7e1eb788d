//! perf numbers the registers as the kernel's `pt_regs` holds them: r0 to r31, then the special ones.

/// The return address passes through it, on its way between the link register and the stack.
pub const R0: u8 = 0;
pub const SP: u8 = 1;
/// Epilogues rebuild sp in this register, and pass it so to libgcc's `_restgpr_*_x`.
pub const R11: u8 = 11;
/// The frame pointer of a function that calls `alloca`.
pub const R31: u8 = 31;
pub const NIP: u8 = 32;
/// The machine state never matters to a walk, so its number serves the decoder as a temporary.
pub const SCRATCH: u8 = 33;
pub const CTR: u8 = 35;
pub const LINK: u8 = 36;

/// r1, r2 and r13 to r31.
pub const CALLEE_SAVED: u32 = 0xffff_e006;
pub const SAMPLE_MASK: u64 = 0xffff_ffff | 1 << NIP | 1 << CTR | 1 << LINK;

pub const NAMES: [&str; 37] = [
    "r0", "r1", "r2", "r3", "r4", "r5", "r6", "r7", "r8", "r9", "r10", "r11", "r12", "r13", "r14", "r15", "r16", "r17",
    "r18", "r19", "r20", "r21", "r22", "r23", "r24", "r25", "r26", "r27", "r28", "r29", "r30", "r31", "nip", "msr",
    "orig_r3", "ctr", "link",
];

/// gcc gives the link register one number in `.eh_frame`, and the ABI's in `.debug_frame`.
const LINK_IN_EH_FRAME: u16 = 65;
const LINK_IN_DEBUG_FRAME: u16 = 108;

pub fn from_dwarf(number: u16) -> Option<u8> {
    match number {
        0..32 => Some(number as u8),
        LINK_IN_EH_FRAME | LINK_IN_DEBUG_FRAME => Some(LINK),
        _ => None,
    }
}
