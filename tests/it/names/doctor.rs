//! `doctor` and `check`. Where they give a remedy, the test follows it.

use std::fs;

use serde_json::Value;

use super::fixture::{Board, RISCV, TOOLCHAINS};
use crate::tools;

const BARE: [&str; 3] = ["-fomit-frame-pointer", "-fno-asynchronous-unwind-tables", "-fno-unwind-tables"];

fn json(board: &Board, arguments: &[&str]) -> Value {
    let outcome = board.fpwalk(&[arguments, &["--json"]].concat());
    assert_eq!(outcome.status, 0, "{}", outcome.stderr);
    serde_json::from_str(&outcome.stdout).unwrap()
}

fn finding(board: &Board, cause: &str) -> Option<Value> {
    let diagnosis = json(board, &["doctor", "--symfs", "root"]);
    diagnosis["findings"].as_array().unwrap().iter().find(|finding| finding["cause"] == cause).cloned()
}

/// The words of a remedy that start with `prefix`.
fn words<'a>(remedy: &'a str, prefix: &str) -> Vec<&'a str> {
    let words: Vec<_> = remedy.split([' ', ',', '\n']).filter(|word| word.starts_with(prefix)).collect();
    assert!(!words.is_empty(), "no {prefix} in {remedy}");
    words
}

#[test]
fn the_flags_that_check_names_raise_the_share_that_failed() {
    for toolchain in TOOLCHAINS {
        let board = Board::new(toolchain);
        for floor in ["records=100", "tables=25"] {
            board.build("root/app", &BARE);
            let failed = board.fpwalk(&["check", "root", "--fail-under", floor]);
            assert_eq!(failed.status, 1, "{} {floor}: {}", toolchain.machine, failed.stdout);
            // An exception table refers to routines of libgcc.
            let link = ["-Wl,--unresolved-symbols=ignore-all"];
            board.build("root/app", &[&BARE[..], &link, &words(&failed.stderr, "-f")].concat());
            let passed = board.fpwalk(&["check", "root", "--fail-under", floor, "--fail-under", "85"]);
            assert_eq!(passed.status, 0, "{} {floor}: {}{}", toolchain.machine, passed.stdout, passed.stderr);
        }
    }
}

#[test]
fn the_small_instruction_sets_need_no_rebuild() {
    for (machine, flag) in [("mips", "-mips16"), ("mips", "-mmicromips"), ("armv7l", "-mthumb")] {
        let board = Board::new(TOOLCHAINS.into_iter().find(|toolchain| toolchain.machine == machine).unwrap());
        board.build("root/app", &[&BARE[..], &[flag]].concat());
        let outcome = board.fpwalk(&["check", "root", "--fail-under", "85"]);
        assert_eq!(outcome.status, 0, "{flag}: {}{}", outcome.stdout, outcome.stderr);
    }
}

#[test]
fn check_finds_the_functions_of_a_program_without_section_headers_and_advises_no_rebuild() {
    for toolchain in TOOLCHAINS {
        let board = Board::new(toolchain);
        let mut app = board.build("build/app", &BARE);
        // With main passed to the C library by its address, no symbol and no call leads to the program's code.
        board.gcc(
            "../../demo/server.c",
            "root/server",
            &[&BARE[..], &["-static", "-s", "-emain", "-Wl,--unresolved-symbols=ignore-all"]].concat(),
        );
        app.path = board.path("root/server");
        app.remove_section_headers();
        let audit = json(&board, &["check", "root"]);
        assert!(audit["total"]["callers"].as_u64().unwrap() >= 6, "{}: {audit:#}", toolchain.machine);
        assert!(audit["advice"][0].as_str().unwrap().starts_with("No rebuild is needed"), "{audit:#}");
        assert!(audit["advice"].to_string().contains("pass the unstripped build tree with --symfs"), "{audit:#}");
    }
}

#[test]
fn another_compiler_mends_short_leaf_records() {
    let board = Board::new(RISCV);
    let app = board.build("root/app", &["-fno-omit-frame-pointer"]);
    board.record(&app, &[app.address("private_function") + 8]);
    let remedy = finding(&board, "short-leaf-record").unwrap()["remedy"].to_string();
    assert!(remedy.contains("clang"), "{remedy}");
    let short_leaves = || json(&board, &["check", "root"])["total"]["short_leaves"].as_u64().unwrap();
    assert!(short_leaves() > 0);

    let source = super::fixture::program_source("app.c");
    let flags = "--target=riscv64-linux-gnu -O2 -nostdlib -fuse-ld=lld -shared -fPIC -o root/app";
    board.run("clang-19", &[flags.split(' ').collect(), words(&remedy, "-f"), vec![&source]].concat(), "clang-19");
    assert_eq!(short_leaves(), 0);
}

#[test]
fn a_mips_recording_from_fpwalk_record_is_not_sent_to_fpwalk_record() {
    let [data, root] = ["perf.data", "sysroot"].map(|name| tools::root().join("tests/record/mips").join(name));
    let diagnosis = json(&Board::new(RISCV), &["doctor", data.to_str().unwrap(), "--symfs", root.to_str().unwrap()]);
    let text = diagnosis.to_string();
    assert!(!text.contains("kernel-cannot-walk") && !text.contains("`fpwalk record`"), "{diagnosis:#}");
}

#[test]
fn check_lists_each_program_once_and_says_what_it_skipped() {
    let board = Board::new(super::fixture::ARM64);
    let app = board.build("root/bin/signed", &["-mbranch-protection=pac-ret"]);
    board.build("root/bin/plain", &["-Wl,--build-id=none", "-mbranch-protection=none"]);
    board.objcopy(&["--strip-all", "root/bin/plain"]);
    fs::hard_link(&app.path, board.path("root/bin/twin")).unwrap();
    std::os::unix::fs::symlink("/usr", board.path("root/host")).unwrap();
    board.run("mkfifo", &["root/fifo"], "coreutils");
    board.write("root/script", "#!/bin/sh\n");
    board.write("root/broken\x1b", &fs::read(&app.path).unwrap()[..40]);
    let audit = json(&board, &["check", "root"]);
    let [plain, signed] = &audit["files"].as_array().unwrap()[..] else { panic!("{audit}") };
    assert_eq!(
        (&plain["symbols"], &plain["build_id"], &plain["signing"]),
        (&"stripped".into(), &Value::Null, &0.into())
    );
    assert_eq!(signed["build_id"], app.build_id.unwrap());
    assert_eq!([&signed["signing"], &signed["callers"], &signed["records"]], [3, 3, 3]);
    assert_eq!(audit["skipped"][0]["path"], r"root/broken\x1b");

    board.write("empty/text", "");
    for (arguments, status, cause) in [
        (&["nowhere"][..], 1, "nowhere: No such file"),
        (&["root/script"], 1, "not an ELF file"),
        (&["empty"], 1, "no program or library"),
        (&["root", "--fail-under", "101"], 2, "from 0 to 100"),
        (&["root", "--fail-under", "speed=1"], 2, "walkable, records and tables"),
    ] {
        let failed = board.fpwalk(&[&["check"], arguments].concat());
        assert_eq!(failed.status, status);
        failed.assert_says(&[cause]);
    }
}

#[test]
fn doctor_leads_from_a_missing_file_to_a_stripped_one_to_its_names() {
    let board = Board::new(RISCV);
    let app = board.build("build/app", &[]);
    board.record(&app, &[app.address("private_function"), app.address("private_function"), app.address("outer")]);
    board.write("root/other", "");
    let missing = finding(&board, "missing-file").unwrap();
    assert_eq!((&missing["file"], &missing["samples"]), (&"/app".into(), &3.into()));
    assert_eq!(missing["build_id"], *app.build_id.as_ref().unwrap());
    assert_eq!(missing["searched"][0], "root/app");

    board.objcopy(&["--strip-all", "build/app", "root/app"]);
    assert_eq!(finding(&board, "missing-file"), None);
    let stripped = finding(&board, "no-symbols").unwrap();
    assert_eq!(stripped["samples"], 2);

    let path = board.new_file(&format!("root/{}", words(stripped["remedy"].as_str().unwrap(), "usr/")[0]));
    board.objcopy(&["--only-keep-debug", "build/app", path.to_str().unwrap()]);
    assert_eq!(finding(&board, "no-symbols"), None);
}

#[test]
fn doctor_knows_what_each_kernel_needs_for_its_chains() {
    for toolchain in TOOLCHAINS {
        let board = Board::new(toolchain);
        let record = |flags: &[&str]| {
            let app = board.build("root/app", flags);
            board.record(&app, &[app.address("via_first"), app.address("private_function")]);
        };
        record(&BARE);
        if matches!(toolchain.machine, "mips" | "mips64" | "armv7l") {
            let hopeless = finding(&board, "kernel-cannot-walk").unwrap();
            assert!(hopeless["remedy"].as_str().unwrap().contains("fpwalk record"));
            continue;
        }
        let frameless = finding(&board, "no-frame-record").unwrap();
        assert_eq!(frameless["samples"], 2, "the leaf's callers have no records either");
        assert_eq!(frameless["functions"][1]["function"], "via_first");
        record(&[&BARE[..], &words(frameless["remedy"].as_str().unwrap(), "-f")].concat());
        assert_eq!(finding(&board, "no-frame-record"), None, "{}", toolchain.machine);
    }
}

#[test]
fn doctor_agrees_with_script_on_a_real_recording() {
    let board = Board::new(RISCV);
    let [data, root] = ["perf.data", "sysroot"].map(|name| tools::root().join("tests/demo").join(name));
    let input = [data.to_str().unwrap(), "--symfs", root.to_str().unwrap()];
    let diagnosis = json(&board, &[&["doctor"], &input[..]].concat());
    let script = board.script(&[&["--explain"], &input[..]].concat()).stdout;
    assert_eq!(diagnosis["samples"], script.matches("stop: ").count());
    assert_eq!(diagnosis["complete_samples"], script.matches("stop: root").count());
    let counts = diagnosis["findings"].as_array().unwrap().iter().map(|finding| finding["samples"].as_u64().unwrap());
    assert!(counts.clone().rev().is_sorted());
    let faulty = diagnosis["samples"].as_u64().unwrap() - diagnosis["gapless_samples"].as_u64().unwrap();
    assert!(counts.sum::<u64>() >= faulty, "every fault has a cause");
    assert!(board.fpwalk(&[&["doctor"], &input[..]].concat()).stdout.contains("reach their root"));
}
