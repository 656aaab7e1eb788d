//! Frames of known shape, assembled by LLVM.
//!
//! The label `pc` marks the instruction, and `start` and `end` bound its function where that is not all of the code.
//! Each heuristic has a test that bears its name.

mod ahead;
mod decoders;
mod known;
mod pass;
mod stripped;

use std::io::Write;
use std::ops::Range;
use std::process::{Command, Stdio};

use object::{Object, ObjectSection, ObjectSymbol};

use super::{Code, Function, first_pass};
use crate::walk::Source::{Memory, Register};
use crate::walk::{Next, Pc, Source};
use crate::{ByteOrder, Region, Stop, Target};

/// The CFA and the return address.
type Found = Result<(Source, Source), Stop>;

struct Assembled {
    target: Target,
    bytes: Vec<u8>,
    pc: Pc,
    function: Range<u64>,
}

/// `options` are llvm-mc's triple and what else it needs. Statements end in `;`.
fn assemble(options: &str, machine: &str, source: &str) -> Assembled {
    let mut command = Command::new("llvm-mc-19");
    command.args(["-filetype=obj", "-triple"]).args(options.split(' ')).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut assembler = command.spawn().expect("install llvm-19");
    assembler.stdin.take().unwrap().write_all(source.replace(';', "\n").as_bytes()).unwrap();
    let output = assembler.wait_with_output().unwrap().stdout;
    let file = object::File::parse(&*output).expect(source);
    let order = if file.is_little_endian() { ByteOrder::Little } else { ByteOrder::Big };
    let bytes = file.section_by_name(".text").unwrap().data().unwrap().to_vec();
    let (label, mode) = (|name| Some(file.symbol_by_name(name)?.address()), u64::from(options.starts_with("thumb")));
    Assembled {
        target: Target::from_uname(machine, order).unwrap().with_attributes(options.replace("+z", "_z").as_bytes()),
        pc: Pc::interrupted(label("pc").unwrap_or(0) | mode),
        function: label("start").unwrap_or(0) | mode..label("end").unwrap_or(bytes.len() as u64) | mode,
        bytes,
    }
}

fn riscv64(source: &str) -> Assembled {
    assemble("riscv64", "riscv64", source)
}

fn arm64(source: &str) -> Assembled {
    assemble("aarch64", "arm64", source)
}

fn x86_64(source: &str) -> Assembled {
    assemble("x86_64", "x86_64", source)
}

fn i386(source: &str) -> Assembled {
    assemble("i386", "i386", source)
}

fn mips(source: &str) -> Assembled {
    assemble("mips-linux-gnu", "mips", &format!(".set noreorder; .set noat; {source}"))
}

fn arm(source: &str) -> Assembled {
    assemble("armv7-linux-gnueabihf", "arm", source)
}

fn thumb(source: &str) -> Assembled {
    assemble("thumbv7-linux-gnueabihf", "arm", source)
}

impl Assembled {
    /// Takes `pc` for a return address.
    fn after_call(self) -> Self {
        Self { pc: Pc::returning_to(self.pc.address), ..self }
    }

    fn code(&self) -> Code<'_> {
        Code { target: self.target, region: Region::new(0, &self.bytes) }
    }

    fn symbol(&self) -> Function {
        Function::new(self.function.start, self.function.end - self.function.start)
    }

    fn found(&self, function: Option<Function>) -> Found {
        match first_pass(&self.code(), self.pc, function)? {
            Next::Rule(rule, _) => Ok((rule.cfa(), rule.return_address())),
            Next::Stop(stop) => Err(stop),
            other => panic!("{other:?}"),
        }
    }

    fn with_symbol(&self) -> Found {
        self.found(Some(self.symbol()))
    }

    fn stripped(&self) -> Found {
        self.found(None)
    }

    /// A frame of `size` bytes from sp, with the return address in a slot.
    fn frame(&self, size: i32, return_slot: i32) -> Found {
        let sp = self.target.arch.sp;
        Ok((Register(sp, size), Memory(sp, return_slot)))
    }

    /// A frame of `size` bytes from sp, with the return address in the link register.
    fn leaf(&self, size: i32) -> Found {
        Ok((Register(self.target.arch.sp, size), Register(self.target.arch.return_register(), 0)))
    }

    /// With a symbol and without.
    #[track_caller]
    fn assert_found(&self, expected: Found) {
        assert_eq!([self.with_symbol(), self.stripped()], [expected; 2]);
    }

    #[track_caller]
    fn assert_frame(&self, size: i32, return_slot: i32) {
        self.assert_found(self.frame(size, return_slot));
    }

    #[track_caller]
    fn assert_leaf(&self, size: i32) {
        self.assert_found(self.leaf(size));
    }
}
