//! The kernel part of a chain. The kernel's walkers check their own steps, so less goes wrong here.

use super::Repair;
use super::infer::owner_of;
use crate::descriptor::WithoutPc;
use crate::location::{Location, StackFrame};
use crate::store::SEARCHES;
use crate::symbols::Objects;
use crate::text::is_among;
use crate::walk::{Pc, RecordState};
use crate::{Origin, Stop, Target};

/// What function-graph tracing and return probes leave where the kernel could not restore a return address.
const TRAMPOLINES: [&str; 4] =
    ["return_to_handler", "arch_rethook_trampoline", "kretprobe_trampoline", "__kretprobe_trampoline"];
/// Only start-up code lies beneath these.
const KERNEL_STARTERS: [&str; 8] = [
    "ret_from_fork",
    "ret_from_kernel_thread",
    "kthread",
    "start_kernel",
    "cpu_startup_entry",
    "secondary_start",
    "start_secondary",
    "smp_callin",
];

/// What an entry of the kernel part turns out to be.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum KernelEntry {
    Ordinary,
    NotCode,
    Trampoline,
    Root,
}

fn starts_kernel_thread(name: &[u8]) -> bool {
    let mut starters = KERNEL_STARTERS.iter().map(|starter| starter.as_bytes());
    starters.any(|starter| name == starter || (starter.len() > "kthread".len() && name.starts_with(starter)))
}

fn classify(location: &Location, objects: &mut Objects) -> KernelEntry {
    let Some((object, offset)) = location.lookup() else { return KernelEntry::NotCode };
    // A trampoline is returned to at its first byte. Any other function's first byte follows a call in the one before.
    match objects.symbol(object, location.offset_in_object) {
        Some(named) if is_among(named.name, &TRAMPOLINES) => return KernelEntry::Trampoline,
        Some(named) if named.start <= offset && !starts_kernel_thread(named.name) => return KernelEntry::Ordinary,
        _ => {}
    }
    let is_root = objects.symbol(object, offset).is_some_and(|named| starts_kernel_thread(named.name));
    if is_root { KernelEntry::Root } else { KernelEntry::Ordinary }
}

#[inline]
fn kind_of(repair: &mut Repair<'_>, frame: StackFrame) -> KernelEntry {
    let (kernel_entries, index) = (&mut repair.findings.kernel_entries, frame.location.0 as usize);
    if kernel_entries.len() <= index {
        kernel_entries.resize(index + 1, None);
    }
    *kernel_entries[index]
        .get_or_insert_with(|| classify(repair.lookup.locations.get(frame.location), repair.lookup.objects))
}

/// Appends the kernel frames. The result is the stop of a thread that has no user part.
pub(crate) fn follow_kernel(repair: &mut Repair<'_>, target: Option<Target>, ip: u64, entries: &[u64]) -> Stop {
    let without_pc = target.map_or(WithoutPc::Skid, |target| target.arch.kernel_chain.without_pc);
    let (pc, callers) = match (entries.split_first(), without_pc) {
        (None, _) => (ip, entries),
        (Some((&first, callers)), _) if first == ip => (ip, callers),
        (Some((&first, callers)), WithoutPc::Skid) => (first, callers),
        (Some(_), WithoutPc::FirstFrameLost) => (ip, entries),
        (Some(_), WithoutPc::StackScan) => (ip, &[][..]),
    };
    let sampled = repair.frame(Pc::interrupted(pc), Origin::Sampled);
    repair.frames.push(sampled);
    let mut stop = if entries.is_empty() { Stop::NotRecorded } else { Stop::ChainEnded };
    if callers.is_empty() && entries.len() > 1 {
        repair.mark_missing();
    }
    for (number, &address) in callers.iter().enumerate() {
        let frame = repair.frame(Pc::returning_to(address), Origin::Chain);
        match kind_of(repair, frame) {
            // The last entry is often the user pc or a zero, and stands for no lost frame.
            KernelEntry::NotCode if number > 0 && number + 1 == callers.len() => {}
            KernelEntry::NotCode | KernelEntry::Trampoline => repair.mark_missing(),
            kind => {
                if number == 0 && skips_caller(repair, sampled, frame) && !owner_of(repair, sampled, frame) {
                    repair.mark_missing();
                }
                repair.frames.push(frame);
                stop = if kind == KernelEntry::Root { Stop::Root } else { stop };
            }
        }
    }
    stop
}

/// With vmlinux at hand: whether the kernel follows frame records, and the sampled function had none in place.
fn skips_caller(repair: &mut Repair<'_>, sampled: StackFrame, first_caller: StackFrame) -> bool {
    SEARCHES
        && repair.row(sampled).record == RecordState::Callers
        && matches!(repair.row(first_caller).record, RecordState::Followed | RecordState::OtherLayout)
}
