//! Draws bars as one SVG file. It is whole without its script, which adds zoom and search.

use std::fmt::{self, Display};
use std::io::{self, Write};

use quick_xml::escape::escape;

use crate::summary::shorten::start_of_own_name;

const WIDTH: f64 = 1200.0;
const MARGIN: f64 = 12.0;
const HEADER: usize = 94;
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
    /// For the tooltip and the search.
    pub(super) name: &'a str,
    /// For the bar itself.
    pub(super) short_name: &'a str,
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
    pub(super) legend: &'a [(String, Colour)],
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
<text id="subtitle" x="{MARGIN}" y="44">{}</text>
<text id="legend" x="{MARGIN}" y="63">"#,
            HEADER - 4,
            escape(self.title),
            escape(self.subtitle),
        )?;
        for (index, (meaning, colour)) in self.legend.iter().enumerate() {
            let gap = if index == 0 { 0 } else { 12 };
            writeln!(out, r#"<tspan dx="{gap}" fill="{colour}">■</tspan> {}"#, escape(meaning))?;
        }
        writeln!(out, "</text>\n<text id=\"details\" x=\"{MARGIN}\" y=\"82\"/>\n</g>")
    }
}

fn write_frame(frame: &Bar, y: usize, out: &mut dyn Write) -> io::Result<()> {
    let Bar { name, short_name, file, details, colour, depth, start, width } = frame;
    let (x, pixels) = (MARGIN + start * (WIDTH - 2.0 * MARGIN), width * (WIDTH - 2.0 * MARGIN));
    let round = |part: f64| (part * 1e9).round() / 1e9;
    write!(out, r#"<g data-at="{depth} {} {}""#, round(*start), round(*width))?;
    if !file.is_empty() {
        write!(out, r#" data-file="{}""#, escape(*file))?;
    }
    if short_name != name {
        write!(out, r#" data-short="{}""#, escape(*short_name))?;
    }
    let scope_length = short_name[..start_of_own_name(short_name)].chars().count();
    if scope_length > 0 {
        write!(out, r#" data-scope="{scope_length}""#)?;
    }
    write!(out, "><title>{} ({details})</title>", escape(*name))?;
    write!(out, r#"<rect x="{x:.2}" y="{y}" width="{pixels:.2}" height="{}" fill="{colour}"/>"#, ROW - 1)?;
    if let Some(text) = fit(short_name, scope_length, pixels) {
        write!(out, r#"<text x="{:.2}" y="{}">{}</text>"#, x + PADDING, y + ROW - 5, escape(&text))?;
    }
    writeln!(out, "</g>")
}

/// As much of `name` as fits in a bar, if that is enough to be of use. Its scope goes first. `script.js` does the same.
fn fit(name: &str, scope_length: usize, pixels: f64) -> Option<String> {
    const LEAST_ROOM: usize = 3;
    let (room, length) = (((pixels - 2.0 * PADDING) / LETTER) as usize, name.chars().count());
    let letters = name.chars();
    match length - scope_length {
        _ if length <= room => Some(name.into()),
        _ if room < LEAST_ROOM => None,
        own if own < room => Some(['…'].into_iter().chain(letters.skip(length + 1 - room)).collect()),
        own if own == room => Some(letters.skip(scope_length).collect()),
        _ => Some(letters.skip(scope_length).take(room - 1).chain(['…']).collect()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_narrow_bar_shows_the_functions_own_name() {
        let fitted =
            |room: u32| fit("std::vector<...>::push_back", 18, 2.0 * PADDING + (f64::from(room) + 0.5) * LETTER);
        let texts = [27, 16, 9, 6, 2].map(|room| fitted(room).unwrap_or_default());
        assert_eq!(texts, ["std::vector<...>::push_back", "…...>::push_back", "push_back", "push_…", ""]);
    }
}
