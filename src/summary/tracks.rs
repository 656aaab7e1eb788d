//! The timeline, split by event and thread.

use std::collections::BTreeMap;

use super::{Event, Summary, Thread, TimedSample};

pub(crate) struct Track<'a> {
    pub(crate) event: &'a Event,
    /// The thread under its last name: the first is often that of whatever started it.
    pub(crate) thread: &'a Thread,
    /// In time order, and never empty.
    pub(crate) samples: Vec<&'a TimedSample>,
}

impl Track<'_> {
    /// The thread's name, with the event's if there are several.
    pub(crate) fn name(&self, summary: &Summary) -> String {
        match summary.sampled_events().count() {
            1 => self.thread.comm.clone(),
            _ => format!("{} ({})", self.thread.comm, self.event.name),
        }
    }
}

/// In order of event, process and thread. The summary needs its timeline and its threads.
pub(crate) fn tracks(summary: &Summary) -> Vec<Track<'_>> {
    let mut tracks = BTreeMap::new();
    for sample in &summary.timeline {
        let stack = &summary.stacks[sample.stack];
        let (event, thread) = (&summary.events[stack.event()], summary.thread_of(stack));
        let key = (stack.event(), thread.pid, thread.tid);
        let track = tracks.entry(key).or_insert(Track { event, thread, samples: Vec::new() });
        track.thread = thread;
        track.samples.push(sample);
    }
    tracks.into_values().collect()
}

/// The index of the first event's track with the most samples: the one for a viewer to open on.
pub(crate) fn busiest(tracks: &[Track]) -> Option<usize> {
    let first_event = (0..tracks.len()).take_while(|&index| std::ptr::eq(tracks[index].event, tracks[0].event));
    first_event.max_by_key(|&index| tracks[index].samples.len())
}
