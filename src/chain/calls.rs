//! Which functions can run under a frame record, by the calls in the code.

use std::collections::VecDeque;
use std::rc::Rc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::Repair;
use crate::Function;
use crate::binary::Binary;
use crate::code::{self, Transfer};
use crate::descriptor::{Code, Flow, Insn};
use crate::symbols::ObjectId;

/// Past this many answers for particular address spaces, they are worked out afresh.
const REMEMBERED: usize = 1 << 12;
/// The most functions without a record that are read under one function with a record.
const HIDDEN_FUNCTIONS: usize = 32;
const LISTED_INSTRUCTIONS: usize = 1 << 15;

/// A function's start, as an address in its file.
pub(super) type Entry = (ObjectId, u64);

/// What one function's code says.
pub(super) struct Callees {
    pub keeps_record: bool,
    pub is_leaf: bool,
    pub transfers: Vec<Transfer>,
}

/// What can run while a function's record is the innermost.
#[derive(Default)]
pub(super) struct Reach {
    /// The functions and stubs that return straight into it.
    pub direct: FxHashSet<Entry>,
    /// Those that it reaches through functions which keep no record, and which a chain therefore hides.
    pub detours: FxHashSet<Entry>,
    /// The files whose ifuncs it calls.
    pub ifunc_files: FxHashSet<ObjectId>,
}

#[derive(Default)]
pub(super) struct Calls {
    callees: FxHashMap<Entry, Option<Rc<Callees>>>,
    /// By the version of an address space's files.
    mapped_files: FxHashMap<u64, MappedFiles>,
    /// These two depend on which files are mapped but not on where, so all runs of a program share them.
    bindings: FxHashMap<(MappedFiles, Entry), Option<Binding>>,
    reaches: FxHashMap<(MappedFiles, Entry), Rc<Reach>>,
}

/// Sorted.
type MappedFiles = Rc<[ObjectId]>;

fn mapped_files(repair: &mut Repair<'_>) -> MappedFiles {
    let (known, space) = (&mut repair.findings.calls.mapped_files, repair.lookup.space.mappings);
    if known.len() > REMEMBERED {
        known.clear();
    }
    let list = || {
        let mut objects: Vec<_> = space.files().map(|mapping| mapping.object).collect();
        objects.sort_unstable();
        objects.dedup();
        objects.into()
    };
    known.entry(space.files_version()).or_insert_with(list).clone()
}

/// The file that a call leads to, and the function unless an ifunc chooses it.
type Binding = (ObjectId, Option<u64>);

/// Follows a call through the PLT, if exactly one mapped file defines the name.
fn bind(repair: &mut Repair<'_>, (object, address): Entry) -> Option<Binding> {
    let binary = repair.lookup.binary(object)?;
    let Some(slot) = binary.image.got_slot(&binary.code(address)?, address) else {
        return Some((object, Some(address)));
    };
    let mapped = mapped_files(repair);
    *repair.findings.calls.bindings.entry((mapped.clone(), (object, address))).or_insert_with(|| {
        let Some(name) = binary.image.import_at(slot) else { return Some((object, None)) };
        let images = mapped.iter().filter_map(|&object| Some((object, repair.lookup.objects.image(object)?)));
        let mut definers = images.filter(|(_, image)| image.defines(name));
        let (object, image) = definers.next().filter(|_| definers.next().is_none())?;
        Some((object, image.export(name)))
    })
}

/// The function that a call of this address enters.
pub(super) fn resolve(repair: &mut Repair<'_>, target: Entry) -> Option<Entry> {
    let (object, address) = bind(repair, target)?;
    Some((object, address?))
}

pub(super) fn without_mode(repair: &Repair<'_>, (object, address): Entry) -> Entry {
    (object, address & !repair.lookup.space.mode_mask)
}

/// The instructions in a straight reading of the function, which also finds those behind a jump table.
pub(super) fn listing(code: &Code<'_>, function: Function) -> impl Iterator<Item = (u64, Insn)> {
    let mut address = function.start;
    let next = move || {
        let (here, insn) = (address, code.decode(address).filter(|_| address < function.end)?);
        address = address.checked_add(insn.span())?;
        Some((here, insn))
    };
    std::iter::from_fn(next).take(LISTED_INSTRUCTIONS)
}

fn listed_calls(code: &Code<'_>, function: Function) -> impl Iterator<Item = Transfer> {
    listing(code, function).filter_map(|(_, insn)| match insn.flow {
        Flow::Call(target) => Some(target.map_or(Transfer::UnknownCall, Transfer::Call)),
        _ => None,
    })
}

/// Counts the calls in a function's cold parts as its own, since they run under its frame.
fn add_cold_parts(binary: &Binary, code: &Code<'_>, transfers: &mut Vec<Transfer>) {
    let mut parts = Vec::new();
    for transfer in transfers.iter_mut() {
        let Transfer::ColdPart(target) = *transfer else { continue };
        match binary.function(binary.target.arch.code_address(target)) {
            Some(part) if parts.contains(&part) => {}
            Some(part) => parts.push(part),
            None => *transfer = Transfer::UnknownCall,
        }
    }
    transfers.extend(parts.into_iter().flat_map(|part| listed_calls(code, part)));
}

pub(super) fn callees_of(repair: &mut Repair<'_>, entry: Entry) -> Option<Rc<Callees>> {
    let binary = repair.lookup.binary(entry.0)?;
    let read = || {
        let (code, known) = (binary.code(entry.1)?, binary.function(binary.target.arch.code_address(entry.1)));
        let mut transfers = Vec::new();
        let summary = code::summarize(&code, known.unwrap_or(Function::entered_at(entry.1)), |it| transfers.push(it));
        if let Some(function) = known.filter(|_| transfers.contains(&Transfer::UnknownCall)) {
            transfers.extend(listed_calls(&code, function));
        }
        add_cold_parts(&binary, &code, &mut transfers);
        let is_leaf = !transfers.iter().any(|it| matches!(it, Transfer::Call(_) | Transfer::ReturnsTo(_)));
        transfers.retain(|it| !matches!(it, Transfer::ReturnsTo(_)));
        let keeps_record = summary.record.is_some_and(|record| record.kernel_follows);
        Some(Rc::new(Callees { keeps_record, is_leaf, transfers }))
    };
    repair.findings.calls.callees.entry(entry).or_insert_with(read).clone()
}

pub(super) fn reach_of(repair: &mut Repair<'_>, owner: Entry) -> Rc<Reach> {
    let key = (mapped_files(repair), owner);
    let calls = &mut repair.findings.calls;
    if let Some(reach) = calls.reaches.get(&key) {
        return reach.clone();
    }
    if calls.reaches.len() > REMEMBERED {
        calls.reaches.clear();
        calls.bindings.clear();
    }
    let reach = Rc::new(search(repair, owner));
    repair.findings.calls.reaches.insert(key, reach.clone());
    reach
}

/// Goes breadth first, so that the bound leaves out the longest detours.
fn search(repair: &mut Repair<'_>, owner: Entry) -> Reach {
    let (mut reach, mut hidden) = (Reach::default(), 0);
    let Some(own) = callees_of(repair, owner) else { return reach };
    let calls = own.transfers.iter().filter_map(|transfer| match *transfer {
        Transfer::Call(target) => Some(((owner.0, target), false)),
        _ => None,
    });
    let mut queue: VecDeque<_> = calls.collect();
    while let Some((target, is_detour)) = queue.pop_front() {
        let found = if is_detour { &mut reach.detours } else { &mut reach.direct };
        if !found.insert(without_mode(repair, target)) {
            continue;
        }
        match bind(repair, target) {
            Some((object, Some(address))) if (object, address) != target => {
                queue.push_front(((object, address), is_detour));
                continue;
            }
            Some((_, Some(_))) => {}
            binding => {
                reach.ifunc_files.extend(binding.map(|(object, _)| object));
                continue;
            }
        }
        let Some(callees) = callees_of(repair, target) else { continue };
        let hides = !callees.keeps_record && !callees.is_leaf;
        hidden += usize::from(hides);
        queue.extend(callees.transfers.iter().filter_map(|transfer| match *transfer {
            Transfer::Call(next) if hides && hidden <= HIDDEN_FUNCTIONS => Some(((target.0, next), true)),
            Transfer::TailCall(next) => Some(((target.0, next), is_detour)),
            _ => None,
        }));
    }
    // Which function an ifunc chose is unknown, so a detour to it could not be told from the direct call.
    if hidden > 0 {
        reach.ifunc_files.clear();
    }
    reach
}
