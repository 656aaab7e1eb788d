//! Go's own table of frame sizes, `pcsp` in its `pclntab`. Like DWARF it is a second pass, but `strip` leaves it.

use super::Binary;
use super::methods::row_of;
use crate::code;
use crate::descriptor::{Arch, Code};
use crate::walk::{Next, Pc, Row, Rule, Source};
use crate::{Function, Origin, Stop};

/// Go marks its signal handlers as the top of a stack, but they return to the kernel's trampoline like any other.
const SIGNAL_HANDLERS: [&[u8]; 2] = [b"runtime.sigtramp", b"runtime.cgoSigtramp"];
/// The runtime's signal handler makes an interrupted goroutine call this.
const PREEMPTION: &[u8] = b"runtime.asyncPreempt";

impl Binary {
    /// The row of `pc`, if that is in a Go function.
    pub(super) fn row_in_go(&self, code: &Code<'_>, pc: Pc, function: Option<Function>) -> Option<Row> {
        let (arch, next) = (self.target.arch, self.next_by_pclntab(pc)?);
        // Without frame records, the code has nothing to add to the table.
        if matches!(next, Next::Stop(Stop::Root) | Next::Injected(_)) || arch.kernel_chain.record.is_none() {
            return Some(Row::new(next));
        }
        let Ok(layout) = code::read(code, pc, function) else { return Some(Row::new(next)) };
        let from_code = row_of(&layout, layout.origin);
        // With a link register, Go puts its record just below sp, where the kernel reads it and no sample holds it.
        let record_is_sampled = layout.origin == Origin::FrameRecord && arch.link.is_none();
        Some(if record_is_sampled { from_code } else { Row { next, ..from_code } })
    }

    pub(super) fn next_by_pclntab(&self, pc: Pc) -> Option<Next> {
        let (arch, address) = (self.target.arch, self.target.arch.lookup_address(pc));
        let function = self.image.go_function(address)?;
        if function.is_top_frame && !SIGNAL_HANDLERS.contains(&function.name) {
            return Some(Next::Stop(Stop::Root));
        }
        // `asyncPreempt` only seems to: it moves sp by constants, which the table holds.
        if function.writes_sp && function.name != PREEMPTION {
            return Some(Next::Stop(Stop::SwitchedStack));
        }
        let size = i32::try_from(function.frame_size(address)?).ok()?;
        let rule = rule_for_frame_size(arch, size)?;
        Some(if function.name == PREEMPTION { Next::Injected(rule) } else { Next::Rule(rule, Origin::Pclntab) })
    }
}

fn rule_for_frame_size(arch: &Arch, size: i32) -> Option<Rule> {
    if size == 0 {
        return Some(Rule::at_entry(arch));
    }
    // A pushed return address lies just above the frame. A link register is saved in the frame's lowest word.
    let return_address = Source::Memory(arch.sp, if arch.link.is_some() { 0 } else { size });
    let cfa = Source::Register(arch.sp, size.checked_add(arch.entry_frame())?);
    // The table doesn't say where the frame pointer is saved, and Go's callers can do without it.
    Some(Rule::new(arch, cfa, return_address, |_| Source::Unknown))
}
