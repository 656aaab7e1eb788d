//! Stacks on which to read code. The data-flow pass needs more than a musl thread or a `sigaltstack` has to spare.
//!
//! They are static, so that they are there when memory has run out. They take none until they are first used.

use core::cell::UnsafeCell;
use core::mem::MaybeUninit;
use core::ptr;
use core::sync::atomic::{AtomicI32, Ordering};

use super::native;

/// Over twice what the pass takes, with optimisation and without.
const STACK_BYTES: usize = if cfg!(debug_assertions) { 1 << 20 } else { 256 << 10 };
const STACK_COUNT: usize = 4;
/// A stack is in use for about a millisecond, and by a thread that takes no signal meanwhile.
const MAX_WAIT_MILLISECONDS: u32 = 1000;

/// Invariant: only the thread that has put its pid into `user` touches `bytes`.
#[repr(C, align(16))]
struct Scratch {
    bytes: UnsafeCell<MaybeUninit<[u8; STACK_BYTES]>>,
    /// After a fork, the parent's pid here says that the stack is free.
    user: AtomicI32,
}

// SAFETY: the invariant.
unsafe impl Sync for Scratch {}

static STACKS: [Scratch; STACK_COUNT] =
    [const { Scratch { bytes: UnsafeCell::new(MaybeUninit::uninit()), user: AtomicI32::new(0) } }; _];

fn take_stack() -> Option<&'static Scratch> {
    // SAFETY: the call has no arguments.
    let pid = unsafe { libc::getpid() };
    for _ in 0..MAX_WAIT_MILLISECONDS {
        if let Some(stack) = STACKS.iter().find(|stack| stack.user.swap(pid, Ordering::Acquire) != pid) {
            return Some(stack);
        }
        // SAFETY: it is given no descriptors.
        unsafe { libc::poll(ptr::null_mut(), 0, 1) };
    }
    None
}

/// Runs `job` on a large stack. `None` if all of them stay in use.
pub(super) fn run<T>(job: impl FnOnce() -> T) -> Option<T> {
    let (mut job, mut result) = (Some(job), None);
    run_erased(&mut || result = job.take().map(|job| job()));
    result
}

fn run_erased(mut job: &mut dyn FnMut()) {
    unsafe extern "C" fn enter(job: *mut u8) {
        // SAFETY: it is the pointer to `job` that is passed below.
        unsafe { (*job.cast::<&mut dyn FnMut()>())() }
    }
    let Some(native) = native::native() else { return };
    // The kernel would take a thread that has left its sigaltstack for one whose handler has returned, and would run
    // the next handler over that one's frames.
    let (mut all, mut before) = (MaybeUninit::uninit(), MaybeUninit::uninit());
    // SAFETY: each set is filled before it is read. The stack is this thread's from `take_stack` until the store.
    unsafe {
        libc::sigfillset(all.as_mut_ptr());
        libc::sigprocmask(libc::SIG_SETMASK, all.as_ptr(), before.as_mut_ptr());
        if let Some(stack) = take_stack() {
            (native.call_on_stack)((&raw mut job).cast(), enter, stack.bytes.get().add(1).cast());
            stack.user.store(0, Ordering::Release);
        }
        libc::sigprocmask(libc::SIG_SETMASK, before.as_ptr(), ptr::null_mut());
    }
}
