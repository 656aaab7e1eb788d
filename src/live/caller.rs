//! The few registers that lead on from a function that has made a call. To clear a whole set costs more than a step.

use core::mem::MaybeUninit;

use super::native::native;
use crate::Registers;
use crate::arch::NATIVE;
use crate::descriptor::MAX_FRAME_POINTERS;
use crate::walk::Start;

pub(super) struct CallerRegisters {
    pc: u64,
    sp: u64,
    frame_pointers: [u64; MAX_FRAME_POINTERS],
}

impl CallerRegisters {
    /// Those of the calling function, with the pc at this call.
    #[inline(always)]
    pub fn load() -> Option<Self> {
        let (arch, native) = NATIVE.zip(native())?;
        let mut slots = [MaybeUninit::uninit(); Registers::COUNT];
        // SAFETY: a loader writes only the slots of perf's register numbers, and there is one for each of those.
        unsafe { (native.regs_load)(slots.as_mut_ptr().cast()) };
        // SAFETY: the loader has written the slot of every general register.
        let slot = |number: u8| unsafe { slots[usize::from(number)].assume_init() };
        let frame_pointers = core::array::from_fn(|index| arch.frame_pointers.get(index).copied().map_or(0, slot));
        Some(Self { pc: slot(native.pc_slot), sp: slot(arch.sp), frame_pointers })
    }
}

impl Start for CallerRegisters {
    #[inline(always)]
    fn value(&self, number: u8) -> Option<u64> {
        match NATIVE? {
            arch if number == arch.pc => Some(self.pc),
            arch if number == arch.sp => Some(self.sp),
            arch => self.frame_pointers.get(arch.frame_pointers.iter().position(|&it| it == number)?).copied(),
        }
    }

    fn all(&self) -> Option<&Registers> {
        None
    }
}
