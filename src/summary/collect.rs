//! Fills a summary from a recording. A sample costs a table look-up for each frame and one hash of its stack.

use rustc_hash::FxHashMap;

use super::builder::{Builder, Occasion};
use super::{Detail, FunctionId, INCOMPLETE, Kind, MISSING, Summary};
use crate::profile::{Frame, FunctionKey, Machine, Session};
use crate::{Origin, perf};

impl Summary {
    /// Reads the rest of `session`.
    pub(crate) fn collect(session: &mut Session, detail: Detail) -> Result<Summary, perf::Error> {
        let mut builder = Builder::new(session.name.clone(), detail);
        let (mut sites, mut path) = (Sites::default(), Vec::new());
        session.read(|sample, machine| {
            path.clear();
            sample.frames.iter().rev().for_each(|frame| sites.push_functions(frame, machine, &mut builder, &mut path));
            let &crate::profile::Sample { event, pid, tid, comm, cpu, period, stop, .. } = sample;
            builder.add(&Occasion { event, pid, tid, comm, cpu, time: sample.time.unwrap_or(0), period, stop }, &path);
            Ok::<_, perf::Error>(())
        })?;
        let summary = builder.finish(&session.header.events, |comm| session.machine.comm(comm));
        let date =
            session.header.wall_clock().and_then(|(wall, clock)| wall.checked_add(summary.span.0)?.checked_sub(clock));
        Ok(Summary { date, ..summary })
    }
}

/// The functions at each place in the code.
#[derive(Default)]
struct Sites {
    /// By site, its own function. That is `INCOMPLETE` until the site has been named.
    own: Vec<FunctionId>,
    /// By site, the functions that were inlined there, outermost first.
    inlined: FxHashMap<u32, Box<[FunctionId]>>,
    by_key: FxHashMap<FunctionKey, FunctionId>,
}

impl Sites {
    #[inline(always)]
    fn push_functions(
        &mut self,
        frame: &Frame,
        machine: &mut Machine,
        builder: &mut Builder,
        path: &mut Vec<FunctionId>,
    ) {
        let known = self.own.get(frame.site.0 as usize).copied().filter(|&function| function != INCOMPLETE);
        path.push(known.unwrap_or_else(|| self.add(frame, machine, builder)));
        if !self.inlined.is_empty() {
            path.extend(self.inlined.get(&frame.site.0).into_iter().flatten());
        }
    }

    #[cold]
    fn add(&mut self, frame: &Frame, machine: &mut Machine, builder: &mut Builder) -> FunctionId {
        let key = machine.function_key(frame).map(|(key, _)| key);
        let function = key.and_then(|key| self.by_key.get(&key).copied()).unwrap_or_else(|| {
            let function = self.name(frame, machine, builder);
            self.by_key.extend(key.map(|key| (key, function)));
            function
        });
        let site = frame.site.0 as usize;
        self.own.resize(self.own.len().max(site + 1), INCOMPLETE);
        self.own[site] = function;
        function
    }

    fn name(&mut self, frame: &Frame, machine: &mut Machine, builder: &mut Builder) -> FunctionId {
        if frame.origin == Origin::Missing {
            return MISSING;
        }
        let place = machine.place(frame);
        let file = builder.file(place.object, || {
            let build_id = place.object.and_then(|object| machine.objects.build_id(object));
            (place.file.clone(), build_id.map(|id| id.to_string()).unwrap_or_default())
        });
        let name = place
            .symbol
            .unwrap_or_else(|| unnamed(&place.file, machine.unwinder.function_start(frame.site, &mut machine.objects)));
        let kind = if place.kernel { Kind::Kernel } else { Kind::User };
        let own = builder.function(file, name, kind);
        if !place.inlined.is_empty() {
            let inlined = place.inlined.into_iter().rev().map(|inlined| builder.function(file, inlined.name, kind));
            self.inlined.insert(frame.site.0, inlined.collect());
        }
        own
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
