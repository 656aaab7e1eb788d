//! CRC-32 for the micro build, where the 16 KiB of crc32fast's tables count. It takes a byte at a time.

const REVERSED_POLYNOMIAL: u32 = 0xedb8_8320;

static TABLE: [u32; 256] = {
    let mut table = [0; 256];
    let mut step = 0;
    while step < 256 * 8 {
        let crc = if step % 8 == 0 { step as u32 / 8 } else { table[step / 8] };
        table[step / 8] = crc >> 1 ^ if crc & 1 != 0 { REVERSED_POLYNOMIAL } else { 0 };
        step += 1;
    }
    table
};

pub(super) struct Hasher(u32);

impl Hasher {
    pub(super) fn new() -> Self {
        Self(!0)
    }

    pub(super) fn update(&mut self, bytes: &[u8]) {
        self.0 = bytes.iter().fold(self.0, |crc, &byte| crc >> 8 ^ TABLE[usize::from(crc as u8 ^ byte)]);
    }

    pub(super) fn finalize(self) -> u32 {
        !self.0
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn it_agrees_with_crc32fast() {
        let bytes: Vec<u8> = (0..=u8::MAX).cycle().take(5000).collect();
        let mut crc = super::Hasher::new();
        bytes.chunks(777).for_each(|chunk| crc.update(chunk));
        assert_eq!(crc.finalize(), crc32fast::hash(&bytes));
    }
}
