//! Samples that wait to be walked, in little memory.
//!
//! A thread's stack changes by few words from one sample to the next, so a sample is kept as its differences from
//! the last one (`shadow`).

use std::collections::VecDeque;
use std::ops::Range;
use std::rc::Rc;

use super::shadow::{Shadow, WORD, Words, most_room};
use crate::ordered_map::SortedMap;

/// The size of a chunk in u32s, and how many of those a sample is expected to take at least.
const LARGEST_CHUNK: usize = 1 << 15;
const SMALL_SAMPLE: usize = 24;
/// Most processes have few samples, so the first chunk is small. Each next one is so many times as large.
const CHUNK_GROWTH: usize = 4;
/// Where a sample's fields are taken to end. Those that change least, the outer callers, then keep their places.
const FIELDS_END: usize = 1 << 16;

/// The shadows of a thread's sample fields and of its stack, and the number of its samples.
#[derive(Default)]
struct Thread {
    written: [Shadow; 2],
    /// A sample that has left the backlog shares them, until it has been walked.
    read: Rc<[Shadow; 2]>,
    samples: usize,
    /// The time of the sample with which it came into the backlog.
    since: u64,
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
    /// For the fields and for the stack: the number of words, and of u32s in their changes.
    lengths: [u16; 2],
    changes: [u16; 2],
    stack_start: usize,
    note: T,
}

/// Some samples. A chunk never grows, so none is ever copied.
struct Chunk<T> {
    heads: VecDeque<Head<T>>,
    changes: Box<[u32]>,
    /// The part of `changes` that is written and not yet read.
    unread: Range<usize>,
}

/// One process's samples, the oldest first.
struct Queue<T> {
    chunks: VecDeque<Chunk<T>>,
    threads: SortedMap<u32, Thread>,
}

impl<T> Queue<T> {
    fn oldest_time(&self) -> Option<u64> {
        Some(self.chunks.front()?.heads.front()?.time)
    }
}

/// A sample that has left the backlog.
pub(super) struct Restored {
    shadows: Rc<[Shadow; 2]>,
    places: [Range<usize>; 2],
}

impl Restored {
    pub(super) fn fields(&self) -> &[usize] {
        &self.shadows[0].words[self.places[0].clone()]
    }

    pub(super) fn stack(&self) -> &[usize] {
        &self.shadows[1].words[self.places[1].clone()]
    }
}

/// Each sample has a note of type `T`.
pub(super) struct Backlog<T> {
    queues: SortedMap<u32, Queue<T>>,
    pub(super) samples: usize,
    pub(super) bytes: usize,
}

impl<T> Backlog<T> {
    pub(super) fn new() -> Self {
        Self { queues: SortedMap::default(), samples: 0, bytes: 0 }
    }

    pub(super) fn has_process(&self, pid: u32) -> bool {
        self.queues.contains_key(&pid)
    }

    pub(super) fn has_thread(&self, pid: u32, tid: u32) -> bool {
        self.queues.get(&pid).is_some_and(|queue| queue.threads.contains_key(&tid))
    }

    /// The time and the process of the oldest sample.
    pub(super) fn oldest(&self) -> Option<(u64, u32)> {
        self.queues.iter().filter_map(|(&pid, queue)| Some((queue.oldest_time()?, pid))).min()
    }

    /// For a process and for one of its threads, if it has samples here: a time that is not after any of those, and
    /// not before it came into the backlog.
    pub(super) fn waiting_since(&self, pid: u32, tid: u32) -> [Option<u64>; 2] {
        let Some(queue) = self.queues.get(&pid) else { return [None; 2] };
        let oldest = queue.oldest_time();
        [oldest, queue.threads.get(&tid).and_then(|thread| Some(thread.since.max(oldest?)))]
    }

    pub(super) fn push(&mut self, (pid, tid): (u32, u32), time: u64, fields: &[usize], stack: Words, note: T) {
        let queue =
            self.queues.entry(pid).or_insert_with(|| Queue { chunks: VecDeque::new(), threads: SortedMap::default() });
        let most = most_room(fields.len() + stack.words.len());
        let has_room = |chunk: &Chunk<T>| {
            chunk.changes.len() - chunk.unread.end >= most && chunk.heads.len() < chunk.heads.capacity()
        };
        if !queue.chunks.back().is_some_and(has_room) {
            let grown = queue.chunks.back().map_or(0, |chunk| CHUNK_GROWTH * chunk.changes.len());
            let size = grown.min(LARGEST_CHUNK).max(most);
            let (heads, changes) = (VecDeque::with_capacity(size / SMALL_SAMPLE + 1), vec![0; size].into());
            queue.chunks.push_back(Chunk { heads, changes, unread: 0..0 });
        }
        let (Some(chunk), thread) = (queue.chunks.back_mut(), queue.threads.entry(tid).or_default()) else { return };
        match thread.samples {
            0 => thread.since = time,
            _ => self.bytes -= thread.bytes(),
        }
        let room = &mut chunk.changes[chunk.unread.end..];
        let of_fields = thread.written[0].encode(Words { start: FIELDS_END - fields.len(), words: fields }, room);
        let of_stack = thread.written[1].encode(stack, &mut room[of_fields..]);
        chunk.unread.end += of_fields + of_stack;
        thread.samples += 1;
        self.samples += 1;
        self.bytes += (of_fields + of_stack) * size_of::<u32>() + thread.bytes() + size_of::<Head<T>>();
        let (lengths, changes) = ([fields.len() as u16, stack.words.len() as u16], [of_fields as u16, of_stack as u16]);
        chunk.heads.push_back(Head { time, tid, lengths, changes, stack_start: stack.start, note });
    }

    /// Takes out a process's oldest sample, with its note.
    pub(super) fn pop(&mut self, pid: u32) -> Option<(Restored, T)> {
        let queue = self.queues.get_mut(&pid)?;
        let chunk = queue.chunks.front_mut()?;
        let Head { tid, lengths, changes, stack_start, note, .. } = chunk.heads.pop_front()?;
        let thread = queue.threads.get_mut(&tid)?;
        let [fields, stack] = lengths.map(usize::from);
        let read = usize::from(changes[0]) + usize::from(changes[1]);
        let (of_fields, of_stack) = chunk.changes[chunk.unread.start..][..read].split_at(changes[0].into());
        let shadows = Rc::make_mut(&mut thread.read);
        let places = [
            shadows[0].decode(FIELDS_END - fields, fields, of_fields),
            shadows[1].decode(stack_start, stack, of_stack),
        ];
        let restored = Restored { shadows: thread.read.clone(), places };
        chunk.unread.start += read;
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
        Some((restored, note))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn samples_come_back_whole_and_in_order_as_stacks_change_grow_and_move() {
        let mut random = fastrand::Rng::with_seed(12);
        let mut backlog = Backlog::new();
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
                let (restored, time) = backlog.pop(pid).unwrap();
                assert!(expected.pop_front() == Some((time, restored.fields().to_vec(), restored.stack().to_vec())));
            }
        }
        assert_eq!((expected.len(), backlog.samples, backlog.bytes), (0, 0, 0));
    }

    #[test]
    fn a_thread_waits_since_it_came_in_but_no_longer_than_its_process() {
        let mut backlog = Backlog::new();
        for (time, tid) in [(10, 1), (20, 2), (30, 1)] {
            backlog.push((1, tid), time, &[0], Words { start: 0, words: &[] }, ());
        }
        let since = |backlog: &Backlog<()>| [1, 2, 3].map(|tid| backlog.waiting_since(1, tid));
        assert_eq!(since(&backlog), [[Some(10), Some(10)], [Some(10), Some(20)], [Some(10), None]]);
        backlog.pop(1);
        assert_eq!(since(&backlog), [[Some(20), Some(20)], [Some(20), Some(20)], [Some(20), None]]);
        assert_eq!(backlog.waiting_since(2, 2), [None, None]);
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
