//! One running process's mappings of code.

use std::rc::Rc;

use super::files::{MappedFile, Sighting};
use crate::perf::Mmap;

/// The kernel reports no `munmap`. From this many mappings on, /proc is asked which of them are left.
const MANY_MAPPINGS: usize = 512;

#[derive(Clone)]
pub(super) struct Mapping {
    pub(super) start: u64,
    pub(super) end: u64,
    pub(super) offset: u64,
    pub(super) file: Rc<MappedFile>,
    /// The process that made it. A child inherits its parent's mappings.
    pub(super) maker: u32,
    /// Later mappings have higher numbers.
    pub(super) serial: u64,
}

impl Mapping {
    pub(super) fn to_record(&self, pid: u32) -> Mmap<'_> {
        let (start, length, offset, path) = (self.start, self.end - self.start, self.offset, self.file.path());
        Mmap { pid, tid: pid, start, length, offset, path, executable: true, ..Mmap::default() }
    }

    /// For a mapping that the thread `tid` has now.
    pub(super) fn seen_in(&self, tid: u32) -> Sighting {
        Sighting { tid, start: self.start, end: self.end, time: None }
    }
}

#[derive(Default)]
pub(super) struct Process {
    /// Sorted by address. They don't overlap.
    pub(super) mappings: Rc<Vec<Mapping>>,
    /// Changes when the process starts afresh, as by an exec, and is never the same for two processes.
    pub(super) generation: u64,
    pub(super) threads: usize,
    /// The serial number of the last mapping, and of the last that the walker knows. That is 0 if it knows none.
    pub(super) latest: u64,
    pub(super) known_to_walker: u64,
    /// The value of `latest` when its files were last opened.
    pub(super) opened: u64,
    /// The number of mappings when /proc was last asked.
    pub(super) confirmed: usize,
}

impl Process {
    pub(super) fn mapping_at(&self, address: u64) -> Option<&Mapping> {
        self.mappings.get(self.mappings.partition_point(|it| it.end <= address)).filter(|it| it.start <= address)
    }

    fn is_changed_by(&self, new: &Mapping) -> bool {
        // A JIT makes the same memory executable over and over.
        let same_bytes = |old: &Mapping| old.offset.wrapping_sub(old.start) == new.offset.wrapping_sub(new.start);
        let repeats = |old: &Mapping| {
            Rc::ptr_eq(&old.file, &new.file) && new.end <= old.end && (new.file.is_anonymous() || same_bytes(old))
        };
        new.start < new.end && !self.mapping_at(new.start).is_some_and(repeats)
    }

    /// Whether it is time to ask /proc which mappings are left, if there are so many.
    pub(super) fn is_too_many(&self, mappings: usize) -> bool {
        mappings > MANY_MAPPINGS.max(2 * self.confirmed)
    }

    /// Whether earlier samples could lose a mapping by this one.
    pub(super) fn is_disturbed_by(&self, new: &Mapping) -> bool {
        let next = self.mappings.get(self.mappings.partition_point(|old| old.end <= new.start));
        self.is_changed_by(new)
            && (next.is_some_and(|old| old.start < new.end) || self.is_too_many(self.mappings.len() + 1))
    }

    /// Adds a mapping in place of the parts of others that it overlaps.
    pub(super) fn insert(&mut self, new: Mapping, last_serial: &mut u64) {
        if !self.is_changed_by(&new) {
            return;
        }
        let mappings = Rc::make_mut(&mut self.mappings);
        let first = mappings.partition_point(|old| old.end <= new.start);
        let overlapped = first..mappings.partition_point(|old| old.start < new.end);
        let below = mappings[overlapped.clone()].first().map(|old| Mapping { end: new.start, ..old.clone() });
        let above = mappings[overlapped.clone()].last().map(|old| Mapping {
            start: new.end,
            offset: old.offset.wrapping_add(new.end - old.start),
            ..old.clone()
        });
        mappings.drain(overlapped);
        for piece in [above, Some(new), below].into_iter().flatten().filter(|piece| piece.start < piece.end) {
            *last_serial += 1;
            mappings.insert(first, Mapping { serial: *last_serial, ..piece });
        }
        self.latest = *last_serial;
    }

    /// Takes in the mappings that /proc lists, and drops those that are gone.
    pub(super) fn confirm(&mut self, current: Vec<Mapping>, last_serial: &mut u64) {
        // Samples that still wait may lie in a mapping that was made and removed a moment ago.
        let recent = last_serial.saturating_sub(MANY_MAPPINGS as u64 / 4);
        let is_kept = |old: &Mapping| {
            let next = current.partition_point(|it| it.end <= old.start);
            old.serial > recent || current.get(next).is_some_and(|it| it.start < old.end)
        };
        let before = self.mappings.len();
        Rc::make_mut(&mut self.mappings).retain(is_kept);
        if self.mappings.len() < before {
            self.known_to_walker = 0;
        }
        for mapping in current {
            self.insert(mapping, last_serial);
        }
        self.confirmed = self.mappings.len();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::files::Files;

    #[test]
    fn a_new_mapping_splits_trims_and_removes_older_ones() {
        let (mut files, mut process, mut serial) = (Files::default(), Process::default(), 0);
        let mut map = |path: &[u8], start, end| {
            let file = files.of(&Mmap { path, ..Mmap::default() });
            process.insert(Mapping { start, end, offset: 1000, file, maker: 1, serial: 0 }, &mut serial);
            process.mappings.iter().map(|it| (it.start, it.end, it.offset)).collect::<Vec<_>>()
        };
        map(b"/a", 100, 200);
        assert_eq!(map(b"/b", 120, 140), [(100, 120, 1000), (120, 140, 1000), (140, 200, 1040)]);
        let trimmed = [(100, 110, 1000), (110, 150, 1000), (150, 200, 1050)];
        assert_eq!(map(b"//anon", 110, 150), trimmed);
        assert_eq!(map(b"//anon", 120, 130), trimmed);
    }
}
