//! A summary of the last few seconds of a stream, which one thread fills while another shows it.

use std::collections::VecDeque;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use super::collect::{Collector, read_batches};
use super::{Detail, INCOMPLETE, Stack, Summary, Weight};
use crate::perf;
use crate::profile::{Machine, Sample, Session};
use crate::text::printable;

/// Asking which files are missing takes too long to do for every sample.
const STATUS_INTERVAL: Duration = Duration::from_millis(500);

/// What the reader knows besides the stacks.
#[derive(Clone, Default)]
pub(crate) struct Status {
    /// The event that is shown, which is the first to have a sample, and its name.
    pub(crate) event: Option<(usize, String)>,
    pub(crate) lost: u64,
    /// About files that were not found, for instance.
    pub(crate) warnings: Vec<String>,
}

pub(crate) struct Live {
    collector: Mutex<Collector>,
    status: Mutex<Status>,
}

fn lock<T>(shared: &Mutex<T>) -> MutexGuard<'_, T> {
    shared.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Live {
    pub(crate) fn new(detail: Detail) -> Self {
        Live { collector: Mutex::new(Collector::new(String::new(), detail)), status: Mutex::default() }
    }

    /// Returns when the stream has ended.
    pub(crate) fn read(&self, session: &mut Session) -> Result<(), perf::Error> {
        let mut last_update: Option<Instant> = None;
        let update_status = |sample: &Sample, machine: &mut Machine| {
            if last_update.is_none_or(|time| time.elapsed() >= STATUS_INTERVAL) {
                let mut status = lock(&self.status);
                status.event.get_or_insert_with(|| {
                    (sample.counted_as, printable(sample.header.merged_name(sample.counted_as)))
                });
                (status.lost, status.warnings) =
                    (machine.lost(), machine.objects.remarks().iter().map(printable).collect());
                last_update = Some(Instant::now());
            }
        };
        read_batches(session, Detail::default(), update_status, |batch| lock(&self.collector).add(batch))?;
        let mut status = lock(&self.status);
        (status.lost, status.warnings) = (session.machine.lost(), session.warnings.clone());
        Ok(())
    }

    pub(crate) fn status(&self) -> Status {
        lock(&self.status).clone()
    }
}

/// The stacks that arrived lately.
pub(crate) struct Window {
    length: Duration,
    /// Oldest first, each with the time at which it was taken from the reader.
    arrivals: VecDeque<(Instant, Vec<Stack>)>,
}

/// The window at one moment.
#[derive(Default)]
pub(crate) struct Snapshot {
    /// Only its files, functions and stacks are filled. A function keeps its id from one snapshot to the next.
    pub(crate) summary: Summary,
    pub(crate) event: usize,
    pub(crate) total: Weight,
    pub(crate) waiting: Weight,
    pub(crate) complete: u64,
    pub(crate) status: Status,
}

impl Window {
    pub(crate) fn new(length: Duration) -> Self {
        Window { length, arrivals: VecDeque::new() }
    }

    pub(crate) fn clear(&mut self) {
        self.arrivals.clear();
    }

    /// Takes what has arrived since the last call, and forgets what is too old.
    pub(crate) fn advance(&mut self, live: &Live) -> Snapshot {
        let (stacks, mut summary) = {
            let builder = &mut lock(&live.collector).builder;
            (builder.take_stacks(), builder.names_so_far())
        };
        self.arrivals.retain(|(time, _)| time.elapsed() < self.length);
        self.arrivals.push_back((Instant::now(), stacks));
        summary.stacks = self.arrivals.iter().flat_map(|(_, stacks)| stacks).cloned().collect();

        let status = live.status();
        let event = status.event.as_ref().map_or(0, |&(event, _)| event);
        let (mut total, mut waiting, mut complete) = (Weight::default(), Weight::default(), 0);
        for stack in summary.stacks_of(event) {
            total += stack.weight;
            if stack.wait().is_some() {
                waiting += stack.weight;
            }
            if stack.frames()[0] != INCOMPLETE {
                complete += stack.weight.samples;
            }
        }
        Snapshot { summary, event, total, waiting, complete, status }
    }
}
