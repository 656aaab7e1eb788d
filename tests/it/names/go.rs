//! Names from Go's `pclntab`.

use std::process::Command;

use super::fixture::{Board, HOST, TOOLCHAINS, Toolchain, program_source};
use crate::tools;

const FUNCTIONS: [&str; 3] = ["main.(*cart).add", "main.main", "runtime.main"];

fn check_stripped(toolchain: Toolchain, architecture: &str, flags: &[&str]) {
    let board = Board::new(toolchain);
    let mut go = Command::new("go");
    go.arg("build").args(flags).arg("-o").arg(board.new_file("root/hello")).arg(program_source("hello.go"));
    go.env("GOCACHE", concat!(env!("CARGO_TARGET_TMPDIR"), "/go")).env("GOPROXY", "off").env("GOARCH", architecture);
    tools::run(&mut go, "golang-go");
    let hello = board.describe("root/hello", "main.main");
    board.record(&hello, &FUNCTIONS.map(|name| hello.address(name) + 4));
    board.objcopy(&["--strip-all", "root/hello"]);
    assert_eq!(board.script(&["--symfs", "root"]).names, FUNCTIONS, "{architecture} {flags:?}");
    let total = &serde_json::from_str::<serde_json::Value>(&board.fpwalk(&["check", "root", "--json"]).stdout).unwrap()
        ["total"];
    let [functions, walkable, tables] = ["functions", "walkable", "tables"].map(|key| total[key].as_u64().unwrap());
    assert!(functions > 500 && walkable.min(tables) * 10 > functions * 9, "{architecture} {flags:?}: {total}");
    hello.remove_section_headers();
    assert_eq!(board.script(&["--symfs", "root"]).names, FUNCTIONS, "{architecture} {flags:?}, no sections");
}

#[test]
fn a_stripped_go_program_has_its_names() {
    check_stripped(HOST, "amd64", &[]);
}

#[test]
#[ignore = "it compiles Go's runtime five times"]
fn so_it_has_on_every_machine_and_with_any_linker() {
    check_stripped(HOST, "amd64", &["-buildmode=pie", "-ldflags=-linkmode=external"]);
    for (machine, architecture) in [("mips", "mips"), ("armv7l", "arm"), ("aarch64", "arm64"), ("riscv64", "riscv64")] {
        check_stripped(TOOLCHAINS.into_iter().find(|it| it.machine == machine).unwrap(), architecture, &[]);
    }
}
