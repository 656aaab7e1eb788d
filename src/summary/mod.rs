//! A recording reduced to its distinct stacks, which every aggregated view is drawn from.
//!
//! All text in a [`Summary`] is printable: control characters and invalid UTF-8 were escaped on the way in.

#[cfg(feature = "annotate")]
pub(crate) mod annotation;
mod builder;
#[cfg(feature = "views")]
pub(crate) mod cause;
mod collect;
#[cfg(feature = "views")]
pub(crate) mod compare;
mod cpu_time;
mod event;
#[cfg(test)]
pub(crate) mod example;
pub(crate) mod labels;
#[cfg(feature = "top")]
pub(crate) mod live;
mod naming;
#[cfg(any(feature = "views", feature = "top"))]
pub(crate) mod neighbours;
pub(crate) mod quality;
pub(crate) mod shorten;
pub(crate) mod table;
#[cfg(feature = "export")]
pub(crate) mod tracks;
pub(crate) mod tree;

use std::ops::AddAssign;

pub(crate) use builder::Detail;
pub(crate) use cpu_time::LittleCpuTime;
pub(crate) use event::Event;

use crate::Stop;
use crate::symbols::ObjectId;

/// An index into [`Summary::functions`].
pub(crate) type FunctionId = u32;
/// An index into [`Summary::locations`].
pub(crate) type LocationIndex = u32;

/// The root of every stack that does not reach its thread's own root. It is a function and a location.
pub(crate) const INCOMPLETE: u32 = 0;
/// Stands where callers were lost. It too is both.
pub(crate) const MISSING: u32 = 1;

#[derive(Default)]
pub(crate) struct Summary {
    /// The recording's file name.
    pub(crate) name: String,
    pub(crate) events: Vec<Event>,
    pub(crate) files: Vec<File>,
    pub(crate) functions: Vec<Function>,
    /// These two are filled if [`Detail::locations`] asked for that.
    pub(crate) locations: Vec<Location>,
    pub(crate) source_files: Vec<SourceFile>,
    pub(crate) threads: Vec<Thread>,
    /// In order of first appearance.
    pub(crate) stacks: Vec<Stack>,
    /// Every sample in time order, if [`Detail::timeline`] asked for that.
    pub(crate) timeline: Vec<TimedSample>,
    /// The times of the first and the last sample, in nanoseconds.
    pub(crate) span: (u64, u64),
    /// The first sample's time in nanoseconds since 1970, if the recording has a wall clock.
    pub(crate) date: Option<u64>,
    pub(crate) lost: quality::Lost,
    /// Set if the recorded threads hardly ran.
    pub(crate) little_cpu_time: Option<LittleCpuTime>,
    /// For incomplete stacks: why they end, in which function, and how many samples do so. Sorted.
    endings: Vec<(Stop, FunctionId, u64)>,
}

impl Summary {
    pub(crate) fn function(&self, id: FunctionId) -> &Function {
        &self.functions[id as usize]
    }

    pub(crate) fn location(&self, index: LocationIndex) -> &Location {
        &self.locations[index as usize]
    }

    pub(crate) fn file_of(&self, id: FunctionId) -> &File {
        &self.files[self.function(id).file]
    }

    pub(crate) fn thread_of(&self, stack: &Stack) -> &Thread {
        &self.threads[stack.thread()]
    }

    pub(crate) fn stacks_of(&self, event: usize) -> impl Iterator<Item = &Stack> {
        self.stacks.iter().filter(move |stack| stack.event() == event)
    }

    /// The indexes of the events that have samples.
    pub(crate) fn sampled_events(&self) -> impl Iterator<Item = usize> {
        (0..self.events.len()).filter(|&event| self.events[event].total.samples > 0)
    }

    pub(crate) fn samples(&self) -> u64 {
        self.events.iter().map(|event| event.total.samples).sum()
    }

    /// The file of the program that has the most samples, as opposed to its libraries and the loader.
    #[cfg(feature = "views")]
    pub(crate) fn main_program(&self) -> Option<usize> {
        let is_program: Vec<bool> = self.files.iter().map(File::is_program).collect();
        let mut samples = vec![0; self.files.len()];
        for stack in &self.stacks {
            let mut functions = stack.frames().iter().map(|&id| self.function(id));
            if let Some(outermost) = functions.find(|it| it.kind == Kind::User && is_program[it.file]) {
                samples[outermost.file] += stack.weight.samples;
            }
        }
        (0..self.files.len()).filter(|&file| samples[file] > 0).max_by_key(|&file| samples[file])
    }

    pub(crate) fn complete_samples(&self) -> u64 {
        self.events.iter().map(|event| event.complete).sum()
    }
}

/// A program or a library.
#[derive(Clone)]
pub(crate) struct File {
    pub(crate) path: String,
    /// In hexadecimal; empty if unknown.
    pub(crate) build_id: String,
    /// By which the session finds the file's code. `None` for what isn't mapped.
    pub(crate) object: Option<ObjectId>,
}

impl File {
    pub(crate) fn name(&self) -> &str {
        self.path.rsplit('/').next().unwrap_or_default()
    }

    /// Going by the name, since the file itself may be missing.
    #[cfg(feature = "views")]
    fn is_program(&self) -> bool {
        let is_library = self.name().ends_with(".so") || self.name().contains(".so.");
        self.path.starts_with('/') && !self.path.starts_with("//") && !is_library && !self.path.ends_with(".map")
    }
}

#[derive(Clone)]
pub(crate) struct Function {
    /// With all template arguments, and with parameters or an offset if another function has the same name.
    pub(crate) name: String,
    /// For people to read. It tells functions apart just as well.
    pub(crate) short_name: String,
    pub(crate) symbol: Symbol,
    /// An index into [`Summary::files`].
    pub(crate) file: usize,
    pub(crate) kind: Kind,
}

impl Function {
    /// Its names are chosen once all functions are known.
    fn new(file: usize, kind: Kind, symbol: Symbol) -> Self {
        Function { name: String::new(), short_name: String::new(), symbol, file, kind }
    }

    /// `futex` for the frame `[waiting: futex]`.
    pub(crate) fn wait_reason(&self) -> Option<&str> {
        self.name.strip_prefix("[waiting: ")?.strip_suffix(']')
    }
}

/// What tells the functions of a file apart.
#[derive(Clone, Default)]
pub(crate) struct Symbol {
    /// Demangled, without parameters.
    pub(crate) name: String,
    /// The same with parameters, if the language mangles them.
    pub(crate) signature: Option<String>,
    /// The offset in the file. `None` for a function that was seen only inlined, and for generated code.
    pub(crate) start: Option<u64>,
    /// The file has no symbol here, so the name is like `libc.so.6+0x1a40`.
    pub(crate) is_made_up: bool,
}

impl Symbol {
    fn called(name: impl Into<String>) -> Self {
        Symbol { name: name.into(), ..Symbol::default() }
    }

    /// For code without a symbol. Where not even its function's start is known, the whole file is one function.
    fn made_up(path: &str, start: Option<u64>) -> Self {
        let file = path.rsplit('/').next().unwrap_or_default();
        let name = match start {
            Some(start) => format!("{file}+{start:#x}"),
            None if file.starts_with('[') => file.into(),
            None => format!("[{file}]"),
        };
        Symbol { name, signature: None, start, is_made_up: true }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) enum Kind {
    User,
    Kernel,
    /// Not code: `[incomplete]` or `[missing]`.
    Gap,
    /// Not code: what a thread waited in, such as `[waiting: futex]`.
    Wait,
    /// Not code: a thread, a process or a CPU.
    Group,
}

impl Kind {
    pub(crate) fn is_code(self) -> bool {
        matches!(self, Kind::User | Kind::Kernel)
    }
}

/// An instruction that was sampled, or a call that led to one.
pub(crate) struct Location {
    /// `None` if no more than the function is known.
    pub(crate) address: Option<Address>,
    /// The line in the symbol's own function, then one for each function that was inlined there. Never empty.
    pub(crate) lines: Vec<Line>,
}

/// For a call, this is its last byte.
#[derive(Clone, Copy)]
pub(crate) struct Address {
    pub(crate) offset_in_file: u64,
    /// As the ELF file's symbols and objdump count. `None` if the file was not found.
    pub(crate) linked: Option<u64>,
    /// The linked address of the file's first byte.
    pub(crate) base: u64,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Line {
    pub(crate) function: FunctionId,
    /// `None` without debug information.
    pub(crate) source: Option<SourceLine>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct SourceLine {
    /// An index into [`Summary::source_files`].
    pub(crate) file: usize,
    pub(crate) number: u32,
}

pub(crate) struct SourceFile {
    /// As the compiler saw it.
    pub(crate) path: String,
    /// The file's name, with as many of its folders as it takes to tell it from the others.
    pub(crate) short_name: String,
}

/// A thread under one name. Its ids are 0 unless [`Detail::threads`] asked for them.
pub(crate) struct Thread {
    pub(crate) pid: i32,
    pub(crate) tid: i32,
    pub(crate) comm: String,
}

/// A distinct stack, with all the samples that had it.
#[derive(Clone, Default)]
pub(crate) struct Stack {
    /// The fields that the constants below index, then the frames, the wait if any, and the locations.
    key: Box<[u32]>,
    pub(crate) weight: Weight,
}

impl Stack {
    const EVENT: usize = 0;
    const THREAD: usize = 1;
    const CPU: usize = 2;
    const END_OF_FRAMES: usize = 3;
    const FIRST_LOCATION: usize = 4;
    const FIRST_FRAME: usize = 5;
    const NO_CPU: u32 = u32::MAX;

    pub(crate) fn event(&self) -> usize {
        self.key[Self::EVENT] as usize
    }

    pub(crate) fn thread(&self) -> usize {
        self.key[Self::THREAD] as usize
    }

    pub(crate) fn cpu(&self) -> Option<u32> {
        Some(self.key[Self::CPU]).filter(|&cpu| cpu != Self::NO_CPU)
    }

    /// Outermost first, beginning with [`INCOMPLETE`] if the root is not there. Never empty.
    pub(crate) fn frames(&self) -> &[FunctionId] {
        &self.key[Self::FIRST_FRAME..self.key[Self::END_OF_FRAMES] as usize]
    }

    /// The same, and for a thread that waited one more frame that says in what.
    pub(crate) fn frames_and_wait(&self) -> &[FunctionId] {
        &self.key[Self::FIRST_FRAME..self.key[Self::FIRST_LOCATION] as usize]
    }

    /// `None` if the thread ran.
    pub(crate) fn wait(&self) -> Option<FunctionId> {
        self.frames_and_wait().get(self.frames().len()).copied()
    }

    /// Like `frames`, but inlined functions share their caller's entry. Empty without [`Detail::locations`].
    pub(crate) fn locations(&self) -> &[LocationIndex] {
        &self.key[self.key[Self::FIRST_LOCATION] as usize..]
    }
}

/// One sample on the timeline.
pub(crate) struct TimedSample {
    pub(crate) time: u64,
    pub(crate) period: u64,
    /// An index into [`Summary::stacks`].
    pub(crate) stack: usize,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Weight {
    /// The sum of the samples' periods. It comes first, so it decides the order.
    pub(crate) period: u64,
    pub(crate) samples: u64,
}

impl Weight {
    /// This weight's share of `whole`, from 0 to 1.
    pub(crate) fn share_of(self, whole: Weight) -> f64 {
        match whole.period {
            0 => self.samples as f64 / whole.samples.max(1) as f64,
            period => self.period as f64 / period as f64,
        }
    }

    pub(crate) fn percent_of(self, whole: Weight) -> f64 {
        100.0 * self.share_of(whole)
    }

    /// What is left without `part`.
    pub(crate) fn less(self, part: Weight) -> Weight {
        Weight { period: self.period.saturating_sub(part.period), samples: self.samples.saturating_sub(part.samples) }
    }
}

impl AddAssign for Weight {
    fn add_assign(&mut self, other: Weight) {
        self.period = self.period.saturating_add(other.period);
        self.samples = self.samples.saturating_add(other.samples);
    }
}
