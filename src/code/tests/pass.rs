//! What the data-flow pass follows, with a symbol and without.

use super::*;
use crate::code::{PcKind, classify};
use crate::walk::Rule;

#[test]
fn a_call_that_never_returns_does_not_lead_into_the_next_function() {
    let next = "stp x19,x30,[sp,#-16]!; bl 1b; ldp x19,x30,[sp],#16; ret";
    let source = format!("1: sub sp,sp,#48; str x30,[sp,#32]; bl 1b; pc: end: {next}");
    arm64(&source).after_call().assert_frame(48, 32);
    let source = "1: sub $24,%rsp; call 1b; pc: end: push %rbx; call 1b; pop %rbx; ret";
    x86_64(source).after_call().assert_frame(32, 24);
}

#[test]
fn a_restore_in_a_delay_slot_counts_only_where_every_path_has_it() {
    let source = "1: addiu $sp,$sp,-32; sw $ra,28($sp); bal 1b; nop; bnez $2,pc; nop; beqz $3,2f; lw $ra,28($sp);
                  pc: nop; lw $ra,28($sp); 2: jr $ra; addiu $sp,$sp,32";
    mips(source).assert_frame(32, 28);
}

#[test]
fn a_save_through_sp_is_not_confused_with_a_restore_through_the_frame_pointer() {
    let source = "addiu $sp,$sp,-40; sw $fp,32($sp); move $fp,$sp; pc: sw $ra,36($sp);
                  move $sp,$fp; lw $ra,36($sp); lw $fp,32($sp); jr $ra; addiu $sp,$sp,40";
    mips(source).assert_leaf(40);
}

#[test]
fn a_fixed_mips_frame_does_not_need_its_frame_pointer_which_system_calls_leave_stale() {
    let frame = |body: &str| {
        mips(&format!(
            "1: addiu $sp,$sp,-40; sw $ra,36($sp); sw $fp,32($sp); move $fp,$sp; {body}; bal 1b; nop;
             pc: move $sp,$fp; lw $ra,36($sp); lw $fp,32($sp); jr $ra; addiu $sp,$sp,40"
        ))
        .after_call()
    };
    frame("nop").assert_frame(40, 36);
    frame("subu $sp,$sp,$4").assert_found(Ok((Register(30, 40), Memory(30, 36))));
}

#[test]
fn a_table_branch_has_as_many_entries_as_its_range_check_allows() {
    let source = "push {r4,lr}; pc: cmp r0,#1; bhi 3f; tbb [pc,r0]; 1: .byte (3f-1b)/2, (3f-1b)/2; .byte 2, 2;
                  2: add sp,#64; pop {pc}; 3: pop {r4,pc}";
    thumb(source).assert_frame(8, 4);
}

#[test]
fn a_conditional_pop_belongs_to_the_branch_after_it() {
    arm("push {r4,lr}; pc: cmp r0,#0; popeq {r4,lr}; beq 1f; pop {r4,pc}; 1: bx lr").assert_frame(8, 4);
}

#[test]
fn a_jump_after_an_epilogue_is_a_tail_call_even_through_a_low_register() {
    thumb("1: push {r4,r5,r6,lr}; pc: mov r5,r0; bl 1b; mov r3,r5; pop.w {r4,r5,r6,lr}; bx r3").assert_frame(16, 12);
}

#[test]
fn a_stack_probing_loop_counts_in_full() {
    let source = "1: str x30,[sp,#-16]!; sub x12,sp,#0x10000; 2: sub sp,sp,#0x1000; str xzr,[sp]; cmp sp,x12; b.ne 2b;
                  bl 1b; pc: brk #0";
    let function = arm64(source).after_call();
    assert_eq!(function.with_symbol(), function.frame(0x10010, 0x10000));
}

#[test]
fn a_realigned_frame_is_left_through_the_stored_sp() {
    let source = "mov %rsp,%rax; push %rbx; push %rbp; sub $96,%rsp; and $-64,%rsp; mov %rax,88(%rsp);
                  1: xor %eax,%eax; pc: dec %edx; jnz 1b;
                  mov 88(%rsp),%rsi; mov -16(%rsi),%rbp; mov -8(%rsi),%rbx; lea (%rsi),%rsp; ret";
    let cfa = Source::StoredSp { base: 7, index: None, offset: 88, addend: 8 };
    x86_64(source).assert_found(Ok((cfa, Memory(Rule::CFA, -8))));

    let source = "push {r4-r12,lr}; sub r11,sp,#80; bic r11,r11,#15; mov r12,sp; mov sp,r11; str r12,[sp,#76];
                  1: mov r12,#0; pc: subs r2,r2,#1; bne 1b; ldr sp,[sp,#76]; pop {r4-r12,pc}";
    let cfa = Source::StoredSp { base: 13, index: None, offset: 76, addend: 40 };
    arm(source).assert_found(Ok((cfa, Memory(Rule::CFA, -4))));
}

#[test]
fn a_realigned_frame_is_left_through_a_copy_of_sp_in_a_scratch_register() {
    let source = "mov %rsp,%r11; push %rbx; and $-32,%rsp; test %edx,%edx; jz 1f; ud2;
                  1: pc: dec %edx; jnz 1b; mov -8(%r11),%rbx; mov %r11,%rsp; ret";
    assert_eq!(x86_64(source).with_symbol(), Ok((Register(19, 8), Memory(Rule::CFA, -8))));
}

#[test]
fn code_after_a_call_that_leaves_its_arguments_on_the_stack_belongs_to_another_path() {
    let source = "1: sub $12,%esp; test %eax,%eax; jz 3f; push $1; push $2; push $3; push $4; call 1b;
                  2: test %eax,%eax; js 4f; call *%eax; pc: jmp 4f; 3: call 1b; call 1b; jmp 2b; 4: add $12,%esp; ret";
    i386(source).after_call().assert_frame(16, 12);
}

#[test]
fn a_thunk_that_fetches_the_pc_returns_to_the_frame_that_called_it() {
    let source = "push %ebx; call 1f; pc: pop %ebx; ret; end: 1: mov (%esp),%ebx; ret";
    i386(source).after_call().assert_frame(8, 4);
}

#[test]
fn a_save_helper_builds_the_frame_of_its_caller() {
    let source = "1: addi sp,sp,-16; sd s0,0(sp); sd ra,8(sp); jr t0; 2: ld s0,0(sp); ld ra,8(sp); addi sp,sp,16; ret;
                  start: jal t0,1b; addi sp,sp,-32; jal start; pc: addi sp,sp,32; j 2b";
    riscv64(source).after_call().assert_frame(48, 40);
}

#[test]
fn an_address_that_follows_no_call_is_no_return_address() {
    arm64("nop; pc: ret").after_call().assert_found(Err(Stop::NotAfterCall));
}

/// The offset of the saved pc, if `pc` is in a signal trampoline.
fn saved_pc(trampoline: Assembled) -> Option<u16> {
    match classify(&trampoline.code(), trampoline.pc, None) {
        Ok(PcKind::Settled(Next::Signal(frame))) => Some(frame.pc),
        _ => None,
    }
}

#[test]
fn a_signal_trampoline_is_known_at_each_of_its_instructions() {
    // `lpad 0` is `auipc zero, 0`.
    assert_eq!(saved_pc(riscv64("nop; pc: auipc zero,0; li a7,139; ecall").after_call()), Some(304));
    assert_eq!(saved_pc(riscv64("auipc zero,0; li a7,139; pc: ecall")), Some(304));
    assert_eq!(saved_pc(riscv64("auipc zero,0; li a7,139; ecall; nop; pc: ret")), None);
    assert_eq!(saved_pc(x86_64("nop; pc: mov $15,%eax; syscall").after_call()), Some(168));
    assert_eq!(saved_pc(i386("nop; pc: pop %eax; mov $119,%eax; int $0x80").after_call()), Some(60));
    assert_eq!(saved_pc(i386("pop %eax; mov $119,%eax; pc: int $0x80")), Some(56));
    assert_eq!(saved_pc(i386("nop; pc: mov $173,%eax; int $0x80").after_call()), Some(216));
}
