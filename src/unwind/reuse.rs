//! Spares a walk the outer frames that it shares with the last walk of the same stack.
//!
//! A step from a frame to its caller depends only on the frame's row, on the register that the row counts from, and on
//! one or two stack words. So once a walk meets a frame of the last one, with the same value in that register, and the
//! words beyond it are unchanged, it would go on just as that one did.

use crate::descriptor::Arch;
use crate::location::StackFrame;
use crate::walk::{Next, Pc, Role, Row, Source};
use crate::{Region, Stop};

/// The micro build has no room for this.
pub(super) const IS_BUILT: bool = !crate::config::IS_MICRO;
/// Stacks that lie closer than this may be taken for one, which only costs time.
const STACK_SPACING: u64 = 128 << 10;
const STACKS: usize = 16;
const WORD: usize = size_of::<usize>();

/// A stack word: its address, and what it held.
type Word = (u64, usize);
/// No stack holds it.
const NO_WORD: Word = (0, 0);

#[derive(Clone, Copy)]
struct Step {
    frame: StackFrame,
    /// The value of the register that its row counts from, or 0 if it has no such row.
    anchor: u64,
    /// The words that gave its address and its anchor, or `NO_WORD` if it was found in any other way.
    found_by: [Word; 2],
}

/// The last walk of one stack.
#[derive(Default)]
pub(super) struct LastWalk {
    /// The outermost first.
    steps: Vec<Step>,
    /// That of its address space.
    version: u64,
    /// Where its copy of the stack ended, unless it came to the outermost frame.
    copy_end: Option<u64>,
    /// Whether it counted as complete. If not, it stopped at the end of the copy.
    is_complete: bool,
    /// The steps of the walk that is going on, the innermost first.
    fresh: Vec<Step>,
}

#[derive(Default)]
pub(super) struct LastWalks([LastWalk; STACKS]);

/// The copy of a stack, as this machine's words.
#[derive(Clone, Copy)]
struct Words<'a> {
    start: u64,
    words: &'a [usize],
}

impl Words<'_> {
    fn at(&self, address: u64) -> Option<usize> {
        self.words.get(usize::try_from(address.wrapping_sub(self.start) / WORD as u64).ok()?).copied()
    }

    fn end(&self) -> u64 {
        self.start.wrapping_add(size_of_val(self.words) as u64)
    }
}

/// A walk that may join the last one.
pub(super) struct Reuse<'a> {
    last: &'a mut LastWalk,
    arch: &'a Arch,
    stack: Words<'a>,
    /// So many of the last walk's steps could still be joined.
    joinable: usize,
    has_joined: bool,
    is_at_root: bool,
    /// Of the frame before: its anchor, and the slots of its return address and of the first frame pointer, or 0.
    callee: [u64; 3],
    max_depth: usize,
}

impl LastWalks {
    /// `ends_with_copy` says that nothing goes on from where the stack's bytes end.
    pub fn begin<'a>(
        &'a mut self,
        (arch, version): (&'a Arch, u64),
        stack: Region<'a>,
        ends_with_copy: bool,
        max_depth: usize,
    ) -> Option<Reuse<'a>> {
        // A word of ours holds one of a smaller target's, and its neighbour too.
        let words = bytemuck::try_cast_slice(stack.bytes).ok().filter(|_| usize::from(arch.word) <= WORD)?;
        let stack = Words { start: stack.address, words };
        let last = &mut self.0[Pc::interrupted((stack.start / STACK_SPACING) ^ version).hash_below(STACKS)];
        let ends_alike = last.copy_end.is_none_or(|end| end == stack.end()) && (last.is_complete || ends_with_copy);
        if std::mem::replace(&mut last.version, version) != version || !ends_alike {
            last.steps.clear();
        }
        last.fresh.clear();
        let holds = |(address, value): Word| stack.at(address) == Some(value);
        let is_unchanged = |&[first, second]: &[Word; 2]| holds(first) && (second.0 == first.0 || holds(second));
        let changed = last.steps.iter().position(|step| !is_unchanged(&step.found_by));
        let joinable = changed.map_or(last.steps.len(), |index| index + 1);
        Some(Reuse { last, arch, stack, joinable, has_joined: false, is_at_root: false, callee: [0; 3], max_depth })
    }
}

impl Reuse<'_> {
    /// Takes in the walk's next frame. True if the last walk has the rest.
    pub fn joins_at(&mut self, frame: StackFrame, row: &Row, register: impl FnOnce(u8) -> Option<u64>) -> bool {
        let [below, return_slot, pointer_slot] = std::mem::take(&mut self.callee);
        // The slot that gave this frame's anchor. The callee's row alone gives sp.
        let mut anchor_slot = 0;
        self.is_at_root = matches!(row.next, Next::Stop(Stop::Root));
        if self.is_at_root {
            anchor_slot = return_slot;
        } else if let Next::Rule(rule, _) = &row.next
            && let Source::Memory(base, offset) = rule.return_address()
            && (matches!(rule.cfa(), Source::Register(of_cfa, _) if of_cfa == base) || rule.cfa() == Source::Unknown)
            && matches!(row.role, Role::Ordinary | Role::StartRoutine)
            && let Some(anchor) = register(base)
        {
            let saved_pointer = match rule.first_frame_pointer() {
                Source::Memory(from, offset) if from == base => anchor.wrapping_add_signed(offset.into()),
                _ => 0,
            };
            self.callee = [anchor, anchor.wrapping_add_signed(offset.into()), saved_pointer];
            if base == self.arch.sp {
                anchor_slot = return_slot;
            } else if self.arch.frame_pointers.first() == Some(&base) {
                anchor_slot = pointer_slot;
            }
        }
        let (anchor, word) = (self.callee[0], |slot| self.stack.at(slot).map_or(NO_WORD, |value| (slot, value)));
        let first = word(return_slot);
        let found_by = [first, if anchor_slot == return_slot { first } else { word(anchor_slot) }];
        self.last.fresh.push(Step { frame, anchor, found_by });

        // Such a frame changes how the walker takes those after it.
        if row.role != Role::Ordinary {
            self.joinable = 0;
        }
        let steps = &self.last.steps[..self.joinable];
        self.joinable = steps.iter().rposition(|step| step.anchor >= anchor).map_or(0, |index| index + 1);
        let is_same = |step: &Step| step.anchor == anchor && step.frame.location == frame.location;
        self.has_joined = steps[..self.joinable].last().is_some_and(is_same)
            && anchor > below
            && self.last.fresh.len() + self.joinable < self.max_depth;
        self.has_joined
    }

    /// Appends the frames that the walk was spared, and gives the reason why they end.
    pub fn finish(self, mut stop: Stop, frames: &mut Vec<StackFrame>) -> Stop {
        let LastWalk { steps, copy_end, is_complete, fresh, .. } = self.last;
        if self.has_joined {
            steps.truncate(self.joinable - 1);
            frames.extend(steps.iter().rev().map(|step| step.frame));
            stop = if *is_complete { Stop::Root } else { Stop::StackEnded };
        } else {
            steps.clear();
            (*copy_end, *is_complete) = ((!self.is_at_root).then(|| self.stack.end()), stop == Stop::Root);
        }
        if matches!(stop, Stop::Root | Stop::StackEnded) {
            steps.extend(fresh.iter().rev());
        }
        stop
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::location::LocationId;
    use crate::walk::Rule;
    use crate::{ByteOrder, Origin, Target};

    const SP: u8 = 2;
    const FP: u8 = 8;
    const BOTTOM: u64 = 0x1000;
    const ROOT: u64 = 1;

    /// Walks frames of two words, a frame pointer and a return address, by `base`. A frame's address is its location.
    /// Gives the addresses, and how many of them were walked.
    fn walk(walks: &mut LastWalks, version: u64, base: u8, pc: u64, words: &[u64]) -> (Vec<u64>, usize) {
        let target = Target::from_uname("riscv64", ByteOrder::NATIVE).expect("a little-endian host");
        let stack = Region::new(BOTTOM - 8 * words.len() as u64, bytemuck::cast_slice(words));
        let rule =
            Rule::new(target.arch, Source::Register(base, 16), Source::Memory(base, 8), |_| Source::Memory(base, 0));
        let (mut reuse, mut frames) = (walks.begin((target.arch, version), stack, true, 99).unwrap(), Vec::new());
        let (mut address, mut anchor) = (pc, stack.address);
        let stop = loop {
            let frame = StackFrame { address, location: LocationId(address as u32), origin: Origin::Code };
            let row = Row::new(if address == ROOT { Next::Stop(Stop::Root) } else { Next::Rule(rule, Origin::Code) });
            frames.push(frame);
            if reuse.joins_at(frame, &row, |_| Some(anchor)) {
                break Stop::Cancelled;
            }
            let Some(caller) = target.read_word(stack, anchor + 8) else {
                break if address == ROOT { Stop::Root } else { Stop::StackEnded };
            };
            (address, anchor) =
                (caller, if base == SP { anchor + 16 } else { target.read_word(stack, anchor).unwrap() });
        };
        let walked = frames.len();
        let stop = reuse.finish(stop, &mut frames);
        assert_eq!(stop == Stop::Root, frames.last().unwrap().address == ROOT);
        (frames.iter().map(|frame| frame.address).collect(), walked)
    }

    #[test]
    fn a_walk_joins_the_last_one_only_beyond_every_changed_return_address() {
        let walks = &mut LastWalks::default();
        assert_eq!(walk(walks, 1, SP, 9, &[0, 4, 0, 3, 0, 2, 0, ROOT]), (vec![9, 4, 3, 2, ROOT], 5));
        assert_eq!(walk(walks, 1, SP, 8, &[7, 4, 7, 3, 7, 2, 7, ROOT]), (vec![8, 4, 3, 2, ROOT], 2));
        assert_eq!(walk(walks, 1, SP, 8, &[0, 4, 0, 5, 0, 2, 0, ROOT]), (vec![8, 4, 5, 2, ROOT], 4));
        // The same call site, one frame deeper.
        assert_eq!(walk(walks, 1, SP, 8, &[0, 4, 0, 4, 0, 5, 0, 2, 0, ROOT]), (vec![8, 4, 4, 5, 2, ROOT], 3));
        assert_eq!(walk(walks, 2, SP, 8, &[0, 4, 0, 4, 0, 5, 0, 2, 0, ROOT]).1, 6);
    }

    #[test]
    fn a_changed_frame_pointer_counts_where_rows_depend_on_it() {
        let (walks, at) = (&mut LastWalks::default(), |frame: u64| BOTTOM - 16 * frame);
        let mut words = [at(3), 4, at(2), 3, at(1), 2, at(0), ROOT];
        assert_eq!(walk(walks, 1, FP, 9, &words), (vec![9, 4, 3, 2, ROOT], 5));
        assert_eq!(walk(walks, 1, FP, 8, &words), (vec![8, 4, 3, 2, ROOT], 2));
        words[2] = at(1);
        assert_eq!(walk(walks, 1, FP, 8, &words).0, [8, 4, 3, ROOT]);
    }
}
