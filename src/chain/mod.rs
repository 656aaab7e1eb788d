//! Checks the chains that the kernel walked, and undoes the damage that its walkers are known to do.

mod calls;
mod infer;
mod kernel;
mod repair;
mod user;

pub(crate) use infer::Findings;
pub(crate) use kernel::follow_kernel;
pub(crate) use repair::Repair;
pub(crate) use user::{follow_unchecked, follow_user, splice};

use crate::perf::consts::*;

/// A chain, split at its markers. Each part starts with its pc.
pub(crate) struct Parts<'a> {
    pub kernel: &'a [u64],
    pub user: &'a [u64],
    /// The chain is as long as the kernel allows, so it is probably cut.
    pub at_limit: bool,
}

impl<'a> Parts<'a> {
    /// Entries before any marker are of the sample's own mode. Those of guests and hypervisors are left out.
    pub fn of(mut chain: &'a [u64], in_kernel: bool, limit: usize) -> Self {
        let mut parts = Self { kernel: &[], user: &[], at_limit: false };
        let mut context = if in_kernel { PERF_CONTEXT_KERNEL } else { PERF_CONTEXT_USER };
        loop {
            let (entries, rest) =
                chain.split_at(chain.iter().position(|&entry| entry >= PERF_CONTEXT_MAX).unwrap_or(chain.len()));
            match context {
                PERF_CONTEXT_KERNEL if parts.kernel.is_empty() => parts.kernel = entries,
                PERF_CONTEXT_USER if parts.user.is_empty() => parts.user = entries,
                _ => {}
            }
            let Some((&next, rest)) = rest.split_first() else { break };
            (context, chain) = (next, rest);
        }
        Self { at_limit: parts.kernel.len() + parts.user.len() == limit, ..parts }
    }
}
