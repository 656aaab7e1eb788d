//! A few words that threads and signal handlers share. Nobody ever waits: a read or write that meets another write fails.

use core::sync::atomic::{AtomicUsize, Ordering, fence};

use crate::walk::likely;

pub(super) struct Seqlock<const WORDS: usize> {
    /// Odd during a write.
    version: AtomicUsize,
    words: [AtomicUsize; WORDS],
}

impl<const WORDS: usize> Seqlock<WORDS> {
    /// All words are 0.
    pub const fn new() -> Self {
        Self { version: AtomicUsize::new(0), words: [const { AtomicUsize::new(0) }; WORDS] }
    }

    #[inline(always)]
    pub fn read(&self) -> Option<[usize; WORDS]> {
        let version = self.version.load(Ordering::Acquire);
        let words = core::array::from_fn(|index| self.words[index].load(Ordering::Relaxed));
        fence(Ordering::Acquire);
        likely(self.version.load(Ordering::Relaxed) == version & !1).then_some(words)
    }

    pub fn write(&self, words: [usize; WORDS]) {
        let version = self.version.load(Ordering::Relaxed) & !1;
        if self.version.compare_exchange(version, version + 1, Ordering::Acquire, Ordering::Relaxed).is_ok() {
            fence(Ordering::Release);
            self.words.iter().zip(words).for_each(|(slot, word)| slot.store(word, Ordering::Relaxed));
            self.version.store(version.wrapping_add(2), Ordering::Release);
        }
    }

    /// The first of those that have been written least often. Writing to that makes them take turns.
    pub fn least_written<'a>(locks: impl IntoIterator<Item = &'a Self>) -> Option<&'a Self> {
        locks.into_iter().min_by_key(|lock| lock.version.load(Ordering::Relaxed))
    }
}
