//! `fpwalk stack PID`

use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::process::CommandExt;

use super::*;

const DEADLOCK: [&str; 3] =
    ["sleeping pause: idle main", "sleeping futex: write_journal transfer", "sleeping futex: read_accounts audit"];
const NOBODY: u32 = 65534;

fn stacks(hung: &Hung, program: &Program) -> Vec<String> {
    outline(&json(&mut fpwalk(&["stack", &hung.pid])), program)
}

#[test]
fn both_sides_of_a_deadlock_are_shown_now_and_from_a_stored_dump() {
    for flags in [BARE, FRAME_POINTERS] {
        let program = Program::build("hang", flags);
        let hung = Hung::asleep(&program, &["deadlock"]);
        assert_eq!(stacks(&hung, &program), DEADLOCK);

        let text = printed(&mut fpwalk(&["stack", &hung.pid]));
        let heading = text.lines().find(|line| line.starts_with("audit ")).unwrap();
        assert!(heading.contains(&format!(" {}/", hung.pid)) && heading.ends_with(": sleeping in futex"), "{text}");
        let file = format!("({})", program.path.display());
        let is_frame = |line: &str| line.starts_with('\t') && line.contains(" audit+0x") && line.ends_with(&file);
        assert!(text.lines().any(is_frame), "{text}");

        let stored = program.file("hang.data");
        printed(&mut fpwalk(&["stack", &hung.pid, "-o", &stored]));
        drop(hung);
        assert_eq!(outline(&json(&mut fpwalk(&["stack", "-i", &stored])), &program), DEADLOCK);
        assert!(printed(&mut fpwalk(&["folded", &stored])).contains("audit;read_accounts;"));
    }
}

#[test]
fn equal_stacks_are_grouped_across_processes() {
    let program = Program::build("hang", BARE);
    let hung = [Hung::asleep(&program, &["workers", "5"]), Hung::asleep(&program, &["workers", "3"])];
    let dump = json(&mut fpwalk(&["stack", "--group", &hung[0].pid, &hung[1].pid, &hung[0].pid]));
    let sizes: Vec<_> =
        dump["threads"].as_array().unwrap().iter().map(|it| it["tids"].as_array().unwrap().len()).collect();
    assert_eq!(sizes, [2, 8]);
    assert!(printed(&mut fpwalk(&["stack", "--group", &hung[0].pid])).contains("sleeping in pause, 5 threads ("));
}

#[test]
fn hard_stacks_are_whole() {
    let program = Program::build("hang", BARE);
    let hung = Hung::asleep(&program, &["handler"]);
    assert_eq!(stacks(&hung, &program), ["sleeping pause: idle stuck_handler interrupted main"]);
    let hung = Hung::asleep(&program, &["deep", "900"]);
    assert_eq!(stacks(&hung, &program), [format!("sleeping pause: idle {}main", "descend ".repeat(901))]);
    let hung = Hung::asleep(&program, &["leaderless"]);
    assert_eq!(stacks(&hung, &program), ["sleeping pause: idle survivor"]);

    let hung = Hung::start(&program, &["spinners", "1"]);
    wait_until(|| stacks(&hung, &program) == ["sleeping pause: idle main", "running -: spin spinner"]);

    let hung = Hung::asleep(&program, &["deadlock"]);
    fs::remove_file(&program.path).unwrap();
    assert!(printed(&mut fpwalk(&["stack", &hung.pid])).contains(" write_journal+0x"), "the program is deleted");
}

#[test]
fn a_sleeping_thread_is_not_woken() {
    for flags in [BARE, FRAME_POINTERS] {
        let program = Program::build("hang", flags);
        let mut hung = Hung::asleep(&program, &["epoll"]);
        let waits = hung.status("voluntary_ctxt_switches:");
        assert_eq!(stacks(&hung, &program), ["sleeping epoll_wait: plain_event_loop main"]);
        assert_eq!(hung.status("voluntary_ctxt_switches:"), waits);
        assert_eq!(hung.end(), "");
    }
}

#[test]
fn a_call_that_a_needed_stop_interrupts_is_reported() {
    let program = Program::build("hang", BARE);
    let mut hung = Hung::asleep(&program, &["epoll-array"]);
    let Output { stdout, stderr, .. } = fpwalk(&["stack", &hung.pid]).output().unwrap();
    assert!(String::from_utf8(stdout).unwrap().contains(" main+0x"));
    assert!(String::from_utf8(stderr).unwrap().contains("its epoll_wait returned EINTR"));
    assert_eq!(hung.line(), "EINTR");
}

#[test]
fn a_sleep_keeps_its_length() {
    let program = Program::build("hang", BARE);
    let mut hung = Hung::asleep(&program, &["nap"]);
    while fpwalk(&["stack", &hung.pid]).output().unwrap().status.success() {}
    let line = hung.line();
    let (result, milliseconds) = line.split_once(' ').unwrap();
    assert!(result == "0" && milliseconds.parse::<u32>().unwrap() >= 1000, "{line}");
}

#[test]
fn a_stopped_process_stays_stopped() {
    let program = Program::build("hang", BARE);
    let hung = Hung::asleep(&program, &["epoll-array"]);
    hung.signal("STOP");
    hung.wait_for_states(|states| states == "T");
    assert_eq!(stacks(&hung, &program), ["stopped epoll_wait: event_loop main"]);
    hung.wait_for_states(|states| states == "T");
    hung.signal("CONT");
    hung.wait_for_states(|states| states == "S");
}

#[test]
fn a_thread_in_state_d_is_shown() {
    let program = Program::build("hang", BARE);
    let hung = Hung::start(&program, &["vfork"]);
    hung.wait_for_states(|states| states == "D");
    assert_eq!(stacks(&hung, &program), ["uninterruptible clone: launch main"]);
    assert_eq!(hung.status("TracerPid:"), ["0"]);
}

#[test]
fn refusals_name_their_cause() {
    assert!(refusal(&mut fpwalk(&["stack", "4194305"])).contains("there is no process 4194305"));

    let program = Program::build("hang", BARE);
    let mut hung = Hung::asleep(&program, &["idle"]);
    let mut strace = Command::new("strace");
    let mut strace = strace.args(["-qq", "-o", "/dev/null", "-p", &hung.pid]).spawn().expect("the package strace");
    wait_until(|| hung.status("TracerPid:") != ["0"]);
    assert!(refusal(&mut fpwalk(&["stack", &hung.pid])).contains("another tracer, strace"));
    strace.kill().unwrap();
    strace.wait().unwrap();

    hung.end();
    hung.wait_for_states(|states| states == "Z");
    assert!(refusal(&mut fpwalk(&["stack", &hung.pid])).contains("is a zombie"));
}

#[test]
fn an_ordinary_user_sees_own_processes_only() {
    let program = Program::build("hang", BARE);
    fs::set_permissions(program.folder.path(), fs::Permissions::from_mode(0o755)).unwrap();
    let is_root = fs::metadata(&program.path).unwrap().uid() == 0;
    // The build folder may be closed to other users. A copy by this process could leak into a concurrent fork.
    run(Command::new("cp").arg(env!("CARGO_BIN_EXE_fpwalk")).arg(program.file("fpwalk")), "coreutils");
    let as_user = |path: &str, arguments: &[&str]| {
        let mut command = Command::new(path);
        if is_root {
            command.uid(NOBODY).gid(NOBODY);
        }
        command.args(arguments);
        command
    };
    let stack = |pid: &str| as_user(&program.file("fpwalk"), &["stack", pid]);
    let hung = Hung::spawn(&mut as_user(&program.file("hang"), &["epoll-array"]));
    hung.wait_for_states(|states| states == "S");
    assert_eq!(outline(&json(&mut stack(&hung.pid)), &program), ["sleeping epoll_wait: event_loop main"]);

    let hung = Hung::spawn(&mut as_user(&program.file("hang"), &["undumpable"]));
    assert!(refusal(&mut stack(&hung.pid)).contains("no permission to trace"));
    if is_root {
        let hung = Hung::start(&program, &["idle"]);
        assert!(refusal(&mut stack(&hung.pid)).contains("it belongs to user 0"));
    }
}
