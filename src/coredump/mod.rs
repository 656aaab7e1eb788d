//! ELF core files of any architecture, from a file or from the kernel's pipe.

mod headers;
mod input;
mod memory;
mod notes;

use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;

use rustc_hash::FxHashSet;

use headers::{Headers, segment_at};
pub(crate) use input::Input;
use memory::{FirstPage, Memory};
use notes::{MappedFile, Notes};

use crate::dump::{CodeMapping, Crash, Dump, MAX_GUARD_BYTES, Stack, Thread};
use crate::elf::{Bytes, File};
use crate::profile::Machine;
use crate::store::Recording;
use crate::text::{counted, printable};
use crate::{Registers, Stop, Target};

/// Endless recursion is plain from this many frames, and a report of it stays small.
const OVERFLOW_FRAMES: usize = 128;
/// A function may touch its new frame this far from sp.
const MAX_PROBE_DISTANCE: u64 = 64 << 10;

pub(crate) struct Core {
    headers: Headers,
    notes: Notes,
    memory: Memory,
    size: u64,
}

impl Core {
    /// Reads the input once, from its start to its end.
    pub(crate) fn read(mut input: Input) -> io::Result<Self> {
        let headers = Headers::read(&mut input)?;
        let notes = Notes::read(&mut input, &headers)?;
        if notes.threads.is_empty() {
            return Err(io::Error::other(
                "it holds no thread's registers: it is damaged, or was cut short before them",
            ));
        }
        if headers.segments.iter().any(|segment| segment.dumped > 0 && segment.offset < input.first_readable()) {
            return Err(io::Error::other(
                "its notes follow its memory, as gdb writes them; give --core the file itself",
            ));
        }
        let memory = Memory::read(&mut input, &headers, &notes)?;
        Ok(Self { headers, notes, memory, size: input.size()? })
    }

    /// What the search for files needs to know.
    pub(crate) fn describe(&self) -> Recording {
        Recording { order: Some(self.target().order()), target: Some(self.target()), ..Recording::default() }
    }

    fn target(&self) -> Target {
        self.headers.target
    }

    fn pid(&self) -> u32 {
        if self.notes.pid == 0 { self.notes.threads[0].tid } else { self.notes.pid }
    }

    /// Tells `machine` what the process had mapped, and walks each thread.
    pub(crate) fn dump(&self, machine: &mut Machine, remark: &dyn Fn(&str)) -> (Dump, Vec<CodeMapping>) {
        self.describe_damage(remark);
        let mut mappings = self.code_mappings();
        self.map_code(&mut mappings, machine, remark);
        let (pid, target, regions, crash) = (self.pid(), self.target(), self.memory.regions(), self.crash());
        let mut threads = Vec::new();
        for thread in &self.notes.threads {
            let (mut stack, _) = Stack::walk(machine, (pid, target), &thread.registers(target), &regions);
            let crash = crash.as_ref().filter(|crash| crash.tid == thread.tid);
            let has_overflowed = stack.stop == Stop::TooDeep || crash.is_some_and(|crash| crash.is_stack_overflow);
            if has_overflowed && !stack.stop.is_complete() && stack.frames.len() > OVERFLOW_FRAMES {
                stack.frames.truncate(OVERFLOW_FRAMES);
                stack.stop = Stop::TooDeep;
            }
            // A core says neither what the other threads were doing, nor what they were called.
            let (name, state) = (self.notes.name.clone(), if crash.is_some() { b'R' } else { b'T' });
            threads.push(Thread { pid, tid: thread.tid, name, state, system_call: String::new(), stack });
        }
        threads[1..].sort_unstable_by_key(|thread| thread.tid);
        (Dump { target, time: 0, threads, crash }, mappings)
    }

    fn describe_damage(&self, remark: &dyn Fn(&str)) {
        let dumped = self.headers.segments.iter().filter(|segment| segment.dumped > 0);
        let (size, whole) = (self.size, dumped.map(|segment| segment.offset + segment.dumped).max().unwrap_or(0));
        if size < whole {
            remark(&format!(
                "the core was cut short, at {size} of {whole} bytes, so stacks may be missing; raise `ulimit -c`, or \
                 let core_pattern pipe cores to `fpwalk stack --core -`"
            ));
        }
        if self.notes.files.is_none() {
            remark("the core does not list its mapped files (NT_FILE), so no code can be read or named");
        }
        if self.notes.threads_left_out > 0 {
            let count = counted(self.notes.threads_left_out as u64, "thread");
            remark(&format!("left out {count}: from a pipe, only the first {} are read", notes::MAX_STREAMED_THREADS));
        }
    }

    fn code_mappings(&self) -> Vec<CodeMapping> {
        let (pid, files) = (self.pid(), self.notes.files.as_deref().unwrap_or_default());
        let file_starts: FxHashSet<_> = files.iter().map(|file| file.start).collect();
        let code = self.headers.segments.iter().filter(|segment| segment.is_executable());
        let without_file = code.filter(|segment| !file_starts.contains(&segment.start)).map(|segment| {
            let is_vdso = Some(segment.start) == self.notes.vdso_address;
            let vdso = (is_vdso && !self.memory.vdso.is_empty()).then(|| self.memory.vdso.clone().into());
            let path = if is_vdso { "[vdso]" } else { "//anon" }.into();
            CodeMapping { pid, start: segment.start, end: segment.end, path, vdso, ..CodeMapping::default() }
        });
        let with_file = files.iter().map(|file @ &MappedFile { start, end, offset, .. }| {
            let (path, page) = (file.path.clone(), self.first_page(file));
            let build_id = page.and_then(|page| page.build_id);
            let fingerprint = page.filter(|_| build_id.is_none()).and_then(|it| fingerprint_on_this_machine(&path, it));
            CodeMapping { pid, start, end, offset, path, build_id, fingerprint, vdso: None }
        });
        with_file.chain(without_file).collect()
    }

    fn first_page(&self, file: &MappedFile) -> Option<&FirstPage> {
        self.memory.first_pages.get(&file.header_address?)
    }

    /// The mappings of files come first, in the order of the note.
    fn map_code(&self, mappings: &mut [CodeMapping], machine: &mut Machine, remark: &dyn Fn(&str)) {
        let mut files = self.notes.files.iter().flatten();
        for mapping in mappings {
            let (object, page) = (mapping.apply(machine), files.next().and_then(|file| self.first_page(file)));
            // With no id to go by, the search takes whatever --symfs has at that path.
            let (Some(object), Some(page), None, None) = (object, page, mapping.build_id, mapping.fingerprint) else {
                continue;
            };
            let Some(image) = machine.objects.image(object) else { continue };
            if page.describes(image.file()) {
                // A stored report then names the file by its code.
                mapping.fingerprint = image.file().fingerprint().map(|fingerprint| fingerprint.to_bits());
            } else {
                let path = printable(&mapping.path);
                remark(&format!("{path}: the file that was found is another build than the core's"));
                machine.objects.provide(object, None);
            }
        }
    }

    /// `None` for the core of a process that a debugger has dumped alive.
    fn crash(&self) -> Option<Crash> {
        let (thread, signal, target) = (self.notes.threads.first()?, self.notes.signal, self.target());
        let signal_name = target.arch.ptrace.core_signals.name(signal)?;
        let (code, address) = self.notes.signal_details.unwrap_or_default();
        let fault_address = Crash::has_address(signal_name, code).then_some(address);
        let registers = thread.registers(target);
        let is_stack_overflow =
            signal_name == "SIGSEGV" && fault_address.is_some_and(|address| self.is_below_stack(address, &registers));
        let (tid, signal_name, registers) = (thread.tid, signal_name.into(), Some(registers));
        Some(Crash { tid, signal, signal_name, code, fault_address, is_stack_overflow, registers })
    }

    /// Whether an address close to sp lies in the guard below a stack.
    fn is_below_stack(&self, address: u64, registers: &Registers) -> bool {
        let segments = &self.headers.segments;
        let stack = segments.iter().find(|segment| segment.is_writable() && segment.start > address);
        let Some((sp, stack)) = registers.get(self.target().sp_register()).zip(stack) else { return false };
        segment_at(segments, address).is_none_or(|segment| segment.flags == 0)
            && stack.start - address <= MAX_GUARD_BYTES
            && (address.saturating_sub(MAX_GUARD_BYTES)..address.saturating_add(MAX_PROBE_DISTANCE)).contains(&sp)
            && (sp >= stack.start || segment_at(segments, sp).is_none_or(|segment| segment.flags == 0))
    }
}

/// On the device, the file at the mapped path is usually still the one that was mapped. Its first page proves that.
fn fingerprint_on_this_machine(path: &[u8], page: &FirstPage) -> Option<u64> {
    let bytes = Bytes::map(OsStr::from_bytes(path).as_ref()).ok().filter(|bytes| page.begins(bytes))?;
    Some(File::parse(bytes).ok()?.fingerprint()?.to_bits())
}
