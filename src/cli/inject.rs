//! `fpwalk inject`

use std::fs::File;
use std::io;
use std::path::PathBuf;

use super::destination::Destination;
use super::input::InputArgs;
use super::{Error, Result};
use crate::destination::Content;
use crate::perf::Header;
use crate::perf::consts::*;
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
    let output = Destination::with_content(path, Content::Recording, &args.input.files())?;
    let mut session = args.input.open()?;
    if !session.has_one_layout {
        return Err(Error::usage("these files were recorded with different options. Inject each on its own"));
    }
    let size = output.write(|file, pipe| rewrite(&mut session, file, pipe, |error| output.error(error)))?;
    super::remark(format_args!("wrote {} to {} ({size} bytes)", session.totals.describe(), path.display()));
    Ok(())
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
            Item::Record(raw) if raw.kind == PERF_RECORD_HEADER_EVENT_TYPE => match Extension::parse(raw.body, order) {
                Some(Extension::Version(_) | Extension::Feature(..)) => Ok(()),
                _ => writer.copy(raw),
            },
            // Deferred chains have been merged into their samples, and perf 6.1 knows no later type.
            Item::Record(raw) if raw.kind >= PERF_RECORD_CALLCHAIN_DEFERRED => Ok(()),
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
