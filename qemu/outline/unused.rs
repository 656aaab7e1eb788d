//! Finds the functions that `--gc-sections` would drop. It can't once all others share a section.

use std::collections::{HashMap, HashSet};

/// Names, labels and numbers.
pub fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|letter: char| !letter.is_alphanumeric() && !"$._".contains(letter)).filter(|word| !word.is_empty())
}

/// The labels of the sections that `main` doesn't lead to.
pub fn labels(assembly: &str) -> HashSet<&str> {
    let sections = Vec::from_iter(assembly.split("\n\t.section\t").map(|section| section.trim_start_matches('"')));
    let mut unreached = HashMap::new();
    for (index, section) in sections.iter().enumerate() {
        unreached.extend(section.lines().filter_map(|line| Some((line.strip_suffix(':')?, index))));
    }
    let is_root = |section: &str| {
        section.starts_with(".text.main,") || ![".text.", ".rodata.", ".data."].iter().any(|it| section.starts_with(it))
    };
    let mut pending = Vec::from_iter((0..sections.len()).filter(|&index| is_root(sections[index])));
    let mut seen = HashSet::new();
    while let Some(index) = pending.pop() {
        // LLVM declares an object before it opens its section.
        let uses = sections[index].lines().filter(|line| !line.starts_with("\t.type"));
        if seen.insert(index) {
            // `$` begins a label on mips, and an immediate on x86.
            let names = uses.flat_map(words).flat_map(|word| [word, word.trim_start_matches('$')]);
            pending.extend(names.filter_map(|name| unreached.remove(name)));
        }
    }
    unreached.into_keys().collect()
}
