//! Writing the names of sampled kernel functions into a recording, without holding up the sampling or the workload.

use std::{cmp, io};

use rustc_hash::FxHashSet;

use super::clock;
use super::kernel::Kernel;
use super::output::FileWriter;
use super::pace::{Pace, SLICE};
use crate::elf::BuildId;
use crate::perf::{Mmap, Record};
use crate::profile::Machine;

/// Bounds the memory of `seen`. To forget it costs only time.
const MAX_SEEN: usize = 1 << 13;
/// For this long, `Haste::None` gets no share of a busy CPU. The first walks cost the workload enough.
const COLD_START: u64 = 60 * clock::SECOND;

/// How many thousandths of a busy processor the list may take. An idle one is used whatever this says.
#[derive(Clone, Copy)]
pub(super) enum Haste {
    /// The names are needed only when the file ends.
    None = 3,
    /// A reader at the end of a pipe waits for them.
    Some = 40,
    /// A file can't be closed without them, or samples pile up.
    Much = 250,
}

impl Haste {
    fn per_mille(self) -> u64 {
        self as u64
    }
}

pub(super) struct KernelNames {
    kernel: Kernel,
    pace: Pace,
    end_of_cold_start: u64,
    /// The addresses that have been named, or wait in `unnamed`.
    seen: FxHashSet<u64>,
    /// Sampled addresses that the list has not reached yet.
    unnamed: FxHashSet<u64>,
    /// Of those, the one that comes last in the list.
    furthest: u64,
    /// The starts of the functions and modules that the current file has.
    written_functions: FxHashSet<u64>,
    written_parts: Vec<usize>,
}

impl KernelNames {
    pub(super) fn new(kernel: Kernel, cpus: usize) -> Self {
        let (seen, unnamed, written_functions, written_parts) = Default::default();
        let (pace, end_of_cold_start) = (Pace::new(cpus), clock::now() + COLD_START);
        Self { kernel, pace, end_of_cold_start, seen, unnamed, written_functions, written_parts, furthest: 0 }
    }

    /// Whether every sample so far has its names in the file.
    pub(super) fn is_complete(&self) -> bool {
        self.unnamed.is_empty()
    }

    /// Call it for each new file.
    pub(super) fn start_file(&mut self, writer: &mut FileWriter) -> io::Result<()> {
        self.seen.clear();
        self.written_functions.clear();
        self.written_parts.clear();
        if self.kernel.parts.is_empty() { Ok(()) } else { self.write_part(0, writer) }
    }

    /// Call it for each new walker.
    pub(super) fn start_walker(&mut self, machine: &mut Machine) {
        self.seen.clear();
        self.kernel.parts.iter().for_each(|part| machine.apply(Record::Mmap(part.to_record())));
    }

    fn write_part(&mut self, index: usize, writer: &mut FileWriter) -> io::Result<()> {
        if self.written_parts.contains(&index) {
            return Ok(());
        }
        self.written_parts.push(index);
        let part = &self.kernel.parts[index];
        let build_id = part.build_id();
        writer.record(Record::Mmap(Mmap { build_id: build_id.as_ref().map(BuildId::bytes), ..part.to_record() }), 0)
    }

    /// Sees to it that the file and the walker get the names for an entry of a chain. False if they come later.
    pub(super) fn want(&mut self, entry: u64, machine: &mut Machine, writer: &mut FileWriter) -> io::Result<bool> {
        if self.seen.contains(&entry) {
            return Ok(true);
        }
        if !self.unnamed.is_empty() && self.unnamed.contains(&entry) {
            return Ok(false);
        }
        if !self.kernel.has_reached(entry) {
            self.unnamed.insert(entry);
            // Modules follow the kernel in the list, wherever they lie.
            self.furthest = cmp::max_by_key(self.furthest, entry, |&address| (self.kernel.part_at(address), address));
            return Ok(false);
        }
        if self.seen.len() >= MAX_SEEN {
            self.seen.clear();
        }
        self.seen.insert(entry);
        // A caller is named by the byte before its return address, and an interrupted function by its pc.
        let mut named_until = 0;
        for address in [entry.wrapping_sub(1), entry] {
            let Some(part) = self.kernel.part_at(address).filter(|_| address >= named_until) else { continue };
            self.write_part(part, writer)?;
            let Some((start, size, name)) = self.kernel.function_at(address) else { continue };
            named_until = start + size;
            machine.objects.embed_kernel_symbol(start, size, &name);
            if self.written_functions.insert(start) {
                writer.kernel_symbol(start, size, &name)?;
            }
        }
        Ok(true)
    }

    /// Reads a slice of the list, if a processor can be spared. Gives the nanoseconds until the next one is due.
    pub(super) fn read_slice(&mut self, haste: Haste) -> u64 {
        let is_too_early = matches!(haste, Haste::None) && clock::now() < self.end_of_cold_start;
        let per_mille = if is_too_early { 0 } else { haste.per_mille() };
        if !self.pace.allows(per_mille) {
            return self.pace.pause(per_mille);
        }
        let start_of_work = clock::thread_time();
        self.read_what_is_needed(clock::now() + SLICE);
        self.pace.spend(clock::thread_time() - start_of_work);
        0
    }

    /// False if the deadline came first.
    pub(super) fn read_what_is_needed(&mut self, deadline: u64) -> bool {
        let furthest = self.furthest;
        while !self.kernel.has_reached(furthest) && clock::now() < deadline {
            self.kernel.read_piece();
        }
        self.kernel.has_reached(furthest)
    }

    /// Writes the missing names once the list has reached all of them.
    pub(super) fn catch_up(&mut self, machine: &mut Machine, writer: &mut FileWriter) -> io::Result<()> {
        if self.kernel.has_reached(self.furthest) {
            for entry in std::mem::take(&mut self.unnamed) {
                self.want(entry, machine, writer)?;
            }
        }
        Ok(())
    }
}
