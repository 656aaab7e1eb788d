//! Matching a kernel's symbols to the boot that was recorded.

use std::sync::Arc;

use super::kallsyms::Kallsyms;
use crate::elf::{BuildId, Image};
use crate::ordered_map::OrderedMap;
use crate::store::{Fault, Role, Search, Store, Text, Trust, Wanted};

/// No architecture randomises its kernel's address in smaller steps.
const KASLR_ALIGNMENT: u64 = 1 << 16;

/// A symbol whose run-time address the recording gives, in the name and the offset of the kernel's mapping.
#[derive(Clone, PartialEq)]
pub(super) struct ReferenceSymbol {
    pub(super) name: Vec<u8>,
    pub(super) address: u64,
}

/// What one recording says of its kernel.
#[derive(Default)]
pub(super) struct Boot {
    pub(super) build_id: Option<BuildId>,
    pub(super) reference: Option<ReferenceSymbol>,
    /// The size and name of the kernel and module functions that the recording carries, by address.
    pub(super) embedded: OrderedMap<u64, (u64, Box<[u8]>)>,
    pub(super) kernel: Option<Arc<Kernel>>,
}

impl Boot {
    /// Whether the same search would be made for both.
    pub(super) fn is_like(&self, other: &Self) -> bool {
        (self.build_id, &self.reference, self.embedded.is_empty())
            == (other.build_id, &other.reference, other.embedded.is_empty())
    }

    pub(super) fn embedded_at(&self, address: u64) -> Option<(u64, &[u8])> {
        let (&start, (size, name)) = self.embedded.range(..=address).next_back()?;
        (address - start < *size).then_some((start, name))
    }
}

#[derive(Default)]
pub(super) struct Kernel {
    pub(super) vmlinux: Option<Arc<Image>>,
    /// With how far the recorded boot lay above the listed one.
    pub(super) list: Option<(Kallsyms, u64)>,
    pub(super) list_source: Option<(String, Trust)>,
    pub(super) search: Search,
}

/// How far the recorded kernel lay above the addresses in a file, where the reference symbol has the value `listed`.
fn slide(
    reference: Option<&ReferenceSymbol>,
    listed: impl Fn(&[u8]) -> Option<u64>,
    trust: Trust,
) -> Result<u64, Fault> {
    let refuse = |reason: &str| Err(Fault::Unusable(reason.into()));
    let Some((address, listed)) = reference.and_then(|it| Some((it.address, listed(&it.name)?))) else {
        // With nothing to compare, only the recording or the user can say that the addresses are right.
        return match reference {
            None if trust == Trust::Unverified => Ok(0),
            None => refuse(
                "the recording does not say where the kernel was loaded; record as root, or name that boot's list with --kallsyms",
            ),
            Some(reference) => refuse(&format!("it lacks the symbol {}", reference.name.escape_ascii())),
        };
    };
    let slide = address.wrapping_sub(listed);
    let could_be_kaslr = slide % KASLR_ALIGNMENT == 0 && (address >> 32 == 0) == (listed >> 32 == 0);
    match trust {
        Trust::Unverified if !could_be_kaslr => refuse("its addresses do not fit the recorded kernel"),
        _ => Ok(slide),
    }
}

impl Kernel {
    pub(super) fn load(
        store: &Store,
        build_id: Option<BuildId>,
        reference: Option<&ReferenceSymbol>,
        needs_list: bool,
    ) -> Self {
        let mut search = Search::default();
        let wanted =
            Wanted { role: Role::Kernel, path: b"[kernel.kallsyms]", build_id, inode: None, fingerprint: None };
        let relocate = |image: Image, search: &mut Search| {
            let (path, trust) = search.found.take()?;
            let slide = slide(reference, |name| image.symbol_value(name), trust);
            let slide = slide.map_err(|fault| search.reject(path.clone(), fault, true)).ok()?;
            Some((Arc::new(image.slid_by(slide)), (path, trust)))
        };
        let mut vmlinux = store.program(&wanted, &mut search).and_then(|image| relocate(image, &mut search));
        // Modules need the list even if there is a vmlinux.
        let parse = |text: &Text| {
            let list = Kallsyms::parse(text.bytes.clone()).map_err(|reason| Fault::Unusable(reason.into()))?;
            let slide = slide(reference, |name| list.address_of(name), text.trust)?;
            if !text.may_slide && (slide != 0 || reference.is_none()) {
                return Err(Fault::Unusable(
                    "neither a build id nor its load address ties it to the recorded kernel".into(),
                ));
            }
            Ok((list, slide))
        };
        let list = if needs_list { store.kallsyms(build_id, &mut search, parse) } else { None };
        if let Some(id) = build_id.filter(|_| needs_list && list.is_none() && vmlinux.is_none() && reference.is_some())
        {
            vmlinux = store.fetch_kernel(id, &mut search).and_then(|image| relocate(image, &mut search));
        }
        let (vmlinux, found) = vmlinux.unzip();
        let list_source = search.found.take();
        search.found = found.or(list_source.clone());
        Self { vmlinux, list, list_source, search }
    }

    pub(super) fn listed_at(&self, address: u64) -> Option<(u64, &[u8])> {
        let (list, slide) = self.list.as_ref()?;
        list.in_kernel(address.wrapping_sub(*slide)).map(|(start, name)| (start.wrapping_add(*slide), name))
    }
}
