//! Keeping the recorder's resident memory small, however many programs it walks.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::{process, ptr};

use super::ring::page_size;
use super::{clock, procfs};
use crate::elf;
use crate::maps::Vma;

/// When this much more of mapped files is resident than after the last time, they give their pages back.
const FILE_PAGE_BUDGET: usize = 1536 << 10;
/// They get only what is left below `CEILING`, but at least this much, unless the rows are the reason that little is.
const LEAST_FILE_PAGE_BUDGET: usize = 384 << 10;
/// The recorder should stay within 8 MiB, and one walk through new code can touch the rest.
const CEILING: usize = 7680 << 10;
/// With fewer file pages than about this, walks through new code mostly fault them in again.
const WORKING_FILE_PAGES: usize = 1280 << 10;
/// How far the heap may grow before the walker's rows are forgotten: at first, and for the largest programs.
const FIRST_HEAP_BUDGET: usize = 4 << 20;
const LAST_HEAP_BUDGET: usize = 20 << 20;
/// Rows that fill the budget sooner than this are in use, and forgetting them would only cost time.
const SHORTEST_LIFE: u64 = 10 * clock::SECOND;
const WALKS_PER_CHECK: usize = 64;
/// A new location counts as so many walks, since to read its code can touch 128 KiB of its file.
const WALKS_PER_LOCATION: usize = 4;
const SET_ASIDE_PER_CHECK: usize = 256 << 10;
const NOTICEABLE_GROWTH: usize = 48 << 10;

pub(super) struct Memory {
    statm: Option<File>,
    /// The resident bytes of files that could not be given back: our own code, and the ring buffers.
    fixed_file_pages: usize,
    /// The heap's size without any rows.
    empty_heap: usize,
    heap_budget: usize,
    /// The bytes of the heap that have a limit of their own, now and at the last check.
    set_aside: usize,
    checked_set_aside: usize,
    /// How many such bytes there is room for, beside the file pages that walks keep using.
    pub(super) room_aside: usize,
    last_reset: u64,
    last_size: usize,
    walks_until_check: usize,
    locations: usize,
    has_released_own_code: bool,
}

impl Memory {
    pub(super) fn new() -> Self {
        let statm = File::open("/proc/self/statm").ok();
        let mut memory = Self {
            statm,
            fixed_file_pages: 0,
            empty_heap: 0,
            heap_budget: FIRST_HEAP_BUDGET,
            set_aside: 0,
            checked_set_aside: 0,
            room_aside: usize::MAX,
            last_reset: 0,
            last_size: 0,
            walks_until_check: 0,
            locations: 0,
            has_released_own_code: false,
        };
        memory.note_reset();
        memory
    }

    /// The resident bytes that belong to files, and those that don't.
    fn resident(&self) -> Option<(usize, usize)> {
        let mut text = [0; 128];
        let length = self.statm.as_ref()?.read_at(&mut text, 0).ok()?;
        let mut sizes = procfs::words(&text[..length]).skip(1).filter_map(|pages| procfs::number::<usize>(pages, 10));
        let (all, of_files) = (sizes.next()?, sizes.next()?);
        Some((of_files * page_size(), (all.saturating_sub(of_files) * page_size()).saturating_sub(self.set_aside)))
    }

    /// Says how many bytes of the heap are no rows. They can grow a long way between two walks.
    pub(super) fn set_aside(&mut self, bytes: usize) {
        self.set_aside = bytes;
        if bytes > self.checked_set_aside + SET_ASIDE_PER_CHECK {
            self.check();
        }
    }

    /// Call it for each walk, with the number of locations that the walker knows. It checks often while the memory
    /// grows or new code is read, and seldom otherwise.
    pub(super) fn check_if_due(&mut self, locations: usize) -> bool {
        let new_locations = locations.saturating_sub(std::mem::replace(&mut self.locations, locations));
        self.walks_until_check = self.walks_until_check.saturating_sub(1 + WALKS_PER_LOCATION * new_locations);
        self.walks_until_check == 0 && self.check()
    }

    /// Gives back the pages of mapped files if there are too many. The result says whether the heap is too large.
    pub(super) fn check(&mut self) -> bool {
        let Some((of_files, heap)) = self.resident() else { return false };
        self.checked_set_aside = self.set_aside;
        let size = of_files + heap + self.set_aside;
        let has_grown = std::mem::replace(&mut self.last_size, size) + NOTICEABLE_GROWTH < size;
        let is_small = heap < FIRST_HEAP_BUDGET;
        let room = CEILING.saturating_sub(self.fixed_file_pages + WORKING_FILE_PAGES + heap);
        self.room_aside = if is_small { room } else { usize::MAX };
        let is_tight = is_small && size + FILE_PAGE_BUDGET / 2 > CEILING;
        self.walks_until_check = match (has_grown, is_tight) {
            (true, true) => 1,
            (false, false) => WALKS_PER_CHECK,
            (false, true) => WALKS_PER_CHECK / 16,
            (true, false) => WALKS_PER_CHECK / 4,
        };
        let budget = if is_small && size > CEILING { LEAST_FILE_PAGE_BUDGET } else { FILE_PAGE_BUDGET };
        // Much of it has only served to parse the command line and to open the counters.
        let with_own_code = is_tight && !std::mem::replace(&mut self.has_released_own_code, true);
        if with_own_code || of_files > self.fixed_file_pages + budget {
            self.release_file_pages(with_own_code);
        }
        let is_over = heap > self.empty_heap + self.heap_budget;
        if is_over && self.heap_budget < LAST_HEAP_BUDGET && clock::now() < self.last_reset + SHORTEST_LIFE {
            self.heap_budget += FIRST_HEAP_BUDGET;
            return false;
        }
        is_over
    }

    /// Call it when the rows have been forgotten.
    pub(super) fn note_reset(&mut self) {
        #[cfg(target_env = "gnu")]
        // SAFETY: it has no preconditions. glibc keeps freed memory resident unless it is told otherwise.
        unsafe {
            libc::malloc_trim(0);
        }
        (self.fixed_file_pages, self.empty_heap) = self.resident().unwrap_or_default();
        self.last_reset = clock::now();
    }

    /// Pages that are still in use come back from the page cache.
    fn release_file_pages(&mut self, with_own_code: bool) {
        for (start, length) in elf::mapped_files().chain(with_own_code.then(own_code).flatten()) {
            // SAFETY: a mapping of a file that was never written through has the same contents afterwards, and only
            // this thread maps and unmaps files.
            unsafe { libc::madvise(ptr::without_provenance_mut(start), length, libc::MADV_DONTNEED) };
        }
        self.fixed_file_pages = self.resident().unwrap_or_default().0;
    }
}

/// The start and the length of the mapping that holds fpwalk's code.
fn own_code() -> Option<(usize, usize)> {
    let (maps, address) = (procfs::maps(process::id()), (Memory::new as fn() -> Memory as usize) as u64);
    let area = Vma::all_in(&maps).find(|area| (area.start..area.end).contains(&address))?;
    (&area.permissions == b"r-xp" && area.inode != 0).then(|| (area.start as usize, (area.end - area.start) as usize))
}
