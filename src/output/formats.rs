//! The formats that `export` writes. One entry here registers one.

use std::io::{self, Write};

use super::{firefox, flame, folded, pprof, speedscope};
use crate::summary::compare::Profile;
use crate::summary::labels::Root;
use crate::summary::{Detail, Summary};

pub(crate) struct Format {
    pub(crate) name: &'static str,
    /// How file names of this format end, with or without a further `.gz`. The first format that matches wins.
    pub(crate) endings: &'static [&'static str],
    /// The format is gzipped whatever its file's name.
    pub(crate) gzip: bool,
    pub(crate) detail: Detail,
    pub(crate) writer: Writer,
}

/// By how much a format can hold.
pub(crate) enum Writer {
    Event(fn(Profile, &mut dyn Write) -> io::Result<()>),
    Recording(fn(&Summary, &mut dyn Write) -> io::Result<()>),
    Recordings(fn(&[Summary], &mut dyn Write) -> io::Result<()>),
}

const STACKS: Detail =
    Detail { threads: false, cpus: false, locations: false, timeline: false, max_stack: None, full_names: false };
const LOCATIONS: Detail = Detail { locations: true, ..STACKS };
const TIMELINE: Detail = Detail { threads: true, timeline: true, ..STACKS };

pub(crate) static FORMATS: &[Format] = &[
    Format {
        name: "pprof",
        endings: &[".pb.gz", ".pb", ".pprof"],
        gzip: true,
        detail: LOCATIONS,
        writer: Writer::Recordings(pprof::write),
    },
    Format {
        name: "speedscope",
        endings: &[".speedscope.json", "speedscope.json", ".speedscope"],
        gzip: false,
        detail: TIMELINE,
        writer: Writer::Recording(speedscope::write),
    },
    Format {
        name: "firefox",
        endings: &[".json"],
        gzip: false,
        detail: Detail { locations: true, ..TIMELINE },
        writer: Writer::Recording(firefox::write),
    },
    Format {
        name: "folded",
        endings: &[".folded"],
        gzip: false,
        detail: STACKS,
        writer: Writer::Event(|Profile { summary, event }, out| {
            folded::write(summary, event, Root::default(), folded::Unit::suiting(&summary.events[event]), out)
        }),
    },
    Format {
        name: "flame",
        endings: &[".svg"],
        gzip: false,
        detail: STACKS,
        writer: Writer::Event(|profile, out| flame::write(profile, &flame::Options::default(), out)),
    },
];

impl Format {
    pub(crate) fn of_file(name: &str) -> Option<&'static Format> {
        let name = name.to_lowercase();
        let names = [&name, name.strip_suffix(".gz").unwrap_or(&name)];
        FORMATS
            .iter()
            .find(|format| format.endings.iter().any(|ending| names.iter().any(|name| name.ends_with(ending))))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_file_name_gives_the_format() {
        let names = ["a.pb.gz", "A.PPROF", "a.speedscope.json", "speedscope.json.gz", "a.json.gz", "a.svg", "a.gz"];
        let formats = names.map(|name| Format::of_file(name).map_or("", |format| format.name));
        assert_eq!(formats, ["pprof", "pprof", "speedscope", "speedscope", "firefox", "flame", ""]);
    }
}
