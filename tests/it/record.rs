//! `fpwalk record` on this machine's kernel, and recordings that were made on boards.

mod always_on;
mod busy;
mod hard_cases;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::sync::LazyLock;

use tempfile::TempDir;

use crate::tools::{root, run};

/// The programs of tests/record. `fp` has frame pointers, and `cfi` only tables.
static PROGRAMS: LazyLock<PathBuf> = LazyLock::new(|| {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("record");
    let builds: [(&str, &str, &[&str]); 7] = [
        ("fp/stacks", "stacks.c", &["-fno-omit-frame-pointer"]),
        ("cfi/stacks", "stacks.c", &["-fomit-frame-pointer", "-Wl,--build-id=none"]),
        ("cases", "cases.c", &["-static", "-fno-stack-clash-protection"]),
        ("cases-no-id", "cases.c", &["-static", "-Wl,--build-id=none"]),
        ("fp/cases", "cases.c", &["-fno-omit-frame-pointer"]),
        ("measure", "measure.c", &[]),
        ("mock.so", "kernel-mock.c", &["-shared", "-fPIC"]),
    ];
    for (name, source, flags) in builds {
        // Test runners may run several of these at once, so each file appears whole.
        let (output, temporary) = (folder.join(name), folder.join(format!("new{}", std::process::id())));
        fs::create_dir_all(output.parent().unwrap()).unwrap();
        let mut gcc = Command::new("gcc");
        gcc.args(["-O2", "-pthread"]).args(flags).arg(root().join("tests/record").join(source));
        run(gcc.arg("-o").arg(&temporary), "gcc");
        if fs::read(&output).ok() != fs::read(&temporary).ok() {
            fs::copy(&temporary, temporary.with_extension("copy")).unwrap();
            fs::rename(temporary.with_extension("copy"), output).unwrap();
        }
        fs::remove_file(temporary).unwrap();
    }
    folder
});

/// A scratch folder for shell commands, in which `$F` is fpwalk, `$P` holds the programs and `$T` the tests.
struct Shell(TempDir);

impl Shell {
    fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    fn output(&self, script: &str) -> Output {
        let mut shell = Command::new("timeout");
        shell.args(["-s", "KILL", "120", "sh", "-c", script]).current_dir(&self.0).env("HOME", self.0.path());
        shell.env("F", env!("CARGO_BIN_EXE_fpwalk")).env("P", &*PROGRAMS).env("T", root().join("tests"));
        shell.output().unwrap()
    }

    /// Checks the exit status, and returns the standard output followed by the remarks.
    fn exits(&self, status: i32, script: &str) -> String {
        let output = self.output(script);
        let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        assert_eq!(output.status.code(), Some(status), "{script}\n{text}");
        text
    }

    fn ok(&self, script: &str) -> String {
        self.exits(0, script)
    }

    /// The first numbers that a command prints.
    fn numbers<const N: usize>(&self, script: &str) -> ([u64; N], String) {
        let text = self.ok(script);
        let mut numbers = text.split_whitespace().map(|word| word.parse().expect(&text));
        ([(); N].map(|()| numbers.next().unwrap()), text)
    }

    fn samples(&self, script: &str) -> u64 {
        self.numbers::<1>(&format!("{script} >counted && grep -c '^[^\t]' counted")).0[0]
    }

    /// `script` prints samples of the program whose true stacks are in the file `stacks`.
    fn assert_exact(&self, percent: u64, stacks: &str, script: &str) {
        let ([exact, samples], misses) =
            self.numbers(&format!("{script} >scored && awk -f $T/record/exact.awk $T/{stacks} scored"));
        assert!(samples >= 100 && exact * 100 >= samples * percent, "{script}: {misses}");
    }
}

const STACKS: &str = "record/stacks.stacks";
/// Waits until perf.data holds a few hundred samples.
const GROWN: &str = "until [ \"$(cat perf.data 2>/dev/null | wc -c)\" -gt 60000 ]; do sleep 0.05; done";

fn assert_says(text: &str, parts: &[&str]) {
    assert!(parts.iter().all(|part| text.contains(part)), "expected {parts:?} in:\n{text}");
}

#[test]
fn stacks_are_exact_small_and_cheap_through_exec_fork_threads_and_signals() {
    for build in ["fp", "cfi"] {
        let shell = Shell::new();
        shell.ok(&format!(
            "env -i $P/measure cost $F record -e cpu-clock -F 2500 /usr/bin/env $P/{build}/stacks 800000"
        ));
        shell.assert_exact(98, STACKS, "$F script");
        assert_says(&shell.ok("$F folded"), &["thread_leaf", "child_leaf", "handler_leaf", "compare"]);
        let ([_, _, peak_kib, bytes], _) = shell.numbers("cat cost; wc -c <perf.data");
        assert!(peak_kib <= 24 << 10, "{peak_kib} KiB");
        assert!(bytes / shell.samples("$F script") <= 250, "{bytes} bytes");
    }
}

#[test]
fn the_kernels_chain_continues_a_stack_past_the_bytes_read() {
    let shell = Shell::new();
    shell.ok("$F record -g -e cpu-clock $P/fp/stacks 50000 deep");
    let folded = shell.ok("$F folded 2>/dev/null | grep deep_leaf");
    let expected = format!(";main;{}deep_leaf", "deep;".repeat(100));
    assert!(folded.lines().all(|line| line.contains(&expected)), "{folded}");
    let said = shell.ok("$F record -e cpu-clock --call-graph dwarf,8192 $P/cfi/stacks 50000 deep");
    assert_says(&said, &["--call-graph dwarf,BYTES"]);
    shell.ok("$F record -e cpu-clock --call-graph dwarf,60000 $P/cfi/stacks 50000 deep");
    assert_says(&shell.ok("$F folded"), &[&expected]);
}

#[test]
fn perf_reads_the_file_and_the_pipe() {
    let shell = Shell::new();
    run(Command::new("perf").arg("--version"), "linux-perf");
    shell.ok("$F record -e cpu-clock,page-faults:u -c 400000 $P/fp/stacks 40000");
    let said = shell.ok("$F record -e cpu-clock -F 2500 -o - sh -c 'echo noise; exec $P/fp/stacks 100000' >piped");
    assert_says(&said, &["noise", "the standard output"]);
    assert_eq!(shell.samples("perf script --no-inline"), shell.samples("$F script"));
    assert_eq!(shell.samples("cat piped | perf script --no-inline -i -"), shell.samples("cat piped | $F script -i -"));
    shell.assert_exact(95, STACKS, "perf script --no-inline -i piped");
    assert_says(&shell.ok("perf evlist; perf buildid-list"), &["cpu-clock", "page-faults:u", "fp/stacks"]);
}

#[test]
fn several_events_keep_their_own_samples() {
    let shell = Shell::new();
    shell.ok("$F record -e minor-faults:u,task-clock -F 2000 $P/fp/stacks 20000");
    assert_says(&shell.ok("$F script -F event | sort -u"), &["minor-faults:u:", "task-clock"]);
}

#[test]
fn a_running_process_is_followed_even_if_its_file_is_gone() {
    let shell = Shell::new();
    shell.ok("cp $P/fp/stacks .; ./stacks 9000000 deep & trap 'kill $!' EXIT
        until grep -q stacks /proc/$!/comm; do sleep 0.02; done
        $F record -t $! -o thread.data sleep 0.3 && rm stacks && $F record -p $! -o process.data sleep 0.3");
    for file in ["process.data", "thread.data"] {
        assert_says(&shell.ok(&format!("$F folded -i {file} --symfs $P/fp")), &["stacks;", ";main;deep;"]);
    }
    assert_says(&shell.exits(1, "$F record -p 4194305"), &["no process or thread 4194305"]);
}

#[test]
fn recording_a_process_ends_when_it_does() {
    let shell = Shell::new();
    shell.ok("sh -c 'until [ -e perf.data ]; do sleep 0.02; done; exec $P/fp/stacks 150000' & $F record -e cpu-clock -F 2500 -p $!");
    shell.assert_exact(95, STACKS, "$F script --comms stacks");
}

#[test]
fn the_whole_system_is_sampled_or_the_remedy_is_named() {
    let shell = Shell::new();
    let output = shell.output("$F record -a -e cpu-clock -F 1000 -m 4M $P/fp/stacks 500000");
    if output.status.success() {
        assert_says(&shell.ok("$F folded --comms stacks"), &["main;shapes;tiny_outer"]);
    } else {
        assert_says(&String::from_utf8_lossy(&output.stderr), &["perf_event_paranoid"]);
    }
}

#[test]
fn the_status_is_the_commands_and_only_a_real_recording_displaces_the_last() {
    let shell = Shell::new();
    shell.exits(7, "echo earlier >perf.data; $F record sh -c 'exit 7'");
    assert_says(&shell.exits(127, "$F record ./absent"), &["cannot run ./absent"]);
    assert_eq!(shell.ok("cat perf.data.old; ls -A"), "earlier\nperf.data\nperf.data.old\n");
    assert_says(&shell.exits(128 + 9, "$F record -q sh -c 'kill -9 $$'"), &["sh was killed by SIGKILL"]);
    assert_says(&shell.exits(1, "$F record -o no/such/file touch ran"), &["cannot write no/such/file"]);
    shell.ok("! [ -e ran ] && $F record -o /dev/null true && [ -c /dev/null ]");
    shell.exits(2, "$F record");
}

#[test]
fn an_interrupt_completes_the_file_and_ends_the_command() {
    let shell = Shell::new();
    let said = shell.ok(&format!("$F record -F 2500 $P/fp/stacks 9000000 deep & {GROWN}; kill -INT $!; wait $!"));
    assert_says(&said, &[&format!("wrote {} samples", shell.samples("$F script --strict"))]);
}

#[test]
fn what_was_written_survives_a_kill_and_a_full_disk() {
    let shell = Shell::new();
    shell.ok(&format!(
        "$F record -F 2500 sh -c 'echo $$ >pid; exec $P/fp/stacks 9000000 deep' & {GROWN}; kill -9 $! $(cat pid)"
    ));
    let said = shell.exits(1, "ulimit -f 200; $F record -F 2500 -o full.data $P/fp/stacks 9000000 deep");
    assert_says(&said, &["cannot write full.data any further", "readable"]);
    for file in ["perf.data", "full.data"] {
        assert!(shell.samples(&format!("$F script -i {file}")) >= 30);
        assert_says(&shell.ok(&format!("$F folded -i {file}")), &[";main;deep;"]);
    }
}

#[test]
fn lost_samples_are_counted() {
    let shell = Shell::new();
    let stalled = "kill -STOP $PPID; $P/fp/stacks 20000; kill -CONT $PPID; $P/fp/stacks 20000";
    assert_says(&shell.ok(&format!("$F record -q -m 64K -F 2500 sh -c '{stalled}'")), &["lost ", "raise -m"]);
    assert_says(&shell.ok("$F script >/dev/null"), &["lost"]);
    for reader in ["report", "doctor || true", "flame -o - | grep -i lost"] {
        assert_says(&shell.ok(&format!("({{ $F {reader}; }} 2>/dev/null)")), &["lost"]);
    }
    let said = shell.ok(&format!("$F record -q -m 64K -e cpu-clock -c 400000 sh -c '{stalled}'"));
    assert!(said.contains("raise -c") && !said.contains("-F"), "{said}");
}

#[test]
fn each_refusal_names_its_cause_and_remedy() {
    let shell = Shell::new();
    let cases: [(&str, &str, i32, &[&str]); 20] = [
        ("no-perf", "", 0, &["with ptrace", "ENOSYS", "CONFIG_PERF_EVENTS"]),
        ("no-stacks", "--call-graph dwarf", 1, &["cannot sample user registers", "--call-graph fp"]),
        ("no-stacks", "--call-graph fp", 0, &["chains alone", "CONFIG_HAVE_PERF_USER_STACK_DUMP"]),
        ("no-pmu", "-e cycles", 0, &["using cpu-clock"]),
        ("no-pmu", "-e cache-misses", 1, &["no PMU that can sample cache-misses", "-e cpu-clock"]),
        ("legacy-pmu", "-e cycles", 0, &["using cpu-clock"]),
        ("no-hrtimer", "-e cpu-clock", 0, &["only 100 Hz", "CONFIG_HIGH_RES_TIMERS"]),
        ("linux-3", "-e cpu-clock", 0, &["with ptrace", "Linux 3.18.140", "4.1 or later", "Argument list too long"]),
        ("as-it-is", "-e cpu-clock -c 1000", 0, &["cpu-clock every 10000 ns"]),
        ("as-it-is", "-e cs:u", 0, &["can never happen", "without :u"]),
        ("as-it-is", "--overwrite", 2, &["perf's --overwrite is not supported"]),
        ("as-it-is", "--switch-output -o -", 1, &["needs a file"]),
        ("no-mlock", "", 1, &["perf_event_mlock_kb", "-m"]),
        ("paranoid-2", "", 0, &["user code only", "perf_event_paranoid=1"]),
        ("paranoid-2", "-e cpu-clock:k", 1, &["cannot sample the kernel", "perf_event_paranoid=1"]),
        ("paranoid-2", "-a", 1, &["perf_event_paranoid is 2", "perf_event_paranoid=0"]),
        ("paranoid-3", "", 0, &["with ptrace", "perf_event_paranoid is 3", "CAP_SYS_ADMIN", "perf_event_paranoid=2"]),
        ("as-it-is", "-e cycels", 2, &["unknown event", "cpu-clock"]),
        ("as-it-is", "--call-graph dwarf,70000", 2, &["65528"]),
        ("as-it-is", "-m 1", 1, &["no room for a sample"]),
    ];
    for (kernel, flags, status, words) in cases {
        assert_says(
            &shell.exits(status, &format!("KERNEL={kernel} LD_PRELOAD=$P/mock.so $F record {flags} true")),
            words,
        );
    }
    // A user who may not sample the kernel has no use for its names.
    let said = shell.ok("KERNEL=kptr-restrict LD_PRELOAD=$P/mock.so $F record true");
    assert!(said.contains("kptr_restrict=0") || said.contains("user code only"), "{said}");
}

#[test]
fn the_demo_recording_is_repaired() {
    Shell::new().assert_exact(98, "demo/gateway.stacks", "$F script -i $T/demo/perf.data --symfs $T/demo/sysroot");
}

#[test]
fn a_big_endian_boards_recording_gives_its_stored_chains_and_kernel_names() {
    let shell = Shell::new();
    let script = "$F script -i $T/record/mips/perf.data --symfs $T/record/mips/sysroot";
    // It was made without the vDSO, so the stacks of the signal handler end at their trampoline.
    shell.assert_exact(90, STACKS, script);
    assert_eq!(shell.samples(script), 120);
    assert_says(&shell.ok(script), &["sys_getppid+", "syscall_common+", "enter_kernel+"]);
}
