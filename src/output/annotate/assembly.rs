//! A function's instructions, with the source lines between them and a bracket around each hot loop.

use std::io;
use std::ops::RangeInclusive;

use super::{Rows, Sources};
use crate::output::style::Tone;
use crate::summary::annotation::Cost;

/// Of a function with more instructions, only its hot loops and those around the sampled ones are shown.
const LONG_FUNCTION: usize = 300;
const CONTEXT_INSTRUCTIONS: usize = 4;
/// A loop is hot from this share of the function's total.
const HOT: f64 = 0.1;
/// An inner loop is marked instead of its outer one if it has this part of the outer one's weight.
const MOST_OF_OUTER: f64 = 0.7;

pub(crate) struct Instruction {
    pub(crate) address: u64,
    pub(crate) text: String,
    /// Where it jumps to, if the instruction itself says.
    pub(crate) target: Option<u64>,
    pub(crate) onward: Onward,
    pub(crate) cost: Cost,
    pub(crate) source: Option<Source>,
}

/// Where else than to its target an instruction may lead.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Onward {
    Next,
    Nowhere,
    Anywhere,
}

#[derive(PartialEq, Eq)]
pub(crate) struct Source {
    pub(crate) path: String,
    pub(crate) number: u32,
    /// The function that the line belongs to, if that was inlined.
    pub(crate) inlined: Option<String>,
}

/// The indexes of a loop's instructions, and its share of the function's total.
type Loop = (RangeInclusive<usize>, f64);

fn index_of(code: &[Instruction], address: u64) -> Option<usize> {
    code.binary_search_by_key(&address, |instruction| instruction.address).ok()
}

/// Compilers move rare blocks to a function's end, and those jump back without making a loop.
fn is_cycle(code: &[Instruction], range: &RangeInclusive<usize>) -> bool {
    let (mut pending, mut seen) = (vec![*range.start()], vec![false; code.len()]);
    while let Some(index) = pending.pop() {
        let Some(instruction) = code.get(index).filter(|_| !std::mem::replace(&mut seen[index], true)) else {
            continue;
        };
        if index == *range.end() || instruction.onward == Onward::Anywhere {
            return true;
        }
        pending.extend(instruction.target.and_then(|target| index_of(code, target)));
        pending.extend((instruction.onward == Onward::Next).then_some(index + 1));
    }
    false
}

/// The hottest loops that don't overlap, hottest first. A loop runs from the target of a backward jump to that jump.
fn hot_loops(code: &[Instruction], whole: Cost) -> Vec<Loop> {
    let mut share_before = vec![0.0];
    for (index, instruction) in code.iter().enumerate() {
        share_before.push(share_before[index] + instruction.cost.total.share_of(whole.total));
    }
    let loop_ending_at = |(last, jump): (usize, &Instruction)| {
        let first = index_of(&code[..=last], jump.target?)?;
        let is_recursive_call = first == 0 && jump.cost.total != jump.cost.own;
        (!is_recursive_call).then(|| (first..=last, (share_before[last + 1] - share_before[first]).min(1.0)))
    };
    let mut candidates: Vec<Loop> = code.iter().enumerate().filter_map(loop_ending_at).collect();
    candidates.retain(|(range, share)| *share >= HOT && is_cycle(code, range));
    let mut chosen = Vec::new();
    loop {
        let largest_share = candidates.iter().map(|&(_, share)| share).fold(0.0, f64::max);
        let nearly_as_hot = candidates.iter().filter(|&&(_, share)| share >= MOST_OF_OUTER * largest_share);
        let Some(tightest) = nearly_as_hot.min_by_key(|(range, _)| range.end() - range.start()).cloned() else {
            return chosen;
        };
        candidates.retain(|(range, _)| range.end() < tightest.0.start() || range.start() > tightest.0.end());
        chosen.push(tightest);
    }
}

fn bracket(loops: &[Loop], index: usize) -> &'static str {
    match loops.iter().find(|(range, _)| range.contains(&index)) {
        Some((range, _)) if index == *range.end() => "`--",
        Some((range, _)) if index == *range.start() => ",->",
        Some(_) => "|  ",
        None => "   ",
    }
}

pub(crate) fn write(code: &[Instruction], sources: &mut dyn Sources, rows: &mut Rows) -> io::Result<()> {
    let (loops, style) = (hot_loops(code, rows.whole), rows.style);
    for (range, share) in &loops {
        let (first, last) = (code[*range.start()].address, code[*range.end()].address);
        writeln!(
            rows.out,
            "{:10} {first:x} to {last:x}: {:.2}%",
            style.paint(Tone::Heading, "Hot loop"),
            100.0 * share
        )?;
    }
    let width = code.last().map_or(0, |last| format!("{:x}", last.address).len()).max("Address".len());
    rows.headings(&format!("{:>width$}      Instruction", "Address"))?;

    let shows_all = rows.all || code.len() <= LONG_FUNCTION;
    let is_shown = |index: usize| {
        let near = &code[index.saturating_sub(CONTEXT_INSTRUCTIONS)..code.len().min(index + CONTEXT_INSTRUCTIONS + 1)];
        let is_end_of_loop = loops.iter().any(|(range, _)| [range.start(), range.end()].contains(&&index));
        shows_all || is_end_of_loop || near.iter().any(|instruction| instruction.cost.total.samples > 0)
    };
    let (mut next_index, mut last_source) = (0, None);
    for (index, instruction) in code.iter().enumerate().filter(|&(index, _)| is_shown(index)) {
        let is_inside_loop = loops.iter().any(|(range, _)| range.contains(&index) && index != *range.start());
        let margin = format!("{:width$}  {}", "", if is_inside_loop { '|' } else { ' ' });
        if index > std::mem::replace(&mut next_index, index + 1) {
            rows.note(format_args!("{margin}     ..."))?;
        }
        if let Some(source) = instruction.source.as_ref().filter(|&source| last_source.replace(source) != Some(source))
        {
            rows.note(format_args!("{margin}   {}", describe(source, sources)))?;
        }
        let (address, bracket) = (instruction.address, style.paint(Tone::Warning, bracket(&loops, index)));
        rows.row(instruction.cost, format_args!("{address:width$x}  {bracket}   {}", instruction.text))?;
    }
    if next_index < code.len() { rows.note(format_args!("{:width$}        ...", "")) } else { Ok(()) }
}

/// Such as `hash.h:12 (mix, inlined): x ^= x >> 33;`.
fn describe(Source { path, number, inlined }: &Source, sources: &mut dyn Sources) -> String {
    let mut text = format!("{}:{number}", path.rsplit('/').next().unwrap_or(path));
    text.extend(inlined.as_ref().map(|name| format!(" ({name}, inlined)")));
    text.extend(sources.line(path, *number).map(|line| format!(": {}", line.trim_start())));
    text
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::summary::Weight;

    const RETURN: Option<u64> = Some(u64::MAX);

    /// Each instruction is its samples, and the index that it may jump to.
    fn loops(code: &[(u64, Option<u64>)]) -> Vec<RangeInclusive<usize>> {
        let mut whole = Cost::default();
        let instruction = |(address, &(samples, target))| {
            let mut cost = Cost::default();
            (cost.own, cost.total) = (Weight { period: samples, samples }, Weight { period: samples, samples });
            whole.add(cost);
            let onward = if target == RETURN { Onward::Nowhere } else { Onward::Next };
            Instruction { address, text: String::new(), target, onward, cost, source: None }
        };
        let code: Vec<_> = (0..).zip(code).map(instruction).collect();
        hot_loops(&code, whole).into_iter().map(|(range, _)| range).collect()
    }

    #[test]
    fn the_inner_loop_is_marked_if_it_has_most_of_the_weight() {
        assert_eq!(loops(&[(1, None), (5, None), (80, None), (9, Some(2)), (5, Some(1))]), [2..=3]);
        assert_eq!(loops(&[(1, None), (60, None), (20, None), (9, Some(2)), (10, Some(1))]), [1..=4]);
    }

    #[test]
    fn a_block_that_jumps_back_to_the_way_out_is_no_loop() {
        assert_eq!(loops(&[(1, Some(3)), (50, None), (9, RETURN), (9, None), (9, Some(1))]), []);
        assert_eq!(loops(&[(1, None), (50, Some(3)), (9, RETURN), (9, None), (9, Some(1))]), [1..=4]);
    }

    #[test]
    fn cold_loops_and_forward_jumps_are_not_marked() {
        assert_eq!(loops(&[(1, Some(3)), (1, Some(0)), (30, None), (9, Some(2)), (59, Some(4))]), [4..=4, 2..=3]);
    }
}
