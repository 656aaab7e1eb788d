//! This process's code, straight from its memory, with no file but /proc/self/maps.

use core::cell::Cell;
use core::ops::ControlFlow;

use super::{extents, linked, maps, native};
use crate::descriptor::Code;
use crate::maps::Vma;
use crate::{Function, Region, Target};

/// The entry point calls a helper and then libc, within so many bytes.
const CALLS_AT_ENTRY: u32 = 2;
const LONGEST_ENTRY: u64 = 192;
/// The program, the C library and a few more.
const REMEMBERED_SEGMENTS: usize = 8;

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
    is_permanent: bool,
}

/// The executable mappings, each looked up when an address first leads to it.
pub(super) struct Memory {
    target: Target,
    segments: [Cell<Segment>; REMEMBERED_SEGMENTS],
    lookups: Cell<usize>,
}

impl Memory {
    /// # Safety
    ///
    /// No code may be unmapped while this lives.
    pub unsafe fn new(target: Target) -> Self {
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
        let address_of = |kind| (header.0 == inode).then(|| extents::segment_address(self.target, header.1, kind))?;
        let is_permanent = code.contains(native::entry_point())
            || code.contains(libc::getpid as *const () as usize as u64)
            || address_of(extents::PT_DYNAMIC).is_some_and(linked::came_with_program);
        let index = address_of(extents::PT_GNU_EH_FRAME);
        let tables = index.and_then(|index| {
            maps::scan(|area| match area.inode == inode && area.contains(index) {
                true => ControlFlow::Break(bytes(&area)),
                false => ControlFlow::Continue(()),
            })
        });
        Some(Segment { code, index: index.zip(tables), is_permanent })
    }

    fn entry_point(&self, code: Region<'_>, address: u64) -> Option<Function> {
        let entry = native::entry_point();
        let distance = address.checked_sub(self.target.arch.code_address(entry)).filter(|&it| it < LONGEST_ENTRY)?;
        let code = Code { target: self.target, region: code };
        // `address` is an instruction's first byte or, in a caller, its last.
        let is_reached = (0..2).any(|rest| code.runs_to(entry, entry + distance + rest, CALLS_AT_ENTRY));
        is_reached.then(|| Function::new(entry, distance + 1).root())
    }

    /// Whether an address is in the program, the C library or another that came with them. Those are never unloaded.
    pub fn is_permanent(&self, address: u64) -> bool {
        self.segment(address).is_some_and(|segment| segment.is_permanent)
    }

    /// The executable mapping that holds an address. It is empty if it can't be read, or can be written.
    pub fn code(&self, address: u64) -> Option<Region<'_>> {
        self.segment(address).map(|segment| segment.code)
    }

    pub fn function(&self, address: u64) -> Option<Function> {
        let Segment { code, index, .. } = self.segment(address)?;
        let listed = || index.and_then(|(index, tables)| extents::function(self.target, tables, index, address));
        self.entry_point(code, address).or_else(listed)
    }
}
