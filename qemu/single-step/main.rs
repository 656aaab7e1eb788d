//! Checks fpwalk's stack at every instruction of programs that run under qemu-user. See docs/testing-a-target.md.

mod chained;
mod delay_slots;
mod guest;
mod inferred;
mod judge;
mod kernel_chain;
mod layout;
mod machine;
mod matrix;
mod recording;
mod shadow;
mod trace;
mod verdict;

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::sync::Mutex;

use clap::Parser;

use judge::{Score, View};
use matrix::Build;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");
/// Raise this when stepping changes, so that cached traces are made again.
const TRACE_FORMAT: u32 = 3;

/// Single-steps test programs under qemu-user, and checks fpwalk's stack at each instruction.
#[derive(Parser)]
struct Options {
    /// Take only the builds whose names hold one of these
    filters: Vec<String>,
    /// Take only the few builds that `make test` takes
    #[arg(long)]
    quick: bool,
    /// What fpwalk is given
    #[arg(long, value_delimiter = ',', default_value = "tables,no-tables,stripped")]
    views: Vec<View>,
    /// In the chain views, also take the builds that lack the frame records which the kernel follows
    #[arg(long)]
    without_records: bool,
    /// Print a row for each build, not for each machine
    #[arg(long)]
    by_build: bool,
    /// Print expected and found stacks for up to N failing functions of each build and view
    #[arg(long, value_name = "N", default_value_t = 0)]
    show: usize,
    /// Step this program in place of the builds. It must have its symbols
    #[arg(long, requires = "machine")]
    program: Option<PathBuf>,
    /// The target that the program is for, such as riscv64
    #[arg(long, requires = "program")]
    machine: Option<String>,
    /// The program's arguments
    #[arg(last = true, requires = "program")]
    arguments: Vec<String>,
    /// Make the traces and stop
    #[arg(long)]
    trace_only: bool,
    /// The binary to judge
    #[arg(long, default_value = "target/debug/fpwalk")]
    fpwalk: PathBuf,
    /// Where traces are kept
    #[arg(long, default_value = "target/single-step")]
    cache: PathBuf,
}

/// Runs a tool to its end and returns what it printed.
fn run(command: &mut Command, package: &str) -> Result<String> {
    let output =
        command.output().map_err(|error| format!("{:?}: {error}; install {package}", command.get_program()))?;
    if !output.status.success() {
        return Err(format!("{command:?}: {}\n{}", output.status, String::from_utf8_lossy(&output.stderr)).into());
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

/// Builds and steps the program, unless its trace is there already.
fn trace(build: &Build, folder: &Path) -> Result<()> {
    let mut hasher = DefaultHasher::new();
    (TRACE_FORMAT, include_str!("programs/shapes.h"), build.extent, build.machine.cpu).hash(&mut hasher);
    build.arguments.hash(&mut hasher);
    build.command(Path::new(""))?.0.get_args().for_each(|argument| argument.hash(&mut hasher));
    for source in &build.sources {
        fs::read(Path::new(ROOT).join(source))?.hash(&mut hasher);
    }
    let stamp = folder.join(format!("stamp-{:016x}", hasher.finish()));
    if stamp.exists() {
        return Ok(());
    }
    if folder.exists() {
        fs::remove_dir_all(folder)?;
    }
    fs::create_dir_all(folder.join("symbols"))?;
    fs::create_dir_all(folder.join("stripped"))?;
    let program = folder.join("symbols/program");
    if build.links_library {
        run(Command::new(Path::new(ROOT).join("tools/c-library.sh")).arg(build.machine.name), "bash")?;
    }
    let (mut compiler, package) = build.command(&program)?;
    run(compiler.current_dir(ROOT), &package)?;
    let mut strip = Command::new(format!("{}-strip", build.machine.triple));
    run(strip.arg(&program).arg("-o").arg(folder.join("stripped/program")), "binutils for the target")?;
    let qemu = if build.machine.needs_new_qemu {
        let fetched = run(&mut Command::new(Path::new(ROOT).join("qemu/single-step/new-qemu.sh")), "bash")?;
        format!("{}/qemu-{}", fetched.trim_end(), build.machine.qemu)
    } else {
        format!("qemu-{}-static", build.machine.qemu)
    };
    trace::record(qemu.as_ref(), build.machine, folder, build.extent, &build.arguments)?;
    Ok(fs::write(stamp, "")?)
}

/// A score for each view, and the failures that were asked for.
fn examine(build: &Build, options: &Options) -> Result<(Vec<Score>, String)> {
    let folder = std::path::absolute(options.cache.join(&build.name))?;
    // Two runs may share the cache, as the tests do.
    fs::create_dir_all(&options.cache)?;
    let turn = fs::File::create(folder.with_added_extension("lock"))?;
    turn.lock()?;
    trace(build, &folder)?;
    let (mut scores, mut failures) = (Vec::new(), String::new());
    for &view in options.views.iter().filter(|_| !options.trace_only) {
        let (score, report) = judge::judge(&options.fpwalk, build.machine, &folder, view, options.show)?;
        scores.push(score);
        if !report.is_empty() {
            failures += &format!("== {}, {}\n{report}", build.name, view.title());
        }
    }
    Ok((scores, failures))
}

/// Maps over `builds` on every core, and keeps their order.
fn in_parallel<T: Send>(builds: &[Build], work: impl Fn(&Build) -> T + Sync) -> Vec<T> {
    let mut results: Vec<_> = builds.iter().map(|_| None).collect();
    let queue = Mutex::new(builds.iter().zip(&mut results));
    let next = || queue.lock().unwrap().next();
    std::thread::scope(|scope| {
        for _ in 0..std::thread::available_parallelism().map_or(1, usize::from) {
            scope.spawn(|| std::iter::from_fn(next).for_each(|(build, result)| *result = Some(work(build))));
        }
    });
    results.into_iter().flatten().collect()
}

struct Row<'a> {
    label: &'a str,
    builds: usize,
    scores: Vec<Score>,
}

fn print_table(rows: &[Row], views: &[View]) {
    let titles: Vec<_> = views.iter().map(|view| format!(" {}: exact | short | false |", view.title())).collect();
    println!("| Target | Builds | Instructions |{}", titles.concat());
    println!("|---|{}", "--:|".repeat(2 + 3 * views.len()));
    for Row { label, builds, scores } in rows {
        print!("| {label} | {builds} | {} |", scores[0].total());
        scores.iter().for_each(|score| print!(" {:.2}% | {} | {} |", score.percent_exact(), score.short, score.wrong));
        println!();
    }
}

fn chosen_builds(options: &Options) -> Result<Vec<Build>> {
    let mut builds = matrix::all();
    if let (Some(program), Some(name)) = (&options.program, &options.machine) {
        let machine = builds.iter().map(|build| build.machine).find(|machine| machine.name == name);
        let machine = machine.ok_or(format!("no target is called {name}"))?;
        return Ok(vec![Build::given(machine, program, &options.arguments)?]);
    }
    builds.retain(|build| !options.quick || matrix::is_quick(build));
    builds.retain(|build| options.filters.is_empty() || options.filters.iter().any(|part| build.name.contains(part)));
    if options.views.iter().any(|view| view.bytes_beside_chain().is_some()) {
        builds.retain(|build| kernel_chain::walker(build.machine).is_some());
        builds.retain(|build| options.without_records || chained::keeps_records(build));
    }
    builds.sort_by_key(|build| build.machine.name);
    if builds.is_empty() {
        return Err("no build matches; their names look like riscv64.gcc.O2.fp".into());
    }
    Ok(builds)
}

fn main() -> ExitCode {
    let options = Options::parse();
    let builds = match chosen_builds(&options) {
        Ok(builds) => builds,
        Err(error) => {
            eprintln!("{error}");
            return ExitCode::FAILURE;
        }
    };
    let mut status = ExitCode::SUCCESS;
    let mut rows: Vec<Row> = Vec::new();
    for (build, result) in builds.iter().zip(in_parallel(&builds, |build| examine(build, &options))) {
        let (scores, failures) = match result {
            Ok(examined) => examined,
            Err(error) => {
                eprintln!("{}: {error}", build.name);
                status = ExitCode::FAILURE;
                continue;
            }
        };
        print!("{failures}");
        let label = if options.by_build { &build.name } else { build.machine.name };
        match rows.last_mut().filter(|row| row.label == label) {
            Some(row) => {
                row.builds += 1;
                row.scores.iter_mut().zip(scores).for_each(|(sum, score)| *sum += score);
            }
            None => rows.push(Row { label, builds: 1, scores }),
        }
    }
    if !options.trace_only {
        print_table(&rows, &options.views);
    }
    status
}
