//! What is mapped where, in one process or in the kernel.

use std::sync::atomic::{AtomicUsize, Ordering};

use crate::ordered_map::SharedMap;
use crate::symbols::ObjectId;

/// The addresses `start..end` show `object` from `offset` on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Mapping {
    pub(crate) start: u64,
    pub(crate) end: u64,
    /// A file offset. Kernel, module and JIT mappings are named by run-time address, so theirs equals `start`.
    pub(crate) offset: u64,
    pub(crate) object: ObjectId,
    pub(crate) executable: bool,
}

impl Mapping {
    /// Where `address` lies in the mapped object.
    pub(crate) fn offset_of(&self, address: u64) -> u64 {
        address.wrapping_sub(self.start).wrapping_add(self.offset)
    }
}

/// Mappings that don't overlap, by their start. Clones share all but the tree nodes that lead to their differences.
#[derive(Clone, Debug, Default)]
struct Tree {
    version: u64,
    by_start: SharedMap<u64, Mapping>,
}

impl Tree {
    fn find(&self, address: u64) -> Option<&Mapping> {
        let (_, mapping) = self.by_start.range(..=address).next_back()?;
        (address < mapping.end).then_some(mapping)
    }

    fn add(&mut self, mapping: Mapping) {
        static LAST_VERSION: AtomicUsize = AtomicUsize::new(0);
        self.version = LAST_VERSION.fetch_add(1, Ordering::Relaxed) as u64 + 1;
        if mapping.start < mapping.end {
            self.by_start.insert_mut(mapping.start, mapping);
        }
    }

    /// Removes the parts of mappings that lie in `start..end`, which is not empty, and puts `new` there.
    fn replace(&mut self, (start, end): (u64, u64), new: Option<Mapping>) {
        while let Some((_, &old)) = self.by_start.range(..=end - 1).next_back().filter(|(_, old)| old.end > start) {
            self.add(Mapping { start: end, offset: old.offset_of(end), ..old });
            // Overwriting an entry costs much less than removing one.
            if old.start < start || (old.start == start && new.is_some()) {
                self.add(Mapping { end: start, ..old });
                break;
            }
            self.by_start.remove_mut(&old.start);
        }
        new.into_iter().for_each(|new| self.add(new));
    }
}

/// A clone is cheap, as a fork is, and shares the versions until either side changes.
#[derive(Clone, Debug, Default)]
pub(crate) struct AddressSpace {
    all: Tree,
    /// The executable mappings of files. They stay few while a JIT compiler maps new code without end.
    files: Tree,
}

impl AddressSpace {
    /// Equal versions mean equal mappings, across all spaces. Version 0 is the empty space.
    pub(crate) fn version(&self) -> u64 {
        self.all.version
    }

    pub(crate) fn find(&self, address: u64) -> Option<&Mapping> {
        self.all.find(address)
    }

    pub(super) fn find_file(&self, address: u64) -> Option<&Mapping> {
        self.files.find(address)
    }

    /// In address order.
    pub(crate) fn mappings(&self) -> impl DoubleEndedIterator<Item = &Mapping> + ExactSizeIterator {
        self.all.by_start.values()
    }

    /// The mappings of code that comes from a file or the vDSO, in address order.
    pub(crate) fn files(&self) -> impl DoubleEndedIterator<Item = &Mapping> + ExactSizeIterator {
        self.files.by_start.values()
    }

    /// Like `version`, for `files` alone.
    pub(crate) fn files_version(&self) -> u64 {
        self.files.version
    }

    /// Adds a mapping of a file. There is no record of an unmap, so it replaces the parts of others that it overlaps.
    pub(crate) fn insert(&mut self, new: Mapping) {
        self.replace(new, new.executable);
    }

    /// The same for memory that has no file.
    pub(crate) fn insert_anonymous(&mut self, new: Mapping) {
        self.replace(new, false);
    }

    fn replace(&mut self, new: Mapping, is_code_of_file: bool) {
        if new.start < new.end && self.all.by_start.get(&new.start) != Some(&new) {
            self.files.replace((new.start, new.end), is_code_of_file.then_some(new));
            self.all.replace((new.start, new.end), Some(new));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn mapping(start: u64, end: u64, offset: u64, object: u32) -> Mapping {
        Mapping { start, end, offset, object: ObjectId(object), executable: true }
    }

    #[test]
    fn a_new_mapping_splits_trims_and_removes_older_ones() {
        let mut space = AddressSpace::default();
        space.insert(mapping(100, 200, 1000, 1));
        space.insert(mapping(120, 140, 0, 2));
        let split = [mapping(100, 120, 1000, 1), mapping(120, 140, 0, 2), mapping(140, 200, 1040, 1)];
        assert!(space.mappings().eq(&split));
        space.insert(mapping(110, 150, 0, 3));
        let trimmed = [mapping(100, 110, 1000, 1), mapping(110, 150, 0, 3), mapping(150, 200, 1050, 1)];
        assert!(space.mappings().eq(&trimmed));
        assert_eq!([99, 100, 199, 200].map(|address| space.find(address).is_some()), [false, true, true, false]);
    }

    #[test]
    fn each_address_shows_the_last_mapping_over_it() {
        let (mut random, mut space) = (fastrand::Rng::with_seed(1), AddressSpace::default());
        let mut due = [None; 40];
        for object in 0..2000 {
            let (start, is_file) = (random.u64(..30), random.bool());
            let new = mapping(start, start + random.u64(..10), 100, object);
            if is_file {
                space.insert(new)
            } else {
                space.insert_anonymous(new)
            }
            (new.start..new.end).for_each(|at| due[at as usize] = Some(((new.object, new.offset_of(at)), is_file)));
            for (at, due) in (0..).zip(due) {
                let shown = |mapping: &Mapping| (mapping.object, mapping.offset_of(at));
                assert_eq!(space.find(at).map(shown), due.map(|due| due.0));
                assert_eq!(space.find_file(at).map(shown), due.filter(|due| due.1).map(|due| due.0));
            }
        }
    }

    #[test]
    fn generated_code_changes_the_files_only_where_it_covers_one() {
        let mut space = AddressSpace::default();
        space.insert(mapping(100, 200, 0, 1));
        let version = space.files_version();
        space.insert_anonymous(mapping(300, 400, 300, 2));
        assert_eq!(space.files_version(), version);
        space.insert_anonymous(mapping(150, 250, 150, 2));
        assert_ne!(space.files_version(), version);
        assert!(space.files().eq(&[mapping(100, 150, 0, 1)]));
    }

    #[test]
    fn a_fork_shares_the_version_until_it_changes() {
        let mut parent = AddressSpace::default();
        parent.insert(mapping(100, 200, 0, 1));
        let mut child = parent.clone();
        assert_eq!(child.version(), parent.version());
        child.insert(mapping(300, 400, 0, 2));
        assert_ne!(child.version(), parent.version());
        assert_eq!(parent.find(300), None);
    }
}
