//! A thread of a tiny program, whose stack a test can then spoil.
//!
//! The program is `root: call f` and `f: keep a frame; alloca; call f; return`. Because of the alloca, only the
//! frame pointer leads from one frame to the next.

use std::ops::ControlFlow;

use fpwalk::{ByteOrder, Function, Program, Region, Registers, Stop, Target, Walker};

pub const CODE: u64 = 0x1_0000;
pub const STACK: u64 = 0x4000_0000;
/// Each frame ends with the caller's frame pointer and the return address.
const FRAME: u64 = 32;

struct Shape {
    code: Vec<u8>,
    /// The offsets of `f`, of its call, and of the addresses that the two calls return to.
    f: u64,
    call: u64,
    in_f: u64,
    in_root: u64,
    frame_pointer: usize,
    /// How far below the frame's end the frame pointer points.
    below_end: u64,
}

#[rustfmt::skip]
fn shape(target: Target) -> Shape {
    let is_mips = target.name().starts_with("mips");
    let swapped = is_mips && target.order() == ByteOrder::Big;
    let words = |words: &[u32]| words.iter().flat_map(|w| if swapped { w.to_be_bytes() } else { w.to_le_bytes() }).collect();
    let riscv = |code| Shape { code, f: 8, call: 0x1c, in_f: 0x20, in_root: 4, frame_pointer: 8, below_end: 0 };
    let mips = |code| Shape { code, f: 0x10, call: 0x24, in_f: 0x2c, in_root: 8, frame_pointer: 30, below_end: 16 };
    let arm = |code, frame_pointer, below_end| Shape { code, f: 8, call: 0x14, in_f: 0x18, in_root: 4, frame_pointer, below_end };
    match target.name() {
        "riscv64" => riscv(words(&[
            0x008000ef, 0x0000006f, 0xff010113, 0x00113423, 0x00813023, 0x01010413, 0x40a10133, 0xfedff0ef,
            0xff040113, 0x00813083, 0x00013403, 0x01010113, 0x00008067,
        ])),
        "riscv32" => riscv(words(&[
            0x008000ef, 0x0000006f, 0xff010113, 0x00112623, 0x00812423, 0x01010413, 0x40a10133, 0xfedff0ef,
            0xff040113, 0x00c12083, 0x00812403, 0x01010113, 0x00008067,
        ])),
        "arm64" => arm(words(&[
            0x94000002, 0x14000000, 0xa9bf7bfd, 0x910003fd, 0xcb2063ff, 0x97fffffd, 0x910003bf, 0xa8c17bfd, 0xd65f03c0,
        ]), 29, 16),
        "arm" => arm(words(&[
            0xeb000000, 0xeafffffe, 0xe92d4800, 0xe28db004, 0xe04dd000, 0xebfffffb, 0xe24bd004, 0xe8bd8800,
        ]), 11, 4),
        "mips-o32" => mips(words(&[
            0x04110003, 0, 0x1000ffff, 0, 0x27bdfff0, 0xafbf000c, 0xafbe0008, 0x03a0f025, 0x03a4e823, 0x0411fffa, 0,
            0x03c0e825, 0x8fbf000c, 0x8fbe0008, 0x03e00008, 0x27bd0010,
        ])),
        "mips-n32" => mips(words(&[
            0x04110003, 0, 0x1000ffff, 0, 0x27bdfff0, 0xffbf0008, 0xffbe0000, 0x03a0f025, 0x03a4e823, 0x0411fffa, 0,
            0x03c0e825, 0xdfbf0008, 0xdfbe0000, 0x03e00008, 0x27bd0010,
        ])),
        "mips-n64" => mips(words(&[
            0x04110003, 0, 0x1000ffff, 0, 0x67bdfff0, 0xffbf0008, 0xffbe0000, 0x03a0f025, 0x03a4e82f, 0x0411fffa, 0,
            0x03c0e825, 0xdfbf0008, 0xdfbe0000, 0x03e00008, 0x67bd0010,
        ])),
        "x86_64" => {
            let code = b"\xe8\x02\0\0\0\xeb\xfe\x55\x48\x89\xe5\x48\x29\xfc\xe8\xf4\xff\xff\xff\xc9\xc3".to_vec();
            Shape { code, f: 7, call: 0xe, in_f: 0x13, in_root: 5, frame_pointer: 6, below_end: 16 }
        }
        other => panic!("add a program for {other} here"),
    }
}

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
        let Shape { code, f, call, in_f, in_root, frame_pointer, below_end } = shape(target);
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
