//! The kernel part of a chain. The kernel's walkers check their own steps, so less goes wrong here.

use super::infer::owner_of;
use crate::descriptor::WithoutPc;
use crate::symbols::Objects;
use crate::unwind::{Job, Location, StackFrame, starts_kernel_thread};
use crate::walk::{Next, Pc};
use crate::{Origin, Stop, Target};

/// What function-graph tracing and return probes leave where the kernel could not restore a return address.
const TRAMPOLINES: [&str; 4] =
    ["return_to_handler", "arch_rethook_trampoline", "kretprobe_trampoline", "__kretprobe_trampoline"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    Ordinary,
    NotCode,
    Trampoline,
    Root,
}

fn role_of(location: &Location, objects: &mut Objects) -> Role {
    let Some((object, offset)) = location.lookup else { return Role::NotCode };
    let is_trampoline = |name: &[u8]| TRAMPOLINES.iter().any(|trampoline| name == trampoline.as_bytes());
    // A trampoline is returned to at its first byte.
    if objects.symbol(object, location.offset_in_object).is_some_and(|named| is_trampoline(named.name)) {
        Role::Trampoline
    } else if objects.symbol(object, offset).is_some_and(|named| starts_kernel_thread(named.name)) {
        Role::Root
    } else {
        Role::Ordinary
    }
}

#[inline]
fn role(job: &mut Job<'_>, frame: StackFrame) -> Role {
    let (roles, index) = (&mut job.repairs.roles, frame.location.0 as usize);
    if roles.len() <= index {
        roles.resize(index + 1, None);
    }
    *roles[index].get_or_insert_with(|| role_of(job.locations.get(frame.location), job.objects))
}

/// Appends the kernel frames. The result is the stop of a thread that has no user part.
pub(crate) fn follow_kernel(job: &mut Job<'_>, target: Option<Target>, ip: u64, entries: &[u64]) -> Stop {
    let without_pc = target.map_or(WithoutPc::Skid, |target| target.arch.kernel_chain.without_pc);
    let (pc, callers) = match (entries.split_first(), without_pc) {
        (None, _) => (ip, entries),
        (Some((&first, callers)), _) if first == ip => (ip, callers),
        (Some((&first, callers)), WithoutPc::Skid) => (first, callers),
        (Some(_), WithoutPc::FirstFrameLost) => (ip, entries),
        (Some(_), WithoutPc::StackScan) => (ip, &[][..]),
    };
    let sampled = job.frame(Pc::interrupted(pc), Origin::Sampled);
    job.frames.push(sampled);
    let mut stop = if entries.is_empty() { Stop::NotRecorded } else { Stop::ChainEnded };
    if callers.is_empty() && entries.len() > 1 {
        job.mark_missing();
    }
    for (number, &address) in callers.iter().enumerate() {
        let frame = job.frame(Pc::returning_to(address), Origin::Chain);
        match role(job, frame) {
            // The last entry is often the user pc or a zero, and stands for no lost frame.
            Role::NotCode if number > 0 && number + 1 == callers.len() => {}
            Role::NotCode | Role::Trampoline => job.mark_missing(),
            role => {
                if number == 0 && skips_caller(job, sampled, frame) && !owner_of(job, sampled, frame) {
                    job.mark_missing();
                }
                job.frames.push(frame);
                stop = if role == Role::Root { Stop::Root } else { stop };
            }
        }
    }
    stop
}

/// With vmlinux at hand: whether the kernel follows frame records, and the sampled function had none in place.
fn skips_caller(job: &mut Job<'_>, sampled: StackFrame, first_caller: StackFrame) -> bool {
    let study = job.study(sampled);
    let is_frameless = matches!(study.next, Ok(Next::Rule(..))) && study.record.is_none() && study.pointer_intact;
    is_frameless && job.study(first_caller).record.is_some()
}
