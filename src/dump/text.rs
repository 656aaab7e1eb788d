//! A dump in the layout of `perf script`, so that the tools which read that read this.

use std::io::{self, Write};

use super::{Crash, Dump, Group, Thread};
use crate::profile::{Machine, StackFrame};
use crate::text::{line_start, printable, seconds};

const REGISTERS_PER_LINE: usize = 4;

impl Dump {
    pub(crate) fn write_text(&self, fold: bool, machine: &mut Machine, out: &mut dyn Write) -> io::Result<()> {
        if let (Some(crash), Some(thread)) = (&self.crash, self.threads.first()) {
            self.write_crash(crash, thread, out)?;
        }
        for group in self.groups(fold, machine) {
            self.write_heading(&group, out)?;
            let stack = &group.threads[0].stack;
            group.frames.iter().try_for_each(|frame| write_frame(frame, machine, out))?;
            if !stack.stop.is_complete() {
                writeln!(out, "\tstop: {} ({})", stack.stop.name(), stack.stop.describe())?;
            }
            writeln!(out)?;
        }
        Ok(())
    }

    /// These lines are comments to a parser.
    fn write_crash(&self, crash: &Crash, thread: &Thread, out: &mut dyn Write) -> io::Result<()> {
        let Crash { signal_name, signal, tid, .. } = crash;
        write!(
            out,
            "# {} {} was killed by {signal_name} ({signal}) in thread {tid}",
            printable(&thread.name),
            thread.pid
        )?;
        if let Some(address) = crash.fault_address {
            write!(out, "\n# fault address {address:#x}")?;
        }
        if let Some(cause) = crash.cause() {
            write!(out, ": {cause}")?;
        }
        let digits = 2 * self.target.word_size();
        for (index, (name, value)) in self.named_registers().enumerate() {
            write!(out, "{} {name:>5} {value:0digits$x}", if index % REGISTERS_PER_LINE == 0 { "\n#" } else { "" })?;
        }
        writeln!(out, "\n")
    }

    /// The crashed thread's.
    pub(super) fn named_registers(&self) -> impl Iterator<Item = (&'static str, u64)> {
        let names = self.target.register_names().iter().enumerate();
        names.filter_map(|(number, &name)| Some((name, self.crash.as_ref()?.registers.as_ref()?.get(number)?)))
    }

    fn write_heading(&self, group: &Group, out: &mut dyn Write) -> io::Result<()> {
        let thread @ Thread { pid, tid, system_call, .. } = group.threads[0];
        let name = line_start(printable(&thread.name));
        write!(out, "{name} {pid:7}/{tid:<7} {:>12}: {}", seconds(self.time), group.state)?;
        if !system_call.is_empty() {
            write!(out, " in {}", system_call)?;
        }
        if group.threads.len() > 1 {
            write!(out, ", {} threads", group.threads.len())?;
            for (index, thread) in group.threads.iter().enumerate() {
                write!(out, "{}{}", if index == 0 { " (" } else { " " }, thread.tid)?;
            }
            write!(out, ")")?;
        }
        writeln!(out)
    }
}

fn write_frame(frame: &StackFrame, machine: &mut Machine, out: &mut dyn Write) -> io::Result<()> {
    let names = machine.names(frame);
    let write_source = |source: &Option<String>, out: &mut dyn Write| match source {
        Some(source) => writeln!(out, "  {source}"),
        None => Ok(()),
    };
    for inlined in &names.inlined {
        writeln!(out, "\t{:16x} {} (inlined)", frame.address, inlined.name)?;
        write_source(&inlined.source, out)?;
    }
    write!(out, "\t{:16x} ", frame.address)?;
    match (&names.symbol, names.offset_in_symbol) {
        (Some(symbol), Some(offset)) => writeln!(out, "{}+{offset:#x} ({})", symbol.readable(), names.file),
        (Some(symbol), None) => writeln!(out, "{} ({})", symbol.readable(), names.file),
        // With the offset, the frame can still be named from the text alone.
        (None, _) if names.object.is_some() => writeln!(out, "[unknown] ({}+{:#x})", names.file, names.offset_in_file),
        (None, _) => writeln!(out, "[unknown] ({})", names.file),
    }?;
    write_source(&names.source, out)
}
