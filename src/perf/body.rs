//! Putting the bytes of a record together.

use bytemuck::Pod;

use super::layout::{U16, U32, U64};
use crate::ByteOrder;

/// Bytes being put together in a recording's byte order.
pub(crate) struct Body {
    pub(crate) data: Vec<u8>,
    order: ByteOrder,
}

impl Body {
    pub(crate) fn new(order: ByteOrder) -> Self {
        Self { data: Vec::new(), order }
    }

    pub(crate) fn bytes(&mut self, bytes: &[u8]) -> &mut Self {
        self.data.extend_from_slice(bytes);
        self
    }

    pub(super) fn put(&mut self, value: impl Pod) -> &mut Self {
        self.bytes(bytemuck::bytes_of(&value))
    }

    pub(crate) fn u16(&mut self, value: u16) -> &mut Self {
        self.put(U16::new(value, self.order))
    }

    pub(crate) fn u32(&mut self, value: u32) -> &mut Self {
        self.put(U32::new(value, self.order))
    }

    pub(crate) fn u64(&mut self, value: u64) -> &mut Self {
        self.put(U64::new(value, self.order))
    }

    pub(super) fn pad(&mut self) -> &mut Self {
        self.data.resize(self.data.len().next_multiple_of(8), 0);
        self
    }

    /// Text, and NULs up to a multiple of eight bytes.
    pub(crate) fn name(&mut self, name: &[u8]) -> &mut Self {
        self.bytes(name).bytes(&[0; 8][name.len() % 8..])
    }

    /// The same after its length.
    pub(crate) fn string(&mut self, text: &[u8]) -> &mut Self {
        self.u32((text.len() + 1).next_multiple_of(8) as u32).name(text)
    }
}
