//! The GNU build id, as far as perf.data can hold it.

use std::fmt;

/// perf keeps 20 bytes of an id, and old versions pad shorter ids with zeros without saying so.
const MAX_LEN: usize = 20;

/// Two ids are equal if they are after padding.
#[derive(Clone, Copy, Debug)]
pub(crate) struct BuildId {
    padded: [u8; MAX_LEN],
    len: u8,
}

impl BuildId {
    /// An empty or all-zero id identifies nothing.
    pub(crate) fn new(bytes: &[u8]) -> Option<Self> {
        let len = bytes.len().min(MAX_LEN);
        let mut padded = [0; MAX_LEN];
        padded[..len].copy_from_slice(&bytes[..len]);
        (padded != [0; MAX_LEN]).then_some(Self { padded, len: len as u8 })
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        &self.padded[..usize::from(self.len)]
    }

    /// The hexadecimal names that files with this id may be stored under: with and without the padding.
    pub(crate) fn spellings(&self) -> Vec<String> {
        let fits = |len: &u8| *len != self.len && self.padded[usize::from(*len)..].iter().all(|&byte| byte == 0);
        let lengths = [self.len].into_iter().chain([20, 16, 8].into_iter().filter(fits));
        lengths.map(|len| Self { len, ..*self }.to_string()).collect()
    }
}

impl PartialEq for BuildId {
    fn eq(&self, other: &Self) -> bool {
        self.padded == other.padded
    }
}

impl Eq for BuildId {}

impl std::hash::Hash for BuildId {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.padded.hash(state);
    }
}

impl fmt::Display for BuildId {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.bytes().iter().try_for_each(|byte| write!(out, "{byte:02x}"))
    }
}
