//! Which programs are built, with which compilers and flags.

use std::path::Path;
use std::process::Command;

use crate::machine::*;
use crate::trace::Extent;
use crate::{ROOT, Result, run};

#[derive(Clone, Copy, PartialEq)]
pub enum Compiler {
    Gcc,
    Clang,
    Rustc,
    /// The one source is a linked program.
    None,
}

#[derive(Clone)]
pub struct Build {
    /// Unique, and the name of the build's folder.
    pub name: String,
    pub machine: &'static Machine,
    compiler: Compiler,
    flags: String,
    /// Relative to the project's root.
    pub sources: Vec<String>,
    pub extent: Extent,
    /// The program's arguments.
    pub arguments: Vec<String>,
    /// A script in this folder, with its arguments, that provides a static C library in place of glibc.
    other_libc: Option<String>,
    /// It links fpwalk's C library, which is Rust that needs no `std` for the target.
    pub links_library: bool,
}

const PROGRAMS: &str = "qemu/single-step/programs";
const FRAME_POINTERS: &str = "-fno-omit-frame-pointer";
const NO_FRAME_POINTERS: &str = "-fomit-frame-pointer";
const NO_TABLES: &str = "-fno-asynchronous-unwind-tables -fno-unwind-tables";

impl Build {
    fn new(machine: &'static Machine, compiler: Compiler, level: &str, frame_pointers: bool) -> Build {
        let compiler_name = match compiler {
            Compiler::Gcc => "gcc",
            Compiler::Clang => "clang",
            Compiler::Rustc => "rustc",
            Compiler::None => "given",
        };
        let (label, flag) = if frame_pointers { ("fp", FRAME_POINTERS) } else { ("nofp", NO_FRAME_POINTERS) };
        let library = if machine.hosted { "hosted.c" } else { "freestanding.c" };
        Build {
            name: format!("{}.{compiler_name}.{level}.{label}", machine.name),
            machine,
            compiler,
            flags: format!("-{level} {flag}"),
            sources: vec![format!("{PROGRAMS}/shapes.c"), format!("{PROGRAMS}/{library}")],
            extent: Extent::Main,
            arguments: Vec::new(),
            other_libc: None,
            links_library: false,
        }
    }

    fn with(mut self, label: &str, flags: &str) -> Build {
        self.name += &format!(".{label}");
        self.flags += &format!(" {flags}");
        self
    }

    fn whole(self, label: &str, flags: &str) -> Build {
        Build { extent: Extent::Whole, ..self.with(label, flags).with("whole", "-DWHOLE") }
    }

    /// As device images are built: for size, and without tables. `debian` is the suite and architecture of the musl.
    fn musl(machine: &'static Machine, debian: &str) -> Build {
        let build = Build::new(machine, Compiler::Gcc, "Os", false).whole("musl", NO_TABLES);
        Build { other_libc: Some(format!("musl.sh {debian}")), ..build }
    }

    fn uclibc(machine: &'static Machine) -> Build {
        let build = Build::new(machine, Compiler::Gcc, "Os", false).whole("uclibc", NO_TABLES);
        Build { other_libc: Some(format!("uclibc.sh {}", machine.name)), ..build }
    }

    /// A program that was built elsewhere, and still has its symbols.
    pub fn given(machine: &'static Machine, program: &Path, arguments: &[String]) -> Result<Build> {
        let file_name = program.file_name().unwrap_or_default().display();
        Ok(Build {
            name: format!("{}.given.{file_name}", machine.name),
            sources: vec![program.canonicalize()?.display().to_string()],
            extent: Extent::NewInstructions,
            arguments: arguments.to_vec(),
            ..Build::new(machine, Compiler::None, "O2", false)
        })
    }

    /// Builds another program in place of shapes.c.
    fn of(mut self, label: &str, program: &str) -> Build {
        self.sources.truncate(if self.machine.hosted { 1 } else { 2 });
        self.sources[0] = format!("{PROGRAMS}/{program}");
        self.with(label, "")
    }

    fn hand_written(machine: &'static Machine, compiler: Compiler, frames: &str) -> Build {
        let mut build = Build::new(machine, compiler, "O2", true).of("hand-written", "hand_written.c");
        build.sources.push(frames.into());
        build
    }

    fn rust_with_std(frame_pointers: bool) -> Build {
        let flags = format!("--edition=2024 -Copt-level=3 -Cforce-frame-pointers={frame_pointers} -Cstrip=debuginfo");
        Build { flags, ..Build::new(&AMD64, Compiler::Rustc, "O3", frame_pointers).of("rust", "collections.rs") }
    }

    fn rust_library(machine: &'static Machine) -> Build {
        let build = Build::new(machine, Compiler::Gcc, "O2", true).with("rust", "-Iinclude");
        Build { sources: vec!["examples/c/walk_memory.c".into()], links_library: true, ..build }
    }

    /// The compiler's command, to be run in the project's root, and the Debian package that has it.
    pub fn command(&self, output: &Path) -> Result<(Command, String)> {
        let Machine { triple, flags, hosted, .. } = *self.machine;
        let is_cpp = self.sources[0].ends_with(".cpp");
        let gnu = if is_cpp { "g++" } else { "gcc" };
        let (mut command, package) = match self.compiler {
            Compiler::Gcc => (Command::new(format!("{triple}-{gnu}")), format!("{gnu}-{}", triple.replace('_', "-"))),
            Compiler::Clang => (Command::new(if is_cpp { "clang++-19" } else { "clang-19" }), "clang-19".into()),
            Compiler::Rustc => {
                let mut rustc = Command::new("rustc");
                rustc.args(self.flags.split_whitespace()).args(&self.sources).arg("-o").arg(output);
                return Ok((rustc, "Rust".into()));
            }
            Compiler::None => {
                let mut copy = Command::new("cp");
                copy.args(&self.sources).arg(output);
                return Ok((copy, "coreutils".into()));
            }
        };
        if self.compiler == Compiler::Clang {
            let is_riscv32 = self.machine.uname == "riscv32";
            command.arg(format!("--target={}", if is_riscv32 { "riscv32-linux-gnu" } else { triple }));
            command.args((!hosted).then_some("-fuse-ld=lld"));
        }
        command.args(["-fasynchronous-unwind-tables", "-Wl,--build-id,--eh-frame-hdr"]);
        command.args(flags.split_whitespace()).args(self.flags.split_whitespace());
        if !hosted {
            command.args(["-ffreestanding", "-nostdlib", "-static"]);
        }
        command.args(&self.sources).arg("-o").arg(output);
        command.args(self.links_library.then(|| format!("target/c-library/{}/libfpwalk.a", self.machine.name)));
        if let Some(script) = &self.other_libc {
            command.args(flags_for_libc(script)?);
        }
        Ok((command, package))
    }
}

/// Runs a script that prints a folder with `include` and `lib`, and returns the flags that link with what is there.
fn flags_for_libc(script_and_arguments: &str) -> Result<Vec<String>> {
    let mut words = script_and_arguments.split(' ');
    let script = Path::new(ROOT).join("qemu/single-step").join(words.next().unwrap_or_default());
    let printed = run(Command::new(script).args(words), "bash")?;
    let folder = printed.trim_end();
    let plain = ["-static", "-no-pie", "-nostdlib", "-nostdinc", "-iwithprefix", "include", "-Wl,--start-group"];
    let mut flags = vec![format!("-isystem{folder}/include")];
    flags.extend(plain.map(String::from));
    flags.extend(["crt1.o", "crti.o", "libc.a"].map(|file| format!("{folder}/lib/{file}")));
    flags.extend(["-lgcc".into(), "-lgcc_eh".into(), "-Wl,--end-group".into(), format!("{folder}/lib/crtn.o")]);
    Ok(flags)
}

/// Every build. The quick cut is the subset that [`is_quick`] picks.
pub fn all() -> Vec<Build> {
    use Compiler::{Clang, Gcc};
    let mut builds = Vec::new();
    let mut cross = |machines: &[&'static Machine], compilers: &[Compiler], levels: &[&str]| {
        for machine in machines {
            for &compiler in compilers {
                for level in levels {
                    builds.extend([true, false].map(|keep| Build::new(machine, compiler, level, keep)));
                }
            }
        }
    };
    cross(&[&RISCV64, &AARCH64, &MIPSEB], &[Gcc, Clang], &["O0", "O1", "O2", "O3", "Os"]);
    cross(&[&RISCV32, &MIPS64EL, &ARM32, &THUMB, &AMD64, &I386], &[Gcc, Clang], &["O0", "O2", "Os"]);
    cross(&[&MIPSEL, &MIPS_N32, &MIPS_R6, &MIPS64_R6], &[Gcc, Clang], &["O2"]);
    cross(&[&MIPS16, &PPC32], &[Gcc], &["O0", "O2", "Os"]);
    cross(&[&MICROMIPS, &ARMV5, &THUMB1], &[Gcc, Clang], &["O2", "Os"]);
    cross(&[&RISCV32_ZCMP, &RISCV64_ZCMP], &[Clang], &["Os"]);

    for machine in [&RISCV64, &AARCH64, &MIPSEB, &MIPS64EL, &THUMB, &AMD64, &I386, &PPC32] {
        builds.push(Build::new(machine, Gcc, "O2", true).whole("dynamic", "-Wl,-z,lazy"));
        builds.push(Build::new(machine, Gcc, "O2", false).whole("static", "-static"));
    }
    for machine in [&RISCV64, &AARCH64, &MIPSEB, &THUMB, &AMD64, &I386] {
        builds.push(Build::new(machine, Gcc, "O2", false).of("c++", "exceptions.cpp"));
    }
    for compiler in [Gcc, Clang] {
        for keep in [true, false] {
            builds.push(Build::new(&RISCV64, compiler, "Os", keep).with("save-restore", "-msave-restore"));
            builds.push(Build::new(&AARCH64, compiler, "O2", keep).with("signed", "-mbranch-protection=standard"));
        }
    }
    builds.extend([
        Build::musl(&RISCV64, "trixie riscv64"),
        Build::musl(&RISCV64, "trixie riscv64").with("save-restore", "-msave-restore"),
        Build::musl(&AARCH64, "bookworm arm64"),
        Build::musl(&AMD64, "bookworm amd64"),
        Build::musl(&I386, "bookworm i386"),
        Build::musl(&MIPSEL, "bookworm mipsel"),
        Build::musl(&THUMB, "bookworm armhf"),
        Build::musl(&MIPS16EL, "bookworm mipsel"),
        Build::musl(&ARMV5, "bookworm armel"),
        Build::musl(&THUMB1, "bookworm armel"),
        Build::uclibc(&ARMV5),
        Build::uclibc(&MIPSEL),
    ]);
    builds.extend([true, false].map(Build::rust_with_std));
    builds.extend([&RISCV64, &AARCH64, &MIPSEB].map(Build::rust_library));
    builds.extend([
        Build::new(&AARCH64, Clang, "O2", true).with("signed-leaves", "-mbranch-protection=pac-ret+leaf+b-key"),
        Build::new(&MIPSEB, Gcc, "O2", false).with("plt", "-fno-pie -no-pie -mplt"),
        Build::new(&MIPS16, Gcc, "Os", false).with("plt", "-fno-pie -no-pie -mplt"),
        Build::new(&ARM32, Gcc, "O2", true).with("apcs", "-mapcs-frame"),
        Build::hand_written(&RISCV64, Gcc, "asm/riscv/frames.S"),
        Build::hand_written(&RISCV32, Gcc, "asm/riscv/frames.S"),
        Build::hand_written(&RISCV32_ZCMP, Clang, "asm/riscv/zcmp.S"),
        Build::hand_written(&RISCV64_ZCMP, Clang, "asm/riscv/zcmp.S"),
        Build::hand_written(&AARCH64, Gcc, "asm/arm64/realigned.S"),
        Build::hand_written(&AMD64, Gcc, "asm/x86_64/realigned.S"),
        Build::hand_written(&ARM32, Gcc, "asm/arm/apcs.S"),
    ]);
    builds
}

pub fn is_quick(build: &Build) -> bool {
    const QUICK: [&str; 11] = [
        "riscv64.gcc.O2.fp",
        "riscv64.clang.Os.nofp",
        "riscv64.gcc.O2.fp.hand-written",
        "riscv32.gcc.O2.nofp",
        "arm64.gcc.O2.fp.signed",
        "arm64.clang.O2.nofp",
        "mips.gcc.O2.nofp",
        "mips64el.clang.O2.fp",
        "arm.gcc.O2.fp.hand-written",
        "thumb.gcc.O2.nofp",
        "x86_64.gcc.O2.fp",
    ];
    QUICK.contains(&build.name.as_str())
}
