//! The stacks of running processes, through /proc and ptrace. It needs no perf events, and writes nothing to a process.

mod children;
mod dump;
mod memory;
mod probe;
mod process;
mod refusal;
mod status;
mod tracer;
mod wall;

pub(crate) use dump::Gathering;
pub(super) use wall::WallSampler;
