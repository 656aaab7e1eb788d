//! A run of the target's memory.

/// Bytes of the target's memory and the address at which they start: a stack, or a segment of code.
#[derive(Clone, Copy, Debug, Default)]
pub struct Region<'a> {
    pub(crate) address: u64,
    pub(crate) bytes: &'a [u8],
}

impl<'a> Region<'a> {
    /// The memory that holds `bytes` from `address` upward.
    pub const fn new(address: u64, bytes: &'a [u8]) -> Self {
        Self { address, bytes }
    }

    /// Whether the byte at `address` is in the region.
    pub fn contains(&self, address: u64) -> bool {
        !self.from(address).is_empty()
    }

    pub(crate) fn end(&self) -> u64 {
        self.address.saturating_add(self.bytes.len() as u64)
    }

    /// The bytes from `address` to the end; none if `address` is outside.
    #[inline]
    pub(crate) fn from(&self, address: u64) -> &'a [u8] {
        let offset = usize::try_from(address.wrapping_sub(self.address)).ok();
        offset.and_then(|offset| self.bytes.get(offset..)).unwrap_or_default()
    }
}
