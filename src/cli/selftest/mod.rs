//! `fpwalk selftest`: walks stacks of known shape in this very process.

mod scenes;

use std::fmt::Write as _;
use std::io::Write;

use super::flags::{self, Arguments, Flag, Takes};
use super::{Error, Result};
use crate::Origin;
use crate::live::{self, Backtrace, NamedFrame, Passes};
use scenes::{Expected, INTERRUPTED, Scene};

#[derive(Default)]
pub(super) struct Args {
    verbose: bool,
}

impl Arguments for Args {
    const ABOUT: &str = "Prove that stack walking works on this machine";
    const EXAMPLES: &str = "\
fpwalk walks its own thread through nested functions, a libc callback and a signal handler. It needs /proc, and
no perf events. The exit status is 1 if a check fails.

Examples:
  fpwalk selftest
  qemu-riscv64-static target/cross/riscv64/fpwalk selftest";
    const FLAGS: &[Flag<Self>] = &[Flag {
        names: "-v --verbose",
        takes: Takes::Nothing,
        help: "Show the stacks of the checks that pass too",
        set: |args, _| flags::on(&mut args.verbose),
    }];
}

enum Outcome {
    Passed,
    Failed,
    /// This build has nothing to check, for the reason given.
    Skipped(&'static str),
}

struct Check {
    title: String,
    outcome: Outcome,
    /// Expected beside found.
    details: String,
}

/// Whether `found` starts with the expected frames.
fn starts_with(found: &[u64], expected: &[&Expected]) -> bool {
    match expected {
        [] => true,
        [Expected::Frame(_, range), rest @ ..] => {
            found.first().is_some_and(|address| range.contains(address)) && starts_with(&found[1..], rest)
        }
        [Expected::Unknown(_, most), rest @ ..] => (0..=found.len().min(*most)).any(|n| starts_with(&found[n..], rest)),
    }
}

fn compare(title: String, expected: &[&Expected], found: &[(u64, String)], ending: &str) -> Check {
    let addresses: Vec<_> = found.iter().map(|frame| frame.0).collect();
    let mut details = format!("     {:<50} found\n", "expected");
    for row in 0..expected.len().max(found.len()) {
        let left = expected.get(row).map_or(String::new(), |frame| match frame {
            Expected::Frame(name, range) => format!("{:#x}..{:#x} {name}", range.start, range.end),
            Expected::Unknown(name, most) => format!("{name}, at most {most}"),
        });
        let _ = writeln!(details, "     {left:<50} {}", found.get(row).map_or("", |frame| &frame.1));
    }
    let _ = writeln!(details, "     {:<50} {ending}", "");
    Check { title, outcome: if starts_with(&addresses, expected) { Outcome::Passed } else { Outcome::Failed }, details }
}

fn rows<'a>(frames: impl Iterator<Item = &'a NamedFrame>) -> Vec<(u64, String)> {
    frames.map(|named| (named.frame.address, named.to_string())).collect()
}

fn callee_order(title: String, scene: &Scene, backtrace: &Backtrace) -> Check {
    let expected: Vec<_> = scene.expected.iter().collect();
    compare(title, &expected, &rows(backtrace.frames().iter()), backtrace.stop().describe())
}

/// The frames outside the scene come first, and are passed over.
fn caller_order(title: String, scene: &Scene, backtrace: &Backtrace) -> Check {
    let outside = backtrace.frames().len().saturating_sub(scene.expected.len());
    let expected: Vec<_> = scene.expected.iter().rev().collect();
    compare(title, &expected, &rows(backtrace.callers_first().skip(outside)), "")
}

fn registers(scene: &Scene) -> Check {
    let get = |number| scene.snapshot.registers.get(number).unwrap_or(0);
    let (pc, sp) = live::target().map_or((0, 0), |target| (get(target.pc_register()), get(target.sp_register())));
    // This function and the scene's have the same caller.
    let here = (&raw const pc).addr() as u64;
    let on_stack = sp.abs_diff(here) < 64 * 1024 && scene.snapshot.stack().contains(sp);
    let found = if on_stack {
        vec![(pc & !live::target().map_or(0, |target| target.arch.mode_mask), format!("{pc:#x}"))]
    } else {
        Vec::new()
    };
    let ending = format!("sp {sp:#x}, for a stack near {here:#x} that /proc/self/maps must list");
    compare("registers and stack".into(), &[&scene.expected[0]], &found, &ending)
}

/// With symbols, each of the scene's functions must have its own name. Without, it must have none.
fn names(scene: &Scene, backtrace: &Backtrace) -> Check {
    let mut check = callee_order("names".into(), scene, backtrace);
    let name_of = |index: usize| backtrace.frames().get(index).and_then(|named| named.function.as_deref());
    let own = scene.expected.iter().enumerate().filter_map(|(index, expected)| match expected {
        Expected::Frame(name, _) if *name != "bsearch" => Some((*name, name_of(index))),
        _ => None,
    });
    if matches!(check.outcome, Outcome::Passed) {
        if own.clone().all(|(_, found)| found.is_none()) {
            check.outcome = Outcome::Skipped("this binary is stripped");
        } else if !own.clone().all(|(name, found)| found.is_some_and(|found| found.contains(name))) {
            check.outcome = Outcome::Failed;
        }
    }
    check
}

fn from_context(scene: &Scene) -> Check {
    let before_signal = |frame: &&Expected| !matches!(frame, Expected::Frame(INTERRUPTED, _));
    let expected: Vec<_> = scene.expected.iter().skip_while(before_signal).collect();
    let found: Vec<_> = scene.from_context.iter().map(|&address| (address, format!("{address:#x}"))).collect();
    compare("signal-safe walk from a ucontext_t".into(), &expected, &found, "")
}

fn walks(method: &str, passes: Passes, callback: &Scene, signal: &Scene) -> [Check; 3] {
    let (backtrace, under_signal) = (callback.snapshot.walk(passes), signal.snapshot.walk(passes));
    let mut checks = [
        callee_order(format!("{method}: through bsearch, callee order"), callback, &backtrace),
        caller_order(format!("{method}: through bsearch, caller order"), callback, &backtrace),
        callee_order(format!("{method}: through a signal handler"), signal, &under_signal),
    ];
    let mut in_scene = backtrace.frames().iter().take(callback.expected.len());
    if passes == Passes::Second && !in_scene.any(|named| matches!(named.frame.origin, Origin::Dwarf | Origin::Ehabi)) {
        let reason = if cfg!(feature = "dwarf") { "this binary has no tables" } else { "compiled out of this build" };
        let passed = checks.iter_mut().filter(|check| matches!(check.outcome, Outcome::Passed));
        passed.for_each(|check| check.outcome = Outcome::Skipped(reason));
    }
    checks
}

pub(super) fn run(args: Args) -> Result {
    let Some(target) = live::target() else {
        return Err(Error::failed(
            "the self-test needs Linux, on an architecture that is built in: run it on the board",
        ));
    };
    let (Some(callback), Some(signal)) = (scenes::through_callback(), scenes::through_signal()) else {
        return Err(Error::failed("libc did not call the self-test's comparator or its SIGUSR1 handler"));
    };
    let mut checks = vec![registers(&callback)];
    checks.extend(walks("frame records and code", Passes::First, &callback, &signal));
    checks.extend(walks("second pass", Passes::Second, &callback, &signal));
    checks.extend([from_context(&signal), names(&callback, &callback.snapshot.walk(Passes::Both))]);

    let mut out = super::stdout();
    for Check { title, outcome, details } in &checks {
        match outcome {
            Outcome::Passed => writeln!(out, "ok   {title}")?,
            Outcome::Failed => writeln!(out, "FAIL {title}")?,
            Outcome::Skipped(reason) => writeln!(out, "skip {title} ({reason})")?,
        }
        if args.verbose || matches!(outcome, Outcome::Failed) {
            write!(out, "{details}")?;
        }
    }
    out.flush()?;
    match checks.iter().filter(|check| matches!(check.outcome, Outcome::Failed)).count() {
        0 => Ok(()),
        _ if callback.snapshot.stack().bytes.is_empty() => {
            Err(Error::failed("/proc/self/maps does not list the stack: run `mount -t proc proc /proc`"))
        }
        failed => Err(Error::failed(format!("{failed} of {} checks failed on {}", checks.len(), target.name()))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wrong_lost_or_extra_frame_fails() {
        let frames = [Expected::Frame("a", 10..20), Expected::Unknown("libc", 2), Expected::Frame("b", 30..40)];
        let expected: Vec<_> = frames.iter().collect();
        for found in [&[10, 39][..], &[19, 1, 2, 30, 7]] {
            assert!(starts_with(found, &expected), "{found:?}");
        }
        for found in [&[][..], &[10], &[20, 30], &[30, 10], &[10, 1, 2, 3, 30], &[1, 10, 30]] {
            assert!(!starts_with(found, &expected), "{found:?}");
        }
    }
}
