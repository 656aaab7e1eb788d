//! `fpwalk selftest` and `fpwalk --version` on this machine. `make selftest` runs the cross builds.

use std::process::Command;

use crate::tools::run;

const FPWALK: &str = env!("CARGO_BIN_EXE_fpwalk");

fn lines(command: &mut Command) -> Vec<String> {
    String::from_utf8(run(command, "fpwalk")).unwrap().lines().map(String::from).collect()
}

#[test]
fn every_check_passes() {
    let lines = lines(Command::new(FPWALK).arg("selftest"));
    assert!(lines.len() == 9 && lines.iter().all(|line| line.starts_with("ok ")), "{lines:#?}");
}

#[test]
fn a_stripped_binary_skips_only_the_names() {
    let folder = tempfile::tempdir().unwrap();
    let stripped = folder.path().join("fpwalk");
    run(Command::new("strip").arg(FPWALK).arg("-o").arg(&stripped), "binutils");
    let mut lines = lines(Command::new(stripped).arg("selftest"));
    assert_eq!(lines.pop().unwrap(), "skip names (this binary is stripped)");
    assert!(lines.iter().all(|line| line.starts_with("ok ")), "{lines:#?}");
}

#[test]
fn a_wrong_name_fails_with_expected_beside_found() {
    let folder = tempfile::tempdir().unwrap();
    let symbols = lines(Command::new("nm").args(["--just-symbols", FPWALK]));
    let middle = symbols.iter().find(|symbol| symbol.contains("6scenes6middle")).unwrap();
    let renamed = folder.path().join("fpwalk");
    run(Command::new("objcopy").arg(format!("--redefine-sym={middle}=impostor")).arg(FPWALK).arg(&renamed), "binutils");
    let output = Command::new(renamed).arg("selftest").output().unwrap();
    let printed = String::from_utf8(output.stdout).unwrap();
    assert_eq!(output.status.code(), Some(1), "{printed}");
    assert!(printed.contains("FAIL names\n"), "{printed}");
    assert!(printed.lines().any(|line| line.contains(" middle ") && line.contains(" impostor ")), "{printed}");
}

#[test]
fn the_verbose_version_lists_what_is_built_in() {
    assert_eq!(lines(Command::new(FPWALK).arg("--version")), [concat!("fpwalk ", env!("CARGO_PKG_VERSION"))]);
    let lines = lines(Command::new(FPWALK).args(["--version", "--verbose"]));
    let list = |title| lines.iter().find_map(|line| line.strip_prefix(title)).unwrap();
    assert!(fpwalk::Target::all().all(|target| list("architectures: ").contains(target.name())), "{lines:#?}");
    assert!(list("methods: ").contains("DWARF"), "{lines:#?}");
    let (_, full) = include_str!("../../Cargo.toml").split_once("\nfull = [").unwrap();
    let missing: Vec<_> = full.split(']').next().unwrap().split('"').skip(1).step_by(2).collect();
    let missing: Vec<_> =
        missing.iter().filter(|name| !list("features: ").split(", ").any(|it| it == **name)).collect();
    assert!(missing.is_empty(), "add {missing:?} to src/cli/version.rs");
}
