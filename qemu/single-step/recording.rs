//! Writes a perf.data as `perf record --call-graph dwarf` would on the machine.

use crate::guest::State;
use crate::layout::{Loaded, PAGE};
use crate::machine::Machine;

const PID: u64 = 100;
const HEADER_BYTES: u64 = 104;
const ATTR_BYTES: u64 = 112;
/// IP, TID, TIME, PERIOD, REGS_USER and STACK_USER.
const SAMPLE_TYPE: u64 = 1 | 1 << 1 | 1 << 2 | 1 << 8 | 1 << 12 | 1 << 13;
const CALLCHAIN: u64 = 1 << 5;
const EXCLUDE_CALLCHAIN_USER: u32 = 22;
const HOSTNAME_AND_ARCH: u64 = 1 << 3 | 1 << 6;
const COMM: u64 = 3;
const SAMPLE: u64 = 9;
const MMAP2: u64 = 10;
const MISC_USER: u64 = 2;
const MISC_BUILD_ID: u64 = 1 << 14;
/// A record's size is 16 bits wide.
pub const LARGEST_STACK: u64 = 65_000;

/// Bytes in the machine's order.
struct Fields {
    big_endian: bool,
    bytes: Vec<u8>,
}

impl Fields {
    fn new(machine: &Machine) -> Fields {
        Fields { big_endian: machine.big_endian, bytes: Vec::new() }
    }

    fn numbers(&mut self, width: usize, values: &[u64]) -> &mut Fields {
        for value in values {
            let (big, little) = (value.to_be_bytes(), value.to_le_bytes());
            self.bytes.extend(if self.big_endian { &big[8 - width..] } else { &little[..width] });
        }
        self
    }

    fn padded(&mut self, bytes: &[u8], size: usize) -> &mut Fields {
        self.bytes.extend(bytes);
        self.bytes.resize(self.bytes.len() + size - bytes.len(), 0);
        self
    }

    fn name(&mut self, name: &str) -> &mut Fields {
        self.padded(name.as_bytes(), (name.len() + 1).next_multiple_of(8))
    }
}

pub struct Recording {
    machine: &'static Machine,
    records: Fields,
    samples: u64,
}

impl Recording {
    pub fn new(machine: &'static Machine) -> Recording {
        let mut recording = Recording { machine, records: Fields::new(machine), samples: 0 };
        recording.record(COMM, 0, Fields::new(machine).numbers(4, &[PID, PID]).name("program"));
        recording
    }

    fn record(&mut self, kind: u64, misc: u64, body: &Fields) {
        self.records.numbers(4, &[kind]).numbers(2, &[misc | MISC_USER, 8 + body.bytes.len() as u64]);
        self.records.bytes.extend(&body.bytes);
    }

    pub fn map(&mut self, file: &Loaded) {
        const READ_EXECUTE: u64 = 5;
        const PRIVATE: u64 = 2;
        for (range, offset) in &file.code {
            let mut body = Fields::new(self.machine);
            body.numbers(4, &[PID, PID]).numbers(8, &[range.start, range.end - range.start, *offset]);
            body.padded(&[file.build_id.len() as u8], 4).padded(&file.build_id, 20);
            body.numbers(4, &[READ_EXECUTE, PRIVATE]).name(&file.path);
            self.record(MMAP2, if file.build_id.is_empty() { 0 } else { MISC_BUILD_ID }, &body);
        }
    }

    /// The sample's time in microseconds is its number, counted from 1.
    pub fn sample(&mut self, state: &State, stack: &[u8]) {
        self.samples += 1;
        let mut body = Fields::new(self.machine);
        let (period, chain_length, abi) = (1, 0, self.machine.register_bytes as u64 / 4);
        body.numbers(8, &[state.registers[self.machine.family.pc] & self.machine.address_mask()])
            .numbers(4, &[PID, PID])
            .numbers(8, &[self.samples * 1000, period, chain_length, abi]);
        for (number, &register) in state.registers.iter().enumerate() {
            if self.machine.family.perf_mask >> number & 1 == 1 {
                body.numbers(8, &[register]);
            }
        }
        let size = stack.len().next_multiple_of(8);
        body.numbers(8, &[size as u64]).padded(stack, size).numbers(8, &[stack.len() as u64]);
        self.record(SAMPLE, 0, &body);
    }

    pub fn finish(self) -> Vec<u8> {
        const SOFTWARE: u64 = 1;
        const STRING_BYTES: u64 = 4 + 64;
        let machine = self.machine;
        let entry_bytes = ATTR_BYTES + 16;
        let (data, data_bytes) = (HEADER_BYTES + entry_bytes, self.records.bytes.len() as u64);
        let flags = 1 << if machine.big_endian { 63 - EXCLUDE_CALLCHAIN_USER } else { EXCLUDE_CALLCHAIN_USER };
        let strings = data + data_bytes + 2 * 16;

        let mut file = Fields::new(machine);
        file.numbers(8, &[u64::from_le_bytes(*b"PERFILE2"), HEADER_BYTES, entry_bytes, HEADER_BYTES, entry_bytes]);
        file.numbers(8, &[data, data_bytes, 0, 0, HOSTNAME_AND_ARCH, 0, 0, 0]);
        file.numbers(4, &[SOFTWARE, ATTR_BYTES]).numbers(8, &[0, 1, SAMPLE_TYPE | CALLCHAIN, 0, flags, 0, 0, 0, 0]);
        file.numbers(8, &[machine.family.perf_mask]).numbers(4, &[LARGEST_STACK, 0]).numbers(8, &[0; 4]);
        file.bytes.extend(self.records.bytes);
        file.numbers(8, &[strings, STRING_BYTES, strings + STRING_BYTES, STRING_BYTES]);
        for text in ["qemu", machine.uname] {
            file.numbers(4, &[64]).padded(text.as_bytes(), 64);
        }
        file.bytes
    }
}

/// qemu keeps its signal trampolines in a page that is no file's. This wraps the page as the second one of
/// an ELF file with the program's own identification, to play the kernel's vDSO.
pub fn trampoline_file(machine: &Machine, program: &[u8], page: &[u8]) -> Vec<u8> {
    const SHARED_OBJECT: u64 = 3;
    const LOAD: u64 = 1;
    const READ_EXECUTE: u64 = 5;
    let word = machine.pointer_bytes;
    let (header_bytes, segment_bytes) = if word == 8 { (64, 56) } else { (52, 32) };
    let mut file = Fields::new(machine);
    file.padded(&program[..16], 16).numbers(2, &[SHARED_OBJECT]).padded(&program[18..24], 6);
    file.numbers(word, &[0, header_bytes, 0]).padded(&program[24 + 3 * word..][..4], 4);
    file.numbers(2, &[header_bytes, segment_bytes, 1, 0, 0, 0]);
    let extent = [PAGE, PAGE, PAGE, PAGE, PAGE];
    if word == 8 {
        file.numbers(4, &[LOAD, READ_EXECUTE]).numbers(8, &extent).numbers(8, &[PAGE]);
    } else {
        file.numbers(4, &[LOAD]).numbers(4, &extent).numbers(4, &[READ_EXECUTE, PAGE]);
    }
    file.bytes.resize(PAGE as usize, 0);
    file.bytes.extend(page);
    file.bytes
}
