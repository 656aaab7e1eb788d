//! A dump as JSON. It is written directly, because the builds for devices have no room for a JSON library.

use std::fmt::{self, Display};
use std::io::{self, Write};

use super::{Crash, Dump, Group, Thread};
use crate::profile::{Machine, StackFrame};
use crate::text::printable;

/// A JSON string or `null`. The text has been through `printable`, and so holds no control character.
struct Text<'a>(Option<&'a str>);

impl Display for Text<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(text) = self.0 else { return out.write_str("null") };
        out.write_str("\"")?;
        for character in text.chars() {
            write!(out, "{}{character}", if matches!(character, '"' | '\\') { "\\" } else { "" })?;
        }
        out.write_str("\"")
    }
}

/// An address as a string, or `null`. Many parsers round numbers to 53 bits.
struct Hex(Option<u64>);

impl Display for Hex {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            Some(value) => write!(out, "\"{value:#x}\""),
            None => out.write_str("null"),
        }
    }
}

fn comma(index: usize) -> &'static str {
    if index == 0 { "" } else { "," }
}

impl Dump {
    pub(crate) fn write_json(&self, fold: bool, machine: &mut Machine, out: &mut dyn Write) -> io::Result<()> {
        write!(out, r#"{{"architecture":"{}","crash":"#, self.target.name())?;
        match &self.crash {
            Some(crash) => self.write_json_crash(crash, out),
            None => write!(out, "null"),
        }?;
        write!(out, r#","threads":["#)?;
        for (index, group) in self.groups(fold, machine).iter().enumerate() {
            writeln!(out, "{}", comma(index))?;
            self.write_json_group(group, machine, out)?;
        }
        writeln!(out, "\n]}}")
    }

    fn write_json_crash(&self, crash: &Crash, out: &mut dyn Write) -> io::Result<()> {
        let Crash { tid, signal, code, .. } = crash;
        let (name, address, cause) = (Text(Some(&crash.signal_name)), Hex(crash.fault_address), Text(crash.cause()));
        write!(out, r#"{{"tid":{tid},"signal":{name},"signal_number":{signal},"code":{code},"#)?;
        write!(out, r#""fault_address":{address},"cause":{cause},"registers":{{"#)?;
        for (index, (name, value)) in self.named_registers().enumerate() {
            write!(out, r#"{}"{name}":{}"#, comma(index), Hex(Some(value)))?;
        }
        write!(out, "}}}}")
    }

    fn write_json_group(&self, group: &Group, machine: &mut Machine, out: &mut dyn Write) -> io::Result<()> {
        let thread @ Thread { pid, tid, system_call, stack, .. } = group.threads[0];
        write!(out, r#"{{"pid":{pid},"tid":{tid},"name":{},"tids":["#, Text(Some(&printable(&thread.name))))?;
        for (index, thread) in group.threads.iter().enumerate() {
            write!(out, "{}{}", comma(index), thread.tid)?;
        }
        let (state, stop) = (group.state, stack.stop);
        let call = Text(Some(&system_call[..]).filter(|name| !name.is_empty()));
        write!(out, r#"],"state":"{state}","syscall":{call},"#)?;
        write!(out, r#""complete":{},"stop":"{}","frames":["#, stop.is_complete(), stop.name())?;
        for (index, frame) in group.frames.iter().enumerate() {
            write!(out, "{}", comma(index))?;
            write_frame(frame, machine, out)?;
        }
        write!(out, "]}}")
    }
}

fn write_frame(frame: &StackFrame, machine: &mut Machine, out: &mut dyn Write) -> io::Result<()> {
    let names = machine.names(frame);
    let symbol = names.symbol.as_ref().map(|symbol| symbol.readable());
    let (address, function) = (Hex(Some(frame.address)), Text(symbol.as_deref()));
    write!(out, r#"{{"address":{address},"function":{function},"offset":{},"#, Hex(names.offset_in_symbol))?;
    let (file, offset) = (names.object.map(|_| &names.file[..]), names.object.map(|_| names.offset_in_file));
    write!(out, r#""file":{},"file_offset":{},"origin":"{}","#, Text(file), Hex(offset), frame.origin.name())?;
    write!(out, r#""source":{},"inlined":["#, Text(names.source.as_deref()))?;
    for (index, inlined) in names.inlined.iter().enumerate() {
        let (function, source) = (Text(Some(&inlined.name)), Text(inlined.source.as_deref()));
        write!(out, r#"{}{{"function":{function},"source":{source}}}"#, comma(index))?;
    }
    write!(out, "]}}")
}
