//! A function's source or its instructions, each line with its share.

pub(crate) mod assembly;
pub(crate) mod source;

use std::io::{self, Write};

use super::style::{Style, Tone};
use crate::summary::annotation::Cost;

/// Gives the text of source files.
pub(crate) trait Sources {
    /// The lines of the file that the debug information calls `path`, safe to print. `None` if it was not found.
    fn lines(&mut self, path: &str) -> Option<&[String]>;

    fn line(&mut self, path: &str, number: u32) -> Option<&str> {
        self.lines(path)?.get((number as usize).checked_sub(1)?).map(String::as_str)
    }
}

/// Writes rows that start with the two shares.
pub(crate) struct Rows<'a> {
    /// What is 100%.
    pub(crate) whole: Cost,
    pub(crate) counts: bool,
    /// Leave out nothing of a long function.
    pub(crate) all: bool,
    pub(crate) style: Style,
    pub(crate) out: &'a mut dyn Write,
}

impl Rows<'_> {
    fn headings(&mut self, rest: &str) -> io::Result<()> {
        let samples = if self.counts { "  Samples" } else { "" };
        writeln!(
            self.out,
            "\n{}",
            self.style.paint(Tone::Faint, format_args!("    Self{samples}   Total{samples}  {rest}"))
        )
    }

    /// Shares of nothing are left blank, so that the others stand out.
    fn row(&mut self, cost: Cost, rest: impl std::fmt::Display) -> io::Result<()> {
        let mut text = String::new();
        for (part, whole) in [(cost.own, self.whole.own), (cost.total, self.whole.total)] {
            text += &match (part.samples, self.counts) {
                (0, counts) => " ".repeat(if counts { 17 } else { 8 }),
                (_, false) => self.style.percent(part.percent_of(whole)).to_string(),
                (samples, true) => format!("{} {samples:8}", self.style.percent(part.percent_of(whole))),
            };
        }
        writeln!(self.out, "{}", format!("{text}  {rest}").trim_end())
    }

    fn note(&mut self, text: impl std::fmt::Display) -> io::Result<()> {
        self.row(Cost::default(), self.style.paint(Tone::Faint, text))
    }
}
