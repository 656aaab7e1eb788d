//! `fpwalk --version --verbose`: what this build holds.

use std::io::Write;

use super::Result;
use crate::Target;

macro_rules! enabled {
    ($($feature:literal)*) => { [$(cfg!(feature = $feature).then_some($feature)),*].into_iter().flatten() };
}

fn architectures() -> Vec<String> {
    let targets: Vec<_> = Target::all().collect();
    let order = |target: &Target| if target.order().is_big() { "be" } else { "le" };
    let describe =
        |alike: &[Target]| format!("{} ({})", alike[0].name(), alike.iter().map(order).collect::<Vec<_>>().join(" "));
    targets.chunk_by(|a, b| a.name() == b.name()).map(describe).collect()
}

pub(super) fn run(verbose: bool) -> Result {
    let mut out = super::stdout();
    writeln!(out, "fpwalk {}", env!("CARGO_PKG_VERSION"))?;
    if verbose {
        let tables = if cfg!(feature = "dwarf") { ", DWARF CFI, ARM EHABI" } else { "" };
        let features: Vec<_> = enabled!(
            "cli" "recorder" "record" "progress" "dwarf" "zstd" "bundles" "demangle" "inline" "json" "views" "annotate" "top" "doctor" "export"
            "manuals"
        )
        .collect();
        writeln!(out, "architectures: {}", architectures().join(", "))?;
        writeln!(out, "methods: frame records, machine code, signal frames, kernel chain repair{tables}")?;
        writeln!(out, "features: {}", features.join(", "))?;
        writeln!(out, "own threads: {}", crate::live::target().map_or("not supported", Target::name))?;
    }
    Ok(out.flush()?)
}
