//! Finds repeated runs of instructions, and makes a routine of each one that saves space.
//!
//! A run that ends in a jump or a return is reached by a jump. Any other is called, so it is taken only where the link
//! register holds nothing of use. No routine has a frame.

use std::collections::{BinaryHeap, HashMap};

use crate::insn::{ALL, Flow, Insn, Isa, LINK, Registers};
use crate::program::{Function, Line, Program};

/// A routine's name is this, and its index among the functions.
const PREFIX: &str = "outlined.";
const LONGEST_RUN: usize = 64;

/// The lines of all functions, end to end.
struct Text<'a> {
    isa: &'static Isa,
    return_size: usize,
    /// `None` for what can't be part of a run.
    insns: Vec<Option<&'a Insn>>,
    /// Equal instructions have equal numbers.
    numbers: Vec<usize>,
    live: Vec<Registers>,
    /// Whether the line is a jump, a branch or a call.
    is_transfer: Vec<bool>,
    is_taken: Vec<bool>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Repeat {
    /// The bytes that it saves, times its size: a short run that is taken first spoils many long ones.
    worth: usize,
    length: usize,
    starts: Vec<usize>,
}

fn is_tail(last: &Insn) -> bool {
    matches!(last.flow, Flow::Jump(_) | Flow::Leave)
}

fn is_plain(insn: &Insn) -> bool {
    insn.flow == Flow::Next && (insn.reads | insn.writes) & LINK == 0
}

impl<'a> Text<'a> {
    fn of(program: &'a Program) -> Self {
        // Each function ends in a gap, as its liveness does.
        let lines = program.functions.iter().flat_map(|function| function.lines.iter().map(Line::insn).chain([None]));
        let may_move = |insn: &&Insn| !insn.is_pinned && !matches!(insn.flow, Flow::Branch(_));
        let insns: Vec<_> = lines.clone().map(|insn| insn.filter(may_move)).collect();
        let mut known = HashMap::new();
        let number = |(index, insn): (usize, &Option<&'a Insn>)| {
            insn.map_or(index, |insn| *known.entry(&insn.text).or_insert(index))
        };
        Self {
            isa: program.isa,
            return_size: program.isa.known(program.isa.ret).size,
            numbers: insns.iter().enumerate().map(number).collect(),
            live: program.functions.iter().flat_map(Function::liveness).collect(),
            is_transfer: lines.map(|insn| insn.is_some_and(|insn| insn.flow != Flow::Next)).collect(),
            is_taken: vec![false; insns.len()],
            insns,
        }
    }

    fn run(&self, start: usize, length: usize) -> impl DoubleEndedIterator<Item = &'a Insn> + Clone {
        self.insns[start..start + length].iter().flatten().copied()
    }

    /// Whether the run can be a routine that returns. A call at its end becomes a tail call.
    fn is_callable(&self, start: usize, length: usize) -> bool {
        self.run(start, length).rev().enumerate().all(|(from_end, insn)| match insn.flow {
            Flow::Call(Some(_)) => from_end == 0,
            _ => is_plain(insn),
        })
    }

    fn can_fill_slot(&self, index: usize) -> bool {
        !self.is_taken[index] && self.insns[index].is_some_and(is_plain)
    }

    /// Those of `starts` that are free and worth it, with what they save together.
    fn assess(&self, length: usize, starts: &[usize]) -> Option<Repeat> {
        let last = self.insns[starts[0] + length - 1]?;
        if !is_tail(last) && !self.is_callable(starts[0], length) {
            return None;
        }
        let size: usize = self.run(starts[0], length).map(|insn| insn.size).sum();
        let (mut chosen, mut saving, mut free_from) = (Vec::new(), 0_usize, 0);
        for &start in starts {
            let end = start + length;
            let keeps_link = !is_tail(last) && self.live[start] & LINK != 0;
            if start < free_from || keeps_link || self.is_taken[start..end].contains(&true) {
                continue;
            }
            let mut cost = 1;
            if self.isa.has_delay_slots {
                // The new call needs something for its slot, and a jump after the run loses what it had for its own.
                cost += usize::from(!self.can_fill_slot(start - 1));
                cost += usize::from(last.flow == Flow::Next && (self.is_transfer[end] || self.is_taken[end]));
            }
            let cost = cost * self.isa.transfer_size;
            if size > cost {
                chosen.push(start);
                (saving, free_from) = (saving + size - cost, end);
            }
        }
        let saving = saving.saturating_sub(size + if last.flow == Flow::Next { self.return_size } else { 0 });
        (saving > 0).then_some(Repeat { worth: saving * size, length, starts: chosen })
    }

    /// Splits the places at which equal runs start by one more instruction, again and again.
    fn repeats(&self) -> BinaryHeap<Repeat> {
        let mut found = BinaryHeap::new();
        let mut pending = vec![(1, Vec::from_iter(0..self.insns.len()))];
        while let Some((length, mut starts)) = pending.pop() {
            let last = |&start: &usize| self.numbers[start + length - 1];
            starts.sort_by_key(last);
            for equal in starts.chunk_by(|a, b| last(a) == last(b)).filter(|equal| equal.len() > 1) {
                found.extend(self.assess(length, equal));
                if length < LONGEST_RUN && !self.insns[equal[0] + length - 1].is_some_and(is_tail) {
                    pending.push((length + 1, equal.to_vec()));
                }
            }
        }
        found
    }

    fn routine(&self, name: &str, start: usize, length: usize) -> Function {
        let mut body: Vec<_> = self.run(start, length).cloned().collect();
        if !body.last().is_some_and(is_tail) {
            body.iter_mut().for_each(|insn| insn.text = (self.isa.inside_routine)(&insn.text));
        }
        match body.last().map(|last| last.flow.clone()) {
            Some(Flow::Call(Some(callee))) => body[length - 1] = self.transfer(self.isa.jump, &callee),
            Some(Flow::Next) => body.push(self.transfer(self.isa.ret, "")),
            _ => {}
        }
        // What was known of one place doesn't hold for all.
        body.iter_mut().for_each(|insn| insn.passes = ALL);
        let lines = [Line::Label(name.into())].into_iter().chain(body.into_iter().map(Line::Insn));
        Function { before: String::new(), lines: lines.collect() }
    }

    fn transfer(&self, opcode: &str, target: &str) -> Insn {
        self.isa.known(format!("{opcode} {target}").trim_end())
    }
}

/// Takes the repeat that is worth most, then the best of what is left, and so on.
pub fn outline(program: &mut Program) {
    let mut text = Text::of(program);
    let (mut repeats, mut routines, mut calls) = (text.repeats(), Vec::new(), HashMap::new());
    while let Some(stale) = repeats.pop() {
        let Some(repeat) = text.assess(stale.length, &stale.starts) else { continue };
        if repeat.worth < stale.worth {
            repeats.push(repeat);
            continue;
        }
        let Repeat { length, starts, .. } = repeat;
        let name = format!("{PREFIX}{}", program.functions.len() + routines.len());
        let is_jumped_to = text.run(starts[0], length).next_back().is_some_and(is_tail);
        let call = text.transfer(if is_jumped_to { text.isa.jump } else { text.isa.call }, &name);
        routines.push(text.routine(&name, starts[0], length));
        for start in starts {
            text.is_taken[start..start + length].fill(true);
            let written = text.run(start, length).fold(0, |set, insn| set | insn.writes | insn.clobbers);
            calls.insert(start, Insn { passes: text.live[start], clobbers: written, ..call.clone() });
        }
    }
    let (is_taken, mut index) = (text.is_taken, 0);
    for function in &mut program.functions {
        for line in std::mem::take(&mut function.lines) {
            function.lines.extend(if is_taken[index] { calls.remove(&index).map(Line::Insn) } else { Some(line) });
            index += 1;
        }
        index += 1;
    }
    program.functions.extend(routines);
}

/// Puts a routine right behind one that ends in a jump to it, and drops the jump. `first` is the first routine's index.
pub fn fall_through(program: &mut Program, first: usize) {
    let functions = &mut program.functions;
    for index in first..functions.len() {
        while let Some(Line::Insn(Insn { flow: Flow::Jump(name), .. })) = functions[index].lines.last()
            && let Some(next) = name.strip_prefix(PREFIX).and_then(|number| number.parse::<usize>().ok())
            && next != index
            && !functions[next].lines.is_empty()
        {
            let lines = std::mem::take(&mut functions[next].lines);
            functions[index].lines.pop();
            functions[index].lines.extend(lines);
        }
    }
}
