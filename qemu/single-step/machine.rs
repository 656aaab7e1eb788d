//! The processors and ABIs under test. Nothing here comes from fpwalk.

/// What the gdb stub and the calling convention look like on a family of processors.
pub struct Family {
    /// For each of perf's register numbers, gdb's; `None` where perf's is not sampled.
    pub gdb_number: fn(usize) -> Option<usize>,
    pub perf_mask: u64,
    // The rest are perf's numbers.
    pub pc: usize,
    pub sp: usize,
    /// The register that a call sets; without one, a call pushes.
    pub link: Option<usize>,
    /// The link register of calls that may return with sp moved.
    pub millicode_link: Option<usize>,
    /// Where a lazy-binding stub puts the return address before it jumps with a call instruction.
    pub stub_link: Option<usize>,
    /// The bit of a code address that selects the instruction set.
    pub mode_bit: u64,
    pub has_delay_slots: bool,
}

const RISCV: Family = Family {
    gdb_number: |perf| Some(if perf == 0 { 32 } else { perf }),
    perf_mask: 0xffff_ffff,
    pc: 0,
    sp: 2,
    link: Some(1),
    millicode_link: Some(5),
    stub_link: None,
    mode_bit: 0,
    has_delay_slots: false,
};
const ARM64: Family = Family {
    gdb_number: Some,
    perf_mask: 0x1_ffff_ffff,
    pc: 32,
    sp: 31,
    link: Some(30),
    millicode_link: None,
    ..RISCV
};
const ARM: Family = Family { perf_mask: 0xffff, pc: 15, sp: 13, link: Some(14), mode_bit: 1, ..ARM64 };
const MIPS: Family = Family {
    gdb_number: |perf| Some(if perf == 0 { 37 } else { perf }),
    perf_mask: 0xf3ff_ffff,
    pc: 0,
    sp: 29,
    link: Some(31),
    stub_link: Some(15),
    mode_bit: 1,
    has_delay_slots: true,
    ..ARM64
};
const X86_64: Family = Family {
    gdb_number: |perf| match perf {
        0..8 => Some(perf),
        8 => Some(16),
        16.. => Some(perf - 8),
        _ => None,
    },
    perf_mask: 0xff_01ff,
    pc: 8,
    sp: 7,
    link: None,
    ..ARM64
};

const X86_32: Family =
    Family { gdb_number: |perf| [0, 3, 1, 2, 6, 7, 5, 4, 8].get(perf).copied(), perf_mask: 0x1ff, ..X86_64 };

/// The stub's 32 floating-point registers lie between r31 and the pc, and each takes the room of two.
const POWERPC: Family = Family {
    gdb_number: |perf| match perf {
        0..32 => Some(perf),
        32 => Some(96),
        35 => Some(100),
        36 => Some(99),
        _ => None,
    },
    perf_mask: 0x19_ffff_ffff,
    pc: 32,
    sp: 1,
    link: Some(36),
    ..ARM64
};

pub struct Machine {
    pub name: &'static str,
    pub family: &'static Family,
    /// Debian's name for the toolchain.
    pub triple: &'static str,
    pub flags: &'static str,
    /// What `uname -m` says.
    pub uname: &'static str,
    pub qemu: &'static str,
    pub cpu: Option<&'static str>,
    pub register_bytes: usize,
    pub pointer_bytes: usize,
    pub big_endian: bool,
    /// Whether Debian has a C library for it.
    pub hosted: bool,
    /// Whether it needs a later qemu than Debian 12's.
    pub needs_new_qemu: bool,
}

impl Machine {
    pub fn address_mask(&self) -> u64 {
        u64::MAX >> (64 - 8 * self.pointer_bytes)
    }

    /// An unsigned number of any width, in the machine's byte order.
    pub fn decode(&self, bytes: &[u8]) -> u64 {
        let append = |value: u64, byte: &u8| value << 8 | u64::from(*byte);
        if self.big_endian { bytes.iter().fold(0, append) } else { bytes.iter().rev().fold(0, append) }
    }

    pub fn sysroot(&self) -> String {
        if self.name == "x86_64" { "/".into() } else { format!("/usr/{}", self.triple) }
    }
}

pub const RISCV64: Machine = Machine {
    name: "riscv64",
    family: &RISCV,
    triple: "riscv64-linux-gnu",
    flags: "",
    uname: "riscv64",
    qemu: "riscv64",
    cpu: None,
    register_bytes: 8,
    pointer_bytes: 8,
    big_endian: false,
    hosted: true,
    needs_new_qemu: false,
};
pub const RISCV32: Machine = Machine {
    name: "riscv32",
    flags: "-march=rv32gc -mabi=ilp32d",
    uname: "riscv32",
    qemu: "riscv32",
    register_bytes: 4,
    pointer_bytes: 4,
    hosted: false,
    ..RISCV64
};
pub const RISCV32_ZCMP: Machine = Machine {
    name: "riscv32-zcmp",
    flags: "-march=rv32imafd_zca_zcb_zcmp -mabi=ilp32d",
    cpu: Some("rv32,c=false,zca=true,zcb=true,zcmp=true"),
    needs_new_qemu: true,
    ..RISCV32
};
pub const RISCV64_ZCMP: Machine = Machine {
    name: "riscv64-zcmp",
    flags: "-march=rv64imafd_zca_zcb_zcmp -mabi=lp64d",
    cpu: Some("rv64,c=false,zca=true,zcb=true,zcmp=true"),
    hosted: false,
    needs_new_qemu: true,
    ..RISCV64
};
pub const AARCH64: Machine = Machine {
    name: "arm64",
    family: &ARM64,
    triple: "aarch64-linux-gnu",
    uname: "aarch64",
    qemu: "aarch64",
    // Signs pointers, with a quick algorithm.
    cpu: Some("max,sve=off,pauth-impdef=on"),
    ..RISCV64
};
pub const MIPSEL: Machine = Machine {
    name: "mipsel",
    family: &MIPS,
    triple: "mipsel-linux-gnu",
    uname: "mips",
    qemu: "mipsel",
    register_bytes: 4,
    pointer_bytes: 4,
    ..RISCV64
};
pub const MIPSEB: Machine =
    Machine { name: "mips", triple: "mips-linux-gnu", qemu: "mips", big_endian: true, ..MIPSEL };
pub const MIPS64EL: Machine = Machine {
    name: "mips64el",
    family: &MIPS,
    triple: "mips64el-linux-gnuabi64",
    uname: "mips64",
    qemu: "mips64el",
    ..RISCV64
};
pub const MIPS_N32: Machine = Machine {
    name: "mips-n32",
    flags: "-EB -mabi=n32 -mno-abicalls -fno-pic -G0",
    qemu: "mipsn32",
    pointer_bytes: 4,
    big_endian: true,
    hosted: false,
    ..MIPS64EL
};
pub const MIPS_R6: Machine = Machine {
    name: "mips-r6",
    flags: "-march=mips32r6 -mnan=2008 -mfp64 -mno-abicalls -fno-pic -G0",
    cpu: Some("mips32r6-generic"),
    hosted: false,
    ..MIPSEL
};
pub const MIPS64_R6: Machine = Machine {
    name: "mips64-r6",
    flags: "-EB -march=mips64r6 -mnan=2008 -mno-abicalls -fno-pic -G0",
    qemu: "mips64",
    cpu: Some("I6400"),
    big_endian: true,
    hosted: false,
    ..MIPS64EL
};
pub const ARM32: Machine = Machine {
    name: "arm",
    family: &ARM,
    triple: "arm-linux-gnueabihf",
    flags: "-marm",
    uname: "armv7l",
    qemu: "arm",
    ..MIPSEL
};
pub const THUMB: Machine = Machine { name: "thumb", flags: "-mthumb", ..ARM32 };
pub const ARMV5: Machine =
    Machine { name: "armv5", triple: "arm-linux-gnueabi", flags: "-marm -march=armv5te", uname: "armv5tejl", ..ARM32 };
pub const THUMB1: Machine = Machine { name: "thumb1", flags: "-mthumb -march=armv5te", ..ARMV5 };
/// As OpenWrt builds its packages.
pub const MIPS16: Machine = Machine { name: "mips16", flags: "-mips16 -minterlink-mips16", ..MIPSEB };
pub const MIPS16EL: Machine = Machine { name: "mips16el", flags: MIPS16.flags, ..MIPSEL };
/// None of qemu's microMIPS processors has the floating-point unit that Debian's C libraries need.
pub const MICROMIPS: Machine = Machine {
    name: "micromips",
    flags: "-mmicromips -msoft-float -mno-abicalls -fno-pic -G0",
    cpu: Some("M14Kc"),
    needs_new_qemu: true,
    hosted: false,
    ..MIPSEL
};
pub const AMD64: Machine =
    Machine { name: "x86_64", family: &X86_64, triple: "x86_64-linux-gnu", uname: "x86_64", qemu: "x86_64", ..RISCV64 };
pub const I386: Machine =
    Machine { name: "i386", family: &X86_32, triple: "i686-linux-gnu", uname: "i686", qemu: "i386", ..MIPSEL };
pub const PPC32: Machine =
    Machine { name: "powerpc", family: &POWERPC, triple: "powerpc-linux-gnu", uname: "ppc", qemu: "ppc", ..MIPSEB };
