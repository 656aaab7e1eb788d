//! The architectures. Each folder exports the descriptors of its ABIs, and one line here registers it.

#[cfg(all(test, feature = "std"))]
pub(crate) mod listing;

use core::ops::Deref;

use crate::descriptor::{Arch, Ops};
use crate::{ByteOrder, Target};

/// Declares each folder under the cargo feature of its name. `full` has all, as has a build that names none.
macro_rules! register {
    ($($folder:ident: $feature:literal,)*) => {
        register!(@each any(feature = "full", not(any($(feature = $feature),*))), $($folder: $feature,)*);
    };
    (@each $wants_all:meta, $($folder:ident: $feature:literal,)*) => {
        $(
            #[cfg(any(feature = $feature, $wants_all))]
            mod $folder;
        )*

        static ARCHITECTURES: &[&[&Arch]] = &[$(
            #[cfg(any(feature = $feature, $wants_all))]
            &$folder::ABIS,
        )*];
    };
}

register! {
    riscv: "riscv",
    arm64: "arm64",
    mips: "mips",
    arm: "arm",
    x86_64: "x86_64",
    i386: "i386",
    powerpc: "powerpc",
}

/// The ABI of a build that has no other.
pub(crate) const ONLY: Option<&Arch> = if let [[only]] = ARCHITECTURES { Some(*only) } else { None };

impl Arch {
    /// In a build with only one ABI, every field is a constant, and the code for other kinds of machine is left out.
    #[inline(always)]
    pub const fn ops(&self) -> &Ops {
        match ONLY {
            Some(only) => &only.0,
            None => &self.0,
        }
    }
}

impl Deref for Arch {
    type Target = Ops;

    #[inline(always)]
    fn deref(&self) -> &Ops {
        self.ops()
    }
}

/// Whether the kernel of any architecture in this build follows frame records in user stacks.
pub(crate) const ANY_KERNEL_WALKS: bool = {
    let (mut folders, mut found) = (ARCHITECTURES, false);
    while let [abis, later @ ..] = folders {
        found |= matches!(abis, [arch, ..] if arch.0.kernel_chain.record.is_some());
        folders = later;
    }
    found
};

/// The ABI that this code runs on, if fpwalk can walk its own threads there.
#[cfg(feature = "live")]
pub(crate) const NATIVE: Option<&Arch> = {
    let (mut folders, mut found) = (ARCHITECTURES, None);
    while let [folder, later @ ..] = folders {
        let mut abis = *folder;
        while let [arch, others @ ..] = abis {
            if found.is_none() && arch.0.native.is_some() && arch.0.word as usize == size_of::<usize>() {
                found = Some(*arch);
            }
            abis = others;
        }
        folders = later;
    }
    found
};

impl Target {
    /// The target of an ELF file, from its header's `e_machine`, class, byte order and `e_flags`.
    pub fn from_elf(machine: u16, is_64_bit: bool, order: ByteOrder, flags: u32) -> Option<Self> {
        let target =
            Self::all().find(|target| target.order() == order && (target.arch.is_elf)(machine, is_64_bit, flags))?;
        Some(Self::new(target.arch, order, flags))
    }

    /// The usual target of a machine, from what `uname -m` prints there or from a [`name`](Self::name).
    pub fn from_uname(machine: &str, order: ByteOrder) -> Option<Self> {
        let mut targets = Self::all().filter(|target| target.order() == order);
        targets.clone().find(|target| target.name() == machine).or_else(|| targets.find(|t| (t.arch.is_uname)(machine)))
    }

    /// Every target, once for each of its byte orders.
    pub fn all() -> impl Iterator<Item = Self> + Clone {
        ARCHITECTURES
            .iter()
            .copied()
            .flatten()
            .flat_map(|&arch| arch.orders.iter().map(move |&order| Self::new(arch, order, 0)))
            .filter(|target| target.order().is_read())
    }
}
