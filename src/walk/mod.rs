//! The walker: one kind of row, one step, one loop, and the checks that every step must pass.
//!
//! It knows nothing of where rows or stack bytes come from. Start reading at [`walk_stackframe`].

mod conventions;
mod frame;
mod registers;
mod row;
mod rule;
mod slots;
mod stack;
mod stackframe;
mod state;
mod stop;
#[cfg(all(test, feature = "std"))]
mod tests;
mod window;

pub(crate) use crate::abi::Pc;
#[cfg(feature = "live")]
pub(crate) use conventions::Conventions;
pub use frame::{Frame, Origin, ReturnAddress};
#[cfg(feature = "live")]
pub(crate) use registers::Start;
#[cfg(feature = "std")]
pub(crate) use row::RecordState;
pub(crate) use row::{Next, Role, Row, Rows};
pub(crate) use rule::{Rule, Source};
pub(crate) use slots::Top;
pub(crate) use stack::{Stack, Stacks};
pub(crate) use stackframe::{Limits, walk_stackframe};
pub(crate) use state::UnwindState;
pub use stop::Stop;

/// Tells the compiler which way a check goes at nearly every step, so that it keeps the walk's values in registers.
#[inline(always)]
pub(crate) fn likely(condition: bool) -> bool {
    if !condition {
        core::hint::cold_path();
    }
    condition
}

/// The most frames that a walk reports.
pub(crate) const MAX_DEPTH: usize = 1024;
