//! A description of a recording, as text and as JSON.

use std::collections::BTreeMap;
use std::io::{self, Write};

use crate::perf::consts::*;
use crate::perf::{self, Event};
use crate::profile::Session;
use crate::symbols::Status;
use crate::text::{counted, printable, seconds};

struct Thread {
    pid: i32,
    tid: i32,
    comm: String,
    samples: u64,
}

pub(crate) struct Info {
    session: Session,
    /// The samples of each event.
    by_event: Vec<u64>,
    complete: u64,
    /// The busiest first.
    threads: Vec<Thread>,
    files: Vec<Status>,
}

impl Info {
    /// Walks and names every stack, since only that shows which files are needed.
    pub(crate) fn gather(mut session: Session) -> Result<Self, perf::Error> {
        let (mut by_event, mut threads, mut complete, mut is_named) = (Vec::new(), BTreeMap::new(), 0, Vec::new());
        session.read(|sample, machine| {
            by_event.resize(sample.header.events.len(), 0);
            by_event[sample.event] += 1;
            *threads.entry((sample.pid, sample.tid, sample.comm)).or_insert(0) += 1;
            complete += u64::from(sample.stop.is_complete());
            for frame in sample.frames {
                let location = frame.location.0 as usize;
                is_named.resize(is_named.len().max(location + 1), false);
                if !std::mem::replace(&mut is_named[location], true) {
                    machine.names(frame);
                }
            }
            Ok::<_, perf::Error>(())
        })?;
        by_event.resize(session.header.events.len(), 0);
        let thread = |((pid, tid, comm), samples): ((u32, u32, _), _)| Thread {
            pid: pid.cast_signed(),
            tid: tid.cast_signed(),
            comm: session.machine.comm(comm),
            samples,
        };
        let mut threads: Vec<_> = threads.into_iter().map(thread).collect();
        threads.sort_by_key(|thread| std::cmp::Reverse(thread.samples));
        Ok(Self { files: session.machine.objects.needed(), session, by_event, complete, threads })
    }

    fn text(&self, feature: u32) -> Option<String> {
        self.session.header.text(feature).map(printable)
    }

    fn byte_order(&self) -> &'static str {
        if self.session.header.order.is_big() { "big" } else { "little" }
    }

    fn mode(&self) -> &'static str {
        if self.session.header.pipe { "pipe" } else { "file" }
    }

    pub(crate) fn write(&self, out: &mut impl Write) -> io::Result<()> {
        let Session { name, header, totals, machine, .. } = &self.session;
        let mut format = format!("{} mode, {}-endian", self.mode(), self.byte_order());
        format.extend(totals.tally.compressed.then_some(", zstd"));
        format.extend(header.stored.map(|version| format!(", finished chains (format {version})")));
        let span = |(first, last)| format!("{} to {} ({} s)", seconds(first), seconds(last), seconds(last - first));
        let lines = [
            ("recording", Some(name.clone())),
            ("format", Some(format)),
            ("recorder", self.text(HEADER_VERSION)),
            ("command", Some(printable(header.command_line().join(" "))).filter(|text| !text.is_empty())),
            ("host", self.text(HEADER_HOSTNAME)),
            ("kernel", self.text(HEADER_OSRELEASE)),
            ("machine", self.text(HEADER_ARCH)),
            ("cpus", header.cpus().map(|cpus| cpus.to_string())),
            ("time", totals.span.map(span)),
            ("samples", Some(format!("{}, {} with complete stacks", totals.describe(), self.complete))),
            ("lost", Some(counted(machine.lost(), "record")).filter(|_| machine.lost() > 0)),
            ("damage", totals.tally.damage.as_ref().map(|damage| damage.text.clone())),
        ];
        for (label, value) in lines {
            value.map_or(Ok(()), |value| writeln!(out, "{label:<10} {value}"))?;
        }
        writeln!(out, "\nEvents\n  samples  name")?;
        for (event, samples) in header.events.iter().zip(&self.by_event) {
            let rate =
                if event.is(ATTR_FREQ) { format!("{} Hz", event.period) } else { format!("period {}", event.period) };
            let facts = [vec![rate], contents(event, header.stored.is_some())].concat();
            writeln!(out, "{samples:9}  {} ({})", printable(&event.name), facts.join(", "))?;
        }
        writeln!(out, "\nThreads\n  samples      pid      tid  name")?;
        for Thread { pid, tid, comm, samples } in &self.threads {
            writeln!(out, "{samples:9} {pid:8} {tid:8}  {comm}")?;
        }
        writeln!(out, "\nFiles")?;
        self.files.iter().try_for_each(|file| write_file(file, out))
    }

    #[cfg(feature = "json")]
    pub(crate) fn json(&self) -> serde_json::Value {
        use serde_json::json;
        let Session { name, header, totals, machine, warnings, .. } = &self.session;
        let events = header.events.iter().zip(&self.by_event).map(|(event, samples)| {
            json!({
                "name": printable(&event.name),
                "samples": samples,
                "frequency": event.is(ATTR_FREQ).then_some(event.period),
                "period": (!event.is(ATTR_FREQ)).then_some(event.period),
                "chain": event.has(PERF_SAMPLE_CALLCHAIN),
                "stack_bytes": if event.has(PERF_SAMPLE_STACK_USER) { event.sample_stack_user } else { 0 },
            })
        });
        let threads = self.threads.iter().map(
            |Thread { pid, tid, comm, samples }| json!({ "pid": pid, "tid": tid, "comm": comm, "samples": samples }),
        );
        let files = self.files.iter().map(|Status { path, build_id, search, .. }| {
            let rejected = search
                .rejected
                .iter()
                .map(|miss| json!({ "path": printable(&miss.path), "reason": printable(miss.fault.to_string()) }));
            json!({
                "path": printable(path),
                "build_id": build_id.map(|id| id.to_string()),
                "found": search.found.as_ref().map(|(path, _)| printable(path)),
                "trust": search.found.as_ref().map(|(_, trust)| trust.describe()),
                "debug_file": search.debug.as_ref().map(printable),
                "searched": Vec::from_iter(search.searched.iter().map(printable)),
                "rejected": Vec::from_iter(rejected),
            })
        });
        json!({
            "recording": name,
            "mode": self.mode(),
            "byte_order": self.byte_order(),
            "compressed": totals.tally.compressed,
            "stored_format": header.stored,
            "recorder": self.text(HEADER_VERSION),
            "command": Vec::from_iter(header.command_line().iter().map(printable)),
            "host": self.text(HEADER_HOSTNAME),
            "kernel": self.text(HEADER_OSRELEASE),
            "machine": self.text(HEADER_ARCH),
            "cpus": header.cpus(),
            "first_time_ns": totals.span.map(|(first, _)| first),
            "last_time_ns": totals.span.map(|(_, last)| last),
            "samples": totals.tally.samples,
            "kept_samples": totals.kept,
            "complete_samples": self.complete,
            "lost": machine.lost(),
            "damage_offset": totals.tally.damage.as_ref().map(|damage| damage.offset),
            "events": Vec::from_iter(events),
            "threads": Vec::from_iter(threads),
            "files": Vec::from_iter(files),
            "warnings": warnings,
        })
    }
}

/// What an event's samples hold to make a stack from.
fn contents(event: &Event, is_stored: bool) -> Vec<String> {
    let chain = match (is_stored, event.is(ATTR_EXCLUDE_CALLCHAIN_USER)) {
        (true, _) => "finished chains",
        (false, true) => "kernel chains",
        (false, false) => "chains",
    };
    let registers = counted(event.sample_regs_user.count_ones().into(), "register");
    let stack = format!("{} bytes of stack", event.sample_stack_user);
    let parts =
        [(PERF_SAMPLE_CALLCHAIN, chain.into()), (PERF_SAMPLE_REGS_USER, registers), (PERF_SAMPLE_STACK_USER, stack)];
    parts.into_iter().filter(|&(field, _)| event.has(field)).map(|(_, text)| text).collect()
}

fn write_file(file: &Status, out: &mut impl Write) -> io::Result<()> {
    let mut line = |label: &str, text: &str| writeln!(out, "{label}{}", printable(text));
    let id = file.build_id.map_or_else(|| "no build id".into(), |id| format!("build id {id}"));
    line("  ", &format!("{} ({id})", file.path))?;
    match &file.search.found {
        Some((path, trust)) => line("    found     ", &format!("{path} ({})", trust.describe()))?,
        None => {
            line("    missing   ", file.remedy())?;
            file.search.searched.iter().try_for_each(|path| line("    searched  ", path))?;
        }
    }
    file.search.debug.iter().try_for_each(|path| line("    debug     ", path))?;
    let mut rejected = file.search.rejected.iter().filter(|miss| miss.was_offered || !file.is_found());
    rejected.try_for_each(|miss| line("    rejected  ", &format!("{}: {}", miss.path, miss.fault)))
}
