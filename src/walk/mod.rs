//! The walker: one kind of row, one step, one loop, and the checks that every step must pass.
//!
//! It knows nothing of where rows or stack bytes come from. Start reading at [`walk_stackframe`].

mod frame;
mod row;
mod rule;
mod stackframe;
mod state;
mod stop;
mod window;

pub(crate) use crate::abi::Pc;
pub use frame::{Frame, Origin, ReturnAddress};
#[cfg(feature = "std")]
pub(crate) use row::RecordState;
pub(crate) use row::{Next, Role, Row, Rows};
pub(crate) use rule::{Rule, Source};
pub(crate) use stackframe::{Limits, walk_stackframe};
pub(crate) use state::UnwindState;
pub use stop::Stop;
pub(crate) use window::{Stack, Stacks};

/// The most frames that a walk reports.
pub(crate) const MAX_DEPTH: usize = 1024;
