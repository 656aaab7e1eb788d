//! What a function has done to its frame between its entry and a pc.

use core::ops::{ControlFlow, Range};

use super::backward;
use super::explore::{Event, Limits, explore};
use super::layout::Layout;
use super::locate::{self, Anchor};
use super::returns::Callees;
use super::state::{Snapshot, State};
use super::value::Value;
use crate::Origin;
use crate::abi::Pc;
use crate::descriptor::{Arch, Code};

/// How much of a function a pass reads.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Depth {
    /// One path, up to the first call. It holds the prologue.
    FirstCall,
    /// All the paths that cross no call.
    Prologue,
    /// As much as it takes to come to the pc.
    ToPc,
    Whole,
}

/// What a pass from a function's entry saw.
#[derive(Default)]
pub(super) struct FromEntry {
    /// The state at the pc, if a path leads there.
    pub at_pc: Option<State>,
    /// The state after the first call, where the prologue is surely over.
    pub after_call: Option<Snapshot>,
    /// The state at an indirect jump that cannot be a tail call, because the frame is still there.
    pub at_jump_table: Option<Snapshot>,
    /// The state at any other indirect jump.
    pub at_frameless_jump: Option<Snapshot>,
    /// The call before the pc is the first on its path.
    pub returns_from_first_call: bool,
    /// Somewhere sp moves by an amount that the code does not state.
    pub has_variable_sp: bool,
    pub undecodable: bool,
    /// The calls that the pass met before it came to the pc.
    pub callees: Callees,
    /// The last change of sp before the first call may have pushed an argument.
    pub may_push_to_first_call: bool,
    last_sp: i32,
    has_alloca: bool,
    /// The function goes on to finish the frame record that it has begun at the pc.
    builds_record: bool,
    /// A path branched off when the frame was open and a frame pointer was not saved yet. It may never save it.
    saves_by_path: bool,
}

impl FromEntry {
    /// Follows the function that starts at `start` and lies within `extent`.
    pub fn read(&mut self, code: &Code<'_>, start: u64, extent: Range<u64>, pc: Pc, depth: Depth) {
        *self = Self::default();
        let mut limits = Limits { goal: (!pc.after_call).then_some(pc.address), ..Limits::within(extent) };
        limits.past_calls = matches!(depth, Depth::ToPc | Depth::Whole);
        explore(code, start, &mut State::at_entry(code.target.arch), limits, &mut |event, state| {
            self.note(event, state, pc);
            let is_done = match depth {
                // A return address that is not the first call's lies beyond these paths.
                Depth::Prologue if pc.after_call && self.after_call.is_some() => true,
                Depth::FirstCall if self.after_call.is_some() && (pc.after_call || self.at_pc.is_none()) => true,
                Depth::Whole => false,
                _ => self.at_pc.is_some() && !self.needs_rest_of_function(),
            };
            if is_done { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        });
    }

    fn note(&mut self, event: Event, state: &State, pc: Pc) {
        match event {
            Event::Goal => self.at_pc = Some(*state),
            Event::FrameChanged => {
                if let Some(sp) = state.sp_offset().filter(|&sp| sp != self.last_sp && self.after_call.is_none()) {
                    let is_save = state.slots().any(|slot| slot.offset == sp);
                    self.may_push_to_first_call =
                        self.last_sp.wrapping_sub(sp) == i32::from(state.arch.word) && !is_save;
                    self.last_sp = sp;
                }
                self.has_alloca |= state.history.has_alloca;
                self.has_variable_sp |= state.sp_offset().is_none();
                self.builds_record |= self.at_pc.is_some() && state.record().is_some();
            }
            // A call that never returns may be the last instruction, so its state is taken at the call.
            Event::Call { target, return_address } => {
                let is_goal = pc == Pc::returning_to(return_address) && self.at_pc.is_none();
                if !is_goal && self.at_pc.is_none() {
                    self.callees.add(target);
                }
                if is_goal || self.after_call.is_none() {
                    let mut returned = *state;
                    returned.return_from_call();
                    self.after_call.get_or_insert_with(|| returned.snapshot());
                    if is_goal {
                        (self.at_pc, self.returns_from_first_call) = (Some(returned), !state.history.called);
                    }
                }
            }
            Event::Branch if self.after_call.is_none() && state.sp_offset() != Some(0) => {
                self.saves_by_path |= !state.arch.frame_pointers.iter().all(|&pointer| state.is_saved(pointer));
            }
            Event::Indirect { .. } => {
                // An `alloca` may lie behind a jump table. A register that equals sp is surely the frame pointer.
                let is_at_sp = |pointer| state.get(pointer) == state.get(state.arch.sp);
                self.has_alloca |= state.floating_pointer().is_some_and(is_at_sp);
                let is_frameless = state.sp_offset() == Some(0);
                let kept = if is_frameless { &mut self.at_frameless_jump } else { &mut self.at_jump_table };
                kept.get_or_insert_with(|| state.snapshot());
            }
            // An `alloca` may be on a path that was not taken.
            Event::Incomplete => (self.has_alloca, self.has_variable_sp) = (true, true),
            Event::Undecodable => self.undecodable = true,
            _ => {}
        }
    }

    /// Whether the layout at the pc depends on what comes later: whether the function uses `alloca`, or is about to
    /// finish its frame record.
    pub fn needs_rest_of_function(&self) -> bool {
        self.at_pc.as_ref().is_some_and(|state| match state.floating_pointer() {
            Some(_) => !self.has_alloca && state.record().is_none(),
            None => !self.builds_record && has_begun_record(state),
        })
    }

    /// Whether sp after the first call is also that of a block to which only an exception leads. Where callers push
    /// their arguments it need not be, and on i386 they nearly always do.
    pub fn has_steady_sp(&self, arch: &Arch) -> bool {
        arch.link.is_some() || (arch.word == 8 && !self.may_push_to_first_call)
    }

    /// The state at a pc to which no branch leads, if the block that holds it is entered with the frame of `body`.
    /// The block may have pushed arguments, or begun an epilogue.
    pub fn enter_block(code: &Code<'_>, body: &Snapshot, pc: Pc) -> Option<State> {
        let arch = code.target.arch;
        let mut state = State::of_snapshot(arch, body);
        if pc.after_call && arch.link.is_some() {
            state.return_from_call();
            return Some(state);
        }
        run_to(code, backward::block_start(code, pc)?, state, pc)
    }

    /// The layout in one of the function's states.
    pub fn layout(&self, state: &State) -> Option<Layout> {
        let (record, floating) = (state.record(), state.floating_pointer());
        // A mips sample in a system call has a stale frame pointer, so a fixed frame is taken from sp.
        // An `alloca` may also hide behind a jump table that the pass could not follow.
        let may_hide_alloca = self.at_jump_table.is_some() && state.has_usual_floating_pointer();
        let needed = floating.filter(|_| self.has_alloca || state.history.has_alloca || may_hide_alloca);
        let anchor = record.map(Anchor::Record).or(needed.map(Anchor::Pointer)).unwrap_or(Anchor::Sp);
        let mut layout = Layout::new(state.arch, locate::rule(state, anchor)?);
        layout.record = record;
        layout.pointer_intact |= self.builds_record && has_begun_record(state);
        if layout.origin == Origin::Code && (record.is_some() || needed.is_some() || state.has_usual_floating_pointer())
        {
            layout.origin = Origin::FrameRecord;
        }
        Some(layout)
    }

    /// The state and the layout that hold at every call of the function, if its prologue proves that.
    ///
    /// A frame record stays in place until the epilogue. Without one, sp stays where the prologue left it, unless
    /// callers push arguments or a frame pointer allows `alloca`. But a compiler may put off saving a register until
    /// a path needs it, so those that the caller needs must be saved already.
    pub fn body(&self, code: &Code<'_>) -> Option<(State, Layout)> {
        let arch = code.target.arch;
        let state = State::of_snapshot(arch, self.after_call.as_ref()?);
        let layout = self.layout(&state).filter(Layout::saves_return_address)?;
        let is_fixed = arch.link.is_some()
            && !state.has_pointer_into_stack()
            && state.sp_offset().is_some()
            && !self.saves_by_path
            && arch.frame_pointers.iter().all(|&pointer| state.is_saved(pointer));
        (layout.record.is_some() || is_fixed).then_some((state, layout))
    }
}

/// The state at `pc`, if the code between `start` and there leads to it.
pub(super) fn run_to(code: &Code<'_>, start: u64, mut state: State, pc: Pc) -> Option<State> {
    let (arch, mut found) = (code.target.arch, None);
    let block = arch.code_address(start)..arch.code_address(pc.address).saturating_add(1);
    let limits = Limits { goal: (!pc.after_call).then_some(pc.address), ..Limits::within(block) };
    explore(code, start, &mut state, limits, &mut |event, state| {
        match event {
            Event::Goal => found = Some(*state),
            Event::Call { return_address, .. } if pc == Pc::returning_to(return_address) => {
                found.insert(*state).return_from_call();
            }
            _ => return ControlFlow::Continue(()),
        }
        ControlFlow::Break(())
    });
    found
}

/// Whether the frame pointer is saved and not set yet.
fn has_begun_record(state: &State) -> bool {
    let Some(&pointer) = state.arch.frame_pointers.first() else { return false };
    !state.history.called && state.is_intact(pointer) && state.is_saved(pointer)
}

/// Whether a function still has its return address, in a slot or in a register.
pub(super) fn keeps_return_address(state: &State) -> bool {
    let link = state.arch.return_register();
    state.is_saved(link) || state.holder_of(|value| value == Value::Initial(link, 0)).is_some()
}
