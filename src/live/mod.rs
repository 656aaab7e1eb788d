//! Walks of this process's own threads, on Linux.
//!
//! [`walk`] allocates nothing and waits for no lock that its own thread can hold, so a signal handler may call it. With the `std` feature, `Backtrace`
//! also reads the mapped files, for names and unwind tables.

mod cache;
#[cfg(any(feature = "capi", feature = "execinfo"))]
mod caller;
mod extents;
mod linked;
mod maps;
mod memory;
mod native;
#[cfg(feature = "std")]
mod process;
mod scratch;
mod seqlock;
#[cfg(feature = "std")]
mod snapshot;
mod stack;
mod thread;

pub use native::{context_registers, registers, target};
#[cfg(feature = "std")]
pub use snapshot::{Backtrace, NamedFrame};
#[cfg(any(feature = "capi", feature = "execinfo"))]
pub(crate) use thread::walk_own_thread;
pub use thread::{STACK_BYTES, walk};
#[cfg(feature = "command-line")]
pub(crate) use {native::raw_registers, process::Passes, snapshot::Snapshot};
