//! The walk of one thread whose registers and memory are at hand.

use std::cell::Cell;

use crate::perf::stored::StoredFrame;
use crate::profile::Machine;
use crate::{Region, Registers, Stop, Target, unwind};

/// After a stack overflow, sp lies in the guard below its stack: at most this far below.
pub(crate) const MAX_GUARD_BYTES: u64 = 1 << 20;

/// Room for this many saves most walks from growing their list several times.
const USUAL_FRAMES: usize = 24;

/// A thread's frames, innermost first, and why they end.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Stack {
    pub(crate) frames: Vec<StoredFrame>,
    pub(crate) stop: Stop,
}

impl Stack {
    /// The stack of a thread whose registers could not be had.
    pub(crate) const UNKNOWN: Self = Self { frames: Vec::new(), stop: Stop::UnknownRegister };

    /// Walks a thread of a process whose mappings `machine` has. The regions are in address order. With the stack
    /// comes the address at which it continues, if that is apart from all regions.
    pub(crate) fn walk(
        machine: &mut Machine,
        (pid, target): (u32, Target),
        registers: &Registers,
        regions: &[Region<'_>],
    ) -> (Self, Option<u64>) {
        let [Some(pc), Some(_)] = [target.pc_register(), target.sp_register()].map(|number| registers.get(number))
        else {
            return (Self::UNKNOWN, None);
        };
        let elsewhere = Cell::new(None);
        let memory = |address: u64| {
            let (below, above) = regions.split_at(regions.partition_point(|region| region.end() <= address));
            let is_inside = above.first().is_some_and(|region| region.contains(address));
            if !is_inside && below.last().is_none_or(|region| region.end() != address) {
                elsewhere.set(Some(address));
            }
            above.first().copied().filter(|region| region.address.saturating_sub(address) <= MAX_GUARD_BYTES)
        };
        let input = unwind::Input {
            ip: pc,
            in_kernel: false,
            chain: None,
            chain_limit: usize::MAX,
            registers: Some(registers),
            stack: &[],
            memory: Some(&memory),
            target: Some(target),
        };
        let mut frames = Vec::with_capacity(USUAL_FRAMES);
        let (process, kernel) = (machine.tasks.space(pid), machine.tasks.kernel());
        let stop = machine.unwinder.unwind(&input, process, kernel, &mut machine.objects, &mut frames);
        (Self { frames: frames.iter().map(|frame| machine.to_stored(frame)).collect(), stop }, elsewhere.get())
    }
}
