//! Addresses to names.

/// One mapped thing of a recording: a file, the vDSO, the kernel, a module or JIT code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct ObjectId(pub u32);
