//! Turns one sample into frames and a stop reason, by whichever means the sample allows.

#[cfg(feature = "doctor")]
mod facts;
mod reuse;
mod stack;

use std::sync::Arc;

use rustc_hash::FxHashMap;

pub(crate) use crate::binary::Binary;
#[cfg(feature = "doctor")]
pub(crate) use crate::binary::{FunctionFacts, survey};
use crate::chain::{self, Findings, Parts, Repair};
pub(crate) use crate::location::{Location, LocationId, StackFrame};
use crate::location::{Locations, Lookup, Space, UnnamedCode};
use crate::symbols::{ObjectId, Objects};
use crate::task::AddressSpace;
use crate::walk::{Limits, MAX_DEPTH, Next, Pc, Role, Stacks};
use crate::{Origin, Region, Registers, Stop, Target};
use reuse::LastWalks;

/// Past this many address spaces, their targets are looked up afresh.
const REMEMBERED_SPACES: usize = 4096;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Options {
    /// Whether to use the second pass.
    pub(crate) tables: bool,
    /// The most user frames that a walk of stack bytes yields.
    pub(crate) max_depth: usize,
    /// Every mapping is known, as in a core file, so a pc outside them all was called through a wild pointer.
    pub(crate) mappings_are_complete: bool,
    /// Keep the callers in generated code that has no names yet. A recorder must: the perf map is read later.
    pub(crate) keeps_unnamed_code: bool,
    /// Take outer frames from the last walk of the same stack. That pays where each instruction counts.
    pub(crate) reuses_walks: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            tables: true,
            max_depth: MAX_DEPTH,
            mappings_are_complete: false,
            keeps_unnamed_code: false,
            reuses_walks: false,
        }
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
    /// Any other stack memory. It also gives the first stack, if `stack` is empty.
    pub(crate) memory: Option<Stacks<'a, Region<'a>>>,
    /// The recording's. A process may run another ABI.
    pub(crate) target: Option<Target>,
}

pub(crate) struct Unwinder {
    locations: Locations,
    findings: Findings,
    last_walks: Option<Box<LastWalks>>,
    options: Options,
    /// By the version of an address space's files: the target of its files, if any was found.
    targets: FxHashMap<u64, Option<Option<Target>>>,
    last_target: Option<(u64, Option<Option<Target>>)>,
}

impl Unwinder {
    pub(crate) fn new(options: Options) -> Self {
        Self {
            locations: Locations::new(options.tables),
            findings: Findings::default(),
            last_walks: (reuse::IS_BUILT && options.reuses_walks).then(Box::default),
            options,
            targets: FxHashMap::default(),
            last_target: None,
        }
    }

    #[inline]
    pub(crate) fn location(&self, id: LocationId) -> &Location {
        self.locations.get(id)
    }

    pub(crate) fn location_count(&self) -> usize {
        self.locations.count()
    }

    /// The offset at which a location's function starts, even if it has no symbol.
    pub(crate) fn function_start(&mut self, id: LocationId, objects: &mut Objects) -> Option<u64> {
        let location = *self.location(id);
        let (object, offset) = location.lookup()?;
        objects.symbol_start(object, offset).or_else(|| location.function_start_in(self.binary(object, objects)?))
    }

    /// An object's file with its code, if it was found.
    pub(crate) fn binary(&mut self, object: ObjectId, objects: &mut Objects) -> Option<&Arc<Binary>> {
        self.locations.binary(object, objects)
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
        self.locations.frame(&Space::new(mappings, kernel), Pc { address, after_call }, origin, objects)
    }

    /// Whether a location lies in `main` or in the routine that starts a thread.
    pub(crate) fn is_start_routine(&mut self, id: LocationId, objects: &mut Objects) -> bool {
        let row = self.locations.row(id, objects);
        row.role == Role::StartRoutine || row.next == Next::Stop(Stop::Root)
    }

    fn target_of(&mut self, process: &AddressSpace, objects: &mut Objects) -> Option<Option<Target>> {
        if let Some((_, target)) = self.last_target.filter(|&(version, _)| version == process.files_version()) {
            return target;
        }
        if let Some(&target) = self.targets.get(&process.files_version()) {
            self.last_target = Some((process.files_version(), target));
            return target;
        }
        if self.targets.len() > REMEMBERED_SPACES {
            self.targets.clear();
        }
        let target = process.files().find_map(|mapping| objects.image(mapping.object)).map(|image| image.target());
        self.targets.insert(process.files_version(), target);
        target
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
        let sp = || input.registers?.get(target?.sp_register());
        let unnamed_code = if self.options.keeps_unnamed_code {
            UnnamedCode::KeptOutsideStack(process, sp())
        } else {
            UnnamedCode::Dropped
        };
        let lookup = Lookup { locations: &mut self.locations, objects, space: Space::new(kernel, true) };
        let mut repair = Repair::new(lookup, &mut self.findings, frames);
        let mut stop = Stop::NotRecorded;
        if input.in_kernel {
            stop = chain::follow_kernel(&mut repair, input.target, input.ip, parts.kernel);
        }

        repair.lookup.space = Space {
            mode_mask: target.map_or(0, |target| target.arch.mode_mask),
            unnamed_code,
            ..Space::new(process, false)
        };
        let has_stack = !input.stack.is_empty() || input.memory.is_some();
        let walkable = input.registers.zip(target).filter(|(registers, target)| {
            has_stack && [target.pc_register(), target.sp_register()].iter().all(|&it| registers.get(it).is_some())
        });
        let in_registers = || input.registers?.get(target?.pc_register());
        let pc = parts.user.first().copied().or((!input.in_kernel).then_some(input.ip)).or_else(in_registers);
        let Options { max_depth, mappings_are_complete, .. } = self.options;
        stop = match (walkable, pc, target) {
            (Some((registers, target)), ..) => stack::walk(
                &mut repair,
                target,
                input,
                registers,
                parts.user,
                Limits { max_depth, mappings_are_complete },
                self.last_walks.as_deref_mut().filter(|_| input.memory.is_none()),
            ),
            (None, Some(pc), Some(target)) => chain::follow_user(&mut repair, target, pc, parts.user, input.registers),
            (None, Some(pc), None) => chain::follow_unchecked(&mut repair, pc, parts.user),
            (None, None, _) => stop,
        };

        if repair.frames.len() > 1 && repair.frames.last() == Some(&StackFrame::MISSING) {
            repair.frames.pop();
        }
        match stop {
            _ if repair.is_complete => Stop::Root,
            Stop::ChainEnded | Stop::NotRecorded if parts.at_limit => Stop::ChainLimit,
            _ => stop,
        }
    }
}
