//! Files and processes that change while they are recorded or read.

use std::fs::{self, OpenOptions};
use std::io::{BufRead, BufReader, Read, Write};
use std::process::{Child, Command, Stdio};

use super::fixture::{Board, HOST, RISCV, program_source};
use crate::recording::{Recording, fpwalk, pair, words};

/// `script`, reading from a pipe. It returns once `first` has been printed.
fn start_script(board: &Board, first: &Recording) -> (Child, impl BufRead + use<>) {
    let mut command = Command::new("env");
    command.args(["--default-signal=INT", env!("CARGO_BIN_EXE_fpwalk"), "script", "-i", "-", "--symfs", "root"]);
    command.current_dir(board.path("")).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut script = command.spawn().unwrap();
    script.stdin.as_ref().unwrap().write_all(&first.clone().end_round().end_round().bytes).unwrap();
    let mut output = BufReader::new(script.stdout.take().unwrap());
    output.read_line(&mut String::new()).unwrap();
    (script, output)
}

/// Sends a sample at `address`, and gives the rest of the output and the warnings.
fn finish_script(mut script: Child, mut output: impl Read, address: u64) -> (String, String) {
    let mut rest = Recording::with_process();
    rest.bytes.clear();
    script.stdin.take().unwrap().write_all(&rest.sample(10, 9_000_000_000, &[address]).bytes).unwrap();
    let mut text = String::new();
    output.read_to_string(&mut text).unwrap();
    let outcome = script.wait_with_output().unwrap();
    assert_eq!(outcome.status.code(), Some(0));
    (text, String::from_utf8(outcome.stderr).unwrap())
}

#[test]
fn a_program_that_is_truncated_while_it_is_read_costs_only_its_names() {
    let board = Board::new(RISCV);
    let app = board.build("root/bin/app", &["-pie"]);
    let (script, output) =
        start_script(&board, Recording::with_process().sample(10, 1, &[0x1000 + app.address("outer")]));
    OpenOptions::new().write(true).truncate(true).open(&app.path).unwrap();
    let (text, warnings) = finish_script(script, output, 0x1000 + app.address("via_first"));
    assert!(text.contains("outer") && text.contains("[unknown] (/bin/app)"), "{text}");
    assert!(warnings.contains("/bin/app changed while fpwalk read it"), "{warnings}");
}

#[test]
fn the_first_interrupt_lets_a_pipe_be_read_to_its_end() {
    let board = Board::new(RISCV);
    board.new_file("root/none");
    let (script, output) = start_script(&board, Recording::with_process().sample(10, 1, &[0x1000]));
    board.run("sh", &["-c", &format!("kill -INT {}", script.id())], "dash");
    let (text, warnings) = finish_script(script, output, 0x1234);
    assert!(text.contains("1234") && warnings.contains("press Ctrl-C again"), "{text}{warnings}");
}

#[test]
fn a_replaced_plugin_lends_no_names_to_the_samples_of_the_earlier_one() {
    let board = Board::new(HOST);
    let source = program_source("reload.c");
    board.run("gcc", &[&source, "-o", "host"], "gcc");
    for name in ["first", "later"] {
        board.run("gcc", &[&source, "-shared", "-fPIC", &format!("-DWORK={name}"), "-o", name], "gcc");
    }
    board.copy("first", "plugin.so");
    // File times are as coarse as the kernel's tick. A file written within a tick of its mapping is not trusted.
    board.perf_record(&["./host", "./plugin.so", "cp later new && mv new plugin.so && sleep 0.2"]);
    // On another machine, only the recording itself can tell.
    let mut elsewhere = fs::read(board.path("perf.data")).unwrap();
    let release = fs::read_to_string("/proc/sys/kernel/osrelease").unwrap();
    for offset in Vec::from_iter(memchr::memmem::find_iter(&elsewhere, release.trim())) {
        elsewhere[offset] = b'0';
    }
    board.write("elsewhere.data", elsewhere);
    for recording in ["perf.data", "elsewhere.data"] {
        let script = board.script(&[recording, "-F", "ip,sym", "-d", "plugin.so"]);
        let mut names = Vec::from_iter(script.stdout.lines().filter_map(|line| line.split_whitespace().nth(1)));
        names.retain(|name| ["[unknown]", "later"].contains(name));
        assert_eq!((names[0], names.contains(&"later")), ("[unknown]", true), "{recording}");
        script.assert_says(&["took the place of the mapped file", "--buildid-mmap"]);
    }
}

#[test]
fn a_forked_child_is_named_by_its_own_map_and_then_by_its_parents() {
    let board = Board::new(RISCV);
    board.write("perf-10.map", "5000 10 parent_code\n5100 10 inherited_code\n");
    board.write("perf-11.map", "5000 10 child_code\n");
    let mut recording = Recording::with_process();
    recording.mmap(10, 1, 0x5000, b"//anon").fork(11, 2, 10).fork(12, 3, 10);
    recording.sample(10, 4, &[0x5000]).sample(11, 5, &[0x5000]).sample(11, 6, &[0x5100]).sample(12, 7, &[0x5100]);
    recording.save(board.path("perf.data"));
    assert_eq!(board.script(&[]).names, ["parent_code", "child_code", "inherited_code", "inherited_code"]);
}

/// `fpwalk` has 1 GiB, and a copy of the mappings for each child would take more.
#[test]
fn forks_share_their_parents_mappings() {
    const COUNT: u32 = 6000;
    let mut recording = Recording::with_process();
    (0..COUNT).for_each(|index| _ = recording.mmap(10, 1, 0x10_0000 + 0x2000 * u64::from(index), b"/lib/big.so"));
    (0..COUNT).for_each(|index| _ = recording.fork(100 + index, 2, 10).mmap(100 + index, 2, 0x8000, b"/lib/own.so"));
    let script = recording.sample(100, 3, &[0x10_2000]).run("script -F ip,dso").lines();
    assert_eq!(script, ["102000 (/lib/big.so)"]);
}

#[test]
fn a_file_that_is_being_written_is_told_from_an_abandoned_one() {
    let board = Board::new(RISCV);
    const HEADER_SIZE: u64 = 104;
    let (attr, attr_size) = ([pair(1, 64), 0, 1, 1, 0, 0, 0, 0, 0, 0], 80);
    let header =
        [u64::from_le_bytes(*b"PERFILE2"), HEADER_SIZE, attr_size, HEADER_SIZE, attr_size, HEADER_SIZE + attr_size];
    board.write("perf.data", words(&[&header[..], &[0; 7], &attr].concat()));
    board.shell(r#""$@" 3>> perf.data"#, &["info"]).assert_says(&["is still writing this file"]);
    fpwalk(&board.path(""), "info", &[]).says(0, "killed, or out of space");
}
