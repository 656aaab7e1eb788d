//! The public walker, over a program that the caller supplies.

use core::ops::ControlFlow;

use super::Program;
use crate::code::{first_pass, helper_depth};
use crate::descriptor::Code;
use crate::walk::{Limits, Pc, Row, Rows, Stack, Stacks, UnwindState, walk_stackframe};
use crate::{Frame, Region, Registers, ReturnAddress, Stop, Target};

const CACHE_SLOTS: usize = 512;

/// A return address of 0 is refused before its row is looked up, so this never matches.
const UNUSED: Pc = Pc { address: 0, after_call: true };
const NOT_CODE: Row = Row::refused(Stop::NotCode);

/// Walks stacks by their frame records and machine code. It never allocates and reads only the memory it is given.
///
/// It remembers the layouts of recent addresses, so keep one walker for one program.
///
/// ```
/// use core::ops::ControlFlow;
/// use fpwalk::{ByteOrder, Region, Registers, Target, Walker};
///
/// // riscv: `jal leaf`, `nop`, and at 0x1008 the leaf's `ret`.
/// let code = [0xef, 0x00, 0x80, 0x00, 0x13, 0x00, 0x00, 0x00, 0x67, 0x80, 0x00, 0x00];
/// let target = Target::from_uname("riscv64", ByteOrder::Little).unwrap();
/// let mut registers = Registers::new();
/// registers.set(target.pc_register(), 0x1008);
/// registers.set(target.sp_register(), 0x8000);
/// registers.set(1, 0x1004); // ra
///
/// let mut addresses = Vec::new();
/// Walker::new(target).walk(&registers, Region::new(0x8000, &[]), &Region::new(0x1000, &code), |frame| {
///     addresses.push(frame.address);
///     ControlFlow::Continue(())
/// });
/// assert_eq!(addresses, [0x1008, 0x1004]);
/// ```
#[derive(Debug)]
pub struct Walker {
    target: Target,
    limits: Limits,
    /// Run-time addresses, and their rows. With no allocator, these stand in for a table of rows for each file.
    pcs: [Pc; CACHE_SLOTS],
    rows: [Row; CACHE_SLOTS],
    /// Counts the rows that have been filled, so that a pc's slots take turns in being given up.
    fills: usize,
}

impl Walker {
    /// A walker for one target, which reports at most 1024 frames.
    pub const fn new(target: Target) -> Self {
        Self { target, limits: Limits::USUAL, pcs: [UNUSED; CACHE_SLOTS], rows: [NOT_CODE; CACHE_SLOTS], fills: 0 }
    }

    /// Sets the most frames that a walk reports before it ends with [`Stop::TooDeep`].
    pub fn set_max_depth(&mut self, frames: usize) {
        self.limits.max_depth = frames;
    }

    /// Drops the remembered layouts. Call it when code is unmapped or replaced.
    pub fn forget_code(&mut self) {
        self.pcs.fill(UNUSED);
    }

    /// Reports the frames of a thread to `visit`, innermost first, and returns why the stack ends.
    ///
    /// `stack` holds the bytes from the thread's sp upward.
    pub fn walk(
        &mut self,
        registers: &Registers,
        stack: Region<'_>,
        program: &impl Program,
        visit: impl FnMut(Frame) -> ControlFlow<()>,
    ) -> Stop {
        self.walk_stacks(registers, &[stack], program, visit)
    }

    /// Like [`walk`](Self::walk), for a thread whose frames lie in several regions: a signal handler's `sigaltstack`
    /// and the stack that it interrupted, or the adjacent segments of a core file.
    ///
    /// The walk starts in the region that holds sp, or else in the first.
    pub fn walk_stacks(
        &mut self,
        registers: &Registers,
        stacks: &[Region<'_>],
        program: &impl Program,
        visit: impl FnMut(Frame) -> ControlFlow<()>,
    ) -> Stop {
        // mips sign-extends its 32-bit addresses.
        let word_mask = self.target.arch.word_mask();
        let regions = stacks.iter().map(|stack| Region::new(stack.address & word_mask, stack.bytes));
        let stack_at = |address| regions.clone().find(|stack| stack.contains(address));
        let sp = registers.get(self.target.sp_register());
        let first = sp.and_then(|sp| stack_at(sp & word_mask)).or(regions.clone().next()).unwrap_or_default();
        self.walk_from(registers, first, &stack_at, program, visit)
    }

    #[inline]
    pub(crate) fn walk_from<S: Stack>(
        &mut self,
        registers: &Registers,
        stack: S,
        stacks: Stacks<'_, S>,
        program: &impl Program,
        mut visit: impl FnMut(Frame) -> ControlFlow<()>,
    ) -> Stop {
        let (limits, address_mask) = (self.limits, self.target.arch.code_address(u64::MAX));
        let mut state = UnwindState::new(self.target, registers, stack, stacks);
        walk_stackframe(&mut state, &mut ProgramRows { walker: self, program }, limits, |pc, origin, _, row, _| {
            visit(Frame::at(address_mask, pc, origin, row))
        })
    }
}

/// The rows of a [`Program`], from its frame records and code.
struct ProgramRows<'a, P> {
    walker: &'a mut Walker,
    program: &'a P,
}

impl<P: Program> ProgramRows<'_, P> {
    fn code_at(&self, pc: Pc) -> Option<Code<'_>> {
        let target = self.walker.target;
        // A signal trampoline may be the first thing in its segment.
        let region = self.program.code(target.arch.lookup_address(pc)).or_else(|| self.program.code(pc.address))?;
        Some(Code { target, region })
    }

    /// Finds the row of `pc` in its spare slots, or else fills a slot.
    #[cold]
    #[inline(never)]
    fn find_or_fill(&mut self, pc: Pc, own_slot: usize) -> usize {
        let spare_slots = pc.spare_slots(CACHE_SLOTS);
        if let Some(slot) = spare_slots.into_iter().find(|&slot| self.walker.pcs[slot] == pc) {
            return slot;
        }
        let mut slots = core::iter::once(own_slot).chain(spare_slots);
        let unused = slots.clone().find(|&slot| self.walker.pcs[slot] == UNUSED);
        let slot = unused.or_else(|| slots.nth(self.walker.fills % (1 + spare_slots.len()))).unwrap_or(own_slot);
        let function = || self.program.function(self.walker.target.arch.lookup_address(pc));
        let filled = self.code_at(pc).map(|code| (pc, first_pass(&code, pc, function()).into()));
        // Where there is no code, some may be mapped later, so no other lookup must find that answer.
        (self.walker.pcs[slot], self.walker.rows[slot]) = filled.unwrap_or((UNUSED, NOT_CODE));
        self.walker.fills = self.walker.fills.wrapping_add(1);
        slot
    }
}

impl<P: Program> Rows for ProgramRows<'_, P> {
    /// A slot of the cache.
    type Key = usize;

    #[inline(always)]
    fn find(&mut self, pc: Pc) -> usize {
        // Each step waits for this, and a good hash would take twice as long.
        let slot = (pc.address ^ pc.address >> CACHE_SLOTS.ilog2()) as usize % CACHE_SLOTS;
        if self.walker.pcs[slot] == pc { slot } else { self.find_or_fill(pc, slot) % CACHE_SLOTS }
    }

    #[inline(always)]
    fn row(&self, slot: usize) -> &Row {
        &self.walker.rows[slot % CACHE_SLOTS]
    }

    fn helper_depth(&mut self, pc: u64, return_address: u64) -> Option<u32> {
        helper_depth(&self.code_at(Pc::interrupted(pc))?, pc, return_address)
    }

    #[inline(always)]
    fn return_address(&self, address: u64, slot: Option<u64>) -> ReturnAddress {
        self.program.return_address(address, slot)
    }
}
