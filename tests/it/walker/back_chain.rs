//! powerpc's back chain, where sp itself links the frames.

use std::ops::ControlFlow;

use fpwalk::{ByteOrder, Function, Origin, Program, Region, Registers, Stop, Target, Walker};

use super::programs::bytes_of;
use super::thread::{CODE, STACK};

const WORDS: [u32; 11] = [
    0x48000009, // root: bl f
    0x48000000, // b .
    0x9421fff0, // f: stwu r1, -16(r1)
    0x7c0802a6, // mflr r0
    0x90010014, // stw r0, 20(r1)
    0x4bfffff5, // bl f
    0x80010014, // lwz r0, 20(r1)
    0x38210010, // addi r1, r1, 16
    0x7c0803a6, // mtlr r0
    0x4e800020, // blr
    0x60000000, // nop
];
const F: u64 = CODE + 8;
const IN_ROOT: u64 = CODE + 4;
const IN_F: u64 = CODE + 24;
const LINK: usize = 36;
const FRAME: u64 = 16;

struct Recursion {
    code: Vec<u8>,
    has_symbols: bool,
}

impl Program for Recursion {
    fn code(&self, address: u64) -> Option<Region<'_>> {
        Some(Region::new(CODE, &self.code)).filter(|code| code.contains(address))
    }

    fn function(&self, address: u64) -> Option<Function> {
        if address < F {
            Some(Function::new(CODE, F - CODE).root())
        } else {
            self.has_symbols.then(|| Function::new(F, 32))
        }
    }
}

/// Three frames of `f` and that of `root`. Each holds the back chain, and then its callee's return address.
fn stack() -> Vec<u32> {
    let frame = |number: u64, return_address: u64| [(STACK + FRAME * (number + 1)) as u32, return_address as u32, 0, 0];
    [frame(0, 0), frame(1, IN_F), frame(2, IN_F), frame(3, IN_ROOT)].concat()
}

fn walk(pc: u64, sp: u64, link: u64, stack: &[u32], has_symbols: bool) -> (Vec<(u64, Origin)>, Stop) {
    let target = Target::from_uname("ppc", ByteOrder::Big).unwrap();
    let mut registers = Registers::new();
    for (number, value) in [(target.pc_register(), pc), (target.sp_register(), sp), (LINK, link), (0, IN_F)] {
        registers.set(number, value);
    }
    let (program, stack) =
        (Recursion { code: bytes_of(&WORDS, ByteOrder::Big), has_symbols }, bytes_of(stack, ByteOrder::Big));
    let mut frames = Vec::new();
    let stop = Walker::new(target).walk(&registers, Region::new(STACK, &stack), &program, |frame| {
        frames.push((frame.address, frame.origin));
        ControlFlow::Continue(())
    });
    (frames, stop)
}

#[test]
fn every_instruction_of_a_function_leads_to_its_callers() {
    for (index, has_symbols) in (0..8).flat_map(|index| [(index, true), (index, false)]) {
        let (pc, has_frame) = (F + 4 * index, (1..6).contains(&index));
        let (mut stack, sp) = (stack(), if has_frame { STACK } else { STACK + FRAME });
        // Until the return address is saved its slot is stale, and after the call the link register is.
        stack[5] = if index < 3 { IN_ROOT } else { IN_F } as u32;
        let link = if (4..7).contains(&index) { IN_ROOT } else { IN_F };
        let (frames, stop) = walk(pc, sp, link, &stack, has_symbols);
        let addresses: Vec<_> = frames.iter().map(|&(address, _)| address).collect();
        assert_eq!((addresses, stop), (vec![pc, IN_F, IN_F, IN_ROOT], Stop::Root), "{index}, symbols {has_symbols}");
        assert!(frames[2..].iter().all(|&(_, origin)| origin == Origin::FrameRecord), "{frames:x?}");
    }
}

#[test]
fn a_back_chain_that_lies_ends_the_stack() {
    for (back_chain, reason) in [
        (STACK, Stop::Descending),
        (STACK + 2 * FRAME, Stop::Cycle),
        (STACK + 3 * FRAME + 2, Stop::Misaligned),
        (STACK + 0x1000_0000, Stop::OutsideStack),
        (0, Stop::NullFrame),
    ] {
        let mut stack = stack();
        stack[8] = back_chain as u32;
        let (frames, stop) = walk(F + 12, STACK, IN_F, &stack, true);
        assert_eq!((frames.len(), stop), (3, reason), "{back_chain:#x}");
    }
}
