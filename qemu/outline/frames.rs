//! Rewrites mips prologues and epilogues, so that those of all frame sizes repeat.
//!
//! The registers are saved at the top of a frame, so their offsets from there don't depend on its size. `$1` and `$2`
//! never hold an argument, nor `$1` a result.

use std::collections::HashMap;

use crate::insn::{Flow, Insn};
use crate::mips::{AT, ISA};
use crate::program::{Function, Line};

/// To save fewer registers takes no more room than the call would.
const LEAST_SAVES: usize = 3;

/// The opcode's `d` on MIPS64, and the amount, of `addiu $sp, $sp, N`.
fn sp_change(insn: &Insn) -> Option<(&str, i32)> {
    let (width, amount) = insn.text.split_once("addiu\t$sp, $sp, ")?;
    Some((width, amount.parse().ok()?))
}

/// The same load or store of a whole word at sp, if it is one, from the register `top`, which is sp + `size`.
fn from_top(line: &Line, opcodes: [&str; 2], size: i32, top: &str) -> Option<String> {
    let (start, offset) = line.insn()?.text.strip_suffix("($sp)")?.split_once(", ")?;
    let (opcode, register) = start.split_once('\t')?;
    let is_saved = matches!(register, "$ra" | "$fp" | "$gp") || (16..24).contains(&register[1..].parse::<u8>().ok()?);
    let offset = offset.parse::<i32>().ok().filter(|_| is_saved && opcodes.contains(&opcode))?;
    Some(format!("{start}, {}({top})", offset - size))
}

fn parsed(texts: Vec<String>) -> impl Iterator<Item = Line> {
    texts.into_iter().map(|text| Line::Insn(ISA.parse(&text).expect("these are common instructions")))
}

fn rewrite_prologue(lines: &mut Vec<Line>) -> Option<()> {
    let start = lines.iter().position(|line| line.insn().is_some())?;
    let (d, size) = sp_change(lines[start].insn()?).map(|(d, amount)| (d, -amount))?;
    let saves = Vec::from_iter(lines[start + 1..].iter().map_while(|line| from_top(line, ["sw", "sd"], size, "$2")));
    let saved_link = saves.first().filter(|first| first.contains("$ra") && saves.len() >= LEAST_SAVES)?;
    let mut new = vec![
        "move\t$1, $ra".into(),
        format!("addiu\t$2, $zero, {size}"),
        format!("{d}subu\t$sp, $sp, $2"),
        format!("{d}addu\t$2, $sp, $2"),
        saved_link.replace("$ra", "$1"),
    ];
    new.extend_from_slice(&saves[1..]);
    lines.splice(start..=start + saves.len(), parsed(new));
    Some(())
}

/// The index of the first line of the epilogue whose change of sp is at `end`, and its new form.
fn epilogue(lines: &[Line], end: usize) -> Option<(usize, Vec<String>)> {
    let (d, size) = sp_change(lines[end].insn()?).filter(|&(_, amount)| amount > 0)?;
    lines.get(end + 1)?.insn().filter(|next| next.flow == Flow::Leave && next.reads & AT == 0)?;
    let mut new = Vec::from_iter(lines[..end].iter().rev().map_while(|line| from_top(line, ["lw", "ld"], size, "$1")));
    let start = end.checked_sub(new.len()).filter(|_| new.len() > 1)?;
    new.push(format!("{d}addiu\t$1, $sp, {size}"));
    new.reverse();
    new.push("move\t$sp, $1".into());
    Some((start, new))
}

pub fn share(functions: &mut [Function]) {
    let mut copies = HashMap::<_, usize>::new();
    for Function { lines, .. } in functions.iter_mut() {
        rewrite_prologue(lines);
        for (_, new) in (0..lines.len()).filter_map(|end| epilogue(lines, end)) {
            *copies.entry(new).or_default() += 1;
        }
    }
    for Function { lines, .. } in functions {
        for end in (0..lines.len()).rev() {
            // The new form is an instruction longer, so a frequent epilogue is better off with a routine of its own.
            if let Some((start, new)) = epilogue(lines, end).filter(|(_, new)| copies.get(new) < Some(&new.len())) {
                lines.splice(start..=end, parsed(new));
            }
        }
    }
}
