//! A made-up recording in perf's pipe format, with one frame in each sample.

use super::fixture::Board;

pub struct Recording<'a> {
    board: &'a Board,
    bytes: Vec<u8>,
}

const KERNEL: u16 = 1;
const USER: u16 = 2;

impl<'a> Recording<'a> {
    pub const PID: u32 = 4711;

    pub fn new(board: &'a Board) -> Self {
        let mut recording = Self { board, bytes: Vec::new() };
        recording.put(8, u64::from_le_bytes(*b"PERFILE2")).put(8, 16);
        // A software event whose samples have an ip, a tid and a chain.
        recording.header(64, 0, 64).put(4, 1).put(4, 64).put(8, 0).put(8, 1).put(8, 0x23).text(b"", 32);
        for (feature, text) in [(4, "6.12.0"), (6, board.toolchain.machine)] {
            recording.header(80, 0, 32).put(8, feature).put(4, 20).text(text.as_bytes(), 20);
        }
        recording
    }

    fn put(&mut self, size: usize, value: u64) -> &mut Self {
        match self.board.toolchain.is_big_endian {
            true => self.bytes.extend(&value.to_be_bytes()[8 - size..]),
            false => self.bytes.extend(&value.to_le_bytes()[..size]),
        }
        self
    }

    fn text(&mut self, text: &[u8], size: usize) -> &mut Self {
        self.bytes.extend(text.iter().chain(std::iter::repeat(&0)).take(size));
        self
    }

    fn header(&mut self, kind: u64, misc: u16, body_size: u64) -> &mut Self {
        self.put(4, kind).put(2, misc.into()).put(2, 8 + body_size)
    }

    fn mmap(&mut self, (pid, mode): (u32, u16), path: &str, (start, offset): (u64, u64), build_id: Option<&str>) {
        let digits = build_id.unwrap_or_default();
        let id: Vec<_> =
            (0..digits.len() / 2).map(|i| u8::from_str_radix(&digits[2 * i..][..2], 16).unwrap()).collect();
        self.header(10, mode | u16::from(build_id.is_some()) << 14, 64 + 256).put(4, pid.into()).put(4, pid.into());
        self.put(8, start).put(8, 1 << 20).put(8, offset).text(&[id.len() as u8], 4).text(&id, 20);
        self.put(4, 5).put(4, 2).text(path.as_bytes(), 256);
    }

    pub fn map(&mut self, path: &str, start: u64, offset: u64, build_id: Option<&str>) {
        self.mmap((Self::PID, USER), path, (start, offset), build_id);
    }

    pub fn map_kernel(&mut self, path: &str, start: u64, offset: u64, build_id: Option<&str>) {
        self.mmap((u32::MAX, KERNEL), path, (start, offset), build_id);
    }

    pub fn kernel_symbol(&mut self, name: &str, address: u64, size: u64) {
        self.header(17, 0, 16 + 64).put(8, address).put(4, size).put(2, 1).put(2, 0).text(name.as_bytes(), 64);
    }

    pub fn sample(&mut self, address: u64) {
        let (mode, marker) = if address >> 63 == 1 { (KERNEL, -128_i64) } else { (USER, -512) };
        self.header(9, mode, 40).put(8, address).put(4, Self::PID.into()).put(4, Self::PID.into());
        self.put(8, 2).put(8, marker.cast_unsigned()).put(8, address);
    }

    pub fn save(self) {
        self.board.write("perf.data", self.bytes);
    }
}
