//! The user part of a chain. Each entry is the return address in a frame record, and the code says whose record it was.

use super::infer::{called_by, link_is_fresh, owner_of};
use crate::descriptor::Arch;
use crate::unwind::{Job, StackFrame, Study};
use crate::walk::{Next, Pc, Source};
use crate::{Origin, Registers, Stop, Target};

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
    job: &mut Job<'_>,
    target: Target,
    pc: u64,
    entries: &[u64],
    registers: Option<&Registers>,
) -> Stop {
    let (arch, style) = (target.arch, &target.arch.kernel_chain);
    let frame = job.frame(Pc::interrupted(pc & arch.word_mask()), Origin::Sampled);
    _ = job.report(frame);
    let (link, rest) = match (style.starts_with_link, entries) {
        (true, [_, link, rest @ ..]) => (Some(*link), rest),
        _ => (None, entries.get(1..).unwrap_or_default()),
    };
    let mut records = Records { first_is_lost: link.is_some(), entries: rest };
    let link = link.or_else(|| registers?.get(arch.link?.into()));
    let stop = match leave_innermost(job, arch, frame, link, &mut records) {
        Ok(caller) => follow(job, arch, caller, records),
        Err(stop) => stop,
    };
    if entries.is_empty() && stop != Stop::Root { Stop::NotRecorded } else { stop }
}

/// Goes on from the last frame of a walk, which left the first `passed` of the kernel's records behind.
pub(crate) fn splice(job: &mut Job<'_>, target: Target, entries: &[u64], passed: usize) -> Stop {
    let Some(&last) = job.frames.last() else { return Stop::StackEnded };
    let first_is_lost = passed == 0 && target.arch.kernel_chain.starts_with_link;
    let entries = entries.get(1 + passed + usize::from(first_is_lost)..).unwrap_or_default();
    follow(job, target.arch, last, Records { first_is_lost, entries })
}

/// The frame of a return address, if it passes the checks.
#[inline(always)]
fn caller(job: &mut Job<'_>, arch: &Arch, address: u64, origin: Origin) -> Result<StackFrame, Stop> {
    if address == 0 {
        return Err(Stop::NullFrame);
    }
    arch.try_unsigned(address & arch.word_mask(), |address| {
        let frame = job.frame(Pc::returning_to(address), origin);
        job.study(frame).next.as_ref().map(|_| frame).map_err(|&stop| stop)
    })
}

/// Takes the caller of the sampled function from the link register, where that is right. Returns the frame to go on from.
fn leave_innermost(
    job: &mut Job<'_>,
    arch: &Arch,
    frame: StackFrame,
    link: Option<u64>,
    records: &mut Records<'_>,
) -> Result<StackFrame, Stop> {
    let Study { next, record, pointer_intact, .. } = *job.study(frame);
    let in_link = matches!(next?, Next::Rule(rule, _) if Some(rule.return_address) == arch.link.map(|link| Source::Register(link, 0)));
    let has_record = record.is_some_and(|record| record.kernel_follows) || matches!(next, Ok(Next::Unchecked));
    let is_wanted = matches!(next, Ok(Next::Rule(..) | Next::Unchecked)) && (!has_record || records.first_is_lost);
    let Some(link) = link.filter(|_| is_wanted) else { return Ok(frame) };
    let found = match caller(job, arch, link, Origin::LinkRegister) {
        Ok(found) if in_link || ((has_record || pointer_intact) && link_is_fresh(job, frame, found, has_record)) => {
            found
        }
        Err(stop) if in_link => return Err(stop),
        _ => return Ok(frame),
    };
    job.report(found)?;
    if has_record {
        records.next();
    } else if !pointer_intact {
        return Err(if record.is_some_and(|record| record.return_address.is_none()) {
            Stop::ShortLeafRecord
        } else {
            Stop::NoFrameRecord
        });
    }
    Ok(found)
}

/// The next caller, and how many records before it have lost their return addresses, to the kernel or to a probe.
#[inline(always)]
fn next_caller(job: &mut Job<'_>, arch: &Arch, records: &mut Records<'_>) -> Result<(StackFrame, usize), Stop> {
    let (mut passed, mut end) = (0, Stop::ChainEnded);
    loop {
        match records.next().ok_or(end)?.map(|entry| caller(job, arch, entry, Origin::Chain)) {
            Some(Err(Stop::Trampoline)) => end = Stop::Trampoline,
            Some(found) => return Ok((found?, passed)),
            None => {}
        }
        passed += 1;
    }
}

/// Appends the callers of `frame`.
fn follow(job: &mut Job<'_>, arch: &Arch, mut frame: StackFrame, mut records: Records<'_>) -> Stop {
    loop {
        let study = job.study(frame);
        let rewrites_return = study.rewrites_return;
        // Whether the next record is this frame's own. If it is an ancestor's, the frames up to that one are lost.
        let is_own = match study.next {
            Err(stop) | Ok(Next::Stop(stop)) => return stop,
            Ok(Next::Unchecked) => true,
            Ok(Next::Rule(..)) if study.record.is_some_and(|record| record.kernel_follows) => true,
            Ok(Next::Rule(..)) if study.pointer_intact => false,
            Ok(Next::Rule(..) | Next::Millicode(_)) => return Stop::NoFrameRecord,
            Ok(Next::Signal(_)) => {
                (0..arch.kernel_chain.signal_records).for_each(|_| _ = records.next());
                false
            }
        };
        let (found, passed) = match next_caller(job, arch, &mut records) {
            Ok(next) => next,
            Err(stop) => return stop,
        };
        // A landing pad may follow a call too, but not a call of the unwinder.
        if rewrites_return && called_by(job, found).is_none() {
            return Stop::Trampoline;
        }
        // Each record stands for a frame, and only the last one's can be named.
        let others = passed + usize::from(!is_own);
        if others > 0 && !owner_of(job, if others > 1 { StackFrame::MISSING } else { frame }, found) {
            return Stop::NoFrameRecord;
        }
        if let Err(stop) = job.report(found) {
            return stop;
        }
        frame = found;
    }
}
