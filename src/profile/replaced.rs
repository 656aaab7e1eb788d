//! Noticing that a file was replaced while perf recorded it.
//!
//! Unless the kernel gives build ids, perf reads them from the mapped paths when it ends. A plugin that was rebuilt
//! in between then has the new build's id, and its earlier samples would get the new build's names.

use std::path::Path;

use rustc_hash::FxHashMap;

use crate::perf::{Header, Mmap, Reader, Record};
use crate::store::{Inode, SEARCHES, Store};

/// A path, and the major and minor number of the device that it lies on.
type Name = (Vec<u8>, u32, u32);
/// An inode's number and generation.
type Identity = (u64, u64);

#[derive(Default)]
pub(super) struct ReplacedFiles {
    /// For a path that the table of build ids lists more than once: the file that was mapped from it last.
    last_files: FxHashMap<Name, Identity>,
    /// The times of the first and the last sample, if the header has them.
    span: Option<(u64, u64)>,
}

fn identify(mmap: &Mmap) -> Option<(Name, Identity)> {
    let (major, minor, number) = mmap.inode?;
    Some(((mmap.path.into(), major, minor), (number, mmap.inode_generation)))
}

impl ReplacedFiles {
    /// `path` is the recording's, if it can be read twice. That is needed only if a path was mapped as several files.
    pub(super) fn new(header: &Header, path: Option<&Path>) -> Self {
        let is_suspect = header.build_ids.values().any(|entry| entry.is_repeated);
        let last_files = path.filter(|_| is_suspect).and_then(last_files).unwrap_or_default();
        Self { last_files, span: header.sample_span() }
    }

    /// Whether the file at the mapping's path was another one by the time that the recording ended.
    pub(super) fn holds(&self, mmap: &Mmap, time: u64, store: &Store) -> bool {
        let is_self_describing = mmap.build_id.is_some() || mmap.fingerprint.is_some();
        if !SEARCHES || is_self_describing || !mmap.executable || self.span.is_none() && self.last_files.is_empty() {
            return false;
        }
        let Some((name @ (_, major, minor), (number, generation))) = &identify(mmap) else { return false };
        // A mapping that perf found in /proc has no generation.
        let is_other = |last: &Identity| last.0 != *number || *generation != 0 && last.1 != *generation;
        let inode = Inode { major: *major, minor: *minor, number: *number };
        self.last_files.get(name).is_some_and(is_other)
            || self.span.is_some_and(|(first, last)| {
                let age = last.saturating_sub(if time == 0 { first } else { time });
                store.was_replaced_on_host(mmap.path, inode, age)
            })
    }
}

fn last_files(recording: &Path) -> Option<FxHashMap<Name, Identity>> {
    let (mut reader, mut last_files) = (Reader::open(recording).ok()?, FxHashMap::default());
    while let Some(batch) = reader.next_batch().ok()? {
        let header = &batch.header;
        // Mappings from before the recording have time 0, and say nothing of which file came last.
        for (raw, _) in batch.records().filter(|&(raw, _)| header.time_of(raw) != Some(0)) {
            if let Some(Record::Mmap(mmap)) = Record::parse(raw, header.order)
                && header.build_ids.get(mmap.path).is_some_and(|entry| entry.is_repeated)
            {
                last_files.extend(identify(&mmap));
            }
        }
    }
    Some(last_files)
}
