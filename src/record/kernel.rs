//! The running kernel's code and function names, so that a recording needs no kallsyms beside it.
//!
//! The kernel takes 11 s of a slow board's time to print /proc/kallsyms. So the list is read a piece at a time, and only
//! as far as the sampled addresses need.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};

use super::function_table::FunctionTable;
use super::{ORDER, Remark, procfs};
use crate::elf::{self, BuildId};
use crate::perf::{KERNEL_NAME, Mmap, NO_TASK};
use crate::store::host;
use crate::symbols::kallsyms::{Line, PAGE_SIZE, preferred_alias};
use crate::text::is_among;

/// Where the kernel's code ends is known only when the list has been read. It is never longer than this.
const MAX_TEXT_BYTES: u64 = 128 << 20;
/// `_text` is the first symbol, but for x86's per-CPU variables. Give up on it after this many.
const MAX_LINES_BEFORE_TEXT: usize = 20_000;
const LINES_PER_PIECE: usize = 64;

/// The kernel's own code, or a module's.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Part {
    path: Vec<u8>,
    pub(super) start: u64,
    pub(super) end: u64,
}

impl Part {
    fn module_name(&self) -> Option<&[u8]> {
        self.path.strip_prefix(b"[")?.strip_suffix(b"]")
    }

    pub(super) fn build_id(&self) -> Option<BuildId> {
        let Some(name) = self.module_name() else { return host::kernel_build_id(ORDER) };
        let notes = fs::read(format!("/sys/module/{}/notes/.note.gnu.build-id", str::from_utf8(name).ok()?)).ok()?;
        elf::File::build_id_in_notes(&notes, ORDER)
    }

    pub(super) fn to_record(&self) -> Mmap<'_> {
        Mmap {
            pid: NO_TASK,
            start: self.start,
            length: self.end - self.start,
            offset: if self.module_name().is_none() { self.start } else { 0 },
            path: &self.path,
            executable: true,
            kernel: true,
            ..Mmap::default()
        }
    }
}

/// A symbol that waits for the next one, which tells its size.
struct Pending {
    address: u64,
    kind: u8,
    name: Vec<u8>,
}

#[derive(Default)]
pub(super) struct Kernel {
    /// The kernel's own code comes first. It is empty if the addresses are hidden.
    pub(super) parts: Vec<Part>,
    /// `None` once all of it has been read.
    list: Option<BufReader<File>>,
    line: Vec<u8>,
    /// The names of one address of the kernel, or all of one module's symbols, which come in no order.
    pending: Vec<Pending>,
    pending_module: Vec<u8>,
    /// Every function of the kernel itself that starts below this is in the table.
    known_below: u64,
    functions: FunctionTable,
}

impl Kernel {
    pub(super) fn running(remark: Remark) -> Self {
        let list = File::open("/proc/kallsyms");
        let has_list = list.is_ok();
        let kernel = Self::new(list.ok(), procfs::lines("/proc/modules").into_iter().flatten());
        if !has_list {
            remark("kernel frames will have no names: there is no /proc/kallsyms; build with CONFIG_KALLSYMS=y");
        } else if kernel.list.is_none() {
            let level = procfs::sysctl("kptr_restrict").unwrap_or(0);
            remark(&format!(
                "kernel frames will have no names: /proc/kallsyms hides its addresses, and kernel.kptr_restrict is \
                 {level}; `sysctl kernel.kptr_restrict=0` shows them to whoever may sample the kernel"
            ));
        }
        kernel
    }

    /// Reads the list as far as the start of the code.
    fn new(list: Option<File>, modules: impl Iterator<Item = Vec<u8>>) -> Self {
        let list = list.map(|file| BufReader::with_capacity(PAGE_SIZE as usize, file));
        let mut kernel = Self { list, ..Self::default() };
        for _ in 0..MAX_LINES_BEFORE_TEXT {
            kernel.read_line();
            let is_start = |symbol: &&Pending| is_among(&symbol.name, &["_text", "_stext"]);
            let Some(text) = kernel.pending.last().filter(is_start) else { continue };
            if text.address == 0 {
                break;
            }
            let (path, start) = ([KERNEL_NAME, &text.name].concat(), text.address);
            kernel.parts.push(Part { path, start, end: start.saturating_add(MAX_TEXT_BYTES) });
            kernel.parts.extend(modules.filter_map(|line| parse_module(&line)));
            // A module's size takes in its data, which may lie elsewhere. Each part ends where the next one starts.
            let starts: Vec<_> = kernel.parts.iter().map(|part| part.start).collect();
            for part in &mut kernel.parts {
                part.end = starts.iter().copied().filter(|&next| next > part.start).fold(part.end, u64::min);
            }
            return kernel;
        }
        // perf's way to say that the addresses are hidden.
        Self { parts: vec![Part { path: [KERNEL_NAME, b"_text"].concat(), start: 0, end: 0 }], ..Self::default() }
    }

    pub(super) fn part_at(&self, address: u64) -> Option<usize> {
        self.parts.iter().position(|part| (part.start..part.end).contains(&address))
    }

    /// Whether enough of the list has been read for `function_at` to give its final answer.
    pub(super) fn has_reached(&self, address: u64) -> bool {
        self.list.is_none() || self.part_at(address).is_none_or(|part| part == 0 && address < self.known_below)
    }

    /// The start, size and name of the function at `address`.
    pub(super) fn function_at(&self, address: u64) -> Option<(u64, u64, Vec<u8>)> {
        self.functions.at(address)
    }

    /// Reads on for a few milliseconds at most.
    pub(super) fn read_piece(&mut self) {
        (0..LINES_PER_PIECE).for_each(|_| self.read_line());
    }

    fn read_line(&mut self) {
        let Some(list) = &mut self.list else { return };
        let mut text = std::mem::take(&mut self.line);
        text.clear();
        if !matches!(list.read_until(b'\n', &mut text), Ok(1..)) {
            self.list = None;
            self.add_pending(None);
        } else if let Some(line) = Line::parse(text.trim_ascii()).filter(|line| !line.is_padding()) {
            let module = line.module.unwrap_or_default();
            if module != self.pending_module {
                self.add_pending(None);
                self.pending_module = module.into();
                self.known_below = u64::MAX;
            } else if module.is_empty() && self.pending.last().is_some_and(|last| last.address != line.address) {
                self.add_pending(Some(line.address));
                self.known_below = line.address;
            }
            self.pending.push(Pending { address: line.address, kind: line.kind, name: line.name.into() });
        }
        self.line = text;
    }

    /// A symbol ends where the next one starts. The last of a list is believed up to the end of its page.
    fn add_pending(&mut self, next: Option<u64>) {
        let mut pending = std::mem::take(&mut self.pending);
        pending.sort_unstable_by_key(|symbol| symbol.address);
        let module = Some(&self.pending_module[..]).filter(|name| !name.is_empty());
        let part = self.parts.iter().find(|part| part.module_name() == module);
        let range = part.map_or(0..0, |part| part.start..part.end);
        let mut addresses = pending.chunk_by(|a, b| a.address == b.address).peekable();
        while let Some(aliases) = addresses.next() {
            let start = aliases[0].address;
            let page_end = (start | (PAGE_SIZE - 1)).saturating_add(1);
            let following = addresses.peek().map(|aliases| aliases[0].address).or(next);
            let end = following.filter(|end| range.contains(end)).unwrap_or(page_end.min(range.end));
            if range.contains(&start)
                && let Some(name) = preferred_alias(aliases.iter().map(|symbol| (symbol.kind, &symbol.name[..])))
            {
                self.functions.add(start..end, name);
            }
        }
        pending.clear();
        self.pending = pending;
    }
}

/// Reads a line of /proc/modules: `NAME SIZE USES USERS STATE 0xADDRESS`.
fn parse_module(line: &[u8]) -> Option<Part> {
    let mut words = procfs::words(line);
    let (name, size) = (words.next()?, procfs::number(words.next()?, 10)?);
    let start = procfs::number::<u64>(words.nth(3)?.strip_prefix(b"0x")?, 16).filter(|&start| start != 0)?;
    Some(Part { path: [b"[", name, b"]"].concat(), start, end: start.checked_add(size)? })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn kernel(list: &str, modules: &str) -> Kernel {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, list).unwrap();
        Kernel::new(File::open(&file).ok(), modules.lines().map(Vec::from))
    }

    #[test]
    fn the_list_is_read_only_as_far_as_needed_and_names_only_code() {
        let list = "80002000 T _stext\n80002000 T first\n80002010 t $x\n80002040 t second\n80002080 T _etext\n\
                    80009000 D data\nc0001100 t remove\t[disk]\nc0001000 t probe\t[disk]\nc0008000 t prog\t[bpf]";
        let mut kernel = kernel(list, "disk 20480 0 - Live 0xc0001000 (O)");
        let parts: Vec<_> = kernel.parts.iter().map(|part| (&part.path[..], part.start)).collect();
        assert_eq!(parts, [(&b"[kernel.kallsyms]_stext"[..], 0x80002000), (b"[disk]", 0xc0001000)]);
        while !kernel.has_reached(0x80002020) {
            kernel.read_line();
        }
        assert_eq!(kernel.function_at(0x80002020), Some((0x80002000, 0x40, b"first".into())));
        assert!(!kernel.has_reached(0x80002040) && !kernel.has_reached(0xc0001104));
        kernel.read_piece();
        for address in [0x80001000, 0x80002090, 0x80009004, 0xc0002004, 0xc0008004] {
            assert_eq!(kernel.function_at(address), None);
        }
        assert_eq!(kernel.function_at(0xc0001104), Some((0xc0001100, 0xf00, b"remove".into())));
    }

    #[test]
    fn hidden_addresses_give_an_empty_kernel() {
        let kernel = kernel("00000000 T _stext\n00000000 T first", "disk 4096 0 - Live 0x00000000");
        assert_eq!(kernel.parts, [Part { path: b"[kernel.kallsyms]_text".into(), start: 0, end: 0 }]);
        assert!(kernel.has_reached(0x80002000));
    }
}
