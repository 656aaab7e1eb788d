//! A function's frame at one instruction.

use crate::Origin;
use crate::descriptor::{Arch, Record};
use crate::walk::{Rule, Source};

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
    /// It rests on a way to a return alone, and that crosses calls which might not return.
    pub is_unconfirmed: bool,
    /// The first of two addresses is the function's start. Every return address after it, up to and including the
    /// second, has this layout.
    pub calls: Option<(u64, u64)>,
}

impl Layout {
    pub fn new(arch: &'static Arch, rule: Rule) -> Self {
        let origin =
            if matches!(rule.return_address(), Source::Register(..)) { Origin::LinkRegister } else { Origin::Code };
        if arch.saves_link_in_caller {
            return Self::with_back_chain(arch, rule, origin);
        }
        let pointer_intact =
            arch.frame_pointers.first().is_some_and(|&fp| rule.frame_pointers()[0] == Source::Register(fp, 0));
        let record = arch.records.iter().find(|record| {
            let fixed = record.rule(arch);
            fixed.return_address() == rule.return_address()
                && rule.frame_pointers().contains(&fixed.frame_pointers()[0])
        });
        Self { rule, origin, record, pointer_intact, prologue: None, is_unconfirmed: false, calls: None }
    }

    /// The instruction that opens a frame also stores the back chain, so any frame has one.
    fn with_back_chain(arch: &'static Arch, rule: Rule, origin: Origin) -> Self {
        let pointer_intact = rule.cfa() == Source::Register(arch.sp, 0);
        let is_saved = matches!(rule.return_address(), Source::Memory(..));
        let record = arch.records.iter().find(|record| !pointer_intact && record.return_address.is_some() == is_saved);
        Self { rule, origin, record, pointer_intact, prologue: None, is_unconfirmed: false, calls: None }
    }

    /// Follows the back chain where one is in place. `alloca` moves it along with sp, so it holds on every path.
    pub(super) fn by_back_chain(self, arch: &Arch) -> Self {
        let is_usable = |record: &&Record| arch.saves_link_in_caller && record.return_address.is_some();
        match self.record.filter(is_usable).filter(|_| !self.saves_in_own_frame()) {
            Some(record) => Self { rule: record.rule(arch), origin: Origin::FrameRecord, ..self },
            None => self,
        }
    }

    pub(super) fn saves_in_own_frame(&self) -> bool {
        let (cfa, return_address) = (self.rule.cfa(), self.rule.return_address());
        matches!((cfa, return_address), (Source::Register(a, top), Source::Memory(b, slot)) if a == b && slot < top)
    }

    pub(super) fn saves_return_address(&self) -> bool {
        matches!(self.rule.return_address(), Source::Memory(..))
    }

    /// Whether the layout's slots are those of a frame record, or it counts from a frame pointer. Only the prologue
    /// says whether the function has set that pointer, unless it is in the mask of the `overwritten` ones.
    pub(super) fn may_have_frame_pointer(&self, arch: &Arch, overwritten: u64) -> bool {
        let Source::Memory(base, return_slot) = self.rule.return_address() else { return self.has_short_record(arch) };
        let has_slots_of = |record: &Record| {
            let distance = record.return_address.map(|offset| record.saved_pointer - offset);
            let mut saved = arch.frame_pointers.iter().zip(self.rule.frame_pointers());
            let slot = distance.map(|distance| Source::Memory(base, return_slot.wrapping_add(distance)));
            overwritten >> record.pointer & 1 == 0
                && saved.any(|(&pointer, source)| pointer == record.pointer && Some(source) == slot)
        };
        base != arch.sp || arch.records.iter().any(has_slots_of)
    }

    fn has_short_record(&self, arch: &Arch) -> bool {
        !self.pointer_intact && arch.records.iter().any(|record| record.return_address.is_none())
    }

    /// Takes from its register whatever the way out does not reload.
    ///
    /// Where two paths meet before an epilogue, one may have saved and restored a register and the other never
    /// saved it. The register is right on both, and the slot is not.
    pub(super) fn with_registers_of(mut self, arch: &'static Arch, exit: &Rule) -> Self {
        if self.record.is_some() {
            return self;
        }
        let pick = |ours, exit| if matches!(exit, Source::Register(..)) { exit } else { ours };
        let (ours, at_exit) = (self.rule.frame_pointers(), exit.frame_pointers());
        let return_address = pick(self.rule.return_address(), exit.return_address());
        let frame_pointers = core::array::from_fn(|index| pick(ours[index], at_exit[index]));
        self.rule = Rule::from_sources(arch, self.rule.cfa(), return_address, frame_pointers);
        let plain = Self::new(arch, self.rule);
        let origin = if self.saves_return_address() { self.origin } else { plain.origin };
        Self { origin, pointer_intact: self.pointer_intact || plain.pointer_intact, ..self }
    }

    /// Whether the layout has a record whose frame pointer the way out has yet to restore.
    pub(super) fn keeps_record_until(&self, arch: &Arch, exit: &Rule) -> bool {
        let mut restored = arch.frame_pointers.iter().zip(exit.frame_pointers());
        self.record.is_some_and(|record| {
            restored.any(|(&pointer, source)| pointer == record.pointer && matches!(source, Source::Memory(..)))
        })
    }
}
