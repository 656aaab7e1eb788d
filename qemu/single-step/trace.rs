//! Steps a program, and saves a sample and the true stack at each instruction.
//!
//! A trace is a folder that holds
//! - `perf.data`;
//! - `truth`, with a line for each sample: how many frames reach `main`, then the stack, innermost first;
//! - `names`, with a line for each address in `truth`;
//! - `symbols/` and `stripped/`, two roots that hold the program.

use std::collections::{BTreeMap, HashSet, VecDeque};
use std::fmt::Write;
use std::fs;
use std::ops::Range;
use std::path::Path;

use crate::Result;
use crate::guest::{Guest, State};
use crate::layout::{self, Loaded, PAGE};
use crate::machine::Machine;
use crate::recording::{self, LARGEST_STACK, Recording};
use crate::shadow::Shadow;

/// The program's handlers, with gdb's numbers for SIGUSR1 and SIGUSR2.
const HANDLERS: [(&str, u8); 2] = [("on_signal", 30), ("on_signal_info", 31)];
/// A signal arrives at every so many instructions in and below `take_signals`.
const SIGNAL_INTERVAL: usize = 3;
/// `main` is called this deep at most. Deeper calls before it are run at full speed.
const DEPTH_OF_MAIN: usize = 3;
const LONGEST_EXCLUSIVE_LOOP: usize = 6;
const MOST_STEPS: usize = 500_000;

/// Which instructions of a program are sampled.
#[derive(Clone, Copy, PartialEq, Hash)]
pub enum Extent {
    /// Those in and below `main`, once under each stack of callers.
    Main,
    /// The same from the entry point to the exit, with lazy binding.
    Whole,
    /// Each instruction of a large program once, until it exits or has taken [`MOST_STEPS`].
    NewInstructions,
}

struct Tracer<'a> {
    extent: Extent,
    machine: &'static Machine,
    folder: &'a Path,
    guest: Guest,
    state: State,
    recent: VecDeque<State>,
    stack_end: u64,
    shadow: Shadow,
    files: Vec<Loaded>,
    recording: Recording,
    /// How many frames lie outside `main`, while it runs.
    outside_main: usize,
    seen: HashSet<Vec<u64>>,
    truth: String,
    names: BTreeMap<u64, String>,
}

/// Steps `folder/symbols/program`.
pub fn record(
    qemu: &Path,
    machine: &'static Machine,
    folder: &Path,
    extent: Extent,
    arguments: &[String],
) -> Result<()> {
    let program = folder.join("symbols/program").canonicalize()?;
    let mut guest = Guest::start(qemu, machine, &folder.join("symbols"), arguments, extent != Extent::Main)?;
    let mut state = guest.state()?;
    let entry = layout::loaded_files(&guest.maps()?, &program, machine)?.first().ok_or("no program is mapped")?.entry;
    if state.pc != entry {
        state = guest.run_to(entry, None)?;
    }
    let files = layout::loaded_files(&guest.maps()?, &program, machine)?;
    let functions = files.iter().flat_map(|file| file.functions.clone()).collect();
    let mut recording = Recording::new(machine);
    files.iter().for_each(|file| recording.map(file));
    let mut tracer = Tracer {
        extent,
        machine,
        folder,
        guest,
        state,
        recent: VecDeque::new(),
        // The arguments lie above, as in a real dump.
        stack_end: state.sp + 64,
        shadow: Shadow::new(machine, functions),
        files,
        recording,
        outside_main: 0,
        seen: HashSet::new(),
        truth: String::new(),
        names: BTreeMap::new(),
    };
    tracer.run()?;
    let names: Vec<_> = tracer.names.iter().map(|(address, name)| format!("{address:x} {name}\n")).collect();
    fs::write(folder.join("names"), names.concat())?;
    fs::write(folder.join("truth"), tracer.truth)?;
    Ok(fs::write(folder.join("perf.data"), tracer.recording.finish())?)
}

impl Tracer<'_> {
    fn run(&mut self) -> Result<()> {
        let main = self.files[0].function("main").ok_or("the program has no main")?.start;
        let take_signals = self.files[0].function("take_signals").unwrap_or_default();
        let mut signal_clock = 0;
        if self.extent == Extent::Main {
            self.hurry_to(main)?;
        }
        for _ in 0..MOST_STEPS {
            if self.state.pc == main {
                self.outside_main = self.shadow.frames.len();
            } else if self.shadow.frames.len() < self.outside_main {
                self.outside_main = 0;
                if self.extent == Extent::Main {
                    return Ok(());
                }
            }
            self.sample()?;
            if self.is_under(&take_signals) {
                if signal_clock % SIGNAL_INTERVAL == 0 {
                    self.interrupt(HANDLERS[signal_clock / SIGNAL_INTERVAL % 2])?;
                }
                signal_clock += 1;
            }
            if !self.step()? {
                return Ok(());
            }
        }
        match self.extent {
            Extent::NewInstructions => Ok(()),
            _ => Err(format!("the program is still running after {MOST_STEPS} steps").into()),
        }
    }

    /// Returns whether the program is still running.
    fn step(&mut self) -> Result<bool> {
        let Some(after) = self.guest.step(&self.state)? else { return Ok(false) };
        self.shadow.follow(&self.state, &after, &self.guest)?;
        self.state = after;
        if matches!(self.machine.uname, "aarch64" | "ppc") {
            self.leave_exclusive_loop()?;
        }
        Ok(true)
    }

    /// An exclusive store never succeeds while it is stepped, so its loop comes round with nothing changed.
    fn leave_exclusive_loop(&mut self) -> Result<()> {
        if let Some(start) = self.recent.iter().position(|recent| *recent == self.state) {
            let last = self.recent.drain(..).skip(start).map(|recent| recent.pc).max().unwrap_or(self.state.pc);
            self.state = self.guest.run_to(last + 4, None)?;
        } else if self.recent.len() == LONGEST_EXCLUSIVE_LOOP {
            self.recent.pop_front();
        }
        self.recent.push_back(self.state);
        Ok(())
    }

    fn hurry_to(&mut self, main: u64) -> Result<()> {
        while self.state.pc != main {
            if self.shadow.frames.len() >= DEPTH_OF_MAIN {
                self.finish_frame()?;
            } else if !self.step()? {
                return Err("the program exited before main".into());
            }
        }
        Ok(())
    }

    fn finish_frame(&mut self) -> Result<()> {
        let frame = self.shadow.frames.pop().ok_or("there is no frame to finish")?;
        self.state = self.guest.run_to(frame.pc, None)?;
        Ok(())
    }

    fn is_under(&self, function: &Range<u64>) -> bool {
        function.contains(&self.state.pc) || self.shadow.frames.iter().any(|frame| function.contains(&(frame.pc - 1)))
    }

    /// Delivers a signal at this instruction, and samples the handler and the way back.
    fn interrupt(&mut self, (handler, signal): (&str, u8)) -> Result<()> {
        let handler = self.files[0].function(handler).ok_or("the program lacks a signal handler")?.start;
        let interrupted = self.state;
        self.state = self.guest.run_to(handler, Some(signal))?;
        self.shadow.enter_handler(&interrupted, &self.state, &self.guest)?;
        let depth = self.shadow.frames.len();
        self.map_trampoline(self.shadow.frames[depth - 1].pc)?;
        while self.shadow.frames.len() >= depth {
            self.sample()?;
            self.step()?.then_some(()).ok_or("the program exited in a signal handler")?;
        }
        // i386's plain trampoline first pops the signal's number.
        if self.machine.name == "i386" && signal == HANDLERS[0].1 {
            self.sample()?;
            self.step()?;
        }
        // A trampoline loads a number and makes a system call. A step over that would run one instruction too many.
        self.sample()?;
        self.step()?;
        self.sample()?;
        self.finish_frame()
    }

    fn map_trampoline(&mut self, address: u64) -> Result<()> {
        if self.files.iter().flat_map(|file| &file.code).any(|code| code.0.contains(&address)) {
            return Ok(());
        }
        let start = address / PAGE * PAGE;
        let program = fs::read(self.folder.join("symbols/program"))?;
        let elf = recording::trampoline_file(self.machine, &program, &self.guest.read(start, PAGE)?);
        fs::write(self.folder.join("symbols/trampolines"), &elf)?;
        fs::write(self.folder.join("stripped/trampolines"), &elf)?;
        let file = Loaded {
            path: "/trampolines".into(),
            build_id: Vec::new(),
            bias: start - PAGE,
            entry: 0,
            code: vec![(start..start + PAGE, PAGE)],
            functions: Vec::new(),
        };
        self.recording.map(&file);
        self.files.push(file);
        Ok(())
    }

    /// Saves the present state, unless this instruction has been seen under the same callers or no sample
    /// can hold its stack.
    fn sample(&mut self) -> Result<()> {
        let callers = self.shadow.frames.iter().rev().map(|frame| frame.pc);
        let stack: Vec<_> = [self.state.pc].into_iter().chain(callers).collect();
        let identity = if self.extent == Extent::NewInstructions { vec![self.state.pc] } else { stack.clone() };
        if self.shadow.is_abandoned(&self.state) || self.shadow.is_ambiguous() || !self.seen.insert(identity) {
            return Ok(());
        }
        let size = self.stack_end.saturating_sub(self.state.sp);
        if size > LARGEST_STACK {
            return Ok(());
        }
        self.recording.sample(&self.state, &self.guest.read(self.state.sp, size)?);
        write!(self.truth, "{}", stack.len() - self.outside_main)?;
        for address in stack {
            write!(self.truth, " {address:x}")?;
            self.names.entry(address).or_insert_with(|| layout::describe(&self.files, address));
        }
        Ok(writeln!(self.truth)?)
    }
}
