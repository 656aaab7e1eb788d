//! `--symfs` with an unstripped program, or with a build tree that holds it under any name.

use std::fs;

use super::fixture::{Board, HOST, Program, RISCV, TOOLCHAINS, UNKNOWN, program_source};

const NO_BUILD_ID: &str = "-Wl,--build-id=none";

/// A recording of `private_function` in a program that is stripped to the bone in `root`.
fn shipped(board: &Board, flags: &[&str]) -> Program {
    let app = board.build("root/bin/app", flags);
    board.record(&app, &[app.address("private_function")]);
    board.copy("root/bin/app", "build/deep/.libs/app-1.2.unstripped");
    board.objcopy(&["--strip-all", "root/bin/app"]);
    app.remove_section_headers();
    app
}

#[test]
fn a_build_id_finds_the_program_under_any_name() {
    let board = Board::new(RISCV);
    let app = shipped(&board, &[]);
    board.objcopy(&["--only-keep-debug", "build/deep/.libs/app-1.2.unstripped", "only.debug"]);
    assert_eq!(board.script(&["--symfs", "root"]).names, [UNKNOWN]);
    assert_eq!(board.script(&["--symfs", "root", "--symfs", "only.debug"]).names, ["private_function"]);
    fs::remove_file(app.path).unwrap();
    board.run("tar", &["-cf", "build.tar", "build"], "tar");
    for symfs in ["build", "build.tar", "build/deep/.libs/app-1.2.unstripped"] {
        let script = board.script(&["--symfs", symfs]);
        assert_eq!((script.names, &*script.stderr), (vec!["private_function".into()], ""), "{symfs}");
    }
    board.script(&["--symfs", "libimports.so"]).assert_says(&["--symfs libimports.so was not used"]);
}

#[test]
fn without_one_the_code_of_the_boards_file_does() {
    for toolchain in TOOLCHAINS {
        let board = Board::new(toolchain);
        let app = shipped(&board, &[NO_BUILD_ID, "-Wl,-rpath,/build/staging"]);
        // Build systems blank the search path as they install.
        let mut bytes = fs::read(&app.path).unwrap();
        let search_path = memchr::memmem::find(&bytes, b"/build/staging").unwrap();
        bytes[search_path..][..14].fill(b'X');
        fs::write(&app.path, bytes).unwrap();
        assert_eq!(board.script(&["--symfs", "build"]).names, [UNKNOWN]);
        assert_eq!(board.script(&["--symfs", "build", "--symfs", "root"]).names, ["private_function"]);
    }
}

#[test]
fn other_code_never_lends_its_names() {
    let board = Board::new(RISCV);
    shipped(&board, &[NO_BUILD_ID]);
    // It differs in one constant, and lies at the mapped path of the tree that is named first.
    board.build("newer/bin/app", &[NO_BUILD_ID, "-DVERSION=2"]);
    let script = board.script(&["--symfs", "newer", "--symfs", "root"]);
    assert_eq!(script.names, [UNKNOWN]);
    script.assert_says(&["newer/bin/app was not used: it is another build (its code differs)"]);
    assert_eq!(board.script(&["--symfs", "newer", "--symfs", "root", "--symfs", "build"]).names, ["private_function"]);
}

#[test]
fn the_fingerprint_that_record_stores_stands_in_for_the_boards_file() {
    let board = Board::new(HOST);
    let source = program_source("reload.c");
    board.run("gcc", &[&source, "-o", "host"], "gcc");
    for (output, level) in [(board.new_file("build/any.name"), "-O1"), (board.new_file("other/plugin.so"), "-O0")] {
        let flags = ["-shared", "-fPIC", "-DWORK=work", NO_BUILD_ID, level, "-o", output.to_str().unwrap()];
        board.run("gcc", &[&[&*source][..], &flags].concat(), "gcc");
    }
    board.objcopy(&["--strip-all", "build/any.name", "plugin.so"]);
    assert_eq!(board.fpwalk(&["record", "-q", "-e", "cpu-clock:u", "--", "./host", "./plugin.so"]).status, 0);
    fs::remove_file(board.path("plugin.so")).unwrap();
    let script = board.script(&["--symfs", "build"]);
    assert!(script.names.contains(&"work".into()) && !script.stderr.contains("unverified"), "{}", script.stderr);
    let script = board.script(&["--symfs", "other"]);
    assert!(!script.names.contains(&"work".into()));
    script.assert_says(&["other/plugin.so was not used: it is another build (its code differs)"]);
}

#[test]
fn a_jitted_file_needs_no_program_headers() {
    let board = Board::new(HOST);
    let app = board.build("root/jitted-7-1.so", &[]);
    board.record(&app, &[app.address("outer")]);
    let mut bytes = fs::read(&app.path).unwrap();
    let (table_offset, sizes) = (32..40, 54..58);
    [table_offset, sizes].into_iter().for_each(|field| bytes[field].fill(0));
    fs::write(&app.path, bytes).unwrap();
    assert_eq!(board.script(&["--symfs", "root"]).names, ["outer"]);
}
