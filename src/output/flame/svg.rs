//! Draws placed frames as one SVG file. It is whole without its script, which adds zoom and search.

use std::fmt::{self, Display};
use std::io::{self, Write};

use quick_xml::escape::escape;

const WIDTH: f64 = 1200.0;
const MARGIN: f64 = 12.0;
const HEADER: usize = 76;
const ROW: usize = 18;
/// Of the monospace font that `style.css` sets.
const LETTER: f64 = 7.25;
const PADDING: f64 = 3.0;

#[derive(Clone, Copy)]
pub(super) struct Colour(pub(super) u8, pub(super) u8, pub(super) u8);

impl Colour {
    /// `part` runs from 0, for the first colour, to 1.
    pub(super) fn between([from, to]: [Colour; 2], part: f64) -> Colour {
        let mix = |from: u8, to: u8| (f64::from(from) * (1.0 - part) + f64::from(to) * part).round() as u8;
        Colour(mix(from.0, to.0), mix(from.1, to.1), mix(from.2, to.2))
    }
}

impl Display for Colour {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "#{:02x}{:02x}{:02x}", self.0, self.1, self.2)
    }
}

pub(super) struct Bar<'a> {
    pub(super) name: &'a str,
    pub(super) file: &'a str,
    /// Follows the name in brackets, and holds none itself: the script finds the name's end by the last one.
    pub(super) details: String,
    pub(super) colour: Colour,
    pub(super) depth: usize,
    /// As parts of the whole width.
    pub(super) start: f64,
    pub(super) width: f64,
}

pub(super) struct Graph<'a> {
    pub(super) title: &'a str,
    pub(super) subtitle: &'a str,
    pub(super) legend: &'a [(&'a str, Colour)],
    /// The root is at the top.
    pub(super) hanging: bool,
}

impl Graph<'_> {
    /// `frames` has each frame right before its descendants.
    pub(super) fn write(&self, frames: &[Bar], out: &mut dyn Write) -> io::Result<()> {
        let deepest = frames.iter().map(|frame| frame.depth).max().unwrap_or(0);
        let height = HEADER + (deepest + 1) * ROW + MARGIN as usize;
        writeln!(
            out,
            r##"<?xml version="1.0" encoding="UTF-8"?>
<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" viewBox="0 0 {WIDTH} {height}">
<style>
{style}</style>
<rect width="100%" height="100%" class="paper"/>
<g id="frames" data-margin="{MARGIN}" data-letter="{LETTER}" data-padding="{PADDING}">"##,
            style = include_str!("style.css"),
        )?;
        for frame in frames {
            write_frame(frame, HEADER + ROW * if self.hanging { frame.depth } else { deepest - frame.depth }, out)?;
        }
        writeln!(out, "</g>")?;
        self.write_header(out)?;
        writeln!(out, "<script><![CDATA[\n{}]]></script>\n</svg>", include_str!("script.js"))
    }

    fn write_header(&self, out: &mut dyn Write) -> io::Result<()> {
        writeln!(
            out,
            r#"<g id="header">
<rect width="100%" height="{}" class="paper"/>
<text id="title" x="{MARGIN}" y="24">{}</text>
<text id="subtitle" x="{MARGIN}" y="44">{}"#,
            HEADER - 4,
            escape(self.title),
            escape(self.subtitle),
        )?;
        for (meaning, colour) in self.legend {
            writeln!(out, r#"<tspan dx="14" fill="{colour}">■</tspan> {meaning}"#)?;
        }
        writeln!(out, "</text>\n<text id=\"details\" x=\"{MARGIN}\" y=\"64\"/>\n</g>")
    }
}

fn write_frame(frame: &Bar, y: usize, out: &mut dyn Write) -> io::Result<()> {
    let Bar { name, file, details, colour, depth, start, width } = frame;
    let (x, pixels) = (MARGIN + start * (WIDTH - 2.0 * MARGIN), width * (WIDTH - 2.0 * MARGIN));
    let round = |part: f64| (part * 1e9).round() / 1e9;
    write!(out, r#"<g data-at="{depth} {} {}""#, round(*start), round(*width))?;
    if !file.is_empty() {
        write!(out, r#" data-file="{}""#, escape(*file))?;
    }
    write!(out, "><title>{} ({details})</title>", escape(*name))?;
    write!(out, r#"<rect x="{x:.2}" y="{y}" width="{pixels:.2}" height="{}" fill="{colour}"/>"#, ROW - 1)?;
    if let Some(text) = fit(name, pixels) {
        write!(out, r#"<text x="{:.2}" y="{}">{}</text>"#, x + PADDING, y + ROW - 5, escape(&text))?;
    }
    writeln!(out, "</g>")
}

/// As much of `name` as fits in a box, if that is enough to be of use.
fn fit(name: &str, pixels: f64) -> Option<String> {
    let room = ((pixels - 2.0 * PADDING) / LETTER) as usize;
    if name.chars().count() <= room {
        return Some(name.into());
    }
    (room >= 3).then(|| name.chars().take(room - 1).chain(['…']).collect())
}
