//! Processes, threads and their mappings over time.

mod space;
mod threads;

pub(crate) use space::{AddressSpace, Mapping};
pub(crate) use threads::{CommId, Tasks};
