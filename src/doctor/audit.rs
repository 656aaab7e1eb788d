//! What the programs of a root file system offer to a stack walker.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::thread;

use crate::Target;
use crate::elf::{BuildId, Bytes, File, Image, Richness};
use crate::store::{self, Recording, Store};
use crate::text::{counted, printable};
use crate::unwind::{FunctionFacts, survey};

/// Counts of functions.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Coverage {
    pub(crate) functions: u64,
    /// Those that make calls, and those of them that keep a frame record.
    pub(crate) callers: u64,
    pub(crate) records: u64,
    pub(crate) short_leaves: u64,
    pub(crate) tables: u64,
    pub(crate) walkable: u64,
    /// Those that sign their return address.
    pub(crate) signing: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Measure {
    Records,
    Tables,
    Walkable,
}

impl Measure {
    pub(crate) const ALL: [Self; 3] = [Self::Records, Self::Tables, Self::Walkable];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Records => "records",
            Self::Tables => "tables",
            Self::Walkable => "walkable",
        }
    }
}

impl Coverage {
    /// `None` for an unknown architecture.
    pub(super) fn of(image: Arc<Image>) -> Option<Self> {
        let (signing, functions) = (image.target()?.arch.remedy.signing, survey(image.clone())?);
        let in_go = |facts: &FunctionFacts| image.go_function(facts.start);
        let count = |test: &dyn Fn(&FunctionFacts) -> bool| functions.iter().filter(|facts| test(facts)).count() as u64;
        let ends = functions.iter().skip(1).map(|next| next.start).chain([u64::MAX]);
        let signs = |&(facts, end): &(&FunctionFacts, u64)| {
            let code = image.code_at(facts.start).unwrap_or_default().from(facts.start);
            let length = usize::try_from((end - facts.start) / 4).unwrap_or(usize::MAX);
            !signing.is_empty() && code.as_chunks().0.iter().take(length).any(|word| signing.contains(word))
        };
        Some(Self {
            functions: functions.len() as u64,
            callers: count(&|facts| !facts.is_leaf),
            records: count(&|facts| !facts.is_leaf && facts.keeps_record),
            short_leaves: count(&|facts| facts.short_leaf_record),
            tables: count(&|facts| facts.has_tables || in_go(facts).is_some()),
            // Go's table has the frame's size at every instruction.
            walkable: count(&|facts| in_go(facts).map_or(facts.walkable, |function| !function.writes_sp)),
            signing: functions.iter().zip(ends).filter(signs).count() as u64,
        })
    }

    /// The same for a file that takes a moment to read.
    pub(super) fn if_quick(image: Arc<Image>) -> Option<Self> {
        const MAX_CODE_BYTES: u64 = 4 << 20;
        let size = image.code_ranges().iter().fold(0, |sum, code| (code.end - code.start).saturating_add(sum));
        if size <= MAX_CODE_BYTES { Self::of(image) } else { None }
    }

    /// `None` if there is no function to measure.
    pub(crate) fn percent(&self, measure: Measure) -> Option<f64> {
        let (part, whole) = match measure {
            Measure::Records => (self.records, self.callers),
            Measure::Tables => (self.tables, self.functions),
            Measure::Walkable => (self.walkable, self.functions),
        };
        (whole != 0).then(|| 100.0 * part as f64 / whole as f64)
    }

    fn plus(self, other: Self) -> Self {
        Self {
            functions: self.functions + other.functions,
            callers: self.callers + other.callers,
            records: self.records + other.records,
            short_leaves: self.short_leaves + other.short_leaves,
            tables: self.tables + other.tables,
            walkable: self.walkable + other.walkable,
            signing: self.signing + other.signing,
        }
    }
}

pub(crate) struct Program {
    pub(crate) path: PathBuf,
    pub(crate) target: Target,
    pub(crate) build_id: Option<BuildId>,
    pub(crate) richness: Richness,
    pub(crate) is_go: bool,
    pub(crate) coverage: Coverage,
}

/// Even a stripped Go program has names and frame sizes, and its compiler takes none of gcc's flags.
pub(super) fn is_go(image: &Image) -> bool {
    image.symbols().any(|symbol| image.go_function(symbol.start).is_some())
}

impl Program {
    fn needs_rebuild(&self) -> bool {
        // Start-up code and hand-written assembly keep any file a little short, and a small one more.
        const ENOUGH_PERCENT: f64 = 80.0;
        const TOLERATED_FUNCTIONS: u64 = 8;
        let is_short = self.coverage.percent(Measure::Walkable).is_some_and(|percent| percent < ENOUGH_PERCENT);
        is_short && self.coverage.functions - self.coverage.walkable > TOLERATED_FUNCTIONS && !self.is_go
    }

    fn breaks_chains(&self) -> bool {
        self.target.arch.remedy.chain_fault.is_some() || 2 * self.coverage.records < self.coverage.callers
    }
}

/// Both lists are sorted by path.
#[derive(Default)]
pub(crate) struct Audit {
    pub(crate) programs: Vec<Program>,
    /// The ELF files and folders that could not be examined, each with the reason.
    pub(crate) skipped: Vec<(PathBuf, String)>,
}

impl Audit {
    /// A path is an ELF file, or a root whose files and debug files are all taken.
    pub(crate) fn of(paths: &[PathBuf]) -> io::Result<Self> {
        let roots = paths.iter().filter(|path| path.is_dir()).cloned().collect();
        let store = Store::open(&store::Options { symfs: roots, ..store::Options::default() }, Recording::default())?;
        let mut audit = Self::default();
        let mut files = Vec::new();
        for path in paths {
            if path.is_dir() {
                let found = store::elf_files_in(path, |path, error| audit.skipped.push((path, error.to_string())));
                files.extend(found.into_iter().map(|file| (file.strip_prefix(path).unwrap_or(&file).into(), file)));
            } else {
                let in_file = |error: io::Error| io::Error::new(error.kind(), format!("{}: {error}", path.display()));
                Bytes::map(path).and_then(File::parse).map_err(in_file)?;
                files.push((std::path::absolute(path)?, path.clone()));
            }
        }
        let (pending, audit) = (Mutex::new(files), Mutex::new(audit));
        let work = || {
            while let Some((in_root, path)) = pending.lock().ok().and_then(|mut pending| pending.pop()) {
                let outcome = examine(&store, &in_root, &path);
                let Ok(mut audit) = audit.lock() else { return };
                match outcome {
                    Ok(program) => audit.programs.extend(program),
                    Err(error) => audit.skipped.push((path, error.to_string())),
                }
            }
        };
        thread::scope(|scope| {
            for _ in 1..thread::available_parallelism().map_or(1, usize::from).min(8) {
                // Without the thread, the others do its share.
                let _ = thread::Builder::new().spawn_scoped(scope, work);
            }
            work();
        });
        let mut audit = audit.into_inner().map_err(|error| io::Error::other(error.to_string()))?;
        audit.programs.sort_by(|a, b| a.path.cmp(&b.path));
        audit.skipped.sort();
        Ok(audit)
    }

    /// What the user has to do to get whole, named stacks, as sentences. A rebuild is advised only where no way of
    /// recording can do without it.
    pub(crate) fn advice(&self) -> Vec<String> {
        let those =
            |test: fn(&Program) -> bool| self.programs.iter().filter(|program| test(program)).collect::<Vec<_>>();
        let files = |programs: &[&Program]| counted(programs.len() as u64, "file");
        let mut advice = Vec::new();
        for program in those(Program::needs_rebuild) {
            let (path, flags) =
                (printable(program.path.as_os_str().as_encoded_bytes()), program.target.arch.remedy.table_flags);
            advice
                .push(format!("Rebuild {path} with {flags}: the frames of many of its functions can't be worked out."));
        }
        if advice.is_empty() {
            advice.push(
                "No rebuild is needed for `fpwalk record`, `fpwalk stack` or `perf record --call-graph dwarf`.".into(),
            );
        }
        if let unfit @ [_, ..] = &those(Program::breaks_chains)[..] {
            advice.push(format!("Don't use `perf record -g`: the kernel can't follow the frames of {}.", files(unfit)));
        }
        if let stripped @ [_, ..] = &those(|program| program.richness < Richness::MiniDebugInfo && !program.is_go)[..] {
            advice.push(format!(
                "For all names in {} without symbols, pass the unstripped build tree with --symfs.",
                files(stripped)
            ));
            if stripped.iter().any(|program| program.build_id.is_none()) {
                advice.push("Files without a build id are recognised there by their code.".into());
            }
        }
        advice
    }

    pub(crate) fn total(&self) -> Coverage {
        self.programs.iter().map(|program| program.coverage).fold(Coverage::default(), Coverage::plus)
    }
}

/// `None` for an object file, a kernel module or a debug file.
fn examine(store: &Store, in_root: &Path, path: &Path) -> io::Result<Option<Program>> {
    let file = File::parse(Bytes::map(path)?)?;
    if file.is_relocatable() || !file.has_code() {
        return Ok(None);
    }
    if file.is_cut_off() {
        return Err(io::Error::other("it is cut off before the end of its code"));
    }
    let unknown = io::Error::other(format!("fpwalk does not know {}", file.machine_name()));
    let image = Arc::new(store.with_debug_file(file, in_root));
    let (target, coverage) = image.target().zip(Coverage::of(image.clone())).ok_or(unknown)?;
    Ok(Some(Program {
        path: path.into(),
        target,
        build_id: image.build_id(),
        richness: image.richness(),
        is_go: is_go(&image),
        coverage,
    }))
}
