//! The walk of a thread of this process, over rows that are kept from one walk to the next.

use core::cell::UnsafeCell;
use core::ops::ControlFlow;

use super::memory::Memory;
use super::stack::RunningStack;
use super::{cache, native, scratch};
use crate::code;
use crate::descriptor::Code;
use crate::walk::{Limits, MAX_DEPTH, Pc, Row, Rows, Rule, Stack, Start, Top, UnwindState, walk_stackframe};
use crate::{Frame, Registers, Stop, Target};

/// Enough stack for [`walk`] in any build. An optimised one needs under 16 KiB.
pub const STACK_BYTES: usize = 128 * 1024;

/// Reports the frames of one of this process's threads to `visit`, innermost first, and returns why the stack ends.
///
/// It reads only memory that /proc/self/maps has listed as readable, and may change `errno`.
///
/// ```
/// # use core::ops::ControlFlow;
/// let mut addresses = Vec::new();
/// // SAFETY: the registers are this function's, and nothing unloads code.
/// unsafe {
///     fpwalk::live::walk(&fpwalk::live::registers(), |frame| {
///         addresses.push(frame.address);
///         ControlFlow::Continue(())
///     })
/// };
/// assert!(!addresses.is_empty());
/// ```
///
/// # Safety
///
/// The registers must be those of a frame that has not returned, of this thread or a stopped one.
/// Neither that stack nor any code may be unmapped during the walk.
#[inline(never)]
pub unsafe fn walk(registers: &Registers, visit: impl FnMut(Frame) -> ControlFlow<()>) -> Stop {
    // SAFETY: the caller's promise.
    unsafe { walk_from(registers, true, MAX_DEPTH, visit) }
}

/// The same from the registers of the calling function. A warm walk of those makes no system call.
///
/// # Safety
///
/// No code may be unmapped during the walk.
#[cfg(any(feature = "capi", feature = "execinfo"))]
#[inline(always)]
pub(crate) unsafe fn walk_own_thread(max_depth: usize, visit: impl FnMut(Frame) -> ControlFlow<()>) -> Stop {
    let Some(registers) = super::caller::CallerRegisters::load() else { return Stop::UnknownArchitecture };
    // SAFETY: the caller's promise. The code of a running thread's callers is mapped, or it could not return.
    unsafe { walk_from(&registers, false, max_depth, visit) }
}

/// With `may_be_stale`, the thread may have crashed because its code or its stack has been unmapped. The kernel is
/// then asked before anything is read on the word of an earlier walk.
#[inline(always)]
unsafe fn walk_from(
    registers: &impl Start,
    may_be_stale: bool,
    max_depth: usize,
    mut visit: impl FnMut(Frame) -> ControlFlow<()>,
) -> Stop {
    let Some(target) = native::target() else { return Stop::UnknownArchitecture };
    let sp = registers.value(target.arch.sp).unwrap_or(0);
    // SAFETY: the walker asks for the thread's stacks and what adjoins them, which the caller keeps mapped.
    let stack_at = |address, may_be_stale| unsafe { RunningStack::remembered(address, may_be_stale) };
    let other_stacks = |address| stack_at(address, true);
    let first_stack = stack_at(sp, may_be_stale).unwrap_or(RunningStack::empty(sp));
    let mut state = UnwindState::new(target, registers, first_stack, &other_stacks);
    let filled = UnsafeCell::new(Row::refused(Stop::NotCode));
    let mut rows = OwnRows { target, memory: None, filled: &filled, may_be_stale };
    let (limits, address_mask) =
        (Limits { max_depth, mappings_are_complete: true }, target.arch.code_address(u64::MAX));
    walk_stackframe(&mut state, &mut rows, limits, |pc, origin, _, row, _| {
        visit(Frame::at(address_mask, pc, origin, row))
    })
}

/// Invariant: no code is unmapped while this lives.
struct OwnRows<'a> {
    target: Target,
    /// A warm walk needs none.
    memory: Option<Memory>,
    /// The last row that the cache did not have.
    filled: &'a UnsafeCell<Row>,
    may_be_stale: bool,
}

impl OwnRows<'_> {
    fn memory(&mut self) -> &Memory {
        // SAFETY: the type's invariant.
        self.memory.get_or_insert_with(|| unsafe { Memory::new(self.target) })
    }

    #[cold]
    #[inline(never)]
    fn fill(&mut self, pc: Pc) -> (*const Row, Top) {
        let (target, memory) = (self.target, self.memory());
        let read = || {
            let inside = target.arch.lookup_address(pc);
            // A signal trampoline may be the first thing in its segment.
            let region = memory.code(inside).or_else(|| memory.code(pc.address))?;
            // A thread's own registers, and those in a signal frame, say which instruction set it runs.
            let row = code::first_pass_in_mode(&Code { target, region }, pc, memory.function(inside)).into();
            if region.contains(pc.address) {
                // SAFETY: the region is readable.
                unsafe { cache::insert(pc, &row, !memory.is_permanent(pc.address)) };
            }
            Some(row)
        };
        let row = scratch::run(read).flatten().unwrap_or(Row::refused(Stop::NotCode));
        // SAFETY: the only other references to it are those that `row` gives, and they borrow `self`.
        let filled = unsafe { &mut *self.filled.get() };
        *filled = row;
        (filled, filled.top())
    }
}

impl Rows for OwnRows<'_> {
    /// It points to a row of the cache, or to `filled`.
    type Key = (*const Row, Top);

    #[inline(always)]
    fn find(&mut self, pc: Pc) -> (*const Row, Top) {
        // SAFETY: the walk was promised that the code is mapped, unless `may_be_stale` is set.
        match unsafe { cache::find(pc, &self.may_be_stale) } {
            Some((row, top)) => (row, top),
            None => self.fill(pc),
        }
    }

    #[inline(always)]
    fn row(&self, (row, _): Self::Key) -> &Row {
        // SAFETY: keys come from `find`. The cache's rows never change, and `filled` not while `self` is borrowed.
        unsafe { &*row }
    }

    #[inline(always)]
    fn top(&self, (_, top): Self::Key, _: &Rule) -> Top {
        top
    }

    fn pass_signal_frame(&mut self) {
        self.may_be_stale = true;
    }

    fn helper_depth(&mut self, pc: u64, return_address: u64) -> Option<u32> {
        let (target, memory) = (self.target, self.memory());
        scratch::run(|| code::helper_depth(&Code { target, region: memory.code(pc)? }, pc, return_address))?
    }
}
