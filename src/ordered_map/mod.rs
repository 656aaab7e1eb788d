//! Ordered maps, which in the micro build are sorted vectors.
//!
//! Each kind of tree costs about 5 KiB of code. That build reads no recordings, so its maps stay small.
//!
//! In every build, the recorder keeps its processes and threads in a `SortedMap`.

#[cfg(feature = "recorder")]
#[cfg_attr(feature = "cli", allow(dead_code))]
mod sorted;

#[cfg(feature = "recorder")]
pub(crate) use sorted::SortedMap;

cfg_select! {
    all(feature = "recorder", not(feature = "cli")) => {
        pub(crate) use sorted::{SortedMap as OrderedMap, SortedMap as SharedMap};
    }
    _ => {
        pub(crate) use std::collections::BTreeMap as OrderedMap;
        /// A clone shares the entries.
        pub(crate) type SharedMap<K, V> = rpds::RedBlackTreeMapSync<K, V>;
    }
}
