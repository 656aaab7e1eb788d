//! `script`, `info` and the filters, on recordings whose every byte is known.

use std::collections::BTreeMap;
use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::process::{Command, Stdio};

use crate::recording::*;
use crate::tools::{root, run};

const SECOND: u64 = 1_000_000_000;

#[test]
fn the_layout_is_that_of_perf() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("perf-10.map"), "5000 100 compiled\n").unwrap();
    let mut recording = Recording::with_process();
    recording.mmap(10, 0, 0x5000, b"//anon").sample(10, 41 * SECOND + 708_715_999, &[0x5010, 0x1234, 0x9999]);
    recording.save(folder.path().join("perf.data"));
    let script = |flags| fpwalk(folder.path(), &format!("script --raw {flags}"), b"").success().stdout;
    let expected = "app      10    41.708715:       1000 cpu-clock: \n\
        \t            5010 compiled+0x10 (/tmp/perf-10.map)\n\
        \t            1234 [unknown] (/bin/app)\n\
        \t            9999 [unknown] ([unknown])\n\n";
    assert_eq!(script(""), expected);
    assert_eq!(
        script("-G -F -period,+pid --ns"),
        "             app      10/10         41.708715999: cpu-clock:              5010 compiled+0x10 (/tmp/perf-10.map)\n"
    );
    assert_eq!(script("-F ip,dsoff --max-stack 2").lines().nth(2), Some("\t            1234 (/bin/app+0x234)"));
}

#[test]
fn registers_have_the_names_of_the_recorded_machine() {
    let mut recording = Recording::new("riscv64", &[Event { fields: REGS_USER, registers: 0b101, ..Event::default() }]);
    recording.sample_with(1, 1, 0x1000, &[2, 0x1000, 0x7ff0]);
    assert_eq!(recording.run("script -F uregs").success().stdout, " ABI:2    pc:0x1000    sp:0x7ff0 \n");
    Recording::with_process().run("script -F uregs").says(1, "--user-regs");
}

#[test]
fn samples_meet_the_mappings_of_their_moment_whatever_the_file_order() {
    let mut recording = Recording::with_process();
    recording
        .sample(11, 30, &[0x1010])
        .sample(11, 50, &[0x1010])
        .sample(11, 70, &[0x1010])
        .sample(11, 90, &[0x1010])
        .end_round();
    // The child runs a program, and its number is used again.
    recording.fork(11, 20, 10).exec(11, 40, b"other").mmap(11, 60, 0x1000, b"/bin/other").fork(11, 80, 10);
    recording.sample(10, 65, &[0x1010]);
    let expected = [
        "app 11 1010 (/bin/app)",
        "other 11 1010 ([unknown])",
        "app 10 1010 (/bin/app)",
        "other 11 1010 (/bin/other)",
        "app 11 1010 (/bin/app)",
    ];
    assert_eq!(recording.run("script -G -F comm,tid,ip,dso").lines(), expected);
}

#[test]
fn one_place_shows_each_process_its_own_address() {
    let mut recording = Recording::with_process();
    recording.mmap(11, 0, 0x7f_0000_0000, b"/bin/app");
    recording.sample(10, 1, &[0x1010]).sample(11, 2, &[0x7f_0000_0010]).sample(10, 3, &[0x1010]);
    assert_eq!(recording.run("script -F ip").lines(), ["1010", "7f00000010", "1010"]);
}

#[test]
fn the_files_of_a_directory_are_merged_by_time() {
    let folder = tempfile::tempdir().unwrap();
    let header = Recording::with_process();
    header.save(folder.path().join("data"));
    for (name, first) in [("data.0", 2), ("data.1", 1)] {
        let mut part = header.clone();
        part.bytes.clear();
        (0..10_000).for_each(|step| _ = part.sample(10, first + 2 * step, &[0x1010]));
        part.save(folder.path().join(name));
    }
    fs::write(folder.path().join("data.2"), "").unwrap();
    let times = fpwalk(folder.path(), "script . -F time --ns", b"").lines();
    assert!(times.into_iter().eq((1..=20_000).map(|time| format!("0.{time:09}:"))));
}

#[test]
fn a_deferred_user_chain_joins_its_samples_in_their_place() {
    const DEFERRED: u64 = 640u64.wrapping_neg();
    let mut recording = Recording::new("x86_64", &[Event { fields: CALLCHAIN, flags: 1 << 38, ..Event::default() }]);
    recording.sample_with(10, 1, 0xa, &[2, DEFERRED, 77]).sample_with(10, 2, 0xb, &[2, DEFERRED, 77]);
    // Enough rounds and bytes to make the reader hand out what it has.
    for time in 3..10_000 {
        recording.sample(11, time, &[0xc]).end_round();
    }
    recording.timed(22, 2, (10, 10_000), &words(&[77, 2, 0x1010, 0x1020])).sample_with(
        10,
        10_001,
        0xd,
        &[2, DEFERRED, 78],
    );
    let lines = recording.run("script --raw -F tid,ip").lines();
    assert_eq!(lines[..8], ["10", "1010", "1020", "10", "1010", "1020", "11", "c"]);
    assert_eq!(lines[lines.len() - 2..], ["10", "d"]);
}

#[test]
fn a_group_read_gives_a_sample_for_each_member_that_counted() {
    const GROUP_WITH_IDS_AND_A_TIME: u64 = 0b1101;
    let leader = Event { fields: IDENTIFIER | READ, read_format: GROUP_WITH_IDS_AND_A_TIME, ..Event::default() };
    let mut recording = Recording::new("aarch64", &[leader, Event { config: 2, ..leader }]);
    for (time, clock, faults) in [(1, 1000, 5), (2, 2100, 5), (3, 3000, 12)] {
        recording.record(9, 2, &words(&[1, 0x1010, pair(10, 10), time, 2, 999, clock, 1, faults, 2]));
    }
    let expected = ["1000 cpu-clock:", "5 page-faults:", "1100 cpu-clock:", "900 cpu-clock:", "7 page-faults:"];
    assert_eq!(recording.run("script -F period,event").lines(), expected);
    assert_eq!(recording.run("script -F period --event page-faults").lines(), ["5", "7"]);
    let info: serde_json::Value = serde_json::from_str(&recording.run("info --json").success().stdout).unwrap();
    assert_eq!((&info["samples"], &info["events"][1]["samples"]), (&3.into(), &2.into()));
}

#[test]
fn unknown_records_and_trailing_payloads_are_skipped() {
    let mut recording = Recording::with_process();
    recording.record(63, 0, &[9; 24]).record(999, 0, &[9; 3]).record(80, 0, &words(&[200, 9]));
    recording.record(71, 0, &words(&[600_000, 0, 0, 0, 0])).bytes.extend(vec![9; 600_000]);
    recording.record(66, 0, &words(&[16])).bytes.extend([9; 16]);
    assert_eq!(recording.sample(10, 1, &[0x1010]).run("script --strict -F tid").lines(), ["10"]);
}

#[test]
fn an_unknown_architecture_gets_a_flat_profile() {
    let mut recording = Recording::new("s390x", &[Event::default()]);
    recording.mmap(10, 0, 0x1000, b"/bin/app").sample_with(10, 1, 0x1011, &[]);
    assert_eq!(recording.run("script -F ip,dso").lines(), ["1011 (/bin/app)"]);
}

#[test]
fn names_stay_text() {
    let mut recording = Recording::with_process();
    recording.exec(11, 0, b"#a\n\x1b[2J\xff").mmap(11, 0, 0x1000, b"/x\ny\x07").sample(11, 1, &[0x1010]);
    assert_eq!(recording.run("script -G -F comm,ip,dso").lines(), [r"\x23a\x0a\x1b[2J\xff 1010 (/x\x0ay\x07)"]);
    for command in ["script", "info", "info --json", "script --comms other"] {
        let Outcome { stdout, stderr, .. } = recording.run(command);
        assert!(stderr.contains(r"\x0a") && !(stdout + &stderr).contains(['\x1b', '\x07']), "{command}: {stderr}");
    }
}

fn two_processes() -> Recording {
    let mut recording = Recording::with_process();
    recording.exec(11, 0, b"a-rather-long-n").mmap(11, 0, 0x1000, b"/lib/libb.so");
    (0..10).for_each(|step| _ = recording.sample(10 + u32::from(step >= 7), (5 + step) * SECOND, &[0x1010]));
    recording
}

#[test]
fn filters_keep_what_they_name() {
    let folder = tempfile::tempdir().unwrap();
    two_processes().save(folder.path().join("perf.data"));
    let filters = [
        ("--pid 11", 3),
        ("--tid 10,11", 10),
        ("--comms a-rather-long-name", 3),
        ("--dsos libb.so", 3),
        ("--dsos /bin/app", 7),
        ("--event cpu-clock", 10),
        ("--time 6,8", 3),
        ("--time +8,", 2),
        ("--time 50%/2", 5),
        ("--time 50%/2 --comms app", 2),
    ];
    for (filter, kept) in filters {
        assert_eq!(fpwalk(folder.path(), &format!("script -F tid {filter}"), b"").lines().len(), kept, "{filter}");
    }
    assert!(fpwalk(folder.path(), "info --pid 11", b"").success().stdout.contains(" 3 of 10 samples"));

    let mut by_cpu = Recording::new("riscv64", &[Event { fields: CPU | PERIOD, ..Event::default() }]);
    (0..4).for_each(|cpu| _ = by_cpu.sample_with(10, 1 + cpu, 0x1010, &[cpu, 7]));
    assert_eq!(by_cpu.run("script -F cpu,period --cpu 0,2-3").lines(), ["[000] 7", "[002] 7", "[003] 7"]);
}

#[test]
fn a_filter_that_matches_nothing_lists_what_there_is() {
    let failures = [
        ("--pid 9", "--pid. These have samples: 10 (7), 11 (3)"),
        ("--comms ap", "app (7), a-rather-long-n (3)"),
        ("--dsos x", "app (7), libb.so (3)"),
        ("--event cycles", "cpu-clock (10)"),
        ("--cpu 0", "--sample-cpu"),
        ("--time 1,2", "from 5.000000 to 14.000000"),
        ("--time 10%/1", "Give --time in seconds"),
        ("--pid 10 --dsos libb.so", "no sample matches them all"),
    ];
    for (filter, message) in failures {
        two_processes().run(&format!("script {filter}")).says(1, message);
    }
}

#[test]
fn wrong_usage_is_refused_by_name() {
    let recording = Recording::with_process();
    recording.run("script --show-mmap-events").says(2, "perf's --show-mmap-events is not supported");
    recording.run("script --itrace=i").says(2, "perf's --itrace is not supported");
    recording.run("script -F brstack").says(2, "`brstack` isn't supported");
    recording.run("script --time soon").says(2, "START,STOP");
}

#[test]
fn a_closed_pipe_ends_quietly_and_a_full_disk_does_not() {
    let folder = tempfile::tempdir().unwrap();
    let mut recording = Recording::with_process();
    (1..20_000).for_each(|time| _ = recording.sample(10, time, &[0x1010]));
    let mut script = Command::new(env!("CARGO_BIN_EXE_fpwalk"));
    script.arg("script").arg(recording.save(folder.path().join("perf.data"))).stderr(Stdio::piped());
    let mut child = script.stdout(Stdio::piped()).spawn().unwrap();
    child.stdout.take().unwrap().read_exact(&mut [0; 10]).unwrap();
    let output = child.wait_with_output().unwrap();
    assert_eq!((output.status.code(), &output.stderr[..]), (Some(0), &b""[..]));
    assert_eq!(script.stdout(fs::File::create("/dev/full").unwrap()).output().unwrap().status.code(), Some(1));
}

#[test]
fn inlined_functions_and_source_lines_come_from_debug_information() {
    let folder = tempfile::tempdir().unwrap();
    let source = "static inline void inner(volatile int *p) {\n*p = 1; }\nvoid outer(volatile int *p) {\ninner(p); }\n";
    fs::write(folder.path().join("lib.c"), source).unwrap();
    let flags = "-O2 -g -shared -nostdlib -Wl,--section-start=.text=0x800,-z,noseparate-code lib.c -o lib.so";
    run(Command::new("aarch64-linux-gnu-gcc").args(flags.split(' ')).current_dir(&folder), "gcc-aarch64-linux-gnu");
    let mut recording = Recording::new("aarch64", &[Event { fields: CALLCHAIN, ..Event::default() }]);
    recording.mmap(10, 0, 0x1000, b"/lib.so").sample(10, 1, &[0x1804]);
    let script =
        |flags| fpwalk(folder.path(), &format!("script -i - --symfs . -F ip,sym{flags}"), &recording.bytes).lines();
    assert_eq!(script(" --inline --no-inline"), ["1804 outer"]);
    assert_eq!(script(",srcline"), ["1804 outer", "lib.c:2"]);
    assert_eq!(script(",srcline --inline"), ["1804 inner (inlined)", "lib.c:2", "1804 outer", "lib.c:4"]);
}

#[test]
fn a_file_gives_the_same_text_through_a_pipe() {
    let demo = root().join("tests/demo");
    let piped = fpwalk(&demo, "script -i - --symfs sysroot", &fs::read(demo.join("perf.data")).unwrap()).lines();
    assert!(piped.iter().any(|line| line.contains(" main+0x")));
    assert_eq!(piped, fpwalk(&demo, "script --symfs sysroot", b"").lines());
}

/// A pipe is read by three threads, and a file of this size by one.
#[test]
fn threads_change_nothing_in_the_output() {
    let folder = tempfile::tempdir().unwrap();
    let map: String = (0..256).map(|function| format!("{:x} 10 f{function}\n", 0x5000 + 16 * function)).collect();
    fs::write(folder.path().join("perf-10.map"), map).unwrap();
    let (mut recording, mut random) = (Recording::with_process(), fastrand::Rng::with_seed(7));
    recording.mmap(10, 0, 0x5000, b"//anon");
    let (mut expected, mut counts) = (Vec::new(), BTreeMap::new());
    for time in 1..=32_000 {
        // New places keep turning up to the end.
        let offset = random.u64(..=time / 8);
        recording.sample(10, time, &[0x5000 + offset]);
        expected.push(format!("{:x} f{}+{:#x}", 0x5000 + offset, offset / 16, offset % 16));
        *counts.entry(format!("f{}", offset / 16)).or_insert(0) += 1;
        if time % 1000 == 0 {
            recording.end_round();
        }
    }
    recording.save(folder.path().join("perf.data"));
    let both = |command: &str| {
        let piped = fpwalk(folder.path(), &format!("{command} --symfs . -i -"), &recording.bytes).lines();
        assert_eq!(piped, fpwalk(folder.path(), &format!("{command} --symfs ."), b"").lines(), "{command}");
        piped
    };
    assert_eq!(both("script -F ip,sym,symoff"), expected);
    let folded = counts.iter().map(|(function, count)| format!("[incomplete];app;{function} {count}"));
    assert_eq!(both("folded"), folded.collect::<Vec<_>>());
}

#[test]
fn a_pipes_samples_are_printed_while_it_is_still_open() {
    let mut recording = Recording::with_process();
    (1..4).for_each(|time| _ = recording.sample(10, time, &[0x1010]).end_round());
    let mut script = Command::new("timeout");
    script.args(["-s", "KILL", "20", env!("CARGO_BIN_EXE_fpwalk"), "script", "-G", "-F", "ip", "-i", "-"]);
    let mut child = script.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    child.stdin.as_mut().unwrap().write_all(&recording.bytes).unwrap();
    let mut line = String::new();
    BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
    assert_eq!(line.trim(), "1010");
    assert!(child.wait().unwrap().success());
}
