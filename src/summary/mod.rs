//! A recording reduced to its distinct stacks, which every aggregated view is drawn from.
//!
//! All text in a [`Summary`] is printable: control characters and invalid UTF-8 were escaped on the way in.

mod builder;
mod collect;
#[cfg(feature = "views")]
pub(crate) mod compare;
#[cfg(test)]
pub(crate) mod example;
pub(crate) mod labels;
#[cfg(feature = "views")]
pub(crate) mod neighbours;
pub(crate) mod quality;
pub(crate) mod table;
#[cfg(feature = "export")]
pub(crate) mod tracks;
pub(crate) mod tree;

use std::ops::AddAssign;

pub(crate) use builder::Detail;

use crate::{Stop, perf};

/// An index into [`Summary::functions`].
pub(crate) type FunctionId = u32;

/// The root of every stack that does not reach its thread's own root.
pub(crate) const INCOMPLETE: FunctionId = 0;
/// Stands where callers were lost.
pub(crate) const MISSING: FunctionId = 1;

pub(crate) struct Summary {
    /// The recording's file name.
    pub(crate) name: String,
    pub(crate) events: Vec<Event>,
    pub(crate) files: Vec<File>,
    pub(crate) functions: Vec<Function>,
    pub(crate) threads: Vec<Thread>,
    /// In order of first appearance.
    pub(crate) stacks: Vec<Stack>,
    /// Every sample in time order, if [`Detail::timeline`] asked for that.
    pub(crate) timeline: Vec<Moment>,
    /// The times of the first and the last sample, in nanoseconds.
    pub(crate) span: (u64, u64),
    /// The first sample's time in nanoseconds since 1970, if the recording has a wall clock.
    pub(crate) date: Option<u64>,
    /// For incomplete stacks: why they end, in which function, and how many samples do so. Sorted.
    endings: Vec<(Stop, FunctionId, u64)>,
}

impl Summary {
    pub(crate) fn function(&self, id: FunctionId) -> &Function {
        &self.functions[id as usize]
    }

    pub(crate) fn file_of(&self, id: FunctionId) -> &File {
        &self.files[self.function(id).file]
    }

    pub(crate) fn thread_of(&self, stack: &Stack) -> &Thread {
        &self.threads[stack.thread()]
    }

    pub(crate) fn stacks_of(&self, event: usize) -> impl Iterator<Item = &Stack> {
        self.stacks.iter().filter(move |stack| stack.event() == event)
    }

    /// The indexes of the events that have samples.
    pub(crate) fn sampled_events(&self) -> impl Iterator<Item = usize> {
        (0..self.events.len()).filter(|&event| self.events[event].total.samples > 0)
    }

    pub(crate) fn samples(&self) -> u64 {
        self.events.iter().map(|event| event.total.samples).sum()
    }

    pub(crate) fn complete_samples(&self) -> u64 {
        self.events.iter().map(|event| event.complete).sum()
    }
}

pub(crate) struct Event {
    pub(crate) name: String,
    pub(crate) total: Weight,
    /// Samples whose stack reached its root, however much of it was kept.
    pub(crate) complete: u64,
    recorded: perf::Event,
    shortest_period: u64,
    pub(crate) longest_period: u64,
}

impl Event {
    /// Whether sample counts alone would give the wrong shares.
    pub(crate) fn periods_vary(&self) -> bool {
        self.shortest_period < self.longest_period
    }

    /// Whether two recordings' events count the same thing, as `cycles` and `cycles:pp` do.
    #[cfg(feature = "views")]
    pub(crate) fn is_like(&self, other: &Event) -> bool {
        // Only hardware and software events have the same numbers on every machine.
        let number = |event: &perf::Event| (event.kind <= 1).then_some((event.kind, event.config));
        self.name == other.name || number(&self.recorded).is_some_and(|own| Some(own) == number(&other.recorded))
    }

    /// Whether periods are nanoseconds.
    #[cfg(feature = "export")]
    pub(crate) fn is_clock(&self) -> bool {
        self.recorded.is_clock()
    }
}

pub(crate) struct File {
    pub(crate) path: String,
    /// In hexadecimal; empty if unknown.
    pub(crate) build_id: String,
}

impl File {
    pub(crate) fn name(&self) -> &str {
        self.path.rsplit('/').next().unwrap_or_default()
    }
}

pub(crate) struct Function {
    pub(crate) name: String,
    /// An index into [`Summary::files`].
    pub(crate) file: usize,
    pub(crate) kind: Kind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) enum Kind {
    User,
    Kernel,
    /// Not code: `[incomplete]` or `[missing]`.
    Gap,
    /// Not code: a thread, a process or a CPU.
    Group,
}

/// A thread under one name. Its ids are 0 unless [`Detail::threads`] asked for them.
pub(crate) struct Thread {
    pub(crate) pid: i32,
    pub(crate) tid: i32,
    pub(crate) comm: String,
}

/// A distinct stack, with all the samples that had it.
pub(crate) struct Stack {
    /// The event, the thread and the CPU, then the frames.
    key: Box<[u32]>,
    pub(crate) weight: Weight,
}

impl Stack {
    const FIRST_FRAME: usize = 3;
    const NO_CPU: u32 = u32::MAX;

    pub(crate) fn event(&self) -> usize {
        self.key[0] as usize
    }

    pub(crate) fn thread(&self) -> usize {
        self.key[1] as usize
    }

    pub(crate) fn cpu(&self) -> Option<u32> {
        Some(self.key[2]).filter(|&cpu| cpu != Self::NO_CPU)
    }

    /// Outermost first, beginning with [`INCOMPLETE`] if the root is not there. Never empty.
    pub(crate) fn frames(&self) -> &[FunctionId] {
        &self.key[Self::FIRST_FRAME..]
    }
}

/// One sample on the timeline.
pub(crate) struct Moment {
    pub(crate) time: u64,
    pub(crate) period: u64,
    /// An index into [`Summary::stacks`].
    pub(crate) stack: usize,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Weight {
    /// The sum of the samples' periods. It comes first, so it decides the order.
    pub(crate) period: u64,
    pub(crate) samples: u64,
}

impl Weight {
    /// This weight's share of `whole`, from 0 to 1.
    pub(crate) fn share_of(self, whole: Weight) -> f64 {
        match whole.period {
            0 => self.samples as f64 / whole.samples.max(1) as f64,
            period => self.period as f64 / period as f64,
        }
    }

    pub(crate) fn percent_of(self, whole: Weight) -> f64 {
        100.0 * self.share_of(whole)
    }
}

impl AddAssign for Weight {
    fn add_assign(&mut self, other: Weight) {
        self.period = self.period.saturating_add(other.period);
        self.samples += other.samples;
    }
}
