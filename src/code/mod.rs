//! Frame layouts read from machine code.
//!
//! The architectures decode instructions into neutral effects. One data-flow pass (`explore`) runs those effects, and
//! serves twice: from a function's entry to the pc (`from_entry`), and from the pc to a return (`to_exit`). `known`
//! and `stripped` weigh the two, for a pc with a symbol and without.
//!
//! Nothing here allocates, each pass is bounded, and no pass runs inside another.

#[cfg(feature = "std")]
mod ahead;
mod backward;
mod classify;
mod cold;
mod execute;
mod explore;
mod from_entry;
mod known;
mod layout;
mod locate;
mod millicode;
#[cfg(feature = "std")]
mod needs;
mod pushed;
mod returns;
#[cfg(feature = "std")]
mod spread;
mod state;
mod stripped;
#[cfg(feature = "std")]
mod summary;
#[cfg(all(test, feature = "std"))]
mod tests;
mod to_exit;
mod value;
mod worklist;

#[cfg(feature = "std")]
pub(crate) use ahead::row_ahead;
pub(crate) use classify::{PcKind, classify};
#[cfg(feature = "std")]
pub(crate) use known::may_keep_record;
pub(crate) use layout::Layout;
pub(crate) use millicode::helper_depth;
#[cfg(feature = "std")]
pub(crate) use spread::{Coverage, Effort};
#[cfg(feature = "std")]
pub(crate) use summary::{Transfer, likely_start, summarize};

use crate::abi::Pc;
use crate::descriptor::Code;
use crate::walk::{Next, Rule, Source};
use crate::{Origin, Stop};

/// A function's extent, as its symbol gives it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Function {
    pub(crate) start: u64,
    pub(crate) end: u64,
    pub(crate) is_root: bool,
    /// The start is no entry: the code is a function's cold part, or a run of stubs.
    pub(crate) is_fragment: bool,
}

impl Function {
    /// The function that is entered at `start`, with its Thumb bit if it has one, and has `size` bytes.
    pub const fn new(start: u64, size: u64) -> Self {
        Self { start, end: start.saturating_add(size), is_root: false, is_fragment: false }
    }

    /// Marks the function as one in which a thread starts. A walk that reaches it ends with
    /// [`Stop::Root`](crate::Stop::Root).
    pub const fn root(self) -> Self {
        Self { is_root: true, ..self }
    }

    /// A function of which only the entry is known.
    pub(crate) fn entered_at(start: u64) -> Self {
        Self::new(start, backward::LONGEST_FUNCTION)
    }
}

/// The layout at `pc`, whose address has its mode bit.
pub(crate) fn read(code: &Code<'_>, pc: Pc, function: Option<Function>) -> Result<Layout, Stop> {
    let arch = code.target.arch;
    if let Some(back_chain) = arch.unchecked_record.filter(|_| pc.after_call && arch.saves_link_in_caller) {
        let by_record = Layout { origin: Origin::FrameRecord, ..Layout::new(arch, back_chain.rule(arch)) };
        return Ok(known::in_own_frame(code, pc).unwrap_or(by_record));
    }
    // A helper that the decoder takes as part of its call leaves the frame as it was before the call.
    let linking = pc.after_call.then(|| code.call_before(pc.address)).flatten();
    if let Some((call, _)) = linking.filter(|&(call, _)| code.decode(call).is_some_and(|insn| insn.links)) {
        let layout = read(code, Pc::interrupted(call), function)?;
        return Ok(Layout { calls: None, ..layout });
    }
    let layout = match function {
        Some(function) => known::read(code, pc, function),
        None => stripped::read(code, pc, stripped::Wanted::Layout),
    };
    layout.map(|layout| layout.by_back_chain(arch))
}

/// A last try where [`read`] has left a doubt, which searches much code. In a cold part there is no prologue, and the
/// way to a return may run on into another function's cold part.
pub(crate) fn or_as_cold_part(
    layout: Result<Layout, Stop>,
    code: &Code<'_>,
    pc: Pc,
    function: Option<Function>,
) -> Result<Layout, Stop> {
    let is_in_doubt = matches!(layout, Err(Stop::UnknownLayout) | Ok(Layout { is_unconfirmed: true, .. }));
    let may_be_cold = is_in_doubt && function.is_none_or(|function| function.is_fragment);
    may_be_cold.then(|| cold::read(code, pc, function)).flatten().map_or(layout, Ok)
}

/// A rule at `pc` that needs no frame pointer's value, if the frame has a fixed size.
pub(crate) fn rule_from_sp(code: &Code<'_>, pc: Pc, function: Option<Function>) -> Option<Rule> {
    let layout = read(code, pc, function).ok()?;
    if matches!(layout.rule.cfa(), Source::Register(base, _) if base == code.target.arch.sp) && layout.record.is_none()
    {
        return Some(layout.rule);
    }
    let function = function
        .or_else(|| stripped::read(code, pc, stripped::Wanted::Prologue).ok()?.prologue.map(Function::entered_at))?;
    known::rule_from_sp(code, pc, function).filter(|_| !function.is_fragment)
}

/// How to leave the frame at `pc`, by frame records and code alone.
pub(crate) fn first_pass(code: &Code<'_>, pc: Pc, function: Option<Function>) -> Result<Next, Stop> {
    first_pass_in_mode(code, classify::with_mode(code, pc, function), function)
}

/// The same for a pc whose mode bit is known to be right, even if it is clear.
pub(crate) fn first_pass_in_mode(code: &Code<'_>, pc: Pc, function: Option<Function>) -> Result<Next, Stop> {
    Ok(match classify::classify_in_mode(code, pc, function)? {
        PcKind::Settled(next) => next,
        PcKind::InFunction(pc) => or_as_cold_part(read(code, pc, function), code, pc, function)
            .map_or_else(Next::Stop, |it| Next::Rule(it.rule, it.origin)),
    })
}
