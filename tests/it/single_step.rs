//! The quick cut of the single-step test. `make single-step` runs all of it.

use std::process::Command;

use crate::tools::{example, root, run};

#[allow(dead_code)]
#[path = "../../qemu/single-step/verdict.rs"]
mod verdict;

/// `floors` gives a build's least shares of exact stacks: with tables, without, and stripped too.
fn assert_no_false_frames(selection: &str, builds: usize, floors: fn(&str) -> [f64; 3]) {
    let mut harness = Command::new(example("single-step"));
    harness.current_dir(root()).args([selection, "--by-build", "--show", "3"]);
    harness.args(["--fpwalk", env!("CARGO_BIN_EXE_fpwalk")]);
    let printed = String::from_utf8(run(&mut harness, "the packages of `make test`")).unwrap();
    let rows: Vec<_> = printed.lines().skip_while(|line| !line.starts_with("|---")).skip(1).collect();
    assert_eq!(rows.len(), builds, "{printed}");
    for row in rows {
        let cells: Vec<_> = row.split('|').map(|cell| cell.trim().trim_end_matches('%')).collect();
        let number = |cell: &str| cell.parse::<f64>().unwrap();
        let (build, views) = (cells[1], cells[4..].chunks_exact(3));
        assert_eq!(views.len(), 3);
        for (view, floor) in views.zip(floors(build)) {
            assert!(number(view[2]) == 0.0, "false frames in {build}:\n{printed}");
            assert!(number(view[0]) >= floor, "short stacks in {build}:\n{printed}");
        }
    }
}

#[test]
fn no_instruction_has_a_false_frame() {
    assert_no_false_frames("--quick", 11, |_| [99.9, 99.9, 99.0]);
}

#[test]
fn x86_code_that_pushes_arguments_or_has_cold_parts_is_read_without_tables() {
    assert_no_false_frames("x86_64.gcc.O2.nofp.c++", 1, |_| [98.0; 3]);
    assert_no_false_frames("i386.gcc.Os.nofp.musl", 1, |_| [99.0; 3]);
}

#[test]
fn powerpc_code_with_shared_epilogues_or_alloca_has_no_false_frame() {
    assert_no_false_frames("powerpc.gcc.Os.fp", 1, |_| [99.0; 3]);
    assert_no_false_frames("powerpc.gcc.O2.fp.dynamic", 1, |_| [99.0, 98.0, 98.0]);
}

#[test]
fn a_handler_is_not_the_caller_of_a_thrower_that_mips_calls_through_the_got() {
    assert_no_false_frames("mips.gcc.O2.nofp.c++", 1, |_| [98.0; 3]);
}
