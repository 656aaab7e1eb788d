//! A diagnosis, as text and as JSON.

use std::io::{self, Write};

use serde_json::{Value, json};

use super::style::{Style, Tone};
use crate::doctor::{Cause, Culprit, Diagnosis, Explanation, Finding};
use crate::text::{counted, printable};

fn build_id(finding: &Finding) -> Option<String> {
    finding.file.as_ref()?.build_id.map(|id| id.to_string())
}

fn searched(finding: &Finding) -> Vec<String> {
    let missing = finding.file.iter().filter(|file| !file.is_found());
    missing.flat_map(|file| &file.search.searched).map(printable).collect()
}

/// Shows the first `limit` findings.
pub(crate) fn write(diagnosis: &Diagnosis, limit: usize, style: Style, out: &mut impl Write) -> io::Result<()> {
    let Diagnosis { recording, samples, complete, gapless, named, lost, findings } = diagnosis;
    // Rounded down, so that 100% means all.
    let share = |part: u64| format!("{:.1}%", (1000 * part).checked_div(*samples).unwrap_or(0) as f64 / 10.0);
    writeln!(out, "{}", style.paint(Tone::Heading, format!("{recording}: {}", counted(*samples, "sample"))))?;
    let measures = [(complete, "reach their root"), (gapless, "also lack no caller"), (named, "have all names")];
    for (&part, text) in measures.into_iter().filter(|_| *samples > 0) {
        writeln!(out, "  {:>6} {text}", share(part))?;
    }
    if findings.is_empty() && *samples > 0 {
        writeln!(out, "\n{}", style.paint(Tone::Good, "Nothing is wrong."))?;
    }
    for (number, finding) in (1..).zip(findings).take(limit) {
        let Explanation { summary, evidence, remedy } = &finding.explanation;
        let count = match finding.cause {
            Cause::LittleCpuTime => format!("{number}. The whole recording"),
            Cause::LostSamples => format!("{number}. {} ({})", counted(finding.samples, "lost sample"), lost.share()),
            _ => format!("{number}. {} ({})", counted(finding.samples, "sample"), share(finding.samples)),
        };
        writeln!(out, "\n{}: {}", style.paint(Tone::Warning, count), style.paint(Tone::Heading, summary))?;
        let mut rows = |label: &str, texts: &[String]| {
            let labels = [label].into_iter().chain(std::iter::repeat(""));
            labels
                .zip(texts)
                .try_for_each(|(label, text)| writeln!(out, "   {:<9} {text}", style.paint(Tone::Faint, label)))
        };
        let culprit = |Culprit { file, function, samples }: &Culprit| match function {
            Some(function) if finding.file.is_some() => Some(format!("{function} ({samples})")),
            Some(function) => Some(format!("{function} in {file} ({samples})")),
            None => finding.file.is_none().then(|| format!("{file} ({samples})")),
        };
        let culprits: Vec<_> = finding.culprits.iter().filter_map(culprit).collect();
        rows("where", &culprits)?;
        rows("evidence", std::slice::from_ref(evidence))?;
        if !searched(finding).is_empty() {
            rows("build id", &[build_id(finding).unwrap_or_else(|| "not in the recording".into())])?;
            rows("searched", &searched(finding))?;
        }
        rows("remedy", std::slice::from_ref(remedy))?;
    }
    if let more @ 1.. = findings.len().saturating_sub(limit) {
        writeln!(out, "\n--all shows {}.", counted(more as u64, "more cause"))?;
    }
    Ok(())
}

pub(crate) fn json(diagnosis: &Diagnosis) -> Value {
    let culprit = |it: &Culprit| json!({ "file": it.file, "function": it.function, "samples": it.samples });
    let findings = diagnosis.findings.iter().map(|finding| {
        json!({
            "cause": finding.cause.name(),
            "samples": finding.samples,
            "summary": finding.explanation.summary,
            "evidence": finding.explanation.evidence,
            "remedy": finding.explanation.remedy,
            "file": finding.file.as_ref().map(|file| printable(&file.path)),
            "build_id": build_id(finding),
            "searched": searched(finding),
            "functions": Vec::from_iter(finding.culprits.iter().map(culprit)),
        })
    });
    json!({
        "recording": diagnosis.recording,
        "samples": diagnosis.samples,
        "complete_samples": diagnosis.complete,
        "gapless_samples": diagnosis.gapless,
        "named_samples": diagnosis.named,
        "lost_samples": diagnosis.lost.records,
        "findings": Vec::from_iter(findings),
    })
}
