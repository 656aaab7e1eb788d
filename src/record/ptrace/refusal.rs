//! Why a process can't be looked at, with the remedy.

use std::os::unix::fs::MetadataExt;
use std::time::Duration;
use std::{fs, io, thread};

use super::status::{self, Status, ThreadFile};
use crate::text::printable;

/// Another fpwalk traces a thread for well under a millisecond. A debugger stays.
const TRACER_CHECKS: u32 = 5;
const TRACER_CHECK_INTERVAL: Duration = Duration::from_millis(7);

pub(super) fn missing(pid: u32) -> io::Error {
    io::Error::other(match fs::exists("/proc/self") {
        Ok(true) => format!("there is no process {pid}; `ps` lists those that run"),
        _ => "/proc is not mounted; mount it with `mount -t proc proc /proc`".into(),
    })
}

pub(super) fn zombie(status: &Status) -> io::Error {
    let Status { pid, parent, .. } = status;
    io::Error::other(format!(
        "process {pid} is a zombie: it has ended, and has no stacks. Its parent {parent} has not waited for it"
    ))
}

pub(super) fn kernel_thread(pid: u32) -> io::Error {
    io::Error::other(format!("{pid} is a kernel thread, and has no user stack; root can read /proc/{pid}/stack"))
}

/// Fails if a debugger has attached to the thread, which can have only one tracer.
pub(super) fn check_for_tracer(tid: u32) -> io::Result<()> {
    let mut tracer = 0;
    for _ in 0..TRACER_CHECKS {
        tracer = Status::of(tid).map_or(0, |status| status.tracer);
        if tracer == 0 {
            return Ok(());
        }
        thread::sleep(TRACER_CHECK_INTERVAL);
    }
    let name = printable(status::name(&ThreadFile::new(tracer, "comm")));
    Err(io::Error::other(format!("{tid} already has another tracer, {name} (process {tracer}); detach that first")))
}

/// Explains why the kernel refused to open a thread's memory, or to seize it.
pub(super) fn explain(tid: u32, error: &io::Error) -> io::Error {
    if error.kind() != io::ErrorKind::PermissionDenied {
        return io::Error::other(format!("cannot trace {tid}: {error}"));
    }
    if let Err(traced) = check_for_tracer(tid) {
        return traced;
    }
    // SAFETY: the call has no arguments and can't fail.
    let user = unsafe { libc::geteuid() };
    // The folder is always the process's user's. Its files become root's if the process must not be inspected.
    let owner = |file: &str| fs::metadata(format!("/proc/{tid}/{file}")).map_or(user, |file| file.uid());
    let yama = fs::read("/proc/sys/kernel/yama/ptrace_scope").ok().and_then(|scope| scope.first().copied());
    let cause = match yama {
        Some(b'3') => "Yama forbids all tracing until the next boot, as kernel.yama.ptrace_scope is 3".into(),
        _ if user != 0 && owner("") != user => format!("it belongs to user {}; run as that user or as root", owner("")),
        _ if user != 0 && owner("mem") != user => {
            "it has changed its user, or made itself undumpable; run as root".into()
        }
        Some(scope @ (b'1' | b'2')) if user != 0 => format!(
            "Yama restricts tracing, as kernel.yama.ptrace_scope is {}; run as root, or \
             `sysctl kernel.yama.ptrace_scope=0`",
            char::from(scope)
        ),
        _ => "fpwalk lacks CAP_SYS_PTRACE, or a security policy forbids ptrace; in a container, add that capability"
            .into(),
    };
    io::Error::other(format!("no permission to trace {tid}: {cause}"))
}
