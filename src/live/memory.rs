//! A walk straight over the process's memory, with no file but /proc/self/maps.

use core::cell::Cell;
use core::ops::ControlFlow;

use super::stack::RunningStack;
use super::{extents, maps, native};
use crate::code::Code;
use crate::maps::Vma;
use crate::walk::Stack;
use crate::{Frame, Function, Program, Region, Registers, Stop, Target, Walker};

/// The most stack that [`walk`] needs for itself.
pub const STACK_BYTES: usize = 128 * 1024;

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
    // SAFETY: the walker asks for the thread's stacks and what adjoins them, which the caller keeps mapped.
    let stacks = |address| unsafe { RunningStack::at(address) };
    // SAFETY: the caller keeps the code mapped.
    let memory = unsafe { Memory::new(target) };
    Walker::new(target).walk_from(registers, stacks(sp).unwrap_or(RunningStack::empty(sp)), &stacks, &memory, visit)
}

/// The bytes of a mapping of code, or of a file's headers or tables; none if it can't be read.
///
/// # Safety
///
/// The area must stay mapped while the region is in use, and nothing may write to it.
unsafe fn bytes_of(area: &Vma<'_>) -> Region<'static> {
    if !area.is_readable() || area.start == 0 {
        return Region::new(area.start, &[]);
    }
    let pointer = core::ptr::with_exposed_provenance(area.start as usize);
    // SAFETY: the kernel lists these bytes as readable, and the caller keeps them so and unchanged.
    Region::new(area.start, unsafe { core::slice::from_raw_parts(pointer, (area.end - area.start) as usize) })
}

/// An executable mapping.
#[derive(Clone, Copy, Default)]
struct Segment {
    code: Region<'static>,
    /// The address of its file's `.eh_frame_hdr`, and the mapping around that.
    index: Option<(u64, Region<'static>)>,
}

/// The executable mappings, each looked up when an address first leads to it.
struct Memory {
    target: Target,
    segments: [Cell<Segment>; REMEMBERED_SEGMENTS],
    lookups: Cell<usize>,
}

impl Memory {
    /// # Safety
    ///
    /// No code may be unmapped while this lives.
    unsafe fn new(target: Target) -> Self {
        Self { target, segments: Default::default(), lookups: Cell::new(0) }
    }

    fn segment(&self, address: u64) -> Option<Segment> {
        self.segments.iter().map(Cell::get).find(|segment| segment.code.contains(address)).or_else(|| {
            let segment = self.look_up(address)?;
            self.segments[self.lookups.replace(self.lookups.get() + 1) % REMEMBERED_SEGMENTS].set(segment);
            Some(segment)
        })
    }

    #[inline(never)]
    fn look_up(&self, address: u64) -> Option<Segment> {
        // A writable mapping may be a running stack or a JIT compiler's arena, which no reference may cover. Its frame
        // records are followed unchecked.
        let bytes = |area: &Vma<'_>| match area.is_writable() {
            true => Region::new(area.start, &[]),
            // SAFETY: nothing can write to the area, and `new` was promised that code stays mapped.
            false => unsafe { bytes_of(area) },
        };
        let mut header = (0, Region::default());
        let (code, inode) = maps::scan(|area| {
            if area.offset == 0 && area.inode != 0 {
                header = (area.inode, bytes(&area));
            }
            let is_wanted = area.is_executable() && area.contains(address);
            if is_wanted { ControlFlow::Break((bytes(&area), area.inode)) } else { ControlFlow::Continue(()) }
        })?;
        let index = (header.0 == inode).then(|| extents::index_address(self.target, header.1)).flatten();
        let tables = index.and_then(|index| {
            maps::scan(|area| match area.inode == inode && area.contains(index) {
                true => ControlFlow::Break(bytes(&area)),
                false => ControlFlow::Continue(()),
            })
        });
        Some(Segment { code, index: index.zip(tables) })
    }

    fn entry_point(&self, code: Region<'_>, address: u64) -> Option<Function> {
        let entry = native::entry_point();
        let distance = address.checked_sub(self.target.arch.code_address(entry)).filter(|&it| it < LONGEST_ENTRY)?;
        let code = Code { target: self.target, region: code };
        // `address` is an instruction's first byte or, in a caller, its last.
        let is_reached = (0..2).any(|rest| code.runs_to(entry, entry + distance + rest, CALLS_AT_ENTRY));
        is_reached.then(|| Function::new(entry, distance + 1).root())
    }
}

impl Program for Memory {
    fn code(&self, address: u64) -> Option<Region<'_>> {
        self.segment(address).map(|segment| segment.code)
    }

    fn function(&self, address: u64) -> Option<Function> {
        let Segment { code, index } = self.segment(address)?;
        let listed = || index.and_then(|(index, tables)| extents::function(self.target, tables, index, address));
        self.entry_point(code, address).or_else(listed)
    }
}
