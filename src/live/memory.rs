//! A walk straight over the process's memory, with no file but /proc/self/maps.

use core::cell::Cell;
use core::ops::ControlFlow;

use super::{extents, maps, native};
use crate::code::Code;
use crate::{Frame, Function, Program, Region, Registers, Stop, Target, Walker};

/// The most stack that [`walk`] needs for itself.
pub const STACK_BYTES: usize = 128 * 1024;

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
    let (stack, memory) = unsafe { (stack_from(sp), Memory::new(target)) };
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
        // SAFETY: promised to `new`. Only code, and the other mappings of its file, are read.
        let bytes = |area: &maps::Area<'_>| unsafe { area.bytes_from(area.start) };
        let mut header = (0, Region::default());
        let (code, inode) = maps::scan(|area| {
            if area.offset == 0 && area.inode != 0 {
                header = (area.inode, bytes(&area));
            }
            let is_wanted = area.executable && (area.start..area.end).contains(&address);
            if is_wanted { ControlFlow::Break((bytes(&area), area.inode)) } else { ControlFlow::Continue(()) }
        })?;
        let index = (header.0 == inode).then(|| extents::index_address(self.target, header.1)).flatten();
        let tables = index.and_then(|index| {
            maps::scan(|area| match area.inode == inode && (area.start..area.end).contains(&index) {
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
