//! A stack of this very process. It holds other functions' variables, some of them borrowed or not initialised, so no
//! Rust reference may ever cover it: every read goes through a raw pointer.

use core::ops::{ControlFlow, Range};

use super::seqlock::Seqlock;
use super::{maps, native};
use crate::arch::NATIVE;
use crate::walk::{Conventions, Pc, Stack, likely};

/// After a stack overflow, sp lies in the gap below its stack.
const LARGEST_OVERFLOW: u64 = 1 << 20;
const REMEMBERED_SETS: usize = 256;
const WORD: usize = size_of::<usize>();

/// Each entry is a thread, and the start and end of a stack that it has walked.
static REMEMBERED: [[Seqlock<3>; 2]; REMEMBERED_SETS] = [const { [Seqlock::new(), Seqlock::new()] }; _];

/// Invariant: `start..end` stays mapped and readable for as long as this is used.
#[derive(Clone, Copy)]
pub(super) struct RunningStack {
    start: u64,
    end: u64,
}

/// Invariant: `top` is aligned, and so many bytes below it lie in a `RunningStack`.
#[derive(Default)]
pub(super) struct RunningFrame {
    top: usize,
    size: usize,
}

impl RunningStack {
    /// The memory from `sp` to the end of its mapping.
    ///
    /// # Safety
    ///
    /// That mapping must stay as it is while the result is in use.
    pub unsafe fn at(sp: u64) -> Option<Self> {
        let mapping = mapping_at(sp)?;
        Some(Self { start: sp.max(mapping.start), end: mapping.end })
    }

    /// The bytes from the start on.
    #[cfg(feature = "std")]
    pub fn bytes(&self) -> impl Iterator<Item = u8> {
        // SAFETY: the bytes are readable, by the type's invariant.
        (self.start..self.end)
            .map(|at| unsafe { core::ptr::with_exposed_provenance::<u8>(at as usize).read_volatile() })
    }

    /// Like `at`, but it looks at /proc only the first time that this thread asks for that mapping.
    ///
    /// # Safety
    ///
    /// As for `at`. Unless `may_be_stale` is set, `sp` must be this thread's own.
    #[inline(always)]
    pub unsafe fn remembered(sp: u64, may_be_stale: bool) -> Option<Self> {
        // SAFETY: the call only reads the thread pointer.
        let (thread, address) = (unsafe { libc::pthread_self() } as usize, sp as usize);
        let pair = &REMEMBERED[Pc::interrupted(thread as u64).hash_below(REMEMBERED_SETS)];
        let is_usable = |&[owner, start, end]: &[usize; 3]| {
            owner == thread
                && (start..end).contains(&address)
                && (!may_be_stale || maps::is_mapped(address, end - address))
        };
        match pair[0].read().filter(is_usable).or_else(|| pair[1].read().filter(is_usable)) {
            Some([_, _, end]) => Some(Self { start: sp, end: end as u64 }),
            None => Self::remember(sp, thread, pair),
        }
    }

    #[cold]
    #[inline(never)]
    fn remember(sp: u64, thread: usize, pair: &[Seqlock<3>; 2]) -> Option<Self> {
        let Range { start, end } = mapping_at(sp)?;
        // A thread's control block is at the top of its stack. What lies above may be unmapped before the thread ends.
        let end = if (sp.max(start) + 1..end).contains(&(thread as u64)) { thread as u64 } else { end };
        Seqlock::least_written(pair)?.write([thread, start as usize, end as usize]);
        Some(Self { start: sp.max(start), end })
    }
}

fn mapping_at(sp: u64) -> Option<Range<u64>> {
    maps::scan(|area| match area.is_readable() && area.end > sp {
        true => ControlFlow::Break((area.start.saturating_sub(sp) < LARGEST_OVERFLOW).then_some(area.start..area.end)),
        false => ControlFlow::Continue(()),
    })?
}

impl Stack for RunningStack {
    const CONVENTIONS: Option<Conventions> =
        if let Some(arch) = NATIVE { Some(Conventions::new(arch, native::ORDER)) } else { None };

    type Frame = RunningFrame;

    fn empty(address: u64) -> Self {
        Self { start: address, end: address }
    }

    fn addresses(&self) -> Range<u64> {
        self.start..self.end
    }

    #[inline(always)]
    fn frame(&self, Range { start, end }: Range<u64>) -> Option<RunningFrame> {
        let is_inside = likely(self.start <= start) && likely(start <= end) && likely(end <= self.end);
        (is_inside && end.is_multiple_of(WORD as u64))
            .then(|| RunningFrame { top: end as usize, size: (end - start) as usize })
    }

    #[inline(always)]
    fn word_of(frame: &RunningFrame, slot: i16, _: &Conventions) -> Option<u64> {
        let top = core::ptr::with_exposed_provenance::<usize>(frame.top);
        let slot = isize::from(slot) & !(WORD as isize - 1);
        // The carry says that the slot is negative, and no lower than the frame's start.
        let (_, is_inside) = frame.size.overflowing_add(slot.cast_unsigned());
        // SAFETY: the word is aligned and readable, by the frame's invariant. The read is volatile, so the compiler
        // assumes nothing about what it holds.
        likely(is_inside).then(|| unsafe { top.byte_offset(slot).read_volatile() } as u64)
    }

    fn word_at(&self, address: u64, conventions: &Conventions) -> Option<u64> {
        Self::word_of(&self.frame(address..address.checked_add(WORD as u64)?)?, -(WORD as i16), conventions)
    }
}
