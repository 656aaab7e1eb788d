//! A stack of this very process. It holds other functions' variables, some of them borrowed or not initialised, so no
//! Rust reference may ever cover it: every read goes through a raw pointer.

use core::ops::{ControlFlow, Range};

use super::maps;
use crate::walk::Stack;

/// After a stack overflow, sp lies in the gap below its stack.
const LARGEST_OVERFLOW: u64 = 1 << 20;

/// Invariant: `start..end` stays mapped and readable for as long as this is used.
#[derive(Clone, Copy)]
pub(super) struct RunningStack {
    start: u64,
    end: u64,
}

impl RunningStack {
    /// The memory from `sp` to the end of its mapping.
    ///
    /// # Safety
    ///
    /// That mapping must stay as it is while the result is in use.
    pub unsafe fn at(sp: u64) -> Option<Self> {
        maps::scan(|area| {
            if !area.is_readable() || area.end <= sp {
                return ControlFlow::Continue(());
            }
            let is_near = area.start.saturating_sub(sp) < LARGEST_OVERFLOW;
            ControlFlow::Break(is_near.then_some(Self { start: sp.max(area.start), end: area.end }))
        })?
    }
}

impl Stack for RunningStack {
    fn empty(address: u64) -> Self {
        Self { start: address, end: address }
    }

    fn addresses(&self) -> Range<u64> {
        self.start..self.end
    }

    #[inline]
    fn read<const SIZE: usize>(&self, address: u64) -> Option<[u8; SIZE]> {
        let is_inside = self.start <= address && address.checked_add(SIZE as u64)? <= self.end;
        let pointer = core::ptr::with_exposed_provenance::<[u8; SIZE]>(address as usize);
        // SAFETY: the bytes are readable, by the type's invariant, and need no alignment. The read is volatile, so the
        // compiler assumes nothing about what they hold.
        is_inside.then(|| unsafe { pointer.read_volatile() })
    }
}
