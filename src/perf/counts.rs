//! Compact mode: each distinct stack of an interval is stored once, with the number of its samples.
//!
//! A thread's stacks form a tree, outermost frame first. For each node, `callees` tells how its samples divide among the
//! nodes below it. docs/stored-format.md is the definition.

mod callees;

use std::io::{self, Seek, Write};

use rustc_hash::FxHashMap;

use super::bits::{BitReader, BitWriter};
use super::body::Body;
use super::consts::*;
use super::header::Header;
use super::stored::{self, Counts, Extension, StoredFrame, ThreadState};
use super::write::Writer;
use crate::Stop;
use callees::{Callees, Share};

/// The limits of the format. A tree stands for no more samples than this, and a stack is no deeper.
const MAX_SAMPLES: u32 = 1 << 20;
const MAX_DEPTH: usize = 2048;
const MAX_NODES: usize = 1 << 19;
/// A writer starts the table of callees afresh at an eighth of this, and a reader refuses a larger one.
const MAX_CALLEES: usize = 1 << 19;
/// A tree that takes more than this goes on in further records, and a reader refuses one that passes the limit.
const PIECE_BYTES: usize = 32 << 10;
const MAX_TREE_BYTES: usize = 16 << 20;
/// An interval ends early when its distinct stacks take this much memory.
const MAX_COUNTED_BYTES: usize = 1536 << 10;
const BYTES_PER_STACK: usize = 48;

/// In a tag, beside the code of the origin.
const KERNEL: u8 = 0x80;

/// An address, most significant byte first, and a tag. The outermost entry of a stack has the code of its stop reason
/// for an address, and tag 0.
type Entry = [u8; 9];

/// Stands before the outermost entry of a stack, and after the innermost.
const END: Entry = [0; 9];

fn entry(address: u64, tag: u8) -> Entry {
    let mut entry = [tag; 9];
    entry[..8].copy_from_slice(&address.to_be_bytes());
    entry
}

fn parts([address @ .., tag]: Entry) -> (u64, u8) {
    (u64::from_be_bytes(address), tag)
}

/// Whose samples are counted together.
#[derive(Clone, Copy)]
pub(crate) struct Thread<'a> {
    pub(crate) pid: u32,
    pub(crate) tid: u32,
    pub(crate) event: u16,
    pub(crate) state: Option<ThreadState<'a>>,
}

/// The pid, the tid, the event, and the state's letter followed by its system call.
type GroupKey = (u32, u32, u16, Vec<u8>);

#[derive(Default)]
struct Group {
    stacks: FxHashMap<Box<[Entry]>, u32>,
    first_time: u64,
    samples: u32,
    total_period: u64,
    bytes: usize,
}

/// The recorder's side.
#[derive(Default)]
pub(crate) struct Counter {
    groups: FxHashMap<GroupKey, Group>,
    callees: Callees,
    samples: u32,
    bytes: usize,
    stack: Vec<Entry>,
}

impl Counter {
    /// If it is, `write` must be called before the next `add`.
    pub(crate) fn is_full(&self) -> bool {
        self.samples >= MAX_SAMPLES / 2 || self.bytes >= MAX_COUNTED_BYTES
    }

    pub(crate) fn add(&mut self, thread: Thread, time: u64, period: u64, frames: &[StoredFrame], stop: Stop) {
        let (frames, stop) =
            if frames.len() < MAX_DEPTH { (frames, stop) } else { (&frames[..MAX_DEPTH - 1], Stop::TooDeep) };
        self.stack.clear();
        self.stack.push(entry(stored::stop_code(stop).into(), 0));
        for frame in frames.iter().rev() {
            self.stack
                .push(entry(frame.address, stored::origin_code(frame.origin) | if frame.kernel { KERNEL } else { 0 }));
        }
        let state = thread.state.map(|state| [&[state.letter], state.system_call].concat()).unwrap_or_default();
        let group = self.groups.entry((thread.pid, thread.tid, thread.event, state));
        let group = group.or_insert_with(|| Group { first_time: time, ..Group::default() });
        if let Some(count) = group.stacks.get_mut(&self.stack[..]) {
            *count += 1;
        } else {
            group.stacks.insert(self.stack[..].into(), 1);
            let bytes = size_of_val(&self.stack[..]) + BYTES_PER_STACK;
            (group.bytes, self.bytes) = (group.bytes + bytes, self.bytes + bytes);
        }
        group.total_period = group.total_period.saturating_add(period);
        group.samples += 1;
        self.samples += 1;
    }

    /// Writes what has been counted for one process, or for all.
    pub(crate) fn write<W: Write + Seek>(
        &mut self,
        pid: Option<u32>,
        time: u64,
        writer: &mut Writer<W>,
    ) -> io::Result<()> {
        let due: Vec<_> = self.groups.extract_if(|key, _| pid.is_none_or(|pid| pid == key.0)).collect();
        for (key, group) in due {
            (self.samples, self.bytes) = (self.samples - group.samples, self.bytes - group.bytes);
            let mut stacks: Vec<_> = group.stacks.iter().map(|(stack, &count)| (&stack[..], count)).collect();
            stacks.sort_unstable_by_key(|&(stack, _)| stack);
            if self.callees.added > MAX_CALLEES / 8 {
                self.callees = Callees::default();
            }
            let starts_table = self.callees.added == 0;
            let tree = self.encode(&stacks, group.samples);
            for (index, piece) in tree.chunks(PIECE_BYTES).enumerate() {
                writer.extension(Extension::Counts(Counts {
                    pid: key.0,
                    tid: key.1,
                    event: key.2,
                    state: &key.3,
                    first_time: group.first_time,
                    time,
                    period: group.total_period / u64::from(group.samples),
                    starts_table,
                    is_continued: (index + 1) * PIECE_BYTES < tree.len(),
                    samples: group.samples,
                    piece,
                }))?;
            }
        }
        Ok(())
    }

    /// The stacks are sorted.
    fn encode(&mut self, stacks: &[(&[Entry], u32)], samples: u32) -> Vec<u8> {
        let (mut bits, mut shares) = (BitWriter::new(), Vec::new());
        // Each node with its depth, and the stacks that pass through it.
        let mut nodes = vec![((END, samples), 0, stacks)];
        while let Some((node, depth, stacks)) = nodes.pop() {
            let callee = |stack: &[Entry]| stack.get(depth).copied().unwrap_or(END);
            shares.clear();
            for stacks in stacks.chunk_by(|a, b| callee(a.0) == callee(b.0)) {
                let share = (callee(stacks[0].0), stacks.iter().map(|(_, count)| count).sum());
                shares.push(share);
                nodes.extend((share.0 != END).then_some((share, depth + 1, stacks)));
            }
            self.callees.code(&mut bits, node, &shares);
        }
        bits.finish()
    }
}

/// The reader's side. It must see a file's records in the order in which they were written.
#[derive(Default)]
pub(crate) struct Expander {
    callees: Callees,
    /// The pieces so far of a tree.
    tree: Vec<u8>,
    /// A tree was malformed, so `callees` is no longer the writer's.
    is_astray: bool,
}

/// An ordinary PERF_RECORD_SAMPLE, and how many times it was taken.
pub(crate) struct CountedSample {
    pub(crate) misc: u16,
    pub(crate) body: Vec<u8>,
    pub(crate) count: u32,
}

impl Expander {
    /// Hands a record's stacks to `visit`. Gives false if the record is malformed.
    pub(crate) fn expand<E>(
        &mut self,
        counts: &Counts,
        header: &Header,
        mut visit: impl FnMut(CountedSample) -> Result<(), E>,
    ) -> Result<bool, E> {
        self.tree.extend_from_slice(counts.piece);
        if counts.is_continued && self.tree.len() <= MAX_TREE_BYTES {
            return Ok(true);
        }
        if counts.starts_table {
            (self.callees, self.is_astray) = Default::default();
        }
        let tree = std::mem::take(&mut self.tree);
        let nodes = if self.is_astray { None } else { self.decode(&tree, counts.samples) };
        self.is_astray = nodes.is_none();
        let mut stack = Vec::new();
        for ((entry, count), depth) in nodes.into_iter().flatten() {
            stack.truncate(depth.into());
            if entry != END {
                stack.push(entry);
                continue;
            }
            let Some(sample) = sample_of(&stack, count, counts, header) else { return Ok(false) };
            visit(sample)?;
        }
        Ok(!self.is_astray)
    }

    /// Gives a tree's nodes, each after its caller and with the number of entries above it.
    fn decode(&mut self, tree: &[u8], samples: u32) -> Option<Vec<(Share, u16)>> {
        let mut bits = BitReader::new(tree).filter(|_| (1..=MAX_SAMPLES).contains(&samples))?;
        let first = self.callees.code(&mut bits, (END, samples), &[])?;
        let (mut waiting, mut nodes) = (Vec::from_iter(first.into_iter().map(|share| (share, 0))), Vec::new());
        while let Some((node, depth)) = waiting.pop() {
            nodes.push((node, depth));
            if node.0 != END {
                let is_within_limits =
                    usize::from(depth) < MAX_DEPTH && nodes.len() <= MAX_NODES && self.callees.added <= MAX_CALLEES;
                let callees = self.callees.code(&mut bits, node, &[]).filter(|_| is_within_limits)?;
                waiting.extend(callees.into_iter().map(|share| (share, depth + 1)));
            }
        }
        bits.is_finished().then_some(nodes)
    }
}

fn sample_of(stack: &[Entry], count: u32, counts: &Counts, header: &Header) -> Option<CountedSample> {
    let event = header.events.get(usize::from(counts.event))?;
    let (&outermost, frames) = stack.split_first()?;
    let frames = frames.iter().rev().map(|&entry| parts(entry)).map(|(address, tag)| StoredFrame {
        address,
        origin: stored::origin_of(tag & !KERNEL),
        kernel: tag & KERNEL != 0,
    });
    let innermost = frames.clone().next();
    let mut encoder = stored::ChainEncoder::default();
    let (entries, notes) = encoder.encode(frames, stored::stop_of(parts(outermost).0 as u8), 2 * MAX_DEPTH);

    let mut body = Body::new(header.order);
    if event.has(PERF_SAMPLE_IDENTIFIER) {
        body.u64(*event.ids.first()?);
    }
    body.u64(innermost.map_or(0, |frame| frame.address)).u32(counts.pid).u32(counts.tid);
    body.u64(counts.time).u64(counts.period).u64(entries.len() as u64);
    entries.iter().for_each(|&entry| _ = body.u64(entry));
    if let Some((&letter, system_call)) = counts.state.split_first().filter(|_| event.has(PERF_SAMPLE_RAW)) {
        stored::encode_thread_state(ThreadState { letter, system_call }, &mut body);
    }
    body.bytes(notes).pad();
    let misc =
        if innermost.is_some_and(|frame| frame.kernel) { PERF_RECORD_MISC_KERNEL } else { PERF_RECORD_MISC_USER };
    Some(CountedSample { misc, body: body.data, count })
}

impl Header {
    /// This header as it is when samples are stored as counts, which keep neither their CPU nor their data address.
    pub(crate) fn for_counts(&self) -> Self {
        let mut header = self.for_finished_chains();
        header.stored = Some(stored::VERSION_WITH_COUNTS);
        for event in &mut header.events {
            event.sample_type &= PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_RAW;
            event.sample_type |= PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME;
            event.sample_type |= PERF_SAMPLE_PERIOD | PERF_SAMPLE_CALLCHAIN;
        }
        header
    }
}

#[cfg(test)]
mod tests {
    use std::io::Cursor;

    use super::super::layout::PIPE_HEADER_SIZE;
    use super::super::{Event, Raw, Sample};
    use super::*;
    use crate::{ByteOrder, Origin};

    type Tally = FxHashMap<(u32, Vec<(u64, Origin, bool)>, Stop), u32>;

    fn key(pid: u32, frames: impl Iterator<Item = StoredFrame>, stop: Stop) -> (u32, Vec<(u64, Origin, bool)>, Stop) {
        (pid, frames.map(|frame| (frame.address, frame.origin, frame.kernel)).collect(), stop)
    }

    /// `None` if a record is malformed.
    fn read(mut bytes: &[u8], header: &Header) -> Option<Tally> {
        let (mut expander, mut tally, order) = (Expander::default(), Tally::default(), header.order);
        while let Some(raw) = Raw::parse(bytes, order) {
            bytes = &bytes[raw.size()..];
            let Some(Extension::Counts(counts)) = Extension::parse(raw.body, order) else { continue };
            let count = |counted: CountedSample| {
                let sample = Sample::parse(&counted.body, &header.events[0], order).ok_or(())?;
                let (frames, stop) = stored::decode_chain(&sample, order).ok_or(())?;
                *tally.entry(key(sample.pid, frames, stop)).or_default() += counted.count;
                Ok::<_, ()>(())
            };
            expander.expand(&counts, header, count).ok().filter(|&is_whole| is_whole)?;
        }
        Some(tally)
    }

    #[test]
    fn random_stacks_come_back_with_their_counts_and_damage_is_survived() {
        let mut random = fastrand::Rng::with_seed(12);
        let mut header = Header::new(ByteOrder::Big, true);
        header.add_event(Event { sample_type: PERF_SAMPLE_CALLCHAIN, ..Event::default() });
        let header = header.for_counts();
        let mut writer = Writer::new(Cursor::new(Vec::new()), header.clone()).unwrap();
        let (mut counter, mut expected) = (Counter::default(), Tally::default());
        for number in 0..12_000 {
            let frames: Vec<_> = (0..random.usize(0..5))
                .map(|_| StoredFrame {
                    address: if random.u8(..4) == 0 { random.u64(..) } else { random.u64(..3) },
                    origin: if random.bool() { Origin::Code } else { Origin::FrameRecord },
                    kernel: random.u8(..8) == 0,
                })
                .collect();
            let (pid, stop) = (random.u32(1..3), if random.bool() { Stop::Root } else { Stop::StackEnded });
            counter.add(Thread { pid, tid: pid, event: 0, state: None }, number, 10, &frames, stop);
            *expected.entry(key(pid, frames.into_iter(), stop)).or_default() += 1;
            if number % 500 == 0 {
                counter.write(Some(1), number, &mut writer).unwrap();
            }
        }
        counter.write(None, 12_000, &mut writer).unwrap();
        let mut bytes = writer.finish().unwrap().into_inner().split_off(PIPE_HEADER_SIZE);
        assert!(read(&bytes, &header) == Some(expected));

        bytes.truncate(4000);
        let refused = (0..100).filter(|_| {
            let mut damaged = bytes.clone();
            damaged[random.usize(500..4000)] ^= 1 << random.u8(..8);
            read(&damaged, &header).is_none()
        });
        assert!(refused.count() > 50);
    }
}
