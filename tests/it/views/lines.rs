//! Source lines in `report` and in the exports.

use std::collections::BTreeMap;
use std::fs;

use serde_json::Value;

use super::annotate::line_of;
use super::{Folder, PERF_RECORD, parse};

/// A recording of tests/demo/server.c with debug information.
pub fn recorded_server() -> Folder {
    let folder = Folder::new();
    folder.build_server("server", "-g");
    folder.sh(&format!("{PERF_RECORD} -F 3999 --call-graph dwarf,1024 ./server 30000"));
    folder
}

/// By line of server.c, the samples that were taken there, as binutils' addr2line sees it.
pub fn samples_by_line(folder: &Folder) -> BTreeMap<u64, u64> {
    let lines =
        folder.sh(r"fpwalk script -G -F ip,dsoff --dsos server | sed 's/.*+\(0x.*\))/\1/' | addr2line -e server");
    let mut samples = BTreeMap::new();
    for (_, rest) in lines.lines().filter_map(|line| line.split_once("server.c:")) {
        *samples.entry(rest.split(' ').next().unwrap().parse().unwrap()).or_default() += 1;
    }
    assert!(samples.len() > 2, "{lines}");
    samples
}

#[test]
fn every_view_of_lines_agrees_with_addr2line() {
    let folder = recorded_server();
    let expected = samples_by_line(&folder);

    let row = |row: &String| {
        let [_, samples, line] = row.split(' ').collect::<Vec<_>>()[..] else { return None };
        Some((line.strip_prefix("server.c:")?.parse().unwrap(), samples.parse().unwrap()))
    };
    let by_line = folder.run("report -q -n --no-children -s srcline").lines();
    assert_eq!(by_line.iter().filter_map(row).collect::<BTreeMap<_, _>>(), expected);
    let by_file = folder.run("report -q -n --no-children -s srcfile").lines();
    assert!(by_file[1].ends_with(&format!(" {} server.c", expected.values().sum::<u64>())), "{by_file:?}");
    let call = format!(" server.c:{} handle_request", line_of(&folder, "store_result(parse_request());"));
    let with_callees = folder.run("report -q -s srcline,symbol --percent-limit 50").lines();
    assert!(with_callees.iter().any(|row| row.ends_with(&call)), "{with_callees:?}");

    let mut of_script = BTreeMap::new();
    for line in folder.run("script -G -F srcline").lines() {
        line.strip_prefix("server.c:").inspect(|number| *of_script.entry(number.parse().unwrap()).or_default() += 1);
    }
    assert_eq!(of_script, expected);

    folder.stdout("export -o a.pb.gz");
    let pprof = fs::read(folder.join("a.pb.gz")).unwrap();
    assert_eq!(parse::pprof_lines(&pprof, "server.c"), expected);
    assert!(parse::pprof_main_binary(&pprof).ends_with("/server"));
    let with_inlined = parse::folded(&folder.stdout("folded --inline --root none --weight samples"));
    assert_eq!(parse::pprof(&pprof, 0), with_inlined);

    let firefox = folder.stdout("export --format firefox -o -");
    assert_eq!(parse::firefox(&firefox, ""), with_inlined);
    assert_eq!(firefox_lines(&firefox.parse().unwrap()), expected);
    let without_inlined = parse::firefox(&folder.stdout("export --format firefox --no-inline -o -"), "");
    assert_eq!(without_inlined, parse::folded(&folder.stdout("folded --root none --weight samples")));
}

fn firefox_lines(profile: &Value) -> BTreeMap<u64, u64> {
    let thread = &profile["threads"][0];
    let cell = |table: &str, column: &str, row: &Value| &thread[table][column][row.as_u64().unwrap() as usize];
    let mut samples = BTreeMap::new();
    for stack in thread["samples"]["stack"].as_array().unwrap() {
        let frame = cell("stackTable", "frame", stack);
        let function = cell("frameTable", "func", frame);
        let string = |column| thread["stringArray"][cell("funcTable", column, function).as_u64()? as usize].as_str();
        if string("fileName").is_some_and(|path| path.ends_with("server.c")) {
            assert!(cell("frameTable", "address", frame).as_i64().unwrap() > 0);
            assert_eq!(cell("frameTable", "inlineDepth", frame), u64::from(string("name") == Some("mix")));
            *samples.entry(cell("frameTable", "line", frame).as_u64().unwrap()).or_default() += 1;
        }
    }
    samples
}
