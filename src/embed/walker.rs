//! The public walker, over a program that the caller supplies.

use core::ops::ControlFlow;

use super::Program;
use crate::code::{first_pass, helper_depth};
use crate::descriptor::Code;
use crate::walk::{Limits, Pc, Row, Rows, Stack, Stacks, UnwindState, walk_stackframe};
use crate::{Frame, Region, Registers, ReturnAddress, Stop, Target};

const CACHE_SLOTS: usize = 512;
/// Reading a function costs as much as hundreds of steps, so two busy addresses must not push each other out. A row
/// whose own slot is taken goes into another of the same group of so many.
const CACHE_WAYS: usize = 4;

/// The row of one run-time address. With no allocator, these stand in for a table of rows for each file.
#[derive(Clone, Copy, Debug)]
struct CachedRow {
    pc: Pc,
    row: Row,
}

impl CachedRow {
    /// A return address of 0 is refused before its row is looked up, so this never matches.
    const UNUSED: Self = Self { pc: Pc { address: 0, after_call: true }, row: Row::refused(Stop::NotCode) };
}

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
    cache: [CachedRow; CACHE_SLOTS],
    /// Counts the rows that have been filled, so that the slots of a group take turns in being given up.
    fills: usize,
}

impl Walker {
    /// A walker for one target, which reports at most 1024 frames.
    pub const fn new(target: Target) -> Self {
        Self { target, limits: Limits::USUAL, cache: [CachedRow::UNUSED; CACHE_SLOTS], fills: 0 }
    }

    /// Sets the most frames that a walk reports before it ends with [`Stop::TooDeep`].
    pub fn set_max_depth(&mut self, frames: usize) {
        self.limits.max_depth = frames;
    }

    /// Drops the remembered layouts. Call it when code is unmapped or replaced.
    pub fn forget_code(&mut self) {
        self.cache.fill(CachedRow::UNUSED);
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
        walk_stackframe(&mut state, &mut ProgramRows { walker: self, program }, limits, |pc, origin, _, row| {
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

    /// Finds the row of `pc` in the other slots of its group, or else fills one.
    #[cold]
    #[inline(never)]
    fn find_or_fill(&mut self, pc: Pc, own_slot: usize) -> usize {
        let slot_of =
            |wanted| (0..CACHE_WAYS).map(|way| own_slot ^ way).find(|&slot| self.walker.cache[slot].pc == wanted);
        if let Some(slot) = slot_of(pc) {
            return slot;
        }
        let slot = slot_of(CachedRow::UNUSED.pc).unwrap_or(own_slot ^ (self.walker.fills % CACHE_WAYS));
        let function = || self.program.function(self.walker.target.arch.lookup_address(pc));
        let filled = self.code_at(pc).map(|code| CachedRow { pc, row: first_pass(&code, pc, function()).into() });
        // Where there is no code, some may be mapped later, so no other lookup must find that answer.
        self.walker.cache[slot] = filled.unwrap_or(CachedRow::UNUSED);
        self.walker.fills = self.walker.fills.wrapping_add(1);
        slot
    }
}

impl<P: Program> Rows for ProgramRows<'_, P> {
    /// A slot of the cache.
    type Key = usize;

    #[inline(always)]
    fn find(&mut self, pc: Pc) -> usize {
        let slot = pc.hash_below(CACHE_SLOTS);
        if self.walker.cache[slot].pc == pc { slot } else { self.find_or_fill(pc, slot) % CACHE_SLOTS }
    }

    #[inline(always)]
    fn row(&self, slot: usize) -> &Row {
        &self.walker.cache[slot % CACHE_SLOTS].row
    }

    fn helper_depth(&mut self, pc: u64, return_address: u64) -> Option<u32> {
        helper_depth(&self.code_at(Pc::interrupted(pc))?, pc, return_address)
    }

    #[inline(always)]
    fn return_address(&self, address: u64, slot: Option<u64>) -> ReturnAddress {
        self.program.return_address(address, slot)
    }
}
