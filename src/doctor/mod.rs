//! Why stacks are incomplete or unnamed: in a recording, or in a root file system before anything is recorded.

mod audit;
mod blame;
mod cause;
mod explain;

use std::cmp::Reverse;
use std::collections::BTreeMap;

pub(crate) use audit::{Audit, Coverage, Measure};
use blame::Tally;
pub(crate) use cause::Cause;

use crate::perf;
use crate::profile::Session;
use crate::symbols::Status;

/// A finding lists this many functions.
const MAX_CULPRITS: usize = 5;

pub(crate) struct Diagnosis {
    pub(crate) recording: String,
    pub(crate) samples: u64,
    /// The samples whose stacks reach their root, those of them that also lack no caller, and those with all names.
    pub(crate) complete: u64,
    pub(crate) gapless: u64,
    pub(crate) named: u64,
    /// Most samples first.
    pub(crate) findings: Vec<Finding>,
}

/// All text is safe to print.
pub(crate) struct Finding {
    pub(crate) cause: Cause,
    pub(crate) samples: u64,
    pub(crate) summary: String,
    pub(crate) evidence: String,
    pub(crate) remedy: String,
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
        let mut tally = Tally::default();
        session.read(|sample, machine| {
            tally.add(sample, machine);
            Ok::<_, perf::Error>(())
        })?;
        let machine = &mut session.machine;
        let mut findings = Vec::new();
        for ((cause, object), count) in tally.counts {
            let mut functions = BTreeMap::new();
            for (frame, samples) in count.frames.into_values() {
                let place = machine.names(&frame);
                let mut start = || machine.unwinder.function_start(frame.location, &mut machine.objects);
                let function =
                    place.symbol.map(|symbol| symbol.readable()).or_else(|| start().map(|start| format!("{start:#x}")));
                *functions.entry((place.file, function)).or_insert(0) += samples;
            }
            let culprits = functions.into_iter().map(|((file, function), samples)| Culprit { file, function, samples });
            let mut culprits: Vec<_> = culprits.collect();
            culprits.sort_by_key(|culprit| Reverse(culprit.samples));
            culprits.truncate(MAX_CULPRITS);
            let file = object.map(|object| machine.objects.status(object));
            let image = object.and_then(|object| machine.objects.image(object));
            let case = explain::Case {
                file: file.as_ref(),
                target: count.target.or(machine.target),
                image,
                stop: count.stop,
                event: &session.header.events[count.event],
                is_stored: session.header.stored.is_some(),
                lost: machine.lost(),
                uses_tables,
            };
            let [summary, evidence, remedy] = case.explain(cause).map(crate::text::printable);
            findings.push(Finding { cause, samples: count.samples, summary, evidence, remedy, file, culprits });
        }
        findings.sort_by_key(|finding| Reverse(finding.samples));
        let Tally { complete, gapless, named, .. } = tally;
        Ok(Self { recording: session.name, samples: session.totals.kept, complete, gapless, named, findings })
    }
}
