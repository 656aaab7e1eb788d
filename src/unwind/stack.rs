//! Walks a sample's registers and stack bytes.

use std::ops::ControlFlow;

use super::{Input, Job, StackFrame};
use crate::chain;
use crate::code::Flow;
use crate::walk::{Guide, Next, Pc, Stride, Walk};
use crate::{Origin, Region, Registers, Stop, Target};

impl Guide for Job<'_> {
    #[inline(always)]
    fn enter(&mut self, pc: Pc, origin: Origin, next: &mut Next) -> Result<ControlFlow<()>, Stop> {
        let frame = self.frame(pc, origin);
        self.report(frame)?;
        match &self.study(frame).next {
            Ok(known) => *next = *known,
            Err(stop) => *next = Next::Stop(*stop),
        }
        Ok(ControlFlow::Continue(()))
    }

    #[inline(always)]
    fn stride(&self, address: u64) -> Option<&Stride> {
        self.locations
            .stride(self.locations.recent(self.space, Pc::returning_to(address))?)
            .filter(|_| !self.is_throwing)
    }

    #[inline(always)]
    fn pass(&mut self, address: u64, origin: Origin) -> ControlFlow<()> {
        let frame = self.frame(Pc::returning_to(address), origin);
        self.frames.push(frame);
        ControlFlow::Continue(())
    }

    fn helper_depth(&mut self, pc: u64, return_address: u64) -> Option<u32> {
        let frame = self.frame(Pc::interrupted(pc), Origin::Sampled);
        let (binary, Pc { address, .. }) = self.locations.in_binary(frame.location, self.objects)?;
        binary.helper_depth(address, return_address.wrapping_sub(pc))
    }
}

/// `entries` is the user part of the kernel's chain, which carries on where the bytes end.
pub(super) fn walk(
    job: &mut Job<'_>,
    target: Target,
    input: &Input<'_>,
    sampled: &Registers,
    entries: &[u64],
    max_depth: usize,
) -> Stop {
    let (arch, first) = (target.arch, job.frames.len());
    let mut registers = *sampled;
    let [pc, sp] = [arch.pc, arch.sp].map(|number| registers.get(number.into()).unwrap_or(0) & arch.word_mask());
    if input.in_kernel && arch.stale_in_syscall != 0 && may_be_in_syscall(job, pc) {
        registers.forget(arch.stale_in_syscall);
    }
    let stack = Region::new(sp, input.stack);
    let mut walk = Walk::new(target, &registers, stack);
    let stop = walk.run(max_depth, job);
    // Strides pass `main` without a look.
    if stop != Stop::Root && !job.complete {
        let Job { frames, locations, objects, .. } = job;
        job.complete = frames[first..].iter().any(|frame| locations.study(frame.location, objects).completes);
    }
    if stop != Stop::StackEnded || entries.len() < 2 {
        return stop;
    }
    if job.frames.len() == first + 1 {
        job.frames.truncate(first);
        return chain::follow_user(job, target, pc, entries, Some(sampled));
    }
    let reached = arch.frame_pointers.first().and_then(|&pointer| walk.register(pointer));
    let passed = reached.and_then(|reached| records_below(target, sampled, stack, reached, entries.len()));
    let walked = job.frames.len();
    let spliced = passed.map(|passed| chain::splice(job, target, entries, passed));
    // A chain that adds nothing says nothing either: more bytes are still what the stack lacks.
    let has_added = job.frames[walked..].iter().any(|&frame| frame != StackFrame::MISSING);
    spliced.filter(|stop| has_added || stop.is_complete()).unwrap_or(stop)
}

/// The kernel moves the pc past a system call as it begins.
fn may_be_in_syscall(job: &mut Job<'_>, pc: u64) -> bool {
    let frame = job.frame(Pc::interrupted(pc), Origin::Sampled);
    let Some((binary, pc)) = job.locations.in_binary(frame.location, job.objects) else { return true };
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
