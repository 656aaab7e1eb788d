//! Keeping the recorder's resident memory small, however many programs it walks.

use std::{fs, process, ptr};

use super::procfs;
use super::ring::page_size;

/// This process's resident bytes: all of them, and those that belong to no file.
pub(super) fn resident() -> Option<(usize, usize)> {
    let text = fs::read("/proc/self/statm").ok()?;
    let mut sizes = procfs::words(&text).skip(1).filter_map(|pages| procfs::number::<usize>(pages, 10));
    let (all, shared) = (sizes.next()?, sizes.next()?);
    Some((all * page_size(), all.saturating_sub(shared) * page_size()))
}

/// Unmaps the pages of the programs that were read. Those still in use come back from the page cache.
pub(super) fn release_file_pages() {
    for area in procfs::areas(process::id()).filter(|area| &area.permissions == b"r--s") {
        let start = ptr::without_provenance_mut(area.start as usize);
        // SAFETY: a shared, read-only mapping has the same contents afterwards, and only this thread maps files.
        unsafe { libc::madvise(start, (area.end - area.start) as usize, libc::MADV_DONTNEED) };
    }
}
