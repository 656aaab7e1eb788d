//! An audit of programs, as a table and as JSON.

use std::io::{self, Write};
use std::path::Path;

use serde_json::{Value, json};

use super::style::{Style, Tone};
use crate::doctor::{Audit, Coverage, Measure};
use crate::text::{counted, printable};

pub(crate) fn shown(path: &Path) -> String {
    printable(path.as_os_str().as_encoded_bytes())
}

/// Rounded down, so that 100% means all.
pub(crate) fn percent(percent: f64) -> String {
    format!("{:.1}%", (percent * 10.0).floor() / 10.0)
}

fn columns(coverage: &Coverage) -> String {
    let [records, tables, walkable] = Measure::ALL.map(|it| coverage.percent(it).map_or_else(|| "-".into(), percent));
    let Coverage { functions, short_leaves, signing, .. } = coverage;
    format!("{functions:9} {records:>7} {tables:>7} {walkable:>8} {short_leaves:12} {signing:7}")
}

pub(crate) fn write(audit: &Audit, style: Style, out: &mut impl Write) -> io::Result<()> {
    let heading =
        "functions records  tables walkable short leaves signing  symbols             build id  target    file";
    writeln!(out, "{}", style.paint(Tone::Heading, heading))?;
    for program in &audit.programs {
        let (symbols, target) = (program.richness.describe(), program.target.name());
        let id = program.build_id.map_or_else(|| "none".into(), |id| id.to_string());
        writeln!(
            out,
            "{}  {symbols:<18}  {id:<8.8}  {target:<8}  {}",
            columns(&program.coverage),
            shown(&program.path)
        )?;
    }
    if audit.programs.len() > 1 {
        let total = format!("{}  in {}", columns(&audit.total()), counted(audit.programs.len() as u64, "file"));
        writeln!(out, "{}", style.paint(Tone::Heading, total))?;
    }
    writeln!(out, "\n{}", audit.advice().join("\n"))
}

fn counts(coverage: &Coverage) -> Value {
    let Coverage { functions, callers, records, short_leaves, tables, walkable, signing } = coverage;
    json!({
        "functions": functions,
        "callers": callers,
        "records": records,
        "tables": tables,
        "walkable": walkable,
        "short_leaves": short_leaves,
        "signing": signing,
    })
}

pub(crate) fn json(audit: &Audit) -> Value {
    let files = audit.programs.iter().map(|program| {
        let mut file = counts(&program.coverage);
        file["path"] = shown(&program.path).into();
        file["target"] = program.target.name().into();
        file["symbols"] = program.richness.describe().into();
        file["build_id"] = program.build_id.map(|id| id.to_string()).into();
        file
    });
    let skipped = audit.skipped.iter().map(|(path, reason)| json!({ "path": shown(path), "reason": reason }));
    json!({ "files": Vec::from_iter(files), "total": counts(&audit.total()), "skipped": Vec::from_iter(skipped), "advice": audit.advice() })
}
