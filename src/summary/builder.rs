//! Interns files, functions, threads and stacks.

use rustc_hash::FxHashMap;

use super::{Event, File, Function, FunctionId, INCOMPLETE, Kind, Moment, Stack, Summary, Thread, Weight};
use crate::symbols::ObjectId;
use crate::task::CommId;
use crate::text::printable;
use crate::{Stop, perf};

/// What tells two samples apart, besides their event, command name and frames. Each costs memory.
#[derive(Clone, Copy, Default)]
pub(crate) struct Detail {
    pub(crate) threads: bool,
    pub(crate) cpus: bool,
    /// Keep every sample's time, so that memory grows with the samples.
    pub(crate) timeline: bool,
    /// Keep only this many of the innermost frames.
    pub(crate) max_stack: Option<usize>,
}

/// A sample, less its frames.
#[derive(Clone, Copy)]
pub(super) struct Occasion {
    pub(super) event: usize,
    pub(super) pid: u32,
    pub(super) tid: u32,
    pub(super) comm: CommId,
    pub(super) cpu: Option<u32>,
    pub(super) time: u64,
    pub(super) period: u64,
    pub(super) stop: Stop,
}

pub(super) struct Builder {
    summary: Summary,
    detail: Detail,
    files: FxHashMap<(String, String), usize>,
    objects: FxHashMap<Option<ObjectId>, usize>,
    functions: FxHashMap<(usize, String), FunctionId>,
    /// Each thread's index, by pid, tid and name.
    threads: FxHashMap<(u32, u32, CommId), u32>,
    /// Each stack's index and weight.
    stacks: FxHashMap<Box<[u32]>, (usize, Weight)>,
    endings: FxHashMap<(Stop, FunctionId), u64>,
    /// Reused for look-ups, so that only a new stack allocates.
    stack_key: Vec<u32>,
}

impl Builder {
    pub(super) fn new(name: String, detail: Detail) -> Self {
        let mut builder = Builder {
            summary: Summary {
                name,
                events: Vec::new(),
                files: Vec::new(),
                functions: Vec::new(),
                threads: Vec::new(),
                stacks: Vec::new(),
                timeline: Vec::new(),
                span: (u64::MAX, 0),
                date: None,
                endings: Vec::new(),
            },
            detail,
            files: FxHashMap::default(),
            functions: FxHashMap::default(),
            threads: FxHashMap::default(),
            stacks: FxHashMap::default(),
            objects: FxHashMap::default(),
            endings: FxHashMap::default(),
            stack_key: Vec::new(),
        };
        let own = builder.file_at("[fpwalk]".into(), String::new());
        // In the order of the constants INCOMPLETE and MISSING.
        for name in ["[incomplete]", "[missing]"] {
            builder.function(own, name.into(), Kind::Gap);
        }
        builder
    }

    /// `describe` gives the path and the build id of an object that is new.
    pub(super) fn file(&mut self, object: Option<ObjectId>, describe: impl FnOnce() -> (String, String)) -> usize {
        if let Some(&file) = self.objects.get(&object) {
            return file;
        }
        let (path, build_id) = describe();
        let file = self.file_at(path, build_id);
        self.objects.insert(object, file);
        file
    }

    pub(super) fn file_at(&mut self, path: String, build_id: String) -> usize {
        let files = &mut self.summary.files;
        *self.files.entry((path, build_id)).or_insert_with_key(|(path, build_id)| {
            files.push(File { path: path.clone(), build_id: build_id.clone() });
            files.len() - 1
        })
    }

    /// A function is its name in its file, so that inlined and out-of-line copies count as one.
    pub(super) fn function(&mut self, file: usize, name: String, kind: Kind) -> FunctionId {
        let functions = &mut self.summary.functions;
        *self.functions.entry((file, name)).or_insert_with_key(|(_, name)| {
            functions.push(Function { name: name.clone(), file, kind });
            (functions.len() - 1) as FunctionId
        })
    }

    /// Counts a sample whose `frames` are given outermost first.
    pub(super) fn add(&mut self, sample: &Occasion, frames: &[FunctionId]) {
        let weight = Weight { period: sample.period, samples: 1 };
        let event = self.event(sample.event);
        event.total += weight;
        event.complete += u64::from(sample.stop.is_complete());
        event.shortest_period = event.shortest_period.min(sample.period);
        event.longest_period = event.longest_period.max(sample.period);
        let (first, last) = self.summary.span;
        self.summary.span = (first.min(sample.time), last.max(sample.time));
        if !sample.stop.is_complete() {
            *self.endings.entry((sample.stop, frames.first().copied().unwrap_or(INCOMPLETE))).or_default() += 1;
        }

        let thread = self.thread(sample);
        let cpu = sample.cpu.filter(|_| self.detail.cpus).unwrap_or(Stack::NO_CPU);
        let dropped = self.detail.max_stack.map_or(0, |limit| frames.len().saturating_sub(limit));
        let key = &mut self.stack_key;
        key.clear();
        key.extend([sample.event as u32, thread, cpu]);
        if !sample.stop.is_complete() || dropped > 0 || frames.is_empty() {
            key.push(INCOMPLETE);
        }
        key.extend_from_slice(&frames[dropped..]);

        let stack = if let Some((index, sum)) = self.stacks.get_mut(key.as_slice()) {
            *sum += weight;
            *index
        } else {
            let index = self.stacks.len();
            self.stacks.insert(key.as_slice().into(), (index, weight));
            index
        };
        if self.detail.timeline {
            self.summary.timeline.push(Moment { time: sample.time, period: sample.period, stack });
        }
    }

    fn event(&mut self, index: usize) -> &mut Event {
        let events = &mut self.summary.events;
        if index >= events.len() {
            events.resize_with(index + 1, || Event {
                name: String::new(),
                recorded: perf::Event::default(),
                total: Weight::default(),
                complete: 0,
                shortest_period: u64::MAX,
                longest_period: 0,
            });
        }
        &mut events[index]
    }

    fn thread(&mut self, sample: &Occasion) -> u32 {
        let (pid, tid) = if self.detail.threads { (sample.pid, sample.tid) } else { (0, 0) };
        let next = self.threads.len() as u32;
        *self.threads.entry((pid, tid, sample.comm)).or_insert(next)
    }

    /// Events are named last, because a pipe may name them after their first samples.
    pub(super) fn finish(mut self, events: &[perf::Event], comm_name: impl Fn(CommId) -> String) -> Summary {
        for (index, recorded) in events.iter().enumerate() {
            let event = self.event(index);
            (event.name, event.recorded) = (printable(&recorded.name), recorded.clone());
        }
        self.summary
            .endings
            .extend(self.endings.into_iter().map(|((stop, function), samples)| (stop, function, samples)));
        self.summary.endings.sort_unstable();
        let mut threads: Vec<_> = self.threads.into_iter().collect();
        threads.sort_unstable_by_key(|&(_, index)| index);
        let thread = |((pid, tid, comm), _): ((u32, u32, _), _)| Thread {
            pid: pid.cast_signed(),
            tid: tid.cast_signed(),
            comm: comm_name(comm),
        };
        self.summary.threads = threads.into_iter().map(thread).collect();

        let mut stacks = Vec::new();
        stacks.resize_with(self.stacks.len(), || Stack { key: Box::default(), weight: Weight::default() });
        for (key, (index, weight)) in self.stacks {
            stacks[index] = Stack { key, weight };
        }
        let (first, last) = self.summary.span;
        Summary { stacks, span: (first.min(last), last), ..self.summary }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::summary::example::{Example, summary};

    fn paths(summary: &Summary) -> Vec<(String, u64, u64)> {
        let path = |stack: &Stack| {
            stack.frames().iter().map(|&id| summary.function(id).name.as_str()).collect::<Vec<_>>().join(" ")
        };
        summary.stacks.iter().map(|stack| (path(stack), stack.weight.samples, stack.weight.period)).collect()
    }

    #[test]
    fn equal_stacks_share_an_entry() {
        let summary = summary(&[("main a", 2), ("... a", 1), ("main a", 3)]);
        assert_eq!(paths(&summary), [("main a".into(), 5, 5000), ("[incomplete] a".into(), 1, 1000)]);
        assert_eq!((summary.samples(), summary.complete_samples()), (6, 5));
        assert!(summary.timeline.iter().map(|moment| moment.stack).eq([0, 0, 1, 0, 0, 0]));
    }

    #[test]
    fn events_stay_apart() {
        let mut example = Example::new(Detail::default());
        example.add("main", 2).event(1).add("main", 3);
        let summary = example.finish();
        assert!(summary.stacks_of(1).map(|stack| stack.weight.samples).eq([3]));
        assert!(summary.events.iter().map(|event| event.total.samples).eq([2, 3]));
    }

    #[test]
    fn threads_of_one_name_split_stacks_only_on_request() {
        for (threads, stacks) in [(false, 1), (true, 2)] {
            let mut example = Example::new(Detail { threads, ..Detail::default() });
            example.add("main", 1);
            example.next.tid += 1;
            example.add("main", 1);
            assert_eq!(example.finish().stacks.len(), stacks);
        }
    }

    #[test]
    fn a_stack_cut_to_length_does_not_pose_as_whole() {
        let mut example = Example::new(Detail { max_stack: Some(2), ..Detail::default() });
        example.add("main a b", 1).add("main a", 1);
        let summary = example.finish();
        assert_eq!(paths(&summary), [("[incomplete] a b".into(), 1, 1000), ("main a".into(), 1, 1000)]);
        assert_eq!(summary.complete_samples(), 2);
    }

    #[test]
    fn absurd_periods_saturate() {
        let mut example = Example::new(Detail::default());
        example.next.period = u64::MAX;
        example.add("main", 2);
        assert_eq!(example.finish().events[0].total, Weight { period: u64::MAX, samples: 2 });
    }
}
