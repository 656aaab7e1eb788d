//! Putting records in time order. A recorder empties one processor's buffer after another, so a record may be older
//! than those before it, but not older than anything from two rounds ago.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::chunk::{Buffer, CHUNK_SIZE, Chunk};
use super::consts::*;
use super::header::Header;
use super::layout::Fields;
use super::record::Raw;
use super::sample::{NO_TASK, Sample};

/// Where no rounds are marked, or they are huge, the older half of the records goes out when this much is held.
pub(crate) const WINDOW_BYTES: usize = 128 << 20;

#[derive(Clone, Copy, Debug)]
struct Entry {
    time: u64,
    slot: u32,
    position: u32,
}

/// User chains that the kernel delivered after their samples, by thread and cookie.
type Deferred = FxHashMap<(u32, u64), Arc<[u64]>>;

/// Some records in time order, with all that is needed to read them.
pub(crate) struct Batch {
    pub(crate) header: Arc<Header>,
    /// How much of the input had been read when this was made.
    pub(crate) bytes_read: u64,
    entries: Vec<Entry>,
    chunks: Vec<Option<Arc<Chunk>>>,
    deferred: Deferred,
}

impl Batch {
    /// Each record with its offset in the file.
    #[inline]
    pub(crate) fn records(&self) -> impl Iterator<Item = (Raw<'_>, u64)> {
        self.entries.iter().filter_map(|entry| record_of(entry, &self.chunks, &self.header))
    }

    pub(crate) fn deferred_chain(&self, tid: u32, cookie: u64) -> Option<&[u64]> {
        self.deferred.get(&(tid, cookie)).map(|chain| &**chain)
    }
}

#[inline]
fn record_of<'a>(entry: &Entry, chunks: &'a [Option<Arc<Chunk>>], header: &Header) -> Option<(Raw<'a>, u64)> {
    let chunk = chunks.get(entry.slot as usize)?.as_ref()?;
    let record = Raw::parse(chunk.bytes.get(entry.position as usize..)?, header.order)?;
    Some((record, chunk.offset + u64::from(entry.position)))
}

/// Records that wait for their turn. They stay in the chunks that they were read into.
#[derive(Default)]
pub(super) struct Queue {
    entries: Vec<Entry>,
    slots: Vec<Option<Arc<Chunk>>>,
    /// The number of entries in each slot's chunk.
    waiting: Vec<u32>,
    /// The slot of the chunk being scanned, and its entries so far.
    open: (u32, u32),
    /// Chunks to use again once the batches that share them are gone.
    spent: Vec<Arc<Chunk>>,
    newest: u64,
    newest_of_last_round: u64,
    /// Nothing as old as this is still to come.
    limit: u64,
    is_due: bool,
    deferred: Deferred,
    /// The time of the last record that had to leave a full window, and the number of older ones that came later.
    forced: u64,
    pub(super) late: u64,
}

impl Queue {
    /// Adds a record of the chunk being scanned. Time 0 goes out with the next batch.
    #[inline]
    pub(super) fn push(&mut self, time: u64, position: u32) {
        self.newest = self.newest.max(time);
        self.is_due |= time == 0;
        self.late += u64::from(time < self.forced && time != 0);
        self.entries.push(Entry { time, slot: self.open.0, position });
        self.open.1 += 1;
    }

    pub(super) fn add_deferred(&mut self, record: Raw, header: &Header) -> Option<()> {
        let mut fields = Fields::new(record.body, header.order);
        let (_cookie, count) = (fields.u64()?, fields.u64()?);
        let chain = fields.words(count)?.iter().map(|address| address.get(header.order)).collect();
        self.deferred.insert(deferred_key(record, header)?, chain);
        Some(())
    }

    pub(super) fn end_round(&mut self) {
        self.is_due |= self.newest_of_last_round > self.limit;
        self.limit = std::mem::replace(&mut self.newest_of_last_round, self.newest);
    }

    pub(super) fn is_due(&self) -> bool {
        self.is_due
    }

    pub(super) fn is_full(&self) -> bool {
        let held: usize = self.slots.iter().flatten().map(|chunk| chunk.bytes.len()).sum();
        held + self.entries.len() * size_of::<Entry>() > WINDOW_BYTES
    }

    pub(super) fn buffer(&mut self) -> Vec<u8> {
        let free = self.spent.iter().rposition(|chunk| Arc::strong_count(chunk) == 1);
        let chunk = free.and_then(|index| Arc::into_inner(self.spent.remove(index)));
        if let Some(Chunk { bytes: Buffer::Read(bytes), .. }) = chunk { bytes } else { vec![0; CHUNK_SIZE] }
    }

    /// Keeps a chunk's buffer for another. A mapped one is kept until no batch shares it, since unmapping is slow and
    /// this thread has the time.
    fn recycle(&mut self, chunk: Option<Arc<Chunk>>) {
        self.spent.extend(chunk.filter(|chunk| !chunk.bytes.is_empty()));
        self.spent.retain(|chunk| matches!(chunk.bytes, Buffer::Read(_)) || Arc::strong_count(chunk) > 1);
    }

    /// Takes the chunk that the latest records lie in.
    pub(super) fn close_chunk(&mut self, chunk: Chunk) {
        let (slot, count) = (self.open.0 as usize, self.open.1);
        if count == 0 {
            return self.recycle(Some(Arc::new(chunk)));
        }
        if slot == self.slots.len() {
            self.slots.push(None);
            self.waiting.push(0);
        }
        (self.slots[slot], self.waiting[slot]) = (Some(Arc::new(chunk)), count);
        self.open = (self.slots.iter().position(Option::is_none).unwrap_or(self.slots.len()) as u32, 0);
    }

    /// The records whose turn has come, or all of them. Call it between chunks.
    pub(super) fn release(&mut self, all: bool, header: &Arc<Header>, bytes_read: u64) -> Option<Batch> {
        let is_full = self.is_full();
        if !(std::mem::take(&mut self.is_due) || all || is_full) {
            return None;
        }
        // A stable sort, which merges the runs that are there already.
        self.entries.sort_by_key(|entry| entry.time);
        let ripe =
            if all { self.entries.len() } else { self.entries.partition_point(|entry| entry.time <= self.limit) };
        let forced = if is_full && !all { self.entries.len().div_ceil(2) } else { 0 };
        let mut count = ripe.max(forced);
        let mut deferred = Deferred::default();
        if header.events.iter().any(|event| event.is(ATTR_DEFER_CALLCHAIN)) || !self.deferred.is_empty() {
            count = self.match_deferred(count, if all { count } else { forced }, header, &mut deferred);
        }
        let last = self.entries[..count].last()?;
        if forced > ripe {
            self.forced = self.forced.max(last.time);
        }
        let entries: Vec<_> = self.entries.drain(..count).collect();
        let chunks = self.slots.clone();
        for entry in &entries {
            let slot = entry.slot as usize;
            self.waiting[slot] -= 1;
            if self.waiting[slot] == 0 {
                let chunk = self.slots[slot].take();
                self.recycle(chunk);
            }
        }
        Some(Batch { header: header.clone(), bytes_read, entries, chunks, deferred })
    }

    /// Collects the user chains of the first `count` entries. Gives the number that can go: a sample whose chain is
    /// still to come holds up all after it, unless it is among the first `forced`.
    fn match_deferred(&mut self, count: usize, forced: usize, header: &Header, found: &mut Deferred) -> usize {
        for (index, entry) in self.entries[..count].iter().enumerate() {
            let Some((record, _)) = record_of(entry, &self.slots, header) else { continue };
            if record.kind == PERF_RECORD_CALLCHAIN_DEFERRED {
                // It is later than all the samples that it serves.
                found.extend(deferred_key(record, header).and_then(|key| self.deferred.remove_entry(&key)));
            } else if let Some(key) = awaited_key(record, header) {
                match self.deferred.get(&key) {
                    Some(chain) => drop(found.insert(key, chain.clone())),
                    None if index >= forced && !found.contains_key(&key) => return index,
                    None => {}
                }
            }
        }
        count
    }
}

fn awaited_key(record: Raw, header: &Header) -> Option<(u32, u64)> {
    let event = header.event_of(record).filter(|_| record.kind == PERF_RECORD_SAMPLE)?;
    let sample = Sample::parse(record.body, &header.events[event], header.order)?;
    Some((sample.tid, sample.deferred_cookie(header.order)?))
}

fn deferred_key(record: Raw, header: &Header) -> Option<(u32, u64)> {
    let tid = header.thread_of(record).unwrap_or(NO_TASK);
    Some((tid, header.order.u64(record.body, 0)?))
}
