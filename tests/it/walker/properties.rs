//! What holds for a walk over any registers, stack and code.

use std::collections::HashSet;

use fpwalk::{ByteOrder, Program, Stop, Target, Walker};

use super::programs::targets;
use super::thread::{CODE, STACK, Thread};

const CASES: u64 = 1000;
const DEPTH: usize = 8;

/// A thread that is spoiled at random: a little, so that the walk gets far, or a lot.
fn spoiled(target: Target, random: &mut fastrand::Rng) -> Thread {
    let mut thread = Thread::new(target, DEPTH);
    let (code_size, stack_size) = (thread.code.len(), thread.stack.len());
    let value = |random: &mut fastrand::Rng| match random.u8(..6) {
        0 => CODE + random.u64(..code_size as u64),
        1 | 2 => STACK + 4 * random.u64(..stack_size as u64 / 4 + 8),
        3 => random.u64(..32).wrapping_sub(16),
        _ => random.u64(..),
    };
    thread.has_symbols = random.bool();
    for _ in 0..1 << random.u8(..6) {
        match random.u8(..7) {
            0 => thread.save_return_address(random.usize(..DEPTH), value(random)),
            1 => thread.save_frame_pointer(random.usize(..DEPTH), value(random)),
            2 | 3 => thread.registers.set(random.usize(..target.register_names().len()), value(random)),
            4 => thread.stack[random.usize(..stack_size)] = random.u8(..),
            5 => thread.code[random.usize(..code_size)] ^= 1 << random.u8(..8),
            _ => random.fill(&mut thread.code[random.clone().usize(..code_size - 4)..][..4]),
        }
    }
    thread
}

fn for_each_case(mut check: impl FnMut(Thread, &str)) {
    for target in targets() {
        for seed in 0..CASES {
            check(spoiled(target, &mut fastrand::Rng::with_seed(seed)), &format!("{target:?}, seed {seed}"));
        }
    }
}

#[test]
fn every_walk_ends_within_its_bounds() {
    let mut stops = HashSet::new();
    for_each_case(|thread, case| {
        let mut walker = Walker::new(thread.target);
        walker.set_max_depth(usize::MAX);
        let (addresses, stop) = thread.walk_with(&mut walker, &thread);
        // Beyond the pc and a link register, each frame uses up a word of stack.
        assert!((1..=2 + thread.stack.len() / thread.target.word_size()).contains(&addresses.len()), "{case}");
        assert_eq!(thread.walk_with(&mut walker, &thread), (addresses.clone(), stop), "remembered layouts, {case}");
        walker.set_max_depth(3);
        assert_eq!(thread.walk_with(&mut walker, &thread).0, addresses[..addresses.len().min(3)], "{case}");
        stops.insert(stop);
    });
    assert!(stops.len() >= 10 && stops.contains(&Stop::Root), "the cases are too much alike: {stops:?}");
}

#[test]
fn callers_are_code_and_come_from_the_stack_above_sp() {
    for_each_case(|mut thread, case| {
        let (target, word) = (thread.target, thread.target.word_size());
        let sp = thread.registers.get(target.sp_register()).unwrap() & u64::MAX >> (64 - 8 * word);
        let below_sp = sp.saturating_sub(STACK).min(thread.stack.len() as u64) as usize;
        let (addresses, _) = thread.walk();

        // The code is small, so an address's low half tells it, whatever mode and signature bits it had.
        let low_halves = thread.stack[below_sp..].windows(2).map(|bytes| match target.order() {
            ByteOrder::Little => u16::from_le_bytes([bytes[0], bytes[1]]),
            ByteOrder::Big => u16::from_be_bytes([bytes[0], bytes[1]]),
        });
        let on_stack: HashSet<_> = low_halves.map(|half| half | 1).collect();
        for (depth, &address) in addresses.iter().enumerate().skip(1) {
            assert!(thread.code(address - 1).or(thread.code(address)).is_some(), "frame {depth}, {case}");
            assert!(depth == 1 || on_stack.contains(&(address as u16 | 1)), "frame {depth}, {case}");
        }

        thread.stack[..below_sp].fill(0x5a);
        assert_eq!(thread.walk().0, addresses, "bytes below sp matter, {case}");
    });
}
