//! The rows of this process's code, kept from one walk to the next and shared by all threads.
//!
//! Most pcs have the same few rows. So each distinct row is stored once and never changes, and a small hash table,
//! whose entries come and go, leads from a pc to its row.

use core::cell::UnsafeCell;
use core::mem::MaybeUninit;
use core::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use super::maps;
use super::seqlock::Seqlock;
use crate::walk::{Pc, Row};

const DISTINCT_ROWS: usize = 1024;
const SETS: usize = 1024;

/// An entry is the address, a checksum of the code there, and these bits with the row's index above them.
const IS_USED: usize = 1;
const AFTER_CALL: usize = 2;
const MAY_BE_UNLOADED: usize = 4;
const INDEX_SHIFT: u32 = 3;

/// The checksum covers this many words of code, most of them before the pc.
const CHECKED_WORDS: usize = 128 / size_of::<usize>();
const CHECKED_BYTES_AFTER_PC: usize = 16;
const SMALLEST_PAGE: usize = 4096;

/// Invariant: only the thread that took its index from `ROWS_TAKEN` writes `row`, once, and before `is_ready` is set.
struct StoredRow {
    is_ready: AtomicBool,
    row: UnsafeCell<MaybeUninit<Row>>,
}

// SAFETY: by the invariant, no read of `row` overlaps its one write.
unsafe impl Sync for StoredRow {}

static ROWS: [StoredRow; DISTINCT_ROWS] =
    [const { StoredRow { is_ready: AtomicBool::new(false), row: UnsafeCell::new(MaybeUninit::uninit()) } }; _];
static ROWS_TAKEN: AtomicUsize = AtomicUsize::new(0);
static ENTRIES: [[Seqlock<3>; 2]; SETS] = [const { [Seqlock::new(), Seqlock::new()] }; _];

#[inline(always)]
fn stored_row(index: usize) -> Option<&'static Row> {
    let stored = ROWS.get(index).filter(|stored| stored.is_ready.load(Ordering::Acquire))?;
    // SAFETY: a row that is ready has been written, and never changes again.
    Some(unsafe { (*stored.row.get()).assume_init_ref() })
}

#[inline(always)]
fn key_bits(pc: Pc) -> usize {
    IS_USED | if pc.after_call { AFTER_CALL } else { 0 }
}

/// The row of `pc`, if it is known and the code there is still the same.
///
/// # Safety
///
/// Unless `may_be_stale` is set, `pc` must not lie in code that has been unmapped since a walk last passed it.
#[inline(always)]
pub(super) unsafe fn find(pc: Pc, may_be_stale: bool) -> Option<&'static Row> {
    let address = pc.address as usize;
    let is_wanted = |entry: &[usize; 3]| entry[0] == address && entry[2] & (IS_USED | AFTER_CALL) == key_bits(pc);
    let [first, second] = &ENTRIES[pc.hash_below(SETS)];
    let [_, checksum, bits] = first.read().filter(is_wanted).or_else(|| second.read().filter(is_wanted))?;
    if bits & MAY_BE_UNLOADED != 0 {
        // SAFETY: the caller or the kernel has said that the page is mapped.
        let is_same = (!may_be_stale || maps::is_mapped(address, 1)) && unsafe { checksum_near(address) } == checksum;
        is_same.then_some(())?;
    }
    stored_row(bits >> INDEX_SHIFT)
}

/// Remembers a row, unless there is no room for another distinct one.
///
/// # Safety
///
/// The code at `pc` must be readable.
pub(super) unsafe fn insert(pc: Pc, row: &Row, may_be_unloaded: bool) -> Option<()> {
    let taken = ROWS_TAKEN.load(Ordering::Relaxed).min(DISTINCT_ROWS);
    let index = (0..taken).find(|&index| stored_row(index) == Some(row)).or_else(|| store(row))?;
    let (address, pair) = (pc.address as usize, &ENTRIES[pc.hash_below(SETS)]);
    let bits = index << INDEX_SHIFT | key_bits(pc) | if may_be_unloaded { MAY_BE_UNLOADED } else { 0 };
    let is_outdated = |entry: &&Seqlock<3>| {
        entry.read().is_some_and(|[old, _, old_bits]| old == address && old_bits & AFTER_CALL == bits & AFTER_CALL)
    };
    let entry = pair.iter().find(is_outdated).unwrap_or_else(|| Seqlock::less_written(pair));
    // SAFETY: the caller's promise.
    entry.write([address, unsafe { checksum_near(address) }, bits]);
    Some(())
}

fn store(row: &Row) -> Option<usize> {
    let take = |taken| (taken < DISTINCT_ROWS).then_some(taken + 1);
    let index = ROWS_TAKEN.fetch_update(Ordering::Relaxed, Ordering::Relaxed, take).ok()?;
    let stored = ROWS.get(index)?;
    // SAFETY: this thread alone has taken the index, and nobody reads the row before it is ready.
    unsafe { (*stored.row.get()).write(*row) };
    stored.is_ready.store(true, Ordering::Release);
    Some(index)
}

/// Nothing tells a signal handler of a `dlclose` without taking a lock. But another library at the same address has
/// other code there.
///
/// # Safety
///
/// The page that holds `address` must be readable.
#[inline(always)]
unsafe fn checksum_near(address: usize) -> usize {
    type Words = [usize; CHECKED_WORDS];
    let (page, offset) = (address & !(SMALLEST_PAGE - 1), address % SMALLEST_PAGE);
    let end = (offset + CHECKED_BYTES_AFTER_PC).clamp(size_of::<Words>(), SMALLEST_PAGE) & !(size_of::<usize>() - 1);
    // SAFETY: the words are aligned, and lie within the page.
    let words = unsafe { core::ptr::with_exposed_provenance::<Words>(page + end - size_of::<Words>()).read() };
    words.into_iter().fold(0, usize::wrapping_add)
}
