//! `fpwalk stack` and `record --wall`, on this machine's real kernel.

mod cores;
mod processes;
mod wall;

use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Output, Stdio};
use std::time::{Duration, Instant};
use std::{fs, thread};

use serde_json::Value;
use tempfile::TempDir;

use crate::tools::{root, run};

const BARE: &[&str] = &["-O2", "-fomit-frame-pointer", "-fno-asynchronous-unwind-tables"];
const FRAME_POINTERS: &[&str] = &["-O2", "-fno-omit-frame-pointer"];

/// One of tests/programs/stack, in a folder of its own.
struct Program {
    folder: TempDir,
    path: PathBuf,
}

impl Program {
    fn build(name: &str, flags: &[&str]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let (path, source) = (folder.path().join(name), root().join(format!("tests/programs/stack/{name}.c")));
        run(Command::new("gcc").args(flags).args(["-pthread", "-o"]).arg(&path).arg(source), "gcc");
        Self { folder, path }
    }

    fn file(&self, name: &str) -> String {
        self.folder.path().join(name).to_str().unwrap().into()
    }
}

/// hang.c, once it has said that it is ready. It is killed when this is dropped.
struct Hung {
    child: Child,
    output: BufReader<ChildStdout>,
    pid: String,
}

impl Hung {
    fn start(program: &Program, arguments: &[&str]) -> Self {
        Self::spawn(Command::new(&program.path).args(arguments))
    }

    fn spawn(command: &mut Command) -> Self {
        let mut child = command.stdout(Stdio::piped()).spawn().unwrap();
        let mut hung =
            Self { output: BufReader::new(child.stdout.take().unwrap()), pid: child.id().to_string(), child };
        assert_eq!(hung.line(), "ready");
        hung
    }

    /// The same, once each thread sleeps or has ended. A thread in state D, as in a page fault, is still on its way.
    fn asleep(program: &Program, arguments: &[&str]) -> Self {
        let hung = Self::start(program, arguments);
        hung.wait_for_states(|states| states.chars().all(|state| "SZ".contains(state)));
        hung
    }

    fn line(&mut self) -> String {
        self.output.by_ref().lines().next().unwrap().unwrap()
    }

    /// Kills it, and gives what else it has printed.
    fn end(&mut self) -> String {
        self.child.kill().unwrap();
        std::io::read_to_string(&mut self.output).unwrap()
    }

    fn signal(&self, name: &str) {
        run(Command::new("sh").args(["-c", &format!("kill -{name} {}", self.pid)]), "dash");
    }

    /// A field of each thread's status.
    fn status(&self, field: &str) -> Vec<String> {
        let tasks = fs::read_dir(format!("/proc/{}/task", self.pid)).unwrap();
        let value = |text: String| Some(text.lines().find_map(|line| line.strip_prefix(field))?.trim().to_owned());
        tasks.filter_map(|task| value(fs::read_to_string(task.ok()?.path().join("status")).ok()?)).collect()
    }

    /// Waits until the letters of the threads' states are as wanted twice in a row.
    fn wait_for_states(&self, are_wanted: impl Fn(&str) -> bool) {
        let mut in_a_row = 0;
        wait_until(|| {
            let states: String = self.status("State:").iter().map(|state| &state[..1]).collect();
            in_a_row = if are_wanted(&states) { in_a_row + 1 } else { 0 };
            in_a_row == 2
        });
    }
}

impl Drop for Hung {
    fn drop(&mut self) {
        let _ = (self.child.kill(), self.child.wait());
    }
}

#[track_caller]
fn wait_until(mut is_done: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !is_done() {
        assert!(Instant::now() < deadline, "it did not happen within a minute");
        thread::sleep(Duration::from_millis(5));
    }
}

fn fpwalk(arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_fpwalk"));
    command.args(arguments);
    command
}

#[track_caller]
fn printed(command: &mut Command) -> String {
    String::from_utf8(run(command, "cargo")).unwrap()
}

#[track_caller]
fn json(command: &mut Command) -> Value {
    serde_json::from_str(&printed(command.arg("--json"))).unwrap()
}

/// What a command that must fail says.
#[track_caller]
fn refusal(command: &mut Command) -> String {
    let Output { status, stderr, .. } = command.output().unwrap();
    let message = String::from_utf8(stderr).unwrap();
    assert_eq!(status.code(), Some(1), "{message}");
    message
}

/// The functions of a thread that lie in the test's own program, innermost first.
fn own_functions(thread: &Value, program: &Path) -> String {
    let frames = thread["frames"].as_array().unwrap().iter().filter(|frame| frame["file"] == program.to_str().unwrap());
    let names = frames.map(|frame| frame["function"].as_str().unwrap_or("?")).filter(|&name| name != "_start");
    names.map(|name| name.split('.').next().unwrap()).collect::<Vec<_>>().join(" ")
}

/// For each thread: its state, its system call, and its own functions. An incomplete stack ends with its stop reason.
fn outline(dump: &Value, program: &Program) -> Vec<String> {
    let describe = |thread: &Value| {
        let [state, call, stop] = ["state", "syscall", "stop"].map(|key| thread[key].as_str().unwrap_or("-"));
        let stop = if stop == "root" { String::new() } else { format!(" ({stop})") };
        format!("{state} {call}: {}{stop}", own_functions(thread, &program.path))
    };
    dump["threads"].as_array().unwrap().iter().map(describe).collect()
}
