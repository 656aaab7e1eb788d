//! Names from ELF files, in every state in which an image may ship them.

use std::fs;

use super::fixture::{ARM64, Board, RISCV, TOOLCHAINS, UNKNOWN};

#[test]
fn functions_and_plt_stubs_are_named_for_every_linker_and_layout() {
    for toolchain in TOOLCHAINS {
        let board = Board::new(toolchain);
        // mold has no mips, and gold no riscv.
        let lacks = |linker: &&str| match *linker {
            "-Bmold" => toolchain.machine.starts_with("mips"),
            "-fuse-ld=gold" => toolchain.machine.starts_with("mips") || toolchain.machine == "riscv64",
            _ => false,
        };
        for linker in ["-fuse-ld=bfd", "-fuse-ld=lld", "-fuse-ld=gold", "-Bmold"].into_iter().filter(|it| !lacks(it)) {
            for layout in [["-fPIE", "-pie"], ["-fno-pie", "-no-pie"]] {
                let app = board.build("root/app", &[linker, layout[0], layout[1]]);
                let mut expected = vec![(app.address("via_first") + 2, "via_first".to_owned())];
                expected.push((app.address("private_function"), "private_function".into()));
                // mold 1.10 leaves a riscv function its size from before relaxation, which then covers this one.
                expected.extend((linker != "-Bmold").then(|| (app.address("sizeless") + 2, "sizeless".into())));
                expected.push((app.address("_ZN4shop4Cart3addEi"), "shop::Cart::add".into()));
                // gold and mold send a Thumb tail call through a veneer, which is no PLT stub.
                let has_veneer = toolchain.machine == "armv7l" && linker.ends_with("old");
                for import in ["first", "second", "third"].into_iter().take(if has_veneer { 2 } else { 3 }) {
                    let stub = board.stub_of(&app, import).into_iter().flat_map(|stub| [stub, stub + 5]);
                    expected.extend(stub.map(|address| (address, format!("{import}_import@plt"))));
                }
                // lld gives position-independent mips code no stubs at all.
                assert!(expected.len() > 4 || toolchain.machine.starts_with("mips") && linker.ends_with("lld"));
                let (addresses, names): (Vec<_>, Vec<_>) = expected.into_iter().unzip();
                board.record(&app, &addresses);
                let case = format!("{} {linker} {layout:?}", toolchain.machine);
                assert_eq!(board.script(&["--symfs", "root"]).names, names, "{case}");

                app.remove_section_headers();
                let exported = names
                    .iter()
                    .map(|name| if name == "private_function" || name == "sizeless" { UNKNOWN } else { name });
                assert_eq!(
                    board.script(&["--symfs", "root"]).names,
                    exported.collect::<Vec<_>>(),
                    "{case}, no sections"
                );
            }
        }
    }
}

#[test]
fn a_stripped_function_does_not_take_the_name_before_it() {
    let board = Board::new(RISCV);
    for strip in ["--strip-all", "--discard-all"] {
        let app = board.build("root/app", &[]);
        assert!((app.address("sizeless")..app.address("outer")).contains(&app.address("private_function")));
        board.record(&app, &[app.address("sizeless"), app.address("private_function") + 2]);
        board.objcopy(&[strip, "root/app"]);
        assert_eq!(board.script(&["--symfs", "root"]).names, ["sizeless", UNKNOWN], "{strip}");
    }
}

#[test]
fn debug_files_are_found_by_link_and_by_build_id_and_checked() {
    for build_id in ["-Wl,--build-id", "-Wl,--build-id=none"] {
        let board = Board::new(RISCV);
        board.build("other", &[build_id, "-DVERSION=1000"]);
        board.objcopy(&["--only-keep-debug", "other"]);
        let app = board.build("root/bin/app", &[build_id]);
        board.record(&app, &[app.address("private_function")]);
        board.objcopy(&["--only-keep-debug", "root/bin/app", "app.dbg"]);
        board.objcopy(&["--strip-all", "--add-gnu-debuglink=app.dbg", "root/bin/app"]);
        let by_id = app.build_id.as_ref().map(|_| format!("root/usr/lib/debug/{}.debug", app.build_id_path()));
        let by_link = ["root/bin/app.dbg", "root/bin/.debug/app.dbg", "root/usr/lib/debug/bin/app.dbg"];
        for place in by_link.into_iter().chain(by_id.as_deref()) {
            for (file, name) in [("app.dbg", "private_function"), ("other", UNKNOWN)] {
                board.copy(file, place);
                assert_eq!(board.script(&["--symfs", "root"]).names, [name], "{file} as {place}");
            }
        }
    }
}

#[test]
fn mini_debug_info_names_what_is_not_exported() {
    let board = Board::new(RISCV);
    let app = board.build("root/app", &[]);
    board.record(&app, &[app.address("private_function"), app.address("outer")]);
    board.objcopy(&["--only-keep-debug", "root/app", "mini"]);
    board.objcopy(&["--strip-all", "--keep-symbol=private_function", "mini"]);
    board.run("xz", &["mini"], "xz-utils");
    board.objcopy(&["--strip-all", "--add-section", ".gnu_debugdata=mini.xz", "root/app"]);
    assert_eq!(board.script(&["--symfs", "root"]).names, ["private_function", "outer"]);
}

#[test]
fn the_richest_copy_wins_wherever_it_is() {
    let board = Board::new(RISCV);
    let app = board.build("root/app", &[]);
    board.record(&app, &[app.address("private_function")]);
    board.copy("root/app", "build/app");
    board.objcopy(&["--strip-all", "root/app"]);
    for roots in [["root", "build"], ["build", "root"]] {
        assert_eq!(board.script(&["--symfs", roots[0], "--sysroot", roots[1]]).names, ["private_function"]);
    }
}

#[test]
fn inline_frames_and_lines_come_from_compressed_debug_sections_too() {
    let board = Board::new(RISCV);
    for compression in ["none", "zlib", "zlib-gnu", "zstd"] {
        let app = board.build("root/app", &["-g"]);
        board.objcopy(&[&format!("--compress-debug-sections={compression}"), "root/app"]);
        board.record(&app, &[app.address("outer") + 2]);
        let script = board.script(&["--symfs", "root", "--inline"]);
        assert_eq!(script.names, ["innermost", "middle", "outer"], "{compression}");
        let text = board.fpwalk(&["script", "--symfs", "root", "--inline", "-F", "+srcline"]).stdout;
        let lines: Vec<_> = text.split("app.c:").skip(1).map(|rest| &rest[..2]).collect();
        assert_eq!(lines, ["18", "22", "26"], "{text}");
    }
}

#[test]
fn a_rebuilt_or_foreign_file_gives_a_remedy_and_no_names() {
    let board = Board::new(RISCV);
    let app = board.build("root/app", &[]);
    board.record(&app, &[app.address("outer")]);
    board.build("root/app", &["-DVERSION=2"]);
    let script = board.script(&["--symfs", "root"]);
    assert_eq!(script.names, [UNKNOWN]);
    script.assert_says(&["root/app", "another build", app.build_id.as_ref().unwrap(), "record again"]);

    let other = Board::new(ARM64);
    fs::copy(other.build("app", &[]).path, board.path("root/app")).unwrap();
    for build_id in [app.build_id.clone(), None] {
        board.record(&app.with_build_id(build_id), &[app.address("outer")]);
        let script = board.script(&["--symfs", "root"]);
        assert_eq!(script.names, [UNKNOWN]);
        script.assert_says(&["it is for arm64", "from riscv64", "--symfs"]);
    }
}

#[test]
fn without_a_build_id_a_named_root_is_unverified_and_the_host_is_not_used() {
    let board = Board::new(RISCV);
    let mut app = board.build("root/app", &[]);
    board.record(&app.with_build_id(None), &[app.address("outer")]);
    let script = board.script(&["--symfs", "root"]);
    assert_eq!(script.names, ["outer"]);
    script.assert_says(&["unverified", "/app"]);

    app.mapped_as = app.path.display().to_string();
    board.record(&app.with_build_id(None), &[app.address("outer")]);
    assert_eq!(board.script(&[]).names, [UNKNOWN]);
    board.record(&app, &[app.address("outer")]);
    let script = board.script(&[]);
    assert_eq!(script.names, ["outer"]);
    assert!(!script.stderr.contains("unverified"), "{}", script.stderr);
}
