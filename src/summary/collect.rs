//! Fills a summary from a recording. A sample costs a table look-up for each frame and one hash of its stack.

use std::ops::Range;

use super::builder::{Builder, Occasion};
use super::{Detail, FunctionId, Kind, MISSING, Summary};
use crate::profile::{Frame, Machine, Session};
use crate::{Origin, perf};

impl Summary {
    /// Reads the rest of `session`.
    pub(crate) fn collect(session: &mut Session, detail: Detail) -> Result<Summary, perf::Error> {
        let mut builder = Builder::new(session.name.clone(), detail);
        let (mut sites, mut path) = (Sites::default(), Vec::new());
        session.read(|sample, machine| {
            path.clear();
            for frame in sample.frames.iter().rev() {
                match sites.functions(frame, machine, &mut builder) {
                    &[function] => path.push(function),
                    functions => path.extend_from_slice(functions),
                }
            }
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

/// The functions at each place in the code: its own, and then any that were inlined into it.
#[derive(Default)]
struct Sites {
    /// By `SiteId`, a part of `functions`. It is empty until the site has been named.
    ranges: Vec<Range<u32>>,
    functions: Vec<FunctionId>,
}

impl Sites {
    #[inline]
    fn functions(&mut self, frame: &Frame, machine: &mut Machine, builder: &mut Builder) -> &[FunctionId] {
        let range = match self.ranges.get(frame.site.0 as usize) {
            Some(range) if !range.is_empty() => range.clone(),
            _ => self.name(frame, machine, builder),
        };
        &self.functions[range.start as usize..range.end as usize]
    }

    #[cold]
    fn name(&mut self, frame: &Frame, machine: &mut Machine, builder: &mut Builder) -> Range<u32> {
        let start = self.functions.len() as u32;
        if frame.origin == Origin::Missing {
            self.functions.push(MISSING);
        } else {
            let place = machine.place(frame);
            let file = builder.file(place.object, || {
                let build_id = place.object.and_then(|object| machine.objects.build_id(object));
                (place.file.clone(), build_id.map(|id| id.to_string()).unwrap_or_default())
            });
            let name = place.symbol.unwrap_or_else(|| {
                unnamed(&place.file, machine.unwinder.function_start(frame.site, &mut machine.objects))
            });
            let kind = if place.kernel { Kind::Kernel } else { Kind::User };
            let names = [name].into_iter().chain(place.inlined.into_iter().rev().map(|inlined| inlined.name));
            self.functions.extend(names.map(|name| builder.function(file, name, kind)));
        }
        let (site, range) = (frame.site.0 as usize, start..self.functions.len() as u32);
        self.ranges.resize(self.ranges.len().max(site + 1), 0..0);
        self.ranges[site] = range.clone();
        range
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
