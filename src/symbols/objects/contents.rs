//! What was found for an object. It never changes, so any thread can look up names in it.

use std::sync::Arc;

use crate::elf::Image;
use crate::store::SEARCHES;
use crate::symbols::kernel::Kernel;
use crate::symbols::perf_map::PerfMap;

#[derive(Clone, Copy)]
pub(crate) struct Named<'a> {
    /// In the same space as the offset that was looked up.
    pub(crate) start: u64,
    /// Mangled, and without `@plt`.
    pub(crate) name: &'a [u8],
    pub(crate) is_plt: bool,
    /// The file whose symbol it is, and the address there that was looked up.
    pub(in crate::symbols) source: Option<(&'a Arc<Image>, u64)>,
}

impl<'a> Named<'a> {
    pub(super) fn listed((start, name): (u64, &'a [u8])) -> Self {
        Self { start, name, is_plt: false, source: None }
    }
}

/// Cheap to clone.
#[derive(Clone)]
pub(crate) struct Contents(pub(super) Found);

#[derive(Clone)]
pub(super) enum Found {
    Nothing,
    Image(Arc<Image>),
    Kernel(Arc<Kernel>),
    /// A module that the kernel's list covers, with its name and address.
    Listed(Arc<Kernel>, Arc<[u8]>, u64),
    /// A process's perf map, and then those of its ancestors.
    Maps(Arc<[Arc<PerfMap>]>),
    /// One function, which the recording gives with its start and its name.
    Function(u64, Arc<[u8]>),
}

impl Contents {
    pub(super) fn of_image(image: Option<Image>) -> Self {
        Self(image.map_or(Found::Nothing, |image| Found::Image(Arc::new(image))))
    }

    /// For the kernel, that is vmlinux.
    pub(crate) fn image(&self) -> Option<&Arc<Image>> {
        match &self.0 {
            Found::Image(image) => Some(image),
            Found::Kernel(kernel) => kernel.vmlinux.as_ref(),
            _ => None,
        }
    }

    /// The function that covers `offset`.
    pub(crate) fn symbol(&self, offset: u64) -> Option<Named<'_>> {
        let in_image = self.image().and_then(|image| {
            let address = image.address_of_offset(offset)?;
            let symbol = image.symbol_at(address).filter(|symbol| !symbol.name.is_empty() && !image.was_truncated())?;
            Some(Named {
                start: offset.wrapping_sub(address - symbol.start),
                name: symbol.name,
                is_plt: symbol.is_plt,
                source: Some((image, address)),
            })
        });
        let listed = || match &self.0 {
            Found::Function(start, name) => Some((*start, &**name)),
            _ if !SEARCHES => None,
            Found::Kernel(kernel) => kernel.listed_at(offset),
            Found::Listed(kernel, name, base) => kernel.list.as_ref()?.0.in_module(name, *base, offset),
            Found::Maps(maps) => maps.iter().find(|map| map.covers(offset))?.at(offset),
            Found::Image(_) | Found::Nothing => None,
        };
        in_image.or_else(|| listed().map(Named::listed))
    }
}
