//! An adaptive binary arithmetic coder. A bit that goes the way that its kind usually goes takes a fraction of a bit.
//!
//! Writing and reading share one interface, so a format that is built on it is written down only once.

const CERTAIN: u32 = 1 << 16;
/// No chance comes closer than this to 0 or to `CERTAIN`.
const MARGIN: u32 = 32;
/// A chance is the mean of about this many of the latest bits.
const MEMORY: u8 = 128;
const LOWER_BYTES: u32 = 24;

/// How likely one kind of bit is to be set, going by the earlier ones.
#[derive(Clone, Copy)]
pub(super) struct Chance {
    of_one: u16,
    divisor: u8,
}

impl Chance {
    pub(super) const EVEN: Self = Self { of_one: (CERTAIN / 2) as u16, divisor: 2 };

    fn learn(&mut self, bit: bool) {
        let (old, divisor) = (u32::from(self.of_one), u32::from(self.divisor));
        let new = if bit { old + (CERTAIN - old) / divisor } else { old - old / divisor };
        *self = Self { of_one: new.clamp(MARGIN, CERTAIN - MARGIN) as u16, divisor: MEMORY.min(self.divisor + 1) };
    }
}

/// The chances for one kind of number: for each length, whether it is longer, and its second digit.
pub(super) type NumberChances<const DIGITS: usize> = [[Chance; 2]; DIGITS];

/// The numbers from `low` to `high` stand for the bits so far.
struct Interval {
    low: u32,
    high: u32,
}

impl Interval {
    const WHOLE: Self = Self { low: 0, high: u32::MAX };

    /// The last number that stands for a 1.
    fn split(&self, chance: Chance) -> u32 {
        self.low + (u64::from(self.high - self.low) * u64::from(chance.of_one) / u64::from(CERTAIN)) as u32
    }

    fn narrow(&mut self, split: u32, bit: bool) {
        if bit { self.high = split } else { self.low = split + 1 }
    }

    /// Takes off the highest byte, once both ends agree on it.
    fn settled_byte(&mut self) -> Option<u8> {
        let byte = Some(self.low >> LOWER_BYTES).filter(|&byte| byte == self.high >> LOWER_BYTES)?;
        (self.low, self.high) = (self.low << u8::BITS, self.high << u8::BITS | u32::from(u8::MAX));
        Some(byte as u8)
    }
}

/// A writer stores the value that it is given, and returns it. A reader ignores that, and returns the stored one, or
/// `None` at the end of its bytes.
pub(super) trait Coder {
    fn bit(&mut self, chance: &mut Chance, value: bool) -> Option<bool>;
}

impl dyn Coder + '_ {
    /// A number of up to `DIGITS` binary digits: their count in unary, and then all but the first.
    pub(super) fn number<const DIGITS: usize>(
        &mut self,
        chances: &mut NumberChances<DIGITS>,
        value: u64,
    ) -> Option<u64> {
        let mut digits = 0;
        while digits < DIGITS && self.bit(&mut chances[digits][0], value >> digits != 0)? {
            digits += 1;
        }
        let mut number = u64::from(digits > 0);
        for digit in (0..digits.saturating_sub(1)).rev() {
            let mut even = Chance::EVEN;
            let chance = if number == 1 { &mut chances[digits - 1][1] } else { &mut even };
            number = number << 1 | u64::from(self.bit(chance, value >> digit & 1 != 0)?);
        }
        Some(number)
    }
}

pub(super) struct BitWriter {
    interval: Interval,
    bytes: Vec<u8>,
}

impl BitWriter {
    pub(super) fn new() -> Self {
        Self { interval: Interval::WHOLE, bytes: Vec::new() }
    }

    pub(super) fn finish(mut self) -> Vec<u8> {
        self.bytes.extend_from_slice(&self.interval.low.to_be_bytes());
        self.bytes
    }
}

impl Coder for BitWriter {
    fn bit(&mut self, chance: &mut Chance, value: bool) -> Option<bool> {
        self.interval.narrow(self.interval.split(*chance), value);
        chance.learn(value);
        while let Some(byte) = self.interval.settled_byte() {
            self.bytes.push(byte);
        }
        Some(value)
    }
}

pub(super) struct BitReader<'a> {
    interval: Interval,
    /// The four bytes before `rest`. They lie in the interval.
    current: u32,
    rest: &'a [u8],
}

impl<'a> BitReader<'a> {
    pub(super) fn new(bytes: &'a [u8]) -> Option<Self> {
        let (first, rest) = bytes.split_first_chunk()?;
        Some(Self { interval: Interval::WHOLE, current: u32::from_be_bytes(*first), rest })
    }

    /// Whether the bytes end exactly as a writer would end them here. Damaged ones hardly ever do.
    pub(super) fn is_finished(&self) -> bool {
        self.rest.is_empty() && self.current == self.interval.low
    }
}

impl Coder for BitReader<'_> {
    fn bit(&mut self, chance: &mut Chance, _: bool) -> Option<bool> {
        let split = self.interval.split(*chance);
        let value = self.current <= split;
        self.interval.narrow(split, value);
        chance.learn(value);
        while self.interval.settled_byte().is_some() {
            self.current = self.current << u8::BITS | u32::from(*self.rest.split_off_first()?);
        }
        Some(value)
    }
}
