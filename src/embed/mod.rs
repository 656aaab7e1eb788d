//! The walker for programs that embed fpwalk. They supply the code and the stack; no file is read.

mod program;
mod walker;

pub use program::Program;
pub use walker::Walker;
