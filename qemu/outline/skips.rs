//! Joins a branch with the few instructions that it skips, so that a repeated run can hold them.
//!
//! Most powerpc processors have no conditional move, and so every choice between two values is such a skip.

use crate::insn::{Flow, Insn, LINK};
use crate::program::{Function, Line, Mentions};

const MOST_SKIPPED: usize = 2;

/// The instruction that stands for the first of `lines`, and how many those are.
fn joined(lines: &[Line], mentions: &Mentions) -> Option<(Insn, usize)> {
    let branch @ Insn { flow: Flow::Branch(label), is_pinned: false, .. } = lines[0].insn()? else { return None };
    let is_plain = |insn: &&Insn| insn.is_movable() && (insn.reads | insn.writes) & LINK == 0;
    let skipped = Vec::from_iter(lines[1..].iter().take(MOST_SKIPPED).map_while(|line| line.insn().filter(is_plain)));
    if !matches!(lines.get(1 + skipped.len())?, Line::Label(name) if name == label && mentions[name] == 1) {
        return None;
    }
    let size = skipped.iter().fold(branch.size, |size, insn| size + insn.size);
    let text = skipped.iter().fold(branch.text.replace(label, &format!(".+{size}")), |all, it| all + "; " + &it.text);
    Some((Insn { text, size, ..Insn::default() }, skipped.len() + 2))
}

pub fn join(Function { lines, .. }: &mut Function, mentions: &Mentions) {
    for index in (0..lines.len()).rev() {
        if let Some((insn, count)) = joined(&lines[index..], mentions) {
            lines.splice(index..index + count, [Line::Insn(insn)]);
        }
    }
}
