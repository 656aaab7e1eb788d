//! Frame layouts read from machine code.
//!
//! The architectures decode instructions into neutral effects. One pass over those serves twice: from a function's
//! entry to the pc, and from the pc to a return.

mod explore;
mod from_entry;
mod insn;
mod layout;
mod machine;
mod millicode;
#[cfg(feature = "std")]
mod outline;
mod prologue;
mod site;
#[cfg(all(test, feature = "std"))]
mod tests;
mod to_exit;

pub(crate) use insn::{Delay, Effect, Flow, Insn, bits, displaced, signed};
pub(crate) use millicode::helper_depth;
pub(crate) use site::first_pass;
#[cfg(feature = "std")]
pub(crate) use {
    layout::{Layout, read},
    outline::{Transfer, likely_start, outline},
    site::{Standing, standing},
};

use crate::{Region, Target};

/// A function's extent, as its symbol gives it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Function {
    pub(crate) start: u64,
    pub(crate) end: u64,
    pub(crate) is_root: bool,
    /// The start is no entry: the code is a function's cold part, or a run of stubs.
    pub(crate) is_fragment: bool,
}

impl Function {
    /// The function that is entered at `start`, with its Thumb bit if it has one, and has `size` bytes.
    pub const fn new(start: u64, size: u64) -> Self {
        Self { start, end: start.saturating_add(size), is_root: false, is_fragment: false }
    }

    /// Marks the function as one in which a thread starts. A walk that reaches it ends with
    /// [`Stop::Root`](crate::Stop::Root).
    pub const fn root(self) -> Self {
        Self { is_root: true, ..self }
    }
}

/// A segment of machine code.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Code<'a> {
    pub target: Target,
    pub region: Region<'a>,
}

impl Code<'_> {
    pub fn is_64_bit(&self) -> bool {
        self.target.arch.word == 8
    }

    /// A word in the byte order of data.
    pub fn u32(&self, address: u64) -> Option<u32> {
        self.target.order().u32(self.region.from(address), 0)
    }

    pub fn decode(&self, address: u64) -> Option<Insn> {
        (self.target.arch.decode)(self, address)
    }

    /// The address of the call that returns to `address`, and its target if it is direct.
    pub fn call_before(&self, address: u64) -> Option<(u64, Option<u64>)> {
        self.target.arch.call_lengths.iter().find_map(|&length| {
            let at = address.checked_sub(length.into())?;
            match self.decode(at).filter(|insn| insn.span() == u64::from(length))?.flow {
                Flow::Call(target) => Some((at, target)),
                _ => None,
            }
        })
    }

    /// Whether execution can run straight from one address to another, across at most `calls` calls.
    pub fn runs_to(&self, mut from: u64, to: u64, mut calls: u32) -> bool {
        while from < to {
            let Some(insn) = self.decode(from) else { return false };
            match insn.flow {
                Flow::Next | Flow::Syscall | Flow::Literal(_) | Flow::Branch(_) | Flow::Millicode { .. } => {}
                Flow::Call(_) if calls > 0 => calls -= 1,
                _ => return false,
            }
            from = from.saturating_add(insn.length.into());
        }
        from == to
    }
}
