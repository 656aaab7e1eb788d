//! What is mapped where, in one process or in the kernel.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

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

/// Mappings that don't overlap. A clone is cheap, as a fork is, and shares the version until either side changes.
#[derive(Clone, Debug, Default)]
pub(crate) struct AddressSpace {
    version: u64,
    by_start: Arc<BTreeMap<u64, Mapping>>,
}

impl AddressSpace {
    /// Equal versions mean equal mappings, across all spaces. Version 0 is the empty space.
    pub(crate) fn version(&self) -> u64 {
        self.version
    }

    pub(crate) fn find(&self, address: u64) -> Option<&Mapping> {
        let (_, mapping) = self.by_start.range(..=address).next_back()?;
        (address < mapping.end).then_some(mapping)
    }

    /// In address order.
    pub(crate) fn mappings(&self) -> impl DoubleEndedIterator<Item = &Mapping> + ExactSizeIterator + Clone {
        self.by_start.values()
    }

    /// Adds a mapping. There is no record of an unmap, so it replaces the parts of others that it overlaps.
    pub(crate) fn insert(&mut self, new: Mapping) {
        static LAST_VERSION: AtomicUsize = AtomicUsize::new(0);
        if new.start >= new.end || self.by_start.get(&new.start) == Some(&new) {
            return;
        }
        self.version = LAST_VERSION.fetch_add(1, Ordering::Relaxed) as u64 + 1;
        let by_start = Arc::make_mut(&mut self.by_start);
        while let Some((_, &old)) = by_start.range(..new.end).next_back().filter(|(_, old)| old.end > new.start) {
            by_start.remove(&old.start);
            if old.start < new.start {
                by_start.insert(old.start, Mapping { end: new.start, ..old });
            }
            if old.end > new.end {
                by_start.insert(new.end, Mapping { start: new.end, offset: old.offset_of(new.end), ..old });
            }
        }
        by_start.insert(new.start, new);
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
