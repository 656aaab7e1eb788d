//! Samples that need more than their own chain: context switches, off-CPU time, LBR stacks and tracepoints.

use super::fixture::{Board, HOST};
use crate::recording::{CALLCHAIN, Event, IDENTIFIER, PERIOD, Recording, USER, pair, words};

const PERF_RECORD_SAMPLE: u32 = 9;
const PERF_RECORD_SWITCH: u32 = 14;
const SWITCH_OUT: u16 = 1 << 13;
const PREEMPTED: u16 = 1 << 14;
const ATTR_CONTEXT_SWITCH: u64 = 1 << 26;
/// Where the first event's fields lie in a pipe-mode recording, and how far apart the events are.
const PERIOD_OFFSET: usize = 40;
const BRANCH_TYPE_OFFSET: usize = 96;
const ATTR_RECORD_SIZE: usize = 112;

/// A clock and a second software event, of the process 10. A map names 0x5000 `work` and 0x5100 `wait`.
fn clock_and(board: &Board, config: u64, flags: u64) -> Recording {
    board.write("perf-10.map", "5000 10 work\n5100 10 wait\n");
    let clock = Event { fields: IDENTIFIER | PERIOD | CALLCHAIN, flags, ..Event::default() };
    let mut recording = Recording::new("x86_64", &[clock, Event { config, ..clock }]);
    recording.bytes[PERIOD_OFFSET + ATTR_RECORD_SIZE..][..8].copy_from_slice(&words(&[1]));
    recording.exec(10, 1, b"app").mmap(10, 1, 0x5000, b"//anon");
    recording
}

fn sample(recording: &mut Recording, id: u64, (time, period): (u64, u64), ip: u64) {
    recording.record(PERF_RECORD_SAMPLE, 2, &words(&[id, ip, pair(10, 10), time, period, 2, USER, ip]));
}

/// The weights of `wait` and `work`.
fn weights(board: &Board, filter: &[&str]) -> [u64; 2] {
    let folded = board.fpwalk(&[&["folded", "--weight", "period"], filter].concat());
    assert_eq!(folded.status, 0, "{}", folded.stderr);
    let weight = |line: &str| line.rsplit(' ').next().unwrap().parse::<u64>().unwrap();
    [";wait", ";work"].map(|name| folded.stdout.lines().filter(|line| line.contains(name)).map(weight).sum())
}

#[test]
fn a_context_switch_weighs_as_much_as_the_wait_that_follows() {
    let board = Board::new(HOST);
    let mut recording = clock_and(&board, 3, ATTR_CONTEXT_SWITCH);
    sample(&mut recording, 1, (1000, 1000), 0x5000);
    for (out, misc, back) in
        [(2000, SWITCH_OUT, Some(7000)), (8000, SWITCH_OUT | PREEMPTED, Some(8300)), (9000, SWITCH_OUT, None)]
    {
        sample(&mut recording, 2, (out, 1), 0x5100);
        recording.timed(PERF_RECORD_SWITCH, misc, (10, out + 1), &[]);
        back.into_iter().for_each(|time| _ = recording.timed(PERF_RECORD_SWITCH, 0, (10, time), &[]));
    }
    // The last wait lasts to the end of the recording.
    recording.exec(20, 9020, b"other").save(board.path("perf.data"));
    assert_eq!(weights(&board, &["--waiting"]), [5320, 0]);
    assert_eq!(weights(&board, &["--running"]), [0, 1000]);
    assert_eq!(weights(&board, &[]), [5320, 1000]);
    assert_eq!(board.script(&[]).stdout.matches("context-switches").count(), 3);
}

#[test]
fn off_cpu_time_adds_to_the_clock_and_not_to_the_length() {
    const PERF_RECORD_EVENT_UPDATE: u32 = 78;
    const OFF_CPU_TIMESTAMP: u64 = u64::MAX << 32;
    let board = Board::new(HOST);
    let mut recording = clock_and(&board, 10, 0);
    recording.record(PERF_RECORD_EVENT_UPDATE, 0, &[&words(&[2, 2])[..], b"offcpu-time\0\0\0\0\0"].concat());
    sample(&mut recording, 1, (1000, 1000), 0x5000);
    sample(&mut recording, 2, (OFF_CPU_TIMESTAMP, 4000), 0x5100);
    recording.save(board.path("perf.data"));
    assert_eq!(weights(&board, &["--waiting"]), [4000, 0]);
    assert_eq!(weights(&board, &[]), [4000, 1000]);
    assert!(board.fpwalk(&["info", "--json"]).stdout.contains("\"last_time_ns\": 1000,"));
}

#[test]
fn an_lbr_stack_needs_no_frame_records() {
    const PERF_SAMPLE_BRANCH_STACK: u64 = 1 << 11;
    const USER_CALL_STACK: u64 = 1 | 1 << 11;
    const CALL_LENGTH: u64 = 5;
    let board = Board::new(HOST);
    let functions = [("main", "call outer"), ("outer", "call inner"), ("inner", "nop")];
    board.write(
        "app.s",
        functions.map(|(name, body)| format!("{name}: {body}\nret\n.size {name}, . - {name}\n")).concat(),
    );
    board.new_file("root/bin/app");
    let flags =
        ["-nostdlib", "-static", "-Wl,-e0,-z,noseparate-code,-Ttext-segment=0x1000", "app.s", "-o", "root/bin/app"];
    board.run("gcc", &flags, "gcc");
    let [inner, outer, main] =
        ["inner", "outer", "main"].map(|name| board.describe("root/bin/app", name).address(name));
    let mut recording =
        Recording::new("x86_64", &[Event { fields: CALLCHAIN | PERF_SAMPLE_BRANCH_STACK, ..Event::default() }]);
    recording.bytes[BRANCH_TYPE_OFFSET..][..8].copy_from_slice(&words(&[USER_CALL_STACK]));
    recording.mmap(10, 1, 0x1000, b"/bin/app").sample_with(
        10,
        2,
        inner,
        &[2, USER, inner, 2, outer, inner, 0, main, outer, 0],
    );
    recording.save(board.path("perf.data"));
    let script = board.script(&["--symfs", "root"]);
    assert_eq!(script.names, ["inner", "outer", "main"]);
    assert!(script.stdout.contains(&format!("{:x} outer", outer + CALL_LENGTH)), "{}", script.stdout);
}

#[test]
fn tracing_data_may_lie_inside_its_record_or_after_it() {
    const PERF_RECORD_HEADER_TRACING_DATA: u32 = 66;
    let (size, formats) = (16_u32.to_le_bytes(), [0xff; 16]);
    let (mut perf, mut simpleperf) = (Recording::with_process(), Recording::with_process());
    perf.record(PERF_RECORD_HEADER_TRACING_DATA, 0, &[size, [0; 4]].concat()).bytes.extend(formats);
    simpleperf.record(PERF_RECORD_HEADER_TRACING_DATA, 0, &[&size[..], &formats, &[0; 4]].concat());
    for mut recording in [perf, simpleperf] {
        assert_eq!(recording.sample(10, 1, &[0x1000]).run("script -G -F comm --strict").lines(), ["app"]);
    }
}

#[test]
#[ignore = "it needs root and tracefs"]
fn tracepoint_fields_are_printed_as_perf_prints_them() {
    let board = Board::new(HOST);
    let events = "sched:*,signal:*,raw_syscalls:*,kmem:kmalloc,syscalls:sys_enter_close";
    board.run(
        "perf",
        &["record", "-q", "-N", "-o", "perf.data", "-e", events, "--", "timeout", "--preserve-status", "1", "true"],
        "linux-perf",
    );
    let due = board.run("perf", &["script", "-i", "perf.data", "-F", "trace:event,trace"], "linux-perf");
    let found = board.script(&["-F", "event,trace"]).stdout;
    assert!(due.lines().count() > 100);
    due.lines().zip(found.lines()).for_each(|(due, found)| assert_eq!(found.trim(), due.trim()));
}
