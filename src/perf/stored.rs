//! What `record` and `inject` add to an ordinary perf.data, in places that perf ignores. docs/stored-format.md is the
//! definition; no number here may ever change its meaning.

use std::hint::cold_path;

use super::body::Body;
use super::consts::*;
use super::event::Event;
use super::layout::{Fields, U64, short_name, until_nul};
use super::sample::Sample;
use crate::{ByteOrder, Origin, Stop};

pub(crate) const VERSION: u32 = 1;
/// Only files with [`Counts`] have this version, since a reader of the first would find no samples in them.
pub(crate) const VERSION_WITH_COUNTS: u32 = 2;

/// Starts the body of each of our records. Their type is EVENT_TYPE, which perf has skipped since 3.12.
const TAG: &[u8; 6] = b"fpwalk";
/// perf 7 warns of an EVENT_TYPE record that is shorter than it used to be.
const SHORTEST_BODY: usize = 72;

/// The flags of a stored [`Crash`].
const HAS_FAULT_ADDRESS: u64 = 1 << 0;
const IS_STACK_OVERFLOW: u64 = 1 << 1;

/// An inferred frame is stored this far into its function, because other readers step back from a caller's address.
const INTO_FUNCTION: u64 = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Extension<'a> {
    Version(u32),
    /// An early copy of a feature, for a file that is never finished.
    Feature(u32, &'a [u8]),
    /// The next piece of a vDSO image of `size` bytes.
    Vdso {
        size: u32,
        piece: &'a [u8],
    },
    /// A function of the kernel or of a module, at its run-time address.
    KernelSymbol {
        address: u64,
        size: u64,
        name: &'a [u8],
    },
    /// When the recorder began and ended this file, on the samples' clock.
    Span {
        start: u64,
        end: u64,
    },
    Crash(Crash<'a>),
    Counts(Counts<'a>),
    /// An addition that this version can do without.
    Unknown,
}

/// The signal that ended a process.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Crash<'a> {
    pub(crate) pid: u32,
    /// The thread that got it.
    pub(crate) tid: u32,
    pub(crate) signal: u32,
    /// Such as `SIGSEGV`. The numbers differ between architectures.
    pub(crate) signal_name: &'a [u8],
    /// `si_code`
    pub(crate) code: i32,
    pub(crate) fault_address: Option<u64>,
    pub(crate) is_stack_overflow: bool,
}

/// One thread's distinct stacks in an interval, each with the number of its samples.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Counts<'a> {
    /// The end of the interval, which all these samples get as their time.
    pub(crate) time: u64,
    pub(crate) first_time: u64,
    /// The mean of the samples' periods.
    pub(crate) period: u64,
    pub(crate) pid: u32,
    pub(crate) tid: u32,
    /// An index into the header's events.
    pub(crate) event: u16,
    /// Whether what earlier records have said about callees is to be forgotten.
    pub(crate) starts_table: bool,
    /// Whether the tree of stacks goes on in the next such record.
    pub(crate) is_continued: bool,
    pub(crate) samples: u32,
    /// For wall-clock samples, the letter of the thread's state and the name of its system call.
    pub(crate) state: &'a [u8],
    /// The next piece of the tree.
    pub(crate) piece: &'a [u8],
}

impl<'a> Extension<'a> {
    /// `None` if the body of this EVENT_TYPE record isn't ours.
    pub(crate) fn parse(body: &'a [u8], order: ByteOrder) -> Option<Self> {
        let body = body.strip_prefix(TAG)?;
        let mut fields = Fields::new(body.get(2..)?, order);
        let sized = |fields: &mut Fields<'a>| fields.u32().and_then(|length| fields.bytes(length.into()));
        Some(match order.u16(body, 0)? {
            1 => Self::Version(fields.u32()?),
            2 => Self::Feature(fields.u32()?, sized(&mut fields)?),
            3 => Self::Vdso { size: fields.u32()?, piece: sized(&mut fields)? },
            4 => Self::KernelSymbol { address: fields.u64()?, size: fields.u64()?, name: short_name(fields.rest)? },
            5 => Self::Span { start: fields.u64()?, end: fields.u64()? },
            6 => {
                let (pid, tid, signal, code) =
                    (fields.u32()?, fields.u32()?, fields.u32()?, fields.u32()?.cast_signed());
                let (flags, address) = (fields.u64()?, fields.u64()?);
                let fault_address = (flags & HAS_FAULT_ADDRESS != 0).then_some(address);
                let (is_stack_overflow, signal_name) = (flags & IS_STACK_OVERFLOW != 0, short_name(fields.rest)?);
                Self::Crash(Crash { pid, tid, signal, signal_name, code, fault_address, is_stack_overflow })
            }
            7 => Self::Counts(Counts {
                time: fields.u64()?,
                first_time: fields.u64()?,
                period: fields.u64()?,
                pid: fields.u32()?,
                tid: fields.u32()?,
                event: order.u16(fields.bytes(2)?, 0)?,
                starts_table: fields.bytes(1)? != [0],
                is_continued: fields.bytes(1)? != [0],
                samples: fields.u32()?,
                state: sized(&mut fields)?,
                piece: sized(&mut fields)?,
            }),
            _ => Self::Unknown,
        })
    }

    pub(super) fn encode(self, body: &mut Body) {
        let start = body.data.len();
        body.bytes(TAG);
        match self {
            Self::Version(version) => body.u16(1).u32(version),
            Self::Feature(number, bytes) => body.u16(2).u32(number).u32(bytes.len() as u32).bytes(bytes),
            Self::Vdso { size, piece } => body.u16(3).u32(size).u32(piece.len() as u32).bytes(piece),
            Self::KernelSymbol { address, size, name } => body.u16(4).u64(address).u64(size).name(name),
            Self::Span { start, end } => body.u16(5).u64(start).u64(end),
            Self::Crash(crash) => {
                body.u16(6).u32(crash.pid).u32(crash.tid).u32(crash.signal).u32(crash.code.cast_unsigned());
                let flags = crash.fault_address.map_or(0, |_| HAS_FAULT_ADDRESS);
                body.u64(flags | if crash.is_stack_overflow { IS_STACK_OVERFLOW } else { 0 })
                    .u64(crash.fault_address.unwrap_or(0));
                body.name(crash.signal_name)
            }
            Self::Counts(counts) => {
                body.u16(7).u64(counts.time).u64(counts.first_time).u64(counts.period).u32(counts.pid).u32(counts.tid);
                body.u16(counts.event).bytes(&[counts.starts_table.into(), counts.is_continued.into()]);
                body.u32(counts.samples);
                body.u32(counts.state.len() as u32)
                    .bytes(counts.state)
                    .u32(counts.piece.len() as u32)
                    .bytes(counts.piece)
            }
            Self::Unknown => body.u16(0),
        };
        body.data.resize(body.data.len().max(start + SHORTEST_BODY), 0);
    }
}

macro_rules! codes {
    ($type:ident, $encode:ident, $decode:ident, $unknown:ident: $($code:literal $variant:ident),*) => {
        pub(super) fn $encode(value: $type) -> u8 {
            match value {
                $($type::$variant => $code,)*
            }
        }

        pub(super) fn $decode(code: u8) -> $type {
            match code {
                $($code => $type::$variant,)*
                _ => $type::$unknown,
            }
        }
    };
}

codes! {
    Origin, origin_code, origin_of, Chain:
    1 Sampled, 2 FrameRecord, 3 UncheckedRecord, 4 LinkRegister, 5 Code, 6 Dwarf, 7 Ehabi, 8 Signal, 9 Chain,
    10 Inferred, 11 Missing, 12 Pclntab
}

codes! {
    Stop, stop_code, stop_of, ChainEnded:
    1 Root, 2 NotRecorded, 3 UnknownArchitecture, 4 StackEnded, 5 OutsideStack, 6 Misaligned, 7 Descending, 8 Cycle,
    9 CrossesKernel, 10 NullFrame, 11 NotCode, 12 NotAfterCall, 13 Trampoline, 14 TooDeep, 15 MissingCode,
    16 UnknownEncoding, 17 UnknownLayout, 18 UnknownRegister, 19 NoFrameRecord, 20 ShortLeafRecord, 21 ChainEnded,
    22 ChainLimit, 23 Cancelled, 24 StackUnreadable, 25 SwitchedStack
}

/// What a thread was doing when a wall-clock sample was taken. It is stored as the sample's `PERF_SAMPLE_RAW` data.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct ThreadState<'a> {
    /// As in /proc/PID/stat: `R` running, `S` sleeping, `D` in an uninterruptible wait, `T` stopped.
    pub(crate) letter: u8,
    /// The name of the system call that the thread is in. Empty if there is none, or it is not known.
    pub(crate) system_call: &'a [u8],
}

impl ThreadState<'_> {
    pub(crate) fn is_running(&self) -> bool {
        self.letter == b'R'
    }
}

/// A sample of [`Event::wall_clock`], without its stack.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ThreadSample<'a> {
    pub(crate) pid: u32,
    pub(crate) tid: u32,
    /// In nanoseconds of `CLOCK_MONOTONIC`.
    pub(crate) time: u64,
    /// The nanoseconds that the sample stands for.
    pub(crate) period: u64,
    pub(crate) state: ThreadState<'a>,
}

impl Event {
    /// The event of threads that are sampled by the clock, running or not, about every `period` nanoseconds.
    /// Other tools take it for `cpu-clock`.
    pub(crate) fn wall_clock(period: u64) -> Self {
        Self {
            name: "wall-clock".into(),
            kind: PERF_TYPE_SOFTWARE,
            config: PERF_COUNT_SW_CPU_CLOCK,
            period,
            sample_type: PERF_SAMPLE_IP
                | PERF_SAMPLE_TID
                | PERF_SAMPLE_TIME
                | PERF_SAMPLE_PERIOD
                | PERF_SAMPLE_CALLCHAIN
                | PERF_SAMPLE_RAW,
            flags: ATTR_SAMPLE_ID_ALL | ATTR_EXCLUDE_KERNEL,
            ..Self::default()
        }
    }

    pub(crate) fn is_wall_clock(&self) -> bool {
        self.name == "wall-clock" && self.has(PERF_SAMPLE_RAW)
    }
}

/// `None` unless the sample is one of [`Event::wall_clock`].
pub(crate) fn thread_state<'a>(sample: &Sample<'a>, event: &Event) -> Option<ThreadState<'a>> {
    let raw = sample.parts[1].get(size_of::<u32>()..).filter(|_| event.is_wall_clock())?;
    let (&letter, name) = raw.split_first()?;
    Some(ThreadState { letter, system_call: until_nul(name) })
}

/// The `PERF_SAMPLE_RAW` field for a state: its size, the letter, the call's name, and NULs.
pub(super) fn encode_thread_state(state: ThreadState, body: &mut Body) {
    let size = (size_of::<u32>() + 1 + state.system_call.len()).next_multiple_of(8) - size_of::<u32>();
    body.u32(size as u32).bytes(&[state.letter]).bytes(state.system_call).pad();
}

/// One frame of a finished chain.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct StoredFrame {
    pub(crate) address: u64,
    pub(crate) origin: Origin,
    pub(crate) kernel: bool,
}

/// Room for a chain's entries, and for the notes that end its sample: a byte for each entry, then the stop.
#[derive(Default)]
pub(super) struct ChainEncoder {
    entries: Vec<u64>,
    notes: Vec<u8>,
}

impl ChainEncoder {
    /// Gives the entries and the notes. Frames beyond `room` entries are left out.
    pub(super) fn encode(
        &mut self,
        frames: impl IntoIterator<Item = StoredFrame>,
        mut stop: Stop,
        room: usize,
    ) -> (&mut [u64], &[u8]) {
        let frames = frames.into_iter();
        // A frame may need a marker too. To push each would take twice as long as to write it in place.
        let room = frames.size_hint().1.map_or(room, |count| room.min(2 * count));
        if self.notes.len() <= room {
            self.entries.resize(room, 0);
            self.notes.resize(room + 1, 0);
        }
        let (entries, notes) = (&mut self.entries[..room], &mut self.notes[..=room]);
        /// Neither the user's part nor the kernel's has begun.
        const NO_PART: u8 = 2;
        let (mut count, mut part) = (0, NO_PART);
        for StoredFrame { address, origin, kernel } in frames {
            if count >= room.saturating_sub(1) {
                stop = Stop::TooDeep;
                break;
            }
            if u8::from(kernel) != part {
                cold_path();
                // A gap has no address of its own, and belongs to the part that it interrupts.
                if part == NO_PART || origin != Origin::Missing {
                    let marker = if kernel { PERF_CONTEXT_KERNEL } else { PERF_CONTEXT_USER };
                    (entries[count], notes[count], part) = (marker, 0, kernel.into());
                    count += 1;
                }
            }
            (entries[count], notes[count]) = (address, origin_code(origin));
            if origin == Origin::Inferred {
                cold_path();
                entries[count] = address.wrapping_add(INTO_FUNCTION);
            }
            count += 1;
        }
        notes[count] = stop_code(stop);
        (&mut entries[..count], &notes[..=count])
    }
}

/// The frames of a sample in a stored recording, and its stop. `None` if the notes aren't there.
pub(crate) fn decode_chain<'a>(
    sample: &Sample<'a>,
    order: ByteOrder,
) -> Option<(impl Iterator<Item = StoredFrame> + use<'a>, Stop)> {
    let entries: &[U64] = sample.chain?;
    let tail = sample.parts[2];
    let notes = &tail[tail.len().checked_sub((entries.len() + 1).next_multiple_of(8))?..];
    let mut kernel = false;
    let frames = entries.iter().zip(notes).filter_map(move |(entry, &note)| {
        let (entry, origin) = (entry.get(order), origin_of(note));
        if note == 0 {
            kernel = entry == PERF_CONTEXT_KERNEL;
            return None;
        }
        let address = entry.wrapping_sub(if origin == Origin::Inferred { INTO_FUNCTION } else { 0 });
        Some(StoredFrame { address, origin, kernel })
    });
    Some((frames, stop_of(notes[entries.len()])))
}
