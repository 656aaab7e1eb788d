//! The data-flow pass: follows every path from one address, and runs each block of instructions once.
//!
//! Once is enough, since compilers give a frame the same layout on every path to an instruction. The exception is the
//! path that runs on after a call that never returns, so paths are taken in order of the calls that they cross.

use core::ops::{ControlFlow, Range};

use super::backward::skip_padding;
use super::pushed;
use super::state::State;
use super::value::Value;
use super::worklist::{Priority, Worklist};
use crate::descriptor::{Code, Delay, Effect, Flow, Insn, JumpTable, signed};

/// The most instructions that one pass runs.
pub(super) const MOST_INSTRUCTIONS: u32 = 32 * 1024;
/// A loop that probes the stack page by page is no longer than this.
const LONGEST_PROBE_LOOP: u64 = 32;
const LITERAL_SIZE: u64 = 4;

/// What a path has come to. The visitor also gets the path's state.
#[derive(Clone, Copy)]
pub(super) enum Event {
    /// The instruction at [`Limits::goal`] is about to run.
    Goal,
    /// An instruction has changed sp, the link register, a frame pointer or a saved word.
    FrameChanged,
    /// A conditional branch, with its delay slot done.
    Branch,
    /// A call, with its delay slot done. It has a target if it is direct.
    Call {
        target: Option<u64>,
        return_address: u64,
    },
    /// The path ends in a return to a value.
    Return(Value),
    /// The path leaves the function, by a jump to an address if that is known.
    TailCall(Option<u64>),
    /// The path ends in a jump table or a tail call. A jump straight after an instruction that moved sp has no
    /// table entry to load, so it is a tail call.
    Indirect {
        follows_sp_move: bool,
    },
    /// The loop from `first` to `last` lowers sp in each round.
    ProbeLoop {
        first: u64,
        last: u64,
    },
    Undecodable,
    /// The pass is over, and its limits have cost it some paths.
    Incomplete,
}

/// How far a pass goes.
#[derive(Clone)]
pub(super) struct Limits {
    /// A jump out of this range is a tail call.
    pub function: Range<u64>,
    pub goal: Option<u64>,
    pub instructions: u32,
    pub into_tail_calls: bool,
    pub past_calls: bool,
    /// When nothing else is left, go on after indirect jumps.
    pub past_indirect_jumps: bool,
}

impl Limits {
    /// Everything in a function that its branches and calls lead to.
    pub fn within(function: Range<u64>) -> Self {
        let instructions = MOST_INSTRUCTIONS;
        Self {
            function,
            goal: None,
            instructions,
            into_tail_calls: false,
            past_calls: true,
            past_indirect_jumps: false,
        }
    }
}

/// It breaks to end the pass.
pub(super) type Visitor<'a> = &'a mut dyn FnMut(Event, &State) -> ControlFlow<()>;

struct Explorer<'a> {
    code: &'a Code<'a>,
    start: u64,
    limits: Limits,
    state: &'a mut State,
    visit: Visitor<'a>,
    worklist: &'a mut Worklist,
    /// Helpers that build their caller's frame are shared, so their code may run more than once.
    in_millicode: bool,
    sp_at_start_of_path: Option<i32>,
    last_literal: Option<u64>,
}

/// Shows `visit` every event on the paths from `start`, where `state` holds. It must not start another pass, for the
/// sake of the stack.
#[inline(never)]
pub(super) fn explore(code: &Code<'_>, start: u64, state: &mut State, limits: Limits, visit: Visitor<'_>) {
    let mut worklist = Worklist::new(start, code.instruction_set(start).alignment);
    worklist.visit(start);
    let mut explorer = Explorer {
        code,
        start,
        limits,
        state,
        visit,
        worklist: &mut worklist,
        in_millicode: false,
        sp_at_start_of_path: None,
        last_literal: None,
    };
    let mut next = Some(start);
    while let Some(address) = next
        && explorer.follow(address).is_continue()
    {
        explorer.in_millicode = false;
        next = explorer.worklist.pop(explorer.state);
    }
    if explorer.limits.instructions == 0 || (next.is_none() && explorer.worklist.has_dropped) {
        _ = explorer.report(Event::Incomplete);
    }
}

impl Explorer<'_> {
    fn report(&mut self, event: Event) -> ControlFlow<()> {
        (self.visit)(event, self.state)
    }

    /// Reports the event with which a path ends.
    fn end_with(&mut self, event: Event) -> ControlFlow<(), Option<u64>> {
        self.report(event).map_continue(|()| None)
    }

    fn is_inside(&self, address: u64) -> bool {
        self.limits.function.contains(&self.code.target.arch.code_address(address))
    }

    /// Runs one path to its end, or to code that another path has run.
    fn follow(&mut self, mut address: u64) -> ControlFlow<()> {
        let has_literals = self.code.instruction_set(address).literal_reach != 0;
        let mut sp_moved_until = None;
        self.sp_at_start_of_path = self.state.sp_offset();
        loop {
            let Some(instructions) = self.limits.instructions.checked_sub(1) else { return ControlFlow::Break(()) };
            self.limits.instructions = instructions;
            if Some(address) == self.limits.goal && !self.in_millicode {
                self.limits.goal = None;
                self.report(Event::Goal)?;
            }
            let decoded = self.code.decode(address);
            let Some(insn) = &decoded else { return self.report(Event::Undecodable) };
            if insn.skip != 0 {
                self.worklist.push(address.wrapping_add(insn.skip.into()), self.state, Priority::Branch);
            }
            let (next, sp) = (address.wrapping_add(insn.span()), self.state.get(self.state.arch.sp));
            let Some(destination) = self.execute(address, insn)? else { return ControlFlow::Continue(()) };
            if self.state.has_changed {
                self.state.has_changed = false;
                self.worklist.note_change();
                sp_moved_until = if self.state.get(self.state.arch.sp) == sp { sp_moved_until } else { Some(next) };
                self.report(Event::FrameChanged)?;
            }
            if let Flow::Next | Flow::Syscall = insn.flow {
                // Constants among the instructions are marked as visited.
                if has_literals && self.worklist.is_visited(next) {
                    return ControlFlow::Continue(());
                }
                address = next;
                continue;
            }
            if let Flow::Branch(first) = insn.flow
                && address.wrapping_sub(first) <= LONGEST_PROBE_LOOP
                && (first < self.start && self.start <= address || sp_moved_until.is_some_and(|moved| first < moved))
                && self.only_lowers_sp(first, address)
            {
                self.report(Event::ProbeLoop { first, last: address })?;
                self.worklist.visit(first);
                self.state.leave_probe_loop();
            }
            let Some(target) = self.transfer(address, insn, destination, sp_moved_until == Some(address))? else {
                return ControlFlow::Continue(());
            };
            if !self.in_millicode && !self.worklist.visit(target) {
                return ControlFlow::Continue(());
            }
            address = target;
        }
    }

    /// Runs an instruction and its delay slot. Gives the value that a jump through a register leads to, or `None` if
    /// the path ends.
    #[inline]
    fn execute(&mut self, address: u64, insn: &Insn) -> ControlFlow<(), Option<Value>> {
        if self.state.execute(insn).is_err() {
            return ControlFlow::Continue(None);
        }
        let destination = match (insn.flow, insn.jump_register) {
            (Flow::Return(register), _) | (_, Some(register)) => self.state.get(register),
            _ => Value::Unknown,
        };
        if insn.delay == Delay::None {
            return ControlFlow::Continue(Some(destination));
        }
        let Some(slot) = self.code.decode(address.wrapping_add(insn.length.into())) else {
            return self.report(Event::Undecodable).map_continue(|()| None);
        };
        if insn.delay == Delay::IfTaken {
            self.worklist.push(address.wrapping_add(insn.span()), self.state, Priority::Branch);
        }
        ControlFlow::Continue(self.state.execute(&slot).ok().map(|()| destination))
    }

    /// Follows an instruction that does not simply fall through, and gives the address at which this path goes on.
    fn transfer(
        &mut self,
        address: u64,
        insn: &Insn,
        destination: Value,
        follows_sp_move: bool,
    ) -> ControlFlow<(), Option<u64>> {
        let (arch, next) = (self.state.arch, address.wrapping_add(insn.span()));
        let is_own_return_address = self.state.from_entry && destination == Value::Initial(arch.return_register(), 0);
        ControlFlow::Continue(match insn.flow {
            Flow::Next | Flow::Syscall => Some(next),
            Flow::Literal(literal) => {
                self.mark_data(literal, LITERAL_SIZE);
                self.last_literal = Some(literal);
                Some(next)
            }
            Flow::Jump(target) if self.limits.into_tail_calls => {
                self.worklist.note_jump(target);
                Some(target)
            }
            Flow::Jump(target) if self.in_millicode || self.may_go_to(target) => Some(target),
            Flow::Jump(target) => return self.end_with(Event::TailCall(Some(target))),
            Flow::Branch(target) => {
                self.report(Event::Branch)?;
                self.branch(target)?;
                (insn.delay != Delay::IfTaken).then_some(next)
            }
            Flow::Call(target) => {
                self.report(Event::Call { target, return_address: next })?;
                if self.limits.past_calls {
                    self.go_on_after_call(address, next);
                }
                None
            }
            Flow::Millicode { target, link } => {
                self.state.set(link, Value::MillicodeReturn(next.wrapping_sub(self.start) as i32));
                self.in_millicode = true;
                Some(target)
            }
            Flow::Return(_) => match destination {
                Value::MillicodeReturn(distance) => {
                    self.in_millicode = false;
                    Some(self.start.wrapping_add_signed(distance.into()))
                }
                _ => return self.end_with(Event::Return(destination)),
            },
            Flow::TailCall => return self.end_with(Event::TailCall(None)),
            Flow::Indirect if is_own_return_address => return self.end_with(Event::Return(destination)),
            Flow::Indirect => {
                self.report(Event::Indirect { follows_sp_move })?;
                if self.limits.past_indirect_jumps && self.is_inside(next) {
                    (self.state.history.guessed, self.state.has_changed) = (true, true);
                    // A stub's one constant follows its jump.
                    let skipped = if self.last_literal == Some(arch.code_address(next)) { LITERAL_SIZE } else { 0 };
                    self.worklist.push(next.wrapping_add(skipped), self.state, Priority::Last);
                }
                None
            }
            Flow::Table(table) => {
                self.jump_by_table(table)?;
                None
            }
            Flow::JumpArray { first, stride, entries } => {
                let entries = 0..self.spend(entries.into());
                entries.into_iter().try_for_each(|index| self.branch(first.wrapping_add(index * u64::from(stride))))?;
                None
            }
            Flow::Trap => None,
        })
    }

    fn go_on_after_call(&mut self, call: u64, next: u64) {
        match (self.is_inside(call), self.is_inside(next)) {
            // A call at a function's very end does not return.
            (true, false) => return,
            // Nor do most calls in its cold part, which lies below it, and after which comes another function's.
            (false, _) if call < self.limits.function.start => {
                (self.state.history.guessed, self.state.has_changed) = (true, true);
            }
            (true, true) if self.limits.function.end == u64::MAX && self.changes_mode(next) => return,
            _ => {}
        }
        let has_pushed = self.state.sp_offset() < self.sp_at_start_of_path;
        let is_doubtful = self.state.arch.link.is_none() && pushed::may_never_return(self.code, next, has_pushed);
        if is_doubtful {
            (self.state.history.doubts_call, self.state.has_changed) = (true, true);
        }
        self.state.return_from_call();
        self.worklist.push(next, self.state, if is_doubtful { Priority::Last } else { Priority::AfterCall });
    }

    /// Whether the code after a call looks like the other instruction set's. Then it is the next function.
    fn changes_mode(&self, return_address: u64) -> bool {
        let arch = self.state.arch;
        let guess = || (arch.guess_mode)(self.code, skip_padding(self.code, return_address));
        arch.mode_mask != 0 && (guess() ^ return_address) & arch.mode_mask != 0
    }

    fn may_go_to(&self, target: u64) -> bool {
        self.limits.into_tail_calls || self.is_inside(target)
    }

    fn branch(&mut self, target: u64) -> ControlFlow<()> {
        if !self.may_go_to(target) {
            return self.report(Event::TailCall(Some(target)));
        }
        self.worklist.push(target, self.state, Priority::Branch);
        ControlFlow::Continue(())
    }

    /// Counts the entries of a table as instructions, and returns how many the limit allows.
    fn spend(&mut self, entries: u32) -> u64 {
        let allowed = entries.min(self.limits.instructions);
        self.limits.instructions -= allowed;
        allowed.into()
    }

    /// Keeps a path from running on into data, as after a call that never returns.
    fn mark_data(&mut self, address: u64, size: u64) {
        for offset in (0..size).step_by(2) {
            self.worklist.visit(address.wrapping_add(offset));
        }
    }

    fn jump_by_table(&mut self, table: JumpTable) -> ControlFlow<()> {
        let (bytes, order) = (self.code.region.from(table.at), self.code.target.order());
        let (size, count) = (usize::from(table.entry_size), self.spend(table.entries.into()));
        self.mark_data(table.at, 1);
        (0..count as usize).try_for_each(|index| {
            let entry = match size {
                1 => bytes.get(index).map(|&byte| byte.into()),
                2 => order.u16(bytes, index * size).map(u32::from),
                _ => order.u32(bytes, index * size),
            };
            let Some(entry) = entry else { return ControlFlow::Continue(()) };
            let entry: i64 = if table.signed { signed(entry, 8 * size as u32).into() } else { entry.into() };
            self.branch(table.base.wrapping_add_signed(entry << table.shift))
        })
    }

    /// Whether the code from `first` runs straight to `last`, and on the way lowers sp and never raises it.
    #[cold]
    fn only_lowers_sp(&self, first: u64, last: u64) -> bool {
        let (sp, mut address, mut lowers) = (self.state.arch.sp, first, false);
        while address < last {
            let Some(insn) = self.code.decode(address).filter(|insn| insn.flow == Flow::Next) else { return false };
            for effect in insn.effects() {
                match *effect {
                    Effect::Add { to, amount: 0.., .. } if to == sp => return false,
                    Effect::Add { to, .. } | Effect::Combine { to, .. } => lowers |= to == sp,
                    _ => {}
                }
            }
            address = address.saturating_add(insn.span());
        }
        lowers && address == last
    }
}
