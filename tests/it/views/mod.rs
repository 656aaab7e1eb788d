//! report, folded, flame, callers, annotate, diff, top and export.

mod agreement;
mod annotate;
mod browser;
mod commands;
mod consumers;
mod diff;
mod flame;
mod lines;
mod manual;
mod naming;
mod parse;
mod remedies;
mod top;
mod untrusted;
mod waiting;

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use crate::recording::{self, CALLCHAIN, Event, IDENTIFIER, Outcome, PERIOD, Recording, USER, pair, words};
use crate::tools::{self, root};

const DEMO: &str = "demo/perf.data --symfs demo/sysroot";

/// perf, without the slow parts of its start and its end.
const PERF_RECORD: &str = "perf record -q -N --no-bpf-event -o perf.data -e cpu-clock:u";

/// A folder to run fpwalk in, where `demo` is tests/demo.
struct Folder(tempfile::TempDir);

impl Folder {
    fn new() -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        symlink(root().join("tests/demo"), folder.join("demo")).unwrap();
        folder
    }

    fn path(&self) -> &Path {
        self.0.path()
    }

    fn join(&self, name: impl AsRef<Path>) -> PathBuf {
        self.path().join(name)
    }

    fn run(&self, arguments: &str) -> Outcome {
        recording::fpwalk(self.path(), arguments, b"")
    }

    #[track_caller]
    fn stdout(&self, arguments: &str) -> String {
        self.run(arguments).success().stdout
    }

    /// A shell in which `fpwalk` is the binary under test, and `$TESTS` the folder of the tests.
    fn shell(&self, script: &str) -> Command {
        let binaries = Path::new(env!("CARGO_BIN_EXE_fpwalk")).parent().unwrap().display();
        let mut shell = Command::new("timeout");
        shell.args(["-s", "KILL", "120", "bash", "-ec", script]).current_dir(self.path()).stdin(Stdio::null());
        shell.env("PATH", format!("{binaries}:{}", std::env::var("PATH").unwrap())).env_remove("DEBUGINFOD_URLS");
        shell.env("HOME", self.path()).env("TESTS", root().join("tests"));
        shell
    }

    /// Runs commands that must succeed, and returns their output.
    fn sh(&self, script: &str) -> String {
        String::from_utf8(tools::run(&mut self.shell(script), "the packages of `make test`")).unwrap()
    }

    /// Builds tests/demo/server.c for this host, from a copy in the folder.
    fn build_server(&self, name: &str, flags: &str) {
        self.sh(&format!("cp demo/server.c . && gcc -O2 -pthread {flags} -o {name} server.c"));
    }

    /// Saves a recording of generated code, which has cpu-clock as event 0 and page-faults as event 1.
    /// Each entry is an event, a period, a stack from its root, and how many samples have them.
    fn record(&self, name: &str, pid: u32, samples: &[(u64, u64, &str, usize)]) {
        const NAMES: [&str; 5] = ["main", "parse", "lex", "emit", "fault"];
        let event = |config| Event { config, fields: IDENTIFIER | PERIOD | CALLCHAIN, ..Event::default() };
        let mut recording = Recording::new("arm64", &[event(0), event(2)]);
        recording.exec(pid, 0, b"jit app").mmap(pid, 0, 0x1000, b"//anon");
        let start = |name| 0x1000 + 0x100 * NAMES.iter().position(|&known| known == name).unwrap() as u64;
        let each = samples.iter().flat_map(|sample| std::iter::repeat_n(sample, sample.3));
        for (time, &(event, period, stack, _)) in (1..).zip(each) {
            let chain: Vec<_> = stack.rsplit(' ').map(|name| start(name) + 0x20).collect();
            let fields = [event + 1, chain[0], pair(pid, pid), time * 1_000_000, period, 1 + chain.len() as u64, USER];
            recording.record(9, 2, &words(&[&fields[..], &chain].concat()));
        }
        recording.save(self.join(name));
        let map = NAMES.map(|name| format!("{:x} 100 {name}\n", start(name))).concat();
        fs::write(self.join(format!("perf-{pid}.map")), map).unwrap();
    }

    /// `mixed.data`: two events, periods that vary, and recursion. Generated code has no root, so no stack is complete.
    fn with_mixed() -> Self {
        let folder = Self::new();
        let clock = [(0, 100, "main parse lex", 6), (0, 300, "main parse parse lex", 3), (0, 8500, "emit", 1)];
        folder.record("mixed.data", 4_000_010, &[&clock[..], &[(1, 1, "main fault", 4)]].concat());
        folder
    }
}
