//! What changed between two recordings: the causes in words, and a table.

use std::io::{self, Write};

use super::report::Fact;
use super::style::{Style, Tone};
use crate::summary::Event;
use crate::summary::cause::Reason;
use crate::summary::compare::{Change, Comparison, Difference};

/// The header names this many causes at most, and none that is smaller than this part of the first.
const MOST_CAUSES: usize = 3;
const SMALLEST_CAUSE: f64 = 0.2;
const COLUMN: usize = 9;

pub(crate) struct View<'a> {
    pub(crate) comparison: &'a Comparison,
    /// It gives amounts their unit.
    pub(crate) event: &'a Event,
    pub(crate) style: Style,
}

fn tone(change: &Change) -> Tone {
    match change.growth() {
        _ if change.is_noise() => Tone::Faint,
        0.0.. => Tone::Bad,
        _ => Tone::Good,
    }
}

impl View<'_> {
    fn growth(&self, change: &Change) -> String {
        let sign = if change.growth().round() > 0.0 { "+" } else { "" };
        format!("{sign}{}", self.event.amount(change.growth().round()))
    }

    /// The header's line on the two wholes.
    pub(crate) fn overall(&self) -> Fact {
        let overall = &self.comparison.overall;
        let [before, after] = overall.amounts().map(|amount| self.event.amount(amount));
        let noise = if overall.is_noise() { ", within sampling noise" } else { "" };
        let text =
            format!("{before} to {after}: {} ({:+.1}%){noise}", self.growth(overall), overall.percent_of_baseline());
        Fact { topic: "Change", text, tone: if overall.is_noise() { Tone::Plain } else { tone(overall) } }
    }

    /// The header's lines on the causes.
    pub(crate) fn causes(&self) -> Vec<Fact> {
        let Some(first) = self.comparison.causes().next() else {
            return vec![Fact {
                topic: "Cause",
                text: "no function changed beyond sampling noise".into(),
                tone: Tone::Plain,
            }];
        };
        let is_large = |cause: &&Difference| cause.explained.growth() / first.explained.growth() >= SMALLEST_CAUSE;
        let fact = |cause: &Difference| Fact { topic: "Cause", text: self.describe(cause), tone: Tone::Plain };
        self.comparison.causes().take(MOST_CAUSES).filter(is_large).map(fact).collect()
    }

    fn describe(&self, cause: &Difference) -> String {
        let name = |label| self.comparison.labels.get(label).text.as_str();
        let has_grown = cause.explained.growth() > 0.0;
        let reason = match cause.reason.unwrap_or(Reason::OwnCode) {
            Reason::OwnCode => "in its own code".into(),
            Reason::NewOrGone { caller } => {
                let caller = caller.map(|caller| format!(", called from {}", name(caller))).unwrap_or_default();
                format!("only in {}{caller}", if has_grown { "B" } else { "A" })
            }
            Reason::Calls { callee } => {
                format!("in its calls of {}, whose other callers didn't change so", name(callee))
            }
            Reason::NewOrGoneCall { callee } if has_grown => format!("in a new call of {}", name(callee)),
            Reason::NewOrGoneCall { callee } => format!("as it no longer calls {}", name(callee)),
            Reason::AllOfIt if cause.is_general() => {
                "in most of the profile alike; if the runs differ in length or speed, compare them with --shares".into()
            }
            Reason::AllOfIt => "in all its parts alike".into(),
        };
        format!("{}: {}, {reason}", name(cause.label), self.growth(&cause.explained))
    }

    /// Lists the functions whose total reaches `percent_limit` of either side.
    pub(crate) fn write_table(&self, percent_limit: f64, out: &mut dyn Write) -> io::Result<()> {
        let (Comparison { overall, labels, differences }, style) = (self.comparison, self.style);
        let is_shown = |row: &&Difference| {
            (0..2).any(|side| row.total.parts[side].percent_of(overall.parts[side]) >= percent_limit)
        };
        let headings =
            |kind| format!(" {:>COLUMN$}{:>COLUMN$}{:>COLUMN$} ", format!("{kind} A"), format!("{kind} B"), "Change");
        let headings = format!("{:>COLUMN$} {}{}  Function", "Explains", headings("Self"), headings("Total"));
        writeln!(out, "\n{}", style.paint(Tone::Faint, headings))?;
        for row in differences.iter().filter(is_shown) {
            self.write_growth(&row.explained, out)?;
            for change in [&row.own, &row.total] {
                let [before, after] = change.amounts().map(|amount| self.event.amount(amount));
                write!(out, " {before:>COLUMN$}{after:>COLUMN$}")?;
                self.write_growth(change, out)?;
            }
            let label = labels.get(row.label);
            writeln!(out, "  {}", style.paint(Tone::of_code(label.kind), &label.text))?;
        }

        let mut notes =
            "Explains is the part of the change that is the function's doing. ~ marks sampling noise.".to_string();
        if let hidden @ 1.. = differences.iter().filter(|row| !is_shown(row)).count() {
            notes +=
                &format!("\n{hidden} more stay below {percent_limit}% on both sides: --percent-limit 0 lists all.");
        }
        writeln!(out, "\n{}", style.paint(Tone::Faint, notes))
    }

    fn write_growth(&self, change: &Change, out: &mut dyn Write) -> io::Result<()> {
        let mark = if change.is_noise() { '~' } else { ' ' };
        write!(out, "{}", self.style.paint(tone(change), format_args!("{:>COLUMN$}{mark}", self.growth(change))))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::summary::compare::{Basis, Profile};
    use crate::summary::example::{summary, text};

    #[test]
    fn the_cause_comes_first_and_noise_is_marked() {
        let before = summary(&[("main slow", 40), ("main same", 459), ("main tiny", 1)]);
        let after = summary(&[("main slow", 400), ("main same", 470)]);
        let comparison = Comparison::of([&before, &after].map(|summary| Profile { summary, event: 0 }), Basis::Amounts);
        let view = View { comparison: &comparison, event: &before.events[0], style: Style::default() };
        assert_eq!(view.overall().text, "500 us to 870 us: +370 us (+74.0%)");
        assert!(view.causes().iter().map(|fact| &fact.text).eq(["slow: +360 us, in its own code"]));
        let expected = "
 Explains     Self A   Self B   Change    Total A  Total B   Change   Function
  +360 us    40.0 us   400 us  +360 us    40.0 us   400 us  +360 us   slow
        0~         0        0        0~    500 us   870 us  +370 us   main
 +11.0 us~    459 us   470 us +11.0 us~    459 us   470 us +11.0 us~  same

Explains is the part of the change that is the function's doing. ~ marks sampling noise.
1 more stay below 0.5% on both sides: --percent-limit 0 lists all.
";
        assert_eq!(text(|out| view.write_table(0.5, out)), expected);
    }
}
