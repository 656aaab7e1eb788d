//! Each export in the program that it is meant for. `make consumers` installs those and runs these tests.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;
use std::process::Command;

use serde_json::Value;

use super::browser::Browser;
use super::{DEMO, Folder, lines, parse, untrusted};
use crate::tools::{root, run};

fn node_module(path: &str) -> PathBuf {
    let path = root().join("target/consumers/node_modules").join(path);
    assert!(path.exists(), "{} is missing: run `make consumers`", path.display());
    path
}

fn text(command: &mut Command, package: &str) -> String {
    String::from_utf8(run(command, package)).unwrap()
}

/// Exports the demo, under its own and under untrusted names. `check` gets the file, and the stacks of `script`.
fn each_export(name: &str, mut check: impl FnMut(&Folder, PathBuf, [parse::Stacks; 2])) {
    for input in [DEMO, untrusted::INPUT] {
        let folder = untrusted::renamed_demo();
        folder.stdout(&format!("export {input} -o {name}"));
        check(&folder, folder.join(name), parse::script(&folder.stdout(&format!("script --explain {input}"))));
    }
}

#[test]
#[ignore = "needs Go: make consumers"]
fn go_pprof() {
    each_export("a.pb.gz", |_, file, [samples, periods]| {
        for (flags, stacks) in
            [(["-sample_index=samples", "-unit=count"], samples), (["-sample_index=cpu", "-unit=ns"], periods)]
        {
            let mut pprof = Command::new("go");
            let top =
                text(pprof.args(["tool", "pprof", "-top", "-nodefraction=0"]).args(flags).arg(&file), "golang-go");
            let row = |line: &str| {
                let words: Vec<_> = line.split_whitespace().collect();
                let number = |word: &str| word.trim_end_matches(char::is_alphabetic).parse::<u64>().unwrap();
                (words[5].to_string(), [number(words[3]), number(words[0])])
            };
            let rows: BTreeMap<_, _> =
                top.lines().skip_while(|line| !line.contains("flat%")).skip(1).map(row).collect();
            assert_eq!(rows, parse::functions(&stacks), "{top}");
        }
    });
}

#[test]
#[ignore = "needs Go: make consumers"]
fn go_pprof_lists_the_source() {
    let folder = lines::recorded_server();
    let listing =
        folder.sh("fpwalk export -o a.pb.gz && go tool pprof -sample_index=samples -list 'checksum|mix|hash' a.pb.gz");
    let row = |line: &str| {
        let words: Vec<_> = line.split_once(':')?.0.split_whitespace().collect();
        Some((words.get(2)?.parse().ok()?, words[0].parse().ok()?))
    };
    let (listed, expected): (BTreeMap<u64, u64>, _) =
        (listing.lines().filter_map(row).collect(), lines::samples_by_line(&folder));
    assert!(listed.len() > 2 && listed.iter().all(|(line, samples)| expected[line] == *samples), "{listing}");
    assert!(listing.contains("sum = (sum ^ byte) * 16777619;"), "{listing}");
    assert!(folder.sh("go tool pprof -top a.pb.gz").starts_with("File: server\n"));
}

#[test]
#[ignore = "needs Node.js 24: make consumers"]
fn firefox_profiler() {
    each_export("a.json.gz", |folder, file, [samples, _]| {
        // `load` gives its daemon half a second to start, and fails on a busy machine although the daemon goes on.
        let script = r#""$0" load "$1" >&2
            for _ in $(seq 60); do "$0" thread select t-0 >&2 && break; sleep 1; done
            "$0" thread functions --json; status=$?
            "$0" stop --all >&2; exit $status"#;
        let mut profiler = Command::new("sh");
        profiler.args(["-c", script]).arg(node_module(".bin/profiler-cli")).arg(file);
        profiler.env("PROFILER_CLI_SESSION_DIR", folder.join("sessions")).env("PROFILER_CLI_NO_SYMBOLICATE", "1");
        let reply: Value = text(&mut profiler, "Node.js 24 or later").parse().unwrap();
        let row = |row: &Value| {
            (
                row["name"].as_str().unwrap().into(),
                ["totalSamples", "selfSamples"].map(|key| row[key].as_u64().unwrap()),
            )
        };
        let rows: BTreeMap<String, _> = reply["functions"].as_array().unwrap().iter().map(row).collect();
        assert_eq!(rows, parse::functions(&samples));
    });
}

#[test]
#[ignore = "needs Node.js: make consumers"]
fn speedscope() {
    each_export("a.speedscope.json", |folder, file, [_, periods]| {
        let schema = node_module("speedscope/dist/release/file-format-schema.json");
        run(Command::new(node_module(".bin/ajv")).args(["validate", "-s"]).arg(schema).arg("-d").arg(&file), "Node.js");

        // This is how speedscope's own command hands a file to its page.
        let base64 = text(Command::new("base64").arg("-w0").arg(&file), "coreutils");
        let loader = folder.join("load.js");
        fs::write(&loader, format!("speedscope.loadFileFromBase64('a.speedscope.json', '{base64}')")).unwrap();
        let page = node_module("speedscope/dist/release/index.html");
        let mut browser = Browser::start(folder.path());
        browser.open(format!("{}#view=sandwich&localProfilePath={}", page.display(), loader.display()).as_ref());
        let table = browser.eval(
            "new Promise(done => setInterval(() => {
                const rows = [...document.querySelectorAll('tr')].filter(row => row.querySelector('td'));
                if (rows.length) done(rows.map(row => [...row.children].map(cell => cell.textContent)));
            }, 100))",
        );

        let (functions, whole) = (parse::functions(&periods), parse::weight(&periods, |_| true) as f64);
        assert!(table.as_array().unwrap().len() > 10, "{table}");
        for row in table.as_array().unwrap() {
            for (column, weight) in functions[row[2].as_str().unwrap()].into_iter().enumerate() {
                let cell = row[column].as_str().unwrap().split_once('(').unwrap().1;
                let percent: f64 = cell.trim_matches(['<', '>', '%', ')']).parse().unwrap();
                assert!((percent - 100.0 * weight as f64 / whole).abs() <= 1.0, "{row}");
            }
        }
    });
}
