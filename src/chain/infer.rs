//! Names a lost caller from the direct call to it. Nothing is guessed from other samples.

use rustc_hash::FxHashMap;

use super::Repair;
use super::calls::{Calls, Entry, callees_of, listing, reach_of, resolve, without_mode};
use super::kernel::KernelEntry;
use crate::code::Transfer;
use crate::descriptor::{Effect, Flow};
use crate::location::{LocationId, StackFrame};
use crate::walk::{Next, Pc};
use crate::{Function, Origin};

/// Past this many answers for particular address spaces, they are worked out afresh.
const REMEMBERED: usize = 1 << 16;

/// What lies between a frame and the next return address.
#[derive(Clone, Copy)]
struct Lost {
    /// There are, or may be, frames besides the owner.
    more: bool,
    /// The function whose record held the return address.
    owner: Option<StackFrame>,
    /// The return address cannot have come from a record.
    stale: bool,
}

const UNNAMED: Lost = Lost { more: true, owner: None, stale: false };

/// What repairs have learned so far.
#[derive(Default)]
pub(crate) struct Findings {
    pub(super) kernel_entries: Vec<Option<KernelEntry>>,
    pub(super) calls: Calls,
    starts: FxHashMap<LocationId, Option<Entry>>,
    lost: FxHashMap<(u64, LocationId, LocationId), Lost>,
    links: FxHashMap<(u64, LocationId, LocationId), bool>,
}

fn start_of(repair: &mut Repair<'_>, frame: StackFrame) -> Option<Entry> {
    *repair.findings.starts.entry(frame.location).or_insert_with(|| {
        let (object, offset) = repair.lookup.locations.get(frame.location).lookup()?;
        match repair.lookup.in_binary(frame.location) {
            Some((binary, pc)) => Some((object, binary.function_start(pc)?)),
            None => Some((object, repair.lookup.objects.symbol_start(object, offset)?)),
        }
    })
}

/// The function that the direct call before a return address enters.
pub(super) fn called_by(repair: &mut Repair<'_>, caller: StackFrame) -> Option<Entry> {
    let (binary, pc) = repair.lookup.in_binary(caller.location)?;
    let (_, target) = binary.code(pc.address)?.call_before(pc.address)?;
    resolve(repair, (repair.lookup.locations.get(caller.location).object?, target?))
}

/// Whether the link register of a function that has saved it still leads to the caller.
/// After a call it points into the function itself, or into the one that jumped here to finish its work.
pub(super) fn link_is_fresh(repair: &mut Repair<'_>, sampled: StackFrame, link: StackFrame, has_record: bool) -> bool {
    let key = (repair.lookup.space.mappings.files_version(), sampled.location, link.location);
    repair.findings.links.get(&key).copied().unwrap_or_else(|| {
        let (start, other) = (start_of(repair, sampled), start_of(repair, link));
        let is_called = start.is_some() && called_by(repair, link).map(|called| without_mode(repair, called)) == start;
        let is_own_save = has_record || start.and_then(|start| callees_of(repair, start)).is_some_and(|it| !it.is_leaf);
        let is_fresh = (is_called && start != other)
            || (is_own_save && lie_apart(repair, sampled, link) && link_may_be_scratch(repair, sampled) != Some(true));
        if repair.findings.links.len() > REMEMBERED {
            repair.findings.links.clear();
        }
        repair.findings.links.insert(key, is_fresh);
        is_fresh
    })
}

/// Once the link register is saved, a function may keep any value in it, and that can look like a return address.
/// riscv's far calls do so for one instruction, and functions that are short of registers anywhere.
fn link_may_be_scratch(repair: &mut Repair<'_>, sampled: StackFrame) -> Option<bool> {
    let (binary, pc) = repair.lookup.in_binary(sampled.location)?;
    let (arch, code) = (binary.target.arch, binary.code(pc.address)?);
    let link = arch.link?;
    let function = match binary.function(pc.address) {
        Some(function) => function,
        None => Function { end: pc.address, ..Function::new(binary.function_start(pc)?, 0) },
    };
    let is_in_frame = |base| base == arch.sp || arch.frame_pointers.contains(&base);
    let restores =
        |effect: &Effect| matches!(*effect, Effect::Load { to, base, .. } if to == link && is_in_frame(base));
    let mut writes = listing(&code, function).filter(|(_, insn)| {
        insn.flow == Flow::Next && insn.written() >> link & 1 != 0 && !insn.effects().iter().any(restores)
    });
    Some(writes.any(|(address, insn)| {
        let next = address.wrapping_add(insn.span());
        next == pc.address || !code.decode(next).is_some_and(|insn| matches!(insn.flow, Flow::Call(_)))
    }))
}

/// Whether two frames are in different files, or in different functions by more than a guess at their starts.
fn lie_apart(repair: &mut Repair<'_>, first: StackFrame, second: StackFrame) -> bool {
    let [first, second] = [first, second].map(|frame| {
        let (object, offset) = repair.lookup.locations.get(frame.location).lookup()?;
        let Some((binary, pc)) = repair.lookup.in_binary(frame.location) else {
            return Some((object, repair.lookup.objects.symbol_start(object, offset)));
        };
        let function = binary.function(binary.target.arch.lookup_address(pc));
        Some((object, function.filter(|function| !function.is_fragment).map(|function| function.start)))
    });
    first.zip(second).is_some_and(|(first, second)| {
        first.0 != second.0 || first.1.zip(second.1).is_some_and(|(first, second)| first != second)
    })
}

/// Appends what is known of the frames between `callee` and the function that `caller` returns into.
/// `callee` may be [`StackFrame::MISSING`].
/// False if the call leads to no function that keeps a record: then `caller` is a stale word, and no frame.
pub(super) fn owner_of(repair: &mut Repair<'_>, callee: StackFrame, caller: StackFrame) -> bool {
    let key = (repair.lookup.space.mappings.files_version(), callee.location, caller.location);
    let lost = repair.findings.lost.get(&key).copied().unwrap_or_else(|| {
        let lost = infer(repair, callee, caller).unwrap_or(UNNAMED);
        if repair.findings.lost.len() > REMEMBERED {
            repair.findings.lost.clear();
        }
        repair.findings.lost.insert(key, lost);
        lost
    });
    if lost.more && !lost.stale {
        repair.mark_missing();
    }
    if let Some(owner) = lost.owner {
        _ = repair.report(owner);
    }
    !lost.stale
}

fn infer(repair: &mut Repair<'_>, callee: StackFrame, caller: StackFrame) -> Option<Lost> {
    let called = called_by(repair, caller)?;
    let (wanted, callees) = (start_of(repair, callee), callees_of(repair, called)?);
    // A kernel that unwinds by tables has lost nothing.
    if repair.lookup.space.kernel && wanted == Some(without_mode(repair, called)) {
        return Some(Lost { more: false, ..UNNAMED });
    }
    // The function that was called may have handed its frame on by a tail call.
    let tail_calls = callees.transfers.iter().filter_map(|transfer| match *transfer {
        Transfer::TailCall(target) => Some((called.0, target)),
        _ => None,
    });
    let mut candidates: Vec<_> = tail_calls.filter_map(|target| resolve(repair, target)).collect();
    let hands_on = !candidates.is_empty() || callees.transfers.contains(&Transfer::UnknownTailCall);
    candidates.push(called);
    candidates.sort_unstable();
    candidates.dedup();
    // A signal trampoline looks like a leaf, but nothing called it.
    let wanted = wanted.filter(|_| !matches!(repair.row(callee).next, Next::Signal(_)));
    let route = |candidate| Some((candidate, route(repair, candidate, wanted?)?));
    let routes: Vec<_> = candidates.into_iter().filter_map(route).collect();
    let (owner, more) = match routes[..] {
        [(only, Route::Direct)] => (only, false),
        _ if !callees.keeps_record => return Some(Lost { stale: !hands_on, ..UNNAMED }),
        _ => (called, true),
    };
    Some(Lost { more, owner: Some(frame_of(repair, owner)?), stale: false })
}

/// How a function that keeps a record can have come to run another.
#[derive(Clone, Copy)]
enum Route {
    Direct,
    /// Perhaps through a pointer, or through functions that keep no record.
    Uncertain,
}

fn route(repair: &mut Repair<'_>, owner: Entry, callee: Entry) -> Option<Route> {
    let own = callees_of(repair, owner).filter(|owner| owner.keeps_record)?;
    let reach = reach_of(repair, owner);
    let is_chosen = reach.ifunc_files.contains(&callee.0) && callees_of(repair, callee).is_some_and(|it| it.is_leaf);
    if reach.detours.contains(&callee) {
        Some(Route::Uncertain)
    } else if reach.direct.contains(&callee) || is_chosen {
        Some(Route::Direct)
    } else {
        own.transfers.contains(&Transfer::UnknownCall).then_some(Route::Uncertain)
    }
}

fn frame_of(repair: &mut Repair<'_>, (object, address): Entry) -> Option<StackFrame> {
    let offset = repair.lookup.binary(object)?.image.offset_of_address(address)?;
    let mut mappings = repair.lookup.space.mappings.files().filter(|mapping| mapping.object == object);
    let address = mappings.find_map(|mapping| {
        offset
            .checked_sub(mapping.offset)
            .filter(|&skip| skip < mapping.end - mapping.start)
            .map(|skip| mapping.start + skip)
    })?;
    Some(repair.frame(Pc::interrupted(address), Origin::Inferred))
}
