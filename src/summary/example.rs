//! Small summaries for tests.

use super::builder::{Builder, Occasion};
use super::{Detail, Kind, MISSING, Summary};
use crate::task::CommId;
use crate::{Stop, perf};

pub(crate) struct Example {
    builder: Builder,
    pub(super) next: Occasion,
}

impl Example {
    pub(crate) fn new(detail: Detail) -> Self {
        let next =
            Occasion { event: 0, pid: 7, tid: 7, comm: CommId(0), cpu: None, time: 0, period: 1000, stop: Stop::Root };
        Example { builder: Builder::new("example.data".into(), detail), next }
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

    /// Adds `count` samples of `path`: names from the root, with `...` for a lost root. `sys_*` is kernel code.
    pub(crate) fn add(&mut self, path: &str, count: u64) -> &mut Self {
        self.next.stop = if path.starts_with("... ") { Stop::ChainEnded } else { Stop::Root };
        let intern = |name: &str| {
            if name == "[missing]" {
                return MISSING;
            }
            let (path, kind) =
                if name.starts_with("sys_") { ("[kernel.kallsyms]", Kind::Kernel) } else { ("/bin/app", Kind::User) };
            let file = self.builder.file_at(path.into(), String::new());
            self.builder.function(file, name.into(), kind)
        };
        let frames: Vec<_> = path.trim_start_matches("... ").split(' ').map(intern).collect();
        for _ in 0..count {
            self.next.time += 1_000_000;
            self.builder.add(&self.next, &frames);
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
    let mut example = Example::new(Detail { threads: true, timeline: true, ..Detail::default() });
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
