//! `diff` on real recordings of builds that were made slower in a known way.

use super::{Folder, PERF_RECORD};

#[test]
fn the_changed_function_comes_first() {
    let folder = Folder::new();
    let record = |name: &str, flags: &str| {
        folder.build_server(name, flags);
        folder.sh(&format!("{PERF_RECORD} -F 3999 --call-graph dwarf,1024 -o {name}.data ./{name} 30000"));
    };
    record("before", "");
    for (flag, function, reason) in [
        ("SLOW_LEAF", "hash", "in its own code"),
        ("SLOW_CALLER", "store_result", "in its own code"),
        ("NEW_CALL", "validate", "only in B, called from send_reply"),
    ] {
        record(flag, &format!("-D{flag}"));
        let lines = folder.run(&format!("diff before.data {flag}.data")).lines();
        assert!(lines[3].starts_with(&format!("Cause {function}: +")) && lines[3].ends_with(reason), "{lines:#?}");
        let first_row = lines.iter().position(|line| line.starts_with("Explains ")).unwrap() + 1;
        assert!(lines[first_row].ends_with(&format!(" {function}")), "{lines:#?}");

        let reversed = folder.run(&format!("diff {flag}.data before.data --fail-above 0")).lines();
        assert!(reversed[3].starts_with(&format!("Cause {function}: -")), "{reversed:#?}");
    }
}

#[test]
fn fail_above_is_a_gate() {
    let folder = Folder::new();
    let record =
        |name, pid, parse, lex| folder.record(name, pid, &[(0, 1000, "main parse", parse), (0, 1000, "main lex", lex)]);
    record("base.data", 4_000_021, 500, 500);
    record("slow.data", 4_000_022, 900, 500);
    record("long.data", 4_000_023, 1000, 1000);
    record("same.data", 4_000_024, 540, 500);
    let gate = |other: &str, flags: &str| folder.run(&format!("diff base.data {other}.data {flags}"));
    gate("slow", "--fail-above 30").says(1, "by 40.0%, over the limit of 30%; the main cause is parse");
    gate("slow", "--fail-above 50").success();
    gate("same", "--fail-above 2").says(0, "within sampling noise");
    gate("long", "--fail-above 30").says(1, "by 100.0%");
    assert!(gate("long", "").success().stdout.contains("compare them with --shares"));
    gate("long", "--shares --fail-above 1").success();
    gate("slow", "--shares --fail-above 10").says(1, "the main cause is parse");
    gate("slow", "--fail-above much").says(2, "give a percentage");
    assert_eq!(folder.sh("fpwalk diff base.data slow.data --fail-above 30 | true; echo ${PIPESTATUS[0]}"), "1\n");
}
