//! No output costs the user a file.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};

use super::fixture::{Board, RISCV};

fn recorded() -> Board {
    let board = Board::new(RISCV);
    let app = board.build("root/app", &[]);
    board.record(&app, &[app.address("outer")]);
    board
}

#[test]
fn no_command_writes_over_what_it_reads() {
    let board = recorded();
    board.write("kallsyms", "ffffffff81000000 T _text\n");
    board.run("tar", &["-cf", "bundle.tar", "root"], "tar");
    board.copy("bundle.tar", "perf.data.tar.bz2");
    board.copy("perf.data", "other.data");
    fs::hard_link(board.path("kallsyms"), board.path("linked")).unwrap();
    let inputs = ["--symfs", "root", "--symfs", "bundle.tar", "--kallsyms", "kallsyms"];
    let export = ["export", "--format", "pprof"];
    for command in [&["folded"][..], &["flame"], &export, &["diff", "perf.data", "perf.data"], &["inject"]] {
        for output in ["perf.data", "perf.data.tar.bz2", "linked", "bundle.tar", "root/app", "other.data"] {
            let before = fs::read(board.path(output)).unwrap();
            // One recording may replace another.
            if (command[0], output) != ("inject", "other.data") {
                let refused = board.fpwalk(&[command, &inputs, &["-o", output]].concat());
                assert_eq!(refused.status, 2, "{command:?} -o {output}: {}", refused.stderr);
                assert_eq!(fs::read(board.path(output)).unwrap(), before);
            }
        }
    }
    let before = fs::read(board.path("perf.data")).unwrap();
    for command in ["script", "report", "info", "doctor", "folded"] {
        board.shell(r#""$@" >> perf.data"#, &[command]).assert_says(&["perf.data, which this command reads"]);
        assert_eq!(fs::read(board.path("perf.data")).unwrap(), before);
    }
}

#[test]
fn a_descriptor_is_written_where_the_shell_left_off() {
    let board = recorded();
    for output in ["/dev/stdout", "/dev/fd/3", "log"] {
        board.write("log", "earlier\n");
        board.shell(r#"{ "$@" 3>&1; echo later; } >> log"#, &["folded", "--symfs", "root", "-o", output]);
        let log = fs::read_to_string(board.path("log")).unwrap();
        assert!(log.starts_with("earlier\n") && log.ends_with("outer 1\nlater\n"), "{output}: {log}");
    }
}

#[test]
fn a_private_file_stays_private_and_a_link_stays_a_link() {
    let board = recorded();
    board.write("private", "old");
    fs::set_permissions(board.path("private"), Permissions::from_mode(0o640)).unwrap();
    symlink("private", board.path("link")).unwrap();
    symlink("root/new", board.path("dangling")).unwrap();
    for (link, target, mode) in [("link", "private", 0o640), ("dangling", "root/new", 0o644)] {
        assert_eq!(board.shell(r#"umask 022; "$@""#, &["folded", "--symfs", "root", "-o", link]).status, 0);
        assert!(board.path(link).is_symlink() && fs::read_to_string(board.path(target)).unwrap().contains("outer"));
        assert_eq!(fs::metadata(board.path(target)).unwrap().permissions().mode() & 0o777, mode);
    }
}
