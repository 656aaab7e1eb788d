//! Runs `fpwalk script` on a trace, and compares each stack with the true one.

use std::collections::{HashMap, HashSet};
use std::fmt::Write;
use std::fs;
use std::ops::AddAssign;
use std::path::Path;
use std::process::Command;

use crate::inferred::{History, leading_address};
use crate::machine::Machine;
use crate::verdict::{Verdict, verdict};
use crate::{Result, chained, run};

/// How much fpwalk is given to work with.
#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum View {
    /// Symbols and unwind tables
    Tables,
    /// Symbols, and --no-dwarf
    NoTables,
    /// A stripped program, and --no-dwarf
    Stripped,
    /// The kernel's chain, and no stack bytes
    Chain,
    /// The kernel's chain, the registers and a few stack bytes
    Spliced,
}

impl View {
    pub fn title(self) -> &'static str {
        match self {
            View::Tables => "tables",
            View::NoTables => "no tables",
            View::Stripped => "stripped, no tables",
            View::Chain => "chain",
            View::Spliced => "spliced",
        }
    }

    /// `None` for the views that have no chain.
    pub fn bytes_beside_chain(self) -> Option<usize> {
        match self {
            View::Chain => Some(0),
            View::Spliced => Some(chained::SPLICED_BYTES),
            _ => None,
        }
    }
}

#[derive(Clone, Copy, Default)]
pub struct Score {
    pub exact: usize,
    pub short: usize,
    pub wrong: usize,
}

impl Score {
    pub fn total(&self) -> usize {
        self.exact + self.short + self.wrong
    }

    /// Rounded down, so that only a perfect score reads 100.
    pub fn percent_exact(&self) -> f64 {
        (self.exact * 10_000 / self.total().max(1)) as f64 / 100.0
    }
}

impl AddAssign for Score {
    fn add_assign(&mut self, other: Score) {
        self.exact += other.exact;
        self.short += other.short;
        self.wrong += other.wrong;
    }
}

/// Returns the score, and a report on up to `show` failing instructions, the false ones first.
pub fn judge(fpwalk: &Path, machine: &Machine, folder: &Path, view: View, show: usize) -> Result<(Score, String)> {
    let (mut input, scratch) = (folder.join("perf.data"), tempfile::tempdir()?);
    if let Some(stack_bytes) = view.bytes_beside_chain() {
        let derived = chained::derive(machine, &fs::read(input)?, stack_bytes);
        input = scratch.path().join("perf.data");
        fs::write(&input, derived)?;
    }
    let mut command = Command::new(fpwalk);
    command.args(["script", "--explain", "-i"]).arg(input);
    command.arg("--symfs").arg(folder.join(if view == View::Stripped { "stripped" } else { "symbols" }));
    if machine.hosted {
        command.args(["--symfs", &machine.sysroot()]);
    }
    command.args(matches!(view, View::NoTables | View::Stripped).then_some("--no-dwarf"));
    let output = run(&mut command, "fpwalk")?;
    let samples: Vec<_> = output.split_terminator("\n\n").collect();
    let (truths, names) = (fs::read_to_string(folder.join("truth"))?, fs::read_to_string(folder.join("names"))?);
    if samples.len() != truths.lines().count() {
        return Err(format!("fpwalk printed {} samples of {}", samples.len(), truths.lines().count()).into());
    }

    let history = view.bytes_beside_chain().map(|_| History::new(&truths, &names));
    let mut score = Score::default();
    let mut failures = Vec::new();
    for (sample, line) in samples.into_iter().zip(truths.lines()) {
        let (needed, stack) = line.split_once(' ').ok_or("a line of truth has no stack")?;
        let truth: Vec<_> = stack.split(' ').filter_map(leading_address).collect();
        let frames = sample.lines().filter(|line| line.starts_with('\t'));
        let frames = frames.filter_map(|line| Some((leading_address(line)?, line.contains("inferred"))));
        let (mut found, is_inferred): (Vec<_>, Vec<_>) =
            frames.map(|(address, is_inferred)| (address & !machine.family.mode_bit, is_inferred)).unzip();
        if let Some(history) = &history {
            history.settle(&mut found, &is_inferred, &truth);
        }
        let verdict = verdict(&found, &truth, needed.parse()?);
        match verdict {
            Verdict::Exact => score.exact += 1,
            Verdict::Short => score.short += 1,
            Verdict::False => score.wrong += 1,
        }
        if verdict != Verdict::Exact {
            let agreed = found.iter().zip(&truth).take_while(|(found, truth)| found == truth).count();
            failures.push(Failure { verdict, last_true: truth[agreed.saturating_sub(1)], truth, sample });
        }
    }
    Ok((score, report(failures, &names, show)?))
}

struct Failure<'a> {
    verdict: Verdict,
    /// The frame whose caller fpwalk got wrong.
    last_true: u64,
    truth: Vec<u64>,
    sample: &'a str,
}

/// One example for each function in which walks go wrong, with a count of the instructions.
fn report(mut failures: Vec<Failure>, names: &str, show: usize) -> Result<String> {
    let names: HashMap<_, _> =
        names.lines().filter_map(|line| Some((leading_address(line)?, line.split_once(' ')?.1))).collect();
    let group = |failure: &Failure| {
        let name = names[&failure.last_true];
        // Code without a name is grouped by the 256 bytes that it lies in.
        (
            failure.verdict == Verdict::Short,
            name.split_once('+').map_or(&name[..name.len().saturating_sub(3)], |parts| parts.0),
        )
    };
    failures.sort_by_key(group);
    let mut text = String::new();
    for alike in failures.chunk_by(|a, b| group(a) == group(b)).take(show) {
        let Failure { verdict, last_true, truth, sample } = &alike[0];
        let addresses: HashSet<_> = alike.iter().map(|failure| failure.last_true).collect();
        writeln!(
            text,
            "{verdict:?}: {} samples at {} addresses, such as {}",
            alike.len(),
            addresses.len(),
            names[last_true]
        )?;
        writeln!(text, "  expected")?;
        for address in truth {
            writeln!(text, "\t{address:16x} {}", names[address])?;
        }
        writeln!(text, "  found in {sample}\n")?;
    }
    Ok(text)
}
