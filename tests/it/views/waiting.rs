//! Every reader on a real recording of running and waiting threads.

use super::{Folder, parse};

#[test]
fn every_reader_weighs_by_time_and_can_show_either_part() {
    let folder = Folder::new();
    folder.build_server("server", "");
    folder.sh("fpwalk record -q --wall -- ./server slow");
    let folded = |flags: &str| parse::folded(&folder.stdout(&format!("folded --root none --weight period {flags}")));
    let (all, running, waiting) = (folded(""), folded("--running"), folded("--waiting"));
    let waits = |stack: &[String]| stack.last().unwrap().starts_with("[waiting");
    assert!(waiting.keys().all(|stack| waits(stack)) && !running.keys().any(|stack| waits(stack)));
    assert_eq!(all, running.clone().into_iter().chain(waiting.clone()).collect());
    // It sleeps for 0.6 s. The margin is for a loaded machine.
    let in_backend = parse::functions(&waiting)["ask_backend"][0];
    assert!((300_000_000..900_000_000).contains(&in_backend), "{in_backend} ns");

    let report = folder.run("report").lines();
    let share = 100.0 * parse::weight(&all, waits) as f64 / parse::weight(&all, |_| true) as f64;
    assert!(report[2].starts_with("Time ") && report[2].contains(&format!(" {share:.1}% waiting (")), "{report:?}");
    assert!(!report.concat().contains("CPU time"), "{report:?}");
    assert!(folder.stdout("report -q -s state").contains("waiting: clock_nanosleep"));

    let script = folder.stdout("script -G -F trace");
    assert!(script.lines().all(|line| line == "running" || line.starts_with("waiting")), "{script}");
    assert_eq!(parse::speedscope(&folder.stdout("export --format speedscope -o -"), ""), all);
    let firefox = parse::firefox(&folder.stdout("export --format firefox --no-inline -o -"), "");
    assert!(firefox.keys().eq(all.keys()), "{firefox:?}");
    assert!(folder.stdout("flame").contains("100% of it waiting"));
    assert!(folder.stdout("callers clock_nanosleep").contains("[waiting: clock_nanosleep]"));
    assert!(folder.stdout("top -i perf.data").contains("% waiting"));
}
