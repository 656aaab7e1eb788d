//! Numbers as `printf` lays them out, for the lines that are printed by the million.

/// `%*u`, without the cost of `write!`.
#[inline]
pub(super) fn decimal(out: &mut Vec<u8>, mut value: u64, width: usize, fill: u8) {
    let mut digits = [fill; 20];
    let mut start = digits.len();
    loop {
        start -= 1;
        digits[start] = b'0' + (value % 10) as u8;
        value /= 10;
        if value == 0 {
            break out.extend_from_slice(&digits[start.min(digits.len() - width)..]);
        }
    }
}

/// `%16x`, eight digits at a time.
#[inline]
pub(super) fn hexadecimal(value: u64) -> [u8; 16] {
    const EACH_BYTE: u64 = 0x0101_0101_0101_0101;
    let digits = |half: u64| {
        let spread = (half | half << 16) & 0x0000_ffff_0000_ffff;
        let spread = (spread | spread << 8) & 0x00ff_00ff_00ff_00ff;
        let nibbles = (spread | spread << 4) & (0x0f * EACH_BYTE);
        let letters = (nibbles + 6 * EACH_BYTE) >> 4 & EACH_BYTE;
        u128::from(nibbles + u64::from(b'0') * EACH_BYTE + letters * u64::from(b'a' - b'9' - 1))
    };
    // A blank differs from `0` in one bit.
    let leading = !(u128::MAX >> (8 * ((value | 1).leading_zeros() / 4)));
    let text = digits(value >> 32) << 64 | digits(value & 0xffff_ffff);
    (text ^ (leading & u128::from_be_bytes([b'0' ^ b' '; 16]))).to_be_bytes()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_are_laid_out_as_printf_does() {
        for value in (0..64).flat_map(|shift| [0xfedc_ba98_7654_3210 >> shift, 1 << shift, (1 << shift) - 1]) {
            assert_eq!(hexadecimal(value), format!("{value:16x}").as_bytes());
            let mut text = Vec::new();
            decimal(&mut text, value, 10, b' ');
            decimal(&mut text, value, 6, b'0');
            assert_eq!(text, format!("{value:10}{value:06}").as_bytes());
        }
    }
}
