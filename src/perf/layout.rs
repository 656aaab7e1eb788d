//! The fixed structures of perf.data. Records may lie at any alignment and be of either byte order, so
//! every field is a byte array.

use bytemuck::{Pod, Zeroable};

use crate::abi::{ByteOrder, load_word};

macro_rules! integers {
    ($($name:ident($int:ty, $load:path),)*) => {$(
        #[derive(Clone, Copy, Debug, Pod, Zeroable)]
        #[repr(transparent)]
        pub(crate) struct $name([u8; size_of::<$int>()]);

        impl $name {
            #[inline]
            pub(crate) fn new(value: $int, order: ByteOrder) -> Self {
                Self(if order.is_big() { value.to_be_bytes() } else { value.to_le_bytes() })
            }

            #[inline]
            pub(crate) fn get(&self, order: ByteOrder) -> $int {
                let bytes = $load(&self.0);
                if order.is_big() { <$int>::from_be_bytes(bytes) } else { <$int>::from_le_bytes(bytes) }
            }
        }
    )*};
}

integers! { U16(u16, Clone::clone), U32(u32, Clone::clone), U64(u64, load_word), }

macro_rules! structures {
    ($($(#[$doc:meta])* $name:ident { $($field:ident: $type:ty),* })*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Pod, Zeroable)]
        #[repr(C)]
        pub(crate) struct $name { $(pub(crate) $field: $type),* }
    )*};
}

structures! {
    Section { offset: U64, size: U64 }
    /// In pipe mode only `magic` and `size` are there.
    FileHeader { magic: U64, size: U64, attr_size: U64, attrs: Section, data: Section, unused: Section, features: [u8; 32] }
    RecordHeader { kind: U32, misc: U16, size: U16 }
    MmapBody { pid: U32, tid: U32, start: U64, length: U64, offset: U64 }
    /// Follows `MmapBody` in an MMAP2. Without `PERF_RECORD_MISC_MMAP_BUILD_ID` the first 24 bytes are a device and an inode.
    Mmap2Body { id_length: u8, reserved: [u8; 3], id: [u8; 20], prot: U32, flags: U32 }
    TaskBody { pid: U32, parent_pid: U32, tid: U32, parent_tid: U32, time: U64 }
    KsymbolBody { address: U64, length: U32, kind: U16, flags: U16 }
    BuildIdBody { pid: U32, id: [u8; 20], id_length: u8, reserved: [u8; 3] }
    /// `perf_event_attr` as far as it matters here.
    AttrBody {
        kind: U32, size: U32, config: U64, period: U64, sample_type: U64, read_format: U64, flags: U64,
        wakeup: U32, breakpoint: U32, config1: U64, config2: U64, branch_sample_type: U64, sample_regs_user: U64,
        sample_stack_user: U32, clock: U32, sample_regs_intr: U64, aux_watermark: U32, sample_max_stack: U16,
        reserved: U16
    }
}

/// `PERFILE2`, as a number in the writer's byte order.
pub(crate) const MAGIC: u64 = u64::from_le_bytes(*b"PERFILE2");
pub(crate) const PIPE_HEADER_SIZE: usize = 16;

/// Takes fields off the front of a slice. Every method gives `None` if too little is left.
#[derive(Clone, Copy)]
pub(crate) struct Fields<'a> {
    pub(crate) rest: &'a [u8],
    pub(crate) order: ByteOrder,
}

impl<'a> Fields<'a> {
    #[inline]
    pub(crate) fn new(rest: &'a [u8], order: ByteOrder) -> Self {
        Self { rest, order }
    }

    #[inline]
    pub(crate) fn bytes(&mut self, length: u64) -> Option<&'a [u8]> {
        self.rest.split_off(..usize::try_from(length).ok()?)
    }

    #[inline]
    pub(crate) fn take<T: Pod>(&mut self) -> Option<&'a T> {
        bytemuck::try_from_bytes(self.rest.split_off(..size_of::<T>())?).ok()
    }

    #[inline]
    pub(crate) fn u32(&mut self) -> Option<u32> {
        Some(self.take::<U32>()?.get(self.order))
    }

    #[inline]
    pub(crate) fn u64(&mut self) -> Option<u64> {
        Some(self.take::<U64>()?.get(self.order))
    }

    /// A field that only some events' samples have. The outer `None` means that it is cut short.
    #[cfg_attr(feature = "cli", inline(always))]
    pub(crate) fn u64_if(&mut self, is_present: bool) -> Option<Option<u64>> {
        if is_present { self.u64().map(Some) } else { Some(None) }
    }

    #[inline]
    pub(crate) fn words(&mut self, count: u64) -> Option<&'a [U64]> {
        bytemuck::try_cast_slice(self.bytes(count.checked_mul(8)?)?).ok()
    }

    /// Text that a NUL ends.
    pub(crate) fn c_string(&mut self) -> Option<&'a [u8]> {
        self.bytes(memchr::memchr(0, self.rest)? as u64 + 1).map(until_nul)
    }

    /// A length, and that many bytes of text and padding.
    pub(crate) fn string(&mut self) -> Option<&'a [u8]> {
        let length = self.u32()?;
        self.bytes(length.into()).map(until_nul)
    }
}

/// A path or a name that ends a record. Names are kept, so a compressed run of huge ones could exhaust the memory.
pub(crate) fn short_name(bytes: &[u8]) -> Option<&[u8]> {
    const PATH_MAX: usize = 4096;
    Some(until_nul(bytes)).filter(|name| name.len() <= PATH_MAX)
}

pub(crate) fn until_nul(bytes: &[u8]) -> &[u8] {
    memchr::memchr(0, bytes).map_or(bytes, |end| &bytes[..end])
}
