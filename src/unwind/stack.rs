//! Walks a sample's registers and stack bytes, and goes on with the kernel's chain where the bytes end.

use std::ops::ControlFlow;

use super::Input;
use super::reuse::{self, LastWalks};
use crate::chain::{self, Repair};
use crate::descriptor::Flow;
use crate::location::{Lookup, StackFrame, append_frame};
use crate::walk::{Limits, Pc, UnwindState, walk_stackframe};
use crate::{Region, Registers, Stop, Target};

/// `entries` is the user part of the kernel's chain.
pub(super) fn walk(
    repair: &mut Repair<'_>,
    target: Target,
    input: &Input<'_>,
    sampled: &Registers,
    entries: &[u64],
    limits: Limits,
    last_walks: Option<&mut LastWalks>,
) -> Stop {
    let (arch, first) = (target.arch, repair.frames.len());
    let [pc, sp] = [arch.pc, arch.sp].map(|number| sampled.get(number.into()).unwrap_or(0) & arch.word_mask());
    let stacks = |address| input.memory?(address);
    let stack = if input.stack.is_empty() { stacks(sp).unwrap_or_default() } else { Region::new(sp, input.stack) };
    let mut state = UnwindState::new(target, sampled, stack, &stacks);
    if input.in_kernel && arch.stale_in_syscall != 0 && may_be_in_syscall(&mut repair.lookup, pc) {
        state.forget_registers(arch.stale_in_syscall);
    }

    let (frames, space) = (&mut *repair.frames, repair.lookup.space);
    let version = space.mappings.version();
    let mut reuse = last_walks
        .filter(|_| reuse::IS_BUILT)
        .and_then(|it| it.begin((arch, version), stack, entries.len() < 2, limits.max_depth));
    let stop = walk_stackframe(&mut state, &mut repair.lookup, limits, |pc, origin, location, row, state| {
        let frame = StackFrame { address: pc.address & !space.mode_mask, location, origin };
        append_frame(frames, frame, row, space.unnamed_code);
        let joins = reuse::IS_BUILT
            && reuse.as_mut().is_some_and(|reuse| reuse.joins_at(frame, row, |number| state.register(number)));
        if joins { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    });
    let stop = reuse.filter(|_| reuse::IS_BUILT).map_or(stop, |reuse| reuse.finish(stop, frames));
    if stop != Stop::StackEnded || entries.len() < 2 {
        return stop;
    }

    if repair.frames.len() == first + 1 {
        repair.frames.truncate(first);
        return chain::follow_user(repair, target, pc, entries, Some(sampled));
    }
    let reached = arch.kernel_chain.record.and_then(|record| state.register(record.pointer));
    let passed = reached.and_then(|reached| records_below(target, sampled, stack, reached, entries.len()));
    let walked = repair.frames.len();
    let spliced = passed.map(|passed| chain::splice(repair, target, entries, passed));
    // A chain that adds nothing says nothing either: more bytes are still what the stack lacks.
    let has_added = repair.frames[walked..].iter().any(|&frame| frame != StackFrame::MISSING);
    spliced.filter(|stop| has_added || stop.is_complete()).unwrap_or(stop)
}

/// The kernel moves the pc past a system call as it begins.
fn may_be_in_syscall(lookup: &mut Lookup<'_>, pc: u64) -> bool {
    let Some((binary, pc)) = lookup.binary_at(Pc::interrupted(pc)) else { return true };
    let nearby =
        [0, binary.target.arch.instruction_set(pc.address).alignment].map(|back| pc.address.wrapping_sub(back.into()));
    nearby
        .iter()
        .any(|&at| binary.code(at).and_then(|code| code.decode(at)).is_some_and(|insn| insn.flow == Flow::Syscall))
}

/// How many records the kernel read before it came to the one at `wanted`. Counting tells recursive frames apart.
fn records_below(target: Target, registers: &Registers, stack: Region<'_>, wanted: u64, limit: usize) -> Option<usize> {
    let record = target.arch.kernel_chain.record?;
    let saved = |pointer: &u64| target.read_word(stack, pointer.wrapping_add_signed(record.saved_pointer.into()));
    let first = registers.get(record.pointer.into()).map(|pointer| pointer & target.arch.word_mask());
    std::iter::successors(first, saved).take(limit).position(|pointer| pointer == wanted)
}
