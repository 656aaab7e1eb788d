//! A core's notes: the threads' registers, the signal, and the mapped files.

use std::io;

use object::elf;

use super::Input;
use super::headers::{Headers, segment_at};
use crate::{Registers, Target};

/// Further threads in a pipe are left out, so that the registers fit a device's memory.
pub(super) const MAX_STREAMED_THREADS: usize = 4096;
/// The notes that are read whole are a few hundred bytes long.
const MAX_NOTE_BYTES: u64 = 4096;
/// The kernel's own limit on `NT_FILE`.
const MAX_FILE_NOTE_BYTES: u64 = 16 << 20;
const NOTE_HEADER_BYTES: u64 = 12;

const AT_RANDOM: u64 = 25;
const AT_SYSINFO_EHDR: u64 = 33;

/// `elf_prstatus` starts with three ints and a short. Where its later fields lie depends on the size of a long.
const PR_CURSIG_OFFSET: usize = 12;
/// `elf_prpsinfo` ends with four ids, of which the first is the pid, then the name, then the command line.
const PR_PID_FROM_END: usize = 112;
const PR_FNAME_FROM_END: usize = 96;
const PR_FNAME_BYTES: usize = 16;

pub(super) struct CoreThread {
    pub tid: u32,
    /// It is half the size of `Registers`.
    regset: Box<[u8]>,
}

impl CoreThread {
    pub fn registers(&self, target: Target) -> Registers {
        target.registers_of_regset(&self.regset).unwrap_or_default()
    }
}

/// A file that is mapped as code.
pub(super) struct MappedFile {
    pub start: u64,
    pub end: u64,
    pub offset: u64,
    pub path: Vec<u8>,
    /// Where the file's first page is mapped.
    pub header_address: Option<u64>,
}

#[derive(Default)]
pub(super) struct Notes {
    pub pid: u32,
    pub name: Vec<u8>,
    /// The kernel puts the thread that took the signal first.
    pub threads: Vec<CoreThread>,
    pub threads_left_out: usize,
    pub signal: u32,
    /// `si_code` and `si_addr`.
    pub signal_details: Option<(i32, u64)>,
    /// `None` without an `NT_FILE` note.
    pub files: Option<Vec<MappedFile>>,
    pub vdso_address: Option<u64>,
    /// An address on the main thread's stack.
    pub main_stack: Option<u64>,
}

impl Notes {
    /// Reads as many notes as are whole.
    pub fn read(input: &mut Input, headers: &Headers) -> io::Result<Self> {
        let (target, mut notes) = (headers.target, Self::default());
        let (mut offset, end) = (headers.notes.0, headers.notes.0.saturating_add(headers.notes.1));
        let most_threads = if input.is_stream() { MAX_STREAMED_THREADS } else { usize::MAX };
        while end.saturating_sub(offset) >= NOTE_HEADER_BYTES {
            let header = input.read(offset, NOTE_HEADER_BYTES as usize)?;
            let [Some(name_size), Some(size), Some(kind)] = [0, 4, 8].map(|at| target.order().u32(&header, at)) else {
                break;
            };
            let (name_size, size) = (u64::from(name_size), u64::from(size));
            let is_cores = name_size == 5 && input.read(offset + NOTE_HEADER_BYTES, 4)? == elf::ELF_NOTE_CORE;
            let body = offset.saturating_add(NOTE_HEADER_BYTES + name_size.next_multiple_of(4));
            offset = body.saturating_add(size.next_multiple_of(4));
            if is_cores && kind == elf::NT_FILE && size <= MAX_FILE_NOTE_BYTES && notes.files.is_none() {
                notes.files = mapped_files(&input.read(body, size as usize)?, headers);
            } else if is_cores && kind == elf::NT_PRSTATUS && notes.threads.len() == most_threads {
                notes.threads_left_out += 1;
            } else if is_cores && size <= MAX_NOTE_BYTES {
                notes.take(kind, &input.read(body, size as usize)?, target);
            }
        }
        Ok(notes)
    }

    /// `None` if the note is too short.
    fn take(&mut self, kind: u32, body: &[u8], target: Target) -> Option<()> {
        let (order, word_size) = (target.order(), target.word_size());
        match kind {
            elf::NT_PRSTATUS => {
                // Two longs of signal sets come before the four ids, and four timevals after them.
                let pr_pid = 16 + 2 * word_size;
                let pr_reg = pr_pid + 16 + 8 * word_size;
                let regset = body.get(pr_reg..).filter(|regset| target.registers_of_regset(regset).is_some())?.into();
                if self.threads.is_empty() {
                    self.signal = order.u16(body, PR_CURSIG_OFFSET)?.into();
                }
                self.threads.push(CoreThread { tid: order.u32(body, pr_pid)?, regset });
            }
            elf::NT_PRPSINFO => {
                self.pid = order.u32(body, body.len().checked_sub(PR_PID_FROM_END)?)?;
                let name = &body[body.len() - PR_FNAME_FROM_END..][..PR_FNAME_BYTES];
                self.name = name.split(|&byte| byte == 0).next()?.to_vec();
            }
            // gdb writes one for each thread.
            elf::NT_SIGINFO if self.signal_details.is_none() => {
                let code = order.u32(body, target.arch.ptrace.si_code_offset)?.cast_signed();
                let si_addr = (3 * size_of::<u32>()).next_multiple_of(word_size);
                self.signal_details = Some((code, word(target, body.get(si_addr..)?, 0)?));
            }
            elf::NT_AUXV => {
                for entry in body.chunks_exact(2 * word_size) {
                    match word(target, entry, 0)? {
                        AT_SYSINFO_EHDR => self.vdso_address = word(target, entry, 1),
                        AT_RANDOM => self.main_stack = word(target, entry, 1),
                        _ => {}
                    }
                }
            }
            _ => {}
        }
        Some(())
    }
}

/// One of an array of longs.
fn word(target: Target, bytes: &[u8], index: usize) -> Option<u64> {
    match target.word_size() {
        4 => target.order().u32(bytes, 4 * index).map(u64::from),
        _ => target.order().u64(bytes, 8 * index),
    }
}

/// `NT_FILE` holds a count, the page size, three longs for each mapping, and then their paths.
fn mapped_files(note: &[u8], headers: &Headers) -> Option<Vec<MappedFile>> {
    let (target, word_size) = (headers.target, headers.target.word_size());
    let (count, page_size) = (usize::try_from(word(target, note, 0)?).ok()?, word(target, note, 1)?);
    let (entries, paths) = note[2 * word_size..].split_at_checked(count.checked_mul(3 * word_size)?)?;
    let mut files = Vec::new();
    let mut last_header = None;
    for (entry, path) in entries.chunks_exact(3 * word_size).zip(paths.split(|&byte| byte == 0)) {
        let (start, end) = (word(target, entry, 0)?, word(target, entry, 1)?);
        let offset = word(target, entry, 2)?.wrapping_mul(page_size);
        if offset == 0 {
            last_header = Some((path, start));
        }
        // gdb writes no segment for a file's unchanged pages. The file itself then says which of them are code.
        if start < end && segment_at(&headers.segments, start).is_none_or(|segment| segment.is_executable()) {
            let header_address = last_header.filter(|&(its_path, _)| its_path == path).map(|(_, address)| address);
            files.push(MappedFile { start, end, offset, path: path.to_vec(), header_address });
        }
    }
    Some(files)
}
