//! Stops a thread for just as long as it takes to copy its registers and stack.
//!
//! A thread may take any time to stop: it may wait for a CPU, or for a disk. Once it has stopped, it must not have to
//! wait for fpwalk. So each stop runs on a helper thread that does nothing else, and the walk happens elsewhere.

use std::collections::VecDeque;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;
use std::{io, mem, ptr};

use libc::{c_int, c_void, pid_t};

use super::memory::{Extent, Memory, Snapshot};
use super::status::{self, ThreadFile};
use crate::record::helper;

/// More than any architecture's `elf_gregset_t`.
const REGSET_BYTES: usize = 512;
const NT_PRSTATUS: usize = 1;

pub(super) struct Request {
    pub tid: u32,
    pub comm: Arc<ThreadFile>,
    pub memory: Arc<Memory>,
    pub extent: Extent,
}

/// What was copied from a stopped thread, or why it could not be stopped.
pub(super) struct Answer {
    pub(super) tid: u32,
    pub(super) snapshot: io::Result<Snapshot>,
}

#[derive(Default)]
struct Queues {
    requests: VecDeque<Request>,
    answers: VecDeque<Answer>,
    /// The helpers that are free, less the requests that they have yet to take.
    spare_helpers: usize,
    /// Whether anyone waits for an answer. To wake nobody would still take a system call.
    is_awaited: bool,
}

#[derive(Default)]
struct Shared {
    queues: Mutex<Queues>,
    requested: Condvar,
    answered: Condvar,
}

impl Shared {
    fn lock(&self) -> MutexGuard<'_, Queues> {
        self.queues.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The helpers last until the process ends. The kernel then lets go of any thread that they still wait for.
#[derive(Default)]
pub(super) struct Tracer(Arc<Shared>);

impl Tracer {
    pub(super) fn request(&self, request: Request) -> io::Result<()> {
        let mut queues = self.0.lock();
        if queues.spare_helpers == 0 {
            let shared = self.0.clone();
            helper::spawn(move || serve(&shared))?;
        } else {
            queues.spare_helpers -= 1;
        }
        queues.requests.push_back(request);
        drop(queues);
        self.0.requested.notify_one();
        Ok(())
    }

    /// The next answer that has come already.
    pub(super) fn answer(&self) -> Option<Answer> {
        self.0.lock().answers.pop_front()
    }

    /// The next answer, if one comes within so long.
    pub(super) fn await_answer(&self, patience: Duration) -> Option<Answer> {
        let mut queues = self.0.lock();
        queues.is_awaited = true;
        let (mut queues, _) = self.0.answered.wait_timeout_while(queues, patience, |it| it.answers.is_empty()).ok()?;
        queues.is_awaited = false;
        queues.answers.pop_front()
    }
}

fn serve(shared: &Shared) {
    loop {
        let waited = shared.requested.wait_while(shared.lock(), |queues| queues.requests.is_empty());
        let Some(request) = waited.ok().and_then(|mut queues| queues.requests.pop_front()) else { return };
        let seized = ptrace(libc::PTRACE_SEIZE as _, request.tid.cast_signed(), 0, ptr::null_mut());
        let was_seized = seized.is_ok();
        let snapshot = seized.and_then(|()| stop_and_copy(&request));
        // A tracee that is not stopped, or has died, can't be detached. The end of its tracer's thread does that.
        let must_retire = was_seized && snapshot.is_err();
        let mut queues = shared.lock();
        queues.answers.push_back(Answer { tid: request.tid, snapshot });
        queues.spare_helpers += usize::from(!must_retire);
        let is_awaited = queues.is_awaited;
        drop(queues);
        if is_awaited {
            shared.answered.notify_one();
        }
        if must_retire {
            return;
        }
    }
}

/// Unlike `PTRACE_ATTACH`, this sends no signal. So nothing is left over if fpwalk is killed in the middle.
fn stop_and_copy(request: &Request) -> io::Result<Snapshot> {
    ptrace(libc::PTRACE_INTERRUPT as _, request.tid.cast_signed(), 0, ptr::null_mut())?;
    let (tid, signal) = wait_for_stop()?;
    let mut regset = [0_u8; REGSET_BYTES];
    let mut buffer = libc::iovec { iov_base: regset.as_mut_ptr().cast(), iov_len: regset.len() };
    ptrace(libc::PTRACE_GETREGSET as _, tid, NT_PRSTATUS, (&raw mut buffer).cast())?;
    let registers = request.memory.target.registers_of_regset(&regset[..buffer.iov_len]).unwrap_or_default();
    let snapshot = request.memory.snapshot(status::name(&request.comm), registers, request.extent);
    ptrace(libc::PTRACE_DETACH as _, tid, 0, ptr::without_provenance_mut(signal as usize))?;
    Ok(snapshot)
}

/// Waits for this helper's tracee, whose id changes if it calls exec. Gives its id, and the signal that it was about
/// to take, or 0.
fn wait_for_stop() -> io::Result<(pid_t, c_int)> {
    const OWN_TRACEE: c_int = libc::__WALL | libc::__WNOTHREAD;
    /// The status of a stop that a signal caused is the signal. Others have a `PTRACE_EVENT_*` above it.
    fn signal_of(status: c_int) -> c_int {
        if status >> 8 == 0 { status } else { 0 }
    }
    loop {
        // SAFETY: zeros are a valid siginfo_t.
        let mut info: libc::siginfo_t = unsafe { mem::zeroed() };
        // Reaping the stop would take its signal from the kernel, and the signal would be lost if fpwalk died next.
        // SAFETY: the pointer is to a siginfo_t, which a successful call fills in as for SIGCHLD.
        if unsafe { libc::waitid(libc::P_ALL, 0, &raw mut info, libc::WEXITED | libc::WNOWAIT | OWN_TRACEE) } == 0 {
            return match info.si_code {
                // SAFETY: as above.
                libc::CLD_TRAPPED => Ok(unsafe { (info.si_pid(), signal_of(info.si_status())) }),
                _ => Err(io::Error::from_raw_os_error(libc::ESRCH)),
            };
        }
        // Before Linux 4.7 only waitpid can wait for a thread.
        if io::Error::last_os_error().raw_os_error() == Some(libc::EINVAL) {
            let mut status = 0;
            // SAFETY: the pointer is to an int.
            let tid = unsafe { libc::waitpid(-1, &raw mut status, OWN_TRACEE) };
            if tid > 0 {
                let stop = libc::WIFSTOPPED(status).then(|| (tid, signal_of(status >> 8)));
                return stop.ok_or_else(|| io::Error::from_raw_os_error(libc::ESRCH));
            }
        }
        if io::Error::last_os_error().kind() != io::ErrorKind::Interrupted {
            return Err(io::Error::from_raw_os_error(libc::ESRCH));
        }
    }
}

fn ptrace(request: u32, tid: pid_t, address: usize, data: *mut c_void) -> io::Result<()> {
    // SAFETY: of the requests in this file only PTRACE_GETREGSET writes to memory, within the iovec that it is given.
    let result = unsafe { libc::ptrace(request as _, tid, address, data) };
    if result == -1 { Err(io::Error::last_os_error()) } else { Ok(()) }
}
