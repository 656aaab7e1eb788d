//! Tells a thread that has no machine what each site is, once, before the first stack that holds it.

use rustc_hash::FxHashMap;

use super::place::FunctionKey;
use super::{Frame, Machine};
use crate::unwind::SiteId;

/// What a parcel says of the sites that it is the first to hold. `P` describes a place.
pub(crate) struct Introductions<P> {
    pub(crate) places: Vec<(SiteId, P)>,
    pub(crate) siblings: Vec<Sibling>,
}

/// A site whose place is that of an earlier one in the same function, but for the offsets.
pub(crate) struct Sibling {
    pub(crate) site: SiteId,
    pub(crate) earlier: SiteId,
    pub(crate) offset_in_symbol: u64,
}

impl<P> Default for Introductions<P> {
    fn default() -> Self {
        Self { places: Vec::new(), siblings: Vec::new() }
    }
}

impl<P> Introductions<P> {
    pub(crate) fn size(&self) -> usize {
        size_of_val(&self.places[..]) + size_of_val(&self.siblings[..])
    }

    pub(crate) fn clear(&mut self) {
        self.places.clear();
        self.siblings.clear();
    }
}

pub(crate) struct Introducer<P> {
    describe: fn(&mut Machine, &Frame) -> P,
    finds_siblings: bool,
    /// A bit for each site.
    introduced: Vec<u64>,
    first_sites: FxHashMap<FunctionKey, SiteId>,
}

impl<P> Introducer<P> {
    pub(crate) fn new(describe: fn(&mut Machine, &Frame) -> P, finds_siblings: bool) -> Self {
        Self { describe, finds_siblings, introduced: Vec::new(), first_sites: FxHashMap::default() }
    }

    #[inline(always)]
    pub(crate) fn introduce(&mut self, frame: &Frame, machine: &mut Machine, out: &mut Introductions<P>) {
        let site = frame.site.0;
        if self.introduced.get(site as usize / 64).is_none_or(|bits| bits >> (site % 64) & 1 == 0) {
            self.add(frame, machine, out);
        }
    }

    #[inline(never)]
    fn add(&mut self, frame: &Frame, machine: &mut Machine, out: &mut Introductions<P>) {
        let (site, word) = (frame.site, frame.site.0 as usize / 64);
        self.introduced.resize(self.introduced.len().max(word + 1), 0);
        self.introduced[word] |= 1 << (site.0 % 64);
        let function = machine.function_key(frame).filter(|_| self.finds_siblings);
        match function.map(|(key, offset)| (*self.first_sites.entry(key).or_insert(site), offset)) {
            Some((earlier, offset_in_symbol)) if earlier != site => {
                out.siblings.push(Sibling { site, earlier, offset_in_symbol })
            }
            _ => out.places.push((site, (self.describe)(machine, frame))),
        }
    }
}
