//! Builds a user chain from registers and stack bytes, as each architecture's kernel does, faults included.

use crate::machine::Machine;

/// The default of `kernel.perf_event_max_stack`.
const MOST_ENTRIES: usize = 127;

/// A thread as the kernel finds it. Memory outside the stack bytes counts as unreadable.
pub struct Thread<'a> {
    pub machine: &'a Machine,
    pub pc: u64,
    /// By perf's numbers.
    pub registers: [u64; 64],
    pub stack: &'a [u8],
}

impl Thread<'_> {
    /// The saved frame pointer and return address, at these distances from `pointer`.
    fn record(&self, pointer: u64, distances: [i64; 2]) -> Option<(u64, u64)> {
        let [saved, address] = distances.map(|distance| {
            let offset = pointer.checked_add_signed(distance)?.checked_sub(self.registers[self.machine.family.sp])?;
            let bytes = self.stack.get(usize::try_from(offset).ok()?..)?.get(..self.machine.pointer_bytes)?;
            Some(self.machine.decode(bytes))
        });
        saved.zip(address)
    }

    /// The return addresses of the records from `first` on. `goes_on` judges a frame pointer and the one saved there.
    fn follow(&self, first: u64, distances: [i64; 2], alignment: u64, goes_on: fn(u64, u64) -> bool) -> Vec<u64> {
        let mut next = Some(first);
        let step = || {
            let pointer = next.filter(|pointer| pointer % alignment == 0)?;
            let (saved, address) = self.record(pointer, distances)?;
            next = goes_on(pointer, saved).then_some(saved);
            Some(address)
        };
        std::iter::from_fn(step).take(MOST_ENTRIES).collect()
    }
}

/// Gives the entries after the pc.
type Walker = fn(&Thread) -> Vec<u64>;

fn riscv64(thread: &Thread) -> Vec<u64> {
    const RECORD: [i64; 2] = [-16, -8];
    let (ra, s0) = (thread.registers[1], thread.registers[8]);
    let Some((saved, address)) = thread.record(s0, RECORD) else { return Vec::new() };
    let first = if ra == 0 { address } else { ra };
    let entries = [first].into_iter().chain(thread.follow(saved, RECORD, 8, |_, _| true));
    entries.take_while(|&entry| entry != 0).collect()
}

fn arm64(thread: &Thread) -> Vec<u64> {
    const SIGNATURE: u64 = 0x7f << 48;
    let entries = thread.follow(thread.registers[29], [0, 8], 8, |pointer, saved| saved > pointer);
    entries.into_iter().map(|entry| entry & !SIGNATURE).collect()
}

fn arm(thread: &Thread) -> Vec<u64> {
    thread.follow(thread.registers[11], [-12, -4], 4, |pointer, saved| saved > pointer)
}

fn x86_64(thread: &Thread) -> Vec<u64> {
    thread.follow(thread.registers[6], [0, 8], 1, |_, _| true)
}

fn i386(thread: &Thread) -> Vec<u64> {
    thread.follow(thread.registers[6], [0, 4], 1, |_, _| true)
}

pub fn walker(machine: &Machine) -> Option<Walker> {
    match machine.name {
        "riscv64" => Some(riscv64),
        "arm64" => Some(arm64),
        "arm" => Some(arm),
        "x86_64" => Some(x86_64),
        "i386" => Some(i386),
        _ => None,
    }
}

/// The chain, from the pc outward.
pub fn chain(thread: &Thread) -> Vec<u64> {
    let callers = walker(thread.machine).map_or(Vec::new(), |walk| walk(thread));
    [thread.pc].into_iter().chain(callers).take(MOST_ENTRIES).collect()
}
