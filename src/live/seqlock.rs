//! A few words that threads and signal handlers share. Nobody ever waits: a read or write that meets another write fails.

use core::sync::atomic::{AtomicUsize, Ordering, fence};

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
        (self.version.load(Ordering::Relaxed) == version & !1).then_some(words)
    }

    pub fn write(&self, words: [usize; WORDS]) {
        let version = self.version.load(Ordering::Relaxed) & !1;
        if self.version.compare_exchange(version, version + 1, Ordering::Acquire, Ordering::Relaxed).is_ok() {
            fence(Ordering::Release);
            self.words.iter().zip(words).for_each(|(slot, word)| slot.store(word, Ordering::Relaxed));
            self.version.store(version.wrapping_add(2), Ordering::Release);
        }
    }

    /// Of two, the one that has been written less often. Writing to that makes them take turns.
    pub fn less_written(pair: &[Self; 2]) -> &Self {
        let [first, second] = [0, 1].map(|index| pair[index].version.load(Ordering::Relaxed));
        &pair[usize::from(second < first)]
    }
}
