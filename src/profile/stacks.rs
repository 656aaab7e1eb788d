//! From a sample's fields to its frames.

use super::{Machine, Method, StackFrame};
use crate::config::IS_MICRO;
use crate::descriptor::Code;
use crate::perf::consts::*;
use crate::perf::stored::{self, StoredFrame};
use crate::perf::{Event, Header, Raw, Sample};
use crate::symbols::Objects;
use crate::task::AddressSpace;
use crate::unwind::{self, Unwinder};
use crate::{Origin, Stop};

/// The kernel's `perf_event_max_stack`, unless it was changed.
const DEFAULT_CHAIN_LIMIT: u16 = 127;

/// What it takes to make frames of one sample's addresses.
struct Context<'a> {
    unwinder: &'a mut Unwinder,
    objects: &'a mut Objects,
    process: &'a AddressSpace,
    kernel: &'a AddressSpace,
}

impl Machine {
    /// Replaces `frames` with the sample's stack. `deferred` is the user part of its chain, if that came separately.
    #[inline]
    pub(crate) fn unwind(
        &mut self,
        (header, event): (&Header, &Event),
        (raw, sample): (Raw, &Sample),
        deferred: Option<&[u64]>,
        frames: &mut Vec<StackFrame>,
    ) -> Stop {
        frames.clear();
        if !self.forked.is_empty() && self.forked.remove(&sample.pid) {
            self.adopt_generated_code(sample.pid);
        }
        let Self { tasks, unwinder, objects, chain, registers, .. } = self;
        let (order, in_kernel) = (header.order, raw.in_kernel());
        let [process, kernel] =
            if raw.in_guest() { [tasks.nowhere(); 2] } else { [tasks.space(sample.pid), tasks.kernel()] };
        let mut context = Context { unwinder, objects, process, kernel };
        if !IS_MICRO
            && header.stored.is_some()
            && let Some((stored, stop)) = stored::decode_chain(sample, order)
        {
            frames.extend(stored.map(|frame| context.given_frame(frame)));
            return stop;
        }
        chain.clear();
        chain.extend(sample.chain.unwrap_or_default().iter().map(|entry| entry.get(order)));
        if sample.deferred_cookie(order).is_some() {
            chain.truncate(chain.len() - 2);
            chain.extend(deferred.into_iter().flat_map(|user| [PERF_CONTEXT_USER].iter().chain(user)));
        }
        // riscv starts a tracepoint's chain with the return address in its first record, and then reads that record.
        if event.is_tracepoint()
            && self.method != Method::Raw
            && matches!(chain[..], [PERF_CONTEXT_KERNEL, pc, caller, ..] if pc == caller)
        {
            chain.remove(1);
        }
        let ip = sample.ip.or_else(|| chain.iter().copied().find(|&entry| entry < PERF_CONTEXT_MAX)).unwrap_or(0);
        if !IS_MICRO && self.method == Method::Raw {
            context.take_untouched(chain, (ip, in_kernel), frames);
            return Stop::ChainEnded;
        }
        sample.read_user_registers(event, order, registers);
        let input = unwind::Input {
            ip,
            in_kernel,
            chain: sample.chain.map(|_| &chain[..]),
            chain_limit: if event.sample_max_stack == 0 { DEFAULT_CHAIN_LIMIT } else { event.sample_max_stack }.into(),
            registers: (!sample.registers.is_empty()).then_some(registers),
            stack: sample.stack,
            memory: None,
            target: self.target,
        };
        let stop = context.unwinder.unwind(&input, process, kernel, context.objects, frames);
        if event.has(PERF_SAMPLE_BRANCH_STACK)
            && event.branch_sample_type & PERF_SAMPLE_BRANCH_CALL_STACK != 0
            && !sample.branches.is_empty()
        {
            return context.take_lbr_stack(sample.branches.iter().map(|[from, ..]| from.get(order)), frames);
        }
        stop
    }
}

impl Context<'_> {
    #[inline]
    fn given_frame(&mut self, StoredFrame { address, origin, kernel }: StoredFrame) -> StackFrame {
        self.unwinder.frame_at(address, origin, kernel, if kernel { self.kernel } else { self.process }, self.objects)
    }

    /// The chain as it stands, or else the sampled pc alone.
    fn take_untouched(&mut self, chain: &[u64], (ip, in_kernel): (u64, bool), frames: &mut Vec<StackFrame>) {
        let (mut kernel, mut origin) = (in_kernel, Origin::Sampled);
        for &address in chain {
            if address >= PERF_CONTEXT_MAX {
                (kernel, origin) = (address == PERF_CONTEXT_KERNEL, Origin::Sampled);
            } else {
                frames.push(self.given_frame(StoredFrame { address, origin, kernel }));
                origin = Origin::Chain;
            }
        }
        if frames.is_empty() {
            frames.push(self.given_frame(StoredFrame { address: ip, origin: Origin::Sampled, kernel: in_kernel }));
        }
    }

    /// With `--call-graph lbr`, the processor lists the calls that have not returned, innermost first. They need no
    /// frame records, so they replace whatever callers were found for the user pc.
    #[cold]
    fn take_lbr_stack(&mut self, calls: impl Iterator<Item = u64>, frames: &mut Vec<StackFrame>) -> Stop {
        let is_user_pc =
            |frame: &StackFrame| frame.origin == Origin::Sampled && !self.unwinder.location(frame.location).kernel;
        match frames.iter().position(is_user_pc) {
            Some(index) => frames.truncate(index + 1),
            None => frames.push(StackFrame::MISSING),
        }
        for call in calls {
            // Without the code, an address inside the call names the caller as well as its return address would.
            let address = call.wrapping_add(self.instruction_length(call).unwrap_or(1));
            frames.push(self.given_frame(StoredFrame { address, origin: Origin::Chain, kernel: false }));
        }
        let is_complete = frames.iter().any(|frame| {
            !self.unwinder.location(frame.location).kernel
                && self.unwinder.is_start_routine(frame.location, self.objects)
        });
        if is_complete { Stop::Root } else { Stop::ChainEnded }
    }

    fn instruction_length(&mut self, address: u64) -> Option<u64> {
        let mapping = self.process.find(address)?;
        let image = self.objects.image(mapping.object)?;
        let address = image.address_of_offset(mapping.offset_of(address))?;
        let code = Code { target: image.target()?, region: image.code_at(address)? };
        Some(code.decode(address)?.length.into())
    }
}
