//! Names a lost caller from the direct call to it. Nothing is guessed from other samples.

use rustc_hash::FxHashMap;

use super::calls::{Calls, Entry, callees_of, listing, reach_of, resolve, without_mode};
use super::kernel::Role;
use crate::code::{Effect, Flow, Transfer};
use crate::unwind::{Job, LocationId, StackFrame};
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
pub(crate) struct Repairs {
    pub(super) roles: Vec<Option<Role>>,
    pub(super) calls: Calls,
    starts: FxHashMap<LocationId, Option<Entry>>,
    lost: FxHashMap<(u64, LocationId, LocationId), Lost>,
    links: FxHashMap<(u64, LocationId, LocationId), bool>,
}

fn start_of(job: &mut Job<'_>, frame: StackFrame) -> Option<Entry> {
    *job.repairs.starts.entry(frame.location).or_insert_with(|| {
        let (object, offset) = job.locations.get(frame.location).lookup?;
        match job.locations.in_binary(frame.location, job.objects) {
            Some((binary, pc)) => Some((object, binary.function_start(pc)?)),
            None => Some((object, job.objects.symbol_start(object, offset)?)),
        }
    })
}

/// The function that the direct call before a return address enters.
pub(super) fn called_by(job: &mut Job<'_>, caller: StackFrame) -> Option<Entry> {
    let (binary, pc) = job.locations.in_binary(caller.location, job.objects)?;
    let (_, target) = binary.code(pc.address)?.call_before(pc.address)?;
    resolve(job, (job.locations.get(caller.location).lookup?.0, target?))
}

/// Whether the link register of a function that has saved it still leads to the caller.
/// After a call it points into the function itself, or into the one that jumped here to finish its work.
pub(super) fn link_is_fresh(job: &mut Job<'_>, sampled: StackFrame, link: StackFrame, has_record: bool) -> bool {
    let key = (job.space.mappings.version(), sampled.location, link.location);
    job.repairs.links.get(&key).copied().unwrap_or_else(|| {
        let (start, other) = (start_of(job, sampled), start_of(job, link));
        let is_called = start.is_some() && called_by(job, link).map(|called| without_mode(job, called)) == start;
        let is_own_save = has_record || start.and_then(|start| callees_of(job, start)).is_some_and(|it| !it.is_leaf);
        let is_fresh = (is_called && start != other)
            || (is_own_save && lie_apart(job, sampled, link) && link_may_be_scratch(job, sampled) != Some(true));
        if job.repairs.links.len() > REMEMBERED {
            job.repairs.links.clear();
        }
        job.repairs.links.insert(key, is_fresh);
        is_fresh
    })
}

/// Once the link register is saved, a function may keep any value in it, and that can look like a return address.
/// riscv's far calls do so for one instruction, and functions that are short of registers anywhere.
fn link_may_be_scratch(job: &mut Job<'_>, sampled: StackFrame) -> Option<bool> {
    let (binary, pc) = job.locations.in_binary(sampled.location, job.objects)?;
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
fn lie_apart(job: &mut Job<'_>, first: StackFrame, second: StackFrame) -> bool {
    let [first, second] = [first, second].map(|frame| {
        let (object, offset) = job.locations.get(frame.location).lookup?;
        let Some((binary, pc)) = job.locations.in_binary(frame.location, job.objects) else {
            return Some((object, job.objects.symbol_start(object, offset)));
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
pub(super) fn owner_of(job: &mut Job<'_>, callee: StackFrame, caller: StackFrame) -> bool {
    let key = (job.space.mappings.version(), callee.location, caller.location);
    let lost = job.repairs.lost.get(&key).copied().unwrap_or_else(|| {
        let lost = infer(job, callee, caller).unwrap_or(UNNAMED);
        if job.repairs.lost.len() > REMEMBERED {
            job.repairs.lost.clear();
        }
        job.repairs.lost.insert(key, lost);
        lost
    });
    if lost.more && !lost.stale {
        job.mark_missing();
    }
    if let Some(owner) = lost.owner {
        _ = job.report(owner);
    }
    !lost.stale
}

fn infer(job: &mut Job<'_>, callee: StackFrame, caller: StackFrame) -> Option<Lost> {
    let called = called_by(job, caller)?;
    let (wanted, callees) = (start_of(job, callee), callees_of(job, called)?);
    // A kernel that unwinds by tables has lost nothing.
    if job.space.kernel && wanted == Some(without_mode(job, called)) {
        return Some(Lost { more: false, ..UNNAMED });
    }
    // The function that was called may have handed its frame on by a tail call.
    let tail_calls = callees.transfers.iter().filter_map(|transfer| match *transfer {
        Transfer::TailCall(target) => Some((called.0, target)),
        _ => None,
    });
    let mut candidates: Vec<_> = tail_calls.filter_map(|target| resolve(job, target)).collect();
    let hands_on = !candidates.is_empty() || callees.transfers.contains(&Transfer::UnknownTailCall);
    candidates.push(called);
    candidates.sort_unstable();
    candidates.dedup();
    // A signal trampoline looks like a leaf, but nothing called it.
    let wanted = wanted.filter(|_| !matches!(job.study(callee).next, Ok(Next::Signal(_))));
    let route = |candidate| Some((candidate, route(job, candidate, wanted?)?));
    let routes: Vec<_> = candidates.into_iter().filter_map(route).collect();
    let (owner, more) = match routes[..] {
        [(only, Route::Direct)] => (only, false),
        _ if !callees.keeps_record => return Some(Lost { stale: !hands_on, ..UNNAMED }),
        _ => (called, true),
    };
    Some(Lost { more, owner: Some(frame_of(job, owner)?), stale: false })
}

/// How a function that keeps a record can have come to run another.
#[derive(Clone, Copy)]
enum Route {
    Direct,
    /// Perhaps through a pointer, or through functions that keep no record.
    Uncertain,
}

fn route(job: &mut Job<'_>, owner: Entry, callee: Entry) -> Option<Route> {
    let own = callees_of(job, owner).filter(|owner| owner.keeps_record)?;
    let reach = reach_of(job, owner);
    let is_chosen = reach.ifunc_files.contains(&callee.0) && callees_of(job, callee).is_some_and(|it| it.is_leaf);
    if reach.detours.contains(&callee) {
        Some(Route::Uncertain)
    } else if reach.direct.contains(&callee) || is_chosen {
        Some(Route::Direct)
    } else {
        own.transfers.contains(&Transfer::UnknownCall).then_some(Route::Uncertain)
    }
}

fn frame_of(job: &mut Job<'_>, (object, address): Entry) -> Option<StackFrame> {
    let offset = job.locations.binary(object, job.objects)?.image.offset_of_address(address)?;
    let mut mappings = job.space.mappings.mappings().filter(|mapping| mapping.object == object && mapping.executable);
    let address = mappings.find_map(|mapping| {
        offset
            .checked_sub(mapping.offset)
            .filter(|&skip| skip < mapping.end - mapping.start)
            .map(|skip| mapping.start + skip)
    })?;
    Some(job.frame(Pc::interrupted(address), Origin::Inferred))
}
