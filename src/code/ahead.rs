//! Takes a pc's row from code further on, which spares most pcs of a hot function a reading of their own.
//!
//! `spread` fills rows forward from a pc. The code before that pc has the same row too, as far back as the last
//! instruction that touches the frame.

use core::ops::Range;

use super::needs::Needs;
use crate::descriptor::{Code, Flow};
use crate::walk::{Next, Row};

/// The most instructions on the way to a filled row.
const REACH: usize = 48;

/// The nearest address, from the given one on, whose row is filled, and that row.
type NextFilled<'a> = &'a dyn Fn(u64) -> Option<(u64, Row)>;

/// The row that the code from the interrupted `pc` leads to with its frame untouched, and the addresses on the way.
pub(crate) fn row_ahead(code: &Code<'_>, pc: u64, next_filled: NextFilled<'_>) -> Option<(Vec<Range<u64>>, Row)> {
    let arch = code.target.arch;
    let row_at = |address, filled: &Option<(u64, Row)>| filled.filter(|&(start, _)| start == address).map(|it| it.1);
    let (mut runs, mut effects) = (Vec::new(), Vec::new());
    let (mut start, mut address, mut filled) = (pc, pc, next_filled(pc));
    let mut instructions = 0..REACH;
    let row = loop {
        instructions.next()?;
        let insn = code.decode(address).filter(|insn| insn.written() >> arch.sp & 1 == 0)?;
        effects.extend_from_slice(insn.effects());
        if insn.span() != u64::from(insn.length) {
            effects.extend_from_slice(code.decode(address.wrapping_add(insn.length.into()))?.effects());
        }
        address = address.checked_add(insn.span())?;
        match insn.flow {
            Flow::Next | Flow::Literal(_) => {}
            Flow::Branch(target) => {
                if let Some(row) = row_at(target, &next_filled(target)) {
                    break row;
                }
            }
            Flow::Jump(target) => {
                runs.push(start..address);
                (start, address, filled) = (target, target, next_filled(target));
            }
            // A call may never return.
            _ => return None,
        }
        if let Some(row) = row_at(address, &filled) {
            break row;
        }
    };
    runs.extend((start < address).then_some(start..address));
    let Next::Rule(rule, _) = row.next else { return None };
    let needs = Needs::of(arch, rule, true);
    (!effects.iter().any(|effect| needs.may_begin_at(effect))).then_some((runs, row))
}
