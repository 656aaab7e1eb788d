//! The opcodes of the Power ISA that 32-bit user code has, by their mnemonics.

// Primary opcodes.
pub const TWI: u32 = 3;
/// AltiVec, and the SPE of e500 cores.
pub const VECTOR: u32 = 4;
pub const MULLI: u32 = 7;
pub const SUBFIC: u32 = 8;
pub const CMPLI: u32 = 10;
pub const CMPI: u32 = 11;
pub const ADDIC: u32 = 12;
pub const ADDIC_RECORD: u32 = 13;
pub const ADDI: u32 = 14;
pub const ADDIS: u32 = 15;
pub const BC: u32 = 16;
pub const SC: u32 = 17;
pub const B: u32 = 18;
/// Branches to a register, and operations on the condition register.
pub const XL_FORM: u32 = 19;
pub const RLWIMI: u32 = 20;
pub const RLWINM: u32 = 21;
pub const RLWNM: u32 = 23;
pub const ORI: u32 = 24;
pub const ORIS: u32 = 25;
pub const XORI: u32 = 26;
pub const XORIS: u32 = 27;
pub const ANDI: u32 = 28;
pub const ANDIS: u32 = 29;
/// Operations on registers alone.
pub const X_FORM: u32 = 31;
pub const LWZ: u32 = 32;
pub const LWZU: u32 = 33;
pub const LBZ: u32 = 34;
pub const LBZU: u32 = 35;
pub const STW: u32 = 36;
pub const STWU: u32 = 37;
pub const STB: u32 = 38;
pub const STBU: u32 = 39;
pub const LHZ: u32 = 40;
pub const LHZU: u32 = 41;
pub const LHA: u32 = 42;
pub const LHAU: u32 = 43;
pub const STH: u32 = 44;
pub const STHU: u32 = 45;
pub const LMW: u32 = 46;
pub const STMW: u32 = 47;
pub const LFS: u32 = 48;
pub const LFSU: u32 = 49;
pub const LFD: u32 = 50;
pub const LFDU: u32 = 51;
pub const STFS: u32 = 52;
pub const STFSU: u32 = 53;
pub const STFD: u32 = 54;
pub const STFDU: u32 = 55;
pub const FLOAT_SINGLE: u32 = 59;
pub const VSX: u32 = 60;
pub const FLOAT_DOUBLE: u32 = 63;

// Extended opcodes of `XL_FORM`.
pub const BCLR: u32 = 16;
pub const BCCTR: u32 = 528;

// Extended opcodes of `X_FORM` that can build a frame or pass on a return address.
pub const TW: u32 = 4;
pub const SUBF: u32 = 40;
pub const STWUX: u32 = 183;
pub const ADD: u32 = 266;
pub const MFSPR: u32 = 339;
pub const OR: u32 = 444;
pub const MTSPR: u32 = 467;

/// `isel` has only five bits of extended opcode.
pub const ISEL: u32 = 15;

/// The others that write RT: subfc, addc, mulhwu, mulhw, neg, subfe, adde, subfze, addze, subfme, addme, mullw, divwu
/// and divw, with add and subf. A tenth bit makes each record an overflow.
pub const ARITHMETIC: [u32; 16] = [8, 10, 11, 75, 104, 136, 138, 200, 202, 232, 234, 235, 459, 491, ADD, SUBF];
/// mfcr, lwarx, lwzx, mfvsrd, lbarx, mfmsr, lbzx, mfvsrwz, lharx, lhzx, lhax, mftb, lwbrx and lhbrx.
pub const LOADS_TO_RT: [u32; 14] = [19, 20, 23, 51, 52, 83, 87, 115, 116, 279, 343, 371, 534, 790];
/// lwzux, lbzux, lhzux and lhaux, which write RT and RA.
pub const LOADS_WITH_UPDATE: [u32; 4] = [55, 119, 311, 375];
/// stbux, sthux, lfsux, lfdux, stfsux and stfdux, which write RA.
pub const OTHER_UPDATES: [u32; 6] = [247, 439, 567, 631, 695, 759];
/// slw, cntlzw, and, andc, popcntb, nor, eqv, xor, popcntw, orc, nand, cmpb, srw, sraw, srawi, extsh and extsb, which
/// write RA.
pub const LOGICAL: [u32; 17] = [24, 26, 28, 60, 122, 124, 284, 316, 378, 412, 476, 508, 536, 792, 824, 922, 954];
/// cmp, cmpl, mtcrf and mcrxr.
pub const COMPARISONS: [u32; 4] = [0, 32, 144, 512];
/// stwcx., stwx, stbx, sthx, stwbrx, stbcx., sthcx. and sthbrx.
pub const STORES: [u32; 8] = [150, 151, 215, 407, 662, 694, 726, 918];
/// dcbst, dcbf, dcbtst, dcbt, sync, eieio, icbi and dcbz.
pub const CACHE_AND_ORDERING: [u32; 8] = [54, 86, 246, 278, 598, 854, 982, 1014];
/// lvsl, lvsr, lvx, stvx, lfsx, lfdx, stfsx, stfdx, lfiwax and stfiwx.
pub const OTHER_REGISTER_FILES: [u32; 10] = [6, 38, 103, 231, 535, 599, 663, 727, 855, 983];

// Special-purpose registers.
pub const SPR_LR: u32 = 8;
pub const SPR_CTR: u32 = 9;
