//! One file per output format.

#[cfg(feature = "annotate")]
pub(crate) mod annotate;
#[cfg(feature = "views")]
pub(crate) mod callers;
#[cfg(feature = "doctor")]
pub(crate) mod check;
#[cfg(feature = "views")]
pub(crate) mod diff;
mod digits;
#[cfg(feature = "doctor")]
pub(crate) mod doctor;
#[cfg(feature = "export")]
mod firefox;
#[cfg(feature = "views")]
pub(crate) mod flame;
pub(crate) mod folded;
#[cfg(feature = "export")]
pub(crate) mod formats;
mod frame_lines;
pub(crate) mod info;
#[cfg(feature = "export")]
mod pprof;
pub(crate) mod report;
pub(crate) mod script;
mod script_batch;
#[cfg(feature = "export")]
mod speedscope;
pub(crate) mod style;
#[cfg(feature = "top")]
pub(crate) mod top;
