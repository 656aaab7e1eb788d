//! An assembly file as the compiler's functions, and the text around them.

use std::collections::HashMap;
use std::fmt;

use crate::insn::{ALL, Flow, Insn, Isa, Registers};
use crate::unused;

pub struct Program {
    pub isa: &'static Isa,
    pub functions: Vec<Function>,
}

/// How often a program names each label, besides where it defines it.
pub type Mentions = HashMap<String, usize>;

pub struct Function {
    /// Data, directives and hand-written code, which stay as they are.
    pub before: String,
    pub lines: Vec<Line>,
}

#[derive(Clone)]
pub enum Line {
    Label(String),
    /// A directive or a comment. Nothing is moved across it.
    Other(String),
    Insn(Insn),
}

impl Line {
    pub fn label(&self) -> Option<&str> {
        if let Self::Label(name) = self { Some(name) } else { None }
    }

    pub fn insn(&self) -> Option<&Insn> {
        if let Self::Insn(insn) = self { Some(insn) } else { None }
    }
}

impl Program {
    /// A function runs from its `.type` to the label that LLVM puts at its end, which hand-written code lacks.
    pub fn parse(assembly: &str, isa: &'static Isa) -> Result<Self, String> {
        let (mut functions, mut pending, mut start) = (Vec::new(), Vec::new(), 0);
        let (unused, mut is_used) = (unused::labels(assembly), true);
        for mut line in assembly.lines() {
            if let Some(section) = line.strip_prefix("\t.section\t.text.") {
                is_used =
                    !unused::words(section).take(1).any(|name| unused.contains(name.trim_start_matches("unlikely.")));
                // mips pairs each %hi with a %lo of the same section, and the two may end up in different functions.
                line = if is_used { "\t.text" } else { line };
            } else if line.starts_with("\t.type") && line.ends_with(",@function") {
                start = pending.len();
            } else if is_used && (line.starts_with("$func_end") || line.starts_with(".Lfunc_end")) {
                let lines = parse_lines(&pending.split_off(start), isa)?;
                functions.push(Function { before: std::mem::take(&mut pending).join("\n"), lines });
                start = 0;
            }
            pending.push(line);
        }
        functions.push(Function { before: pending.join("\n") + "\n" + isa.before_routines, lines: Vec::new() });
        Ok(Self { isa, functions })
    }

    pub fn mentions(&self) -> Mentions {
        let mut mentions = Mentions::new();
        for line in self.to_string().lines() {
            let is_use = !line.ends_with(':');
            unused::words(line).for_each(|word| *mentions.entry(word.into()).or_default() += usize::from(is_use));
        }
        mentions
    }

    /// Turns each function that equals an earlier one into a jump to that one. LLVM keeps both if their types differ.
    pub fn fold_twins(&mut self) {
        let mut known = HashMap::new();
        for function in &mut self.functions {
            let labels = function.labels();
            let Some(name) = function.name() else { continue };
            let is_code = |line: &Line| line.insn().is_some();
            let (Some(first), Some(last)) =
                (function.lines.iter().position(is_code), function.lines.iter().rposition(is_code))
            else {
                continue;
            };
            let describe = |line: &Line| match line {
                Line::Insn(Insn { text, flow: Flow::Jump(label) | Flow::Branch(label), .. })
                    if labels.contains_key(&label[..]) =>
                {
                    Some(text.replace(label, &labels[&label[..]].to_string()))
                }
                Line::Insn(Insn { text, .. }) | Line::Other(text) => Some(text.clone()),
                Line::Label(_) => None,
            };
            // One with a jump table has no twin, since the table's name is among its operands.
            let code = Vec::from_iter(function.lines[first..=last].iter().map(describe));
            let twin = known.entry((first, code)).or_insert_with(|| name.to_owned());
            if twin != name && last > first + 1 {
                let jump = self.isa.known(&format!("{} {twin}", self.isa.jump));
                function.lines.splice(first..=last, [Line::Insn(jump)]);
            }
        }
    }

    /// Narrows what each direct call passes to the registers that its callee may read.
    pub fn narrow_calls(&mut self) {
        let arguments = |function: &Function| Some((function.name()?.to_owned(), function.liveness()[0]));
        let arguments: HashMap<_, _> = self.functions.iter().filter_map(arguments).collect();
        for line in self.functions.iter_mut().flat_map(|function| &mut function.lines) {
            if let Line::Insn(Insn { flow: Flow::Call(Some(callee)) | Flow::Jump(callee), passes, .. }) = line {
                *passes &= arguments.get(callee).unwrap_or(&ALL);
            }
        }
    }
}

fn parse_lines(lines: &[&str], isa: &Isa) -> Result<Vec<Line>, String> {
    let (mut is_atomic, mut is_hand_written) = (false, false);
    let parse = |line: &&str| {
        let text = line.trim();
        let opcode = text.split_whitespace().next().unwrap_or_default();
        is_hand_written = text == "#APP" || is_hand_written && text != "#NO_APP";
        if let Some(label) = text.strip_suffix(':') {
            return Ok(Line::Label(label.into()));
        }
        if text.is_empty() || text.starts_with(['.', '#']) {
            return Ok(Line::Other(text.into()));
        }
        is_atomic |= isa.atomic[0].contains(&opcode);
        let mut insn = isa.parse(text)?;
        insn.is_pinned |= is_atomic || is_hand_written;
        is_atomic &= !isa.atomic[1].contains(&opcode);
        match is_hand_written && insn.flow != Flow::Next {
            true => Err(format!("a jump in inline assembly: {text}")),
            false => Ok(Line::Insn(insn)),
        }
    };
    lines.iter().map(parse).collect()
}

impl Function {
    /// For each line, the registers whose values may still be read when it is reached.
    pub fn liveness(&self) -> Vec<Registers> {
        let (labels, mut live) = (self.labels(), vec![0; self.lines.len() + 1]);
        loop {
            let mut has_changed = false;
            for (index, line) in self.lines.iter().enumerate().rev() {
                let next = live[index + 1];
                let now = line.insn().map_or(next, |insn| {
                    let at = |label: &str| labels.get(label).map_or(insn.passes, |&target| live[target]);
                    let after = match &insn.flow {
                        Flow::Next => next,
                        Flow::Call(_) => next & !insn.clobbers | insn.passes,
                        Flow::Jump(label) => at(label),
                        Flow::Branch(label) => at(label) | next,
                        Flow::Leave => insn.passes,
                    };
                    after & !insn.writes | insn.reads
                });
                has_changed |= std::mem::replace(&mut live[index], now) != now;
            }
            if !has_changed {
                return live;
            }
        }
    }

    fn name(&self) -> Option<&str> {
        self.lines.iter().find_map(Line::label)
    }

    pub fn labels(&self) -> HashMap<&str, usize> {
        self.lines.iter().enumerate().filter_map(|(index, line)| Some((line.label()?, index))).collect()
    }
}

impl fmt::Display for Program {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        for function in &self.functions {
            writeln!(out, "{}", function.before)?;
            for line in &function.lines {
                match line {
                    Line::Label(name) => writeln!(out, "{name}:")?,
                    Line::Other(text) | Line::Insn(Insn { text, .. }) => writeln!(out, "\t{text}")?,
                }
            }
        }
        Ok(())
    }
}
