//! The kernel's `printf`, with the kinds of `%p` that tracepoints use.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};

use super::KernelNames;
use super::evaluate::{Record, sign_extended, truncated};
use super::syntax::{Expression, Print};

/// A width comes from the recording, and must not exhaust the memory. Nor must the whole text.
const MAX_WIDTH: usize = 1 << 10;
const MAX_LENGTH: usize = 1 << 20;
const AF_INET: u64 = 2;
const AF_INET6: u64 = 10;

/// One conversion, such as `%-08llx`.
struct Conversion<'a> {
    flags: &'a str,
    width: usize,
    precision: Option<usize>,
    /// Of the argument, in bytes.
    size: usize,
    letter: char,
    /// What follows a `%p`.
    kind: &'a str,
}

fn take_while<'a>(text: &mut &'a str, test: impl Fn(char) -> bool) -> &'a str {
    let (taken, rest) = text.split_at(text.len() - text.trim_start_matches(test).len());
    *text = rest;
    taken
}

impl<'a> Conversion<'a> {
    /// `rest` follows the `%`. `next_number` gives the argument of a `*`.
    fn parse(rest: &mut &'a str, long_size: usize, mut next_number: impl FnMut() -> Option<u64>) -> Option<Self> {
        let mut count = |rest: &mut &str| match take_while(rest, |it| it == '*' || it.is_ascii_digit()) {
            "*" => usize::try_from(next_number()?).ok(),
            digits => Some(digits.parse().unwrap_or(0)),
        };
        let flags = take_while(rest, |it| "-+ #0".contains(it));
        let width = count(rest)?.min(MAX_WIDTH);
        let precision = if take_while(rest, |it| it == '.').is_empty() { None } else { Some(count(rest)?) };
        let size = match take_while(rest, |it| "hlLzZt".contains(it)) {
            "" => 4,
            "h" => 2,
            "hh" => 1,
            "ll" | "L" => 8,
            _ => long_size,
        };
        let letter = rest.chars().next()?;
        *rest = &rest[letter.len_utf8()..];
        let kind = take_while(rest, |it| letter == 'p' && it.is_ascii_alphanumeric());
        Some(Self { flags, width, precision, size, letter, kind })
    }

    fn integer(&self, number: u64) -> Option<String> {
        let (signed, unsigned) = (sign_extended(number, self.size), truncated(number, self.size));
        let marked = |prefix| if self.flags.contains('#') && unsigned != 0 { prefix } else { "" };
        let (prefix, digits) = match self.letter {
            'd' | 'i' if signed < 0 => ("-", signed.unsigned_abs().to_string()),
            'd' | 'i' => (if self.flags.contains('+') { "+" } else { "" }, signed.to_string()),
            'u' => ("", unsigned.to_string()),
            'x' => (marked("0x"), format!("{unsigned:x}")),
            'X' => (marked("0X"), format!("{unsigned:X}")),
            'o' => (marked("0"), format!("{unsigned:o}")),
            _ => return None,
        };
        let fills_with_zeros = self.flags.contains('0') && !self.flags.contains('-');
        let least_digits = self.precision.or(fills_with_zeros.then(|| self.width.saturating_sub(prefix.len())));
        Some(format!("{prefix}{digits:0>0$}", least_digits.unwrap_or(0).min(MAX_WIDTH)))
    }

    fn pointer(&self, argument: &Expression, record: &Record, kernel_names: KernelNames) -> Option<String> {
        let memory = || record.bytes(argument);
        Some(match self.kind {
            "" | "x" | "K" => {
                Some(record.number(argument)?).filter(|&it| it != 0).map_or("(nil)".into(), |it| format!("{it:#x}"))
            }
            "s" | "f" | "S" | "F" | "B" => {
                let address = record.number(argument)?;
                match kernel_names(address) {
                    Some((name, _)) if matches!(self.kind, "s" | "f") => name,
                    Some((name, offset)) => format!("{name}+{offset:#x}"),
                    None => format!("{address:#x}"),
                }
            }
            "I4" => Ipv4Addr::from(*memory()?.first_chunk()?).to_string(),
            "I6c" => Ipv6Addr::from(*memory()?.first_chunk::<16>()?).to_string(),
            "I6" => Ipv6Addr::from(*memory()?.first_chunk::<16>()?).segments().map(|it| format!("{it:04x}")).join(":"),
            "M" => memory()?.first_chunk::<6>()?.map(|byte| format!("{byte:02x}")).join(":"),
            "ISpc" | "IScp" => socket_address(memory()?, record)?.to_string(),
            "ISc" | "IS" => socket_address(memory()?, record)?.ip().to_string(),
            _ => return None,
        })
    }
}

/// A `struct sockaddr_in` or `struct sockaddr_in6`.
fn socket_address(bytes: &[u8], record: &Record) -> Option<SocketAddr> {
    let (family, port) = (record.integer(bytes.get(..2)?)?, u16::from_be_bytes(*bytes.get(2..)?.first_chunk()?));
    match family {
        AF_INET => Some((*bytes.get(4..)?.first_chunk::<4>()?, port).into()),
        AF_INET6 => Some((*bytes.get(8..)?.first_chunk::<16>()?, port).into()),
        _ => None,
    }
}

/// `None` if a conversion or an argument is beyond this.
pub(super) fn format<'a>(print: &'a Print, record: &Record<'a>, kernel_names: KernelNames) -> Option<Vec<u8>> {
    let (mut rest, mut arguments, mut out) = (print.template.as_str(), print.arguments.iter(), Vec::new());
    while let Some((plain, after)) = rest.split_once('%').filter(|_| out.len() < MAX_LENGTH) {
        out.extend_from_slice(plain.as_bytes());
        rest = after;
        let conversion =
            Conversion::parse(&mut rest, record.tracepoints.long_size, || record.number(arguments.next()?))?;
        let text = match conversion.letter {
            '%' => b"%".to_vec(),
            's' => record
                .text(arguments.next()?)?
                .iter()
                .copied()
                .take(conversion.precision.unwrap_or(usize::MAX))
                .collect(),
            'c' => Vec::from_iter(Some(record.number(arguments.next()?)? as u8).filter(|&byte| byte != 0)),
            'p' => conversion.pointer(arguments.next()?, record, kernel_names)?.into_bytes(),
            _ => conversion.integer(record.number(arguments.next()?)?)?.into_bytes(),
        };
        let padding = vec![b' '; conversion.width.saturating_sub(text.len())];
        out.extend(if conversion.flags.contains('-') { [text, padding] } else { [padding, text] }.concat());
    }
    out.extend_from_slice(rest.as_bytes());
    Some(out)
}
