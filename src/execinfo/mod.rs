//! The functions of include/execinfo.h.
//!
//! One build serves glibc, musl and uClibc. So it calls only functions whose arguments have the same layout in all.

mod fatal;
mod symbols;

use core::ffi::{c_char, c_int, c_void};
use core::ops::ControlFlow;
use core::ptr;

use symbols::{LineWriter, describe};

use crate::live;

#[unsafe(no_mangle)]
unsafe extern "C" fn backtrace(addresses: *mut *mut c_void, size: c_int) -> c_int {
    let Ok(size @ 1..) = usize::try_from(size) else { return 0 };
    // The first frame is this function's own.
    let mut frames = 0;
    // SAFETY: errno is this thread's. The walk is of this frame, and the header asks for room for `size` addresses.
    unsafe {
        let errno = libc::__errno_location();
        let saved = *errno;
        live::walk_own_thread(size + 1, |frame| {
            if frames > 0 {
                addresses.add(frames - 1).write(ptr::with_exposed_provenance_mut(frame.address as usize));
            }
            frames += 1;
            ControlFlow::Continue(())
        });
        *errno = saved;
    }
    frames.saturating_sub(1) as c_int
}

/// # Safety
///
/// There must be `count` addresses, which outlive the slice.
unsafe fn array<'a>(addresses: *const usize, count: c_int) -> &'a [usize] {
    match usize::try_from(count) {
        // SAFETY: the caller's promise.
        Ok(count @ 1..) => unsafe { core::slice::from_raw_parts(addresses, count) },
        _ => &[],
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn backtrace_symbols(addresses: *const usize, count: c_int) -> *mut *mut c_char {
    // SAFETY: the header asks for the addresses.
    let addresses = unsafe { array(addresses, count) };
    let table_size = size_of_val(addresses);
    let mut size = table_size + addresses.len();
    addresses.iter().for_each(|&address| describe(address, false, b" ", &mut |text| size += text.len()));
    // SAFETY: any size may be asked for.
    let block = unsafe { libc::calloc(size + 1, 1) }.cast::<u8>();
    if block.is_null() {
        return ptr::null_mut();
    }
    // A library may be loaded meanwhile and make a line longer. The last byte stays a NUL whatever happens.
    let mut used = table_size;
    for (index, &address) in addresses.iter().enumerate() {
        // SAFETY: the table has a slot for each address, and `used` is at most `size`.
        unsafe { block.cast::<*mut u8>().add(index).write(block.add(used)) };
        describe(address, false, b" ", &mut |text| {
            let length = text.len().min(size - used);
            // SAFETY: that many bytes are left in the block.
            unsafe { block.add(used).copy_from_nonoverlapping(text.as_ptr(), length) };
            used += length;
        });
        used = size.min(used + 1);
    }
    block.cast()
}

#[unsafe(no_mangle)]
unsafe extern "C" fn backtrace_symbols_fd(addresses: *const usize, count: c_int, descriptor: c_int) {
    let mut writer = LineWriter::new(descriptor);
    // SAFETY: the header asks for the addresses.
    unsafe { array(addresses, count) }.iter().for_each(|&address| writer.write_frame(address, false));
}
