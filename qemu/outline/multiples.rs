//! Saves and restores a powerpc function's registers with `stmw` and `lmw`, which LLVM never uses.
//!
//! The ABI gives the registers from the lowest saved one up to r31 a slot each, in order, at the top of the frame. It
//! does no harm to save and restore one that the function leaves alone. So frames are made larger, until they are of
//! few kinds, and most prologues and epilogues repeat.

use crate::insn::Flow;
use crate::powerpc::ISA;
use crate::program::{Function, Line};

const REGISTERS: i32 = 32;
const FIRST_SAVED: i32 = 14;
const WORD: i32 = 4;
/// A frame that is made larger saves the registers from one of these on, and its size is a power of two.
const USUAL_FIRST_SAVED: [i32; 2] = [26, FIRST_SAVED];
const LARGEST_USUAL_FRAME: i32 = 2048;

/// A register that a line stores to its slot or loads from there, and the line's index.
type Move = (i32, usize);

#[derive(Clone, Copy)]
struct Frame {
    size: i32,
    first_saved: i32,
}

impl Frame {
    fn slot(self, register: i32) -> i32 {
        self.size - WORD * (REGISTERS - register)
    }

    /// The instructions that depend on its size, but for the saves and restores.
    fn upkeep(self) -> [String; 4] {
        let (size, link) = (self.size, self.size + WORD);
        [
            format!("stwu 1, -{size}(1)"),
            format!("stw 0, {link}(1)"),
            format!("lwz 0, {link}(1)"),
            format!("addi 1, 1, {size}"),
        ]
    }

    /// The usual frame whose saved registers lie above all else that this one holds.
    fn usual(self) -> Option<Self> {
        let first_saved = USUAL_FIRST_SAVED.into_iter().find(|&first| first <= self.first_saved)?;
        let size = ((self.size + WORD * (self.first_saved - first_saved)) as u32).next_power_of_two() as i32;
        (size <= LARGEST_USUAL_FRAME).then_some(Self { size, first_saved })
    }

    /// Whether an instruction may reach the caller's frame, or count from a copy of sp.
    fn may_be_left_by(self, text: &str) -> bool {
        let words = Vec::from_iter(text.split([' ', '\t', ',']).filter(|word| !word.is_empty()));
        let offset = match words[..] {
            // In branches, comparisons and their like, a 1 is a part of the condition register.
            [opcode, ..] if opcode.starts_with(['b', 'c']) || opcode == "mcrf" => "0",
            [_, "1", ..] => return true,
            ["addi", _, "1", offset] => offset,
            ["mr", _, "1"] | [_, _, "1", _] => return true,
            [.., address] => address.strip_suffix("(1)").unwrap_or("0"),
            [] => "0",
        };
        !offset.parse().is_ok_and(|offset: i32| offset < self.size)
    }
}

/// The moves with this opcode, for each straight run of instructions that has any.
fn moves(lines: &[Line], opcode: &str, frame: Frame) -> Vec<Vec<Move>> {
    let mut runs = vec![Vec::new()];
    for (index, line) in lines.iter().enumerate() {
        let Some(insn) = line.insn().filter(|insn| insn.flow == Flow::Next && !insn.is_pinned) else {
            runs.push(Vec::new());
            continue;
        };
        let Some(operands) = insn.text.strip_prefix(opcode) else { continue };
        let register = (FIRST_SAVED..REGISTERS).find(|&it| operands.trim() == format!("{it}, {}(1)", frame.slot(it)));
        runs.last_mut().into_iter().for_each(|run| run.extend(register.map(|register| (register, index))));
    }
    runs.retain(|run| !run.is_empty());
    runs
}

/// Gives the frame that the function now has.
fn enlarge(lines: &mut [Line], frame: Frame) -> Frame {
    let upkeep = frame.upkeep();
    let stays_inside = |text: &String| upkeep.contains(text) || !frame.may_be_left_by(text);
    let is_free = lines.iter().filter_map(Line::insn).all(|insn| stays_inside(&insn.text));
    let Some(usual) = frame.usual().filter(|_| is_free) else { return frame };
    for line in lines {
        if let Some(index) = line.insn().and_then(|insn| upkeep.iter().position(|text| *text == insn.text)) {
            *line = Line::Insn(ISA.known(&usual.upkeep()[index]));
        }
    }
    usual
}

pub fn combine(Function { lines, .. }: &mut Function) -> Option<()> {
    let opens_frame = |line: &Line| line.insn()?.text.strip_prefix("stwu 1, -")?.strip_suffix("(1)")?.parse().ok();
    let frame = Frame { size: lines.iter().find_map(opens_frame)?, first_saved: FIRST_SAVED };
    let (saves, restores) = (moves(lines, "stw ", frame), moves(lines, "lwz ", frame));
    let set_of = |run: &Vec<Move>| run.iter().fold(0_u32, |set, (register, _)| set | 1 << register);
    let [saves] = &saves[..] else { return None };
    let is_whole = |run: &Vec<Move>| set_of(run) == set_of(saves) && run.len() == set_of(run).count_ones() as usize;
    if !is_whole(saves) || !restores.iter().all(is_whole) {
        return None;
    }
    let frame = enlarge(lines, Frame { first_saved: set_of(saves).trailing_zeros() as i32, ..frame });
    // No register has changed before the first save, and none is needed between its restore and the last one.
    let operands = format!("{}, {}(1)", frame.first_saved, frame.slot(frame.first_saved));
    let mut dropped = Vec::new();
    for (opcode, run, kept) in restores.iter().map(|run| ("lmw", run, run.len() - 1)).chain([("stmw", saves, 0)]) {
        lines[run[kept].1] = Line::Insn(ISA.known(&format!("{opcode} {operands}")));
        dropped.extend(run.iter().map(|&(_, index)| index).filter(|&index| index != run[kept].1));
    }
    dropped.sort_unstable();
    dropped.into_iter().rev().for_each(|index| _ = lines.remove(index));
    Some(())
}
