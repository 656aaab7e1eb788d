//! The signals that end a recording, or begin its next file.

use std::sync::atomic::{AtomicBool, Ordering};

use libc::{SIG_DFL, SIG_IGN, SIGCHLD, SIGHUP, SIGINT, SIGTERM, SIGUSR2, SIGXFSZ, c_int, sighandler_t};

static STOP_REQUESTED: AtomicBool = AtomicBool::new(false);
static SWITCH_REQUESTED: AtomicBool = AtomicBool::new(false);

extern "C" fn request_switch(_: c_int) {
    SWITCH_REQUESTED.store(true, Ordering::Relaxed);
}

extern "C" fn request_stop(_: c_int) {
    STOP_REQUESTED.store(true, Ordering::Relaxed);
}

/// Does nothing but interrupt `poll`. Unlike an ignored signal, a handled one is not passed on to the command.
extern "C" fn wake(_: c_int) {}

fn set_handler(signal: c_int, handler: sighandler_t) -> sighandler_t {
    // SAFETY: the handlers here do no more than store to an atomic.
    unsafe { libc::signal(signal, handler) }
}

/// From now on Ctrl-C, SIGTERM and a hang-up only make [`stop_requested`] true.
pub(crate) fn catch(may_switch: bool) {
    let handlers: [extern "C" fn(c_int); 3] = [request_stop, request_switch, wake];
    let [request_stop, request_switch, wake] = handlers.map(|handler| handler as sighandler_t);
    if may_switch {
        set_handler(SIGUSR2, request_switch);
    }
    set_handler(SIGINT, request_stop);
    set_handler(SIGTERM, request_stop);
    // Under nohup, a hang-up must not end the recording.
    if set_handler(SIGHUP, request_stop) == SIG_IGN {
        set_handler(SIGHUP, SIG_IGN);
    }
    // Traced threads stop all the time, and that is no reason to wake up.
    // SAFETY: zeros are a valid sigaction with an empty mask, and the handler does nothing.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        (action.sa_sigaction, action.sa_flags) = (wake, (libc::SA_NOCLDSTOP | libc::SA_RESTART) as _);
        libc::sigaction(SIGCHLD, &raw const action, std::ptr::null_mut());
    }
    // A file size limit then fails the write, as a full disk does.
    set_handler(SIGXFSZ, wake);
}

/// Whether SIGUSR2 has come since the last call.
pub(super) fn take_switch_request() -> bool {
    SWITCH_REQUESTED.swap(false, Ordering::Relaxed)
}

pub(crate) fn stop_requested() -> bool {
    STOP_REQUESTED.load(Ordering::Relaxed)
}

/// Lets Ctrl-C and SIGTERM kill the process again.
pub(super) fn release() {
    set_handler(SIGINT, SIG_DFL);
    set_handler(SIGTERM, SIG_DFL);
}
