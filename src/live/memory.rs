//! A walk straight over the process's memory, with no file but /proc/self/maps.

use core::cell::Cell;
use core::ops::ControlFlow;

use super::{maps, native};
use crate::code::Code;
use crate::{Frame, Function, Program, Region, Registers, Stop, Walker};

/// The most stack that [`walk`] needs for itself.
pub const STACK_BYTES: usize = 64 * 1024;

/// After a stack overflow, sp lies in the gap below its stack.
const LARGEST_OVERFLOW: u64 = 1 << 20;
/// The entry point calls a helper and then libc, within so many bytes.
const CALLS_AT_ENTRY: u32 = 2;
const LONGEST_ENTRY: u64 = 192;
/// The program, the C library and a few more.
const REMEMBERED_SEGMENTS: usize = 8;

/// Reports the frames of one of this process's threads to `visit`, innermost first, and returns why the stack ends.
///
/// It reads only memory that /proc/self/maps lists as readable, and may change `errno`.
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
    let Some(target) = native::target() else { return Stop::UnknownArchitecture };
    let sp = registers.get(target.sp_register()).unwrap_or(0);
    // SAFETY: the caller keeps the stack and the code mapped.
    let (stack, memory) = unsafe { (stack_from(sp), Memory::new()) };
    Walker::new(target).walk(registers, stack, &memory, visit)
}

/// The bytes from `sp` to the end of its mapping.
///
/// # Safety
///
/// The stack must stay mapped while the region is in use.
pub(super) unsafe fn stack_from(sp: u64) -> Region<'static> {
    let stack = maps::scan(|area| match area.readable && area.end > sp {
        // SAFETY: the caller's promise.
        true => ControlFlow::Break(
            (area.start.saturating_sub(sp) < LARGEST_OVERFLOW).then(|| unsafe { area.bytes_from(sp) }),
        ),
        false => ControlFlow::Continue(()),
    });
    stack.flatten().unwrap_or(Region::new(sp, &[]))
}

/// The executable mappings, each looked up when an address first leads to it.
pub(super) struct Memory {
    segments: [Cell<Region<'static>>; REMEMBERED_SEGMENTS],
    lookups: Cell<usize>,
}

impl Memory {
    /// # Safety
    ///
    /// No code may be unmapped while this lives.
    pub unsafe fn new() -> Self {
        Self { segments: Default::default(), lookups: Cell::new(0) }
    }
}

impl Program for Memory {
    fn code(&self, address: u64) -> Option<Region<'_>> {
        if let Some(known) = self.segments.iter().map(Cell::get).find(|segment| segment.contains(address)) {
            return Some(known);
        }
        let segment = maps::scan(|area| match area.executable && (area.start..area.end).contains(&address) {
            // SAFETY: promised to `new`.
            true => ControlFlow::Break(unsafe { area.bytes_from(area.start) }),
            false => ControlFlow::Continue(()),
        })?;
        self.segments[self.lookups.replace(self.lookups.get() + 1) % REMEMBERED_SEGMENTS].set(segment);
        Some(segment)
    }

    /// Without symbols, the one function that is known is the entry point.
    fn function(&self, address: u64) -> Option<Function> {
        let (target, entry) = (native::target()?, native::entry_point());
        let distance = address.checked_sub(target.arch.code_address(entry)).filter(|&it| it < LONGEST_ENTRY)?;
        let code = Code { target, region: self.code(address)? };
        // `address` is an instruction's first byte or, in a caller, its last.
        let is_reached = (0..2).any(|rest| code.runs_to(entry, entry + distance + rest, CALLS_AT_ENTRY));
        is_reached.then(|| Function::new(entry, distance + 1).root())
    }
}
