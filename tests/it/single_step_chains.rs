//! The quick cut of the single-step test's chain views.

use std::process::Command;

use crate::tools::{example, root, run};

#[allow(dead_code)]
#[path = "../../qemu/single-step/inferred.rs"]
mod inferred;

/// Each build, with the least share of exact stacks in the `chain` and the `spliced` view.
const BUILDS: [(&str, [f64; 2]); 4] = [
    ("arm.gcc.O2.fp.apcs", [45.0, 55.0]),
    ("arm64.gcc.O2.fp.signed", [90.0, 90.0]),
    ("riscv64.clang.Os.fp.save-restore", [25.0, 45.0]),
    ("x86_64.clang.O2.fp", [50.0, 65.0]),
];

#[test]
fn no_repaired_chain_has_a_false_frame_or_a_silent_gap() {
    let mut harness = Command::new(example("single-step"));
    harness.current_dir(root()).args(["--views", "chain,spliced", "--by-build", "--show", "2"]);
    harness.args(["--fpwalk", env!("CARGO_BIN_EXE_fpwalk")]).args(BUILDS.map(|(name, _)| name));
    let printed = String::from_utf8(run(&mut harness, "the packages of `make test`")).unwrap();
    for (name, floors) in BUILDS {
        let row = printed.lines().find(|line| line.starts_with(&format!("| {name} |"))).expect(name);
        let numbers: Vec<f64> = row.split(['|', '%']).filter_map(|cell| cell.trim().parse().ok()).collect();
        let [_, _, chain, _, false_in_chain, spliced, _, false_in_spliced] = numbers[..] else { panic!("{row}") };
        assert!(false_in_chain + false_in_spliced == 0.0, "false frames in {name}:\n{printed}");
        assert!(chain >= floors[0] && spliced >= floors[1], "short stacks in {name}:\n{printed}");
    }
}

#[test]
fn a_chain_that_is_spliced_on_below_a_thrower_does_not_go_on_at_the_handler() {
    let mut harness = Command::new(example("single-step"));
    harness.current_dir(root()).args(["--views", "spliced", "--without-records", "x86_64.gcc.O2.nofp.c++"]);
    harness.args(["--fpwalk", env!("CARGO_BIN_EXE_fpwalk")]);
    let printed = String::from_utf8(run(&mut harness, "the packages of `make test`")).unwrap();
    assert!(printed.lines().any(|row| row.starts_with("| x86_64 |") && row.ends_with("| 0 |")), "{printed}");
}
