//! A function's frame at one instruction, and the range of code in which it stays the same.

use core::ops::Range;

use crate::Origin;
use crate::abi::Pc;
use crate::descriptor::{Arch, Code, Effect, Flow, Insn, Record};
use crate::walk::{Rule, Source};

/// The most instructions after a pc that are read only to widen its layout's range.
const LONGEST_RUN: usize = 4096;

/// A function's frame at one instruction.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Layout {
    pub rule: Rule,
    /// The origin of the frame that the rule finds.
    pub origin: Origin,
    /// The fixed record that is in place.
    pub record: Option<&'static Record>,
    /// The frame pointer that the kernel follows still has the caller's value.
    pub pointer_intact: bool,
    /// In stripped code, the start of the prologue that the layout was read from.
    pub prologue: Option<u64>,
    pub extent: Extent,
}

/// What is known of the code around a pc that has the same layout. Addresses carry the mode bit.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Extent {
    Pc,
    /// The code runs straight from this address to the pc.
    StraightFrom(u64),
    /// Every return address after `start`, up to and including `end`.
    Calls {
        start: u64,
        end: u64,
    },
}

impl Layout {
    pub fn new(arch: &'static Arch, rule: Rule) -> Self {
        let origin =
            if matches!(rule.return_address, Source::Register(..)) { Origin::LinkRegister } else { Origin::Code };
        if arch.saves_link_in_caller {
            return Self::with_back_chain(arch, rule, origin);
        }
        let pointer_intact =
            arch.frame_pointers.first().is_some_and(|&fp| rule.frame_pointers[0] == Source::Register(fp, 0));
        let record = arch.records.iter().find(|record| {
            let fixed = record.rule(arch);
            fixed.return_address == rule.return_address && rule.frame_pointers.contains(&fixed.frame_pointers[0])
        });
        Self { rule, origin, record, pointer_intact, prologue: None, extent: Extent::Pc }
    }

    /// The instruction that opens a frame also stores the back chain, so any frame has one.
    fn with_back_chain(arch: &'static Arch, rule: Rule, origin: Origin) -> Self {
        let pointer_intact = rule.cfa == Source::Register(arch.sp, 0);
        let is_saved = matches!(rule.return_address, Source::Memory(..));
        let record = arch.records.iter().find(|record| !pointer_intact && record.return_address.is_some() == is_saved);
        Self { rule, origin, record, pointer_intact, prologue: None, extent: Extent::Pc }
    }

    pub(super) fn saves_return_address(&self) -> bool {
        matches!(self.rule.return_address, Source::Memory(..))
    }

    /// Takes from its register whatever the way out does not reload.
    ///
    /// Where two paths meet before an epilogue, one may have saved and restored a register and the other never
    /// saved it. The register is right on both, and the slot is not.
    pub(super) fn with_registers_of(mut self, arch: &'static Arch, exit: &Rule) -> Self {
        if self.record.is_some() {
            return self;
        }
        let ours = self.rule.frame_pointers.iter_mut().chain([&mut self.rule.return_address]);
        for (source, exit) in ours.zip(exit.frame_pointers.iter().chain([&exit.return_address])) {
            if matches!(exit, Source::Register(..)) {
                *source = *exit;
            }
        }
        let plain = Self::new(arch, self.rule);
        let origin = if self.saves_return_address() { self.origin } else { plain.origin };
        Self { origin, pointer_intact: self.pointer_intact || plain.pointer_intact, ..self }
    }

    /// Whether the layout has a record whose frame pointer the way out has yet to restore.
    pub(super) fn keeps_record_until(&self, arch: &Arch, exit: &Rule) -> bool {
        let mut restored = arch.frame_pointers.iter().zip(exit.frame_pointers);
        self.record.is_some_and(|record| {
            restored.any(|(&pointer, source)| pointer == record.pointer && matches!(source, Source::Memory(..)))
        })
    }

    /// The addresses around `pc`, for which this layout was read, that have it too. They are of the same kind as
    /// `pc`, return addresses or interrupted ones, and carry its mode bit.
    pub fn range(&self, code: &Code<'_>, pc: Pc) -> Range<u64> {
        let first = match self.extent {
            Extent::Calls { start, end } => return start.saturating_add(1)..end.saturating_add(1),
            _ if pc.after_call => return pc.address..pc.address.saturating_add(1),
            Extent::StraightFrom(first) => first,
            Extent::Pc => pc.address,
        };
        let (mut start, mut address, mut beyond_pc) = (first, first, 0..LONGEST_RUN);
        while let Some(insn) = code.decode(address) {
            let ends_range = self.may_change_at(code.target.arch, &insn);
            if address >= pc.address && (ends_range || beyond_pc.next().is_none()) {
                break;
            }
            address = address.saturating_add(insn.span());
            start = if ends_range { address } else { start };
        }
        start.min(pc.address)..address.max(pc.address).saturating_add(1)
    }

    /// Whether the next instruction may have another layout than `insn` has.
    fn may_change_at(&self, arch: &Arch, insn: &Insn) -> bool {
        let falls_through = matches!(insn.flow, Flow::Next | Flow::Branch(_) | Flow::Literal(_)) && insn.skip == 0;
        if !falls_through || insn.span() != u64::from(insn.length) || insn.links {
            return true;
        }
        let Rule { cfa, return_address, frame_pointers } = self.rule;
        let sources = [cfa, return_address].into_iter().chain(frame_pointers);
        let is_preserved = |register| register == arch.return_register() || arch.frame_pointers.contains(&register);
        // A slot of the rule, or one that another base register may reach.
        let may_be_slot = |base, offset| {
            sources.clone().any(|it| matches!(it, Source::Memory(own, at) if own == base && at == offset))
                || base != arch.sp && arch.frame_pointers.contains(&base) && self.origin == Origin::FrameRecord
        };
        let used = sources.clone().fold(1 << arch.sp, |mask, source| match source {
            Source::Register(base, _) | Source::Memory(base, _) | Source::StoredSp { base, .. } => mask | 1u64 << base,
            Source::Unknown => mask,
        });
        insn.written() & used != 0
            || insn.effects().iter().any(|effect| match *effect {
                Effect::Add { to, from, .. } => from == arch.sp && is_preserved(to),
                Effect::Load { to, base, offset } => is_preserved(to) && may_be_slot(base, offset),
                Effect::Store { from, base, offset } => {
                    may_be_slot(base, offset) || base != arch.sp && is_preserved(from)
                }
                Effect::LoadMultiple { base, .. } | Effect::StoreMultiple { base, .. } => used >> base & 1 == 1,
                _ => false,
            })
    }
}
