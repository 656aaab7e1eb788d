//! The clock of a recording. All times are nanoseconds of `CLOCK_MONOTONIC`.

pub(crate) const SECOND: u64 = 1_000_000_000;
pub(crate) const MILLISECOND: u64 = 1_000_000;

fn ask(call: unsafe extern "C" fn(libc::clockid_t, *mut libc::timespec) -> libc::c_int, clock: libc::clockid_t) -> u64 {
    // SAFETY: zeros are a valid timespec, and both calls that come here write no more than one.
    let time = unsafe {
        let mut time: libc::timespec = std::mem::zeroed();
        call(clock, &raw mut time);
        time
    };
    time.tv_sec as u64 * SECOND + time.tv_nsec as u64
}

pub(crate) fn now() -> u64 {
    ask(libc::clock_gettime, libc::CLOCK_MONOTONIC)
}

pub(super) fn since_1970() -> u64 {
    ask(libc::clock_gettime, libc::CLOCK_REALTIME)
}

/// The CPU time that this thread has used.
pub(super) fn thread_time() -> u64 {
    ask(libc::clock_gettime, libc::CLOCK_THREAD_CPUTIME_ID)
}

/// 1 with high-resolution timers, and else the length of a tick.
pub(super) fn timer_resolution() -> u64 {
    ask(libc::clock_getres, libc::CLOCK_MONOTONIC)
}

/// Says when a job is due again.
pub(super) struct Every {
    interval: u64,
    due: u64,
}

impl Every {
    pub(super) fn new(interval: u64) -> Self {
        Self { interval, due: now().saturating_add(interval) }
    }

    /// If it is, the next interval begins.
    pub(super) fn is_due(&mut self, now: u64) -> bool {
        let is_due = now >= self.due;
        if is_due {
            self.due = now.saturating_add(self.interval);
        }
        is_due
    }
}
