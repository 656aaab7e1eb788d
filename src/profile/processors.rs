//! Starting a thread on another processor than the caller's.

use std::thread;

pub(super) fn are_several() -> bool {
    !thread::available_parallelism().is_ok_and(|count| count.get() == 1)
}

/// Wraps a new thread's work. In a virtual machine, two threads that wake each other tend to be left on one
/// processor, where they take turns.
#[cfg(target_os = "linux")]
pub(super) fn elsewhere<T>(work: impl FnOnce() -> T) -> impl FnOnce() -> T {
    // SAFETY: it takes no arguments.
    let busy = unsafe { libc::sched_getcpu() };
    move || {
        keep_off(busy);
        work()
    }
}

#[cfg(not(target_os = "linux"))]
pub(super) fn elsewhere<T>(work: impl FnOnce() -> T) -> impl FnOnce() -> T {
    work
}

#[cfg(target_os = "linux")]
fn keep_off(processor: libc::c_int) {
    let Some(processor) = usize::try_from(processor).ok().filter(|&it| it < libc::CPU_SETSIZE as usize) else { return };
    // SAFETY: zeros are an empty set, its size goes with it, and `processor` lies inside it.
    unsafe {
        let mut allowed: libc::cpu_set_t = std::mem::zeroed();
        if libc::sched_getaffinity(0, size_of_val(&allowed), &mut allowed) == 0 {
            libc::CPU_CLR(processor, &mut allowed);
            libc::sched_setaffinity(0, size_of_val(&allowed), &allowed);
        }
    }
}
