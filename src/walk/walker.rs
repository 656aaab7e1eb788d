//! The public walker, over a program that the caller supplies.

use core::ops::ControlFlow;

use super::{Frame, Guide, MAX_DEPTH, Next, Origin, Pc, Program, ReturnAddress, Stop, Stride, Walk};
use crate::code::{Code, first_pass, helper_depth};
use crate::{Region, Registers, Target};

const CACHE_SETS: usize = 64;
/// Reading a function costs as much as hundreds of steps, so two busy addresses must not push each other out.
const CACHE_WAYS: usize = 4;
const STRIDES: usize = 512;

type CacheSet = [Option<(Pc, Next)>; CACHE_WAYS];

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
    max_depth: usize,
    cache: [CacheSet; CACHE_SETS],
    /// By return address. One that is pushed out is soon made again from `cache`.
    strides: [Option<(u64, Stride)>; STRIDES],
}

impl Walker {
    /// A walker for one target, which reports at most 1024 frames.
    pub const fn new(target: Target) -> Self {
        Self { target, max_depth: MAX_DEPTH, cache: [[None; CACHE_WAYS]; CACHE_SETS], strides: [None; STRIDES] }
    }

    /// Sets the most frames that a walk reports before it ends with [`Stop::TooDeep`].
    pub fn set_max_depth(&mut self, frames: usize) {
        self.max_depth = frames;
    }

    /// Drops the remembered layouts. Call it when code is unmapped or replaced.
    pub fn forget_code(&mut self) {
        self.cache.as_flattened_mut().fill(None);
        self.strides.fill(None);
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
        let (max_depth, code_mask) = (self.max_depth, self.target.arch.code_address(u64::MAX));
        let mut walk = Walk::new(self.target, registers, stack);
        walk.run(max_depth, &mut ProgramGuide { walker: self, program, visit, code_mask })
    }
}

struct ProgramGuide<'a, P, V> {
    walker: &'a mut Walker,
    program: &'a P,
    visit: V,
    code_mask: u64,
}

/// An address's place in a table whose size is a power of two.
#[inline(always)]
fn place(address: u64, size: usize) -> usize {
    (address.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - size.ilog2())) as usize
}

#[cold]
#[inline(never)]
fn study(target: Target, program: &impl Program, pc: Pc, set: &mut CacheSet) -> Result<Next, Stop> {
    let inside = target.arch.lookup_address(pc);
    // A signal trampoline may be the first thing in its segment.
    let region = program.code(inside).or_else(|| program.code(pc.address)).ok_or(Stop::NotCode)?;
    let next = first_pass(&Code { target, region }, pc, program.function(inside))?;
    set.rotate_right(1);
    set[0] = Some((pc, next));
    Ok(next)
}

impl<P: Program, V: FnMut(Frame) -> ControlFlow<()>> Guide for ProgramGuide<'_, P, V> {
    #[inline]
    fn enter(&mut self, pc: Pc, origin: Origin, next: &mut Next) -> Result<ControlFlow<()>, Stop> {
        let target = self.walker.target;
        let set = &mut self.walker.cache[place(pc.address, CACHE_SETS)];
        *next = match set.iter().flatten().find(|(cached, _)| *cached == pc) {
            Some((_, next)) => *next,
            None => match study(target, self.program, pc, set) {
                Ok(next) => next,
                Err(stop) if origin == Origin::Sampled => Next::Stop(stop),
                Err(stop) => return Err(stop),
            },
        };
        if let (Next::Rule(rule, origin), true) = (&*next, pc.after_call)
            && let Some(stride) = Stride::of(target.arch, rule, *origin)
        {
            self.walker.strides[place(pc.address, STRIDES)] = Some((pc.address, stride));
        }
        Ok((self.visit)(Frame::at(target, pc, origin, next)))
    }

    #[inline(always)]
    fn stride(&self, address: u64) -> Option<&Stride> {
        let (known, stride) = self.walker.strides[place(address, STRIDES)].as_ref()?;
        (*known == address).then_some(stride)
    }

    #[inline(always)]
    fn pass(&mut self, address: u64, origin: Origin) -> ControlFlow<()> {
        let address = address & self.code_mask;
        (self.visit)(Frame { address, lookup_address: address.wrapping_sub(1), origin })
    }

    fn helper_depth(&mut self, pc: u64, return_address: u64) -> Option<u32> {
        helper_depth(&Code { target: self.walker.target, region: self.program.code(pc)? }, pc, return_address)
    }

    #[inline]
    fn return_address(&self, address: u64, slot: Option<u64>) -> ReturnAddress {
        self.program.return_address(address, slot)
    }
}
