//! Names a lost caller from the direct call to it. Nothing is guessed from other samples.

use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::kernel::Role;
use crate::code::{self, Transfer};
use crate::symbols::ObjectId;
use crate::unwind::{Binary, Frame, Job, SiteId};
use crate::walk::Pc;
use crate::{Function, Origin};

/// Past this many answers for particular address spaces, they are worked out afresh.
const REMEMBERED: usize = 1 << 16;

/// A function's start, as an address in its file.
type Entry = (ObjectId, u64);

/// Whom a function calls.
struct Callees {
    keeps_record: bool,
    transfers: Vec<Transfer>,
}

/// What lies between a frame and the next return address.
#[derive(Clone, Copy)]
struct Lost {
    /// There are, or may be, frames besides the owner.
    more: bool,
    /// The function whose record held the return address.
    owner: Option<Frame>,
    /// The return address cannot have come from a record.
    stale: bool,
}

const UNNAMED: Lost = Lost { more: true, owner: None, stale: false };

/// What repairs have learned so far.
#[derive(Default)]
pub(crate) struct Repairs {
    pub(super) roles: Vec<Option<Role>>,
    starts: FxHashMap<SiteId, Option<Entry>>,
    callees: FxHashMap<Entry, Option<Rc<Callees>>>,
    lost: FxHashMap<(u64, SiteId, SiteId), Lost>,
}

fn start_of(job: &mut Job<'_>, frame: Frame) -> Option<Entry> {
    *job.repairs.starts.entry(frame.site).or_insert_with(|| {
        let (object, offset) = job.sites.get(frame.site).place?;
        match job.sites.in_binary(frame.site, job.objects) {
            Some((binary, pc)) => Some((object, binary.function_start(pc)?)),
            None => Some((object, job.objects.symbol_start(object, offset)?)),
        }
    })
}

/// True unless the two frames are known to be in different functions.
pub(super) fn same_function(job: &mut Job<'_>, first: Frame, second: Frame) -> bool {
    let object = |frame: Frame| job.sites.get(frame.site).place.map(|(object, _)| object);
    object(first) == object(second)
        && start_of(job, first).zip(start_of(job, second)).is_none_or(|(first, second)| first == second)
}

/// Appends what is known of the frames between `callee` and the function that `caller` returns into.
/// False if the call leads to no function that keeps a record: then `caller` is a stale word, and no frame.
pub(super) fn owner_of(job: &mut Job<'_>, callee: Frame, caller: Frame) -> bool {
    let key = (job.space.mappings.version(), callee.site, caller.site);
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

fn infer(job: &mut Job<'_>, callee: Frame, caller: Frame) -> Option<Lost> {
    let (binary, pc) = job.sites.in_binary(caller.site, job.objects)?;
    let (_, target) = binary.code(pc.address)?.call_before(pc.address)?;
    let called = resolve(job, (job.sites.get(caller.site).place?.0, target?))?;
    let (wanted, callees) = (start_of(job, callee), callees_of(job, called)?);
    let is_callee = wanted == Some((called.0, binary.target.arch.code_address(called.1)));
    let calls = |job: &mut Job<'_>, function: Entry| wanted.is_some_and(|wanted| calls_directly(job, function, wanted));
    // A kernel that unwinds by tables has lost nothing.
    if is_callee && job.space.kernel {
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
    candidates
        .retain(|&candidate| calls(job, candidate) && callees_of(job, candidate).is_some_and(|it| it.keeps_record));
    let (owner, more) = match candidates[..] {
        [only] => (only, false),
        _ if !callees.keeps_record => return Some(Lost { stale: !hands_on, ..UNNAMED }),
        _ => (called, hands_on || !callees.transfers.contains(&Transfer::UnknownCall) || is_signal(job, callee)),
    };
    Some(Lost { more, owner: Some(frame_of(job, owner)?), stale: false })
}

fn is_signal(job: &mut Job<'_>, frame: Frame) -> bool {
    matches!(job.study(frame).next, Ok(crate::walk::Next::Signal(_)))
}

/// The name that a PLT stub is bound to.
fn import(binary: &Binary, address: u64) -> Option<&[u8]> {
    binary.image.import_at(binary.target.got_slot(binary.code(address)?.region, address)?)
}

/// Follows a call through the PLT, if exactly one mapped file defines the name.
fn resolve(job: &mut Job<'_>, (object, address): Entry) -> Option<Entry> {
    let binary = job.sites.binary(object, job.objects)?;
    if binary.target.got_slot(binary.code(address)?.region, address).is_none() {
        return Some((object, address));
    }
    let name = import(&binary, address)?;
    let mut mapped: Vec<_> = job.space.mappings.mappings().filter(|it| it.executable).map(|it| it.object).collect();
    mapped.sort_unstable();
    mapped.dedup();
    let images = mapped.into_iter().filter_map(|object| Some((object, job.objects.image(object)?)));
    let mut definers = images.filter(|(_, image)| image.defines(name));
    let (object, image) = definers.next().filter(|_| definers.next().is_none())?;
    Some((object, image.export(name)?))
}

fn callees_of(job: &mut Job<'_>, entry: Entry) -> Option<Rc<Callees>> {
    let binary = job.sites.binary(entry.0, job.objects)?;
    let read = || {
        let (arch, mut transfers) = (binary.target.arch, Vec::new());
        let function = binary.function(arch.code_address(entry.1)).unwrap_or(Function::entered_at(entry.1));
        let outline = code::outline(&binary.code(entry.1)?, function, |transfer| {
            transfers.extend((!matches!(transfer, Transfer::ReturnsTo(_))).then_some(transfer));
        });
        Some(Rc::new(Callees { keeps_record: outline.record.is_some_and(|record| record.kernel_follows), transfers }))
    };
    job.repairs.callees.entry(entry).or_insert_with(read).clone()
}

fn calls_directly(job: &mut Job<'_>, caller: Entry, callee: Entry) -> bool {
    let binaries = job.sites.binary(caller.0, job.objects).zip(job.sites.binary(callee.0, job.objects));
    let (Some((from, to)), Some(callees)) = (binaries, callees_of(job, caller)) else { return false };
    callees.transfers.iter().any(|&transfer| {
        let Transfer::Call(target) = transfer else { return false };
        (caller.0, from.target.arch.code_address(target)) == callee
            || import(&from, target).is_some_and(|name| to.image.export(name) == Some(callee.1))
    })
}

fn frame_of(job: &mut Job<'_>, (object, address): Entry) -> Option<Frame> {
    let offset = job.sites.binary(object, job.objects)?.image.offset_of_address(address)?;
    let mut mappings = job.space.mappings.mappings().filter(|mapping| mapping.object == object && mapping.executable);
    let address = mappings.find_map(|mapping| {
        offset
            .checked_sub(mapping.offset)
            .filter(|&skip| skip < mapping.end - mapping.start)
            .map(|skip| mapping.start + skip)
    })?;
    Some(job.frame(Pc::interrupted(address), Origin::Inferred))
}
