//! One file per output format.

pub(crate) mod info;
pub(crate) mod script;
