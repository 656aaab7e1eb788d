//! Distinct functions stay distinct, under names that can be read.

use super::{Folder, PERF_RECORD, parse};

#[test]
fn overloads_namesakes_inlined_methods_and_templates() {
    let folder = Folder::new();
    folder.sh(&format!(
        "g++ -O2 -g -DOTHER -c -o other.o $TESTS/programs/views/names.cpp
        g++ -O2 -g -o names $TESTS/programs/views/names.cpp other.o
        {PERF_RECORD} -F 1999 ./names"
    ));
    let rows = |flags: &str| -> Vec<String> {
        let lines = folder.run(&format!("report -q --no-children --inline --dsos names -s symbol {flags}")).lines();
        lines[1..].iter().map(|line| line.split_once(' ').unwrap().1.to_string()).collect()
    };
    let short = rows("");
    let count = |rows: &[String], start: &str, end: &str| {
        rows.iter().filter(|row| row.starts_with(start) && row.ends_with(end)).count()
    };
    for name in ["parse(int)", "parse(char const*)", "emit", "storage::Table<...>::insert"] {
        assert!(short.iter().any(|row| row == name), "no {name} in {short:?}");
    }
    for end in ["Reader::run", "Writer::run", "<...>, storage::Order>::find", "<...>, storage::Stock>::find"] {
        assert_eq!(count(&short, "", end), 1, "{end}: {short:?}");
    }
    assert_eq!(count(&short, "helper@0x", ""), 2, "{short:?}");
    assert!(short.iter().all(|row| row.len() <= 80), "{short:?}");

    let full = rows("--full-names");
    assert!(full.len() == short.len() && full.iter().any(|row| row.len() > 250), "{full:?}");
    let folded = parse::functions(&parse::folded(&folder.stdout("folded --inline")));
    assert!(full.iter().all(|name| folded.contains_key(name)), "{folded:?}");

    assert_eq!(folder.stdout("callers parse").matches("\nFunction\n").count(), 2);
    assert_eq!(folder.stdout("callers parse(int)").matches("\nFunction\n").count(), 1);
}
