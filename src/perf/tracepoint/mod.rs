//! The fields of a tracepoint's sample as text, by the `print fmt` that the kernel publishes with each tracepoint.

mod evaluate;
mod format;
mod printf;
mod syntax;
#[cfg(test)]
mod tests;

use rustc_hash::FxHashMap;

use self::evaluate::Record;
use self::format::Format;
use super::consts::HEADER_TRACING_DATA;
use super::layout::Fields;
use super::{Event, Header};
use crate::abi::ByteOrder;

const MAGIC: &[u8] = b"\x17\x08\x44tracing";

/// Gives the name of the kernel function at an address, and the offset in it.
pub(crate) type KernelNames<'a> = &'a mut dyn FnMut(u64) -> Option<(String, u64)>;

/// What a recording holds of the recorded machine's tracefs.
pub(crate) struct Tracepoints {
    order: ByteOrder,
    /// The size of the kernel's `long`.
    long_size: usize,
    /// By the tracepoint's id, which is its event's `config`.
    formats: FxHashMap<u64, Format>,
    /// The kernel's constant strings that fields may point to, by address.
    strings: FxHashMap<u64, String>,
}

impl Tracepoints {
    /// Damage costs the formats from there on.
    pub(crate) fn of(header: &Header) -> Self {
        Self::parse(header.features.get(&HEADER_TRACING_DATA).map_or(&[], |data| data), header.order)
    }

    fn parse(data: &[u8], order: ByteOrder) -> Self {
        let mut tracepoints =
            Self { order, long_size: 8, formats: FxHashMap::default(), strings: FxHashMap::default() };
        tracepoints.read(Fields::new(data, order));
        tracepoints
    }

    fn read(&mut self, mut fields: Fields) -> Option<()> {
        fields.rest = fields.rest.strip_prefix(MAGIC)?;
        let _version = fields.c_string()?;
        let (_is_big_endian, long_size, _page_size) = (fields.bytes(1)?, fields.bytes(1)?[0], fields.u32()?);
        self.long_size = if long_size == 4 { 4 } else { 8 };
        let (_, page_header) = (fields.c_string()?, file(&mut fields)?);
        // The size so far is the recorder's, which may be a 32-bit program under a 64-bit kernel.
        if let Some(commit) = Format::fields_in(&page_header).find(|field| field.name == "commit") {
            self.long_size = if commit.size == 4 { 4 } else { 8 };
        }
        let (_, _event_header) = (fields.c_string()?, file(&mut fields)?);
        self.read_formats(&mut fields)?;
        for _ in 0..fields.u32()? {
            let _subsystem = fields.c_string()?;
            self.read_formats(&mut fields)?;
        }
        let (_kallsyms, printk_formats) = (fields.string()?, String::from_utf8_lossy(fields.string()?));
        self.strings.extend(printk_formats.lines().filter_map(|line| {
            let (address, text) = line.strip_prefix("0x")?.split_once(" : ")?;
            Some((u64::from_str_radix(address, 16).ok()?, text.trim_matches('"').trim_end_matches("\\n").into()))
        }));
        Some(())
    }

    fn read_formats(&mut self, fields: &mut Fields) -> Option<()> {
        for _ in 0..fields.u32()? {
            self.formats.extend(Format::parse(&file(fields)?));
        }
        Some(())
    }

    /// `None` if the recording has no format for the event. The text may hold any character.
    pub(crate) fn text(&self, event: &Event, data: &[u8], kernel_names: KernelNames) -> Option<Vec<u8>> {
        let format = self.formats.get(&event.config).filter(|_| event.is_tracepoint())?;
        let record = Record { tracepoints: self, format, data };
        // Some formats hold C that only the kernel can run.
        let formatted = format.print.as_ref().and_then(|print| printf::format(print, &record, kernel_names));
        Some(formatted.unwrap_or_else(|| record.list_fields()))
    }
}

/// The text of one file of tracefs.
fn file<'a>(fields: &mut Fields<'a>) -> Option<std::borrow::Cow<'a, str>> {
    let size = fields.u64()?;
    fields.bytes(size).map(String::from_utf8_lossy)
}
