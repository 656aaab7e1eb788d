//! Fills a summary from a recording. A sample costs a table look-up for each frame and one hash of its stack.

use rustc_hash::FxHashMap;

use super::builder::{Builder, Occasion};
use super::{Detail, FunctionId, INCOMPLETE, Kind, MISSING, Summary};
use crate::elf::BuildId;
use crate::perf;
use crate::profile::{FrameNames, Machine, NewLocations, Sample, SampleBatch, SeenLocations, Session, StackFrame};

impl Summary {
    /// Reads the rest of `session`.
    pub(crate) fn collect(session: &mut Session, detail: Detail) -> Result<Summary, perf::Error> {
        let mut builder = Builder::new(session.name.clone(), detail);
        let (mut seen, mut functions) = (SeenLocations::new(Described::at, true), Functions::default());
        let pack = |sample: &Sample, machine: &mut Machine, batch: &mut Stacks| {
            for frame in sample.frames.iter().rev() {
                seen.note(frame, machine, &mut batch.new_locations);
            }
            batch.locations.extend(sample.frames.iter().rev().map(|frame| frame.location.0));
            let &Sample { event, pid, tid, comm, cpu, period, stop, .. } = sample;
            let occasion = Occasion { event, pid, tid, comm, cpu, time: sample.time.unwrap_or(0), period, stop };
            batch.samples.push((occasion, sample.frames.len()));
        };
        let mut path = Vec::new();
        session.read_in_batches(pack, |batch| {
            functions.learn(&batch.new_locations, &mut builder);
            let mut locations = &batch.locations[..];
            for (occasion, depth) in &batch.samples {
                functions.trace(locations.split_off(..*depth).unwrap_or_default(), &mut path);
                builder.add(occasion, &path);
            }
            Ok::<_, perf::Error>(())
        })?;
        let summary = builder.finish(&session.header.events, |comm| session.machine.comm(comm));
        let date =
            session.header.wall_clock().and_then(|(wall, clock)| wall.checked_add(summary.span.0)?.checked_sub(clock));
        Ok(Summary { date, ..summary })
    }
}

#[derive(Default)]
struct Stacks {
    new_locations: NewLocations<Described>,
    /// Each with the number of its frames.
    samples: Vec<(Occasion, usize)>,
    /// The frames of one sample after another, outermost first.
    locations: Vec<u32>,
}

impl SampleBatch for Stacks {
    fn size(&self) -> usize {
        self.new_locations.size() + size_of_val(&self.samples[..]) + size_of_val(&self.locations[..])
    }

    fn clear(&mut self) {
        self.new_locations.clear();
        self.samples.clear();
        self.locations.clear();
    }
}

struct Described {
    names: FrameNames,
    build_id: Option<BuildId>,
    /// Of a function without a symbol.
    start: Option<u64>,
}

impl Described {
    fn at(machine: &mut Machine, frame: &StackFrame) -> Self {
        let names = machine.names(frame);
        let start =
            names.symbol.is_none().then(|| machine.unwinder.function_start(frame.location, &mut machine.objects));
        Self {
            build_id: names.object.and_then(|object| machine.objects.build_id(object)),
            start: start.flatten(),
            names,
        }
    }
}

/// The functions at each location.
#[derive(Default)]
struct Functions {
    of_location: Vec<FunctionId>,
    /// By location, the functions that were inlined there, outermost first.
    inlined: FxHashMap<u32, Box<[FunctionId]>>,
}

impl Functions {
    fn learn(&mut self, new: &NewLocations<Described>, builder: &mut Builder) {
        for (location, described) in &new.described {
            let function = self.name(location.0, described, builder);
            self.set(location.0, function);
        }
        for known in &new.in_known_functions {
            self.set(known.location.0, self.of_location[known.earlier.0 as usize]);
        }
    }

    fn set(&mut self, location: u32, function: FunctionId) {
        self.of_location.resize(self.of_location.len().max(location as usize + 1), INCOMPLETE);
        self.of_location[location as usize] = function;
    }

    fn name(&mut self, location: u32, described: &Described, builder: &mut Builder) -> FunctionId {
        let Described { names, build_id, start } = described;
        if names.is_missing {
            return MISSING;
        }
        let file =
            builder.file(names.object, || (names.file.clone(), build_id.map(|id| id.to_string()).unwrap_or_default()));
        let name = names.symbol.as_ref().map_or_else(|| unnamed(&names.file, *start), |symbol| symbol.readable());
        let kind = if names.kernel { Kind::Kernel } else { Kind::User };
        let own = builder.function(file, name, kind);
        if !names.inlined.is_empty() {
            let inlined = names.inlined.iter().rev().map(|inlined| builder.function(file, inlined.name.clone(), kind));
            self.inlined.insert(location, inlined.collect());
        }
        own
    }

    /// Replaces `path` with the functions at `locations`.
    #[inline]
    fn trace(&self, locations: &[u32], path: &mut Vec<FunctionId>) {
        path.clear();
        if self.inlined.is_empty() {
            return path.extend(locations.iter().map(|&location| self.of_location[location as usize]));
        }
        for location in locations {
            path.push(self.of_location[*location as usize]);
            path.extend(self.inlined.get(location).into_iter().flatten());
        }
    }
}

/// What to call code without a symbol. Where not even its function's start is known, the whole file is one name.
fn unnamed(path: &str, start: Option<u64>) -> String {
    let file = path.rsplit('/').next().unwrap_or_default();
    match start {
        Some(start) => format!("{file}+{start:#x}"),
        None if file.starts_with('[') => file.into(),
        None => format!("[{file}]"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn unnamed_code_is_called_after_its_file() {
        assert_eq!(unnamed("/lib/libc.so.6", Some(0x2a1f0)), "libc.so.6+0x2a1f0");
        assert_eq!(unnamed("/lib/libc.so.6", None), "[libc.so.6]");
        assert_eq!(unnamed("[kernel.kallsyms]", None), "[kernel.kallsyms]");
    }
}
