//! A tracepoint's `format` file.

use super::syntax::{Print, parse_print};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Storage {
    Number,
    /// An array of this many elements.
    Array(usize),
    /// `__data_loc`: 16 bits of length, and 16 of offset from the start of the record.
    Dynamic,
    /// `__rel_loc`: the same, with the offset counted from the end of the field.
    Relative,
}

pub(super) struct Field {
    pub(super) name: String,
    pub(super) offset: usize,
    pub(super) size: usize,
    pub(super) storage: Storage,
    pub(super) is_signed: bool,
    pub(super) is_text: bool,
    pub(super) is_pointer: bool,
}

pub(super) struct Format {
    pub(super) fields: Vec<Field>,
    /// `None` if it can't be parsed.
    pub(super) print: Option<Print>,
}

impl Format {
    /// With the tracepoint's id.
    pub(super) fn parse(text: &str) -> Option<(u64, Self)> {
        let id = text.lines().find_map(|line| line.strip_prefix("ID:"))?.trim().parse().ok()?;
        let fields = Vec::from_iter(Self::fields_in(text));
        let print = text.split_once("\nprint fmt:").and_then(|(_, print)| parse_print(print, &fields));
        Some((id, Self { fields, print }))
    }

    pub(super) fn fields_in(text: &str) -> impl Iterator<Item = Field> {
        text.lines().filter_map(|line| Field::parse(line.trim_start().strip_prefix("field:")?))
    }
}

impl Field {
    /// From `char comm[16]; offset:8; size:16; signed:1;`.
    fn parse(line: &str) -> Option<Self> {
        let (declaration, properties) = line.split_once(';')?;
        let number = |key| properties.split(';').find_map(|part| part.trim().strip_prefix(key)?.parse::<usize>().ok());
        let (offset, size) = (number("offset:")?, number("size:")?);
        let array = declaration.strip_suffix(']').and_then(|rest| rest.rsplit_once('['));
        let (kind, name) = array.map_or(declaration, |(front, _)| front).rsplit_once([' ', '*'])?;
        let storage = match array {
            _ if kind.starts_with("__data_loc") => Storage::Dynamic,
            _ if kind.starts_with("__rel_loc") => Storage::Relative,
            // A length such as `sizeof(struct sockaddr_in6)` is that of an array of bytes.
            Some((_, length)) => Storage::Array(length.parse().unwrap_or(size)),
            None => Storage::Number,
        };
        let (is_signed, is_pointer) = (number("signed:") == Some(1), declaration.contains('*'));
        let is_text = storage != Storage::Number && kind.contains("char") && !kind.contains("unsigned");
        Some(Self { name: name.into(), offset, size, storage, is_signed, is_text, is_pointer })
    }
}
