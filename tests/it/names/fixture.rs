//! A scratch folder with a cross toolchain, in which fpwalk runs.

use std::collections::HashMap;
use std::fs;
use std::path::PathBuf;
use std::process::Command;

use object::{Object, ObjectSegment, ObjectSymbol};

use super::recording::Recording;
use crate::tools;

pub const UNKNOWN: &str = "[unknown]";

#[derive(Clone, Copy)]
pub struct Toolchain {
    /// As `uname -m` prints it.
    pub machine: &'static str,
    pub triple: &'static str,
    pub is_big_endian: bool,
}

const fn little(machine: &'static str, triple: &'static str) -> Toolchain {
    Toolchain { machine, triple, is_big_endian: false }
}

pub const RISCV: Toolchain = little("riscv64", "riscv64-linux-gnu");
pub const ARM64: Toolchain = little("aarch64", "aarch64-linux-gnu");
pub const HOST: Toolchain = little("x86_64", "x86_64-linux-gnu");
pub const TOOLCHAINS: [Toolchain; 6] = [
    RISCV,
    ARM64,
    little("armv7l", "arm-linux-gnueabihf"),
    HOST,
    little("mips64", "mips64el-linux-gnuabi64"),
    Toolchain { machine: "mips", triple: "mips-linux-gnu", is_big_endian: true },
];

impl Toolchain {
    pub fn tool(self, name: &str) -> String {
        format!("{}-{name}", self.triple)
    }
}

pub fn program_source(name: &str) -> String {
    tools::root().join("tests/programs/names").join(name).display().to_string()
}

/// A program, with what its symbol table said when it was built.
#[derive(Clone)]
pub struct Program {
    pub path: PathBuf,
    pub mapped_as: String,
    pub build_id: Option<String>,
    symbols: HashMap<String, u64>,
    /// The address and file offset of the segment with the code.
    code: (u64, u64),
}

impl Program {
    pub fn address(&self, name: &str) -> u64 {
        self.symbols[name] & !1
    }

    pub fn at(&self, path: &str) -> Self {
        Self { mapped_as: path.into(), ..self.clone() }
    }

    pub fn with_build_id(&self, build_id: Option<String>) -> Self {
        Self { build_id, ..self.clone() }
    }

    pub fn build_id_path(&self) -> String {
        let (first, rest) = self.build_id.as_ref().unwrap().split_at(2);
        format!(".build-id/{first}/{rest}")
    }

    /// What `sstrip` does to the header.
    pub fn remove_section_headers(&self) {
        let mut bytes = fs::read(&self.path).unwrap();
        let (offset, counts) = if bytes[4] == 2 { (40..48, 58..64) } else { (32..36, 46..52) };
        bytes[offset].fill(0);
        bytes[counts].fill(0);
        fs::write(&self.path, bytes).unwrap();
    }
}

pub struct Outcome {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
    /// The symbols of the frames that `script` printed.
    pub names: Vec<String>,
}

impl Outcome {
    #[track_caller]
    pub fn assert_says(&self, phrases: &[&str]) {
        phrases.iter().for_each(|phrase| assert!(self.stderr.contains(phrase), "no {phrase:?} in {}", self.stderr));
    }
}

pub struct Board {
    pub toolchain: Toolchain,
    folder: tempfile::TempDir,
}

impl Board {
    pub fn new(toolchain: Toolchain) -> Self {
        Self { toolchain, folder: tempfile::tempdir().unwrap() }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// A path whose folder exists.
    pub fn new_file(&self, name: &str) -> PathBuf {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        self.path(name)
    }

    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::write(self.new_file(name), bytes).unwrap();
    }

    pub fn copy(&self, from: &str, to: &str) {
        fs::copy(self.path(from), self.new_file(to)).unwrap();
    }

    pub fn run(&self, tool: &str, arguments: &[&str], package: &str) -> String {
        String::from_utf8(tools::run(Command::new(tool).args(arguments).current_dir(&self.folder), package)).unwrap()
    }

    pub fn objcopy(&self, arguments: &[&str]) {
        self.run(&self.toolchain.tool("objcopy"), arguments, "binutils");
    }

    /// Compiles and links without libc. `-fuse-ld=lld` finds its linker in the folder.
    pub fn gcc(&self, source: &str, output: &str, flags: &[&str]) {
        self.new_file(output);
        let common = [&program_source(source), "-o", output, "-O2", "-nostdlib", "-B.", "-Wl,--build-id"];
        self.run(&self.toolchain.tool("gcc"), &[&common, flags].concat(), &format!("gcc-{}", self.toolchain.triple));
    }

    /// Builds `app.c`. Its path on the board is `name` without the first folder.
    pub fn build(&self, name: &str, flags: &[&str]) -> Program {
        if !self.path("libimports.so").exists() {
            std::os::unix::fs::symlink("/usr/bin/ld.lld-19", self.path("ld.lld")).unwrap();
            self.new_file("mold/ld");
            std::os::unix::fs::symlink("/usr/bin/mold", self.path("mold/ld")).unwrap();
            self.gcc("imports.c", "libimports.so", &["-shared", "-fPIC"]);
        }
        let common = ["-fno-toplevel-reorder", "-rdynamic", "-eouter", "-L.", "-limports"];
        self.gcc("app.c", name, &[&common, flags].concat());
        self.describe(name, "outer")
    }

    /// A program that has been built, and whose code is where `function` is.
    pub fn describe(&self, name: &str, function: &str) -> Program {
        let bytes = fs::read(self.path(name)).unwrap();
        let file = object::File::parse(&*bytes).unwrap();
        let symbols = file.symbols().chain(file.dynamic_symbols());
        let symbols: HashMap<_, _> = symbols.map(|symbol| (symbol.name().unwrap().into(), symbol.address())).collect();
        let code = file.segments().filter(|segment| segment.address() <= symbols[function]).last().unwrap();
        Program {
            path: self.path(name),
            mapped_as: name[name.find('/').unwrap_or(0)..].into(),
            build_id: file.build_id().unwrap().map(|id| id.iter().map(|byte| format!("{byte:02x}")).collect()),
            code: (code.address(), code.file_range().0),
            symbols,
        }
    }

    /// Records a command on this machine.
    pub fn perf_record(&self, arguments: &[&str]) {
        let common = ["record", "-q", "--no-buildid-cache", "-o", "perf.data", "-e", "cpu-clock:u", "-c", "1000000"];
        self.run("perf", &[&common, arguments].concat(), "linux-perf");
    }

    /// Where `via_IMPORT` calls, as objdump sees it. Position-independent mips code calls through the GOT, whose
    /// slot starts out with the value of the undefined symbol.
    pub fn stub_of(&self, program: &Program, import: &str) -> Option<u64> {
        let arguments = [&format!("--disassemble=via_{import}"), program.path.to_str().unwrap()];
        let listing = self.run(&self.toolchain.tool("objdump"), &arguments, "binutils");
        let calls = listing.lines().filter(|line| ["\tcall", "\tb", "\tj"].iter().any(|call| line.contains(call)));
        // lld reaches a stub from a Thumb tail call through a thunk, which has a name of its own.
        let calls = calls.filter(|line| !line.ends_with(&format!("Thunk_{import}_import>")));
        let mut targets = calls.filter_map(|line| line.split_once(" <")?.0.rsplit([' ', '\t', ',']).next());
        let direct = targets.next().map(|target| u64::from_str_radix(target, 16).unwrap());
        direct.or(Some(program.address(&format!("{import}_import")))).filter(|&address| address != 0)
    }

    /// Writes `perf.data`, with a sample at each of these ELF addresses.
    pub fn record_all(&self, samples: &[(&Program, &[u64])]) {
        let mut recording = Recording::new(self);
        for (start, (program, addresses)) in (0x1000_0000..).step_by(1 << 20).zip(samples) {
            recording.map(&program.mapped_as, start, program.code.1, program.build_id.as_deref());
            addresses.iter().for_each(|address| recording.sample(start + address - program.code.0));
        }
        recording.save();
    }

    pub fn record(&self, program: &Program, addresses: &[u64]) {
        self.record_all(&[(program, addresses)]);
    }

    /// Runs fpwalk with 1 GiB of address space and 20 seconds of processor time, and with `home` as its home.
    pub fn fpwalk(&self, arguments: &[&str]) -> Outcome {
        self.shell(r#"exec "$@""#, arguments)
    }

    /// The same inside a shell command, in which `"$@"` stands for fpwalk and these arguments.
    pub fn shell(&self, line: &str, arguments: &[&str]) -> Outcome {
        let mut command = Command::new("sh");
        command.args(["-c", &format!("ulimit -v 1048576; ulimit -t 20; {line}"), "sh", "timeout", "-s", "KILL", "120"]);
        command.env_remove("DEBUGINFOD_URLS").env_remove("DEBUGINFOD_CACHE_PATH").env_remove("XDG_CACHE_HOME");
        command.arg(env!("CARGO_BIN_EXE_fpwalk")).args(arguments).current_dir(&self.folder);
        let output = command.env("HOME", self.path("home")).output().unwrap();
        let [stdout, stderr] = [output.stdout, output.stderr].map(|text| String::from_utf8(text).unwrap());
        let symbol = |line: &str| {
            let (symbol, _) = line.strip_prefix('\t')?.trim_start().split_once(' ')?.1.rsplit_once(" (")?;
            Some(symbol.rsplit_once("+0x").map_or(symbol, |(name, _)| name).to_owned())
        };
        let names = stdout.lines().filter_map(symbol).filter(|name| name != "[missing]").collect();
        Outcome { status: output.status.code().unwrap_or(-1), stdout, stderr, names }
    }

    #[track_caller]
    pub fn script(&self, arguments: &[&str]) -> Outcome {
        let outcome = self.fpwalk(&[&["script"], arguments].concat());
        assert_eq!(outcome.status, 0, "{}", outcome.stderr);
        outcome
    }
}
