//! A dump as a recording with one sample for each thread. It holds addresses of code, and no data of the process.

use std::fs::File;
use std::io;

use super::{CodeMapping, Dump};
use crate::perf::consts::HEADER_ARCH;
use crate::perf::stored::{self, Extension};
use crate::perf::write::Writer;
use crate::perf::{Event, Header, Record};

/// Readers weigh samples by time. This makes a flame graph of a dump count threads.
const PERIOD: u64 = 1;

impl Dump {
    /// Of the mappings, only those are stored that hold a frame.
    pub(crate) fn store(&self, mappings: &[CodeMapping], file: &File, is_stream: bool) -> io::Result<()> {
        let mut header = Header::new(self.target.order(), is_stream);
        header.long_size = self.target.word_size();
        header.set_text(HEADER_ARCH, self.target.name().as_bytes());
        header.add_event(Event::wall_clock(PERIOD));
        let mut writer = Writer::new(file.try_clone()?, header.for_finished_chains())?;
        for mapping in mappings.iter().filter(|mapping| mapping.holds_frame_of(&self.threads)) {
            mapping.vdso.iter().try_for_each(|image| writer.vdso(image))?;
            writer.record(Record::Mmap(mapping.to_record()), 0)?;
        }
        if let (Some(crash), Some(thread)) = (&self.crash, self.threads.first()) {
            writer.extension(Extension::Crash(stored::Crash {
                pid: thread.pid,
                tid: crash.tid,
                signal: crash.signal,
                signal_name: crash.signal_name.as_bytes(),
                code: crash.code,
                fault_address: crash.fault_address,
                is_stack_overflow: crash.is_stack_overflow,
            }))?;
        }
        for thread in &self.threads {
            writer.record(Record::Comm { pid: thread.pid, tid: thread.tid, name: &thread.name, exec: false }, 0)?;
        }
        for thread in &self.threads {
            let frames = thread.stack.frames.iter().copied();
            writer.thread_sample(&thread.to_sample(self.time, PERIOD), frames, thread.stack.stop)?;
        }
        writer.finish().map(drop)
    }
}

#[cfg(feature = "cli")]
mod reading {
    use rustc_hash::FxHashSet;

    use super::super::{Crash, Dump, Stack, Thread};
    use crate::perf::Error;
    use crate::perf::consts::PERF_RECORD_HEADER_EVENT_TYPE;
    use crate::perf::stored::{self, Extension};
    use crate::profile::{Item, Session};
    use crate::text::printable;

    impl Dump {
        /// Afterwards the session's machine knows the dump's mappings.
        pub(crate) fn load(session: &mut Session) -> Result<Self, Error> {
            let (name, order) = (session.name.clone(), session.header.order);
            let other = || Error(format!("{name}: `fpwalk stack -o` did not write it; read it with `fpwalk script`"));
            let (mut threads, mut seen, mut crash, mut time) = (Vec::new(), FxHashSet::default(), None, 0);
            session.read_items(|item, machine| {
                match item {
                    Item::Sample(sample) => {
                        let state = stored::thread_state(sample.record, sample.recorded_event);
                        let state = state.filter(|_| seen.insert(sample.tid)).ok_or_else(other)?;
                        let frames = sample.frames.iter().map(|frame| machine.to_stored(frame)).collect();
                        time = sample.time.unwrap_or(0);
                        threads.push(Thread {
                            pid: sample.pid,
                            tid: sample.tid,
                            name: machine.tasks.comm_name(sample.comm).to_vec(),
                            state: state.letter,
                            system_call: printable(state.system_call),
                            stack: Stack { frames, stop: sample.stop },
                        });
                    }
                    Item::Record(raw) if raw.kind == PERF_RECORD_HEADER_EVENT_TYPE => {
                        if let Some(Extension::Crash(stored)) = Extension::parse(raw.body, order) {
                            let stored::Crash { tid, signal, code, fault_address, is_stack_overflow, .. } = stored;
                            let (signal_name, registers) = (printable(stored.signal_name), None);
                            crash = Some(Crash {
                                tid,
                                signal,
                                signal_name,
                                code,
                                fault_address,
                                is_stack_overflow,
                                registers,
                            });
                        }
                    }
                    _ => {}
                }
                Ok::<_, Error>(())
            })?;
            Ok(Self { target: session.header.target().ok_or_else(other)?, time, threads, crash })
        }
    }
}
