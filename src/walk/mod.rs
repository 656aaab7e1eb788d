//! The walker: one rule type, one step, and the checks that every method's result must pass.

mod engine;
mod frame;
mod program;
mod rule;
mod stop;
mod stride;
mod walker;
mod window;

pub(crate) use crate::abi::Pc;
pub(crate) use engine::{Guide, Next, Walk};
pub use frame::{Frame, Origin};
pub use program::{Program, ReturnAddress};
pub(crate) use rule::{Rule, Source};
pub use stop::Stop;
pub(crate) use stride::Stride;
pub use walker::Walker;

/// The most frames that a walk reports.
pub(crate) const MAX_DEPTH: usize = 1024;
