//! Frame layouts read from machine code.

mod insn;

use crate::walk::{Next, Pc};
use crate::{Region, Stop, Target};
pub(crate) use insn::{Delay, Effect, Flow, Insn, bits, displaced, signed};

/// A function's extent, as its symbol gives it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Function {
    pub(crate) start: u64,
    pub(crate) end: u64,
    pub(crate) is_root: bool,
}

impl Function {
    /// The function that is entered at `start`, with its Thumb bit if it has one, and has `size` bytes.
    pub const fn new(start: u64, size: u64) -> Self {
        Self { start, end: start.saturating_add(size), is_root: false }
    }

    /// Marks the function as one in which a thread starts. A walk that reaches it ends with [`Stop::Root`].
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
}

pub(crate) fn first_pass(_: &Code<'_>, _: Pc, function: Option<Function>) -> Result<Next, Stop> {
    Ok(if function.is_some_and(|function| function.is_root) { Next::Stop(Stop::Root) } else { Next::Unchecked })
}
