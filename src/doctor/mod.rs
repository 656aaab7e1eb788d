//! Why stacks are incomplete or unnamed: in a recording, or in a root file system before anything is recorded.

mod audit;
mod blame;
mod cause;
mod explain;
mod recorder;

use std::cmp::Reverse;
use std::collections::BTreeMap;

pub(crate) use audit::{Audit, Coverage, Measure};
use blame::{Count, Tally};
pub(crate) use cause::Cause;
pub(crate) use explain::Explanation;
use recorder::Recorder;

use crate::perf;
use crate::profile::{Machine, Session};
use crate::summary::quality::Lost;
use crate::summary::{LittleCpuTime, Weight};
use crate::symbols::{ObjectId, Status};

/// A finding lists this many functions.
const MAX_CULPRITS: usize = 5;
/// Starting and ending a process spoil a few samples of any recording.
const RARE_PERCENT: u64 = 2;

pub(crate) struct Diagnosis {
    pub(crate) recording: String,
    pub(crate) samples: u64,
    /// The samples whose stacks reach their root, those of them that also lack no caller, and those with all names.
    pub(crate) complete: u64,
    pub(crate) gapless: u64,
    pub(crate) named: u64,
    pub(crate) lost: Lost,
    /// What spoils the whole recording comes first, and then the rest by [`Finding::importance`].
    pub(crate) findings: Vec<Finding>,
}

pub(crate) struct Finding {
    pub(crate) cause: Cause,
    pub(crate) samples: u64,
    /// Those of them whose stack it cuts short or leaves a gap in.
    broken_stacks: u64,
    pub(crate) explanation: Explanation,
    /// The file to be mended, unless the cause lies in the way of recording.
    pub(crate) file: Option<Status>,
    /// Most samples first.
    pub(crate) culprits: Vec<Culprit>,
}

pub(crate) struct Culprit {
    pub(crate) file: String,
    /// `None` if not even its start is known.
    pub(crate) function: Option<String>,
    pub(crate) samples: u64,
}

impl Diagnosis {
    pub(crate) fn of(mut session: Session, uses_tables: bool) -> Result<Self, perf::Error> {
        let (mut tally, mut running, mut has_waits) = (Tally::default(), Vec::new(), false);
        session.weigh_waits();
        session.read(|sample, machine| {
            tally.add(sample, machine);
            has_waits |= sample.wait.is_some();
            running.resize(sample.header.events.len(), Weight::default());
            // Process 0 is the kernel's idle task.
            if sample.pid != 0 {
                running[sample.counted_as] += Weight { period: sample.period, samples: 1 };
            }
            Ok::<_, perf::Error>(())
        })?;
        let mut findings = Vec::new();
        let running = running.into_iter().chain(std::iter::repeat(Weight::default()));
        if let Some(little) = LittleCpuTime::of(&session, running).filter(|_| !has_waits) {
            findings.push(Finding::of_recording(
                Cause::LittleCpuTime,
                session.totals.kept,
                explain::little_cpu_time(little),
            ));
        }
        let lost = Lost { records: session.machine.lost(), arrived: session.totals.all };
        if let (1.., Some(event)) = (lost.records, session.header.events.first()) {
            findings.push(Finding::of_recording(Cause::LostSamples, lost.records, explain::lost_samples(lost, event)));
        }
        let Tally { counts, complete, gapless, named, .. } = tally;
        let finding = |((cause, object), count)| Finding::of_samples(cause, object, count, &mut session, uses_tables);
        let mut of_samples: Vec<_> = counts.into_iter().map(finding).collect();
        of_samples.sort_by_key(|finding| Reverse(finding.importance(session.totals.kept)));
        findings.extend(of_samples);
        Ok(Self { recording: session.name, samples: session.totals.kept, complete, gapless, named, lost, findings })
    }
}

fn is_rare(samples: u64, all: u64) -> bool {
    samples.saturating_mul(100) < all.saturating_mul(RARE_PERCENT)
}

impl Finding {
    /// Broken stacks matter more than missing names, unless they are rare. Names that may well be right matter least.
    fn importance(&self, all_samples: u64) -> (u64, bool, u64) {
        let broken_stacks = if is_rare(self.broken_stacks, all_samples) { 0 } else { self.broken_stacks };
        (broken_stacks, self.cause != Cause::Unverified && !is_rare(self.samples, all_samples), self.samples)
    }

    fn of_recording(cause: Cause, samples: u64, explanation: Explanation) -> Self {
        Finding { cause, samples, broken_stacks: 0, explanation, file: None, culprits: Vec::new() }
    }

    fn of_samples(
        cause: Cause,
        object: Option<ObjectId>,
        count: Count,
        session: &mut Session,
        uses_tables: bool,
    ) -> Self {
        let (machine, event) = (&mut session.machine, &session.header.events[count.event]);
        let file = object.map(|object| machine.objects.status(object));
        let case = explain::Case {
            file: file.as_ref(),
            image: object.and_then(|object| machine.objects.image(object)),
            is_go: count
                .object
                .and_then(|object| machine.objects.image(object))
                .is_some_and(|image| audit::is_go(&image)),
            target: count.target.or(machine.target),
            stop: count.stop,
            event,
            recorder: Recorder::of(&session.header, event),
            lost: machine.lost(),
            uses_tables,
            is_rare: is_rare(count.samples, session.totals.kept),
        };
        let (explanation, culprits) = (case.explain(cause), culprits(&count, machine));
        Finding { cause, samples: count.samples, broken_stacks: count.broken_stacks, explanation, file, culprits }
    }
}

fn culprits(count: &Count, machine: &mut Machine) -> Vec<Culprit> {
    let mut functions = BTreeMap::new();
    for (frame, samples) in count.frames.values() {
        let names = machine.names(frame);
        let mut start = || machine.unwinder.function_start(frame.location, &mut machine.objects);
        let function = names.symbol.map(|symbol| symbol.readable()).or_else(|| Some(format!("{:#x}", start()?)));
        *functions.entry((names.file, function)).or_insert(0) += samples;
    }
    let mut culprits: Vec<_> =
        functions.into_iter().map(|((file, function), samples)| Culprit { file, function, samples }).collect();
    culprits.sort_by_key(|culprit| Reverse(culprit.samples));
    culprits.truncate(MAX_CULPRITS);
    culprits
}
