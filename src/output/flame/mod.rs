//! Flame graphs: which boxes there are, how wide, and in what colour.

mod colours;
mod svg;

use std::io::{self, Write};

use crate::summary::Weight;
use crate::summary::compare::{Basis, Change, Profile};
use crate::summary::labels::{Label, Labels, Paths, Root};
use crate::summary::quality::share;
use crate::summary::tree::{NodeId, ROOT, Tree};
use crate::text::counted;
use colours::{GROWN, NEUTRAL, Palette, SHRUNK, colour_of_change};
use svg::{Bar, Colour, Graph};

/// In percent. At 1200 pixels this is an eighth of a pixel, which zooming can still bring into view.
pub(crate) const MIN_WIDTH: f64 = 0.01;

pub(crate) struct Options {
    pub(crate) title: Option<String>,
    pub(crate) root: Root,
    /// Merge stacks from the sampled function outwards, and hang them from the top.
    pub(crate) reverse: bool,
    /// Narrower frames are left out; in percent.
    pub(crate) min_width: f64,
}

impl Default for Options {
    fn default() -> Self {
        Options { title: None, root: Root::default(), reverse: false, min_width: MIN_WIDTH }
    }
}

pub(crate) fn write(profile: Profile, options: &Options, out: &mut dyn Write) -> io::Result<()> {
    let Profile { summary, event } = profile;
    let (mut labels, mut tree) = (Labels::default(), Tree::new());
    let paths = Paths::by_function(summary, options.root, &mut labels);
    let ends = tree.add(summary, event, &paths, options.reverse);
    let waiting_ends = ends.iter().zip(summary.stacks_of(event)).filter(|(_, stack)| stack.wait().is_some());
    let (totals, waiting) = (tree.totals(&ends), tree.totals(&waiting_ends.map(|(&end, _)| end).collect::<Vec<_>>()));
    let palette = Palette::of(profile);
    let width = |node: NodeId| totals[node].share_of(totals[ROOT]);
    let look = |node: NodeId, label: &Label| {
        let total = totals[node];
        let mut details = format!("{}, {:.2}%", counted(total.samples, "sample"), 100.0 * width(node));
        if waiting[ROOT] != Weight::default() {
            let time = summary.events[event].amount(total.period as f64);
            details += &format!(", {time}, {:.0}% of it waiting", waiting[node].percent_of(total));
        }
        (details, palette.colour(label, total, waiting[node]))
    };
    let graph = Graph {
        title: options.title.as_ref().unwrap_or(&summary.name),
        subtitle: &describe(profile),
        legend: &palette.legend(),
        hanging: options.reverse,
    };
    graph.write(&bars(&tree, &labels, options, width, look), out)
}

/// A bar's width is the sum of its two amounts, so that code which ran on one side only is still there to see.
pub(crate) fn write_difference(
    profiles: [Profile; 2],
    basis: Basis,
    options: &Options,
    out: &mut dyn Write,
) -> io::Result<()> {
    let (mut labels, mut tree) = (Labels::default(), Tree::new());
    let ends = profiles.map(|Profile { summary, event }| {
        let paths = Paths::by_name(summary, options.root, &mut labels).starting_at_main(summary);
        tree.add(summary, event, &paths, options.reverse)
    });
    let totals = ends.map(|ends| tree.totals(&ends));
    let overall = Change::overall(profiles, basis);
    let change = |node: NodeId| overall.of([totals[0][node], totals[1][node]]);
    let size = |node: NodeId| change(node).amounts().iter().sum::<f64>();
    let [a, b] = profiles;
    let look = |node: NodeId, _: &Label| {
        let change = change(node);
        let [before, after] = change.amounts().map(|amount| a.summary.events[a.event].amount(amount));
        let [samples_before, samples_after] = change.parts.map(|part| counted(part.samples, "sample"));
        let noise = if change.is_noise() { "; within noise" } else { "" };
        (format!("A: {before}, {samples_before}; B: {after}, {samples_after}{noise}"), colour_of_change(&change))
    };
    let title = format!("{} to {}", a.summary.name, b.summary.name);
    let legend = [("more in B", GROWN[1]), ("less in B", SHRUNK[1]), ("within noise", NEUTRAL)];
    let graph = Graph {
        title: options.title.as_ref().unwrap_or(&title),
        subtitle: &format!("A: {}. B: {}", describe(a), describe(b)),
        legend: &legend.map(|(meaning, colour)| (meaning.into(), colour)),
        hanging: options.reverse,
    };
    graph.write(&bars(&tree, &labels, options, |node| size(node) / size(ROOT), look), out)
}

fn describe(Profile { summary, event }: Profile) -> String {
    let event = &summary.events[event];
    let samples = event.total.samples;
    let mut text =
        format!("{} ({}), {} complete", counted(samples, "sample"), event.name, share(event.complete, samples));
    text.extend(summary.loss().map(|loss| format!("; {loss}")));
    text
}

/// Lays out the tree's nodes, with siblings in alphabetical order. `look` gives a node's details and colour.
fn bars<'a>(
    tree: &Tree,
    labels: &'a Labels,
    options: &Options,
    width: impl Fn(NodeId) -> f64,
    look: impl Fn(NodeId, &Label) -> (String, Colour),
) -> Vec<Bar<'a>> {
    let (details, colour) = look(ROOT, &Label::of_group(String::new()));
    let mut bars =
        vec![Bar { name: "all", short_name: "all", file: "", details, colour, depth: 0, start: 0.0, width: 1.0 }];
    let label = |node| labels.get(tree.label(node));
    // Where the next bar starts, at each depth down to the current one.
    let mut starts = vec![0.0];
    for line in tree.outline(|node| 100.0 * width(node) >= options.min_width, |a, b| label(a).cmp(label(b))) {
        let (label, start, width) = (label(line.node), starts[line.depth], width(line.node));
        starts.truncate(line.depth);
        starts.extend([start + width, start]);
        let (details, colour) = look(line.node, label);
        let Label { full_text: name, text: short_name, file, .. } = label;
        bars.push(Bar { name, short_name, file, details, colour, depth: line.depth + 1, start, width });
    }
    bars
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::summary::example::{summary, text};

    /// Each frame's tooltip, depth, start and width.
    fn boxes(svg: &str) -> Vec<String> {
        let between = |line: &str, from, to| line.split_once(from).unwrap().1.split_once(to).unwrap().0.to_string();
        let describe = |line| format!("{} {}", between(line, "<title>", "</title>"), between(line, "data-at=\"", "\""));
        svg.lines().filter(|line| line.starts_with("<g data-at")).map(describe).collect()
    }

    fn graph(options: &Options) -> Vec<String> {
        let summary = summary(&[("main b", 2), ("main a b", 1), ("... b", 1)]);
        boxes(&text(|out| write(Profile { summary: &summary, event: 0 }, options, out)))
    }

    #[test]
    fn children_lie_side_by_side_on_their_parent() {
        let expected = [
            "all (4 samples, 100.00%) 0 0 1",
            "[incomplete] (1 sample, 25.00%) 1 0 0.25",
            "b (1 sample, 25.00%) 2 0 0.25",
            "main (3 samples, 75.00%) 1 0.25 0.75",
            "a (1 sample, 25.00%) 2 0.25 0.25",
            "b (1 sample, 25.00%) 3 0.25 0.25",
            "b (2 samples, 50.00%) 2 0.5 0.5",
        ];
        assert_eq!(graph(&Options { root: Root::None, ..Options::default() }), expected);
    }

    #[test]
    fn reversed_graphs_merge_leaves_and_narrow_frames_are_left_out() {
        let options = Options { root: Root::None, reverse: true, min_width: 30.0, title: None };
        assert_eq!(graph(&options)[1..], ["b (4 samples, 100.00%) 1 0 1", "main (2 samples, 50.00%) 2 0 0.5"]);
    }

    #[test]
    fn waiting_is_tinted_and_lost_samples_are_told() {
        let mut summary = summary(&[("main run work", 5), ("main wait work / futex", 5)]);
        summary.lost = crate::summary::quality::Lost { records: 10, arrived: 10 };
        let svg = text(|out| write(Profile { summary: &summary, event: 0 }, &Options::default(), out));
        let bars: Vec<_> = svg.lines().filter(|line| line.contains("<title>work")).collect();
        let fill = |bar: &str| bar.split_once("fill=").unwrap().1[..9].to_string();
        assert!(bars[0].contains(" 0% of it waiting") && bars[1].contains("100% of it waiting"), "{bars:?}");
        assert_ne!(fill(bars[0]), fill(bars[1]));
        for text in
            ["<title>[waiting: futex]", "</tspan> waiting", "</tspan> app", "the kernel lost 10 samples (50.0%)"]
        {
            assert!(svg.contains(text), "{text}");
        }
    }

    #[test]
    fn start_up_code_makes_no_difference() {
        let sides = [summary(&[("_start libc+0x10 main a", 9)]), summary(&[("libc+0x20 main a", 9)])];
        let profiles = sides.each_ref().map(|summary| Profile { summary, event: 0 });
        let svg = text(|out| {
            write_difference(profiles, Basis::Amounts, &Options { root: Root::None, ..Options::default() }, out)
        });
        let boxes = boxes(&svg);
        assert!(boxes.len() == 3 && boxes[1].starts_with("main (") && boxes[2].contains("within noise"), "{boxes:?}");
    }

    #[test]
    fn a_difference_shows_code_that_is_gone() {
        let sides = [summary(&[("gone", 100), ("kept", 100)]), summary(&[("kept", 50)])];
        let profiles = sides.each_ref().map(|summary| Profile { summary, event: 0 });
        let svg = text(|out| {
            write_difference(profiles, Basis::Amounts, &Options { root: Root::None, ..Options::default() }, out)
        });
        assert_eq!(boxes(&svg)[1], "gone (A: 100 us, 100 samples; B: 0, 0 samples) 1 0 0.4");
        assert!(svg.lines().any(|line| line.contains("<title>gone") && line.contains(&SHRUNK[1].to_string())));
    }
}
