//! A walk allocates nothing, so it may run in a signal handler.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::hint::black_box;
use std::ops::ControlFlow;

use fpwalk::{Region, Stop, Walker, live};

use super::programs::targets;
use super::thread::{STACK, Thread};

thread_local!(static ALLOCATIONS: Cell<usize> = const { Cell::new(0) });

struct Counting;

// SAFETY: the system's allocator does the work.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

fn allocations(work: impl FnOnce()) -> usize {
    let before = ALLOCATIONS.get();
    work();
    ALLOCATIONS.get() - before
}

#[test]
fn a_walk_over_supplied_memory_allocates_nothing() {
    assert_eq!(allocations(|| drop(black_box(Box::new(1)))), 1, "the counter works");
    for (target, has_symbols) in targets().flat_map(|target| [(target, true), (target, false)]) {
        let mut thread = Thread::new(target, 20);
        thread.has_symbols = has_symbols;
        let stack = Region::new(STACK, &thread.stack);
        let walk = || Walker::new(target).walk(&thread.registers, stack, &thread, |_| ControlFlow::Continue(()));
        assert_eq!(allocations(|| assert_eq!(walk(), Stop::Root)), 0, "{target:?}");
    }
}

#[test]
fn a_walk_of_the_own_thread_allocates_nothing() {
    let mut frames = 0;
    let count = allocations(|| {
        // SAFETY: the registers are this frame's, and no test unloads code.
        unsafe {
            live::walk(&live::registers(), |_| {
                frames += 1;
                ControlFlow::Continue(())
            })
        };
    });
    assert_eq!(count, 0);
    assert!(frames >= 3, "{frames} frames");
}
