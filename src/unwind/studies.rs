//! What is known about each location. Most locations share their answer with many others, so the answers stay in the cache.

use rustc_hash::FxHashMap;

use super::{LocationId, Study};
use crate::descriptor::Arch;
use crate::walk::{Next, Stride};

/// The index of no study.
const UNSTUDIED: u32 = u32::MAX;

#[derive(Default)]
pub(super) struct Studies {
    /// By location, an index into `distinct`.
    of_location: Vec<u32>,
    distinct: Vec<(Study, Option<Stride>)>,
    indexes: FxHashMap<(Study, Option<Stride>), u32>,
}

impl Studies {
    #[inline(always)]
    pub fn index_of(&self, location: LocationId) -> Option<usize> {
        self.of_location.get(location.0 as usize).filter(|&&index| index != UNSTUDIED).map(|&index| index as usize)
    }

    #[inline(always)]
    pub fn get(&self, index: usize) -> &Study {
        &self.distinct[index].0
    }

    #[inline(always)]
    pub fn stride(&self, location: LocationId) -> Option<&Stride> {
        self.distinct.get(*self.of_location.get(location.0 as usize)? as usize)?.1.as_ref()
    }

    /// `arch` is that of the location's file, if it has one.
    pub fn insert(&mut self, location: LocationId, study: Study, arch: Option<&Arch>) -> usize {
        let stride = match (study.next, arch) {
            (Ok(Next::Rule(rule, origin)), Some(arch)) if !study.rewrites_return => Stride::of(arch, &rule, origin),
            _ => None,
        };
        let index = *self.indexes.entry((study, stride)).or_insert_with(|| {
            self.distinct.push((study, stride));
            self.distinct.len() as u32 - 1
        });
        self.of_location.resize(self.of_location.len().max(location.0 as usize + 1), UNSTUDIED);
        self.of_location[location.0 as usize] = index;
        index as usize
    }
}
