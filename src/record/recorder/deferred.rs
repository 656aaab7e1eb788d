//! Putting off the walks while every CPU is busy.
//!
//! Most of a short recording's work is reading code for the first time. That is done when a CPU is idle, or after the
//! end, as far as the limits here allow. A process's samples are walked before it changes.

use std::io;
use std::rc::Rc;

use super::trunks::Trunk;
use super::{Layout, Recorder, Taken, parse_sample};
use crate::perf::Raw;
use crate::perf::consts::PERF_RECORD_SAMPLE;
use crate::record::backlog::Backlog;
use crate::record::clock::{self, MILLISECOND, SECOND};
use crate::record::estimate::Estimate;
use crate::record::pace::{Pace, SLICE};
use crate::record::shadow::{WORD, Words};

/// Walks are put off when the recorder takes more than so many thousandths of a busy CPU.
const PER_MILLE: u64 = 10;
/// Once the backlog has this size, or has lasted this long, new samples are walked as they come. It then grows only
/// while a ring is filling up.
const USUAL_DEFERRED_BYTES: usize = 2304 << 10;
const USUAL_LIFE: u64 = 20 * SECOND;
pub(in crate::record) const MAX_DEFERRED_BYTES: usize = USUAL_DEFERRED_BYTES + (384 << 10);
/// How long a sample may wait: for a file, and for a reader at the end of a pipe.
const MAX_AGE: u64 = 180 * SECOND;
const MAX_AGE_IN_STREAM: u64 = SECOND;
/// How much work may be left for the end. Where the kernel's names are needed, the end takes seconds anyway.
const MAX_WORK: u64 = 860 * MILLISECOND;
const MAX_WORK_WITH_NAMES: u64 = 12 * SECOND;
/// A clock takes a system call, so it is read after each of the first walks, which take longest, and later after this many.
const WALKS_PER_READING: u64 = 32;
/// While keeping up, one walk in so many is of a sample that waits. They are few, since most code is still unread.
const CATCH_UP: u64 = 8;

struct Note {
    layout: Layout,
    misc: u16,
    stack_ends_early: bool,
    weight: u8,
    trunk: Option<Rc<Trunk>>,
}

pub(super) struct Deferred {
    backlog: Backlog<Note>,
    /// The fields of the sample that is being walked.
    fields: Vec<usize>,
    pace: Pace,
    /// This thread's CPU time when the pace was last told.
    cpu_time: u64,
    /// So many more samples may be walked without asking the pace.
    allowance: u64,
    walks: u64,
    estimate: Estimate,
    /// The backlog has met its limits. To pass new samples through it would only add to their cost, so they overtake
    /// those in it, and it is slowly emptied.
    is_keeping_up: bool,
    /// A ring is filling up. To put a sample off takes far less time than a walk through new code.
    is_pressed: bool,
    /// When the backlog was last seen to be empty.
    last_empty: u64,
    max_age: u64,
    max_work: u64,
}

impl Deferred {
    pub(super) fn new(cpus: usize, is_stream: bool, needs_names: bool) -> Self {
        Self {
            backlog: Backlog::new(),
            fields: Vec::new(),
            pace: Pace::new(cpus),
            cpu_time: 0,
            allowance: 0,
            walks: 0,
            estimate: Estimate::new(),
            is_keeping_up: false,
            is_pressed: false,
            last_empty: clock::now(),
            max_age: if is_stream { MAX_AGE_IN_STREAM } else { MAX_AGE },
            max_work: if needs_names { MAX_WORK_WITH_NAMES } else { MAX_WORK },
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.backlog.samples == 0
    }

    pub(super) fn oldest_time(&self) -> Option<u64> {
        self.backlog.oldest().map(|(time, _)| time)
    }

    /// The times from which a process's mappings and a thread's name must hold, for a sample at `time` and for those
    /// that it overtakes.
    pub(super) fn times_to_describe(&self, (pid, tid): (u32, u32), time: u64) -> [u64; 2] {
        self.backlog.waiting_since(pid, tid).map(|since| since.map_or(time, |since| since.min(time)))
    }

    /// Gives the CPU time since the last call.
    fn account(&mut self) -> u64 {
        let now = clock::thread_time();
        let spent = now - std::mem::replace(&mut self.cpu_time, now);
        self.pace.spend(spent);
        spent
    }

    fn has_time(&mut self) -> bool {
        self.account();
        let has_time = self.pace.allows(PER_MILLE);
        self.is_keeping_up &= !has_time;
        has_time
    }

    fn walks_per_reading(&self) -> u64 {
        (self.walks / WALKS_PER_READING).clamp(1, WALKS_PER_READING)
    }

    /// Whether a sample that has just come is walked at once.
    fn may_walk(&mut self) -> bool {
        if self.allowance == 0 && (self.has_time() || self.is_keeping_up && !self.is_pressed) {
            self.allowance = self.walks_per_reading();
        }
        self.walks += u64::from(self.allowance > 0);
        self.allowance.checked_sub(1).map(|rest| self.allowance = rest).is_some()
    }
}

impl Recorder {
    /// Puts a sample into the backlog. False if it should be walked now.
    pub(super) fn defer(&mut self, taken: &Taken, sp: u64, trunk: &Option<Rc<Trunk>>) -> io::Result<bool> {
        let (deferred, sample) = (&mut self.deferred, &taken.sample);
        // A thread that has ended will soon be forgotten.
        if deferred.is_empty() && deferred.may_walk()
            || !deferred.backlog.has_process(sample.pid) && self.processes.has_exited(sample.tid)
        {
            return Ok(false);
        }
        if deferred.is_keeping_up && !deferred.is_pressed {
            deferred.walks += 1;
            if deferred.walks.is_multiple_of(CATCH_UP) {
                self.walk_oldest()?;
            }
            return Ok(false);
        }
        let Some((fields, words)) = as_words(taken) else { return Ok(false) };
        self.processes.open_files(sample.pid, sample.tid);
        self.demand.is_costly = true;
        let (layout, misc, stack_ends_early) = (taken.layout, taken.raw.misc, sample.stack_ends_early);
        let weight = deferred.estimate.add(sample.ip.unwrap_or(0));
        let note = Note { layout, misc, stack_ends_early, weight, trunk: trunk.clone() };
        let stack = Words { start: sp as usize / WORD, words };
        deferred.backlog.push((sample.pid, sample.tid), sample.time.unwrap_or(0), fields, stack, note);

        deferred.is_keeping_up |= deferred.backlog.bytes > USUAL_DEFERRED_BYTES;
        while self.deferred.backlog.bytes > MAX_DEFERRED_BYTES && self.walk_oldest()? {}
        Ok(true)
    }

    /// Says whether a ring is filling up.
    pub(in crate::record) fn set_pressed(&mut self, is_pressed: bool) {
        self.deferred.is_pressed = is_pressed;
    }

    pub(in crate::record) fn deferred_bytes(&self) -> usize {
        self.deferred.backlog.bytes
    }

    /// Whether samples wait that are of this process, or of this one of its threads.
    pub(in crate::record) fn has_deferred(&self, pid: u32, tid: Option<u32>) -> bool {
        tid.map_or_else(|| self.deferred.backlog.has_process(pid), |tid| self.deferred.backlog.has_thread(pid, tid))
    }

    /// Walks and stores a process's oldest waiting sample. False if there is none.
    pub(in crate::record) fn walk_deferred_of(&mut self, pid: u32) -> io::Result<bool> {
        let Some((restored, note)) = self.deferred.backlog.pop(pid) else { return Ok(false) };
        let mut fields = std::mem::take(&mut self.deferred.fields);
        restored.fields().clone_into(&mut fields);
        self.deferred.walks += 1;
        self.deferred.estimate.remove(note.weight);
        self.processes.memory.set_aside(self.deferred.backlog.bytes);
        // The fields end before the size of the stack's copy. With a size of 0 they are a whole sample.
        fields.extend_from_slice(&[0; size_of::<u64>() / WORD]);
        let raw = Raw { kind: PERF_RECORD_SAMPLE, misc: note.misc, body: bytemuck::cast_slice(&fields) };
        let sample = parse_sample(raw.body, self.event(note.layout));
        let sample = sample.ok_or_else(|| io::Error::other("a deferred sample does not fit its event"))?;
        let mut taken = Taken { layout: note.layout, raw, sample };
        taken.sample.stack = bytemuck::cast_slice(restored.stack());
        taken.sample.stack_ends_early = note.stack_ends_early;
        self.walk_and_store(&taken, note.trunk.as_deref())?;
        self.deferred.fields = fields;
        Ok(true)
    }

    /// False if no sample waits.
    pub(in crate::record) fn walk_oldest(&mut self) -> io::Result<bool> {
        self.deferred.backlog.oldest().map_or(Ok(false), |(_, pid)| self.walk_deferred_of(pid))
    }

    /// Walks for a slice of time, if that can be spared or is due. False if more should follow at once.
    pub(super) fn tend_deferred(&mut self, now: u64, is_urgent: bool) -> io::Result<bool> {
        let deferred = &mut self.deferred;
        deferred.allowance = 0;
        self.processes.memory.set_aside(deferred.backlog.bytes);
        let Some(oldest) = deferred.oldest_time() else {
            deferred.last_empty = now;
            return Ok(true);
        };
        let has_time = deferred.has_time();
        let is_overdue = now.saturating_sub(oldest) > deferred.max_age;
        deferred.is_keeping_up |= is_overdue || now > deferred.last_empty + USUAL_LIFE;
        let is_too_much = deferred.estimate.nanoseconds() > deferred.max_work;
        // Once walks go on anyway, their rows and files need the memory more than the backlog does.
        let is_in_the_way = deferred.is_keeping_up && deferred.backlog.bytes > self.processes.memory.room_aside;
        if !(has_time || is_urgent || is_overdue || is_too_much || is_in_the_way) {
            return Ok(true);
        }
        deferred.estimate.start_timing();
        let mut walks = 0;
        while (walks % self.deferred.walks_per_reading() != 0 || walks == 0 || clock::now() < now + SLICE)
            && self.walk_oldest()?
        {
            walks += 1;
        }
        let (spent, deferred) = (self.deferred.account(), &mut self.deferred);
        deferred.estimate.note_time(spent);
        Ok(deferred.is_empty())
    }
}

/// A sample's fields before the size of its stack's copy, and the valid part of that. `None` if they are not aligned.
fn as_words<'a>(taken: &Taken<'a>) -> Option<(&'a [usize], &'a [usize])> {
    let (body, stack) = (taken.raw.body, taken.sample.stack);
    let last_register = taken.sample.registers.last()?;
    let fields = body.get(..std::ptr::from_ref(last_register).addr() + size_of::<u64>() - body.as_ptr().addr())?;
    let stack =
        if stack.is_empty() { &[] } else { bytemuck::try_cast_slice(&stack[..stack.len() / WORD * WORD]).ok()? };
    Some((bytemuck::try_cast_slice(fields).ok()?, stack))
}
