//! A segment of machine code, and the instruction sets in which it is written.

use super::{Flow, Insn, Target};
use crate::abi::Region;

/// One way to encode instructions, such as ARM or Thumb. Which one applies is a property of a pc.
pub(crate) struct InstructionSet {
    /// Decodes the instruction at an address, which carries the mode bit.
    pub decode: fn(&Code<'_>, u64) -> Option<Insn>,
    pub sieve: Sieve,
    /// Instructions start at multiples of this.
    pub alignment: u8,
    /// How far after its load a constant may lie among the instructions; 0 if compilers put none there.
    pub literal_reach: u16,
    /// The distances from a call to its return address.
    pub call_lengths: &'static [u8],
    /// Whether the frame at an interrupted pc depends on the condition flags, as it does after a conditional `pop`.
    pub depends_on_flags: fn(&Code<'_>, u64) -> bool,
}

/// Quick looks at an instruction's fields, which spare a backward search most of its decoding. Each must let through
/// every instruction of its kind, and may let through any other.
#[derive(Clone, Copy)]
pub(crate) struct Sieve {
    /// Those that lower sp, or call a helper that does.
    pub may_open_frame: fn(&Code<'_>, u64) -> bool,
    /// Those whose flow is [`Flow::Literal`].
    pub may_load_literal: fn(&Code<'_>, u64) -> bool,
    /// The offset of the next jump that may be to a cold part. Only compilers for x86 make those.
    pub next_far_jump: Option<Search>,
}

type Search = fn(&[u8]) -> Option<usize>;

impl Sieve {
    pub const LETS_ALL_THROUGH: Self =
        Self { may_open_frame: |_, _| true, may_load_literal: |_, _| true, next_far_jump: None };
}

/// A segment of machine code.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Code<'a> {
    pub target: Target,
    pub region: Region<'a>,
}

impl Code<'_> {
    #[inline]
    pub fn is_64_bit(&self) -> bool {
        self.target.arch.word == 8
    }

    /// A word in the byte order of data.
    pub fn u32(&self, address: u64) -> Option<u32> {
        self.target.order().u32(self.region.from(address), 0)
    }

    /// The instruction set of an address, which carries the mode bit.
    #[inline]
    pub fn instruction_set(&self, address: u64) -> &'static InstructionSet {
        self.target.arch.instruction_set(address)
    }

    #[inline]
    pub fn decode(&self, address: u64) -> Option<Insn> {
        (self.instruction_set(address).decode)(self, address)
    }

    /// The address of the call that returns to `address`, and its target if it is direct.
    pub fn call_before(&self, address: u64) -> Option<(u64, Option<u64>)> {
        self.instruction_set(address).call_lengths.iter().find_map(|&length| {
            let at = address.checked_sub(length.into())?;
            let insn = self.decode(at).filter(|insn| insn.span() == u64::from(length))?;
            match insn.flow {
                Flow::Call(target) => Some((at, target)),
                _ => insn.links.then_some((at, None)),
            }
        })
    }

    /// Whether execution can run straight from one address to another, across at most `calls` calls.
    pub fn runs_to(&self, mut from: u64, to: u64, mut calls: u32) -> bool {
        while from < to {
            let Some(insn) = self.decode(from) else { return false };
            match insn.flow {
                Flow::Next | Flow::Syscall | Flow::Literal(_) | Flow::Branch(_) | Flow::Millicode { .. } => {}
                Flow::Call(_) if calls > 0 => calls -= 1,
                _ => return false,
            }
            from = from.saturating_add(insn.length.into());
        }
        from == to
    }
}
