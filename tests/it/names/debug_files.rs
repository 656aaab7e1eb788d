//! DWARF that lies in several files, and the names of inlined C++ functions.

use std::fs;

use super::fixture::{Board, HOST, RISCV, TOOLCHAINS, program_source};

const INLINED: [&str; 3] = ["innermost", "middle", "outer"];

/// Records each of the first bytes of `outer`, and gives the names of the deepest sample.
fn deepest(board: &Board, symfs: &[&str]) -> (Vec<String>, String) {
    let symfs = symfs.iter().flat_map(|path| ["--symfs", path]);
    let script = board.script(&Vec::from_iter(symfs.chain(["--inline"])));
    let samples = script.names.split_inclusive(|name| name == "outer");
    (samples.max_by_key(|sample| sample.len()).unwrap().to_vec(), script.stderr)
}

fn record_outer(board: &Board, flags: &[&str]) {
    let app = board.build("root/bin/app", flags);
    board.record(&app, &[0, 2, 4].map(|offset| app.address("outer") + offset));
}

#[test]
fn the_shared_file_of_dwz_is_found_however_it_is_linked() {
    for link in
        [&["-r"][..], &["-r", "--dwarf-5"], &["-M", "/usr/lib/debug/.dwz/board/shared"], &["-M", "/gone/shared"]]
    {
        let board = Board::new(HOST);
        record_outer(&board, &["-g"]);
        board.build("root/bin/other", &["-g", "-DVERSION=2"]);
        let shared = "root/usr/lib/debug/.dwz/board/shared";
        board.new_file(shared);
        board.run("dwz", &[&["-m", shared], link, &["root/bin/app", "root/bin/other"]].concat(), "dwz");
        assert_eq!(deepest(&board, &["root"]), (INLINED.map(String::from).into(), String::new()), "{link:?}");

        fs::rename(board.path(shared), board.new_file("elsewhere/renamed")).unwrap();
        assert_eq!(deepest(&board, &["root", "elsewhere"]).0, INLINED, "{link:?}");
        let (names, warnings) = deepest(&board, &["root"]);
        assert!(names.iter().all(|name| INLINED.contains(&name.as_str())), "{names:?}");
        assert!(warnings.contains("inlined functions of /bin/app are left out"), "{warnings}");
    }
}

#[test]
fn split_dwarf_is_read_from_dwo_files_and_from_a_package() {
    let big_endian = TOOLCHAINS.into_iter().find(|toolchain| toolchain.is_big_endian).unwrap();
    for (toolchain, version) in [(HOST, "-gdwarf-5"), (big_endian, "-gdwarf-5"), (HOST, "-gdwarf-4")] {
        let board = Board::new(toolchain);
        record_outer(&board, &[version, "-gsplit-dwarf"]);
        let unit = fs::read_dir(board.path("root/bin")).unwrap().map(|entry| entry.unwrap().path());
        let unit = unit.into_iter().find(|path| path.extension().is_some_and(|ending| ending == "dwo")).unwrap();
        assert_eq!(deepest(&board, &["root"]).0, INLINED);

        let moved = board.new_file("build/obj/unit").with_file_name(unit.file_name().unwrap());
        fs::rename(&unit, &moved).unwrap();
        assert_eq!(deepest(&board, &["root", "build"]).0, INLINED);
        let (names, warnings) = deepest(&board, &["root"]);
        assert!(names == ["outer"] && warnings.contains(".dwo, and no matching file was found"), "{warnings}");

        if !toolchain.is_big_endian {
            let packer = if version == "-gdwarf-4" { "dwp" } else { "llvm-dwp-19" };
            // llvm-dwp loops on some of gcc's units.
            board.run(
                "timeout",
                &["60", packer, "-o", "root/bin/app.dwp", moved.to_str().unwrap()],
                "binutils and llvm-19",
            );
            assert_eq!(deepest(&board, &["root"]), (INLINED.map(String::from).into(), String::new()));
        }
    }
}

#[test]
fn the_dwo_file_of_another_build_is_not_used() {
    let board = Board::new(RISCV);
    record_outer(&board, &["-g", "-gsplit-dwarf", "-mno-relax"]);
    board.copy("root/bin/app", "kept/bin/app");
    board.build("root/bin/app", &["-g", "-gsplit-dwarf", "-mno-relax", "-Dmiddle=renamed"]);
    assert_eq!(deepest(&board, &["kept"]).0, ["outer"]);
}

#[test]
fn inlined_functions_without_linkage_names_have_their_scopes() {
    let board = Board::new(HOST);
    board.new_file("root/app");
    board.run("g++", &["-O2", "-g", "-nostdlib", "-eouter", &program_source("scopes.cc"), "-o", "root/app"], "g++");
    let app = board.describe("root/app", "outer");
    const STORE_LENGTH: u64 = 6;
    board.record(&app, &[0, 1, 2, 3, 4, 5].map(|store| app.address("outer") + store * STORE_LENGTH));
    let mut names = board.script(&["--symfs", "root", "--inline"]).names;
    names.retain(|name| name != "outer");
    let due = [
        "(anonymous namespace)::Reader::run",
        "(anonymous namespace)::Writer::run",
        "parse",
        "parse",
        "outer::{lambda:19:10}::operator()",
        "outer::{lambda:20:10}::operator()",
    ];
    assert_eq!(names, due);
}

#[test]
fn changed_bytes_in_any_debug_file_never_bring_a_command_down() {
    const MUTANTS: usize = 15;
    let board = Board::new(HOST);
    let source = program_source("scopes.cc");
    let split = ["-gdwarf-5", "-gsplit-dwarf"];
    for (folder, [version, form]) in
        [("split", split), ("packed", ["-gdwarf-4", split[1]]), ("shared", ["-g"; 2]), ("other", ["-g"; 2])]
    {
        let output = format!("{folder}/app");
        board.new_file(&output);
        let flags =
            ["-O2", version, form, "-nostdlib", "-eouter", "-fdebug-prefix-map=/=/gone/", &source, "-o", &output];
        board.run("g++", &flags, "g++");
    }
    let unit = "app-scopes.dwo";
    board.run("dwp", &["-o", "packed/app.dwp", &format!("packed/{unit}")], "binutils");
    board.run("dwz", &["-m", "shared/common", "-r", "shared/app", "other/app"], "dwz");
    let mut random = fastrand::Rng::with_seed(1);
    let mut programs = Vec::new();
    for (folder, damaged) in [("split", unit), ("packed", "app.dwp"), ("shared", "common"), ("shared", "app")] {
        let app = board.describe(&format!("{folder}/app"), "outer").with_build_id(None);
        let bytes = fs::read(board.path(&format!("{folder}/{damaged}"))).unwrap();
        for _ in 0..MUTANTS {
            let copy = programs.len();
            board.copy(&format!("{folder}/app"), &format!("root/{copy}/app"));
            board.copy("shared/common", &format!("root/{copy}/common"));
            // The debug info of a program is in its last bytes.
            let (mut changed, start) = (bytes.clone(), bytes.len().saturating_sub(3000));
            (0..random.usize(1..6)).for_each(|_| changed[random.usize(start..bytes.len())] = random.u8(..));
            board.write(&format!("root/{copy}/{damaged}"), changed);
            programs
                .push((app.at(&format!("/{copy}/app")), [0, 12, 18, 24].map(|offset| app.address("outer") + offset)));
        }
    }
    board.record_all(&Vec::from_iter(programs.iter().map(|(program, addresses)| (program, &addresses[..]))));
    let script = board.script(&["--symfs", "root", "--inline", "-F", "+srcline"]);
    assert!(script.names.iter().filter(|name| name.ends_with("Reader::run")).count() > MUTANTS);
}
