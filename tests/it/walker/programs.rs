//! One tiny program for each target: `root: call f`, and `f: keep a frame; alloca; call f; return`.
//! Because of the alloca, only the frame pointer leads from one frame to the next.

use fpwalk::{ByteOrder, Target};

pub struct Listing {
    pub code: Vec<u8>,
    /// The offsets of `f`, of its call, and of the addresses that the two calls return to.
    pub f: u64,
    pub call: u64,
    pub in_f: u64,
    pub in_root: u64,
    pub frame_pointer: usize,
    /// How far below the frame's end the frame pointer points.
    pub below_end: u64,
}

/// The targets whose frames are linked through a frame pointer. back_chain.rs has the others.
pub fn targets() -> impl Iterator<Item = Target> {
    Target::all().filter(|target| target.name() != "powerpc")
}

pub fn listing(target: Target) -> Listing {
    match target.name() {
        "riscv64" | "riscv32" => riscv(target),
        "arm64" => arm64(),
        "arm" => arm(),
        "mips-o32" | "mips-n32" | "mips-n64" => mips(target),
        "x86_64" | "i386" => x86(target),
        other => panic!("add a program for {other} here"),
    }
}

pub fn bytes_of(words: &[u32], order: ByteOrder) -> Vec<u8> {
    words
        .iter()
        .flat_map(|word| if order == ByteOrder::Big { word.to_be_bytes() } else { word.to_le_bytes() })
        .collect()
}

fn riscv(target: Target) -> Listing {
    let either = |wide, narrow| if target.word_size() == 8 { wide } else { narrow };
    let words = [
        0x008000ef,                     // root: jal f
        0x0000006f,                     // j .
        0xff010113,                     // f: addi sp, sp, -16
        either(0x00113423, 0x00112623), // sd ra, 8(sp), or sw ra, 12(sp)
        either(0x00813023, 0x00812423), // sd s0, 0(sp), or sw s0, 8(sp)
        0x01010413,                     // addi s0, sp, 16
        0x40a10133,                     // sub sp, sp, a0
        0xfedff0ef,                     // jal f
        0xff040113,                     // addi sp, s0, -16
        either(0x00813083, 0x00c12083), // ld ra, 8(sp), or lw ra, 12(sp)
        either(0x00013403, 0x00812403), // ld s0, 0(sp), or lw s0, 8(sp)
        0x01010113,                     // addi sp, sp, 16
        0x00008067,                     // ret
    ];
    let code = bytes_of(&words, ByteOrder::Little);
    Listing { code, f: 8, call: 0x1c, in_f: 0x20, in_root: 4, frame_pointer: 8, below_end: 0 }
}

fn arm64() -> Listing {
    let words = [
        0x94000002, // root: bl f
        0x14000000, // b .
        0xa9bf7bfd, // f: stp x29, x30, [sp, -16]!
        0x910003fd, // mov x29, sp
        0xcb2063ff, // sub sp, sp, x0
        0x97fffffd, // bl f
        0x910003bf, // mov sp, x29
        0xa8c17bfd, // ldp x29, x30, [sp], 16
        0xd65f03c0, // ret
    ];
    let code = bytes_of(&words, ByteOrder::Little);
    Listing { code, f: 8, call: 0x14, in_f: 0x18, in_root: 4, frame_pointer: 29, below_end: 16 }
}

fn arm() -> Listing {
    let words = [
        0xeb000000, // root: bl f
        0xeafffffe, // b .
        0xe92d4800, // f: push {fp, lr}
        0xe28db004, // add fp, sp, #4
        0xe04dd000, // sub sp, sp, r0
        0xebfffffb, // bl f
        0xe24bd004, // sub sp, fp, #4
        0xe8bd8800, // pop {fp, pc}
    ];
    let code = bytes_of(&words, ByteOrder::Little);
    Listing { code, f: 8, call: 0x14, in_f: 0x18, in_root: 4, frame_pointer: 11, below_end: 4 }
}

fn mips(target: Target) -> Listing {
    let by_pointer = |wide, narrow| if target.word_size() == 8 { wide } else { narrow };
    let by_register = |wide, narrow| if target.name() == "mips-o32" { narrow } else { wide };
    let words = [
        0x04110003,                          // root: bal f
        0,                                   // nop
        0x1000ffff,                          // b .
        0,                                   // nop
        by_pointer(0x67bdfff0, 0x27bdfff0),  // f: daddiu or addiu sp, sp, -16
        by_register(0xffbf0008, 0xafbf000c), // sd ra, 8(sp), or sw ra, 12(sp)
        by_register(0xffbe0000, 0xafbe0008), // sd s8, 0(sp), or sw s8, 8(sp)
        0x03a0f025,                          // move s8, sp
        by_pointer(0x03a4e82f, 0x03a4e823),  // dsubu or subu sp, sp, a0
        0x0411fffa,                          // bal f
        0,                                   // nop
        0x03c0e825,                          // move sp, s8
        by_register(0xdfbf0008, 0x8fbf000c), // ld ra, 8(sp), or lw ra, 12(sp)
        by_register(0xdfbe0000, 0x8fbe0008), // ld s8, 0(sp), or lw s8, 8(sp)
        0x03e00008,                          // jr ra
        by_pointer(0x67bd0010, 0x27bd0010),  // daddiu or addiu sp, sp, 16
    ];
    let code = bytes_of(&words, target.order());
    Listing { code, f: 0x10, call: 0x24, in_f: 0x2c, in_root: 8, frame_pointer: 30, below_end: 16 }
}

fn x86(target: Target) -> Listing {
    const NOP: u8 = 0x90;
    const REX_W: u8 = 0x48;
    let prefix = if target.word_size() == 8 { REX_W } else { NOP };
    let instructions: [&[u8]; 8] = [
        &[0xe8, 0x02, 0, 0, 0],          // root: call f
        &[0xeb, 0xfe],                   // jmp .
        &[0x55],                         // f: push %rbp
        &[prefix, 0x89, 0xe5],           // mov %rsp, %rbp
        &[prefix, 0x29, 0xfc],           // sub %rdi, %rsp
        &[0xe8, 0xf4, 0xff, 0xff, 0xff], // call f
        &[0xc9],                         // leave
        &[0xc3],                         // ret
    ];
    let below_end = 2 * target.word_size() as u64;
    Listing { code: instructions.concat(), f: 7, call: 0xe, in_f: 0x13, in_root: 5, frame_pointer: 6, below_end }
}
