//! A stack that lies yields the frames below the lie, and a reason that names it.

use fpwalk::{Function, Program, Region, ReturnAddress, Stop, Target, Walker};

use super::programs::targets;
use super::thread::{CODE, STACK, Thread};

const DEPTH: usize = 6;
/// The frame whose record is spoiled.
const LIAR: usize = 2;

/// Expects the first `frames` true frames and then `stop`, with and without symbols.
fn expect(frames: usize, stop: impl Fn(Target) -> Stop, spoil: impl Fn(&mut Thread)) {
    let mut wrong = Vec::new();
    for (target, has_symbols) in targets().flat_map(|target| [(target, true), (target, false)]) {
        let mut thread = Thread::new(target, DEPTH);
        thread.has_symbols = has_symbols;
        spoil(&mut thread);
        let found = thread.walk();
        if found != (thread.addresses[..frames].to_vec(), stop(target)) {
            wrong.push(format!("{target:?}, symbols {has_symbols}: {found:x?}"));
        }
    }
    assert!(wrong.is_empty(), "expected {frames} frames, and found {wrong:#?}");
}

/// The liar's own return address is still good, so its caller is the last frame.
fn expect_of_frame_pointer(stop: impl Fn(Target) -> Stop, pointer: impl Fn(&Thread) -> u64) {
    expect(LIAR + 2, stop, |thread| thread.save_frame_pointer(LIAR, pointer(thread)));
}

#[test]
fn an_honest_stack_reaches_its_root() {
    expect(DEPTH + 1, |_| Stop::Root, |_| {});
}

#[test]
fn cycle() {
    for back_to in [0, LIAR] {
        expect_of_frame_pointer(|_| Stop::Cycle, |thread| thread.frame_pointer(back_to));
    }
}

#[test]
fn misaligned_frame_pointer() {
    expect_of_frame_pointer(|_| Stop::Misaligned, |thread| thread.frame_pointer(LIAR + 1) + 2);
}

#[test]
fn descending_frame_pointer() {
    expect_of_frame_pointer(|_| Stop::Descending, |thread| thread.frame_pointer(1) - 16);
}

#[test]
fn frame_pointer_outside_the_stack() {
    for pointer in [STACK - 0x1000, STACK + 0x1000_0000] {
        expect_of_frame_pointer(|_| Stop::OutsideStack, |_| pointer);
    }
}

#[test]
fn frame_pointer_in_kernel_memory() {
    // Under a 64-bit kernel, these processes have all four gigabytes.
    let stop =
        |target: Target| if matches!(target.name(), "arm" | "i386") { Stop::OutsideStack } else { Stop::CrossesKernel };
    expect_of_frame_pointer(stop, |_| 0xffff_ffff_d000_0000);
}

#[test]
fn null_frame_pointer() {
    expect_of_frame_pointer(|_| Stop::NullFrame, |_| 0);
}

#[test]
fn return_address_in_data() {
    expect(LIAR + 1, |_| Stop::NotCode, |thread| thread.save_return_address(LIAR, STACK + 16));
}

#[test]
fn return_address_that_follows_no_call() {
    expect(LIAR + 1, |_| Stop::NotAfterCall, |thread| thread.save_return_address(LIAR, thread.addresses[0]));
}

#[test]
fn stack_bytes_that_end_early() {
    expect(DEPTH / 2 + 1, |_| Stop::StackEnded, |thread| thread.stack.truncate(thread.stack.len() / 2));
}

#[test]
fn too_many_frames() {
    for target in targets() {
        let thread = Thread::new(target, 2000);
        assert_eq!(thread.walk(), (thread.addresses[..1024].to_vec(), Stop::TooDeep), "{target:?}");
        let mut walker = Walker::new(target);
        walker.set_max_depth(2001);
        assert_eq!(thread.walk_with(&mut walker, &thread), (thread.addresses.clone(), Stop::Root), "{target:?}");
    }
}

/// A program under a tracer, which has put its trampoline in the place of a return address.
struct Traced<'a>(&'a Thread, ReturnAddress);

const TRAMPOLINE: u64 = CODE + 0x1000;

impl Program for Traced<'_> {
    fn code(&self, address: u64) -> Option<Region<'_>> {
        self.0.code(address)
    }

    fn function(&self, address: u64) -> Option<Function> {
        self.0.function(address)
    }

    fn return_address(&self, address: u64, _: Option<u64>) -> ReturnAddress {
        if address == TRAMPOLINE { self.1 } else { ReturnAddress::Genuine }
    }
}

#[test]
fn a_trampoline_is_never_a_caller() {
    for target in targets() {
        let mut thread = Thread::new(target, DEPTH);
        thread.save_return_address(LIAR, TRAMPOLINE);
        let walk = |answer| thread.walk_with(&mut Walker::new(target), &Traced(&thread, answer));
        assert_eq!(walk(ReturnAddress::Replaces(thread.addresses[LIAR + 1])), (thread.addresses.clone(), Stop::Root));
        assert_eq!(walk(ReturnAddress::Hidden), (thread.addresses[..=LIAR].to_vec(), Stop::Trampoline));
    }
}

#[test]
fn code_that_was_replaced_is_read_again_once_forgotten() {
    for target in targets() {
        let (mut thread, mut walker) = (Thread::new(target, 4), Walker::new(target));
        assert_eq!(thread.walk_with(&mut walker, &thread).1, Stop::Root);
        thread.code.fill(0);
        walker.forget_code();
        let replaced = thread.walk_with(&mut walker, &thread);
        assert_eq!(replaced, thread.walk());
        assert_eq!(replaced.0, thread.addresses[..1], "{}", target.name());
    }
}
