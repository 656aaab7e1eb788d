//! What each command says, refuses and leaves behind.

use std::fs;
use std::process::Command;

use super::{DEMO, Folder, parse};
use crate::recording::{Recording, words};
use crate::tools::run;

const VIEWS: [&str; 6] = ["report", "folded", "flame", "callers main", "export -o a.json", "diff demo/perf.data"];

#[test]
fn the_header_says_how_good_the_profile_is() {
    let folder = Folder::new();
    let good = folder.run(&format!("report {DEMO}")).lines();
    assert!(good[0].starts_with("Recording demo/perf.data (riscv64, Linux "), "{good:?}");
    assert_eq!(good[3], "Symbols 2 files from demo/sysroot");

    let bad = folder.run("report demo/perf.data").lines();
    assert!(bad[2].starts_with("Stacks 0.0% complete") && bad[3].ends_with(" files not found"), "{bad:?}");
    assert!(bad[4].starts_with("Problem /usr/bin/gateway was not found"), "{bad:?}");
}

#[test]
fn every_view_warns_of_bad_stacks_and_only_of_those() {
    let folder = Folder::new();
    for view in VIEWS {
        let stderr = folder.run(&format!("{view} demo/perf.data")).stderr;
        assert!(stderr.contains("no stack is complete") && stderr.contains("`fpwalk doctor`"), "{view}: {stderr}");
        let stderr = folder.run(&format!("{view} {DEMO}")).success().stderr;
        assert!(!stderr.contains("warning"), "{view}: {stderr}");
    }
}

#[test]
fn lost_samples_show_in_the_report_in_doctor_and_on_the_graph() {
    const PERF_RECORD_LOST: u32 = 2;
    let mut recording = Recording::with_process();
    (1..=6).for_each(|time| _ = recording.sample(10, time, &[0x1010]));
    recording.timed(PERF_RECORD_LOST, 0, (10, 7), &words(&[1, 2]));
    let loss = "the kernel lost 2 samples (25.0%) while recording";
    assert!(recording.run("report").lines().contains(&format!("Problem {loss}; see `fpwalk doctor`")));
    assert!(recording.run("flame").success().stdout.contains(loss));
    assert!(recording.run("doctor").success().stdout.contains("1. 2 lost samples (25.0%)"));
}

#[test]
fn a_stripped_program_is_counted_by_function_and_the_report_says_that_names_are_missing() {
    let folder = Folder::new();
    folder.sh("mkdir -p bare/usr/bin && cp -r demo/sysroot/.debug bare && \
        riscv64-linux-gnu-strip -o bare/usr/bin/gateway demo/sysroot/usr/bin/gateway");
    let report = folder.run("report demo/perf.data --symfs bare --no-children").lines();
    assert!(
        report.iter().any(|line| line.starts_with("Problem names are missing: 100.0% of the stacks")),
        "{report:?}"
    );

    let named = folder.run(&format!("report {DEMO} --no-children -q")).lines();
    let share = named[1].strip_suffix(" gateway checksum").unwrap();
    assert!(report.iter().any(|line| line.starts_with(&format!("{share} gateway gateway+0x"))), "{report:?}");
}

#[test]
fn events_are_never_mixed() {
    let folder = Folder::with_mixed();
    let first = folder.run("folded mixed.data").says(0, "showing cpu-clock only; --event chooses another: page-faults");
    assert_eq!(
        first.lines(),
        [
            "[incomplete];jit_app;emit 8500",
            "[incomplete];jit_app;main;parse;lex 600",
            "[incomplete];jit_app;main;parse;parse;lex 900"
        ]
    );
    assert_eq!(folder.run("folded mixed.data -e page-faults").lines(), ["[incomplete];jit_app;main;fault 4"]);

    let report = folder.run("report mixed.data -q --no-children -s sym").lines();
    let clock = ["Event cpu-clock: 10 samples", "Self Function", "85.00% emit", "15.00% lex"];
    assert_eq!(report, [&clock[..], &["Event page-faults: 4 samples", "Self Function", "100.00% fault"]].concat());

    folder.record("faults.data", 4_000_013, &[(1, 1, "main fault", 9)]);
    folder.run("diff demo/perf.data faults.data").says(1, "different events can't be compared");
    assert!(folder.run("diff mixed.data faults.data").lines()[0].contains("4 of 14 samples (page-faults)"));
}

#[test]
fn perfs_report_flags() {
    let folder = Folder::with_mixed();
    let report = |flags: &str| folder.run(&format!("report -q -e cpu-clock {flags}")).lines();
    let table = ["Total Self Command Pid", "100.00% 100.00% jit app 4000010"];
    assert_eq!(report("mixed.data --stdio --children --sort comm,pid -g none"), table);
    assert_eq!(
        report("mixed.data -s sym --percent-limit 20")[1..],
        ["100.00% 0.00% [incomplete]", "85.00% 85.00% emit"]
    );
    assert_eq!(report("mixed.data -s sym --max-stack 1")[2..], ["85.00% 85.00% emit", "15.00% 15.00% lex"]);

    let tree = report("-s sym --no-children -g mixed.data");
    assert_eq!(
        tree[4..9],
        ["85.00% |- emit", "85.00% | [incomplete]", "15.00% `- lex", "15.00% parse", "9.00% |- parse"]
    );
    assert_eq!(report("mixed.data -s sym -g graph,50,caller").last().unwrap(), "85.00% emit");
    folder.run("report mixed.data -g fractal").says(2, "-g fractal is not supported");
    folder.run("report mixed.data --sort srcline").says(0, "no sampled code has source lines");
}

#[test]
fn inlined_functions_are_frames_on_request() {
    let folder = Folder::new();
    let source = "volatile int n; static inline void inner(void) { n *= 3; } void _start(void) { n++; inner(); n--; }";
    fs::write(folder.join("app.c"), source).unwrap();
    fs::create_dir(folder.join("bin")).unwrap();
    let mut gcc = Command::new("riscv64-linux-gnu-gcc");
    // With -N, the code lies right after the headers.
    gcc.args("-O2 -g -nostdlib -static -Wl,-N -o bin/app app.c".split(' ')).current_dir(folder.path());
    run(&mut gcc, "gcc-riscv64-linux-gnu");
    let mut recording = Recording::with_process();
    for address in (0x1000..0x1200).step_by(2) {
        recording.sample(10, address, &[address]);
    }
    recording.save(folder.join("perf.data"));

    let count = |flag| {
        let functions = parse::functions(&parse::folded(&folder.stdout(&format!("folded --symfs . {flag}"))));
        (functions["_start"], functions.get("inner").copied())
    };
    let inlined = folder.stdout("script --symfs . --inline").matches(" (inlined)").count() as u64;
    let ([total, _], absent) = count("--no-inline");
    assert!(inlined > 0 && absent.is_none());
    assert_eq!(count("--inline"), ([total, total - inlined], Some([inlined; 2])));
}

#[test]
fn a_mistyped_function_gets_the_nearest_names() {
    Folder::new().run(&format!("callers chekcsum {DEMO}")).says(1, "The nearest names are:\n  checksum\n");
}

#[test]
fn each_side_of_a_diff_has_its_own_sysroot() {
    let lines = Folder::new().run("diff demo/perf.data demo/perf.data --symfs-b demo/sysroot").lines();
    let row = |name| lines.iter().find(|line| line.ends_with(name)).unwrap();
    // The self times in A and in B follow the first amount.
    assert!(row(" checksum").contains("s 0 ") && row(" [gateway]").contains(" ms 0 -"), "{lines:?}");
}

#[test]
fn a_recording_differs_from_itself_in_nothing() {
    let lines = Folder::new().run(&format!("diff demo/perf.data {DEMO} --percent-limit 0")).lines();
    assert_eq!(lines[3], "Cause no function changed beyond sampling noise");
    let rows = &lines[5..lines.len() - 1];
    assert!(
        rows.len() > 15 && rows.iter().all(|row| row.split(' ').filter(|&cell| cell == "0~").count() == 3),
        "{lines:?}"
    );
}

#[test]
fn a_failure_harms_no_file() {
    let folder = Folder::with_mixed();
    let recording = fs::read(folder.join("mixed.data")).unwrap();
    for view in ["flame", "folded", "export --format pprof", "diff demo/perf.data"] {
        folder.run(&format!("{view} mixed.data -o ./mixed.data")).says(2, "which this command reads");
        folder.run(&format!("{view} mixed.data -o nowhere/a")).says(1, "there is no directory nowhere");
        fs::write(folder.join("old"), "old").unwrap();
        folder.run(&format!("{view} mixed.data --pid 1 -o old")).says(1, "no sample matches --pid");
        assert_eq!(fs::read(folder.join("old")).unwrap(), b"old");
    }
    assert_eq!(fs::read(folder.join("mixed.data")).unwrap(), recording);
}

#[test]
fn export_needs_a_format_that_fits() {
    let folder = Folder::with_mixed();
    folder.run("export mixed.data -o a.out").says(2, "Pass --format, or end the name in .pb.gz (pprof)");
    folder.run("export mixed.data --format folded -o a.json").success();
    assert_eq!(fs::read_to_string(folder.join("a.json")).unwrap(), folder.stdout("folded mixed.data"));
}

#[test]
fn a_recording_without_samples() {
    for (view, status) in
        [("report", 0), ("folded", 0), ("flame", 1), ("callers a", 1), ("export --format firefox -o -", 1)]
    {
        Recording::with_process().run(view).says(status, "it holds no samples");
    }
}

#[test]
fn colour_needs_a_terminal_and_yields_to_no_color() {
    let folder = Folder::new();
    let on_terminal = |no_color| {
        let mut script = Command::new("script");
        script.args(["-qec", &format!("\"$FPWALK\" report {DEMO}"), "/dev/null"]).current_dir(folder.path());
        script.env("FPWALK", env!("CARGO_BIN_EXE_fpwalk")).env("TERM", "xterm").env("NO_COLOR", no_color);
        let text = String::from_utf8(run(&mut script, "bsdutils")).unwrap().replace("\r\n", "\n");
        // A slow machine shows a progress bar first.
        text[text.find("Recording").unwrap()..].to_string()
    };
    let (plain, coloured) = (folder.stdout(&format!("report {DEMO}")), on_terminal(""));
    assert_eq!(on_terminal("1"), plain);
    assert!(coloured.contains("\x1b[31m") && !plain.contains('\x1b'));
    let uncoloured =
        format!("m{coloured}").split('\x1b').map(|part| part.split_once('m').unwrap().1).collect::<String>();
    assert_eq!(uncoloured, plain);
}

#[test]
fn bash_completes_subcommands_and_flags() {
    let folder = Folder::new();
    fs::write(folder.join("fpwalk.bash"), folder.stdout("completions bash")).unwrap();
    let complete = |words: &str| {
        let script = format!(
            r#"source fpwalk.bash; COMP_WORDS=({words}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
            _fpwalk fpwalk "${{COMP_WORDS[-1]}}" "${{COMP_WORDS[-2]}}"; echo -n "${{COMPREPLY[*]}}""#
        );
        String::from_utf8(run(Command::new("bash").args(["-c", &script]).current_dir(folder.path()), "bash")).unwrap()
    };
    assert_eq!(complete("fpwalk fla"), "flame");
    assert_eq!(complete("fpwalk flame --rev"), "--reverse");
    assert_eq!(complete("fpwalk export --format sp"), "speedscope");
}

#[test]
fn man_pages_typeset() {
    let folder = Folder::new();
    folder.stdout("man --install man1");
    assert_eq!(fs::read_to_string(folder.join("man1/fpwalk.1")).unwrap(), folder.stdout("man"));
    let mut groff = Command::new("groff");
    groff.args(["-man", "-Tascii", "-P-cbou"]).arg(folder.join("man1/fpwalk-report.1"));
    let page = String::from_utf8(run(&mut groff, "groff-base")).unwrap();
    assert!(page.contains("--percent-limit") && page.contains("EXAMPLES\n       fpwalk report perf.data"), "{page}");
    folder.run("man nothing").says(2, "no subcommand nothing");
}
