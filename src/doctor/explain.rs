//! A cause in words: what is wrong, how fpwalk knows, and what to do.

use std::sync::Arc;

use super::{Cause, Coverage};
use crate::descriptor::Remedy;
use crate::elf::{Image, Richness};
use crate::perf::Event;
use crate::symbols::{Kind, Status};
use crate::text::counted;
use crate::{Stop, Target};

/// The most that fits into a record.
const MAX_STACK_BYTES: u32 = 65528;

const WITH_STACKS: &str = "record with `fpwalk record` or `perf record --call-graph dwarf`";

/// What is known about one finding.
pub(super) struct Case<'a> {
    pub(super) file: Option<&'a Status>,
    pub(super) image: Option<Arc<Image>>,
    pub(super) target: Option<Target>,
    pub(super) stop: Stop,
    pub(super) event: &'a Event,
    pub(super) is_stored: bool,
    pub(super) lost: u64,
    pub(super) uses_tables: bool,
}

impl Case<'_> {
    fn path(&self) -> &str {
        self.file.map_or("[unknown]", |file| &file.path)
    }

    /// `describe` says what the file's functions are like as a whole; `otherwise` holds for the blamed ones.
    fn surveyed(&self, otherwise: &str, describe: impl Fn(Coverage) -> String) -> String {
        self.image.clone().and_then(Coverage::if_quick).map_or_else(|| otherwise.into(), describe)
    }

    /// The summary, the evidence and the remedy.
    pub(super) fn explain(&self, cause: Cause) -> [String; 3] {
        let (path, remedy) = (self.path(), self.target.map_or(&Remedy::USUAL, |target| &target.arch.remedy));
        let plain = |texts: [&str; 3]| texts.map(String::from);
        match cause {
            Cause::NoStacks => plain([
                "the recording has no user stacks",
                "its samples hold neither a user chain nor stack bytes",
                WITH_STACKS,
            ]),
            Cause::UnknownArchitecture => plain([
                "fpwalk does not know the architecture, so only the sampled instruction is shown",
                "`fpwalk --version --verbose` lists the ones that it knows",
                "use perf for this recording's stacks",
            ]),
            Cause::KernelCannotWalk => plain([
                "the kernel cannot walk this code's stacks",
                remedy.chain_fault.unwrap_or_default(),
                WITH_STACKS,
            ]),
            Cause::MissingFile => self.missing_file(),
            Cause::NoFrameRecord => [
                format!("functions of {path} keep no frame record, so the kernel's chain skips or loses their callers"),
                self.surveyed("their code makes calls without setting up a record", |it| {
                    format!("{} of the file's {} functions that make calls keep one", it.records, it.callers)
                }) + &format!("; {}", remedy.frame_default),
                format!("rebuild it with {}, or {WITH_STACKS}", remedy.frame_flags),
            ],
            Cause::ShortLeafRecord => {
                let (bad, good) = remedy.short_leaves.unwrap_or(("some compilers", "another compiler"));
                [
                    format!("leaf functions of {path} break the kernel's chain"),
                    self.surveyed("these leaves save", |it| format!("{} of the file's leaves save", it.short_leaves))
                        + &format!(" the frame pointer where the kernel expects the return address, as {bad} do"),
                    format!("rebuild it with {good}, and {}, or {WITH_STACKS}", remedy.frame_flags),
                ]
            }
            Cause::LostCaller => plain([
                "the kernel's chain lost callers, which show as [missing]",
                "the chain lacks the return address of a leaf, a prologue, an epilogue or an interrupted function, or \
                 has the link register in its place, and no direct call names the caller",
                WITH_STACKS,
            ]),
            Cause::BrokenChain => [
                "the kernel's chain ends early or goes astray".into(),
                format!("in the first such sample, {}", self.stop),
format!("{WITH_STACKS}; or build the callers with {}, if they lack it", remedy.frame_flags),
            ],
            Cause::ChainLimit => {
                let limit = if self.event.sample_max_stack == 0 { 127 } else { u32::from(self.event.sample_max_stack) };
                [
                    "the kernel cut its chains at its depth limit".into(),
                    format!("they have exactly {limit} entries"),
                    format!(
                        "run `sysctl kernel.perf_event_max_stack={}` on the board, and record again",
                        (limit + 1) * 4
                    ),
                ]
            }
            Cause::SmallStackDump => self.small_stack_dump(remedy),
            Cause::UnknownLayout => [
                format!("the frames of functions in {path} cannot be worked out"),
                self.surveyed("neither their code nor a table says where the return address is", |it| {
                    format!(
                        "their code does not say, and tables cover {} of the file's {} functions",
                        it.tables, it.functions
                    )
                }),
                match self.uses_tables {
                    true => format!("rebuild it with {}; assembly needs unwind directives", remedy.table_flags),
                    false => "leave out --no-dwarf".into(),
                },
            ],
            Cause::UnknownEncoding => [
                format!("{path} has instructions that fpwalk does not read"),
                Stop::UnknownEncoding.to_string(),
                format!("rebuild it with {}", remedy.encoding_flags.unwrap_or(remedy.table_flags)),
            ],
            Cause::UnknownRegister => [
                format!("functions of {path} keep their frame in a register that the sample lacks"),
                match self.target.is_some_and(|target| target.arch.stale_in_syscall != 0) {
                    true => "in a system call, this kernel does not save the frame pointer".into(),
                    false => Stop::UnknownRegister.to_string(),
                },
                "none for a system call, though `-e cpu-clock:u` leaves such samples out; otherwise leave out --user-regs".into(),
            ],
            Cause::BadStack => [
                format!("the stack fails a check above functions of {path}"),
                format!("in the first such sample, {}", self.stop),
                match self.file.is_some_and(Status::is_unverified) {
                    true => "the file is unverified: make sure that it is the recorded build".into(),
                    false => format!(
                        "none if the code switches stacks, as coroutines do; otherwise rebuild it with {}",
                        remedy.frame_flags
                    ),
                },
            ],
            Cause::TooDeep => plain([
                "stacks are deeper than fpwalk's limit",
                "every frame up to the limit passed the checks",
                "none: the innermost frames are right, and runaway recursion is likely",
            ]),
            Cause::Trampoline => plain([
                "a tracer has replaced return addresses",
                "they point to a trampoline of uretprobes or of the function-graph tracer",
                "stop the tracer while recording",
            ]),
            Cause::KernelStack => plain([
                "the kernel's own stack is incomplete",
                "its chain skips a caller, or ends short of a thread's start and has no user part, as when a process exits",
                "none if these are few; otherwise build the kernel with CONFIG_FRAME_POINTER=y",
            ]),
            Cause::Unmapped => [
                "samples lie outside all recorded mappings".into(),
                match self.lost {
                    0 => "no MMAP record covers their address, as happens while execve replaces a program".into(),
                    lost => format!("the kernel lost {}, which may have been mappings", counted(lost, "record")),
                },
                match self.lost {
                    0 => {
                        "none if these are few; otherwise record as root, so that running processes' mappings can be read".into()
                    }
                    _ => "record with larger buffers, such as -m 1024".into(),
                },
            ],
            Cause::NoSymbols => self.no_symbols(),
            Cause::Unverified => plain([
                "names come from files that could not be verified",
                "the recording has no build id for them, or they are a --kallsyms file, which has none",
                "link with -Wl,--build-id, and record with `fpwalk record` or `perf record --buildid-mmap`",
            ]),
        }
    }

    fn missing_file(&self) -> [String; 3] {
        let (path, file) = (self.path(), self.file);
        let summary = match file.map(|file| file.kind) {
            Some(Kind::Generated) => format!("the generated code in {path} has no map of names"),
            Some(Kind::Kernel | Kind::Module) => format!("the symbols of {path} were not found"),
            _ => format!("{path} was not found, so its code has no names and its frames can't be checked"),
        };
        let evidence = match file.and_then(Status::near_miss) {
            Some(miss) => format!("{} was not used: {}", miss.path, miss.fault),
            None => "no place that was searched has a matching file".into(),
        };
        [summary, evidence, file.map_or("", Status::remedy).into()]
    }

    fn small_stack_dump(&self, remedy: &Remedy) -> [String; 3] {
        let size = self.event.sample_stack_user;
        let larger = if size == 0 { MAX_STACK_BYTES } else { size.saturating_mul(4).min(MAX_STACK_BYTES) };
        let recorder = if self.is_stored { "fpwalk record" } else { "perf record" };
        let mut ways = Vec::new();
        ways.extend((larger > size).then(|| format!("record with `{recorder} --call-graph dwarf,{larger}`")));
        // The kernel's chain carries on where the bytes end.
        if remedy.chain_fault.is_none() {
            ways.push(format!("for any depth, build with {} and use `fpwalk record`", remedy.frame_flags));
        }
        let saved = if size == 0 { "that were saved".into() } else { format!("that were saved, {size} at most") };
        [
            "stacks are larger than the stack dump".into(),
            format!("the next frame lies beyond the bytes {saved}"),
            if ways.is_empty() { "none: the kernel saves no more".into() } else { ways.join("; or, ") },
        ]
    }

    fn no_symbols(&self) -> [String; 3] {
        let (path, richness) = (self.path(), self.file.and_then(|file| file.richness));
        let is_stripped = richness.is_some_and(|richness| richness < Richness::Symbols);
        let id = self.image.as_ref().and_then(|image| image.build_id()).map(|id| id.to_string());
        let remedy = match (self.file.map(|file| file.kind), id) {
            (Some(Kind::File), _) if !is_stripped => "link it without -x, and give assembly routines a .size".into(),
            (Some(Kind::File | Kind::Vdso), Some(id)) => format!(
                "pass --symfs with the unstripped file, or with its debug file as usr/lib/debug/.build-id/{}/{}.debug",
                &id[..2],
                &id[2..]
            ),
            (Some(Kind::File), None) => "put the unstripped file at its path under the first --symfs".into(),
            (Some(Kind::Generated), _) => "have the runtime write its map just before it exits".into(),
            _ => "pass -k with the kernel's vmlinux, or build the kernel with CONFIG_KALLSYMS_ALL=y".into(),
        };
        let found = self.file.and_then(|file| file.search.found.as_ref()).map_or("the file", |(place, _)| place);
        let evidence = match is_stripped {
            true => format!("{found} is stripped, and no debug file was found"),
            false => format!("no symbol of {found} covers these addresses"),
        };
        [format!("functions of {path} have no names"), evidence, remedy]
    }
}
