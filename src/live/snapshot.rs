//! A copy of the calling thread's registers and stack, and its walk with every method and with names.

use std::fmt;
use std::ops::ControlFlow;
use std::sync::Arc;

use super::native;
use super::process::{Passes, Process};
use super::stack::RunningStack;
use crate::text::printable;
use crate::walk::{Limits, Stack, UnwindState, walk_stackframe};
use crate::{Frame, Region, Registers, Stop};

/// As much as `perf record --call-graph dwarf` takes.
const DEFAULT_STACK_BYTES: usize = 8192;

pub(crate) struct Snapshot {
    pub registers: Box<Registers>,
    stack_address: u64,
    stack: Vec<u8>,
}

impl Snapshot {
    #[inline(always)]
    pub fn take(stack_bytes: usize) -> Self {
        Self::copy(&native::registers(), stack_bytes)
    }

    #[inline(never)]
    fn copy(registers: &Registers, stack_bytes: usize) -> Self {
        let sp = native::target().and_then(|target| registers.get(target.sp_register())).unwrap_or(0);
        // SAFETY: the stack is this thread's, so it stays mapped.
        let running = unsafe { RunningStack::at(sp) }.unwrap_or(RunningStack::empty(sp));
        let stack = running.bytes().take(stack_bytes).collect();
        Self { registers: Box::new(*registers), stack_address: running.addresses().start, stack }
    }

    pub fn stack(&self) -> Region<'_> {
        Region::new(self.stack_address, &self.stack)
    }

    pub fn walk(&self, passes: Passes) -> Backtrace {
        let Some(target) = native::target() else {
            return Backtrace { frames: Vec::new(), stop: Stop::UnknownArchitecture };
        };
        let (mut process, mut frames) = (Process::new(target, passes), Vec::new());
        let mut state = UnwindState::new(target, &*self.registers, self.stack(), &|_| None);
        let stop = walk_stackframe(&mut state, &mut process, Limits::USUAL, |pc, origin, (), row, _| {
            frames.push(Frame::at(target.arch.code_address(u64::MAX), pc, origin, row));
            ControlFlow::Continue(())
        });
        let named = frames.into_iter().map(|frame| {
            let (file, function) = process.names(frame.lookup_address);
            NamedFrame { frame, function, file }
        });
        Backtrace { frames: named.collect(), stop }
    }
}

/// A frame of a [`Backtrace`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct NamedFrame {
    /// Its address and origin.
    pub frame: Frame,
    /// The function's name, if a symbol gives it.
    pub function: Option<Arc<str>>,
    /// The mapped file; empty for anonymous memory.
    pub file: Arc<str>,
}

/// The named stack of the calling thread. Taking one allocates and opens files, so it is not for signal handlers.
///
/// ```
/// let backtrace = fpwalk::live::Backtrace::capture();
/// assert!(!backtrace.frames().is_empty());
/// println!("{backtrace}");
/// ```
#[derive(Clone, Debug)]
pub struct Backtrace {
    frames: Vec<NamedFrame>,
    stop: Stop,
}

impl Backtrace {
    /// Walks up to 8192 bytes of the stack. The first frame is the caller's.
    #[inline(always)]
    pub fn capture() -> Self {
        Self::capture_bytes(DEFAULT_STACK_BYTES)
    }

    /// Walks up to `stack_bytes` of the stack, and never past the end of its mapping.
    #[inline(always)]
    pub fn capture_bytes(stack_bytes: usize) -> Self {
        Snapshot::take(stack_bytes).walk(Passes::Both)
    }

    /// The frames in callee order: innermost first.
    pub fn frames(&self) -> &[NamedFrame] {
        &self.frames
    }

    /// The frames in caller order: outermost first.
    pub fn callers_first(&self) -> impl Iterator<Item = &NamedFrame> {
        self.frames.iter().rev()
    }

    /// Why the stack ends.
    pub fn stop(&self) -> Stop {
        self.stop
    }
}

impl fmt::Display for NamedFrame {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (function, file) = (printable(self.function.as_deref().unwrap_or("[unknown]")), printable(&*self.file));
        write!(formatter, "{:#x} {function} ({file}) {}", self.frame.address, self.frame.origin.name())
    }
}

/// A line for each frame, and one for the stop reason.
impl fmt::Display for Backtrace {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.frames.iter().try_for_each(|frame| writeln!(formatter, "{frame}"))?;
        write!(formatter, "stop: {}", self.stop.name())
    }
}
