//! Frame layouts read from machine code.
//!
//! The architectures decode instructions into neutral effects. One pass over those serves twice: from a function's
//! entry to the pc, and from the pc to a return.

mod explore;
mod from_entry;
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

pub(crate) use crate::descriptor::{Code, Delay, Effect, Flow, Insn, JumpTable, bits, displaced, signed};
pub(crate) use millicode::helper_depth;
pub(crate) use site::first_pass;
#[cfg(feature = "std")]
pub(crate) use {
    layout::{Layout, read},
    outline::{Transfer, likely_start, outline},
    site::{Standing, standing},
};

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
