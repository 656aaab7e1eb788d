//! asm/*/regs_load.S under qemu-user: every register gets its own value, and every slot is checked.

use std::process::Command;

use crate::tools::{qemu, root, run};

/// The layout of tests/programs/regs/output.inc.
const SLOTS: usize = 38;
const UNTOUCHED: u64 = 0xaaaa_aaaa_aaaa_aaaa;

/// perf's numbers for the registers that can't hold an arbitrary value.
struct Family {
    folder: &'static str,
    count: usize,
    pc: usize,
    sp: usize,
    link: Option<usize>,
    argument: usize,
    fixed: &'static [(usize, u64)],
}

const RISCV: Family = Family { folder: "riscv", count: 32, pc: 0, sp: 2, link: Some(1), argument: 10, fixed: &[] };
const ARM64: Family = Family { folder: "arm64", count: 33, pc: 32, sp: 31, link: Some(30), argument: 0, fixed: &[] };
const MIPS: Family = Family { folder: "mips", count: 32, pc: 0, sp: 29, link: Some(31), argument: 4, fixed: &[] };
const ARM: Family = Family { folder: "arm", count: 16, pc: 15, sp: 13, link: Some(14), argument: 0, fixed: &[] };
/// User code can't read msr and orig_r3.
const POWERPC: Family =
    Family { folder: "powerpc", count: 37, pc: 32, sp: 1, link: Some(36), argument: 3, fixed: &[(33, 0), (34, 0)] };
/// The flags that the program sets, and Linux's segment selectors.
const X86_FIXED: &[(usize, u64)] = &[(9, 0xad7), (10, 0x33), (11, 0x2b), (12, 0), (13, 0), (14, 0), (15, 0)];
const X86_64: Family = Family { folder: "x86_64", count: 24, pc: 8, sp: 7, link: None, argument: 5, fixed: X86_FIXED };
const I386_FIXED: &[(usize, u64)] = &[(9, 0xad7), (10, 0x23), (11, 0x2b), (12, 0x2b), (13, 0x2b), (14, 0), (15, 0x2b)];
const I386: Family = Family { folder: "i386", count: 16, argument: 0, fixed: I386_FIXED, ..X86_64 };

/// Assembles with GNU as and with LLVM's assembler, which is also rustc's.
fn check(family: &Family, triple: &str, flags: &str, machine: &str, register_bytes: usize) {
    let gcc = (format!("{triple}-gcc"), format!("gcc-{}", triple.replace('_', "-")), Vec::new());
    let target = if machine == "riscv32" { "riscv32-linux-gnu" } else { triple };
    let clang = ("clang-19".into(), "clang-19".into(), vec![format!("--target={target}"), "-fuse-ld=lld".into()]);
    for (compiler, package, own_flags) in [gcc, clang] {
        let folder = tempfile::tempdir().unwrap();
        let program = folder.path().join("regs");
        let sources =
            [format!("asm/{}/regs_load.S", family.folder), format!("tests/programs/regs/{}.S", family.folder)];
        let mut command = Command::new(&compiler);
        command.current_dir(root()).args(own_flags).args(flags.split_whitespace()).args(sources);
        run(command.args(["-nostdlib", "-static", "-fno-pic", "-o"]).arg(&program), &package);

        let elf = std::fs::read(&program).unwrap();
        let (pointer_bytes, big_endian) = (4 * usize::from(elf[4]), elf[5] == 2);
        let numbers = |bytes: &[u8], width| -> Vec<u64> {
            let append = |value: u64, byte: &u8| value << 8 | u64::from(*byte);
            let decode = |bytes: &[u8]| match big_endian {
                true => bytes.iter().fold(0, append),
                false => bytes.iter().rev().fold(0, append),
            };
            bytes.chunks(width).map(decode).collect()
        };
        let output = run(qemu(machine).arg(&program), "qemu-user-static");
        let (dumps, addresses) = output.split_at(2 * 8 * SLOTS);
        let [buffer, first_return, second_return, sp, ..] = numbers(addresses, pointer_bytes)[..] else { panic!() };

        for (index, pc) in [first_return, second_return].into_iter().enumerate() {
            let value = |n: u64| match register_bytes {
                4 => 0x8102_0400 + 0x0101_0110 * n,
                _ => 0x8172_6354_4536_2700 + 0x0101_0101_0101_0110 * n,
            };
            let mut expected: Vec<_> = (0..family.count as u64).map(value).collect();
            expected.resize(SLOTS, UNTOUCHED);
            expected[family.pc] = pc;
            expected[family.sp] = sp;
            expected[family.argument] = buffer + (index * 8 * SLOTS) as u64;
            if let Some(link) = family.link {
                expected[link] = pc | u64::from(flags.contains("-mthumb"));
            }
            family.fixed.iter().for_each(|&(number, value)| expected[number] = value);
            let found = &numbers(dumps, 8)[index * SLOTS..][..SLOTS];
            assert_eq!(format!("{found:x?}"), format!("{expected:x?}"), "{compiler}, call {index}");
        }
    }
}

macro_rules! cases {
    ($($name:ident: $family:ident $triple:literal $flags:literal $machine:literal $register_bytes:literal,)*) => {$(
        #[test]
        fn $name() {
            check(&$family, $triple, $flags, $machine, $register_bytes);
        }
    )*};
}

cases! {
    riscv64: RISCV "riscv64-linux-gnu" "" "riscv64" 8,
    riscv32: RISCV "riscv64-linux-gnu" "-march=rv32imac -mabi=ilp32" "riscv32" 4,
    arm64: ARM64 "aarch64-linux-gnu" "" "aarch64" 8,
    mips_o32_big: MIPS "mips-linux-gnu" "-mno-abicalls -EB" "mips" 4,
    mips_o32_little: MIPS "mips-linux-gnu" "-mno-abicalls -EL" "mipsel" 4,
    mips_n32_big: MIPS "mips-linux-gnu" "-mno-abicalls -march=mips64r2 -mabi=n32 -EB" "mipsn32" 8,
    mips_n32_little: MIPS "mips-linux-gnu" "-mno-abicalls -march=mips64r2 -mabi=n32 -EL" "mipsn32el" 8,
    mips_n64_big: MIPS "mips-linux-gnu" "-mno-abicalls -march=mips64r2 -mabi=64 -EB" "mips64" 8,
    mips_n64_little: MIPS "mips-linux-gnu" "-mno-abicalls -march=mips64r2 -mabi=64 -EL" "mips64el" 8,
    arm: ARM "arm-linux-gnueabihf" "-marm" "arm" 4,
    thumb: ARM "arm-linux-gnueabihf" "-mthumb -Wa,-mthumb" "arm" 4,
    arm_big: ARM "arm-linux-gnueabihf" "-marm -mbig-endian" "armeb" 4,
    powerpc: POWERPC "powerpc-linux-gnu" "" "ppc" 4,
    x86_64: X86_64 "x86_64-linux-gnu" "" "x86_64" 8,
    i386: I386 "i686-linux-gnu" "" "i386" 4,
}
