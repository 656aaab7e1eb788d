//! A thread whose frames lie in several regions.

use std::ops::ControlFlow;

use fpwalk::{ByteOrder, Region, Registers, Stop, Target, Walker};

use super::programs::{bytes_of, targets};
use super::thread::{CODE, STACK, Thread};

const DEPTH: usize = 6;

fn walk(thread: &Thread, registers: &Registers, stacks: &[Region<'_>]) -> (Vec<u64>, Stop) {
    let mut addresses = Vec::new();
    let stop = Walker::new(thread.target).walk_stacks(registers, stacks, thread, |frame| {
        addresses.push(frame.address);
        ControlFlow::Continue(())
    });
    (addresses, stop)
}

#[test]
fn a_stack_in_adjacent_pieces_is_one_stack_and_a_gap_ends_it() {
    for target in targets() {
        let thread = Thread::new(target, DEPTH);
        let pieces = thread.stack.chunks(64).zip((STACK..).step_by(64));
        let mut pieces: Vec<_> = pieces.map(|(bytes, address)| Region::new(address, bytes)).collect();
        pieces.reverse();
        assert_eq!(walk(&thread, &thread.registers, &pieces), (thread.addresses.clone(), Stop::Root), "{target:?}");
        pieces.remove(1);
        let cut = (thread.addresses[..3].to_vec(), Stop::StackEnded);
        assert_eq!(walk(&thread, &thread.registers, &pieces), cut, "{target:?}");
    }
}

/// A riscv64 thread at the end of a handler, whose signal frame lies at `alternate` and leads to `(pc, sp)`.
fn under_signal(alternate: u64, interrupted: impl Fn(&Thread, u64) -> (u64, u64)) -> (Vec<u64>, Vec<u64>, Stop) {
    const SAVED_REGISTERS: usize = 304;
    let target = Target::from_uname("riscv64", ByteOrder::Little).unwrap();
    let mut thread = Thread::new(target, DEPTH);
    let trampoline = CODE + thread.code.len() as u64;
    // li a7, 139; ecall
    thread.code.extend(bytes_of(&[0x08b00893, 0x00000073], ByteOrder::Little));

    let (pc, sp) = interrupted(&thread, trampoline);
    let mut frame = vec![0; 1024];
    for (number, value) in [(target.pc_register(), pc), (target.sp_register(), sp), (8, thread.frame_pointer(0))] {
        frame[SAVED_REGISTERS + 8 * number..][..8].copy_from_slice(&value.to_le_bytes());
    }
    let mut registers = Registers::new();
    registers.set(target.pc_register(), trampoline);
    registers.set(target.sp_register(), alternate);
    let (found, stop) = walk(&thread, &registers, &[Region::new(STACK, &thread.stack), Region::new(alternate, &frame)]);
    ([&[trampoline], &thread.addresses[..]].concat(), found, stop)
}

#[test]
fn a_handler_on_a_sigaltstack_leads_to_the_interrupted_stack_above_or_below() {
    for alternate in [STACK - 0x100_0000, STACK + 0x100_0000] {
        let (expected, found, stop) = under_signal(alternate, |thread, _| (thread.addresses[0], STACK));
        assert_eq!((found, stop), (expected, Stop::Root));
    }
}

#[test]
fn a_stack_that_was_left_is_never_entered_again() {
    let alternate = STACK + 0x100_0000;
    let (expected, found, stop) = under_signal(alternate, |_, trampoline| (trampoline, alternate));
    assert_eq!((&found[..], stop), (&expected[..1], Stop::Descending));
}
