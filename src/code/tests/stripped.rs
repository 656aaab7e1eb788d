//! The heuristics for a pc whose function is not known.

use super::*;
use crate::code::likely_start;

/// A function with a frame and a jump table, which would claim the code after it if nothing spoke against that.
const SWITCH: &str = "9: addi sp,sp,-48; sd ra,40(sp); jr a5; jal 9b; ld ra,40(sp); addi sp,sp,48; ret";

#[test]
fn a_literal_that_looks_like_a_prologue_is_not_one() {
    let source = "1: push {r4,lr}; sub sp,#16; ldr r0,2f; b 3f; .balign 4; 2: .word 0xb5f0; 3: bl 1b; pc: udf #0";
    thumb(source).after_call().assert_frame(24, 20);
}

#[test]
fn an_immediate_that_looks_like_a_push_is_not_one() {
    x86_64("1: sub $40,%rsp; mov $0x53c35353,%eax; call 1b; pc: ud2").after_call().assert_frame(48, 40);
}

#[test]
fn has_switched_stack_in_the_last_instructions_of_longjmp() {
    let longjmp = mips("lw $25,0($4); lw $sp,4($4); bnez $5,pc; nop; jr $25; li $2,1; pc: jr $25; move $2,$5");
    assert_eq!(longjmp.stripped(), Err(Stop::UnknownRegister));
    let epilogue = thumb("push {r4,r6,r7,lr}; add r7,sp,#8; sub r4,r7,#8; mov sp,r4; pop.w {r4,r6,r7,lr}; pc: bx lr");
    assert_eq!(epilogue.stripped(), epilogue.leaf(0));
}

#[test]
fn is_start_of_thread_in_the_child_of_clone() {
    let clone = "addi sp,sp,-16; sd ra,8(sp); ecall; beqz a0,1f; ld ra,8(sp); addi sp,sp,16; ret;
                 1: ld a1,0(sp); jalr a1; pc: li a7,93; ecall; ebreak";
    assert_eq!(riscv64(clone).after_call().stripped(), Err(Stop::UnknownLayout));
}

#[test]
fn is_before_prologue_of_a_function_that_never_returns() {
    let before = "1: addi sp,sp,-32; sd ra,24(sp); jal 1b";
    riscv64(&format!("{before}; start: pc: li a0,1; addi sp,sp,-16; sd ra,8(sp); jal 1b; ebreak")).assert_leaf(0);
    x86_64("1: sub $24,%rsp; call 1b; start: pc: push %rax; call 1b; ud2").assert_frame(8, 0);
}

#[test]
fn in_first_block_of_a_leaf_with_a_jump_table() {
    riscv64(&format!("{SWITCH}; start: bltu a1,a0,1f; pc: ld a5,0(a0); jr a5; 1: ret")).assert_leaf(0);
}

#[test]
fn in_first_block_between_the_size_of_a_frame_and_its_opening() {
    let source = "ret; start: mov x12,#5024; pc: sub sp,sp,x12; mov x12,#5024; add sp,sp,x12; ret";
    arm64(source).assert_leaf(0);
}

#[test]
fn frame_leads_to_return_in_an_epilogue_that_has_loaded_the_size() {
    let source = "1: addi sp,sp,-16; sd ra,8(sp); lui t0,0xffff8; add sp,sp,t0; jal 1b; lui t0,8; pc: add sp,sp,t0;
                  ld ra,8(sp); addi sp,sp,16; ret";
    riscv64(source).assert_frame(0x8010, 0x8008);
}

#[test]
fn may_be_entry_passes_over_the_pushes_of_arguments() {
    let source = "1: push %ebx; sub $20,%esp; push %eax; call 1b; add $4,%esp; push %eax; call 1b;
                  add $12,%esp; push %eax; push %eax; push %eax; call 1b; pc: ud2";
    i386(source).after_call().assert_frame(32, 28);
}

#[test]
fn prove_calls_accepts_a_caller_without_a_frame_only_if_its_callee_returns() {
    let caller = |callee| x86_64(&format!("1: {callee}; start: call 1b; pc: inc %eax; ret")).after_call();
    caller("ret").assert_frame(8, 0);
    assert_eq!(caller("ud2").stripped(), Err(Stop::UnknownLayout));
}

#[test]
fn confirmed_body_needs_no_path_from_the_prologue_to_the_pc() {
    let source = "1: stp x29,x30,[sp,#-32]!; mov x29,sp; bl 1b; brk #0; bl 1b; pc: ldp x29,x30,[sp],#32; ret";
    assert_eq!(arm64(source).after_call().stripped(), Ok((Register(29, 32), Memory(29, 8))));
}

#[test]
fn a_prologue_that_contradicts_the_way_to_a_return_stops_the_walk() {
    let source = "1: sub $24,%rsp; call *%rax; pc: add $40,%rsp; ret";
    assert_eq!(x86_64(source).after_call().stripped(), Err(Stop::UnknownLayout));
}

#[test]
fn uses_callee_saved_register_tells_a_handler_from_a_stub() {
    let after_switch = |block| riscv64(&format!("{SWITCH}; {block}; pc: ld a5,0(a0); jr a5; ret"));
    let handler = after_switch("addi s1,s1,4");
    assert_eq!(handler.stripped(), handler.frame(48, 40));
    assert_eq!(after_switch("ld a0,8(a0)").stripped(), Err(Stop::UnknownLayout));
}

#[test]
fn a_stripped_function_starts_after_the_padding() {
    for function in ["push %rbx; call start; pc: pop %rbx; ret", "inc %eax; pc: ret"] {
        let function = x86_64(&format!("ret; .balign 16; start: {function}"));
        assert_eq!(likely_start(&function.code(), function.pc), Some(16));
    }
}

#[test]
fn a_far_epilogue_is_not_taken_for_code_that_was_visited() {
    let source = "start: addi sp,sp,-16; sd ra,8(sp); jal start; pc: li a0,1; j 1f; .org pc + 0x8000;
                  1: ld ra,8(sp); addi sp,sp,16; ret";
    let program = riscv64(source);
    assert_eq!(program.stripped(), program.frame(16, 8));
}

#[test]
fn may_be_entry_takes_no_pushed_argument_for_a_prologue() {
    let source = "1: push %ebx; sub $8,%esp; jmp *%eax; 2: sub $12,%esp; pc: push %esi; call 1b; add $16,%esp; inc %eax; jmp *%eax";
    i386(source).assert_frame(28, 24);
}

#[test]
fn may_be_entry_takes_no_alloca_for_a_realignment() {
    let source = "1: push %ebp; mov %esp,%ebp; push %ebx; push %eax; jmp 3f;
                  2: mov %esp,%ebx; sub %eax,%esp; pc: push %eax; call 1b; mov %ebx,%esp;
                  3: jle 2b; mov -4(%ebp),%ebx; leave; ret";
    i386(source).assert_found(Ok((Register(6, 8), Memory(6, 4))));
}

#[test]
fn a_call_that_leaves_its_arguments_does_not_lead_to_the_return_after_it() {
    let source = "1: sub $12,%esp; je 2f; sub $12,%esp; pc: push %eax; call *%eax; 2: add $12,%esp; ret";
    i386(source).assert_frame(28, 24);
}

#[test]
fn a_cold_part_has_the_frame_of_the_jump_that_leads_to_it() {
    let source = "ret; start: mov %rbx,%rdi; call 1f; pc: end: call 1f; jmp 3f; .fill 256,1,0xcc;
                  1: push %rbx; sub $16,%rsp; js start; add $16,%rsp; pop %rbx; ret; .fill 256,1,0xcc;
                  2: sub $40,%rsp; js end; 3: add $40,%rsp; ret";
    let part = x86_64(source).after_call();
    let fragment = Function { is_fragment: true, ..part.symbol() };
    assert_eq!([part.found(Some(fragment)), part.stripped()], [part.frame(32, 24); 2]);
}

#[test]
fn the_instruction_after_a_signal_trampoline_may_be_the_next_function() {
    let source = "mov $173,%eax; int $0x80; pc: push %ebx; pop %ebx; ret";
    assert_eq!(i386(source).stripped(), Err(Stop::UnknownLayout));
}

#[test]
fn a_stub_that_jumps_through_its_constant_has_no_frame() {
    // musl's `__aeabi_read_tp`.
    arm("pc: ldr r0,1f; add r0,r0,pc; ldr r0,[r0]; bx r0; 1: .word 0x43ac0; push {r7,lr}; pop {r7,pc}").assert_leaf(0);
}

#[test]
fn uses_callee_saved_register_where_every_way_out_lies_behind_a_jump_table() {
    let source = |block| format!("1: addi sp,sp,-32; sd ra,24(sp); sd s1,16(sp); 2: jal 1b; {block}; pc: jr a5; j 2b");
    riscv64(&source("mv s1,a0")).assert_frame(32, 24);
    // This may be a frameless function after a call that never returns.
    assert_eq!(riscv64(&source("mv a1,a0")).stripped(), Err(Stop::UnknownLayout));
}
