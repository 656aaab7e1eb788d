//! Walks of this process's own threads, on Linux.
//!
//! [`walk`] allocates nothing and takes no lock, so a signal handler may call it. With the `std` feature, `Backtrace`
//! also reads the mapped files, for names and unwind tables.

mod extents;
mod maps;
mod memory;
mod native;
#[cfg(feature = "std")]
mod process;
#[cfg(feature = "std")]
mod snapshot;
mod stack;

pub use memory::{STACK_BYTES, walk};
pub use native::{context_registers, registers, target};
#[cfg(feature = "std")]
pub use snapshot::{Backtrace, NamedFrame};
#[cfg(feature = "command-line")]
pub(crate) use {native::raw_registers, process::Passes, snapshot::Snapshot};
