//! Call stacks of known shape. The truth about them needs neither symbols nor a walker.

use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::hint::black_box;
use std::ops::{ControlFlow, Range};

use crate::live::{self, Snapshot};

/// glibc's and musl's are far smaller.
const LARGEST_BSEARCH: u64 = 512;
/// `raise` and the functions that it calls.
const MOST_FRAMES_IN_RAISE: usize = 4;
/// A signal frame alone can take 11 KiB.
const STACK_BYTES: usize = 32 * 1024;

pub(super) enum Expected {
    /// One frame, whose address is in the range.
    Frame(&'static str, Range<u64>),
    /// Up to so many frames, whose addresses can't be known.
    Unknown(&'static str, usize),
}

/// A stack that was captured, and what it holds, innermost first. It travels in a box, to keep the frames small.
pub(super) struct Scene {
    pub snapshot: Snapshot,
    pub expected: Vec<Expected>,
    /// Under a signal: what the signal-safe walk found from the handler's context.
    pub from_context: Vec<u64>,
}

type Compare = unsafe extern "C" fn(*const c_void, *const c_void) -> c_int;

thread_local! {
    /// How the scene gets out of a function that libc calls.
    static PASSED: Cell<Option<Box<Scene>>> = const { Cell::new(None) };
}

/// Makes a call between two readings of the pc. Its return address must lie between them.
macro_rules! bracketed {
    ($name:literal, $call:expr) => {{
        let before = live::raw_registers();
        let result = $call;
        let after = live::raw_registers();
        (result, between($name, &before, &after))
    }};
}

#[inline(never)]
fn between(name: &'static str, before: &[u64], after: &[u64]) -> Expected {
    let pc = live::target().map_or(0, |target| target.pc_register());
    Expected::Frame(name, before[pc] + 1..after[pc])
}

fn extended(scene: Option<Box<Scene>>, frames: impl IntoIterator<Item = Expected>) -> Option<Box<Scene>> {
    let mut scene = scene?;
    scene.expected.extend(frames);
    Some(scene)
}

/// Three nested functions, then `bsearch` and its callback.
pub(super) fn through_callback() -> Option<Box<Scene>> {
    outer(black_box(searching))
}

/// Three nested functions, then `raise` and a signal handler.
pub(super) fn through_signal() -> Option<Box<Scene>> {
    // SAFETY: the handler has the signature that SA_SIGINFO asks for, and the old action and mask are put back.
    unsafe {
        let (mut action, mut old_action): (libc::sigaction, libc::sigaction) = std::mem::zeroed();
        let (mut mask, mut old_mask) = std::mem::zeroed();
        action.sa_sigaction = handler as *const () as usize;
        action.sa_flags = libc::SA_SIGINFO as _;
        libc::sigaction(libc::SIGUSR1, &action, &mut old_action);
        libc::sigaddset(&mut mask, libc::SIGUSR1);
        libc::pthread_sigmask(libc::SIG_UNBLOCK, &mask, &mut old_mask);
        let scene = outer(black_box(raising));
        libc::pthread_sigmask(libc::SIG_SETMASK, &old_mask, std::ptr::null_mut());
        libc::sigaction(libc::SIGUSR1, &old_action, std::ptr::null_mut());
        scene
    }
}

#[inline(never)]
fn outer(inner: fn() -> Option<Box<Scene>>) -> Option<Box<Scene>> {
    let (scene, frame) = bracketed!("outer", middle(inner));
    extended(scene, [frame])
}

/// Its frame is larger than one riscv instruction can allocate.
#[inline(never)]
fn middle(inner: fn() -> Option<Box<Scene>>) -> Option<Box<Scene>> {
    let locals = std::mem::MaybeUninit::<[u8; 2048]>::uninit();
    black_box(&locals);
    let (scene, frame) = bracketed!("middle", inner());
    extended(scene, [frame])
}

#[inline(never)]
fn searching() -> Option<Box<Scene>> {
    let (bsearch, item) = (
        black_box(libc::bsearch as unsafe extern "C" fn(_, _, usize, usize, Option<Compare>) -> _),
        c"".as_ptr().cast(),
    );
    // SAFETY: the array has one item of one byte.
    let (_, frame) = bracketed!("searching", unsafe { bsearch(item, item, 1, 1, Some(compare)) });
    let start = bsearch as usize as u64;
    extended(PASSED.take(), [Expected::Frame("bsearch", start..start + LARGEST_BSEARCH), frame])
}

#[inline(never)]
unsafe extern "C" fn compare(_: *const c_void, _: *const c_void) -> c_int {
    let (scene, frame) = bracketed!("compare", capture());
    PASSED.set(extended(scene, [frame]));
    0
}

#[inline(never)]
fn raising() -> Option<Box<Scene>> {
    // SAFETY: `through_signal` has set the handler.
    let (_, frame) = bracketed!("raising", unsafe { libc::raise(libc::SIGUSR1) });
    extended(PASSED.take(), [Expected::Unknown("raise", MOST_FRAMES_IN_RAISE), frame])
}

/// It may allocate, as the signal comes from this thread's own `raise`.
#[inline(never)]
extern "C" fn handler(_: c_int, _: *mut libc::siginfo_t, context: *mut c_void) {
    let (scene, frame) = bracketed!("handler", capture());
    // SAFETY: the kernel supplies the context.
    PASSED.set(extended(scene, [frame]).map(|scene| unsafe { with_context(scene, context) }));
}

/// # Safety
///
/// `context` must be that of a signal whose handler is running.
#[inline(never)]
unsafe fn with_context(mut scene: Box<Scene>, context: *const c_void) -> Box<Scene> {
    // SAFETY: the interrupted frames are this thread's, and fpwalk unloads no code.
    unsafe {
        live::walk(&live::context_registers(context), |frame| {
            scene.from_context.push(frame.address);
            ControlFlow::Continue(())
        })
    };
    // The first frame is the context's pc, as the kernel stored it.
    let pc = scene.from_context.first().copied().unwrap_or(0);
    scene.expected.extend([Expected::Unknown("signal trampoline", 1), Expected::Frame(INTERRUPTED, pc..pc + 1)]);
    scene
}

pub(super) const INTERRUPTED: &str = "interrupted pc";

#[inline(never)]
fn capture() -> Option<Box<Scene>> {
    let (snapshot, frame) = bracketed!("capture", Snapshot::take(STACK_BYTES));
    Some(Box::new(Scene { snapshot, expected: vec![frame], from_context: Vec::new() }))
}
