//! libfpwalk-execinfo, linked and preloaded, on glibc and on musl.

use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::{Command, Output};

use crate::tools::{qemu, root, run};

const MAX_STACK_BYTES: usize = 16 << 10;
const SIGABRT: i32 = 6;
const SIGSEGV: i32 = 11;
const OWN_FUNCTIONS: [&str; 9] =
    ["capture", "inner", "outer", "handler", "interrupted", "relay", "store_result", "recurse", "main"];

/// tests/programs/execinfo.c, with neither frame pointers nor unwind tables.
struct Program {
    folder: tempfile::TempDir,
    /// With its own flags.
    compiler: &'static str,
    /// The toolchain's triple and qemu's name for the machine.
    cross: Option<(&'static str, &'static str)>,
    preloaded: Option<PathBuf>,
}

impl Program {
    /// `arch` is empty for this machine.
    fn build(arch: &str, compiler: &'static str, cross: Option<(&'static str, &'static str)>, preloads: bool) -> Self {
        run(Command::new("make").current_dir(root()).args(["execinfo", &format!("ARCH={arch}")]), "make");
        // A copy, since another test may be building it again.
        let (folder, built) = (tempfile::tempdir().unwrap(), root().join("target/c-library"));
        let arch = if arch.is_empty() { "native" } else { arch };
        let library = folder.path().join(if preloads { "libfpwalk-execinfo.so" } else { "libfpwalk-execinfo.a" });
        let original = built.join(arch).join(library.file_name().unwrap());
        run(
            Command::new("flock").arg(built.join(format!("{arch}.lock"))).arg("cp").args([&original, &library]),
            "util-linux",
        );

        let program = Self { folder, compiler, cross, preloaded: preloads.then(|| library.clone()) };
        program.compile("execinfo.c", "program", &["-rdynamic", "-pthread", library.to_str().unwrap()]);
        for bytes in ["200", "1000"] {
            program.compile("plugin.c", bytes, &["-shared", "-fPIC", &format!("-DFRAME_BYTES={bytes}")]);
        }
        program
    }

    fn compile(&self, source: &str, output: &str, flags: &[&str]) {
        let mut words = self.compiler.split(' ');
        let mut compiler = Command::new(words.next().unwrap());
        compiler.args(words).current_dir(root()).args([
            "-O2",
            "-fno-asynchronous-unwind-tables",
            "-fno-unwind-tables",
            "-Iinclude",
        ]);
        // A program that is to be preloaded into must not need the library.
        let flags = flags.iter().filter(|flag| !flag.ends_with(".so"));
        compiler.arg(format!("tests/programs/{source}")).args(flags).arg("-o").arg(self.folder.path().join(output));
        run(&mut compiler, "gcc or musl-tools");
    }

    fn run(&self, arguments: &[&str], catch: &str) -> Output {
        let mut command = match self.cross {
            Some((triple, machine)) => {
                let mut command = qemu(machine);
                command.args(["-L", &format!("/usr/{triple}"), "./program"]);
                command
            }
            None => Command::new(self.folder.path().join("program")),
        };
        match (&self.preloaded, self.cross) {
            (Some(library), None) => _ = command.env("LD_PRELOAD", library),
            (Some(library), Some(_)) => _ = command.env("QEMU_SET_ENV", format!("LD_PRELOAD={}", library.display())),
            (None, _) => {}
        }
        command.current_dir(self.folder.path()).env("FPWALK_CATCH", catch).args(arguments).output().unwrap()
    }

    fn printed(&self, arguments: &[&str]) -> String {
        let Output { status, stdout, stderr } = self.run(arguments, "0");
        assert!(status.success(), "{arguments:?}: {status} {}", String::from_utf8_lossy(&stderr));
        String::from_utf8(stdout).unwrap()
    }

    fn check(&self) {
        let plain = self.printed(&["plain"]);
        assert_eq!(own_functions(&plain), "capture inner outer main", "{plain}");
        assert!(plain.ends_with("]\nsizes 2 0 0\n"), "{plain}");
        for (scene, functions) in
            [("thread", "capture inner outer"), ("handler", "capture inner handler interrupted main")]
        {
            let printed = self.printed(&[scene]);
            assert_eq!(own_functions(&printed), functions, "{printed}");
            let stack_bytes: usize = printed.rsplit(' ').next().unwrap().trim().parse().unwrap();
            assert!(stack_bytes <= MAX_STACK_BYTES, "{printed}");
        }
        // The second library takes the first one's address, and has a larger frame at the same return address.
        let plugins = self.printed(&["plugins", "./200", "./1000"]);
        assert_eq!(own_functions(&plugins), "capture inner relay main capture inner relay main", "{plugins}");
        let percent_whole: u32 = self.printed(&["profiled"]).trim().parse().unwrap();
        assert!(percent_whole >= 80, "{percent_whole}% of the walks from a signal handler were whole");

        let overflow = ["recurse"; 128].join(" ");
        for (scene, signal, name, functions) in [
            ("crash", SIGSEGV, "SIGSEGV at address 0x0", Some("store_result main")),
            ("overflow", SIGSEGV, "SIGSEGV", Some(&overflow)),
            ("abort", SIGABRT, "SIGABRT", None),
        ] {
            let Output { status, stderr, .. } = self.run(&[scene], "1");
            let printed = String::from_utf8(stderr).unwrap();
            assert!(status.signal() == Some(signal) || status.code() == Some(128 + signal), "{status}: {printed}");
            assert!(printed.contains(&format!("was killed by {name}")), "{printed}");
            assert!(functions.is_none_or(|functions| own_functions(&printed) == functions), "{printed}");
        }
        assert!(!String::from_utf8(self.run(&["crash"], "0").stderr).unwrap().contains("fpwalk"));
    }
}

/// The test program's functions in lines of the form `file(function+0x10) [0x1234]`.
fn own_functions(printed: &str) -> String {
    let names = printed.lines().filter_map(|line| line.split(['(', '+']).nth(1));
    names.filter(|name| OWN_FUNCTIONS.contains(name)).collect::<Vec<_>>().join(" ")
}

#[test]
fn linked_with_musl() {
    Program::build("", "musl-gcc", None, false).check();
}

#[test]
fn preloaded_into_glibc() {
    Program::build("", "gcc", None, true).check();
}

/// musl has no `backtrace` to link against.
#[test]
fn preloaded_into_musl() {
    Program::build("", "musl-gcc -Wl,--unresolved-symbols=ignore-all", None, true).check();
}

macro_rules! slow_to_build {
    ($($name:ident: $arch:literal $triple:literal $machine:literal $($flags:literal)?,)*) => {$(
        #[test]
        #[ignore = "builds Rust's core for another target: run with --ignored"]
        fn $name() {
            for preloads in [false, true] {
                let compiler = concat!($triple, "-gcc" $(, " ", $flags)?);
                Program::build($arch, compiler, Some(($triple, $machine)), preloads).check();
            }
        }
    )*};
}

slow_to_build! {
    on_riscv64: "riscv64" "riscv64-linux-gnu" "riscv64",
    on_arm64: "arm64" "aarch64-linux-gnu" "aarch64",
    on_mips: "mips" "mips-linux-gnu" "mips",
    on_mips16: "mips" "mips-linux-gnu" "mips" "-mips16 -minterlink-mips16",
    on_mips64el: "mips64el" "mips64el-linux-gnuabi64" "mips64el",
    on_armv7: "armv7" "arm-linux-gnueabihf" "arm",
    on_armv5: "armv5" "arm-linux-gnueabi" "arm",
}
