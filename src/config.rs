//! What kind of build this is, for code that is compiled in all of them.

/// The micro build only records. It reads nothing of another machine's, and leaves out what it has no room for.
pub(crate) const IS_MICRO: bool = cfg!(all(feature = "recorder", not(feature = "cli")));
