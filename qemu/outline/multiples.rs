//! Saves and restores a powerpc function's registers with `stmw` and `lmw`, which LLVM never uses.
//!
//! The ABI gives the registers from the lowest saved one up to r31 a slot each, in order, at the top of the frame. It
//! does no harm to save and restore one of those that the function leaves alone.

use crate::insn::Flow;
use crate::powerpc::ISA;
use crate::program::{Function, Line};

const REGISTERS: i32 = 32;
const FIRST_SAVED: i32 = 14;
const WORD: i32 = 4;

/// A register that a line stores to its slot or loads from there, and the line's index.
type Move = (i32, usize);

fn slot(register: i32, frame_size: i32) -> String {
    format!("{register}, {}(1)", frame_size - WORD * (REGISTERS - register))
}

/// The moves with this opcode, for each straight run of instructions that has any.
fn moves(lines: &[Line], opcode: &str, frame_size: i32) -> Vec<Vec<Move>> {
    let mut runs = vec![Vec::new()];
    for (index, line) in lines.iter().enumerate() {
        let Some(insn) = line.insn().filter(|insn| insn.flow == Flow::Next && !insn.is_pinned) else {
            runs.push(Vec::new());
            continue;
        };
        let Some(operands) = insn.text.strip_prefix(opcode) else { continue };
        let register = (FIRST_SAVED..REGISTERS).find(|&register| operands.trim() == slot(register, frame_size));
        runs.last_mut().into_iter().for_each(|run| run.extend(register.map(|register| (register, index))));
    }
    runs.retain(|run| !run.is_empty());
    runs
}

fn rewrite(lines: &mut Vec<Line>) -> Option<()> {
    let opens_frame = |line: &Line| line.insn()?.text.strip_prefix("stwu 1, -")?.strip_suffix("(1)")?.parse().ok();
    let frame_size = lines.iter().find_map(opens_frame)?;
    let (saves, restores) = (moves(lines, "stw ", frame_size), moves(lines, "lwz ", frame_size));
    let set_of = |run: &Vec<Move>| run.iter().fold(0_u32, |set, (register, _)| set | 1 << register);
    let [saves] = &saves[..] else { return None };
    let is_whole = |run: &Vec<Move>| set_of(run) == set_of(saves) && run.len() == set_of(run).count_ones() as usize;
    if !is_whole(saves) || !restores.iter().all(is_whole) {
        return None;
    }
    // No register has changed before the first save, and none is needed between its restore and the last one.
    let operands = slot(set_of(saves).trailing_zeros() as i32, frame_size);
    let mut dropped = Vec::new();
    let runs = restores.iter().map(|run| ("lmw", run, run.len() - 1)).chain([("stmw", saves, 0)]);
    for (opcode, run, kept) in runs.filter(|_| saves.len() > 1) {
        lines[run[kept].1] = Line::Insn(ISA.parse(&format!("{opcode} {operands}")).ok()?);
        dropped.extend(run.iter().map(|&(_, index)| index).filter(|&index| index != run[kept].1));
    }
    dropped.sort_unstable();
    dropped.into_iter().rev().for_each(|index| _ = lines.remove(index));
    Some(())
}

pub fn combine(functions: &mut [Function]) {
    functions.iter_mut().for_each(|function| _ = rewrite(&mut function.lines));
}
