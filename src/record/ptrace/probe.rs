//! Gets one thread's stack, and disturbs the thread as little as it can.
//!
//! A stop wakes a sleeping thread. The kernel resumes most system calls afterwards, but some, such as `epoll_wait`,
//! fail with `EINTR`. So a sleeping thread is stopped only if the walk needs a register that /proc does not show.

use std::io;
use std::sync::Arc;

use super::memory::{Extent, Snapshot};
use super::process::Process;
use super::status::{self, Blocked, Status, ThreadFile};
use super::tracer::{Request, Tracer};
use crate::dump::{Stack, Thread};
use crate::record::processes::Processes;
use crate::{Registers, Stop, Target};

const FIRST_STACK_BYTES: usize = 64 << 10;
const MAX_STACK_BYTES: usize = 4 << 20;
const STACK_GROWTH: usize = 8;
/// A thread that wakes during so many copies in a row is stopped. So many further copies may follow for a larger
/// extent, a new mapping or a second stack.
const MAX_ATTEMPTS: u32 = 4;
/// A sleeping thread leaves the CPU once to stop, and once more to go back to sleep.
const WAITS_OF_A_STOP: u64 = 2;
/// To restart a system call, the kernel moves the pc back over its instruction.
const LONGEST_CALL_INSTRUCTION: u64 = 4;

/// What a look at a thread needs besides the thread.
pub(super) struct Tools<'a> {
    pub(super) process: &'a mut Process,
    pub(super) tracer: &'a Tracer,
    pub(super) processes: &'a mut Processes,
}

/// What was known of a thread when it was asked to stop.
struct Stopping {
    status: Status,
    blocked: Option<Blocked>,
    /// As far as it could be walked without the stop.
    stack: Stack,
    attempts: u32,
}

/// The last stop of a sleeping thread. While the thread stays in that call, it needs no other.
struct LastStop {
    blocked: Blocked,
    registers: Registers,
    stack: Stack,
    waits_before: u64,
    caused_eintr: bool,
}

pub(super) struct Probe {
    pub(super) tid: u32,
    extent: Extent,
    status: ThreadFile,
    statm: ThreadFile,
    schedstat: ThreadFile,
    syscall: ThreadFile,
    comm: Arc<ThreadFile>,
    last_mapped_pages: Option<u64>,
    last_status: Option<Status>,
    last_schedstat: Option<Vec<u8>>,
    stopping: Option<Stopping>,
    last_stop: Option<LastStop>,
}

/// What a thread has done since the last check.
pub(super) enum Change {
    Nothing,
    /// It has run, or may have.
    Ran(Status),
    Ended,
}

impl Probe {
    pub(super) fn new(tid: u32) -> Self {
        Self {
            tid,
            extent: Extent { bytes: FIRST_STACK_BYTES, interrupted_sp: None },
            status: ThreadFile::new(tid, "status"),
            statm: ThreadFile::new(tid, "statm"),
            schedstat: ThreadFile::new(tid, "schedstat"),
            syscall: ThreadFile::new(tid, "syscall"),
            comm: Arc::new(ThreadFile::new(tid, "comm")),
            last_mapped_pages: None,
            last_status: None,
            last_schedstat: None,
            stopping: None,
            last_stop: None,
        }
    }

    fn status(&self) -> Option<Status> {
        self.status.read(Status::parse)
    }

    /// `has_new_tasks` says that a thread may have been started anywhere since the last check.
    pub(super) fn check(&mut self, has_new_tasks: bool) -> Change {
        if let Some(status) = self.last_status.filter(Status::is_running) {
            // If it runs on in an unchanged process, `status` would say nothing new, at five times the cost.
            let pages = status::mapped_pages(&self.statm);
            let is_unchanged = pages.is_some() && pages == std::mem::replace(&mut self.last_mapped_pages, pages);
            if is_unchanged && !has_new_tasks && status::is_running(&self.syscall) {
                return Change::Ran(status);
            }
        } else {
            // This file costs a tenth of `status`. A kernel that keeps no such counts lacks it, or shows zeros.
            let counts = self.schedstat.read(|text| (!text.starts_with(b"0 ")).then(|| text.to_vec()));
            if counts.is_some() && counts == self.last_schedstat {
                return Change::Nothing;
            }
            self.last_schedstat = counts;
        }
        let Some(status) = self.status().filter(|status| !status.has_ended()) else { return Change::Ended };
        match self.last_status.replace(status) {
            Some(earlier) if status.has_slept_since(&earlier) => Change::Nothing,
            _ => Change::Ran(status),
        }
    }

    /// Whether an answer of the tracer is due.
    pub(super) fn is_stopping(&self) -> bool {
        self.stopping.is_some()
    }

    /// Whether the last stop made a system call fail.
    pub(super) fn caused_eintr(&self) -> bool {
        self.last_stop.as_ref().is_some_and(|stop| stop.caused_eintr)
    }

    /// `None` if the thread has to be stopped. Then pass the tracer's snapshot to [`Self::take`].
    pub(super) fn look(&mut self, mut status: Status, tools: &mut Tools) -> io::Result<Option<Thread>> {
        let (mut blocked, mut stack) = (None, Stack::UNKNOWN);
        for _ in 0..MAX_ATTEMPTS {
            let parse = |text: &[u8]| Blocked::parse(text, tools.process.target());
            blocked = if status.is_running() { None } else { self.syscall.read(parse) };
            let Some(asleep) = &mut blocked else { break };
            let mut snapshot = tools.process.memory.snapshot(status::name(&self.comm), asleep.registers, self.extent);
            let before = std::mem::replace(&mut status, self.status().unwrap_or_default());
            if !status.has_slept_since(&before) {
                blocked = None;
                continue;
            }
            let Some(walked) = self.walk(&snapshot, tools) else { continue };
            stack = walked;
            let target = tools.process.target();
            if let Some(stop) = self.last_stop.as_ref().filter(|stop| stop.may_cover(asleep, &status, target)) {
                // /proc now says restart_syscall.
                asleep.system_call = stop.blocked.system_call;
                snapshot.registers = stop.registers;
                if tools.process.walk(self.tid, &snapshot, tools.processes).0 == stop.stack {
                    return Ok(Some(self.thread(snapshot.name, status.state, blocked, stop.stack.clone(), tools)));
                }
            }
            if stack.stop != Stop::UnknownRegister {
                return Ok(Some(self.thread(snapshot.name, status.state, blocked, stack, tools)));
            }
            break;
        }
        self.ask(Stopping { status, blocked, stack, attempts: 1 }, tools).map(|()| None)
    }

    fn ask(&mut self, stopping: Stopping, tools: &Tools) -> io::Result<()> {
        self.stopping = Some(stopping);
        tools.tracer.request(Request {
            tid: self.tid,
            comm: self.comm.clone(),
            memory: tools.process.memory.clone(),
            extent: self.extent,
        })
    }

    /// `None` if the thread has been asked to stop once more.
    pub(super) fn take(&mut self, snapshot: Snapshot, tools: &mut Tools) -> io::Result<Option<Thread>> {
        let Some(stopping) = self.stopping.take() else { return Ok(None) };
        let stack = match self.walk(&snapshot, tools) {
            Some(stack) => stack,
            None if stopping.attempts < MAX_ATTEMPTS => {
                return self.ask(Stopping { attempts: stopping.attempts + 1, ..stopping }, tools).map(|()| None);
            }
            None => tools.process.walk(self.tid, &snapshot, tools.processes).0,
        };
        let (target, registers) = (tools.process.target(), snapshot.registers);
        let blocked = stopping.blocked.filter(|blocked| is_same_call(&blocked.registers, &registers, target));
        self.last_stop = blocked.map(|blocked| LastStop {
            blocked,
            registers,
            stack: stack.clone(),
            waits_before: stopping.status.waits,
            caused_eintr: blocked.system_call.is_some() && returns_eintr(&registers, target),
        });
        // A thread that is no longer where it slept has woken up in between.
        let state = if stopping.blocked.is_some() && blocked.is_none() { b'R' } else { stopping.status.state };
        Ok(Some(self.thread(snapshot.name, state, blocked, stack, tools)))
    }

    /// What is known of a thread that has not stopped. The next check counts it as having run.
    pub(super) fn give_up(&mut self, tools: &Tools) -> Option<Thread> {
        let Stopping { status, blocked, stack, .. } = self.stopping.take()?;
        (self.last_status, self.last_schedstat) = (None, None);
        Some(self.thread(status::name(&self.comm), status.state, blocked, stack, tools))
    }

    /// `None` if another copy would give more. The extent or the mappings have been brought up to date for that.
    fn walk(&mut self, snapshot: &Snapshot, tools: &mut Tools) -> Option<Stack> {
        if snapshot.is_empty() {
            tools.process.read_mappings(self.tid, tools.processes);
            return None;
        }
        let (stack, elsewhere) = tools.process.walk(self.tid, snapshot, tools.processes);
        let before = self.extent;
        if stack.stop == Stop::StackEnded && snapshot.fills(before) {
            self.extent.bytes = (before.bytes * STACK_GROWTH).min(MAX_STACK_BYTES);
        }
        if !stack.stop.is_complete() {
            self.extent.interrupted_sp = elsewhere.or(before.interrupted_sp);
        }
        (self.extent == before).then_some(stack)
    }

    fn thread(&self, name: Vec<u8>, state: u8, blocked: Option<Blocked>, stack: Stack, tools: &Tools) -> Thread {
        let names = tools.process.target().arch.ptrace.system_calls;
        let call_name = |number| names.name(number).map_or_else(|| format!("syscall_{number}"), String::from);
        let system_call = blocked.and_then(|blocked| blocked.system_call).map(call_name).unwrap_or_default();
        Thread { pid: tools.process.pid, tid: self.tid, name, state, system_call, stack }
    }
}

impl LastStop {
    /// Whether the thread has only gone back to the same sleep, or would be harmed again by another stop. The caller
    /// still checks that the old registers lead to the old frames.
    fn may_cover(&self, blocked: &Blocked, status: &Status, target: Target) -> bool {
        is_same_call(&self.blocked.registers, &blocked.registers, target)
            && (self.caused_eintr || status.waits <= self.waits_before + WAITS_OF_A_STOP)
    }
}

fn is_same_call(first: &Registers, second: &Registers, target: Target) -> bool {
    let [pc, sp] = [target.pc_register(), target.sp_register()].map(|it| first.get(it).zip(second.get(it)));
    sp.is_some_and(|(first, second)| first == second)
        && pc.is_some_and(|(first, second)| first.abs_diff(second) <= LONGEST_CALL_INSTRUCTION)
}

fn returns_eintr(registers: &Registers, target: Target) -> bool {
    let (arch, eintr) = (target.arch, u64::from(libc::EINTR.cast_unsigned()));
    let failure = if arch.ptrace.negates_errors { eintr.wrapping_neg() & arch.word_mask() } else { eintr };
    registers.get(arch.ptrace.result.into()) == Some(failure)
}
