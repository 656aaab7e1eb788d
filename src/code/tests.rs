//! Frames of known shape, assembled by LLVM. The label `pc` marks the place, and the layout is given from sp.

use std::io::Write;
use std::process::{Command, Stdio};

use object::{Object, ObjectSection, ObjectSymbol};

use super::{Code, Function, first_pass};
use crate::walk::Source::{Memory, Register};
use crate::walk::{Next, Pc, Source};
use crate::{ByteOrder, Region, Stop, Target};

struct Assembled {
    target: Target,
    bytes: Vec<u8>,
    pc: u64,
}

fn assemble(triple: &str, machine: &str, source: &str) -> Assembled {
    let mut command = Command::new("llvm-mc-19");
    command.args(["-filetype=obj", "-triple", triple]).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut assembler = command.spawn().expect("install llvm-19");
    assembler.stdin.take().unwrap().write_all(source.replace(';', "\n").as_bytes()).unwrap();
    let output = assembler.wait_with_output().unwrap().stdout;
    let file = object::File::parse(&*output).unwrap();
    let order = if file.is_little_endian() { ByteOrder::Little } else { ByteOrder::Big };
    Assembled {
        target: Target::from_uname(machine, order).unwrap(),
        bytes: file.section_by_name(".text").unwrap().data().unwrap().to_vec(),
        pc: file.symbol_by_name("pc").unwrap().address() | u64::from(triple.starts_with("thumb")),
    }
}

impl Assembled {
    /// The CFA and return address, with the function's extent and without.
    fn layouts(&self, after_call: bool) -> [Result<(Source, Source), Stop>; 2] {
        let code = Code { target: self.target, region: Region::new(0, &self.bytes) };
        let whole = Function::new(self.pc & self.target.arch.mode_mask, self.bytes.len() as u64);
        [Some(whole), None].map(|function| match first_pass(&code, Pc { address: self.pc, after_call }, function)? {
            Next::Rule(rule, _) => Ok((rule.cfa, rule.return_address)),
            Next::Stop(stop) => Err(stop),
            other => panic!("{other:?}"),
        })
    }

    fn assert_frame(&self, after_call: bool, size: i32, return_slot: i32) {
        let sp = self.target.arch.sp;
        assert_eq!(self.layouts(after_call), [Ok((Register(sp, size), Memory(sp, return_slot))); 2]);
    }
}

fn mips(source: &str) -> Assembled {
    assemble("mips-linux-gnu", "mips", &format!(".set noreorder; .set noat; {source}"))
}

fn thumb(source: &str) -> Assembled {
    assemble("thumbv7-linux-gnueabihf", "arm", source)
}

#[test]
fn a_call_that_never_returns_does_not_lead_into_the_next_function() {
    let source =
        "1: addi sp,sp,-32; sd ra,24(sp); jal 1b; pc: addi sp,sp,-16; sd ra,8(sp); ld ra,8(sp); addi sp,sp,16; ret";
    assemble("riscv64", "riscv64", source).assert_frame(true, 32, 24);
}

#[test]
fn a_restore_in_a_delay_slot_counts_only_where_every_path_has_it() {
    let source = "1: addiu $sp,$sp,-32; sw $ra,28($sp); bal 1b; nop; bnez $2,pc; nop; beqz $3,2f; lw $ra,28($sp);
                  pc: nop; lw $ra,28($sp); 2: jr $ra; addiu $sp,$sp,32";
    mips(source).assert_frame(false, 32, 28);
}

#[test]
fn a_save_through_sp_is_not_confused_with_a_restore_through_the_frame_pointer() {
    let source = "addiu $sp,$sp,-40; sw $fp,32($sp); move $fp,$sp; pc: sw $ra,36($sp);
                  move $sp,$fp; lw $ra,36($sp); lw $fp,32($sp); jr $ra; addiu $sp,$sp,40";
    assert_eq!(mips(source).layouts(false), [Ok((Register(29, 40), Register(31, 0))); 2]);
}

#[test]
fn a_fixed_mips_frame_does_not_need_its_frame_pointer_which_system_calls_leave_stale() {
    let frame = |body: &str| {
        mips(&format!(
            "1: addiu $sp,$sp,-40; sw $ra,36($sp); sw $fp,32($sp); move $fp,$sp; {body}; bal 1b; nop;
             pc: move $sp,$fp; lw $ra,36($sp); lw $fp,32($sp); jr $ra; addiu $sp,$sp,40"
        ))
    };
    frame("nop").assert_frame(true, 40, 36);
    assert_eq!(frame("subu $sp,$sp,$4").layouts(true), [Ok((Register(30, 40), Memory(30, 36))); 2]);
}

#[test]
fn a_table_branch_has_as_many_entries_as_its_range_check_allows() {
    let source = "push {r4,lr}; pc: cmp r0,#1; bhi 3f; tbb [pc,r0]; 1: .byte (3f-1b)/2, (3f-1b)/2; .byte 2, 2;
                  2: add sp,#64; pop {pc}; 3: pop {r4,pc}";
    thumb(source).assert_frame(false, 8, 4);
}

#[test]
fn a_literal_that_looks_like_a_prologue_is_not_one() {
    let source = "1: push {r4,lr}; sub sp,#16; ldr r0,2f; b 3f; .balign 4; 2: .word 0xb5f0; 3: bl 1b; pc: udf #0";
    thumb(source).assert_frame(true, 24, 20);
}

#[test]
fn a_conditional_pop_belongs_to_the_branch_after_it() {
    let source = "push {r4,lr}; pc: cmp r0,#0; popeq {r4,lr}; beq 1f; pop {r4,pc}; 1: bx lr";
    assemble("armv7-linux-gnueabihf", "arm", source).assert_frame(false, 8, 4);
}

#[test]
fn a_stack_probing_loop_counts_in_full() {
    let source = "1: str x30,[sp,#-16]!; sub x12,sp,#0x10000; 2: sub sp,sp,#0x1000; str xzr,[sp]; cmp sp,x12; b.ne 2b;
                  bl 1b; pc: brk #0";
    assert_eq!(assemble("aarch64", "arm64", source).layouts(true)[0], Ok((Register(31, 0x10010), Memory(31, 0x10000))));
}

#[test]
fn a_function_that_has_loaded_another_return_address_has_no_caller() {
    let source = "ld ra,0(a0); pc: ld sp,8(a0); ret";
    assert_eq!(
        assemble("riscv64", "riscv64", source).layouts(false),
        [Err(Stop::UnknownRegister), Err(Stop::UnknownLayout)]
    );
}

#[test]
fn an_address_that_follows_no_call_is_no_return_address() {
    assert_eq!(assemble("aarch64", "arm64", "nop; pc: ret").layouts(true), [Err(Stop::NotAfterCall); 2]);
}
