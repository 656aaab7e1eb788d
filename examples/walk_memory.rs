//! Walks a riscv64 thread from its registers, stack and code, as a debug probe or a dump would supply them.
//! All but the printing works without `std`.

use core::ops::ControlFlow;

use fpwalk::{ByteOrder, Function, Program, Region, Registers, Target, Walker};

const TEXT: [u8; 24] = [
    0xef, 0x00, 0x80, 0x00, // 1000 reset: jal  work
    0x6f, 0x00, 0x00, 0x00, // 1004        j    .
    0x41, 0x11, //             1008 work:  addi sp, sp, -16
    0x06, 0xe4, //             100a        sd   ra, 8(sp)
    0xef, 0x00, 0xa0, 0x00, // 100c        jal  leaf
    0xa2, 0x60, //             1010        ld   ra, 8(sp)
    0x41, 0x01, //             1012        addi sp, sp, 16
    0x82, 0x80, //             1014        ret
    0x82, 0x80, //             1016 leaf:  ret
];

struct Firmware;

impl Program for Firmware {
    fn code(&self, address: u64) -> Option<Region<'_>> {
        Some(Region::new(0x1000, &TEXT)).filter(|text| text.contains(address))
    }

    fn function(&self, address: u64) -> Option<Function> {
        (0x1000..0x1008).contains(&address).then_some(Function::new(0x1000, 8).root())
    }
}

fn main() {
    const RA: usize = 1;
    let target = Target::from_uname("riscv64", ByteOrder::Little).expect("every build has riscv64");
    let mut registers = Registers::new();
    registers.set(target.pc_register(), 0x1016);
    registers.set(target.sp_register(), 0x8000);
    registers.set(RA, 0x1010);
    let stack = [0, 0x1004].map(u64::to_le_bytes);

    let stop = Walker::new(target).walk(&registers, Region::new(0x8000, stack.as_flattened()), &Firmware, |frame| {
        println!("{:#x} {}", frame.address, frame.origin.name());
        ControlFlow::Continue(())
    });
    println!("stop: {}", stop.name());
}
