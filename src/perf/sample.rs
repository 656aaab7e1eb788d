//! SAMPLE records, borrowed in place.

use super::event::Event;
use super::layout::{Fields, U64, field, flag, marker};
use crate::abi::{ByteOrder, Registers};

/// Bits of `read_format`.
mod read {
    pub(super) const TIMES: u64 = 0b11;
    pub(super) const ID: u64 = 1 << 2;
    pub(super) const GROUP: u64 = 1 << 3;
    pub(super) const LOST: u64 = 1 << 4;
}

/// Bits of `branch_sample_type`.
const BRANCH_INDEX: u64 = 1 << 17;
const BRANCH_COUNTERS: u64 = 1 << 19;

/// A flag beside the ABI: vector registers follow.
const VECTOR_REGISTERS: u64 = 4;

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
    /// 1 for 32-bit registers, 2 for 64-bit ones, 0 if there are none.
    pub(crate) abi: u64,
    /// One for each bit of the event's `sample_regs_user`.
    pub(crate) registers: &'a [U64],
    /// The valid part of the dump, from the user's sp up.
    pub(crate) stack: &'a [u8],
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
        let word = |fields: &mut Fields, bit| if event.has(bit) { fields.u64().map(Some) } else { Some(None) };
        let mut sample = Self { pid: NO_TASK, tid: NO_TASK, ..Self::default() };
        word(&mut fields, field::IDENTIFIER)?;
        sample.ip = word(&mut fields, field::IP)?;
        if event.has(field::TID) {
            (sample.pid, sample.tid) = (fields.u32()?, fields.u32()?);
        }
        sample.time = word(&mut fields, field::TIME)?;
        sample.address = word(&mut fields, field::ADDR)?;
        word(&mut fields, field::ID)?;
        word(&mut fields, field::STREAM_ID)?;
        if event.has(field::CPU) {
            sample.cpu = Some(fields.u32()?);
            fields.u32()?;
        }
        let fixed_period = if event.is(flag::FREQUENCY) { 1 } else { event.period.max(1) };
        sample.period = word(&mut fields, field::PERIOD)?.unwrap_or(fixed_period);
        if event.has(field::READ) {
            let members = if event.read_format & read::GROUP != 0 { fields.u64()? } else { 1 };
            let (times, stride) = counter_layout(event);
            sample.counters = fields.words(members.checked_mul(stride as u64)?.checked_add(times as u64)?)?;
        }
        sample.parts[0] = &body[..body.len() - fields.rest.len()];
        if let Some(count) = word(&mut fields, field::CALLCHAIN)? {
            sample.chain = Some(fields.words(count)?);
        }
        let middle = fields.rest;
        if event.has(field::RAW) {
            let size = fields.u32()?;
            fields.bytes(size.into())?;
        }
        if let Some(count) = word(&mut fields, field::BRANCH_STACK)? {
            let has = |bit| u64::from(event.branch_sample_type & bit != 0);
            fields.words(count.checked_mul(3 + has(BRANCH_COUNTERS))?.checked_add(has(BRANCH_INDEX))?)?;
        }
        sample.parts[1] = &middle[..middle.len() - fields.rest.len()];
        if let Some(abi @ 1..) = word(&mut fields, field::REGS_USER)? {
            sample.abi = abi & 3;
            sample.registers = fields.words(event.sample_regs_user.count_ones().into())?;
            if abi & VECTOR_REGISTERS != 0 {
                let vectors = fields.u64()?.checked_mul(fields.u64()?)?;
                let predicates = fields.u64()?.checked_mul(fields.u64()?)?;
                fields.words(vectors.checked_add(predicates)?)?;
            }
        }
        if let Some(size @ 1..) = word(&mut fields, field::STACK_USER)? {
            let dump = fields.bytes(size)?;
            sample.stack = &dump[..fields.u64()?.min(size) as usize];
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

    pub(crate) fn user_registers(&self, event: &Event, order: ByteOrder) -> Option<Registers> {
        self.registers.first()?;
        let mut registers = Registers::new();
        self.register_values(event, order).for_each(|(index, value)| registers.set(index as _, value));
        Some(registers)
    }

    /// Pairs of event id and running total. With these, one record stands for a sample of each member of its group.
    pub(crate) fn counters(
        &self,
        event: &Event,
        order: ByteOrder,
    ) -> Option<impl Iterator<Item = (u64, u64)> + use<'a>> {
        if self.counters.is_empty() || event.read_format & read::ID == 0 {
            return None;
        }
        let (times, stride) = counter_layout(event);
        // A group's times come first; a lone counter's stand between its value and its id.
        let (skip, gap) = if event.read_format & read::GROUP != 0 { (times, 0) } else { (0, times) };
        let members = self.counters[skip..].chunks_exact(stride + gap);
        Some(members.map(move |member| (member[gap + 1].get(order), member[0].get(order))))
    }

    /// The cookie of the later record that holds the user part of the chain.
    #[inline]
    pub(crate) fn deferred_cookie(&self, order: ByteOrder) -> Option<u64> {
        let [.., mark, cookie] = self.chain? else { return None };
        (mark.get(order) == marker::USER_DEFERRED).then(|| cookie.get(order))
    }
}

/// The number of words for the times, and for each member.
fn counter_layout(event: &Event) -> (usize, usize) {
    let count = |bits: u64| (event.read_format & bits).count_ones() as usize;
    (count(read::TIMES), 1 + count(read::ID | read::LOST))
}
