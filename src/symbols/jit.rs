//! The perf maps of all processes.

use std::iter;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::perf_map::PerfMap;
use crate::store::{Fault, Search, Store, Text};

/// Process ids are used again, so a line of ancestors could be a circle.
const MAX_ANCESTORS: usize = 16;

#[derive(Default)]
pub(super) struct PerfMaps {
    loaded: FxHashMap<u32, (Option<Arc<PerfMap>>, Search)>,
    /// For a process that has inherited generated code, the one that it was forked from.
    pub(super) parents: FxHashMap<u32, u32>,
}

impl PerfMaps {
    pub(super) fn own(&mut self, pid: u32, store: &Store) -> &(Option<Arc<PerfMap>>, Search) {
        self.loaded.entry(pid).or_insert_with(|| {
            let mut search = Search::default();
            let parse = |text: &Text| PerfMap::parse(text.bytes.clone()).map_err(|why| Fault::Unusable(why.into()));
            (store.perf_map(pid, &mut search, parse).map(Arc::new), search)
        })
    }

    /// The process's map, and then those of its ancestors: they name the code that was generated before it was forked.
    pub(super) fn with_inherited(&mut self, pid: u32, store: &Store) -> Vec<Arc<PerfMap>> {
        let line =
            Vec::from_iter(iter::successors(Some(pid), |pid| self.parents.get(pid).copied()).take(MAX_ANCESTORS));
        line.into_iter().filter_map(|pid| self.own(pid, store).0.clone()).collect()
    }
}
