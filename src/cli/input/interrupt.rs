//! Ctrl-C on `fpwalk record -o - | fpwalk report -i -` goes to both ends. It should end the recording, not the report.

use std::ffi::c_int;
use std::{mem, ptr};

extern "C" fn on_interrupt(_: c_int) {
    const NOTE: &[u8] = b"\nfpwalk: reading the pipe to its end; press Ctrl-C again to quit\n";
    // SAFETY: `write` is async-signal-safe, and the buffer is static.
    unsafe { libc::write(libc::STDERR_FILENO, NOTE.as_ptr().cast(), NOTE.len()) };
}

/// Lets the first Ctrl-C pass, unless the command has made its own arrangements.
pub(super) fn survive_once() {
    // SAFETY: zeros are a valid `sigaction` with an empty mask, and the handler only writes.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        if libc::sigaction(libc::SIGINT, ptr::null(), &mut action) == 0 && action.sa_sigaction == libc::SIG_DFL {
            action.sa_sigaction = on_interrupt as *const () as usize;
            action.sa_flags = (libc::SA_RESETHAND | libc::SA_RESTART) as _;
            libc::sigaction(libc::SIGINT, &action, ptr::null_mut());
        }
    }
}
