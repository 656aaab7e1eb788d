//! `fpwalk stack PID`: one look at each thread.

use std::io;
use std::time::Duration;

use super::probe::{Change, Probe, Tools};
use super::process::Process;
use super::refusal;
use super::status::Status;
use super::tracer::Tracer;
use crate::dump::{CodeMapping, Dump, Thread};
use crate::elf::Image;
use crate::profile::machine::describe;
use crate::record::processes::Processes;
use crate::record::{Remark, clock, describe_machine, procfs};
use crate::store::Recording;

/// How long one thread may take to stop before the next is looked at, and how long the last may take in the end.
const STOP_PATIENCE: Duration = Duration::from_millis(2);
const LAST_PATIENCE: Duration = Duration::from_millis(500);

/// The threads of running processes, gathered one process at a time.
pub(crate) struct Gathering {
    processes: Processes,
    tracer: Tracer,
    /// Describes this machine.
    pub(crate) recording: Recording,
    /// `None` until a process has been added.
    pub(crate) dump: Option<Dump>,
    /// The mappings that hold a frame, and their files. These may be in a container, or deleted.
    pub(crate) code: Vec<(CodeMapping, Option<Image>)>,
}

impl Gathering {
    pub(crate) fn new() -> io::Result<Self> {
        let recording = describe(&describe_machine()?);
        let processes = Processes::new(recording.clone())?;
        Ok(Self { processes, recording, tracer: Tracer::default(), dump: None, code: Vec::new() })
    }

    /// Adds the process that a thread belongs to. `remark` gets what the user should know about single threads.
    pub(crate) fn add(&mut self, tid: u32, remark: Remark) -> io::Result<()> {
        let mut process = Process::open(tid, &mut self.processes)?;
        let (pid, target, time) = (process.pid, process.target(), clock::now());
        if self.dump.iter().flat_map(|dump| &dump.threads).any(|thread| thread.pid == pid) {
            return Ok(());
        }
        let tools = Tools { process: &mut process, tracer: &self.tracer, processes: &mut self.processes };
        let threads = Survey { tools, remark, stopping: Vec::new(), threads: Vec::new() }.run()?;
        if threads.is_empty() {
            return Err(refusal::missing(pid));
        }
        for mapping in self.processes.get(pid).iter().flat_map(|process| process.mappings.iter()) {
            let (start, end, offset, file) = (mapping.start, mapping.end, mapping.offset, &mapping.file);
            let code = CodeMapping { pid, start, end, offset, path: file.path().to_vec(), ..CodeMapping::default() };
            if code.holds_frame_of(&threads) {
                let (identity, vdso) = (file.identity(), file.vdso().cloned());
                let code = CodeMapping { build_id: identity.build_id, fingerprint: identity.fingerprint, vdso, ..code };
                self.code.push((code, file.image()));
            }
        }
        self.dump.get_or_insert(Dump { target, time, threads: Vec::new(), crash: None }).threads.extend(threads);
        Ok(())
    }
}

struct Survey<'a> {
    tools: Tools<'a>,
    remark: Remark<'a>,
    stopping: Vec<Probe>,
    threads: Vec<Thread>,
}

impl Survey<'_> {
    fn run(mut self) -> io::Result<Vec<Thread>> {
        let pid = self.tools.process.pid;
        let mut tids = procfs::threads(pid);
        for &tid in &tids {
            let mut probe = Probe::new(tid);
            let Change::Ran(status) = probe.check(true) else { continue };
            match probe.look(status, &mut self.tools)? {
                Some(thread) => self.threads.push(thread),
                None => {
                    self.stopping.push(probe);
                    self.collect(STOP_PATIENCE)?;
                }
            }
        }
        self.collect(LAST_PATIENCE)?;
        for mut probe in self.stopping {
            (self.remark)(&format!("thread {} did not stop in time, so its stack is incomplete", probe.tid));
            self.threads.extend(probe.give_up(&self.tools));
        }
        // /proc lists threads in the order in which they were started.
        let mut threads = Vec::new();
        for tid in tids.drain(..) {
            let index = self.threads.iter().position(|thread| thread.tid == tid);
            threads.extend(index.map(|index| self.threads.remove(index)));
        }
        Ok(threads)
    }

    /// Takes the tracer's answers until none is due, or none has come for so long.
    fn collect(&mut self, patience: Duration) -> io::Result<()> {
        while !self.stopping.is_empty()
            && let Some(answer) = self.tools.tracer.await_answer(patience)
        {
            // A thread of an earlier process may answer late.
            let Some(index) = self.stopping.iter().position(|probe| probe.tid == answer.tid) else { continue };
            let probe = &mut self.stopping[index];
            match answer.snapshot {
                Ok(snapshot) => {
                    let Some(thread) = probe.take(snapshot, &mut self.tools)? else { continue };
                    if probe.caused_eintr() {
                        let Thread { tid, system_call, .. } = &thread;
                        (self.remark)(&format!("thread {tid} had to be stopped, so its {system_call} returned EINTR"));
                    }
                    self.threads.push(thread);
                }
                Err(_) if Status::of(probe.tid).is_none_or(|status| status.has_ended()) => {}
                Err(error) => {
                    (self.remark)(&refusal::explain(probe.tid, &error).to_string());
                    self.threads.extend(probe.give_up(&self.tools));
                }
            }
            self.stopping.swap_remove(index);
        }
        Ok(())
    }
}
