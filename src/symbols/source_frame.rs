//! What debug info says of an address.

use std::sync::Arc;

/// One level of the source at an address.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct SourceFrame {
    /// The function with its scope, if it was inlined. The last level is the one that the symbol names.
    pub(crate) inlined: Option<Arc<str>>,
    /// The same with its parameters, for C++.
    pub(crate) signature: Option<Arc<str>>,
    /// The file and line: of the instruction in the first level, and of the inlined call in the others.
    pub(crate) line: Option<(Arc<str>, u32)>,
}
