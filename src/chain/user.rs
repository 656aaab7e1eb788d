//! The user part of a chain. Each entry is the return address in a frame record, and the code says whose record it was.

use super::Repair;
use super::infer::{called_by, link_is_fresh, owner_of};
use crate::arch::ANY_KERNEL_WALKS;
use crate::descriptor::{Arch, LinkInChain};
use crate::location::StackFrame;
use crate::walk::{Next, Pc, RecordState, Role, Row, Source};
use crate::{Origin, Registers, Stop, Target};

/// The micro build reads only its own kernel's chains. If those have no user part, it leaves out their repair.
const REPAIRS: bool = ANY_KERNEL_WALKS || !crate::config::IS_MICRO;

/// The return addresses of the records that the kernel read, in order.
struct Records<'a> {
    /// The kernel read a record but did not report its return address.
    first_is_lost: bool,
    entries: &'a [u64],
}

impl Records<'_> {
    /// `Some(None)` for the lost one.
    fn next(&mut self) -> Option<Option<u64>> {
        if std::mem::take(&mut self.first_is_lost) {
            return Some(None);
        }
        self.entries.split_off_first().copied().map(Some)
    }
}

/// `entries` starts with the pc, unless it is empty.
pub(crate) fn follow_user(
    repair: &mut Repair<'_>,
    target: Target,
    pc: u64,
    entries: &[u64],
    registers: Option<&Registers>,
) -> Stop {
    let (arch, style) = (target.arch, &target.arch.kernel_chain);
    let frame = repair.frame(Pc::interrupted(pc & arch.word_mask()), Origin::Sampled);
    _ = repair.report(frame);
    let (link, rest) = match (style.link, entries) {
        (LinkInChain::ReplacesFirst | LinkInChain::Inserted, [_, link, rest @ ..]) => (Some(*link), rest),
        _ => (None, entries.get(1..).unwrap_or_default()),
    };
    let mut records =
        Records { first_is_lost: link.is_some() && style.link == LinkInChain::ReplacesFirst, entries: rest };
    let link = link.or_else(|| registers?.get(arch.link?.into()));
    let stop = match leave_innermost(repair, arch, frame, link, &mut records) {
        Ok(caller) => follow(repair, arch, caller, records),
        Err(stop) => stop,
    };
    if entries.is_empty() && stop != Stop::Root { Stop::NotRecorded } else { stop }
}

/// Goes on from the last frame of a walk, which left the first `passed` of the kernel's records behind.
pub(crate) fn splice(repair: &mut Repair<'_>, target: Target, entries: &[u64], passed: usize) -> Stop {
    let Some(&last) = repair.frames.last() else { return Stop::StackEnded };
    let link = target.arch.kernel_chain.link;
    let first_is_lost = passed == 0 && link == LinkInChain::ReplacesFirst;
    let skipped = 1 + passed + usize::from(first_is_lost || link == LinkInChain::Inserted);
    let entries = entries.get(skipped..).unwrap_or_default();
    follow(repair, target.arch, last, Records { first_is_lost, entries })
}

/// The frame of a return address, if it passes the checks.
#[cfg_attr(feature = "cli", inline(always))]
fn caller(repair: &mut Repair<'_>, arch: &Arch, address: u64, origin: Origin) -> Result<StackFrame, Stop> {
    if address == 0 {
        return Err(Stop::NullFrame);
    }
    let address = address & arch.word_mask();
    let frame = repair.frame(Pc::returning_to(Arch::without_signature(address, arch.likely_signature_bits())), origin);
    match repair.row(frame).refusal() {
        None => Ok(frame),
        Some(Stop::NotCode) => caller_with_other_signature(repair, arch, address, origin),
        Some(stop) => Err(stop),
    }
}

#[cold]
#[inline(never)]
fn caller_with_other_signature(
    repair: &mut Repair<'_>,
    arch: &Arch,
    address: u64,
    origin: Origin,
) -> Result<StackFrame, Stop> {
    for address in arch.unsigned(address).skip(1) {
        let frame = repair.frame(Pc::returning_to(address), origin);
        match repair.row(frame).refusal() {
            None => return Ok(frame),
            Some(Stop::NotCode) => {}
            Some(stop) => return Err(stop),
        }
    }
    Err(Stop::NotCode)
}

/// Takes the caller of the sampled function from the link register, where that is right. Returns the frame to go on from.
fn leave_innermost(
    repair: &mut Repair<'_>,
    arch: &Arch,
    frame: StackFrame,
    link: Option<u64>,
    records: &mut Records<'_>,
) -> Result<StackFrame, Stop> {
    let Some(link) = link else { return Ok(frame) };
    let Row { next, record, .. } = *repair.row(frame);
    let in_link = matches!(next, Next::Rule(rule, _) if Some(rule.return_address()) == arch.link.map(|link| Source::Register(link, 0)));
    let has_record = record == RecordState::Followed || next == Next::Unchecked;
    let pointer_intact = record == RecordState::Callers;
    let is_wanted =
        matches!(next, Next::Rule(..) | Next::Unchecked) && (!has_record || records.first_is_lost || in_link);
    if !is_wanted {
        return Ok(frame);
    }
    let found = match caller(repair, arch, link, Origin::LinkRegister) {
        Ok(found)
            if in_link
                || (REPAIRS && (has_record || pointer_intact) && link_is_fresh(repair, frame, found, has_record)) =>
        {
            found
        }
        Err(stop) if in_link => return Err(stop),
        _ => return Ok(frame),
    };
    repair.report(found)?;
    if has_record {
        records.next();
    } else if !pointer_intact {
        return Err(if record == RecordState::ShortLeaf { Stop::ShortLeafRecord } else { Stop::NoFrameRecord });
    }
    Ok(found)
}

/// The next caller, and how many records before it have lost their return addresses, to the kernel or to a probe.
#[cfg_attr(feature = "cli", inline(always))]
fn next_caller(repair: &mut Repair<'_>, arch: &Arch, records: &mut Records<'_>) -> Result<(StackFrame, usize), Stop> {
    let (mut passed, mut end) = (0, Stop::ChainEnded);
    loop {
        if let Some(entry) = records.next().ok_or(end)? {
            match caller(repair, arch, entry, Origin::Chain) {
                Err(Stop::Trampoline) => end = Stop::Trampoline,
                found => return Ok((found?, passed)),
            }
        }
        passed += 1;
    }
}

/// Appends the callers of `frame`.
fn follow(repair: &mut Repair<'_>, arch: &Arch, mut frame: StackFrame, mut records: Records<'_>) -> Stop {
    if !REPAIRS {
        return Stop::ChainEnded;
    }
    loop {
        let row = repair.row(frame);
        let role = row.role;
        // Whether the next record is this frame's own. If it is an ancestor's, the frames up to that one are lost.
        let is_own = match (&row.next, row.record) {
            // A back chain that lacks its return address yet: the kernel has read a stale word in its slot.
            (Next::Rule(rule, _), RecordState::Followed) if matches!(rule.return_address(), Source::Register(..)) => {
                return Stop::ShortLeafRecord;
            }
            (Next::Rule(..), RecordState::Followed) | (Next::Unchecked, _) => true,
            (Next::Rule(..), RecordState::Callers) => false,
            (Next::Rule(..) | Next::Millicode(_), _) => return Stop::NoFrameRecord,
            (&Next::Stop(stop @ (Stop::UnknownLayout | Stop::UnknownEncoding | Stop::SwitchedStack)), _) => {
                return follow_unread_function(repair, arch, records).unwrap_or(stop);
            }
            // The next entry is the interrupted instruction, which follows no call and so can't be checked.
            (Next::Injected(_), _) => {
                records.next();
                return follow_unread_function(repair, arch, records).unwrap_or(Stop::ChainEnded);
            }
            (&Next::Stop(stop), _) => return stop,
            (Next::Signal(_), _) => {
                (0..arch.kernel_chain.signal_records).for_each(|_| _ = records.next());
                false
            }
        };
        let (found, passed) = match next_caller(repair, arch, &mut records) {
            Ok(next) => next,
            Err(stop) => return stop,
        };
        // A landing pad may follow a call too, but not a call of the unwinder.
        if role == Role::Thrower
            && (called_by(repair, found).is_none() || !repair.lookup.may_call_thrower_at(found.location))
        {
            return Stop::Trampoline;
        }
        // Each record stands for a frame, and only the last one's can be named.
        let others = passed + usize::from(!is_own);
        if others > 0 && !owner_of(repair, if others > 1 { StackFrame::MISSING } else { frame }, found) {
            return Stop::NoFrameRecord;
        }
        let origin = if role == Role::Anonymous { Origin::UncheckedRecord } else { found.origin };
        if let Err(stop) = repair.report(StackFrame { origin, ..found }) {
            return stop;
        }
        frame = found;
    }
}

/// Goes on past a function whose frame could not be read, if the next two entries are return addresses: one alone may
/// be a stale word. Whose record the kernel read there is not known, so a caller may be missing.
#[cold]
fn follow_unread_function(repair: &mut Repair<'_>, arch: &Arch, mut records: Records<'_>) -> Option<Stop> {
    let (found, _) = next_caller(repair, arch, &mut records).ok()?;
    caller(repair, arch, *records.entries.first()?, Origin::Chain).ok()?;
    repair.mark_missing();
    repair.report(StackFrame { origin: Origin::UncheckedRecord, ..found }).ok()?;
    Some(follow(repair, arch, found, records))
}

/// Keeps the chain of a program for which fpwalk has no descriptor, for as long as its entries are in executable memory.
pub(crate) fn follow_unchecked(repair: &mut Repair<'_>, pc: u64, entries: &[u64]) -> Stop {
    let sampled = repair.frame(Pc::interrupted(pc), Origin::Sampled);
    repair.frames.push(sampled);
    for &address in entries.iter().skip(1) {
        let frame = repair.frame(Pc::returning_to(address), Origin::UncheckedRecord);
        if repair.report(frame).is_err() {
            break;
        }
    }
    Stop::UnknownArchitecture
}
