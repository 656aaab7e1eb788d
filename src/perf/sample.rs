//! SAMPLE records, borrowed in place.

use super::consts::*;
use super::event::Event;
use super::layout::{Fields, U64};
use crate::abi::{ByteOrder, Registers};

/// The thread of a sample that doesn't say.
pub(crate) const NO_TASK: u32 = u32::MAX;

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Sample<'a> {
    pub(crate) ip: Option<u64>,
    pub(crate) pid: u32,
    pub(crate) tid: u32,
    pub(crate) time: Option<u64>,
    /// The data address.
    pub(crate) address: Option<u64>,
    pub(crate) cpu: Option<u32>,
    /// The event's fixed period, or 1, if the sample has none.
    pub(crate) period: u64,
    pub(crate) chain: Option<&'a [U64]>,
    /// A tracepoint's fields.
    pub(crate) raw_data: &'a [u8],
    /// The source, the target and the flags of each branch, newest first.
    pub(crate) branches: &'a [[U64; 3]],
    /// 1 for 32-bit registers, 2 for 64-bit ones, 0 if there are none.
    pub(crate) abi: u64,
    /// One for each bit of the event's `sample_regs_user`.
    pub(crate) registers: &'a [U64],
    /// The valid part of the dump, from the user's sp up.
    pub(crate) stack: &'a [u8],
    /// The kernel had room for more of the stack, and could not read it.
    pub(crate) stack_ends_early: bool,
    /// What READ holds after its count of members.
    counters: &'a [U64],
    /// The fields before the chain, between it and the registers, and after the stack, for a writer to copy.
    pub(super) parts: [&'a [u8]; 3],
}

impl<'a> Sample<'a> {
    /// `None` if the body is shorter than its fields say.
    #[inline(always)]
    pub(crate) fn parse(body: &'a [u8], event: &Event, order: ByteOrder) -> Option<Self> {
        let mut fields = Fields::new(body, order);
        let mut sample = Self { pid: NO_TASK, tid: NO_TASK, ..Self::default() };
        fields.u64_if(event.has(PERF_SAMPLE_IDENTIFIER))?;
        sample.ip = fields.u64_if(event.has(PERF_SAMPLE_IP))?;
        if event.has(PERF_SAMPLE_TID) {
            (sample.pid, sample.tid) = (fields.u32()?, fields.u32()?);
        }
        sample.time = fields.u64_if(event.has(PERF_SAMPLE_TIME))?;
        sample.address = fields.u64_if(event.has(PERF_SAMPLE_ADDR))?;
        fields.u64_if(event.has(PERF_SAMPLE_ID))?;
        fields.u64_if(event.has(PERF_SAMPLE_STREAM_ID))?;
        if event.has(PERF_SAMPLE_CPU) {
            sample.cpu = Some(fields.u32()?);
            fields.u32()?;
        }
        let fixed_period = if event.is(ATTR_FREQ) { 1 } else { event.period.max(1) };
        sample.period = fields.u64_if(event.has(PERF_SAMPLE_PERIOD))?.unwrap_or(fixed_period);
        if event.has(PERF_SAMPLE_READ) {
            let members = if event.read_format & PERF_FORMAT_GROUP != 0 { fields.u64()? } else { 1 };
            let (times, stride) = counter_layout(event);
            sample.counters = fields.words(members.checked_mul(stride as u64)?.checked_add(times as u64)?)?;
        }
        sample.parts[0] = &body[..body.len() - fields.rest.len()];
        if let Some(count) = fields.u64_if(event.has(PERF_SAMPLE_CALLCHAIN))? {
            sample.chain = Some(fields.words(count)?);
        }
        let middle = fields.rest;
        if event.has(PERF_SAMPLE_RAW) {
            let size = fields.u32()?;
            sample.raw_data = fields.bytes(size.into())?;
            if event.is_off_cpu() && sample.chain.is_none() {
                let chain;
                (sample.pid, sample.tid, sample.period, chain) = off_cpu_fields(sample.raw_data, order)?;
                (sample.chain, sample.ip) = (Some(chain), chain.get(1).map(|entry| entry.get(order)));
            }
        }
        if let Some(count) = fields.u64_if(event.has(PERF_SAMPLE_BRANCH_STACK))? {
            let has = |bit| u64::from(event.branch_sample_type & bit != 0);
            fields.words(has(PERF_SAMPLE_BRANCH_HW_INDEX))?;
            sample.branches = fields.words(count.checked_mul(3)?)?.as_chunks().0;
            fields.words(count * has(PERF_SAMPLE_BRANCH_COUNTERS))?;
        }
        sample.parts[1] = &middle[..middle.len() - fields.rest.len()];
        if let Some(abi @ 1..) = fields.u64_if(event.has(PERF_SAMPLE_REGS_USER))? {
            sample.abi = abi & 3;
            sample.registers = fields.words(event.sample_regs_user.count_ones().into())?;
            if abi & PERF_SAMPLE_REGS_ABI_SIMD != 0 {
                let vectors = fields.u64()?.checked_mul(fields.u64()?)?;
                let predicates = fields.u64()?.checked_mul(fields.u64()?)?;
                fields.words(vectors.checked_add(predicates)?)?;
            }
        }
        if let Some(size @ 1..) = fields.u64_if(event.has(PERF_SAMPLE_STACK_USER))? {
            let dump = fields.bytes(size)?;
            sample.stack = &dump[..fields.u64()?.min(size) as usize];
            sample.stack_ends_early = sample.stack.len() < dump.len();
        }
        sample.parts[2] = fields.rest;
        Some(sample)
    }

    /// Pairs of perf's register index and value.
    pub(crate) fn register_values(&self, event: &Event, order: ByteOrder) -> impl Iterator<Item = (u32, u64)> + 'a {
        let mut mask = event.sample_regs_user;
        self.registers.iter().map(move |value| {
            let index = mask.trailing_zeros();
            mask &= mask.wrapping_sub(1);
            (index, value.get(order))
        })
    }

    /// Replaces what a set holds. It is too large to be made anew for each sample.
    pub(crate) fn read_user_registers(&self, event: &Event, order: ByteOrder, registers: &mut Registers) {
        registers.clear_for(if self.registers.is_empty() { 0 } else { event.sample_regs_user });
        self.register_values(event, order).for_each(|(index, value)| registers.set(index as _, value));
    }

    /// Pairs of event id and running total. With these, one record stands for a sample of each member of its group.
    pub(crate) fn counters(
        &self,
        event: &Event,
        order: ByteOrder,
    ) -> Option<impl Iterator<Item = (u64, u64)> + use<'a>> {
        if self.counters.is_empty() || event.read_format & PERF_FORMAT_ID == 0 {
            return None;
        }
        let (times, stride) = counter_layout(event);
        // A group's times come first; a lone counter's stand between its value and its id.
        let (skip, gap) = if event.read_format & PERF_FORMAT_GROUP != 0 { (times, 0) } else { (0, times) };
        let members = self.counters[skip..].chunks_exact(stride + gap);
        Some(members.map(move |member| (member[gap + 1].get(order), member[0].get(order))))
    }

    /// The cookie of the later record that holds the user part of the chain.
    #[inline]
    pub(crate) fn deferred_cookie(&self, order: ByteOrder) -> Option<u64> {
        let [.., mark, cookie] = self.chain? else { return None };
        (mark.get(order) == PERF_CONTEXT_USER_DEFERRED).then(|| cookie.get(order))
    }
}

/// From perf 6.16 on, an off-CPU sample has its pid, tid, period and chain in the raw data.
#[cold]
fn off_cpu_fields(raw_data: &[u8], order: ByteOrder) -> Option<(u32, u32, u64, &[U64])> {
    let mut fields = Fields::new(raw_data, order);
    let (pid, tid, period, count) = (fields.u32()?, fields.u32()?, fields.u64()?, fields.u64()?);
    Some((pid, tid, period, fields.words(count)?))
}

/// The number of words for the times, and for each member.
fn counter_layout(event: &Event) -> (usize, usize) {
    let count = |bits: u64| (event.read_format & bits).count_ones() as usize;
    (
        count(PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING),
        1 + count(PERF_FORMAT_ID | PERF_FORMAT_LOST),
    )
}
