//! `fpwalk inject`

use std::fs::{self, File, Metadata};
use std::io::{self, IsTerminal};
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::input::InputArgs;
use super::{Error, Result};
use crate::perf::Header;
use crate::perf::layout::kind;
use crate::perf::stored::Extension;
use crate::perf::write::Writer;
use crate::profile::{Item, Session};

const EXAMPLES: &str = "\
Examples:
  fpwalk inject perf.data --symfs rootfs/ -o fixed.data
  fpwalk inject perf.data --comms server -o - | perf report -i -";

/// Write the repaired stacks as a plain perf.data without stack dumps, for other tools
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Args {
    /// The file to write, or - for a pipe
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    #[command(flatten)]
    input: InputArgs,
}

pub(super) fn run(args: Args) -> Result {
    let path = &args.output;
    let stdout = (path == "-").then(|| io::stdout().as_fd().try_clone_to_owned().map(File::from)).transpose()?;
    let existing = stdout.as_ref().map_or_else(|| fs::metadata(path), File::metadata).ok();
    if stdout.as_ref().is_some_and(File::is_terminal) {
        return Err(Error::usage("a recording isn't written to a terminal. Pipe it on, or name a file with -o"));
    }
    if existing.as_ref().is_some_and(|output| is_part_of(output, args.input.path())) {
        return Err(Error::usage(format_args!("-o {} is the recording itself. Name another file", path.display())));
    }
    let mut session = args.input.open()?;
    let in_output = |error: io::Error| {
        if error.kind() == io::ErrorKind::BrokenPipe { error.into() } else { Error::file(path, error) }
    };
    let size = match stdout {
        Some(stdout) => rewrite(&mut session, &stdout, true, in_output)?,
        // Renaming would replace a FIFO or a device.
        None if existing.is_some_and(|output| !output.is_file()) => {
            rewrite(&mut session, &File::create(path).map_err(in_output)?, true, in_output)?
        }
        None => {
            let path = fs::canonicalize(path).or_else(|_| std::path::absolute(path)).map_err(in_output)?;
            let folder = path.parent().unwrap_or(&path);
            let draft = tempfile::Builder::new()
                .prefix(".fpwalk-")
                .tempfile_in(folder)
                .map_err(|error| in_output(error.kind().into()))?;
            let size = rewrite(&mut session, draft.as_file(), false, in_output)?;
            draft.persist(&path).map_err(|error| in_output(error.error))?;
            size
        }
    };
    super::remark(format_args!("wrote {} to {} ({size} bytes)", session.totals.describe(), path.display()));
    Ok(())
}

/// Whether `output` is the recording at `input` or one of its files, under any name.
fn is_part_of(output: &Metadata, input: &Path) -> bool {
    let input = if input == "-" { Path::new("/dev/stdin") } else { input };
    let inside = fs::read_dir(input).into_iter().flatten().flatten().map(|entry| entry.path());
    let mut files = inside.chain([input.into()]).filter_map(|path| fs::metadata(path).ok());
    output.is_file() && files.any(|file| (file.dev(), file.ino()) == (output.dev(), output.ino()))
}

/// Gives the size of the records.
fn rewrite(session: &mut Session, output: &File, pipe: bool, in_output: impl Fn(io::Error) -> Error) -> Result<u64> {
    let mut header: Header = session.header.for_finished_chains();
    header.pipe = pipe;
    let (order, was_stored, events) = (header.order, session.header.stored.is_some(), header.events.len());
    let mut writer = Writer::new(output, header).map_err(&in_output)?;
    session.read_items(|item, machine| {
        let written = match item {
            Item::Sample(sample) if sample.repeats_record => Ok(()),
            Item::Sample(sample) if sample.event >= events => {
                return Err(Error::failed(
                    "an event is announced after the first sample. Pass the recording through `perf inject` first",
                ));
            }
            Item::Sample(sample) if was_stored || !sample.recorded_event.has_stacks() => writer.copy(sample.raw),
            Item::Sample(sample) => {
                let frames = sample.frames.iter().map(|frame| machine.to_stored(frame));
                writer.finished_sample(sample.raw.misc, sample.record, frames, sample.stop)
            }
            Item::Record(raw) if raw.kind == kind::EVENT_TYPE => match Extension::parse(raw.body, order) {
                Some(Extension::Version(_) | Extension::Feature(..)) => Ok(()),
                _ => writer.copy(raw),
            },
            // Deferred chains have been merged into their samples, and perf 6.1 knows no later type.
            Item::Record(raw) if raw.kind >= kind::CALLCHAIN_DEFERRED => Ok(()),
            Item::Record(raw) => writer.copy(raw),
            Item::Pause => writer.end_round(),
        };
        written.map_err(&in_output)
    })?;
    writer.add_build_ids(&session.header);
    let size = writer.size();
    writer.finish().map_err(&in_output)?;
    Ok(size)
}
