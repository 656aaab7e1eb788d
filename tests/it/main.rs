//! All integration tests, as modules of one binary.

mod bad_input;
mod chains;
mod embedding;
mod execinfo;
mod inject;
mod layers;
mod names;
mod record;
mod recording;
mod regs_load;
mod script;
mod selftest;
mod single_step;
mod single_step_chains;
mod stack;
mod tools;

mod views;
mod walker;
