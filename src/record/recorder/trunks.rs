//! A thread's trunk: the outer frames of its stack, which stay the same and so are walked only once.
//!
//! `main`, or a thread's own function, is called once. While a return address into it lies in its usual slot, the stack
//! above that slot need not be copied, kept or walked. Its place is found by a trial walk of one sample.

use std::io;
use std::rc::Rc;

use super::{Recorder, Taken};
use crate::ordered_map::SortedMap;
use crate::perf::stored::StoredFrame;
use crate::record::ORDER;
use crate::record::demand::RAPID;
use crate::record::shadow::WORD;
use crate::{Origin, Stop};

/// So many of a thread's samples go without a trunk before the first trial, and at most before a later one.
const FIRST_WAIT: u32 = 48;
const LONGEST_WAIT: u32 = 1024;
/// After this many trunks have not lasted, the next starts one frame further out.
const TRIES_PER_FRAME: usize = 3;
/// A stack may hold stale copies of the return address.
const SLOTS_TRIED: usize = 4;
/// A frame's other saved registers may lie this far above its return address.
const SLACK_BYTES: usize = 64;
const MAX_THREADS: usize = 1024;

pub(super) struct Trunk {
    /// The address of the slot, and what it holds. That may be signed, or have a mode bit.
    slot: u64,
    word: [u8; WORD],
    /// The frame that it returns to, and all further out.
    frames: Vec<StoredFrame>,
}

impl Trunk {
    /// How many bytes of a stack are still needed, if it shows the trunk.
    fn reach(&self, sp: u64, stack: &[u8]) -> Option<usize> {
        let offset = usize::try_from(self.slot.checked_sub(sp)?).ok()?;
        (*stack.get(offset..)?.first_chunk()? == self.word).then(|| stack.len().min(offset + SLACK_BYTES))
    }

    /// Completes the frames of a walk. False if that did not get as far as the trunk.
    pub(super) fn attach(&self, frames: &mut Vec<StoredFrame>) -> bool {
        let Some(index) = frames.iter().rposition(|frame| frame.address == self.frames[0].address) else {
            return false;
        };
        frames.truncate(index + 1);
        frames.extend_from_slice(&self.frames[1..]);
        true
    }
}

#[derive(Default)]
struct Thread {
    /// That of its process.
    generation: u64,
    trunk: Option<Rc<Trunk>>,
    trunks_found: usize,
    /// The samples without a trunk since the last trial, the time of the first, and how many bring on the next trial.
    misses: u32,
    first_miss: u64,
    wait: u32,
}

#[derive(Default)]
pub(super) struct Trunks(SortedMap<u32, Thread>);

impl Trunks {
    pub(super) fn forget(&mut self, tid: u32) {
        self.0.remove(&tid);
    }
}

impl Recorder {
    /// The sample's sp, if it has one.
    pub(super) fn stack_pointer(&self, taken: &Taken) -> Option<u64> {
        let arch = self.target?.arch;
        let index = (self.event(taken.layout).sample_regs_user & ((1 << arch.sp) - 1)).count_ones();
        Some(taken.sample.registers.get(index as usize)?.get(ORDER) & arch.word_mask())
    }

    /// If the sample shows its thread's trunk, cuts its stack off there.
    pub(super) fn trim(&mut self, taken: &mut Taken, sp: u64) -> io::Result<Option<Rc<Trunk>>> {
        let (tid, time) = (taken.sample.tid, taken.sample.time.unwrap_or(0));
        let generation = self.processes.get(taken.sample.pid).map_or(0, |process| process.generation);
        if self.trunks.0.len() > MAX_THREADS {
            self.trunks.0.clear();
        }
        let thread = self.trunks.0.entry(tid).or_default();
        if thread.generation != generation {
            *thread = Thread { generation, wait: FIRST_WAIT, ..Thread::default() };
        }
        let depth = thread.trunk.as_ref().and_then(|trunk| u16::try_from(trunk.slot.checked_sub(sp)?).ok());
        if let Some(depth) = depth {
            self.demand.note_depth(u32::from(depth) + SLACK_BYTES as u32);
        }
        if let Some(trunk) = &thread.trunk
            && let Some(bytes) = trunk.reach(sp, taken.sample.stack)
        {
            (taken.sample.stack, taken.sample.stack_ends_early) = (&taken.sample.stack[..bytes], false);
            self.demand.note_trunk(time);
            return Ok(Some(trunk.clone()));
        }
        let is_cut = depth.is_some_and(|depth| usize::from(depth) + WORD > taken.sample.stack.len());
        if taken.layout.is_lean && is_cut && !taken.sample.stack_ends_early {
            self.demand.note_cut();
        } else {
            self.demand.note_doubt(taken.layout.is_lean);
        }
        thread.first_miss = if thread.misses == 0 { time } else { thread.first_miss };
        thread.misses += 1;
        if thread.misses < thread.wait || taken.layout.is_lean {
            return Ok(None);
        }
        // A trial is also how it comes out in good time that the copy is too short, however long the samples wait.
        let is_rapid = time.saturating_sub(thread.first_miss) <= u64::from(std::mem::take(&mut thread.misses)) * RAPID;
        if is_rapid || !taken.sample.stack_ends_early {
            let outward = thread.trunks_found / TRIES_PER_FRAME;
            let trunk = self.find_trunk(taken, sp, outward)?;
            let thread = self.trunks.0.entry(tid).or_default();
            thread.trunks_found += usize::from(trunk.is_some());
            thread.wait = (2 * thread.wait).min(LONGEST_WAIT);
            thread.trunk = trunk.map(Rc::new).or(thread.trunk.take());
        }
        Ok(None)
    }

    /// The trunk starts `outward` frames beyond the innermost that would do.
    fn find_trunk(&mut self, taken: &Taken, sp: u64, outward: usize) -> io::Result<Option<Trunk>> {
        self.want_kernel_names(taken.raw, &taken.sample)?;
        if self.walk(taken) != Stop::Root {
            return Ok(None);
        }
        let Some(first) = self.innermost_lasting_frame() else { return Ok(None) };
        let index = (first + outward).min(self.stored.len() - 1);
        let mut frames = self.stored[index..].to_vec();
        // The low half of an address holds no signature.
        let is_wanted = |word| (usize::from_ne_bytes(word) as u32 ^ frames[0].address as u32) <= 1;
        let words = taken.sample.stack.as_chunks().0.iter().copied().enumerate();
        let slots: Vec<_> = words.filter(|&(_, word)| is_wanted(word)).take(SLOTS_TRIED).collect();
        for (position, word) in slots {
            let trunk = Trunk { slot: sp + (position * WORD) as u64, word, frames };
            // The bytes alone must lead to it, as they would have to in a lean sample.
            let mut trial = *taken;
            trial.sample.chain = None;
            trial.sample.stack = &trial.sample.stack[..trunk.reach(sp, trial.sample.stack).unwrap_or(0)];
            self.walk(&trial);
            if trunk.attach(&mut self.stored) {
                return Ok(Some(trunk));
            }
            frames = trunk.frames;
        }
        Ok(None)
    }

    /// Among the frames of the last walk, the innermost whose function is called only once.
    fn innermost_lasting_frame(&mut self) -> Option<usize> {
        let machine = self.processes.machine();
        let is_caller = |frame: &StoredFrame| {
            !frame.kernel && !matches!(frame.origin, Origin::Sampled | Origin::Signal | Origin::Missing)
        };
        let index = (1..self.frames.len()).find(|&index| {
            is_caller(&self.stored[index])
                && machine.unwinder.is_start_routine(self.frames[index].location, &mut machine.objects)
        })?;
        let (object, offset) = machine.unwinder.location(self.frames[index].location).lookup()?;
        let is_main = machine.objects.symbol(object, offset).is_some_and(|symbol| symbol.name == b"main");
        // What any other start routine calls is a thread's function, or a `main` that has lost its name.
        Some(index - usize::from(!is_main && is_caller(&self.stored[index - 1])))
    }
}
