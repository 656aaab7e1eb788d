//! Series of files, compact mode, and memory that stays flat.

use std::time::Instant;

use super::{GROWN, STACKS, Shell, assert_says};

pub(super) fn samples_written(said: &str) -> u64 {
    said.split("wrote ").nth(1).and_then(|rest| rest.split(' ').next()?.parse().ok()).expect(said)
}

#[test]
fn each_file_of_a_series_stands_alone_and_together_they_hold_every_sample() {
    let shell = Shell::new();
    let said = shell.ok("$F record -e cpu-clock:u -F 2500 --switch-output=20K $P/fp/stacks 100000");
    let files = shell.ok("ls");
    assert!(files.lines().count() >= 3 && files.lines().all(|name| name.len() == "perf.data.".len() + 16), "{files}");
    assert_eq!(shell.samples("$F script --strict perf.data.*"), samples_written(&said));
    shell.assert_exact(97, STACKS, "for file in perf.data.*; do $F script -i $file; done");
    shell.assert_exact(95, STACKS, "for file in perf.data.*; do perf script --no-inline -i $file; done");
}

#[test]
fn files_are_switched_by_signal_and_by_time_and_old_ones_are_removed() {
    let shell = Shell::new();
    let until_files = |count| format!("until [ $(ls | grep -c '^perf.data.2') -ge {count} ]; do sleep 0.05; done");
    let record = "$F record -e cpu-clock:u -F 2500";
    shell.ok(&format!(
        "{record} --switch-output $P/fp/stacks 9000000 deep & {GROWN}; kill -USR2 $!; {}; {GROWN}; kill $!; wait $!",
        until_files(1)
    ));
    assert_eq!(
        shell.ok("for file in perf.data*; do $F folded -i $file 2>&1 | grep -c -m1 ';main;deep;'; done"),
        "1\n1\n"
    );

    let until_removed = "set -- perf.data.2*; while [ -e $1 ]; do sleep 0.05; done";
    let start = Instant::now();
    let said = shell.ok(&format!(
        "rm perf.data*; {record} --switch-output=1s --switch-max-files 2 sleep 60 & {}; {until_removed}; kill $!; wait $!",
        until_files(1)
    ));
    // The third switch removes the first file. Load can delay a switch, but none may come early.
    let may_have = 4..=start.elapsed().as_secs() + 1;
    assert!(may_have.into_iter().any(|count| said.contains(&format!("to {count} files"))), "{said}");
    assert_eq!(shell.ok("ls | wc -l"), "2\n");
}

#[test]
fn recording_stops_at_the_size_limit() {
    let shell = Shell::new();
    let said = shell.ok("$F record -e cpu-clock:u -F 2500 --max-size 50K $P/fp/stacks 9000000");
    assert_says(&said, &["reached --max-size"]);
    let ([bytes], _) = shell.numbers("wc -c <perf.data");
    assert!((50 << 10..54 << 10).contains(&bytes), "{bytes}");
    assert_eq!(shell.samples("$F script --strict"), samples_written(&said));
}

#[test]
fn compact_mode_keeps_every_stack_and_inject_makes_an_ordinary_file_of_it() {
    let shell = Shell::new();
    let said = shell.ok("$F record -e cpu-clock -F 5000 --compact=1s -o compact.data env $P/fp/stacks 300000");
    let samples = samples_written(&said);
    assert_eq!(shell.samples("$F script --strict compact.data"), samples);
    shell.assert_exact(97, STACKS, "$F script compact.data");
    shell.ok("$F inject compact.data -o perf.data");
    assert_eq!(shell.ok("$F folded 2>/dev/null"), shell.ok("$F folded compact.data 2>/dev/null"));
    assert_eq!(shell.samples("perf script --no-inline"), samples);
    let ([compact, ordinary], _) = shell.numbers("wc -c <compact.data; wc -c <perf.data");
    assert!(compact * 4 < ordinary, "{compact} and {ordinary} bytes");
}

#[test]
fn memory_stays_flat_under_new_names_and_mappings() {
    let shell = Shell::new();
    let peak = |milliseconds| {
        shell.ok(&format!("rm -f cost; $P/measure cost $F record -e cpu-clock:u $P/cases churn {milliseconds}"));
        shell.numbers::<3>("cat cost").0[2]
    };
    let (short, long) = (peak(500), peak(2500));
    assert!(long < short + 1536, "{short} KiB, and then {long} KiB");
    assert!(shell.share("main;churn", "") >= 85);
}
