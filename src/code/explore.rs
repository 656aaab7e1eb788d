//! The data-flow pass: follows every path from one address, and runs each instruction once.
//!
//! Once is enough, since compilers give a frame the same layout on every path to an instruction. The exception is the
//! path that runs on after a call that never returns, so paths are taken in order of the calls that they cross.

use core::ops::{ControlFlow, Range};

use super::machine::{Machine, Snapshot, Value};
use super::{Code, Delay, Flow, Insn, JumpTable};

/// The most instructions that one pass runs.
const BUDGET: u32 = 32 * 1024;
const VISITED_WORDS: usize = 512;
const QUEUE: usize = 512;
const SNAPSHOTS: usize = 24;
const GUESSES: usize = 16;
/// A loop that probes the stack page by page is no longer than this.
const PROBE_LOOP: u64 = 32;

pub(super) enum Event<'a> {
    /// The instruction at an address is about to run.
    Before(u64, &'a Machine),
    /// A call with its delay slot done: its target if it is direct, and its return address.
    Call(Option<u64>, u64, &'a Machine),
    /// The path ends in a return to a value.
    Return(Value, &'a Machine),
    /// The path leaves the function, by a jump to an address if that is known.
    TailCall(Option<u64>, &'a Machine),
    /// The path ends in a jump table or a tail call.
    Indirect(&'a Machine),
    Undecodable,
}

/// How far a pass goes.
#[derive(Clone)]
pub(super) struct Reach {
    /// A jump out of this range is a tail call.
    pub function: Range<u64>,
    pub into_tail_calls: bool,
    pub past_calls: bool,
    /// When nothing else is left, go on after indirect jumps.
    pub guess: bool,
}

/// A path not yet taken: its address, counted from the start, and the number of its snapshot.
#[derive(Clone, Copy, Default)]
struct Pending(i32, u8);

/// A full table drops paths, which can cost an answer but never makes one wrong.
struct Explorer<'a> {
    code: &'a Code<'a>,
    start: u64,
    reach: Reach,
    visited: [u64; VISITED_WORDS],
    snapshots: [Option<Snapshot>; SNAPSHOTS],
    /// A ring. Branches join at the front, and the paths after calls at the back.
    queue: [Pending; QUEUE],
    front: usize,
    queued: usize,
    guesses: [Option<Pending>; GUESSES],
    budget: u32,
}

/// Shows `visit` every event until it breaks with an answer.
pub(super) fn explore<T>(
    code: &Code<'_>,
    start: u64,
    mut machine: Machine,
    reach: Reach,
    visit: &mut dyn FnMut(Event<'_>) -> ControlFlow<T>,
) -> Option<T> {
    let mut explorer = Explorer {
        code,
        start,
        reach,
        visited: [0; VISITED_WORDS],
        snapshots: [None; SNAPSHOTS],
        queue: [Pending::default(); QUEUE],
        front: 0,
        queued: 0,
        guesses: [None; GUESSES],
        budget: BUDGET,
    };
    let mut address = start;
    loop {
        if let ControlFlow::Break(answer) = explorer.follow(address, &mut machine, visit) {
            return Some(answer);
        }
        let Pending(offset, snapshot) = explorer.next_path()?;
        address = start.wrapping_add_signed(offset.into());
        machine.resume(explorer.snapshots.get(usize::from(snapshot))?.as_ref()?);
    }
}

impl Explorer<'_> {
    /// The word and bit that stand for an address. Distant addresses may share one.
    fn mark(&self, address: u64) -> (usize, u64) {
        let index = address >> self.code.instruction_set(address).alignment.trailing_zeros();
        ((index / 64) as usize % VISITED_WORDS, 1 << (index % 64))
    }

    fn visit(&mut self, address: u64) {
        let (word, bit) = self.mark(address);
        self.visited[word] |= bit;
    }

    fn is_visited(&self, address: u64) -> bool {
        let (word, bit) = self.mark(address);
        self.visited[word] & bit != 0
    }

    fn is_inside(&self, address: u64) -> bool {
        self.reach.function.contains(&self.code.target.arch.code_address(address))
    }

    fn pending(&mut self, address: u64, machine: &Machine) -> Option<Pending> {
        if self.is_visited(address) {
            return None;
        }
        let snapshot = machine.snapshot();
        let number = self.snapshots.iter_mut().position(|known| *known.get_or_insert(snapshot) == snapshot)?;
        Some(Pending(i32::try_from(address.wrapping_sub(self.start) as i64).ok()?, number as u8))
    }

    fn enqueue(&mut self, address: u64, machine: &Machine, first: bool) {
        let Some(pending) = self.pending(address, machine).filter(|_| self.queued < QUEUE) else { return };
        if first {
            self.front = (self.front + QUEUE - 1) % QUEUE;
        }
        self.queue[(self.front + if first { 0 } else { self.queued }) % QUEUE] = pending;
        self.queued += 1;
    }

    fn next_path(&mut self) -> Option<Pending> {
        if self.queued == 0 {
            return self.guesses.iter_mut().find_map(Option::take);
        }
        let pending = self.queue[self.front % QUEUE];
        self.front = (self.front + 1) % QUEUE;
        self.queued -= 1;
        Some(pending)
    }

    fn branch<T>(
        &mut self,
        target: u64,
        machine: &Machine,
        visit: &mut dyn FnMut(Event<'_>) -> ControlFlow<T>,
    ) -> ControlFlow<T> {
        if self.reach.into_tail_calls || self.is_inside(target) {
            self.enqueue(target, machine, true);
            return ControlFlow::Continue(());
        }
        visit(Event::TailCall(Some(target), machine))
    }

    /// Runs one path to its end, or to code that another path has run.
    fn follow<T>(
        &mut self,
        mut address: u64,
        machine: &mut Machine,
        visit: &mut dyn FnMut(Event<'_>) -> ControlFlow<T>,
    ) -> ControlFlow<T> {
        let (arch, mut in_millicode, mut sp_moved_at) = (self.code.target.arch, false, None);
        let run = |machine: &mut Machine, insn: &Insn| insn.effects().iter().for_each(|&effect| machine.apply(effect));
        while self.budget > 0 && (in_millicode || !self.is_visited(address)) {
            self.budget -= 1;
            if !in_millicode {
                self.visit(address);
                visit(Event::Before(address, machine))?;
            }
            let Some(insn) = self.code.decode(address) else { return visit(Event::Undecodable) };
            let (next, sp) = (address.wrapping_add(insn.span()), machine.get(arch.sp));
            if insn.skip != 0 {
                self.enqueue(address.wrapping_add(insn.skip.into()), machine, true);
            }
            run(machine, &insn);
            let returns_to =
                if let Flow::Return(register) = insn.flow { machine.get(register) } else { Value::Unknown };
            if insn.delay != Delay::None {
                let Some(slot) = self.code.decode(address.wrapping_add(insn.length.into())) else {
                    return visit(Event::Undecodable);
                };
                if insn.delay == Delay::IfTaken {
                    self.enqueue(next, machine, true);
                }
                run(machine, &slot);
            }
            if machine.get(arch.sp) != sp {
                sp_moved_at = Some(address);
            }
            address = match (insn.flow, returns_to) {
                (Flow::Next | Flow::Syscall, _) => next,
                // No path runs on into it after a call that does not return.
                (Flow::Literal(literal), _) => {
                    [literal, literal.wrapping_add(2)].into_iter().for_each(|half| self.visit(half));
                    next
                }
                (Flow::Jump(target), _) if in_millicode || self.reach.into_tail_calls || self.is_inside(target) => {
                    target
                }
                (Flow::Jump(target), _) => return visit(Event::TailCall(Some(target), machine)),
                (Flow::Branch(target), _) => {
                    if sp_moved_at.is_some_and(|moved| {
                        target <= moved && address.wrapping_sub(target) <= PROBE_LOOP && self.is_visited(target)
                    }) {
                        leave_probe_loop(machine);
                    }
                    self.branch(target, machine, visit)?;
                    if insn.delay == Delay::IfTaken {
                        break;
                    }
                    next
                }
                (Flow::Call(target), _) => {
                    visit(Event::Call(target, next, machine))?;
                    // A call at a function's very end does not return.
                    if self.reach.past_calls && (self.is_inside(next) || !self.is_inside(address)) {
                        machine.return_from_call();
                        self.enqueue(next, machine, false);
                    }
                    break;
                }
                (Flow::Millicode { target, link }, _) => {
                    machine.set(link, Value::Resume(next.wrapping_sub(self.start) as i32));
                    in_millicode = true;
                    target
                }
                (Flow::Return(_), Value::Resume(offset)) => {
                    in_millicode = false;
                    self.start.wrapping_add_signed(offset.into())
                }
                (Flow::Return(_), value) => return visit(Event::Return(value, machine)),
                (Flow::TailCall, _) => return visit(Event::TailCall(None, machine)),
                (Flow::Indirect, _) => {
                    visit(Event::Indirect(machine))?;
                    self.guess(next, machine);
                    break;
                }
                (Flow::Table(table), _) => return self.table(table, machine, visit),
                (Flow::JumpArray { first, stride, entries }, _) => {
                    let mut targets =
                        (0..entries.into()).map(|index: u64| first.wrapping_add(index * u64::from(stride)));
                    return targets.try_for_each(|target| self.branch(target, machine, visit));
                }
                (Flow::Trap, _) => break,
            };
        }
        ControlFlow::Continue(())
    }

    fn guess(&mut self, next: u64, machine: &mut Machine) {
        if self.reach.guess && self.is_inside(next) {
            machine.history.guessed = true;
            let pending = self.pending(next, machine);
            if let Some(free) = self.guesses.iter_mut().find(|guess| guess.is_none()) {
                *free = pending;
            }
        }
    }

    fn table<T>(
        &mut self,
        table: JumpTable,
        machine: &Machine,
        visit: &mut dyn FnMut(Event<'_>) -> ControlFlow<T>,
    ) -> ControlFlow<T> {
        let (bytes, order) = (self.code.region.from(table.at), self.code.target.order());
        for entry in bytes.chunks_exact(table.entry_size.into()).take(table.entries.into()).take(self.budget as usize) {
            let raw = order.u32(entry, 0).or(order.u16(entry, 0).map(u32::from)).unwrap_or(entry[0].into());
            let entry =
                if table.signed { super::signed(raw, 8 * u32::from(table.entry_size)).into() } else { i64::from(raw) };
            self.budget -= 1;
            self.branch(table.base.wrapping_add_signed(entry << table.shift), machine, visit)?;
        }
        ControlFlow::Continue(())
    }
}

/// `-fstack-clash-protection` lowers sp in a loop, until it meets a limit that another register holds.
fn leave_probe_loop(machine: &mut Machine) {
    let sp = machine.arch.sp;
    let Value::Start(base, top) = machine.get(sp) else { return };
    let limit =
        machine.holder_of(|value| matches!(value, Value::Start(other, offset) if other == base && offset < top));
    machine.set(sp, limit.map_or(Value::Unknown, |register| machine.get(register)));
}
