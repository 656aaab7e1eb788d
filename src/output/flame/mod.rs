//! Flame graphs: which boxes there are, how wide, and in what colour.

mod svg;

use std::io::{self, Write};

use crate::summary::Kind;
use crate::summary::compare::{Change, Profile};
use crate::summary::labels::{Label, Labels, Paths, Root};
use crate::summary::quality::share;
use crate::summary::tree::{NodeId, ROOT, Tree};
use crate::text::counted;
use svg::{Bar, Colour, Graph};

/// In percent. At 1200 pixels this is an eighth of a pixel, which zooming can still bring into view.
pub(crate) const MIN_WIDTH: f64 = 0.01;

const USER: [Colour; 2] = [Colour(243, 148, 84), Colour(250, 205, 110)];
const KERNEL: [Colour; 2] = [Colour(112, 172, 224), Colour(150, 208, 226)];
const GAP: Colour = Colour(205, 176, 220);
const NEUTRAL: Colour = Colour(214, 212, 206);
const GROWN: [Colour; 2] = [Colour(250, 208, 196), Colour(238, 104, 88)];
const SHRUNK: [Colour; 2] = [Colour(198, 220, 244), Colour(92, 156, 226)];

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
    let totals = tree.totals(&ends);
    let width = |node: NodeId| totals[node].share_of(totals[ROOT]);
    let look = |node: NodeId, label: &Label| {
        (format!("{}, {:.2}%", counted(totals[node].samples, "sample"), 100.0 * width(node)), colour_of_code(label))
    };
    let graph = Graph {
        title: options.title.as_ref().unwrap_or(&summary.name),
        subtitle: &describe(profile),
        legend: &[("user", USER[0]), ("kernel", KERNEL[0]), ("callers unknown", GAP)],
        hanging: options.reverse,
    };
    graph.write(&frames(&tree, &labels, options, width, look), out)
}

/// A frame's width is the mean of its two shares, so that code which ran on one side only is still there to see.
pub(crate) fn write_difference(profiles: [Profile; 2], options: &Options, out: &mut dyn Write) -> io::Result<()> {
    let (mut labels, mut tree) = (Labels::default(), Tree::new());
    let ends = profiles.map(|Profile { summary, event }| {
        let paths = Paths::by_name(summary, options.root, &mut labels).starting_at_main(summary);
        tree.add(summary, event, &paths, options.reverse)
    });
    let totals = ends.map(|ends| tree.totals(&ends));
    let weights = |node: NodeId| [totals[0][node], totals[1][node]];
    let change = |node: NodeId| Change { parts: weights(node), wholes: weights(ROOT) };
    let width = |node: NodeId| change(node).percents().iter().sum::<f64>() / 200.0;
    let look = |node: NodeId, _: &Label| {
        let change = change(node);
        let ([a, b], [before, after]) = (change.parts.map(|part| part.samples), change.percents());
        let noise = if change.is_noise() { ", within noise" } else { "" };
        let text = format!("A: {a} samples, {before:.2}%; B: {b} samples, {after:.2}%; {:+.2}{noise}", change.points());
        (text, colour_of_change(&change))
    };
    let [a, b] = profiles;
    let title = format!("{} to {}", a.summary.name, b.summary.name);
    let graph = Graph {
        title: options.title.as_ref().unwrap_or(&title),
        subtitle: &format!("A: {}. B: {}", describe(a), describe(b)),
        legend: &[("more in B", GROWN[1]), ("less in B", SHRUNK[1]), ("within noise", NEUTRAL)],
        hanging: options.reverse,
    };
    graph.write(&frames(&tree, &labels, options, width, look), out)
}

fn describe(profile: Profile) -> String {
    let event = &profile.summary.events[profile.event];
    let samples = event.total.samples;
    format!("{} ({}), {} complete", counted(samples, "sample"), event.name, share(event.complete, samples))
}

/// Places the tree's nodes, with siblings in alphabetical order. `look` gives a node's details and colour.
fn frames<'a>(
    tree: &Tree,
    labels: &'a Labels,
    options: &Options,
    width: impl Fn(NodeId) -> f64,
    look: impl Fn(NodeId, &Label) -> (String, Colour),
) -> Vec<Bar<'a>> {
    let (details, colour) = look(ROOT, &Label { text: String::new(), kind: Kind::Group, file: String::new() });
    let mut frames = vec![Bar { name: "all", file: "", details, colour, depth: 0, start: 0.0, width: 1.0 }];
    let label = |node| labels.get(tree.label(node));
    // Where the next frame starts, at each depth down to the current one.
    let mut starts = vec![0.0];
    for line in tree.outline(|node| 100.0 * width(node) >= options.min_width, |a, b| label(a).cmp(label(b))) {
        let (label, start, width) = (label(line.node), starts[line.depth], width(line.node));
        starts.truncate(line.depth);
        starts.extend([start + width, start]);
        let (details, colour) = look(line.node, label);
        frames.push(Bar { name: &label.text, file: &label.file, details, colour, depth: line.depth + 1, start, width });
    }
    frames
}

/// The shade depends on the name alone, so that a function looks the same wherever it appears.
fn colour_of_code(label: &Label) -> Colour {
    let shade = f64::from(crc32fast::hash(label.text.as_bytes()) % 64) / 63.0;
    match label.kind {
        Kind::User => Colour::between(USER, shade),
        Kind::Kernel => Colour::between(KERNEL, shade),
        Kind::Gap => GAP,
        Kind::Group => NEUTRAL,
    }
}

fn colour_of_change(change: &Change) -> Colour {
    let [before, after] = change.percents();
    if change.is_noise() {
        return NEUTRAL;
    }
    Colour::between(if after > before { GROWN } else { SHRUNK }, (after - before).abs() / before.max(after))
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
    fn start_up_code_makes_no_difference() {
        let sides = [summary(&[("_start libc+0x10 main a", 9)]), summary(&[("libc+0x20 main a", 9)])];
        let profiles = sides.each_ref().map(|summary| Profile { summary, event: 0 });
        let svg = text(|out| write_difference(profiles, &Options { root: Root::None, ..Options::default() }, out));
        let boxes = boxes(&svg);
        assert!(boxes.len() == 3 && boxes[1].starts_with("main (") && boxes[2].contains("within noise"), "{boxes:?}");
    }

    #[test]
    fn a_difference_shows_code_that_is_gone() {
        let sides = [summary(&[("gone", 100), ("kept", 100)]), summary(&[("kept", 50)])];
        let profiles = sides.each_ref().map(|summary| Profile { summary, event: 0 });
        let svg = text(|out| write_difference(profiles, &Options { root: Root::None, ..Options::default() }, out));
        assert_eq!(boxes(&svg)[1], "gone (A: 100 samples, 50.00%; B: 0 samples, 0.00%; -50.00) 1 0 0.25");
        assert!(svg.lines().any(|line| line.contains("<title>gone") && line.contains(&SHRUNK[1].to_string())));
    }
}
