//! report, folded, flame, callers, diff and export.

mod agreement;
mod browser;
mod commands;
mod consumers;
mod flame;
mod parse;
mod untrusted;

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use crate::recording::{self, CALLCHAIN, Event, IDENTIFIER, Outcome, PERIOD, Recording, USER, pair, words};
use crate::tools::root;

const DEMO: &str = "demo/perf.data --symfs demo/sysroot";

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
