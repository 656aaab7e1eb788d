//! mips's delay slots. They are emptied first, so that instructions run in the order in which they are listed.

use std::collections::HashMap;

use crate::insn::{Flow, Insn, MEMORY, Registers};
use crate::program::{Function, Line, Mentions, Program};

const NOP: &str = "nop";

fn is_transfer(line: &Line) -> bool {
    line.insn().is_some_and(|insn| insn.flow != Flow::Next)
}

/// Puts the instruction of each delay slot before its jump.
pub fn empty_slots(function: &mut Function) -> Result<(), String> {
    let mut lines = std::mem::take(&mut function.lines).into_iter();
    while let Some(line) = lines.next() {
        if let Some(jump) = line.insn().filter(|_| is_transfer(&line)) {
            match lines.next() {
                Some(Line::Insn(slot)) if slot.text == NOP => {}
                Some(Line::Insn(slot)) if slot.commutes_with(jump) => function.lines.push(Line::Insn(slot)),
                _ => return Err(format!("can't empty the delay slot of: {}", jump.text)),
            }
        }
        function.lines.push(line);
    }
    Ok(())
}

/// The last instruction at the end of `lines` that can as well run after the rest of them and after `jump`.
fn filler_before(lines: &[Line], jump: &Insn) -> Option<usize> {
    let mut passed = vec![jump];
    for (index, line) in lines.iter().enumerate().rev() {
        let insn = line.insn().filter(|insn| insn.is_movable())?;
        if passed.iter().all(|later| insn.commutes_with(later)) {
            return Some(index);
        }
        passed.push(insn);
    }
    None
}

/// Fills each slot from before its jump, or else with a `nop`.
fn fill_from_before(lines: Vec<Line>) -> Vec<Line> {
    let (mut filled, mut end_of_last_slot) = (Vec::new(), 0);
    for line in lines {
        let Some(jump) = line.insn().filter(|_| is_transfer(&line)) else {
            filled.push(line);
            continue;
        };
        let slot = filler_before(&filled[end_of_last_slot..], jump).map(|at| filled.remove(end_of_last_slot + at));
        filled.extend([line, slot.unwrap_or_else(|| Line::Other(NOP.into()))]);
        end_of_last_slot = filled.len();
    }
    filled
}

/// The jump at `index`, if its slot holds a `nop`.
fn unfilled(lines: &[Line], index: usize) -> Option<&Insn> {
    lines.get(index)?.insn().filter(|_| matches!(lines.get(index + 1), Some(Line::Other(text)) if text == NOP))
}

/// Drops a `nop` if the instruction after it can be the slot too, because it does no harm where the jump goes.
fn drop_nops(lines: &mut Vec<Line>, live: &HashMap<String, Registers>, may_have_labels: bool) {
    for index in (0..lines.len()).rev() {
        let Some(jump @ Insn { flow: Flow::Branch(label) | Flow::Jump(label), .. }) = unfilled(lines, index) else {
            continue;
        };
        let next = lines[index + 2..].iter().find(|line| !(may_have_labels && matches!(line, Line::Label(_))));
        let Some(next) = next.and_then(Line::insn).filter(|next| next.is_movable() && next.is_harmless) else {
            continue;
        };
        // Before a jump out of the function, the frame that a load is meant for may be gone.
        let needed = live.get(label).copied().or((next.reads & MEMORY == 0).then_some(jump.passes));
        if needed.is_some_and(|needed| next.writes & needed == 0) {
            lines.remove(index + 1);
        }
    }
}

/// Moves the first instruction of a block that only one branch leads to into the slot of that branch. As a "branch
/// likely", it runs its slot only if it is taken.
fn fill_from_targets(function: &mut Function, mentions: &Mentions) {
    let labels: HashMap<_, _> = function.labels().into_iter().map(|(name, index)| (name.to_owned(), index)).collect();
    let lines = &mut function.lines;
    for index in 0..lines.len() {
        let Some(Insn { flow: Flow::Branch(label), .. }) = unfilled(lines, index) else { continue };
        let Some(&target) = labels.get(label).filter(|_| mentions[label] == 1) else { continue };
        let is_apart = lines[target - 2].insn().is_some_and(|last| matches!(last.flow, Flow::Jump(_) | Flow::Leave));
        if is_apart && lines[target + 1].insn().is_some_and(Insn::is_movable) {
            lines[index + 1] = std::mem::replace(&mut lines[target + 1], Line::Other(String::new()));
            if let Line::Insn(branch) = &mut lines[index] {
                branch.text = branch.text.replacen('\t', "l\t", 1);
            }
        }
    }
    lines.retain(|line| !matches!(line, Line::Other(text) if text.is_empty()));
}

pub fn fill_slots(program: &mut Program) {
    let mentions = program.mentions();
    for function in &mut program.functions {
        let live = function.liveness();
        let live = function.labels().into_iter().map(|(name, index)| (name.into(), live[index])).collect();
        function.lines = fill_from_before(std::mem::take(&mut function.lines));
        drop_nops(&mut function.lines, &live, false);
        fill_from_targets(function, &mentions);
        drop_nops(&mut function.lines, &live, true);
    }
}
