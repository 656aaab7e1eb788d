//! A thread of a tiny program, whose stack a test can then spoil.

use std::ops::ControlFlow;

use fpwalk::{ByteOrder, Function, Program, Region, Registers, Stop, Target, Walker};

use super::programs::{Listing, listing};

pub const CODE: u64 = 0x1_0000;
pub const STACK: u64 = 0x4000_0000;
/// Each frame ends with the caller's frame pointer and the return address.
const FRAME: u64 = 32;

pub struct Thread {
    pub target: Target,
    pub registers: Registers,
    pub stack: Vec<u8>,
    pub code: Vec<u8>,
    /// The true stack.
    pub addresses: Vec<u64>,
    /// Whether the walker is told where `f` is.
    pub has_symbols: bool,
    f: u64,
    below_end: u64,
}

impl Thread {
    /// A thread that is `depth` calls of `f` deep, and about to make another.
    pub fn new(target: Target, depth: usize) -> Thread {
        let Listing { code, f, call, in_f, in_root, frame_pointer, below_end } = listing(target);
        let mut addresses = vec![CODE + in_f; depth + 1];
        (addresses[0], addresses[depth]) = (CODE + call, CODE + in_root);
        let stack = vec![0; depth * FRAME as usize];
        let registers = Registers::new();
        let mut thread = Thread { target, registers, stack, code, addresses, has_symbols: true, f, below_end };
        thread.registers.set(target.pc_register(), CODE + call);
        thread.registers.set(target.sp_register(), STACK);
        thread.registers.set(frame_pointer, thread.frame_pointer(0));
        for frame in 0..depth {
            thread.save_return_address(frame, thread.addresses[frame + 1]);
            thread.save_frame_pointer(frame, if frame + 1 < depth { thread.frame_pointer(frame + 1) } else { 0 });
        }
        thread
    }

    pub fn frame_pointer(&self, frame: usize) -> u64 {
        STACK + FRAME * (frame as u64 + 1) - self.below_end
    }

    pub fn save_return_address(&mut self, frame: usize, value: u64) {
        self.save(frame, 1, value);
    }

    pub fn save_frame_pointer(&mut self, frame: usize, value: u64) {
        self.save(frame, 2, value);
    }

    fn save(&mut self, frame: usize, slots_from_end: usize, value: u64) {
        let size = if self.target.name() == "mips-n32" { 8 } else { self.target.word_size() };
        let slot = &mut self.stack[FRAME as usize * (frame + 1) - size * slots_from_end..][..size];
        slot.copy_from_slice(&value.to_le_bytes()[..size]);
        if self.target.order() == ByteOrder::Big {
            slot.reverse();
        }
    }

    pub fn walk(&self) -> (Vec<u64>, Stop) {
        self.walk_with(&mut Walker::new(self.target), self)
    }

    pub fn walk_with(&self, walker: &mut Walker, program: &impl Program) -> (Vec<u64>, Stop) {
        let mut addresses = Vec::new();
        let stop = walker.walk(&self.registers, Region::new(STACK, &self.stack), program, |frame| {
            addresses.push(frame.address);
            ControlFlow::Continue(())
        });
        (addresses, stop)
    }
}

impl Program for Thread {
    fn code(&self, address: u64) -> Option<Region<'_>> {
        Some(Region::new(CODE, &self.code)).filter(|code| code.contains(address))
    }

    fn function(&self, address: u64) -> Option<Function> {
        if (CODE..CODE + self.f).contains(&address) {
            return Some(Function::new(CODE, self.f).root());
        }
        self.has_symbols.then(|| Function::new(CODE + self.f, self.code.len() as u64 - self.f))
    }
}
