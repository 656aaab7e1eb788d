//! The order of the methods, on real compilers' output for every target.

use std::collections::BTreeSet;
use std::process::Command;
use std::sync::Arc;

use super::Binary;
use crate::descriptor::Flow;
use crate::elf::Image;
use crate::walk::{Next, Pc};
use crate::{Origin, Target};

/// One line of tests/compilers.txt.
pub(super) struct Compiler {
    pub target: &'static str,
    pub triple: &'static str,
    pub flags: Vec<&'static str>,
}

pub(super) fn compilers() -> impl Iterator<Item = Compiler> {
    let lines = include_str!("../../tests/compilers.txt").lines().filter(|line| !line.starts_with('#'));
    lines.map(str::split_whitespace).map(|mut words| Compiler {
        target: words.next().unwrap(),
        triple: words.next().unwrap(),
        flags: words.collect(),
    })
}

/// tests/programs/frame_records.c, with frame pointers and with tables.
fn build(compiler: &Compiler) -> Binary {
    let folder = tempfile::tempdir().unwrap();
    let (source, output) =
        (concat!(env!("CARGO_MANIFEST_DIR"), "/tests/programs/frame_records.c"), folder.path().join("a"));
    let mut command = Command::new(format!("{}-gcc", compiler.triple));
    command.args([
        "-O2",
        "-fno-omit-frame-pointer",
        "-fasynchronous-unwind-tables",
        "-nostdlib",
        "-Wl,-elong_function",
    ]);
    // The program is never run, and arm's tables name routines of the unwinder.
    command.arg("-Wl,--unresolved-symbols=ignore-all");
    let status = command.args(&compiler.flags).args([source, "-o"]).arg(&output).status();
    assert!(status.is_ok_and(|status| status.success()), "{command:?} failed; install gcc-{}", compiler.triple);
    Binary::new(Arc::new(Image::parse(std::fs::read(output).unwrap()).unwrap()), true).unwrap()
}

/// Each call in the functions that make calls, and its return address.
fn calls(binary: &Binary) -> Vec<(Pc, Pc)> {
    let mut calls = Vec::new();
    for symbol in
        binary.image.symbols().filter(|symbol| symbol.name.starts_with(b"with_") || symbol.name == b"long_function")
    {
        let (code, mut address) = (binary.code(symbol.start).unwrap(), symbol.start | u64::from(symbol.mode));
        // i386 calls a thunk for its pc, which may be before the record is built.
        let is_own = |target| binary.image.symbol_at(target).is_some_and(|callee| !callee.name.starts_with(b"__"));
        while let Some(insn) = code.decode(address).filter(|_| address < symbol.start + symbol.size) {
            if matches!(insn.flow, Flow::Call(target) if target.is_none_or(is_own)) {
                calls.push((Pc::interrupted(address), Pc::returning_to(address + insn.span())));
            }
            address += insn.span();
        }
    }
    calls
}

#[test]
fn every_target_has_a_compiler() {
    let listed: BTreeSet<_> = compilers().map(|compiler| compiler.target).collect();
    assert_eq!(listed, Target::all().map(Target::name).collect());
}

#[test]
fn code_with_frame_records_is_walked_without_parsing_a_table() {
    for compiler in compilers() {
        let binary = build(&compiler);
        let (name, tables, calls) = (binary.target.name(), binary.tables.as_ref().unwrap(), calls(&binary));
        assert_eq!(name, compiler.target);
        assert!(calls.len() > 64, "{name}: only {} calls", calls.len());
        for pc in calls.iter().flat_map(|&(call, return_address)| [call, return_address]) {
            let next = binary.row(pc).next;
            assert!(
                matches!(next, Next::Rule(_, Origin::FrameRecord)),
                "{name} {:?}: {next:?} at {pc:x?}",
                compiler.flags
            );
        }
        assert!(!tables.were_asked(), "{name}");
        assert!(binary.second_pass(calls[0].1).is_some() && tables.were_asked(), "{name} has no tables to avoid");
    }
}
