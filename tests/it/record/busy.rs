//! A machine with no idle CPU, where walks are put off and samples become lean.

use super::always_on::samples_written;
use super::{STACKS, Shell, assert_says};

const RECORD: &str = "KERNEL=busy LD_PRELOAD=$P/mock.so $F record";

#[test]
fn deferred_stacks_are_exact_and_readers_get_them_all_in_order() {
    for (build, flags) in [("fp", "-e cpu-clock"), ("cfi", "-e cpu-clock:u"), ("cfi", "-e cpu-clock:u --compact=1s")] {
        let shell = Shell::new();
        let said = shell.ok(&format!("{RECORD} {flags} -F 2500 env -i $P/{build}/stacks 150000"));
        shell.assert_exact(98, STACKS, "$F script");
        assert_eq!(shell.samples("$F script --strict"), samples_written(&said));
        assert_eq!(shell.ok("$F script -G -F time 2>&1 | sort -c -n && echo sorted"), "sorted\n");
    }
}

#[test]
fn samples_become_lean_and_full_again_when_the_stack_deepens() {
    let shell = Shell::new();
    let said = shell.ok(&format!("{RECORD} -e cpu-clock:u -F 5000 -m 1M $P/cases deepening 3200"));
    // The size depends on whether an early sample falls into the call of `clock`.
    assert!([512, 768, 1024].iter().any(|bytes| said.contains(&format!("lean samples with {bytes} bytes"))), "{said}");
    for (callee, percent) in [("outer", 45), ("wide", 25)] {
        let share = shell.share(&format!("__libc_start_call_main;main;{callee};leaf"), "");
        assert!(share >= percent, "{share}%\n{}", shell.ok("$F folded"));
    }
    // The outer frames are stored with the call in `main` that each sample really had.
    let sites = shell.ok("$F script -F sym,symoff 2>/dev/null | grep -B1 'main+' | grep -A1 -e outer+ -e wide+ | grep + | paste - - | sort -u");
    let sites: Vec<_> = sites.lines().filter_map(|line| line.split_whitespace().nth(1)).collect();
    assert!(sites.windows(2).filter(|two| two[0] != two[1]).count() == 1, "{sites:?}");

    let said = shell.ok(&format!("{RECORD} -e cpu-clock:u -F 5000 --call-graph dwarf $P/cases plain 400"));
    assert!(!said.contains("lean"), "{said}");
}

#[test]
fn a_program_is_walked_before_it_can_be_overwritten() {
    let shell = Shell::new();
    let runs = "for n in 1 2; do cp $P/cases job; ./job plain 200; sleep 1; cp $P/fp/stacks job; done";
    shell.ok(&format!("{RECORD} -e cpu-clock:u sh -c '{runs}'"));
    shell.ok("mkdir -p root$PWD; cp $P/cases root$PWD/job");
    assert!(shell.share("main;outer;leaf", "--comms job --symfs root") >= 90);
}

#[test]
fn each_file_of_a_series_gets_its_deferred_samples() {
    let shell = Shell::new();
    let said = shell.ok(&format!("{RECORD} -e cpu-clock:u -F 2500 --switch-output=1s env -i $P/cases plain 1500"));
    assert_eq!(shell.samples("$F script --strict perf.data.*"), samples_written(&said));
    let stacks = shell.ok("set -- perf.data.*; $F folded $1 2>/dev/null; [ $# -ge 2 ]");
    assert_says(&stacks, &["main;outer;leaf"]);
}

/// How many samples stand in the file behind one that was taken over 0.1 s later.
fn overtaken_samples(file: &[u8]) -> usize {
    const DATA_SECTION: usize = 40;
    const SAMPLE: u64 = 9;
    /// After the header, the ip, the pid and the tid.
    const TIME: usize = 24;
    let number = |at: usize, bytes| file[at..at + bytes].iter().rfold(0, |value, &byte| value << 8 | u64::from(byte));
    let (mut at, mut latest, mut overtaken) = (number(DATA_SECTION, 8) as usize, 0, 0);
    let end = at + number(DATA_SECTION + 8, 8) as usize;
    while at < end {
        if number(at, 4) == SAMPLE {
            latest = number(at + TIME, 8).max(latest);
            overtaken += usize::from(number(at + TIME, 8) + 100_000_000 < latest);
        }
        at += number(at + 6, 2) as usize;
    }
    overtaken
}

#[test]
fn samples_that_are_overtaken_keep_their_names_and_mappings() {
    let shell = Shell::new();
    let said = shell.ok(&format!("{RECORD} -e cpu-clock -F 10000 -m 8M env -i $P/cfi/stacks 2000000"));
    assert!(overtaken_samples(&std::fs::read(shell.0.path().join("perf.data")).unwrap()) > 1000, "{said}");
    shell.assert_exact(98, STACKS, "$F script");
    assert_eq!(shell.samples("$F script --strict"), samples_written(&said));
    assert_eq!(shell.ok("$F script -G -F comm | grep -c : || true"), "0\n");
}
