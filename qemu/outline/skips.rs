//! Joins a branch with the few instructions that it skips, so that a repeated run can hold them.
//!
//! Most powerpc processors have no conditional move, and so every choice between two values is such a skip.

use std::collections::HashMap;

use crate::insn::{Flow, Insn, LINK};
use crate::program::{Line, Program};
use crate::unused;

const MOST_SKIPPED: usize = 2;

/// The instruction that stands for the first of `lines`, and how many those are.
fn joined(lines: &[Line], mentions: &HashMap<&str, usize>) -> Option<(Insn, usize)> {
    let branch @ Insn { flow: Flow::Branch(label), is_pinned: false, .. } = lines[0].insn()? else { return None };
    let is_plain = |insn: &&Insn| insn.is_movable() && (insn.reads | insn.writes) & LINK == 0;
    let skipped = Vec::from_iter(lines[1..].iter().take(MOST_SKIPPED).map_while(|line| line.insn().filter(is_plain)));
    // A label's definition is one of its mentions.
    if !matches!(lines.get(1 + skipped.len())?, Line::Label(name) if name == label && mentions[&name[..]] == 2) {
        return None;
    }
    let size = skipped.iter().fold(branch.size, |size, insn| size + insn.size);
    let text = skipped.iter().fold(branch.text.replace(label, &format!(".+{size}")), |all, it| all + "; " + &it.text);
    Some((Insn { text, size, ..Insn::default() }, skipped.len() + 2))
}

pub fn join(program: &mut Program) {
    let (text, mut mentions) = (program.to_string(), HashMap::new());
    unused::words(&text).for_each(|word| *mentions.entry(word).or_default() += 1);
    for lines in program.functions.iter_mut().map(|function| &mut function.lines) {
        for index in (0..lines.len()).rev() {
            if let Some((insn, count)) = joined(&lines[index..], &mentions) {
                lines.splice(index..index + count, [Line::Insn(insn)]);
            }
        }
    }
}
