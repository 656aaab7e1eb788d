//! All integration tests, as modules of one binary.

mod names;
mod regs_load;
mod tools;

mod walker;
