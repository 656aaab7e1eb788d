//! The perf.data format: a streaming reader of what perf, simpleperf and hiperf write, and a writer.

mod bits;
pub(crate) mod body;
mod chunk;
#[cfg(feature = "zstd")]
mod compressed;
pub(crate) mod consts;
pub(crate) mod counts;
mod describe;
mod error;
pub(crate) mod event;
mod header;
pub(crate) mod layout;
mod open;
mod order;
mod reader;
mod record;
mod related;
mod sample;
pub(crate) mod stored;
#[cfg(test)]
mod tests;
mod tracepoint;
pub(crate) mod write;

pub(crate) use error::{Damage, Error};
pub(crate) use event::Event;
pub(crate) use header::{Header, KERNEL_NAME};
pub(crate) use order::{Batch, WINDOW_BYTES};
pub(crate) use reader::{Reader, Tally};
pub(crate) use record::{FINGERPRINT_TAG, Mmap, Raw, Record, Task};
pub(crate) use sample::{NO_TASK, Sample};
pub(crate) use tracepoint::Tracepoints;
