//! The public `Walker`, on every target.

mod allocation;
mod lies;
mod properties;
mod thread;
