//! The opcodes that the decoder tells apart, by Intel's mnemonics. An opcode's high byte is its map: 0 for one-byte
//! opcodes, and 1, 2 and 3 for those after 0f, 0f 38 and 0f 3a.
//!
//! `_TO_RM` marks the form that writes its ModRM operand, and `_FROM_RM` the one that writes its register. `_8` marks
//! the form on bytes. A pair of `FIRST_` and `LAST_` bounds a run of opcodes.

pub type Opcode = u16;

/// `add`, `or`, `adc`, `sbb`, `and`, `sub`, `xor` and `cmp` have eight opcodes each, whose low bits give the form.
pub const FIRST_ALU: Opcode = 0x00;
pub const FIRST_CMP: Opcode = 0x38;
pub const LAST_ALU: Opcode = 0x3f;
pub const ALU_TO_RM_8: Opcode = 0;
pub const ALU_TO_RM: Opcode = 1;
pub const ALU_FROM_RM_8: Opcode = 2;
pub const ALU_FROM_RM: Opcode = 3;
pub const ALU_AL_IMM: Opcode = 4;
pub const ALU_AX_IMM: Opcode = 5;

// Only in 32-bit mode. The other opcodes that end in 6 or 7 there adjust decimal numbers.
pub const PUSH_ES: Opcode = 0x06;
pub const POP_ES: Opcode = 0x07;
pub const PUSH_CS: Opcode = 0x0e;
pub const PUSH_SS: Opcode = 0x16;
pub const POP_SS: Opcode = 0x17;
pub const PUSH_DS: Opcode = 0x1e;
pub const POP_DS: Opcode = 0x1f;
pub const FIRST_INC_DEC: Opcode = 0x40;
pub const LAST_INC_DEC: Opcode = 0x4f;
pub const PUSHA: Opcode = 0x60;
pub const POPA: Opcode = 0x61;

// No compiler emits these, and 64-bit mode lacks them.
pub const BOUND: Opcode = 0x62;
pub const GROUP_1_ALIAS: Opcode = 0x82;
pub const CALL_FAR: Opcode = 0x9a;
pub const LES: Opcode = 0xc4;
pub const LDS: Opcode = 0xc5;
pub const INTO: Opcode = 0xce;
pub const AAM: Opcode = 0xd4;
pub const SALC: Opcode = 0xd6;
pub const JMP_FAR: Opcode = 0xea;

pub const FIRST_PUSH: Opcode = 0x50;
pub const LAST_PUSH: Opcode = 0x57;
pub const FIRST_POP: Opcode = 0x58;
pub const LAST_POP: Opcode = 0x5f;
pub const MOVSXD: Opcode = 0x63;
pub const PUSH_IMM: Opcode = 0x68;
pub const IMUL_IMM: Opcode = 0x69;
pub const PUSH_IMM8: Opcode = 0x6a;
pub const IMUL_IMM8: Opcode = 0x6b;
pub const FIRST_JCC_SHORT: Opcode = 0x70;
pub const LAST_JCC_SHORT: Opcode = 0x7f;
/// The ALU operations with an immediate.
pub const GROUP_1_8: Opcode = 0x80;
pub const GROUP_1: Opcode = 0x81;
pub const GROUP_1_IMM8: Opcode = 0x83;
pub const XCHG_8: Opcode = 0x86;
pub const XCHG: Opcode = 0x87;
pub const MOV_TO_RM_8: Opcode = 0x88;
pub const MOV_TO_RM: Opcode = 0x89;
pub const MOV_FROM_RM_8: Opcode = 0x8a;
pub const MOV_FROM_RM: Opcode = 0x8b;
pub const MOV_FROM_SEGMENT: Opcode = 0x8c;
pub const LEA: Opcode = 0x8d;
pub const POP_RM: Opcode = 0x8f;
pub const NOP: Opcode = 0x90;
pub const LAST_XCHG_AX: Opcode = 0x97;
pub const CBW: Opcode = 0x98;
pub const CWD: Opcode = 0x99;
pub const PUSHF: Opcode = 0x9c;
pub const POPF: Opcode = 0x9d;
pub const FIRST_MOV_MOFFS: Opcode = 0xa0;
pub const LAST_MOV_MOFFS: Opcode = 0xa3;
pub const MOVS_8: Opcode = 0xa4;
pub const CMPS: Opcode = 0xa7;
pub const TEST_AL_IMM: Opcode = 0xa8;
pub const TEST_AX_IMM: Opcode = 0xa9;
pub const STOS_8: Opcode = 0xaa;
pub const SCAS: Opcode = 0xaf;
pub const FIRST_MOV_IMM_8: Opcode = 0xb0;
pub const LAST_MOV_IMM_8: Opcode = 0xb7;
pub const FIRST_MOV_IMM: Opcode = 0xb8;
pub const LAST_MOV_IMM: Opcode = 0xbf;
pub const SHIFT_IMM_8: Opcode = 0xc0;
pub const SHIFT_IMM: Opcode = 0xc1;
pub const RET_IMM: Opcode = 0xc2;
pub const RET: Opcode = 0xc3;
pub const MOV_IMM_TO_RM_8: Opcode = 0xc6;
pub const MOV_IMM_TO_RM: Opcode = 0xc7;
pub const ENTER: Opcode = 0xc8;
pub const LEAVE: Opcode = 0xc9;
pub const RET_FAR_IMM: Opcode = 0xca;
pub const RET_FAR: Opcode = 0xcb;
pub const INT3: Opcode = 0xcc;
pub const INT: Opcode = 0xcd;
pub const IRET: Opcode = 0xcf;
pub const SHIFT_ONCE_8: Opcode = 0xd0;
pub const SHIFT_ONCE: Opcode = 0xd1;
pub const SHIFT_CL_8: Opcode = 0xd2;
pub const SHIFT_CL: Opcode = 0xd3;
pub const FIRST_X87: Opcode = 0xd8;
pub const LAST_X87: Opcode = 0xdf;
pub const LOOPNE: Opcode = 0xe0;
pub const JCXZ: Opcode = 0xe3;
pub const OUT_IMM: Opcode = 0xe7;
pub const CALL: Opcode = 0xe8;
pub const JMP: Opcode = 0xe9;
pub const JMP_SHORT: Opcode = 0xeb;
pub const HLT: Opcode = 0xf4;
/// `test`, `not`, `neg`, and the multiplications and divisions of ax.
pub const GROUP_3_8: Opcode = 0xf6;
pub const GROUP_3: Opcode = 0xf7;
pub const INC_DEC_8: Opcode = 0xfe;
/// `inc`, `dec`, and the indirect `call`, `jmp` and `push`.
pub const GROUP_5: Opcode = 0xff;

/// `xgetbv`, `rdtscp` and other instructions of the system.
pub const GROUP_7: Opcode = 0x101;
pub const SYSCALL: Opcode = 0x105;
pub const SYSRET: Opcode = 0x107;
pub const UD2: Opcode = 0x10b;
pub const FEMMS: Opcode = 0x10e;
pub const NOP_RM: Opcode = 0x11f;
pub const CVTTSS2SI: Opcode = 0x12c;
pub const CVTSS2SI: Opcode = 0x12d;
pub const WRMSR: Opcode = 0x130;
pub const RDTSC: Opcode = 0x131;
pub const SYSENTER: Opcode = 0x134;
pub const GETSEC: Opcode = 0x137;
pub const FIRST_CMOVCC: Opcode = 0x140;
pub const LAST_CMOVCC: Opcode = 0x14f;
pub const MOVMSKPS: Opcode = 0x150;
pub const PSHUFD: Opcode = 0x170;
pub const LAST_PSHIFT_IMM: Opcode = 0x173;
pub const EMMS: Opcode = 0x177;
/// With an f3 prefix it is `movq`, which writes a vector register.
pub const MOVD_TO_RM: Opcode = 0x17e;
pub const FIRST_JCC: Opcode = 0x180;
pub const LAST_JCC: Opcode = 0x18f;
pub const FIRST_SETCC: Opcode = 0x190;
/// With a VEX prefix, in place of a `setcc`.
pub const KMOV_TO_GENERAL: Opcode = 0x193;
pub const LAST_SETCC: Opcode = 0x19f;
pub const PUSH_FS: Opcode = 0x1a0;
pub const POP_FS: Opcode = 0x1a1;
pub const CPUID: Opcode = 0x1a2;
pub const SHLD_IMM: Opcode = 0x1a4;
pub const SHLD_CL: Opcode = 0x1a5;
pub const PUSH_GS: Opcode = 0x1a8;
pub const POP_GS: Opcode = 0x1a9;
pub const RSM: Opcode = 0x1aa;
pub const BTS: Opcode = 0x1ab;
pub const SHRD_IMM: Opcode = 0x1ac;
pub const SHRD_CL: Opcode = 0x1ad;
pub const IMUL: Opcode = 0x1af;
pub const CMPXCHG_8: Opcode = 0x1b0;
pub const CMPXCHG: Opcode = 0x1b1;
pub const BTR: Opcode = 0x1b3;
pub const MOVZX_BYTE: Opcode = 0x1b6;
pub const MOVZX_WORD: Opcode = 0x1b7;
pub const POPCNT: Opcode = 0x1b8;
pub const UD1: Opcode = 0x1b9;
/// The bit tests with an immediate.
pub const GROUP_8: Opcode = 0x1ba;
pub const BTC: Opcode = 0x1bb;
pub const BSF: Opcode = 0x1bc;
pub const BSR: Opcode = 0x1bd;
pub const MOVSX_BYTE: Opcode = 0x1be;
pub const MOVSX_WORD: Opcode = 0x1bf;
pub const XADD_8: Opcode = 0x1c0;
pub const XADD: Opcode = 0x1c1;
pub const CMPPS: Opcode = 0x1c2;
pub const PINSRW: Opcode = 0x1c4;
pub const PEXTRW: Opcode = 0x1c5;
pub const SHUFPS: Opcode = 0x1c6;
/// `rdrand`, `rdseed` and `cmpxchg16b`.
pub const GROUP_9: Opcode = 0x1c7;
pub const FIRST_BSWAP: Opcode = 0x1c8;
pub const LAST_BSWAP: Opcode = 0x1cf;
pub const PMOVMSKB: Opcode = 0x1d7;

pub const MOVBE_OR_CRC32_8: Opcode = 0x2f0;
pub const MOVBE_OR_CRC32: Opcode = 0x2f1;
pub const ANDN: Opcode = 0x2f2;
/// `blsr`, `blsmsk` and `blsi`.
pub const GROUP_17: Opcode = 0x2f3;
pub const BZHI_PEXT_PDEP: Opcode = 0x2f5;
pub const MULX_ADCX_ADOX: Opcode = 0x2f6;
pub const BEXTR_OR_SHIFTX: Opcode = 0x2f7;

/// Every opcode from here on has a byte of immediate.
pub const FIRST_OF_MAP_3: Opcode = 0x300;
pub const PEXTRB: Opcode = 0x314;
pub const EXTRACTPS: Opcode = 0x317;
pub const RORX: Opcode = 0x3f0;
pub const LAST_OF_MAP_3: Opcode = 0x3ff;

/// In a group, the ModRM byte's register field extends the opcode.
pub mod extension {
    // Group 1.
    pub const ADD: u8 = 0;
    pub const SUB: u8 = 5;
    pub const CMP: u8 = 7;
    // Group 3. Those below `not` are `test`, and those above `neg` multiply and divide.
    pub const NOT: u8 = 2;
    pub const NEG: u8 = 3;
    // Group 5.
    pub const DEC: u8 = 1;
    pub const CALL: u8 = 2;
    pub const JMP: u8 = 4;
    pub const PUSH: u8 = 6;
    // Group 8. Those above it also change the bit.
    pub const BT: u8 = 4;
    // With `MOV_IMM_TO_RM`, where others are `xbegin` and `xabort`.
    pub const MOV: u8 = 0;
}
