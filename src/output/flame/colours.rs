//! What the colours of a flame graph mean.

use std::cmp::Reverse;

use super::svg::Colour;
use crate::summary::compare::{Change, Profile};
use crate::summary::labels::Label;
use crate::summary::shorten::cut;
use crate::summary::table::{self, Key};
use crate::summary::{Kind, Weight};

/// The darkest and the lightest colour of one file's functions.
type Shades = [Colour; 2];

/// The first is the program's, and the others go to the libraries with the most samples.
const FILES: [Shades; 6] = [
    [Colour(243, 148, 84), Colour(250, 188, 120)],
    [Colour(134, 196, 104), Colour(178, 220, 140)],
    [Colour(236, 208, 74), Colour(248, 230, 130)],
    [Colour(238, 138, 162), Colour(246, 180, 194)],
    [Colour(84, 196, 180), Colour(144, 220, 204)],
    [Colour(190, 150, 112), Colour(212, 180, 146)],
];
const OTHER_FILES: Shades = [Colour(196, 190, 160), Colour(216, 210, 184)];
const KERNEL: Shades = [Colour(112, 172, 224), Colour(150, 202, 234)];
const GAP: Colour = Colour(205, 176, 220);
const WAITING: Colour = Colour(176, 184, 204);
pub(super) const NEUTRAL: Colour = Colour(214, 212, 206);
pub(super) const GROWN: Shades = [Colour(250, 208, 196), Colour(238, 104, 88)];
pub(super) const SHRUNK: Shades = [Colour(198, 220, 244), Colour(92, 156, 226)];

/// How far a function that only waited is tinted. The rest keeps its library recognisable.
const FULL_TINT: f64 = 0.75;
const LEGEND_NAME_WIDTH: usize = 20;

/// The colours of one profile.
pub(super) struct Palette {
    /// The names of the user files that have samples, in the order of `FILES`.
    files: Vec<String>,
    has_kernel: bool,
    has_gaps: bool,
    has_waits: bool,
}

impl Palette {
    pub(super) fn of(Profile { summary, event }: Profile) -> Self {
        let mut rows = table::rows(summary, event, &[Key::Dso]);
        let program = summary.main_program();
        rows.sort_by_key(|row| {
            let file = summary.function(row.function).file;
            (Some(file) != program, Reverse((row.own, row.total)), file)
        });
        let kind = |row: &table::Row| summary.function(row.function).kind;
        let mut files: Vec<String> = Vec::new();
        for name in rows.iter().filter(|row| kind(row) == Kind::User).map(|row| summary.file_of(row.function).name()) {
            if !files.iter().any(|known| known == name) {
                files.push(name.into());
            }
        }
        let has = |wanted| rows.iter().any(|row| kind(row) == wanted);
        let has_waits = summary.events[event].waiting.samples > 0;
        Palette { files, has_kernel: has(Kind::Kernel), has_gaps: has(Kind::Gap), has_waits }
    }

    pub(super) fn legend(&self) -> Vec<(String, Colour)> {
        let files = self.files.iter().zip(FILES).map(|(name, shades)| (cut(name, LEGEND_NAME_WIDTH), shades[0]));
        let others = [
            (self.files.len() > FILES.len(), "other files", OTHER_FILES[0]),
            (self.has_kernel, "kernel", KERNEL[0]),
            (self.has_gaps, "callers unknown", GAP),
            (self.has_waits, "waiting", WAITING),
        ];
        files.chain(others.into_iter().filter(|entry| entry.0).map(|(_, text, colour)| (text.into(), colour))).collect()
    }

    /// The shade depends on the name alone, so that a function looks the same wherever it appears. The tint grows with
    /// the part of the bar's `total` that is `waiting`.
    pub(super) fn colour(&self, label: &Label, total: Weight, waiting: Weight) -> Colour {
        let shades = match label.kind {
            Kind::User => {
                let index = self.files.iter().take(FILES.len()).position(|name| *name == label.file);
                index.map_or(OTHER_FILES, |index| FILES[index])
            }
            Kind::Kernel => KERNEL,
            Kind::Gap => return GAP,
            Kind::Wait => return WAITING,
            Kind::Group => return NEUTRAL,
        };
        let shade = f64::from(crc32fast::hash(label.full_text.as_bytes()) % 64) / 63.0;
        Colour::between([Colour::between(shades, shade), WAITING], FULL_TINT * waiting.share_of(total))
    }
}

/// The darker, the larger the change is relative to the function.
pub(super) fn colour_of_change(change: &Change) -> Colour {
    if change.is_noise() {
        return NEUTRAL;
    }
    let [before, after] = change.amounts();
    Colour::between(if after > before { GROWN } else { SHRUNK }, (after - before).abs() / before.max(after))
}
