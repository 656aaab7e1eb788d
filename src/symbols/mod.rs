//! Addresses to names.

mod demangle;
mod kallsyms;
mod kernel;
mod lines;
mod objects;
mod perf_map;
mod status;

pub(crate) use objects::{Named, ObjectId, Objects, Placement};
pub(crate) use status::{Kind, Status};
