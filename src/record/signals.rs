//! The signals that end a recording.

use std::sync::atomic::{AtomicBool, Ordering};

use libc::{SIG_DFL, SIG_IGN, SIGCHLD, SIGHUP, SIGINT, SIGTERM, SIGXFSZ, c_int, sighandler_t};

static STOP_REQUESTED: AtomicBool = AtomicBool::new(false);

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
pub(super) fn catch() {
    let [request_stop, wake] = [request_stop, wake].map(|handler: extern "C" fn(c_int)| handler as sighandler_t);
    set_handler(SIGINT, request_stop);
    set_handler(SIGTERM, request_stop);
    // Under nohup, a hang-up must not end the recording.
    if set_handler(SIGHUP, request_stop) == SIG_IGN {
        set_handler(SIGHUP, SIG_IGN);
    }
    set_handler(SIGCHLD, wake);
    // A file size limit then fails the write, as a full disk does.
    set_handler(SIGXFSZ, wake);
}

pub(super) fn stop_requested() -> bool {
    STOP_REQUESTED.load(Ordering::Relaxed)
}

/// Lets Ctrl-C and SIGTERM kill the process again.
pub(super) fn release() {
    set_handler(SIGINT, SIG_DFL);
    set_handler(SIGTERM, SIG_DFL);
}
