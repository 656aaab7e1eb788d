//! `inject`, and the stored format that it shares with `record`.

use std::fs;
use std::process::Command;

use tempfile::TempDir;

use crate::recording::fpwalk;
use crate::tools::{root, run};

/// A folder with the demo's recording and root.
fn demo() -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    fs::copy(root().join("tests/demo/perf.data"), folder.path().join("perf.data")).unwrap();
    std::os::unix::fs::symlink(root().join("tests/demo/sysroot"), folder.path().join("root")).unwrap();
    folder
}

#[test]
fn fpwalk_and_perf_read_back_the_same_stacks() {
    let folder = demo();
    let lines = |arguments| fpwalk(folder.path(), arguments, b"").lines();
    lines("inject --symfs root -o fixed.data");
    lines("inject fixed.data --symfs root -o twice.data");
    let expected = lines("script --explain --symfs root");
    assert_eq!(lines("script --explain --symfs root --strict fixed.data"), expected);
    assert_eq!(lines("script --explain --symfs root --strict twice.data"), expected);

    // perf 6.1 prints addresses relative to their file, so compare the files.
    let without_address =
        |line: &str| line.split_whitespace().next_back().map(|word| word.replace("[fpwalk]", "[unknown]"));
    let expected =
        Vec::from_iter(lines("script -F time,ip,dso --symfs root").iter().filter_map(|line| without_address(line)));
    let piped = format!("{} inject --symfs root -o - | perf script -F time,ip,dso -i -", env!("CARGO_BIN_EXE_fpwalk"));
    for command in ["perf script -F time,ip,dso -i fixed.data", &piped] {
        let text = run(Command::new("sh").args(["-c", command]).current_dir(&folder), "linux-perf");
        assert_eq!(Vec::from_iter(String::from_utf8(text).unwrap().lines().filter_map(without_address)), expected);
    }
}

#[test]
fn the_input_is_never_harmed_and_a_failure_leaves_nothing() {
    let folder = demo();
    fs::hard_link(folder.path().join("perf.data"), folder.path().join("alias")).unwrap();
    fs::write(folder.path().join("old"), "old").unwrap();
    fpwalk(folder.path(), "inject -o alias", b"").says(2, "it is perf.data, which this command reads");
    fpwalk(folder.path(), "inject -o old --pid 99999", b"").says(1, "no sample matches");
    fpwalk(folder.path(), "inject -o absent/new", b"").says(1, "absent/new");
    assert_eq!(fs::read(folder.path().join("old")).unwrap(), b"old");
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 4);
}

/// The format fixes the names of the stops, and not the words that describe them.
fn without_prose(script: &str) -> String {
    let end = |line: &str| line.find(" (").filter(|_| line.starts_with("\tstop: ")).unwrap_or(line.len());
    script.lines().map(|line| line[..end(line)].to_owned() + "\n").collect()
}

#[test]
fn format_1_is_read_with_nothing_beside_it() {
    let fixtures = root().join("tests/fixtures");
    let expected = fs::read_to_string(fixtures.join("stored-1.txt")).unwrap();
    assert_eq!(
        without_prose(&fpwalk(&fixtures, "script --explain --strict stored-1.data", b"").success().stdout),
        expected
    );

    // As a killed recorder leaves it: no feature bits, and the last records not yet counted in the size.
    let mut bytes = fs::read(fixtures.join("stored-1.data")).unwrap();
    let word = |offset: usize| u64::from_le_bytes(*bytes[offset..].first_chunk().unwrap());
    bytes.truncate((word(40) + word(48)) as usize);
    bytes[72..104].fill(0);
    bytes[48..56].copy_from_slice(&8u64.to_le_bytes());
    assert_eq!(
        without_prose(&fpwalk(&fixtures, "script --explain -i -", &bytes).says(0, "didn't finish").stdout),
        expected
    );

    let version = bytes.windows(8).position(|tag| tag == b"fpwalk\x01\0").unwrap() + 8;
    bytes[version] = 3;
    fpwalk(&fixtures, "script -i -", &bytes).says(1, "format 3, of a newer fpwalk");
}

#[test]
fn format_2_gives_each_counted_sample() {
    let fixtures = root().join("tests/fixtures");
    let script = |fields| fpwalk(&fixtures, fields, b"").success().stdout;
    let stacks = script("script --strict -F ip stored-2.data").split_whitespace().collect::<Vec<_>>().join(" ");
    let count = |pc| stacks.matches(&format!("{pc} 10786 10664 10972 10bf2 1068c")).count();
    assert_eq!(["1075e", "10760", "10762", "10764", "10766"].map(count), [26, 25, 21, 35, 30]);
    let times = script("script --strict -G -F time stored-2.data");
    assert_eq!(["55.576688", "56.074489"].map(|time| times.matches(time).count()), [96, 41]);
}
