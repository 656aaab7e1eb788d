//! A function with its callers above it and its callees below.

use std::io::{self, Write};

use super::report::heaviest_first;
use super::style::{Style, Tone};
use crate::summary::Weight;
use crate::summary::labels::{LabelId, Labels};
use crate::summary::neighbours::{Neighbours, Side};

pub(crate) struct View<'a> {
    pub(crate) labels: &'a Labels,
    /// The weight of the whole profile.
    pub(crate) whole: Weight,
    /// Of the function's own total.
    pub(crate) percent_limit: f64,
    pub(crate) style: Style,
}

impl View<'_> {
    pub(crate) fn write(&self, found: &Neighbours, out: &mut dyn Write) -> io::Result<()> {
        let total = found.total();
        let lines = |side: &Side| {
            let keep = |weight: Weight| weight.percent_of(total) >= self.percent_limit;
            heaviest_first(&side.tree, self.labels, &side.weights, keep)
        };
        let row = |out: &mut dyn Write, weight: Weight, depth: usize, name: String| {
            let [overall, share] = [self.whole, total].map(|whole| self.style.percent(weight.percent_of(whole)));
            writeln!(out, "{overall} {:8} {share}  {:indent$}{name}", weight.samples, "", indent = 2 * depth)
        };
        writeln!(out, "\n{}", self.style.paint(Tone::Faint, "   Total  Samples    Share"))?;
        // Upside down, so that every caller stands above what it calls and the heaviest is nearest.
        writeln!(out, "{}", self.style.paint(Tone::Heading, "Callers"))?;
        for line in lines(&found.callers).iter().rev() {
            row(out, found.callers.weights[line.node], line.depth + 1, self.name(line.label))?;
        }
        writeln!(out, "{}", self.style.paint(Tone::Heading, "Function"))?;
        row(out, total, 0, self.name(found.function))?;
        writeln!(out, "{}", self.style.paint(Tone::Heading, "Callees"))?;
        if found.own.samples > 0 {
            row(out, found.own, 1, self.style.paint(Tone::Faint, "[self]").to_string())?;
        }
        for line in lines(&found.callees) {
            row(out, found.callees.weights[line.node], line.depth + 1, self.name(line.label))?;
        }
        Ok(())
    }

    fn name(&self, label: LabelId) -> String {
        let label = self.labels.get(label);
        let name = self.style.paint(Tone::of_code(label.kind), &label.text);
        match label.file.as_str() {
            "" => name.to_string(),
            file => format!("{name}  {}", self.style.paint(Tone::Faint, format_args!("({file})"))),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::summary::example::{summary, text};
    use crate::summary::labels::{Paths, Root};

    #[test]
    fn every_call_appears_and_recursion_counts_once() {
        let summary = summary(&[("main x f f f g", 4), ("main y f", 3), ("... f g", 1), ("main", 2)]);
        let mut labels = Labels::default();
        let paths = Paths::by_function(&summary, Root::None, &mut labels);
        let f = labels.all().iter().position(|label| label.text == "f").unwrap() as LabelId;
        let view =
            View { labels: &labels, whole: summary.events[0].total, percent_limit: 0.0, style: Style::default() };
        let expected = "
   Total  Samples    Share
Callers
  10.00%        1   12.50%    [incomplete]
  30.00%        3   37.50%    y  (app)
  40.00%        4   50.00%    x  (app)
  40.00%        4   50.00%    f  (app)
Function
  80.00%        8  100.00%  f  (app)
Callees
  30.00%        3   37.50%    [self]
  50.00%        5   62.50%    g  (app)
  40.00%        4   50.00%    f  (app)
";
        assert_eq!(text(|out| view.write(&Neighbours::of(&summary, 0, &paths, f, 1), out)), expected);

        let deeper = text(|out| view.write(&Neighbours::of(&summary, 0, &paths, f, 2), out));
        assert!(deeper.contains("37.50%      main  (app)\n  30.00%        3   37.50%    y  (app)\n"), "{deeper}");
    }
}
