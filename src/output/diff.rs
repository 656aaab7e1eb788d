//! The table of what changed between two recordings.

use std::io::{self, Write};

use super::style::{Style, Tone};
use crate::summary::compare::{self, Change, Difference, Profile};
use crate::summary::labels::{Labels, Paths, Root};

/// Lists the functions whose total reaches `percent_limit` on either side.
pub(crate) fn write(profiles: [Profile; 2], percent_limit: f64, style: Style, out: &mut dyn Write) -> io::Result<()> {
    let mut labels = Labels::default();
    let paths = profiles.map(|profile| Paths::by_name(profile.summary, Root::None, &mut labels));
    let mut differences = compare::differences(profiles, &paths, &labels);
    let all = differences.len();
    differences.retain(|row| row.total.percents().iter().any(|&percent| percent >= percent_limit));

    let digits = profiles.iter().map(|profile| profile.total().samples.to_string().len()).max().unwrap_or(0);
    let width = digits + 11;
    let headings = |kind| format!("{:>width$}{:>width$}   Change ", format!("{kind} A"), format!("{kind} B"));
    writeln!(out, "\n{}", style.paint(Tone::Faint, format!("{}{}  Function", headings("Self"), headings("Total"))))?;
    for &Difference { label, own, total } in &differences {
        write_change(&own, width, style, out)?;
        write_change(&total, width, style, out)?;
        let label = labels.get(label);
        writeln!(out, "  {}", style.paint(Tone::of_code(label.kind), &label.text))?;
    }

    let mut notes = "Changes are in percentage points, with samples in brackets. ~ marks sampling noise.".to_string();
    if all > differences.len() {
        let hidden = all - differences.len();
        notes += &format!("\n{hidden} more stay below {percent_limit}% on both sides: --percent-limit 0 lists all.");
    }
    writeln!(out, "\n{}", style.paint(Tone::Faint, notes))
}

fn write_change(change: &Change, width: usize, style: Style, out: &mut dyn Write) -> io::Result<()> {
    for (percent, part) in change.percents().into_iter().zip(change.parts) {
        write!(out, "{:>width$}", format!("{percent:.2}% ({})", part.samples))?;
    }
    let (tone, mark) = match change.points() {
        _ if change.is_noise() => (Tone::Faint, '~'),
        0.0.. => (Tone::Bad, ' '),
        _ => (Tone::Good, ' '),
    };
    write!(out, "{}", style.paint(tone, format_args!("{:+9.2}{mark}", change.points())))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::summary::example::{summary, text};

    #[test]
    fn real_changes_come_first_and_noise_is_marked() {
        let before = summary(&[("main old", 200), ("main same", 299), ("main tiny", 1)]);
        let after = summary(&[("main new", 370), ("main same", 530)]);
        let profiles = [&before, &after].map(|summary| Profile { summary, event: 0 });
        let expected = "
        Self A        Self B   Change        Total A       Total B   Change   Function
     0.00% (0)  41.11% (370)   +41.11      0.00% (0)  41.11% (370)   +41.11   new
  40.00% (200)     0.00% (0)   -40.00   40.00% (200)     0.00% (0)   -40.00   old
  59.80% (299)  58.89% (530)    -0.91~  59.80% (299)  58.89% (530)    -0.91~  same
     0.00% (0)     0.00% (0)    +0.00~ 100.00% (500) 100.00% (900)    +0.00~  main

Changes are in percentage points, with samples in brackets. ~ marks sampling noise.
1 more stay below 0.5% on both sides: --percent-limit 0 lists all.
";
        assert_eq!(text(|out| write(profiles, 0.5, Style::default(), out)), expected);
    }
}
