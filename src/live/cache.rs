//! The rows of this process's code, kept from one walk to the next and shared by all threads.
//!
//! Most pcs have the same few rows. So each distinct row is stored once and never changes, and a small hash table,
//! whose entries come and go, leads from a pc to its row.

use core::cell::UnsafeCell;
use core::hint::assert_unchecked;
use core::mem::MaybeUninit;
use core::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use super::maps;
use super::seqlock::Seqlock;
use crate::arch::NATIVE;
use crate::walk::{Pc, Row, Top, likely};

const DISTINCT_ROWS: usize = 1024;
const SLOTS: usize = 2048;

/// In place of the address of the checked code: for an entry that was never written, and for code that is never unloaded.
const UNUSED: usize = 0;
const PERMANENT: usize = 1;

/// The code that a checksum covers, most of it before the pc. Aligned, it is added up with vector instructions.
#[repr(align(16))]
struct Checked([usize; 128 / size_of::<usize>()]);
/// At most, and up to 15 fewer.
const CHECKED_BYTES_AFTER_PC: usize = 24;
const SMALLEST_PAGE: usize = 4096;

/// A pc, the address and checksum of the code near it, a pointer to its row, and the top of the row's rule.
#[cfg_attr(target_pointer_width = "64", repr(align(64)))]
#[cfg_attr(not(target_pointer_width = "64"), repr(align(32)))]
struct Entry(Seqlock<ENTRY_WORDS>);

const ENTRY_WORDS: usize = 4 + size_of::<Top>() / size_of::<usize>();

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
/// A table for interrupted pcs, and one for return addresses. So a profiler's scattered pcs push out no callers.
static TABLES: [[Entry; SLOTS]; 2] = [const { [const { Entry(Seqlock::new()) }; _] }; _];

fn stored_row(stored: &'static StoredRow) -> Option<&'static Row> {
    // SAFETY: a row that is ready has been written, and never changes again.
    stored.is_ready.load(Ordering::Acquire).then(|| unsafe { (*stored.row.get()).assume_init_ref() })
}

#[inline(always)]
fn table_of(pc: Pc) -> &'static [Entry; SLOTS] {
    if likely(pc.after_call) { &TABLES[1] } else { &TABLES[0] }
}

/// Each step waits for this, so it is no hash.
#[inline(always)]
fn own_slot(pc: Pc) -> usize {
    let alignment = const { if let Some(arch) = NATIVE { arch.0.instruction_sets[0].alignment as usize } else { 1 } };
    pc.address as usize / alignment % SLOTS
}

/// The entries that may hold `pc`, its own first.
fn entries_of(pc: Pc) -> impl Iterator<Item = &'static Seqlock<ENTRY_WORDS>> {
    core::iter::once(own_slot(pc)).chain(pc.spare_slots(SLOTS)).map(move |slot| &table_of(pc)[slot].0)
}

/// The row of `pc` and the top of its rule, if they are known and the code there is still the same.
///
/// # Safety
///
/// Unless `may_be_stale` is set, `pc` must not lie in code that has been unmapped since a walk last passed it.
#[inline(always)]
pub(super) unsafe fn find(pc: Pc, may_be_stale: &bool) -> Option<(&'static Row, Top)> {
    let address = pc.address as usize;
    let read = |slot: usize| table_of(pc)[slot % SLOTS].0.read().filter(|entry| likely(entry[0] == address));
    let [_, checked, checksum, row, top @ ..] = match read(own_slot(pc)) {
        Some(entry) => entry,
        None => pc.spare_slots(SLOTS).into_iter().find_map(read)?,
    };
    if !likely(checked == PERMANENT) {
        let is_readable = checked != UNUSED && (likely(!*may_be_stale) || maps::is_mapped(address, 1));
        // SAFETY: the caller or the kernel has said that the page is mapped.
        (is_readable && unsafe { checksum_at(checked) } == checksum).then_some(())?;
    }
    // SAFETY: an entry that is in use points to a row that was ready before the entry was written.
    let row = unsafe {
        assert_unchecked(row != 0);
        &*core::ptr::with_exposed_provenance(row)
    };
    Some((row, Top(top.iter().rev().fold(0, |high: u64, &word| high.unbounded_shl(usize::BITS) | word as u64))))
}

/// Remembers a row, unless there is no room for another distinct one.
///
/// # Safety
///
/// The code at `pc` must be readable.
pub(super) unsafe fn insert(pc: Pc, row: &Row, may_be_unloaded: bool) -> Option<()> {
    let taken = ROWS.iter().take(ROWS_TAKEN.load(Ordering::Relaxed));
    let row = taken.filter_map(stored_row).find(|&stored| stored == row).or_else(|| store(row))?;
    let address = pc.address as usize;
    let checked = if may_be_unloaded { code_near(address) } else { PERMANENT };
    // SAFETY: the caller's promise.
    let checksum = if may_be_unloaded { unsafe { checksum_at(checked) } } else { 0 };
    let outdated = entries_of(pc).find(|entry| entry.read().is_some_and(|[old, ..]| old == address));
    let entry = outdated.or_else(|| Seqlock::least_written(entries_of(pc)))?;
    let head = [address, checked, checksum, core::ptr::from_ref(row).expose_provenance()];
    let top = |index: usize| (row.top().0 >> (index as u32 * usize::BITS)) as usize;
    entry.write(core::array::from_fn(|index| head.get(index).copied().unwrap_or_else(|| top(index - head.len()))));
    Some(())
}

fn store(row: &Row) -> Option<&'static Row> {
    let take = |taken| (taken < DISTINCT_ROWS).then_some(taken + 1);
    let index = ROWS_TAKEN.fetch_update(Ordering::Relaxed, Ordering::Relaxed, take).ok()?;
    let stored = ROWS.get(index)?;
    // SAFETY: this thread alone has taken the index, and nobody reads the row before it is ready.
    unsafe { (*stored.row.get()).write(*row) };
    stored.is_ready.store(true, Ordering::Release);
    stored_row(stored)
}

/// Where the checked code starts, which is in the same page as `address`.
fn code_near(address: usize) -> usize {
    let (page, offset) = (address & !(SMALLEST_PAGE - 1), address % SMALLEST_PAGE);
    let end = (offset + CHECKED_BYTES_AFTER_PC).clamp(size_of::<Checked>(), SMALLEST_PAGE);
    (page + end - size_of::<Checked>()) & !(align_of::<Checked>() - 1)
}

/// Nothing tells a signal handler of a `dlclose` without taking a lock. But another library at the same address has
/// other code there.
///
/// # Safety
///
/// The address must be from `code_near`, and its page readable.
#[inline(always)]
unsafe fn checksum_at(checked: usize) -> usize {
    // SAFETY: the words are aligned, and lie within the page.
    let Checked(words) = unsafe { core::ptr::with_exposed_provenance::<Checked>(checked).read() };
    words.into_iter().fold(0, usize::wrapping_add)
}
