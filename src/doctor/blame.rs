//! Finds the cause of each fault in a sample's stack, and the frame to blame.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::audit::is_go;
use super::{Cause, Coverage, Recorder};
use crate::perf::consts::*;
use crate::profile::{Machine, Sample, StackFrame};
use crate::symbols::{Kind, ObjectId};
use crate::unwind::FunctionFacts;
use crate::unwind::LocationId;
use crate::{Origin, Stop, Target};

/// The samples that one cause affects.
pub(super) struct Count {
    pub(super) samples: u64,
    /// Those of them whose stack it cuts short or leaves a gap in.
    pub(super) broken_stacks: u64,
    /// The frames to blame, each with its samples.
    pub(super) frames: FxHashMap<LocationId, (StackFrame, u64)>,
    /// Of the first sample.
    pub(super) event: usize,
    pub(super) stop: Stop,
    pub(super) object: Option<ObjectId>,
    pub(super) target: Option<Target>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Harm {
    BreaksStack,
    CostsName,
}

#[derive(Clone, Copy)]
struct LocationFacts {
    object: Option<ObjectId>,
    kernel: bool,
    /// Why it has no name, or a doubtful one.
    naming: Option<Cause>,
    /// What lies beyond is start-up code, whose names nobody misses.
    is_start: bool,
}

#[derive(Default)]
pub(super) struct Tally {
    pub(super) counts: BTreeMap<(Cause, Option<ObjectId>), Count>,
    pub(super) complete: u64,
    pub(super) gapless: u64,
    pub(super) named: u64,
    locations: FxHashMap<LocationId, LocationFacts>,
    functions: FxHashMap<LocationId, Option<FunctionFacts>>,
    /// For each object: whether its file is missing, and whether it is unverified.
    files: FxHashMap<ObjectId, (bool, bool)>,
    /// The first kernel module without names. It stands for all, since they have one remedy.
    missing_module: Option<ObjectId>,
    /// Whether most of an object's functions keep no frame record.
    frameless: FxHashMap<ObjectId, bool>,
    /// Whether `fpwalk record` made the recording. It is known from the first sample on.
    is_own_recording: Option<bool>,
    /// The findings that the current sample has been counted in.
    counted: Vec<(Cause, Option<ObjectId>)>,
}

/// Whether a stack ends in the routines that throw exceptions. They overwrite their own return address.
fn is_throwing(sample: &Sample, machine: &mut Machine) -> bool {
    const OUTERMOST_FRAMES: usize = 3;
    let is_unwinder = |frame| machine.names(frame).symbol.is_some_and(|symbol| symbol.readable().contains("_Unwind_"));
    sample.frames.iter().rev().take(OUTERMOST_FRAMES).any(is_unwinder)
}

fn is_walked(frame: &StackFrame) -> bool {
    matches!(
        frame.origin,
        Origin::FrameRecord | Origin::Code | Origin::Dwarf | Origin::Ehabi | Origin::Pclntab | Origin::Signal
    )
}

fn is_chain_stop(stop: Stop) -> bool {
    matches!(stop, Stop::Root | Stop::NoFrameRecord | Stop::ShortLeafRecord | Stop::ChainEnded | Stop::ChainLimit)
}

impl Tally {
    pub(super) fn add(&mut self, sample: &Sample, machine: &mut Machine) {
        self.counted.clear();
        let (mut is_gapless, mut is_named) = (true, true);
        if !sample.stop.is_complete()
            && let Some((cause, frame)) = self.blame_stop(sample, machine)
        {
            self.count(cause, frame, Harm::BreaksStack, sample, machine);
        }
        let mut is_start_up = false;
        for (index, &frame) in sample.frames.iter().enumerate() {
            if frame.origin == Origin::Missing {
                is_gapless = false;
                if let Some(&callee) = sample.frames[..index].last() {
                    let cause = self.blame_gap(callee, machine);
                    self.count(cause, callee, Harm::BreaksStack, sample, machine);
                }
                continue;
            }
            let facts = self.location(frame, machine);
            is_start_up |= facts.is_start;
            if let Some(cause) = facts.naming.filter(|_| !is_start_up) {
                is_named &= cause == Cause::Unverified;
                self.count(cause, frame, Harm::CostsName, sample, machine);
            }
        }
        self.complete += u64::from(sample.stop.is_complete());
        self.gapless += u64::from(sample.stop.is_complete() && is_gapless);
        self.named += u64::from(is_named);
    }

    fn count(&mut self, cause: Cause, frame: StackFrame, harm: Harm, sample: &Sample, machine: &mut Machine) {
        let object = self.location(frame, machine).object;
        let mut file = object.filter(|_| cause.lies_in_file());
        if let (Cause::MissingFile, Some(module)) = (cause, file)
            && machine.objects.kind(module) == Kind::Module
        {
            file = Some(*self.missing_module.get_or_insert(module));
        }
        let key = (cause, file);
        if self.counted.contains(&key) {
            return;
        }
        self.counted.push(key);
        let count = self.counts.entry(key).or_insert_with(|| Count {
            samples: 0,
            broken_stacks: 0,
            frames: FxHashMap::default(),
            event: sample.event,
            stop: sample.stop,
            object,
            target: target_of(object, machine),
        });
        count.samples += 1;
        count.broken_stacks += u64::from(harm == Harm::BreaksStack);
        count.frames.entry(frame.location).or_insert((frame, 0)).1 += 1;
    }

    fn location(&mut self, frame: StackFrame, machine: &mut Machine) -> LocationFacts {
        *self.locations.entry(frame.location).or_insert_with(|| {
            let (location, objects) = (*machine.unwinder.location(frame.location), &mut machine.objects);
            let naming = location.lookup().map_or(Some(Cause::Unmapped), |(object, offset)| {
                let (is_missing, is_unverified) = *self.files.entry(object).or_insert_with(|| {
                    let status = objects.status(object);
                    (!status.is_found(), status.is_unverified() && status.kind != Kind::Generated)
                });
                match objects.symbol_start(object, offset) {
                    _ if objects.kind(object) == Kind::Special => None,
                    Some(_) => is_unverified.then_some(Cause::Unverified),
                    None => Some(if is_missing { Cause::MissingFile } else { Cause::NoSymbols }),
                }
            });
            let is_start = !location.kernel && machine.unwinder.is_start_routine(frame.location, objects);
            LocationFacts { object: location.object, kernel: location.kernel, naming, is_start }
        })
    }

    fn function(&mut self, frame: StackFrame, machine: &mut Machine) -> Option<FunctionFacts> {
        *self
            .functions
            .entry(frame.location)
            .or_insert_with(|| machine.unwinder.facts(frame.location, &mut machine.objects))
    }

    /// Whether the kernel's chain was all that there was to go by.
    fn is_chain_only(&mut self, sample: &Sample) -> bool {
        let is_own = || matches!(Recorder::of(sample.header, sample.recorded_event), Recorder::Fpwalk { .. });
        match sample.header.stored {
            Some(_) if *self.is_own_recording.get_or_insert_with(is_own) => false,
            Some(_) => {
                sample.record.stack.is_empty() && !sample.frames.iter().any(is_walked) && is_chain_stop(sample.stop)
            }
            None => !sample.recorded_event.has(PERF_SAMPLE_STACK_USER),
        }
    }

    fn lacks_file(&mut self, frame: StackFrame, machine: &mut Machine) -> bool {
        frame.origin != Origin::Missing && self.location(frame, machine).naming == Some(Cause::MissingFile)
    }

    /// What is wrong with a function from the point of view of the kernel's walker.
    fn chain_fault(&mut self, frame: StackFrame, machine: &mut Machine) -> Option<Cause> {
        let target = target_of(self.location(frame, machine).object, machine)?;
        let facts = self.function(frame, machine);
        if target.arch.remedy.chain_fault.is_some() && !facts.is_some_and(|facts| facts.kernel_follows) {
            return Some(Cause::KernelCannotWalk);
        }
        match facts? {
            FunctionFacts { short_leaf_record: true, .. } => Some(Cause::ShortLeafRecord),
            FunctionFacts { keeps_record: false, is_leaf: false, .. } => Some(Cause::NoFrameRecord),
            _ => None,
        }
    }

    fn is_built_frameless(&mut self, frame: StackFrame, machine: &mut Machine) -> bool {
        self.location(frame, machine).object.is_some_and(|object| {
            // Each survey reads a whole file. Go keeps frame records wherever the kernel could follow them.
            const MOST_SURVEYS: usize = 16;
            let has_time = self.frameless.len() < MOST_SURVEYS;
            let mut coverage =
                || Coverage::if_quick(machine.objects.image(object).filter(|image| has_time && !is_go(image))?);
            let is_frameless = |coverage: Coverage| 2 * coverage.records < coverage.callers;
            *self.frameless.entry(object).or_insert_with(|| coverage().is_some_and(is_frameless))
        })
    }

    fn blame_gap(&mut self, callee: StackFrame, machine: &mut Machine) -> Cause {
        match self.location(callee, machine) {
            LocationFacts { kernel: true, .. } => Cause::KernelStack,
            LocationFacts { naming: Some(Cause::MissingFile), .. } => Cause::MissingFile,
            _ => self.chain_fault(callee, machine).unwrap_or(Cause::LostCaller),
        }
    }

    fn blame_stop(&mut self, sample: &Sample, machine: &mut Machine) -> Option<(Cause, StackFrame)> {
        let &last = sample.frames.last()?;
        let (facts, event) = (self.location(last, machine), sample.recorded_event);
        let has_user_chains = event.has(PERF_SAMPLE_CALLCHAIN) && !event.is(ATTR_EXCLUDE_CALLCHAIN_USER);
        let cause = match sample.stop {
            Stop::UnknownArchitecture => Cause::UnknownArchitecture,
            _ if !has_user_chains && !event.has(PERF_SAMPLE_STACK_USER) => Cause::NoStacks,
            Stop::ChainLimit => Cause::ChainLimit,
            Stop::TooDeep => Cause::TooDeep,
            Stop::SwitchedStack => Cause::SwitchedStack,
            Stop::Trampoline if is_throwing(sample, machine) => Cause::ExceptionInFlight,
            Stop::Trampoline => Cause::Trampoline,
            Stop::StackUnreadable => Cause::UntouchedStackPage,
            Stop::StackEnded if !self.lacks_file(last, machine) && !facts.kernel => {
                match sample.record.stack_ends_early {
                    true => Cause::UntouchedStackPage,
                    false => Cause::SmallStackDump,
                }
            }
            _ if facts.kernel => {
                let has_no_walker = machine.target.is_some_and(|target| target.arch.kernel_chain.record.is_none());
                match facts.naming {
                    _ if has_no_walker && self.is_chain_only(sample) && sample.pid != 0 => Cause::KernelCannotWalk,
                    // A kernel thread's root is recognised by its name.
                    Some(Cause::MissingFile) => Cause::MissingFile,
                    _ => Cause::KernelStack,
                }
            }
            _ if facts.object.is_none() => Cause::Unmapped,
            _ if facts.object.is_some_and(|object| machine.objects.kind(object) == Kind::Generated) => {
                Cause::GeneratedCode
            }
            _ if self.is_chain_only(sample) => return Some(self.blame_chain(sample, last, machine)),
            _ if self.lacks_file(last, machine) => Cause::MissingFile,
            Stop::MissingCode | Stop::UnknownLayout | Stop::NotRecorded => Cause::UnknownLayout,
            Stop::UnknownEncoding => Cause::UnknownEncoding,
            Stop::UnknownRegister => Cause::UnknownRegister,
            // The walk went on along the kernel's chain where the stack bytes ended.
            stop if is_chain_stop(stop) || last.origin == Origin::Chain => Cause::SmallStackDump,
            _ => Cause::BadStack,
        };
        Some((cause, last))
    }

    fn blame_chain(&mut self, sample: &Sample, last: StackFrame, machine: &mut Machine) -> (Cause, StackFrame) {
        // A caller from the link register is right even if the sampled function has spoiled the frame pointer.
        let sampled = sample.frames.iter().rev().nth(1).copied().filter(|_| last.origin == Origin::LinkRegister);
        if let (Stop::ShortLeafRecord, Some(leaf)) = (sample.stop, sampled) {
            let cannot_walk = self.chain_fault(leaf, machine).filter(|&cause| cause == Cause::KernelCannotWalk);
            return (cannot_walk.unwrap_or(Cause::ShortLeafRecord), leaf);
        }
        for frame in [last].into_iter().chain(sampled) {
            if let Some(cause) = self.chain_fault(frame, machine) {
                return (cause, frame);
            }
        }
        // Even a leaf needs a record if it uses the frame pointer for something else.
        let spoiler = sampled.unwrap_or(last);
        if sample.stop == Stop::NoFrameRecord
            && self.function(spoiler, machine).is_some_and(|facts| !facts.keeps_record)
        {
            return (Cause::NoFrameRecord, spoiler);
        }
        let is_unchecked =
            |frame: &&StackFrame| !self.location(**frame, machine).kernel && self.lacks_file(**frame, machine);
        match (sample.frames.iter().rev().find(is_unchecked), sample.stop) {
            (Some(&frame), _) => (Cause::MissingFile, frame),
            (None, Stop::UnknownLayout) => (Cause::UnknownLayout, last),
            (None, Stop::UnknownEncoding) => (Cause::UnknownEncoding, last),
            // A leaf needs no record, but the chain ends in it if its callers have none either.
            (None, _) if self.is_built_frameless(last, machine) => (Cause::NoFrameRecord, last),
            (None, _) => (Cause::BrokenChain, sampled.filter(|_| sample.stop == Stop::NoFrameRecord).unwrap_or(last)),
        }
    }
}

/// A process may run another ABI than its kernel.
fn target_of(object: Option<ObjectId>, machine: &mut Machine) -> Option<Target> {
    object.and_then(|object| machine.objects.image(object)?.target()).or(machine.target)
}
