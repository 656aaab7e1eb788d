//! Several recordings, read as one.

use super::fixture::{Board, RISCV};
use crate::recording::{CALLCHAIN, Event, Recording, fpwalk};

#[test]
fn each_file_keeps_its_own_builds_and_tasks() {
    let board = Board::new(RISCV);
    for (version, name) in [("v1", "outer"), ("v2", "upgraded")] {
        let app = board.build(&format!("{version}/app"), &[&format!("-Dprivate_function={name}_work")]);
        board.record(&app, &[app.address(&format!("{name}_work"))]);
        board.copy("perf.data", &format!("{version}.data"));
    }
    let script = board.script(&["v1.data", "-i", "perf.data", "v2.data", "--symfs", "v1", "--symfs", "v2"]);
    assert_eq!(script.names, ["upgraded_work", "outer_work", "upgraded_work"]);

    Recording::with_process().sample(10, 1, &[0x1000]).save(board.path("a.data"));
    let mut later = Recording::new("riscv64", &[Event { fields: CALLCHAIN, ..Event::default() }]);
    later.sample(10, 2, &[0x1000]).sample(10, 3, &[0x1000]).save(board.path("b.data"));
    let run = |arguments| fpwalk(&board.path(""), arguments, &[]);
    let due = ["app", "1000 (/bin/app)", ":10", "1000 ([unknown])", ":10", "1000 ([unknown])"];
    assert_eq!(run("script a.data b.data -F comm,ip,dso").lines(), due);
    assert_eq!(run("script a.data b.data -G -F comm --time 50%-100%").lines(), [":10", ":10"]);
    let report = run("report a.data b.data").success().stdout;
    assert!(report.contains("a.data and 1 more file") && report.contains("3 samples"), "{report}");
}

#[test]
fn files_that_do_not_add_up_are_refused_before_any_output() {
    let board = Board::new(RISCV);
    let clock = Event { fields: CALLCHAIN, ..Event::default() };
    Recording::with_process().sample(10, 1, &[0x1000]).save(board.path("a.data"));
    Recording::new("riscv64", &[Event { config: 2, ..clock }]).save(board.path("faults.data"));
    Recording::new("aarch64", &[clock]).save(board.path("arm.data"));
    for (other, cause) in [
        ("faults.data", "it has page-faults, but a.data has cpu-clock"),
        ("arm.data", "but a.data is from riscv64"),
        ("./a.data", "it is named twice"),
        ("none.data", "none.data: no such file"),
    ] {
        assert_eq!(fpwalk(&board.path(""), &format!("script a.data {other}"), &[]).says(1, cause).stdout, "");
    }
}
