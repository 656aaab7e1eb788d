//! Turns one sample into frames and a stop reason, by whichever means the sample allows.

#[cfg(all(test, feature = "dwarf"))]
mod agreement;
mod binaries;
mod binary;
mod locations;
mod roots;
mod stack;
mod studies;
#[cfg(feature = "doctor")]
mod survey;

use rustc_hash::FxHashMap;

pub(crate) use binary::{Binary, Study};
pub(crate) use locations::{Location, LocationId, Locations, Space, StackFrame};
pub(crate) use roots::starts_kernel_thread;
#[cfg(feature = "doctor")]
pub(crate) use survey::{FunctionFacts, survey};

use crate::chain::{self, Parts, Repairs};
use crate::symbols::Objects;
use crate::task::AddressSpace;
use crate::walk::{MAX_DEPTH, Pc};
use crate::{Origin, Registers, Stop, Target};

/// Past this many address spaces, their targets are looked up afresh.
const REMEMBERED_SPACES: usize = 4096;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Options {
    /// Whether to use the second pass.
    pub(crate) tables: bool,
    /// The most user frames that a walk of stack bytes yields.
    pub(crate) max_depth: usize,
}

impl Default for Options {
    fn default() -> Self {
        Self { tables: true, max_depth: MAX_DEPTH }
    }
}

/// What a sample holds.
pub(crate) struct Input<'a> {
    pub(crate) ip: u64,
    pub(crate) in_kernel: bool,
    /// The kernel's chain, with its markers.
    pub(crate) chain: Option<&'a [u64]>,
    /// The most entries that the kernel puts into a chain.
    pub(crate) chain_limit: usize,
    pub(crate) registers: Option<&'a Registers>,
    /// The bytes from the user sp upward.
    pub(crate) stack: &'a [u8],
    /// The recording's. A process may run another ABI.
    pub(crate) target: Option<Target>,
}

/// The state of one sample's unwinding.
pub(crate) struct Job<'a> {
    pub locations: &'a mut Locations,
    pub objects: &'a mut Objects,
    pub repairs: &'a mut Repairs,
    pub frames: &'a mut Vec<StackFrame>,
    pub space: Space<'a>,
    /// A frame so far is `main` or a start routine.
    pub complete: bool,
    /// The last frame's return address may have been overwritten.
    is_throwing: bool,
}

impl Job<'_> {
    #[inline(always)]
    pub fn frame(&mut self, pc: Pc, origin: Origin) -> StackFrame {
        self.locations.frame(self.space, pc, origin, self.objects)
    }

    #[inline(always)]
    pub fn study(&mut self, frame: StackFrame) -> &Study {
        self.locations.study(frame.location, self.objects)
    }

    /// Appends a user frame, if it passes the checks.
    #[inline(always)]
    pub fn report(&mut self, frame: StackFrame) -> Result<(), Stop> {
        if !self.study(frame).is_ordinary() || self.is_throwing {
            return self.report_with_care(frame);
        }
        self.frames.push(frame);
        Ok(())
    }

    #[inline(never)]
    fn report_with_care(&mut self, frame: StackFrame) -> Result<(), Stop> {
        let &Study { ref next, completes, anonymous, rewrites_return, .. } = self.study(frame);
        let fault = next.as_ref().err().copied();
        if std::mem::replace(&mut self.is_throwing, rewrites_return) && !self.may_call_thrower(frame) {
            return Err(Stop::Trampoline);
        }
        self.complete |= completes;
        match fault {
            _ if frame.origin == Origin::Sampled => self.frames.push(frame),
            Some(stop) => return Err(stop),
            None if anonymous => self.mark_missing(),
            None => self.frames.push(frame),
        }
        Ok(())
    }

    #[cold]
    fn may_call_thrower(&mut self, frame: StackFrame) -> bool {
        let place = self.locations.in_binary(frame.location, self.objects).filter(|(_, pc)| pc.after_call);
        place.is_none_or(|(binary, pc)| binary.calls_thrower(pc.address))
    }

    /// Marks lost callers, once.
    pub fn mark_missing(&mut self) {
        if self.frames.last() != Some(&StackFrame::MISSING) {
            self.frames.push(StackFrame::MISSING);
        }
    }
}

pub(crate) struct Unwinder {
    locations: Locations,
    repairs: Repairs,
    max_depth: usize,
    /// By the version of an address space: the target of its files, if any was found.
    targets: FxHashMap<u64, Option<Option<Target>>>,
}

impl Unwinder {
    pub(crate) fn new(options: Options) -> Self {
        Self {
            locations: Locations::new(options.tables),
            repairs: Repairs::default(),
            max_depth: options.max_depth,
            targets: FxHashMap::default(),
        }
    }

    #[inline]
    pub(crate) fn location(&self, id: LocationId) -> &Location {
        self.locations.get(id)
    }

    /// The offset at which a location's function starts, even if it has no symbol.
    pub(crate) fn function_start(&mut self, id: LocationId, objects: &mut Objects) -> Option<u64> {
        let (object, offset) = self.location(id).lookup?;
        objects.symbol_start(object, offset).or_else(|| {
            let (binary, mut pc) = self.locations.in_binary(id, objects)?;
            // A stored chain has lost its mode bits.
            pc.address |= (binary.target.arch.guess_mode)(&binary.code(pc.address)?, pc.address)
                * u64::from(pc.after_call && binary.code(pc.address)?.call_before(pc.address).is_none());
            binary.image.offset_of_address(binary.function_start(pc)?)
        })
    }

    /// A frame that is taken as it is given: one of a stored chain, or of the kernel's untouched.
    #[inline]
    pub(crate) fn frame_at(
        &mut self,
        address: u64,
        origin: Origin,
        kernel: bool,
        mappings: &AddressSpace,
        objects: &mut Objects,
    ) -> StackFrame {
        let after_call = match origin {
            Origin::Missing => return StackFrame::MISSING,
            Origin::Sampled | Origin::Signal | Origin::Inferred => false,
            _ => true,
        };
        self.locations.frame(Space { mappings, kernel, mode_mask: 0 }, Pc { address, after_call }, origin, objects)
    }

    fn target_of(&mut self, process: &AddressSpace, objects: &mut Objects) -> Option<Option<Target>> {
        if self.targets.len() > REMEMBERED_SPACES {
            self.targets.clear();
        }
        *self.targets.entry(process.version()).or_insert_with(|| {
            let mut code = process.mappings().filter(|mapping| mapping.executable);
            code.find_map(|mapping| objects.image(mapping.object)).map(|image| image.target())
        })
    }

    /// Appends a sample's frames, innermost first. The first is always the sampled pc.
    pub(crate) fn unwind(
        &mut self,
        input: &Input<'_>,
        process: &AddressSpace,
        kernel: &AddressSpace,
        objects: &mut Objects,
        frames: &mut Vec<StackFrame>,
    ) -> Stop {
        let parts = Parts::of(input.chain.unwrap_or_default(), input.in_kernel, input.chain_limit);
        let has_user_part = !input.in_kernel || !parts.user.is_empty() || input.registers.is_some();
        let target = if has_user_part { self.target_of(process, objects).unwrap_or(input.target) } else { None };
        let space = Space { mappings: kernel, kernel: true, mode_mask: 0 };
        let mut job = Job {
            locations: &mut self.locations,
            objects,
            repairs: &mut self.repairs,
            frames,
            space,
            complete: false,
            is_throwing: false,
        };
        let mut stop = Stop::NotRecorded;
        if input.in_kernel {
            stop = chain::follow_kernel(&mut job, input.target, input.ip, parts.kernel);
        }
        job.space =
            Space { mappings: process, kernel: false, mode_mask: target.map_or(0, |target| target.arch.mode_mask) };
        let walkable = input.registers.zip(target).filter(|(registers, target)| {
            !input.stack.is_empty()
                && [target.pc_register(), target.sp_register()].iter().all(|&number| registers.get(number).is_some())
        });
        let in_registers = || input.registers?.get(target?.pc_register());
        let pc = parts.user.first().copied().or((!input.in_kernel).then_some(input.ip)).or_else(in_registers);
        match (walkable, pc, target) {
            (Some((registers, target)), ..) => {
                stop = stack::walk(&mut job, target, input, registers, parts.user, self.max_depth)
            }
            (None, Some(pc), Some(target)) => {
                stop = chain::follow_user(&mut job, target, pc, parts.user, input.registers)
            }
            (None, Some(pc), None) => {
                let frame = job.frame(Pc::interrupted(pc), Origin::Sampled);
                job.frames.push(frame);
                stop = Stop::UnknownArchitecture;
            }
            (None, None, _) => {}
        }
        if job.frames.len() > 1 && job.frames.last() == Some(&StackFrame::MISSING) {
            job.frames.pop();
        }
        match stop {
            _ if job.complete => Stop::Root,
            Stop::ChainEnded | Stop::NotRecorded if parts.at_limit => Stop::ChainLimit,
            _ => stop,
        }
    }
}
