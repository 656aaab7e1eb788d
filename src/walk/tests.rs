//! A rule's slots must say just what its sources say.

use super::{Pc, Row, Rows, Rule, Source, Stop, Top, UnwindState};
use crate::abi::{ByteOrder, Region, Registers};
use crate::descriptor::Target;

const STACK: u64 = 0x7000;
const STACK_WORDS: i32 = 24;

struct NoRows;

impl Rows for NoRows {
    type Key = ();

    fn find(&mut self, _: Pc) {}

    fn row(&self, (): ()) -> &Row {
        const { &Row::refused(Stop::NotCode) }
    }

    fn helper_depth(&mut self, _: u64, _: u64) -> Option<u32> {
        None
    }
}

/// Mostly aligned and near the stack.
fn offset(random: &mut fastrand::Rng, target: Target) -> i32 {
    random.i32(-4..STACK_WORDS / 2) * i32::from(target.arch.word) + i32::from(random.u8(..32) == 0)
}

fn random_rule(random: &mut fastrand::Rng, target: Target) -> Rule {
    let arch = target.arch;
    let base = random.choice([arch.sp, arch.frame_pointers[0]]).unwrap();
    let cfa = if random.u8(..8) == 0 { Source::Unknown } else { Source::Register(base, offset(random, target)) };
    let mut source = |register| match random.u8(..16) {
        0 => Source::Unknown,
        1 => Source::Memory(arch.sp, offset(random, target)),
        2 => Source::Memory(Rule::CFA, -offset(random, target)),
        3..8 => Source::Register(register, 0),
        _ => Source::Memory(base, offset(random, target)),
    };
    Rule::new(arch, cfa, source(arch.return_register()), source)
}

#[test]
fn a_step_by_slots_and_one_by_sources_reach_the_same_frame() {
    let (mut random, mut steps) = (fastrand::Rng::with_seed(1), 0);
    for target in Target::all().flat_map(|target| [target; 5000]) {
        let arch = target.arch;
        let mut pointer = || STACK.wrapping_add_signed(offset(&mut random, target).into());
        let mut registers = Registers::new();
        for &number in arch.frame_pointers.iter().chain(&[arch.sp, arch.return_register()]) {
            registers.set(number.into(), pointer());
        }
        let word = |value: u64| match target.order() {
            ByteOrder::Little => value.to_le_bytes()[..target.word_size()].to_vec(),
            ByteOrder::Big => value.to_be_bytes()[size_of::<u64>() - target.word_size()..].to_vec(),
        };
        let bytes: Vec<u8> = (0..STACK_WORDS).flat_map(|_| word(pointer())).collect();
        let rule = random_rule(&mut random, target);

        let step = |top| {
            let mut state = UnwindState::new(target, &registers, Region::new(STACK, &bytes), &|_| None);
            let found = state.unwind_next(&rule, top, Pc::returning_to(1), &NoRows);
            (found, (0..Rule::CFA).map(|number| state.register(number)).collect::<Vec<_>>())
        };
        let (by_slots, by_sources) = (step(rule.top()), step(Top::new(arch, Source::Unknown, Source::Unknown)));
        assert_eq!(by_slots, by_sources, "{target:?} {rule:?}");
        steps += usize::from(by_slots.0.is_ok() && rule.top().return_slot() < 0);
    }
    assert!(steps > 5000, "only {steps} steps went by a slot");
}
