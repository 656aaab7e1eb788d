//! The heuristics for a pc whose function is known.

use super::*;
use crate::Origin;
use crate::code::{Effort, Layout, may_keep_record, read, rule_from_sp};

fn layout(function: &Assembled) -> Layout {
    read(&function.code(), function.pc, Some(function.symbol())).unwrap()
}

/// The interrupted pcs and the return addresses that one reading covers, each from the first to the last.
fn coverage(function: &Assembled) -> [Vec<(u64, u64)>; 2] {
    let coverage = layout(function).coverage(&function.code(), function.pc, None, Effort::Whole, &|_| None);
    [coverage.interrupted, coverage.return_addresses]
        .map(|ranges| ranges.iter().map(|it| (it.start, it.end - 1)).collect())
}

#[test]
fn proven_by_prologue_reads_nothing_between_the_first_call_and_the_pc() {
    // The word after the first call is no instruction.
    let source = "1: stp x29,x30,[sp,#-32]!; mov x29,sp; bl 1b; .word 0x02000000; bl 1b; pc: brk #0";
    let function = arm64(source).after_call();
    assert_eq!(function.with_symbol(), Ok((Register(29, 32), Memory(29, 8))));
    assert_eq!((layout(&function).origin, coverage(&function)), (Origin::FrameRecord, [vec![], vec![(1, 24)]]));
}

#[test]
fn proven_by_prologue_leaves_out_a_function_that_saves_its_frame_pointer_late() {
    let source = "1: addi sp,sp,-16; sd ra,8(sp); jal 1b; sd s0,0(sp); mv s0,a0; jal 1b; pc: ebreak";
    assert_eq!(layout(&riscv64(source).after_call()).rule.frame_pointers()[0], Memory(2, 0));
}

#[test]
fn proven_by_prologue_leaves_out_a_function_that_saves_its_frame_pointer_on_one_path() {
    let source = "1: addi sp,sp,-16; sd ra,8(sp); beqz a0,2f; sd s0,0(sp); jal 1b; ld s0,0(sp); j 3f;
                  2: jal 1b; pc: 3: ld ra,8(sp); addi sp,sp,16; ret";
    assert_eq!(layout(&riscv64(source).after_call()).rule.frame_pointers()[0], Register(8, 0));
}

#[test]
fn may_keep_record_needs_the_frame_pointer_to_point_at_the_record() {
    let keeps = |source| {
        let function = x86_64(source);
        may_keep_record(&function.code(), function.symbol())
    };
    assert!(keeps("1: push %rbp; mov %rsp,%rbp; call 1b"));
    assert!(keeps("1: lea 8(%rsp),%r10; and $-32,%rsp; push -8(%r10); push %rbp; mov %rsp,%rbp; call 1b"));
    assert!(!keeps("1: push %rbp; sub $16,%rsp; mov %rsp,%rbp; call 1b"));
}

#[test]
fn one_reading_covers_the_code_up_to_the_epilogue_but_not_the_next_function() {
    let source = "1: addi sp,sp,-16; sd ra,8(sp);
                  pc: beqz a0,2f; jal 1b; nop; ld ra,8(sp); addi sp,sp,16; ret;
                  2: jal 1b; end: addi a0,a0,1; ret";
    assert_eq!(coverage(&riscv64(source)), [vec![(8, 20), (32, 35)], vec![(9, 21), (33, 36)]]);
}

#[test]
fn proven_by_return_needs_no_path_from_the_entry() {
    let source = "1: addi sp,sp,-16; sd ra,8(sp); jal 1b; ebreak; pc: jal 1b; ld ra,8(sp); addi sp,sp,16; ret";
    riscv64(source).assert_frame(16, 8);
}

#[test]
fn with_registers_of_prefers_the_register_where_one_path_never_saved_it() {
    let source = "addi sp,sp,-16; beqz a0,pc; sd s0,0(sp); li s0,1; ld s0,0(sp); pc: addi sp,sp,16; ret";
    assert_eq!(layout(&riscv64(source)).rule.frame_pointers()[0], Register(8, 0));
}

#[test]
fn keeps_record_until_the_epilogue_restores_the_frame_pointer() {
    let record_at = |epilogue| layout(&x86_64(&format!("1: push %rbp; mov %rsp,%rbp; call 1b; {epilogue}"))).record;
    assert!(record_at("pc: pop %rbp; ret").is_some());
    assert!(record_at("pop %rbp; pc: ret").is_none());
}

#[test]
fn may_be_lazy_binding_finds_the_return_address_that_the_plt_has_moved() {
    let source = "1: pc: addiu $sp,$sp,-40; sw $15,36($sp); bal 1b; nop; lw $ra,36($sp); move $25,$2;
                  jr $25; addiu $sp,$sp,40";
    assert_eq!(mips(source).with_symbol(), Ok((Register(29, 0), Register(15, 0))));
    let source = "push %rbx; mov %rsp,%rbx; and $-64,%rsp; call 1f; pc: mov %rbx,%rsp; mov (%rsp),%rbx; add $24,%rsp;
                  jmp *%r11; end: 1: ret";
    x86_64(source).after_call().assert_found(Ok((Register(1, 32), Memory(1, 24))));
}

#[test]
fn has_left_its_frame_once_it_has_loaded_another_return_address() {
    let function = riscv64("ld ra,0(a0); pc: ld sp,8(a0); ret");
    assert_eq!([function.with_symbol(), function.stripped()], [Err(Stop::UnknownRegister), Err(Stop::UnknownLayout)]);
}

#[test]
fn moves_with_probe_loop_stops_a_walk_in_the_loop() {
    let source = "lea -0x8000(%rsp),%r11; 1: sub $0x1000,%rsp; pc: orq $0,(%rsp); cmp %r11,%rsp; jne 1b;
                  add $0x8000,%rsp; ret";
    x86_64(source).assert_found(Err(Stop::UnknownLayout));
}

#[test]
fn has_frame_of_body_at_a_landing_pad() {
    let source = "1: addi sp,sp,-32; sd ra,24(sp); jal 1b; ld ra,24(sp); addi sp,sp,32; ret; pc: mv a1,a0; jal 1b";
    riscv64(source).assert_frame(32, 24);
}

#[test]
fn enter_block_follows_the_pushes_behind_a_jump_table() {
    let source = "1: sub $12,%esp; jmp *(,%eax,4); sub $8,%esp; push %eax; pc: push %edx; call 1b; ud2";
    assert_eq!(i386(source).with_symbol(), Ok((Register(7, 28), Memory(7, 24))));
}

#[test]
fn is_between_indirect_jumps_in_an_interpreter() {
    let function = riscv64("addi sp,sp,-16; sd ra,8(sp); jr a5; pc: ld a5,0(a0); jr a5");
    assert_eq!(function.with_symbol(), function.frame(16, 8));
}

#[test]
fn is_frameless_whether_an_indirect_jump_is_a_switch_or_a_tail_call() {
    let function = riscv64("pc: ld a5,0(a0); jr a5; ret");
    assert_eq!(function.found(Some(Function { is_fragment: true, ..function.symbol() })), function.leaf(0));
}

#[test]
fn a_cold_part_is_left_through_its_function() {
    let cold = x86_64("pc: call *%rax; jmp 1f; end: push %rbx; 1: call *%rax; pop %rbx; ret");
    assert_eq!(cold.found(Some(Function { is_fragment: true, ..cold.symbol() })), cold.frame(16, 8));
}

#[test]
fn an_alloca_may_lie_behind_a_jump_table() {
    let source = "addiu $sp,$sp,-40; sw $ra,36($sp); sw $fp,32($sp); move $fp,$sp; jr $2; nop;
                  subu $sp,$sp,$4; jr $2; nop; pc: move $sp,$fp; lw $ra,36($sp); lw $fp,32($sp); jr $ra; addiu $sp,$sp,40";
    assert_eq!(mips(source).with_symbol(), Ok((Register(30, 40), Memory(30, 36))));
}

#[test]
fn a_borrowed_frame_pointer_is_no_frame_record() {
    let source = "2: push %rbp; mov %rsp,%rbp; call 2b; mov $200,%rbp; 1: pc: dec %rbp; jnz 1b; pop %rbp; ret";
    x86_64(source).assert_frame(16, 8);
}

#[test]
fn a_rule_from_sp_exists_only_for_a_frame_of_fixed_size() {
    let cfa = |body| {
        let function = x86_64(&format!("1: push %rbp; mov %rsp,%rbp; {body}; call 1b; pc: leave; ret")).after_call();
        [Some(function.symbol()), None].map(|symbol| Some(rule_from_sp(&function.code(), function.pc, symbol)?.cfa()))
    };
    assert_eq!(cfa("sub $32,%rsp"), [Some(Register(7, 48)); 2]);
    assert_eq!(cfa("test %eax,%eax; jz 2f; sub %rax,%rsp; 2:"), [None; 2]);
}
