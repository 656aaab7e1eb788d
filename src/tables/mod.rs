//! The second pass: unwind tables. An address goes in, and the same rule as every other method's comes out.

mod cfi;
pub(crate) mod ehabi;
mod expression;
mod program;

use std::ops::Range;

use crate::elf::{Image, Unwind};
use crate::walk::{Next, Pc};
use crate::{Function, Origin, Target};

/// How to leave a frame, and the other addresses for which that is known to hold.
pub(crate) type Answer = (Next, Vec<Range<u64>>);

/// Where to look for other addresses that have the same answer.
#[derive(Clone, Copy)]
pub(crate) enum Extent {
    /// In the table's row, which costs nothing more.
    Row,
    Function,
}

/// One file's tables. Each is indexed when it is first asked.
pub(crate) struct Tables {
    target: Target,
    cfi: cfi::Cfi,
    #[cfg(test)]
    asked: std::sync::OnceLock<()>,
}

impl Tables {
    pub fn new(target: Target) -> Self {
        Self {
            target,
            cfi: cfi::Cfi::new(target),
            #[cfg(test)]
            asked: Default::default(),
        }
    }

    /// Whether a rule has been asked for.
    #[cfg(test)]
    pub fn were_asked(&self) -> bool {
        self.asked.get().is_some()
    }

    /// The answer for `pc`, an ELF address. The other addresses are pcs of its kind.
    pub fn next(&self, image: &Image, pc: Pc, extent: Extent) -> Option<Answer> {
        #[cfg(test)]
        self.asked.get_or_init(|| ());
        let address = self.target.arch.lookup_address(pc);
        if let Some((next, mut alike)) = self.cfi.next(image, address, extent) {
            // A return address is looked up inside its call, and carries its mode bit.
            let distance = pc.address.wrapping_sub(address);
            for range in &mut alike {
                *range = range.start.wrapping_add(distance)..range.end.wrapping_add(distance);
            }
            return Some((next, alike));
        }
        // EHABI describes a function's body only, so it is wrong in prologues and epilogues.
        pc.after_call.then(|| self.ehabi(image, address))?.map(|next| (next, Vec::new()))
    }

    fn ehabi(&self, image: &Image, address: u64) -> Option<Next> {
        let index = image.unwind_section(Unwind::OfArchitecture)?;
        let rule = ehabi::rule(self.target, index, |address| image.data_at(address), address)?;
        Some(Next::Rule(rule, Origin::Ehabi))
    }

    /// The extent of the function at `address`, without its mode bit.
    pub fn function(&self, image: &Image, address: u64) -> Option<Function> {
        self.cfi.function(image, address)
    }

    /// Whether some table describes the function at `address`.
    pub fn covers(&self, image: &Image, address: u64) -> bool {
        self.function(image, address).is_some() || self.ehabi(image, address).is_some()
    }

    /// The starts of all functions that DWARF describes.
    pub fn starts(&self, image: &Image) -> Vec<u64> {
        self.cfi.starts(image)
    }
}
