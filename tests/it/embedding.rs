//! The examples, in Rust and in C. The C library has no `std`, so these prove the `no_std` build too.

use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use object::{Object, ObjectSymbol};

use crate::tools::{example, qemu, root, run};

const WALKED_MEMORY: &str = "0x1016 sampled\n0x1010 link-register\n0x1004 code\nstop: root\n";
const KILLED_BY_SIGSEGV: Option<i32> = Some(128 + 11);

fn text(bytes: Vec<u8>) -> String {
    String::from_utf8(bytes).unwrap()
}

fn hex(word: &str) -> Option<u64> {
    u64::from_str_radix(word.strip_prefix("0x")?, 16).ok()
}

/// Each function's extent and name.
fn functions(program: &Path) -> Vec<(std::ops::Range<u64>, String)> {
    let bytes = std::fs::read(program).unwrap();
    let extent = |symbol: &object::Symbol| symbol.address() & !1..(symbol.address() & !1) + symbol.size();
    let symbols = object::File::parse(&*bytes).unwrap();
    symbols.symbols().map(|symbol| (extent(&symbol), symbol.name().unwrap().to_owned())).collect()
}

/// Checks the functions of the first addresses in `printed`, which lie `bias` above the program's own.
fn assert_frames(printed: &str, program: &Path, bias: u64, expected: &[&str]) {
    let functions = functions(program);
    let name = |address: u64| functions.iter().find(|function| function.0.contains(&address)).map_or("?", |it| &it.1);
    let found: Vec<_> =
        printed.lines().filter_map(|line| hex(line.split(' ').next()?)).map(|at| name(at - bias)).collect();
    let agree = found.len() >= expected.len() && found.iter().zip(expected).all(|(found, name)| found.contains(name));
    assert!(agree, "expected {expected:?}, found {found:?} in\n{printed}");
}

#[test]
fn rust_walks_supplied_memory() {
    assert_eq!(text(run(&mut Command::new(example("walk_memory")), "cargo")), WALKED_MEMORY);
}

#[test]
fn rust_names_its_own_stack() {
    let printed = text(run(&mut Command::new(example("backtrace")), "cargo"));
    let names: Vec<_> = printed.lines().filter_map(|line| line.split(' ').nth(1)).collect();
    assert_eq!(names[..3], ["backtrace::print_stack", "backtrace::serve_request", "backtrace::main"], "{printed}");
    assert!(printed.ends_with("stop: root\n"), "{printed}");
}

#[test]
fn rust_handles_a_crash() {
    let program = example("crash_handler");
    let Output { status, stderr, .. } = Command::new(&program).output().unwrap();
    let printed = text(stderr);
    assert_eq!(status.code(), KILLED_BY_SIGSEGV, "{printed}");
    let main = printed.lines().find_map(|line| hex(line.strip_prefix("main: ")?)).unwrap();
    let in_file = functions(&program).into_iter().find(|function| function.1.contains("crash_handler4main")).unwrap();
    assert_frames(&printed, &program, main - in_file.0.start, &["read_setting", "load_settings", "main"]);
}

/// The C library as `make install` leaves it, and a compiler for it.
struct Installed {
    prefix: tempfile::TempDir,
    /// The toolchain's triple and qemu's name for the machine.
    cross: Option<(&'static str, &'static str)>,
}

impl Installed {
    fn new(arch: &str, cross: Option<(&'static str, &'static str)>) -> Installed {
        let prefix = tempfile::tempdir().unwrap();
        let mut make = Command::new("make");
        make.current_dir(root()).args([
            "install",
            &format!("ARCH={arch}"),
            &format!("PREFIX={}", prefix.path().display()),
        ]);
        run(&mut make, "make");
        Installed { prefix, cross }
    }

    fn compile(&self, source: &str) -> PathBuf {
        let mut pkg_config = Command::new("pkg-config");
        pkg_config
            .env("PKG_CONFIG_PATH", self.prefix.path().join("lib/pkgconfig"))
            .args(["--cflags", "--libs", "fpwalk"]);
        let flags = text(run(&mut pkg_config, "pkgconf"));
        let prefix = self.cross.map_or(String::new(), |(triple, _)| format!("{triple}-"));
        let suffix = self.cross.map_or(String::new(), |(triple, _)| format!("-{triple}"));
        let program = self.prefix.path().join(Path::new(source).file_stem().unwrap());
        let mut gcc = Command::new(format!("{prefix}gcc"));
        gcc.args(["-O2", "-no-pie", "-Wall", "-Wextra", "-Werror", "-o"]).arg(&program).arg(root().join(source));
        run(gcc.args(flags.split_whitespace()), &format!("gcc{suffix}"));
        program
    }

    fn command(&self, program: &Path) -> Command {
        let Some((triple, machine)) = self.cross else { return Command::new(program) };
        let mut command = qemu(machine);
        command.args(["-L", &format!("/usr/{triple}")]).arg(program);
        command
    }

    fn check(&self) {
        let output = |program: &Path| text(run(&mut self.command(program), "qemu-user-static"));
        assert_eq!(output(&self.compile("examples/c/walk_memory.c")), WALKED_MEMORY);
        println!("a backtrace took {} bytes of stack", output(&self.compile("tests/programs/c_api.c")).trim());

        let program = self.compile("examples/c/backtrace.c");
        let printed = output(&program);
        assert_frames(&printed, &program, 0, &["print_stack", "serve_request", "main"]);
        assert!(printed.ends_with("stop: root\n"), "{printed}");

        let program = self.compile("examples/c/crash_handler.c");
        for (arguments, expected) in
            [(None, &["read_setting", "load_settings", "main"][..]), (Some("x"), &["overflow"; 64])]
        {
            let Output { status, stderr, .. } = self.command(&program).args(arguments).output().unwrap();
            let printed = text(stderr);
            assert_eq!(status.code(), KILLED_BY_SIGSEGV, "{printed}");
            assert_frames(&printed, &program, 0, expected);
        }
    }
}

#[test]
fn c_on_this_machine() {
    Installed::new("", None).check();
}

#[test]
fn c_on_riscv64() {
    Installed::new("riscv64", Some(("riscv64-linux-gnu", "riscv64"))).check();
}

macro_rules! slow_to_build {
    ($($name:ident: $arch:literal $triple:literal $machine:literal,)*) => {$(
        #[test]
        #[ignore = "builds Rust's core for another target: run with --ignored"]
        fn $name() {
            Installed::new($arch, Some(($triple, $machine))).check();
        }
    )*};
}

slow_to_build! {
    c_on_arm64: "arm64" "aarch64-linux-gnu" "aarch64",
    c_on_mips: "mips" "mips-linux-gnu" "mips",
    c_on_mips64el: "mips64el" "mips64el-linux-gnuabi64" "mips64el",
    c_on_armv7: "armv7" "arm-linux-gnueabihf" "arm",
}
