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
    ($number:ident, $load:path) => {
        /// The number at `offset`, or `None` if it is not wholly inside `bytes`.
        #[inline]
        pub(crate) fn $number(self, bytes: &[u8], offset: usize) -> Option<$number> {
            let raw = $load(bytes.get(offset..)?.first_chunk()?);
            Some(if self.is_big() { $number::from_be_bytes(raw) } else { $number::from_le_bytes(raw) })
        }
    };
}

impl ByteOrder {
    pub(crate) const NATIVE: Self = if cfg!(target_endian = "big") { Self::Big } else { Self::Little };

    /// Whether this build reads files of this order. The micro build reads only its own machine's.
    pub(crate) fn is_read(self) -> bool {
        !crate::config::IS_MICRO || self == Self::NATIVE
    }

    #[inline(always)]
    pub(crate) fn is_big(self) -> bool {
        (if crate::config::IS_MICRO { Self::NATIVE } else { self }) == Self::Big
    }

    reader!(u16, Clone::clone);
    reader!(u32, Clone::clone);
    reader!(u64, load_word);
}

/// Copies a word's bytes. On riscv, a plain copy allows for misalignment and takes 22 instructions, so an aligned word
/// gets a single load there.
#[inline(always)]
pub(crate) fn load_word(bytes: &[u8; 8]) -> [u8; 8] {
    #[cold]
    #[inline(never)]
    fn load_misaligned(bytes: &[u8; 8]) -> u64 {
        u64::from_ne_bytes(*bytes)
    }

    if !cfg!(target_arch = "riscv64") {
        return *bytes;
    }
    let word = bytes.as_ptr().cast::<u64>();
    // SAFETY: the pointer is aligned, and comes from a reference to eight bytes. LLVM would merge a plain load with the
    // misaligned one.
    if word.is_aligned() { unsafe { word.read_volatile() } } else { load_misaligned(bytes) }.to_ne_bytes()
}
