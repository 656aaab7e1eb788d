//! Joins the reader, the tasks, the unwinder and the symbols: a recording in, named stacks out.

#[cfg(any(feature = "cli", fuzzing, test))]
mod filter;
#[cfg(any(feature = "cli", fuzzing, test))]
mod input;
pub(crate) mod machine;
mod names;
#[cfg(any(feature = "cli", fuzzing, test))]
mod pipeline;
#[cfg(any(feature = "cli", fuzzing, test))]
mod read_ahead;
mod replaced;
#[cfg(any(feature = "cli", fuzzing, test))]
mod replay;
#[cfg(any(feature = "cli", fuzzing, test))]
mod seen;
#[cfg(any(feature = "cli", fuzzing, test))]
mod session;
mod stacks;
#[cfg(any(feature = "cli", fuzzing, test))]
mod time;
mod waits;

pub(crate) use crate::unwind::StackFrame;
#[cfg(any(feature = "cli", fuzzing, test))]
pub(crate) use filter::Filters;
pub(crate) use machine::{Machine, Method};
pub(crate) use names::FrameNames;
#[cfg(any(feature = "cli", fuzzing, test))]
pub(crate) use pipeline::SampleBatch;
#[cfg(any(feature = "cli", fuzzing, test))]
pub(crate) use seen::{Description, Namer, Naming, NewLocations, SeenLocations};
#[cfg(any(feature = "cli", fuzzing, test))]
pub(crate) use session::{Options, Progress, Session};
#[cfg(any(feature = "cli", fuzzing, test))]
pub(crate) use time::TimeRanges;
pub(crate) use waits::WaitId;

use crate::Stop;
use crate::perf::{self, Header, Raw, Tally};
use crate::task::CommId;
use crate::text::counted;

/// One sample with its finished stack.
#[derive(Clone, Copy)]
pub(crate) struct Sample<'a> {
    /// An index into `header.events`.
    pub(crate) event: usize,
    /// The event under which to add it up. It differs where several events measure one thing between them.
    pub(crate) counted_as: usize,
    pub(crate) pid: u32,
    pub(crate) tid: u32,
    pub(crate) comm: CommId,
    pub(crate) cpu: Option<u32>,
    /// In nanoseconds.
    pub(crate) time: Option<u64>,
    pub(crate) period: u64,
    /// What the thread waited in, if it did not run. The period is then in nanoseconds.
    pub(crate) wait: Option<WaitId>,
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

/// What a recording holds, in time order.
#[derive(Clone, Copy)]
pub(crate) enum Item<'a> {
    /// One that passed the filters.
    Sample(&'a Sample<'a>),
    /// Any other of the kernel's records, or one of our extensions. It has been applied to the machine.
    Record(Raw<'a>),
    /// All that has arrived so far has been handed out.
    Pause,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Totals {
    /// Samples before and after the filters.
    pub(crate) all: u64,
    pub(crate) kept: u64,
    /// The times of the first and the last of all samples.
    pub(crate) span: Option<(u64, u64)>,
    /// How many nanoseconds the recording ran, as far as its records show.
    pub(crate) length: Option<u64>,
    pub(crate) tally: Tally,
}

impl Totals {
    /// `1445 samples`, or `199 of 1445 samples`.
    pub(crate) fn describe(&self) -> String {
        let all = counted(self.all, "sample");
        if self.kept == self.all { all } else { format!("{} of {all}", self.kept) }
    }
}
