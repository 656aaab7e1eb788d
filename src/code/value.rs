//! What a register or a stack slot holds, in terms of the registers and the stack where a pass began.

/// From this number up, the base of a [`Value::Initial`] is no register. It stands for a value that sp got on the way
/// and that the pass could not work out, as after `alloca` or a realignment.
pub(super) const FIRST_UNKNOWN_SP: u8 = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Value {
    Unknown,
    Constant(i32),
    /// What a register held at the start, plus an offset.
    Initial(u8, i32),
    /// What the stack held at the start, at a register plus an offset.
    Loaded(u8, i32),
    /// A pointer that the stack held at `base + slot`, plus `offset`: the sp that a function stored before it realigned.
    Pointer {
        base: u8,
        slot: i16,
        offset: i32,
    },
    /// The word at a [`Value::Pointer`].
    Pointee {
        base: u8,
        slot: i16,
        offset: i32,
    },
    /// Where a millicode helper returns to, counted from the start of the pass.
    MillicodeReturn(i32),
    /// What a call on the way left in the link register. No function has a use for that.
    SpentLink,
}

impl Value {
    #[inline]
    pub fn plus(self, amount: i32) -> Self {
        let sum = match self {
            _ if amount == 0 => Some(self),
            Self::Constant(value) => value.checked_add(amount).map(Self::Constant),
            Self::Initial(base, offset) => offset.checked_add(amount).map(|offset| Self::Initial(base, offset)),
            Self::Loaded(base, slot) => slot.try_into().ok().map(|slot| Self::Pointer { base, slot, offset: amount }),
            Self::Pointer { base, slot, offset } => {
                offset.checked_add(amount).map(|offset| Self::Pointer { base, slot, offset })
            }
            _ => None,
        };
        sum.unwrap_or(Self::Unknown)
    }

    /// The result of an operation that is only followed on constants.
    #[inline]
    pub fn map_constant(self, operation: impl FnOnce(i32) -> Option<i32>) -> Self {
        match self {
            Self::Constant(value) => operation(value).map_or(Self::Unknown, Self::Constant),
            _ => Self::Unknown,
        }
    }

    /// The offset from what `register` held at the start, if the value is derived from that.
    #[inline]
    pub fn offset_from(self, register: u8) -> Option<i32> {
        match self {
            Self::Initial(base, offset) if base == register => Some(offset),
            _ => None,
        }
    }
}
