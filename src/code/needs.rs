//! What a rule needs of the registers and the stack, and so which instructions leave it true.

use crate::descriptor::{Arch, Effect};
use crate::walk::{Rule, Source};

pub(super) struct Needs {
    arch: &'static Arch,
    pub rule: Rule,
    /// The mask of the registers that the rule counts from.
    pub used: u64,
    /// The mask of the registers whose first value the caller needs back.
    preserved: u64,
    /// The mask of the registers that still hold one of the caller's values.
    unsaved: u64,
}

fn sources(rule: &Rule) -> impl Iterator<Item = Source> {
    [rule.cfa(), rule.return_address()].into_iter().chain(rule.frame_pointers())
}

fn has(mask: u64, register: u8) -> bool {
    mask >> register & 1 == 1
}

impl Needs {
    /// A row also says whether the kernel's frame pointer is still the caller's. With `keeps_pointer`, that counts too.
    pub fn of(arch: &'static Arch, rule: Rule, keeps_pointer: bool) -> Self {
        let pointer = arch.frame_pointers.first().filter(|_| keeps_pointer).map_or(0, |pointer| 1 << pointer);
        let (mut used, mut unsaved) = (1 << arch.sp | pointer, 0);
        for source in sources(&rule) {
            if let Source::Register(base, _) | Source::Memory(base, _) | Source::StoredSp { base, .. } = source {
                used |= 1 << base;
                unsaved |= u64::from(source == Source::Register(base, 0)) << base;
            }
        }
        let preserved = arch.frame_pointers.iter().fold(1 << arch.return_register(), |mask, it| mask | 1 << it);
        Self { arch, rule, used, preserved, unsaved }
    }

    /// Whether a walk still has the rule's registers when it comes to a return address.
    pub fn outlive_call(&self) -> bool {
        let kept: u64 =
            self.arch.frame_pointers.iter().fold(1 << self.arch.sp | 1 << Rule::CFA, |mask, it| mask | 1 << it);
        self.used & !kept == 0
    }

    /// Whether a layout that holds before an effect may be another after it.
    #[inline]
    pub fn may_end_at(&self, effect: &Effect) -> bool {
        let arch = self.arch;
        effect.written() & self.used != 0
            || match *effect {
                // It may finish a frame record, or hand the caller's sp to an epilogue that other functions share.
                Effect::Add { to, from, .. } => {
                    (has(self.used, from) && arch.records.iter().any(|it| it.pointer == to))
                        || (has(self.preserved, to)
                            && to != arch.return_register()
                            && !has(arch.callee_saved.into(), to))
                }
                // powerpc saves its return address by way of another register.
                Effect::Store { from, .. } if Some(from) == arch.resolver_link => {
                    matches!(self.rule.return_address(), Source::Register(..))
                }
                Effect::Load { to, base, offset } => has(self.preserved, to) && self.is_slot(base, offset),
                Effect::Store { from, base, offset } => {
                    (has(self.unsaved, from) && base == arch.sp)
                        || (has(self.preserved, from) && self.is_slot(base, offset))
                }
                _ => false,
            }
    }

    /// Whether a layout that holds after an effect may have been another before it. A store can fill one of its slots
    /// from any register, and through a base that is not the rule's.
    pub fn may_begin_at(&self, effect: &Effect) -> bool {
        let arch = self.arch;
        let is_link = |register| [arch.link, arch.resolver_link].contains(&Some(register));
        self.may_end_at(effect)
            || effect.written() & arch.link.map_or(0, |link| 1 << link) != 0
            || match *effect {
                Effect::Store { from, base, offset } => {
                    is_link(from) || (has(self.preserved, from) && has(self.used, base)) || self.is_slot(base, offset)
                }
                Effect::StoreMultiple { .. } => true,
                _ => false,
            }
    }

    /// Whether the rule reads the word at `base + offset`.
    fn is_slot(&self, base: u8, offset: i32) -> bool {
        has(self.used, base) && sources(&self.rule).any(|source| source == Source::Memory(base, offset))
    }
}
