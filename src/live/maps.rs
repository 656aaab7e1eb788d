//! /proc/self/maps, read with nothing but `open`, `read` and `close`, so that a signal handler may do it.

use core::ops::ControlFlow;

use crate::maps::Vma;

/// Enough for the columns and any usual path. Longer lines are cut, and lose their path.
const LONGEST_LINE: usize = 512;

/// Shows each area to `visit` in address order, until it breaks. Without /proc there are none.
pub(super) fn scan<T>(visit: impl FnMut(Vma<'_>) -> ControlFlow<T>) -> Option<T> {
    // SAFETY: the path ends in a NUL.
    let file = unsafe { libc::open(c"/proc/self/maps".as_ptr(), libc::O_RDONLY | libc::O_CLOEXEC) };
    if file < 0 {
        return None;
    }
    // SAFETY: the pointer and the length are those of one buffer.
    let read = |buffer: &mut [u8]| unsafe { libc::read(file, buffer.as_mut_ptr().cast(), buffer.len()) };
    let found = scan_text(|buffer| usize::try_from(read(buffer)).unwrap_or(0), visit);
    // SAFETY: nothing else knows the descriptor.
    unsafe { libc::close(file) };
    found
}

/// Whether all these bytes are mapped. That is much quicker to ask than what they belong to.
pub(super) fn is_mapped(address: usize, length: usize) -> bool {
    // SAFETY: neither call touches memory. libc's own `msync` would be a point at which the thread can be cancelled.
    unsafe {
        let offset = address & (libc::sysconf(libc::_SC_PAGESIZE) as usize - 1);
        libc::syscall(libc::SYS_msync, address - offset, offset + length, libc::MS_ASYNC) == 0
    }
}

fn scan_text<T>(
    mut read: impl FnMut(&mut [u8]) -> usize,
    mut visit: impl FnMut(Vma<'_>) -> ControlFlow<T>,
) -> Option<T> {
    let (mut chunk, mut line, mut length) = ([0; 1024], [0; LONGEST_LINE], 0);
    loop {
        let size = read(&mut chunk);
        for &byte in chunk.get(..size).filter(|bytes| !bytes.is_empty())? {
            if byte != b'\n' {
                line[length.min(LONGEST_LINE - 1)] = byte;
                length += 1;
                continue;
            }
            let area = Vma::parse(&line[..length.min(LONGEST_LINE)]);
            let area = area.map(|area| if length <= LONGEST_LINE { area } else { Vma { path: &[], ..area } });
            if let Some(ControlFlow::Break(found)) = area.map(&mut visit) {
                return Some(found);
            }
            length = 0;
        }
    }
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use super::*;

    #[test]
    fn lines_survive_spaces_long_paths_and_chunk_boundaries() {
        let text = format!(
            "10000-12000 r-xp 00001000 08:01 42      /opt/my app\n12000-13000 --xp 00000000 08:01 43 /{}\n\
             ffff0000-ffff1000 rw-p 00000000 00:00 0\n",
            "long/".repeat(400)
        );
        let (mut rest, mut areas) = (text.as_bytes(), Vec::new());
        scan_text::<()>(
            |buffer| rest.read(&mut buffer[..7]).unwrap(),
            |area| {
                areas.push((
                    area.start..area.end,
                    area.is_readable(),
                    area.is_executable(),
                    area.offset,
                    area.path.to_vec(),
                ));
                ControlFlow::Continue(())
            },
        );
        let expected = [
            (0x10000..0x12000, true, true, 0x1000, b"/opt/my app".to_vec()),
            (0x12000..0x13000, false, true, 0, Vec::new()),
            (0xffff0000..0xffff1000, true, false, 0, Vec::new()),
        ];
        assert_eq!(areas, expected);
    }
}
