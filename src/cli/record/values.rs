//! The values of `record`'s flags, as perf spells them.

use crate::record::clock::SECOND;
use crate::record::{MAX_STACK_BYTES, Rate, Switch, page_size};

const MAX_RING_BYTES: u64 = 1 << 30;
const BYTE_UNITS: [(char, u64); 4] = [('B', 1), ('K', 1 << 10), ('M', 1 << 20), ('G', 1 << 30)];
const TIME_UNITS: [(char, u64); 4] = [('s', SECOND), ('m', 60 * SECOND), ('h', 3600 * SECOND), ('d', 86_400 * SECOND)];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum CallGraph {
    FramePointers,
    /// With the size of the stack's copy, if one was given.
    Dwarf(Option<u32>),
}

pub(super) fn positive(text: &str) -> Result<u64, String> {
    text.parse().ok().filter(|number| (1..1 << 63).contains(number)).ok_or("give a whole number above 0".into())
}

fn with_unit(text: &str, units: &[(char, u64)]) -> Option<u64> {
    units.iter().find_map(|&(unit, size)| positive(text.strip_suffix(unit)?).ok()?.checked_mul(size))
}

pub(super) fn bytes(text: &str) -> Result<u64, String> {
    with_unit(text, &BYTE_UNITS).ok_or("give a size with B, K, M or G, such as 8M".into())
}

pub(super) fn nanoseconds(text: &str) -> Result<u64, String> {
    with_unit(text, &TIME_UNITS).ok_or("give a time with s, m, h or d, such as 10m".into())
}

pub(super) fn switch(text: &str) -> Result<Switch, String> {
    let limit = bytes(text).map(Switch::Bytes).or(nanoseconds(text).map(Switch::Nanoseconds)).ok();
    let switch = limit.or((text == "signal").then_some(Switch::Signal));
    switch.ok_or("give `signal`, a size with B, K, M or G, or a time with s, m, h or d".into())
}

pub(super) fn frequency(text: &str) -> Result<Rate, String> {
    if text == "max" {
        Ok(Rate::Highest)
    } else {
        positive(text).map(Rate::Frequency).map_err(|why| why + ", or `max`")
    }
}

pub(super) fn call_graph(text: &str) -> Result<CallGraph, String> {
    match (text, text.strip_prefix("dwarf,").map(str::parse::<u32>)) {
        ("fp", _) => Ok(CallGraph::FramePointers),
        ("dwarf", _) => Ok(CallGraph::Dwarf(None)),
        (_, Some(Ok(bytes @ 1..=MAX_STACK_BYTES))) => Ok(CallGraph::Dwarf(Some(bytes.next_multiple_of(8)))),
        _ => Err(format!("give fp, dwarf, or dwarf,BYTES with 8 to {MAX_STACK_BYTES} bytes")),
    }
}

pub(super) fn ring_bytes(text: &str) -> Result<u64, String> {
    let of_pages = || positive(text).ok()?.checked_mul(page_size() as u64);
    let bytes = with_unit(text, &BYTE_UNITS).or_else(of_pages).filter(|&bytes| bytes <= MAX_RING_BYTES);
    bytes.ok_or_else(|| format!("give a number of pages, or a size such as 512K, up to {}M", MAX_RING_BYTES >> 20))
}
