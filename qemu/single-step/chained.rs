//! Turns a trace's perf.data into one with the kernel's chains. Every machine that has them is little-endian.

use crate::kernel_chain::{self, Thread};
use crate::machine::Machine;
use crate::matrix::Build;

/// The stack bytes of the `spliced` view: a frame or two.
pub const SPLICED_BYTES: usize = 64;

// Positions in the file, counted in 64-bit words.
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
    words.iter().map(|word| word.to_le_bytes()).collect::<Vec<_>>().into_flattened()
}

fn words_of(bytes: &[u8]) -> Vec<u64> {
    bytes.as_chunks().0.iter().map(|&word| u64::from_le_bytes(word)).collect()
}

fn numbers_in(mask: u64) -> impl Iterator<Item = usize> {
    (0..64).filter(move |number| mask >> number & 1 == 1)
}

/// With no `stack_bytes`, this is what `perf record -g` writes. With some, samples keep their registers too.
pub fn derive(machine: &Machine, trace: &[u8], stack_bytes: usize) -> Vec<u8> {
    let header = words_of(&trace[..8 * (DATA_SIZE + 1)]);
    let (header, rest) = trace.split_at(header[DATA_OFFSET] as usize);
    let mut file = words_of(header);
    let (mut records, rest) = rest.split_at(file[DATA_SIZE] as usize);
    let (sections, strings) = rest.split_at(16 * FEATURES);
    let mask = match (stack_bytes, machine.name) {
        (1.., _) => machine.family.perf_mask,
        (0, "arm64") => 1 << 30,
        (0, _) => 0,
    };
    file[SAMPLE_TYPE] &= !(if mask == 0 { REGS_USER } else { 0 } | if stack_bytes == 0 { STACK_USER } else { 0 });
    (file[FLAGS], file[REGISTER_MASK]) = (0, mask);

    while let Some(&first) = records.first_chunk() {
        let first = u64::from_le_bytes(first);
        let record = words_of(records.split_off(..(first >> 48) as usize).expect("the trace's records are whole"));
        file.extend(if first as u32 == SAMPLE { with_chain(machine, &record, mask, stack_bytes) } else { record });
    }
    let size = (8 * file.len() - header.len()) as u64;
    let shrunk = std::mem::replace(&mut file[DATA_SIZE], size).wrapping_sub(size);
    for section in words_of(sections).chunks_exact(2) {
        file.extend([section[0].wrapping_sub(shrunk), section[1]]);
    }
    [&bytes_of(&file), strings].concat()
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
