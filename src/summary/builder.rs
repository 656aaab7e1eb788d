//! Interns files, functions, locations, threads and stacks.

use rustc_hash::FxHashMap;

use super::naming::{Matching, name_all};
use super::{
    Event, File, Function, FunctionId, INCOMPLETE, Kind, Line, Location, LocationIndex, SourceFile, Stack, Summary,
    Symbol, Thread, TimedSample, Weight,
};
use crate::symbols::ObjectId;
use crate::task::CommId;
use crate::text::printable;
use crate::{Stop, perf};

/// What tells two samples apart, besides their event, command name and frames. Each costs memory.
#[derive(Clone, Copy, Default)]
pub(crate) struct Detail {
    pub(crate) threads: bool,
    pub(crate) cpus: bool,
    /// Each frame's address and source lines.
    pub(crate) locations: bool,
    /// Keep every sample's time, so that memory grows with the samples.
    pub(crate) timeline: bool,
    /// Keep only this many of the innermost frames.
    pub(crate) max_stack: Option<usize>,
    /// Neither fold nor cut long names.
    pub(crate) full_names: bool,
}

/// A sample, less its frames.
#[derive(Clone, Copy)]
pub(super) struct SampleHeader {
    pub(super) event: usize,
    pub(super) pid: u32,
    pub(super) tid: u32,
    pub(super) comm: CommId,
    pub(super) cpu: Option<u32>,
    pub(super) time: u64,
    pub(super) period: u64,
    pub(super) stop: Stop,
}

/// A sample's stack, outermost first.
#[derive(Default)]
pub(super) struct CallPath {
    pub(super) frames: Vec<FunctionId>,
    /// Only with [`Detail::locations`].
    pub(super) locations: Vec<LocationIndex>,
    /// From [`Builder::wait`].
    pub(super) wait: Option<FunctionId>,
}

pub(super) struct Builder {
    summary: Summary,
    detail: Detail,
    files: FxHashMap<(String, String), usize>,
    objects: FxHashMap<Option<ObjectId>, usize>,
    /// The functions of each file and name. Overloads and `static` namesakes make it more than one.
    functions: FxHashMap<(usize, String), Vec<FunctionId>>,
    source_files: FxHashMap<String, usize>,
    /// Each thread's index, by pid, tid and name.
    threads: FxHashMap<(u32, u32, CommId), u32>,
    /// Each stack's index and weight.
    stacks: FxHashMap<Box<[u32]>, (usize, Weight)>,
    endings: FxHashMap<(Stop, FunctionId), u64>,
    /// Reused for look-ups, so that only a new stack allocates.
    stack_key: Vec<u32>,
}

/// The file of the frames that are not code.
const OWN_FILE: usize = 0;
/// The kernel's idle task.
const IDLE_PID: u32 = 0;

impl Builder {
    pub(super) fn new(name: String, detail: Detail) -> Self {
        let (files, objects, functions, source_files, threads, stacks, endings, stack_key) = Default::default();
        let summary = Summary { name, span: (u64::MAX, 0), ..Summary::default() };
        let mut builder =
            Builder { summary, detail, files, objects, functions, source_files, threads, stacks, endings, stack_key };
        builder.file_at(File { path: "[fpwalk]".into(), build_id: String::new(), object: None });
        // In the order of the constants INCOMPLETE and MISSING.
        for name in ["[incomplete]", "[missing]"] {
            let gap = builder.function(OWN_FILE, Kind::Gap, Symbol::called(name));
            builder.location_somewhere_in(gap);
        }
        builder
    }

    /// `describe` gives the path and the build id of an object that is new.
    pub(super) fn file(&mut self, object: Option<ObjectId>, describe: impl FnOnce() -> (String, String)) -> usize {
        if let Some(&file) = self.objects.get(&object) {
            return file;
        }
        let (path, build_id) = describe();
        let file = self.file_at(File { path, build_id, object });
        self.objects.insert(object, file);
        file
    }

    pub(super) fn file_at(&mut self, file: File) -> usize {
        let files = &mut self.summary.files;
        *self.files.entry((file.path.clone(), file.build_id.clone())).or_insert_with(|| {
            files.push(file);
            files.len() - 1
        })
    }

    /// A function is a symbol of a file. Inlined copies, which have no start and may lack a signature, count as the
    /// first function that they could be.
    pub(super) fn function(&mut self, file: usize, kind: Kind, symbol: Symbol) -> FunctionId {
        fn may_be_equal<T: PartialEq>(first: &Option<T>, second: &Option<T>) -> bool {
            first.is_none() || second.is_none() || first == second
        }
        let functions = &mut self.summary.functions;
        let namesakes = self.functions.entry((file, symbol.name.clone())).or_default();
        for &id in namesakes.iter() {
            let known = &mut functions[id as usize].symbol;
            if may_be_equal(&known.signature, &symbol.signature) && may_be_equal(&known.start, &symbol.start) {
                known.signature = known.signature.take().or(symbol.signature);
                known.start = known.start.or(symbol.start);
                return id;
            }
        }
        let id = functions.len() as FunctionId;
        functions.push(Function::new(file, kind, symbol));
        namesakes.push(id);
        id
    }

    /// The frame that says what a thread waited in. The `reason` is empty if that is unknown.
    pub(super) fn wait(&mut self, reason: &str) -> FunctionId {
        let name = if reason.is_empty() { "[waiting]".into() } else { format!("[waiting: {reason}]") };
        self.function(OWN_FILE, Kind::Wait, Symbol::called(name))
    }

    pub(super) fn location(&mut self, location: Location) -> LocationIndex {
        self.summary.locations.push(location);
        (self.summary.locations.len() - 1) as LocationIndex
    }

    /// A location of which nothing is known but its function.
    pub(super) fn location_somewhere_in(&mut self, function: FunctionId) -> LocationIndex {
        self.location(Location { address: None, lines: vec![Line { function, source: None }] })
    }

    pub(super) fn source_file(&mut self, path: &str) -> usize {
        let next = self.source_files.len();
        *self.source_files.entry(printable(path)).or_insert(next)
    }

    pub(super) fn add(&mut self, sample: &SampleHeader, path: &CallPath) {
        let weight = Weight { period: sample.period, samples: 1 };
        self.count(sample, weight, path);
        self.make_key(sample, path);
        let stack = if let Some((index, sum)) = self.stacks.get_mut(self.stack_key.as_slice()) {
            *sum += weight;
            *index
        } else {
            let index = self.stacks.len();
            self.stacks.insert(self.stack_key.as_slice().into(), (index, weight));
            index
        };
        if self.detail.timeline {
            self.summary.timeline.push(TimedSample { time: sample.time, period: sample.period, stack });
        }
    }

    /// Adds a sample to the totals.
    fn count(&mut self, sample: &SampleHeader, weight: Weight, path: &CallPath) {
        let event = self.event(sample.event);
        event.total += weight;
        if path.wait.is_some() {
            event.waiting += weight;
        } else if sample.pid == IDLE_PID {
            event.idle += weight;
        }
        event.complete += u64::from(sample.stop.is_complete());
        event.shortest_period = event.shortest_period.min(sample.period);
        event.longest_period = event.longest_period.max(sample.period);
        let (first, last) = self.summary.span;
        self.summary.span = (first.min(sample.time), last.max(sample.time));
        if !sample.stop.is_complete() {
            *self.endings.entry((sample.stop, path.frames.first().copied().unwrap_or(INCOMPLETE))).or_default() += 1;
        }
    }

    /// Lays out `stack_key` as [`Stack`] reads it.
    fn make_key(&mut self, sample: &SampleHeader, path: &CallPath) {
        let thread = self.thread(sample);
        let cpu = sample.cpu.filter(|_| self.detail.cpus).unwrap_or(Stack::NO_CPU);
        let limit = self.detail.max_stack.unwrap_or(usize::MAX);
        let append = |key: &mut Vec<u32>, frames: &[u32]| {
            if !sample.stop.is_complete() || frames.len() > limit || frames.is_empty() {
                key.push(INCOMPLETE);
            }
            key.extend_from_slice(&frames[frames.len().saturating_sub(limit)..]);
        };
        let key = &mut self.stack_key;
        key.clear();
        key.extend([sample.event as u32, thread, cpu, 0, 0]);
        append(key, &path.frames);
        key[Stack::END_OF_FRAMES] = key.len() as u32;
        key.extend(path.wait);
        key[Stack::FIRST_LOCATION] = key.len() as u32;
        if self.detail.locations {
            append(key, &path.locations);
        }
    }

    fn event(&mut self, index: usize) -> &mut Event {
        let events = &mut self.summary.events;
        if index >= events.len() {
            events.resize_with(index + 1, Event::default);
        }
        &mut events[index]
    }

    fn thread(&mut self, sample: &SampleHeader) -> u32 {
        let (pid, tid) = if self.detail.threads { (sample.pid, sample.tid) } else { (0, 0) };
        let next = self.threads.len() as u32;
        *self.threads.entry((pid, tid, sample.comm)).or_insert(next)
    }

    /// The stacks that were added since the last call, in order of first appearance.
    pub(super) fn take_stacks(&mut self) -> Vec<Stack> {
        let mut stacks = vec![Stack::default(); self.stacks.len()];
        for (key, (index, weight)) in self.stacks.drain() {
            stacks[index] = Stack { key, weight };
        }
        stacks
    }

    /// The files and functions so far, in a summary that has nothing else.
    #[cfg(feature = "top")]
    pub(super) fn names_so_far(&self) -> Summary {
        let Summary { files, functions, .. } = &self.summary;
        let mut summary = Summary { files: files.clone(), functions: functions.clone(), ..Summary::default() };
        name_all(&mut summary.functions.iter_mut().collect::<Vec<_>>(), Matching::BySymbol, !self.detail.full_names);
        summary
    }

    /// Events are named last, because a pipe may name them after their first samples.
    pub(super) fn finish(mut self, events: &[perf::Event], comm_name: impl Fn(CommId) -> String) -> Summary {
        for (index, recorded) in events.iter().enumerate() {
            let event = self.event(index);
            (event.name, event.recorded) = (printable(&recorded.name), recorded.clone());
        }
        let stacks = self.take_stacks();
        let mut summary = Summary { stacks, ..self.summary };
        summary.span.0 = summary.span.0.min(summary.span.1);
        summary.endings.extend(self.endings.into_iter().map(|((stop, function), samples)| (stop, function, samples)));
        summary.endings.sort_unstable();
        for (pid, tid, comm) in in_order(self.threads) {
            summary.threads.push(Thread { pid: pid.cast_signed(), tid: tid.cast_signed(), comm: comm_name(comm) });
        }
        let paths = in_order(self.source_files);
        let short_names = short_names_of_paths(&paths.iter().map(String::as_str).collect::<Vec<_>>());
        summary.source_files =
            paths.into_iter().zip(short_names).map(|(path, short_name)| SourceFile { path, short_name }).collect();
        name_all(&mut summary.functions.iter_mut().collect::<Vec<_>>(), Matching::BySymbol, !self.detail.full_names);
        summary
    }
}

/// The keys of a table of indexes, by index.
fn in_order<Key, Index: Ord + Copy>(indexes: FxHashMap<Key, Index>) -> Vec<Key> {
    let mut entries: Vec<_> = indexes.into_iter().collect();
    entries.sort_unstable_by_key(|&(_, index)| index);
    entries.into_iter().map(|(key, _)| key).collect()
}

/// For each of some distinct paths, the shortest ending that no other has.
fn short_names_of_paths(paths: &[&str]) -> Vec<String> {
    fn endings(path: &str) -> impl Iterator<Item = &str> {
        path.rmatch_indices('/').map(|(slash, _)| &path[slash + 1..]).chain([path])
    }
    let mut uses: FxHashMap<&str, usize> = FxHashMap::default();
    for ending in paths.iter().flat_map(|path| endings(path)) {
        *uses.entry(ending).or_default() += 1;
    }
    paths.iter().map(|path| endings(path).find(|ending| uses[ending] == 1).unwrap_or(path).into()).collect()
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
        assert!(summary.timeline.iter().map(|sample| sample.stack).eq([0, 0, 1, 0, 0, 0]));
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
    fn a_function_is_its_symbol_and_inlined_copies_join_it() {
        let mut builder = Builder::new(String::new(), Detail::default());
        let mut function = |signature: Option<&str>, start| {
            let symbol = Symbol { signature: signature.map(String::from), start, ..Symbol::called("parse") };
            builder.function(0, Kind::User, symbol)
        };
        let inlined = function(Some("parse(int)"), None);
        assert_eq!(function(Some("parse(int)"), Some(0x100)), inlined);
        let (overload, namesake) =
            (function(Some("parse(char)"), Some(0x200)), function(Some("parse(int)"), Some(0x300)));
        assert_eq!([overload, namesake], [inlined + 1, inlined + 2]);
        assert_eq!(function(Some("parse(char)"), None), overload);
    }

    #[test]
    fn source_files_of_one_name_show_their_folders() {
        let paths = ["/src/a/mod.rs", "/src/b/mod.rs", "/src/main.rs", "/x/b/mod.rs"];
        assert_eq!(short_names_of_paths(&paths), ["a/mod.rs", "src/b/mod.rs", "main.rs", "x/b/mod.rs"]);
    }

    #[test]
    fn absurd_periods_saturate() {
        let mut example = Example::new(Detail::default());
        example.next.period = u64::MAX;
        example.add("main", 2);
        assert_eq!(example.finish().events[0].total, Weight { period: u64::MAX, samples: 2 });
    }
}
