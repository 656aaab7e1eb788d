//! Reading numbers in a byte order that is known only at run time.

/// The order of the bytes in a word.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ByteOrder {
    /// Least significant byte first.
    Little,
    /// Most significant byte first.
    Big,
}

macro_rules! reader {
    ($number:ident) => {
        /// The number at `offset`, or `None` if it is not wholly inside `bytes`.
        #[inline]
        pub(crate) fn $number(self, bytes: &[u8], offset: usize) -> Option<$number> {
            let raw = *bytes.get(offset..)?.first_chunk()?;
            Some(match self {
                Self::Little => $number::from_le_bytes(raw),
                Self::Big => $number::from_be_bytes(raw),
            })
        }
    };
}

impl ByteOrder {
    reader!(u16);
    reader!(u32);
    reader!(u64);
}
