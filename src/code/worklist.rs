//! The paths that a pass has yet to take, and the addresses that it has been to.
//!
//! The tables have fixed sizes, since a pass may run in a signal handler on a small stack. A full table drops paths,
//! which can cost an answer but never makes one wrong.

use super::state::{Snapshot, State};

const VISITED_WORDS: usize = 256;
const QUEUE: usize = 256;
const SNAPSHOTS: usize = 16;
const LAST_PATHS: usize = 32;

/// When a path is taken.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Priority {
    /// It crosses no more calls than the path that is running.
    Branch,
    /// It crosses one call more, which might not return.
    AfterCall,
    /// Only when nothing else is left.
    Last,
}

/// A path not yet taken: its distance from the start of the pass, and in the low bits the index of its snapshot.
#[derive(Clone, Copy, Default)]
struct Pending(i32);

impl Pending {
    const INDEX_BITS: u32 = 4;

    fn new(distance: u64, snapshot: usize) -> Option<Self> {
        let shifted = i32::try_from(distance as i64).ok()?.checked_mul(1 << Self::INDEX_BITS)?;
        Some(Self(shifted | snapshot as i32))
    }

    fn distance(self) -> i64 {
        (self.0 >> Self::INDEX_BITS).into()
    }

    fn snapshot(self) -> usize {
        self.0 as usize % (1 << Self::INDEX_BITS)
    }
}

pub(super) struct Worklist {
    start: u64,
    /// The low bits of an address that tell no two instructions apart.
    unused_bits: u32,
    /// A bit for each address at which a block starts. Distant addresses share one.
    visited: [u64; VISITED_WORDS],
    has_jumped_far: bool,
    snapshots: [Option<Snapshot>; SNAPSHOTS],
    /// How many pending paths have each snapshot.
    users: [u16; SNAPSHOTS],
    /// The snapshot that the running path has, unless its state has changed.
    current: Option<usize>,
    /// A full table has cost a path.
    pub has_dropped: bool,
    /// A ring. Branches join at the front, and the paths after calls at the back.
    queue: [Pending; QUEUE],
    front: usize,
    queued: usize,
    last: [Option<Pending>; LAST_PATHS],
}

impl Worklist {
    #[inline(always)]
    pub fn new(start: u64, alignment: u8) -> Self {
        Self {
            start,
            unused_bits: alignment.trailing_zeros(),
            visited: [0; _],
            has_jumped_far: false,
            snapshots: [None; _],
            users: [0; _],
            current: None,
            has_dropped: false,
            queue: [Pending::default(); _],
            front: 0,
            queued: 0,
            last: [None; _],
        }
    }

    #[inline]
    fn word_and_bit(&self, address: u64) -> (usize, u64) {
        let index = address >> self.unused_bits;
        ((index / 64) as usize % VISITED_WORDS, 1 << (index % 64))
    }

    #[inline]
    pub fn is_visited(&self, address: u64) -> bool {
        let (word, bit) = self.word_and_bit(address);
        self.visited[word] & bit != 0
    }

    /// Marks an address, and returns whether this is the first visit.
    #[inline]
    pub fn visit(&mut self, address: u64) -> bool {
        let (word, bit) = self.word_and_bit(address);
        let is_first = self.visited[word] & bit == 0;
        self.visited[word] |= bit;
        is_first
    }

    /// Addresses that lie far apart share their marks. So that far code, such as a shared epilogue, is not taken for
    /// visited, the first jump to it clears them all.
    pub fn note_jump(&mut self, target: u64) {
        let is_far = target.abs_diff(self.start) >= VISITED_WORDS as u64 * u64::from(u64::BITS);
        if is_far && !core::mem::replace(&mut self.has_jumped_far, true) {
            self.visited.fill(0);
        }
    }

    /// Says that the running path's state is no longer that of its last snapshot.
    #[inline]
    pub fn note_change(&mut self) {
        self.current = None;
    }

    fn snapshot_index(&mut self, state: &mut State) -> Option<usize> {
        if self.current.is_none() || state.has_changed {
            let snapshot = state.snapshot();
            state.watch(&snapshot);
            let is_same = |index: &usize| self.users[*index] != 0 && self.snapshots[*index].as_ref() == Some(&snapshot);
            self.current = (0..SNAPSHOTS).find(is_same).or_else(|| self.users.iter().position(|&users| users == 0));
            *self.snapshots.get_mut(self.current?)? = Some(snapshot);
        }
        self.current
    }

    pub fn push(&mut self, address: u64, state: &mut State, priority: Priority) {
        self.has_dropped |= !self.is_visited(address) && self.try_push(address, state, priority).is_none();
    }

    fn try_push(&mut self, address: u64, state: &mut State, priority: Priority) -> Option<()> {
        let index = self.snapshot_index(state)?;
        let pending = Pending::new(address.wrapping_sub(self.start), index)?;
        match priority {
            Priority::Last => *self.last.iter_mut().find(|path| path.is_none())? = Some(pending),
            _ if self.queued == QUEUE && !self.drop_visited() => return None,
            Priority::Branch => {
                self.front = (self.front + QUEUE - 1) % QUEUE;
                self.queue[self.front] = pending;
                self.queued += 1;
            }
            Priority::AfterCall => {
                self.queue[(self.front + self.queued) % QUEUE] = pending;
                self.queued += 1;
            }
        }
        self.users[index % SNAPSHOTS] += 1;
        Some(())
    }

    /// Drops the pending paths that others have come to meanwhile, and returns whether that made room.
    #[cold]
    fn drop_visited(&mut self) -> bool {
        let mut kept = 0;
        for position in 0..self.queued {
            let pending = self.queue[(self.front + position) % QUEUE];
            if self.is_visited(self.start.wrapping_add_signed(pending.distance())) {
                self.users[pending.snapshot() % SNAPSHOTS] -= 1;
            } else {
                self.queue[(self.front + kept) % QUEUE] = pending;
                kept += 1;
            }
        }
        self.queued = kept;
        kept < QUEUE
    }

    fn take(&mut self) -> Option<Pending> {
        if self.queued == 0 {
            return self.last.iter_mut().find_map(Option::take);
        }
        let pending = self.queue[self.front % QUEUE];
        self.front = (self.front + 1) % QUEUE;
        self.queued -= 1;
        Some(pending)
    }

    /// Gives the address of the next path, and puts its state into `state`.
    pub fn pop(&mut self, state: &mut State) -> Option<u64> {
        loop {
            let pending = self.take()?;
            let (address, index) = (self.start.wrapping_add_signed(pending.distance()), pending.snapshot() % SNAPSHOTS);
            self.users[index] -= 1;
            if self.visit(address) {
                state.restore(self.snapshots[index].as_ref()?);
                self.current = Some(index);
                return Some(address);
            }
        }
    }
}
