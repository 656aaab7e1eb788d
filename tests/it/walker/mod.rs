//! The public `Walker`, on every target.

mod allocation;
mod back_chain;
mod lies;
mod programs;
mod properties;
mod stacks;
mod thread;
