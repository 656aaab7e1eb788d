//! Reduces a DWARF expression to a rule's source, so that it can be cached like any other.

use std::num::NonZeroU8;

use gimli::{Encoding, Expression, Operation};

use super::cfi::Slice;
use crate::descriptor::Arch;
use crate::walk::Source;

/// A value on the expression's stack.
#[derive(Clone, Copy)]
enum Term {
    Number(i64),
    Source(Source),
    /// So many words as a register holds.
    Words(NonZeroU8),
    /// A register, plus an offset, plus such words.
    Element {
        base: u8,
        offset: i32,
        index: NonZeroU8,
    },
}

pub(super) fn dereference(address: Source) -> Option<Source> {
    let Source::Register(base, offset) = address else { return None };
    Some(Source::Memory(base, offset))
}

fn add(left: Term, right: Term) -> Option<Term> {
    match (left, right) {
        (Term::Number(left), Term::Number(right)) => Some(Term::Number(left.wrapping_add(right))),
        (Term::Source(source), Term::Number(amount)) | (Term::Number(amount), Term::Source(source)) => {
            add_to_source(source, amount).map(Term::Source)
        }
        (Term::Source(Source::Register(base, offset)), Term::Words(index))
        | (Term::Words(index), Term::Source(Source::Register(base, offset))) => {
            Some(Term::Element { base, offset, index })
        }
        _ => None,
    }
}

fn add_to_source(source: Source, amount: i64) -> Option<Source> {
    match source {
        Source::Register(base, offset) => Some(Source::Register(base, offset.checked_add(amount.try_into().ok()?)?)),
        Source::Memory(base, offset) => {
            Some(Source::StoredSp { base, index: None, offset, addend: amount.try_into().ok()? })
        }
        Source::StoredSp { base, index, offset, addend } => {
            Some(Source::StoredSp { base, index, offset, addend: addend.checked_add(amount.try_into().ok()?)? })
        }
        Source::Unknown => None,
    }
}

/// `None` if the value takes more than one load. The pc counts as a constant, as PLTs need.
pub(super) fn evaluate(
    arch: &Arch,
    expression: Expression<Slice<'_>>,
    encoding: Encoding,
    pc: u64,
    initial: Option<Source>,
) -> Option<Source> {
    let mut stack: Vec<_> = initial.into_iter().map(Term::Source).collect();
    let mut operations = expression.operations(encoding);
    while let Some(operation) = operations.next().ok()? {
        let term = match operation {
            Operation::UnsignedConstant { value } => Term::Number(value as i64),
            Operation::SignedConstant { value } => Term::Number(value),
            Operation::RegisterOffset { register, offset, .. } => match (arch.from_dwarf)(register.0)? {
                number if number == arch.pc => Term::Number((pc as i64).wrapping_add(offset)),
                number => Term::Source(Source::Register(number, offset.try_into().ok()?)),
            },
            Operation::Deref { size, .. } if size == arch.word => match stack.pop()? {
                Term::Source(address) => Term::Source(dereference(address)?),
                Term::Element { base, offset, index } => {
                    Term::Source(Source::StoredSp { base, index: Some(index), offset, addend: 0 })
                }
                Term::Number(_) | Term::Words(_) => return None,
            },
            Operation::PlusConstant { value } => add(stack.pop()?, Term::Number(value as i64))?,
            Operation::Plus => add(stack.pop()?, stack.pop()?)?,
            Operation::Drop => {
                stack.pop()?;
                continue;
            }
            _ => match (operation, stack.pop()?, stack.pop()?) {
                (Operation::Minus, Term::Number(right), left) => add(left, Term::Number(right.wrapping_neg()))?,
                (Operation::Mul, Term::Number(size), Term::Source(Source::Register(index, 0)))
                    if size == i64::from(arch.word) =>
                {
                    Term::Words(NonZeroU8::new(index)?)
                }
                (operation, Term::Number(right), Term::Number(left)) => Term::Number(match operation {
                    Operation::And => left & right,
                    Operation::Mul => left.wrapping_mul(right),
                    Operation::Ge => (left >= right).into(),
                    Operation::Shl => left.checked_shl(right.try_into().ok()?)?,
                    _ => return None,
                }),
                _ => return None,
            },
        };
        stack.push(term);
    }
    match stack.pop()? {
        Term::Source(source) => Some(source),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{ByteOrder, Target};

    fn value(bytes: &[u8], pc: u64) -> Option<Source> {
        let arch = Target::from_uname("x86_64", ByteOrder::Little).unwrap().arch;
        let encoding = Encoding { address_size: 8, format: gimli::Format::Dwarf32, version: 1 };
        evaluate(arch, Expression(Slice::new(bytes, gimli::RunTimeEndian::Little)), encoding, pc, None)
    }

    #[test]
    fn a_plt_stub_has_pushed_a_word_from_its_eleventh_byte_on() {
        let plt = [0x77, 8, 0x80, 0, 0x3f, 0x1a, 0x3b, 0x2a, 0x33, 0x24, 0x22];
        assert_eq!([0x1036, 0x103b].map(|pc| value(&plt, pc)), [8, 16].map(|size| Some(Source::Register(7, size))));
    }

    #[test]
    fn a_realigned_frame_is_found_through_its_stored_sp() {
        // breg7 (rsp) +40; deref; plus_uconst 56
        let plain = Source::StoredSp { base: 7, index: None, offset: 40, addend: 56 };
        assert_eq!(value(&[0x77, 40, 0x06, 0x23, 56], 0), Some(plain));
        // breg7 (rsp) +8; breg9 (r9) +0; lit8; mul; plus; deref; plus_uconst 8
        let indexed = Source::StoredSp { base: 7, index: NonZeroU8::new(17), offset: 8, addend: 8 };
        assert_eq!(value(&[0x77, 8, 0x79, 0, 0x38, 0x1e, 0x22, 0x06, 0x23, 8], 0), Some(indexed));
    }

    #[test]
    fn one_load_is_a_rule_and_two_are_not() {
        assert_eq!(value(&[0x76, 0x78, 0x06], 0), Some(Source::Memory(6, -8)));
        assert_eq!(value(&[0x76, 0x78, 0x06, 0x06], 0), None);
    }
}
