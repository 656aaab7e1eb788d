//! A function's source, with inlined code below the line that calls it.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::ops::RangeInclusive;

use super::{Rows, Sources};
use crate::output::style::Tone;
use crate::summary::Summary;
use crate::summary::annotation::{Cost, LineCost};
use crate::summary::shorten::start_of_own_name;

/// Of a function with more lines, only those around the sampled ones are shown.
const LONG_FUNCTION: u32 = 100;
const CONTEXT_LINES: u32 = 3;
/// The line table starts at the first statement. The function's name is at most this far above.
const DECLARATION_LINES: usize = 40;
/// Inlined lines with a smaller percentage are left out. Their caller's line still counts them.
const SMALLEST_INLINED: f64 = 0.5;

/// The lines that a function's code comes from, sampled or not.
pub(crate) struct Extent {
    pub(crate) name: String,
    pub(crate) path: String,
    pub(crate) lines: RangeInclusive<u32>,
}

pub(crate) struct View<'a> {
    pub(crate) summary: &'a Summary,
    pub(crate) rows: Rows<'a>,
    pub(crate) sources: &'a mut dyn Sources,
}

impl View<'_> {
    pub(crate) fn write(&mut self, lines: &[LineCost], extent: Option<&Extent>) -> io::Result<()> {
        let file_of = |entry: &LineCost| entry.line.source.map(|source| source.file);
        // Code without a line sorts first, and is shown last.
        for in_file in lines.chunk_by(|a, b| file_of(a) == file_of(b)).rev() {
            match file_of(&in_file[0]) {
                Some(file) => self.file(&self.summary.source_files[file].path, in_file, extent)?,
                None => self
                    .rows
                    .row(in_file[0].cost, self.rows.style.paint(Tone::Faint, "       (code without a line)"))?,
            }
        }
        Ok(())
    }

    fn file(&mut self, path: &str, sampled: &[LineCost], extent: Option<&Extent>) -> io::Result<()> {
        let sampled: BTreeMap<u32, &LineCost> =
            sampled.iter().filter_map(|entry| Some((entry.line.source?.number, entry))).collect();
        let mut shown: BTreeSet<u32> = sampled.keys().copied().collect();
        if let Some(text) = self.sources.lines(path) {
            let extent = extent.filter(|extent| extent.path == path).map(|extent| with_declaration(extent, text));
            shown.extend(lines_to_show(&shown, extent, text.len() as u32, self.rows.all));
        }
        self.rows.headings(&format!(" Line  {path}"))?;
        let mut previous = None;
        for number in shown {
            if previous.replace(number).is_some_and(|previous| previous + 1 < number) {
                self.rows.note("  ...")?;
            }
            let (entry, text) = (sampled.get(&number), self.sources.line(path, number).unwrap_or_default());
            let indent = " ".repeat(text.len() - text.trim_start().len());
            self.rows.row(entry.map_or(Cost::default(), |entry| entry.cost), format_args!("{number:5}  {text}"))?;
            self.inlined(entry.map_or(&[], |entry| &entry.inlined), &format!("{indent}  | "))?;
        }
        Ok(())
    }

    fn inlined(&mut self, lines: &[LineCost], margin: &str) -> io::Result<()> {
        let (summary, whole, all) = (self.summary, self.rows.whole, self.rows.all);
        let is_shown = |entry: &&LineCost| {
            all || entry.cost.total.percent_of(whole.total).max(entry.cost.own.percent_of(whole.own))
                >= SMALLEST_INLINED
        };
        let mut previous = None;
        for entry in lines.iter().filter(is_shown) {
            let file = entry.line.source.map(|source| source.file);
            if previous.replace((entry.line.function, file)) != Some((entry.line.function, file)) {
                let name = &summary.function(entry.line.function).short_name;
                let from =
                    file.map(|file| format!(" from {}", summary.source_files[file].short_name)).unwrap_or_default();
                self.rows.note(format_args!("       {margin}{name}, inlined{from}"))?;
            }
            let (number, text) = match entry.line.source {
                Some(source) => {
                    let text = self.sources.line(&summary.source_files[source.file].path, source.number);
                    (source.number.to_string(), text.unwrap_or_default().trim_start())
                }
                None => (String::new(), "(code without a line)"),
            };
            let faint_margin = self.rows.style.paint(Tone::Faint, margin);
            self.rows.row(entry.cost, format_args!("{number:>5}  {faint_margin}{text}"))?;
            self.inlined(&entry.inlined, &format!("{margin}| "))?;
        }
        Ok(())
    }
}

/// Starts the lines of a body at the nearest line above that has the function's name.
fn with_declaration(Extent { name, lines, .. }: &Extent, text: &[String]) -> RangeInclusive<u32> {
    let is_in_word = |letter: char| letter.is_alphanumeric() || letter == '_';
    let own_name = name[start_of_own_name(name)..].split(|letter| !is_in_word(letter)).find(|word| !word.is_empty());
    let has_name = |&number: &u32| {
        let line = text.get(number as usize - 1).map_or("", String::as_str);
        line.split(|letter| !is_in_word(letter)).any(|word| Some(word) == own_name)
    };
    let declaration = (1..=*lines.start()).rev().take(DECLARATION_LINES).find(has_name);
    declaration.unwrap_or(*lines.start())..=*lines.end()
}

fn lines_to_show(sampled: &BTreeSet<u32>, extent: Option<RangeInclusive<u32>>, length: u32, all: bool) -> Vec<u32> {
    let (first, last) = extent.as_ref().map_or((1, length), |lines| (*lines.start(), length.min(*lines.end())));
    if extent.is_some() && (all || last.saturating_sub(first) < LONG_FUNCTION) {
        return (first..=last).collect();
    }
    let around = |&number: &u32| {
        number.saturating_sub(CONTEXT_LINES).max(first)..=number.saturating_add(CONTEXT_LINES).min(last)
    };
    sampled.iter().flat_map(around).chain(extent.map(|_| first)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_short_function_is_shown_whole_and_a_long_one_around_its_samples() {
        let sampled = BTreeSet::from([12]);
        assert_eq!(lines_to_show(&sampled, Some(10..=20), 500, false), Vec::from_iter(10..=20));
        assert_eq!(lines_to_show(&sampled, Some(2..=400), 500, false), [9, 10, 11, 12, 13, 14, 15, 2]);
        assert_eq!(lines_to_show(&sampled, None, 13, false), [9, 10, 11, 12, 13]);
    }

    #[test]
    fn the_declaration_above_the_body_belongs_to_the_function() {
        let text = ["int run;", "int Job::run(int a)", "{", "int rerun;", "a++;", "}"].map(String::from);
        assert_eq!(
            with_declaration(&Extent { name: "Job::run".into(), path: String::new(), lines: 5..=6 }, &text),
            2..=6
        );
    }
}
