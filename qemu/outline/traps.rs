//! Turns a powerpc comparison and its branch to a `trap` into one conditional trap. Every check of bounds is one.

use std::collections::HashSet;

use crate::insn::{Flow, Insn};
use crate::powerpc::ISA;
use crate::program::{Function, Line, Mentions};
use crate::unused;

const TRAP: &str = "trap";

/// Whether the first field of the condition register is set anew before anything can read it.
fn is_condition_spent(later: &[Line]) -> bool {
    let sets_it = |insn: &Insn| match Vec::from_iter(unused::words(&insn.text))[..] {
        [opcode, _, _] if opcode.starts_with("cmp") => true,
        [opcode, ..] => opcode.ends_with('.') || opcode == "blr" || matches!(insn.flow, Flow::Call(_)),
        [] => false,
    };
    let may_read_it = |insn: &Insn| ["b", "cr", "mfcr", "mcrf"].iter().any(|start| insn.text.starts_with(start));
    later.iter().filter_map(Line::insn).find(|insn| sets_it(insn) || may_read_it(insn)).is_some_and(sets_it)
}

/// The trap that stands for a comparison and a branch, which both use the first field.
fn conditional_trap(lines: &[Line], traps: &HashSet<String>) -> Option<Insn> {
    let [Line::Insn(compare), Line::Insn(branch), later @ ..] = lines else { return None };
    let (opcode, operands) = compare.text.split_once([' ', '\t'])?;
    let (mnemonic, label) = branch.text.split_once([' ', '\t'])?;
    let condition = mnemonic.strip_prefix('b')?.trim_end_matches(['+', '-']);
    let is_ordering = ["lt", "le", "gt", "ge"].contains(&condition);
    let (unsigned, immediate) = match opcode {
        "cmpw" => ("", ""),
        "cmpwi" => ("", "i"),
        "cmplw" => ("l", ""),
        // A trap's immediate is signed.
        "cmplwi" if operands.rsplit(' ').next()?.parse::<i16>().is_ok() => ("l", "i"),
        _ => return None,
    };
    let is_check = (is_ordering || ["eq", "ne"].contains(&condition))
        && operands.matches(',').count() == 1
        && traps.contains(label.strip_prefix("0, ")?)
        && !compare.is_pinned
        && is_condition_spent(later);
    let unsigned = if is_ordering { unsigned } else { "" };
    is_check.then(|| ISA.known(&format!("tw{unsigned}{condition}{immediate} {operands}")))
}

pub fn fold(Function { lines, .. }: &mut Function, mentions: &Mentions) {
    let is_trap = |line: &Line| line.insn().is_some_and(|insn| insn.text == TRAP);
    let labels = lines.windows(2).filter(|pair| is_trap(&pair[1])).filter_map(|pair| pair[0].label());
    let traps: HashSet<_> = labels.map(str::to_owned).collect();
    let mut dropped = Vec::new();
    // From the front, so that the next check's comparison is still there to show that a condition is spent.
    let mut index = 0;
    while index < lines.len() {
        if let Some(trap) = conditional_trap(&lines[index..], &traps) {
            dropped.extend(lines[index + 1].insn().map(|branch| branch.flow.clone()));
            lines.splice(index..index + 2, [Line::Insn(trap)]);
        }
        index += 1;
    }
    let is_unused =
        |label: &str| mentions[label] == dropped.iter().filter(|it| **it == Flow::Branch(label.into())).count();
    for index in (2..lines.len()).rev() {
        let ends_path = lines[index - 2].insn().is_some_and(|insn| matches!(insn.flow, Flow::Jump(_) | Flow::Leave));
        if ends_path && lines.get(index).is_some_and(is_trap) && lines[index - 1].label().is_some_and(is_unused) {
            lines.remove(index);
        }
    }
}
