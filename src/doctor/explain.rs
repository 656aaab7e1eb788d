//! A cause in words: what is wrong, how fpwalk knows, and what to do.
//!
//! A remedy fits the tool that made the recording, and names a rebuild last, or not at all where none is needed.

use std::sync::Arc;

use super::recorder::{MAX_STACK_BYTES, Recorder};
use super::{Cause, Coverage};
use crate::descriptor::Remedy;
use crate::elf::{Image, Richness};
use crate::perf::Event;
use crate::perf::consts::*;
use crate::summary::LittleCpuTime;
use crate::summary::quality::Lost;
use crate::symbols::{Kind, Status};
use crate::text::{counted, printable};
use crate::{Stop, Target};

/// The kernel's `perf_event_max_stack`, unless it was changed.
const USUAL_CHAIN_LIMIT: u32 = 127;

/// All text is safe to print.
pub(crate) struct Explanation {
    pub(crate) summary: String,
    pub(crate) evidence: String,
    pub(crate) remedy: String,
}

fn explanation(summary: impl AsRef<str>, evidence: impl AsRef<str>, remedy: impl AsRef<str>) -> Explanation {
    let [summary, evidence, remedy] = [summary.as_ref(), evidence.as_ref(), remedy.as_ref()].map(printable);
    Explanation { summary, evidence, remedy }
}

pub(super) fn lost_samples(lost: Lost, event: &Event) -> Explanation {
    let fewer = if event.is(ATTR_FREQ) { "a lower -F" } else { "a larger -c" };
    explanation(
        "the recorder fell behind, so the shares lean towards the calmer moments",
        format!("it reports {} that did not fit into the recorder's buffer", counted(lost.records, "record")),
        format!("record with a larger buffer, such as `-m 1024`, or with {fewer}"),
    )
}

pub(super) fn little_cpu_time(little: LittleCpuTime) -> Explanation {
    explanation(
        "the threads mostly slept or waited for a CPU, and a CPU profile doesn't show where",
        little.to_string(),
        "record with `fpwalk record --wall`, which samples waiting threads too; for a hang, use `fpwalk stack PID`",
    )
}

/// What is known about a finding that samples were blamed on.
pub(super) struct Case<'a> {
    pub(super) file: Option<&'a Status>,
    pub(super) image: Option<Arc<Image>>,
    /// The code is Go's, to which the flags of gcc and clang don't apply.
    pub(super) is_go: bool,
    pub(super) target: Option<Target>,
    pub(super) stop: Stop,
    pub(super) event: &'a Event,
    pub(super) recorder: Recorder,
    pub(super) lost: u64,
    pub(super) uses_tables: bool,
    /// It affects too few samples to be worth a rebuild.
    pub(super) is_rare: bool,
}

impl Case<'_> {
    fn path(&self) -> &str {
        self.file.map_or("[unknown]", |file| &file.path)
    }

    fn flags(&self) -> &Remedy {
        self.target.map_or(&Remedy::USUAL, |target| &target.arch.remedy)
    }

    /// `describe` says what the file's functions are like as a whole; `otherwise` holds for the blamed ones.
    fn surveyed(&self, otherwise: &str, describe: impl Fn(Coverage) -> String) -> String {
        // Reading a whole file takes a moment, and a recording may have hundreds of rare findings.
        let image = self.image.clone().filter(|_| !self.is_rare && !self.is_go);
        image.and_then(Coverage::if_quick).map_or_else(|| otherwise.into(), describe)
    }

    /// The remedy for code whose frames can't be worked out. `last_resort` is a rebuild.
    fn mend_code(&self, last_resort: String) -> String {
        match &self.image {
            _ if self.is_go => "none: Go's tables are already read, and no compiler flag adds to them".into(),
            _ if self.is_rare => "none is needed while they are so few".into(),
            Some(image) if image.richness() < Richness::Symbols => {
                format!(
                    "add a --symfs with the unstripped file, whose symbols help; if that is not enough, {last_resort}"
                )
            }
            _ => last_resort,
        }
    }

    /// The remedy for a fault of the kernel's chain. `rebuild` is the way to mend the chain itself.
    fn walk_instead(&self, rebuild: Option<String>) -> String {
        let walk = match self.recorder {
            Recorder::Perf { .. } => Some("record with `fpwalk record` or `perf record --call-graph dwarf`".into()),
            // It falls back on the chain only beyond the stack bytes that it has copied.
            Recorder::Fpwalk { .. } => self.recorder.larger_copy(),
        };
        match (walk, rebuild.filter(|_| !self.is_go)) {
            (Some(walk), Some(rebuild)) => format!("{walk}, which needs no rebuild; or {rebuild}"),
            (walk, rebuild) => walk.or(rebuild).unwrap_or_else(|| "none: the kernel copies no more of a stack".into()),
        }
    }

    pub(super) fn explain(&self, cause: Cause) -> Explanation {
        let (path, stop, flags) = (self.path(), self.stop, self.flags());
        match cause {
            Cause::NoStacks => explanation(
                "the recording has no user stacks",
                "its samples hold neither a user chain nor stack bytes",
                self.walk_instead(None),
            ),
            Cause::UnknownArchitecture => explanation(
                "fpwalk does not know the architecture, so only the sampled instruction is shown",
                "`fpwalk --version --verbose` lists the ones that this build knows",
                "use a full build of fpwalk, or else perf, for this recording's stacks",
            ),
            Cause::KernelCannotWalk => explanation(
                "the kernel cannot walk this code's stacks",
                flags.chain_fault.unwrap_or_default(),
                self.walk_instead(None),
            ),
            Cause::MissingFile => self.missing_file(),
            Cause::NoFrameRecord => self.no_frame_record(),
            Cause::ShortLeafRecord => self.short_leaf_record(),
            Cause::LostCaller => explanation(
                "the kernel's chain lost callers, which show as [missing]",
                "a function had no frame record at that moment, as in a leaf or a prologue, and was not called directly",
                self.walk_instead(None),
            ),
            Cause::BrokenChain => explanation(
                "the kernel's chain ends early or goes astray",
                format!("in the first such sample, {stop}"),
                self.walk_instead(Some(format!("build the callers with {}, if they lack it", flags.frame_flags))),
            ),
            Cause::ChainLimit => self.chain_limit(),
            Cause::SmallStackDump => self.small_stack_dump(),
            Cause::UntouchedStackPage => self.untouched_stack_page(),
            Cause::GeneratedCode => explanation(
                "stacks end in generated code that keeps no frame pointer",
                "such code has no file to read, so only its frame pointers can be followed",
                "have the runtime keep frame pointers, as Java does with -XX:+PreserveFramePointer",
            ),
            Cause::UnknownLayout => self.unknown_layout(),
            Cause::UnknownEncoding => explanation(
                format!("{path} has instructions that fpwalk does not read"),
                Stop::UnknownEncoding.describe(),
                self.mend_code(format!("rebuild it with {}", flags.table_flags)),
            ),
            Cause::UnknownRegister => self.unknown_register(),
            Cause::BadStack => self.bad_stack(),
            Cause::SwitchedStack => explanation(
                "stacks end where Go's runtime moved to a stack of its own, as it does to schedule and to collect garbage",
                "Go's function table marks the outermost function as one that switches stacks",
                "none is needed: the frames that are shown are right, and a rebuild would not add any",
            ),
            Cause::TooDeep => explanation(
                "stacks are deeper than fpwalk's limit",
                "every frame up to the limit passed the checks",
                "none: the innermost frames are right, and runaway recursion is likely",
            ),
            Cause::ExceptionInFlight => explanation(
                "these samples were taken just as an exception was handed to its catcher",
                "the unwinder had already replaced its own return address with the catcher's",
                "none is needed: the frames that are shown are right, and only those last instructions are affected",
            ),
            Cause::Trampoline => explanation(
                "a tracer has replaced return addresses",
                "they point to a trampoline of uretprobes or of the function-graph tracer",
                "stop the tracer while recording",
            ),
            Cause::KernelStack => explanation(
                "the kernel's own stack is incomplete",
                "its chain skips a caller, or has no user part, as when a process exits",
                "none if these are few; otherwise build the kernel with CONFIG_FRAME_POINTER=y",
            ),
            Cause::Unmapped => self.unmapped(),
            Cause::NoSymbols => self.no_symbols(),
            Cause::Unverified => self.unverified(),
            Cause::LostSamples | Cause::LittleCpuTime => unreachable!("no sample is blamed on {cause:?}"),
        }
    }

    fn no_frame_record(&self) -> Explanation {
        let found = self.surveyed("their code makes calls without setting up a record", |coverage| {
            format!("{} of the file's {} functions that make calls keep one", coverage.records, coverage.callers)
        });
        explanation(
            format!(
                "functions of {} keep no frame record, so the kernel's chain skips or loses their callers",
                self.path()
            ),
            format!("{found}; {}", self.flags().frame_default),
            self.walk_instead(Some(format!("rebuild the file with {}", self.flags().frame_flags))),
        )
    }

    fn short_leaf_record(&self) -> Explanation {
        let (bad, good) = self.flags().short_leaves.unwrap_or(("some compilers", "another compiler"));
        let leaves =
            self.surveyed("these leaves", |coverage| format!("{} of the file's leaves", coverage.short_leaves));
        explanation(
            format!("leaf functions of {} break the kernel's chain", self.path()),
            format!("{leaves} save the frame pointer where the kernel expects the return address, as {bad} do"),
            self.walk_instead(Some(format!("rebuild the file with {} and {good}", self.flags().frame_flags))),
        )
    }

    fn chain_limit(&self) -> Explanation {
        let limit =
            if self.event.sample_max_stack == 0 { USUAL_CHAIN_LIMIT } else { self.event.sample_max_stack.into() };
        let remedy = match self.recorder {
            Recorder::Perf { .. } if limit < USUAL_CHAIN_LIMIT => {
                format!("record with `perf record --call-graph fp,{USUAL_CHAIN_LIMIT}`, the kernel's usual limit")
            }
            _ => format!("run `sysctl kernel.perf_event_max_stack={}` on the board, and record again", (limit + 1) * 4),
        };
        explanation(
            "the kernel cut its chains at its depth limit",
            format!("they have exactly {limit} entries"),
            remedy,
        )
    }

    /// The kernel's chain carries on where the copied bytes end, but only through frame records.
    fn follow_the_chain(&self) -> Option<String> {
        let recorder = if matches!(self.recorder, Recorder::Perf { .. }) { " and use `fpwalk record`" } else { "" };
        (self.flags().chain_fault.is_none() && !self.is_go)
            .then(|| format!("build with {}{recorder}", self.flags().frame_flags))
    }

    fn small_stack_dump(&self) -> Explanation {
        let size = self.recorder.stack_bytes().map(|size| format!(", {size} at most")).unwrap_or_default();
        let remedy = match (self.recorder.larger_copy(), self.follow_the_chain()) {
            (Some(larger), Some(chain)) => format!("{larger}; or, for any depth, {chain}"),
            (larger, chain) => {
                larger.or(chain).unwrap_or_else(|| format!("none: the kernel copies {MAX_STACK_BYTES} bytes at most"))
            }
        };
        explanation(
            "stacks are larger than the part that was copied",
            format!("the next frame lies beyond the bytes that were saved{size}"),
            remedy,
        )
    }

    fn untouched_stack_page(&self) -> Explanation {
        let touch = "build the function with -fstack-clash-protection, which touches each page";
        let remedy = match self.follow_the_chain() {
            _ if self.is_rare => "none is needed while they are so few".into(),
            _ if self.is_go => "none: Go has no flag for it".into(),
            Some(chain) => format!("{touch}; or {chain}"),
            None => touch.into(),
        };
        explanation(
            "the kernel's copy of the stack ends at a page that is not in memory",
            "it stopped short of the size that was asked for, as it does at an unused part of a large local array",
            remedy,
        )
    }

    fn unknown_layout(&self) -> Explanation {
        let evidence = self.surveyed("neither their code nor a table says where the return address is", |coverage| {
            let Coverage { tables, functions, .. } = coverage;
            format!("their code does not say, and tables cover {tables} of the file's {functions} functions")
        });
        let remedy = match self.uses_tables {
            true => self
                .mend_code(format!("rebuild it with {}; assembly needs unwind directives", self.flags().table_flags)),
            false => "leave out --no-dwarf".into(),
        };
        explanation(format!("the frames of functions in {} cannot be worked out", self.path()), evidence, remedy)
    }

    fn unknown_register(&self) -> Explanation {
        let summary = format!("functions of {} keep their frame in a register that the sample lacks", self.path());
        if self.target.is_some_and(|target| target.arch.stale_in_syscall != 0) {
            let evidence = "in a system call, this kernel does not save the frame pointer";
            return explanation(summary, evidence, "none, though `-e cpu-clock:u` leaves such samples out");
        }
        explanation(summary, Stop::UnknownRegister.describe(), "none, unless --user-regs has left the register out")
    }

    fn bad_stack(&self) -> Explanation {
        let rebuild =
            format!("rebuild it with {}, unless it switches stacks, as coroutines do", self.flags().table_flags);
        let remedy = match self.file.is_some_and(Status::is_unverified) && !self.is_rare {
            true => "the file is unverified: make sure that it is the recorded build".into(),
            false => self.mend_code(rebuild),
        };
        let summary = format!("the stack fails a check above functions of {}", self.path());
        explanation(summary, format!("in the first such sample, {}", self.stop), remedy)
    }

    fn unmapped(&self) -> Explanation {
        let summary = "samples lie outside all recorded mappings";
        if self.lost > 0 {
            let evidence = format!("the kernel lost {}, which may have been mappings", counted(self.lost, "record"));
            return explanation(summary, evidence, "record with a larger buffer, such as `-m 1024`");
        }
        explanation(
            summary,
            "no MMAP record covers their address, as happens while execve replaces a program",
            "none if these are few; otherwise record as root, so that running processes' mappings can be read",
        )
    }

    fn missing_file(&self) -> Explanation {
        let (path, file) = (self.path(), self.file);
        let summary = match file.map(|file| file.kind) {
            Some(Kind::Generated) => format!("the generated code in {path} has no map of names"),
            Some(Kind::Kernel) => format!("the symbols of {path} were not found"),
            Some(Kind::Module) => format!("the symbols of kernel modules such as {path} were not found"),
            _ => format!("{path} was not found, so its code has no names and its frames can't be checked"),
        };
        let evidence = match file.and_then(Status::near_miss) {
            Some(miss) => format!("{} was not used: {}", miss.path, miss.fault),
            None => "none of the paths that were searched has a matching file".into(),
        };
        let remedy = match (file.map(|file| file.kind), self.recorder) {
            (Some(Kind::Vdso), Recorder::Fpwalk { .. }) => "none: the recorder could not read this process's vDSO",
            (Some(Kind::Kernel | Kind::Module), Recorder::Fpwalk { .. }) => {
                "record as root, so that /proc/kallsyms shows its addresses, or pass -k with the kernel's vmlinux"
            }
            _ => file.map_or("", Status::remedy),
        };
        explanation(summary, evidence, remedy)
    }

    fn no_symbols(&self) -> Explanation {
        let is_stripped = self.file.and_then(|file| file.richness).is_some_and(|richness| richness < Richness::Symbols);
        let id = self.image.as_ref().and_then(|image| image.build_id()).map(|id| id.to_string());
        let remedy = match (self.file.map(|file| file.kind), id) {
            (Some(Kind::File), _) if !is_stripped => "link it without -x, and give assembly routines a .size".into(),
            (Some(Kind::Vdso), _) => "none is needed: they are the helpers of clock_gettime and its like".into(),
            (Some(Kind::File), Some(id)) => format!(
                "add a --symfs with the unstripped file or its build tree, or put its debug file under the root as \
                 usr/lib/debug/.build-id/{}/{}.debug",
                &id[..2],
                &id[2..]
            ),
            (Some(Kind::File), None) => {
                "add a --symfs with the unstripped file or its build tree; it is recognised by its code, under any name"
                    .into()
            }
            (Some(Kind::Generated), _) => "have the runtime write its map just before it exits".into(),
            _ => "pass -k with the kernel's vmlinux, or build the kernel with CONFIG_KALLSYMS_ALL=y".into(),
        };
        let found = self.file.and_then(|file| file.search.found.as_ref()).map_or("the file", |(path, _)| path);
        let evidence = match is_stripped {
            true => format!("{found} is stripped, and no debug file was found"),
            false => format!("no symbol of {found} covers these addresses"),
        };
        explanation(format!("functions of {} have no names", self.path()), evidence, remedy)
    }

    fn unverified(&self) -> Explanation {
        let remedy = match self.recorder {
            Recorder::Perf { .. } => {
                "record with `fpwalk record`, which stores a fingerprint of each file without an id"
            }
            Recorder::Fpwalk { .. } => "none if they are the recorded builds; linking with -Wl,--build-id proves that",
        };
        explanation(
            "names come from files that could not be verified",
            "the recording has no build id for them, or they are a --kallsyms file, which has none",
            remedy,
        )
    }
}
