//! Addresses a powerpc program's constants from r13, which takes one instruction where an absolute address takes two.
//!
//! The ABI keeps r13 for that, but LLVM and musl leave it unused. `main` sets it, and threads inherit it. The linker
//! refuses a program whose constants outgrow the 64 KiB that it reaches.

use std::collections::HashSet;

use crate::powerpc::ISA;
use crate::program::{Line, Program};
use crate::unused;

const CONSTANT_SECTIONS: [&str; 2] = [".rodata.", ".data.rel.ro."];
const SET_BASE: &str = "lis 13, _SDA_BASE_@ha; la 13, _SDA_BASE_@l(13)";

/// Moves the constants in `text` to the small data area, and adds their labels to `labels`.
fn move_constants(text: &str, labels: &mut HashSet<String>) -> String {
    let mut is_constant = false;
    let moved = text.lines().map(|line| {
        if let Some(section) = line.strip_prefix("\t.section\t") {
            let name = CONSTANT_SECTIONS.iter().find_map(|prefix| section.strip_prefix(prefix)?.split(',').next());
            is_constant = name.is_some();
            return name.map_or(line.into(), |name| format!("\t.section\t.sdata.{name},\"aw\",@progbits"));
        }
        is_constant &= !matches!(line, "\t.text" | "\t.data" | "\t.bss");
        labels.extend(line.strip_suffix(':').filter(|_| is_constant).map(str::to_owned));
        line.into()
    });
    Vec::from_iter(moved).join("\n")
}

/// The label whose upper half an instruction loads.
fn upper_half(text: &str) -> Option<&str> {
    Some(text.strip_prefix("lis ")?.strip_suffix("@ha")?.split_once(", ")?.1)
}

/// The register in which an instruction completes an address, and its label.
fn lower_half(text: &str) -> Option<(&str, &str)> {
    text.strip_prefix("la ")?.split_once("@l(")?.0.split_once(", ")
}

/// An upper half serves only lower halves of its own label. So it can go if a function uses that in no other way.
fn shorten(lines: &mut Vec<Line>, labels: &HashSet<String>) {
    let texts = lines.iter().filter_map(|line| Some(&line.insn()?.text));
    let others = texts.filter(|text| upper_half(text).is_none() && lower_half(text).is_none());
    let mentioned: HashSet<_> = others.flat_map(|text| unused::words(text)).map(str::to_owned).collect();
    let is_free = |label: &str| labels.contains(label) && !mentioned.contains(label);
    lines.retain(|line| !line.insn().and_then(|insn| upper_half(&insn.text)).is_some_and(is_free));
    for line in lines {
        if let Some((register, label)) = line.insn().and_then(|insn| lower_half(&insn.text)).filter(|it| is_free(it.1))
        {
            *line = Line::Insn(ISA.known(&format!("la {register}, {label}@sdarel(13)")));
        }
    }
}

pub fn use_base_register(program: &mut Program) {
    let mut labels = HashSet::new();
    for function in &mut program.functions {
        function.before = move_constants(&function.before, &mut labels);
    }
    for function in &mut program.functions {
        shorten(&mut function.lines, &labels);
        if let Some(entry) = function.labels().get("main").copied() {
            function.lines.insert(entry + 1, Line::Other(SET_BASE.into()));
        }
    }
}
