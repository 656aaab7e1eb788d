//! Numbers in as few bits as their size allows. Bytes are filled from their highest bit.

#[derive(Default)]
pub(super) struct BitWriter {
    pub(super) bytes: Vec<u8>,
    /// The unused bits of the last byte.
    free: u32,
}

impl BitWriter {
    pub(super) fn flag(&mut self, is_set: bool) {
        if self.free == 0 {
            self.bytes.push(0);
            self.free = u8::BITS;
        }
        self.free -= 1;
        if let Some(last) = self.bytes.last_mut() {
            *last |= u8::from(is_set) << self.free;
        }
    }

    /// The low `width` bits of `value`.
    pub(super) fn fixed(&mut self, value: u64, width: u32) {
        (0..width).rev().for_each(|bit| self.flag(value >> bit & 1 != 0));
    }

    /// The exponential-Golomb code: `value + 1` in binary, after one zero for each of its digits but the first.
    pub(super) fn small(&mut self, value: u32) {
        let code = u64::from(value) + 1;
        self.fixed(0, code.ilog2());
        self.fixed(code, code.ilog2() + 1);
    }

    /// A difference of any size: its sign goes into the lowest bit, and then come the number of digits and all digits
    /// but the first.
    pub(super) fn signed(&mut self, value: i64) {
        let folded = (value << 1 ^ value >> 63).cast_unsigned();
        let digits = u64::BITS - folded.leading_zeros();
        self.small(digits);
        self.fixed(folded, digits.saturating_sub(1));
    }
}

/// Every method gives `None` at the end of the bytes, or for a number that is too large.
pub(super) struct BitReader<'a> {
    bytes: &'a [u8],
    position: usize,
}

impl<'a> BitReader<'a> {
    pub(super) fn new(bytes: &'a [u8]) -> Self {
        Self { bytes, position: 0 }
    }

    pub(super) fn flag(&mut self) -> Option<bool> {
        let is_set = self.bytes.get(self.position / 8)? << (self.position % 8) & 0x80 != 0;
        self.position += 1;
        Some(is_set)
    }

    pub(super) fn fixed(&mut self, width: u32) -> Option<u64> {
        (0..width).try_fold(0, |value, _| Some(value << 1 | u64::from(self.flag()?)))
    }

    pub(super) fn small(&mut self) -> Option<u32> {
        let mut zeros = 0;
        while !self.flag()? {
            zeros = Some(zeros + 1).filter(|&zeros| zeros <= u32::BITS)?;
        }
        ((1 << zeros | self.fixed(zeros)?) - 1).try_into().ok()
    }

    pub(super) fn signed(&mut self) -> Option<i64> {
        let folded = match self.small()? {
            0 => 0,
            digits => 1u64.checked_shl(digits - 1)? | self.fixed(digits - 1)?,
        };
        Some((folded >> 1).cast_signed() ^ -(folded & 1).cast_signed())
    }
}
