//! Surviving the truncation of a mapped file.
//!
//! `cp`, `scp` and `>` truncate a file before they write it, and reading a mapped page past the new end raises SIGBUS.
//! The handler here puts zeros in its place, which every parser copes with, and marks the mapping.

use std::ffi::{c_int, c_void};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Once, OnceLock};
use std::{iter, mem, ptr};

/// The addresses of one mapped file. Slots form a list that only grows, so the handler can read it without a lock.
#[derive(Default)]
struct Slot {
    /// 0 while the slot is free.
    start: AtomicUsize,
    length: AtomicUsize,
    is_truncated: AtomicBool,
    next: Link,
}

type Link = OnceLock<Box<Slot>>;

static FIRST_SLOT: Link = OnceLock::new();
static PAGE_SIZE: AtomicUsize = AtomicUsize::new(0);

/// Covers a mapping for as long as it lives. Drop it before the mapping.
pub(super) struct Guard(&'static Slot);

impl Guard {
    pub(super) fn new(mapping: &[u8]) -> Self {
        let mut slot = FIRST_SLOT.get_or_init(Box::default);
        while slot.start.compare_exchange(0, mapping.as_ptr().addr(), SeqCst, SeqCst).is_err() {
            slot = slot.next.get_or_init(Box::default);
        }
        slot.is_truncated.store(false, SeqCst);
        slot.length.store(mapping.len(), SeqCst);
        Self(slot)
    }

    pub(super) fn is_truncated(&self) -> bool {
        self.0.is_truncated.load(SeqCst)
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        self.0.length.store(0, SeqCst);
        self.0.start.store(0, SeqCst);
    }
}

fn slots() -> impl Iterator<Item = &'static Slot> {
    iter::successors(FIRST_SLOT.get(), |slot| slot.next.get()).map(Box::as_ref)
}

/// The start and the length of each file that is mapped.
#[cfg(feature = "recorder")]
pub(crate) fn mapped_files() -> impl Iterator<Item = (usize, usize)> {
    slots().map(|slot| (slot.start.load(SeqCst), slot.length.load(SeqCst))).filter(|&(_, length)| length != 0)
}

/// Installs the handler. Only fpwalk's own commands call this: a library must leave its host's signals alone.
pub(crate) fn survive_truncation() {
    static INSTALLED: Once = Once::new();
    // SAFETY: zeros are a valid `sigaction` with an empty mask, and the handler has the signature of SA_SIGINFO.
    INSTALLED.call_once(|| unsafe {
        PAGE_SIZE.store(libc::sysconf(libc::_SC_PAGESIZE) as usize, SeqCst);
        let mut action: libc::sigaction = mem::zeroed();
        action.sa_sigaction = on_bus_error as *const () as usize;
        action.sa_flags = libc::SA_SIGINFO as _;
        libc::sigaction(libc::SIGBUS, &action, ptr::null_mut());
    });
}

extern "C" fn on_bus_error(signal: c_int, info: *mut libc::siginfo_t, _: *mut c_void) {
    // SAFETY: the kernel passes a valid `siginfo_t` to a handler with SA_SIGINFO.
    let address = unsafe { (*info).si_addr() }.addr();
    if replace_with_zeros(address).is_none() {
        // SAFETY: both calls are async-signal-safe. The fault is not ours, so it ends the process as it would have.
        unsafe {
            libc::signal(signal, libc::SIG_DFL);
            libc::raise(signal);
        }
    }
}

/// Replaces the mapping that holds `address`, from that page to its end.
fn replace_with_zeros(address: usize) -> Option<()> {
    let slot = slots().find(|slot| address.wrapping_sub(slot.start.load(SeqCst)) < slot.length.load(SeqCst))?;
    slot.is_truncated.store(true, SeqCst);
    let page = address & !(PAGE_SIZE.load(SeqCst) - 1);
    let length = slot.start.load(SeqCst) + slot.length.load(SeqCst) - page;
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_FIXED;
    // SAFETY: the range lies in a read-only mapping of ours, which the faulting thread keeps alive.
    let zeros = unsafe { libc::mmap(ptr::without_provenance_mut(page), length, libc::PROT_READ, flags, -1, 0) };
    (zeros != libc::MAP_FAILED).then_some(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::elf::Bytes;

    #[test]
    fn the_lost_part_of_a_mapped_file_reads_as_zeros() {
        const HALF: usize = 128 << 10;
        survive_truncation();
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, vec![1; 2 * HALF]).unwrap();
        let bytes = Bytes::map(file.path()).unwrap();
        assert!(!bytes.has_changed());
        file.as_file().set_len(HALF as u64).unwrap();
        assert_eq!(bytes.iter().map(|&byte| usize::from(byte)).sum::<usize>(), HALF);
        assert!(bytes.was_truncated() && bytes.has_changed());
    }
}
