//! Stands in for `crate::unwind`, with its interface, until that exists: chains are placed but not repaired.

use rustc_hash::FxHashMap;

use crate::perf::layout::marker;
use crate::symbols::{ObjectId, Objects};
use crate::task::AddressSpace;
use crate::{Origin, Registers, Stop, Target};

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Options {
    pub(crate) tables: bool,
    pub(crate) max_depth: usize,
}

pub(crate) struct Input<'a> {
    pub(crate) ip: u64,
    pub(crate) in_kernel: bool,
    pub(crate) chain: Option<&'a [u64]>,
    pub(crate) chain_limit: usize,
    pub(crate) registers: Option<&'a Registers>,
    pub(crate) stack: &'a [u8],
    pub(crate) target: Option<Target>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct SiteId(pub(crate) u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Frame {
    pub(crate) address: u64,
    pub(crate) site: SiteId,
    pub(crate) origin: Origin,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Site {
    pub(crate) place: Option<(ObjectId, u64)>,
    pub(crate) offset_in_object: u64,
    pub(crate) kernel: bool,
}

#[derive(Default)]
pub(crate) struct Unwinder {
    sites: Vec<Site>,
    ids: FxHashMap<(Site, bool), SiteId>,
}

impl Unwinder {
    pub(crate) fn new(_: Options) -> Self {
        Self::default()
    }

    pub(crate) fn site(&self, id: SiteId) -> &Site {
        &self.sites[id.0 as usize]
    }

    pub(crate) fn function_start(&mut self, id: SiteId, objects: &mut Objects) -> Option<u64> {
        let (object, offset) = self.site(id).place?;
        objects.symbol_start(object, offset)
    }

    /// A frame that is taken as it is given: one of a stored chain, or for `--raw`.
    pub(crate) fn frame_at(&mut self, address: u64, origin: Origin, kernel: bool, space: &AddressSpace) -> Frame {
        let is_return = !matches!(origin, Origin::Sampled | Origin::Signal | Origin::Inferred | Origin::Missing);
        let inside = address.wrapping_sub(is_return.into());
        let place = space.find(inside).map(|mapping| (mapping.object, mapping.offset_of(inside)));
        let offset_in_object = place.map_or(0, |(_, offset)| offset.wrapping_add(is_return.into()));
        let site = Site { place, offset_in_object, kernel };
        let site = *self.ids.entry((site, origin == Origin::Missing)).or_insert_with(|| {
            self.sites.push(site);
            SiteId(self.sites.len() as u32 - 1)
        });
        Frame { address, site, origin }
    }

    pub(crate) fn unwind(
        &mut self,
        input: &Input,
        process: &AddressSpace,
        kernel: &AddressSpace,
        _: &mut Objects,
        frames: &mut Vec<Frame>,
    ) -> Stop {
        let (mut in_kernel, mut origin) = (input.in_kernel, Origin::Sampled);
        for &address in input.chain.filter(|chain| chain.len() > 1).unwrap_or(&[input.ip]) {
            if address >= marker::LOWEST {
                (in_kernel, origin) = (address == marker::KERNEL, Origin::Sampled);
            } else {
                frames.push(self.frame_at(address, origin, in_kernel, if in_kernel { kernel } else { process }));
                origin = Origin::Chain;
            }
        }
        Stop::ChainEnded
    }
}
