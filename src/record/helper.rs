//! Threads that nobody waits for. `std::thread` would add 10 KiB to the micro build, for names, hooks and handles.

use std::ffi::c_void;
use std::{io, mem, ptr};

const STACK_BYTES: usize = 64 << 10;

/// Runs `work` on a new thread with a small stack.
pub(super) fn spawn<Work: FnOnce() + Send + 'static>(work: Work) -> io::Result<()> {
    extern "C" fn run<Work: FnOnce()>(work: *mut c_void) -> *mut c_void {
        // SAFETY: it is the box that `spawn` has given up.
        (unsafe { Box::from_raw(work.cast::<Work>()) })();
        ptr::null_mut()
    }

    let work = Box::into_raw(Box::new(work));
    // SAFETY: the attributes are initialised before use. The box belongs to the thread, or to us if there is none.
    unsafe {
        let (mut attributes, mut thread) = (mem::zeroed(), mem::zeroed());
        libc::pthread_attr_init(&raw mut attributes);
        libc::pthread_attr_setdetachstate(&raw mut attributes, libc::PTHREAD_CREATE_DETACHED);
        // A C library that wants more refuses this, and then gives its usual size.
        libc::pthread_attr_setstacksize(&raw mut attributes, STACK_BYTES);
        let error = libc::pthread_create(&raw mut thread, &raw const attributes, run::<Work>, work.cast());
        libc::pthread_attr_destroy(&raw mut attributes);
        if error != 0 {
            drop(Box::from_raw(work));
            return Err(io::Error::from_raw_os_error(error));
        }
    }
    Ok(())
}
