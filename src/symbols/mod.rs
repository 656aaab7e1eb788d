//! Addresses to names.

mod demangle;
mod jit;
pub(crate) mod kallsyms;
mod kernel;
mod kind;
mod lines;
mod mangled;
mod objects;
mod perf_map;
#[cfg(feature = "inline")]
mod source;
mod source_frame;
mod status;

pub(crate) use demangle::readable;
pub(crate) use kind::Kind;
pub(crate) use mangled::Mangled;
pub(crate) use objects::{Contents, MmapFields, ObjectId, Objects};
pub(crate) use source_frame::SourceFrame;
pub(crate) use status::Status;
#[cfg(any(fuzzing, test))]
pub(crate) use {kallsyms::Kallsyms, perf_map::PerfMap};
