//! Walks of this process's own threads, on Linux.
//!
//! [`walk`] allocates nothing and takes no lock, so a signal handler may call it.

mod maps;
mod memory;
mod native;

pub use memory::{STACK_BYTES, walk};
pub use native::{context_registers, registers, target};
