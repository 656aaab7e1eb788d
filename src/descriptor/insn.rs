//! Instructions, reduced to what they do to a frame. The architectures decode into this and nothing else.

/// A change to the registers or the stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Effect {
    /// `to = from + amount`; a copy if the amount is 0.
    Add {
        to: u8,
        from: u8,
        amount: i32,
    },
    Constant {
        to: u8,
        value: i32,
    },
    /// `to = left + right`, or `left - right`.
    Combine {
        to: u8,
        left: u8,
        right: u8,
        subtract: bool,
    },
    /// `to = from << by`
    Shift {
        to: u8,
        from: u8,
        by: u8,
    },
    /// `to = from | bits`
    Or {
        to: u8,
        from: u8,
        bits: i32,
    },
    /// Replaces the 16 bits of `to` that start at `position`.
    InsertHalf {
        to: u8,
        position: u8,
        half: u16,
    },
    /// A load of a whole pointer.
    Load {
        to: u8,
        base: u8,
        offset: i32,
    },
    /// A store of a whole pointer.
    Store {
        from: u8,
        base: u8,
        offset: i32,
    },
    /// Loads of the registers in a mask from consecutive words, the lowest register from `base + offset`.
    /// All of them use the base as it was before.
    LoadMultiple {
        registers: u32,
        base: u8,
        offset: i16,
    },
    /// Stores of the registers in a mask to consecutive words, the lowest register to `base + offset`.
    StoreMultiple {
        registers: u32,
        base: u8,
        offset: i16,
    },
    /// The registers in a mask get values that we do not follow.
    Clobber(u32),
    /// The same for one register, whose number may be beyond a mask's.
    ClobberOne(u8),
}

impl Effect {
    /// The mask of the registers that it writes.
    #[inline(always)]
    pub fn written(&self) -> u64 {
        match *self {
            Self::Store { .. } | Self::StoreMultiple { .. } => 0,
            Self::Clobber(registers) | Self::LoadMultiple { registers, .. } => registers.into(),
            Self::Add { to, .. }
            | Self::Constant { to, .. }
            | Self::Combine { to, .. }
            | Self::Shift { to, .. }
            | Self::Or { to, .. }
            | Self::InsertHalf { to, .. }
            | Self::ClobberOne(to)
            | Self::Load { to, .. } => 1 << to,
        }
    }
}

/// A table among the instructions. Each entry stands for the target `base + (entry << shift)`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct JumpTable {
    /// The address of the first entry.
    pub at: u64,
    /// It carries the targets' mode bit.
    pub base: u64,
    pub entries: u16,
    /// 1, 2 or 4 bytes, in the byte order of data.
    pub entry_size: u8,
    pub signed: bool,
    pub shift: u8,
}

/// Where control goes. Addresses carry the mode bit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Flow {
    Next,
    Syscall,
    /// On, after reading a constant that lies among the instructions, at this address.
    Literal(u64),
    Jump(u64),
    /// To the address, or on.
    Branch(u64),
    /// A call, with its target if that is direct.
    Call(Option<u64>),
    /// A call of a helper that builds the caller's frame, and returns through another register than the usual one.
    Millicode {
        target: u64,
        link: u8,
    },
    /// A return to the address in a register.
    Return(u8),
    /// An indirect jump of the form that, by convention, only tail calls and PLT stubs have.
    TailCall,
    /// Any other indirect jump: a jump table, or a tail call.
    Indirect,
    /// A jump by a table whose address and length the decoder has found.
    Table(JumpTable),
    /// A jump to one of a row of instructions, which are usually jumps themselves.
    JumpArray {
        first: u64,
        stride: u8,
        entries: u16,
    },
    /// Execution does not go on.
    Trap,
}

/// Whether the next instruction runs before control is transferred.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Delay {
    None,
    Always,
    IfTaken,
}

/// No instruction needs more effects.
const MOST_EFFECTS: usize = 4;

/// A decoded instruction.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Insn {
    pub length: u8,
    pub flow: Flow,
    pub delay: Delay,
    /// The length of the instruction in the delay slot, if there is one.
    slot_length: u8,
    /// It calls a helper whose whole work its effects and flow stand for. So a return address follows it.
    pub links: bool,
    /// It is a `nop` that may only be there to align what follows.
    pub is_padding: bool,
    /// The register that holds the target of an indirect jump, where the decoder names it.
    pub jump_register: Option<u8>,
    /// For a conditional instruction or block: the distance to where execution goes on if the condition fails.
    pub skip: u8,
    count: u8,
    effects: [Effect; MOST_EFFECTS],
}

impl Insn {
    /// An instruction that does nothing to a frame. Don't keep it in a constant: its padding would then be copied along
    /// with it, which makes a decoder a third slower.
    #[inline(always)]
    pub fn new(length: u8) -> Self {
        Self {
            length,
            flow: Flow::Next,
            delay: Delay::None,
            slot_length: 0,
            links: false,
            is_padding: false,
            jump_register: None,
            skip: 0,
            count: 0,
            effects: [Effect::Clobber(0); _],
        }
    }

    /// The effects, in the order in which they happen.
    #[inline(always)]
    pub fn effects(&self) -> &[Effect] {
        self.effects.get(..self.count.into()).unwrap_or_default()
    }

    /// The mask of the registers that it writes.
    #[inline(always)]
    pub fn written(&self) -> u64 {
        self.effects().iter().fold(0, |mask, effect| mask | effect.written())
    }

    #[inline(always)]
    pub fn with(mut self, effect: Effect) -> Self {
        debug_assert!(usize::from(self.count) < MOST_EFFECTS);
        if let Some(slot) = self.effects.get_mut(usize::from(self.count)) {
            *slot = effect;
            self.count += 1;
        }
        self
    }

    #[inline(always)]
    pub fn add(self, to: u8, from: u8, amount: i32) -> Self {
        self.with(Effect::Add { to, from, amount })
    }

    #[inline(always)]
    pub fn constant(self, to: u8, value: i32) -> Self {
        self.with(Effect::Constant { to, value })
    }

    #[inline(always)]
    pub fn combine(self, to: u8, left: u8, right: u8, subtract: bool) -> Self {
        self.with(Effect::Combine { to, left, right, subtract })
    }

    #[inline(always)]
    pub fn shift(self, to: u8, from: u8, by: u8) -> Self {
        self.with(Effect::Shift { to, from, by })
    }

    #[inline(always)]
    pub fn or(self, to: u8, from: u8, bits: i32) -> Self {
        self.with(Effect::Or { to, from, bits })
    }

    /// Replaces one 16-bit half of the low word.
    #[inline(always)]
    pub fn insert_half(self, to: u8, value: u32, position: u32) -> Self {
        self.with(Effect::InsertHalf { to, position: position as u8, half: value as u16 })
    }

    #[inline(always)]
    pub fn load(self, to: u8, base: u8, offset: i32) -> Self {
        self.with(Effect::Load { to, base, offset })
    }

    #[inline(always)]
    pub fn store(self, from: u8, base: u8, offset: i32) -> Self {
        self.with(Effect::Store { from, base, offset })
    }

    #[inline(always)]
    pub fn load_multiple(self, registers: u32, base: u8, offset: i16) -> Self {
        self.with(Effect::LoadMultiple { registers, base, offset })
    }

    #[inline(always)]
    pub fn store_multiple(self, registers: u32, base: u8, offset: i16) -> Self {
        self.with(Effect::StoreMultiple { registers, base, offset })
    }

    #[inline(always)]
    pub fn clobber(self, register: u8) -> Self {
        self.with(Effect::ClobberOne(register))
    }

    #[inline(always)]
    pub fn clobber_all(self, registers: u32) -> Self {
        self.with(Effect::Clobber(registers))
    }

    #[inline(always)]
    pub fn delayed(self, delay: Delay, slot_length: u8) -> Self {
        Self { delay, slot_length, ..self }
    }

    #[inline(always)]
    pub fn padding(self) -> Self {
        Self { is_padding: true, ..self }
    }

    #[inline(always)]
    pub fn linking(self) -> Self {
        Self { links: true, ..self }
    }

    /// An indirect jump to the address in a register.
    #[inline(always)]
    pub fn jumps_through(self, register: u8) -> Self {
        Self { flow: Flow::Indirect, jump_register: Some(register), ..self }
    }

    #[inline(always)]
    pub fn flow(self, flow: Flow) -> Self {
        Self { flow, ..self }
    }

    /// The distance to the next instruction after this one and its delay slot.
    #[inline(always)]
    pub fn span(&self) -> u64 {
        u64::from(self.length) + u64::from(self.slot_length)
    }
}

/// `count` bits of an instruction word, from bit `low` up.
#[inline(always)]
pub(crate) const fn bits(word: u32, low: u32, count: u32) -> u32 {
    word >> low & ((1 << count) - 1)
}

/// The low `count` bits as a signed number.
#[inline(always)]
pub(crate) const fn signed(value: u32, count: u32) -> i32 {
    (value << (32 - count)) as i32 >> (32 - count)
}

/// An address plus a displacement.
#[inline(always)]
pub(crate) fn displaced(address: u64, by: i32) -> u64 {
    address.wrapping_add_signed(by.into())
}
