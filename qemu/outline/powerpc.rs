//! 32-bit powerpc, as LLVM writes it. It has no delay slots, so of its registers only the link register matters.

use crate::insn::{Flow, Insn, Isa, LINK};

pub static ISA: Isa = Isa {
    describe,
    call: "bl",
    jump: "b",
    ret: "blr",
    transfer_size: 4,
    inside_routine: str::to_owned,
    has_delay_slots: false,
    atomic: [&["lwarx", "lharx", "lbarx"], &["stwcx.", "sthcx.", "stbcx."]],
    before_routines: "\t.text\n\t.p2align 2",
};

fn describe(opcode: &str, operands: &[&str]) -> Option<Insn> {
    let target = operands.last().map(|label| label.to_string());
    let insn = |flow, reads, writes| Insn { flow, reads, writes, ..Insn::default() };
    // The signs are hints for the branch predictor.
    Some(match opcode.trim_end_matches(['+', '-']) {
        "bl" => insn(Flow::Call(target), 0, LINK),
        "bctrl" => insn(Flow::Call(None), 0, LINK),
        "b" => Insn { passes: LINK, ..insn(Flow::Jump(target?), 0, 0) },
        "blr" | "bctr" => insn(Flow::Leave, LINK, 0),
        "mflr" => insn(Flow::Next, LINK, 0),
        "mtlr" => insn(Flow::Next, 0, LINK),
        "beq" | "bne" | "blt" | "ble" | "bgt" | "bge" | "bc" | "bdz" | "bdnz" => {
            Insn { passes: LINK, ..insn(Flow::Branch(target?), 0, 0) }
        }
        // A conditional return.
        branch if branch.starts_with('b') && branch.ends_with("lr") => {
            Insn { is_pinned: true, ..insn(Flow::Next, LINK, 0) }
        }
        other if other.starts_with('b') || other.ends_with("spr") => return None,
        _ => insn(Flow::Next, 0, 0),
    })
}
