//! Spares a walk the outer frames that it shares with the last walk of the same stack.
//!
//! A step from a frame to its caller depends only on the frame's row, on the register that the row counts from, and on
//! one or two stack words. So once a walk meets a frame of the last one, with the same value in that register, and the
//! words beyond it are unchanged, it would go on just as that one did.

use crate::location::StackFrame;
use crate::walk::{Next, Pc, Role, Row, Rule, Source};
use crate::{Region, Stop, Target};

/// Stacks that lie closer than this may be taken for one, which only costs time.
const STACK_SPACING: u64 = 128 << 10;
const STACKS: usize = 16;

/// A stack word: its address, and what it held.
type Word = (u64, u64);

#[derive(Clone, Copy)]
struct Step {
    frame: StackFrame,
    /// The value of the register that its row counts from, or 0 if it has no such row.
    anchor: u64,
    /// The words that gave its address and its anchor. `None` if it was found in any other way.
    found_by: Option<[Word; 2]>,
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

/// A walk that may join the last one.
pub(super) struct Reuse<'a> {
    last: &'a mut LastWalk,
    target: Target,
    stack: Region<'a>,
    /// So many of the last walk's steps could still be joined.
    joinable: usize,
    has_joined: bool,
    is_at_root: bool,
    /// The rule of the frame before, and its anchor.
    callee: Option<(Rule, u64)>,
    max_depth: usize,
}

impl LastWalks {
    /// `ends_with_copy` says that nothing goes on from where the stack's bytes end.
    pub fn begin<'a>(
        &'a mut self,
        (target, version): (Target, u64),
        stack: Region<'a>,
        ends_with_copy: bool,
        max_depth: usize,
    ) -> Reuse<'a> {
        let last = &mut self.0[Pc::interrupted((stack.address / STACK_SPACING) ^ version).hash_below(STACKS)];
        let ends_alike = last.copy_end.is_none_or(|end| end == end_of(stack)) && (last.is_complete || ends_with_copy);
        if std::mem::replace(&mut last.version, version) != version || !ends_alike {
            last.steps.clear();
        }
        last.fresh.clear();
        let holds = |&(address, value): &Word| target.read_word(stack, address) == Some(value);
        let is_unchanged = |step: &&Step| {
            step.found_by.as_ref().is_some_and(|[first, second]| holds(first) && (second.0 == first.0 || holds(second)))
        };
        let joinable = last.steps.len().min(last.steps.iter().take_while(is_unchanged).count() + 1);
        Reuse { last, target, stack, joinable, has_joined: false, is_at_root: false, callee: None, max_depth }
    }
}

fn end_of(stack: Region<'_>) -> u64 {
    stack.address.wrapping_add(stack.bytes.len() as u64)
}

/// The one register from which a rule finds the caller's return address and sp.
fn base_of(rule: &Rule) -> Option<u8> {
    match (rule.return_address(), rule.cfa()) {
        (Source::Memory(base, _), Source::Unknown) => Some(base),
        (Source::Memory(base, _), Source::Register(cfa_base, _)) if base == cfa_base => Some(base),
        _ => None,
    }
}

impl Reuse<'_> {
    /// The words that led from the frame before to one whose row counts from `base`, or has no rule.
    fn words_to(&self, base: Option<u8>) -> Option<[Word; 2]> {
        let (arch, (rule, anchor)) = (self.target.arch, self.callee.as_ref()?);
        let word = |source| {
            let Source::Memory(from, offset) = source else { return None };
            let address = anchor.wrapping_add_signed(offset.into());
            Some((address, self.target.read_word(self.stack, address).filter(|_| Some(from) == base_of(rule))?))
        };
        let return_address = word(rule.return_address())?;
        let Some(pointer) = base.filter(|&base| base != arch.sp) else { return Some([return_address; 2]) };
        let index = arch.frame_pointers.iter().position(|&it| it == pointer)?;
        Some([return_address, word(rule.frame_pointers()[index])?])
    }

    /// Takes in the walk's next frame. True if the last walk has the rest.
    pub fn joins_at(&mut self, frame: StackFrame, row: &Row, register: impl FnOnce(u8) -> Option<u64>) -> bool {
        let rule = if let Next::Rule(rule, _) = &row.next { Some(rule) } else { None };
        let base = rule.and_then(base_of);
        let anchor = base.and_then(register).unwrap_or(0);
        self.is_at_root = matches!(row.next, Next::Stop(Stop::Root));
        let is_plain = matches!(row.role, Role::Ordinary | Role::StartRoutine) && (anchor != 0 || self.is_at_root);
        let rises = self.callee.is_none_or(|(_, below)| below <= anchor);
        let found_by = if is_plain { self.words_to(base) } else { None };
        self.last.fresh.push(Step { frame, anchor, found_by });
        self.callee = rule.filter(|_| is_plain).map(|&rule| (rule, anchor));
        // Such a frame changes how the walker takes those after it.
        if row.role != Role::Ordinary {
            self.joinable = 0;
        }
        let steps = &self.last.steps[..self.joinable];
        self.joinable -= steps.iter().rev().take_while(|step| step.anchor < anchor).count();
        let is_same = |step: &Step| (step.anchor, step.frame.location) == (anchor, frame.location);
        self.has_joined = is_plain
            && rises
            && steps[..self.joinable].last().is_some_and(is_same)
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
            (*copy_end, *is_complete) = ((!self.is_at_root).then(|| end_of(self.stack)), stop == Stop::Root);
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
    use crate::{ByteOrder, Origin};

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
        let (mut reuse, mut frames) = (walks.begin((target, version), stack, true, 99), Vec::new());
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
