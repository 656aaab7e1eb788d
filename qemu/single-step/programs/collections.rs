//! Generics, closures, trait objects, formatting and the allocator, as rustc compiles them.
#![no_main]

use std::collections::BTreeMap;
use std::fmt::Write;
use std::hint::black_box;

#[inline(never)]
fn count(words: &[&'static str]) -> BTreeMap<&'static str, usize> {
    let mut counts = BTreeMap::new();
    words.iter().for_each(|word| *counts.entry(*word).or_default() += 1);
    counts
}

#[inline(never)]
fn describe(counts: &BTreeMap<&str, usize>, weigh: &dyn Fn(usize) -> f64) -> String {
    let mut text = String::new();
    for (word, count) in counts {
        let _ = write!(text, "{word:>5}: {:.1}", weigh(*count));
    }
    text
}

#[unsafe(no_mangle)]
extern "C" fn main() -> i32 {
    let mut words: Vec<_> = black_box("fig ash fig").split(' ').collect();
    words.sort();
    black_box(describe(&count(&words), black_box(&|count| count as f64 / 3.0)));
    0
}
