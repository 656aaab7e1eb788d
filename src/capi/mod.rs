//! The C library. include/fpwalk.h declares and documents all that is here.

use core::ffi::{CStr, c_char};
use core::mem::MaybeUninit;
use core::ops::ControlFlow;

use crate::{ByteOrder, Frame, Function, Program, Region, Registers, Stop, Target, Walker};

/// `FPWALK_MAX_STACKS`
const MAX_STACKS: usize = 16;

#[repr(C)]
struct CFrame {
    address: u64,
    lookup_address: u64,
    origin: [u8; 24],
}

#[repr(C)]
struct CResult {
    count: usize,
    complete: bool,
    stop: [u8; 31],
}

#[repr(C)]
struct CRegion {
    address: u64,
    bytes: *const u8,
    size: usize,
}

#[repr(C)]
struct CFunction {
    start: u64,
    size: u64,
    is_root: bool,
}

#[repr(C)]
struct CProgram {
    machine: u16,
    flags: u32,
    is_64_bit: bool,
    is_big_endian: bool,
    extensions: *const c_char,
    code: *const CRegion,
    code_count: usize,
    functions: *const CFunction,
    function_count: usize,
}

#[repr(C)]
struct CThread {
    registers: [u64; 33],
    known_registers: u64,
    stack: CRegion,
}

#[repr(C)]
struct CWideThread {
    registers: [u64; Registers::COUNT],
    known_registers: u64,
    stacks: *const CRegion,
    stack_count: usize,
}

/// A C array, where NULL is an empty one.
///
/// # Safety
///
/// Any other pointer must lead to `count` items that outlive the slice.
unsafe fn array<'a, T>(items: *const T, count: usize) -> &'a [T] {
    // SAFETY: the caller's promise.
    if items.is_null() { &[] } else { unsafe { core::slice::from_raw_parts(items, count) } }
}

fn c_string<const SIZE: usize>(text: &str) -> [u8; SIZE] {
    core::array::from_fn(|index| text.as_bytes().get(index).copied().filter(|_| index + 1 < SIZE).unwrap_or(0))
}

impl CRegion {
    fn region(&self) -> Region<'_> {
        // SAFETY: only C makes these, under the header's terms.
        Region::new(self.address, unsafe { array(self.bytes, self.size) })
    }
}

struct Supplied<'a> {
    target: Target,
    code: &'a [CRegion],
    functions: &'a [CFunction],
}

impl Program for Supplied<'_> {
    fn code(&self, address: u64) -> Option<Region<'_>> {
        self.code.iter().find(|code| address.wrapping_sub(code.address) < code.size as u64).map(CRegion::region)
    }

    fn function(&self, address: u64) -> Option<Function> {
        let start = |function: &CFunction| self.target.arch.code_address(function.start);
        let below = self.functions.partition_point(|function| start(function) <= address);
        let found =
            self.functions.get(..below)?.last().filter(|found| address.wrapping_sub(start(found)) < found.size)?;
        let function = Function::new(found.start, found.size);
        Some(if found.is_root { function.root() } else { function })
    }
}

/// Runs a walk, and stores its frames but for the first `skip`.
///
/// # Safety
///
/// `frames` must be NULL or have room for `capacity` frames.
#[inline(always)]
unsafe fn store(
    frames: *mut MaybeUninit<CFrame>,
    capacity: usize,
    mut skip: usize,
    walk: impl FnOnce(&mut dyn FnMut(Frame) -> ControlFlow<()>) -> Stop,
) -> CResult {
    // SAFETY: the caller's promise.
    let frames = if frames.is_null() { &mut [] } else { unsafe { core::slice::from_raw_parts_mut(frames, capacity) } };
    let mut count = 0;
    let stop = walk(&mut |Frame { address, lookup_address, origin, .. }| {
        if skip > 0 {
            skip -= 1;
            return ControlFlow::Continue(());
        }
        let Some(slot) = frames.get_mut(count) else { return ControlFlow::Break(()) };
        slot.write(CFrame { address, lookup_address, origin: c_string(origin.name()) });
        count += 1;
        ControlFlow::Continue(())
    });
    let stop = if stop == Stop::Cancelled { Stop::TooDeep } else { stop };
    CResult { count, complete: stop.is_complete(), stop: c_string(stop.name()) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn fpwalk_walk(
    program: &CProgram,
    thread: &CThread,
    frames: *mut MaybeUninit<CFrame>,
    capacity: usize,
) -> CResult {
    // SAFETY: the header asks for the same as it does for `fpwalk_walk_stacks`.
    unsafe {
        walk_supplied(program, &thread.registers, thread.known_registers, &[thread.stack.region()], frames, capacity)
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn fpwalk_walk_stacks(
    program: &CProgram,
    thread: &CWideThread,
    frames: *mut MaybeUninit<CFrame>,
    capacity: usize,
) -> CResult {
    // SAFETY: the header asks for valid arrays, and for room.
    unsafe {
        let given = array(thread.stacks, thread.stack_count);
        let stacks: [_; MAX_STACKS] =
            core::array::from_fn(|index| given.get(index).map(CRegion::region).unwrap_or_default());
        walk_supplied(program, &thread.registers, thread.known_registers, &stacks, frames, capacity)
    }
}

/// # Safety
///
/// The program's pointers must be valid, and `frames` must be NULL or have room for `capacity` frames.
unsafe fn walk_supplied(
    program: &CProgram,
    values: &[u64],
    known: u64,
    stacks: &[Region<'_>],
    frames: *mut MaybeUninit<CFrame>,
    capacity: usize,
) -> CResult {
    let order = if program.is_big_endian { ByteOrder::Big } else { ByteOrder::Little };
    let mut registers = Registers::new();
    for (number, &value) in values.iter().enumerate().filter(|(number, _)| known >> number & 1 != 0) {
        registers.set(number, value);
    }
    // SAFETY: the header asks for valid arrays and a string.
    let (code, functions, extensions) = unsafe {
        let extensions = if program.extensions.is_null() { c"" } else { CStr::from_ptr(program.extensions) };
        (array(program.code, program.code_count), array(program.functions, program.function_count), extensions)
    };
    let walk = |visit: &mut dyn FnMut(Frame) -> ControlFlow<()>| {
        let target = Target::from_elf(program.machine, program.is_64_bit, order, program.flags);
        let Some(target) = target.map(|target| target.with_attributes(extensions.to_bytes())) else {
            return Stop::UnknownArchitecture;
        };
        Walker::new(target).walk_stacks(&registers, stacks, &Supplied { target, code, functions }, visit)
    };
    // SAFETY: the header asks for room.
    unsafe { store(frames, capacity, 0, walk) }
}

#[cfg(all(feature = "live", unix))]
mod own_process {
    use core::ffi::c_void;

    use super::{CFrame, CResult, MaybeUninit, store};
    use crate::live;
    use crate::walk::MAX_DEPTH;

    #[unsafe(no_mangle)]
    unsafe extern "C" fn fpwalk_backtrace(frames: *mut MaybeUninit<CFrame>, capacity: usize) -> CResult {
        // SAFETY: the header asks for room, and that no code is unmapped. The frame skipped is this function's.
        unsafe { store(frames, capacity, 1, |visit| live::walk_own_thread(MAX_DEPTH, visit)) }
    }

    #[unsafe(no_mangle)]
    unsafe extern "C" fn fpwalk_backtrace_context(
        context: *const c_void,
        frames: *mut MaybeUninit<CFrame>,
        capacity: usize,
    ) -> CResult {
        // SAFETY: the header asks for a `ucontext_t` and for room.
        unsafe { store(frames, capacity, 0, |visit| live::walk(&live::context_registers(context), visit)) }
    }
}
