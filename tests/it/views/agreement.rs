//! Every view counts what `script` prints.

use std::collections::BTreeMap;
use std::fs;

use super::parse::{self, Stacks};
use super::{DEMO, Folder};

/// Checks one event of a recording, and returns its stacks by samples.
pub fn check(folder: &Folder, input: &str) -> Stacks {
    let [samples, periods] = parse::script(&folder.stdout(&format!("script --explain {input}")));
    let view = |arguments: &str| folder.stdout(&format!("{arguments} {input}"));

    let folded = |weight| parse::folded(&view(&format!("folded --root none --weight {weight}")));
    let without_semicolons = |stacks: &Stacks| -> Stacks {
        stacks
            .iter()
            .map(|(stack, &weight)| (stack.iter().map(|name| name.replace(';', ":")).collect(), weight))
            .collect()
    };
    assert_eq!([folded("samples"), folded("period")], [&samples, &periods].map(without_semicolons));

    assert_eq!(parse::flame(&view("flame --root none")), samples);
    let reversed: Stacks =
        samples.iter().map(|(stack, &count)| (stack.iter().rev().cloned().collect(), count)).collect();
    assert_eq!(parse::flame(&view("flame --root none --reverse")), reversed);

    assert_eq!(parse::speedscope(&view("export --format speedscope -o -"), ""), periods);
    let firefox = parse::firefox(&view("export --format firefox -o -"), "");
    assert!(firefox == samples || firefox == periods, "{firefox:?}");
    view("export -o out.pb.gz");
    let pprof = fs::read(folder.join("out.pb.gz")).unwrap();
    assert_eq!((parse::pprof(&pprof, 0), parse::pprof(&pprof, 1)), (samples.clone(), periods.clone()));

    let whole = parse::weight(&periods, |_| true) as f64;
    let by_period = parse::functions(&periods);
    let row = |(name, counts): (String, [u64; 2])| {
        let [total, own] = by_period[&name].map(|period| 100.0 * period as f64 / whole);
        format!("{total:7.2}% {:8}{own:7.2}% {:8}  {name}", counts[0], counts[1])
    };
    let mut expected: Vec<_> = parse::functions(&samples).into_iter().map(row).collect();
    let mut rows: Vec<_> = view("report -q -n --sort symbol").lines().skip(2).map(String::from).collect();
    expected.sort();
    rows.sort();
    assert_eq!(rows, expected);
    samples
}

fn check_callers(folder: &Folder, input: &str, samples: &Stacks) {
    for (function, [total, own]) in parse::functions(samples) {
        let mut expected = BTreeMap::from([(("Function", function.clone()), total)]);
        expected.extend((own > 0).then_some((("Callees", "[self]".into()), own)));
        for other in samples.keys().flatten() {
            for (section, call) in [("Callers", [other, &function]), ("Callees", [&function, other])] {
                let count = parse::weight(samples, |stack| stack.windows(2).any(|pair| pair.iter().eq(call)));
                expected.extend((count > 0).then(|| ((section, other.clone()), count)));
            }
        }

        let text = folder.stdout(&format!("callers {function} {input}"));
        let (mut section, mut found) = ("", BTreeMap::new());
        for line in text.lines().skip_while(|&line| line != "Callers") {
            match line.split_whitespace().collect::<Vec<_>>()[..] {
                [_, count, _, name, ..] => _ = found.insert((section, name.to_string()), count.parse().unwrap()),
                _ => section = line,
            }
        }
        assert_eq!(found, expected, "{text}");
    }
}

#[test]
fn the_demo() {
    let folder = Folder::new();
    let samples = check(&folder, DEMO);
    assert!(samples.len() > 15);
    check_callers(&folder, DEMO, &samples);
}

#[test]
fn the_demo_without_its_files() {
    let samples = check(&Folder::new(), "demo/perf.data");
    assert!(samples.keys().flatten().any(|name| name == "[gateway]"), "{samples:?}");
}

#[test]
fn filtered_samples() {
    let folder = Folder::new();
    let samples = check(&folder, &format!("{DEMO} --dsos [kernel.kallsyms] --time 0%-50%"));
    let header = format!("Samples {} of ", parse::weight(&samples, |_| true));
    let report = folder.run(&format!("report {DEMO} --dsos [kernel.kallsyms] --time 0%-50%")).lines();
    assert!(report[1].starts_with(&header), "{report:?}");
}

#[test]
fn recursion_and_periods_that_vary() {
    let folder = Folder::with_mixed();
    let input = "mixed.data --event cpu-clock";
    check_callers(&folder, input, &check(&folder, input));
}

#[test]
fn exports_keep_events_apart() {
    let folder = Folder::with_mixed();
    let script = |event| parse::script(&folder.stdout(&format!("script --explain mixed.data --event {event}")));
    let export = |name| {
        folder.stdout(&format!("export mixed.data -o {name}"));
        fs::read(folder.join(name)).unwrap()
    };
    let json = |name| String::from_utf8(parse::gunzip(&export(name))).unwrap();
    for (index, event) in ["cpu-clock", "page-faults"].into_iter().enumerate() {
        let [samples, periods] = script(event);
        assert_eq!(parse::speedscope(&json("a.speedscope.json.gz"), event), periods);
        assert_eq!(parse::firefox(&json("a.json.gz"), event), periods);
        assert_eq!([0, 1].map(|value| parse::pprof(&export("a.pprof"), 2 * index + value)), [samples, periods]);
    }
}

#[test]
fn recordings_merge_into_one_pprof() {
    let folder = Folder::with_mixed();
    let options = "--symfs demo/sysroot --event cpu-clock";
    folder.stdout(&format!("export demo/perf.data mixed.data -i demo/perf.data {options} -o fleet.pb.gz"));
    let script = |file| folder.stdout(&format!("script --explain {file} {options}"));
    let expected = parse::script(&["demo/perf.data", "mixed.data", "demo/perf.data"].map(script).concat());
    let fleet = fs::read(folder.join("fleet.pb.gz")).unwrap();
    assert_eq!([0, 1].map(|value| parse::pprof(&fleet, value)), expected);
}
