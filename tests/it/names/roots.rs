//! Where files are found, and where they must not be.

use std::fs;
use std::io::Write;
use std::os::unix::fs::symlink;

use super::fixture::{Board, Program, RISCV, UNKNOWN};

/// A recording of a program that is only in `cache`, laid out as perf does it.
fn cached(board: &Board) -> Program {
    let app = board.build("root/bin/app", &[]);
    board.record(&app, &[app.address("outer")]);
    let entry = format!("bin/app/{}", app.build_id.as_ref().unwrap());
    board.copy("root/bin/app", &format!("cache/{entry}/elf"));
    symlink(format!("../../{entry}"), board.new_file(&format!("cache/{}", app.build_id_path()))).unwrap();
    fs::remove_file(&app.path).unwrap();
    app
}

#[test]
fn a_cache_is_found_when_named_inside_a_root_and_at_home() {
    let board = Board::new(RISCV);
    let app = cached(&board);
    assert_eq!(board.script(&[]).names, [UNKNOWN]);
    assert_eq!(board.script(&["--symfs", "cache"]).names, ["outer"]);
    assert_eq!(board.script(&["--buildid-dir", "cache"]).names, ["outer"]);
    fs::rename(board.path("cache"), board.path("root/.debug")).unwrap();
    assert_eq!(board.script(&["--symfs", "root"]).names, ["outer"]);
    fs::rename(board.path("root/.debug"), board.new_file("home/.debug")).unwrap();
    assert_eq!(board.script(&[]).names, ["outer"]);
    board.record(&app.with_build_id(None), &[app.address("outer")]);
    assert_eq!(board.script(&[]).names, [UNKNOWN], "~/.debug holds other boards' files too");
}

#[test]
fn a_bundle_serves_as_it_is() {
    let board = Board::new(RISCV);
    cached(&board);
    for bundle in ["perf.symbols.tar.bz2", "b.tar.gz", "b.tar.xz", "b.tar"] {
        board.run("tar", &["-C", "cache", "-caf", bundle, "."], "tar, bzip2 and xz-utils");
        assert_eq!(board.script(&["--symfs", bundle]).names, ["outer"], "{bundle}");
    }
    board.run("tar", &["-cjf", "all.tar.bz2", "perf.data", "perf.symbols.tar.bz2"], "bzip2");
    assert_eq!(board.script(&["--symfs", "all.tar.bz2"]).names, ["outer"]);
    board.copy("perf.symbols.tar.bz2", "perf.data.tar.bz2");
    assert_eq!(board.script(&[]).names, ["outer"]);

    let whole = fs::read(board.path("perf.data.tar.bz2")).unwrap();
    board.write("perf.data.tar.bz2", &whole[..whole.len() / 2]);
    let script = board.script(&[]);
    assert_eq!(script.names, [UNKNOWN]);
    script.assert_says(&["perf.data.tar.bz2 could not be read", "perf archive"]);
}

#[test]
fn a_path_that_is_missing_or_of_the_wrong_kind_is_an_error() {
    let board = Board::new(RISCV);
    cached(&board);
    board.write("notes.txt", "hello");
    for (flag, path, cause) in [
        ("--symfs", "nowhere", "No such file"),
        ("--symfs", "notes.txt", "neither a directory, an ELF file nor a tar archive"),
        ("--buildid-dir", "nowhere", "No such file"),
        ("--kallsyms", "nowhere", "No such file"),
        ("--vmlinux", "notes.txt", "not an ELF file"),
    ] {
        let failed = board.fpwalk(&["script", flag, path]);
        assert_eq!(failed.status, 1);
        failed.assert_says(&[flag, path, cause, "; name "]);
    }
}

#[test]
fn links_and_dots_resolve_inside_the_root() {
    let board = Board::new(RISCV);
    let mut app = board.build("outside/app", &[]).with_build_id(None);
    board.copy("outside/app", "root/usr/bin/real");
    symlink("/usr/bin", board.path("root/bin")).unwrap();
    symlink("../../../../bin/real", board.path("root/usr/bin/app")).unwrap();
    symlink(&app.path, board.path("root/absolute")).unwrap();
    symlink("../outside", board.path("root/relative")).unwrap();
    symlink("loop", board.path("root/loop")).unwrap();
    board.run("tar", &["-C", "root", "-cPf", "root.tar", ".", "../outside/app"], "tar");
    for (path, name) in [
        ("/bin/app", "outer"),
        ("/absolute", UNKNOWN),
        ("/relative/app", UNKNOWN),
        ("/../outside/app", UNKNOWN),
        ("/loop", UNKNOWN),
    ] {
        app.mapped_as = path.into();
        board.record(&app, &[app.address("outer")]);
        for root in ["root", "root.tar"] {
            assert_eq!(board.script(&["--symfs", root]).names, [name], "{path} in {root}");
        }
    }
}

#[test]
fn a_fifo_a_device_or_a_broken_file_costs_only_its_own_names() {
    let board = Board::new(RISCV);
    let app = board.build("root/app", &[]).with_build_id(None);
    let bytes = fs::read(&app.path).unwrap();
    board.run("mkfifo", &["root/fifo"], "coreutils");
    board.write("root/empty", "");
    board.write("root/header", &bytes[..70]);
    board.write("root/cut", &bytes[..app.address("outer") as usize]);
    for (path, cause) in [
        ("/fifo", "not a regular file"),
        ("/dev/null", "no matching file"),
        ("/empty", "not an ELF file"),
        ("/header", "a broken ELF file"),
        ("/cut", "cut off"),
    ] {
        let bad = app.at(path);
        board.record_all(&[(&bad, &[app.address("outer")]), (&app, &[app.address("outer")])]);
        let script = board.script(&["--symfs", "root"]);
        assert_eq!(script.names, [UNKNOWN, "outer"]);
        script.assert_says(&[path, cause]);
    }
}

#[test]
fn changed_bytes_never_bring_a_command_down() {
    let board = Board::new(RISCV);
    let app = board.build("app", &["-g"]).with_build_id(None);
    let bytes = fs::read(&app.path).unwrap();
    let mut state = 0x9e37_79b9_7f4a_7c15_u64;
    let mut random = || {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (state >> 33) as usize
    };
    let mutants: Vec<_> = (0..400).map(|index| app.at(&format!("/{index}"))).collect();
    for mutant in &mutants {
        let mut changed = bytes.clone();
        for _ in 0..1 + random() % 40 {
            let (at, byte) = (random() % (bytes.len() - 8), [0, 0x7f, 0xff, random() as u8][random() % 4]);
            changed[at..at + 1 + random() % 8].fill(byte);
        }
        board.write(&format!("root{}", mutant.mapped_as), changed);
    }
    let addresses = [app.address("outer"), app.address("sizeless")];
    board.record_all(&mutants.iter().map(|mutant| (mutant, &addresses[..])).collect::<Vec<_>>());
    assert!(board.script(&["--symfs", "root", "--inline"]).names.len() >= 2 * mutants.len());
    assert_eq!(board.fpwalk(&["check", "root"]).status, 0);
}

/// `Board::fpwalk` caps memory and time, so these pass only if the refusal is quick and small.
#[test]
fn bombs_are_refused() {
    const GIBIBYTES_4: usize = 4 << 10;
    let board = Board::new(RISCV);
    let app = board.build("root/app", &[]);
    board.record(&app, &[app.address("outer")]);
    board.write("zeros", vec![0; 1 << 20]);
    board.run("bzip2", &["-k", "zeros"], "bzip2");
    board.run("xz", &["-k", "-0", "zeros"], "xz-utils");
    let zeros = |name| fs::read(board.path(name)).unwrap();

    let mut header = tar::Header::new_gnu();
    header.set_path("app").unwrap();
    header.set_size((GIBIBYTES_4 as u64) << 20);
    header.set_cksum();
    board.write("header", header.as_bytes());
    board.run("bzip2", &["header"], "bzip2");
    board.write("bomb.tar.bz2", [zeros("header.bz2"), zeros("zeros.bz2").repeat(GIBIBYTES_4)].concat());
    let refused = board.fpwalk(&["script", "--symfs", "bomb.tar.bz2"]);
    assert_eq!(refused.status, 1);
    refused.assert_says(&["bomb.tar.bz2", "more than its limit"]);

    board.write("bomb.xz", zeros("zeros.xz").repeat(GIBIBYTES_4));
    board.objcopy(&["--strip-all", "--add-section", ".gnu_debugdata=bomb.xz", "root/app"]);
    let script = board.script(&["--symfs", "root"]);
    assert_eq!(script.names, ["outer"]);
    script.assert_says(&[".gnu_debugdata of /app was left out"]);

    // After a full flush, deflate blocks stand alone and can be repeated.
    let mut deflate = flate2::Compress::new(flate2::Compression::best(), false);
    let mut block = Vec::with_capacity(1 << 16);
    deflate.compress_vec(&zeros("zeros"), &mut block, flate2::FlushCompress::Full).unwrap();
    let mut section = fs::File::create(board.path("bomb.z")).unwrap();
    section.write_all(b"ZLIB\0\0\0\0\0\0\0\x01\x78\xda").unwrap();
    section.write_all(&block.repeat(GIBIBYTES_4)).unwrap();
    board.objcopy(&["--remove-section=.gnu_debugdata", "--add-section", ".bomb=bomb.z", "root/app"]);
    board.objcopy(&["--rename-section", ".bomb=.zdebug_info", "root/app"]);
    let script = board.script(&["--symfs", "root", "--inline"]);
    assert_eq!(script.names, ["outer"]);
    script.assert_says(&[".zdebug_info of /app was left out"]);
}
