//! Joins the reader, the tasks, the unwinder and the symbols: a recording in, named stacks out.

mod filter;
pub(crate) mod machine;
mod names;
mod pipeline;
mod read_ahead;
mod seen;
mod session;
mod time;

pub(crate) use crate::unwind::StackFrame;
pub(crate) use filter::Filters;
pub(crate) use machine::{Machine, Method};
pub(crate) use names::FrameNames;
pub(crate) use pipeline::SampleBatch;
pub(crate) use seen::{NewLocations, SeenLocations};
pub(crate) use session::{Item, Options, Progress, Session, Totals};
pub(crate) use time::TimeRanges;

use crate::Stop;
use crate::perf::{self, Header};
use crate::task::CommId;

/// One sample with its finished stack.
#[derive(Clone, Copy)]
pub(crate) struct Sample<'a> {
    /// An index into `header.events`.
    pub(crate) event: usize,
    pub(crate) pid: u32,
    pub(crate) tid: u32,
    pub(crate) comm: CommId,
    pub(crate) cpu: Option<u32>,
    /// In nanoseconds.
    pub(crate) time: Option<u64>,
    pub(crate) period: u64,
    /// Innermost first, from the sampled pc on.
    pub(crate) frames: &'a [StackFrame],
    pub(crate) stop: Stop,
    pub(crate) header: &'a Header,
    /// The event whose layout the record has.
    pub(crate) recorded_event: &'a perf::Event,
    pub(crate) raw: perf::Raw<'a>,
    pub(crate) record: &'a perf::Sample<'a>,
    /// A record with a group's counters gives a sample for each member. This marks all but the first that is kept.
    pub(crate) repeats_record: bool,
}
