//! Turns a trace's perf.data into one with the kernel's chains. Every machine that has them is little-endian.

use crate::kernel_chain::{self, Thread};
use crate::machine::Machine;
use crate::matrix::Build;

/// The stack bytes of the `spliced` view: a frame or two.
pub const SPLICED_BYTES: usize = 64;

// Places in the file, counted in 64-bit words.
const DATA_OFFSET: usize = 5;
const DATA_SIZE: usize = 6;
const SAMPLE_TYPE: usize = 16;
const FLAGS: usize = 18;
const REGISTER_MASK: usize = 23;
const FEATURES: usize = 2;
/// A sample's header, ip, thread, time and period.
const BEFORE_CHAIN: usize = 5;

const SAMPLE: u32 = 9;
const REGS_USER: u64 = 1 << 12;
const STACK_USER: u64 = 1 << 13;
const CONTEXT_USER: u64 = 512u64.wrapping_neg();

/// Whether the build keeps the frame records that its kernel follows.
pub fn keeps_records(build: &Build) -> bool {
    build.name.contains(if build.machine.name == "arm" { ".apcs" } else { ".fp" })
}

fn bytes_of(words: &[u64]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}

fn numbers_in(mask: u64) -> impl Iterator<Item = usize> {
    (0..64).filter(move |number| mask >> number & 1 == 1)
}

/// With no `stack_bytes`, this is what `perf record -g` writes. With some, samples keep their registers too.
pub fn derive(machine: &Machine, trace: &[u8], stack_bytes: usize) -> Vec<u8> {
    let words: Vec<_> = trace.chunks_exact(8).map(|word| machine.decode(word)).collect();
    let (start, size) = (words[DATA_OFFSET] as usize / 8, words[DATA_SIZE] as usize / 8);
    let mask = match (stack_bytes, machine.name) {
        (1.., _) => machine.family.perf_mask,
        (0, "arm64") => 1 << 30,
        (0, _) => 0,
    };
    let mut file = words[..start].to_vec();
    file[SAMPLE_TYPE] &= !(if mask == 0 { REGS_USER } else { 0 } | if stack_bytes == 0 { STACK_USER } else { 0 });
    (file[FLAGS], file[REGISTER_MASK]) = (0, mask);

    let mut records = &words[start..start + size];
    while let Some(&header) = records.first() {
        let record = records.split_off(..(header >> 48) as usize / 8).expect("the trace's records are whole");
        if header as u32 == SAMPLE {
            file.extend(with_chain(machine, record, mask, stack_bytes));
        } else {
            file.extend(record);
        }
    }
    let shrunk = (8 * (start + size)).wrapping_sub(8 * file.len()) as u64;
    file[DATA_SIZE] = 8 * (file.len() - start) as u64;
    for section in words[start + size..].chunks_exact(2).take(FEATURES) {
        file.extend([section[0].wrapping_sub(shrunk), section[1]]);
    }
    [&bytes_of(&file), &trace[8 * (start + size + 2 * FEATURES)..]].concat()
}

fn with_chain(machine: &Machine, sample: &[u64], mask: u64, stack_bytes: usize) -> Vec<u64> {
    let (abi, rest) = (sample[BEFORE_CHAIN + 1], &sample[BEFORE_CHAIN + 2..]);
    let (values, dump) = rest.split_at(machine.family.perf_mask.count_ones() as usize);
    let (stack, length) = (&dump[1..dump.len() - 1], dump[dump.len() - 1] as usize);
    let mut registers = [0; 64];
    numbers_in(machine.family.perf_mask).zip(values).for_each(|(number, &value)| registers[number] = value);
    let chain = kernel_chain::chain(&Thread { machine, pc: sample[1], registers, stack: &bytes_of(stack)[..length] });

    let mut sample = [&sample[..BEFORE_CHAIN], &[1 + chain.len() as u64, CONTEXT_USER], &chain].concat();
    if mask != 0 {
        sample.push(abi);
        sample.extend(numbers_in(mask).map(|number| registers[number]));
    }
    if stack_bytes != 0 {
        let kept = length.min(stack_bytes).div_ceil(8);
        sample.extend([&[8 * kept as u64], &stack[..kept], &[length.min(stack_bytes) as u64]].concat());
    }
    sample[0] = sample[0] << 16 >> 16 | (8 * sample.len() as u64) << 48;
    sample
}
