//! The running kernel's mappings and function names, so that a recording needs no kallsyms beside it.

use std::fs;

use super::{ORDER, Remark, procfs};
use crate::elf::{BuildId, File, is_marker};
use crate::perf::KERNEL_NAME;
use crate::store::host;
use crate::symbols::kallsyms::{is_code, preferred_alias};

/// A list's last function is believed up to the end of its page.
const PAGE_SIZE: u64 = 4096;

/// A distribution kernel has some 100,000 of these, so they are small.
#[derive(Clone, Copy)]
#[repr(C, packed)]
struct Symbol {
    address: u64,
    /// Where `Kernel::names` has its type letter, its name and a newline.
    name: u32,
}

/// The kernel's own code, or a module's.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Part {
    pub(super) path: Vec<u8>,
    pub(super) start: u64,
    pub(super) end: u64,
    pub(super) build_id: Option<BuildId>,
}

#[derive(Default)]
pub(super) struct Kernel {
    /// The kernel's own code comes first. Empty if the addresses are hidden.
    pub(super) parts: Vec<Part>,
    symbols: Vec<Symbol>,
    names: Vec<u8>,
    handed_out: Vec<bool>,
}

impl Kernel {
    pub(super) fn running(remark: Remark) -> Self {
        let Ok(kallsyms) = procfs::lines("/proc/kallsyms") else {
            remark("kernel frames will have no names: there is no /proc/kallsyms; build with CONFIG_KALLSYMS=y");
            return Self::default();
        };
        let kernel = Self::parse(kallsyms, procfs::lines("/proc/modules").into_iter().flatten());
        if kernel.parts.is_empty() {
            let level = procfs::sysctl("kptr_restrict").unwrap_or(0);
            remark(&format!(
                "kernel frames will have no names: /proc/kallsyms hides its addresses, and kernel.kptr_restrict is \
                 {level}; `sysctl kernel.kptr_restrict=0` shows them to whoever may sample the kernel"
            ));
        }
        kernel
    }

    fn parse(kallsyms: impl Iterator<Item = Vec<u8>>, modules: impl Iterator<Item = Vec<u8>>) -> Self {
        let mut kernel = Self::default();
        let mut own: Option<Part> = None;
        for line in kallsyms {
            let mut words = procfs::words(&line);
            let (Some(address), Some(&[kind]), Some(name)) = (words.next(), words.next(), words.next()) else {
                continue;
            };
            // Half of an x86 kernel's symbols name the padding before a function.
            if !is_code(kind) || is_marker(name) || name.starts_with(b"__pfx_") {
                continue;
            }
            let Some(address) = procfs::number(address, 16).filter(|&address| address != 0) else { continue };
            kernel.symbols.push(Symbol { address, name: kernel.names.len() as u32 });
            kernel.names.extend([&[kind], name, b"\n"].into_iter().flatten());
            match &mut own {
                _ if words.next().is_some() => {}
                Some(own) => own.end = own.end.max(page_end(address)),
                None if matches!(name, b"_text" | b"_stext") => {
                    let (path, end) = ([KERNEL_NAME, name].concat(), page_end(address));
                    own = Some(Part { path, start: address, end, build_id: host::kernel_build_id(ORDER) });
                }
                None => {}
            }
        }
        let Some(own) = own else { return Self::default() };
        kernel.symbols.sort_unstable_by_key(|symbol| symbol.address);
        kernel.handed_out = vec![false; kernel.symbols.len()];
        let mut modules: Vec<_> = modules.filter_map(|line| kernel.module(&line)).collect();
        // A module's size takes in its data, which may lie elsewhere: of two that overlap, the later must win.
        modules.sort_unstable_by_key(|module| module.start);
        kernel.parts = [own].into_iter().chain(modules).collect();
        kernel
    }

    /// Reads a line of /proc/modules: `NAME SIZE USES USERS STATE 0xADDRESS`.
    fn module(&self, line: &[u8]) -> Option<Part> {
        let mut words = procfs::words(line);
        let (name, size) = (str::from_utf8(words.next()?).ok()?, procfs::number(words.next()?, 10)?);
        let start: u64 = procfs::number(words.nth(3)?.strip_prefix(b"0x")?, 16)?;
        let last = self.symbols[..self.count_before(start.checked_add(size)?)].last()?.address;
        let notes = fs::read(format!("/sys/module/{name}/notes/.note.gnu.build-id")).unwrap_or_default();
        let build_id = File::build_id_in_notes(&notes, ORDER);
        (last >= start).then(|| Part { path: format!("[{name}]").into(), start, end: page_end(last), build_id })
    }

    fn count_before(&self, address: u64) -> usize {
        self.symbols.partition_point(|symbol| { symbol.address } < address)
    }

    /// The start, size and name of the function at `address`, the first time that it is asked for.
    pub(super) fn new_function_at(&mut self, address: u64) -> Option<(u64, u64, &[u8])> {
        let after = self.count_before(address.checked_add(1)?);
        let last = after.checked_sub(1).filter(|&last| !self.handed_out[last])?;
        let start = self.symbols[last].address;
        let part = self.parts.iter().rfind(|part| part.start <= start && address < part.end)?;
        let end = self.symbols.get(after).map_or(part.end, |next| part.end.min(next.address));
        self.handed_out[last] = true;
        let aliases = self.symbols[self.count_before(start)..after].iter().filter_map(|symbol| {
            let (&kind, rest) = self.names[symbol.name as usize..].split_first()?;
            Some((kind, &rest[..memchr::memchr(b'\n', rest)?]))
        });
        Some((start, end - start, preferred_alias(aliases)?))
    }
}

fn page_end(address: u64) -> u64 {
    (address | (PAGE_SIZE - 1)).saturating_add(1)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn kernel(kallsyms: &str, modules: &str) -> Kernel {
        let lines = |text: &str| text.lines().map(Vec::from).collect::<Vec<_>>().into_iter();
        Kernel::parse(lines(kallsyms), lines(modules))
    }

    #[test]
    fn each_function_is_handed_out_once_and_only_inside_the_kernel_or_its_module() {
        let list = "80002000 T _stext\n80002000 T first\n80002010 t $x\n80002040 t second\n80002080 T _etext\n\
                    80009000 D data\nc0001100 t remove\t[disk]\nc0001000 t probe\t[disk]";
        let mut kernel = kernel(list, "disk 20480 0 - Live 0xc0001000 (O)");
        let parts: Vec<_> = kernel.parts.iter().map(|part| (&part.path[..], part.start, part.end)).collect();
        assert_eq!(
            parts,
            [(&b"[kernel.kallsyms]_stext"[..], 0x80002000, 0x80003000), (b"[disk]", 0xc0001000, 0xc0002000)]
        );
        assert_eq!(kernel.new_function_at(0x80002020), Some((0x80002000, 0x40, &b"first"[..])));
        for address in [0x80002020, 0x80001000, 0x80002090, 0x80009004, 0xc0002004] {
            assert_eq!(kernel.new_function_at(address), None);
        }
        assert_eq!(kernel.new_function_at(0xc0001104), Some((0xc0001100, 0xf00, &b"remove"[..])));
    }

    #[test]
    fn hidden_addresses_give_no_parts() {
        assert_eq!(kernel("00000000 T _stext\n00000000 T first", "disk 4096 0 - Live 0x00000000").parts, []);
    }
}
