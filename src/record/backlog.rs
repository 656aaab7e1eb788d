//! Samples that wait to be walked, in little memory.
//!
//! A thread's stack changes by few words from one sample to the next, so only those words are kept, and of most
//! only the lower half.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;

pub(super) const WORD: usize = size_of::<usize>();
/// One mask tells which of so many words have changed.
const BLOCK: usize = u32::BITS as usize;
/// The size of a chunk in u32s, and how many of those a sample is expected to take at least.
const LARGEST_CHUNK: usize = 1 << 15;
const SMALL_SAMPLE: usize = 32;
/// A shadow grows to take in words that lie up to this far from it. For others it starts afresh.
const NEAR: usize = (16 << 10) / WORD;
/// Where a sample's fields are taken to end. Those that change least, the outer callers, then keep their places.
const FIELDS_END: usize = 1 << 16;

/// A run of words, and the index of the first in their address space.
#[derive(Clone, Copy)]
pub(super) struct Words<'a> {
    pub(super) start: usize,
    pub(super) words: &'a [usize],
}

/// What some memory held when it was last seen. The same calls keep the writer's and the reader's alike.
#[derive(Default)]
struct Shadow {
    start: usize,
    words: Vec<usize>,
}

impl Shadow {
    fn window(&mut self, start: usize, length: usize) -> &mut [usize] {
        let old_end = self.start + self.words.len();
        if start < self.start || start + length > old_end {
            let (low, high) = (start.min(self.start), old_end.max(start + length));
            let is_near = high - low <= length + NEAR;
            let (low, high) = if is_near { (low, high) } else { (start, start + length) };
            let mut words = vec![0; high - low];
            if is_near {
                words[self.start - low..old_end - low].copy_from_slice(&self.words);
            }
            *self = Self { start: low, words };
        }
        &mut self.words[start - self.start..][..length]
    }

    /// Takes in `new`. For each block it writes the mask of the words that differ. If there are any, the mask of
    /// those whose upper half differs follows, and then for each word the halves that are needed.
    /// Gives what is left of `room`, which must be enough for any changes.
    fn encode<'a>(&mut self, new: Words, mut room: &'a mut [u32]) -> &'a mut [u32] {
        for (old, new) in self.window(new.start, new.words.len()).chunks_mut(BLOCK).zip(new.words.chunks(BLOCK)) {
            let used = encode_block(old, new, room);
            room = &mut room[used..];
        }
        room
    }

    fn decode(&mut self, start: usize, length: usize, changes: &mut std::slice::Iter<u32>) -> &[usize] {
        let (window, mut next) = (self.window(start, length), || changes.next().copied().unwrap_or(0));
        for block in window.chunks_mut(BLOCK) {
            let mut mask = next();
            let wide = if mask == 0 { 0 } else { next() };
            while let Some(word) = block.get_mut(mask.trailing_zeros() as usize) {
                let lower = u64::from(next());
                let upper = if wide & mask & mask.wrapping_neg() == 0 { 0 } else { u64::from(next()) };
                *word ^= (upper << u32::BITS | lower) as usize;
                mask &= mask - 1;
            }
        }
        window
    }
}

/// Gives how much of `room` it has used.
#[inline(always)]
fn encode_block(old: &mut [usize], new: &[usize], room: &mut [u32]) -> usize {
    // The outer part of a stack seldom changes, and passes only through this loop.
    let fours = old.as_chunks().0.iter().zip(new.as_chunks().0);
    let same = 4 * fours.take_while(|([a, b, c, d], [e, f, g, h])| a == e && b == f && c == g && d == h).count();
    let (mut mask, mut wide, mut bit, mut used) = (0, 0, 1u32.unbounded_shl(same as u32), 2);
    for (old, &new) in old[same..].iter_mut().zip(&new[same..]) {
        if *old != new {
            let difference = (std::mem::replace(old, new) ^ new) as u64;
            (room[used], mask, used) = (difference as u32, mask | bit, used + 1);
            if difference >> u32::BITS != 0 {
                (room[used], wide, used) = ((difference >> u32::BITS) as u32, wide | bit, used + 1);
            }
        }
        bit <<= 1;
    }
    (room[0], room[1]) = (mask, wide);
    if mask == 0 { 1 } else { used }
}

/// The shadows of a thread's sample fields and of its stack, and the number of its samples.
#[derive(Default)]
struct Thread {
    written: [Shadow; 2],
    read: [Shadow; 2],
    samples: usize,
}

impl Thread {
    /// The reader's shadows grow as large as the writer's.
    fn bytes(&self) -> usize {
        size_of::<Self>() + 2 * WORD * (self.written[0].words.len() + self.written[1].words.len())
    }
}

struct Head<T> {
    time: u64,
    tid: u32,
    /// In words. A record has under 64 KiB.
    lengths: [u16; 2],
    stack_start: usize,
    note: T,
}

/// Some samples. A chunk never grows, so none is ever copied.
struct Chunk<T> {
    heads: VecDeque<Head<T>>,
    changes: Vec<u32>,
    /// How many of the changes have been read.
    position: usize,
}

/// One process's samples, the oldest first.
struct Queue<T> {
    chunks: VecDeque<Chunk<T>>,
    threads: FxHashMap<u32, Thread>,
}

/// A sample that has left the backlog.
#[derive(Default)]
pub(super) struct Restored {
    pub(super) fields: Vec<usize>,
    pub(super) stack: Vec<usize>,
}

/// Each sample has a note of type `T`.
pub(super) struct Backlog<T> {
    queues: FxHashMap<u32, Queue<T>>,
    scratch: Vec<u32>,
    pub(super) samples: usize,
    pub(super) bytes: usize,
}

impl<T> Backlog<T> {
    pub(super) fn new() -> Self {
        Self { queues: FxHashMap::default(), scratch: Vec::new(), samples: 0, bytes: 0 }
    }

    pub(super) fn has_process(&self, pid: u32) -> bool {
        self.queues.contains_key(&pid)
    }

    pub(super) fn has_thread(&self, pid: u32, tid: u32) -> bool {
        self.queues.get(&pid).is_some_and(|queue| queue.threads.contains_key(&tid))
    }

    /// The time and the process of the oldest sample.
    pub(super) fn oldest(&self) -> Option<(u64, u32)> {
        self.queues.iter().filter_map(|(&pid, queue)| Some((queue.chunks.front()?.heads.front()?.time, pid))).min()
    }

    pub(super) fn push(&mut self, (pid, tid): (u32, u32), time: u64, fields: &[usize], stack: Words, note: T) {
        let queue =
            self.queues.entry(pid).or_insert_with(|| Queue { chunks: VecDeque::new(), threads: FxHashMap::default() });
        let lengths = [fields.len(), stack.words.len()];
        let most = (lengths[0] + lengths[1]) * (WORD / size_of::<u32>()) + 2 * ((lengths[0] + lengths[1]) / BLOCK + 2);
        let has_room = |chunk: &Chunk<T>| {
            chunk.changes.capacity() - chunk.changes.len() >= most && chunk.heads.len() < chunk.heads.capacity()
        };
        if !queue.chunks.back().is_some_and(has_room) {
            let size = queue.chunks.back().map_or(0, |chunk| 4 * chunk.changes.capacity()).min(LARGEST_CHUNK).max(most);
            let (heads, changes) = (VecDeque::with_capacity(size / SMALL_SAMPLE + 1), Vec::with_capacity(size));
            queue.chunks.push_back(Chunk { heads, changes, position: 0 });
        }
        let (Some(chunk), thread) = (queue.chunks.back_mut(), queue.threads.entry(tid).or_default()) else { return };
        let before = size_of_val(&chunk.changes[..]) + if thread.samples == 0 { 0 } else { thread.bytes() };
        if self.scratch.len() < most {
            self.scratch.resize(most, 0);
        }
        let room =
            thread.written[0].encode(Words { start: FIELDS_END - fields.len(), words: fields }, &mut self.scratch);
        let unused = thread.written[1].encode(stack, room).len();
        chunk.changes.extend_from_slice(&self.scratch[..self.scratch.len() - unused]);
        thread.samples += 1;
        self.samples += 1;
        self.bytes = self.bytes + size_of_val(&chunk.changes[..]) + thread.bytes() + size_of::<Head<T>>() - before;
        let lengths = [lengths[0] as u16, lengths[1] as u16];
        chunk.heads.push_back(Head { time, tid, lengths, stack_start: stack.start, note });
    }

    /// Takes out a process's oldest sample, and gives its note.
    pub(super) fn pop(&mut self, pid: u32, restored: &mut Restored) -> Option<T> {
        let queue = self.queues.get_mut(&pid)?;
        let chunk = queue.chunks.front_mut()?;
        let Head { tid, lengths, stack_start, note, .. } = chunk.heads.pop_front()?;
        let (thread, unread) = (queue.threads.get_mut(&tid)?, &chunk.changes[chunk.position..]);
        let (mut changes, [fields, stack]) = (unread.iter(), [usize::from(lengths[0]), usize::from(lengths[1])]);
        thread.read[0].decode(FIELDS_END - fields, fields, &mut changes).clone_into(&mut restored.fields);
        thread.read[1].decode(stack_start, stack, &mut changes).clone_into(&mut restored.stack);
        let read = unread.len() - changes.len();
        chunk.position += read;
        thread.samples -= 1;
        self.samples -= 1;
        self.bytes -= read * size_of::<u32>() + size_of::<Head<T>>();
        if thread.samples == 0 {
            self.bytes -= queue.threads.remove(&tid)?.bytes();
        }
        if chunk.heads.is_empty() {
            queue.chunks.pop_front();
        }
        if queue.chunks.is_empty() {
            self.queues.remove(&pid);
        }
        Some(note)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn samples_come_back_whole_and_in_order_as_stacks_change_grow_and_move() {
        let mut random = fastrand::Rng::with_seed(12);
        let (mut backlog, mut restored) = (Backlog::new(), Restored::default());
        let (mut memory, mut expected) = (vec![7; 20_000], VecDeque::new());
        for time in 0..4000 {
            let start = if random.u8(..50) == 0 { random.usize(..18_000) } else { random.usize(9000..9100) };
            let (length, tid) = (random.usize(..1100), random.u32(..6));
            (0..10).for_each(|_| memory[start + random.usize(..300)] = random.usize(..) >> random.u32(..usize::BITS));
            let (fields, words) = (Vec::from_iter(0..random.usize(1..90)), &memory[start..start + length]);
            backlog.push((tid / 2, tid), time, &fields, Words { start, words }, time);
            expected.push_back((time, fields, words.to_vec()));
            while time % 1000 >= 900
                && (random.bool() || time == 3999)
                && let Some((_, pid)) = backlog.oldest()
            {
                let time = backlog.pop(pid, &mut restored).unwrap();
                assert!(expected.pop_front() == Some((time, restored.fields.clone(), restored.stack.clone())));
            }
        }
        assert_eq!((expected.len(), backlog.samples, backlog.bytes), (0, 0, 0));
    }

    #[test]
    fn a_stack_that_hardly_changes_takes_little_room() {
        let (mut backlog, mut words) = (Backlog::new(), [1; 256]);
        for time in 0..1000 {
            words[3] = time as usize;
            backlog.push((1, 1), time, &[2; 20], Words { start: 5000, words: &words }, ());
        }
        assert!(backlog.bytes < 1000 * 100, "{}", backlog.bytes);
    }
}
