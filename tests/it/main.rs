//! All integration tests, as modules of one binary.

mod regs_load;
mod tools;

mod walker;
