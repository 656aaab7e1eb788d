//! `/proc/kallsyms` and `System.map`: lines of `ADDRESS TYPE NAME [MODULE]`.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use super::lines::{hex, lines, range_of_tail, split_field};
use crate::elf::{Bytes, is_marker};
use crate::text::is_among;

/// A symbol ends where the next begins. The last one of a list is believed up to the end of its page.
pub(crate) const PAGE_SIZE: u64 = 4096;

/// One symbol of a list.
pub(crate) struct Line<'a> {
    pub(crate) address: u64,
    /// The type letter, as `nm` has it.
    pub(crate) kind: u8,
    pub(crate) name: &'a [u8],
    pub(crate) module: Option<&'a [u8]>,
    /// The line from the name on.
    tail: &'a [u8],
}

impl<'a> Line<'a> {
    /// `text` is trimmed. `None` for other text, and for a symbol that neither starts nor ends a function.
    pub(crate) fn parse(text: &'a [u8]) -> Option<Self> {
        let (address, rest) = split_field(text);
        let &[kind, b' ' | b'\t', ref rest @ ..] = rest else { return None };
        let tail = rest.trim_ascii_start();
        // Most lines of a riscv kernel are local labels, so these go before the address is parsed.
        if is_marker(tail) || matches!(kind, b'a' | b'A' | b'U') {
            return None;
        }
        let (name, rest) = split_field(tail);
        let module = split_field(rest).0.strip_prefix(b"[").and_then(|module| module.strip_suffix(b"]"));
        Some(Self { address: hex(address)?, kind, name, module, tail })
    }

    /// Half of an x86 kernel's symbols name the padding before a function.
    pub(crate) fn is_padding(&self) -> bool {
        self.name.starts_with(b"__pfx_")
    }
}

#[derive(Clone, Copy)]
struct Entry {
    address: u64,
    name: u32,
    name_len: u16,
    kind: u8,
}

pub(crate) struct Kallsyms {
    text: Bytes,
    kernel: Vec<Entry>,
    modules: FxHashMap<Box<[u8]>, Vec<Entry>>,
}

/// Names for the end of a stretch of code, which are typed as code themselves.
fn ends_code(name: &[u8]) -> bool {
    is_among(name, &["_etext", "_einittext", "__init_text_end", "__exittext_end", "__init_end", "_end"])
}

/// Names that the linker script puts on the first or last function of a group.
fn marks_group(name: &[u8]) -> bool {
    [b"text_start".as_slice(), b"text_end", b"text_begin"].iter().any(|suffix| name.ends_with(suffix))
        || is_among(name, &["_text", "_stext", "_sinittext"])
}

impl Kallsyms {
    /// Fails, with the reason, if the text names no address.
    pub(crate) fn parse(text: Bytes) -> Result<Self, &'static str> {
        let mut kernel = Vec::new();
        let mut modules: FxHashMap<Box<[u8]>, Vec<Entry>> = FxHashMap::default();
        let mut saw_zero = false;
        for line in lines(&text) {
            let Some(Line { address, kind, name, module, tail }) = Line::parse(line.1) else { continue };
            let Ok(name_len) = u16::try_from(name.len()) else { continue };
            let entry = Entry { address, name: range_of_tail(line, tail).start, name_len, kind };
            match module {
                _ if address == 0 => saw_zero = true,
                Some(module) => match modules.get_mut(module) {
                    Some(entries) => entries.push(entry),
                    None => _ = modules.insert(module.into(), vec![entry]),
                },
                None => kernel.push(entry),
            }
        }
        if kernel.is_empty() && modules.is_empty() {
            return Err(match saw_zero {
                true => "all its addresses are 0, as kptr_restrict shows them to users; copy it as root",
                false => "it has no line of the form `ADDRESS TYPE NAME`",
            });
        }
        modules.values_mut().chain([&mut kernel]).for_each(|entries| entries.sort_by_key(|entry| entry.address));
        Ok(Self { text, kernel, modules })
    }

    fn name(&self, entry: &Entry) -> &[u8] {
        &self.text[entry.name as usize..][..usize::from(entry.name_len)]
    }

    pub(crate) fn address_of(&self, name: &[u8]) -> Option<u64> {
        self.kernel.iter().find(|entry| self.name(entry) == name).map(|entry| entry.address)
    }

    /// The start and name of the kernel's function at `address`.
    pub(crate) fn in_kernel(&self, address: u64) -> Option<(u64, &[u8])> {
        self.function_at(&self.kernel, address)
    }

    /// The same for a module, if the list shows it loaded at `base`. In another boot it lay elsewhere.
    pub(crate) fn in_module(&self, module: &[u8], base: u64, address: u64) -> Option<(u64, &[u8])> {
        self.function_at(self.module_at(module, base)?, address)
    }

    pub(crate) fn has_module(&self, module: &[u8], base: u64) -> bool {
        self.module_at(module, base).is_some()
    }

    fn module_at(&self, module: &[u8], base: u64) -> Option<&[Entry]> {
        let entries = self.modules.get(module)?;
        let first = entries.iter().find(|entry| is_code(entry.kind))?;
        (first.address.checked_sub(base)? < PAGE_SIZE).then_some(entries)
    }

    fn function_at(&self, entries: &[Entry], address: u64) -> Option<(u64, &[u8])> {
        let (before, after) = entries.split_at(entries.partition_point(|entry| entry.address <= address));
        let start = before.last()?.address;
        if after.is_empty() && address / PAGE_SIZE != start / PAGE_SIZE {
            return None;
        }
        let aliases = before.iter().rev().take_while(|entry| entry.address == start).take(64);
        Some((start, preferred_alias(aliases.map(|entry| (entry.kind, self.name(entry))))?))
    }
}

/// The best of the names, each with its type letter, that a list has for one address. `None` if no function starts there.
pub(crate) fn preferred_alias<'a>(aliases: impl Iterator<Item = (u8, &'a [u8])> + Clone) -> Option<&'a [u8]> {
    if aliases.clone().any(|(_, name)| name == b"_etext") {
        return None;
    }
    let functions = aliases.filter(|&(kind, name)| is_code(kind) && !ends_code(name));
    let best = functions.max_by_key(|&(kind, name)| {
        let underscores = name.iter().take_while(|&&byte| byte == b'_').count();
        (!marks_group(name), Reverse(underscores), kind == b'T', Reverse(name.len()), name)
    });
    best.map(|(_, name)| name)
}

fn is_code(kind: u8) -> bool {
    matches!(kind, b't' | b'T' | b'w' | b'W')
}

#[cfg(test)]
mod tests {
    use super::*;

    const LIST: &str = "\
ffffffff80002000 T _stext
ffffffff80002000 T first
ffffffff80002010 t .L0
ffffffff80002020 t $xrv64i2p1
ffffffff80002040 t second
ffffffff80002080 T _etext
ffffffff80009000 D data
ffffffff01000010 t probe\t[disk]
ffffffff01002000 d table\t[disk]
";

    fn parse(text: &str) -> Result<Kallsyms, &'static str> {
        Kallsyms::parse(text.as_bytes().to_vec().into())
    }

    #[test]
    fn names_code_only_whatever_the_line_ends_and_order() {
        let reversed = LIST.lines().rev().collect::<Vec<_>>().join("\n\n");
        for text in
            [LIST.into(), LIST.replace('\n', "\r\n"), LIST.replace('\n', " \r"), LIST.replace('\t', "  "), reversed]
        {
            let list = parse(&text).unwrap();
            assert_eq!(list.in_kernel(0xffffffff80002030), Some((0xffffffff80002000, &b"first"[..])));
            assert_eq!(list.in_kernel(0xffffffff8000207f), Some((0xffffffff80002040, &b"second"[..])));
            for outside in [0xffffffff80001fff, 0xffffffff80002080, 0xffffffff80009004, 0xffffffff01000020] {
                assert_eq!(list.in_kernel(outside), None);
            }
            let probe = |base| list.in_module(b"disk", base, 0xffffffff01000020).map(|(_, name)| name);
            assert_eq!(probe(0xffffffff01000000), Some(&b"probe"[..]));
            assert_eq!(probe(0xffffffff00fff000), None, "loaded elsewhere in the recorded boot");
        }
    }

    #[test]
    fn refuses_hidden_addresses_and_other_text() {
        assert!(parse("00000000 T _stext\n00000000 t first\n").err().unwrap().contains("kptr_restrict"));
        assert!(parse("hello\n").err().unwrap().contains("no line"));
    }
}
