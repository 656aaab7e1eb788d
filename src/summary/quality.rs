//! How far a summary can be trusted, in a line or two. `doctor` gives the full account.

use std::collections::BTreeMap;
use std::fmt::{self, Display};

use super::{FunctionId, INCOMPLETE, MISSING, Stack, Summary, Weight};
use crate::Stop;
use crate::text::counted;

/// The C library starts a thread with this many frames of its own, whose names nobody misses.
const THREAD_START_FRAMES: usize = 2;
/// Beyond this share of bad stacks, in percent, every view warns.
const TOLERATED: u64 = 10;

/// Such as `98.2%`. Only none reads as 0, and only all as 100.
pub(crate) fn share(part: u64, whole: u64) -> String {
    let percent = 100.0 * part as f64 / whole.max(1) as f64;
    format!("{:.1}%", if part == 0 || part == whole { percent } else { percent.clamp(0.1, 99.9) })
}

/// What the kernel dropped because its buffer was full. Nearly all such records are samples.
#[derive(Clone, Copy, Default)]
pub(crate) struct Lost {
    pub(crate) records: u64,
    /// The samples that arrived, before any filter.
    pub(crate) arrived: u64,
}

impl Lost {
    pub(crate) fn share(self) -> String {
        share(self.records, self.records.saturating_add(self.arrived))
    }
}

impl Display for Lost {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "the kernel lost {} ({}) while recording", counted(self.records, "sample"), self.share())
    }
}

impl Summary {
    /// The samples whose stack has a gap.
    pub(crate) fn samples_with_gaps(&self) -> u64 {
        self.stacks.iter().filter(|stack| stack.frames().contains(&MISSING)).map(|stack| stack.weight.samples).sum()
    }

    /// What to tell the user of any view, if many stacks are bad.
    pub(crate) fn warning(&self) -> Option<String> {
        let (all, complete) = (self.samples(), self.complete_samples());
        let is_many = |bad: u64| bad * 100 > all * TOLERATED;
        if complete == 0 && all > 0 {
            return Some("no stack is complete, so all stand under [incomplete]".into());
        }
        if is_many(all - complete) {
            let share = share(complete, all);
            return Some(format!("only {share} of the stacks are complete, and the rest stand under [incomplete]"));
        }
        let gaps = self.samples_with_gaps();
        is_many(gaps).then(|| format!("{} of the stacks have lost callers, shown as [missing]", share(gaps, all)))
    }

    /// Such as `the kernel lost 40 samples (3.8%) while recording`.
    pub(crate) fn loss(&self) -> Option<String> {
        (self.lost.records > 0).then(|| self.lost.to_string())
    }

    /// The fault of the stacks that touches the most samples. `missing_files` are the paths that were not found.
    pub(crate) fn main_problem(&self, missing_files: &[String]) -> Option<String> {
        let gaps = self.samples_with_gaps();
        let gaps = (gaps, format!("the kernel's chain lost callers in {}", counted(gaps, "sample")));
        // Of equals the last wins, and a missing file is the likeliest cause of the others.
        let problems = [Some(gaps), self.commonest_stop(), self.commonest_missing_file(missing_files)];
        let worst = problems.into_iter().flatten().max_by_key(|&(samples, _)| samples);
        worst.filter(|&(samples, _)| samples > 0).map(|(_, text)| text)
    }

    /// Names the file that was found but leaves the most samples with an unnamed function.
    pub(crate) fn missing_names(&self, missing_files: &[String]) -> Option<String> {
        let is_unnamed = |&id: &FunctionId| {
            let (function, file) = (self.function(id), self.file_of(id));
            function.symbol.is_made_up && file.object.is_some() && !missing_files.contains(&file.path)
        };
        let is_unnamed: Vec<bool> = (0..self.functions.len() as FunctionId).map(|id| is_unnamed(&id)).collect();
        if !is_unnamed.contains(&true) {
            return None;
        }
        // For each file, its samples and the last stack that was counted there.
        let mut by_file = vec![(0, None); self.files.len()];
        for (index, stack) in self.stacks.iter().enumerate() {
            for &id in self.without_start_up(stack).iter().filter(|&&id| is_unnamed[id as usize]) {
                let (samples, last_counted) = &mut by_file[self.function(id).file];
                if last_counted.replace(index) != Some(index) {
                    *samples += stack.weight.samples;
                }
            }
        }
        let (file, &(samples, _)) = self.files.iter().zip(&by_file).max_by_key(|(_, count)| count.0)?;
        let share = share(samples, self.samples());
        (samples > 0)
            .then(|| format!("names are missing: {share} of the stacks have unnamed functions of {}", file.path))
    }

    /// The frames from `main` on, or those after a thread's start.
    fn without_start_up<'a>(&self, stack: &'a Stack) -> &'a [FunctionId] {
        let frames = stack.frames();
        let after_start = if frames[0] == INCOMPLETE { 0 } else { THREAD_START_FRAMES.min(frames.len() - 1) };
        &frames[frames.iter().position(|&id| self.function(id).name == "main").unwrap_or(after_start)..]
    }

    fn commonest_stop(&self) -> Option<(u64, String)> {
        let mut stops: BTreeMap<Stop, u64> = BTreeMap::new();
        for &(stop, _, samples) in &self.endings {
            *stops.entry(stop).or_default() += samples;
        }
        let (stop, samples) = stops.into_iter().max_by_key(|&(_, samples)| samples)?;
        let &(_, function, there) =
            self.endings.iter().filter(|ending| ending.0 == stop).max_by_key(|ending| ending.2)?;
        let ending = match &self.function(function).short_name {
            name if there == samples => format!(", in {name}"),
            name if 2 * there > samples => format!(", mostly in {name}"),
            _ => String::new(),
        };
        let verb = if samples == 1 { "ends" } else { "end" };
        Some((samples, format!("{} {verb} early{ending}: {}", counted(samples, "stack"), stop.describe())))
    }

    fn commonest_missing_file(&self, paths: &[String]) -> Option<(u64, String)> {
        let is_missing: Vec<bool> = self.files.iter().map(|file| paths.contains(&file.path)).collect();
        if !is_missing.contains(&true) {
            return None;
        }
        let classes: Vec<usize> = self.functions.iter().map(|function| function.file).collect();
        let rows = super::table::rows_by_class([self.stacks.iter().collect()], &classes);
        let missing = rows.iter().filter(|row| is_missing[classes[row.function as usize]]);
        let row = missing.max_by_key(|row| row.total.samples)?;
        let (Weight { samples, .. }, path) = (row.total, &self.file_of(row.function).path);
        Some((samples, format!("{path} was not found, which leaves frames of {} unnamed", counted(samples, "sample"))))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::summary::example::summary;

    #[test]
    fn rounding_hides_no_fault() {
        assert_eq!([0, 1, 9_999, 10_000].map(|part| share(part, 10_000)), ["0.0%", "0.1%", "99.9%", "100.0%"]);
    }

    #[test]
    fn many_bad_stacks_give_a_warning() {
        assert_eq!(summary(&[("main", 9), ("... a", 1)]).warning(), None);
        assert!(summary(&[("main", 8), ("... a", 2)]).warning().unwrap().starts_with("only 80.0% of the stacks"));
        assert!(summary(&[("main", 8), ("main [missing] a", 2)]).warning().unwrap().starts_with("20.0% of the stacks"));
    }

    #[test]
    fn names_are_missing_unless_only_the_start_up_code_lacks_them() {
        assert_eq!(
            summary(&[("_start app+0x10 app+0x20 main a", 9), ("app+0x30 app+0x40 work", 1)]).missing_names(&[]),
            None
        );
        let summary = summary(&[("main app+0x10 app+0x20", 3), ("main", 1)]);
        let expected = "names are missing: 75.0% of the stacks have unnamed functions of /bin/app";
        assert_eq!(summary.missing_names(&[]).unwrap(), expected);
        assert_eq!(summary.missing_names(&["/bin/app".into()]), None, "that is another problem");
    }

    #[test]
    fn the_main_problem_is_the_one_with_the_most_samples() {
        assert_eq!(summary(&[("main", 9)]).main_problem(&[]), None);
        let summary = summary(&[("main sys_read", 5), ("... a b", 3), ("... c", 1)]);
        let early = "4 stacks end early, mostly in a: the kernel's chain ends short of the root";
        assert_eq!(summary.main_problem(&[]).unwrap(), early);
        let unnamed = "[kernel.kallsyms] was not found, which leaves frames of 5 samples unnamed";
        assert_eq!(summary.main_problem(&["[kernel.kallsyms]".into()]).unwrap(), unnamed);
    }
}
