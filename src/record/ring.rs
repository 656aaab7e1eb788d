//! The buffers through which the kernel hands over records, one for each CPU.

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::sync::atomic::{AtomicU32, Ordering};

use memmap2::{MmapOptions, MmapRaw};

/// The offsets of the u64 positions `data_head` and `data_tail` in the control page.
const HEAD: usize = 1024;
const TAIL: usize = 1032;
const HEADER: usize = 8;

/// A control page, followed by a power of two of data pages.
pub(super) struct Ring {
    memory: MmapRaw,
    page: usize,
    tail: u32,
}

impl Ring {
    pub(super) fn map(event: BorrowedFd<'_>, pages: usize) -> io::Result<Self> {
        let page = page_size();
        let memory = MmapOptions::new().len((pages + 1) * page).map_raw(event.as_raw_fd())?;
        Ok(Self { memory, page, tail: 0 })
    }

    /// The low half of a position. That is all that a 32-bit kernel keeps, and all that 32-bit mips can load at once.
    fn position(&self, offset: usize) -> &AtomicU32 {
        let low_half = offset + if cfg!(target_endian = "big") { 4 } else { 0 };
        // SAFETY: the word is aligned and inside the control page, which lives as long as `self`.
        unsafe { AtomicU32::from_ptr(self.memory.as_mut_ptr().add(low_half).cast()) }
    }

    pub(super) fn unread_bytes(&self) -> usize {
        self.position(HEAD).load(Ordering::Acquire).wrapping_sub(self.tail) as usize
    }

    /// The oldest `length` unread bytes, in two parts if they wrap around.
    fn unread(&self, length: usize) -> Option<[&[u8]; 2]> {
        let size = self.memory.len() - self.page;
        if length > self.unread_bytes().min(size) {
            return None;
        }
        let start = self.tail as usize & (size - 1);
        let first = length.min(size - start);
        // SAFETY: both parts are inside the data pages, and the kernel leaves them alone until the tail passes them.
        unsafe {
            let data = self.memory.as_ptr().add(self.page);
            Some([std::slice::from_raw_parts(data.add(start), first), std::slice::from_raw_parts(data, length - first)])
        }
    }

    fn front_size(&self) -> Option<usize> {
        // Records are multiples of 8 bytes, so a header never wraps.
        let [&[.., first, second], _] = self.unread(HEADER)? else { return None };
        Some(usize::from(u16::from_ne_bytes([first, second])).max(HEADER))
    }

    /// The oldest record. If it wraps around, it is put together in `spare`.
    pub(super) fn front<'a>(&'a self, spare: &'a mut Vec<u8>) -> Option<&'a [u8]> {
        let [first, second] = self.unread(self.front_size()?)?;
        if second.is_empty() {
            return Some(first);
        }
        spare.clear();
        spare.extend_from_slice(first);
        spare.extend_from_slice(second);
        Some(spare)
    }

    /// Gives the oldest record's space back to the kernel.
    pub(super) fn pop(&mut self) {
        self.tail = self.tail.wrapping_add(self.front_size().unwrap_or(0) as u32);
        self.position(TAIL).store(self.tail, Ordering::Release);
    }
}

pub(crate) fn page_size() -> usize {
    // SAFETY: sysconf has no preconditions.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn records_survive_the_end_of_the_buffer_and_of_the_32_bit_position() {
        let (page, size) = (4096, 64);
        let memory = memmap2::MmapMut::map_anon(page + size).unwrap().into();
        let mut ring = Ring { memory, page, tail: 0u32.wrapping_sub(80) };
        let mut head = ring.tail;
        for number in 0..10u8 {
            let mut record = [number; 24];
            record[6..8].copy_from_slice(&24u16.to_ne_bytes());
            for byte in record {
                // SAFETY: the offset is inside the data area.
                unsafe { ring.memory.as_mut_ptr().add(page + head as usize % size).write(byte) };
                head = head.wrapping_add(1);
            }
            ring.position(HEAD).store(head, Ordering::Release);
            assert_eq!(ring.front(&mut Vec::new()), Some(&record[..]));
            ring.pop();
            assert_eq!(ring.front(&mut Vec::new()), None);
            assert_eq!(ring.position(TAIL).load(Ordering::Relaxed), head);
        }
    }
}
