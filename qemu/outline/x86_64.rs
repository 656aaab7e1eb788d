//! x86-64 in AT&T syntax, as LLVM writes it.
//!
//! A call pushes its return address, so a routine finds the stack a word further from sp. An instruction that has sp
//! as the base of an address is adjusted for that. Any other use of sp counts as a write of the link register, which
//! keeps it out of the routines that are called.

use crate::insn::{Flow, Insn, Isa, LINK};
use crate::program::{Function, Line};

pub static ISA: Isa = Isa {
    describe,
    call: "callq",
    jump: "jmp",
    ret: "retq",
    transfer_size: FAR_TRANSFER,
    inside_routine,
    has_delay_slots: false,
    atomic: [&[], &[]],
    before_routines: "\t.text",
};

const FAR_TRANSFER: usize = 5;
const NEAR_JUMP: usize = 2;
const RETURN_ADDRESS: i32 = 8;
const FROM_SP: &str = "(%rsp";

/// An instruction's text before the displacement from sp, that displacement, and the text after it.
fn split_at_displacement(text: &str) -> Option<(&str, i32, &str)> {
    let (before, after) = text.split_at(text.find(FROM_SP)?);
    let (before, number) = before.split_at(before.rfind([' ', '\t', '*'])? + 1);
    Some((before, if number.is_empty() { 0 } else { number.parse().ok()? }, after))
}

fn inside_routine(text: &str) -> String {
    if let Some(target) = text.strip_prefix("movq\t%rsp, %") {
        return format!("leaq\t{RETURN_ADDRESS}(%rsp), %{target}");
    }
    let moved = |(before, displacement, after)| format!("{before}{}{after}", displacement + RETURN_ADDRESS);
    split_at_displacement(text).map_or(text.into(), moved)
}

/// The bytes of a displacement or an immediate.
fn size_of_number(text: &str) -> usize {
    if text.is_empty() { 0 } else { text.parse::<i8>().map_or(4, |_| 1) }
}

/// About as many bytes as the assembler will make of it.
fn size(opcode: &str, operands: &[&str]) -> usize {
    let is_extended = operands.iter().any(|operand| ["%r8", "%r9", "%r1"].iter().any(|name| operand.contains(name)));
    let size_of_operand = |operand: &&str| match (operand.strip_prefix('$'), operand.split_once('(')) {
        (Some(_), _) if opcode == "movabsq" => 7,
        (Some(_), _) if matches!(opcode, "movl" | "movq") => 4,
        (Some(immediate), _) => size_of_number(immediate),
        // An address is cut at its commas, so one with an index doesn't end here.
        (_, Some((displacement, base))) => {
            size_of_number(displacement) + usize::from(matches!(base, "%rsp)" | "%r12)") || !base.ends_with(')'))
        }
        _ => 0,
    };
    let has_long_opcode = ["movz", "movs", "movup", "movap", "cmov", "set"].iter().any(|it| opcode.starts_with(it));
    let without_operands = match opcode {
        "pushq" | "popq" | "retq" => 1 + usize::from(is_extended),
        _ => 2 + usize::from(is_extended || opcode.ends_with('q')) + usize::from(has_long_opcode),
    };
    without_operands + operands.iter().map(size_of_operand).sum::<usize>()
}

fn describe(opcode: &str, operands: &[&str]) -> Option<Insn> {
    let text = format!(" {}", operands.join(", "));
    // A call would overwrite the red zone, and a prefix on a line of its own could be parted from its instruction.
    let may_be_below_sp = text.contains(FROM_SP)
        && split_at_displacement(&text)
            .is_none_or(|(_, displacement, base)| displacement < 0 && base.starts_with("(%rsp)") && opcode != "leaq");
    if may_be_below_sp || operands.is_empty() && matches!(opcode, "lock" | "rep" | "data16" | "rex64") {
        return None;
    }
    let target = operands.first().filter(|target| !target.starts_with('*')).map(|target| target.to_string());
    let is_copy_of_sp = opcode == "movq" && matches!(operands, ["%rsp", target] if target.starts_with("%r"));
    let uses_sp = matches!(opcode, "pushq" | "popq" | "pushfq" | "popfq" | "leave")
        || !is_copy_of_sp && ["%rsp", "%esp", "%sp"].iter().any(|sp| text.replace(FROM_SP, "").contains(sp));
    let (flow, size) = match (opcode, target) {
        ("retq" | "ud2", _) | ("jmpq", None) => (Flow::Leave, size(opcode, operands)),
        ("callq", None) => (Flow::Call(None), size(opcode, operands)),
        ("callq", target) => (Flow::Call(target), FAR_TRANSFER),
        ("jmp", Some(label)) if label.starts_with(".L") => (Flow::Jump(label), NEAR_JUMP),
        ("jmp", Some(function)) => (Flow::Jump(function), FAR_TRANSFER),
        (_, target) if opcode.starts_with('j') => (Flow::Branch(target?), NEAR_JUMP),
        _ if ["call", "ret", "loop"].iter().any(|transfer| opcode.starts_with(transfer)) => return None,
        _ => (Flow::Next, size(opcode, operands)),
    };
    Some(Insn { flow, size, writes: if uses_sp { LINK } else { 0 }, ..Insn::default() })
}

/// LLVM loads a small constant by a push and a pop. Together they leave sp as it was, so a routine may hold them.
pub fn join_constant_loads(function: &mut Function) {
    function.lines.dedup_by(|second, first| {
        let (Line::Insn(push), Line::Insn(pop)) = (first, second) else { return false };
        let is_pair = push.writes == LINK && push.text.starts_with("pushq\t$") && pop.text.starts_with("popq\t%");
        if is_pair {
            *push =
                Insn { text: format!("{}; {}", push.text, pop.text), size: push.size + pop.size, ..Insn::default() };
        }
        is_pair
    });
}
