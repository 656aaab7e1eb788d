//! The command that is recorded, or that sets how long a recording lasts.

mod child;

use std::ffi::OsString;
use std::io;
use std::process::ExitStatus;

use super::{clock, signals};
use child::Child;

pub(super) struct Command {
    child: Child,
    status: Option<ExitStatus>,
}

impl Command {
    /// With `spare_stdout`, the command writes to the standard error, because the recording goes to the standard output.
    pub(super) fn spawn(words: &[OsString], spare_stdout: bool) -> io::Result<Option<Self>> {
        if words.is_empty() {
            return Ok(None);
        }
        Ok(Some(Self { child: Child::spawn(words, spare_stdout)?, status: None }))
    }

    pub(super) fn pid(&self) -> u32 {
        self.child.id()
    }

    pub(super) fn has_ended(&mut self) -> bool {
        match self.child.try_wait() {
            Ok(status) => {
                self.status = status;
                status.is_some()
            }
            Err(_) => true,
        }
    }

    /// Ends the command if it still runs. A death by that, or by the user's Ctrl-C, is no failure of its own.
    pub(super) fn end(mut self, was_interrupted: bool) -> Option<ExitStatus> {
        signals::release();
        let had_ended = self.has_ended();
        if !had_ended {
            // SAFETY: the child has not been waited for, so the number is still its own.
            unsafe { libc::kill(self.pid().cast_signed(), libc::SIGTERM) };
            self.status = self.child.wait().ok();
        }
        self.status.filter(|status| status.code().is_some() || had_ended && !was_interrupted)
    }
}

/// The nanoseconds that the command and its children spent in user mode, once it has been waited for.
pub(super) fn user_time() -> u64 {
    // SAFETY: zeros are a valid rusage, and the pointer is to one.
    let time = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_CHILDREN, &raw mut usage);
        usage.ru_utime
    };
    time.tv_sec as u64 * clock::SECOND + time.tv_usec as u64 * 1000
}
