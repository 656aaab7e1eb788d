//! Files that are no recordings, damaged ones, and ones past a limit. Each run has a cap on memory and time.

use std::fs;

use crate::recording::*;
use crate::tools::root;

fn on_file(bytes: &[u8], arguments: &str) -> Outcome {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("perf.data"), bytes).unwrap();
    fpwalk(folder.path(), arguments, b"")
}

fn demo() -> Vec<u8> {
    fs::read(root().join("tests/demo/perf.data")).unwrap()
}

fn word(bytes: &[u8], offset: usize) -> u64 {
    u64::from_le_bytes(*bytes[offset..].first_chunk().unwrap())
}

fn with_word(mut bytes: Vec<u8>, offset: usize, value: u64) -> Vec<u8> {
    bytes[offset..][..8].copy_from_slice(&value.to_le_bytes());
    bytes
}

#[test]
fn what_is_no_recording_is_named() {
    let files: [(&[u8], &str); 7] = [
        (b"", "it is empty"),
        (b"app 10 41.708715: cpu-clock:\n", "this is text"),
        (b"\x7fELF\x02\x01\x01", "this is a program"),
        (b"BZh91AY&SY", "as --symfs"),
        (b"\x1f\x8b\x08\0", "zcat"),
        (b"PERF", "cut off"),
        (&[0; 100], "not a perf.data file"),
    ];
    for (bytes, message) in files {
        on_file(bytes, "script").says(1, "perf.data: ").says(1, message);
    }
    on_file(b"", "script absent.data").says(1, "absent.data: no such file");
    on_file(b"", "script .").says(1, "this directory is no recording");
    on_file(&demo(), "script --symfs absent").says(1, "--symfs absent");
}

#[test]
fn a_killed_recorder_loses_no_whole_sample() {
    let all = on_file(&demo(), "script -F tid,time").lines();
    let end = word(&demo(), 40) + word(&demo(), 48);
    // The size is still 0, the feature bits are set already, and a record is half written.
    let killed = [&with_word(demo(), 48, 0)[..end as usize], &[9, 0, 0, 0, 2, 0, 64, 0, 1, 2, 3]].concat();
    let outcome = on_file(&killed, "script -F tid,time").says(0, "didn't finish").says(0, &format!("byte {end}"));
    assert_eq!(outcome.stderr.matches("perf.data").count(), 1);
    assert_eq!(outcome.lines(), all);
    on_file(&killed, "script --strict").says(1, &format!("byte {end}"));
}

#[test]
fn a_cut_file_says_where() {
    let cut = &demo()[..demo().len() / 2];
    let samples = on_file(cut, "script -F time").says(0, &format!("cut off at byte {}", cut.len())).lines();
    assert!(samples.len() > 100);
    on_file(cut, "info --strict").says(1, "--strict");
}

#[test]
fn sizes_that_lie_cost_no_memory() {
    let attrs = word(&demo(), 24) as usize + word(&demo(), 16) as usize;
    for offset in [8, 16, 24, 32, 40, attrs - 16, attrs - 8] {
        for value in [1 << 31, 1 << 62, u64::MAX] {
            on_file(&with_word(demo(), offset, value), "script").says(1, "the header is damaged at byte");
        }
    }
    let features = (word(&demo(), 40) + word(&demo(), 48)) as usize;
    for offset in [48, features, features + 8] {
        on_file(&with_word(demo(), offset, u64::MAX), "script -F time").says(0, "whole samples could be read");
    }
}

#[test]
fn a_sample_that_makes_no_sense_is_counted_and_costs_no_other() {
    let mut recording = Recording::with_process();
    let offset = recording.sample(10, 1, &[0x1010]).bytes.len();
    recording.sample_with(10, 2, 0x1010, &[u64::MAX]).record(9, 2, &[]).sample(10, 3, &[0x1010]);
    assert_eq!(
        recording
            .run("script -F tid")
            .says(0, &format!("2 records made no sense, the first at byte {offset}"))
            .lines()
            .len(),
        2
    );
    recording.run("script --strict").says(1, "made no sense");
}

#[test]
fn a_name_past_the_limit_costs_only_its_record() {
    let mut recording = Recording::with_process();
    recording.mmap(10, 0, 0x1000, &[b'x'; 4097]).sample(10, 1, &[0x1010]);
    assert_eq!(recording.run("script -G -F ip,dso").says(0, "1 record made no sense").lines(), ["1010 (/bin/app)"]);
}

#[test]
fn lost_records_are_told() {
    let mut recording = Recording::with_process();
    recording.timed(2, 0, (10, 1), &words(&[1, 42])).sample(10, 2, &[0x1010]).run("script").says(0, "lost 42 records");
}

/// A zstd frame that never ends, whose blocks each repeat one byte 128 Ki times. `window` is the header's byte.
fn runs(window: u8, blocks: usize) -> Vec<u8> {
    [&[0x28, 0xb5, 0x2f, 0xfd, 0, window][..], &[2, 0, 0x10, 8].repeat(blocks)].concat()
}

fn compressed(frame: &[u8]) -> Recording {
    let mut recording = Recording::with_process();
    recording.sample(10, 1, &[0x1010]);
    frame.chunks(60_000).for_each(|piece| _ = recording.record(81, 0, piece));
    recording
}

/// A frame of 65528-byte records of an unknown type, about 5000 times as long as itself.
fn filler(records: usize) -> Vec<u8> {
    let raw_header = [&[8 << 3, 0, 0][..], &words(&[pair(999, 0xfff8 << 16)])].concat();
    let zeros = [&((0xfff0 << 3) | 2u32).to_le_bytes()[..3], &[0]].concat();
    [runs(0x50, 0), [raw_header, zeros].concat().repeat(records)].concat()
}

#[test]
fn zstd_bombs_are_refused_and_what_came_before_is_kept() {
    let mut huge_block = runs(0x50, 0);
    // One raw byte, then a block of 30,000 matches of 64 KiB or more each, coded with one symbol per table.
    let sequences = [&[0, 128 + 117, 48, 0b0101_0100, 0, 2, 52][..], &[0; 67_500], &[1]].concat();
    huge_block
        .extend([&[1 << 3, 0, 0, 9][..], &((sequences.len() as u32) << 3 | 4).to_le_bytes()[..3], &sequences].concat());
    let endless_trace = [&[16 << 3, 0, 0][..], &words(&[pair(71, 16 << 16), u64::MAX])].concat();
    let endless = [&runs(0x50, 0), &endless_trace, &runs(0x50, 100_000)[6..]].concat();
    let bombs = [
        (runs(0xf8, 10), "window over the limit"),
        (runs(0x50, 100_000), "no record"),
        (endless, "8192 times, the limit"),
        (huge_block, "are damaged"),
    ];
    for (frame, message) in bombs {
        assert_eq!(compressed(&frame).run("script -F tid").says(0, message).lines(), ["10"]);
    }
    // 2 GB that are fine, in less address space than that.
    assert_eq!(compressed(&filler(30_000)).run("script --strict -F tid").lines(), ["10"]);
}

#[test]
fn a_recording_without_rounds_is_ordered_within_a_window() {
    let mut recording = Recording::with_process();
    // Each sample is followed by enough to keep a chunk of the file in memory for it alone.
    for time in (1000..1600).chain([1]) {
        recording.sample(10, time, &[0x1010]);
        (0..4).for_each(|_| _ = recording.record(999, 0, &[0; 65_000]));
    }
    assert_eq!(recording.run("script -F time").says(0, "1 record came over 128 MiB").lines().len(), 601);
}
