//! Holds the rules that are read from code against the compiler's own tables, at every instruction of each libc.

use std::process::Command;
use std::sync::Arc;

use super::Binary;
use super::tests::{Compiler, compilers};
use crate::code;
use crate::descriptor::{Code, Effect, Flow};
use crate::elf::Image;
use crate::walk::{Next, Pc, Rule, Source};

#[derive(Default, Debug)]
struct Tally {
    agree: u32,
    unknown: u32,
    differ: Vec<u64>,
}

impl Tally {
    fn share(&self, count: usize) -> f64 {
        100.0 * count as f64 / (f64::from(self.agree + self.unknown) + self.differ.len() as f64)
    }
}

/// Each instruction's address, length and named target as binutils sees them, without padding and data.
fn instructions(triple: &str, path: &str) -> Vec<(u64, u64, Option<u64>)> {
    let output =
        Command::new(format!("{triple}-objdump")).args(["-d", "-j", ".text", "--insn-width=16", path]).output();
    let listing = output.unwrap_or_else(|_| panic!("install binutils-{triple}")).stdout;
    let parse = |line: &str| {
        let [address, bytes, text] = *line.splitn(3, '\t').collect::<Vec<_>>() else { return None };
        let is_padding = text.contains("nop") || text.starts_with(['.', '@']) || text.starts_with("xchg   %ax,%ax");
        let target = text
            .split_once(" <")
            .and_then(|(operands, _)| u64::from_str_radix(operands.rsplit([' ', '\t', ',']).next()?, 16).ok());
        let length = bytes.bytes().filter(u8::is_ascii_hexdigit).count() as u64 / 2;
        Some((u64::from_str_radix(address.trim().strip_suffix(':')?, 16).ok()?, length, target)).filter(|_| !is_padding)
    };
    String::from_utf8_lossy(&listing).lines().filter_map(parse).collect()
}

/// Whether an instruction near `address` saves or restores the link register, which then is in two positions at once.
fn link_moves_nearby(code: &Code<'_>, address: u64) -> bool {
    let link = code.target.arch.return_register();
    let moves = |effect: &Effect| match *effect {
        Effect::Load { to: register, .. } | Effect::Store { from: register, .. } => register == link,
        // powerpc's passes through a general register.
        Effect::Add { to, from, .. } => code.target.arch.saves_link_in_caller && (to == link || from == link),
        _ => false,
    };
    let nearby = (-256..256).filter_map(|count| code.decode(address.checked_add_signed(count * 2)?));
    nearby.into_iter().any(|insn| insn.effects().iter().any(moves))
}

/// Rules on different registers are compared by the return address's distance from the CFA.
fn agree(code: &Code<'_>, address: u64, ours: &Rule, theirs: &Rule) -> bool {
    let below_cfa = |rule: &Rule| match (rule.cfa(), rule.return_address()) {
        (Source::Register(base, top), Source::Memory(slot_base, slot)) if base == slot_base => Some(top - slot),
        _ => None,
    };
    let same_cfa = match (ours.cfa(), theirs.cfa()) {
        (Source::Register(a, _), Source::Register(b, _)) if a != b => true,
        // A back chain holds what the tables count from sp.
        (Source::Memory(..), Source::Register(..)) if code.target.arch.saves_link_in_caller => return true,
        (ours, theirs) => ours == theirs,
    };
    same_cfa
        && match (below_cfa(ours), below_cfa(theirs)) {
            (Some(ours), Some(theirs)) => ours == theirs,
            (None, None) if ours.return_address() == theirs.return_address() => true,
            (None, None) if !code.target.arch.saves_link_in_caller => false,
            _ => link_moves_nearby(code, address),
        }
}

/// The tallies with each function's extent given, and with nothing but the code. Every `step`th pc is tried.
fn compare(triple: &str, path: &str, step: usize) -> [Tally; 2] {
    let image =
        Image::open(path.as_ref()).unwrap_or_else(|error| panic!("{path}: {error}; install the libc of {triple}"));
    let binary = Binary::new(Arc::new(image), true).unwrap();
    let (arch, mut tallies, mut delay_slot) = (binary.target.arch, [Tally::default(), Tally::default()], None);
    let mut pcs = Vec::new();
    for (address, length, named) in instructions(triple, path) {
        let (code, function) = (binary.code(address).unwrap(), binary.function(address));
        let address =
            address | function.map_or_else(|| (arch.guess_mode)(&code, address), |it| it.start) & arch.mode_mask;
        let Some(insn) = code.decode(address) else { continue };
        // Where constants lie among the instructions, a stripped library does not tell binutils which is which.
        if arch.instruction_sets.iter().all(|set| set.literal_reach == 0) {
            assert_eq!(u64::from(insn.length), length, "{path}: the length at {address:#x}");
            if let (Flow::Jump(target) | Flow::Branch(target) | Flow::Call(Some(target)), Some(named)) =
                (insn.flow, named)
            {
                assert_eq!(target, named, "{path}: the target at {address:#x}");
            }
        }
        if delay_slot.replace(address + insn.span() - u64::from(insn.length)) != Some(address) {
            pcs.push((Pc::interrupted(address), function));
        }
        if matches!(insn.flow, Flow::Call(_)) {
            pcs.push((Pc::returning_to(address + insn.span()), function));
        }
    }
    for (pc, function) in pcs.into_iter().step_by(step) {
        let Some(Next::Rule(theirs, _)) = binary.second_pass(pc) else { continue };
        let code = binary.code(pc.address).unwrap();
        for (tally, function) in tallies.iter_mut().zip([function, None]) {
            match code::read(&code, pc, function) {
                Ok(layout) if agree(&code, pc.address, &layout.rule, &theirs) => tally.agree += 1,
                Ok(_) => tally.differ.push(pc.address),
                Err(_) => tally.unknown += 1,
            }
        }
    }
    tallies
}

fn check_each_libc(step: usize) {
    println!(
        "| libc | Addresses | With extents: agree | unknown | differ | Code alone: agree | unknown | differ |\n|---|{}",
        "--:|".repeat(7)
    );
    let mut tallies = Vec::new();
    for Compiler { triple, .. } in compilers().filter(|compiler| compiler.flags.is_empty()) {
        let found = Command::new(format!("{triple}-gcc")).arg("-print-file-name=libc.so.6").output();
        let path = String::from_utf8(found.unwrap_or_else(|_| panic!("install gcc-{triple}")).stdout).unwrap();
        let [with_extents, alone] = compare(triple, path.trim(), step);
        let cells = |tally: &Tally| {
            [tally.agree as usize, tally.unknown as usize, tally.differ.len()]
                .map(|count| format!("{:.2}%", tally.share(count)))
                .join(" | ")
        };
        let pcs = alone.agree as usize + alone.unknown as usize + alone.differ.len();
        println!("| {triple} | {pcs} | {} | {} |", cells(&with_extents), cells(&alone));
        tallies.push((triple, with_extents, alone));
    }
    for (triple, with_extents, alone) in tallies {
        assert!(with_extents.share(with_extents.agree as usize) >= 97.0, "{triple}: {with_extents:x?}");
        assert!(alone.share(alone.differ.len()) <= 0.5, "{triple}: {alone:x?}");
    }
}

#[test]
fn code_agrees_with_tables_at_a_sample_of_instructions() {
    check_each_libc(97);
}

#[test]
#[ignore = "takes minutes: `make agreement` runs it"]
fn code_agrees_with_tables_at_every_instruction() {
    check_each_libc(1);
}
