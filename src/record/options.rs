//! What the user asks of a recording.

use std::ffi::OsString;

use super::output::OutputOptions;
use crate::perf::Event;

/// How much of the stack the kernel copies into a sample until a stack needs more.
pub(crate) const FIRST_STACK_BYTES: u32 = 8192;
/// A record holds 64 KiB.
pub(crate) const MAX_STACK_BYTES: u32 = 65528;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Rate {
    Frequency(u64),
    /// The highest frequency that the kernel allows.
    Highest,
    Period(u64),
}

/// Whom to sample. Except with `Command`, a command only sets how long.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Scope {
    Command,
    Processes(Vec<u32>),
    Threads(Vec<u32>),
    System,
}

pub(crate) struct Options {
    /// From `event::parse_list`. None means `cycles`.
    pub(crate) events: Vec<Event>,
    /// `None` for each event's default.
    pub(crate) rate: Option<Rate>,
    pub(crate) scope: Scope,
    /// Whether to sample by the clock, with ptrace, and to keep the samples of waiting threads.
    pub(crate) wall: bool,
    pub(crate) command: Vec<OsString>,
    /// How much of the stack the kernel copies into each sample. `None` lets it grow as stacks need it.
    pub(crate) stack_bytes: Option<u32>,
    /// Whether to refuse a kernel that can't copy stacks.
    pub(crate) needs_stack_bytes: bool,
    pub(crate) data_addresses: bool,
    pub(crate) ring_bytes: Option<usize>,
    pub(crate) output: OutputOptions,
}

/// Takes a note for the user.
pub(crate) type Remark<'a> = &'a dyn Fn(&str);
