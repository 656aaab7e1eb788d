//! The values of a `print fmt`'s arguments for one sample. Like perf, this computes with unsigned 64-bit numbers.

use std::borrow::Cow;

use super::Tracepoints;
use super::format::{Field, Format, Storage};
use super::syntax::Expression;
use crate::abi::ByteOrder;
use crate::perf::layout::until_nul;

pub(super) struct Record<'a> {
    pub(super) tracepoints: &'a Tracepoints,
    pub(super) format: &'a Format,
    pub(super) data: &'a [u8],
}

/// The low `size` bytes.
pub(super) fn truncated(number: u64, size: usize) -> u64 {
    number & u64::MAX >> (u64::BITS as usize - 8 * size.clamp(1, 8))
}

pub(super) fn sign_extended(number: u64, size: usize) -> i64 {
    let unused = u64::BITS as usize - 8 * size.clamp(1, 8);
    (number << unused).cast_signed() >> unused
}

fn hex(bytes: &[u8], separator: &str) -> String {
    Vec::from_iter(bytes.iter().map(|byte| format!("{byte:02x}"))).join(separator)
}

impl<'a> Record<'a> {
    pub(super) fn integer(&self, bytes: &[u8]) -> Option<u64> {
        let append = |number: u64, byte: &u8| number << 8 | u64::from(*byte);
        (bytes.len() <= size_of::<u64>()).then(|| match self.tracepoints.order {
            ByteOrder::Big => bytes.iter().fold(0, append),
            ByteOrder::Little => bytes.iter().rfold(0, append),
        })
    }

    fn field_bytes(&self, field: &Field) -> Option<&'a [u8]> {
        let rest = self.data.get(field.offset..)?;
        let base = match field.storage {
            // An array without a length goes on to the end of the record.
            Storage::Array(_) if field.size == 0 => return Some(rest),
            Storage::Number | Storage::Array(_) => return rest.get(..field.size),
            Storage::Dynamic => 0,
            Storage::Relative => field.offset + size_of::<u32>(),
        };
        let location = self.tracepoints.order.u32(rest, 0)? as usize;
        self.data.get(base + (location & 0xffff)..)?.get(..location >> 16)
    }

    /// The memory that an argument stands for, if it is a field.
    pub(super) fn bytes(&self, expression: &Expression) -> Option<&'a [u8]> {
        match expression {
            Expression::Field(index) => self.field_bytes(&self.format.fields[*index]),
            Expression::Cast { value, .. } | Expression::Unary('&', value) => self.bytes(value),
            Expression::Call(name, arguments) if name.starts_with("__get_") => self.bytes(arguments.first()?),
            _ => None,
        }
    }

    pub(super) fn number(&self, expression: &Expression) -> Option<u64> {
        Some(match expression {
            Expression::Number(number) => *number,
            Expression::Unknown => 0,
            Expression::Field(_) => self.integer(self.bytes(expression)?)?,
            Expression::Cast { size, value } => {
                truncated(self.number(value)?, size.unwrap_or(self.tracepoints.long_size))
            }
            Expression::Unary('-', value) => self.number(value)?.wrapping_neg(),
            Expression::Unary('+', value) => self.number(value)?,
            Expression::Unary('~', value) => !self.number(value)?,
            Expression::Unary('!', value) => (self.number(value)? == 0).into(),
            Expression::Binary("[", operands) => self.element(&operands[0], self.number(&operands[1])?)?,
            Expression::Binary(sign, operands) => binary(sign, self.number(&operands[0])?, self.number(&operands[1])?)?,
            Expression::Conditional(parts) => self.number(self.choice(parts)?)?,
            Expression::Call(name, _) if name.starts_with("__get_") && name.ends_with("_len") => {
                self.bytes(expression)?.len() as u64
            }
            Expression::Call(name, arguments) if name == "__builtin_expect" => self.number(arguments.first()?)?,
            _ => return None,
        })
    }

    fn choice<'e>(&self, [condition, if_true, if_false]: &'e [Expression; 3]) -> Option<&'e Expression> {
        Some(if self.number(condition)? != 0 { if_true } else { if_false })
    }

    fn element(&self, array: &Expression, index: u64) -> Option<u64> {
        let &Expression::Field(field) = array else { return None };
        let field @ Field { storage: Storage::Array(length), .. } = &self.format.fields[field] else { return None };
        let size = field.size.checked_div(*length).filter(|&size| size > 0)?;
        self.integer(self.field_bytes(field)?.chunks(size).nth(usize::try_from(index).ok()?)?)
    }

    /// The value of a `%s`.
    pub(super) fn text(&self, expression: &'a Expression) -> Option<Cow<'a, [u8]>> {
        let text = match expression {
            Expression::Text(text) => return Some(text.as_bytes().into()),
            Expression::Conditional(parts) => return self.text(self.choice(parts)?),
            Expression::Cast { value, .. } => return self.text(value),
            Expression::Number(0) => String::new(),
            Expression::Field(index) if self.format.fields[*index].storage == Storage::Number => {
                let address = self.number(expression)?;
                self.tracepoints.strings.get(&address).cloned().unwrap_or_else(|| format!("{address:x}"))
            }
            Expression::Call(name, arguments) if name.starts_with("__print_") => self.print_helper(name, arguments)?,
            Expression::Call(name, _) if name.ends_with("mask") => return None,
            _ => return Some(until_nul(self.bytes(expression)?).into()),
        };
        Some(text.into_bytes().into())
    }

    fn print_helper(&self, name: &str, arguments: &[Expression]) -> Option<String> {
        let prefix = |array, length: u64| self.bytes(array)?.get(..usize::try_from(length).ok()?);
        let elements = |bytes: &[u8], size| {
            let size = usize::try_from(self.number(size)?).ok().filter(|&size| size > 0)?;
            let elements = bytes.chunks(size).map(|element| Some(format!("{:#x}", self.integer(element)?)));
            Some(format!("{{{}}}", elements.collect::<Option<Vec<_>>>()?.join(",")))
        };
        match (name.trim_end_matches("_u64"), arguments) {
            ("__print_symbolic", [value, table @ ..]) => {
                let value = self.number(value)?;
                let entry = self.entries(table).find(|&(known, _)| known == value);
                Some(entry.map_or_else(|| format!("{value:#x}"), |(_, name)| name.into()))
            }
            ("__print_flags", [value, Expression::Text(separator), table @ ..]) => {
                let (mut rest, mut names) = (self.number(value)?, Vec::new());
                for (bits, name) in self.entries(table) {
                    if bits != 0 && rest & bits == bits {
                        rest &= !bits;
                        names.push(name.to_owned());
                    }
                }
                names.extend((rest != 0).then(|| format!("{rest:#x}")));
                Some(names.join(separator))
            }
            ("__print_hex", [array, length]) => Some(hex(prefix(array, self.number(length)?)?, " ")),
            ("__print_hex_str", [array, length]) => Some(hex(prefix(array, self.number(length)?)?, "")),
            ("__print_array", [array, count, size]) => {
                elements(prefix(array, self.number(count)?.checked_mul(self.number(size)?)?)?, size)
            }
            _ => None,
        }
    }

    /// Entries whose value is a name that the kernel didn't resolve are left out.
    fn entries<'e>(&self, table: &'e [Expression]) -> impl Iterator<Item = (u64, &'e str)> {
        table.iter().filter_map(|entry| match entry {
            Expression::Braces(parts) => match &parts[..] {
                [Expression::Unknown, _] => None,
                [value, Expression::Text(name)] => Some((self.number(value)?, name.as_str())),
                _ => None,
            },
            _ => None,
        })
    }

    /// `name=value` for each field, for a format that can't be followed.
    pub(super) fn list_fields(&self) -> Vec<u8> {
        let own = self.format.fields.iter().filter(|field| !field.name.starts_with("common_"));
        let pairs = own.filter_map(|field| {
            let bytes = self.field_bytes(field)?;
            let value = match self.integer(bytes).filter(|_| field.storage == Storage::Number) {
                Some(number) if field.is_pointer => format!("{number:#x}").into_bytes(),
                Some(number) if field.is_signed => sign_extended(number, field.size).to_string().into_bytes(),
                Some(number) => number.to_string().into_bytes(),
                None if field.is_text => until_nul(bytes).into(),
                None => format!("ARRAY[{}]", hex(bytes, ", ")).into_bytes(),
            };
            Some([field.name.as_bytes(), b"=", &value].concat())
        });
        Vec::from_iter(pairs).join(&b' ')
    }
}

fn binary(sign: &str, left: u64, right: u64) -> Option<u64> {
    let shift = u32::try_from(right).unwrap_or(u32::MAX);
    Some(match sign {
        "||" => (left != 0 || right != 0).into(),
        "&&" => (left != 0 && right != 0).into(),
        "|" => left | right,
        "^" => left ^ right,
        "&" => left & right,
        "==" => (left == right).into(),
        "!=" => (left != right).into(),
        "<=" => (left <= right).into(),
        ">=" => (left >= right).into(),
        "<" => (left < right).into(),
        ">" => (left > right).into(),
        "<<" => left.unbounded_shl(shift),
        ">>" => left.unbounded_shr(shift),
        "+" => left.wrapping_add(right),
        "-" => left.wrapping_sub(right),
        "*" => left.wrapping_mul(right),
        "/" => left.checked_div(right)?,
        _ => left.checked_rem(right)?,
    })
}
