//! Small recordings put together byte by byte, with none of fpwalk's code, and a way to run fpwalk on them.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

pub const IP_TID_TIME: u64 = 0b111;
pub const READ: u64 = 1 << 4;
pub const CALLCHAIN: u64 = 1 << 5;
pub const CPU: u64 = 1 << 7;
pub const PERIOD: u64 = 1 << 8;
pub const REGS_USER: u64 = 1 << 12;
pub const IDENTIFIER: u64 = 1 << 16;
pub const USER: u64 = 512u64.wrapping_neg();

/// A little-endian pipe-mode recording. Event `n` has the id `n + 1`, and records end in a thread and a time.
#[derive(Clone)]
pub struct Recording {
    pub bytes: Vec<u8>,
    identified: bool,
}

#[derive(Clone, Copy, Default)]
pub struct Event {
    /// Of the software events: 0 is cpu-clock, 2 page-faults.
    pub config: u64,
    /// Besides `IP_TID_TIME`.
    pub fields: u64,
    pub read_format: u64,
    pub flags: u64,
    pub registers: u64,
}

pub fn words(words: &[u64]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}

fn padded(text: &[u8]) -> Vec<u8> {
    [text, &[0; 8][text.len() % 8..]].concat()
}

/// The word that holds two 32-bit fields.
pub fn pair(first: u32, second: u32) -> u64 {
    u64::from(first) | u64::from(second) << 32
}

impl Recording {
    pub fn new(machine: &str, events: &[Event]) -> Self {
        const SAMPLE_ID_ALL: u64 = 1 << 18;
        let identified = events[0].fields & IDENTIFIER != 0;
        let mut recording = Self { bytes: [&b"PERFILE2"[..], &words(&[16])].concat(), identified };
        for (id, event) in (1..).zip(events) {
            let (fields, flags) = (IP_TID_TIME | event.fields, SAMPLE_ID_ALL | event.flags);
            let attr =
                [pair(1, 96), event.config, 1000, fields, event.read_format, flags, 0, 0, 0, 0, event.registers, 0];
            recording.record(64, 0, &[words(&attr), words(&[id])].concat());
        }
        let machine = padded(machine.as_bytes());
        recording.record(80, 0, &[&words(&[6])[..], &(machine.len() as u32).to_le_bytes(), &machine, &[0; 4]].concat());
        recording
    }

    /// cpu-clock samples with chains, of the process 10, `app`, which has `/bin/app` at 0x1000..0x2000.
    pub fn with_process() -> Self {
        let mut recording = Self::new("riscv64", &[Event { fields: CALLCHAIN, ..Event::default() }]);
        recording.exec(10, 0, b"app").mmap(10, 0, 0x1000, b"/bin/app");
        recording
    }

    pub fn record(&mut self, kind: u32, misc: u16, body: &[u8]) -> &mut Self {
        let size = u16::try_from(8 + body.len()).unwrap();
        self.bytes.extend([&kind.to_le_bytes()[..], &misc.to_le_bytes(), &size.to_le_bytes(), body].concat());
        self
    }

    /// One of the kernel's records, for an event without `CPU`.
    pub fn timed(&mut self, kind: u32, misc: u16, (pid, time): (u32, u64), body: &[u8]) -> &mut Self {
        let trailer = words(&[pair(pid, pid), time, 1][..2 + usize::from(self.identified)]);
        self.record(kind, misc, &[body, &trailer].concat())
    }

    pub fn exec(&mut self, pid: u32, time: u64, name: &[u8]) -> &mut Self {
        self.timed(3, 1 << 13, (pid, time), &[words(&[pair(pid, pid)]), padded(name)].concat())
    }

    pub fn fork(&mut self, pid: u32, time: u64, parent: u32) -> &mut Self {
        self.timed(7, 0, (pid, time), &words(&[pair(pid, parent), pair(pid, parent), time]))
    }

    /// Maps 0x1000 bytes of code.
    pub fn mmap(&mut self, pid: u32, time: u64, start: u64, path: &[u8]) -> &mut Self {
        self.timed(1, 2, (pid, time), &[words(&[pair(pid, pid), start, 0x1000, 0]), padded(path)].concat())
    }

    /// A user sample of a process's main thread. `rest` is what follows the time.
    pub fn sample_with(&mut self, pid: u32, time: u64, ip: u64, rest: &[u64]) -> &mut Self {
        self.record(9, 2, &words(&[&[ip, pair(pid, pid), time], rest].concat()))
    }

    /// The same for an event whose only other field is the chain.
    pub fn sample(&mut self, pid: u32, time: u64, chain: &[u64]) -> &mut Self {
        self.sample_with(pid, time, chain[0], &[&[1 + chain.len() as u64, USER], chain].concat())
    }

    pub fn end_round(&mut self) -> &mut Self {
        self.record(68, 0, &[])
    }

    /// Runs fpwalk with the recording on its standard input.
    pub fn run(&self, arguments: &str) -> Outcome {
        fpwalk(Path::new("/"), &format!("{arguments} -i -"), &self.bytes)
    }

    pub fn save(&self, path: PathBuf) -> PathBuf {
        std::fs::write(&path, &self.bytes).unwrap();
        path
    }
}

#[derive(Debug)]
pub struct Outcome {
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    #[track_caller]
    pub fn success(self) -> Self {
        assert_eq!(self.status, Some(0), "{}", self.stderr);
        self
    }

    /// The lines of a successful run, with single blanks and without empty lines.
    #[track_caller]
    pub fn lines(self) -> Vec<String> {
        let squeeze = |line: &str| line.split_whitespace().collect::<Vec<_>>().join(" ");
        self.success().stdout.lines().map(squeeze).filter(|line| !line.is_empty()).collect()
    }

    #[track_caller]
    pub fn says(self, status: i32, text: &str) -> Self {
        assert!(
            self.status == Some(status) && self.stderr.contains(text),
            "{:?} without `{text}`: {}",
            self.status,
            self.stderr
        );
        self
    }
}

/// Runs fpwalk in `folder`, with 20 seconds and 1 GiB of address space. Arguments are split at blanks.
pub fn fpwalk(folder: &Path, arguments: &str, input: &[u8]) -> Outcome {
    let mut command = Command::new("sh");
    command.args(["-c", "ulimit -v 1048576 && exec timeout -s KILL 20 \"$@\"", "sh", env!("CARGO_BIN_EXE_fpwalk")]);
    command.args(arguments.split_whitespace()).current_dir(folder).env("HOME", folder);
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let mut stdin = child.stdin.take().unwrap();
    let output = std::thread::scope(|scope| {
        // fpwalk may refuse before it has read all.
        scope.spawn(move || stdin.write_all(input));
        child.wait_with_output().unwrap()
    });
    let text = |bytes| String::from_utf8(bytes).expect("the output is UTF-8");
    Outcome { status: output.status.code(), stdout: text(output.stdout), stderr: text(output.stderr) }
}
