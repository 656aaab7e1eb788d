//! Names that would be markup, separators or terminal commands stay text.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;

use super::{Folder, agreement, parse};

pub const INPUT: &str = "odd.data --symfs odd";

/// The demo's program and thread, as they are renamed and as fpwalk must show them.
const PROGRAM: (&[u8], &str) = (b"<&\"\x1b;\n\xff", r#"<&"\x1b;\x0a\xff"#);

/// The same for three of its functions. Each new name is as long as the old.
pub const FUNCTIONS: [(&str, &[u8], &str); 3] = [
    ("handle_packet", b"</title><a>&'", "</title><a>&'"),
    ("receive_packet", b"]]><script>(\\\"", "]]><script>(\\\""),
    ("store_readings", b"\x1b[2J;\r\n\xc3\xef\xbf\xbf\xc2\x9b\x07", r"\x1b[2J;\x0d\x0a\xc3\u{ffff}\u{9b}\x07"),
];

/// A folder with the demo under these names.
pub fn renamed_demo() -> Folder {
    let folder = Folder::new();
    let replace = |bytes: &mut Vec<u8>, old: &str, new: &[u8]| {
        let offsets: Vec<_> = memchr::memmem::find_iter(bytes, old).collect();
        assert!(!offsets.is_empty(), "the demo has no {old}");
        offsets.into_iter().for_each(|at| bytes[at..at + old.len()].copy_from_slice(new));
    };
    let mut recording = fs::read(folder.join("demo/perf.data")).unwrap();
    replace(&mut recording, "gateway", PROGRAM.0);
    fs::write(folder.join("odd.data"), recording).unwrap();

    let mut program = fs::read(folder.join("demo/sysroot/usr/bin/gateway")).unwrap();
    FUNCTIONS.iter().for_each(|(old, new, _)| replace(&mut program, old, new));
    fs::create_dir_all(folder.join("odd/usr/bin")).unwrap();
    fs::write(folder.join("odd/usr/bin").join(OsStr::from_bytes(PROGRAM.0)), program).unwrap();
    folder
}

#[test]
fn every_format_gives_the_names_back() {
    let folder = renamed_demo();
    let functions = parse::functions(&agreement::check(&folder, INPUT));
    assert!(FUNCTIONS.iter().all(|(.., shown)| functions.contains_key(*shown)), "{functions:?}");

    let roots = |stacks: parse::Stacks, comm: &str| stacks.keys().all(|stack| stack[0] == comm || stack[1] == comm);
    assert!(roots(parse::flame(&folder.stdout(&format!("flame {INPUT}"))), PROGRAM.1));
    assert!(roots(parse::folded(&folder.stdout(&format!("folded {INPUT}"))), &PROGRAM.1.replace(';', ":")));
    let export = |format| folder.stdout(&format!("export {INPUT} --format {format} -o -"));
    assert!(!parse::speedscope(&export("speedscope"), PROGRAM.1).is_empty());
    assert!(!parse::firefox(&export("firefox"), PROGRAM.1).is_empty());
}

#[test]
fn no_control_character_reaches_the_terminal() {
    let folder = renamed_demo();
    for command in ["report", "report -g --sort comm,dso,sym", "callers main", "callers 2J", "diff odd.data", "folded"]
    {
        // Without the files, the remarks name the odd path.
        for input in [INPUT, "odd.data"] {
            let outcome = folder.run(&format!("{command} {input}"));
            let text = outcome.stdout + &outcome.stderr;
            assert!(text.contains(r"\x1b"), "{command} {input}: {text}");
            assert!(text.chars().all(|letter| letter == '\n' || !letter.is_control()), "{command} {input}: {text:?}");
        }
    }
}
