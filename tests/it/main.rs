//! All integration tests, as modules of one binary.

mod bad_input;
mod inject;
mod names;
mod recording;
mod regs_load;
mod script;
mod tools;

mod walker;
