//! `fpwalk record --wall`

use super::*;

/// The nanoseconds of the samples in `script`'s text that hold all these words.
fn time_with(script: &str, words: &[&str]) -> f64 {
    let samples = script.split("\n\n").filter(|sample| words.iter().all(|word| sample.contains(word)));
    samples.filter_map(|sample| sample.split_whitespace().nth(1)?.parse::<f64>().ok()).sum()
}

fn script(file: &str, options: &[&str]) -> String {
    printed(fpwalk(&["script", "-i", file, "-F", "comm,period,ip,sym"]).args(options))
}

#[test]
fn a_waiting_service_gets_its_true_shares() {
    let program = Program::build("service", BARE);
    let file = program.file("perf.data");
    let truth = printed(&mut fpwalk(&["record", "--wall", "-o", &file, "--", &program.file("service"), "12"]));
    let all = script(&file, &[]);
    for (function, share) in truth.lines().map(|line| line.split_once(' ').unwrap()) {
        let found = 100.0 * time_with(&all, &[function]) / time_with(&all, &[" main\n"]);
        assert!((found - share.parse::<f64>().unwrap()).abs() < 5.0, "{function}: {found:.1}%, but truly {share}%");
    }
    assert_eq!(truth.lines().count(), 4);
    let (running, waiting) = (script(&file, &["--running"]), script(&file, &["--waiting"]));
    assert!(time_with(&running, &["compute"]) > 0.9 * time_with(&all, &["compute"]));
    assert!(time_with(&waiting, &["lock_table"]) > 0.9 * time_with(&all, &["lock_table"]));
}

#[test]
fn children_and_their_programs_are_followed() {
    let program = Program::build("service", BARE);
    let (file, shell) = (program.file("perf.data"), format!("{0} 3; {0} 3; exit 3", program.file("service")));
    let status = fpwalk(&["record", "--wall", "-o", &file, "--", "sh", "-c", &shell]).output().unwrap().status;
    assert_eq!(status.code(), Some(3));
    let script = script(&file, &[]);
    // Each child waits 0.6 s for the lock, so this takes both.
    assert!(time_with(&script, &["service", "lock_table", " main\n"]) > 0.7e9, "{script}");
    assert!(time_with(&script, &["backend"]) > 1.5e9, "{script}");
}

#[test]
fn a_thread_that_stays_asleep_is_stopped_at_most_once() {
    let program = Program::build("hang", BARE);
    let file = program.file("perf.data");
    for (scene, function, output) in [("epoll", "plain_event_loop", ""), ("epoll-array", "event_loop", "EINTR\n")] {
        let mut hung = Hung::asleep(&program, &[scene]);
        printed(&mut fpwalk(&["record", "--wall", "-F", "10", "-o", &file, "-p", &hung.pid, "--", "sleep", "3"]));
        assert_eq!(hung.end(), output);
        assert!(time_with(&script(&file, &["--waiting"]), &[function, " main\n"]) > 1.2e9);
    }
}

/// The program signals itself all the time, so many of the stops are those of a signal's delivery.
#[test]
fn no_signal_is_lost_or_added_even_if_the_recorder_is_killed() {
    let program = Program::build("hang", BARE);
    let mut hung = Hung::start(&program, &["signals"]);
    for round in 0..25 {
        let mut recorder = fpwalk(&["record", "--wall", "-F", "max", "-q", "-o", "-", "-p", &hung.pid]);
        let mut recorder = recorder.stdout(Stdio::piped()).spawn().unwrap();
        recorder.stdout.as_mut().unwrap().read_exact(&mut [0; 8]).unwrap();
        thread::sleep(Duration::from_millis(20 + round));
        recorder.kill().unwrap();
        recorder.wait().unwrap();
    }
    hung.signal("TERM");
    assert_eq!(hung.line(), "0");
}
