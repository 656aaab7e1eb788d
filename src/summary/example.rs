//! Small summaries for tests.

use rustc_hash::FxHashMap;

use super::builder::{Builder, CallPath, SampleHeader};
use super::{Detail, File, FunctionId, Kind, LocationIndex, MISSING, Summary, Symbol};
use crate::symbols::ObjectId;
use crate::task::CommId;
use crate::{Stop, perf};

pub(crate) struct Example {
    builder: Builder,
    /// Each function has one.
    locations: FxHashMap<FunctionId, LocationIndex>,
    pub(super) next: SampleHeader,
}

impl Example {
    pub(crate) fn new(detail: Detail) -> Self {
        let next = SampleHeader {
            event: 0,
            pid: 7,
            tid: 7,
            comm: CommId(0),
            cpu: None,
            time: 0,
            period: 1000,
            stop: Stop::Root,
        };
        Example { builder: Builder::new("example.data".into(), detail), locations: FxHashMap::default(), next }
    }

    /// Sets the period of the samples that follow.
    pub(crate) fn period(&mut self, period: u64) -> &mut Self {
        self.next.period = period;
        self
    }

    /// Sets their event: 0 is cpu-clock, and 1 page-faults.
    pub(crate) fn event(&mut self, event: usize) -> &mut Self {
        self.next.event = event;
        self
    }

    /// Adds `count` samples of `path`: names from the root, with `...` for a lost root. `sys_*` is kernel code,
    /// and ` / futex` at the end makes it a wait.
    pub(crate) fn add(&mut self, path: &str, count: u64) -> &mut Self {
        self.next.stop = if path.starts_with("... ") { Stop::ChainEnded } else { Stop::Root };
        let intern = |name: &str| {
            if name == "[missing]" {
                return MISSING;
            }
            let (path, kind) =
                if name.starts_with("sys_") { ("[kernel.kallsyms]", Kind::Kernel) } else { ("/bin/app", Kind::User) };
            let file =
                self.builder.file_at(File { path: path.into(), build_id: String::new(), object: Some(ObjectId(0)) });
            self.builder.function(file, kind, Symbol { is_made_up: name.contains("+0x"), ..Symbol::called(name) })
        };
        let (path, wait) = path.split_once(" / ").map_or((path, None), |(path, wait)| (path, Some(wait)));
        let frames: Vec<_> = path.trim_start_matches("... ").split(' ').map(intern).collect();
        let location = |&id| *self.locations.entry(id).or_insert_with(|| self.builder.location_somewhere_in(id));
        let locations = frames.iter().map(location).collect();
        let path = CallPath { frames, locations, wait: wait.map(|reason| self.builder.wait(reason)) };
        for _ in 0..count {
            self.next.time += 1_000_000;
            self.builder.add(&self.next, &path);
        }
        self
    }

    pub(crate) fn finish(self) -> Summary {
        let software =
            |name: &str, config| perf::Event { name: name.into(), kind: 1, config, ..perf::Event::default() };
        self.builder.finish(&[software("cpu-clock", 0), software("page-faults", 2)], |_| "app".into())
    }
}

pub(crate) fn summary(paths: &[(&str, u64)]) -> Summary {
    let mut example = Example::new(Detail { threads: true, timeline: true, locations: true, ..Detail::default() });
    for &(path, count) in paths {
        example.add(path, count);
    }
    example.finish()
}

/// What `write` writes.
pub(crate) fn text(write: impl FnOnce(&mut Vec<u8>) -> std::io::Result<()>) -> String {
    let mut bytes = Vec::new();
    write(&mut bytes).unwrap();
    String::from_utf8(bytes).unwrap()
}
