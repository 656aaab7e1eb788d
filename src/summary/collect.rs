//! Fills a summary from a recording. A sample costs a table look-up for each frame and one hash of its stack.

use rustc_hash::FxHashMap;

use super::builder::{Builder, CallPath, SampleHeader};
use super::quality::Lost;
use super::{Address, Detail, FunctionId, INCOMPLETE, Kind, Line, LittleCpuTime, Location, LocationIndex, MISSING};
use super::{SourceLine, Summary, Symbol};
use crate::profile::{
    Description, Machine, Namer, Naming, NewLocations, Sample, SampleBatch, SeenLocations, Session, WaitId,
};
use crate::symbols::SourceFrame;
use crate::text::printable;
use crate::{Origin, perf};

impl Summary {
    /// Reads the rest of `session`.
    pub(crate) fn collect(session: &mut Session, detail: Detail) -> Result<Summary, perf::Error> {
        let mut collector = Collector::new(session.name.clone(), detail);
        read_batches(session, detail, |_, _| {}, |batch| collector.add(batch))?;
        let Session { header, machine, totals, .. } = session;
        let named =
            |(index, event): (usize, &perf::Event)| perf::Event { name: header.merged_name(index), ..event.clone() };
        let events: Vec<_> = header.events.iter().enumerate().map(named).collect();
        let mut summary = collector.builder.finish(&events, |comm| machine.comm(comm));
        summary.date =
            header.wall_clock().and_then(|(wall, clock)| wall.checked_add(summary.span.0)?.checked_sub(clock));
        summary.lost = Lost { records: machine.lost(), arrived: totals.all };
        if summary.events.iter().all(|event| event.waiting.samples == 0) {
            let running = summary.events.iter().map(|event| event.total.less(event.idle));
            summary.little_cpu_time = LittleCpuTime::of(session, running);
        }
        Ok(summary)
    }
}

/// Gives `consume` the samples in batches, perhaps on another thread. `observe` sees each sample first.
pub(super) fn read_batches(
    session: &mut Session,
    detail: Detail,
    mut observe: impl FnMut(&Sample, &mut Machine),
    mut consume: impl FnMut(&Batch) + Send,
) -> Result<(), perf::Error> {
    let mut seen = SeenLocations::new(detail.locations);
    let mut described_waits = 0;
    let pack = |sample: &Sample, machine: &mut Machine, batch: &mut Batch| {
        observe(sample, machine);
        for frame in sample.frames.iter().rev() {
            seen.note(frame, machine, &mut batch.new_locations);
        }
        batch.locations.extend(sample.frames.iter().rev().map(|frame| frame.location.0));
        if detail.locations {
            batch.is_inferred.extend(sample.frames.iter().rev().map(|frame| frame.origin == Origin::Inferred));
        }
        while sample.wait.is_some_and(|wait| wait.0 >= described_waits) {
            batch.new_waits.push(machine.wait_reason(WaitId(described_waits)));
            described_waits += 1;
        }
        let &Sample { counted_as: event, pid, tid, comm, cpu, period, stop, wait, .. } = sample;
        let header = SampleHeader { event, pid, tid, comm, cpu, time: sample.time.unwrap_or(0), period, stop };
        batch.samples.push((header, wait, sample.frames.len()));
    };
    session.weigh_waits();
    session.read_in_batches(pack, |batch| {
        consume(batch);
        Ok(())
    })
}

#[derive(Default)]
pub(super) struct Batch {
    new_locations: NewLocations,
    /// The reasons of the next few `WaitId`s.
    new_waits: Vec<String>,
    /// Each with the number of its frames.
    samples: Vec<(SampleHeader, Option<WaitId>, usize)>,
    /// The `LocationId`s of one sample after another, outermost first.
    locations: Vec<u32>,
    /// With [`Detail::locations`], for each of those frames. An inferred frame has its function's start for an address,
    /// though its call is elsewhere.
    is_inferred: Vec<bool>,
}

impl SampleBatch for Batch {
    fn size(&self) -> usize {
        self.new_locations.size() + size_of_val(&self.samples[..]) + size_of_val(&self.locations[..])
    }

    fn clear(&mut self) {
        self.new_locations.clear();
        self.new_waits.clear();
        self.samples.clear();
        self.locations.clear();
        self.is_inferred.clear();
    }
}

fn symbol_of(&Description { ref names, location, object, .. }: &Description<'_>) -> Symbol {
    let Some(mangled) = &names.symbol else {
        let start = object.and_then(|object| location.function_start_in(object.binary.as_ref()?));
        return Symbol::made_up(&names.file, start);
    };
    let name = mangled.readable();
    // A JIT compiler makes the same function again at another address, and a stub may be in two PLT sections.
    let has_one_start = !object.is_some_and(|object| object.is_generated) && !name.ends_with("@plt");
    let start =
        names.offset_in_symbol.filter(|_| has_one_start).map(|offset| names.offset_in_file.wrapping_sub(offset));
    Symbol { name, signature: mangled.signature(), start, is_made_up: false }
}

/// `None` for the level of the symbol itself.
fn inlined_symbol_of(level: &SourceFrame) -> Option<Symbol> {
    let name = printable(level.inlined.as_deref()?);
    Some(Symbol { signature: level.signature.as_deref().map(printable), ..Symbol::called(name) })
}

fn address_of(description: &Description<'_>) -> Option<Address> {
    let (_, offset_in_file) = description.location.lookup()?;
    let linked = |offset| description.object?.contents.image()?.address_of_offset(offset);
    Some(Address { offset_in_file, linked: linked(offset_in_file), base: linked(0).unwrap_or(0) })
}

/// Turns batches into a summary's stacks. Its tables are indexed by `LocationId`.
pub(super) struct Collector {
    namer: Namer,
    pub(super) builder: Builder,
    keeps_locations: bool,
    functions: Vec<FunctionId>,
    /// With `--inline`, the functions that were inlined there, outermost first.
    inlined: FxHashMap<u32, Box<[FunctionId]>>,
    locations: Vec<LocationIndex>,
    /// By function, the location of its inferred frames.
    inferred_locations: FxHashMap<FunctionId, LocationIndex>,
    /// By `WaitId`.
    waits: Vec<FunctionId>,
    path: CallPath,
}

/// Sets an entry of a table that grows as needed.
fn set(table: &mut Vec<u32>, location: u32, value: u32) {
    table.resize(table.len().max(location as usize + 1), INCOMPLETE);
    table[location as usize] = value;
}

impl Collector {
    pub(super) fn new(name: String, detail: Detail) -> Self {
        let (builder, keeps_locations) = (Builder::new(name, detail), detail.locations);
        let (functions, inlined, locations, inferred_locations, waits, path) = Default::default();
        let namer = Namer::new(true);
        Collector { namer, builder, keeps_locations, functions, inlined, locations, inferred_locations, waits, path }
    }

    pub(super) fn add(&mut self, batch: &Batch) {
        let mut namer = std::mem::take(&mut self.namer);
        namer.name(&batch.new_locations, |location, naming| match naming {
            Naming::Own(description) => self.learn(location.0, &description),
            Naming::Shared { earlier, .. } => {
                let function = self.functions[earlier.0 as usize];
                set(&mut self.functions, location.0, function);
            }
        });
        self.namer = namer;
        self.waits.extend(batch.new_waits.iter().map(|reason| self.builder.wait(reason)));

        let mut first = 0;
        for (header, wait, depth) in &batch.samples {
            let frames = first..first + depth;
            first = frames.end;
            self.find_functions(&batch.locations[frames.clone()]);
            if self.keeps_locations {
                self.find_locations(&batch.locations[frames.clone()], &batch.is_inferred[frames]);
            }
            self.path.wait = wait.map(|wait| self.waits[wait.0 as usize]);
            self.builder.add(header, &self.path);
        }
    }

    fn learn(&mut self, location: u32, description: &Description<'_>) {
        let Description { names, object, source, .. } = description;
        if names.is_missing {
            set(&mut self.locations, location, MISSING);
            return set(&mut self.functions, location, MISSING);
        }
        let builder = &mut self.builder;
        let build_id = || object.and_then(|object| object.build_id).map(|id| id.to_string()).unwrap_or_default();
        let file = builder.file(names.object, || (names.file.clone(), build_id()));
        let kind = if names.kernel { Kind::Kernel } else { Kind::User };
        let function = builder.function(file, kind, symbol_of(description));
        set(&mut self.functions, location, function);
        if !names.inlined.is_empty() {
            let symbols = names
                .inlined
                .iter()
                .rev()
                .map(|it| Symbol { signature: it.signature.clone(), ..Symbol::called(&it.name) });
            self.inlined.insert(location, symbols.map(|symbol| builder.function(file, kind, symbol)).collect());
        }
        if self.keeps_locations {
            let mut lines = Vec::new();
            for level in source.iter().rev() {
                let function = inlined_symbol_of(level).map_or(function, |symbol| builder.function(file, kind, symbol));
                let source = level
                    .line
                    .as_ref()
                    .map(|(path, number)| SourceLine { file: builder.source_file(path), number: *number });
                lines.push(Line { function, source });
            }
            lines.extend(lines.is_empty().then_some(Line { function, source: None }));
            set(&mut self.locations, location, builder.location(Location { address: address_of(description), lines }));
        }
    }

    #[inline]
    fn find_functions(&mut self, locations: &[u32]) {
        let frames = &mut self.path.frames;
        frames.clear();
        if self.inlined.is_empty() {
            return frames.extend(locations.iter().map(|&location| self.functions[location as usize]));
        }
        for location in locations {
            frames.push(self.functions[*location as usize]);
            frames.extend(self.inlined.get(location).into_iter().flatten());
        }
    }

    fn find_locations(&mut self, locations: &[u32], is_inferred: &[bool]) {
        self.path.locations.clear();
        for (&location, &is_inferred) in locations.iter().zip(is_inferred) {
            let function = self.functions[location as usize];
            self.path.locations.push(match is_inferred {
                true => *self
                    .inferred_locations
                    .entry(function)
                    .or_insert_with(|| self.builder.location_somewhere_in(function)),
                false => self.locations[location as usize],
            });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn unnamed_code_is_called_after_its_file() {
        assert_eq!(Symbol::made_up("/lib/libc.so.6", Some(0x2a1f0)).name, "libc.so.6+0x2a1f0");
        assert_eq!(Symbol::made_up("/lib/libc.so.6", None).name, "[libc.so.6]");
        assert_eq!(Symbol::made_up("[kernel.kallsyms]", None).name, "[kernel.kallsyms]");
    }
}
