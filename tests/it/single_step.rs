//! The quick cut of the single-step test. `make single-step` runs all of it.

use std::process::Command;

use crate::tools::{example, root, run};

#[allow(dead_code)]
#[path = "../../qemu/single-step/verdict.rs"]
mod verdict;

#[test]
fn no_instruction_has_a_false_frame() {
    let mut harness = Command::new(example("single-step"));
    harness.current_dir(root()).args([
        "--quick",
        "--by-build",
        "--show",
        "3",
        "--fpwalk",
        env!("CARGO_BIN_EXE_fpwalk"),
    ]);
    let printed = String::from_utf8(run(&mut harness, "the packages of `make test`")).unwrap();
    let rows: Vec<_> = printed.lines().skip_while(|line| !line.starts_with("|---")).skip(1).collect();
    assert!(rows.len() >= 10, "{printed}");
    for row in rows {
        let cells: Vec<_> = row.split('|').map(|cell| cell.trim().trim_end_matches('%')).collect();
        let number = |cell: &str| cell.parse::<f64>().unwrap();
        let (build, views) = (cells[1], cells[4..].chunks_exact(3));
        // The least shares of exact stacks: with tables, without, and stripped too.
        let is_primary = ["riscv", "arm64", "mips"].iter().any(|name| build.starts_with(name));
        let floors = if is_primary { [99.9, 99.9, 95.0] } else { [99.0, 99.0, 0.0] };
        assert_eq!(views.len(), 3);
        for (view, floor) in views.zip(floors) {
            assert!(number(view[2]) == 0.0, "false frames in {build}:\n{printed}");
            assert!(number(view[0]) >= floor, "short stacks in {build}:\n{printed}");
        }
    }
}
