//! Runs the commands of docs/tasks.md, section by section.

use std::fs;
use std::os::unix::fs::symlink;

use super::Folder;
use crate::tools::root;

/// Each section's title, and what its commands must print. The page must show the same.
const SECTIONS: [(&str, &[&str]); 10] = [
    ("What do you want to find out?", &[]),
    (
        "The CPU is busy",
        &["server  checksum", "parse_request  (server)", "| mix, inlined from server.c", "wrote flame.svg"],
    ),
    ("It is slow but idle", &["`fpwalk record --wall` shows", "% waiting (", "  ask_backend", "  write_log"]),
    ("It hangs", &[" write_log+0x", " update_cache+0x", "futex"]),
    ("It crashed", &["SIGSEGV", " checksum+0x", "server.c:"]),
    ("It got slower", &["Cause      validate: +", "only in B, called from send_reply"]),
    ("It happens once a week", &["week.data.", "server  checksum"]),
    ("My stacks are short", &["keep no frame record", "% complete"]),
    ("My names are missing", &["names are missing", "stripped  stripped+0x", "stripped  checksum"]),
    ("It is an interpreter or a JIT", &["*fib "]),
];

/// The one command that is meant to fail.
const CRASH: &str = "./server crash";

#[test]
fn the_commands_of_the_manual_by_task_print_what_it_shows() {
    let folder = Folder::new();
    symlink(root().join("tests"), folder.join("tests")).unwrap();
    let page = format!("\n#{}", fs::read_to_string(root().join("docs/tasks.md")).unwrap());
    let sections: Vec<_> = page.split("\n## ").skip(1).collect();
    assert!(sections.iter().map(|section| section.lines().next().unwrap()).eq(SECTIONS.map(|(title, _)| title)));

    for (section, (title, expected)) in sections.into_iter().zip(SECTIONS) {
        let commands: Vec<_> = section.lines().filter_map(|line| line.strip_prefix("    $ ")).collect();
        assert!(!commands.is_empty(), "{title}");
        let script = commands.join("\n").replace(CRASH, &crash());
        // A failed command must not leave the hung server behind.
        let output = folder.sh(&format!("trap 'kill $(jobs -p) 2>/dev/null || true' EXIT; exec 2>&1\n{script}"));
        for text in expected {
            assert!(output.contains(text), "{title}: no `{text}` in\n{output}");
            assert!(section.contains(text), "{title}: the page doesn't show `{text}`");
        }
    }
}

/// Where this machine sends its cores elsewhere, gdb writes one.
fn crash() -> String {
    match fs::read_to_string("/proc/sys/kernel/core_pattern").unwrap().trim() {
        "core" => format!("! {CRASH}"),
        _ => format!("gdb -batch -nx -ex run -ex 'gcore core' --args {CRASH}"),
    }
}
