//! `fpwalk export`

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use clap::builder::{PossibleValuesParser, TypedValueParser};
use flate2::Compression;
use flate2::write::GzEncoder;

use super::destination::Destination;
use super::input::ReadArgs;
use super::view::{self, StackArgs};
use super::{Error, Result};
use crate::output::formats::{FORMATS, Format, Writer};
use crate::summary::compare::Profile;

const EXAMPLES: &str = "\
Examples:
  fpwalk export perf.data --symfs rootfs/ -o cpu.pb.gz    For go tool pprof, Pyroscope and Parca
  fpwalk export board-*.data -o fleet.pb.gz               Several recordings as one pprof
  fpwalk export -o profile.json.gz                        For profiler.firefox.com
  fpwalk export -o profile.speedscope.json                For speedscope";

/// Write a profile for pprof, the Firefox Profiler or speedscope, with the names inside
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Args {
    /// The recordings. Several are read as one; for pprof they may come from different boards [default: perf.data]
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
    /// The same, as perf spells it; may be repeated
    #[arg(short, long, value_name = "FILE")]
    input: Vec<PathBuf>,
    /// The file to write, or - for standard output. A name that ends in .gz is compressed
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// The format, whatever the file's name
    #[arg(long, value_parser = PossibleValuesParser::new(FORMATS.iter().map(|format| format.name)).try_map(named))]
    format: Option<&'static Format>,
    #[command(flatten)]
    stacks: StackArgs,
    #[command(flatten)]
    read: ReadArgs,
}

fn named(name: String) -> std::result::Result<&'static Format, &'static str> {
    FORMATS.iter().find(|format| format.name == name).ok_or("there is no such format")
}

pub(super) fn run(args: Args) -> Result {
    let name = args.output.to_string_lossy();
    let format = args.format.or_else(|| Format::of_file(&name)).ok_or_else(|| unknown_ending(&name))?;
    let gzip = format.gzip || name.to_lowercase().ends_with(".gz");
    let mut paths: Vec<&Path> = args.input.iter().chain(&args.files).map(PathBuf::as_path).collect();
    if paths.is_empty() {
        paths.push(Path::new("perf.data"));
    }
    let destination = Destination::new(&args.output, &args.read.files(&paths))?;
    if gzip && destination.is_terminal() {
        return Err(Error::usage("compressed data isn't written to a terminal. Pipe it on, or name a file with -o"));
    }

    // pprof's recordings may come from different boards. The other formats take several files as parts of one.
    let files_per_summary = if matches!(format.writer, Writer::Recordings(_)) { 1 } else { paths.len() };
    let summarize = |paths| args.stacks.summarize(&mut args.read.open_all(paths, args.read.options()?)?, format.detail);
    let mut summaries = paths.chunks(files_per_summary).map(summarize).collect::<Result<Vec<_>>>()?;
    if args.read.no_inline {
        let locations = summaries.iter_mut().flat_map(|summary| &mut summary.locations);
        locations.for_each(|location| location.lines.truncate(1));
    }
    let summary = &summaries[0];
    if summaries.iter().all(|summary| summary.samples() == 0) {
        return Err(view::nothing_to_show(summary));
    }
    match format.writer {
        Writer::Event(write) => {
            let profile = Profile { summary, event: view::one_event(summary)? };
            save(&destination, gzip, &|out| write(profile, out))
        }
        Writer::Recording(write) => save(&destination, gzip, &|out| write(summary, out)),
        Writer::Recordings(write) => save(&destination, gzip, &|out| write(&summaries, out)),
    }
}

fn save(destination: &Destination, gzip: bool, write: &dyn Fn(&mut dyn Write) -> io::Result<()>) -> Result {
    destination.write_view(|out| {
        if !gzip {
            return write(out);
        }
        let mut encoder = io::BufWriter::new(GzEncoder::new(out, Compression::default()));
        write(&mut encoder)?;
        encoder.into_inner()?.finish().map(drop)
    })
}

fn unknown_ending(name: &str) -> Error {
    let known: Vec<_> = FORMATS.iter().map(|format| format!("{} ({})", format.endings[0], format.name)).collect();
    Error::usage(format_args!("-o {name} names no format. Pass --format, or end the name in {}", known.join(", ")))
}
