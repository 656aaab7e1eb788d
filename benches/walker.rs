//! Nanoseconds a frame for the bare `Walker` and for framehop, on the same real stacks of this process.
//! Run it with `make bench-walker`, on x86-64 or arm64.

use std::hint::black_box;
use std::ops::{ControlFlow, Range};
use std::time::Instant;

use fpwalk::{Function, Program, Region, Registers, Walker, live};
use framehop::{CacheNative, ExplicitModuleSectionInfo, MayAllocateDuringUnwind, Module, Unwinder, UnwinderNative};
use object::{Object, ObjectSection, ObjectSymbol};

/// Few enough to stay in the processor's cache, so that the walkers are timed and not the memory.
const STACKS: u64 = 50;
const DEPTH: usize = 32;
const ROUNDS: usize = 5000;

struct Sample {
    registers: Registers,
    sp: u64,
    stack: Vec<u8>,
}

struct Descent {
    seed: u64,
    stack_end: usize,
    samples: Vec<Sample>,
}

macro_rules! functions {
    ($($n:literal)*) => { [$(descend::<$n>),*] };
}
const FUNCTIONS: [fn(&mut Descent, usize); 32] =
    functions!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30 31);

/// Each `LOCALS` makes a function with another frame size, which calls a random one of them.
#[inline(never)]
fn descend<const LOCALS: usize>(descent: &mut Descent, depth: usize) {
    let locals = black_box([depth; LOCALS]);
    descent.seed = descent.seed.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
    if depth == 0 {
        take_sample(descent)
    } else {
        FUNCTIONS[(descent.seed >> 59) as usize](descent, depth - 1)
    }
    black_box(&locals);
}

#[inline(never)]
fn take_sample(descent: &mut Descent) {
    let registers = live::registers();
    let sp = registers.get(live::target().unwrap().sp_register()).unwrap();
    // SAFETY: these bytes are the frames of this thread.
    let stack = unsafe { std::slice::from_raw_parts(sp as *const u8, descent.stack_end - sp as usize) }.to_vec();
    descent.samples.push(Sample { registers, sp, stack });
}

struct Executable<'a> {
    text: Region<'a>,
    functions: Vec<Range<u64>>,
}

impl Program for Executable<'_> {
    fn code(&self, address: u64) -> Option<Region<'_>> {
        self.text.code(address)
    }

    fn function(&self, address: u64) -> Option<Function> {
        let function = self.functions[..self.functions.partition_point(|function| function.start <= address)].last()?;
        function.contains(&address).then(|| Function::new(function.start, function.end - function.start))
    }
}

fn framehop_registers(registers: &Registers) -> (u64, framehop::UnwindRegsNative) {
    let get = |number| registers.get(number).unwrap();
    cfg_select! {
        target_arch = "aarch64" => (get(32), framehop::UnwindRegsNative::new(get(30), get(31), get(29))),
        _ => (get(8), framehop::UnwindRegsNative::new(get(8), get(7), get(6))),
    }
}

/// Returns the nanoseconds a frame of one round, and leaves all the addresses in `found`.
fn time(samples: &[Sample], found: &mut Vec<u64>, walk: &mut impl FnMut(&Sample, &mut Vec<u64>)) -> f64 {
    found.clear();
    let start = Instant::now();
    samples.iter().for_each(|sample| walk(black_box(sample), found));
    start.elapsed().as_nanos() as f64 / found.len() as f64
}

fn main() {
    let file = std::fs::read(std::env::current_exe().unwrap()).unwrap();
    let elf = object::File::parse(&*file).unwrap();
    let symbol = elf.symbols().find(|symbol| symbol.name().is_ok_and(|name| name.contains("take_sample"))).unwrap();
    let bias = take_sample as *const () as u64 - symbol.address();
    let section = |name| elf.section_by_name(name).unwrap();
    let range = |name| section(name).address()..section(name).address() + section(name).size();
    let bytes = |name| section(name).data().unwrap();

    let mut descent = Descent { seed: 1, stack_end: 0, samples: Vec::new() };
    descent.stack_end = (&raw const descent).addr();
    (0..STACKS).for_each(|_| descend::<0>(&mut descent, DEPTH));

    let mut functions: Vec<_> = elf.symbols().map(|it| bias + it.address()..bias + it.address() + it.size()).collect();
    functions.retain(|function| !function.is_empty());
    functions.sort_by_key(|function| function.start);
    let program = Executable { text: Region::new(bias + range(".text").start, bytes(".text")), functions };
    let mut walker = Walker::new(live::target().unwrap());
    walker.set_max_depth(DEPTH);
    let mut fpwalk = |sample: &Sample, found: &mut Vec<u64>| {
        walker.walk(&sample.registers, Region::new(sample.sp, &sample.stack), &program, |frame| {
            found.push(frame.address);
            ControlFlow::Continue(())
        });
    };

    let sections = ExplicitModuleSectionInfo {
        text_svma: Some(range(".text")),
        eh_frame_svma: Some(range(".eh_frame")),
        eh_frame: Some(bytes(".eh_frame")),
        eh_frame_hdr_svma: Some(range(".eh_frame_hdr")),
        eh_frame_hdr: Some(bytes(".eh_frame_hdr")),
        ..Default::default()
    };
    let mut unwinder = UnwinderNative::<&[u8], MayAllocateDuringUnwind>::new();
    unwinder.add_module(Module::new("bench".into(), bias..bias + range(".text").end, bias, sections));
    let mut cache = CacheNative::new();
    let mut framehop = |sample: &Sample, found: &mut Vec<u64>| {
        let mut read = |address: u64| {
            let bytes = sample.stack.get(address.wrapping_sub(sample.sp) as usize..).and_then(<[u8]>::first_chunk);
            bytes.map(|bytes| u64::from_ne_bytes(*bytes)).ok_or(())
        };
        let (pc, registers) = framehop_registers(&sample.registers);
        let mut frames = unwinder.iter_frames(pc, registers, &mut cache, &mut read);
        for _ in 0..DEPTH {
            let Ok(Some(frame)) = frames.next() else { break };
            found.push(frame.address());
        }
    };

    // The two take turns, and the best round counts, so that a busy machine favours neither.
    let (mut ours, mut theirs) = (Vec::new(), Vec::new());
    let (mut our_times, mut their_times) = (Vec::new(), Vec::new());
    for _ in 0..ROUNDS {
        our_times.push(time(&descent.samples, &mut ours, &mut fpwalk));
        their_times.push(time(&descent.samples, &mut theirs, &mut framehop));
        assert!(ours == theirs && ours.len() == STACKS as usize * DEPTH, "the walkers disagree");
    }
    let [ours, theirs] = [our_times, their_times].map(|times| times.into_iter().fold(f64::MAX, f64::min));
    println!("fpwalk {ours:.1} ns a frame, framehop {theirs:.1} ns a frame, ratio {:.2}", ours / theirs);
}
