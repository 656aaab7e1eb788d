//! A child process. `std::process::Command` would add 25 KiB to the micro build, for environments, pipes and user ids.

use std::ffi::{CString, OsString};
use std::io;
use std::mem::MaybeUninit;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

unsafe extern "C" {
    static environ: *const *mut libc::c_char;
}

pub(super) struct Child {
    pid: libc::pid_t,
    status: Option<ExitStatus>,
}

impl Child {
    /// Runs `words[0]` from the `PATH`. With `spare_stdout`, its standard output is our standard error.
    pub(super) fn spawn(words: &[OsString], spare_stdout: bool) -> io::Result<Self> {
        let (mut strings, mut arguments, mut pid) = (Vec::new(), Vec::new(), 0);
        for word in words {
            let string = CString::new(word.as_bytes()).map_err(|_| io::ErrorKind::InvalidInput)?;
            arguments.push(string.as_ptr().cast_mut());
            strings.push(string);
        }
        let program = strings.first().ok_or(io::ErrorKind::InvalidInput)?.as_ptr();
        arguments.push(std::ptr::null_mut());
        let (mut actions, mut attributes, mut signals) =
            (MaybeUninit::uninit(), MaybeUninit::uninit(), MaybeUninit::uninit());
        let (actions, attributes, signals) = (actions.as_mut_ptr(), attributes.as_mut_ptr(), signals.as_mut_ptr());
        // SAFETY: each structure is initialised before its use. The strings outlive the call, and their list ends in a
        // null pointer. Nothing in this program changes the environment.
        let error = unsafe {
            libc::posix_spawn_file_actions_init(actions);
            libc::posix_spawnattr_init(attributes);
            // Rust ignores SIGPIPE, and the command would inherit that.
            libc::sigemptyset(signals);
            libc::sigaddset(signals, libc::SIGPIPE);
            libc::posix_spawnattr_setsigdefault(attributes, signals);
            libc::posix_spawnattr_setflags(attributes, libc::POSIX_SPAWN_SETSIGDEF as _);
            let mut error = 0;
            if spare_stdout {
                error = libc::posix_spawn_file_actions_adddup2(actions, libc::STDERR_FILENO, libc::STDOUT_FILENO);
            }
            if error == 0 {
                error = libc::posix_spawnp(&raw mut pid, program, actions, attributes, arguments.as_ptr(), environ);
            }
            libc::posix_spawn_file_actions_destroy(actions);
            libc::posix_spawnattr_destroy(attributes);
            error
        };
        if error == 0 { Ok(Self { pid, status: None }) } else { Err(io::Error::from_raw_os_error(error)) }
    }

    pub(super) fn id(&self) -> u32 {
        self.pid.cast_unsigned()
    }

    pub(super) fn try_wait(&mut self) -> io::Result<Option<ExitStatus>> {
        self.wait_with(libc::WNOHANG)
    }

    pub(super) fn wait(&mut self) -> io::Result<ExitStatus> {
        self.wait_with(0)?.ok_or(io::ErrorKind::WouldBlock.into())
    }

    fn wait_with(&mut self, flags: libc::c_int) -> io::Result<Option<ExitStatus>> {
        while self.status.is_none() {
            let mut status = 0;
            // SAFETY: the pointer is to an int.
            match unsafe { libc::waitpid(self.pid, &raw mut status, flags) } {
                0 => break,
                1.. => self.status = Some(ExitStatus::from_raw(status)),
                _ if io::Error::last_os_error().kind() == io::ErrorKind::Interrupted => {}
                _ => return Err(io::Error::last_os_error()),
            }
        }
        Ok(self.status)
    }
}
