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
        // On x86-64 and arm32, code without symbols or tables may end a stack early.
        let exact_views = if ["riscv", "arm64", "mips"].iter().any(|name| build.starts_with(name)) { 3 } else { 1 };
        assert_eq!(views.len(), 3);
        for (index, view) in views.enumerate() {
            assert!(number(view[2]) == 0.0, "false frames in {build}:\n{printed}");
            assert!(index >= exact_views || number(view[0]) >= 99.9, "short stacks in {build}:\n{printed}");
        }
    }
}
