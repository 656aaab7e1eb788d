//! Rows that are taken from code further on.

use super::*;
use crate::code::row_ahead;
use crate::walk::Row;

/// The addresses from `pc` on that get the row of `end`, which alone is filled.
fn taken(mut function: Assembled) -> Option<Vec<(u64, u64)>> {
    let filled = std::mem::replace(&mut function.function.end, function.bytes.len() as u64);
    let code = function.code();
    let row = Row::new(first_pass(&code, Pc::interrupted(filled), Some(function.symbol())).unwrap());
    let (runs, found) = row_ahead(&code, function.pc.address, &|address| (address <= filled).then_some((filled, row)))?;
    assert_eq!(found, row);
    Some(runs.into_iter().map(|run| (run.start, run.end)).collect())
}

fn in_body(code: &str) -> Option<Vec<(u64, u64)>> {
    let epilogue = "jal 9b; ld ra,24(sp); ld s0,16(sp); addi sp,sp,32; ret";
    taken(riscv64(&format!("9: addi sp,sp,-32; sd ra,24(sp); sd s0,16(sp); {code}; {epilogue}")))
}

#[test]
fn a_row_is_taken_across_spills_jumps_and_branches() {
    assert_eq!(in_body("pc: sd a0,0(sp); ld a1,0(a0); end:"), Some(vec![(12, 20)]));
    assert_eq!(in_body("pc: j 1f; ebreak; 1: nop; end:"), Some(vec![(12, 16), (20, 24)]));
    assert_eq!(in_body("pc: beqz a0,end; jal 9b; end:"), Some(vec![(12, 16)]));
}

#[test]
fn no_row_is_taken_across_a_call_or_a_step_of_the_prologue() {
    assert_eq!(in_body("pc: jal 9b; end:"), None);
    assert_eq!(in_body("pc: li s0,1; end:"), None);
    let prologue = |steps| taken(riscv64(&format!("9: {steps}; end: jal 9b; ld ra,24(sp); addi sp,sp,32; ret")));
    assert_eq!(prologue("pc: addi sp,sp,-32; sd ra,24(sp)"), None);
    assert_eq!(prologue("addi sp,sp,-32; pc: sd ra,24(sp)"), None);
    assert_eq!(prologue("addi sp,sp,-32; mv a5,ra; pc: sd a5,24(sp)"), None);
    let in_delay_slot =
        "9: addiu $sp,-32; pc: b end; sw $31,28($sp); end: jal 9b; nop; lw $31,28($sp); jr $31; addiu $sp,32";
    assert_eq!(taken(mips(in_delay_slot)), None);
}
